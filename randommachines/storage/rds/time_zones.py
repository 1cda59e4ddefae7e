"""Conversion of R's time zones to pandas' names for them."""

import os
import re
import time
import zoneinfo
from functools import cache

lazy import tzlocal

from randommachines._formula.columns.times import format_offset
from randommachines.errors import ModelFileError, require_extra, warn
from randommachines.storage.rds.objects import RValue

# A POSIX fixed offset: any abbreviation, then the hours west of Greenwich.
_FIXED_OFFSET = re.compile(r"(?:[A-Za-z]{3,}|<[\w+-]+>)([-+]?)(\d{1,2})(?::(\d\d))?(?::(\d\d))?")
_list_time_zones = cache(zoneinfo.available_timezones)


def resolve_time_zone(timestamps: RValue) -> str:
    """Return the `tzone` of `timestamps` or, as in R, the local time zone if that is empty."""
    name, *_abbreviations = timestamps.get_string_attribute("tzone") or [""]
    if not name:  # TZ holds a name, or a path such as :/usr/share/zoneinfo/Europe/Berlin
        _, _, name = os.environ.get("TZ", "").removeprefix(":").rpartition("zoneinfo/")
    if not name or name.endswith("localtime"):
        with require_extra("data"):
            name = tzlocal.get_localzone_name() if time.timezone or time.daylight else "UTC"
    if not name:
        raise ModelFileError("the local time zone has no name. Set TZ, as in TZ=Europe/Berlin")
    if name == "UTC" or name in _list_time_zones():
        return str(name)
    if match := _FIXED_OFFSET.fullmatch(name):
        sign, hours, minutes, seconds = match.groups(default="0")
        offset = 3600 * int(hours) + 60 * int(minutes) + int(seconds)
        return format_offset(offset if sign == "-" else -offset)
    if name.isalpha():
        warn(f"{name!r} is not a time zone, so its times are shown in UTC, as in R.")
        return "UTC"
    raise ModelFileError(
        f"its time zone {name!r} is unknown. In R, set one of OlsonNames(), as in "
        'attr(x, "tzone") <- "Europe/Berlin"'
    )
