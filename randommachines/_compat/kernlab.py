"""A solver that reproduces kernlab's row order and rounding."""

from dataclasses import replace

import numpy as np

from randommachines._compat import scrambled_smo
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.problems import TOLERANCE, Problems, Solutions
from randommachines._svm.solvers import libsvm
from randommachines._svm.solvers.base import ProblemSize

# The kind of the Cauchy and t kernels, which the R package passes to kernlab as R functions.
_R_FUNCTION_KIND = "rational"


class KernlabSolver(libsvm.LibsvmSolver):
    depends_on_row_order = True

    def try_solve(self, matrix: KernelMatrix, problems: Problems, solutions: Solutions) -> None:
        problems = replace(problems, tolerances=np.full(len(problems.counts), TOLERANCE))
        if matrix.kernel.kind == _R_FUNCTION_KIND:
            gram = matrix.kernel.compute_matrix(matrix.points, matrix.points)
            scrambled_smo.try_solve(gram, problems, solutions)
        else:
            libsvm.try_solve(matrix, problems, solutions, np.float64)

    def estimate_peak_bytes(self, size: ProblemSize) -> float:
        is_scrambled = size.kernel.kind == _R_FUNCTION_KIND
        return 32 * size.n_rows**2 if is_scrambled else super().estimate_peak_bytes(size)

    def accepts_solutions(self, solutions: Solutions) -> bool:
        """Accept unconverged solutions, as R does. Those of Cauchy and t kernels usually are."""
        return True
