"""The optimizer of the Nystroem model, for all splits at once.

Ridge regression gives a first solution in one pass over the rows. Further passes minimize the
family's losses by Anderson-accelerated gradient descent, preconditioned by the same equations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy import scipy

from randommachines._ensemble.workers import WorkerPool
from randommachines._families.losses import Loss
from randommachines._svm.jobs import TrainingData
from randommachines._svm.solvers import blas
from randommachines._tuning import config
from randommachines._tuning.coordinate_search import CoordinateSearch
from randommachines._tuning.nystroem_features import (
    KernelComponent,
    NystroemFeatures,
    RowBatch,
    accumulate_products,
    compute_gradients,
    compute_squared_residuals,
)
from randommachines._utils.arrays import Floats, Ints, Mask, make_batches

_MAX_JOB_ROWS = 65_536
_MIN_JOBS = 4
_MAX_CACHED_ENTRIES = 1 << 26
# The relative error that single precision leaves in a diagonal entry.
_JITTER = 1e-6


class _CostTrial(NamedTuple):
    loss: float
    costs: Floats


class Ridge:
    """The penalty is each component's squared norm over twice its cost. The intercept is free."""

    def __init__(self, data: TrainingData, components: Sequence[KernelComponent]) -> None:
        self.features = NystroemFeatures(data, components)
        self._components = components
        grams = self.features.compute_gram_matrices()
        self._blocks = list(zip(self.features.slices, grams, strict=True))
        self.costs: Floats = np.array([component.cost for component in components], float)

    def compute_penalty_gradient(self, weights: Floats) -> Floats:
        gradient = np.zeros(weights.shape)
        for (span, gram), cost in zip(self._blocks, self.costs, strict=True):
            gradient[span] = np.tensordot(gram, weights[span], 1) / (2 * cost)
        return gradient

    def factorize_equations(self, products: Floats, costs: Floats) -> Floats:
        """Return the Cholesky factor of the penalized normal equations."""
        size = self.features.n_features
        normal = products[:size, :size].copy()
        for (span, gram), cost in zip(self._blocks, costs, strict=True):
            normal[span, span] += gram / (2 * cost)
        return blas.factorize_with_jitter(normal, _JITTER)

    def solve_weights(self, products: Floats, costs: Floats) -> Floats:
        size = self.features.n_features
        return _solve_cholesky(self.factorize_equations(products, costs), products[:size, size:])

    def tune_costs(self, train_products: Floats, test_products: Floats) -> None:
        """Set the free costs by the held-out squared error, which the products alone give."""
        initial = {each.name: each.cost for each in self._components}
        free = [each.name for each in self._components if "cost" in each.arguments]

        def evaluate_costs(factors: dict[str, Any], _: _CostTrial | None) -> _CostTrial:
            costs = np.array([cost * factors.get(name, 1.0) for name, cost in initial.items()])
            weights = self.solve_weights(train_products, costs)
            augmented = np.vstack([weights, -np.eye(weights.shape[1])])
            return _CostTrial(float(np.vdot(augmented, test_products @ augmented)), costs)

        axis = config.NYSTROEM_COST_FACTORS, config.NYSTROEM_COST_FACTORS.index(1)
        grid = dict.fromkeys(free, axis)
        search = CoordinateSearch(grid, evaluate_costs, config.NYSTROEM_MIN_COST_GAIN)
        for name in free:
            search.search_line({name: 1})
        self.costs = search.best.costs


def compute_pilot_residuals(
    data: TrainingData, train: RowBatch, test: RowBatch, candidates: RowBatch, loss: Loss
) -> Floats:
    """Return the squared residuals, at `candidates`, of a ridge model tuned on the other two."""
    ridge = Ridge(data, train.components)
    products = accumulate_products(data, train).astype(float)
    ridge.tune_costs(products, accumulate_products(data, test).astype(float))
    weights = ridge.solve_weights(products, ridge.costs)
    return compute_squared_residuals(data, candidates, loss, weights)


@dataclass(frozen=True)
class Solution:
    # (n_features, n_splits, n_outputs) and (n_rows, n_splits, n_outputs).
    weights: Floats
    fitted: Floats
    loss: float
    huber_delta: float


