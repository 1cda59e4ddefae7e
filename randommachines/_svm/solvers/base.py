"""The interface of solvers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import Problems, Solutions
from randommachines.errors import ConvergenceError


@dataclass(frozen=True)
class ProblemSize:
    kernel: Kernel
    n_rows: int
    rank: float  # the number of explicit features, or infinity without any
    is_regression: bool

    @classmethod
    def from_shape(cls, kernel: Kernel, n_rows: int, n_features: int, n_classes: int) -> Self:
        """Return an upper bound, for planning memory."""
        if not kernel.has_explicit_features:
            return cls(kernel, n_rows, math.inf, not n_classes)
        degree = int(kernel.degree)
        rank = math.comb(n_features + bool(kernel.offset) + degree - 1, degree)
        return cls(kernel, n_rows, min(rank, 1e30), not n_classes)

    @classmethod
    def from_block(cls, matrix: KernelMatrix, problems: Problems, block: int) -> Self:
        n_rows = int(problems.block_sizes[block])
        return cls(matrix.kernel, n_rows, matrix.rank, problems.is_regression)


class Solver(ABC):
    # Whether the solution depends on the order in which R passes the rows.
    depends_on_row_order: ClassVar[bool] = False

    @abstractmethod
    def try_solve(self, matrix: KernelMatrix, problems: Problems, solutions: Solutions) -> None:
        """Work on the unsolved problems, and mark in `solutions` those that converge."""

    @abstractmethod
    def estimate_peak_bytes(self, size: ProblemSize) -> float: ...

    def limit_work(self, max_work: float) -> Solver:
        """Return a solver that abandons a problem after `max_work`, if this one can."""
        return self

    def solve(self, matrix: KernelMatrix, problems: Problems) -> Solutions:
        """Return usable solutions, or raise `ConvergenceError`."""
        solutions = Solutions.allocate_for(problems)
        self.try_solve(matrix, problems, solutions)
        if not (self.accepts_solutions(solutions) and np.isfinite(solutions.fitted).all()):
            raise ConvergenceError(
                f"An SVM with a {matrix.kernel.kind} kernel did not converge. Lower `cost`, "
                "`degree` or `poly_scale`, transform columns with extreme values, or remove that "
                'kernel from `kernels`. solver="auto", without `compat`, is the most robust.'
            )
        return solutions

    def accepts_solutions(self, solutions: Solutions) -> bool:
        return bool(solutions.solved.all())
