"""The rows as the tuner sees them: encoded targets, and a winsorized response."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.outliers import compute_inlier_range, find_response_outliers
from randommachines._ensemble.tasks import LabelTask, ProbabilityTask, Task
from randommachines._families.families import Binomial, Family, Gaussian, Multinomial
from randommachines._resampling.oversampling import compute_class_ratios
from randommachines._svm.jobs import TrainingData
from randommachines._svm.scaling import build_response_link
from randommachines._tuning.scoring import Scorer
from randommachines._utils.arrays import Floats, Ints, select_weights


@dataclass(frozen=True)
class TuningData:
    dataset: Dataset
    # What the SVMs train on, in which a numeric response is standardized.
    training: TrainingData
    task: Task
    family: Family
    # (n_rows,): the response, with the rows at `response_outliers` winsorized.
    y: Floats | Ints
    response_outliers: Ints
    # (n_rows, n_outputs): the leave-one-out random effects, once the pilot model has them.
    effects: Floats | None = None

    @property
    def train_indices(self) -> Ints:
        return np.arange(self.dataset.n_train)

    @cached_property
    def targets(self) -> Floats:
        """Of shape (n_rows, n_outputs)."""
        return self.family.encode_targets(self.y)

    @cached_property
    def kernel_targets(self) -> Floats:
        """What the random effects leave of `targets`."""
        return self.targets if self.effects is None else self.targets - self.effects

    @cached_property
    def distinct_rows(self) -> tuple[Ints, Floats]:
        """The first index of each set of duplicates, and every row's set's mean kernel target."""
        ids = self.dataset.structure.duplicate_ids
        if ids is None:
            return self.train_indices, self.kernel_targets
        weights = select_weights(self.dataset.weights, self.train_indices)
        sums = [np.bincount(ids, weights * output) for output in self.kernel_targets[: len(ids)].T]
        means = np.transpose(sums / np.bincount(ids, weights))
        return np.sort(np.unique(ids, return_index=True)[1]), means[ids]

    def build_scorer(self, indices: Ints) -> Scorer:
        """Score held-out rows, reweighted to the class frequencies of `train` if they are its."""
        task = self.task
        if isinstance(task, LabelTask):  # an error rate is too coarse to guide a search
            task = ProbabilityTask(task.policy, task.class_weights)
        weights = select_weights(self.dataset.weights, indices)
        if indices.max() >= self.dataset.n_train:
            family = replace(self.family, predicts_mean=False)
            return Scorer(task, family, self.y[indices], weights, indices)
        classes = self.training.classes
        ratios = compute_class_ratios(classes[: self.dataset.n_train], classes[indices])
        group_ids = self.dataset.structure.get_group_ids(indices)
        weights = weights * ratios[classes[indices]]
        return Scorer(task, self.family, self.y[indices], weights, group_ids)


def prepare_data(
    dataset: Dataset, training: TrainingData, task: Task, *, predicts_mean: bool
) -> TuningData:
    if dataset.n_classes:
        family = (Binomial if dataset.n_classes == 2 else Multinomial)(dataset.class_weights)
        return TuningData(dataset, training, task, family, dataset.y, np.empty(0, np.intp))
    y, outliers = _winsorize_response(dataset)
    gaussian = _build_gaussian(y[: dataset.n_train], predicts_mean=predicts_mean)
    training = replace(training, y=gaussian.encode_targets(y)[:, 0])
    return TuningData(dataset, training, task, gaussian, y, outliers)


def _winsorize_response(dataset: Dataset) -> tuple[Floats, Ints]:
    """Return the response with the outliers of `train` clipped, and their indices."""
    y = dataset.y.astype(float)
    y_train = y[: dataset.n_train]
    outliers = find_response_outliers(dataset.x[: dataset.n_train], y_train)
    y_train.clip(*compute_inlier_range(y_train, outliers), out=y_train)
    return y, outliers


def _build_gaussian(y: Floats, *, predicts_mean: bool) -> Gaussian:
    """Allow predictions one range beyond the ends of `y`, but not below 0 if `y` never is."""
    bounds = np.array([2 * y.min() - y.max(), 2 * y.max() - y.min()])
    link = build_response_link(y, np.ones(len(y)))
    link = replace(link, bounds=bounds.clip(0) if y.min() >= 0 else bounds)
    return Gaussian(link, predicts_mean=predicts_mean)
