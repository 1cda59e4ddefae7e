"""Variance components by restricted maximum likelihood (REML)."""

from dataclasses import dataclass

import numpy as np

from randommachines._random_effects.equations import MixedDesign, MixedEquations
from randommachines._utils.arrays import Floats

_MAX_ITERATIONS = 60
# A block has converged if its variance changes by this fraction, or its degrees of freedom by this.
_TOLERANCE = 2e-3
# Of a variance, relative to the residual variance. They keep the equations well conditioned.
_RATIO_BOUNDS = (1e-9, 1e6)


@dataclass(frozen=True)
class MixedFit:
    # (n_coefficients, n_outputs). The outputs share the variances.
    coefficients: Floats
    # For each block of the design: its variance over the residual variance.
    ratios: Floats
    residual_variance: float

    def compute_penalties(self, design: MixedDesign) -> Floats:
        return 1 / self.ratios[design.block_ids]


def fit_reml(
    design: MixedDesign,
    y: Floats,
    weights: Floats,
    start: MixedFit | None = None,
    residual_variance: float | None = None,
    n_effective: float | None = None,
) -> MixedFit:
    """Fit (n_rows, n_outputs) `y` by the Fellner-Schall iteration, whose fixed point is REML's.

    The slopes of `design.x` are one more block of effects, which makes them a ridge regression.
    `n_effective` replaces the number of rows in the residual degrees of freedom.
    """
    equations = MixedEquations(design, weights)
    sides = design.multiply_transposed(weights[:, None] * y)
    total_squares = float(weights @ np.square(y).sum(axis=1))
    blocks = design.block_ids
    ratios = start.ratios if start else np.append(np.inf, np.ones(blocks.max()))
    coefficients = start.coefficients if start else None
    for _ in range(_MAX_ITERATIONS):
        penalties = 1 / ratios[blocks]
        coefficients = equations.solve(penalties, sides, coefficients)
        inverse = equations.compute_inverse_diagonal(penalties)
        # `inverse` may be an estimate, so the floor is a small part of the unconfounded value.
        unconfounded = np.bincount(blocks, equations.diagonal / (equations.diagonal + penalties))
        freedoms = np.maximum(np.bincount(blocks, 1 - penalties * inverse), 1e-3 * unconfounded)
        squares = np.square(coefficients).sum(axis=1)
        variance = residual_variance
        if variance is None:
            residual_squares = total_squares - np.vdot(coefficients, sides) - penalties @ squares
            residual_squares = max(residual_squares, 1e-12 * total_squares, 1e-300)
            residual_freedom = max((n_effective or len(y)) - freedoms.sum(), 1e-3)
            variance = residual_squares / y.shape[1] / residual_freedom
        fit = MixedFit(coefficients, ratios, variance)
        updated = np.bincount(blocks, squares) / y.shape[1] / np.maximum(freedoms, 1e-300)
        ratios = np.append(np.inf, (updated[1:] / variance).clip(*_RATIO_BOUNDS))
        changes = np.abs(np.log(ratios[1:] / fit.ratios[1:])) * np.minimum(freedoms[1:], 1)
        if changes.max() < _TOLERANCE:
            break
    return fit
