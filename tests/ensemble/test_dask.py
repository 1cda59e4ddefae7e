import os
import threading
import time

import joblib
import numpy as np
import psutil
import pytest
from sklearn.model_selection import cross_val_score

import randommachines as rm
from randommachines._ensemble import workers
from randommachines._ensemble.budget import Host
from randommachines._svm import train as trainer
from randommachines.sklearn import RandomMachinesRegressor
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table
from tests.optional import import_or_skip
from tests.storage.make_fixtures import add_structured_columns

distributed = import_or_skip("distributed")
LOOPBACK_OPTIONS = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture
def cluster():
    """A cluster on threads of this process, so that patches reach the workers."""
    with (
        distributed.LocalCluster(
            processes=False, n_workers=2, threads_per_worker=2, **LOOPBACK_OPTIONS
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask", wait_for_workers_timeout=1),
    ):
        yield cluster


@pytest.fixture
def concurrency(monkeypatch):
    """The number of SVMs in training at the start of each one."""
    counts, active, build_scalers = [], set(), trainer._build_scalers

    def record_concurrency(*arguments):
        active.add(threading.get_ident())
        counts.append(len(active))
        time.sleep(0.1)
        active.remove(threading.get_ident())
        return build_scalers(*arguments)

    monkeypatch.setattr(trainer, "_build_scalers", record_concurrency)
    return counts


def test_nested_cross_validation_does_not_deadlock(cluster):
    table, estimator = make_mixed_table(), RandomMachinesRegressor(B=3, random_state=0)
    arguments = estimator, table[["a", "b"]], table["y"]
    scores = cross_val_score(*arguments, cv=6, n_jobs=-1)
    with joblib.parallel_config("sequential"):
        assert scores.tolist() == cross_val_score(*arguments, cv=6).tolist()


def test_large_tuned_fit_equals_local_fit(cluster):
    table = add_structured_columns(make_mixed_table(2100))
    model = fit_model(table, "ripples ~ a + b + many", tune=True, B=2)
    assert "with local SVMs" in str(model)
    with joblib.parallel_config("sequential"):
        expected = fit_predict(table, "ripples ~ a + b + many", tune=True, B=2)
    assert (model.predict(table) == expected).all()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_n_jobs_limits_concurrent_svms(cluster, concurrency, n_jobs):
    fit_model(make_mixed_table(), n_jobs=n_jobs)
    assert max(concurrency) == n_jobs


def test_memory_plan_uses_worker_memory(cluster, concurrency, monkeypatch):
    table = rm.sim_class(1000, seed=1)
    monkeypatch.setattr(workers.WorkerPool, "query_hosts", lambda _: [Host(20_000_000, 2)] * 2)
    fit_model(table, kernels=["rbfdot", "laplacedot"], B=1)
    assert max(concurrency) == 1


def test_worker_reports_its_memory_limit(cluster):
    for worker in cluster.workers.values():
        worker.memory_manager.memory_limit = 1
    with expect_error("0 MB is available", MemoryError):
        fit_model(make_mixed_table())


def test_fit_without_workers_raises(cluster):
    cluster.scale(0)
    while cluster.scheduler.workers:
        time.sleep(0.05)
    with expect_error("The workers failed", RuntimeError):
        fit_model(make_mixed_table())


def test_n_jobs_none_follows_parallel_config(concurrency):
    with joblib.parallel_config(n_jobs=2):
        fit_model(make_mixed_table(), n_jobs=None)
    assert max(concurrency) == 2


@pytest.mark.parametrize("tune", [False, True])
def test_fit_with_all_options_equals_local_fit(cluster, tune):
    table = make_mixed_table(400, task="three").assign(
        w=range(400), id=[k // 2 for k in range(400)]
    )
    table["a"] = table["a"].mask(table.index % 9 == 0)
    arguments = {"weights": "w", "groups": "id", "na_action": "impute", "tune": tune}
    remote = fit_model(table, sample_size=200, **arguments).predict(table)
    with joblib.parallel_config("sequential"):
        assert remote.equals(fit_model(table, sample_size=200, **arguments).predict(table))


def test_losing_all_workers_during_stage_raises(cluster):
    threading.Timer(0.3, cluster.scale, [0]).start()
    with expect_error("Every worker was lost", RuntimeError):
        workers.WorkerPool(None, n_jobs=2, progress=False).run_jobs(
            "", sleep_briefly, [()] * 500, n_workers=2
        )


def sleep_briefly(shared):
    time.sleep(0.1)


class PickleCounter:
    """An object that counts how often it is pickled in this process."""

    n_pickles = 0

    def __reduce__(self):
        PickleCounter.n_pickles += 1
        return PickleCounter, ()


def get_process_id(shared):
    time.sleep(0.1)
    return os.getpid()


def sum_arrays(shared, job_array, marker_path):
    """Sum both arrays, but kill the first worker that gets this `marker_path`."""
    if marker_path and not marker_path.exists():
        marker_path.touch()
        psutil.Process().kill()
    return shared.sum() + job_array.sum()


@pytest.fixture(scope="module")
def process_client():
    """Two worker processes, each of which is restarted if it exits."""
    with (
        distributed.LocalCluster(
            processes=True, n_workers=2, threads_per_worker=1, **LOOPBACK_OPTIONS
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def process_backend(process_client):
    process_client.wait_for_workers(2)
    with joblib.parallel_config("dask", client=process_client, wait_for_workers_timeout=60):
        yield process_client


def test_shared_data_is_sent_once_and_all_workers_get_jobs(process_backend):
    pool = workers.WorkerPool(PickleCounter(), n_jobs=-1, progress=False)
    for _ in range(2):
        assert len(set(pool.run_jobs("", get_process_id, [()] * 4, n_workers=2))) == 2
    assert PickleCounter.n_pickles == 1


@pytest.mark.filterwarnings("error::UserWarning")  # such as Dask's warning about large tasks
def test_worker_loss_preserves_shared_data_and_large_arguments(process_backend, tmp_path):
    shared = np.ones(2_000_000)
    pool = workers.WorkerPool(shared, n_jobs=-1, progress=False)
    jobs = [(np.full(1_500_000, number), None) for number in range(4)]
    # Two kills, so that both original workers can be lost.
    jobs += [(np.full(1_500_000, number), tmp_path / str(number)) for number in (4, 5)]
    totals = pool.run_jobs("", sum_arrays, jobs, n_workers=2)
    assert totals == [2_000_000 + 1_500_000 * number for number in range(6)]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("tune", [False, True])
def test_worker_killed_during_fit_gives_same_model(process_backend, monkeypatch, tune):
    table = make_mixed_table(400, task="two")
    with joblib.parallel_config("sequential"):
        expected = fit_predict(table, tune=tune)
    processes_to_kill = [psutil.Process(min(process_backend.run(os.getpid).values()))]
    run = workers.WorkerPool.run_jobs

    def kill_worker_and_run(self, *arguments, **options):
        if processes_to_kill:
            threading.Timer(0.05, processes_to_kill.pop().kill).start()
        return run(self, *arguments, **options)

    monkeypatch.setattr(workers.WorkerPool, "run_jobs", kill_worker_and_run)
    assert (fit_predict(table, tune=tune) == expected).all()
    assert not processes_to_kill
