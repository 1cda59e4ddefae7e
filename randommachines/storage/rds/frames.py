"""Conversion of R's data frames and tibbles to DataFrames."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.times import UNITS_ATTRIBUTE
from randommachines.errors import ModelFileError, warn
from randommachines.storage.rds import vectors
from randommachines.storage.rds.objects import RValue

_CODE_TYPES = ("code", "call", "symbol", "expression", "pairlist")
# A name, values of shape (n_rows,), and the units if they are durations.
type _Column = tuple[str, Any, str | None]


def convert_data_frame(frame: RValue, usecols: Collection[str] | None = None) -> pd.DataFrame:
    """Convert the columns in `usecols`, or all. The others may have any class."""
    index = _convert_row_names(frame.attributes["row.names"])
    columns: list[_Column] = []
    for name, column in zip(frame.get_string_attribute("names"), frame.items, strict=True):
        if usecols is not None and name not in usecols:
            continue
        if content := _describe_unsupported_content(column):
            warn(f"Column {name!r} holds {content}, so it is dropped.")
            continue
        try:
            columns += _flatten_column(name, column)
        except ModelFileError as error:
            raise ModelFileError(f"in column {name!r}, {error}") from None
    for name, values, _ in columns:
        if len(values) != len(index):
            raise ModelFileError(f"column {name!r} has {len(values)} values for {len(index)} rows")
    # R allows duplicate names, so the columns are keyed by position first.
    by_position = {position: pd.Series(values) for position, (_, values, _) in enumerate(columns)}
    table = pd.DataFrame(by_position, index=range(len(index)))
    table.columns = pd.Index([name for name, _, _ in columns])
    table.index = index
    if units := {name: units for name, _, units in columns if units}:
        table.attrs[UNITS_ATTRIBUTE] = units
    return table


def _convert_row_names(names: RValue) -> Any:
    """Return an index of strings, or of 0-based row numbers."""
    if names.type == "character":
        return pd.Index(names.strings)
    if np.ma.is_masked(names.array):  # R writes 1:n as c(NA, n) or c(NA, -n)
        return pd.RangeIndex(abs(int(names.array[1])))
    return pd.Index(np.asarray(names.array, np.int64) - 1)


def _describe_unsupported_content(column: RValue) -> str | None:
    """Describe any content of `column` that has no Python equivalent, such as fitted models."""
    if "data.frame" in column.classes:  # its columns are checked one by one
        return None
    if any(item.type in _CODE_TYPES for item in column.walk()):
        return "R code"
    if vectors.is_plain_list(column):
        for item in column.walk():
            if "data.frame" not in item.classes and not vectors.is_supported(item):
                return f"objects of the R class {vectors.get_class_name(item)!r}"
    return None


def _flatten_column(name: str, column: RValue) -> Iterator[_Column]:
    """Yield `column` or, if it is a nested matrix or data frame, each of its columns."""
    if "data.frame" in column.classes:
        table = convert_data_frame(column)
        for label, values in table.items():
            yield f"{name}.{label}", values.array, table.attrs.get(UNITS_ATTRIBUTE, {}).get(label)
        return
    values = _convert_values(column)
    units = vectors.get_duration_units(column)
    n_columns = math.prod(column.shape[1:])
    if n_columns == 1:  # also the one-column matrix that scale() returns
        yield name, values, units
        return
    labels: Any = range(1, n_columns + 1)
    if len(column.shape) == 2 and "dimnames" in column.attributes:
        _, names = column.attributes["dimnames"].items
        labels = names.strings if names.type == "character" else labels
    n_rows = column.shape[0]
    for index, label in enumerate(labels):
        yield f"{name}.{label}", values[index * n_rows : (index + 1) * n_rows], units


def _convert_values(vector: RValue) -> Any:
    if vectors.is_plain_list(vector):
        return np.fromiter(map(_convert_list_element, vector.items), object)
    return vectors.convert_vector(vector)


def _convert_list_element(item: RValue) -> Any:
    if item.type == "NULL":
        return None
    if "data.frame" in item.classes:
        return convert_data_frame(item)
    values = _convert_values(item)
    if len(item.shape) > 1:
        return np.asarray(values).reshape(item.shape, order="F")
    if vectors.is_plain_list(item):
        return pd.Series(values, index=item.get_string_attribute("names") or None, dtype=object)
    return values
