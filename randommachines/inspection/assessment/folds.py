"""The splits of a cross-validation, from the arguments `folds` and `repeats`."""

from typing import Any

import numpy as np
import pandas as pd

from randommachines._evaluation.cross_validation import draw_stratified_splits
from randommachines._model.fit_result import FitResult
from randommachines._resampling.splitters import ForwardSplit, Split, split_by_fold
from randommachines._utils import checks
from randommachines._utils.arrays import Ints
from randommachines._utils.rstream import RStream
from randommachines.errors import ArgumentError, warn


def make_splits(fit: FitResult, folds: object, repeats: int, stream: RStream) -> list[list[Split]]:
    """Return the splits of each repeat."""
    if pd.api.types.is_list_like(folds):
        _reject_repeats(repeats, "`folds` lists the rows")
        return [split_by_fold(np.arange(len(fit.y)), _parse_fold_ids(fit, folds))]
    n_folds = checks.check_integer("folds", folds, minimum=2)
    name = fit.time_variable
    if name is not None:
        _reject_repeats(repeats, f"the folds follow {name!r} (groups=False turns that off)")
        n_times = pd.Series(fit.encoded.times[name]).nunique()
        if n_folds >= n_times:
            raise ArgumentError(
                f"Testing forward in {n_folds:,} `folds` needs {n_folds + 1:,} different times, "
                f"and {name!r} has {n_times:,}. Lower `folds`, or fit with groups=False."
            )
        return [ForwardSplit(n_folds).split_times(fit.encoded.times[name])]
    n_groups = len(fit.y) if fit.group_ids is None else fit.group_ids.max() + 1
    if n_folds > n_groups:
        noun = "rows" if fit.group_ids is None else "groups (`groups`, or sets of duplicates)"
        raise ArgumentError(f"`folds` is {n_folds:,}, but the model has only {n_groups:,} {noun}.")
    arguments = fit.y, fit.ensemble.task.n_classes, fit.group_ids, n_folds, stream
    return [draw_stratified_splits(*arguments) for _ in range(repeats)]


def _reject_repeats(repeats: int, reason: str) -> None:
    if repeats > 1:
        raise ArgumentError(f"`repeats` must be 1 where {reason}; got {repeats}.")


def _parse_fold_ids(fit: FitResult, folds: Any) -> Ints:
    """Return the fold of each of the model's rows, from either form of `createFolds`' output."""
    n_rows = len(fit.rows.index)
    entries = list(folds.values() if isinstance(folds, dict) else folds)
    if all(pd.api.types.is_list_like(entry) for entry in entries):
        fold_ids = _convert_test_indices([np.asarray(entry) for entry in entries], n_rows)
    else:
        fold_ids = pd.Series(entries, dtype=object).infer_objects().to_numpy()
        if fold_ids.shape != (n_rows,) or fold_ids.dtype.kind not in "iu":
            expected = f"a count, or a whole fold number for each of the {n_rows:,} rows of `train`"
            checks.reject_argument("folds", folds, expected)
    fold_ids = fold_ids[fit.rows.positions]
    if fold_ids.min() == fold_ids.max():
        raise ArgumentError("`folds` puts all of the model's rows in one fold; it needs two.")
    _warn_about_leakage(fit, fold_ids)
    return fold_ids


def _convert_test_indices(by_fold: list[Any], n_rows: int) -> Ints:
    is_valid = by_fold and all(each.ndim == 1 and each.dtype.kind in "iu" for each in by_fold)
    if not (is_valid and np.array_equal(np.sort(np.concatenate(by_fold)), np.arange(n_rows))):
        raise ArgumentError(
            f"`folds` must hold out each of the {n_rows:,} rows of `train` once, by its position "
            "counted from 0, as createFolds(train[response]) does without returnTrain."
        )
    fold_ids = np.empty(n_rows, np.intp)
    for fold, indices in enumerate(by_fold):
        fold_ids[indices] = fold
    return fold_ids


def _warn_about_leakage(fit: FitResult, fold_ids: Ints) -> None:
    advice = "so the scores may be optimistic. A count of folds avoids that."
    group_ids = fit.group_ids
    if fit.time_variable is not None:
        warn(f"These `folds` train on rows that come later in {fit.time_variable!r}, {advice}")
    elif group_ids is not None and pd.Series(fold_ids).groupby(group_ids).nunique().max() > 1:
        warn(f"These `folds` split groups or duplicates, {advice}")
