"""Elementwise numeric functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
lazy import scipy

from randommachines._formula.columns import values as v
from randommachines._formula.columns.values import Numeric, Value
from randommachines._formula.functions.registry import Call, register_function
from randommachines._utils.arrays import Floats

# The name in scipy.special of each R function. Looking it up at call time defers the import.
_GAMMA_FUNCTIONS = {"gamma": "gamma", "lgamma": "gammaln"}
_LINK_FUNCTIONS = {"qlogis": "logit", "plogis": "expit", "qnorm": "ndtri", "pnorm": "ndtr"}


def _apply_elementwise(operation: Callable[..., Any], *operands: Value | None) -> Numeric:
    arrays, per_row, suffixes = v.broadcast_values(*operands)
    return Numeric(operation(*arrays), per_row, "number", suffixes)


@register_function("asin", "acos", "atan", "ceiling", "asinh", "acosh", "atanh")
@register_function("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "trunc", "sign")
@register_function("sqrt", "exp", "expm1", "log2", "log10", "log1p")
def apply_numpy_ufunc(call: Call, x: Value) -> Value:
    name = call.node.function
    return _apply_elementwise(np.ceil if name == "ceiling" else getattr(np, name), x)


@register_function(*_LINK_FUNCTIONS, package="stats")
@register_function(*_GAMMA_FUNCTIONS)
def apply_special_function(call: Call, x: Value) -> Value:
    name = (_GAMMA_FUNCTIONS | _LINK_FUNCTIONS)[call.node.function]
    return _apply_elementwise(getattr(scipy.special, name), x)


@register_function("abs")
def compute_abs(call: Call, x: Value) -> Value:
    return replace(_apply_elementwise(np.abs, x), is_integer=v.are_integers(x))


@register_function("log", "logb")
def compute_log(call: Call, x: Value, base: Value | None = None) -> Value:
    if base is None:
        return _apply_elementwise(np.log, x)

    def compute_log_to_base(values: Floats, bases: Floats) -> Floats:
        # Exact at integer powers, which matters under floor().
        exact = np.where(bases == 10, np.log10(values), np.log2(values))
        return np.where((bases == 10) | (bases == 2), exact, np.log(values) / np.log(bases))

    return _apply_elementwise(compute_log_to_base, x, base)


@register_function("atan2")
def compute_atan2(call: Call, y: Value, x: Value) -> Value:
    return _apply_elementwise(np.arctan2, y, x)


@register_function("round")
def round_to_decimals(call: Call, x: Value, digits: Value | None = None) -> Value:
    scale = 10.0 ** v.read_integer(digits, "digits", -300, 300, default=0)

    def round_values(values: Floats) -> Floats:
        # Nearest to the stored value: 0.15 lies just below 0.15, though 10 * 0.15 is 1.5.
        floored = np.floor(values * scale)
        below = floored / scale
        above = np.ceil(values * scale) / scale
        closer_below = values - below < above - values
        is_tie = values - below == above - values
        rounded = np.where(closer_below | (is_tie & (floored % 2 == 0)), below, above)
        # A double has no more than 15 digits to round.
        return np.where(np.abs(floored) < 1e15, rounded, values)

    return _apply_elementwise(round_values, x)


@register_function("signif")
def round_to_significant_digits(call: Call, x: Value, digits: Value | None = None) -> Value:
    n_digits = v.read_integer(digits, "digits", 1, 22, default=6)

    def round_values(values: Floats) -> Floats:
        decimals = n_digits - 1 - np.floor(np.log10(np.abs(values)))
        # One of the two is 1. A negative power of ten would not be exact.
        multiplier = 10 ** np.maximum(decimals, 0)
        divisor = 10 ** np.maximum(-decimals, 0)
        rounded = np.rint(values * multiplier / divisor) / multiplier * divisor
        return np.where(np.isfinite(multiplier * divisor), rounded, values)

    return _apply_elementwise(round_values, x)


@register_function("pmin", "pmax")
def compute_elementwise_extreme(call: Call, *operands: Value, na_rm: Value | None = None) -> Value:
    skip_missing = v.read_flag(na_rm, "na.rm")
    minimum, maximum = (np.fmin, np.fmax) if skip_missing else (np.minimum, np.maximum)
    ufunc = minimum if call.node.function == "pmin" else maximum
    result = _apply_elementwise(lambda *arrays: reduce(ufunc, arrays), *operands)
    return replace(result, is_integer=v.are_integers(*operands))
