"""Functions of dates and times."""

import re
from collections.abc import Callable, Collection
from datetime import datetime
from operator import methodcaller

import numpy as np
import pandas as pd

from randommachines._formula.columns import values as v
from randommachines._formula.columns.times import SECONDS_PER_DAY, convert_to_seconds
from randommachines._formula.columns.values import Categorical, EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call, register_function

# Listed explicitly, because strftime depends on the locale.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_FORMATTERS: dict[str, Callable[[datetime], str]] = {
    "%B": lambda date: _MONTHS.split()[date.month - 1],
    "%b": lambda date: _MONTHS.split()[date.month - 1][:3],
    "%A": lambda date: _WEEKDAYS.split()[date.weekday()],
    "%a": lambda date: _WEEKDAYS.split()[date.weekday()][:3],
    **{f"%{code}": methodcaller("strftime", f"%{code}") for code in "YymdjuwUVWHMS"},
}
_PARSEABLE_DIRECTIVES = {f"%{code}" for code in "YymdjbBHMS"}
_CALENDAR_PARTS: dict[str, Callable[[datetime], str]] = {
    "months": _FORMATTERS["%B"],
    "weekdays": _FORMATTERS["%A"],
    "quarters": lambda date: f"Q{(date.month + 2) // 3}",
}


def _read_format(value: Value, directives: Collection[str]) -> str:
    pattern = v.read_string(value, "format")
    if any(directive not in directives for directive in re.findall("%.?", pattern, re.DOTALL)):
        supported = " ".join(sorted(directives))
        raise EvaluationError(f"supports only {supported} in `format`; got {pattern[:40]!r}.")
    return pattern


@register_function("as.Date")
def coerce_date(call: Call, x: Value, format: Value | None = None) -> Value:
    """Convert `x` to dates. As in R, a time gives its date in UTC."""
    if isinstance(x, Numeric):
        days = v.require_vector(x) / SECONDS_PER_DAY if x.kind == "time" else v.require_vector(x)
        return Numeric(np.floor(days), x.per_row, "date")
    if format is not None:
        pattern = _read_format(format, _PARSEABLE_DIRECTIVES)
        try:
            parsed = pd.to_datetime(list(x.levels), format=pattern, exact=False, errors="coerce")
        except (ValueError, re.error) as error:
            raise EvaluationError(f"has an invalid `format`, {pattern[:40]!r}: {error}") from None
        days = convert_to_seconds(parsed) // SECONDS_PER_DAY
        return Numeric(x.map_levels(days), x.per_row, "date")
    dates = v.parse_times(x, "date", zone=None)
    invalid_codes = x.codes[dates.is_missing() & ~x.is_missing()]
    if len(invalid_codes):
        raise EvaluationError(
            f'needs dates written as "2024-12-31", and got {x.levels[invalid_codes[0]][:40]!r}. '
            'For others give a format, as in as.Date(x, "%d/%m/%Y").'
        )
    return dates


def _map_dates(x: Value, formatter: Callable[[datetime], str]) -> Categorical:
    if x.kind not in ("date", "time"):
        raise EvaluationError("needs dates or times. Convert text with as.Date().")
    text = v.coerce_text(x)
    return text.rename_levels([formatter(datetime.fromisoformat(level)) for level in text.levels])


@register_function("format", "strftime")
def format_dates(call: Call, x: Value, format: Value) -> Value:
    pattern = _read_format(format, _FORMATTERS)

    def format_date(date: datetime) -> str:
        return re.sub("%.", lambda match: _FORMATTERS[match.group()](date), pattern)

    return _map_dates(x, format_date)


@register_function(*_CALENDAR_PARTS)
def extract_calendar_part(call: Call, x: Value) -> Value:
    return _map_dates(x, _CALENDAR_PARTS[call.node.function])
