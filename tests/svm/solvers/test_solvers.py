from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.svm import SVR, LinearSVC

import randommachines as rm
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import MAX_HUBER_DELTA
from randommachines._svm.solvers import interior_point, libsvm, smo
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table
from tests.svm.solvers.helpers import (
    KERNELS,
    LINEAR,
    compute_objective,
    list_sample_indices,
    make_problem,
    record_calls,
    run_interior_point,
    run_libsvm,
    run_smo,
    sum_bounds,
)

SOLVERS = [run_libsvm, run_interior_point, run_smo]


def solve_dual_with_slsqp(gram, problem):
    """Solve the textbook dual, with a variable for every repeat. Return f - b and the optimum."""
    indices = list_sample_indices(problem)
    y = problem.targets[indices]
    if problem.is_regression:
        signs = np.hstack([np.eye(len(y)), -np.eye(len(y))])
        linear = problem.epsilon - y @ signs
        upper_bounds = np.tile(problem.unit_costs[indices], 2)
    else:
        signs = np.diag(y)
        linear = -np.ones(len(y))
        upper_bounds = problem.unit_costs[indices]
    quadratic = signs.T @ gram[np.ix_(indices, indices)] @ signs
    equality = signs.sum(axis=0)
    result = minimize(
        lambda a: (a @ quadratic @ a / 2 + linear @ a, quadratic @ a + linear),
        np.zeros(len(linear)),
        jac=True,
        bounds=[(0, upper) for upper in upper_bounds],
        constraints={"type": "eq", "fun": lambda a: equality @ a, "jac": lambda a: equality},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 2000},
    )
    return gram[:, indices] @ signs @ result.x, -result.fun


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("solver", SOLVERS)
def test_solver_agrees_with_slsqp(kernel, regression, solver):
    x = np.random.default_rng(1).normal(size=(30, 3))
    problem = make_problem(x, 1, regression=regression)
    gram = kernel.compute_matrix(x, x)
    solution = solver(KernelMatrix(kernel, x), problem)
    assert solution.solved.all()
    expansion, optimum = solve_dual_with_slsqp(gram, problem)
    assert_allclose(solution.fitted[0] - solution.intercepts[0, 0], expansion, atol=5e-3)
    assert compute_objective(gram, problem, solution) == pytest.approx(optimum, rel=2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_squared_hinge_loss_agrees_with_liblinear(solver):
    x = np.random.default_rng(1).normal(size=(50, 3))
    problem = replace(make_problem(x, 1, regression=False), huber_delta=MAX_HUBER_DELTA)
    indices = list_sample_indices(problem)
    # A large `intercept_scaling` removes liblinear's penalty on the intercept.
    svc = LinearSVC(class_weight={-1: 1, 1: 2}, intercept_scaling=1e3, tol=1e-10, dual=False)
    expected = svc.fit(x[indices], problem.targets[indices]).decision_function(x)
    assert_allclose(solver(KernelMatrix(LINEAR, x), problem).fitted[0], expected, atol=5e-3)


@pytest.mark.parametrize("solver", [run_interior_point, run_smo])
@pytest.mark.parametrize("delta", [0.05, 0.3, MAX_HUBER_DELTA])
def test_weighted_huber_loss_agrees_with_nelder_mead(solver, delta):
    x = np.random.default_rng(1).normal(size=(50, 3))
    problem = make_problem(x, 1, regression=True)
    problem = replace(problem, counts=problem.counts * np.exp(x[:, 1]), huber_delta=delta)

    def compute_primal(weights):
        slacks = np.maximum(np.abs(problem.targets - x @ weights[1:] - weights[0]) - 0.1, 0)
        losses = np.where(slacks < delta, slacks**2, delta * (2 * slacks - delta))
        return weights[1:] @ weights[1:] / 2 + problem.counts[0] @ losses

    initial = minimize(compute_primal, np.zeros(4)).x
    options = {"xatol": 1e-8, "fatol": 1e-10, "maxiter": 5000}
    weights = minimize(compute_primal, initial, method="Nelder-Mead", options=options).x
    solution = solver(KernelMatrix(LINEAR, x), problem)
    assert_allclose(solution.fitted[0], x @ weights[1:] + weights[0], atol=5e-3)


@pytest.mark.parametrize("solver", [run_interior_point, run_smo])
def test_fractional_counts_agree_with_sklearn_sample_weight(solver):
    x = np.random.default_rng(1).normal(size=(50, 3))
    problem = replace(make_problem(x, 1, regression=True), counts=np.exp(x[None, :, 1]))
    expected = SVR(kernel="linear", tol=1e-8).fit(x, problem.targets, problem.counts[0]).predict(x)
    assert_allclose(solver(KernelMatrix(LINEAR, x), problem).fitted[0], expected, atol=5e-3)


@given(
    st.integers(0, 999),
    st.integers(1, 2),
    st.booleans(),
    st.sampled_from([0.01, 1.0, 10.0]),
    st.sampled_from(["normal", "separable", "collinear", "unequal scales"]),
)
def test_interior_point_agrees_with_libsvm(seed, degree, regression, cost, design):
    x = np.random.default_rng(seed).normal(size=(60, 4))
    if design == "collinear":
        x[:, 1] = x[:, 0]
        x[:, 2] = x[:, 0] + 1e-7 * x[:, 2]
    elif design == "unequal scales":
        x *= [1, 1e-6, 1e-3, 2]
    separable = design == "separable"
    problem = make_problem(x, seed, regression=regression, cost=cost, separable=separable)
    kernel = Kernel("polynomial", 0.5, degree, 1)
    actual = run_interior_point(KernelMatrix(kernel, x), problem)
    expected = run_libsvm(KernelMatrix(kernel, x), problem)
    assert actual.solved.all()
    assert expected.solved.all()
    gram = kernel.compute_matrix(x, x)
    actual_objective = compute_objective(gram, problem, actual)
    expected_objective = compute_objective(gram, problem, expected)
    assert actual_objective <= expected_objective * (1 + 1e-5)
    # libsvm leaves each row up to its tolerance from the optimum.
    assert expected_objective - actual_objective <= 1e-3 * sum_bounds(problem)
    indices = list_sample_indices(problem)
    assert_allclose(actual.fitted[0, indices], expected.fitted[0, indices], rtol=0.02, atol=0.02)


def test_intercept_is_the_midpoint_of_the_optimal_interval():
    x = np.array([[-1.0], [-2.0], [1.0], [5.0]])
    problem = make_problem(x, 0, regression=False, separable=True)
    problem = replace(problem, counts=np.ones((1, 4)), unit_costs=np.full(4, 0.001))
    # Every row is at its bound, so w = 0.009 and b may lie in [-1 + 2w, 1 - 5w].
    solution = run_interior_point(KernelMatrix(LINEAR, x), problem)
    assert solution.intercepts[0] == pytest.approx([-1.5 * 0.009], abs=1e-5)


@pytest.mark.parametrize(
    ("module", "kernel", "n_rows"),
    [(libsvm, "rbfdot", 80), (interior_point, "polydot", 80), (smo, "vanilladot", 400)],
)
def test_failed_solver_falls_back_to_another(module, kernel, n_rows, monkeypatch):
    table = make_mixed_table(n_rows)
    expected = fit_predict(table, kernels=kernel, beta=0)
    calls = record_calls(module, monkeypatch, fail=True)
    actual = fit_predict(table, kernels=kernel, beta=0)
    assert_allclose(actual, expected, atol=0.02 * table["y"].std())
    assert len(calls) == 6  # one to score the kernel, and five members


def test_only_compat_accepts_an_unconverged_svm(monkeypatch):
    record_calls(libsvm, monkeypatch, fail=True)
    with expect_error("did not converge", RuntimeError):
        fit_model(make_mixed_table(), solver="libsvm")
    with pytest.warns(rm.RandomMachinesWarning, match="9 of the SVMs did not converge"):
        fit_model(make_mixed_table(), compat="0.1.1")
    record_calls(interior_point, monkeypatch, fail=True)
    with expect_error("did not converge", RuntimeError):
        fit_model(make_mixed_table())


def test_libsvm_iteration_limit_is_detected():
    x = np.random.default_rng(0).normal(size=(14, 2)) * [1, 3000]
    problem = make_problem(x, 0, regression=True, cost=1000.0)
    assert not run_libsvm(KernelMatrix(LINEAR, x), problem).solved.all()
    assert run_interior_point(KernelMatrix(LINEAR, x), problem).solved.all()


def test_float32_overflow_is_detected():
    with expect_error("did not converge", RuntimeError):
        fit_model(make_mixed_table(), kernels="polydot", poly_scale=1e25, solver="libsvm")


def test_interior_point_iteration_limit_is_detected(monkeypatch):
    x = np.random.default_rng(0).normal(size=(60, 3))
    monkeypatch.setattr(interior_point, "_MAX_ITERATIONS", 3)
    problem = make_problem(x, 0, regression=False)
    assert not run_interior_point(KernelMatrix(LINEAR, x), problem).solved.all()
