import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, eye
from sklearn import clone, config_context
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import randommachines as rm
from randommachines.sklearn import RandomMachinesClassifier, RandomMachinesRegressor
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table
from tests.strategies import make_random_table

ESTIMATORS = [
    RandomMachinesClassifier(B=5),
    RandomMachinesClassifier(B=5, prob_model=False),
    RandomMachinesRegressor(B=5),
]


# As with scikit-learn's own bagging, a weight of 2 draws other samples than a repeated row does.
EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{layout}_data": "random" for layout in ("dense", "sparse")
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


def test_feature_names_are_checked():
    for estimator in ESTIMATORS:
        check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_estimator_equals_function_on_categorical_table():
    table = make_mixed_table()
    X = table.drop(columns="y").rename(columns={"a": "y"})
    estimator = RandomMachinesRegressor(B=5, random_state=1).fit(X, table["y"])
    assert_array_equal(estimator.predict(X), fit_predict(table))
    assert list(estimator.feature_names_in_) == ["y", "b", "f", "s"]


def test_estimator_class_sets_task():
    X, y = np.linspace(0, 1, 40)[:, None], np.repeat([0, 1], 20)
    assert len(np.unique(RandomMachinesRegressor(B=3, random_state=0).fit(X, y).predict(X))) > 2
    assert set(RandomMachinesClassifier(B=3, random_state=0).fit(X, 5 + 10 * y).predict(X)) == {
        5,
        15,
    }


def test_estimator_works_in_pipeline_and_grid_search():
    table = make_mixed_table(150, task="three")
    X, y = table.drop(columns="y"), table["y"]
    estimator = RandomMachinesClassifier(B=3, random_state=0, prob_model=False)
    assert GridSearchCV(estimator, {"cost": [1e-5, 3]}, cv=3).fit(X, y).best_params_ == {"cost": 3}
    assert (
        cross_val_score(make_pipeline(StandardScaler(), estimator), X[["a", "b"]], y).mean() > 0.7
    )


def test_unseeded_estimator_follows_numpy_seed():
    table, predictions = make_mixed_table(), []
    for seed in (1, 1, 2):
        np.random.seed(seed)
        estimator = RandomMachinesRegressor(B=3).fit(table[["a", "b"]], table["y"])
        predictions.append(estimator.predict(table[["a", "b"]]).tolist())
    assert predictions[0] == predictions[1] != predictions[2]


@pytest.mark.parametrize("labels", [["", "a"], ["a", "a "], [" hi", " lo"], [2**60, 2**60 + 1]])
def test_classes_predict_and_predict_proba_agree(labels):
    table = make_mixed_table(task="two")
    X, y = table.drop(columns="y"), np.array(labels)[table["y"].cat.codes]
    estimator = RandomMachinesClassifier(B=3, random_state=0).fit(X, y)
    assert_array_equal(
        estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], estimator.predict(X)
    )
    assert estimator.score(X, y) > 0.85


@given(st.integers(0, 10**6))
def test_estimators_equal_function_on_random_tables(seed):
    table = make_random_table(seed)
    X, y = table.drop(columns="y"), table["y"]
    estimator_type = RandomMachinesRegressor if y.dtype == float else RandomMachinesClassifier
    expected = fit_model(table, seed=seed, B=2).predict(
        table, type=None if y.dtype == float else "class"
    )
    assert estimator_type(B=2, random_state=seed).fit(X, y).predict(X).tolist() == expected.tolist()


@pytest.mark.parametrize("tune", [False, True])
def test_fold_may_have_one_or_zero_rows_of_class(tune):
    X, y = (
        make_mixed_table()[["a", "b"]],
        np.array([2, *make_mixed_table(task="two")["y"].cat.codes[1:]]),
    )
    y = pd.Series(pd.Categorical(y, categories=range(4)))
    estimator = RandomMachinesClassifier(B=3, random_state=0, tune=tune, class_weight={2: 2, 3: 5})
    assert estimator.fit(X, y).predict_proba(X).shape == (80, 3)
    assert estimator.score(X, y) > 0.8


