"""Functions of text."""

import numpy as np

from randommachines._formula.columns import values as v
from randommachines._formula.columns.values import EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call, register_function

# The default end of R's `substring`.
_MAX_POSITION = 10**6


@register_function("as.character")
def coerce_character(call: Call, x: Value) -> Value:
    return v.coerce_text(x)


@register_function("tolower", "toupper")
def convert_case(call: Call, x: Value) -> Value:
    convert = str.lower if call.node.function == "tolower" else str.upper
    text = v.coerce_text(x)
    return text.rename_levels([convert(level) for level in text.levels])


@register_function("substr", "substring")
def extract_substring(call: Call, x: Value, start: Value, stop: Value | None = None) -> Value:
    first = v.read_integer(start, "start", 0, _MAX_POSITION)
    last = v.read_integer(stop, "stop", 0, _MAX_POSITION, default=_MAX_POSITION)
    text = v.coerce_text(x)
    return text.rename_levels([level[max(first - 1, 0) : last] for level in text.levels])


@register_function("nchar")
def count_characters(call: Call, x: Value) -> Value:
    text = v.coerce_text(x)
    return Numeric(text.map_levels(map(len, text.levels)), x.per_row)


@register_function("paste", "paste0")
def paste_strings(call: Call, *parts: Value, sep: Value | None = None) -> Value:
    separator = v.read_string(sep, "sep", default="" if call.node.function == "paste0" else " ")
    per_row = v.check_lengths(*parts)
    texts = [v.coerce_text(part) for part in parts]
    rows = np.column_stack(np.broadcast_arrays(*(text.codes for text in texts)))
    combinations, codes = np.unique(rows, axis=0, return_inverse=True)
    max_length = sum(max(map(len, text.levels), default=0) + len(separator) for text in texts)
    if max_length > v.MAX_CONSTANT_LENGTH:
        raise EvaluationError(f"gives text longer than {v.MAX_CONSTANT_LENGTH:,} characters.")
    lookups = [(*text.levels, "NA") for text in texts]  # the code -1 selects "NA"
    labels = [
        separator.join(lookup[code] for lookup, code in zip(lookups, combination, strict=True))
        for combination in combinations.tolist()
    ]
    return v.make_categorical(codes.reshape(-1), labels, per_row=per_row)
