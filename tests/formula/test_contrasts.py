"""Polynomial contrasts. tests_r_parity/saved compares them with live R's."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.helpers import build_model_matrix


def build_contrasts(n_levels):
    codes = np.arange(n_levels)
    table = {"f": pd.Categorical(codes % 2), "o": pd.Categorical(codes, ordered=True)}
    return build_model_matrix("f + o", table).to_numpy()[:, 2:]


@pytest.mark.parametrize("n_levels", [22, 23, 38, 39, 60, 95])
def test_contrasts_are_orthonormal_and_sum_to_zero(n_levels):
    basis = np.column_stack([np.full(n_levels, n_levels**-0.5), build_contrasts(n_levels)])
    assert_allclose(basis.T @ basis, np.eye(n_levels), atol=1e-10)


def test_contrasts_of_30_levels_match_recorded_r_values():
    expected = [0.14651902, 0.4208596, -0.14475789, 0.03981872]  # contr.poly(30)[15, 26:29]
    assert_allclose(build_contrasts(30)[14, 25:], expected, atol=1e-6)


@pytest.mark.parametrize("n_levels", [39, 60, 95])
def test_contrasts_above_38_levels_are_discrete_chebyshev_polynomials(n_levels):
    def evaluate_polynomial(degree, x):
        """Evaluate the closed form in exact integers."""
        return sum(
            (-1) ** (degree - k)
            * comb(degree + k, k)
            * comb(n_levels - 1 - k, degree - k)
            * comb(x, k)
            for k in range(degree + 1)
        )

    rows = [
        [evaluate_polynomial(degree, x) for degree in range(1, n_levels)] for x in range(n_levels)
    ]
    polynomials = np.array(rows, float)
    expected = polynomials / np.linalg.norm(polynomials, axis=0)
    assert_allclose(build_contrasts(n_levels), expected, atol=1e-12)
