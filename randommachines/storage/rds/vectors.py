"""Conversion of R's vectors to arrays. An unknown class is an error, as it defines the values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns import times
from randommachines._formula.columns.times import SECONDS_PER_DAY, SECONDS_PER_UNIT
from randommachines._utils.arrays import Floats
from randommachines.errors import ModelFileError
from randommachines.storage.rds.objects import RValue
from randommachines.storage.rds.time_zones import resolve_time_zone

# zoo's periods count fractional years, whereas tsibble's count days.
ZOO_CLASSES = ("yearmon", "yearqtr")
# pandas counts microseconds in 64 bits.
MAX_SECONDS = 9e12
# These classes affect printing or indexing, and not the meaning of the values.
_IGNORED_CLASSES = frozenset(
    {"AsIs", "noquote", "labelled", "haven_labelled", "vctrs_vctr", "vctrs_list_of", "pillar_num"}
    | {"pillar_vctr", "matrix", "array", "table", "xtabs", "ts", "mts", "poly", "ns", "bs", "basis"}
    | {"numeric", "double", "integer", "logical", "list", "hardhat_case_weights"}
    | {"hardhat_frequency_weights", "hardhat_importance_weights"}
)


def is_supported(vector: RValue) -> bool:
    """Return whether `vector` can be converted. A subclass inherits its superclass's converter."""
    classes = set(vector.classes)
    return vector.type != "S4" and (classes <= _IGNORED_CLASSES or bool(classes & set(_CONVERTERS)))


def get_class_name(vector: RValue) -> str:
    """Return the first class that is not ignored, or else the type."""
    return next((name for name in vector.classes if name not in _IGNORED_CLASSES), vector.type)


def get_duration_units(vector: RValue) -> str | None:
    """Return the units in which R counts `vector`, or None if it is not a duration."""
    if "difftime" in vector.classes:
        return str(vector.attributes["units"].strings[0])
    return "secs" if {"Duration", "ITime", "Period"}.intersection(vector.classes) else None


def is_plain_list(vector: RValue) -> bool:
    return vector.type == "list" and set(vector.classes) <= _IGNORED_CLASSES


def convert_vector(vector: RValue) -> Any:
    """Convert anything but a plain list. A matrix is flattened in column-major order."""
    if not is_supported(vector):
        raise ModelFileError(
            f"it is of the R class {get_class_name(vector)!r}, which is not supported. In R, "
            "convert it, as with as.numeric(), as.character() or as.Date(), or drop it"
        )
    converters = (_CONVERTERS[name] for name in vector.classes if name in _CONVERTERS)
    return next(converters, _convert_atomic)(vector)


def _convert_atomic(vector: RValue, *, missing: Any = False) -> Any:
    """Convert `vector` by its type. The mask `missing` marks values as missing, besides NA."""
    if vector.type == "character":
        return np.where(missing, np.array(None), np.array(vector.strings, dtype=object))
    values = np.ma.getdata(vector.array)
    missing = np.ma.getmaskarray(vector.array) | missing
    if vector.type in ("double", "complex"):
        # R's NA is a signaling NaN, which would make numpy warn in any arithmetic.
        return np.where(missing | np.isnan(values), np.nan, values)
    if vector.type == "logical":
        return pd.arrays.BooleanArray(values, missing) if missing.any() else values
    return _mask_integers(values.astype(np.int64), missing) if vector.type == "integer" else values


def _mask_integers(values: Any, missing: Any) -> Any:
    return pd.arrays.IntegerArray(values, missing) if missing.any() else values


def _convert_integer64(vector: RValue) -> Any:
    values = vector.array.view(np.int64)  # bit64 stores each integer in the bits of a double
    return _mask_integers(values, missing=values == np.iinfo(np.int64).min)


def _convert_factor(vector: RValue) -> Any:
    labels = vector.get_string_attribute("levels")
    na_label = "<NA>" if "NA" in labels else "NA"  # the level from addNA() is an ordinary one
    levels = pd.Index([na_label if label is None else label for label in labels])
    codes = np.ma.filled(vector.array, fill_value=0) - 1
    return pd.Categorical.from_codes(codes, levels, ordered="ordered" in vector.classes)


