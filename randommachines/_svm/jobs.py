"""The inputs of the trainer. The caller has already made every random draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from randommachines._svm.kernels import Kernel
from randommachines._svm.problems import TOLERANCE
from randommachines._svm.solvers.base import ProblemSize, Solver
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats, Ints, Mask

CALIBRATION_FOLDS = 3


@dataclass(frozen=True)
class TrainingData:
    """The rows that all SVMs share."""

    x: Floats  # (n_rows, n_features)
    y: Floats | Ints  # class indices, or the response in regression
    scale_mask: Mask  # the features to standardize
    n_classes: int  # 0 in regression
    weights: Floats | None = None  # cost multipliers, with mean 1 in each class

    @property
    def classes(self) -> Ints:
        """Each row's class index, which is 0 in regression."""
        return np.asarray(self.y, np.intp) if self.n_classes else np.zeros(len(self.y), np.intp)

    @property
    def n_outputs(self) -> int:
        """The number of decision values of a one-vs-rest SVM."""
        return self.n_classes if self.n_classes > 2 else 1


@dataclass(frozen=True)
class SVMParameters:
    kernel: Kernel
    cost: float
    epsilon: float
    solver: Solver
    # Maps (scale_mask, mean, sd) to the feature transform, and whether to standardize y too.
    build_scaler: Callable[[Mask, Floats, Floats], tuple[FeatureTransform, bool]]
    # The error up to which the loss is quadratic. 0 gives R's hinge or epsilon-insensitive loss.
    huber_delta: float = 0.0

    def estimate_peak_bytes(self, data: TrainingData, n_rows: int) -> float:
        """Add the solver's memory and the copies of the points, for `n_rows` distinct rows."""
        n_features = int(data.x.shape[1])
        size = ProblemSize.from_shape(self.kernel, n_rows, n_features, data.n_classes)
        return self.solver.estimate_peak_bytes(size) + 6 * 8 * n_rows * n_features


@dataclass(frozen=True)
class CalibrationFolds:
    """The cross-validation folds for Platt scaling."""

    shuffled_indices: Ints  # into the sample: sorted by class, and shuffled within each
    fold_ids: Ints | None  # for each of those; None assigns them round-robin, as R does
    class_weights: Floats  # multipliers of each class's odds


@dataclass(frozen=True)
class TrainingJob:
    """The members of one estimator group, or their SVMs in some of its leaves."""

    parameters: SVMParameters
    # Distinct rows, sorted by class for R's SVM and otherwise by leaf.
    row_indices: Ints
    # Each member's sample, as indices into `row_indices`. They may repeat.
    samples: Sequence[Ints]
    # Each class's cost multiplier.
    class_costs: Floats
    # None gives R's SVM, which standardizes its own sample and is one-vs-one.
    # With a transform, the response is not scaled and the SVM is one-vs-rest.
    transform: FeatureTransform | None = None
    tolerance: float = TOLERANCE
    test_indices: Ints | None = None

    # For R's SVM: two arrays of indices into the sample, whose distances determine gamma.
    gamma_pairs: tuple[Ints, Ints] | None = None
    calibration: CalibrationFolds | None = None

    # With a transform: the n_leaves + 1 boundaries of the leaves in `row_indices`.
    leaf_starts: Ints | None = None
    # Both have shape (n_rows, n_members, n_outputs). Offsets are subtracted from the targets.
    offsets: Floats | None = None
    initial_coefficients: Floats | None = None
