"""The value types of formula expressions, and R's conversions between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from randommachines._formula.columns import times
from randommachines._formula.columns.labels import LOGICAL_LEVELS, format_number
from randommachines._formula.columns.times import SECONDS_PER_DAY
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines.errors import DataError, format_count, format_values

# The maximum length of a constant vector, such as `1:n`.
MAX_CONSTANT_LENGTH = 20_000
# From this magnitude on, a double cannot represent every integer.
EXACT_INTEGER_LIMIT = 2.0**53
# Slightly fewer than the days from the year 1 to 1970.
_MAX_DAYS = 700_000

type CategoricalKind = Literal["text", "factor", "ordered"]
type Value = Numeric | Categorical


class EvaluationError(Exception):
    """An invalid expression. The evaluator adds its text and position, and raises FormulaError."""


@dataclass(frozen=True)
class Numeric:
    """A vector of shape (n,) or a matrix of shape (n, len(suffixes)), NaN where missing.

    Logicals are 0 and 1. Dates count days, and times count seconds since 1970 in UTC.
    """

    values: Floats
    # False for a constant, such as `c(1, 2)` or `mean(x)`.
    per_row: bool
    kind: Literal["number", "logical", "date", "time", "span"] = "number"
    # The suffix of the variable's name in each column of a matrix.
    suffixes: tuple[str, ...] = ()
    # Whether R would store integers, which it never formats in scientific notation.
    is_integer: bool = False
    # The exact integers, if some are too large for `values`; 0 where missing.
    exact: NDArray[Any] | None = None
    zone: str | None = None
    # The units of an R difftime. A span without units counts days.
    units: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_datetime(self) -> bool:
        return self.kind in ("date", "time")

    def is_missing(self) -> Mask:
        missing: Mask = np.isnan(self.values)
        return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))

    def get_exact_values(self) -> NDArray[Any]:
        return self.values if self.exact is None else self.exact

    def get_matrix(self) -> Floats:
        return self.values if self.values.ndim == 2 else self.values[:, None]

    def take(self, rows: Ints | Mask) -> Numeric:
        exact = None if self.exact is None else self.exact[rows]
        fields = (self.kind, self.suffixes, self.is_integer, exact, self.zone, self.units)
        return Numeric(self.values[rows], self.per_row, *fields)  # faster than `replace`


@dataclass(frozen=True)
class Categorical:
    """Text or a factor. `codes` has shape (n,), -1 where missing. Text levels are unordered."""

    codes: Ints
    levels: tuple[str, ...]
    per_row: bool
    kind: CategoricalKind = "text"
    # The rows whose level training did not have, if there are any.
    is_new: Mask | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def is_missing(self) -> Mask:
        return self.codes < 0

    def take(self, rows: Ints | Mask) -> Self:
        is_new = None if self.is_new is None else self.is_new[rows]
        return replace(self, codes=self.codes[rows], is_new=is_new)

    def get_known_codes(self) -> Ints:
        return self.codes if self.is_new is None else np.where(self.is_new, -1, self.codes)

    def count_levels(self) -> Ints:
        """Return the number of rows of each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def list_used_levels(self) -> list[str]:
        return [self.levels[code] for code in np.flatnonzero(self.count_levels())]

    def map_levels(self, values: Iterable[float]) -> Floats:
        """Look up each row in `values`, which has one entry for each level."""
        return np.array([*values, np.nan], float)[self.codes]  # the code -1 selects NaN

    def set_levels(self, levels: Sequence[str]) -> Self:
        """Return a copy with `levels`, in which any other level is missing."""
        codes = _translate_codes(self.codes, old=self.levels, new=levels)
        return replace(self, codes=codes, levels=tuple(levels))

    def rename_levels(self, labels: Sequence[str | None]) -> Categorical:
        """Return a copy with one of `labels` for each level, as in `make_categorical`."""
        return make_categorical(self.codes, labels, per_row=self.per_row, kind=self.kind)


