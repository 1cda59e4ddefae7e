"""The effect of each stage of tuning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC

import randommachines as rm
from benchmarks.processes import make_normal_features, sample_binary_labels
from tests.helpers import fit_full_ensemble, fit_model, make_mixed_table


def test_search_reaches_a_high_cost_and_a_low_epsilon():
    """With the width given, the search starts at a cost of 1 and an epsilon of 0.03."""
    table = make_normal_features(np.random.default_rng(0), 400, 2)
    table["y"] = np.sin(table["x0"]) + table["x1"] ** 2
    model = fit_model(table, tune=True, kernels="rbfdot", gamma_rbf=0.1)
    chosen = model.model_params["tuned"]["rbfdot"]
    assert chosen["cost"] >= 27
    assert chosen["epsilon"] < 0.03


def test_beta_favours_the_members_with_lower_losses():
    model = fit_model(make_mixed_table(), tune=True, kernels="rbfdot", B=10, beta=3)
    losses = np.array([member.loss for member in model.bootstrap_models])
    expected = np.exp(-3 * losses / losses.std(ddof=1))
    assert_allclose(model.kernel_weight_norm, expected / expected.sum())
    assert_allclose(
        fit_model(make_mixed_table(), tune=True, kernels="rbfdot", B=10).kernel_weight_norm, 0.1
    )


@pytest.mark.parametrize("weight", [1, 20])
def test_classifier_has_the_squared_hinge_loss_and_the_class_costs(weight):
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 300, 3)
    table["y"] = sample_binary_labels(
        rng, 3 * table["x0"] + 2 * table["x1"] ** 3 * (table["x2"] > 0) - 2
    )
    table[["x0", "x1", "x2"]] = table[["x0", "x1", "x2"]].transform(
        lambda x: (x - x.mean()) / x.std()
    )
    linear = {"kernels": "polydot", "degree": 1, "poly_scale": 1, "offset": 0, "cost": 1}
    model = fit_model(table, tune=True, B=1, class_weight={"yes": weight}, **linear)
    sample = model.bootstrap_samples[0]
    svc = LinearSVC(class_weight={"yes": weight}, intercept_scaling=1e3, tol=1e-10, dual=False)
    expected = svc.fit(sample.drop(columns="y"), sample["y"]).coef_[0]
    steps = table[:4].assign(x0=[0, 0.1, 0, 0], x1=[0, 0, 0.1, 0], x2=[0, 0, 0, 0.1])
    probabilities = model.predict(steps).to_numpy()
    log_odds = np.log(probabilities / (1 - probabilities))
    assert_allclose(
        (log_odds[1:] - log_odds[0]) / (log_odds[1] - log_odds[0]),
        expected / expected[0],
        atol=0.005,
    )


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_diverging_polynomial_is_bounded():
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 300, 2).clip(-2, 2)
    table["y"] = table["x0"] ** 3 + (table["x1"] > 0) + rng.normal(0, 0.3, 300)
    model = fit_full_ensemble(table, tune=True, kernels=["polydot", "manhattandot"], degree=3)
    share = rm.summary(model).kernels.loc["polydot", "weight"]
    assert 0.05 < share < 0.6
    low, high = table["y"].min(), table["y"].max()
    assert model.predict(table[:1].assign(x0=11)).item() < high + 1.2 * share * (high - low)
