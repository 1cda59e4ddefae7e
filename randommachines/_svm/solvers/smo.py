"""SMO on a float32 kernel matrix. One compiled call works through all the problems."""

import numpy as np

from randommachines._svm import loops
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.loops import BETA, BUNDLE_SIZE, RESIDUAL, RIDGE, TILE_SIZE
from randommachines._svm.packing import allocate_source, choose_center, pad_to_float32, round_up
from randommachines._svm.problems import Problems, Solutions, estimate_rounding_errors
from randommachines._svm.solvers.base import ProblemSize
from randommachines._utils.arrays import Floats, Mask
from randommachines._utils.runtime import raise_if_cancelled

# Work between two checks for cancellation, unless the matrix is huge. See `loops` for the unit.
_WORK_PER_CALL = 1e8
_MAX_REFINEMENTS = 8


def try_solve(
    matrix: KernelMatrix, problems: Problems, solutions: Solutions, budget: Floats | float
) -> None:
    """Spend at most `budget` work on each problem. It is a scalar or has shape (n_blocks,)."""
    diagonal = matrix.kernel.compute_diagonal(matrix.points)[problems.point_indices]
    if not np.abs(diagonal).max() < 1e30:
        return
    optimizer = _Optimizer(matrix, problems, diagonal, ~solutions.solved, budget)
    optimizer.solve_paused_problems()
    if not matrix.kernel.is_stationary:
        optimizer.refine_solutions()

    states = optimizer.states
    solved = optimizer.statuses == loops.OPTIMAL
    entry_mask = solved.repeat(problems.block_sizes, axis=1)
    fitted = problems.targets - states[:, RESIDUAL]
    fitted += optimizer.intercepts.repeat(problems.block_sizes, axis=1)
    if problems.huber_delta:
        fitted -= states[:, RIDGE] * states[:, BETA]
    np.copyto(solutions.coefficients, states[:, BETA], where=entry_mask)
    np.copyto(solutions.fitted, fitted, where=entry_mask)
    np.copyto(solutions.intercepts, optimizer.intercepts, where=solved)
    solutions.solved[solved] = True


def estimate_peak_bytes(size: ProblemSize, budget: float) -> float:
    return 4 * (size.n_rows + TILE_SIZE) * sum(_count_cache_rows(size.n_rows, budget))


def _count_cache_rows(n_rows: int, budget: float) -> tuple[int, int]:
    """Return the sizes, in full kernel rows, of the kernel cache and of the shrunk cache."""
    n_cached = round_up(int(min(n_rows, 256 + budget / n_rows)), BUNDLE_SIZE)
    n_active = min(n_cached, n_rows // 2, max(loops.MAX_SHRUNK_ROWS, n_rows // 4))
    return n_cached, n_active * (n_active + TILE_SIZE) // n_rows + 1


class _Optimizer:
    """The state of all problems, from which the compiled loop can resume."""

    def __init__(
        self,
        matrix: KernelMatrix,
        problems: Problems,
        diagonal: Floats,
        unsolved: Mask,
        budget: Floats | float,
    ) -> None:
        self._matrix = matrix
        self._problems = problems
        self._diagonal = diagonal
        self._budgets = np.full(unsolved.shape, budget, float)
        self.statuses = np.where(unsolved, loops.PAUSED, loops.FAILED).astype(np.int64)
        self.intercepts = np.zeros(unsolved.shape)
        self.states = np.zeros((len(unsolved), 6, len(diagonal)))
        self.states[:, RESIDUAL] = problems.targets
        self.states[:, loops.LOWER :] = problems.bounds_and_ridge.transpose(1, 0, 2)
        if problems.initial_coefficients is not None:
            self.states[:, BETA] = _make_feasible(problems, problems.initial_coefficients)

        self._points = pad_to_float32(matrix.points - choose_center(matrix.kernel, matrix.points))
        n_rows = int(problems.block_sizes.max())
        width = round_up(n_rows, TILE_SIZE)
        n_cached, n_shrunk = _count_cache_rows(n_rows, self._budgets.max())
        shrunk_slots = np.arange(0, width + BUNDLE_SIZE, BUNDLE_SIZE, dtype=np.int64)
        self._memory = (
            (np.empty(n_cached * width, np.float32), np.empty(width + 1, np.int64)),
            (np.empty(n_shrunk * width, np.float32), shrunk_slots),
            allocate_source(matrix.kernel, n_rows, self._points.shape[1]),
            (np.empty((4, width), np.float32), np.empty((4, width)), np.empty(width, np.int64)),
        )
        self._work_per_call = max(_WORK_PER_CALL, n_rows**2 / 4)
        self._cached_block = -1

    def solve_paused_problems(self) -> None:
        while (self.statuses == loops.PAUSED).any():
            raise_if_cancelled()
            self._cached_block = loops.solve_blocks(
                self._points,
                self._problems.point_indices,
                self._problems.block_starts,
                self._diagonal,
                self.states,
                float(self._problems.epsilon),
                self._problems.tolerances,
                self._budgets,
                self.statuses,
                self.intercepts,
                self._memory,
                self._cached_block,
                self._work_per_call,
            )

    def refine_solutions(self) -> None:
        """Resume from float64 residuals where large kernel values made float32 inaccurate."""
        problems = self._problems
        diagonal = np.abs(self._diagonal)
        beta = self.states[:, BETA]
        refined_beta = np.zeros(beta.shape)
        for n_refinements in range(_MAX_REFINEMENTS + 1):
            errors = estimate_rounding_errors(beta - refined_beta, diagonal, problems.block_starts)
            inaccurate = (errors > problems.tolerances[:, None]) & (self.statuses == loops.OPTIMAL)
            if n_refinements == _MAX_REFINEMENTS or not inaccurate.any():
                self.statuses[inaccurate] = loops.FAILED
                return
            for variant, block in np.argwhere(inaccurate).tolist():
                span = problems.get_block_slice(block)
                state = self.states[variant, :, span]
                exact = self._matrix.multiply_submatrix(problems.point_indices[span], state[BETA])
                exact += state[RIDGE] * state[BETA]
                state[RESIDUAL] = problems.select_block(problems.targets, block)[variant] - exact
                refined_beta[variant, span] = state[BETA]
            self.statuses[inaccurate] = loops.PAUSED
            self._budgets[inaccurate] = np.maximum(self._budgets[inaccurate], 1e5)
            self.solve_paused_problems()


def _make_feasible(problems: Problems, coefficients: Floats) -> Floats:
    """Clip to the bounds, and scale down the sign with the larger total so that each sum is 0."""
    beta = coefficients.clip(problems.bounds_and_ridge[0], problems.bounds_and_ridge[1])
    by_sign = np.array([np.maximum(beta, 0), np.minimum(beta, 0)])
    totals = np.abs(np.add.reduceat(by_sign, problems.block_starts[:-1], axis=2))
    factors = np.divide(totals.min(axis=0), totals, out=np.ones_like(totals), where=totals > 0)
    factors[factors > 1 - 1e-9] = 1  # or rounding would move every coefficient off its bound
    return np.asarray((by_sign * factors.repeat(problems.block_sizes, axis=2)).sum(axis=0))
