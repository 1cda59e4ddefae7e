"""Held-out predictions with their observed responses: out of bag, by fold or on new rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from randommachines._evaluation.metrics import Prediction
from randommachines._formula.columns.tables import Header, coerce_frame
from randommachines._formula.design import EncodedRows
from randommachines._formula.rows import CompleteRows
from randommachines._model.fit_result import FitResult
from randommachines._model.row_arguments import normalize_weights, read_groups, read_weights
from randommachines._resampling.duplicates import find_duplicate_ids, merge_groups
from randommachines._resampling.structure import assign_time_blocks
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.progress import show_progress
from randommachines.errors import DataError, format_count, warn
from randommachines.inspection.assessment import coverage

# Errors are autocorrelated, so the bootstrap draws whole time blocks.
_N_TIME_BLOCKS = 12


@dataclass(frozen=True)
class EvaluationSet:
    fit: FitResult
    prediction: Prediction
    # The constant prediction from the training rows.
    baseline: Prediction
    # (n_rows,) each. The bootstrap draws the rows of a group together.
    y: Floats | Ints
    weights: Floats
    group_ids: Ints
    # Describes the source of the rows.
    caption: str
    # How many times each row occurs, in a repeated cross-validation.
    n_repeats: int = 1

    def compute_score(self) -> float:
        task = self.fit.ensemble.task
        return task.to_score(task.compute_error(self.prediction.output, self.y, self.weights))


def pair_with_training_rows(
    fit: FitResult, indices: Ints, prediction: Prediction, baseline: Prediction, source: str = ""
) -> EvaluationSet:
    """Pair held-out predictions with the rows of `fit` at `indices`."""
    groups = fit.structure.get_group_ids(indices)
    if fit.time_variable is not None:
        groups = assign_time_blocks(fit.encoded.times[fit.time_variable], _N_TIME_BLOCKS)[indices]
    weights = fit.get_weights(indices)
    caption = _format_caption(source, fit.weights)
    return EvaluationSet(fit, prediction, baseline, fit.y[indices], weights, groups, caption)


def predict_out_of_bag(
    fit: FitResult, max_rows: int | None = None, *, with_coverage: bool = False
) -> EvaluationSet:
    indices: Ints = fit.out_of_bag.indices
    if max_rows is not None and len(indices) > max_rows:
        indices = fit.out_of_bag.sample_indices(max_rows)
        output = fit.out_of_bag.predict(indices)
        source = f"out of bag, a sample of {len(indices):,} rows"
    else:
        output = fit.out_of_bag_predictions
        source = f"out of bag, {format_count(len(indices), 'row')}"
    covered = None
    if with_coverage and not fit.ensemble.task.n_classes:
        covered = coverage.compute_out_of_bag_coverage(fit, indices, output[:, 0])
    baseline = predict_baseline(fit, np.arange(len(fit.y)), fit.y[indices])
    return pair_with_training_rows(fit, indices, Prediction(output, covered), baseline, source)


def predict_new_rows(fit: FitResult, newdata: object, *, with_coverage: bool) -> EvaluationSet:
    """Predict `newdata`, using its columns for the model's `weights` and `groups` if present."""
    frame = coerce_frame(newdata, "newdata")
    rows, weights = _read_weighted_rows(fit, frame)
    encoded = fit.model_spec.encode(rows.values)
    y = fit.model_spec.encode_target(rows.values)
    for message in fit.training_range.list_warnings(encoded.x, "newdata"):
        warn(message)
    with show_progress("Predicting", len(y), fit.progress) as advance:
        output = fit.predictor.predict(encoded.features, advance)
    covered = None
    if with_coverage and not fit.ensemble.task.n_classes:
        fit.warn_if_undercovered("The intervals may be too narrow")
        covered = coverage.compute_new_row_coverage(fit, encoded, output[:, 0], y)
    baseline = predict_baseline(fit, np.arange(len(fit.y)), y)
    group_ids = _assign_new_groups(fit, frame, rows, encoded, y)
    caption = _format_caption(format_count(len(y), "new row"), weights)
    weights = np.ones(len(y)) if weights is None else weights
    return EvaluationSet(fit, Prediction(output, covered), baseline, y, weights, group_ids, caption)


def predict_baseline(fit: FitResult, train_indices: Ints, y_test: Floats | Ints) -> Prediction:
    """Predict the mean, or the class proportions, of the rows at `train_indices`."""
    task = fit.ensemble.task
    y = fit.y[train_indices]
    weights = fit.get_weights(train_indices)
    if task.n_classes:
        priors = np.bincount(y.astype(np.intp), weights, task.n_classes) / weights.sum()
        return Prediction(np.tile(task.from_probabilities(priors), (len(y_test), 1)))
    low, high = np.quantile(y, coverage.INTERVAL_QUANTILES, weights=weights, method="inverted_cdf")
    covered = ((low <= y_test) & (y_test <= high)).astype(float)
    return Prediction(np.full((len(y_test), 1), np.average(y, weights=weights)), covered)


def _format_caption(source: str, weights: Floats | None) -> str:
    return source if weights is None else f"{source}, weighted"


def _has_column(frame: pd.DataFrame, setting: str | bool | None) -> bool:
    return isinstance(setting, str) and setting in Header(frame, "newdata")


def _read_weighted_rows(fit: FitResult, frame: pd.DataFrame) -> tuple[CompleteRows, Floats | None]:
    rows = fit.model_spec.read_labeled_rows(frame, "newdata")
    if n_dropped := len(frame) - len(rows.positions):
        warn(
            f"Dropped {n_dropped:,} of {len(frame):,} rows of `newdata` with missing values in "
            f"{rows.format_missing_counts()}."
        )
    name = fit.settings.weights
    if not _has_column(frame, name):
        return rows, None
    weights = read_weights(name, frame)
    rows = rows.select_rows(weights[rows.positions] != 0)
    if not len(rows.positions):
        raise DataError(f"The weight column {name!r} is 0 in every complete row of `newdata`.")
    return rows, normalize_weights(weights, frame, rows.positions)


def _assign_new_groups(
    fit: FitResult, frame: pd.DataFrame, rows: CompleteRows, encoded: EncodedRows, y: Floats | Ints
) -> Ints:
    if fit.time_variable is not None and pd.Series(encoded.times[fit.time_variable]).nunique() > 1:
        return assign_time_blocks(encoded.times[fit.time_variable], _N_TIME_BLOCKS)
    groups = None
    if _has_column(frame, fit.settings.groups):
        groups = read_groups(fit.settings.groups, frame, rows.positions)
    inputs = [rows.values[name] for name in fit.model_spec.inputs]
    classes = y.astype(np.intp) if fit.ensemble.task.n_classes else None
    group_ids = merge_groups(groups, find_duplicate_ids(inputs, classes))
    return np.arange(len(rows.positions)) if group_ids is None else group_ids
