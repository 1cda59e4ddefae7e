"""Normalized conformal prediction, from the signed out-of-bag residuals.

Each residual is divided by its row's expected scale. That scale depends on the features, grows
with the distance in time, and grows with the row's missing values and new levels.
"""

from collections.abc import Mapping

import numpy as np

from randommachines._ensemble.prediction import Predictor
from randommachines._evaluation.out_of_bag import OutOfBag
from randommachines._evaluation.residual_quantiles import ResidualQuantiles
from randommachines._evaluation.residual_scale import HorizonScaleModel, ResidualScaleModel
from randommachines._formula.design import Design, EncodedRows
from randommachines._random_effects.terms import Features
from randommachines._utils.arrays import Floats, Ints, Mask, select_weights, subsample_indices
from randommachines._utils.runtime import limit_blas_threads

# With this many residuals, coverage at 90% is within about 0.007 of its target.
_MAX_RESIDUALS = 2000
# If a variable is missing in this many of their rows, the residuals already reflect its absence.
_MIN_MISSING_ROWS = 20


class DuplicateIntervals:
    """Quantiles for a new row that equals some training rows, from the residuals within sets."""

    def __init__(
        self, predictor: Predictor, features: Features, y: Floats | Ints, weights: Floats | None
    ) -> None:
        assert predictor.ensemble.duplicate_effects
        self.effects = predictor.ensemble.duplicate_effects
        codes = self.effects.match_rows(features)
        indices = np.flatnonzero(codes >= 0)
        totals = np.bincount(codes[indices], select_weights(weights, indices))
        indices = indices[subsample_indices(len(indices), _MAX_RESIDUALS)]
        weights = select_weights(weights, indices)
        penalty = (self.effects.model.residual_sd / self.effects.model.term_sds.item()) ** 2
        leverages = weights / (totals[codes[indices]] + penalty)
        residuals = y[indices] - predictor.predict(features.take(indices))[:, 0]
        self.quantiles = ResidualQuantiles(residuals / (1 - leverages), weights, indices)