def make_categorical(
    codes: Ints, labels: Sequence[str | None], *, per_row: bool, kind: CategoricalKind = "text"
) -> Categorical:
    """Convert `codes`, which index `labels`. Equal labels merge, and None becomes missing."""
    levels = tuple(label for label in dict.fromkeys(labels) if label is not None)
    return Categorical(_translate_codes(codes, old=labels, new=levels), levels, per_row, kind)


def _translate_codes(codes: Ints, old: Sequence[str | None], new: Sequence[str]) -> Ints:
    """Convert indices into `old` to indices into `new`, or to -1."""
    indices: dict[str | None, int] = {level: code for code, level in enumerate(new)}
    new_codes = [indices.get(level, -1) for level in old]
    return np.array([*new_codes, -1])[codes]  # the code -1 selects the last entry


def make_constant(value: float | Sequence[float] | Floats) -> Numeric:
    return Numeric(np.atleast_1d(np.asarray(value, float)), per_row=False)


def make_logical(mask: Mask, *, per_row: bool) -> Numeric:
    return Numeric(mask.astype(np.float64), per_row, kind="logical")


def require_numeric(value: Value | None) -> Numeric:
    if isinstance(value, Numeric):
        return value
    if value is None:
        raise EvaluationError("needs numbers, but got NULL.")
    actual = "text" if value.kind == "text" else "a factor"
    raise EvaluationError(f"needs numbers, but got {actual}. To convert it, use as.numeric().")


def require_vector(value: Value | None) -> Floats:
    values = require_numeric(value).values
    if values.ndim == 2 and values.shape[1] != 1:
        raise EvaluationError(f"needs a single column, but got {values.shape[1]} columns.")
    return values.reshape(-1)


def reject_infinity(name: str, value: Value) -> None:
    if isinstance(value, Numeric) and (n_infinite := int(np.isinf(value.values).sum())):
        raise DataError(
            f"{name} has {format_count(n_infinite, 'infinite value')}. Replace them, "
            "mark them as missing, or change the term, as from log(x) to log1p(x)."
        )


def coerce_text(value: Value | None) -> Categorical:
    """Apply R's `as.character`. The levels of numbers are in numeric order."""
    if isinstance(value, Categorical):
        return replace(value, kind="text")
    value = require_numeric(value)
    values = require_vector(value)
    observed = ~np.isnan(values)
    keys = values if value.exact is None else value.exact
    codes = np.full(len(values), -1)
    distinct, codes[observed] = np.unique(keys[observed], return_inverse=True)
    return make_categorical(codes, _format_levels(value, distinct), per_row=value.per_row)


def _format_levels(value: Numeric, distinct: NDArray[Any]) -> list[str]:
    if value.kind == "logical":
        return [LOGICAL_LEVELS[int(number)] for number in distinct]
    if value.is_datetime:
        seconds = np.floor(distinct) * SECONDS_PER_DAY if value.kind == "date" else distinct
        if (np.abs(seconds) > _MAX_DAYS * SECONDS_PER_DAY).any():
            raise EvaluationError(f"has a date more than {_MAX_DAYS:,} days from 1970-01-01.")
        return times.format_timestamps(times.convert_to_local(seconds, value.zone))
    labels = []
    for number in distinct.tolist():
        is_integer = (value.is_integer or isinstance(number, int)) and number % 1 == 0
        labels.append(str(int(number)) if is_integer else format_number(number))
    return labels


def parse_times(value: Categorical, kind: str, zone: str | None, *, exact: bool = False) -> Numeric:
    """Parse text as the `kind` "date", or "time" in `zone`. Invalid text gives NaN."""
    parsed = [times.parse_iso(level, exact=exact) for level in value.levels]
    local, offset = np.array(parsed).reshape(-1, 2).T
    if kind == "date":
        days = local / SECONDS_PER_DAY
        return Numeric(value.map_levels(days if exact else np.floor(days)), value.per_row, "date")
    seconds = times.convert_to_utc(local, zone)
    if zone:
        seconds = np.where(np.isnan(offset), seconds, local - offset)
    return Numeric(value.map_levels(seconds), value.per_row, "time", zone=zone)


