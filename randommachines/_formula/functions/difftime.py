"""R's rules for the units of a difftime, applied around the operators and functions."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from randommachines._formula.columns.times import SECONDS_PER_UNIT
from randommachines._formula.columns.values import Numeric, Value
from randommachines._formula.functions import operators
from randommachines._formula.functions.registry import FUNCTIONS, Call
from randommachines._formula.syntax.tree import Node
from randommachines.errors import warn

_UNITS_BY_SECONDS = {seconds: units for units, seconds in SECONDS_PER_UNIT.items()}
_UNIT_PRESERVING_FUNCTIONS = {
    *("abs", "round", "signif", "floor", "ceiling", "trunc", "pmin", "pmax"),
    *("min", "max", "range", "mean", "median", "sum", "quantile", "diff", "c"),
}


def uses_units(expression: Node, columns: Mapping[str, Value]) -> bool:
    """Return whether a column or an argument has units. If not, durations are numbers of days."""
    return any(
        (node.kind == "name" and getattr(columns.get(node.value), "units", None))
        or (len(node.children) > 1 and node.function in ("as.numeric", "as.double"))
        for node in expression.walk()
    )


def warn_implicit_days(expression: Node, columns: Mapping[str, Value]) -> None:
    """Warn if a call counts fractional days. pandas may have dropped the units from `attrs`."""
    used = {name: columns[name] for name in expression.collect_names() if name in columns}
    has_datetime = any(value.kind in ("date", "time") for value in used.values())
    if expression.kind == "name" or has_datetime or uses_units(expression, columns):
        return
    for name, value in used.items():
        if isinstance(value, Numeric) and value.kind == "span" and (value.values % 1 > 0).any():
            warn(
                f"Column {name!r} has no units, so {expression.text} counts it in days. "
                f'To choose the units, write as.numeric({name}, units = "mins") or "days".'
            )


def _get_units(value: Value | None) -> str | None:
    if not isinstance(value, Numeric):
        return None
    return value.units or ("days" if value.kind == "span" else None)


def _set_units(value: Value, units: str | None) -> Value:
    return replace(value, units=units) if isinstance(value, Numeric) else value


def convert_units[V: Value | None](value: V, units: str | None) -> V | Numeric:
    """Convert a duration to a number of `units`. Return any other value unchanged."""
    old_units = _get_units(value)
    if not (isinstance(value, Numeric) and old_units and units):
        return value
    values = value.values
    if old_units != units:
        seconds = values * SECONDS_PER_UNIT[old_units]  # from fractional days, this is inexact
        values = (seconds if value.units else seconds.round(6)) / SECONDS_PER_UNIT[units]
    return Numeric(values, value.per_row, suffixes=value.suffixes, units=units)


def _find_common_units(*values: Value | None) -> str | None:
    """Return the units that the durations among `values` share, or "secs" if they differ."""
    units = {_get_units(value) for value in values} - {None}
    return "secs" if len(units) > 1 else next(iter(units), None)


def apply_prefix(operator: str, operand: Value) -> Value:
    units = None if operator == "!" else _get_units(operand)
    return _set_units(operators.apply_prefix(operator, operand), units)


def apply_binary(call: Call, operator: str, left: Value, right: Value) -> Value:
    kinds = {left.kind, right.kind}
    units = _find_common_units(left, right)
    if units and kinds & {"date", "time"}:  # a duration shifts a time, or a date by whole days
        units = "secs" if "time" in kinds else "days"
        left, right = (_round_days(convert_units(side, units)) for side in (left, right))
        return operators.apply_binary(call, operator, left, right)
    left, right = convert_units(left, units), convert_units(right, units)
    result = operators.apply_binary(call, operator, left, right)
    if operator == "-" and kinds <= {"date", "time"}:
        # A difference of times has stored its unit, in seconds, as the state of the call.
        units = _UNITS_BY_SECONDS[call.state[call.node.text]] if "time" in kinds else "days"
    is_duration = operator in ("+", "-", "*") or (operator == "/" and not _get_units(right))
    return _set_units(result, units if is_duration else None)


def _round_days(value: Value) -> Value:
    if isinstance(value, Numeric) and value.units == "days":
        return replace(value, values=np.rint(value.values))
    return value


def apply_function(call: Call, arguments: list[Value | None]) -> Value:
    name = call.node.function
    units = None
    if name in ("pmin", "pmax"):
        units = next(filter(None, map(_get_units, arguments)), None)
    elif name in _UNIT_PRESERVING_FUNCTIONS or name == "between":
        units = _find_common_units(*arguments)
    result = FUNCTIONS[name].apply_arguments(call, [convert_units(x, units) for x in arguments])
    return _set_units(result, units) if name in _UNIT_PRESERVING_FUNCTIONS else result
