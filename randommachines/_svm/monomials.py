"""Explicit features of the linear and polynomial kernels.

With z = (sqrt(gamma) x, sqrt(offset)) the kernel is (z.z')^degree. An SVM's decision value is
then a form  sum over s and j of  stem_s(z) * W[s, j] * z_j,  where the stems are the monomials
of one degree less. That needs no support vectors, and for degree 2 it is z'Wz.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randommachines._svm.kernels import Kernel
from randommachines._utils.arrays import Floats, Ints


def lift_points(kernel: Kernel, points: Floats) -> Floats:
    """Return z, of shape (n_coordinates, n_points)."""
    z = points.T if kernel.gamma == 1 else math.sqrt(kernel.gamma) * points.T
    return np.vstack([z, np.full(len(points), math.sqrt(kernel.offset))]) if kernel.offset else z


def evaluate_monomials(monomials: Ints, z: Floats) -> Floats:
    """Map coordinate indices of shape (n_monomials, degree) to (n_monomials, n_points) values."""
    if monomials.shape[1] == 0:
        return np.ones((1, z.shape[1]))
    values = z[monomials[:, 0]]
    for coordinates in monomials.T[1:]:
        values *= z[coordinates]
    return values


def _count_permutations(monomials: Ints) -> Floats:
    """Return the multinomial coefficient of each monomial."""
    counts = np.ones(len(monomials))
    run_lengths = np.ones(len(monomials))
    for index in range(1, monomials.shape[1]):
        run_lengths = np.where(monomials[:, index] == monomials[:, index - 1], run_lengths + 1, 1)
        counts *= (index + 1) / run_lengths
    return counts


def _find_extensions(stems: Ints, z: Floats) -> tuple[Ints, ...]:
    """Return the stem and coordinate indices of the distinct products that are not always 0."""
    nonzero_stems = (evaluate_monomials(stems, z) != 0).astype(np.float32)
    occurs = nonzero_stems @ (z != 0).astype(np.float32).T > 0
    if stems.shape[1]:
        occurs &= np.arange(len(z)) >= stems[:, -1:]
    occurs[0, 0] |= not occurs.any()  # a solver needs one feature, even if it is zero
    return np.nonzero(occurs)


@dataclass(frozen=True)
class FeatureMap:
    """The monomials that occur in one sample. Most products of a factor's dummies do not."""

    z: Floats
    stems: Ints

    @classmethod
    def from_kernel(cls, kernel: Kernel, points: Floats) -> FeatureMap | None:
        """Return None if `kernel` has no explicit features, or more stems than `points`."""
        if not kernel.has_explicit_features:
            return None
        z = np.ascontiguousarray(lift_points(kernel, points))
        stems: Ints = np.empty((1, 0), np.int64)
        for _ in range(int(kernel.degree) - 1):
            stem_indices, coordinates = _find_extensions(stems, z)
            if len(stem_indices) > len(points):
                return None
            stems = np.column_stack([stems[stem_indices], coordinates])
        return cls(z, stems)

    @cached_property
    def _extensions(self) -> tuple[Ints, ...]:
        return _find_extensions(self.stems, self.z)

    @cached_property
    def _monomials(self) -> Ints:
        stem_indices, coordinates = self._extensions
        return np.column_stack([self.stems[stem_indices], coordinates])

    @cached_property
    def _norms(self) -> Floats:
        return np.sqrt(_count_permutations(self._monomials))

    @cached_property
    def _stem_counts(self) -> Floats:
        return _count_permutations(self.stems)[:, None]

    @property
    def rank(self) -> int:
        return len(self._extensions[0])

    def compute_features(self, indices: Ints) -> Floats:
        """Return features of shape (rank, len(indices))."""
        values = evaluate_monomials(self._monomials, self.z.take(indices, axis=1))
        values *= self._norms[:, None]
        return values

    def convert_weights_to_form(self, weights: Floats) -> Floats:
        form = np.zeros((len(self.stems), len(self.z)))
        form[self._extensions] = weights * self._norms
        return form

    def convert_coefficients_to_form(self, indices: Ints, coefficients: Floats) -> Floats:
        support = np.flatnonzero(coefficients)
        z = self.z.take(indices[support], axis=1)
        weighted_stems = evaluate_monomials(self.stems, z) * coefficients[support]
        return self._stem_counts * (weighted_stems @ z.T)
