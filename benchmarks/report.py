"""Timing functions and Markdown table output. The peer interpreter imports this module too."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

MAX_REPEATS = 7


class TimedResult[T](NamedTuple):
    result: T
    cpu_seconds: float
    wall_seconds: float


def time_call[T](function: Callable[..., T], *arguments: object) -> TimedResult[T]:
    """Call `function` once. CPU time covers all threads of this process."""
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    result = function(*arguments)
    return TimedResult(result, time.process_time() - cpu_start, time.perf_counter() - wall_start)


def measure_median_seconds[T](function: Callable[[], T], budget: float = 5.0) -> tuple[float, T]:
    """Return the median wall time of repeated calls, and the last result.

    No call starts after `budget` seconds or after `MAX_REPEATS` calls.
    """
    durations: list[float] = []
    while len(durations) < MAX_REPEATS and sum(durations) < budget:
        result, _, seconds = time_call(function)
        durations.append(seconds)
    return median(durations), result


def format_value(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def print_row(*values: object) -> None:
    print("| " + " | ".join(map(format_value, values)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def compute_geometric_means(rows: Iterable[Sequence[float]]) -> list[float]:
    """Return the geometric mean of each column, ignoring NaN; a column of only NaN gives NaN."""
    return [
        geometric_mean([value for value in column if not math.isnan(value)] or [math.nan])
        for column in zip(*rows, strict=True)
    ]
