import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import randommachines as rm
from randommachines._ensemble import workers
from tests.helpers import build_python_command, fit_model, fit_predict, make_mixed_table, run_python
from tests.storage.make_fixtures import add_structured_columns

TABLE = make_mixed_table(400, task="two")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")


@pytest.mark.parametrize("task", ["regression", "two", "three"])
@pytest.mark.parametrize("tune", [False, True])
def test_model_does_not_depend_on_n_jobs(task, tune):
    serial, parallel = (
        fit_predict(make_mixed_table(400, task=task), n_jobs=n_jobs, tune=tune) for n_jobs in (1, 2)
    )
    assert (serial == parallel).all()


def test_loky_backend_gives_same_model():
    arguments = {
        "n_jobs": 2,
        "tune": True,
        "loss_function": lambda predicted, observed: abs(predicted - observed).mean(),
    }
    with joblib.parallel_config(backend="loky"):
        probabilities = fit_predict(TABLE, n_jobs=2)
        predictions = fit_predict(make_mixed_table(), **arguments)
    assert (probabilities == fit_predict(TABLE)).all()
    assert (predictions == fit_predict(make_mixed_table(), **arguments)).all()


def test_concurrent_fits_preserve_global_state():
    expected = [fit_predict(TABLE, seed=seed) for seed in range(6)]
    state = np.random.get_state()[1].copy()
    with threadpool_limits(2):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(lambda seed: fit_predict(TABLE, seed=seed), range(6)))
        fit_predict(TABLE)
        assert threadpool_info() == before
    assert np.array_equal(results, expected)
    assert (np.random.get_state()[1] == state).all()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_fits_same_model():
    expected = fit_predict(TABLE)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(fit_predict, (TABLE,)).get(60) == expected).all()


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_interrupts_long_libsvm_solve(n_jobs):
    code = f"""
        import signal
        from randommachines._svm.solvers import libsvm
        signal.signal(signal.SIGINT, signal.default_int_handler)
        train = libsvm._run_svm_train
        libsvm._run_svm_train = lambda *arguments: print("solving", flush=True) or train(*arguments)
        try:
            table = rm.sim_reg2(3000, seed=1)
            options = dict(kernels="polydot", cost=1e4, solver="libsvm", n_jobs={n_jobs})
            rm.randomMachines("y ~ .", table, **options)
        except KeyboardInterrupt:
            libsvm._run_svm_train = train
            print("interrupted", flush=True)
        print(len(rm.randomMachines("y ~ .", rm.sim_class(50)).bootstrap_models))
    """
    with subprocess.Popen(
        build_python_command(code), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "solving\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            signal_time = time.monotonic()
            assert child.stdout.readline() == "interrupted\n"
            assert time.monotonic() - signal_time < 1
            # The cancelled solve would take minutes, and must not block the exit.
            assert (child.communicate(timeout=20), child.returncode) == (("25\n", ""), 0)
        finally:
            child.kill()


LARGE_FIT_STAGES = [
    "Scaling features",
    "Drawing landmarks",
    "Reading all rows",
    "Fitting all rows",
    "Scaling features in leaves",
    "Tuning kernels",
    "Training members",
]


@posix_only
def test_sigint_in_each_tuning_stage_does_not_affect_next_fit():
    process = run_python(f"""
        import os, signal
        from randommachines._ensemble.workers import WorkerPool
        from tests.storage.make_fixtures import add_structured_columns
        from tests.helpers import fit_predict, make_mixed_table
        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = add_structured_columns(make_mixed_table(2100))
        run, target = WorkerPool.run_jobs, None
        arguments = dict(formula="ripples ~ a + b + many", tune=True, B=2, n_jobs=2)

        def run_with_sigint(workers, stage, function, jobs, **options):
            def run_job(*args):
                if stage == target and args[1] is jobs[0][0] and not signals:
                    signals.append(os.kill(os.getpid(), signal.SIGINT))
                return function(*args)
            return run(workers, stage, run_job, jobs, **options)

        expected = fit_predict(table, **arguments)
        WorkerPool.run_jobs = run_with_sigint
        for target in {LARGE_FIT_STAGES}:
            signals = []
            try:
                fit_predict(table, **arguments)
            except KeyboardInterrupt:
                print(target)
        WorkerPool.run_jobs = run
        print((fit_predict(table, **arguments) == expected).all())
    """)
    assert (process.stdout.splitlines(), process.stderr) == ([*LARGE_FIT_STAGES, "True"], "")


def test_progress_names_each_stage_of_a_large_tuned_fit(capfd):
    table = add_structured_columns(make_mixed_table(2100))
    rm.randomMachines("ripples ~ a + b + many", table, tune=True, B=2, progress=True, seed=1)
    output = capfd.readouterr().err
    assert [stage for stage in LARGE_FIT_STAGES if f"{stage}: 100%" not in output] == []


def test_progress_shows_stage_and_remaining_time(capfd):
    rm.randomMachines("y ~ .", TABLE, B=3, progress=True)
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert all(
        text in stderr for text in ("Scoring kernels", "Training members: 100%", "remaining")
    )


@pytest.mark.parametrize(
    ("stderr", "progress", "is_shown"),
    [
        ("type('Log', (io.StringIO,), {})", "'auto'", False),
        ("type('Terminal', (io.StringIO,), {'isatty': lambda _: True})", "'auto'", True),
        ("type('Terminal', (io.StringIO,), {'isatty': lambda _: True})", "False", False),
    ],
)
def test_auto_progress_is_delayed_and_hidden_in_logs(stderr, progress, is_shown):
    process = run_python(f"""
        import io, sys, time
        from randommachines._ensemble import bagging
        sys.stderr = {stderr}()
        table, train = rm.sim_class(30), bagging.train_svms
        rm.randomMachines("y ~ .", table, B=1, kernels="rbfdot", progress=False)  # may compile
        rm.randomMachines("y ~ .", table, B=1, kernels="rbfdot", progress={progress})
        print(bool(sys.stderr.getvalue()))
        bagging.train_svms = lambda *arguments: time.sleep(0.8) or train(*arguments)
        rm.randomMachines("y ~ .", table, B=1, kernels="rbfdot", progress={progress})
        print("Training members" in sys.stderr.getvalue())
    """)
    assert (process.stdout.split(), process.stderr) == (["False", str(is_shown)], "")


@pytest.mark.parametrize("tune", [False, True])
def test_multiprocessing_backend_gives_same_model(tune):
    # Unlike loky, this backend returns no generator and cannot pickle a lambda.
    table = make_mixed_table()
    arguments = {
        "n_jobs": 2,
        "tune": tune,
        "loss_function": lambda predicted, observed: abs(predicted - observed).mean(),
    }
    with joblib.parallel_config(backend="multiprocessing"):
        predictions = fit_predict(table, **arguments)
    assert (predictions == fit_predict(table, **arguments)).all()


def test_multiprocessing_backend_cross_validates_model_with_lambda_loss():
    model = fit_model(
        make_mixed_table(),
        n_jobs=2,
        loss_function=lambda predicted, observed: abs(predicted - observed).mean(),
    )
    with joblib.parallel_config(backend="multiprocessing"):
        predictions = rm.cross_validate(model, 2, seed=1).predictions
    assert predictions.equals(rm.cross_validate(model, 2, seed=1).predictions)


@pytest.mark.parametrize(
    ("config", "arguments", "expected"),
    [
        ({"n_jobs": 1}, {}, 1),
        ({"n_jobs": 3}, {}, 3),
        ({"n_jobs": 3, "prefer": "threads"}, {}, 3),
        ({"n_jobs": 1}, {"n_jobs": 3}, 3),
        ({"prefer": "threads"}, {}, joblib.cpu_count()),
        ({}, {}, joblib.cpu_count()),
        ({}, {"n_jobs": None}, 1),
    ],
    ids=str,
)
def test_default_n_jobs_follows_parallel_config(config, arguments, expected, monkeypatch):
    thread_counts = []
    run_in_threads = workers.run_in_threads

    def record_thread_count(function, jobs, n_threads):
        thread_counts.append(n_threads)
        return run_in_threads(function, jobs, n_threads)

    monkeypatch.setattr(workers, "run_in_threads", record_thread_count)
    with joblib.parallel_config(**config):
        model = fit_model(make_mixed_table(), **arguments)
        n_prediction_threads = workers.resolve_thread_count(model.model_params["n_jobs"])
    assert set(thread_counts) == {expected}
    assert n_prediction_threads == expected
