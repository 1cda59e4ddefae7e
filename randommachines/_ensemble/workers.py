"""Execution of jobs on threads or a joblib backend, while the caller can be interrupted."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from typing import Any

lazy import joblib

from randommachines._ensemble.budget import Host
from randommachines._ensemble.cluster import Cluster
from randommachines._utils.progress import ProgressCallback, show_progress
from randommachines._utils.runtime import cancel_on_event, limit_blas_threads
from randommachines.errors import RandomMachinesError, WorkerError

type Jobs = Sequence[tuple[Any, ...]]
_POLL_SECONDS = 0.2
_count_cores: Callable[[], int] = cache(lambda: joblib.cpu_count())


@contextmanager
def run_in_threads[T](
    function: Callable[..., T], jobs: Jobs, n_threads: int
) -> Iterator[list[Future[T]]]:
    """Yield a future of `function(*job)` for each job. Unfinished jobs are cancelled on exit.

    joblib polls its threads only every 10 ms, and an executor's block the exit until libsvm ends.
    """
    futures = [Future[T]() for _ in jobs]
    queue = deque(zip(futures, jobs, strict=True))
    cancelled = threading.Event()

    def drain_queue() -> None:
        # `popleft` raises IndexError when the queue is empty.
        with cancel_on_event(cancelled), limit_blas_threads(), suppress(IndexError):
            while not cancelled.is_set():
                future, job = queue.popleft()
                try:
                    future.set_result(function(*job))
                except BaseException as error:
                    future.set_exception(error)

    threads = [threading.Thread(target=drain_queue, daemon=True) for _ in jobs[:n_threads]]
    try:
        for thread in threads:
            thread.start()
        yield futures
    finally:
        cancelled.set()
    for thread in threads:
        thread.join()


def _resolve_n_jobs(n_jobs: int | None, default: int) -> int:
    """Return `n_jobs`, except that None and -1 defer to an enclosing `parallel_config`."""
    # Without the explicit Nones, joblib reports n_jobs=1 if the configuration prefers threads.
    _, configured = joblib.parallel.get_active_backend(prefer=None, require=None)
    if configured and n_jobs in (None, -1):
        return int(configured)
    return n_jobs or default


def resolve_thread_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a number of local threads, by joblib's convention."""
    requested = _resolve_n_jobs(n_jobs, default=1)
    return requested if requested > 0 else max(_count_cores() + 1 + requested, 1)


def _call_with_blas_limit[T](function: Callable[..., T], *arguments: Any) -> T:
    with limit_blas_threads():
        return function(*arguments)


@contextmanager
def _wrap_backend_errors() -> Iterator[None]:
    try:
        yield
    except RandomMachinesError:
        raise
    except Exception as error:
        advice = "Check that they are running, and that they have this package and enough memory."
        raise WorkerError(f"The workers failed with {error!r}. {advice}") from error


class WorkerPool:
    """The active joblib backend, or threads by default. Every job receives `shared`."""

    def __init__(self, shared: object, n_jobs: int | None, progress: bool | str) -> None:
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        self._shared = shared
        self._progress = progress
        self._start_time = time.monotonic()
        with _wrap_backend_errors():
            requested = _resolve_n_jobs(n_jobs, backend.default_n_jobs)
            self.n_workers: int = backend.effective_n_jobs(requested)
            if requested > 0:  # Dask's backend returns its total thread count for any request
                self.n_workers = min(self.n_workers, requested)
            if not self.n_workers:
                raise RuntimeError("the backend has 0 workers")
            self._cluster = Cluster(backend, shared) if hasattr(backend, "client") else None
        is_in_process = getattr(backend, "uses_threads", False) or self.n_workers == 1
        self.is_local = is_in_process and not self._cluster

    def query_hosts(self) -> list[Host] | None:
        """Return the workers of a Dask cluster, or None if all workers share the local memory."""
        with _wrap_backend_errors():
            return self._cluster.query_hosts() if self._cluster else None

    def run_jobs[T](
        self,
        stage: str,
        function: Callable[..., T],
        jobs: Jobs,
        *,
        n_workers: int | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[T]:
        """Return `function(shared, *job)` for each job, starting them by descending cost."""
        costs = costs or [1.0] * len(jobs)
        order = sorted(range(len(jobs)), key=costs.__getitem__, reverse=True)
        sorted_jobs = [jobs[index] for index in order]
        total = sum(costs) * (1 + 1e-9)  # so that rounding cannot advance the bar beyond 100%
        elapsed = time.monotonic() - self._start_time
        n_workers = n_workers or self.n_workers
        results = {}
        with show_progress(stage, total, self._progress, elapsed=elapsed) as advance:
            outputs = self._dispatch_jobs(function, sorted_jobs, n_workers, advance)
            with closing(outputs):
                for index, result in zip(order, outputs, strict=True):
                    results[index] = result
                    advance(costs[index])
        return [results[index] for index in range(len(jobs))]

    def _dispatch_jobs[T](
        self, function: Callable[..., T], jobs: Jobs, n_workers: int, advance: ProgressCallback
    ) -> Generator[T]:
        """Yield the results in the order of `jobs`."""
        call = partial(function, self._shared)
        with ExitStack() as stack:
            if not self.is_local:
                stack.enter_context(_wrap_backend_errors())
            if self._cluster:
                # Each local thread waits for one task at a time, which limits the concurrency.
                call = partial(self._cluster.run_job, function)
                stack.enter_context(self._cluster.supervise_tasks())
            elif not self.is_local:
                yield from _run_in_processes(call, jobs, n_workers)
                return
            for future in stack.enter_context(run_in_threads(call, jobs, n_workers)):
                while not wait([future], timeout=_POLL_SECONDS).done:
                    advance(0)
                    if self._cluster:
                        self._cluster.check_workers_alive()
                yield future.result()


def _run_in_processes[T](function: Callable[..., T], jobs: Jobs, n_workers: int) -> Iterator[T]:
    backend, _ = joblib.parallel.get_active_backend()
    calls = [partial(_call_with_blas_limit, function, *job) for job in jobs]
    return_as = "generator"
    if not backend.supports_return_generator:
        # The multiprocessing backend, whose pickler also rejects a lambda as `loss_function`.
        return_as = "list"
        calls = [joblib.wrap_non_picklable_objects(call) for call in calls]
    parallel = joblib.Parallel(n_workers, return_as=return_as, batch_size=1, pre_dispatch=n_workers)
    yield from parallel(joblib.delayed(call)() for call in calls)
