"""Henderson's mixed-model equations  (A'WA + diag(penalties)) coefficients = A'Wy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.runtime import raise_if_cancelled

# Up to this many operations the system is solved directly, and beyond it by conjugate gradients.
_MAX_DIRECT_OPERATIONS = 3e8
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 500
# The posterior draws that estimate the diagonal of the inverse in a large system.
_N_DRAWS = 8


@dataclass(frozen=True)
class MixedDesign:
    """A = [x, z]. The first column of `x` is the intercept, and each row has one level a term."""

    # (n_rows, n_fixed), dense; and (n_rows, n_levels), sparse, with the terms side by side.
    x: Floats
    z: Any
    term_sizes: Ints

    @cached_property
    def block_ids(self) -> Ints:
        """For each coefficient: 0 for the intercept, 1 for the slopes, and 2 + its term's index."""
        sizes = [1, self.x.shape[1] - 1, *self.term_sizes]
        return np.repeat(np.arange(len(sizes)), sizes)

    def select_rows(self, indices: Ints) -> MixedDesign:
        return MixedDesign(self.x[indices], self.z[indices], self.term_sizes)

    def multiply(self, coefficients: Floats) -> Floats:
        """Return A @ coefficients."""
        fixed, random = np.split(coefficients, [self.x.shape[1]])
        return np.asarray(self.x @ fixed + self.z @ random)

    def multiply_transposed(self, values: Floats) -> Floats:
        """Return A' @ values."""
        return np.vstack([self.x.T @ values, self.z.T @ values])


class MixedEquations:
    """The equations of one design and one set of weights, for any penalties."""

    def __init__(self, design: MixedDesign, weights: Floats) -> None:
        self._design = design
        self._weights = weights
        weighted_x = weights[:, None] * design.x
        self._xx = design.x.T @ weighted_x
        self._zx = design.z.T @ weighted_x
        self._zz = (design.z.T @ design.z.multiply(weights[:, None])).tocsr()
        self.diagonal: Floats = np.append(self._xx.diagonal(), self._zz.diagonal())
        # The largest term's block is diagonal, so it is eliminated at little cost.
        self._in_largest = design.block_ids == 2 + design.term_sizes.argmax()
        n_others = float(np.count_nonzero(~self._in_largest))
        self._is_direct = len(self.diagonal) * n_others**2 <= _MAX_DIRECT_OPERATIONS
        self._draws: Floats | None = None
        self._eliminated_penalties: Floats | None = None

    def solve(self, penalties: Floats, sides: Floats, start: Floats | None = None) -> Floats:
        """Solve for `sides` of shape (n_coefficients, n_sides). `start` is a guess."""
        if not self._is_direct:
            return self._solve_iteratively(penalties, sides, start)
        largest = self._in_largest
        pivots, coupling, schur = self._eliminate_largest(penalties)
        solution = np.empty(sides.shape)
        solution[~largest] = np.linalg.solve(schur, sides[~largest] - coupling.T @ sides[largest])
        solution[largest] = sides[largest] / pivots[:, None] - coupling @ solution[~largest]
        return solution

    def compute_inverse_diagonal(self, penalties: Floats) -> Floats:
        """Return the posterior variances of the coefficients, over the residual variance."""
        if not self._is_direct:
            return self._estimate_inverse_diagonal(penalties)
        pivots, coupling, schur = self._eliminate_largest(penalties)
        inverse = np.linalg.inv(schur)
        diagonal = np.empty(len(penalties))
        diagonal[~self._in_largest] = inverse.diagonal()
        diagonal[self._in_largest] = 1 / pivots + np.vecdot(coupling @ inverse, coupling)
        return diagonal

    @cached_property
    def _dense_blocks(self) -> tuple[Floats, Floats]:
        """The columns outside the largest term: in its rows, and in the other rows."""
        is_other = ~self._in_largest[len(self._xx) :]
        fixed_rows = np.hstack([self._xx, self._zx[is_other].T])
        columns = np.vstack([fixed_rows, np.hstack([self._zx, self._zz[:, is_other].toarray()])])
        return columns[self._in_largest], columns[~self._in_largest]

    def _eliminate_largest(self, penalties: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the diagonal block D, D^-1 B, and the Schur complement."""
        raise_if_cancelled()
        if penalties is not self._eliminated_penalties:  # REML solves and inverts with the same
            cross, others = self._dense_blocks
            pivots = (self.diagonal + penalties)[self._in_largest]
            coupling = cross / pivots[:, None]
            schur = others + np.diag(penalties[~self._in_largest]) - cross.T @ coupling
            self._elimination = pivots, coupling, schur
            self._eliminated_penalties = penalties
        return self._elimination

    def _multiply(self, penalties: Floats, vectors: Floats) -> Floats:
        fixed, random = np.split(vectors, [len(self._xx)])
        parts = self._xx @ fixed + self._zx.T @ random, self._zx @ fixed + self._zz @ random
        return np.asarray(np.vstack(parts) + penalties[:, None] * vectors)

    def _solve_iteratively(self, penalties: Floats, sides: Floats, start: Floats | None) -> Floats:
        """Run block-Jacobi conjugate gradients on all sides at once, which scipy's cannot do."""
        n_fixed = len(self._xx)
        fixed_inverse = np.linalg.inv(self._xx + np.diag(penalties[:n_fixed]))
        pivots = (self.diagonal + penalties)[n_fixed:, None]

        def precondition(vectors: Floats) -> Floats:
            return np.vstack([fixed_inverse @ vectors[:n_fixed], vectors[n_fixed:] / pivots])

        solution = np.zeros(sides.shape) if start is None else start.copy()
        target = _TOLERANCE**2 * np.vecdot(sides.T, precondition(sides).T)
        residual = sides - self._multiply(penalties, solution)
        direction = precondition(residual)
        norm = np.vecdot(residual.T, direction.T)
        for _ in range(_MAX_ITERATIONS):
            if (norm <= target).all():
                break
            raise_if_cancelled()
            product = self._multiply(penalties, direction)
            step = norm / np.maximum(np.vecdot(direction.T, product.T), 1e-300)
            solution += step * direction
            residual -= step * product
            preconditioned = precondition(residual)
            previous, norm = norm, np.vecdot(residual.T, preconditioned.T)
            direction = preconditioned + norm / np.maximum(previous, 1e-300) * direction
        return solution

    @cached_property
    def _noise(self) -> tuple[Floats, Floats]:
        """Fixed normal draws with the covariance A'WA, and with the identity."""
        generator = np.random.default_rng(0)
        by_row = generator.normal(size=(len(self._weights), _N_DRAWS))
        by_row *= np.sqrt(self._weights)[:, None]
        standard = generator.normal(size=(len(self.diagonal), _N_DRAWS))
        return self._design.multiply_transposed(by_row), standard

    def _estimate_inverse_diagonal(self, penalties: Floats) -> Floats:
        """Use the Rao-Blackwellized Monte Carlo estimator of Siden et al. (2018)."""
        data_noise, prior_noise = self._noise
        sides = data_noise + np.sqrt(penalties)[:, None] * prior_noise
        self._draws = self._solve_iteratively(penalties, sides, self._draws)
        pivots = (self.diagonal + penalties)[:, None]
        conditional_means = self._draws - self._multiply(penalties, self._draws) / pivots
        return np.asarray(1 / pivots[:, 0] + np.square(conditional_means).mean(axis=1))
