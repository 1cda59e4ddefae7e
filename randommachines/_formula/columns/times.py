"""R's two time types. A Date counts days, and a POSIXct counts seconds and may have a zone."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from randommachines._utils.arrays import Floats

SECONDS_PER_DAY = 86_400.0
SECONDS_PER_UNIT = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
# The key in `DataFrame.attrs` of a dict from the label of a timedelta column to its R units.
UNITS_ATTRIBUTE = "difftime_units"
_DATE = r"(\d{4})[-/](\d{1,2})[-/](\d{1,2})"
_TIME = r"[ T](\d{1,2}):(\d{2})(?::(\d{2}(?:\.\d+)?))?"
_OFFSET = r" ?(Z|UTC|[-+]\d{2}(?::?\d{2})?)"
_ISO_DATETIME = re.compile(rf"{_DATE}(?:{_TIME}(?:{_OFFSET})?)?")
_EPOCH = datetime.date(1970, 1, 1).toordinal()


def get_zone_name(timestamps: pd.Series) -> str | None:
    """Return a name that pandas parses as the time zone of `timestamps`."""
    zone = timestamps.dt.tz
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo or pytz
        return str(name)
    if match := re.search(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)", str(zone)):  # dateutil
        return match[1]
    # Any other zone is assumed to have a fixed offset, so the date is arbitrary.
    offset = zone.utcoffset(datetime.datetime(2000, 1, 1))
    return format_offset(offset.total_seconds() if offset else 0)


def format_offset(seconds: float) -> str:
    return str(datetime.timezone(datetime.timedelta(seconds=seconds)))


def convert_to_seconds(timestamps: Any) -> Floats:
    """Return Unix times, NaN where missing. Naive `timestamps` are treated as UTC."""
    index = pd.DatetimeIndex(timestamps)
    naive = (index.tz_convert(None) if index.tz else index).to_numpy()
    # Whole seconds are converted separately, since nanosecond counts exceed double precision.
    floored = naive.astype("datetime64[s]")
    second = np.timedelta64(1, "s")
    seconds: Floats = (floored - np.datetime64(0, "s")) / second + (naive - floored) / second
    return seconds


def convert_to_timestamps(seconds: Floats, zone: str | None) -> pd.DatetimeIndex:
    observed = ~np.isnan(seconds)
    instants = np.where(observed, seconds * 1e6, 0).round().astype(np.int64).view("datetime64[us]")
    timestamps = pd.DatetimeIndex(np.where(observed, instants, np.datetime64("NaT", "us")))
    return timestamps.tz_localize("UTC").tz_convert(zone) if zone else timestamps


def convert_to_local(seconds: Floats, zone: str | None) -> Floats:
    """Convert Unix times to local times in `zone`, in seconds."""
    if zone in (None, "UTC"):
        return seconds
    return convert_to_seconds(convert_to_timestamps(seconds, zone).tz_localize(None))


def convert_to_utc(seconds: Floats, zone: str | None) -> Floats:
    """Convert local times in `zone` to Unix times. An ambiguous time gives the earlier instant."""
    if zone in (None, "UTC"):
        return seconds
    local = convert_to_timestamps(seconds, zone=None)
    is_dst = np.ones(len(seconds), bool)
    aware = local.tz_localize(zone, ambiguous=is_dst, nonexistent="shift_forward")
    return convert_to_seconds(aware)


def parse_iso(text: str, *, exact: bool = False) -> tuple[float, float]:
    """Return the local time and UTC offset of text such as "2024-1-5 12:30", in seconds or NaN.

    As in R, trailing text is ignored, unless `exact` is set.
    """
    match = _ISO_DATETIME.fullmatch(text) if exact else _ISO_DATETIME.match(text)
    if not match:
        return np.nan, np.nan
    *fields, offset = match.groups()
    year, month, day, hour, minute, second = (float(field or 0) for field in fields)
    if hour > 24 or minute >= 60 or second >= 62:
        return np.nan, np.nan
    try:
        days = datetime.date(int(year), int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return np.nan, np.nan
    local_seconds = days * SECONDS_PER_DAY + 3600 * hour + 60 * minute + second
    return local_seconds, _parse_offset(offset) if offset else np.nan


def _parse_offset(text: str) -> int:
    """Convert an offset such as "Z", "UTC", "+01", "-0130" or "-01:30" to seconds."""
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    seconds = 3600 * int(digits[:2]) + 60 * int(digits[2:])
    return -seconds if text.startswith("-") else seconds


def format_timestamps(seconds: Floats) -> list[str]:
    """Format times as R does: without trailing zeros, and as a date alone at midnight."""
    texts = np.datetime_as_string(convert_to_timestamps(seconds, zone=None).to_numpy()).tolist()
    trimmed = [text.rstrip("0").rstrip(".") for text in texts]
    return [text.replace("T", " ").removesuffix(" 00:00:00") for text in trimmed]
