"""Case weights for a mixed model, which reads a level's total weight as its precision."""

import numpy as np
lazy import scipy

from randommachines._random_effects.equations import MixedDesign
from randommachines._random_effects.likelihood import fit_reml
from randommachines._utils.arrays import Floats


def scale_weights_by_level(design: MixedDesign, y: Floats, weights: Floats) -> tuple[Floats, float]:
    """Divide each level's weights by their design effect, in the term with the most levels.

    A row's noise variance is taken as a + b / weight. Precision weights have a = 0, and are kept.
    Survey weights have b = 0, and sum to the effective size (Pfeffermann et al., 1998).
    Also return the effective number of rows.
    """
    if weights.min() == weights.max():
        return weights, len(y)
    fit = fit_reml(design, y, np.ones(len(y)))
    squares = np.square(y - design.multiply(fit.coefficients)).sum(axis=1)
    largest = design.term_sizes.argmax()
    levels = design.z.indices.reshape(len(y), -1)[:, largest]

    def sum_by_level(values: Floats) -> Floats:
        return np.asarray(np.bincount(levels, values)[levels], float)

    basis = np.array([np.ones(len(y)), 1 / weights])
    # A residual has a part of its own row's noise, and a part of its whole level's.
    leverages = 1 / (sum_by_level(basis[0]) + 1 / fit.ratios[2 + largest])
    expected = [(1 - 2 * leverages) * term + leverages**2 * sum_by_level(term) for term in basis]
    components = scipy.optimize.nnls(np.transpose(expected), squares)[0]
    variances = components @ basis
    if not variances.all():
        return weights, len(y)
    scaled = weights * sum_by_level(weights) / sum_by_level(weights**2 * variances)
    # In this unit, the residual variance is that of a row of weight 1.
    return scaled * components.sum(), float(scaled @ variances)
