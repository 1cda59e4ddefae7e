"""A fitted ensemble: all that prediction needs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from randommachines._ensemble.tasks import Task
from randommachines._families.links import Link
from randommachines._random_effects.model import DuplicateEffects, RandomEffects
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Member:
    """One bagged SVM.

    Attributes
    ----------
    kernel : str
        The kernel's name, such as `"rbfdot"`.
    loss : float
        Its out-of-bag Brier score, error rate or regression loss.
    weight : float
        Its entry in `kernel_weight` or `kernel_weight_norm`.
    """

    kernel: str
    loss: float
    weight: float
    train_indices: Ints
    # The only rows on which it may be evaluated. None allows any group that it did not train on.
    test_indices: Ints | None = None

    def __repr__(self) -> str:
        return f"Member(kernel={self.kernel!r}, loss={self.loss:.4g}, weight={self.weight:.4g})"


@dataclass(frozen=True)
class KernelScore:
    """One kernel's validation loss before bagging, its lambda, and what tuning chose for it."""

    kernel: str
    loss: float
    probability: float
    tuned_parameters: dict[str, Any] = field(default_factory=dict)
    huber_delta: float = 0.0
    feature_scales: Floats | None = None
    uses_quantiles: bool = False
    asinh_features: Ints | None = None


@dataclass(frozen=True)
class LevelEffects:
    """In a model from release 0.3.0, the target encoding of the columns with level codes."""

    columns: Ints
    # Where each column's levels start in a table. Just before them is the prior, for level -1.
    starts: Ints
    # (1 + n_folds, n_levels): fitted to all rows, and then without each fold.
    tables: Floats
    folds: Ints

    def encode_levels(self, x: Floats, train_indices: Ints | None = None) -> Floats:
        """Replace codes by effects. The rows at `train_indices` get out-of-fold effects."""
        table = 0 if train_indices is None else 1 + self.folds[train_indices, None]
        x = x.copy()
        x[:, self.columns] = self.tables[table, self.starts + x[:, self.columns].astype(np.intp)]
        return x


@dataclass(frozen=True)
class CrossFit:
    """The (n_folds, n_members) weights and the links, refitted without each fold, to score it."""

    fold_ids: Ints
    weights: Floats
    links: list[Link]


@dataclass(frozen=True)
class Ensemble:
    """It predicts the inverse link of: effects + sum of `nystroem` + mean of `estimator_groups`."""

    # (n_train, n_features): the rows to which samples and support vectors refer.
    x: Floats
    task: Task
    kernel_scores: list[KernelScore]
    members: list[Member]
    # Each member is in one of these, unless the Nystroem model leaves nothing to fit.
    estimator_groups: list[EstimatorGroup]
    # The Nystroem model's kernel components. Every member is in each.
    nystroem: list[EstimatorGroup] = field(default_factory=list)
    link: Link | None = None
    level_effects: LevelEffects | None = None
    # If present, it is scored instead of this ensemble: it holds out whole groups or time blocks.
    validation_ensemble: Ensemble | None = None
    cross_fit: CrossFit | None = None
    random_effects: RandomEffects | None = None
    duplicate_effects: DuplicateEffects | None = None

    @property
    def is_time_ordered(self) -> bool:
        """Whether it is evaluated on time blocks."""
        return (self.validation_ensemble or self).members[0].test_indices is not None

    def compute_mixing_weights(self) -> Floats:
        return self.task.compute_mixing_weights(np.array([each.weight for each in self.members]))

    def apply_level_effects(self, x: Floats, train_indices: Ints | None = None) -> Floats:
        return self.level_effects.encode_levels(x, train_indices) if self.level_effects else x


@dataclass(frozen=True)
class EnsembleFit:
    ensemble: Ensemble
    # The rows that the holdout split left for training, in drawn order.
    train_indices: Ints
    n_unconverged: int = 0
    # The indices of the rows whose values tuning clipped.
    clipped_columns: dict[int, Ints] = field(default_factory=dict)
    clipped_responses: Ints = field(default_factory=lambda: np.empty(0, np.intp))