class ConformalPredictor:
    def __init__(
        self,
        out_of_bag: OutOfBag,
        design: Design,
        missing: Mapping[int, Mask],
        duplicates: DuplicateIntervals | None,
    ) -> None:
        """Calibrate on `out_of_bag`. `missing` has the training rows' masks, by variable."""
        self._out_of_bag = out_of_bag
        self._design = design
        self._duplicates = duplicates
        self._indices = indices = out_of_bag.sample_indices(_MAX_RESIDUALS)
        self.n_residuals = len(indices)
        counts = {variable: mask[indices].sum() for variable, mask in missing.items()}
        self._often_missing = {key for key, count in counts.items() if count >= _MIN_MISSING_ROWS}
        self._shifts: dict[tuple[int, ...], Floats] = {}
        self._minimum = 0 if out_of_bag.y.min() >= 0 else -np.inf
        if not len(indices):
            return
        self._features = out_of_bag.features.take(indices)
        self._fitted = out_of_bag.predict(indices)[:, 0]
        residuals = out_of_bag.y[indices] - self._fitted
        # In this unit, squares neither overflow nor underflow.
        self._unit = float(np.abs(residuals).max()) or 1.0
        self._residuals = residuals / self._unit
        self._weights = out_of_bag.get_weights(indices)
        structure = out_of_bag.structure
        self._group_ids = structure.get_group_ids(indices)

        self._horizon = None
        growth: Floats = np.ones(len(indices))
        if structure.time_blocks is not None:
            self._horizon = HorizonScaleModel(structure, indices, self._residuals)
            growth = self._horizon.fitted
            self._group_ids = structure.time_blocks[indices]
        with limit_blas_threads():
            features = self._stack_features(self._fitted, self._features.x, indices)
            magnitudes = np.abs(self._residuals) / growth
            self._scale_model = ResidualScaleModel(features, magnitudes, self._group_ids)
        scales = growth * self._scale_model.out_of_fold
        self._typical_scale = np.sqrt(self._compute_mean_square(self._residuals / scales)) or 1.0
        self._variances = np.square(self._typical_scale * scales)
        self._quantiles = self._fit_quantiles(self._residuals, extra_variance=0.0)

    def compute_min_alpha(self) -> float:
        """Return the smallest miscoverage, over both tails, that the residuals can resolve."""
        return 1 / (self.n_residuals + 1)

    def predict_quantiles(
        self, levels: Floats, fit: Floats, rows: EncodedRows, times: Floats | None
    ) -> Floats:
        """Return shape (n_rows, n_levels). `fit` has the predictions for `rows`."""
        features = self._stack_features(fit, rows.x, None)
        scales = self._typical_scale * self._scale_model.predict(features)
        if self._horizon and times is not None:
            scales *= self._horizon.predict(times)
        errors = np.outer(scales, self._quantiles.predict(levels))

        unknown = rows.missing_masks | rows.new_masks
        keys = np.array(sorted(unknown.keys() - self._often_missing), np.intp)
        if len(keys):
            masks = np.column_stack([unknown[key] for key in keys.tolist()])
            affected = np.flatnonzero(masks.any(axis=1))
            patterns, codes = np.unique(masks[affected], axis=0, return_inverse=True)
            by_pattern = np.split(affected[np.argsort(codes)], np.cumsum(np.bincount(codes)))
            baseline = self._compute_mean_square(self._residuals)
            for pattern, indices in zip(patterns, by_pattern, strict=False):
                residuals = self._simulate_unknown(keys[pattern].tolist())
                extra = max(self._compute_mean_square(residuals) - baseline, 0)
                quantiles = self._fit_quantiles(residuals, extra).predict(levels)
                errors[indices] = np.outer(np.sqrt(scales[indices] ** 2 + extra), quantiles)
        errors *= self._unit
        if self._duplicates:
            is_known = self._duplicates.effects.match_rows(rows.features) >= 0
            errors[is_known] = self._duplicates.quantiles.predict(levels)
        return np.maximum(fit[:, None] + errors, self._minimum)

    def predict_interval(
        self, level: float, fit: Floats, rows: EncodedRows, times: Floats | None
    ) -> Floats:
        """Return (n_rows, 2) equal-tailed bounds, extended to `fit`, as a skewed mean needs."""
        ends = self.predict_quantiles(np.array([1 - level, 1 + level]) / 2, fit, rows, times)
        ends[:, 0] = np.minimum(ends[:, 0], np.maximum(fit, self._minimum))
        ends[:, 1] = np.maximum(ends[:, 1], fit)
        return ends

    def _stack_features(self, fit: Floats, x: Floats, indices: Ints | None) -> Floats:
        return np.column_stack([fit, self._out_of_bag.ensemble.apply_level_effects(x, indices)])

    def _compute_mean_square(self, residuals: Floats) -> float:
        return float(np.average(np.square(residuals), weights=self._weights))

    def _fit_quantiles(self, residuals: Floats, extra_variance: float) -> ResidualQuantiles:
        normalized = residuals / np.sqrt(self._variances + extra_variance)
        return ResidualQuantiles(normalized, self._weights, self._group_ids)

    def _simulate_unknown(self, keys: list[int]) -> Floats:
        """Return the residuals that the same rows would have without the inputs `keys`.

        Each input is blanked once and the shifts are added, since a table can have as many
        patterns as rows. No pattern of missing values is worse than missing all variables.
        """
        n_variables = self._design.n_variables
        missing = [key for key in keys if key < n_variables]
        residuals = self._residuals + sum(self._compute_shift([key]) for key in keys)
        if len(missing) < 2:
            return residuals
        worst = self._residuals + self._compute_shift(list(range(n_variables)))
        is_too_large = self._compute_mean_square(residuals) > self._compute_mean_square(worst)
        return worst if is_too_large or len(missing) == n_variables else residuals

    def _compute_shift(self, keys: list[int]) -> Floats:
        if tuple(keys) not in self._shifts:
            blanked = self._design.blank_inputs(self._features, keys)
            fitted = self._out_of_bag.predict(self._indices, blanked)[:, 0]
            self._shifts[tuple(keys)] = (self._fitted - fitted) / self._unit
        return self._shifts[tuple(keys)]
