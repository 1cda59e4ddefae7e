"""Valid tables that are degenerate or ill-conditioned."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines._svm.solvers import libsvm
from randommachines.models import get_fit_result
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table

REGRESSION, BINARY = make_mixed_table(), make_mixed_table(task="two")
parametrize_compat = pytest.mark.parametrize("compat", [None, "0.1.1"])
parametrize_task = pytest.mark.parametrize(
    "table", [REGRESSION, BINARY], ids=["regression", "classes"]
)


def assert_valid_model(model, table):
    assert np.isfinite([member.weight for member in model.bootstrap_models]).all()
    assert sum(model.lambda_values.values()) == pytest.approx(1)
    assert model.predict(table).notna().all()


@parametrize_compat
@pytest.mark.parametrize("counts", [(37, 3), (3, 37)])
def test_bootstrap_samples_keep_two_rows_of_rare_class(counts, compat):
    table = REGRESSION[:40].assign(y=np.repeat(["a", "b"], counts))
    model = fit_model(table, "y ~ a + b", B=500, compat=compat)
    assert all(
        np.bincount(get_fit_result(model).y[member.train_indices]).min() >= 2
        for member in model.bootstrap_models
    )


def test_split_keeps_two_rows_of_each_class():
    table = REGRESSION[:20].assign(y=["a"] * 18 + ["b"] * 2)
    assert all(
        (fit_model(table, seed=seed, B=1).train["y"] == "b").sum() == 2 for seed in range(12)
    )


@pytest.mark.parametrize("prob_model", [True, False])
def test_separable_classes_are_predicted_exactly(prob_model):
    table = rm.sim_class(80, mu_b=30, seed=1)
    model = fit_model(table, prob_model=prob_model)
    assert_valid_model(model, table)
    assert (model.predict(table, type="class") == table["y"]).all()


def test_noise_predictors_give_base_rate():
    table, newdata = (rm.sim_class(400, ratio=0.3, mu_b=0, seed=seed) for seed in (1, 2))
    probabilities = fit_model(table, B=25).predict(newdata)
    assert probabilities.mean() == pytest.approx(0.3, abs=0.05)
    assert probabilities.std() < 0.1


@parametrize_task
@pytest.mark.parametrize("constant", [7.0, 0.1, "same"])
def test_constant_column_does_not_change_predictions(table, constant):
    extended = pd.concat([pd.DataFrame({"k": [constant] * len(table)}), table], axis=1)
    assert_allclose(fit_predict(extended), fit_predict(table), atol=1e-3)


@parametrize_task
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1.7e9), (1e-200, 0), (1e200, 0)]
)
def test_predictions_are_invariant_to_feature_scale(table, scale, shift):
    expected = fit_predict(table)
    # The solver's tolerance is in standard deviations of the response.
    tolerance = 2e-3 * (table["y"].std() if table is REGRESSION else 1)
    assert_allclose(
        fit_predict(table.assign(b=table["b"] * scale + shift)), expected, atol=tolerance
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_predictions_are_equivariant_to_response_scale(scale):
    assert_allclose(
        fit_predict(REGRESSION.assign(y=REGRESSION["y"] * scale)) / scale,
        fit_predict(REGRESSION),
        atol=2e-3,
    )


@parametrize_task
def test_degenerate_columns_give_valid_model(table):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 120))).add_prefix("w")
    for variant in (
        table.join(wide),
        table.assign(singleton=np.arange(80) == 3, duplicate=table["a"]),
    ):
        assert_valid_model(fit_model(variant), variant)


@parametrize_task
def test_polynomial_svm_with_outlier_avoids_libsvm(table, monkeypatch):
    solve = libsvm._solve_variant

    def solve_without_outlier(nodes, *arguments, **options):
        assert nodes["value"][:, 1:-1].max() < 1000
        return solve(nodes, *arguments, **options)

    monkeypatch.setattr(libsvm, "_solve_variant", solve_without_outlier)
    table = table.assign(b=table["b"].mask(table.index == 7, 99999))
    assert_valid_model(fit_model(table, kernels="polydot", B=25), table)


@parametrize_task
@pytest.mark.parametrize(
    "arguments",
    [
        {"B": 1},
        {"kernels": "laplacedot"},
        {"loss_function": lambda predicted, observed: 3.0},
        {"beta": 1e300},
        {"offset": -1, "kernels": "polydot", "poly_scale": 0.1},
        {"epsilon": 100},
        {"tune": True},
    ],
    ids=",".join,
)
@pytest.mark.parametrize("n_rows", [12, 80])
@pytest.mark.filterwarnings("ignore:`loss_function` is ignored")
def test_extreme_settings_give_valid_model(table, arguments, n_rows):
    assert_valid_model(fit_model(table[:n_rows], **arguments), table[:n_rows])


@pytest.mark.parametrize("arguments", [{"B": 1}, {"B": 2}, {"kernels": "rbfdot"}], ids=str)
@pytest.mark.parametrize(
    "response", [REGRESSION["y"], BINARY["y"].astype(str), BINARY["y"] == "no"]
)
def test_compat_fits_where_r_release_fails(response, arguments):
    assert np.isfinite(
        fit_predict(REGRESSION.assign(y=response), compat="0.1.1", **arguments)
    ).all()


@pytest.mark.filterwarnings("ignore::randommachines.RandomMachinesWarning")
def test_overflow_in_validation_ensemble_raises_at_fit():
    table = make_mixed_table(60).assign(day=pd.date_range("2020-01-01", periods=60))
    for row in range(0, 60, 2):
        with_outlier = table.assign(a=np.where(np.arange(60) == row, 1e300, table["a"]))
        with expect_error("overflow.*1e\\+300"):
            fit_model(with_outlier, "y ~ a + day", kernels="vanilladot", B=6)


def test_overflow_in_prediction_raises():
    with expect_error("overflow.*1e\\+200"):
        fit_model(REGRESSION, kernels="polydot").predict(REGRESSION.assign(a=1e200))


def test_perfect_member_error_is_clipped_to_half_a_row():
    model = fit_model(rm.sim_class(80, mu_b=30, seed=1), kernels="vanilladot", prob_model=False)
    n_out_of_bag = [60 - sample.index.nunique() for sample in model.bootstrap_samples]
    assert_allclose(model.kernel_weight, (2 * np.array(n_out_of_bag)) ** 2)


@pytest.mark.parametrize("size", [1e2, 1e7])
def test_column_with_only_rounding_variance_is_constant(size):
    net = size * REGRESSION["b"]
    table = REGRESSION.assign(fee=(net + 0.35) - net)
    assert table["fee"].nunique() > 1
    assert_allclose(
        fit_model(table).predict(table.assign(fee=0.36)), fit_predict(REGRESSION), atol=1e-3
    )


def test_nanosecond_timestamps_seconds_apart_are_not_constant():
    seconds = (10 * REGRESSION["b"]).round().astype("int64")
    timestamps = REGRESSION.assign(b=17 * 10**17 + 10**9 * seconds)
    assert_allclose(fit_predict(timestamps), fit_predict(REGRESSION.assign(b=seconds)), atol=2e-3)
