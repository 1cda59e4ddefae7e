"""libsvm's SMO solver, called on numpy memory."""

import ctypes
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from libsvm.svm import (
    PRINT_STRING_FUN,
    kernel_names,
    libsvm,
    svm_forms,
    svm_node,
    svm_parameter,
    svm_problem,
)

from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import BLOCK_ENTRIES, Kernel
from randommachines._svm.problems import Problems, Solutions, estimate_rounding_errors
from randommachines._svm.solvers.base import ProblemSize, Solver
from randommachines._utils.arrays import Floats, Ints, make_batches
from randommachines._utils.runtime import raise_if_cancelled

_CACHE_MEGABYTES = 400
# The largest KKT violation that is attributed to float32 rounding.
_MAX_ROUNDING_ERROR = 0.1
# libsvm has no per-row cost, so a row is repeated: this many times for a weight of 1.
_REPEATS_PER_WEIGHT = 4


class LibsvmSolver(Solver):
    def try_solve(self, matrix: KernelMatrix, problems: Problems, solutions: Solutions) -> None:
        try_solve(matrix, problems, solutions, np.float32)

    def estimate_peak_bytes(self, size: ProblemSize) -> float:
        """Add the kernel matrix and libsvm's float32 cache for a sample with repeated rows."""
        return 16 * size.n_rows**2 + min(10 * size.n_rows**2, _CACHE_MEGABYTES * 2**20)


def try_solve(
    matrix: KernelMatrix, problems: Problems, solutions: Solutions, dtype: DTypeLike
) -> None:
    diagonal = np.abs(matrix.kernel.compute_diagonal(matrix.points))
    if not diagonal.max() < np.finfo(np.float32).max / 4:
        return
    problems = _round_counts(problems)
    for block in solutions.find_unsolved_blocks():
        entries = problems.get_block_slice(block)
        indices = problems.point_indices[entries]
        nodes = _build_nodes(matrix.kernel, matrix.points[indices], dtype)
        coefficients = solutions.coefficients[:, entries]
        for variant in range(len(coefficients)):
            raise_if_cancelled()
            solution = _solve_variant(nodes, matrix.kernel, problems, variant, block)
            coefficients[variant], solutions.intercepts[variant, block] = solution
        support = np.flatnonzero(coefficients.any(axis=0))
        expansion = coefficients[:, support] @ nodes["value"][support, 1:-1]
        starts = np.array([0, len(indices)])
        errors = estimate_rounding_errors(coefficients, diagonal[indices], starts)[:, 0]
        verify_block(problems, solutions, block, expansion, np.minimum(errors, _MAX_ROUNDING_ERROR))


def verify_block(
    problems: Problems, solutions: Solutions, block: int, expansion: Floats, atol: Floats | float
) -> None:
    """Check the KKT conditions: libsvm reports neither its iteration limit nor lost precision."""
    entries = problems.get_block_slice(block)
    coefficients = solutions.coefficients[:, entries]
    residuals = problems.select_block(problems.targets, block) - expansion
    if problems.huber_delta:
        residuals -= problems.bounds_and_ridge[2, :, entries] * coefficients
    violations = problems.compute_kkt_violations(coefficients, residuals, block)
    solutions.solved[:, block] = violations <= 2 * problems.tolerances + atol
    solutions.fitted[:, entries] = expansion + solutions.intercepts[:, block, None]


def _round_counts(problems: Problems) -> Problems:
    """Round the cumulative counts, so that no range of entries is off by more than one repeat."""
    counts = problems.counts
    if problems.huber_delta or (counts == counts.round()).all():
        return problems
    repeats = np.diff(np.round(np.cumsum(_REPEATS_PER_WEIGHT * counts, axis=1)), prepend=0)
    return replace(problems, counts=repeats, unit_costs=problems.unit_costs / _REPEATS_PER_WEIGHT)


