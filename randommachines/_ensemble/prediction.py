"""An ensemble's predictions, computed in batches of rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from randommachines._ensemble.ensemble import Ensemble
from randommachines._ensemble.workers import resolve_thread_count, run_in_threads
from randommachines._families.links import VotingLink
from randommachines._random_effects.terms import Features
from randommachines._svm.basis import LeafBasis
from randommachines._svm.estimator_group import DecisionFunction, EstimatorGroup
from randommachines._svm.transforms import TransformedRows
from randommachines._utils.arrays import Floats, Ints, make_batches
from randommachines._utils.progress import ProgressCallback
from randommachines._utils.runtime import limit_blas_threads

_BATCH_ENTRIES = 1 << 21
_MAX_BATCH_ROWS = 8192
# With few estimator groups, threads divide a batch's rows too, into chunks of at least this size.
_MIN_CHUNK_ROWS = 512
_N_CHUNKS = 4
# Transformed support vectors are cached between predictions up to this size.
_MAX_CACHED_ENTRIES = 1 << 24
# With fewer kernel values than this for each job, threads cost more than they save.
_MIN_THREADED_ENTRIES = 20_000

# Estimator groups that share a feature transform, which is therefore applied once.
type Bundle = Sequence[EstimatorGroup]


class Predictor:
    def __init__(
        self, ensemble: Ensemble, n_jobs: int | None = 1, *, member_index: int | None = None
    ) -> None:
        """Predict with all members, or with the one at `member_index`."""
        self.ensemble = ensemble
        self._n_jobs = n_jobs
        groups = ensemble.estimator_groups
        if member_index is None:
            self.weights = ensemble.compute_mixing_weights()
        else:
            self.weights = np.zeros(len(ensemble.members))
            self.weights[member_index] = 1
            groups = [group for group in groups if member_index in group.member_indices]
        self._svms = _bundle_by_transform(groups)
        self._nystroem = _bundle_by_transform(ensemble.nystroem)

        groups = [*groups, *ensemble.nystroem]
        x = ensemble.apply_level_effects(ensemble.x, np.arange(len(ensemble.x)))
        self._points = {
            id(group.transform): TransformedRows(group.transform, x) for group in groups
        }
        self._n_terms = sum(group.basis.n_terms for group in groups)
        self._cache: dict[tuple[int, bool], DecisionFunction] = {}
        self._is_voting = isinstance(groups[0].link, VotingLink)

        n_classes = ensemble.task.n_classes
        self._n_outputs = groups[0].intercepts.shape[1] if ensemble.link else max(n_classes, 1)
        row_entries = x.shape[1] + n_classes**2 + len(self.weights) * self._n_outputs // 8
        self._batch_size = _BATCH_ENTRIES // row_entries
        # A leaf is packed once for all of its rows in a batch, so leaves need large batches.
        if not any(isinstance(group.basis, LeafBasis) for group in groups):
            self._batch_size = min(self._batch_size, _MAX_BATCH_ROWS)

    def predict(self, features: Features, advance: ProgressCallback | None = None) -> Floats:
        """Return an array of shape (n_rows, max(n_classes, 1))."""
        return self.invert_link(self.compute_linear_predictor(features, advance))

    def predict_training_rows(self, features: Features, indices: Ints, *, held_out: bool) -> Floats:
        """Predict those of all training rows, with effects fitted without them if `held_out`."""
        features = features.take(indices)
        decisions = self.compute_decisions(self.ensemble.apply_level_effects(features.x, indices))
        return self.invert_link(
            self._add_effects(decisions, features, indices if held_out else None)
        )

    def compute_linear_predictor(
        self, features: Features, advance: ProgressCallback | None = None
    ) -> Floats:
        x = self.ensemble.apply_level_effects(features.x)
        return self._add_effects(self.compute_decisions(x, None, advance), features, None)

    def _add_effects(self, decisions: Floats, features: Features, held_out: Ints | None) -> Floats:
        ensemble = self.ensemble
        values = ensemble.link.compute_linear_predictor(decisions) if ensemble.link else decisions
        if ensemble.random_effects and features.terms:
            values += ensemble.random_effects.predict(features.terms, held_out)
        if ensemble.duplicate_effects and held_out is None:
            values += ensemble.duplicate_effects.predict(features)
        return values

    def invert_link(self, linear_predictor: Floats) -> Floats:
        link = self.ensemble.link
        output = link.invert(link.clip_predictor(linear_predictor)) if link else linear_predictor
        return output if self._is_voting else self.ensemble.task.from_probabilities(output)

    def compute_decisions(
        self, x: Floats, row_weights: Floats | None = None, advance: ProgressCallback | None = None
    ) -> Floats:
        """Return the (n_rows, n_outputs) values before the link. `x` has its level effects.

        `row_weights`, of shape (n_members, n_rows), replaces the members' weights.
        """
        decisions = np.zeros((len(x), self._n_outputs))
        # Each Nystroem component has the whole weight, so their sum is a multiple of their mean.
        terms = (self._svms, 1), (self._nystroem, len(self.ensemble.nystroem))
        for batch in make_batches(len(x), self._batch_size):
            weights = None if row_weights is None else row_weights[:, batch]
            for bundles, multiple in terms:
                if bundles:
                    total, *others = self._map_bundles(
                        self._sum_outputs, bundles, x[batch], weights
                    )
                    for other in others:
                        total += other
                    mass = total[:, -1:]
                    decisions[batch] += multiple * total[:, :-1] / np.where(mass > 0, mass, 1)
            if advance:
                advance(batch.stop - batch.start)
        return decisions

    def compute_member_decisions(self, x: Floats) -> Floats:
        """Return the SVMs' values before the link, of shape (n_rows, n_members, n_outputs)."""
        return np.asarray(sum(self._map_bundles(self._stack_outputs, self._svms, x, None)))

    def _map_bundles(
        self,
        evaluate: Callable[[Bundle, Floats, Any], Floats],
        bundles: list[Bundle],
        x: Floats,
        row_weights: Floats | None,
    ) -> list[Any]:
        """Evaluate each bundle on `x`. How the rows are chunked does not depend on the threads."""
        has_few_jobs = len(bundles) < min(len(self.weights), 2 * _N_CHUNKS)
        size = max(_MIN_CHUNK_ROWS, -(-len(x) // _N_CHUNKS)) if has_few_jobs else len(x)
        # Column-major, so that numpy's inner loops run along the long axis.
        chunks = [
            (np.asfortranarray(x[rows]), None if row_weights is None else row_weights[:, rows])
            for rows in make_batches(len(x), size)
        ]
        jobs = [(bundle, *chunk) for bundle in bundles for chunk in chunks]
        is_small = len(x) * self._n_terms < _MIN_THREADED_ENTRIES * max(len(bundles), 25)
        n_threads = 1 if is_small else resolve_thread_count(self._n_jobs)
        if n_threads == 1:
            with limit_blas_threads():
                results = [evaluate(*job) for job in jobs]
        else:
            with run_in_threads(evaluate, jobs, n_threads) as futures:
                results = [future.result() for future in futures]
        if len(chunks) == 1:
            return results
        return [np.concatenate(results[span]) for span in make_batches(len(jobs), len(chunks))]

    def _sum_outputs(self, bundle: Bundle, x: Floats, row_weights: Floats | None) -> Floats:
        """Return the weighted sum of the outputs, with the sum of the weights as a last column.

        Both are summed in one order, so that a probability cannot round above 1.
        """
        total = np.zeros((len(x), self._n_outputs + 1), self.ensemble.task.accumulator_dtype)
        used: Any = slice(None)
        if row_weights is not None:
            used = np.any([row_weights[each.member_indices].any(axis=0) for each in bundle], axis=0)
            x = x[used]
            if not len(x):
                return total
        points = bundle[0].transform.apply(x)
        for group in bundle:
            if row_weights is None:
                weight: Any = self.weights[group.member_indices].sum()
                decisions = self._get_decision_function(group, averaged=True)(x, points)[:, 0]
            else:
                shares = row_weights[group.member_indices][:, used].T
                weight = shares.sum(axis=1, keepdims=True)
                shares = shares / np.where(weight > 0, weight, 1)
                by_member = self._get_decision_function(group, averaged=False)(x, points)
                decisions = np.einsum("rmo,rm->ro", by_member, shares)
            total[used, :-1] += weight * group.link.predict(decisions)
            total[used, -1:] += weight
        return total

    def _stack_outputs(self, bundle: Bundle, x: Floats, _: None) -> Floats:
        outputs = np.zeros((len(x), len(self.weights), self._n_outputs))
        points = bundle[0].transform.apply(x)
        for group in bundle:
            decisions = self._get_decision_function(group, averaged=False)(x, points)
            outputs[:, group.member_indices] += group.link.predict(decisions)
        return outputs

    def _get_decision_function(self, group: EstimatorGroup, *, averaged: bool) -> DecisionFunction:
        averaged = averaged and len(group.member_indices) > 1
        function = self._cache.get((id(group), averaged))
        if function is None:
            weights = self.weights[group.member_indices]
            shares = weights / (weights.sum() or 1) if averaged else None
            function = group.build_decision_function(self._points[id(group.transform)], shares)
            if self._n_terms * self.ensemble.x.shape[1] <= _MAX_CACHED_ENTRIES:
                self._cache[id(group), averaged] = function
        return function


def _bundle_by_transform(groups: list[EstimatorGroup]) -> list[Bundle]:
    bundles = defaultdict(list)
    for group in groups:
        bundles[id(group.transform)].append(group)
    return list(bundles.values())
