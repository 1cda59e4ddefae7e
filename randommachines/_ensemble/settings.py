"""The fitting arguments, validated once and then passed as one object."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._utils.checks import (
    check_bool,
    check_choice,
    check_integer,
    check_number,
    check_positive,
    reject_argument,
)
from randommachines.errors import ArgumentError

MAX_MEMBERS = 100_000
MAX_DEGREE = 20
# Calibration divides each class into folds, and a fold should leave a row of it to train on.
MIN_CLASS_ROWS = 2


class Default:
    """A marker for a value in a signature, to tell it from the same value passed by the caller."""


class DefaultInt(Default, int): ...


class DefaultFloat(Default, float): ...


class DefaultNames(Default, tuple[str, ...]): ...


DEFAULT_KERNELS = DefaultNames(("rbfdot", "polydot", "laplacedot", "vanilladot"))
KERNEL_NAMES = tuple(KERNEL_SPECS)


@dataclass(frozen=True)
class Settings:
    B: int
    cost: float
    automatic_tuning: bool
    gamma_rbf: float
    gamma_lap: float
    degree: int
    poly_scale: float
    offset: float
    gamma_cau: float
    d_t: float
    kernels: tuple[str, ...]
    prob_model: bool
    # None is RMSE. A saved model holds no code, so after loading this can be a function's name.
    loss_function: Callable[..., float] | str | None
    epsilon: float
    beta: float
    seed: int | None
    compat: str | None
    solver: str
    n_jobs: int | None
    progress: bool | str
    sample_size: int | float | None
    class_weight: str | dict[Any, float] | None
    tune: bool
    # Each a column's name, or True if the values themselves were given. `groups` can also be
    # False, which says that there are no time blocks either.
    groups: str | bool | None
    weights: str | bool | None
    na_action: str
    # The arguments that the caller left out, and that `tune` may therefore choose.
    unset: frozenset[str]

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Settings:
        """Validate `arguments`. One that is absent takes its default."""
        values = {}
        unset = set()
        for name, (default, check) in ARGUMENTS.items():
            value = arguments.get(name, default)
            if isinstance(default, Default) and (value is None or isinstance(value, Default)):
                value = default
                unset.add(name)
            values[name] = check(name, value)
        return cls(**values, unset=frozenset(unset))

    def resolve_sample_size(self, n_train: int, n_classes: int) -> int:
        if self.sample_size is None:
            return n_train
        if isinstance(self.sample_size, float):
            size = round(self.sample_size * n_train)
        else:
            size = min(self.sample_size, n_train)
        min_size = MIN_CLASS_ROWS * max(n_classes, 1)
        if size < min(min_size, n_train):
            raise ArgumentError(
                f"`sample_size` gives {size} rows for each SVM; expected at least {min_size}."
            )
        return size


def _check_kernels(name: str, value: object) -> tuple[str, ...]:
    given = [value] if isinstance(value, str) else value
    # A set has no order, and the order decides the draws.
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        reject_argument(name, value, f"a list of names from {KERNEL_NAMES}", wrong_type=True)
    names = tuple(check_choice(name, kernel, KERNEL_NAMES) for kernel in given)
    if not names or len(set(names)) < len(names):
        reject_argument(name, value, f"one or more different names from {KERNEL_NAMES}")
    return names


def _check_loss_function(name: str, value: object) -> object:
    if value is not None and not callable(value):
        reject_argument(name, value, "a function of `predicted` and `observed`", wrong_type=True)
    return value


def _check_n_jobs(name: str, value: object) -> int | None:
    n_jobs = None if value is None else check_integer(name, value, -4096, 4096)
    if n_jobs == 0:
        reject_argument(name, value, "a number of workers, or -1 for one on each core")
    return n_jobs


def _check_sample_size(name: str, value: object) -> int | float | None:
    if value is None:
        return None
    size = check_positive(name, value)
    if size <= 1 and not isinstance(value, Integral):
        return size
    if size < 2 or not size.is_integer():
        reject_argument(name, value, "a whole number of 2 or more rows, or a fraction up to 1.0")
    return int(size)


def _check_class_weight(name: str, value: Any) -> str | dict[Any, float] | None:
    if hasattr(value, "items"):
        return {key: check_positive(f"{name}[{key!r}]", weight) for key, weight in value.items()}
    if value is None or (isinstance(value, str) and value == "balanced"):
        return value
    raise ArgumentError(
        f"`{name}` must be None, 'balanced' or a mapping from class to weight; got {value!r}."
    )


def _check_column_or_values(name: str, value: object) -> str | bool | None:
    if value is None or isinstance(value, str):
        return value
    return True if value is True or isinstance(value, Iterable) else str(value)


def _check_groups(name: str, value: object) -> str | bool | None:
    return False if value is False else _check_column_or_values(name, value)


def _check_seed(name: str, value: object) -> int | None:
    return None if value is None else check_integer(name, value, -(2**31))


# Each argument's default and check. A test compares the public signatures with these defaults.
ARGUMENTS: dict[str, tuple[Any, Callable[[str, Any], Any]]] = {
    "B": (25, partial(check_integer, minimum=1, maximum=MAX_MEMBERS)),
    "cost": (DefaultInt(1), check_positive),
    "automatic_tuning": (False, check_bool),
    "gamma_rbf": (DefaultInt(1), check_positive),
    "gamma_lap": (DefaultInt(1), check_positive),
    "degree": (DefaultInt(2), partial(check_integer, minimum=1, maximum=MAX_DEGREE)),
    "poly_scale": (DefaultInt(1), check_positive),
    "offset": (DefaultInt(0), check_number),
    "gamma_cau": (DefaultInt(1), check_positive),
    "d_t": (DefaultInt(2), check_positive),
    "kernels": (DEFAULT_KERNELS, _check_kernels),
    "prob_model": (True, check_bool),
    "loss_function": (None, _check_loss_function),
    "epsilon": (DefaultFloat(0.1), partial(check_number, minimum=0)),
    "beta": (DefaultInt(2), partial(check_number, minimum=0)),
    "seed": (None, _check_seed),
    "compat": (None, partial(check_choice, options=(None, "0.1.1"))),
    "solver": ("auto", partial(check_choice, options=("auto", "libsvm"))),
    "n_jobs": (-1, _check_n_jobs),
    "progress": ("auto", partial(check_choice, options=(True, False, "auto"))),
    "sample_size": (None, _check_sample_size),
    "class_weight": (None, _check_class_weight),
    "tune": (False, check_bool),
    "groups": (None, _check_groups),
    "weights": (None, _check_column_or_values),
    "na_action": ("omit", partial(check_choice, options=("omit", "fail", "impute"))),
}
