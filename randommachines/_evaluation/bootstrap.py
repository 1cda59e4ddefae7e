"""The cluster bootstrap, as weighted sums over rows for all samples at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy import scipy

from randommachines._utils.arrays import Floats, Ints, Mask

_N_SAMPLES = 2000
# More groups are merged at random into this many, which preserves the variance of a sum.
_MAX_GROUPS = 500
# Metrics that rank the rows bin their scores, to bound the cost of each sample.
_MAX_BINS = 256


@dataclass(frozen=True)
class BootstrapSamples:
    # (n_groups, n_samples): how often each group is drawn. Sample 0 is the original data.
    counts: Floats
    # (n_rows,) each.
    group_ids: Ints
    weights: Floats
    max_bins: int | None = None

    @classmethod
    def from_original_rows(cls, weights: Floats) -> Self:
        return cls(np.ones((1, 1)), np.zeros(len(weights), np.intp), weights)

    @classmethod
    def draw_groups(cls, weights: Floats, group_ids: Ints) -> Self:
        """Draw whole groups with replacement, from a fixed seed."""
        rng = np.random.default_rng(seed=0)
        unique_ids, inverse = np.unique(group_ids, return_inverse=True)
        n_groups = min(len(unique_ids), _MAX_GROUPS)
        merged_ids = rng.permutation(len(unique_ids)) % n_groups
        drawn = rng.integers(n_groups, size=(n_groups, _N_SAMPLES))
        flat_indices = drawn * _N_SAMPLES + np.arange(_N_SAMPLES)
        counts = np.bincount(flat_indices.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return cls(np.c_[np.ones(n_groups), counts], merged_ids[inverse], weights, _MAX_BINS)

    def tile_rows(self, n_tiles: int) -> Self:
        """Return the same samples for `n_tiles` concatenated copies of the rows."""
        group_ids = np.tile(self.group_ids, n_tiles)
        return replace(self, group_ids=group_ids, weights=np.tile(self.weights, n_tiles))

    def compute_sums(self, values: Floats | Mask) -> Floats:
        """Return the (n_samples,) weighted sums of the (n_rows,) `values`."""
        group_sums = np.bincount(self.group_ids, self.weights * values, len(self.counts))
        return np.asarray(group_sums @ self.counts)

    def compute_means(self, values: Floats | Mask) -> Floats:
        return self.compute_sums(values) / self.compute_sums(np.ones(len(values)))

    def compute_histograms(self, bin_ids: Ints, mask: Mask) -> Floats:
        """Return the (n_bins, n_samples) total weights of the rows in `mask`."""
        indices = (bin_ids[mask], self.group_ids[mask])
        shape = (bin_ids.max() + 1, len(self.counts))
        return np.asarray(
            scipy.sparse.csr_array((self.weights[mask], indices), shape) @ self.counts
        )

    def compute_confidence_interval(self, values: Floats, estimate: float) -> tuple[float, float]:
        """Return the 95% expanded percentile interval, from a metric's (n_samples,) `values`."""
        n_groups = len(self.counts)
        replicates = values[1:][~np.isnan(values[1:])]
        if n_groups < 2 or not len(replicates) or np.isnan(estimate):
            return np.nan, np.nan
        if np.isfinite([estimate, values[0]]).all():
            replicates = replicates + (estimate - values[0])  # removes the bias of binning
        tail = scipy.special.ndtr(
            np.sqrt(n_groups / (n_groups - 1)) * scipy.special.stdtrit(n_groups - 1, 0.025)
        )
        low, high = np.quantile(replicates, [tail, 1 - tail], method="nearest")
        return float(low), float(high)
