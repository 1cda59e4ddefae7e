"""Expansion of R's alternative representations (ALTREP) into ordinary vectors."""

import math

import numpy as np

from randommachines._utils import memory
from randommachines.errors import MemoryLimitError
from randommachines.storage.rds.encodings import is_na
from randommachines.storage.rds.objects import RValue


def expand_altrep(class_info: RValue, state: RValue) -> RValue:
    """Expand `state`, without attributes. `class_info` names the class and its package."""
    name, package = (symbol.name for symbol in class_info.pair_values[:2])
    if package == "base" and name in ("compact_intseq", "compact_realseq"):
        length, first, step = state.array.tolist()
        if not memory.can_allocate(32 * length):  # up to four copies, in doubles
            raise MemoryLimitError(f"A sequence of {length:,.0f} numbers does not fit in memory.")
        values = first + step * np.arange(int(length), dtype=np.float64)
        if name == "compact_intseq":
            return RValue("integer", values.astype(np.int32))
        return RValue("double", values)
    if package == "base" and name == "deferred_string":
        return RValue("character", _expand_deferred_strings(*state.pair_values))
    if package == "base" and name.startswith("wrap_"):  # a vector, and metadata on its order
        wrapped, *_ = state.items if state.type == "list" else state.pair_values
        return RValue(wrapped.type, wrapped.content)
    return RValue("foreign", f"{package}::{name}")


def _expand_deferred_strings(numbers: RValue, scipen: RValue) -> list[str | None]:
    """Apply `as.character` under the option `scipen`, whose attribute is the option `OutDec`."""
    if numbers.type == "integer":
        return [None if number is None else str(number) for number in numbers.array.tolist()]
    [decimal_mark] = scipen.get_string_attribute("OutDec") or ["."]
    penalty = int(scipen.number)
    return [
        None if missing else _format_double(number, penalty).replace(".", decimal_mark)
        for number, missing in zip(numbers.array.tolist(), is_na(numbers.array), strict=True)
    ]


def _format_double(number: float, penalty: int) -> str:
    """Format to 15 digits, in scientific notation if that is shorter by more than `penalty`."""
    if not math.isfinite(number):
        return str(number).replace("nan", "NaN").replace("inf", "Inf")
    mantissa, exponent = f"{number:z.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    scientific = f"{mantissa}e{exponent}"
    n_decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed = f"{number:z.{n_decimals}f}"
    return fixed if len(fixed) <= len(scientific) + penalty else scientific