def _convert_spss(vector: RValue) -> Any:
    """Treat SPSS's user-defined missing values, such as 99 or a range of codes, as missing."""
    values = pd.Series(_convert_atomic(vector))
    missing = pd.Series(data=False, index=values.index)
    if "na_values" in vector.attributes:
        missing |= values.isin(_convert_atomic(vector.attributes["na_values"]))
    if "na_range" in vector.attributes:
        missing |= values.between(*_convert_atomic(vector.attributes["na_range"]))
    return _convert_atomic(vector, missing=missing.to_numpy(bool, na_value=True))


def _read_finite(vector: RValue) -> Floats:
    """Return the numbers, with NaN where missing or infinite: pandas has no infinite time."""
    values = np.ma.getdata(vector.array)
    return np.where(~np.ma.getmaskarray(vector.array) & np.isfinite(values), values, np.nan)


def _make_datetimes(seconds: Floats, zone: str | None = None) -> pd.DatetimeIndex:
    if (np.abs(seconds) > MAX_SECONDS).any():
        raise ModelFileError("a time exceeds pandas' limit of 280,000 years. In R, check its units")
    return times.convert_to_timestamps(seconds, zone)


def _make_timedeltas(seconds: Floats) -> Any:
    return _make_datetimes(seconds).to_numpy() - np.datetime64(0, "us")


def _convert_difftime(vector: RValue) -> Any:
    units = get_duration_units(vector) or "secs"
    return _make_timedeltas(_read_finite(vector) * SECONDS_PER_UNIT[units])


def _convert_period(vector: RValue) -> Any:
    """Convert lubridate's Period: a vector of seconds, with a slot for each larger unit."""
    units = ("year", "month", "day", "hour", "minute")
    years, months, days, hours, minutes = (_read_finite(vector.attributes[unit]) for unit in units)
    if np.nan_to_num(years).any() or np.nan_to_num(months).any():
        raise ModelFileError(
            "it is a Period with months or years, which have no fixed length. In R, convert it "
            "with lubridate::as.duration()"
        )
    return _make_timedeltas(60 * (60 * (24 * days + hours) + minutes) + _read_finite(vector))


def _convert_posixlt(vector: RValue) -> Any:
    """Convert a list of local time fields. As in R, they are recycled and may overflow."""
    names = ("year", "mon", "mday", "hour", "min", "sec", "isdst")
    fields = [_read_finite(vector.fields[name]) for name in names]
    length = max(map(len, fields))
    year, month, day, hour, minute, second, is_dst = (np.resize(each, length) for each in fields)
    days = _convert_months_to_days(12 * (year + 1900) + month) + day - 1
    local = _make_datetimes(days * SECONDS_PER_DAY + 3600 * hour + 60 * minute + second)
    zone = resolve_time_zone(vector)
    return local.tz_localize(zone, ambiguous=is_dst != 0, nonexistent="shift_forward")


def _convert_date(vector: RValue) -> Any:
    """Convert a date or, as `as.Date` does, a period to its first day."""
    values = _read_finite(vector)
    if set(ZOO_CLASSES).intersection(vector.classes):
        values = _convert_months_to_days(np.rint(12 * values))
    return _make_datetimes(values * SECONDS_PER_DAY)


def _convert_months_to_days(months: Floats) -> Floats:
    """Convert months since the year 0 to their first days, in days since 1970. NaN stays NaN."""
    since_1970 = np.nan_to_num(months - 12 * 1970).astype(np.int64).astype("datetime64[M]")
    return np.where(np.isnan(months), np.nan, since_1970.astype("datetime64[D]").astype(np.int64))


_CONVERTERS: dict[str, Callable[[RValue], Any]] = {
    "character": _convert_atomic,
    "factor": _convert_factor,
    "POSIXct": lambda vector: _make_datetimes(_read_finite(vector), resolve_time_zone(vector)),
    "POSIXlt": _convert_posixlt,
    "integer64": _convert_integer64,
    "Period": _convert_period,
    **dict.fromkeys(["haven_labelled_spss", "labelled_spss"], _convert_spss),
    **dict.fromkeys(["difftime", "Duration", "ITime"], _convert_difftime),
    **dict.fromkeys(["Date", "yearmonth", "yearquarter", "yearweek", *ZOO_CLASSES], _convert_date),
}
