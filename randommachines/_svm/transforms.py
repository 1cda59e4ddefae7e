"""Transforms from the model matrix to the points on which a kernel is evaluated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randommachines._svm.loops import BUNDLE_SIZE
from randommachines._svm.packing import pad_to_float32, round_up
from randommachines._utils.arrays import Floats, Ints, make_batches

_BATCH_ENTRIES = 1 << 18


@dataclass(frozen=True)
class AsinhTransform:
    """Compresses heavy tails: asinh is linear near `center` and logarithmic far from it."""

    feature_indices: Ints
    center: Floats
    scale: Floats


@dataclass(frozen=True)
class QuantileTransform:
    """Maps features to [0, 1] by linear interpolation. `knots` and `levels` have a row for each."""

    feature_indices: Ints
    knots: Floats
    levels: Floats


@dataclass(frozen=True)
class FeatureTransform:
    """The steps are applied in the order of these fields."""

    clip_bounds: Floats | None = None  # (2, n_features)
    asinh: AsinhTransform | None = None
    quantile: QuantileTransform | None = None
    center: Floats | float = 0.0
    multiplier: Floats | float = 1.0

    def apply(self, x: Floats) -> Floats:
        if self.clip_bounds is not None:
            x = x.clip(*self.clip_bounds)
        elif self.asinh or self.quantile:
            x = x.copy(order="K")
        if self.asinh:
            indices = self.asinh.feature_indices
            x[:, indices] = np.arcsinh((x[:, indices] - self.asinh.center) / self.asinh.scale)
        if quantile := self.quantile:
            for row, index in enumerate(quantile.feature_indices.tolist()):
                x[:, index] = np.interp(x[:, index], quantile.knots[row], quantile.levels[row])
        points = x - self.center
        points *= self.multiplier
        return points


@dataclass(frozen=True, eq=False)
class TransformedRows:
    """The training rows, transformed on demand."""

    transform: FeatureTransform
    x: Floats

    def take_rows(self, indices: Ints) -> Floats:
        return self.transform.apply(self.x[indices])

    @cached_property
    def padded_float32(self) -> Floats:
        """All rows, in the layout of the compiled loops."""
        n_rows, n_features = self.x.shape
        points = np.empty((n_rows, round_up(n_features, BUNDLE_SIZE)), np.float32)
        for rows in make_batches(n_rows, max(_BATCH_ENTRIES // n_features, 4096)):
            points[rows] = pad_to_float32(self.transform.apply(np.asfortranarray(self.x[rows])), 1)
        return points
