"""The memory that this process can still allocate."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
# By controller ("" in cgroup v2): limit file, usage file, memory.stat key of reclaimable cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_MAX_UNCHECKED_BYTES = 32 * 2**20


def get_available_bytes() -> int:
    """Return the minimum of free memory, cgroup headroom and unused address space."""
    limits = [psutil.virtual_memory().available, *_read_cgroup_headroom()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft_limit != psutil.RLIM_INFINITY:
            limits.append(soft_limit - process.memory_info().vms)
    return max(0, min(limits))


def can_allocate(n_bytes: float) -> bool:
    return n_bytes <= _MAX_UNCHECKED_BYTES or n_bytes <= get_available_bytes()


def format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"


def _read_cgroup_headroom() -> Iterator[int]:
    """Yield the unused bytes of this cgroup and its ancestors; psutil reports only the host's."""
    lines = _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else []
    for line in lines:
        _, controller, path = line.split(":", maxsplit=2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, cache_key = _CGROUP_FILES[controller]
        innermost = Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            directory = _CGROUP_ROOT / controller / group
            with suppress(OSError, ValueError):  # the group is not mounted, or its limit is "max"
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                yield limit - usage + int(stats.get(cache_key, 0))
