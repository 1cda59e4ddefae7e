"""R's method: score each kernel, draw bootstraps and kernels, then train and weight the members."""

from dataclasses import replace

import numpy as np

from randommachines._ensemble.budget import plan_worker_count
from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.ensemble import Ensemble, EnsembleFit, KernelScore, Member
from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.sampler import Sampler, find_out_of_bag
from randommachines._ensemble.settings import Settings
from randommachines._ensemble.tasks import create_task
from randommachines._ensemble.validation import build_validation_ensemble
from randommachines._ensemble.workers import WorkerPool
from randommachines._resampling.oversampling import compute_calibrated_costs, compute_class_ratios
from randommachines._resampling.splitters import split_by_fold, split_by_time
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.jobs import CALIBRATION_FOLDS, CalibrationFolds, TrainingJob
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._svm.train import TrainingResult, train_svms
from randommachines._utils.arrays import Floats, Ints, subsample_indices
from randommachines._utils.rstream import RStream

# Under `sample_size`, an SVM is scored on at most this many rows.
_MAX_TEST_ROWS = 5000
_N_VALIDATION_FOLDS = 5


def fit_bagging(
    dataset: Dataset, settings: Settings, policy: CompatibilityPolicy, stream: RStream
) -> EnsembleFit:
    return _BaggingFit(dataset, settings, policy, stream).fit_ensemble()