def test_large_seeds_differ_from_small_ones():
    X, y = make_mixed_table()[["a", "b"]], make_mixed_table()["y"]
    small, large = (
        RandomMachinesRegressor(B=3, random_state=seed).fit(X, y).predict(X)
        for seed in (1, 2**31 + 1)
    )
    assert (small != large).all()


def test_given_hyperparameter_stays_fixed_in_tuning():
    X, y = make_mixed_table()[["a", "b"]], make_mixed_table()["y"]
    params = (
        RandomMachinesRegressor(B=3, tune=True, cost=1, kernels="rbfdot")
        .fit(X, y)
        .model_.model_params
    )
    assert (params["cost"], params["gamma_rbf"]) == (1, None)
    assert set(params["tuned"]["rbfdot"]) == {"gamma_rbf", "epsilon"}


def test_cross_validation_accepts_missing_values():
    table = make_mixed_table(150, task="two")
    X = table.drop(columns="y").mask(np.random.default_rng(0).random((150, 4)) < 0.1)
    X.loc[3, "s"] = ""
    assert (
        cross_val_score(RandomMachinesClassifier(B=5, random_state=0), X, table["y"]).mean() > 0.75
    )
    with pytest.raises(ValueError, match="X contains NaN"):
        RandomMachinesClassifier(B=2, na_action="omit").fit(
            X.dropna()[4:], table["y"][X.dropna().index[4:]]
        ).predict(X)


def test_sparse_and_masked_arrays_are_accepted():
    table, weights = make_mixed_table(), np.arange(80) % 3
    X, y = table[["a", "b"]].to_numpy().clip(0), table["y"]
    estimator = RandomMachinesRegressor(B=5, random_state=1).fit(csr_array(X), y, weights)
    assert_array_equal(
        estimator.predict(csr_array(X)),
        fit_predict(table.assign(a=X[:, 0]), "y ~ a + b", weights=weights),
    )
    assert_array_equal(
        estimator.predict(np.ma.masked_equal(X, 0)), estimator.predict(np.where(X, X, np.nan))
    )


def test_class_with_zero_weight_keeps_probability_column():
    table = make_mixed_table(task="three")
    X, y = table[["a", "b"]], table["y"].astype(str)
    estimator = RandomMachinesClassifier(B=3, random_state=0).fit(X, y, y != "high")
    assert not estimator.predict_proba(X)[:, 0].any()
    assert set(estimator.predict(X)) == {"low", "mid"}


def test_fitted_attributes_match_model():
    table = make_mixed_table(200)
    X, y = table.drop(columns="y"), table["y"].rename("sale price")
    estimator = RandomMachinesRegressor(random_state=1).fit(X, y)
    model = estimator.model_
    assert model.class_name == model.predict(X).name == "sale price"
    assert estimator.oob_score_ == pytest.approx(r2_score(y, model.oob_prediction))
    importances = rm.importance(model)["importance"][list(X)].clip(lower=0)
    assert estimator.feature_importances_ == pytest.approx(importances / importances.sum())
    assert_array_equal(
        estimator.predict(X, interval="prediction", level=0.8),
        model.predict(X, interval="prediction", level=0.8),
    )
    classifier = RandomMachinesClassifier(random_state=1).fit(X, y > 0)
    assert classifier.oob_score_ == pytest.approx(
        ((classifier.model_.oob_prediction > 0.5) == (y > 0)).mean()
    )


@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize("weights", [{"Yes": 10}, {"no": 1, "positive": 10}, {1: 10}])
def test_class_weight_with_unknown_label_raises(weights, dtype):
    table = make_mixed_table(task="two")
    with expect_error("`class_weight` names .*, but the classes are 'no', 'yes'"):
        RandomMachinesClassifier(class_weight=weights).fit(table[["a"]], table["y"].astype(dtype))


