"""Functions that create and recode factors."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from randommachines._formula.columns import values as v
from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.values import Categorical, EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call, register_function
from randommachines._formula.functions.stats import drop_nan
from randommachines._formula.terms import MAX_COLUMNS
from randommachines._utils.arrays import Floats


class Levels(list[str]):
    """Fitted levels. Unlike a basis or a statistic, they are refitted if rows are dropped later."""


@register_function("droplevels")
def drop_unused_levels(call: Call, x: Value) -> Categorical:
    """Return a factor with the levels that occur in training. Only text levels are sorted."""
    text = v.coerce_text(x)

    def fit_levels() -> Levels:
        levels = text.list_used_levels()
        return Levels(sorted(levels, key=make_collation_key) if x.kind == "text" else levels)

    name, _, _ = call.node.text.partition(" #")  # without the suffix of `Call.make_subcall`
    matched = call.unseen.match_levels(name[:80], text, call.fit_state(fit_levels))
    return replace(matched, kind="ordered" if x.kind == "ordered" else "factor")


@register_function("as.factor")
def coerce_factor(call: Call, x: Value) -> Categorical:
    return x if isinstance(x, Categorical) and x.kind != "text" else drop_unused_levels(call, x)


@register_function("factor")
def make_factor(
    call: Call,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Categorical:
    if levels is None:
        result = drop_unused_levels(call, x)
    else:
        if isinstance(x, Numeric) and x.exact is not None:
            levels = _copy_integer_type(levels, x)
        names = v.read_strings(levels, "levels")
        if len(set(names)) < len(names):
            raise EvaluationError("has duplicates in `levels`.")
        result = v.coerce_text(_copy_integer_type(x, levels)).set_levels(names)
    if exclude is not None:
        excluded = set(v.read_strings(_copy_integer_type(exclude, x), "exclude"))
        result = result.set_levels([level for level in result.levels if level not in excluded])
    if labels is not None:
        result = _apply_labels(result, labels)
    is_ordered = v.read_flag(ordered, "ordered", default=x.kind == "ordered")
    return replace(result, kind="ordered" if is_ordered else "factor")


def _copy_integer_type(x: Value, source: Value) -> Value:
    """Give `x` the type of `source`, so that the integer 100000 and the double 1e+05 match."""
    if isinstance(x, Numeric) and isinstance(source, Numeric) and x.exact is None:
        return replace(x, is_integer=source.is_integer)
    return x


def _apply_labels(x: Categorical, labels: Value) -> Categorical:
    names = v.read_strings(labels, "labels")
    if len(names) == 1 and len(x.levels) > 1:
        names = [f"{names[0]}{index + 1}" for index in range(len(x.levels))]
    if len(names) != len(x.levels):
        raise EvaluationError(f"has {len(names)} labels for {len(x.levels)} levels.")
    return x.rename_levels(names)


@register_function("ordered")
def make_ordered_factor(
    call: Call, x: Value, levels: Value | None = None, labels: Value | None = None
) -> Value:
    return replace(make_factor(call, x, levels, labels), kind="ordered")


@register_function("as.ordered")
def coerce_ordered(call: Call, x: Value) -> Value:
    return x if x.kind == "ordered" else make_ordered_factor(call, x)


@register_function("relevel", package="stats")
def set_reference_level(call: Call, x: Value, ref: Value) -> Value:
    if x.kind not in ("factor", "text"):
        raise EvaluationError("works only on unordered factors.")
    factor = coerce_factor(call, x)
    if isinstance(ref, Numeric):
        reference = factor.levels[v.read_integer(ref, "ref", 1, len(factor.levels)) - 1]
    else:
        reference = v.read_string(ref, "ref")
    if reference not in factor.levels:
        raise EvaluationError(f"has no level {reference!r}.")
    return factor.set_levels(sorted(factor.levels, key=lambda level: level != reference))


@register_function("addNA")
def add_na_level(call: Call, x: Value) -> Value:
    factor = coerce_factor(call, x)
    codes = np.where(factor.is_missing(), len(factor.levels), factor.codes)
    return v.make_categorical(codes, [*factor.levels, "NA"], per_row=x.per_row, kind=factor.kind)


@register_function("interaction")
def cross_factors(
    call: Call, *parts: Value, drop: Value | None = None, sep: Value | None = None
) -> Value:
    per_row = v.check_lengths(*parts)
    separator = v.read_string(sep, "sep", default=".")
    factors = [coerce_factor(call.make_subcall(index), part) for index, part in enumerate(parts)]
    if math.prod(max(len(factor.levels), 1) for factor in factors) > MAX_COLUMNS:
        raise EvaluationError(f"has more levels than the limit of {MAX_COLUMNS:,}.")
    # The first factor's level varies fastest.
    codes = np.zeros(1, np.int64)
    for factor in reversed(factors):
        missing = (codes < 0) | factor.is_missing()
        codes = np.where(missing, -1, codes * len(factor.levels) + factor.codes)
    combinations = product(*(factor.levels for factor in reversed(factors)))
    labels = [separator.join(reversed(combination)) for combination in combinations]
    result = v.make_categorical(codes, labels, per_row=per_row, kind="factor")
    return drop_unused_levels(call, result) if v.read_flag(drop, "drop") else result


@register_function("cut")
def cut_into_bins(
    call: Call,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
) -> Value:
    values = v.require_vector(x)
    edges = np.sort(v.read_constants(breaks, "breaks"))
    if len(edges) == 1:
        n_bins = v.read_integer(breaks, "breaks", 2, MAX_COLUMNS)
        edges = np.array(call.fit_state(lambda: _space_breaks(drop_nan(values), n_bins).tolist()))
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise EvaluationError("needs `breaks` that are all distinct.")
    result = bin_values(
        values,
        edges,
        closed_right=v.read_flag(right, "right", default=True),
        include_lowest=v.read_flag(include_lowest, "include.lowest"),
        digits=v.read_integer(dig_lab, "dig.lab", 1, 22, default=3),
    )
    is_ordered = v.read_flag(ordered_result, "ordered_result")
    result = replace(result, per_row=x.per_row, kind="ordered" if is_ordered else "factor")
    if labels is None:
        return result
    if labels.kind == "logical" and not v.read_flag(labels, "labels"):  # gives the bin numbers
        return Numeric(result.map_levels(range(1, len(edges))), x.per_row)
    return _apply_labels(result, labels)


def bin_values(
    values: Floats, edges: Floats, *, closed_right: bool, include_lowest: bool, digits: int
) -> Categorical:
    """Return the interval between `edges` that contains each value, with R's labels."""
    last = len(edges) - 2
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    if include_lowest:
        codes[values == edges[0]] = 0
        codes[values == edges[-1]] = last
    codes[codes > last] = -1
    template = "({},{}]" if closed_right else "[{},{})"
    names = [template.format(*bounds) for bounds in pairwise(_format_breaks(edges, digits))]
    if include_lowest and closed_right:
        names[0] = names[0].replace("(", "[")
    elif include_lowest:
        names[-1] = names[-1].replace(")", "]")
    return Categorical(codes, tuple(names), per_row=True, kind="factor")