class NystroemSolver:
    def __init__(self, workers: WorkerPool, data: TrainingData, rows: RowBatch) -> None:
        self._workers = workers
        self._rows = rows
        self.ridge = Ridge(data, rows.components)

    def solve_ridge(self, samples: Sequence[Ints], index: int, test_indices: Ints) -> Floats:
        """Return (n_features, n_splits, n_outputs) weights, with costs tuned on sample `index`."""
        in_sets = np.zeros((len(self._rows.indices), len(samples) + 1), bool)
        for column, indices in enumerate([*samples, test_indices]):
            in_sets[indices, column] = True
        self._in_train = in_sets[:, :-1]
        *sums, test_sum = self._sum_products(in_sets)
        sums = [self._select_targets(products, own) for own, products in enumerate(sums)]
        self.ridge.tune_costs(sums[index], self._select_targets(test_sum, index))
        self._factors = [self.ridge.factorize_equations(each, self.ridge.costs) for each in sums]
        size = self.ridge.features.n_features
        sides = np.stack([products[:size, size:] for products in sums], axis=1)
        return self._precondition(sides[:, None])[:, 0]

    def minimize_losses(
        self, weights: Floats, losses: Sequence[Loss], score_fitted: Callable[[Floats], float]
    ) -> Solution:
        """Descend from `weights` on all `losses`. `score_fitted` selects one, and stops early."""
        n_rows = len(self._in_train)
        may_cache = n_rows * len(weights) <= _MAX_CACHED_ENTRIES
        batches = [
            (replace(self._rows.select_rows(rows), may_cache=may_cache), self._in_train[rows])
            for rows in make_batches(n_rows, min(_MAX_JOB_ROWS, n_rows // _MIN_JOBS + 1))
        ]
        weights = weights[:, None].repeat(len(losses), axis=1)
        best: Solution | None = None
        history = []
        for iteration in range(config.NYSTROEM_MAX_PASSES):
            jobs = [(*batch, losses, weights) for batch in batches]
            results = self._workers.run_jobs("Fitting all rows", compute_gradients, jobs)
            fitted = np.concatenate([values for values, _ in results])
            # The first passes are still near least squares, which ignores the caller's epsilon.
            if not losses[0].epsilon or iteration == config.NYSTROEM_MAX_PASSES - 1:
                scores = [
                    score_fitted(fitted[:, k]) for k in range(len(losses) if iteration else 1)
                ]
                k = int(np.argmin(scores))
                previous = best.loss if best and np.isfinite(best.loss) else None
                if previous is None or scores[k] < previous:
                    delta = losses[k].delta if iteration else np.inf
                    best = Solution(weights[:, k], fitted[:, k].copy(), scores[k], delta)
                min_gain = config.NYSTROEM_MIN_PASS_GAIN
                if previous is not None and not scores[k] < previous - min_gain * abs(previous):
                    break
            gradient = np.sum([gradient for _, gradient in results], axis=0)
            gradient -= self.ridge.compute_penalty_gradient(weights)
            history.append((weights, self._precondition(gradient)))
            weights = _extrapolate_anderson(history)
        assert best
        return best

    def _sum_products(self, in_sets: Mask) -> list[Floats]:
        """Sum over each column's rows. Rows in the same sets share a job, so each is read once."""
        patterns = in_sets @ (1 << np.arange(in_sets.shape[1]))
        jobs = []
        for pattern in np.unique(patterns[patterns > 0]):
            indices = np.flatnonzero(patterns == pattern)
            jobs += np.array_split(indices, -(-len(indices) // _MAX_JOB_ROWS))
        sums: list[Floats] = []
        # Each result is a large matrix, so only a few are held at a time.
        for batch in make_batches(len(jobs), max(4 * self._workers.n_workers, 20)):
            arguments = [(self._rows.select_rows(indices),) for indices in jobs[batch]]
            costs = [float(len(indices)) for indices in jobs[batch]]
            run_jobs = self._workers.run_jobs
            results = run_jobs("Reading all rows", accumulate_products, arguments, costs=costs)
            sums = sums or [np.zeros(results[0].shape) for _ in in_sets.T]
            for indices, products in zip(jobs[batch], results, strict=True):
                for column in np.flatnonzero(in_sets[indices[0]]):
                    sums[column] += products
        return sums

    def _select_targets(self, products: Floats, split_index: int) -> Floats:
        """Drop the rows and columns of the other splits' targets."""
        _, n_offsets, n_outputs = self._rows.offset.shape
        if n_offsets == 1:
            return products
        size = self.ridge.features.n_features
        kept = np.append(np.arange(size), size + split_index * n_outputs + np.arange(n_outputs))
        return np.asarray(products[np.ix_(kept, kept)])

    def _precondition(self, gradient: Floats) -> Floats:
        """Solve each split's normal equations. The splits lie along axis 2."""
        steps = [
            _solve_cholesky(factor, gradient[:, :, k]) for k, factor in enumerate(self._factors)
        ]
        return np.stack(steps, axis=2)


def _solve_cholesky(factor: Floats, sides: Floats) -> Floats:
    flat = sides.reshape(len(sides), -1)
    return np.asarray(scipy.linalg.cho_solve((factor.T, True), flat, check_finite=False)).reshape(
        sides.shape
    )


def _extrapolate_anderson(history: list[tuple[Floats, Floats]]) -> Floats:
    """Return the next iterate: the combination of past ones whose steps cancel best, stepped."""
    iterates, steps = (np.array(side) for side in zip(*history, strict=True))
    by_problem = steps.reshape(*steps.shape[:2], -1).transpose(2, 0, 1)
    gram = by_problem @ by_problem.transpose(0, 2, 1)
    gram += np.eye(len(history)) * (1e-6 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-100)
    mix = np.linalg.solve(gram, np.ones((1, len(history), 1)))[:, :, 0]
    mix /= mix.sum(axis=1, keepdims=True)
    return np.asarray((mix.T.reshape(-1, 1, *steps.shape[2:]) * (iterates + steps)).sum(axis=0))
