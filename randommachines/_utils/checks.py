"""Validation of scalar arguments, with errors that name the argument, its value and its bounds."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from math import inf
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from randommachines.errors import ArgumentError, ArgumentTypeError, suggest_name


def reject_argument(name: str, value: Any, expected: str, *, wrong_type: bool = False) -> NoReturn:
    error_type = ArgumentTypeError if wrong_type else ArgumentError
    raise error_type(f"`{name}` must be {expected}; got {value!r:.80}.")


def _check_real(name: str, value: Any, expected: str, is_valid: Callable[[float], bool]) -> float:
    """Return `value` as a float, if it is a finite number that satisfies `is_valid`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        reject_argument(name, value, expected, wrong_type=True)
    # A comparison, since `math.isfinite` overflows on a huge integer. NaN fails it too.
    if not (abs(value) < 2**1023 and is_valid(float(value))):  # type: ignore[operator]
        reject_argument(name, value, expected)
    return float(value)


def check_number(name: str, value: object, minimum: float = -inf, maximum: float = inf) -> float:
    expected = "a finite number"
    if minimum > -inf:
        expected += f" from {minimum:g} to {maximum:g}" if maximum < inf else f" >= {minimum:g}"
    return _check_real(name, value, expected, lambda x: minimum <= x <= maximum)


def check_positive(name: str, value: object) -> float:
    return _check_real(name, value, "a finite number > 0", lambda x: x > 0)


def check_integer(name: str, value: object, minimum: int, maximum: int = 2**31 - 1) -> int:
    expected = f"an integer from {minimum:,} to {maximum:,}"
    number = _check_real(name, value, expected, lambda x: x % 1 == 0 and minimum <= x <= maximum)
    return int(number)


def check_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        reject_argument(name, value, "True or False", wrong_type=True)
    return bool(value)


def check_choice[T](name: str, value: Any, options: Collection[T]) -> T:
    for option in options:
        if isinstance(value, type(option)) and value == option:
            return option
    hint = suggest_name(value, (option for option in options if isinstance(option, str)))
    expected = ", ".join(map(repr, options))
    raise ArgumentError(f"`{name}` must be one of {expected}; got {value!r:.80}.{hint}")


def reject_unknown_keywords[**P, T](**aliases: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make an unknown keyword raise with a hint. `aliases` maps other libraries' names to ours."""

    def decorate_function(function: Callable[P, T]) -> Callable[P, T]:
        known = inspect.signature(function).parameters

        @wraps(function)
        def check_keywords(*args: P.args, **kwargs: P.kwargs) -> T:
            for name in kwargs.keys() - known.keys():
                alias = aliases.get(name)
                hint = f" Write {alias}= instead." if alias else suggest_name(name, known)
                raise ArgumentTypeError(f"{function.__name__}() has no argument `{name}`.{hint}")
            return function(*args, **kwargs)

        return check_keywords

    return decorate_function
