import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from randommachines._families.links import LINKS

# Each link's inverse on one pair of classes, or on two outputs.
EXPECTED = {
    "numbers": (2, lambda eta: eta),
    "pairs": (1, lambda eta: np.hstack([1 - expit(eta), expit(eta)])),
    "softmax": (2, lambda eta: softmax(eta, axis=1)),
    "votes": (1, lambda eta: np.hstack([-np.sign(eta), np.sign(eta)])),
}


@pytest.mark.parametrize("name", LINKS)
def test_link_inverts_its_clipped_linear_predictor(name):
    n_outputs, invert = EXPECTED[name]
    decisions = np.random.default_rng(0).normal(size=(50, n_outputs))
    link = LINKS[name](2.0, 0.5, np.array([-1.0, 3.0]))
    linear_predictor = np.clip(2 * decisions + 0.5, -1, 3)
    assert_allclose(link.predict(decisions), invert(linear_predictor))
    assert_allclose(link.scale_predictor(3).predict(decisions), invert(3 * linear_predictor))
    assert_allclose(link.compute_decisions(2 * decisions + 0.5), decisions)