def cast_time(value: Numeric, kind: str, zone: str | None) -> Numeric:
    """Convert dates or times to the `kind` "date", or "time" in `zone`.

    If both have a time zone, the instant is preserved. Otherwise the local time is.
    """
    if kind == "time" and zone and value.zone:
        return replace(value, zone=zone)
    if kind == value.kind == "date":
        return value
    seconds = value.values * SECONDS_PER_DAY if value.kind == "date" else value.values
    local = times.convert_to_local(seconds, zone or value.zone) if value.zone else seconds
    if kind == "date":
        return Numeric(local / SECONDS_PER_DAY, value.per_row, "date")
    return Numeric(times.convert_to_utc(local, zone), value.per_row, "time", zone=zone)


def are_integers(*values: Value | None) -> bool:
    return all(isinstance(x, Numeric) and (x.is_integer or x.kind == "logical") for x in values)


def read_constants(value: Value | None, name: str) -> Floats:
    """Return the numbers of the argument `name`, which must not depend on the row."""
    values = require_vector(value)
    if require_numeric(value).per_row or np.isnan(values).any():
        raise EvaluationError(f"needs constant, non-missing numbers for `{name}`.")
    return values


def read_scalar(value: Value | None, name: str, default: float | None = None) -> float:
    if value is None and default is not None:
        return default
    values = read_constants(value, name)
    if len(values) != 1 or not np.isfinite(values[0]):
        actual = format_values(values.tolist())
        raise EvaluationError(f"needs a single finite number for `{name}`; got {actual}.")
    return float(values[0])


def read_integer(
    value: Value | None, name: str, low: int, high: int, *, default: int | None = None
) -> int:
    number = read_scalar(value, name, default)
    if not low <= number <= high or number != int(number):
        actual = format_number(number)
        raise EvaluationError(f"needs an integer `{name}` from {low} to {high:,}; got {actual}.")
    return int(number)


def read_flag(value: Value | None, name: str, *, default: bool = False) -> bool:
    return bool(read_scalar(value, name, default))


def read_strings(value: Value | None, name: str) -> list[str]:
    text = coerce_text(value)
    if text.per_row:
        raise EvaluationError(f"needs constants for `{name}`; got a column.")
    return [text.levels[code] for code in text.codes if code >= 0]


def read_string(value: Value | None, name: str, default: str | None = None) -> str:
    if value is None and default is not None:
        return default
    strings = read_strings(value, name)
    if len(strings) != 1:
        raise EvaluationError(f"needs a single value for `{name}`; got {len(strings)}.")
    return strings[0]


def check_lengths(*values: Value) -> bool:
    """Reject operands that need recycling, and return whether the result has a value per row.

    R would recycle a short vector along the rows, making a row's value depend on its position.
    """
    per_row = any(value.per_row for value in values)
    constant_lengths = {len(value) for value in values if not value.per_row} - {1}
    if len(constant_lengths) > 1 or (per_row and constant_lengths):
        raise EvaluationError("combines vectors of different lengths. For membership, use %in%.")
    return per_row


def broadcast_values(*values: Value | None) -> tuple[list[Floats], bool, tuple[str, ...]]:
    """Return broadcastable arrays, whether they vary by row, and the suffixes of any matrix."""
    operands = [require_numeric(value) for value in values]
    per_row = check_lengths(*operands)
    matrices = [operand for operand in operands if operand.values.ndim == 2]
    if not matrices:
        return [operand.values for operand in operands], per_row, ()
    widths = {matrix.values.shape[1] for matrix in matrices} - {1}
    if len(widths) > 1:
        raise EvaluationError(f"combines matrices of different widths: {sorted(widths)}.")
    suffixes = max((matrix.suffixes for matrix in matrices), key=len)
    return [operand.get_matrix() for operand in operands], per_row, suffixes
