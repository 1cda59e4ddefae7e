"""Functions that build, select from and convert vectors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from randommachines._formula.columns import values as v
from randommachines._formula.columns.times import SECONDS_PER_UNIT
from randommachines._formula.columns.values import Categorical, EvaluationError, Numeric, Value
from randommachines._formula.functions import difftime, operators
from randommachines._formula.functions.registry import Call, register_function
from randommachines._utils.arrays import Ints

_LOGICAL_STRINGS = {
    **dict.fromkeys(["TRUE", "True", "true", "T"], 1.0),
    **dict.fromkeys(["FALSE", "False", "false", "F"], 0.0),
}


@register_function("I", "identity")
def return_unchanged(call: Call, x: Value) -> Value:
    return x


@register_function("as.vector")
def coerce_vector(call: Call, x: Value) -> Value:
    if isinstance(x, Categorical):
        return v.coerce_text(x)
    return x if x.kind in ("number", "logical") else coerce_numeric(call, x)


def _unify_levels(*values: Value) -> tuple[list[Ints], tuple[str, ...]]:
    """Return the codes of each value as text on the union of the levels, and that union."""
    texts = [v.coerce_text(value) for value in values]
    levels = tuple(dict.fromkeys(level for text in texts for level in text.levels))
    return [text.set_levels(levels).codes for text in texts], levels


@register_function("c")
def concatenate_constants(call: Call, *parts: Value) -> Value:
    if len(parts) == 1 and parts[0].per_row:
        return parts[0]
    if any(part.per_row for part in parts) or sum(map(len, parts)) > v.MAX_CONSTANT_LENGTH:
        limit = v.MAX_CONSTANT_LENGTH
        raise EvaluationError(f"joins up to {limit:,} constants. For columns use cbind().")
    if any(isinstance(part, Categorical) for part in parts):
        codes, levels = _unify_levels(*parts)
        return Categorical(np.concatenate(codes), levels, per_row=False)
    result = v.make_constant(np.concatenate([v.require_vector(part) for part in parts]))
    result = replace(result, is_integer=v.are_integers(*parts))
    numbers = [v.require_numeric(part) for part in parts]
    if any(part.exact is not None for part in numbers):
        exact = np.concatenate([part.get_exact_values() for part in numbers], dtype=object)
        result = replace(result, exact=exact)
    if all(part.kind == numbers[0].kind for part in numbers):
        result = replace(result, kind=numbers[0].kind, zone=numbers[0].zone)
    return result


@register_function("cbind")
def bind_columns(call: Call, *columns: Value) -> Value:
    has_null = len(columns) < len(call.node.children)
    if has_null or not all(column.per_row for column in columns):
        raise EvaluationError("needs columns, but got a constant or NULL.")
    pairs = zip(call.node.tags, call.node.children, strict=True)
    suffixes = [tag or (node.value if node.kind == "name" else "") for tag, node in pairs]
    if not any(suffixes):
        suffixes = [str(index + 1) for index in range(len(columns))]
    matrix = np.column_stack([v.require_vector(column) for column in columns])
    return Numeric(matrix, per_row=True, suffixes=tuple(suffixes))


@register_function("rowSums", "rowMeans")
def aggregate_rows(call: Call, x: Value) -> Value:
    matrix = v.require_numeric(x).values
    if matrix.ndim != 2:
        raise EvaluationError("needs a matrix, as from cbind(), but got a vector.")
    divisor = matrix.shape[1] if call.node.function == "rowMeans" else 1
    return Numeric(matrix.sum(axis=1) / divisor, per_row=True)


@register_function("seq")
def generate_sequence(
    call: Call, from_: Value, to: Value, by: Value | None = None, length_out: Value | None = None
) -> Value:
    first = v.read_scalar(from_, "from")
    last = v.read_scalar(to, "to")
    if length_out is not None:
        length = v.read_integer(length_out, "length.out", 1, v.MAX_CONSTANT_LENGTH)
        return v.make_constant(np.linspace(first, last, length))
    step = v.read_scalar(by, "by", default=1 if last >= first else -1)
    return operators.build_sequence(first, last, step)


@register_function("ifelse")
def select_by_condition(call: Call, test: Value, yes: Value, no: Value) -> Value:
    condition = v.require_vector(test)
    per_row = v.check_lengths(test, yes, no)
    if per_row != test.per_row:
        raise EvaluationError("needs a `test` that depends on a column.")
    # R's ifelse drops a factor's labels and keeps its codes.
    yes, no = (coerce_numeric(call, x) if x.kind in ("factor", "ordered") else x for x in (yes, no))
    if isinstance(yes, Numeric) and isinstance(no, Numeric):
        values = np.where(condition != 0, v.require_vector(yes), v.require_vector(no))
        values = np.where(np.isnan(condition), np.nan, values)
        kind = yes.kind if yes.kind == no.kind == "logical" else "number"
        return Numeric(values, per_row, kind, is_integer=v.are_integers(yes, no))
    (yes_codes, no_codes), levels = _unify_levels(yes, no)
    codes = np.where(condition != 0, yes_codes, no_codes)
    return Categorical(np.where(np.isnan(condition), -1, codes), levels, per_row)


@register_function("is.na")
def is_na(call: Call, x: Value) -> Value:
    return v.make_logical(x.is_missing(), per_row=x.per_row)


@register_function("xor")
def compute_xor(call: Call, x: Value, y: Value) -> Value:
    # Negation converts any number to a logical.
    not_x = operators.apply_prefix("!", x)
    not_y = operators.apply_prefix("!", y)
    return operators.compare_values("!=", not_x, not_y)


@register_function("between", package="dplyr")
def is_between(call: Call, x: Value, left: Value, right: Value) -> Value:
    above_left = operators.compare_values(">=", x, left)
    below_right = operators.compare_values("<=", x, right)
    return operators.apply_binary(call, "&", above_left, below_right)


@register_function("as.numeric", "as.double")
def coerce_numeric(call: Call, x: Value, units: Value | None = None) -> Numeric:
    if units is not None:
        name = v.read_string(units, "units")
        if name not in SECONDS_PER_UNIT:
            raise EvaluationError(f"needs `units` from {list(SECONDS_PER_UNIT)}; got {name!r}.")
        x = difftime.convert_units(x, name)
    if isinstance(x, Numeric):
        return Numeric(v.require_vector(x), x.per_row)
    if x.kind == "text":
        parsed = pd.to_numeric(pd.Series(x.levels, dtype=object), errors="coerce")
        return Numeric(x.map_levels(parsed), x.per_row)
    return Numeric(x.map_levels(range(1, len(x.levels) + 1)), x.per_row)


@register_function("as.integer")
def coerce_integer(call: Call, x: Value) -> Value:
    return Numeric(np.trunc(coerce_numeric(call, x).values), x.per_row, is_integer=True)


@register_function("as.logical")
def coerce_logical(call: Call, x: Value) -> Value:
    if isinstance(x, Categorical):
        values = x.map_levels(_LOGICAL_STRINGS.get(level, np.nan) for level in x.levels)
        return Numeric(values, x.per_row, "logical")
    return operators.compare_values("!=", x, v.make_constant(0))
