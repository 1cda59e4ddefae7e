"""The Nystroem model of a large table: it sees every row, through kernel values to landmarks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from randommachines._ensemble.ensemble import KernelScore
from randommachines._families.links import IdentityLink
from randommachines._resampling.splitters import Split
from randommachines._svm.basis import Basis, MonomialBasis, SupportVectorBasis
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._tuning import config
from randommachines._tuning.ard import ARDResult
from randommachines._tuning.context import Component, TuningContext
from randommachines._tuning.nystroem_features import KernelComponent, NystroemFeatures, RowBatch
from randommachines._tuning.nystroem_solver import NystroemSolver, compute_pilot_residuals
from randommachines._tuning.offset import Offset
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.search import initialize_arguments
from randommachines._tuning.splits import EnsembleSplits
from randommachines._utils.arrays import Floats, Ints, select_weights, subsample_indices


@dataclass
class NystroemModel(Component):
    """A sum of the Manhattan, one smooth and the linear kernel, with a model for each split."""

    context: TuningContext
    ard: dict[str, ARDResult]

    def fit(self, data: TuningData, splits: EnsembleSplits, offset: Offset) -> Self:
        earlier = offset.sum_terms()
        rows = _build_batch(data, splits.class_costs, earlier)
        index, split = next(iter(splits.selection.items()))
        components = self._draw_landmarks(data, rows.select_split(index), split, splits.sample_size)
        rows = replace(rows, components=components)
        solver = NystroemSolver(self.context.workers, data.training, rows)
        weights = solver.solve_ridge(splits.samples, index, split.test_indices)

        features = solver.ridge.features
        test = _subsample(split.test_indices, config.NYSTROEM_RESIDUAL_ROWS)
        decisions = features.transform_rows(test) @ weights[:, index, 0]
        residuals = data.targets[test, 0] - decisions - rows.select_split(index).offset[test, 0, 0]
        settings = self.context.space.settings
        epsilon = 0 if "epsilon" in settings.unset else settings.epsilon
        losses = data.family.list_losses(residuals, epsilon)

        tests = {
            key: _subsample(each.test_indices, config.NYSTROEM_MAX_TEST_ROWS)
            for key, each in splits.selection.items()
        }
        scorer = data.build_scorer(np.concatenate(list(tests.values())))

        def score_fitted(fitted: Floats) -> float:
            total = fitted if earlier is None else fitted + earlier
            held_out = np.concatenate([total[indices, key] for key, indices in tests.items()])
            return scorer.score_decisions(held_out.astype(float))

        self._solution = solver.minimize_losses(weights, losses, score_fitted)
        costs = zip(components, solver.ridge.costs.tolist(), strict=True)
        self._components = [replace(component, cost=cost) for component, cost in costs]
        self.estimator_groups = list(self._export_groups(features))
        return self

    def predict(self, data: TuningData, indices: Ints) -> Floats:
        return self._solution.fitted[indices]

    def score_kernels(self, data: TuningData) -> list[KernelScore]:
        """Describe the kernels where this is the whole model. Lambda is their share of its sd."""
        x = _sample_features(data)
        decisions = [group.compute_decisions(data.training.x, x) for group in self.estimator_groups]
        sds = np.array([values.std(axis=0).mean() for values in decisions]) + np.finfo(float).tiny
        scores = {name: KernelScore(name, math.nan, 0.0) for name in self.ard}
        solution = self._solution
        for component, share in zip(self._components, (sds / sds.sum()).tolist(), strict=True):
            name = component.name
            arguments = dict(component.arguments)
            if "cost" in arguments:
                arguments["cost"] = component.cost
            if not data.dataset.n_classes and "epsilon" in self.context.space.settings.unset:
                arguments["epsilon"] = 0.0
            scores[name] = KernelScore(name, solution.loss, share, arguments, solution.huber_delta)
        return [self.ard[name].annotate_score(score) for name, score in scores.items()]

    def _draw_landmarks(
        self, data: TuningData, rows: RowBatch, split: Split, sample_size: int
    ) -> list[KernelComponent]:
        """Draw landmarks in proportion to a small pilot model's squared residuals.

        An exact model's coefficients are its residuals, so it depends most on those rows.
        """
        space = self.context.space
        sampler = self.context.sampler
        smooth = space.find_kernels("radial", "polynomial")[:1]
        manhattan = space.find_kernels("manhattan")
        fractions = dict.fromkeys([*manhattan, *smooth, *space.find_kernels("linear")], 1.0)
        if manhattan:
            fractions |= dict.fromkeys(smooth, config.SMOOTH_KERNEL_FRACTION)
        components = [self._build_component(data, *item) for item in fractions.items()]
        candidates = sampler.subsample_rows(data.distinct_rows[0], config.MAX_PILOT_ROWS)

        def add_landmarks(
            component: KernelComponent, count: int, weights: Floats
        ) -> KernelComponent:
            if KERNEL_SPECS[component.name].role == "linear":
                return component
            count = round(fractions[component.name] * count)
            landmarks = sampler.draw_weighted_rows(candidates, weights, count)
            return replace(component, landmarks=landmarks)

        uniform = np.ones(len(candidates))
        pilot = [add_landmarks(each, config.PILOT_LANDMARKS, uniform) for each in components]
        train = sampler.subsample_rows(split.train_indices, config.MAX_PILOT_ROWS)
        test = _subsample(split.test_indices, config.NYSTROEM_MAX_TEST_ROWS)
        batches = map(replace(rows, components=pilot).select_rows, (train, test, candidates))
        job = *batches, data.family.squared_loss
        [squares] = self.context.workers.run_jobs(
            "Drawing landmarks", compute_pilot_residuals, [job]
        )
        weights = squares + (config.UNIFORM_LANDMARK_WEIGHT * squares.mean() or 1)
        # More rows and less noise let a model resolve more detail.
        noise_sd = math.sqrt(self.ard[space.primary_kernel].noise)
        count = config.LANDMARK_FACTOR * math.sqrt(sample_size / noise_sd)
        count = np.clip(count, config.MIN_LANDMARKS, min(config.MAX_LANDMARKS, sample_size // 2))
        return [add_landmarks(component, int(count), weights) for component in components]

    def _build_component(self, data: TuningData, name: str, fraction: float) -> KernelComponent:
        space = self.context.space
        ard = self.ard[name]
        role = KERNEL_SPECS[name].role
        if role == "manhattan":  # at short distances, half the gamma is half the signal
            widening = config.MANHATTAN_WIDENING
            ard = replace(ard, gamma=ard.gamma / widening, noise=ard.noise / widening)
        initial = initialize_arguments(name, ard, _sample_features(data), squared_loss=True)
        arguments = {key: value for key, value in initial.items() if key in space.settings.unset}
        if "cost" in arguments and role != "linear":
            arguments["cost"] = fraction / (2 * ard.noise)
        parameters = space.build_parameters(name, arguments)
        return KernelComponent(name, arguments, parameters.kernel, ard.transform, parameters.cost)

    def _export_groups(self, features: NystroemFeatures) -> Iterator[EstimatorGroup]:
        """Yield a group for each component, whose members are the splits."""
        weights = self._solution.weights
        intercepts = weights[-1] - np.tensordot(features.means.astype(float), weights, 1)
        for component, span in zip(self._components, features.slices, strict=True):
            basis: Basis = MonomialBasis(np.empty((1, 0), np.int64))
            if component.landmarks is not None:
                basis = SupportVectorBasis(component.landmarks.astype(np.int32))
            yield EstimatorGroup(
                member_indices=np.arange(weights.shape[1]),
                kernel=component.kernel,
                transform=component.transform,
                basis=basis,
                coefficients=weights[span],
                intercepts=intercepts / len(self._components),
                link=IdentityLink(),
            )


def _build_batch(data: TuningData, class_costs: Floats, offset: Floats | None) -> RowBatch:
    indices = np.arange(len(data.y))
    costs = select_weights(data.training.weights, indices)
    if data.dataset.n_classes:
        costs = costs * class_costs[data.training.classes]
    targets = data.targets[:, None].astype(np.float32)
    offset = np.zeros_like(targets) if offset is None else offset.astype(np.float32)
    return RowBatch([], indices, costs.astype(np.float32), targets, offset)


def _subsample(indices: Ints, max_rows: int) -> Ints:
    return indices[subsample_indices(len(indices), max_rows)]


def _sample_features(data: TuningData) -> Floats:
    return data.training.x[_subsample(data.train_indices, config.NYSTROEM_VARIANCE_ROWS)]
