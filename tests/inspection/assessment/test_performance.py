import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table, parametrize_tune


def make_weighted_table(n_rows, seed, task):
    return make_mixed_table(n_rows, seed, task).assign(w=np.arange(n_rows) % 4 + 1.0)


def compute_interval_width(table, name):
    return table.loc[name, "upr"] - table.loc[name, "lwr"]


def score_with_sklearn(probabilities, observed, weights, threshold):
    is_binary = probabilities.shape[1] == 2
    predicted = probabilities[:, 1] >= threshold if is_binary else probabilities.argmax(axis=1)
    weighting = {"sample_weight": weights}
    averaging = {"average": "binary" if is_binary else "macro", "zero_division": 0, **weighting}
    positive_classes = [1] if is_binary else [0, 1, 2]
    calibrator = LogisticRegression(alpha=0, tol=1e-10).fit(
        logit(probabilities[:, positive_classes].T.reshape(-1, 1)),
        np.equal.outer(positive_classes, observed).ravel(),
        np.tile(weights, len(positive_classes)),
    )
    scores = probabilities[:, 1] if is_binary else probabilities
    return {
        "AUC": metrics.roc_auc_score(observed, scores, multi_class="ovr", **weighting),
        "Brier score": np.mean(
            [
                metrics.brier_score_loss(observed == k, probabilities[:, k], **weighting)
                for k in positive_classes
            ]
        )
        * (1 if is_binary else 3 / 2),
        "log loss": metrics.log_loss(observed, probabilities, **weighting),
        "accuracy": metrics.accuracy_score(observed, predicted, **weighting),
        "sensitivity": metrics.recall_score(observed, predicted, **averaging),
        "specificity": np.mean(
            [
                metrics.recall_score(observed != k, predicted != k, **weighting)
                for k in positive_classes
            ]
        ),
        "precision": metrics.precision_score(observed, predicted, **averaging),
        "calibration slope": calibrator.coef_.item(),
    }


@pytest.mark.parametrize(("task", "threshold"), [("two", 0.5), ("two", 0.2), ("three", 0.5)])
def test_classification_metrics_match_sklearn(task, threshold):
    train = make_weighted_table(150, 0, task)
    newdata = make_weighted_table(300, 1, task).round({"a": 1})
    model = fit_model(train, "y ~ a", weights="w")
    table = rm.performance(model, newdata, threshold)
    observed = newdata["y"].cat.codes.to_numpy()
    probabilities = model.predict(newdata, type="prob").to_numpy()
    expected = score_with_sklearn(probabilities, observed, newdata["w"].to_numpy(), threshold)
    assert table["estimate"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert list(table.index) == list(expected)
    assert table["estimate"].between(table["lwr"], table["upr"]).all()
    priors = np.bincount(train["y"].cat.codes, train["w"]) / train["w"].sum()
    constant = score_with_sklearn(
        np.tile(priors, (300, 1)), observed, newdata["w"].to_numpy(), threshold
    )
    assert_allclose(table["baseline"][:6], list(constant.values())[:6])


def test_regression_metrics_match_sklearn():
    train = make_weighted_table(150, 0, "regression")
    newdata = make_weighted_table(300, 1, "regression")
    newdata.loc[:9, "w"] = 0
    model = fit_model(train, weights="w")
    table = rm.performance(model, newdata)
    bounds = model.predict(newdata, interval="prediction")
    constant = np.full(300, np.average(train["y"], weights=train["w"]))
    for column, predicted in {"estimate": bounds["fit"], "baseline": constant}.items():
        scores = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
        expected = [score(newdata["y"], predicted, sample_weight=newdata["w"]) for score in scores]
        bias = np.average(predicted - newdata["y"], weights=newdata["w"])
        assert_allclose(table[column][:4], [*expected, bias])
    covered = newdata["y"].between(bounds["lwr"], bounds["upr"])
    assert table.loc["coverage", "estimate"] == pytest.approx(
        np.average(covered, weights=newdata["w"])
    )


@parametrize_tune
@pytest.mark.parametrize(
    ("task", "prob_model", "name"),
    [("two", True, "Brier score"), ("three", False, "accuracy"), ("regression", True, "RMSE")],
)
def test_out_of_bag_metrics_match_oob_score_and_preserve_the_rng(task, prob_model, name, tune):
    model = fit_model(
        make_weighted_table(120, 0, task), weights="w", prob_model=prob_model, tune=tune
    )
    rm.set_seed(1)
    table = rm.performance(model)
    assert rm.runif(1) == pytest.approx(0.2655087)  # R's first draw after set.seed(1)
    assert table.loc[name, "estimate"] == pytest.approx(model.oob_score)
    assert table.equals(rm.performance(model))
    if not prob_model:
        assert list(table.index) == ["accuracy", "sensitivity", "specificity", "precision"]


def test_out_of_bag_coverage_drops_for_a_time_block_with_larger_errors():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=600)})
    table["x"] = rng.normal(size=600)
    noise = rng.normal(size=600)
    homoscedastic = fit_model(table.assign(y=table["x"] + noise), kernels="vanilladot")
    noise[200:300] *= 30
    heteroscedastic = fit_model(table.assign(y=table["x"] + noise), kernels="vanilladot")
    assert rm.performance(homoscedastic).loc["coverage", "estimate"] == pytest.approx(
        0.95, abs=0.03
    )
    assert rm.performance(heteroscedastic).loc["coverage", "estimate"] < 0.9


