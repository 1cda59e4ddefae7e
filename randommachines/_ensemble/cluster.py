"""Fault-tolerant execution of jobs on a Dask cluster.

Scattered data, which joblib uses for large arguments, is lost with the workers that hold it.
Here all data is embedded in tasks, which the scheduler retains and can run again.
"""

import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy import cloudpickle  # type: ignore[import-untyped]
lazy import dask
lazy import psutil

from randommachines._ensemble.budget import Host
from randommachines._utils import memory
from randommachines._utils.runtime import limit_blas_threads, raise_if_cancelled
from randommachines.errors import WorkerError

_dask_config_lock = threading.Lock()  # Dask's configuration is global
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


def _load_shared(payload: bytes) -> object:
    # Unlike `pickle.loads` itself, this makes a worker import the package on receiving the task,
    # before two of its threads can import it concurrently and deadlock.
    return pickle.loads(payload)


def _run_pickled_job(shared: object, payload: bytes) -> Any:
    function, arguments = pickle.loads(payload)
    with limit_blas_threads():
        return function(shared, *arguments)


def _measure_host(dask_worker: Any) -> Host:
    available = memory.get_available_bytes()
    if limit := dask_worker.memory_manager.memory_limit:
        available = min(available, max(limit - psutil.Process().memory_info().rss, 0))
    return Host(available, dask_worker.state.nthreads)


class Cluster:
    """The cluster of joblib's Dask backend. `shared` is sent to it once."""

    def __init__(self, backend: Any, shared: object) -> None:
        self._backend = backend
        self._client = backend.client
        self._shared = self._submit_task(_load_shared, shared, **backend.submit_kwargs)
        self._worker_by_future: dict[Any, str | None] = {}  # unfinished tasks only
        self._lock = threading.Lock()
        self._deadline: float | None = None  # set while the cluster has no workers

    def _submit_task(self, function: Any, data: object, *arguments: Any, **options: Any) -> Any:
        """Return a future of `function(*arguments, payload)`, where `payload` is `data` pickled."""
        payload = cloudpickle.dumps(data)
        with _dask_config_lock, dask.config.set(_NO_SIZE_WARNING):
            return self._client.submit(function, *arguments, payload, pure=False, **options)

    def query_hosts(self) -> list[Host]:
        """Return the memory and threads of the workers that respond."""
        while True:
            responses = self._client.run(_measure_host, on_error="return").values()
            for response in responses:
                # An OSError is a broken connection to a worker that has just been lost.
                if isinstance(response, Exception) and not isinstance(response, OSError):
                    raise response
            if hosts := [response for response in responses if isinstance(response, Host)]:
                return hosts
            self.check_workers_alive()
            time.sleep(0.1)

    def run_job(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function(shared, *arguments)` on a worker. This method is thread-safe."""
        with self._lock:
            raise_if_cancelled()
            worker = self._select_worker()
            # By default Dask would queue every task on the worker that unpickled `shared`.
            placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
            options = placement | self._backend.submit_kwargs
            job = function, arguments
            future = self._submit_task(_run_pickled_job, job, self._shared, **options)
            self._worker_by_future[future] = worker
        try:
            return future.result()
        finally:
            with self._lock:
                del self._worker_by_future[future]

    def _select_worker(self) -> str | None:
        """Return the least loaded worker; None if there is none, or the user set the placement."""
        if self._backend.submit_kwargs.keys() & {"workers", "resources"}:
            return None
        n_threads: dict[str, int] = self._client.nthreads()
        n_tasks = Counter(self._worker_by_future.values())
        return min(n_threads, key=lambda worker: n_tasks[worker] / n_threads[worker], default=None)

    @contextmanager
    def supervise_tasks(self) -> Iterator[None]:
        """Enter on the thread that waits for results. Unfinished tasks are cancelled on exit."""
        try:
            # A fit that itself runs on a worker must release its slot, or it could deadlock.
            with self._backend.retrieval_context():
                yield
        finally:
            with self._lock:
                unfinished = list(self._worker_by_future)
            if unfinished:
                self._client.cancel(unfinished)

    def check_workers_alive(self) -> None:
        """Raise after joblib's timeout without any worker; Dask would wait indefinitely."""
        timeout = self._backend.wait_for_workers_timeout or 0
        if self._client.nthreads():
            self._deadline = None
        elif self._deadline is None:
            self._deadline = time.monotonic() + timeout
        elif time.monotonic() > self._deadline:
            raise WorkerError(
                f"Every worker was lost, and none reconnected within {timeout} s. Check that they "
                "have enough memory, or raise `wait_for_workers_timeout` in joblib.parallel_config."
            )
