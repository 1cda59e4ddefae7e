import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber

from randommachines._families.losses import HuberLoss, LogisticLoss, SquaredHingeLoss


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (HuberLoss(), lambda y, f: (y - f) ** 2),
        (HuberLoss(0.7, 0.2), lambda y, f: 2 * huber(0.7, np.maximum(abs(y - f) - 0.2, 0))),
        (SquaredHingeLoss(), lambda y, f: np.maximum(1 - y * f, 0) ** 2),
        (LogisticLoss(), lambda y, f: 2 * np.log1p(np.exp(-2 * y * f))),
    ],
)
def test_negative_gradient_matches_finite_differences(loss, formula):
    rng = np.random.default_rng(0)
    targets = rng.choice([-1.0, 1.0], 200)
    decisions = rng.normal(0, 2, 200)
    derivative = (formula(targets, decisions + 1e-6) - formula(targets, decisions - 1e-6)) / 2e-6
    assert_allclose(loss.compute_negative_gradient(targets, decisions), -derivative / 2, atol=1e-6)
