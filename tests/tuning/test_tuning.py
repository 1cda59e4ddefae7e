import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import randommachines as rm
from randommachines._svm import loops
from randommachines._tuning.ard import compute_negative_log_likelihood
from randommachines._tuning.search import search_parameters
from randommachines.models import get_fit_result
from tests.helpers import SIX_KERNELS, fit_model, make_mixed_table, predict_member


def make_noisy_features_table(n_rows, seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, (6, n_rows))
    return rm.sim_reg1(n_rows, 0.1, seed=seed).assign(
        **{f"z{k}": column for k, column in enumerate(noise)}
    )


def test_tuning_comes_near_the_noise_and_finds_the_relevant_columns():
    train, new = make_noisy_features_table(200, 1), make_noisy_features_table(500, 2)
    model = fit_model(train, tune=True, B=10)
    assert (
        rm.RMSE(model.predict(new), new["y"])
        < 0.125
        < rm.RMSE(fit_model(train).predict(new), new["y"])
    )
    scales = model.model_params["column_scales"]
    assert set(sorted(scales, key=scales.get)[-2:]) == {"x.1", "x.2"}
    assert len(model.y_train_hat) == len(train)


def test_members_use_the_settings_that_are_reported():
    model = fit_model(make_mixed_table(), tune=True, kernels="polydot")
    chosen = model.model_params["tuned"]["polydot"]
    kernel = get_fit_result(model).ensemble.estimator_groups[0].kernel
    assert (kernel.gamma, kernel.degree, kernel.offset) == (
        chosen["poly_scale"],
        chosen["degree"],
        chosen["offset"],
    )
    assert rm.summary(model).kernels.loc["polydot", list(chosen)].to_dict() == chosen


def test_given_setting_stays_fixed():
    model = fit_model(
        make_mixed_table(),
        tune=True,
        kernels=SIX_KERNELS,
        cost=3,
        gamma_rbf=0.25,
        degree=4,
        epsilon=0.2,
    )
    assert {kernel: set(chosen) for kernel, chosen in model.model_params["tuned"].items()} == {
        "rbfdot": set(), "polydot": {"poly_scale", "offset"}, "laplacedot": {"gamma_lap"},
        "vanilladot": set(), "cauchydot": {"gamma_cau"}, "tdot": {"d_t"},
    }  # fmt: skip
    fixed = fit_model(make_mixed_table(), tune=True, kernels="rbfdot", gamma_rbf=0.25)
    assert get_fit_result(fixed).ensemble.estimator_groups[0].kernel.gamma == 0.25
    assert "column_scales" not in fixed.model_params


def test_given_validation_scores_the_search():
    train, validation = make_mixed_table(), make_mixed_table(40, seed=3)
    shifted = fit_model(train, tune=True, validation=validation.assign(y=validation["y"] + 1000))
    assert rm.summary(shifted).kernels["pilot loss"].to_numpy() == pytest.approx(1000, abs=2)


@pytest.mark.parametrize("with_trend", [False, True])
@pytest.mark.parametrize("manhattan", [False, True])
def test_evidence_and_its_gradient_follow_their_formula(manhattan, with_trend):
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(150, 3)), rng.normal(size=(150, 2)).astype("float32")
    trend = targets + rng.normal(size=(150, 2)).astype("float32") if with_trend else None

    def compute_reference_loss(logs):
        scaled = points * np.exp(logs[1:])
        r = cdist(scaled, scaled, "cityblock" if manhattan else "euclidean")
        matrix = np.exp(-r) * (1 if manhattan else 1 + r) + 0.3 * np.exp(logs[0]) * np.eye(150)
        root = np.linalg.cholesky(matrix)
        whitened = np.linalg.solve(root, targets).ravel()
        variance = whitened @ whitened / 150
        if with_trend:
            variance = (
                np.linalg.lstsq(np.linalg.solve(root, trend).reshape(-1, 1), whitened)[1][0] / 150
            )
        return (np.linalg.slogdet(matrix)[1] + 150 * np.log(variance)) / 2

    value, by_noise, by_scale = compute_negative_log_likelihood(
        points, targets, 0.3, manhattan=manhattan, trend=trend
    )
    assert value == pytest.approx(compute_reference_loss(np.zeros(4)), abs=1e-3)
    assert_allclose(
        [by_noise, *by_scale], approx_fprime(np.zeros(4), compute_reference_loss, 1e-6), atol=2e-3
    )


def test_long_tail_is_compressed_only_where_that_helps():
    table = make_mixed_table(200)
    skewed = table.assign(a=np.exp(2 * table["a"]))
    assert fit_model(skewed, tune=True).model_params["compressed_columns"] == ["a"]
    linear = skewed.assign(y=skewed["a"] + table["b"])
    assert "compressed_columns" not in fit_model(linear, tune=True).model_params


