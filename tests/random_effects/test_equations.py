"""The sparse solvers and REML, against dense linear algebra and a general optimizer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

from randommachines._families.families import Binomial
from randommachines._random_effects import equations
from randommachines._random_effects.equations import MixedDesign, MixedEquations
from randommachines._random_effects.glmm import GeneralizedMixedModel
from randommachines._random_effects.likelihood import fit_reml
from randommachines._random_effects.terms import TermRows

N_ROWS = 300


def make_problem(seed):
    """Return a design with two crossed terms, its dense matrix, a response and weights."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(8, 30, size=2)
    codes = rng.integers(-1, sizes, size=(N_ROWS, 2))
    covariates = np.column_stack([np.ones(N_ROWS), rng.normal(size=N_ROWS)])
    x = np.column_stack([np.ones(N_ROWS), rng.normal(size=(N_ROWS, 3))])
    design = MixedDesign(x, TermRows(codes, covariates).build_matrix(sizes), sizes)
    blocks = [(codes[:, [i]] == np.arange(sizes[i])) * covariates[:, [i]] for i in range(2)]
    dense = np.hstack([x, *blocks])
    y = dense @ rng.normal(size=(dense.shape[1], 1)) + rng.normal(size=(N_ROWS, 1))
    return design, dense, y, rng.uniform(0.5, 2, N_ROWS)


@pytest.fixture(params=["direct", "iterative"])
def method(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(equations, "_MAX_DIRECT_OPERATIONS", 0)
        monkeypatch.setattr(equations, "_N_DRAWS", 2000)  # so that a bias is not lost in noise
    return request.param


@pytest.mark.parametrize("seed", range(4))
def test_solution_and_inverse_diagonal_equal_dense_ones(seed, method):
    design, dense, y, weights = make_problem(seed)
    penalties = np.array([0, 0.3, 1.0, 2.0])[design.block_ids]
    matrix = dense.T @ (weights[:, None] * dense) + np.diag(penalties)
    sides = dense.T @ (weights[:, None] * y)
    system = MixedEquations(design, weights)
    assert_allclose(system.solve(penalties, sides), np.linalg.solve(matrix, sides), atol=1e-3)
    ratios = system.compute_inverse_diagonal(penalties) / np.linalg.inv(matrix).diagonal()
    assert_allclose(ratios, 1, rtol=1e-7 if method == "direct" else 0.1)


@pytest.mark.parametrize("seed", range(3))
def test_variances_maximize_the_restricted_likelihood(seed, method):
    design, dense, y, weights = make_problem(seed)

    def compute_deviance(log_variances):
        *by_block, residual = np.exp(log_variances)
        prior = np.take(by_block, design.block_ids[1:] - 1)
        covariance = dense[:, 1:] * prior @ dense[:, 1:].T + np.diag(residual / weights)
        solved = np.linalg.solve(covariance, np.column_stack([y, dense[:, 0]]))
        cross, precision = solved.sum(axis=0)
        quadratic = y[:, 0] @ solved[:, 0] - cross**2 / precision
        return np.linalg.slogdet(covariance).logabsdet + np.log(precision) + quadratic

    expected = np.exp(minimize(compute_deviance, np.zeros(4), method="L-BFGS-B").x)
    fit = fit_reml(design, y, weights)
    variances = np.append(fit.ratios[1:], 1) * fit.residual_variance
    assert_allclose(variances, expected, rtol=0.005 if method == "direct" else 0.01)


def test_logistic_coefficients_are_the_posterior_mode(method):
    design, dense, latent, weights = make_problem(0)
    y = (latent[:, 0] > 0).astype(int)
    penalties = np.array([0, 0.3, 1.0, 2.0])[design.block_ids]
    offset = np.column_stack([np.zeros(N_ROWS), np.linspace(-1, 1, N_ROWS)])
    model = GeneralizedMixedModel(Binomial(np.ones(2)), design, offset, y, weights, output=1)
    coefficients = model.fit_coefficients(penalties, np.zeros((len(penalties), 1)))[:, 0]
    residuals = y - expit(offset[:, 1] + dense @ coefficients)
    assert_allclose(dense.T @ (weights * residuals), penalties * coefficients, atol=0.01)
