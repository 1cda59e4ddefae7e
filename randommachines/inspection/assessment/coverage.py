"""Whether rows lie within 95% intervals that were calibrated without them."""

import copy

import numpy as np

from randommachines._evaluation.conformal import ConformalPredictor
from randommachines._evaluation.residual_scale import compute_held_out_horizons
from randommachines._formula.design import EncodedRows
from randommachines._model.fit_result import FitResult
from randommachines._resampling.splitters import GroupedKFold
from randommachines._utils.arrays import Floats, Ints

_LEVEL = 0.95
INTERVAL_QUANTILES = ((1 - _LEVEL) / 2, (1 + _LEVEL) / 2)
_N_FOLDS = 5


def compute_new_row_coverage(
    fit: FitResult, encoded: EncodedRows, predicted: Floats, observed: Floats | Ints
) -> Floats:
    """Use the intervals of `predict`, which are infinite for a row with an extreme value."""
    times = None if fit.time_variable is None else encoded.times[fit.time_variable]
    covered = _compute_coverage(fit.conformal, encoded, times, predicted, observed)
    return np.maximum(covered, fit.training_range.find_extreme_values(encoded.x).any(axis=1))


def compute_out_of_bag_coverage(fit: FitResult, indices: Ints, predicted: Floats) -> Floats:
    """Calibrate the intervals of each fold, or time block, on the residuals of the others."""
    structure = fit.structure
    fold_ids = structure.time_blocks
    if fold_ids is None:
        fold_ids = GroupedKFold(_N_FOLDS).assign_folds(np.arange(len(fit.y)), structure.group_ids)
    covered = np.empty(len(indices))
    for fold in np.unique(fold_ids[indices]):
        others = copy.copy(fit.out_of_bag)
        others.indices = others.indices[fold_ids[others.indices] != fold]
        conformal = fit.fit_conformal(others)
        in_fold = fold_ids[indices] == fold
        rows = indices[in_fold]
        missing = {variable: mask[rows] for variable, mask in fit.encoded.missing_masks.items()}
        encoded = EncodedRows(fit.encoded.x[rows], np.ones(len(rows), bool), missing_masks=missing)
        times = None
        if structure.times is not None:
            times = np.nanmax(structure.times) + compute_held_out_horizons(structure, rows)
        observed = fit.y[rows]
        covered[in_fold] = _compute_coverage(
            conformal, encoded, times, predicted[in_fold], observed
        )
    return covered


def _compute_coverage(
    conformal: ConformalPredictor,
    encoded: EncodedRows,
    times: Floats | None,
    predicted: Floats,
    observed: Floats | Ints,
) -> Floats:
    """Return 1 for a covered row and 0 for another; NaN if the residuals are too few."""
    if conformal.compute_min_alpha() > 1 - _LEVEL:
        return np.full(len(predicted), np.nan)
    bounds = conformal.predict_interval(_LEVEL, predicted, encoded, times)
    return np.asarray((bounds[:, 0] <= observed) & (observed <= bounds[:, 1]), float)
