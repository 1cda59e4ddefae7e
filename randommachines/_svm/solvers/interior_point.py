"""A primal-dual interior-point solver for SVMs with few explicit features.

It follows Ferris and Munson (2002). An iteration solves one linear system of the features' size,
so it is insensitive to the ill-conditioning that stalls SMO.
"""

import numpy as np
lazy import scipy

from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.problems import Problems, Solutions
from randommachines._svm.solvers.base import ProblemSize
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines._utils.runtime import raise_if_cancelled
lazy from randommachines._svm.solvers.central_path import (
    BLAS_INTEGERS,
    DUAL,
    MULTIPLIER,
    RESIDUAL,
    SLACK,
    WEIGHT,
    follow_central_path,
)

_TYPICAL_ITERATIONS = 18
_MAX_ITERATIONS = 100
# Duality gaps, relative to the objective: where to stop, and what still counts as solved. They
# are in units of the squared tolerance, because the error in w grows as the gap's square root.
_TARGET_GAP = 0.1
_ACCEPTED_GAP = 10
# Rows are added to the normal matrix in batches of this many.
_BATCH_ROWS = 512
# With more multiplications than this in the normal matrix, float32 saves time.
_MIN_FLOAT32_PRODUCTS = 2e6
# Multiplications between two checks for cancellation.
_MAX_PRODUCTS_PER_CALL = 5e9
# Above this many rows, factorizing a full kernel matrix in every iteration takes minutes.
_MAX_FACTORIZED_ROWS = 5000


def try_solve(matrix: KernelMatrix, problems: Problems, solutions: Solutions) -> None:
    for block in solutions.find_unsolved_blocks():
        size = ProblemSize.from_block(matrix, problems, block)
        indices = problems.point_indices[problems.get_block_slice(block)]
        if matrix.feature_map and _uses_explicit_features(size):
            features = matrix.feature_map.compute_features(indices)
            solutions.weights.update(_solve_block(features, problems, solutions, block))
        elif supports_size(size):
            gram = matrix.kernel.compute_matrix(matrix.points[indices], matrix.points[indices])
            _solve_from_gram(gram, problems, solutions, block)


def supports_size(size: ProblemSize) -> bool:
    return _uses_explicit_features(size) or size.n_rows <= _MAX_FACTORIZED_ROWS


def estimate_work(size: ProblemSize, n_rows: Ints) -> Floats:
    """Estimate the work, in the unit of `loops`, of a problem like `size` for each of `n_rows`."""
    rank = size.rank if _uses_explicit_features(size) else n_rows.astype(float)
    matrix_work = n_rows * rank**2 / 70 + rank**3 / 60
    vector_work = n_rows * (rank + 30 * (1 + size.is_regression))
    return np.asarray(_TYPICAL_ITERATIONS * (matrix_work + vector_work + 1e4))


def estimate_peak_bytes(size: ProblemSize) -> float:
    rank = size.rank if _uses_explicit_features(size) else size.n_rows
    return 8 * (size.n_rows * (4 * rank + 120) + 6 * rank**2)


def _uses_explicit_features(size: ProblemSize) -> bool:
    return size.rank <= max(1.5 * size.n_rows, 500)


def _solve_from_gram(gram: Floats, problems: Problems, solutions: Solutions, block: int) -> None:
    """Use the pivoted Cholesky factor of the kernel matrix `gram` as explicit features."""
    if not np.isfinite(gram).all():
        return
    # A unit diagonal keeps one huge row from determining the numerical rank.
    norms = np.sqrt(np.maximum(np.abs(gram.diagonal()), 1e-300))
    factor, pivots, rank, info = scipy.linalg.lapack.dpstrf(gram / norms / norms[:, None])
    if info < 0:  # a positive `info` only reports rank deficiency
        return
    features = np.triu(factor)[: max(rank, 1), np.argsort(pivots)] * norms
    was_unsolved = ~solutions.solved[:, block]
    _solve_block(features, problems, solutions, block)
    # Predictions will come from the coefficients, so those must reproduce the fit.
    entries = problems.get_block_slice(block)
    fitted = solutions.coefficients[:, entries] @ gram + solutions.intercepts[:, block, None]
    agrees = np.isclose(fitted, solutions.fitted[:, entries], rtol=1e-2, atol=1e-2).all(axis=1)
    solutions.solved[was_unsolved & ~agrees, block] = False