def test_weight_of_absent_class_has_no_effect():
    table = make_mixed_table(task="two")
    X, y = table[["a", "b"]], table["y"].astype(str)

    def fit_predict_proba(weights):
        estimator = RandomMachinesClassifier(B=3, random_state=0, class_weight=weights)
        return estimator.fit(X, y).predict_proba(X)

    assert_array_equal(
        fit_predict_proba({"no": 1, "yes": 9, "maybe": 5}), fit_predict_proba({"yes": 9})
    )
    assert (fit_predict_proba({"yes": 9}) != fit_predict_proba(None)).any()


def test_unused_features_have_zero_importance():
    table = make_mixed_table().assign(g=np.arange(80) % 10, **{"Unnamed: 9": np.nan})
    X = table[["g", "b", "Unnamed: 9", "a"]]
    estimator = RandomMachinesRegressor(B=5, random_state=1).fit(X, table["y"], groups="g")
    importances = pd.Series(estimator.feature_importances_, estimator.feature_names_in_)
    assert importances["g"] == importances["Unnamed: 9"] == 0
    assert importances.idxmax() == "a"
    assert importances.sum() == pytest.approx(1)


def test_estimators_pair_rows_by_position():
    table = make_mixed_table().assign(w=1 + np.arange(80) % 3, g=np.arange(80) % 7)
    X = table[["a", "b"]].sort_values("a")
    estimator = RandomMachinesRegressor(B=3, random_state=1)
    from_series = estimator.fit(X, table["y"], table["w"], groups=table["g"]).predict(X)
    y, weights, groups = table[["y", "w", "g"]].to_numpy().T
    assert_array_equal(from_series, estimator.fit(X, y, weights, groups=groups).predict(X))


@pytest.mark.parametrize("estimator_type", [RandomMachinesClassifier, RandomMachinesRegressor])
def test_html_repr_does_not_predict(estimator_type, monkeypatch):
    table = make_mixed_table()
    pipeline = make_pipeline(StandardScaler(), estimator_type(B=2)).fit(
        table[["a", "b"]], table["y"] > 0
    )
    monkeypatch.setattr(
        "randommachines._ensemble.prediction.Predictor.predict",
        lambda *_: pytest.fail("The HTML repr called `Predictor.predict`."),
    )
    for estimator in (pipeline, pipeline[-1]):
        assert estimator_type.__name__ in estimator_html_repr(estimator)
    assert "model_" in dir(pipeline[-1])
    assert "predict_proba" not in dir(RandomMachinesClassifier(prob_model=False))


@pytest.mark.parametrize(
    ("make_features", "message", "builtin_type"),
    [
        (lambda: eye(20_000, 100_000), "100,000 columns; the limit is", ValueError),
        (lambda: eye(20_000, 500), "20,000 rows and 500 columns need about", MemoryError),
        (lambda: pd.DataFrame.sparse.from_spmatrix(eye(20_000, 500)), "20,000 rows", MemoryError),
    ],
    ids=["wide", "long", "table"],
)
def test_oversized_sparse_matrix_raises_before_densifying(
    make_features, message, builtin_type, monkeypatch
):
    monkeypatch.setattr("randommachines._utils.memory.get_available_bytes", lambda: 10**8)
    X, y = make_features(), np.arange(20_000.0)
    tracemalloc.start()
    try:
        with expect_error(message, builtin_type):
            RandomMachinesRegressor().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 20_000 * 500 / 4


@pytest.mark.parametrize("estimator_type", [RandomMachinesClassifier, RandomMachinesRegressor])
def test_metadata_routing_passes_groups_by_default(estimator_type):
    table = make_mixed_table()
    X, y, groups = table[["a", "b"]], table["y"] > 0, np.arange(80) // 4
    estimator = estimator_type(B=3, random_state=0, cost=1)
    expected = clone(estimator).fit(X, y, groups=groups).predict(X)
    search = GridSearchCV(estimator, {"cost": [1]}, cv=GroupKFold(2), error_score="raise")
    with config_context(enable_metadata_routing=True):
        assert_array_equal(search.fit(X, y, groups=groups).predict(X), expected)
        assert search.best_estimator_.model_.model_params["groups"] is True
        estimator.set_fit_request(groups=False)
        assert search.fit(X, y, groups=groups).best_estimator_.model_.model_params["groups"] is None
