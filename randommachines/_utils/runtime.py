"""BLAS thread limits and cooperative cancellation for numerical work."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
lazy import scipy
lazy from libsvm.svm import libsvm
lazy from threadpoolctl import ThreadpoolController

_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


@cache
def _find_thread_pools() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return the pools with a process-wide limit, and those with a limit for each thread."""
    # A controller sees only loaded libraries, so load scipy's OpenBLAS and libsvm's OpenMP first.
    _ = scipy.linalg, libsvm
    pools = ThreadpoolController()
    shared = pools.select(internal_api="openblas").select(threading_layer=["pthreads", "disabled"])
    paths = [pool.filepath for pool in pools.lib_controllers if pool not in shared.lib_controllers]
    return shared, pools.select(filepath=paths)


class _ProcessLimit:
    """A reference-counted limit of one thread on the process-wide OpenBLAS pools."""

    def __init__(self) -> None:
        self.reset_holders()

    def reset_holders(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._n_holders == 0:
                self._pools = _find_thread_pools()[0].lib_controllers
                self._original_counts = [pool.num_threads for pool in self._pools]
                self._set_thread_counts([1] * len(self._pools))
            self._n_holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_holders -= 1
            if self._n_holders == 0:
                self._set_thread_counts(self._original_counts)

    def _set_thread_counts(self, counts: list[int]) -> None:
        for pool, count in zip(self._pools, counts, strict=True):
            # threadpoolctl ignores the call while another thread is in `threadpool_limits`.
            pool.clear_controlling_thread(force=True)
            pool.set_num_threads(count)
            pool.clear_controlling_thread()  # so that other threads can restore their limits


_process_limit = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process_limit.reset_holders)  # no holder is forked


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use one BLAS thread, which fixes the order of sums. Ignore overflow: results are checked."""
    with _process_limit, _find_thread_pools()[1].limit(limits=1), np.errstate(all="ignore"):
        yield


class JobCancelledError(Exception):
    """The caller no longer waits for this job."""


def cancel_on_event(event: threading.Event) -> AbstractContextManager[object]:
    return _cancel_event.set(event)


def raise_if_cancelled() -> None:
    """Stop a cancelled job. A libsvm call in progress cannot be stopped."""
    event = _cancel_event.get()
    if event is not None and event.is_set():
        raise JobCancelledError
