"""Duplicates, and the caller's groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import randommachines as rm
from randommachines.models import get_fit_result
from randommachines.sklearn import RandomMachinesRegressor
from tests.helpers import (
    compute_interval_coverage,
    expect_error,
    fit_model,
    fit_predict,
    make_mixed_table,
    parametrize_tune,
)


def make_linear_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 5))).add_prefix("x")
    return table.assign(y=table["x0"] + table["x1"] / 2 + rng.normal(size=n_rows))


def make_visits_table(n_subjects, seed):
    table = (
        make_linear_table(n_subjects, seed)
        .assign(id=[f"s{k}" for k in range(n_subjects)])
        .loc[np.repeat(range(n_subjects), 4)]
    )
    table.iloc[:, :6] += np.random.default_rng(seed).normal(0, 0.05, (len(table), 6))
    return table


NEW = make_linear_table(2000, 0)


@parametrize_tune
def test_duplicates_count_as_one_row(tune):
    model = fit_model(pd.concat([make_linear_table(200, 1)] * 4), B=25, tune=tune)
    assert compute_interval_coverage(model, NEW) >= 0.85
    assert model.oob_score == pytest.approx(rm.RMSE(model.predict(NEW), NEW["y"]), rel=0.2)


@settings(max_examples=6)
@given(st.integers(2, 9), st.integers(1, 99), st.booleans())
def test_duplicating_every_row_keeps_nominal_coverage(n_copies, seed, tune):
    table = pd.concat([make_linear_table(120, seed)] * n_copies).sample(frac=1, random_state=seed)
    assert 0.82 <= compute_interval_coverage(fit_model(table, B=15, tune=tune), NEW) <= 0.98


def test_untuned_fit_keeps_rs_samples_and_stream(monkeypatch):
    def fit_and_draw():
        rm.set_seed(1)
        return [*fit_predict(pd.concat([make_linear_table(60, 1)] * 4), seed=None), *rm.runif(1)]

    with_duplicates = fit_and_draw()
    monkeypatch.setattr("randommachines._model.fitting.find_duplicate_ids", lambda *_, **__: None)
    assert with_duplicates == fit_and_draw()


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("classes", [False, True])
def test_rows_that_coincide_by_chance_are_not_duplicates(noise, classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((800, 3)) < [0.5, 0.3, 0.8]).add_prefix("x")
    y = (table.sum(axis=1) + rng.normal(0, noise, 800)).round()
    model = fit_model(table.assign(y=y > 1 if classes else y), B=25)
    assert get_fit_result(model).group_ids is None
    assert model.oob_prediction.notna().all()


@parametrize_tune
def test_intervals_cover_new_groups(tune):
    model = fit_model(make_visits_table(100, 1), B=25, tune=tune, groups="id")
    assert compute_interval_coverage(model, NEW) >= 0.84
    assert list(model.model_matrix(NEW)) == list(NEW)[:5]


@pytest.mark.parametrize("arguments", [{}, {"tune": True}, {"sample_size": 60}], ids=str)
@pytest.mark.parametrize("task", ["regression", "three"])
def test_samples_and_the_split_take_whole_groups(arguments, task):
    table, groups = make_mixed_table(160, task=task), pd.Series(np.arange(160) % 40)
    model = fit_model(table, groups=groups, **arguments)
    for part in (model.train, *model.bootstrap_samples):
        times_drawn = part.index.value_counts().reindex(table.index, fill_value=0)
        assert (times_drawn.groupby(groups).nunique() == 1).all()
    assert_array_equal(
        model.predict(table),
        fit_model(table.assign(g=groups), groups="g", **arguments).predict(table),
    )


def test_calibration_folds_take_whole_groups():
    noise = make_visits_table(100, 1).assign(y=np.repeat(np.arange(100) % 2, 4))
    sds = [
        fit_model(noise, "y ~ . - id", kernels="rbfdot", groups=groups).predict(noise).std()
        for groups in (None, "id")
    ]
    assert sds[1] < sds[0] - 0.1


def test_groups_are_saved_without_their_labels(tmp_path):
    for model in (
        fit_model(make_visits_table(30, 1), groups="id"),
        fit_model(pd.concat([make_linear_table(30, 1)] * 4)),
    ):
        rm.save(model, tmp_path / "model.rm")
        assert rm.load(tmp_path / "model.rm").oob_prediction.equals(model.oob_prediction)
    assert fit_model(make_visits_table(30, 1), groups="id").model_params["groups"] == "id"


def test_estimators_take_groups():
    table = make_visits_table(30, 1)
    x = table.drop(columns=["y", "id"])
    estimator = RandomMachinesRegressor(B=5, random_state=1).fit(x, table["y"], groups=table["id"])
    assert_array_equal(estimator.predict(x), fit_predict(table, groups="id"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": "who"}, "`groups` must name a column"),
        ({"groups": [1, 2]}, "each of the 80 rows"),
        ({"groups": [None, *range(79)]}, "missing in 1 rows; the first is 0"),
        ({"groups": make_mixed_table(task="two")["y"]}, "Class 'yes' occurs in 1 group"),
        ({"groups": range(80), "compat": "0.1.1"}, "`groups` cannot be combined"),
    ],
)
def test_invalid_groups_raise(arguments, message):
    with expect_error(message):
        fit_model(make_mixed_table(task="two"), **arguments)
