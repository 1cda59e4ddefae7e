"""The tuned fit:  prediction = inverse_link(random effects + Nystroem model + SVM ensemble).

A table too large for one kernel matrix gets a Nystroem model, and local SVMs fit its residuals in
the leaves of random trees. A small table is a single leaf, and has no Nystroem model.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from randommachines._ensemble.budget import plan_worker_count
from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.ensemble import Ensemble, EnsembleFit, Member
from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.sampler import Sampler
from randommachines._ensemble.settings import Settings
from randommachines._ensemble.tasks import create_task
from randommachines._ensemble.validation import build_validation_ensemble
from randommachines._ensemble.workers import WorkerPool
from randommachines._resampling.splitters import split_by_fold
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._tuning import config
from randommachines._tuning.calibration import calibrate_ensemble
from randommachines._tuning.context import SearchSpace, TuningContext
from randommachines._tuning.feature_scaling import fit_global_scales
from randommachines._tuning.final_effects import add_duplicate_effects, add_random_effects
from randommachines._tuning.kernel_selection import KernelSelection, select_kernels
from randommachines._tuning.local_models import SVMEnsemble
from randommachines._tuning.nystroem import NystroemModel
from randommachines._tuning.offset import Offset
from randommachines._tuning.pilot_effects import PilotEffects
from randommachines._tuning.preprocessing import TuningData, prepare_data
from randommachines._tuning.splits import EnsembleSplits, draw_ensemble_splits
from randommachines._tuning.transforms import compute_clip_bounds
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.rstream import RStream


def fit_tuned(
    dataset: Dataset, settings: Settings, policy: CompatibilityPolicy, stream: RStream
) -> EnsembleFit:
    if "kernels" in settings.unset:
        manhattan = [name for name, spec in KERNEL_SPECS.items() if spec.role == "manhattan"]
        settings = replace(settings, kernels=(*settings.kernels, manhattan[0]))
    parameters = policy.build_svm_parameters(settings, dataset, dataset.n_train)
    space = SearchSpace(settings, parameters)
    training, class_costs = dataset.to_training_data()
    sampler = Sampler(stream, training, policy, dataset.structure.group_ids)
    sampler.use_numpy_generator()
    task = create_task(settings, policy, dataset.class_weights)
    data = prepare_data(dataset, training, task, predicts_mean=not settings.loss_function)
    context = TuningContext(space, sampler, _start_workers(space, data))
    splits = draw_ensemble_splits(data, sampler, settings, class_costs)
    clip_bounds, clipped = compute_clip_bounds(dataset.x[: dataset.n_train], dataset.scale_mask)

    indices = np.arange(len(data.y))
    takes_offset = settings.solver != "libsvm"
    offset = Offset()
    effects = nystroem = None
    if dataset.random_design and takes_offset:
        effects = PilotEffects(clip_bounds).fit(data, splits, offset)
        offset = Offset(effects.predict(data, indices))
        data = replace(data, effects=effects.refit_samples([data.train_indices])[:, 0])
    ard = fit_global_scales(context, data, clip_bounds)
    if not splits.is_single_leaf and takes_offset:
        nystroem = NystroemModel(context, ard).fit(data, splits, offset)
        offset = replace(offset, nystroem=nystroem.predict(data, indices))
    selection = select_kernels(context, data, splits, ard, offset, effects)
    if nystroem and not selection.improves_on_offset():
        selection = KernelSelection(nystroem.score_kernels(data))
    ensemble = _EnsembleBuilder(context, data, splits, selection, nystroem, offset).build_ensemble()
    return EnsembleFit(ensemble, data.train_indices, 0, clipped, data.response_outliers)


def _start_workers(space: SearchSpace, data: TuningData) -> WorkerPool:
    settings = space.settings
    workers = WorkerPool(data.training, settings.n_jobs, settings.progress)
    size = settings.resolve_sample_size(data.dataset.n_train, data.dataset.n_classes)
    problem = space.parameters.values(), min(size, config.MAX_LEAF_ROWS), settings.B
    hosts = workers.query_hosts()
    workers.n_workers = plan_worker_count(data.training, *problem, workers.n_workers, hosts)
    return workers


@dataclass(frozen=True)
class _EnsembleBuilder:
    context: TuningContext
    data: TuningData
    splits: EnsembleSplits
    selection: KernelSelection
    nystroem: NystroemModel | None
    offset: Offset

    def build_ensemble(self) -> Ensemble:
        data = self.data
        sampler = self.context.sampler
        settings = self.context.space.settings
        bagging = self.splits.bagging
        lambdas = np.array([score.probability for score in self.selection.scores])
        kernels = sampler.allocate_kernels(lambdas, settings.B)
        split_indices = np.arange(len(kernels)) % len(bagging)
        samples = [bagging[index].train_indices for index in split_indices]
        ensemble = self._fit_members(self._create_members(kernels, samples), split_indices)
        folds = []
        if data.dataset.random_design and data.dataset.structure.times is None:
            fold_ids = sampler.assign_folds(data.train_indices, config.N_EFFECT_FOLDS)
            folds = split_by_fold(data.train_indices, fold_ids)
        if self.splits.validation:
            validation = self._fit_validation_ensemble(ensemble, np.unique(kernels))
            ensemble = replace(ensemble, validation_ensemble=validation)
        if data.dataset.random_design:
            folds = [fold.complete_classes(data.train_indices, sampler.classes) for fold in folds]
            ensemble = add_random_effects(
                data, ensemble, settings.n_jobs, folds, self.splits.validation
            )
        if data.dataset.structure.duplicate_ids is not None:
            ensemble = add_duplicate_effects(data, ensemble, settings.n_jobs)
        return ensemble

    def _fit_validation_ensemble(self, ensemble: Ensemble, kernels: Ints) -> Ensemble:
        """Fit a member for each of `kernels` and each validation split."""
        splits = self.splits.validation
        kernels = kernels.repeat(len(splits))
        samples: list[Ints] = [self.data.train_indices.astype(np.int32)] * len(kernels)
        n_bagging = len(self.splits.bagging)
        is_time_ordered = self.data.dataset.structure.times is not None
        validation = build_validation_ensemble(
            self._create_members(kernels, samples),
            splits,
            self.data.training.classes,
            lambda members, indices: self._fit_members(members, n_bagging + indices),
            is_time_ordered=is_time_ordered,
        )
        # They are scored with the members' link: their own would make up for drift they never saw.
        cross_fit = None
        if is_time_ordered and validation.cross_fit and ensemble.cross_fit:
            cross_fit = replace(validation.cross_fit, links=ensemble.cross_fit.links)
        return replace(validation, link=ensemble.link, cross_fit=cross_fit)

    def _create_members(self, kernels: Ints, samples: list[Ints]) -> list[Member]:
        """Create a member for each index into the kernel scores. A kernel's share its lambda."""
        scores = [self.selection.scores[index] for index in kernels]
        weights = np.ones(len(kernels))
        if self.selection.trials:
            weights = [score.probability for score in scores] / np.bincount(kernels)[kernels]
        return [
            Member(score.kernel, math.nan, float(weight), sample)
            for score, weight, sample in zip(scores, weights / weights.sum(), samples, strict=True)
        ]

    def _fit_members(self, members: list[Member], split_indices: Ints) -> Ensemble:
        data = self.data
        trials = self.selection.trials
        svms = None
        scales = np.ones(len(members))
        if trials:
            svms = SVMEnsemble(self.context, trials, members, split_indices)
            svms.fit(data, self.splits, self.offset)
            scales = np.array([trials[member.kernel].offset_scale for member in members])

        def predict_terms(indices: Ints) -> Floats:
            terms = np.zeros((3, len(indices), len(members), data.training.n_outputs))
            offset = self.offset.take(indices, split_indices)
            if offset.effects is not None:
                terms[0] = offset.effects
            if offset.nystroem is not None:
                terms[1] = offset.nystroem * scales[:, None]
            if svms:
                terms[2] = svms.predict(data, indices)
            return terms

        nystroem = [
            replace(
                group,
                member_indices=np.arange(len(members)),
                coefficients=group.coefficients[:, split_indices],
                intercepts=group.intercepts[split_indices],
            ).scale_decisions(scales)
            for group in (self.nystroem.estimator_groups if self.nystroem else [])
        ]
        ensemble = Ensemble(
            x=data.dataset.copy_x_train(),
            task=data.task,
            kernel_scores=self.selection.scores,
            members=members,
            estimator_groups=svms.estimator_groups if svms else [],
            nystroem=nystroem,
        )
        return calibrate_ensemble(self.context, data, self.selection, ensemble, predict_terms)
