"""Column statistics, computed on the training rows and reused for new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from randommachines._formula.columns import values as v
from randommachines._formula.columns.values import EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call, register_function
from randommachines._utils.arrays import Floats

type _Statistic = Callable[[Floats], Any]

_BASE: dict[str, _Statistic] = {"mean": np.mean, "sum": np.sum, "length": len, "diff": np.diff}
_STATS: dict[str, _Statistic] = {
    "median": np.median,
    "var": lambda x: np.var(drop_nan(x, min_count=2), ddof=1),
    "sd": lambda x: np.std(drop_nan(x, min_count=2), ddof=1),
    "IQR": lambda x: np.diff(np.quantile(x, [0.25, 0.75])),
    "mad": lambda x: 1.4826 * np.median(np.abs(x - np.median(x))),
}
_EXTREMES: dict[str, _Statistic] = {
    "min": np.min,
    "max": np.max,
    "range": lambda x: [x.min(), x.max()],
}


def drop_nan(values: Floats, min_count: int = 1) -> Floats:
    observed = values[~np.isnan(values)]
    if len(observed) < min_count:
        raise EvaluationError(f"needs {min_count} or more non-missing values; got {len(observed)}.")
    return observed


def _fit_statistic(call: Call, statistic: _Statistic, *parts: Value) -> Numeric:
    """Fit `statistic`, skipping missing values regardless of `na.rm`: their rows are dropped."""

    def compute_values() -> Any:
        values = drop_nan(np.concatenate([v.require_vector(part) for part in parts]))
        return np.atleast_1d(statistic(values)).tolist()

    return v.make_constant(call.fit_state(compute_values))


@register_function(*_STATS, package="stats")
@register_function(*_BASE)
def compute_statistic(call: Call, x: Value, *, na_rm: Value | None = None) -> Value:
    return _fit_statistic(call, (_BASE | _STATS)[call.node.function], x)


@register_function(*_EXTREMES)
def compute_extremes(call: Call, *parts: Value, na_rm: Value | None = None) -> Value:
    values = _fit_statistic(call, _EXTREMES[call.node.function], *parts).values
    first = v.require_numeric(parts[0])
    kind = "number" if first.kind == "logical" else first.kind
    return Numeric(values, per_row=False, kind=kind, is_integer=first.is_integer, zone=first.zone)


@register_function("quantile", package="stats")
def compute_quantiles(
    call: Call,
    x: Value,
    probs: Value | None = None,
    na_rm: Value | None = None,
    names: Value | None = None,
) -> Value:
    probabilities = np.linspace(0, 1, num=5) if probs is None else v.read_constants(probs, "probs")
    if len(invalid := probabilities[(probabilities < 0) | (probabilities > 1)]):
        raise EvaluationError(f"needs `probs` from 0 to 1; got {invalid[0]:g}.")
    return _fit_statistic(call, lambda values: np.quantile(values, probabilities), x)


def _resolve_option(option: Value | None, name: str, *, if_true: float, if_false: float) -> float:
    """Interpret an option that is TRUE (the default), FALSE or the number to use."""
    if option is None or option.kind == "logical":
        return if_true if v.read_flag(option, name, default=True) else if_false
    return v.read_scalar(option, name)


@register_function("scale")
def standardize_columns(
    call: Call, x: Value, center: Value | None = None, scale: Value | None = None
) -> Value:
    value = v.require_numeric(x)
    matrix = value.get_matrix()

    def fit_column(column: Floats) -> list[float]:
        values = drop_nan(column, min_count=2)
        shift = _resolve_option(center, "center", if_true=float(values.mean()), if_false=0.0)
        deviation = float(np.sqrt(np.square(values - shift).sum() / (len(values) - 1)))
        return [shift, _resolve_option(scale, "scale", if_true=deviation or 1.0, if_false=1.0)]

    centers, scales = np.transpose(call.fit_state(lambda: list(map(fit_column, matrix.T))))
    result = ((matrix - centers) / scales).reshape(value.values.shape)
    return Numeric(result, value.per_row, "number", value.suffixes)
