"""Conversion of columns to standard pandas dtypes. Only this module defines what is missing."""

import datetime
from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.labels import format_label
from randommachines.errors import DataError

_FLOAT_TYPES = {"floating", "mixed-integer-float", "decimal", "empty"}
# rpy2's value for NA in an integer column.
_R_INTEGER_NA = np.iinfo(np.int32).min


def unmask_array(values: Any) -> Any:
    """Convert a masked array to an ndarray, with None or NaN where it was masked."""
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values):
        return values.data
    fill_value: Any = np.nan if values.dtype.kind == "f" else None
    return np.where(values.mask, fill_value, values.data)


def _is_blank(entry: object) -> bool:
    if isinstance(entry, str | bytes):
        return not format_label(entry)
    is_r_na = type(entry).__module__.startswith("rpy2") and type(entry).__name__.startswith("NA")
    return is_r_na or entry is np.ma.masked


def normalize_dtype(series: pd.Series, key: Hashable, *, labels: bool = False) -> pd.Series:
    """Convert an Arrow, sparse or object column to the standard dtype with the same values.

    A column of only text keeps its blanks, which `read_labels` converts to missing values faster.
    With `labels`, True among numbers does not become 1.
    """
    if isinstance(series.dtype, pd.ArrowDtype):
        series = series.array.__arrow_array__().to_pandas(integer_object_nulls=True)
    elif isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    elif isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype.kind == "c":
        raise DataError(f"Column {key!r} holds complex numbers. Use its real and imaginary parts.")
    if series.dtype in (np.int32, np.int64):
        missing = series == _R_INTEGER_NA
        if missing.any():
            return series.convert_dtypes().mask(missing)
    if series.dtype != object or pd.api.types.infer_dtype(series) == "string":
        return series
    blank = series.map(_is_blank).astype(bool)
    return _convert_objects(series.where(series.notna() & ~blank, other=None), key, labels=labels)


def _convert_objects(series: pd.Series, key: Hashable, *, labels: bool) -> pd.Series:
    observed = series.dropna()
    inferred = pd.api.types.infer_dtype(observed)
    if inferred == "boolean":
        return series.astype("boolean")
    if inferred == "integer":
        if observed.min() < -(2**63) or observed.max() >= 2**63:
            return series  # beyond 64 bits they stay Python integers
        return series.astype("int64" if len(observed) == len(series) else "Int64")
    if inferred in _FLOAT_TYPES or (not labels and all(isinstance(x, Real) for x in observed)):
        return series.astype(np.float64)
    if all(isinstance(entry, datetime.date | np.datetime64) for entry in observed):
        zones = {str(getattr(entry, "tzinfo", None)) for entry in observed}
        return pd.to_datetime(series, utc=len(zones) > 1)
    if all(isinstance(entry, datetime.timedelta | np.timedelta64) for entry in observed):
        return pd.to_timedelta(series)
    for entry in observed:
        if pd.api.types.is_list_like(entry) or isinstance(entry, complex):
            raise DataError(
                f"Column {key!r} holds a {type(entry).__name__}, {repr(entry)[:40]}. "
                "Each entry must be one number, string, logical or date."
            )
    return series
