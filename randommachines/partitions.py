"""The stratified splits of R's caret package, drawn from R's random stream."""

import math
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.dtypes import unmask_array
from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.reading import read_series
from randommachines._formula.columns.values import Categorical, Numeric, Value, coerce_text
from randommachines._formula.functions.factors import bin_values
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.checks import check_bool, check_integer, check_number, reject_argument
from randommachines._utils.rstream import RStream, acquire_stream
from randommachines.errors import ArgumentError

_MAX_QUANTILES = 5


def createDataPartition(
    y: Any, times: int = 1, p: float = 0.5, list: bool = True
) -> Ints | list[Ints]:
    """Draw training rows within each class, or each quartile of a numeric `y`, as caret does.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The response. Numbers are treated as numeric even if they are all 0 or 1, as in R.
    times : int, default 1
        Number of partitions.
    p : float, default 0.5
        The fraction of the rows to draw, rounded up within each class.
    list : bool, default True
        If False, several partitions are the columns of one array.

    Returns
    -------
    numpy.ndarray or list of numpy.ndarray
        Sorted 0-based indices, for `.iloc`. A single partition is always a 1-D array.

    Examples
    --------
    >>> from randommachines import set_seed
    >>> set_seed(1)
    >>> createDataPartition(["a", "b"] * 5, p=0.6).tolist()
    [0, 1, 3, 4, 6, 9]
    """
    response = _read_response(y)
    times = check_integer("times", times, minimum=1, maximum=100_000)
    fraction = check_number("p", p, minimum=0, maximum=1)
    as_list = check_bool("list", list)
    strata = _group_indices(_assign_strata(response, n_quantiles=len(response)).codes)
    with acquire_stream(seed=None) as stream:
        partitions = [_draw_partition(stream, strata, fraction) for _ in range(times)]
    if times == 1:
        return partitions[0]
    return partitions if as_list else np.column_stack(partitions)


def _draw_partition(stream: RStream, strata: list[Ints], fraction: float) -> Ints:
    samples = []
    for indices in strata:
        if len(indices) > 1:  # caret keeps a single row without consuming a random number
            size = math.ceil(len(indices) * fraction)
            indices = indices[stream.sample_without_replacement(len(indices), size)]
        samples.append(indices)
    return np.sort(np.concatenate(samples))


def createFolds(
    y: Any, k: int = 10, list: bool = True, returnTrain: bool = False
) -> Ints | list[Ints]:
    """Assign rows to folds within each class, or quantile bin of a numeric `y`, as caret does.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The response.
    k : int, default 10
        Number of folds. With `k` or fewer rows, each row is a fold.
    list : bool, default True
        If False, the result is one array with each row's 0-based fold index.
    returnTrain : bool, default False
        If True, the list has the rows outside each fold. As in caret, it requires `list`.

    Returns
    -------
    list of numpy.ndarray, or numpy.ndarray
        Each fold's 0-based test indices, for `.iloc`.

    Examples
    --------
    >>> [len(fold) for fold in createFolds(["a", "b"] * 6, k=3)]
    [4, 4, 4]
    """
    response = _read_response(y)
    k = check_integer("k", k, minimum=2)
    as_list = check_bool("list", list)
    return_train = check_bool("returnTrain", returnTrain)
    fold_ids = _assign_folds(response, k) if k < len(response) else np.arange(len(response))
    if not as_list:
        return fold_ids
    folds = _group_indices(fold_ids)
    return [np.delete(np.arange(len(response)), fold) for fold in folds] if return_train else folds


def _assign_folds(response: Value, n_folds: int) -> Ints:
    """Return the (n_rows,) fold index of each row."""
    strata = _assign_strata(response, n_quantiles=max(len(response) // n_folds, 2))
    by_label = dict(zip(strata.list_used_levels(), _group_indices(strata.codes), strict=True))
    fold_ids = np.empty(len(response), np.intp)
    with acquire_stream(seed=None) as stream:
        # caret iterates over the strata in label order, whatever the order of the levels.
        for label in sorted(by_label, key=make_collation_key):
            n_cycles, remainder = divmod(len(by_label[label]), n_folds)
            folds = stream.sample_without_replacement(n_folds, remainder)
            if n_cycles:
                folds = np.append(np.tile(np.arange(n_folds), n_cycles), folds)
                folds = folds[stream.sample_without_replacement(len(folds), size=len(folds))]
            fold_ids[by_label[label]] = folds
    return fold_ids


def _group_indices(codes: Ints) -> list[Ints]:
    """Return the indices of each distinct code, in ascending order of the codes."""
    order = np.argsort(codes, kind="stable")
    return list(np.split(order, np.flatnonzero(np.diff(codes[order])) + 1))


def _read_response(y: Any) -> Value:
    if isinstance(y, set | dict) or np.ndim(np.asarray(y, object)) != 1:
        reject_argument("y", y, "one column of classes or numbers", wrong_type=True)
    response, _ = read_series(pd.Series(unmask_array(y)), "y")
    if len(response) < 2:
        raise ArgumentError(f"`y` must have at least 2 values; got {len(response)}.")
    has_infinity = isinstance(response, Numeric) and np.isinf(response.values).any()
    if has_infinity or response.is_missing().any():
        raise ArgumentError("`y` has missing or infinite values. Drop those rows before splitting.")
    return response


def _assign_strata(y: Value, n_quantiles: int) -> Categorical:
    if isinstance(y, Categorical):
        if y.kind != "text" and len(y.list_used_levels()) == len(y.levels):
            return y
        # caret drops a factor's unused levels by converting it to text, which sorts the others.
        return y.set_levels(sorted(y.levels, key=make_collation_key))
    if y.kind == "number":
        edges = _compute_quantiles(y.values, min(n_quantiles, _MAX_QUANTILES))
        if len(edges) >= 2:
            return bin_values(y.values, edges, closed_right=True, include_lowest=True, digits=3)
    return coerce_text(y)


def _compute_quantiles(values: Floats, count: int) -> Floats:
    """Return the distinct quantiles with R's rounding, which decides the bin of a tied value."""
    sorted_values = np.sort(values)
    ranks = 1 + (len(values) - 1) * np.linspace(0, 1, count)
    lower = sorted_values[np.floor(ranks).astype(np.intp) - 1]
    upper = sorted_values[np.ceil(ranks).astype(np.intp) - 1]
    fraction = ranks - np.floor(ranks)
    return np.unique(np.where(upper == lower, lower, (1 - fraction) * lower + fraction * upper))
