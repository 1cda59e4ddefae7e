"""The input of a fit, as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from randommachines._random_effects.terms import Features, TermRows
from randommachines._resampling.structure import SampleStructure
from randommachines._svm.jobs import TrainingData
from randommachines._utils.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class RandomDesign:
    rows: TermRows
    # (n_terms,): the number of levels.
    term_sizes: Ints
    # (n_features,): the columns of `x` that no random-effect term repeats.
    fixed_mask: Mask


@dataclass(frozen=True)
class Dataset:
    """The first `n_train` rows are those of `train`, and any others are those of `validation`."""

    # (n_rows, n_features).
    x: Floats
    # (n_rows,): class indices, or the response in regression.
    y: Floats | Ints
    n_train: int
    # (n_classes,); empty in regression.
    class_weights: Floats
    # (n_rows,): case weights, with a mean of 1 in `train`.
    weights: Floats | None
    # (n_features,): the columns to standardize; and an id that the dummies of one factor share.
    scale_mask: Mask
    column_groups: Ints
    random_design: RandomDesign | None
    # Of the rows of `train` alone.
    structure: SampleStructure

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def features(self) -> Features:
        return Features(self.x, self.random_design.rows if self.random_design else None)

    def copy_x_train(self) -> Floats:
        """Return the rows of `train`, without a reference to those of `validation`."""
        return self.x[: self.n_train].copy() if self.n_train < len(self.x) else self.x

    def to_training_data(self) -> tuple[TrainingData, Floats]:
        """Return the SVMs' data, and the (n_classes,) cost of a row of each class.

        A class's mean case weight joins its class weight, so that either gives the same model.
        """
        data = TrainingData(self.x, self.y, self.scale_mask, self.n_classes)
        if self.weights is None:
            return data, self.class_weights
        classes = data.classes[: self.n_train]
        means = np.bincount(classes, self.weights[: self.n_train]) / np.bincount(classes)
        # Rounded, or the last digits that the weights' unit leaves would change a solver's path.
        relative = (self.weights / means[data.classes]).astype(np.float32).astype(float)
        class_costs = self.class_weights * means if self.n_classes else self.class_weights
        return replace(data, weights=relative), class_costs
