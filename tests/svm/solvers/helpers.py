"""Single test problems, and functions that run each solver without a fallback."""

import numpy as np

from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import TOLERANCE, Problems, Solutions
from randommachines._svm.solvers import interior_point, smo
from randommachines._svm.solvers.libsvm import LibsvmSolver

LINEAR = Kernel("polynomial")
KERNELS = [
    LINEAR, Kernel("polynomial", 0.5, 2, 1), Kernel("gaussian", 0.5),
    Kernel("laplace", 0.5), Kernel("rational", 0.5, 2), Kernel("rational", 1, 1),
]  # fmt: skip


def make_problem(x, seed, *, regression, cost=1.0, separable=False):
    rng = np.random.default_rng(seed)
    y = x[:, 0] / x[:, 0].std() + (0 if separable else rng.normal(size=len(x)))
    y = y if regression else np.where(y > np.median(y), 1.0, -1.0)
    sample = np.r_[y.argmin(), y.argmax(), rng.integers(len(x), size=len(x))]
    return Problems(
        point_indices=np.arange(len(x)),
        block_starts=np.array([0, len(x)]),
        targets=y,
        sides=np.zeros(len(x)) if regression else y,
        counts=np.bincount(sample, minlength=len(x))[None].astype(float),
        unit_costs=cost * np.where((y > 0) & (not regression), 2.0, 1.0),
        tolerances=np.array([TOLERANCE]),
        epsilon=0.1 if regression else 0.0,
    )


def list_sample_indices(problem):
    return problem.point_indices.repeat(problem.counts[0].astype(int))


def sum_bounds(problem):
    return np.abs(problem.bounds_and_ridge[:2]).sum()


def compute_objective(gram, problem, solution):
    errors = problem.targets - solution.fitted[0]
    slacks = np.abs(errors) - problem.epsilon if problem.is_regression else problem.sides * errors
    coefficients = solution.coefficients[0]
    costs = problem.counts[0] * problem.unit_costs
    return coefficients @ gram @ coefficients / 2 + costs @ np.maximum(slacks, 0)


def run_solver(try_solve, matrix, problem, *arguments):
    solutions = Solutions.allocate_for(problem)
    try_solve(matrix, problem, solutions, *arguments)
    return solutions


def run_libsvm(matrix, problem):
    return run_solver(LibsvmSolver().try_solve, matrix, problem)


def run_smo(matrix, problem, budget=1e11):
    return run_solver(smo.try_solve, matrix, problem, budget)


def run_interior_point(matrix, problem):
    return run_solver(interior_point.try_solve, matrix, problem)


def record_calls(module, monkeypatch, *, fail=False):
    """Return a list that grows with each `module.try_solve`, which `fail` marks as unsolved."""
    try_solve = module.try_solve
    calls = []

    def record_call(matrix, problems, solutions, *arguments):
        calls.append(module)
        try_solve(matrix, problems, solutions, *arguments)
        if fail:
            solutions.solved[:] = False

    monkeypatch.setattr(module, "try_solve", record_call)
    return calls
