"""The R package's two metrics."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from randommachines._compat.release import select_policy
from randommachines._formula.columns.dtypes import normalize_dtype, unmask_array
from randommachines._formula.columns.labels import format_label
from randommachines._formula.columns.reading import read_labels
from randommachines._formula.columns.tables import check_index_order
from randommachines._utils.arrays import Floats
from randommachines._utils.checks import reject_argument
from randommachines._utils.losses import compute_brier_losses, compute_rms
from randommachines.errors import ArgumentError, format_values

_TOLERANCE = 1e-9  # the rounding error by which a probability may lie outside [0, 1]


def RMSE(predicted: ArrayLike, observed: ArrayLike) -> float:
    """Compute the root mean squared error.

    Parameters
    ----------
    predicted, observed : array-like of shape (n_rows,)
        Numbers, paired by position. Series whose indexes have the same labels in different orders
        raise an error. A scalar `predicted` is broadcast to every row.

    Returns
    -------
    float
        NaN if any value is missing, as in R.

    Examples
    --------
    >>> round(RMSE(predicted=[1, 2], observed=[4, 6]), 4)
    3.5355
    """
    check_index_order("predicted", predicted, "observed", observed)
    y_true = _flatten_column("observed", _coerce_floats("observed", observed))
    y_pred = _coerce_floats("predicted", predicted)
    if y_pred.ndim:
        y_pred = _flatten_column("predicted", y_pred)
        _check_length("predicted", y_pred, y_true)
    return compute_rms(y_pred - y_true)


def brier_score(
    prob: ArrayLike, observed: ArrayLike, levels: Iterable[Any], *, compat: str | None = None
) -> float:
    """Compute the mean squared difference between predicted probabilities and outcomes.

    Parameters
    ----------
    prob : array-like of shape (n_rows,) or (n_rows, n_classes)
        The result of `predict`: the probability of the second level, or a column for each level.
        A Series that is named after a level is that level's probability, whatever their order.
        With columns, a row's loss is half its squared error, which for two levels is the same.
    observed : array-like of shape (n_rows,)
        The true classes, paired with `prob` by position, as in `RMSE`.
    levels : sequence
        The classes in the model's order, such as `train["y"].cat.categories`.
    compat : None or "0.1.1"
        `"0.1.1"` scores against the *first* level, as that R release does.

    Returns
    -------
    float
        From 0 (perfect) to 1. NaN if any value is missing.

    Examples
    --------
    >>> round(brier_score([0.1, 0.8], ["A", "B"], levels=["A", "B"]), 3)
    0.025
    """
    policy = select_policy(compat)
    check_index_order("prob", prob, "observed", observed)
    labels = list(map(format_label, levels)) if pd.api.types.is_list_like(levels) else []
    if len(set(labels)) < max(len(labels), 2) or (compat and len(labels) > 2):
        reject_argument("levels", levels, "two distinct classes, or more without `compat`")
    probabilities = _align_probabilities(prob, labels, compat)

    values = _flatten_column("observed", np.asarray(unmask_array(observed), dtype=object))
    series = normalize_dtype(pd.Series(values, dtype=object), "observed")
    classes, _ = read_labels(series, "observed")
    _check_length("prob", probabilities, classes)
    if unknown := format_values(label for label in classes.levels if label not in labels):
        raise ArgumentError(f"`observed` has {unknown}, not in `levels`: {format_values(labels)}.")
    if classes.is_missing().any():
        return float("nan")
    outcomes = policy.select_brier_outcomes(classes.set_levels(labels).codes)
    return float(compute_brier_losses(probabilities, outcomes).mean())


def _align_probabilities(prob: ArrayLike, labels: list[str], compat: str | None) -> Floats:
    """Return `prob` with shape (n_rows, n_classes), its columns in the order of `labels`."""
    if isinstance(prob, pd.DataFrame) and sorted(map(format_label, prob.columns)) == sorted(labels):
        prob = prob.rename(columns=format_label)[labels]
    values = _coerce_floats("prob", prob)
    if values.shape[1:] in ((), (1,)):
        name = prob.columns[0] if isinstance(prob, pd.DataFrame) else getattr(prob, "name", None)
        is_first_level = name is not None and format_label(name) == labels[0] and not compat
        values = np.column_stack([values, 1 - values] if is_first_level else [1 - values, values])
    out_of_range = (values < -_TOLERANCE) | (values > 1 + _TOLERANCE)
    if values.shape[1:] != (len(labels),) or out_of_range.any():
        raise ArgumentError(
            f"`prob` must contain probabilities from 0 to 1, with a column for each of the "
            f"{len(labels)} levels or, for two levels, only the second's."
        )
    return values


def _coerce_floats(name: str, values: Any) -> Floats:
    try:
        array = np.asarray(unmask_array(values))
        if array.dtype == np.float64:
            return array
        series = normalize_dtype(pd.Series(array.ravel()), name)
        return series.to_numpy(np.float64, na_value=np.nan).reshape(array.shape)
    except TypeError, ValueError:
        reject_argument(name, values, "numbers", wrong_type=True)


def _flatten_column(name: str, array: Any) -> Any:
    if not array.size or array.shape[1:] not in ((), (1,)):
        raise ArgumentError(f"`{name}` must be one non-empty column; its shape is {array.shape}.")
    return array.reshape(-1)


def _check_length(name: str, values: Sized, observed: Sized) -> None:
    if len(values) != len(observed):
        raise ArgumentError(f"`{name}` has {len(values)} values; `observed` has {len(observed)}.")