def _space_breaks(values: Floats, n_bins: int) -> Floats:
    """Return equally spaced breaks. As in R, the outer two are extended by 0.1% of the range."""
    low = values.min()
    high = values.max()
    margin = (high - low or abs(low) or 1.0) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, n_bins + 1)
    edges = np.linspace(low, high, n_bins + 1)
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _format_breaks(edges: Floats, digits: int) -> list[str]:
    """Format `edges` with at least `digits` digits, and enough to make them distinct."""
    numbers = (edges + 0.0).tolist()  # turns -0.0 into 0.0
    while True:
        labels = [f"{number:.{digits}g}".replace("inf", "Inf") for number in numbers]
        if labels[0] == "-Inf" and labels[-1] == "Inf":
            labels[-1] = " Inf"  # R pads it to the same width
        if len(set(labels)) == len(labels):
            return labels
        digits += 1


@register_function("findInterval")
def find_interval(call: Call, x: Value, vec: Value) -> Value:
    values = v.require_vector(x)
    edges = v.read_constants(vec, "vec")
    if (np.diff(edges) < 0).any():
        raise EvaluationError("needs `vec` in increasing order.")
    indices = np.searchsorted(edges, values, side="right")
    return Numeric(np.where(np.isnan(values), np.nan, indices), x.per_row)
