"""Fitted SVMs that share a kernel, a feature transform and a basis."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from randommachines._families.links import Link
from randommachines._svm.basis import Basis
from randommachines._svm.kernels import Kernel
from randommachines._svm.transforms import FeatureTransform, TransformedRows
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import DataError

_MAX_DECISION = 1e150

# Maps rows, and the same rows transformed, to values of shape (n_rows, n_members, n_outputs).
type DecisionFunction = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class EstimatorGroup:
    """Members that are averaged before their link. An untuned member is a group of one."""

    member_indices: Ints
    kernel: Kernel
    transform: FeatureTransform
    basis: Basis
    coefficients: Floats  # (n_terms, n_members, n_outputs)
    intercepts: Floats  # (n_members, n_outputs)
    link: Link

    def scale_decisions(self, factors: Floats | float) -> EstimatorGroup:
        """Return a copy with its decision values multiplied by one factor, or one per member."""
        factors = np.reshape(factors, (-1, 1))
        coefficients = self.coefficients * factors
        return replace(self, coefficients=coefficients, intercepts=self.intercepts * factors)

    def compute_decisions(self, x_train: Floats, x: Floats) -> Floats:
        """Return (len(x), n_members, n_outputs) decision values. The basis indexes `x_train`."""
        decision_function = self.build_decision_function(TransformedRows(self.transform, x_train))
        return decision_function(x, self.transform.apply(x))

    def build_decision_function(
        self, train: TransformedRows, member_weights: Floats | None = None
    ) -> DecisionFunction:
        """Build the function for each member, or for their mean under `member_weights`."""
        # A fixed memory layout keeps the rounding of sums the same after saving and loading.
        coefficients = np.ascontiguousarray(self.coefficients)
        intercepts = np.ascontiguousarray(self.intercepts)
        if member_weights is not None and len(member_weights) > 1:
            coefficients = (member_weights @ coefficients)[:, None]
            intercepts = (member_weights @ intercepts)[None]
        n_terms, n_members, n_outputs = coefficients.shape
        weights = coefficients.reshape(n_terms, n_members * n_outputs)
        expand_points = self.basis.build_expansion(self.kernel, weights, train)

        def compute_decisions(x: Floats, points: Floats) -> Floats:
            decisions = expand_points(points).reshape(len(x), n_members, -1) + intercepts
            if not np.abs(decisions).max() < _MAX_DECISION:
                raise DataError(
                    "Predictions overflow, because some rows are extreme outliers. The largest "
                    f"absolute predictor value is {np.abs(x).max():.3g}; correct or transform it."
                )
            return decisions

        return compute_decisions
