"""The compiled SMO solver, with libsvm as its oracle, and the choice among solvers."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import TOLERANCE
from randommachines._svm.solvers import interior_point, libsvm
from randommachines._svm.solvers.auto import AutoSolver
from tests.helpers import build_python_command, fit_model, fit_predict, make_mixed_table, run_python
from tests.svm.solvers.helpers import (
    KERNELS,
    compute_objective,
    make_problem,
    record_calls,
    run_libsvm,
    run_smo,
    sum_bounds,
)

X = np.random.default_rng(0).normal(size=(400, 6))
QUADRATIC = KernelMatrix(Kernel("polynomial", degree=2), X)


@given(
    st.integers(0, 999),
    st.sampled_from(KERNELS),
    st.booleans(),
    st.sampled_from([0.05, 1.0, 8.0]),
    st.integers(3, 300),
)
def test_smo_agrees_with_libsvm(seed, kernel, regression, cost, n_rows):
    x = np.random.default_rng(seed).normal(size=(n_rows, 1 + seed % 6))
    problem = make_problem(x, seed, regression=regression, cost=cost)
    gram = kernel.compute_matrix(x, x)
    actual = run_smo(KernelMatrix(kernel, x), problem)
    expected = run_libsvm(KernelMatrix(kernel, x), problem)
    assert abs(actual.coefficients.sum()) < 1e-9
    expansion = gram @ actual.coefficients[0]
    assert_allclose(actual.fitted[0], expansion + actual.intercepts[0], atol=2e-3)
    gap = compute_objective(gram, problem, actual) - compute_objective(gram, problem, expected)
    assert abs(gap) <= 1e-3 * sum_bounds(problem)


def test_smo_meets_kkt_conditions_with_large_polynomial_values():
    x = X * np.where(np.arange(400) < 4, 12, 1)[:, None]
    kernel = Kernel("polynomial", degree=2)
    problem = make_problem(x, 0, regression=False)
    coefficients = run_smo(KernelMatrix(kernel, x), problem).coefficients
    residuals = problem.targets - coefficients @ kernel.compute_matrix(x, x)
    assert problem.compute_kkt_violations(coefficients, residuals, block=0) <= 2 * TOLERANCE


def test_warm_start_converges_within_a_budget_that_stops_a_cold_start():
    problem = make_problem(X, 0, regression=True)
    assert not run_smo(QUADRATIC, problem, budget=3e5).solved.all()
    warm_problem = replace(problem, initial_coefficients=run_smo(QUADRATIC, problem).coefficients)
    assert run_smo(QUADRATIC, warm_problem, budget=3e5).solved.all()


def test_warm_start_outside_the_bounds_is_made_feasible():
    problem = make_problem(X, 0, regression=False)
    cold = run_smo(QUADRATIC, problem)
    warm = run_smo(QUADRATIC, replace(problem, initial_coefficients=5 * X[:, :1].T + 1))
    assert abs(warm.coefficients.sum()) < 1e-9
    assert_allclose(warm.fitted, cold.fitted, atol=0.02)


@pytest.mark.parametrize("separable", [True, False])
def test_interior_point_fallback_depends_only_on_the_problem(separable, monkeypatch):
    x = X + 4 * separable * np.sign(X[:, :1]) * np.eye(6)[0]
    problem = make_problem(x, 0, regression=False, cost=30, separable=separable)
    if separable:
        signs = np.sign(x[:, 0])
        unit_costs = np.where(signs > 0, 60, 30.0)
        problem = replace(problem, targets=signs, sides=signs, unit_costs=unit_costs)
    calls = record_calls(interior_point, monkeypatch)
    matrix = KernelMatrix(Kernel("polynomial", degree=2, offset=1), x)
    first, second = (AutoSolver().solve(matrix, problem) for _ in range(2))
    assert len(calls) == (0 if separable else 2)
    assert_array_equal(first.fitted, second.fitted)


@pytest.mark.parametrize(
    ("n_rows", "arguments", "uses_libsvm"),
    [
        (2000, {}, True),
        (2002, {}, False),
        (2002, {"solver": "libsvm"}, True),
        (2002, {"compat": "0.1.1"}, True),
    ],
)
def test_libsvm_is_used_on_small_tables_or_on_request(n_rows, arguments, uses_libsvm, monkeypatch):
    calls = record_calls(libsvm, monkeypatch)
    fit_model(rm.sim_class(n_rows, seed=1), kernels="rbfdot", B=1, prob_model=False, **arguments)
    assert len(calls) == (2 if uses_libsvm else 0)


@pytest.mark.parametrize("task", ["regression", "two", "three"])
def test_large_fit_agrees_with_libsvm_for_any_n_jobs(task):
    table = make_mixed_table(2100, task=task)
    actual = fit_predict(table, n_jobs=2)
    assert_array_equal(actual, fit_predict(table, n_jobs=1))
    scale = table["y"].std() if task == "regression" else 1
    assert_allclose(actual, fit_predict(table, solver="libsvm"), atol=5e-3 * scale)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_stops_a_running_solve():
    code = """
        import signal, threading, time
        from randommachines._svm.solvers import auto, smo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = rm.sim_reg2(3000, seed=1)
        rm.randomMachines("y ~ .", table, B=1)

        def solve_without_limit(_, *arguments):
            print("solving", flush=True)
            smo.try_solve(*arguments, budget=1e13)

        auto.AutoSolver.try_solve = solve_without_limit
        try:
            rm.randomMachines("y ~ .", table, kernels="polydot", cost=1e4, n_jobs=1)
        except KeyboardInterrupt:
            time.sleep(2)
            print([thread for thread in threading.enumerate() if "work" in thread.name])
    """
    with subprocess.Popen(build_python_command(code), stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "solving\n"
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=20)[0] == "[]\n"


def test_readme_example_does_not_compile_smo():
    code = """
        import runpy
        from randommachines._svm import loops
        runpy.run_module("randommachines", run_name="__main__")
        functions = [value for value in vars(loops).values() if hasattr(value, "dispatcher")]
        assert functions
        print(sum(len(function.dispatcher.signatures) for function in functions))
    """
    assert run_python(code).stdout.endswith("\n0\n")


@pytest.mark.skipif(sys.platform != "linux", reason="assumes Linux's user cache directory")
def test_fit_without_a_writable_cache_compiles_and_reports_it(tmp_path):
    package = tmp_path / "randommachines"
    shutil.copytree(Path(rm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in place of the directory stops even root from writing.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    environment = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": os.devnull, "HOME": os.devnull}
    code = 'rm.randomMachines("y ~ .", rm.sim_class(400), B=1, progress=True)'
    result = run_python(code, cwd=tmp_path, env=os.environ | environment)
    assert "Compiling" in result.stderr
    assert not list(tmp_path.rglob("*.nbi"))
