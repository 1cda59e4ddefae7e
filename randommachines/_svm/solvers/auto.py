"""The choice among solvers, which depends only on the problem.

SMO's time on a polynomial kernel depends on how separable the rows are, which is unknown. The
interior point's time follows from the size. So SMO gets a fraction of that time, counted in work
and not by the clock, and the interior point takes the problems that are still unsolved.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.problems import Problems, Solutions
from randommachines._svm.solvers import interior_point, smo
from randommachines._svm.solvers.base import ProblemSize, Solver
from randommachines._svm.solvers.libsvm import LibsvmSolver
from randommachines._utils import memory

# With a fraction s, the worst cases take 1 + s and 1 + 1/s times as long as the better solver.
_SMO_FRACTION = 0.5
# Up to this many rows and features the interior point is fast, and SMO need not be compiled.
_MAX_SMALL_SIZE = 100


@dataclass(frozen=True)
class AutoSolver(Solver):
    prefer_libsvm: bool = False  # for stationary kernels
    max_work: float = math.inf  # for each problem

    def try_solve(self, matrix: KernelMatrix, problems: Problems, solutions: Solutions) -> None:
        size = ProblemSize.from_block(matrix, problems, int(problems.block_sizes.argmax()))
        max_budget = self._compute_max_budget(size)
        if self._uses_libsvm(size):
            LibsvmSolver().try_solve(matrix, problems, solutions)
        elif not self._allows_interior_point(size):
            smo.try_solve(matrix, problems, solutions, max_budget)
            return
        elif not (self.prefer_libsvm and max(size.n_rows, size.rank) <= _MAX_SMALL_SIZE):
            work = interior_point.estimate_work(size, problems.block_sizes)
            smo.try_solve(matrix, problems, solutions, _SMO_FRACTION * work)

        if solutions.solved.all():
            return
        if memory.can_allocate(interior_point.estimate_peak_bytes(size)):
            interior_point.try_solve(matrix, problems, solutions)
        needs_smo = not solutions.solved.all() and not self._uses_libsvm(size)
        if needs_smo and memory.can_allocate(smo.estimate_peak_bytes(size, max_budget)):
            smo.try_solve(matrix, problems, solutions, max_budget)

    def limit_work(self, max_work: float) -> Solver:
        return replace(self, max_work=max_work)

    def estimate_peak_bytes(self, size: ProblemSize) -> float:
        """Count only the solvers that are likely to run. `try_solve` checks for the fallbacks."""
        if self._uses_libsvm(size):
            return LibsvmSolver().estimate_peak_bytes(size)
        if not self._allows_interior_point(size):
            return smo.estimate_peak_bytes(size, self._compute_max_budget(size))
        n_bytes = smo.estimate_peak_bytes(size, _SMO_FRACTION * _estimate_interior_work(size))
        is_low_rank = size.rank < size.n_rows
        return n_bytes + (interior_point.estimate_peak_bytes(size) if is_low_rank else 0)

    def _uses_libsvm(self, size: ProblemSize) -> bool:
        return self.prefer_libsvm and size.kernel.is_stationary

    def _allows_interior_point(self, size: ProblemSize) -> bool:
        return interior_point.supports_size(size) and _estimate_interior_work(size) <= self.max_work

    def _compute_max_budget(self, size: ProblemSize) -> float:
        """Cap `max_work` at what only a non-converging problem would need."""
        return min(self.max_work, 3e10 + 300 * size.n_rows**2)


def _estimate_interior_work(size: ProblemSize) -> float:
    return float(interior_point.estimate_work(size, np.array([size.n_rows]))[0])
