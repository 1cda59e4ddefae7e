"""Memory planning, before any SVM is fitted."""

from bisect import bisect_right
from collections.abc import Collection
from typing import NamedTuple

from randommachines._svm.jobs import SVMParameters, TrainingData
from randommachines._utils import memory
from randommachines.errors import MemoryLimitError

# The remainder is reserved for results, the interpreter and estimation error.
_USABLE_FRACTION = 0.85
# For a suggested `sample_size`, which must still fit if less memory is available later.
_SUGGESTED_FRACTION = 0.4
# A member's row indices, permutations, coefficients and held-out predictions.
_BYTES_PER_MEMBER_ROW = 48


class Host(NamedTuple):
    """A process that trains SVMs."""

    available_bytes: int
    n_threads: int


def plan_worker_count(
    data: TrainingData,
    parameter_sets: Collection[SVMParameters],
    n_rows: int,
    n_members: int,
    max_workers: int,
    hosts: list[Host] | None,
) -> int:
    """Return how many SVMs on `n_rows` distinct rows fit in memory at once. Raise if none does."""
    retained_per_row = n_members * (_BYTES_PER_MEMBER_ROW + 16 * data.n_classes)

    def estimate_svm_bytes(size: int) -> float:
        return max(parameters.estimate_peak_bytes(data, size) for parameters in parameter_sets)

    def estimate_total_bytes(size: int) -> float:
        return estimate_svm_bytes(size) + size * retained_per_row

    svm_bytes = estimate_svm_bytes(n_rows)
    retained = n_rows * retained_per_row
    if not hosts and memory.can_allocate((max_workers * svm_bytes + retained) / _USABLE_FRACTION):
        return max_workers
    hosts = hosts or [Host(memory.get_available_bytes(), max_workers)]
    for available, n_threads in hosts:
        capacity = int(max(_USABLE_FRACTION * available - retained, 0) // svm_bytes)
        if capacity < n_threads:  # every running job could be scheduled on this host
            max_workers = min(max_workers, capacity)
    if max_workers:
        return max_workers
    available = min(hosts).available_bytes
    sizes = range(1, n_rows + 1)
    max_size = bisect_right(sizes, _SUGGESTED_FRACTION * available, key=estimate_total_bytes)
    size = int(float(f"{0.95 * max_size:.2g}"))  # two significant digits, at most `max_size`
    advice = f"Pass sample_size={size} or less" if size >= 20 else "Free some memory"
    raise MemoryLimitError(
        f"Fitting {n_members:,} SVMs on {n_rows:,} rows, one at a time, needs about "
        f"{memory.format_bytes(svm_bytes + retained)} of memory, and "
        f"{memory.format_bytes(available)} is available. {advice}."
    )
