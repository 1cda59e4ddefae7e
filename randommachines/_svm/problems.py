"""The quadratic program that defines every SVM. Solvers take many of them at a time.

It minimizes  |w|^2 / 2 + sum of cost * loss(slack)  over f = w.x + b. The slack is the distance by
which f is more than epsilon below or above the target; in classification only one side counts.
The loss is the slack itself, or Huber's: quadratic up to `huber_delta`, and linear beyond.
The dual has one signed coefficient for each row, and they sum to zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from randommachines._utils.arrays import Floats, Ints, Mask

TOLERANCE = 1e-3
# For a fold, whose decision values only feed a score or a sigmoid and whose errors average out.
FOLD_TOLERANCE = 2e-2
# Solvers need finite bounds, so the squared loss is Huber's with a delta that few rows reach.
MAX_HUBER_DELTA = 20.0


@dataclass(frozen=True)
class Problems:
    """A problem for each block and each variant.

    A block is a contiguous range of entries, such as the points of two classes or of one leaf.
    A variant gives each entry a target and a cost, as for one fold, member or class.
    Unless noted, arrays have shape (n_variants, n_entries), or broadcast to it.
    """

    point_indices: Ints  # (n_entries,)
    block_starts: Ints  # (n_blocks + 1,)
    targets: Floats
    # 1 where only a value below the target has a loss, -1 where only one above it, and 0 for both.
    sides: Floats
    # The number of rows that an entry represents, and the cost of one such row.
    counts: Floats
    unit_costs: Floats
    tolerances: Floats  # (n_variants,)
    epsilon: float = 0.0
    huber_delta: float = 0.0
    # A warm start, for solvers that support one.
    initial_coefficients: Floats | None = None
    # For each variant of a single block, its entries in the order in which R passes them.
    orders: Sequence[Ints] = ()

    @property
    def is_regression(self) -> bool:
        return not self.sides.flat[0]

    def get_block_slice(self, block: int) -> slice:
        return slice(*self.block_starts[block : block + 2].tolist())

    @cached_property
    def block_sizes(self) -> Ints:
        return np.diff(self.block_starts)

    @cached_property
    def bounds_and_ridge(self) -> Floats:
        """The coefficients' lower bounds, upper bounds and ridge, stacked on a new first axis."""
        costs = self.counts * self.unit_costs
        bounds = 2 * self.huber_delta * costs if self.huber_delta else costs
        stacked = np.zeros((3, *costs.shape))
        np.negative(bounds, out=stacked[0], where=self.sides <= 0)
        np.positive(bounds, out=stacked[1], where=self.sides >= 0)
        if self.huber_delta:
            np.divide(0.5, costs, out=stacked[2], where=costs > 0)
        return stacked

    def select_block(self, values: Floats, block: int) -> Floats:
        """Return one block of `values`, broadcast to shape (n_variants, block_size)."""
        return np.broadcast_to(values, self.counts.shape)[:, self.get_block_slice(block)]

    def compute_kkt_violations(self, coefficients: Floats, residuals: Floats, block: int) -> Floats:
        """Return the gap of the maximal violating pair, for each variant of `block`."""
        lower, upper, _ = self.bounds_and_ridge[:, :, self.get_block_slice(block)] * (1 - 1e-9)
        up = down = residuals
        if self.epsilon:
            up = residuals - np.where(coefficients >= 0, self.epsilon, -self.epsilon)
            down = residuals + np.where(coefficients <= 0, self.epsilon, -self.epsilon)
        highest = up.max(axis=1, where=coefficients < upper, initial=-np.inf)
        lowest = down.min(axis=1, where=coefficients > lower, initial=np.inf)
        return np.asarray(highest - lowest)


@dataclass(frozen=True)
class Solutions:
    """The arrays that solvers fill."""

    coefficients: Floats  # (n_variants, n_entries)
    fitted: Floats  # (n_variants, n_entries)
    intercepts: Floats  # (n_variants, n_blocks)
    solved: Mask  # (n_variants, n_blocks)
    # The primal w by (variant, block), for the problems that were solved on explicit features.
    weights: dict[tuple[int, int], Floats] = field(default_factory=dict)

    @classmethod
    def allocate_for(cls, problems: Problems) -> Solutions:
        shape = len(problems.counts), len(problems.block_sizes)
        fitted = np.full(problems.counts.shape, np.nan)
        return cls(np.zeros(fitted.shape), fitted, np.zeros(shape), np.zeros(shape, bool))

    def find_unsolved_blocks(self) -> list[int]:
        return np.flatnonzero(~self.solved.all(axis=0)).tolist()


def estimate_rounding_errors(coefficients: Floats, diagonal: Floats, block_starts: Ints) -> Floats:
    """Estimate the error in fitted values from float32 kernel values: (n_variants, n_blocks)."""
    max_diagonal = np.maximum.reduceat(diagonal, block_starts[:-1])
    squares = np.add.reduceat(np.square(coefficients) * diagonal, block_starts[:-1], axis=1)
    return np.asarray(2 * np.finfo(np.float32).eps * np.sqrt(max_diagonal * squares))