def _build_nodes(kernel: Kernel, points: Floats, dtype: DTypeLike) -> NDArray[Any]:
    """Build a precomputed kernel. Each row is a 1-based index, the values and a terminator."""
    n_rows = len(points)
    nodes = np.empty((n_rows, n_rows + 2), svm_node)
    nodes["index"] = np.append(np.arange(n_rows + 1), -1).astype(np.intc)
    nodes["value"][:, 0] = np.arange(1, n_rows + 1)
    evaluate = kernel.bind_points(points, dtype)
    for batch in make_batches(n_rows, max(BLOCK_ENTRIES // n_rows, 64)):
        raise_if_cancelled()
        nodes["value"][batch, 1:-1] = evaluate(points[batch])
    return nodes


def _solve_variant(
    nodes: NDArray[Any], kernel: Kernel, problems: Problems, variant: int, block: int
) -> tuple[Floats, float]:
    """Return one problem's coefficients and intercept."""
    entries = problems.get_block_slice(block)
    indices = np.arange(len(nodes))
    targets = problems.select_block(problems.targets, block)[variant]
    order: Ints
    if problems.huber_delta:
        # A squared loss is a ridge on the diagonal, with bounds that are rarely active.
        lower, upper, ridge = problems.bounds_and_ridge[:, variant, entries]
        nodes = nodes.copy()
        nodes["value"][indices, indices + 1] += ridge
        order = np.flatnonzero(ridge)
        costs = [max(upper.max(), -lower.min())] * 2
    else:
        order = indices.repeat(problems.counts[variant, entries].astype(np.intp))
        order = problems.orders[variant] if problems.orders else order
        unit_costs = problems.select_block(problems.unit_costs, block)[variant]
        costs = [unit_costs[targets.argmin()], unit_costs[targets.argmax()]]

    if not len(order) or (not problems.is_regression and np.ptp(targets[order]) == 0):
        # libsvm cannot train on a leaf with no rows, or with one class.
        return np.zeros(len(indices)), targets[order[0]] if len(order) else 0.0

    # The constructor would parse a command line and reset the global print function.
    parameter = svm_parameter.__new__(svm_parameter)
    parameter.kernel_type = kernel_names.PRECOMPUTED
    parameter.cache_size = _CACHE_MEGABYTES
    parameter.eps = problems.tolerances[variant]
    # Shrinking reorders libsvm's cache, which saves time only in long solves.
    parameter.shrinking = bool(not kernel.is_stationary or max(costs) > 4)
    if problems.is_regression:
        parameter.svm_type = svm_forms.EPSILON_SVR
        parameter.C = costs[0]
        parameter.p = problems.epsilon
    else:
        parameter.svm_type = svm_forms.C_SVC
        parameter.C = 1.0
        parameter.nr_weight = 2
        parameter.weight_label = (ctypes.c_int * 2)(-1, 1)
        parameter.weight = (ctypes.c_double * 2)(*costs)
    addresses = nodes.ctypes.data + order * nodes.strides[0]
    support, values, intercept = _run_svm_train(addresses, targets[order], parameter)
    return np.asarray(np.bincount(order[support], values, len(indices)), float), intercept


def _run_svm_train(addresses: Ints, targets: Floats, parameter: Any) -> tuple[Ints, Floats, float]:
    """Return the support vectors' indices, their signed coefficients, and the intercept."""
    problem = svm_problem.__new__(svm_problem)
    problem.l = len(targets)
    problem.y = ctypes.cast(targets.ctypes.data, ctypes.POINTER(ctypes.c_double))
    problem.x = ctypes.cast(addresses.ctypes.data, ctypes.POINTER(ctypes.POINTER(svm_node)))
    # A Python callback would suppress Ctrl-C. This C function only reads one int of the message.
    discard_message = ctypes.cast(libsvm.svm_get_svm_type, PRINT_STRING_FUN)
    libsvm.svm_set_print_string_function(discard_message)
    pointer = libsvm.svm_train(problem, parameter)
    try:
        model = pointer.contents
        support = np.frombuffer(ctypes.string_at(model.sv_indices, 4 * model.l), np.intc) - 1
        values = np.frombuffer(ctypes.string_at(model.sv_coef[0], 8 * model.l))
        return support, values, -model.rho[0]
    finally:
        libsvm.svm_free_and_destroy_model(ctypes.byref(pointer))