def _solve_block(
    features: Floats, problems: Problems, solutions: Solutions, block: int
) -> dict[tuple[int, int], Floats]:
    """Solve for the kernel `features.T @ features`, and return w for each solved problem."""
    variants = np.flatnonzero(~solutions.solved[:, block])
    entries = problems.get_block_slice(block)
    n_rows = features.shape[1]
    delta = float(problems.huber_delta)
    # The terms that penalize a value below the target, and then those for one above it.
    lower, upper, _ = problems.bounds_and_ridge[:, variants, entries]
    bounds = np.hstack([upper, -lower])
    signs = np.repeat([1.0, -1.0], n_rows)
    targets = problems.select_block(problems.targets, block)[variants]
    margins = np.hstack([targets - problems.epsilon, targets + problems.epsilon])
    tolerances = problems.tolerances[variants]
    min_cost = float(problems.select_block(problems.unit_costs, block).min())
    # Keeps relative gaps meaningful where the optimum is 0, with all rows inside the tube.
    floor = 1e-3 * min(min_cost, 1.0)

    workspace = _Workspace(features, delta, floor)
    weights = np.empty((len(variants), len(features) + 1))
    fractions = np.zeros(bounds.shape)
    for index, tolerance in enumerate(tolerances.tolist()):
        terms = np.flatnonzero(bounds[index])
        inputs = np.array([bounds[index], signs, margins[index]])[:, terms]
        weights[index], fractions[index, terms] = workspace.solve(terms % n_rows, inputs, tolerance)
    intercepts: Floats = weights[:, -1]
    weights = weights[:, :-1]
    duals = bounds * fractions
    coefficients = duals[:, :n_rows] + duals[:, n_rows:]
    expansion = weights @ features
    breakpoints = margins - np.tile(expansion, 2)
    if not delta:
        intercepts = _optimize_intercepts(breakpoints, bounds, atol=1e-6 * min_cost)

    # Any feasible dual point bounds the optimum from below, even after a LAPACK failure.
    losses = np.maximum(signs * (breakpoints - intercepts[:, None]), 0)
    if delta:
        quadratic_part = np.minimum(losses, delta)
        losses += quadratic_part * (quadratic_part / (2 * delta) - 1)
    primal = np.vecdot(weights, weights) / 2 + np.vecdot(bounds, losses)
    dual = np.vecdot(duals, margins - intercepts[:, None] - delta * fractions / 2)
    dual -= np.square(coefficients @ features.T).sum(axis=1) / 2
    solved: Mask = np.abs(primal - dual) <= _ACCEPTED_GAP * tolerances**2 * (np.abs(primal) + floor)

    solutions.coefficients[variants, entries] = coefficients
    solutions.fitted[variants, entries] = expansion + intercepts[:, None]
    solutions.intercepts[variants, block] = intercepts
    solutions.solved[variants, block] = solved
    return {(int(k), block): w for k, w in zip(variants[solved], weights[solved], strict=True)}


def _optimize_intercepts(breakpoints: Floats, bounds: Floats, atol: float) -> Floats:
    """Return the best b given w: as in libsvm, the midpoint of where the slope is within `atol`."""
    n_rows = breakpoints.shape[1] // 2
    order = np.where(bounds > 0, breakpoints, np.inf).argsort(axis=1)
    variants = np.arange(len(breakpoints))[:, None]
    slopes = bounds[variants, order].cumsum(axis=1) - bounds[:, :n_rows].sum(axis=1, keepdims=True)
    ends = np.column_stack([(slopes < -atol).sum(axis=1), (slopes < atol).sum(axis=1)])
    ends = np.minimum(ends, np.count_nonzero(bounds, axis=1, keepdims=True) - 1)
    return np.asarray(breakpoints[variants, order[variants, ends]].sum(axis=1) / 2)


class _Workspace:
    """The memory of the compiled iterations, shared by all problems on one set of features."""

    def __init__(self, features: Floats, huber_delta: float, objective_floor: float) -> None:
        rank = len(features) + 1
        self._design = np.ones((features.shape[1], rank))
        self._design[:, :-1] = features.T
        norms = np.vecdot(self._design, self._design)
        self._ridge = huber_delta
        self._floor = objective_floor
        n_products = self._design.size * rank
        self._n_iterations = int(min(max(_MAX_PRODUCTS_PER_CALL / n_products, 1), _MAX_ITERATIONS))
        rank32 = rank if n_products > _MIN_FLOAT32_PRODUCTS and norms.max() < 1e30 else 0
        buffers64 = np.empty((_BATCH_ROWS, rank)), np.empty((rank, rank))
        buffers32 = [np.empty((n_rows, rank32), np.float32) for n_rows in (_BATCH_ROWS, rank32)]
        blas = BLAS_INTEGERS.copy(), np.array([1.0, 0.0]), np.ones(1, np.float32)
        self._arrays = self._design, norms, (*buffers64, buffers32[0], buffers32[1]), blas

    def solve(self, row_indices: Ints, inputs: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Return (w, b) and the terms' duals. `inputs` has their bounds, signs and margins."""
        bounds, signs, margins = inputs
        terms = np.empty((7, len(row_indices)))
        terms[:3] = inputs
        terms[DUAL] = signs / 2
        terms[RESIDUAL] -= self._ridge / 2 * signs
        box = np.empty((5, 2, len(row_indices)))
        box[SLACK] = 0.5
        box[MULTIPLIER] = np.maximum([-margins, margins], 0) + 1
        box[WEIGHT] = bounds
        primal = np.zeros((2, self._design.shape[1]))
        state = terms, box.reshape(5, -1), primal, np.empty(len(self._design))
        constants = self._ridge, _TARGET_GAP * tolerance**2, self._floor
        infeasibility = 1.0
        for _ in range(0, _MAX_ITERATIONS, self._n_iterations):
            raise_if_cancelled()
            infeasibility = follow_central_path(
                self._arrays, row_indices, state, *constants, infeasibility, self._n_iterations
            )
            if not infeasibility >= 0:
                break
        return primal[0], terms[DUAL]