def test_too_few_rows_for_intervals_leave_only_coverage_missing():
    table = rm.performance(fit_model(make_mixed_table(15), "y ~ a", B=25))
    assert table["estimate"].isna().tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("grouping", ["g", "day"])
def test_bootstrap_draws_whole_groups_and_time_blocks(grouping):
    def make_table(seed):
        rng = np.random.default_rng(seed)
        groups = np.arange(12).repeat(30)
        rows = pd.DataFrame({"x": rng.normal(size=360), "g": groups})
        rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(groups, unit="D")
        return rows.assign(y=rows["x"] + rng.normal(size=12)[groups])

    formula = "y ~ x" if grouping == "g" else "y ~ x + day"
    grouped = fit_model(
        make_table(0), formula, kernels="vanilladot", groups="g" if grouping == "g" else None
    )
    ungrouped = fit_model(make_table(0), formula, kernels="vanilladot", groups=False)
    for newdata in (None, make_table(1)):
        widths = [
            compute_interval_width(rm.performance(model, newdata), "bias")
            for model in (grouped, ungrouped)
        ]
        assert widths[0] > 3 * widths[1]


@pytest.mark.parametrize("task", ["two", "regression"])
def test_metrics_are_missing_without_out_of_bag_rows(task):
    table = make_mixed_table(task=task)
    model = fit_model(table, B=1)
    fit = rm.models.get_fit_result(model)
    fit.out_of_bag.indices = np.arange(0)
    with pytest.warns(rm.RandomMachinesWarning, match="too few are out of bag"):
        assert rm.performance(model)[["estimate", "lwr", "upr"]].isna().all(axis=None)
    with pytest.warns(rm.RandomMachinesWarning, match="too few are out of bag"):
        assert rm.summary(model).measures["estimate"].isna().all()


def test_incomplete_rows_are_dropped_and_undefined_metrics_are_missing():
    table = make_mixed_table(task="two")
    newdata = table[table["y"] == "no"].copy()
    newdata.iloc[0, 0] = np.nan
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 1 of 40 rows"):
        estimates = rm.performance(fit_model(table), newdata)["estimate"]
    assert list(estimates.index[estimates.isna()]) == ["AUC", "specificity", "calibration slope"]


def test_predict_applies_the_threshold():
    table = make_mixed_table(task="two")
    model = fit_model(table)
    table.loc[0, "a"] = np.nan
    probabilities = model.predict(table)
    threshold = probabilities[5]
    classes = rm.predict(model, table, type="class", threshold=threshold)
    assert (classes == "no").tolist() == (probabilities >= threshold).tolist()
    assert classes.isna().tolist() == probabilities.isna().tolist()


def test_invalid_arguments_raise():
    table = make_mixed_table(task="two")
    model = fit_model(table)
    for threshold in (-0.1, 2, np.nan, "0.5", True):
        with expect_error("`threshold` must be a finite number from 0 to 1"):
            rm.performance(model, threshold=threshold)
    with expect_error('needs type="class"'):
        rm.predict(model, table, threshold=0.2)
    with expect_error("two classes, and this model has 3"):
        rm.predict(fit_model(make_mixed_table(task="three")), table, type="class", threshold=0.2)
    with expect_error("is a regression"):
        rm.performance(fit_model(make_mixed_table()), threshold=0.2)
    with expect_error("prob_model=True"):
        rm.performance(fit_model(table, prob_model=False), threshold=0.2)
    with expect_error("`object` must be a model", TypeError):
        rm.performance(table)
    with expect_error("`newdata` has no column 'y'"):
        rm.performance(model, table.drop(columns="y"))
    weighted = fit_model(table.assign(w=table["b"]), weights="w")
    with (
        pytest.warns(rm.RandomMachinesWarning, match="Dropped 1 of 80"),
        expect_error("weight column 'w' is 0 in every complete row"),
    ):
        rm.performance(weighted, table.assign(w=np.r_[1, np.zeros(79)], y=table["y"][1:]))
    with expect_error("a cross-validation has its own rows"):
        rm.performance(rm.cross_validate(model, 2), table)