class _BaggingFit:
    def __init__(
        self, dataset: Dataset, settings: Settings, policy: CompatibilityPolicy, stream: RStream
    ) -> None:
        self._dataset = dataset
        self._settings = settings
        self._policy = policy
        self._data, self._class_costs = dataset.to_training_data()
        self._classes = self._data.classes
        self._task = create_task(settings, policy, dataset.class_weights)
        self._workers = WorkerPool(self._data, settings.n_jobs, settings.progress)
        # R's samples ignore groups, and they are kept wherever R could make the same call.
        draws_groups = settings.groups or dataset.weights is not None
        group_ids = dataset.structure.group_ids if draws_groups else None
        self._sampler = Sampler(stream, self._data, policy, group_ids)

        if dataset.n_train == len(dataset.y):
            self._train, self._test = self._sampler.split_holdout(dataset.n_train)
        else:
            self._train, self._test = np.split(np.arange(len(dataset.y)), [dataset.n_train])
        self._sample_size = settings.resolve_sample_size(len(self._train), dataset.n_classes)
        self._parameters = policy.build_svm_parameters(settings, dataset, len(self._train))
        self._is_oversampled = bool(settings.sample_size) and self._sampler.needs_oversampling(
            self._train, min(self._sample_size, _MAX_TEST_ROWS)
        )
        self._seconds = {name: KERNEL_SPECS[name].relative_time for name in self._parameters}
        self._n_unconverged = 0

    def fit_ensemble(self) -> EnsembleFit:
        self._plan_workers(list(self._parameters), self._sample_size, self._settings.B)
        scores = self._score_kernels()
        members, groups = self._train_members(scores)
        ensemble = Ensemble(self._dataset.copy_x_train(), self._task, scores, members, groups)
        ensemble = replace(ensemble, validation_ensemble=self._fit_validation_ensemble(ensemble))
        return EnsembleFit(ensemble, self._train, self._n_unconverged)

    def _score_kernels(self) -> list[KernelScore]:
        names = list(self._parameters)
        sample = self._sampler.subsample_groups(self._train, self._sample_size)
        test_indices = self._limit_test_rows(self._test)
        jobs = [self._build_job(self._sampler, name, sample, test_indices) for name in names]
        results = self._run_jobs("Scoring kernels", names, jobs)
        self._seconds = {name: result.seconds for name, result in zip(names, results, strict=True)}
        losses = self._compute_losses(jobs, results)
        lambdas = self._task.compute_lambdas(losses, len(test_indices))
        return list(map(KernelScore, names, losses.tolist(), lambdas.tolist(), strict=True))

    def _train_members(
        self, scores: list[KernelScore]
    ) -> tuple[list[Member], list[EstimatorGroup]]:
        sampler = self._sampler
        samples = sampler.draw_bootstraps(self._train, self._sample_size, self._settings.B)
        lambdas = np.array([score.probability for score in scores])
        names = [scores[index].kernel for index in sampler.draw_kernels(lambdas, len(samples))]
        candidates = self._limit_test_rows(self._train)
        jobs = []
        counts = []
        for name, sample in zip(names, samples, strict=True):
            out_of_bag = find_out_of_bag(candidates, sample, sampler.group_ids)
            test_indices = out_of_bag if len(out_of_bag) else candidates  # a tiny table has none
            jobs.append(self._build_job(sampler, name, sample, test_indices))
            counts.append(len(test_indices))
        results = self._run_jobs("Training members", names, jobs)
        losses = self._compute_losses(jobs, results)
        weights = self._task.compute_weights(losses, np.array(counts))
        members = list(map(Member, names, losses.tolist(), weights.tolist(), samples, strict=True))
        return members, _collect_groups(results)

    def _fit_validation_ensemble(self, ensemble: Ensemble) -> Ensemble | None:
        """Return None where the members' own out-of-bag rows give an unbiased score."""
        structure = self._dataset.structure
        indices = np.arange(self._dataset.n_train)
        members = ensemble.members
        if structure.time_blocks is not None:
            # In this order, every block gets much the same mix of kernels and weights.
            members = sorted(members, key=lambda member: (member.kernel, member.weight))
            splits = split_by_time(indices, structure.time_blocks)
        elif self._leaks_duplicates(members):
            by_group = Sampler(RStream(0), self._data, self._policy, structure.group_ids)
            splits = split_by_fold(indices, by_group.assign_folds(indices, _N_VALIDATION_FOLDS))
        else:
            return None
        # A separate stream leaves the caller's where R would.
        sampler = Sampler(RStream(0), self._data, self._policy, self._sampler.group_ids)

        def fit_members(members: list[Member], split_indices: Ints) -> Ensemble:
            jobs = []
            for member, index in zip(members, split_indices, strict=True):
                # Predicting these rows makes an overflow fail the fit, and not a later score.
                test = splits[index].test_indices
                test = test[subsample_indices(len(test), _MAX_TEST_ROWS)]
                jobs.append(self._build_job(sampler, member.kernel, member.train_indices, test))
            names = [member.kernel for member in members]
            results = self._run_jobs("Training validation members", names, jobs)
            return replace(ensemble, members=members, estimator_groups=_collect_groups(results))

        return build_validation_ensemble(
            members, splits, self._classes, fit_members, is_time_ordered=structure.times is not None
        )

    def _leaks_duplicates(self, members: list[Member]) -> bool:
        """Return whether, in some class, most out-of-bag rows have a duplicate in the bag."""
        group_ids = self._dataset.structure.group_ids
        if group_ids is None or self._sampler.group_ids is not None:
            return False
        indices = np.arange(self._dataset.n_train)
        counts = np.zeros((2, max(self._dataset.n_classes, 1)))
        for member in members:
            for count, ids in zip(counts, (None, group_ids), strict=True):
                out_of_bag = find_out_of_bag(indices, member.train_indices, ids)
                count += np.bincount(self._classes[out_of_bag], minlength=len(count))
        return bool((2 * counts[1] < counts[0]).any())

    def _limit_test_rows(self, indices: Ints) -> Ints:
        if self._settings.sample_size:
            return self._sampler.subsample_rows(indices, _MAX_TEST_ROWS)
        return indices

    def _build_job(self, sampler: Sampler, kernel: str, sample: Ints, test: Ints) -> TrainingJob:
        classes = self._classes[sample]
        n_rows = len(self._classes)
        keys, positions = np.unique(classes * n_rows + sample, return_inverse=True)
        estimates_gamma = self._settings.automatic_tuning and KERNEL_SPECS[kernel].estimates_gamma
        gamma_pairs = sampler.draw_gamma_pairs(sample) if estimates_gamma else None
        costs = self._class_costs
        calibration = None
        if self._dataset.n_classes:
            order = sampler.shuffle_within_classes(classes)  # R shuffles even for labels alone
            fold_ids = None
            if sampler.group_ids is not None:
                fold_ids = sampler.assign_folds(sample, CALIBRATION_FOLDS)[order]
            ratios = self._compute_class_ratios(sample)
            costs = self._class_costs * ratios
            if self._task.is_probabilistic:
                calibration = CalibrationFolds(order, fold_ids, class_weights=costs)
                if self._is_oversampled:
                    costs = compute_calibrated_costs(self._class_costs, ratios)
        return TrainingJob(
            parameters=self._parameters[kernel],
            row_indices=keys % n_rows,
            samples=[positions],
            class_costs=costs,
            test_indices=test,
            gamma_pairs=gamma_pairs,
            calibration=calibration,
        )

    def _compute_class_ratios(self, indices: Ints) -> Floats:
        if not self._is_oversampled:
            return np.ones(max(self._dataset.n_classes, 1))
        return compute_class_ratios(self._classes[: self._dataset.n_train], self._classes[indices])

    def _run_jobs(
        self, stage: str, kernels: list[str], jobs: list[TrainingJob]
    ) -> list[TrainingResult]:
        count = self._plan_workers(kernels, max(len(job.row_indices) for job in jobs), len(jobs))
        costs = [self._seconds[name] for name in kernels]
        arguments = [(job,) for job in jobs]
        results = self._workers.run_jobs(stage, train_svms, arguments, n_workers=count, costs=costs)
        self._n_unconverged += sum(not result.converged for result in results)
        return results

    def _plan_workers(self, kernels: list[str], n_rows: int, n_members: int) -> int:
        parameters = [self._parameters[name] for name in set(kernels)]
        available = self._workers.n_workers, self._workers.query_hosts()
        return plan_worker_count(self._data, parameters, n_rows, n_members, *available)

    def _compute_losses(self, jobs: list[TrainingJob], results: list[TrainingResult]) -> Floats:
        dataset = self._dataset
        losses = []
        for job, result in zip(jobs, results, strict=True):
            test = job.test_indices
            assert test is not None
            weights = None if dataset.weights is None else dataset.weights[test]
            if self._is_oversampled:
                ratios = self._compute_class_ratios(test)[self._classes[test]]
                weights = ratios if weights is None else ratios * weights
            losses.append(self._task.compute_loss(result.predictions, dataset.y[test], weights))
        return np.array(losses)


def _collect_groups(results: list[TrainingResult]) -> list[EstimatorGroup]:
    groups = [result.estimator_group for result in results]
    return [replace(group, member_indices=np.array([index])) for index, group in enumerate(groups)]
