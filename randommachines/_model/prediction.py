"""Prediction of a caller's table, a chunk at a time, with each kind of warning raised once."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.design import EncodedRows
from randommachines._model.fit_result import FitResult
from randommachines._utils.arrays import Floats, Mask, make_batches
from randommachines._utils.progress import show_progress
from randommachines.errors import ArgumentError, DataError, format_count, warn

# New rows are encoded this many matrix entries at a time.
_CHUNK_ENTRIES = 1 << 21
# Fewer rows than this are predicted before a bar would show.
_MIN_PROGRESS_ROWS = 100

# From a chunk, its predictions and its rows with an extreme value, to the requested columns.
type Postprocessor = Callable[[EncodedRows, Floats, Mask], Floats]


def predict_frame(
    fit: FitResult, frame: pd.DataFrame, postprocess: Postprocessor | None = None
) -> Floats:
    """Return a row for each row of `frame`, with NaN for the incomplete ones."""
    spec = fit.model_spec
    size = _CHUNK_ENTRIES // max(spec.design.n_columns, len(spec.inputs))
    batches = make_batches(len(frame), size)
    chunks = [frame] if len(batches) <= 1 else (frame.iloc[batch] for batch in batches)
    outputs = []
    extreme_masks = []
    n_empty = 0
    unseen = UnseenLevels()
    progress = len(frame) >= _MIN_PROGRESS_ROWS and fit.progress
    with show_progress("Predicting", len(frame), progress) as advance:
        for chunk in chunks:
            encoded = spec.encode_newdata(chunk, unseen)
            if unseen and not (spec.terms.imputed or spec.terms.mixed):
                continue  # the rest is read only to count all the unseen levels
            if fit.settings.na_action == "fail" and not encoded.complete.all():
                raise DataError(
                    f"Row {chunk.index[~encoded.complete].tolist()[0]!r} of `newdata` has a "
                    'missing value, which na_action="fail" refuses.'
                )
            mask = fit.training_range.find_extreme_values(encoded.x)
            is_extreme = np.asarray(mask.any(axis=1))
            extreme_masks.append(mask[is_extreme])
            n_empty += encoded.count_empty_rows(len(spec.terms.variables))
            output = fit.predictor.predict(encoded.features, advance)
            if postprocess:
                output = postprocess(encoded, output, is_extreme)
            outputs.append(encoded.pad_incomplete(output))
    unseen.report_levels(imputed=spec.terms.imputed, mixed=spec.terms.mixed)
    if any(map(len, extreme_masks)):
        warn(fit.training_range.format_warning(np.concatenate(extreme_masks)))
    if n_empty and not unseen and not fit.has_empty_rows:
        warn(
            f"Every predictor is missing in {format_count(n_empty, 'row')} of `newdata`. The "
            "prediction there is that of a typical row."
        )
    return np.concatenate(outputs)


def predict_intervals(fit: FitResult, frame: pd.DataFrame, level: float) -> Floats:
    """Return the columns fit, lwr and upr."""
    conformal = fit.conformal
    max_level = 1 - conformal.compute_min_alpha()
    if level > max_level + 1e-9:
        raise ArgumentError(
            f"`level` is {level:g}, but {conformal.n_residuals} out-of-bag rows support at most "
            f"{math.floor(1e4 * max_level) / 1e4:g}. Lower it."
        )

    def add_bounds(rows: EncodedRows, output: Floats, is_extreme: Mask) -> Floats:
        times = _read_times(fit, rows)
        bounds = conformal.predict_interval(level, output[:, 0], rows, times)
        bounds[is_extreme] = -np.inf, np.inf
        return np.hstack([output, bounds])

    fit.warn_if_undercovered("The intervals may be too narrow")
    return predict_frame(fit, frame, add_bounds)


def predict_quantiles(fit: FitResult, frame: pd.DataFrame, levels: Floats) -> Floats:
    conformal = fit.conformal
    min_level = conformal.compute_min_alpha() / 2
    if min(levels.min(), 1 - levels.max()) < min_level - 1e-9:
        min_level = math.ceil(1e5 * min_level) / 1e5
        raise ArgumentError(
            f"{conformal.n_residuals} out-of-bag rows support `quantiles` only from {min_level:g} "
            f"to {1 - min_level:g}."
        )

    def compute_quantiles(rows: EncodedRows, output: Floats, is_extreme: Mask) -> Floats:
        times = _read_times(fit, rows)
        values = conformal.predict_quantiles(levels, output[:, 0], rows, times)
        values[np.ix_(is_extreme, levels < 0.5)] = -np.inf
        values[np.ix_(is_extreme, levels > 0.5)] = np.inf
        return values

    fit.warn_if_undercovered("The quantiles may lie too close together")
    return predict_frame(fit, frame, compute_quantiles)


def _read_times(fit: FitResult, rows: EncodedRows) -> Floats | None:
    name = fit.time_variable
    if name is None:
        return None
    times = rows.times[name]
    if not fit.ensemble.is_time_ordered and (times > np.nanmax(fit.encoded.times[name])).any():
        warn(
            f"This model was not evaluated in the order of {name!r}, so its bounds for later times "
            "may be far too narrow. To correct that, fit it again with randomMachines()."
        )
    return times
