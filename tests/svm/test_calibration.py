import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from randommachines._families.calibration import fit_softmax
from randommachines._families.coupling import count_votes
from randommachines._families.links import LogitLink
from randommachines._families.platt import fit_platt_sigmoids


@pytest.mark.parametrize("weights", [(1.0, 1.0), (1.0, 4.0)])
def test_platt_sigmoid_matches_logistic_regression_on_smoothed_targets(weights):
    rng = np.random.default_rng(0)
    is_positive = np.arange(100) < 30
    decisions = is_positive + rng.normal(size=100)
    targets = np.where(is_positive, 31 / 32, 1 / 72)
    expected = LogisticRegression(alpha=1e-12, tol=1e-10).fit(
        np.tile(decisions, 2)[:, None],
        np.repeat([1, 0], 100),
        np.r_[weights[1] * targets, weights[0] * (1 - targets)],
    )
    link = fit_platt_sigmoids(
        decisions=np.r_[50 * decisions[::3], decisions],
        signs=np.r_[is_positive[::3], is_positive] - 0.5,
        pair_starts=np.array([0, 34, 134]),
        counts=np.ones(134),
        class_weights=np.column_stack([(1.0, 1.0), weights]),
    )
    actual = [link.slopes[1], link.intercepts[1]]
    assert_allclose(actual, [expected.coef_.item(), *expected.intercept_], atol=1e-4)


@given(st.integers(2, 8), st.integers(0, 99))
def test_coupling_recovers_consistent_pairwise_probabilities(n_classes, seed):
    expected = np.random.default_rng(seed).dirichlet(np.full(n_classes, 2), size=5)
    first, second = np.triu_indices(n_classes, 1)
    log_odds = np.log(expected[:, second] / expected[:, first])
    assert_allclose(LogitLink().invert(log_odds), expected, atol=1e-9)
    assert (count_votes(log_odds).argmax(axis=1) == expected.argmax(axis=1)).all()


def test_tied_votes_are_decided_by_margins():
    # Each class wins one pair: 1 beats 0, 0 beats 2, and 2 beats 1 by the largest margin.
    assert count_votes(np.array([[0.1, -0.1, 5.0]])).argmax() == 2


def test_softmax_recovers_its_slope_and_intercepts():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(20_000, 3))
    intercepts = np.array([0.5, 0, -0.5])
    classes = (2 * decisions + intercepts + rng.gumbel(size=decisions.shape)).argmax(axis=1)
    link = fit_softmax(decisions, np.eye(3)[classes], np.ones(20_000))
    assert_allclose([link.slopes, link.intercepts], [[2] * 3, intercepts], atol=0.06)
