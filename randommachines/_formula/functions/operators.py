"""R's operators, inside calls such as `I()`."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randommachines._formula.columns import values as v
from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.times import SECONDS_PER_DAY
from randommachines._formula.columns.values import Categorical, EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call
from randommachines._utils.arrays import Floats

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def apply_prefix(operator: str, operand: Value) -> Value:
    value = v.require_numeric(operand)
    if operator == "!":
        result = np.where(np.isnan(value.values), np.nan, value.values == 0)
        return Numeric(result, value.per_row, "logical", value.suffixes)
    result = -value.values if operator == "-" else value.values
    return Numeric(result, value.per_row, "number", value.suffixes, v.are_integers(value))


def _apply_arithmetic(call: Call, operator: str, left: Numeric, right: Numeric) -> Numeric:
    times = [side for side in (left, right) if side.kind == "time"]
    if times:
        left = _scale_to_seconds(left, times[0].zone)
        right = _scale_to_seconds(right, times[0].zone)
    arrays, per_row, suffixes = v.broadcast_values(left, right)
    result = _ARITHMETIC[operator](*arrays)
    datetimes = [side for side in (left, right) if side.is_datetime]
    if operator in ("+", "-") and len(datetimes) == 1:
        return Numeric(result, per_row, datetimes[0].kind, suffixes, zone=datetimes[0].zone)
    if operator == "-" and times and len(datetimes) == 2:
        return Numeric(result / call.fit_state(lambda: _select_difftime_unit(result)), per_row)
    small_integers = v.are_integers(left, right) and left.exact is None and right.exact is None
    is_integer = small_integers and operator not in ("/", "^")
    return Numeric(result, per_row, "number", suffixes, is_integer)


def _scale_to_seconds(value: Numeric, zone: str | None) -> Numeric:
    if value.kind == "span":
        return replace(value, values=value.values * SECONDS_PER_DAY)
    return v.cast_time(value, "time", zone) if value.kind == "date" else value


def _select_difftime_unit(seconds: Floats) -> float:
    """Return R's unit in seconds: the largest of a day, hour and minute that no value is below."""
    shortest = np.abs(seconds[~np.isnan(seconds)]).min(initial=np.inf)
    return next((unit for unit in (SECONDS_PER_DAY, 3600.0, 60.0) if shortest >= unit), 1.0)


def apply_binary(call: Call, operator: str, left: Value, right: Value) -> Value:
    if operator in _ARITHMETIC:
        return _apply_arithmetic(call, operator, v.require_numeric(left), v.require_numeric(right))
    if operator in _COMPARISONS:
        return compare_values(operator, left, right)
    if operator in ("&", "|"):
        return _apply_logical(operator, left, right)
    if operator == "%in%":
        return _test_membership(left, right)
    if operator == ":":
        first = v.read_scalar(left, "from")
        last = v.read_scalar(right, "to")
        return build_sequence(first, last, step=1.0 if last >= first else -1.0)
    hint = f" Use {operator[0]}, which is elementwise." if operator in ("&&", "||") else ""
    raise EvaluationError(f"uses {operator}, which is not supported.{hint}")


def build_sequence(first: float, last: float, step: float) -> Numeric:
    # The tolerance keeps a last element that rounding error would drop.
    n_steps = (last - first) / step + 1e-10 if step else np.inf
    if not 0 <= n_steps < v.MAX_CONSTANT_LENGTH:
        raise EvaluationError(f"must have from 1 to {v.MAX_CONSTANT_LENGTH:,} elements.")
    values = first + step * np.arange(int(n_steps) + 1)
    return v.make_constant(np.minimum(values, last) if step > 0 else np.maximum(values, last))


def compare_values(operator: str, left: Value, right: Value) -> Numeric:
    datetimes = [side for side in (left, right) if isinstance(side, Numeric) and side.is_datetime]
    if datetimes:
        reference = max(datetimes, key=lambda side: side.kind == "time")  # a time before a date
        left = _coerce_datetime(left, reference)
        right = _coerce_datetime(right, reference)
    elif isinstance(left, Categorical) or isinstance(right, Categorical):
        left, right = _rank_labels(operator, left, right)
    elif _has_large_integers(left, right):
        left, right = _rank_numbers(left, right)
    (first, second), per_row, suffixes = v.broadcast_values(left, right)
    missing = np.isnan(first) | np.isnan(second)
    result = np.where(missing, np.nan, _COMPARISONS[operator](first, second))
    return Numeric(result, per_row, "logical", suffixes)


