"""The compiled iterations of the interior-point solver: Mehrotra's predictor-corrector method.

A term is one side of one row's loss. Its dual variable is a signed fraction of its bound, with a
slack and a multiplier for each of its two box constraints. Importing this module imports numba.
"""

from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol

from randommachines._svm.loops import Array
from randommachines._svm.solvers.blas import find_address
from randommachines._utils.compiling import compile_cached, compile_helper, compile_reduction

# The rows of `terms`. The caller sets the first four.
BOUND, SIGN, RESIDUAL, DUAL, SCALING, RHS, DUAL_CHANGE = range(7)
# The rows of `box`, each of which has the lower constraints and then the upper ones.
SLACK, MULTIPLIER, CORRECTION, SLACK_CHANGE, WEIGHT = range(5)
# The arguments that BLAS takes by address: three flags, 1, two sizes and LAPACK's `info`.
BLAS_INTEGERS = np.array([ord("L"), ord("N"), ord("T"), 1, 0, 0, 0], np.int32)
# numpy integers, because numba compiles a helper again for each Python constant passed to it.
_LOWER, _NO_TRANSPOSE, _TRANSPOSE, _ONE, _RANK, _COUNT, _INFO = np.arange(7)
# The index of 0 in the BLAS scalars (1, 0).
_ZERO = np.int64(1)
# Bounds on a row's contribution to the normal matrix, where the penalty's is 1. Only large ones
# need float64, and tiny ones are skipped. That only perturbs the path: the final gap is exact.
_FLOAT32_MAX = 1e3
_FLOAT32_MIN = 1e-2


def _declare_routine(library: str, name: str, n_arguments: int) -> Any:
    """Register a routine by symbol name, so that compiled code that calls it can be cached."""
    symbol = f"randommachines_{name}"
    add_symbol(symbol, find_address(library, name))
    return numba.types.ExternalFunction(symbol, numba.void(*[numba.uintp] * n_arguments))


dgemv = _declare_routine("blas", "dgemv", 11)
dsyrk = _declare_routine("blas", "dsyrk", 10)
ssyrk = _declare_routine("blas", "ssyrk", 10)
dpotrf = _declare_routine("lapack", "dpotrf", 5)
dpotrs = _declare_routine("lapack", "dpotrs", 8)


@compile_helper
def _get_address(array: Array, index: Any) -> Any:
    return array[index:].ctypes.data


@compile_helper
def _multiply_vector(design: Array, transpose: Any, vector: Array, out: Array, blas: Any) -> None:
    """Compute `design @ vector` for `_TRANSPOSE`, else `vector @ design`: BLAS is column-major."""
    integers, scalars, _ = blas
    integers[_COUNT] = len(design)
    rank = _get_address(integers, _RANK)
    stride = _get_address(integers, _ONE)
    dgemv(
        _get_address(integers, transpose), rank, _get_address(integers, _COUNT),
        scalars.ctypes.data, design.ctypes.data, rank, vector.ctypes.data, stride,
        _get_address(scalars, _ZERO), out.ctypes.data, stride,
    )  # fmt: skip


@compile_helper
def _sum_outer_products(
    design: Array, weights: Array, norms: Array, low: float, high: float, buffers: Any, blas: Any
) -> None:
    """Sum the weighted outer products of the rows whose contribution is in (`low`, `high`]."""
    batch, total, one = buffers
    integers = blas[0]
    rank = _get_address(integers, _RANK)
    arguments = (
        _get_address(integers, _LOWER), _get_address(integers, _NO_TRANSPOSE), rank,
        _get_address(integers, _COUNT), one, batch.ctypes.data, rank, one, total.ctypes.data, rank,
    )  # fmt: skip
    flat = total.reshape(total.size)
    for k in range(len(flat)):
        flat[k] = 0
    n_batched = 0
    for row in range(len(design)):
        if low < weights[row] * norms[row] <= high:
            root = np.sqrt(weights[row])
            source = design[row]
            copy = batch[n_batched]
            for k in range(len(source)):
                copy[k] = root * source[k]
            n_batched += 1
        if n_batched == len(batch) or row == len(design) - 1:
            integers[_COUNT] = n_batched
            if batch.itemsize == 8:
                dsyrk(*arguments)
            else:
                ssyrk(*arguments)
            n_batched = 0