def test_manhattan_kernel_joins_unless_kernels_are_given():
    model = fit_model(make_mixed_table(), tune=True)
    assert list(model.lambda_values)[-1] == "MAN_Kern"
    scales = model.model_params["manhattan_scales"]
    assert scales["fred"] == scales["fblue"] == scales["fgreen"] != scales["ssouth"]
    assert (
        "MAN_Kern"
        not in fit_model(make_mixed_table(), tune=True, kernels=SIX_KERNELS[:4]).lambda_values
    )


def test_thresholds_go_to_the_manhattan_kernel():
    def make_step_table(n_rows, seed):
        table = make_noisy_features_table(n_rows, seed)
        return table.assign(y=1.0 * (table["x.1"] > 0.3) + (table["x.2"] > -0.2) + table["z0"] / 9)

    model, new = fit_model(make_step_table(300, 1), tune=True, B=15), make_step_table(500, 2)
    without = fit_model(make_step_table(300, 1), tune=True, B=15, kernels=SIX_KERNELS[:4])
    assert model.lambda_values["MAN_Kern"] > 0.7
    assert rm.RMSE(model.predict(new), new["y"]) < 0.7 * rm.RMSE(without.predict(new), new["y"])


def test_members_are_drawn_and_weighted_by_lambda():
    kernels = rm.summary(fit_model(make_mixed_table(200), tune=True, B=200)).kernels
    assert (abs(kernels["members"] - 200 * kernels["lambda"]) <= 1).all()
    assert_allclose(kernels["weight"], kernels["lambda"], atol=0.01)


def test_estimator_group_predicts_the_weighted_mean_of_its_members():
    table = make_mixed_table(200)
    model = fit_model(table, tune=True, B=12, beta=1, cost=1)
    members = np.hstack([predict_member(model, b, table) for b in range(12)])
    assert_allclose(model.predict(table), members @ model.kernel_weight_norm, atol=1e-5)


def test_each_kernel_is_evaluated_once(monkeypatch):
    table, calls, n_rows = make_mixed_table(300), [], loops.compute_kernel_rows
    model = fit_model(table, tune=True, B=20, kernels="laplacedot", gamma_lap=0.2)
    monkeypatch.setattr(
        loops, "compute_kernel_rows", lambda *arguments: calls.append(1) or n_rows(*arguments)
    )
    model.predict(table[:8])
    assert len(calls) == 1


def test_new_outliers_are_bounded_and_trends_extrapolate():
    table = make_mixed_table(200).assign(y=lambda frame: frame["y"] / 9 + frame["b"])
    model, low, high = fit_model(table, tune=True), table["y"].min(), table["y"].max()
    with pytest.warns(rm.RandomMachinesWarning, match="far outside .* were clipped"):
        with_outlier = model.predict(table.assign(b=9999, a=-1e200))
    assert with_outlier.between(2 * low - high, 2 * high - low).all()
    assert model.predict(table.assign(b=10)).mean() > model.predict(table.assign(b=9)).mean() + 0.5


@pytest.mark.parametrize("column", ["y", "x.1"])
def test_one_training_outlier_barely_raises_the_error(column):
    train, new = rm.sim_reg1(300, 0.2, seed=1), rm.sim_reg1(1000, 0.2, seed=2)
    with_outlier = train.assign(**{column: train[column].mask(train.index == 5, 9999)})
    with pytest.warns(rm.RandomMachinesWarning, match="is 9999.0 in row 5, .* tuning clipped it"):
        models = [fit_model(table, tune=True, B=10) for table in (train, with_outlier)]
    clean, contaminated = (rm.RMSE(model.predict(new), new["y"]) for model in models)
    assert contaminated < 1.1 * clean


@pytest.mark.parametrize("task", ["regression", "three"])
def test_libsvm_agrees_with_the_default_solver(task):
    table, new = make_mixed_table(400, task=task), make_mixed_table(200, seed=1, task=task)
    fixed = {"tune": True, "kernels": "rbfdot", "cost": 3, "epsilon": 0.1, "gamma_rbf": 0.2}
    assert_allclose(
        *(fit_model(table, solver=name, **fixed).predict(new) for name in ("auto", "libsvm")),
        atol=0.02,
    )


@pytest.mark.parametrize(
    ("n_rows", "ratio", "scored"), [(800, 0.5, 800), (2000, 0.5, 1000), (2000, 0.04, 2000)]
)
def test_search_scores_as_many_folds_as_hold_enough_rows_and_events(
    monkeypatch, n_rows, ratio, scored
):
    counts = []

    def count_test_rows(data, job):
        counts.append(len(job.folds.scorer.y))
        return search_parameters(data, job)

    monkeypatch.setattr(
        "randommachines._tuning.kernel_selection.search_parameters", count_test_rows
    )
    fit_model(rm.sim_class(n_rows, ratio=ratio, seed=1), tune=True, kernels="vanilladot")
    assert counts == [scored]
