"""Time and peak memory on large tables. Each case runs in a new process."""

import multiprocessing
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

import randommachines as rm
from benchmarks.report import print_header, print_row, time_call

POLL_INTERVAL_SECONDS = 0.02
SUBSAMPLED = {"sample_size": 4000}
DISTANCE_KERNELS = SUBSAMPLED | {"kernels": ["rbfdot", "laplacedot"], "automatic_tuning": True}
# The number of rows, the number of features, and the arguments of `randomMachines`.
CASES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "20,000 x 16, defaults": (20_000, 16, {}),
    "50,000 x 10, defaults": (50_000, 10, {}),
    "100,000 x 10, sample_size=4000": (100_000, 10, SUBSAMPLED),
    "1,000,000 x 10, sample_size=4000": (1_000_000, 10, SUBSAMPLED),
    "100,000 x 10, the same, distance kernels": (100_000, 10, DISTANCE_KERNELS),
    "1,000,000 x 10, the same, distance kernels": (1_000_000, 10, DISTANCE_KERNELS),
}


class MemoryProfile[T](NamedTuple):
    result: T
    seconds: float
    initial_megabytes: float
    peak_megabytes: float


def profile_memory[T](function: Callable[[], T]) -> MemoryProfile[T]:
    """Call `function` while a thread samples the resident set size of this process."""
    process = psutil.Process()
    finished = threading.Event()
    megabytes = [process.memory_info().rss / 1e6]

    def poll_memory() -> None:
        while not finished.wait(POLL_INTERVAL_SECONDS):
            megabytes.append(process.memory_info().rss / 1e6)

    threading.Thread(target=poll_memory).start()
    try:
        result, _, seconds = time_call(function)
    finally:
        finished.set()
    return MemoryProfile(result, seconds, megabytes[0], max(megabytes))


def report_case(name: str, n_rows: int, n_features: int, arguments: dict[str, Any]) -> None:
    warm_up_table = rm.sim_class(100, seed=1)
    rm.randomMachines("y ~ .", warm_up_table, B=1, seed=1)  # resolves the lazy imports
    # The classes differ in variance as well as in mean, so that every kernel is drawn.
    table = rm.sim_class(n_rows, n_features, mu_b=0.4, sigma_b=1.5, seed=1)
    fit = profile_memory(lambda: rm.randomMachines("y ~ .", table, seed=1, **arguments))
    predict = profile_memory(lambda: fit.result.predict(table))
    added_megabytes = predict.peak_megabytes - predict.initial_megabytes
    summary = time_call(rm.summary, fit.result)
    print_row(
        name,
        fit.seconds,
        fit.peak_megabytes,
        predict.seconds,
        added_megabytes,
        summary.wall_seconds,
    )


def main() -> None:
    print_header(
        "Table",
        "Fit, s",
        "Peak memory, MB",
        "Predict all rows, s",
        "Added by predict, MB",
        "summary, s",
    )
    for name, case in CASES.items():
        child = multiprocessing.get_context("spawn").Process(target=report_case, args=(name, *case))
        child.start()
        child.join()


if __name__ == "__main__":
    main()