@compile_helper
def _factorize_system(design: Array, weights: Array, norms: Array, buffers: Any, blas: Any) -> bool:
    """Form the normal matrix and its Cholesky factor, and return whether LAPACK succeeded."""
    integers, scalars64, scalars32 = blas
    batch64, normal, batch32, normal32 = buffers
    rank = len(normal)
    low = _FLOAT32_MAX if len(normal32) else 0.0
    buffers64 = batch64, normal, scalars64.ctypes.data
    _sum_outer_products(design, weights, norms, low, np.inf, buffers64, blas)
    if len(normal32):
        buffers32 = batch32, normal32, scalars32.ctypes.data
        _sum_outer_products(design, weights, norms, _FLOAT32_MIN, _FLOAT32_MAX, buffers32, blas)
        for i in range(rank):
            for j in range(i, rank):
                normal[i, j] += normal32[i, j]
        # The intercept has no penalty, so no row is negligible for it.
        normal[rank - 1, rank - 1] = 0
        for row in range(len(design)):
            normal[rank - 1, rank - 1] += weights[row]
    for i in range(rank):
        # Collinear features would otherwise round to a negative pivot.
        normal[i, i] = normal[i, i] * (1 + 1e-14) + (i < rank - 1)
    size = _get_address(integers, _RANK)
    info = _get_address(integers, _INFO)
    dpotrf(_get_address(integers, _LOWER), size, normal.ctypes.data, size, info)
    return bool(integers[_INFO] == 0)


@compile_reduction
def _compute_gap(weight: Array, slack: Array, multiplier: Array) -> float:
    total = 0.0
    for t in range(len(weight)):
        total += weight[t] * slack[t] * multiplier[t]
    return total


@compile_reduction
def _compute_objective(weights: Array, terms: Array, ridge: float) -> float:
    total = 0.0
    for k in range(len(weights) - 1):
        total += weights[k] * weights[k] / 2
    for t in range(terms.shape[1]):
        hinge = max(terms[SIGN, t] * terms[RESIDUAL, t], 0.0)
        total += terms[BOUND, t] * (hinge + ridge * terms[DUAL, t] * terms[DUAL, t] / 2)
    return total


@compile_helper
def _find_max_step(box: Array) -> float:
    """Return the longest step that keeps slacks and multipliers positive. Changes are relative."""
    max_decrease = 1.0
    for t in range(box.shape[1]):
        change = box[SLACK_CHANGE, t]
        max_decrease = max(max_decrease, max(-change, 1 + change - box[CORRECTION, t]))
    return 1 / max_decrease


@compile_helper
def _solve_direction(design: Array, row_indices: Array, state: Any, factor: Any, blas: Any) -> bool:
    """Write the Newton direction to `state`, and return whether LAPACK succeeded."""
    terms, box, primal, by_row = state
    n_terms = len(row_indices)
    for row in range(len(by_row)):
        by_row[row] = 0
    for t in range(n_terms):
        correction = box[MULTIPLIER, t] * box[CORRECTION, t]
        correction -= box[MULTIPLIER, n_terms + t] * box[CORRECTION, n_terms + t]
        terms[RHS, t] = terms[RESIDUAL, t] + correction
        dual = terms[DUAL, t] + terms[SCALING, t] * terms[RHS, t]
        by_row[row_indices[t]] += terms[BOUND, t] * dual
    change = primal[1]
    _multiply_vector(design, _NO_TRANSPOSE, by_row, change, blas)
    for k in range(len(change) - 1):
        change[k] -= primal[0, k]
    integers = blas[0]
    rank = _get_address(integers, _RANK)
    dpotrs(
        _get_address(integers, _LOWER), rank, _get_address(integers, _ONE), factor.ctypes.data,
        rank, change.ctypes.data, rank, _get_address(integers, _INFO),
    )  # fmt: skip
    _multiply_vector(design, _TRANSPOSE, change, by_row, blas)
    for t in range(n_terms):
        dual_change = terms[SCALING, t] * (terms[RHS, t] - by_row[row_indices[t]])
        terms[DUAL_CHANGE, t] = dual_change
        box[SLACK_CHANGE, t] = dual_change / box[SLACK, t]
        box[SLACK_CHANGE, n_terms + t] = -dual_change / box[SLACK, n_terms + t]
    return bool(integers[_INFO] == 0)


