"""Conversion of pandas columns of any dtype to values."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns import times
from randommachines._formula.columns import values as v
from randommachines._formula.columns.column import ColumnSpec
from randommachines._formula.columns.dtypes import normalize_dtype
from randommachines._formula.columns.labels import format_label
from randommachines._formula.columns.times import SECONDS_PER_DAY
from randommachines._formula.columns.values import Categorical, Numeric, Value
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import DataError, format_values

# With fewer distinct values, text that matches a date is more likely to label a few periods.
MIN_TEXT_DATES = 16
# numpy recomputes `dtype.name` on each access, which is measurable in a one-row prediction.
_get_dtype_name = cache(attrgetter("name"))


def read_columns(frame: pd.DataFrame, positions: Sequence[int]) -> list[tuple[Value, ColumnSpec]]:
    """Copy the columns at `positions`, and infer the kind of each."""
    keys = frame.columns.tolist()
    dtypes = frame.dtypes.tolist()
    arrays = _read_numeric_columns(frame, positions)
    pairs: list[tuple[Value, ColumnSpec]] = []
    for i in positions:
        if i in arrays:
            is_integer = dtypes[i].kind != "f"
            spec = ColumnSpec(keys[i], "number", _get_dtype_name(dtypes[i]), is_integer=is_integer)
            pairs.append((Numeric(arrays[i], per_row=True, is_integer=is_integer), spec))
        else:
            pairs.append(read_series(frame.iloc[:, i], keys[i]))
    return pairs


def _read_numeric_columns(frame: pd.DataFrame, positions: Sequence[int]) -> dict[int, Floats]:
    """Return the numpy numeric columns by position, read in one call since pandas is slow."""
    dtypes = frame.dtypes.tolist()
    numeric = [i for i in positions if isinstance(dtypes[i], np.dtype) and dtypes[i].kind in "iuf"]
    if not numeric:
        return {}
    columns = np.array(frame.take(numeric, axis=1).to_numpy(np.float64).T, order="C")
    # A larger magnitude can be R's integer NA, or an integer that a double cannot represent.
    in_range = np.abs(columns).max(axis=1, initial=0) < 2**31
    return {i: values for i, values, keep in zip(numeric, columns, in_range, strict=True) if keep}


def read_series(
    series: pd.Series, key: Hashable, units: str | None = None
) -> tuple[Value, ColumnSpec]:
    """Read a column. Durations count `units`, or else those in `series.attrs`, or else days."""
    units = units or series.attrs.get(times.UNITS_ATTRIBUTE, {}).get(key)
    if units not in (None, *times.SECONDS_PER_UNIT):
        expected = format_values(times.SECONDS_PER_UNIT)
        raise DataError(f"Column {key!r} has the units {units!r}; expected one of {expected}.")
    unit_seconds = times.SECONDS_PER_UNIT[units or "days"]
    series = normalize_dtype(series, key)
    dtype = series.dtype
    dtype_name = dtype.name
    inferred = pd.api.types.infer_dtype(series) if dtype_name == "object" else ""
    if dtype.kind in "biuf" or inferred == "integer":
        value = _read_numeric_series(series)
    elif dtype.kind == "m":
        durations = series.to_numpy() / np.timedelta64(unit_seconds, "s")
        value = Numeric(durations, per_row=True, kind="span", units=units)
    elif inferred == "time":
        seconds = series.map(_count_seconds, na_action="ignore").to_numpy(float, na_value=np.nan)
        value = Numeric(seconds / unit_seconds, per_row=True, kind="span", units=units)
        dtype_name = "time"
    elif dtype.kind == "M":
        value = _make_datetimes(times.convert_to_seconds(series), times.get_zone_name(series))
        dtype_name = _format_dtype(series.dt.unit, value.zone)
    else:
        return read_labels(series, key)
    spec = ColumnSpec(
        key, value.kind, dtype_name, is_integer=value.is_integer, zone=value.zone, units=value.units
    )
    return value, spec


def _format_dtype(unit: str, zone: str | None) -> str:
    return f"datetime64[{unit}, {zone}]" if zone else f"datetime64[{unit}]"


def _count_seconds(time: Any) -> float:
    return float(3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6)


def _read_numeric_series(series: pd.Series) -> Numeric:
    values = series.to_numpy(np.float64, copy=True, na_value=np.nan)
    if series.dtype.kind == "b":
        return Numeric(values, per_row=True, kind="logical")
    observed = values[~np.isnan(values)]
    is_large = bool((np.abs(observed) >= v.EXACT_INTEGER_LIMIT).any())
    if series.dtype.kind == "f":
        # pandas stores integers as floats if any is missing.
        partly_missing = 0 < len(observed) < len(values)
        is_integer = partly_missing and not is_large and bool((observed == observed.round()).all())
        return Numeric(values, per_row=True, is_integer=is_integer)
    exact = series.where(series.notna(), other=0).to_numpy(copy=True) if is_large else None
    return Numeric(values, per_row=True, is_integer=True, exact=exact)


def _make_datetimes(seconds: Floats, zone: str | None) -> Numeric:
    """Return dates if there is no `zone` and every value is at midnight, otherwise times."""
    if zone or (seconds % SECONDS_PER_DAY > 0).any():
        return Numeric(seconds, per_row=True, kind="time", zone=zone)
    return Numeric(seconds / SECONDS_PER_DAY, per_row=True, kind="date")


def read_labels(series: pd.Series, key: Hashable) -> tuple[Categorical, ColumnSpec]:
    """Read a normalized column as text or a factor. A level keeps its most frequent spelling."""
    array = series.array
    codes: Ints
    kind: v.CategoricalKind
    if isinstance(array, pd.Categorical):
        codes = array.codes.astype(np.intp)
        entries = array.categories.tolist()
        kind = "ordered" if array.ordered else "factor"
        dtype_name = "category"
    else:
        codes, entries = _factorize_series(series)
        kind = "text"
        dtype_name = "object" if series.dtype == object else "str"
    labels = [format_label(entry) or None for entry in entries]  # a blank is missing
    value = v.make_categorical(codes, labels, per_row=True, kind=kind)

    counts = np.bincount(codes[codes >= 0], minlength=len(entries))
    originals: dict[str | None, Any] = {}
    for code in np.argsort(-counts, kind="stable"):
        originals.setdefault(labels[code], entries[code])
    categories = tuple(originals[level] for level in value.levels)
    return value, ColumnSpec(key, kind, dtype_name, value.levels, categories)


def _factorize_series(series: pd.Series) -> tuple[Ints, list[Any]]:
    """Return the code of each row, -1 where missing, and the entry of each code."""
    codes, distinct = pd.factorize(series)
    if series.dtype == object and not {0, 1}.isdisjoint(distinct):
        # pandas merges True with 1 and False with 0, so entries are distinguished by label.
        codes, _ = pd.factorize(series.map(format_label, na_action="ignore"))
        distinct = pd.Index(series[~pd.Index(codes).duplicated() & (codes >= 0)], dtype=object)
    return codes, distinct.tolist()


def infer_iso_dates(value: Value, column: ColumnSpec) -> tuple[Value, ColumnSpec]:
    """Parse text that has at least `MIN_TEXT_DATES` levels, all of them ISO dates or times."""
    if isinstance(value, Numeric) or value.kind != "text" or len(value.levels) < MIN_TEXT_DATES:
        return value, column
    offsets = set()
    for level in value.levels:
        local_seconds, offset = times.parse_iso(level, exact=True)
        if np.isnan(local_seconds):
            return value, column
        if not np.isnan(offset):
            offsets.add(offset)
    zone = None
    if offsets:
        zone = times.format_offset(offsets.pop()) if len(offsets) == 1 else "UTC"
    parsed = _make_datetimes(v.parse_times(value, "time", zone).values, zone)
    return parsed, ColumnSpec(column.key, parsed.kind, _format_dtype("us", zone), zone=zone)


def read_new_columns(
    frame: pd.DataFrame, positions: Sequence[int], columns: Sequence[ColumnSpec]
) -> list[Value]:
    """Read the columns at `positions` with the kinds of `columns`, without matching levels."""
    pairs = list(zip(positions, columns, strict=True))
    arrays = _read_numeric_columns(frame, [i for i, column in pairs if column.kind == "number"])
    others = [i for i in positions if i not in arrays]
    series = {}
    if others:  # one `take` is faster than one for each column
        parts = [part for _, part in frame.take(others, axis=1).items()]
        series = dict(zip(others, parts, strict=True))
    return [
        Numeric(arrays[i], per_row=True, is_integer=column.is_integer)
        if i in arrays
        else _read_new_series(series[i], column)
        for i, column in pairs
    ]


def _read_new_series(series: pd.Series, column: ColumnSpec) -> Value:
    array = series.array
    kind: Any = column.kind
    if isinstance(array, pd.Categorical) and tuple(array.categories.tolist()) == column.categories:
        return Categorical(array.codes.astype(np.intp), column.levels, per_row=True, kind=kind)
    if column.has_levels:
        if isinstance(array, pd.Categorical) and len(array) < len(array.categories):
            series = series.cat.remove_unused_categories()  # or one row would format them all
        labels, _ = read_labels(normalize_dtype(series, column.key, labels=True), column.key)
        return replace(labels, kind=kind)
    units = (column.units or "days") if column.kind == "span" else None
    value, _ = read_series(series, column.key, units)
    return column.coerce_value(value)
