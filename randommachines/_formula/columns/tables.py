"""Conversion of the supported table types to DataFrames, and lookup of their columns."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.dtypes import unmask_array
from randommachines._formula.columns.labels import normalize_text
from randommachines.errors import (
    ArgumentError,
    ArgumentTypeError,
    DataError,
    format_values,
    suggest_name,
)

# The names that pandas and readr give a column without a header, or the empty name.
_HEADERLESS = re.compile(r"Unnamed: \d+|\.\.\.\d+|")
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}


def coerce_frame(
    table: Any, argument: str, array_columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return `table` as a DataFrame, which must not be modified. Arrays need `array_columns`."""
    if isinstance(table, pd.DataFrame):
        return table
    if type(table).__module__.startswith("polars") and hasattr(table, "get_columns"):
        return pd.DataFrame({part.name: _convert_polars(part) for part in table.get_columns()})
    if hasattr(table, "to_pandas"):
        if type(table).__module__.startswith("pyarrow"):
            return pd.DataFrame(table.to_pandas(integer_object_nulls=True))
        return pd.DataFrame(table.to_pandas())
    if isinstance(table, pd.Series) and array_columns is not None:
        if list(array_columns) == [normalize_name(table.name)]:  # a column rather than a row
            return table.to_frame()
        return pd.DataFrame([table.to_dict()], index=[table.name])
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if isinstance(table, Mapping):
        return _convert_mapping(table, argument)
    if isinstance(table, np.ndarray | list) and array_columns is not None:
        return _convert_rows(unmask_array(table), argument, array_columns)
    raise ArgumentTypeError(
        f"`{argument}` must be a table with named columns, such as a pandas DataFrame or a dict "
        f"of columns; got {type(table).__name__}."
    )


def _convert_mapping(table: Mapping[Any, Any], argument: str) -> pd.DataFrame:
    if table_names := [name for name, part in table.items() if isinstance(part, pd.DataFrame)]:
        raise ArgumentTypeError(
            f"`{argument}` is a dict of tables, as read_rda returns. Pass one of them, by "
            f"adding [{str(table_names[0])!r}]."
        )
    columns = {name: unmask_array(column) for name, column in table.items()}
    is_one_row = not any(pd.api.types.is_list_like(column) for column in columns.values())
    try:
        return pd.DataFrame([columns] if is_one_row else columns)
    except (ValueError, TypeError) as error:
        raise DataError(f"The columns of `{argument}` must all have one length: {error}") from error


def _convert_polars(column: Any) -> Any:
    """Convert a polars Series without `to_pandas`, which needs pyarrow."""
    kind = column.dtype.base_type().__name__
    if kind.endswith("Int128") or (column.dtype.is_integer() and column.null_count()):
        return np.array(column.to_list(), object)  # floats would round them
    values = column.to_numpy()
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)
    if kind == "Enum":  # unlike a polars Categorical, it has a level order
        return pd.Categorical(values, column.dtype.categories.to_list(), ordered=True)
    return values if values.ndim == 1 else list(values)


def _convert_rows(rows: Any, argument: str, columns: Sequence[str]) -> pd.DataFrame:
    if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows)
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
    if array.ndim != 2 or array.shape[1] != len(columns):
        raise DataError(
            f"As an array, `{argument}` must have two dimensions and {len(columns)} columns "
            f"({format_values(columns)}); its shape is {array.shape}."
        )
    return pd.DataFrame(array, columns=list(columns), copy=False)


def check_index_order(name: str, data: object, other_name: str, other: object) -> None:
    """Reject indexes that are permutations of each other, since rows are paired by position."""
    indexed_types = (pd.Series, pd.DataFrame)
    if not isinstance(data, indexed_types) or not isinstance(other, indexed_types):
        return
    if len(data) != len(other) or data.index.equals(other.index):
        return
    all_codes, _ = data.index.to_flat_index().append(other.index.to_flat_index()).factorize()
    codes, other_codes = np.split(all_codes, 2)
    mismatches = np.flatnonzero(codes != other_codes)
    if len(mismatches) and np.array_equal(np.sort(codes), np.sort(other_codes)):
        raise ArgumentError(
            f"The index of `{name}` has the same labels as that of `{other_name}`, in another "
            f"order: it has {data.index.tolist()[mismatches[0]]!r} where `{other_name}` has "
            f"{other.index.tolist()[mismatches[0]]!r}. To pair rows by label, sort both by their "
            "index or use .reindex(). To pair them by position, pass .to_numpy()."
        )


def normalize_name(label: Hashable) -> str:
    return normalize_text(str(label))


class Header:
    """The normalized column names of a table."""

    def __init__(self, frame: pd.DataFrame, argument: str) -> None:
        self.names = [normalize_name(label) for label in frame.columns.tolist()]
        self.argument = argument
        self._frame = frame
        self._positions = {name: position for position, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def list_data_columns(self) -> list[str]:
        """Return all names except those of empty, unnamed columns left by trailing separators."""
        return [
            name
            for position, name in enumerate(self.names)
            if not (_HEADERLESS.fullmatch(name) and self._frame.iloc[:, position].isna().all())
        ]

    def find_positions(self, names: Sequence[str]) -> list[int]:
        self.reject_duplicates(names)
        for name in names:
            if name not in self._positions:
                raise DataError(self.explain_missing_column(name))
        return [self._positions[name] for name in names]

    def reject_duplicates(self, names: Sequence[str]) -> None:
        if len(self._positions) < len(self.names):
            counts = Counter(self.names)
            if duplicates := [name for name in dict.fromkeys(names) if counts[name] > 1]:
                raise DataError(
                    f"`{self.argument}` has more than one column named "
                    f"{format_values(duplicates)}. Rename or drop the duplicates."
                )

    def explain_missing_column(self, name: str) -> str:
        """Return the error message for the absent column `name`, with the likeliest cause."""
        if name in map(normalize_name, self._frame.index.names):
            cause = " It is in the index; call reset_index() first."
        else:
            cause = self._diagnose_separator(name) or self._diagnose_title_row(name)
        if not cause:
            columns = format_values(self.names) or "none"
            cause = f"{suggest_name(name, self.names)} Its columns are {columns}."
        return f"`{self.argument}` has no column {name[:60]!r}.{cause}"

    def _diagnose_separator(self, name: str) -> str:
        for separator, description in _SEPARATORS.items():
            fields = [field for heading in self.names for field in heading.split(separator)]
            fields = [normalize_text(field).strip('"') for field in fields]
            if (len(self.names) == 1 and len(fields) > 1) or name in fields:
                options = f"sep={separator!r}"
                if self.names[0].startswith("sep="):  # Excel's separator declaration
                    options += ", skiprows=1"
                if separator == ";":
                    options += ', and decimal="," if it has decimal commas'
                return (
                    f" Its header is not split at the {description}: {self.names[0][:60]!r}. "
                    f"Read the file with {options}."
                )
        return ""

    def _diagnose_title_row(self, name: str) -> str:
        for row, (index, *entries) in enumerate(self._frame.head(20).itertuples(name=None), 1):
            # After a title of one field, pandas reads the other columns as the index.
            entries += list(index) if isinstance(index, tuple) else [index]
            if name in map(normalize_name, entries):
                return (
                    f" That name is in data row {row}, so a title row was read as the "
                    "header. Read the file with skiprows= set to the number of lines above it."
                )
        return ""