@compile_helper
def _set_corrections(box: Array, gap: float, total_bound: float) -> None:
    """Set the corrector's second-order and centering terms from the predictor's step."""
    step = _find_max_step(box)
    curvature = 0.0
    for t in range(box.shape[1]):
        second_order = box[SLACK_CHANGE, t] * (1 + box[SLACK_CHANGE, t])
        box[CORRECTION, t] = second_order
        curvature -= box[WEIGHT, t] * box[SLACK, t] * box[MULTIPLIER, t] * second_order
    gap_ratio = 1 - step + step * step * curvature / gap
    barrier = gap_ratio * gap_ratio * gap_ratio * gap / total_bound
    for t in range(box.shape[1]):
        box[CORRECTION, t] += barrier / (box[SLACK, t] * box[MULTIPLIER, t])


@compile_cached
def follow_central_path(
    workspace: tuple[Array, Array, tuple[Array, Array, Array, Array], tuple[Array, Array, Array]],
    row_indices: Array,
    state: tuple[Array, Array, Array, Array],
    ridge: float,
    rtol: float,
    floor: float,
    infeasibility: float,
    max_iterations: int,
) -> float:
    """Update (w, b) in `primal[0]`, and return the remaining fraction of the initial infeasibility.

    Return -1 if the gap is at most `rtol` * (objective + `floor`), or if LAPACK fails.
    `design` has shape (n_rows, n_features + 1), and its last column is 1.
    """
    design, norms, buffers, blas = workspace
    terms, box, primal, by_row = state
    n_terms = len(row_indices)
    blas[0][_RANK] = design.shape[1]
    total_bound = 0.0
    for t in range(n_terms):
        total_bound += 2 * terms[BOUND, t]
    for _ in range(max_iterations):
        gap = _compute_gap(box[WEIGHT], box[SLACK], box[MULTIPLIER])
        is_feasible = infeasibility <= min(rtol, 1e-6)
        if is_feasible and gap <= rtol * (_compute_objective(primal[0], terms, ridge) + floor):
            return -1.0
        for row in range(len(by_row)):
            by_row[row] = 0
        for t in range(n_terms):
            curvature = box[MULTIPLIER, t] / box[SLACK, t]
            curvature += box[MULTIPLIER, n_terms + t] / box[SLACK, n_terms + t]
            terms[SCALING, t] = 1 / (curvature + ridge)
            by_row[row_indices[t]] += terms[BOUND, t] * terms[SCALING, t]
            box[CORRECTION, t] = 0
            box[CORRECTION, n_terms + t] = 0
        if not _factorize_system(design, by_row, norms, buffers, blas):
            return -1.0
        for is_corrector in range(2):
            if is_corrector:
                _set_corrections(box, gap, total_bound)
            if not _solve_direction(design, row_indices, state, buffers[1], blas):
                return -1.0

        step = 0.995 * _find_max_step(box)
        infeasibility *= 1 - step
        for k in range(primal.shape[1]):
            primal[0, k] += step * primal[1, k]
        for t in range(n_terms):
            terms[RESIDUAL, t] -= step * (by_row[row_indices[t]] + ridge * terms[DUAL_CHANGE, t])
            terms[DUAL, t] += step * terms[DUAL_CHANGE, t]
        for t in range(2 * n_terms):
            change = box[SLACK_CHANGE, t]
            box[SLACK, t] *= 1 + step * change
            box[MULTIPLIER, t] *= 1 + step * (box[CORRECTION, t] - 1 - change)
    return infeasibility
