"""The random effects that users see: the fitted ones, plus what the kernels took from them.

Kernels see a factor's dummies and descriptors, so they fit a part of its effects too.
"""

from dataclasses import replace

import numpy as np

from randommachines._ensemble.prediction import Predictor
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.rows import CompleteRows
from randommachines._random_effects.equations import MixedDesign
from randommachines._random_effects.likelihood import fit_reml
from randommachines._random_effects.model import RandomEffects
from randommachines._utils.arrays import Floats, subsample_indices
from randommachines._utils.runtime import limit_blas_threads

_MAX_ROWS = 50_000


def compute_total_effects(
    predictor: Predictor, spec: ModelSpec, rows: CompleteRows
) -> RandomEffects:
    """Add to each effect the kernels' mean difference between its level and a new one.

    `rows` are the training rows. The result has only table 0.
    """
    fitted = predictor.ensemble.random_effects
    assert fitted
    indices = subsample_indices(len(rows.positions), _MAX_ROWS)
    values = {name: value.take(indices) for name, value in rows.values.items()}
    known = spec.encode(values)
    assert known.terms
    factors = {index for term in spec.design.random_terms for index in term.factors}
    new = spec.encode_as_new_levels(values, factors)
    differences = _predict_kernels(predictor, known.x) - _predict_kernels(predictor, new.x)

    sizes = fitted.term_sizes
    # In this unit, squares cannot overflow.
    unit = float(np.max([np.abs(differences).max(), fitted.term_sds.max(), fitted.residual_sd]))
    projection = MixedDesign(np.ones((len(indices), 1)), known.terms.build_matrix(sizes), sizes)
    with limit_blas_threads():
        fit = fit_reml(projection, differences / unit, np.ones(len(indices)))
    effects = fitted.effects[0] / unit
    totals = effects + fit.coefficients[1:]
    # At REML's fixed point, a variance is the mean of the squared effects and their variances.
    gains = np.add.reduceat(totals**2 - effects**2, np.cumsum(sizes) - sizes)
    sds = np.sqrt(np.maximum((fitted.term_sds / unit) ** 2 + gains / sizes[:, None], 0))
    return replace(fitted, effects=unit * totals[None], term_sds=unit * sds, fold_ids=None)


def _predict_kernels(predictor: Predictor, x: Floats) -> Floats:
    """Return the linear predictor without effects, relative to the first class or to the mean."""
    link = predictor.ensemble.link
    assert link
    values = link.compute_linear_predictor(predictor.compute_decisions(x))
    if values.shape[1] == 2:
        return values - values[:, :1]
    return values - values.mean(axis=1, keepdims=True) if values.shape[1] > 2 else values
