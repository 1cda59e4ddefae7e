"""A kernel on fixed points, in the forms that solvers need."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randommachines._svm.kernels import BLOCK_ENTRIES, Kernel
from randommachines._svm.monomials import FeatureMap, evaluate_monomials
from randommachines._utils.arrays import Floats, Ints, make_batches


@dataclass(frozen=True)
class KernelMatrix:
    kernel: Kernel
    points: Floats

    @cached_property
    def feature_map(self) -> FeatureMap | None:
        return FeatureMap.from_kernel(self.kernel, self.points)

    @property
    def rank(self) -> float:
        return self.feature_map.rank if self.feature_map else math.inf

    def multiply_submatrix(self, indices: Ints, coefficients: Floats) -> Floats:
        """Return `K[np.ix_(indices, indices)] @ coefficients`, computed in float64."""
        support = indices[coefficients != 0]
        values = coefficients[coefficients != 0]
        features = self.feature_map
        if features and len(features.stems) < len(support):
            form = features.convert_coefficients_to_form(support, values)
            z = features.z.take(indices, axis=1)
            stems = evaluate_monomials(features.stems, z)
            return np.asarray(np.einsum("sn,sn->n", form @ z, stems))
        batches = make_batches(len(indices), max(BLOCK_ENTRIES // max(len(support), 1), 64))
        evaluate = self.kernel.bind_points(self.points[support], float)
        return np.concatenate([evaluate(self.points[indices[batch]]) @ values for batch in batches])
