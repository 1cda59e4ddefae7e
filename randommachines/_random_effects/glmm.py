"""Mixed models on a link's scale, by penalized quasi-likelihood (PQL). Least squares is a case."""

from dataclasses import dataclass

import numpy as np

from randommachines._families.families import Family
from randommachines._random_effects.equations import MixedDesign, MixedEquations
from randommachines._random_effects.likelihood import MixedFit, fit_reml
from randommachines._utils.arrays import Floats, Ints

_MAX_ITERATIONS = 20
# Bounds on the largest change of a row's linear predictor in one Newton step.
_MAX_STEP = 2.0
_TOLERANCE = 0.02
_MIN_HESSIAN = 1e-6
# It holds a coefficient constant.
_INFINITE_PENALTY = 1e20


@dataclass(frozen=True)
class GeneralizedMixedModel:
    """A model of one output's linear predictor. The other outputs stay at `offset`."""

    family: Family
    design: MixedDesign
    # (n_rows, n_outputs); and (n_rows,) each.
    offset: Floats
    y: Floats | Ints
    weights: Floats
    output: int

    def select_rows(self, indices: Ints) -> GeneralizedMixedModel:
        arrays = self.offset[indices], self.y[indices], self.weights[indices]
        design = self.design.select_rows(indices)
        return GeneralizedMixedModel(self.family, design, *arrays, self.output)

    def fit_variances(self, n_effective: float | None = None) -> MixedFit:
        coefficients: Floats = np.zeros((len(self.design.block_ids), 1))
        fit = None
        for _ in range(_MAX_ITERATIONS):
            response, weights = self._linearize(coefficients)
            fit = fit_reml(self.design, response, weights, fit, self.family.dispersion, n_effective)
            coefficients, has_converged = self._take_step(coefficients, fit.coefficients)
            if has_converged:
                break
        assert fit
        return fit

    def fit_coefficients(self, penalties: Floats, start: Floats) -> Floats:
        """Return the posterior mode for given variances, by Newton's method from `start`."""
        coefficients = start
        for _ in range(_MAX_ITERATIONS):
            response, weights = self._linearize(coefficients)
            sides = self.design.multiply_transposed(weights[:, None] * response)
            target = MixedEquations(self.design, weights).solve(penalties, sides, coefficients)
            coefficients, has_converged = self._take_step(coefficients, target)
            if has_converged:
                break
        return coefficients

    def compute_standard_errors(self, fit: MixedFit) -> Floats:
        """Return the (n_levels,) posterior sds, given the fixed coefficients as in lme4."""
        n_fixed = self.design.x.shape[1]
        penalties = fit.compute_penalties(self.design)
        penalties[:n_fixed] = _INFINITE_PENALTY
        equations = MixedEquations(self.design, self._linearize(fit.coefficients)[1])
        inverse = equations.compute_inverse_diagonal(penalties)
        return np.sqrt(fit.residual_variance * inverse[n_fixed:])

    def _linearize(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the (n_rows, 1) working response, and the working weights."""
        fitted = self.design.multiply(coefficients)
        predictor = self.offset.copy()
        predictor[:, self.output] += fitted[:, 0]
        gradient, hessian = self.family.compute_derivatives(predictor, self.y, self.output)
        hessian = np.maximum(hessian, _MIN_HESSIAN)
        return fitted - (gradient / hessian)[:, None], self.weights * hessian

    def _take_step(self, coefficients: Floats, target: Floats) -> tuple[Floats, bool]:
        """Return the damped iterate, and whether it has converged."""
        if self.family.dispersion is None:  # least squares needs a single step
            return target, True
        size = float(np.abs(self.design.multiply(target - coefficients)).max())
        fraction = _MAX_STEP / max(size, _MAX_STEP)
        return coefficients + fraction * (target - coefficients), size < _TOLERANCE
