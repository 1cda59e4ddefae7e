"""Arguments that give a value for each row of `train`, directly or by naming a column."""

from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.dtypes import unmask_array
from randommachines._formula.columns.reading import read_series
from randommachines._formula.columns.tables import Header, check_index_order, normalize_name
from randommachines._formula.columns.values import Numeric, Value, coerce_text
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines.errors import ArgumentError


def resolve_column_name(source: object) -> str | None:
    if source is None or source is False or pd.api.types.is_list_like(source):
        return None
    return normalize_name(source)


def _read_values(argument: str, source: Any, frame: pd.DataFrame) -> Value:
    name = resolve_column_name(source)
    if name is not None:
        header = Header(frame, "train")
        if name not in header:
            hint = header.explain_missing_column(name)
            raise ArgumentError(f"`{argument}` must name a column. {hint}")
        series = frame.iloc[:, header.find_positions([name])[0]]
    else:
        check_index_order(argument, source, "train", frame)
        is_array = isinstance(source, pd.Series | np.ndarray)
        values = source if is_array else np.array(list(source), object)
        if values.shape != (len(frame),):
            raise ArgumentError(
                f"`{argument}` must name a column, or have a value for each of the {len(frame):,} "
                f"rows of `train`; its shape is {values.shape}."
            )
        series = pd.Series(unmask_array(values))
    return read_series(series, argument)[0]


def _reject_missing(argument: str, missing: Mask, frame: pd.DataFrame, positions: Ints) -> None:
    """Check only the rows at `positions`, so that an empty spreadsheet line needs no value."""
    if missing.any():
        first = frame.index[positions[missing]].tolist()[0]
        raise ArgumentError(
            f"`{argument}` is missing in {missing.sum():,} rows; the first is {first!r}."
        )


def read_groups(source: object, frame: pd.DataFrame, positions: Ints) -> Ints:
    """Return group ids in order of appearance, so that the labels do not matter."""
    value = _read_values("groups", source, frame).take(positions)
    _reject_missing("groups", value.is_missing(), frame, positions)
    groups: Ints = pd.factorize(coerce_text(value).codes)[0]
    return groups


def read_weights(source: object, frame: pd.DataFrame) -> Floats:
    value = _read_values("weights", source, frame)
    if not isinstance(value, Numeric) or value.kind not in ("number", "logical"):
        raise ArgumentError("`weights` must be numbers.")
    is_invalid = (value.values < 0) | np.isinf(value.values)
    if is_invalid.any():
        raise ArgumentError(
            "`weights` must be finite and not negative, but row "
            f"{frame.index[is_invalid].tolist()[0]!r} has {value.values[is_invalid][0]:g}."
        )
    if len(value) and not value.values.any():
        raise ArgumentError("`weights` are all zero, which leaves no rows.")
    return value.values


def normalize_weights(weights: Floats, frame: pd.DataFrame, positions: Ints) -> Floats | None:
    """Return the weights at `positions` with a mean of 1, or None if they are all equal."""
    kept = weights[positions]
    _reject_missing("weights", np.isnan(kept), frame, positions)
    if np.ptp(kept) == 0:
        return None
    kept = kept / kept.max()
    return np.asarray(kept / kept.mean())