def _coerce_datetime(value: Value, reference: Numeric) -> Numeric:
    if isinstance(value, Numeric):
        return v.cast_time(value, reference.kind, reference.zone) if value.kind == "date" else value
    completed = value.rename_levels([_complete_date(level) for level in value.levels])
    parsed = v.parse_times(completed, reference.kind, reference.zone)
    if (parsed.is_missing() & ~value.is_missing()).any():
        raise EvaluationError('needs dates as "2024-12-31", or times as "2024-12-31 23:59:59".')
    return parsed


def _complete_date(text: str) -> str:
    """Expand a year, or a year and month, to its first day."""
    if re.fullmatch(r"\d{4}", text):
        return f"{text}-01-01"
    return f"{text}-01" if re.fullmatch(r"\d{4}[-/]\d\d", text) else text


def _has_large_integers(*operands: Numeric) -> bool:
    return any(operand.per_row and operand.exact is not None for operand in operands)


def _rank_numbers(left: Numeric, right: Numeric) -> tuple[Numeric, Numeric]:
    """Return the joint ranks, which preserve the order of integers that doubles would merge."""
    both = np.concatenate([_convert_to_objects(left), _convert_to_objects(right)])
    _, ranks = np.unique(both, return_inverse=True)
    left_ranks = np.where(left.is_missing(), np.nan, ranks[: len(left)])
    right_ranks = np.where(right.is_missing(), np.nan, ranks[len(left) :])
    return Numeric(left_ranks, left.per_row), Numeric(right_ranks, right.per_row)


def _convert_to_objects(value: Numeric) -> NDArray[Any]:
    """Return Python integers and floats, which compare exactly. Missing values become 0."""
    numbers = np.nan_to_num(v.require_vector(value)) if value.exact is None else value.exact
    return numbers.astype(object)


def _rank_labels(operator: str, left: Value, right: Value) -> list[Numeric]:
    """Return ranks that compare as the operands do, of which at least one is text or a factor."""
    texts = [v.coerce_text(left), v.coerce_text(right)]
    order = list({level for text in texts for level in text.levels})
    if operator not in ("==", "!="):
        kinds = [left.kind, right.kind]
        if "factor" in kinds:
            raise EvaluationError(f"uses {operator} on a factor whose levels have no order.")
        if "ordered" in kinds:
            order = list(texts[kinds.index("ordered")].levels)
        else:
            order.sort(key=make_collation_key)
        if unknown := {level for text in texts for level in text.list_used_levels()} - set(order):
            raise EvaluationError(f"compares with {min(unknown)!r}, which is not a level.")
    ranks = range(len(order))
    return [Numeric(text.set_levels(order).map_levels(ranks), text.per_row) for text in texts]


def _apply_logical(operator: str, left: Value, right: Value) -> Numeric:
    """Apply three-valued logic: a missing operand is ignored if the other determines the result."""
    (first, second), per_row, suffixes = v.broadcast_values(left, right)
    if operator == "&":
        determined = (first == 0) | (second == 0)
        outcome = 0.0
    else:
        determined = (np.abs(first) > 0) | (np.abs(second) > 0)  # `!= 0` would hold for NaN
        outcome = 1.0
    otherwise = np.where(np.isnan(first) | np.isnan(second), np.nan, 1 - outcome)
    return Numeric(np.where(determined, outcome, otherwise), per_row, "logical", suffixes)


def _test_membership(left: Value, right: Value) -> Numeric:
    if right.per_row:
        raise EvaluationError('needs constants after %in%, as in c("a", "b").')
    if isinstance(left, Numeric) and isinstance(right, Numeric):
        if _has_large_integers(left):
            left, right = _rank_numbers(left, right)
        is_member = np.isin(v.require_vector(left), right.values)
    else:
        labels = v.coerce_text(left)
        is_member = ~labels.set_levels(v.coerce_text(right).list_used_levels()).is_missing()
    matches_missing = left.is_missing() & right.is_missing().any()
    return v.make_logical(is_member | matches_missing, per_row=left.per_row)
