"""Checks for columns that would fit without an error but give a meaningless model."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from randommachines._formula.columns.labels import quote_name
from randommachines._formula.columns.reading import MIN_TEXT_DATES
from randommachines._formula.columns.times import parse_iso
from randommachines._formula.columns.values import Categorical, Value
from randommachines.errors import DataError, format_values

_MAX_NUMERIC_LABELS = 15
# Text with more rows than this, and a larger fraction of distinct values, is an identifier.
_IDENTIFIER_ROWS = 20
_IDENTIFIER_FRACTION = 0.9
# The names that pandas, readr and polars give a first column without a header.
_ROW_NAME_HEADERS = ("Unnamed: 0", "...1", "")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Also with decimal commas, digit groups, a currency, a percent sign or accounting parentheses.
_FORMATTED_NUMBER = re.compile(
    r"['(<>]?[-+\u2212]?(R?[$€£¥])?\s?[-+]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[%$€£¥]?[-)]?"
)
# Three numbers with one separator, of which the first or the last can be a year; then any time.
_FORMATTED_DATE = re.compile(
    r"(?=\d{4}\D|\S*\D(?:\d\d){1,2}(?:[ T]|$))\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?"
)


def reject_dates_as_text(name: str, levels: list[str]) -> None:
    """Reject non-ISO dates, in which the order of day and month is ambiguous."""
    dates = [level for level in levels if _FORMATTED_DATE.fullmatch(level)]
    if len(levels) < MIN_TEXT_DATES or 2 * len(dates) <= len(levels):
        return
    non_iso = (level for level in levels if np.isnan(parse_iso(level, exact=True)[0]))
    example = next(non_iso, levels[0])
    pattern = _infer_date_format(dates)
    quoted = quote_name(name)
    raise DataError(
        f"Column {name!r} is text, but its values are dates; one is {example[:40]!r}. Parse them "
        f'with their format, as in pandas.to_datetime(column, format="{pattern}") or, in the '
        f'formula, as.Date({quoted}, "{pattern}"). If they are labels, write factor({quoted}).'
    )


def _infer_date_format(dates: list[str]) -> str:
    separator = _FORMATTED_DATE.sub(r"\1", dates[0])
    if dates[0][:4].isdigit():
        return separator.join(["%Y", "%m", "%d"])
    month_first = all(int(re.split(r"\D", date)[0]) <= 12 for date in dates)
    return separator.join(["%m", "%d", "%Y"] if month_first else ["%d", "%m", "%Y"])


def find_case_variants(levels: Iterable[str]) -> list[str]:
    """Return the levels that differ from another only in case."""
    groups = defaultdict(list)
    for level in levels:
        groups[level.casefold()].append(level)
    return [level for group in groups.values() if len(group) > 1 for level in sorted(group)]


def reject_ambiguous_classes(name: str, levels: list[str]) -> None:
    hint = f"If they are distinct classes, write factor({quote_name(name)}) ~ or use a category."
    if variants := find_case_variants(levels):
        raise DataError(
            f"The response {name} has labels that differ only in case: {format_values(variants)}. "
            f"Use one spelling for each class. {hint}"
        )
    numbers = [level for level in levels if _PLAIN_NUMBER.fullmatch(level)]
    words = [level for level in levels if not any(map(str.isdigit, level))]
    if words and len(numbers) > 1 and 2 * len(numbers) > len(levels):
        raise DataError(
            f"The response {name} holds numbers, and also {format_values(words)}. If that marks "
            f"missing values, read the file with na_values=. {hint}"
        )


def reject_numbers_as_text(name: str, levels: list[str]) -> None:
    numeric = [level for level in levels if len(level) < 40 and _FORMATTED_NUMBER.fullmatch(level)]
    if len(levels) <= _MAX_NUMERIC_LABELS or 2 * len(numeric) <= len(levels):
        return
    # The least numeric level is the likeliest reason that the column was read as text.
    patterns = (_PLAIN_NUMBER, _FORMATTED_NUMBER)
    example = min(levels, key=lambda level: [bool(regex.fullmatch(level)) for regex in patterns])
    quoted = quote_name(name)
    raise DataError(
        f"Column {name!r} is text, but most of its {len(levels)} values are numbers; one is "
        f'{example[:40]!r}. Convert it, or read the file with decimal=",", thousands= or '
        f"na_values= as needed. If they are labels, write factor({quoted}) or make the column a "
        f"category; to exclude it, subtract it: - {quoted}"
    )


def reject_identifier(name: str, value: Value, response: str) -> None:
    """Reject row names or a text identifier that the formula includes only through `.`."""
    if value.kind != "text" and name not in _ROW_NAME_HEADERS:
        return
    entries = (value.codes if isinstance(value, Categorical) else value.values)[~value.is_missing()]
    n_distinct = len(np.unique(entries))
    hint = f"Drop it, or write: {response} ~ . - {quote_name(name)}"
    if name in _ROW_NAME_HEADERS and n_distinct == len(entries):
        raise DataError(f"Column {name!r} holds the row names that write.csv adds. {hint}")
    is_unique = len(entries) > _IDENTIFIER_ROWS and n_distinct > _IDENTIFIER_FRACTION * len(entries)
    if is_unique and isinstance(value, Categorical) and value.kind == "text":
        if _FORMATTED_DATE.fullmatch(value.levels[entries[0]]):
            hint = f"If they are dates, convert them with pandas.to_datetime. {hint}"
        raise DataError(
            f"Column {name!r} looks like an identifier: it is text with {n_distinct} distinct "
            f"values in {len(entries)} rows. {hint}"
        )
