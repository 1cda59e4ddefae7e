"""The time of one member's solve with the automatic solver, over that with the fastest solver."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from benchmarks.report import measure_median_seconds, print_header, print_row
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import FOLD_TOLERANCE, TOLERANCE, Problems, Solutions
from randommachines._svm.solvers import interior_point, smo
from randommachines._svm.solvers.auto import AutoSolver
from randommachines._svm.solvers.base import ProblemSize
from randommachines._utils.runtime import limit_blas_threads

ROW_COUNTS = (500, 1500, 4000)
FEATURE_COUNTS = (5, 20, 30, 45, 100)
CORRELATIONS = (0, 0.7)
TASKS = ("separable", "noisy", "regression")
KERNELS = (Kernel("polynomial"), Kernel("polynomial", degree=2))


def make_member_problems(
    n_rows: int, n_features: int, correlation: float, task: str
) -> tuple[np.ndarray, Problems]:
    """Return the distinct rows of a bootstrap sample, and its problems with calibration folds."""
    rng = np.random.default_rng(0)
    sample = np.unique(rng.integers(n_rows, size=n_rows), return_inverse=True)[1]
    n_distinct = sample.max() + 1
    common_factor = rng.normal(size=(n_distinct, 1))
    noise = rng.normal(size=(n_distinct, n_features))
    x = np.sqrt(correlation) * common_factor + np.sqrt(1 - correlation) * noise
    y = x[:, 0] + x[:, 1] * x[:, 2] + (task != "separable") * rng.normal(size=n_distinct)
    if task == "regression":
        return x, _build_problems(y / y.std(), np.zeros(n_distinct), [sample])
    labels = np.sign(y - np.median(y) + 1e-9)
    if task == "separable":
        x[:, 0] = x[:, 0] / 2 + 2 * labels
        x[:, 1] = x[:, 1] / 2 + 2 * (labels > 0)
    folds = [sample[np.arange(n_rows) % 3 != fold] for fold in range(3)]
    return x, _build_problems(labels, labels, [sample, *folds])


def _build_problems(targets: np.ndarray, sides: np.ndarray, samples: list[np.ndarray]) -> Problems:
    n_points = len(targets)
    return Problems(
        point_indices=np.arange(n_points),
        block_starts=np.array([0, n_points]),
        targets=targets,
        sides=sides,
        counts=np.array([np.bincount(sample, minlength=n_points) for sample in samples], float),
        unit_costs=np.ones(n_points),
        tolerances=np.array([TOLERANCE, *[FOLD_TOLERANCE] * (len(samples) - 1)]),
        epsilon=0.0 if sides.any() else 0.1,
    )


def time_solver(
    try_solve: Callable[..., None], kernel: Kernel, x: np.ndarray, problems: Problems
) -> float:
    """Return the seconds to solve `problems`, or infinity if the solver does not converge."""

    def solve_problems() -> bool:
        solutions = Solutions.allocate_for(problems)
        try_solve(KernelMatrix(kernel, x), problems, solutions)
        return bool(solutions.solved.all())

    seconds, converged = measure_median_seconds(solve_problems, 0.05)
    return seconds if converged else np.inf


def measure_slowdown(kernel: Kernel, x: np.ndarray, problems: Problems) -> float:
    """Return the time ratio. A solver that is slower than the automatic one is stopped early."""
    auto_seconds = time_solver(AutoSolver().try_solve, kernel, x, problems)
    budgeted_smo = partial(smo.try_solve, budget=2e9 * auto_seconds)
    durations = [auto_seconds, time_solver(budgeted_smo, kernel, x, problems)]
    size = ProblemSize.from_block(KernelMatrix(kernel, x), problems, block=0)
    if interior_point.estimate_work(size, problems.block_sizes)[0] < 3e9 * auto_seconds:
        durations.append(time_solver(interior_point.try_solve, kernel, x, problems))
    return auto_seconds / min(durations)


@limit_blas_threads()
def main() -> None:
    measure_slowdown(KERNELS[0], *make_member_problems(200, 5, 0, "noisy"))  # loads compiled code
    slowdowns = defaultdict(list)
    for n_rows, n_features in product(ROW_COUNTS, FEATURE_COUNTS):
        for correlation, task, kernel in product(CORRELATIONS, TASKS, KERNELS):
            x, problems = make_member_problems(n_rows, n_features, correlation, task)
            slowdowns[n_rows, n_features].append(measure_slowdown(kernel, x, problems))
    print_header("Worst of 12 problems", *(f"{count} columns" for count in FEATURE_COUNTS))
    for n_rows in ROW_COUNTS:
        print_row(f"{n_rows:,} rows", *(max(slowdowns[n_rows, count]) for count in FEATURE_COUNTS))


if __name__ == "__main__":
    main()
