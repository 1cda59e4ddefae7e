"""Bars in formulas, `ranef`, `summary`, and the other functions on a model with effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import randommachines as rm
from tests.helpers import expect_error, fit_model
from tests.random_effects.tables import fit_tuned, make_store_table

TABLE, EFFECTS = make_store_table(300)
TABLE["aisle"] = np.arange(300) % 3


def list_terms(model):
    return [f"{row.term} | {row.group}" for row in rm.summary(model).variances[:-1].itertuples()]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("x + store", ["(Intercept) | store"]),
        ("x + factor(aisle)", []),
        ("x + (1 | aisle)", ["(Intercept) | aisle"]),
        ("(x | store)", ["(Intercept) | store", "x | store"]),
        ("(1 + x || store)", ["(Intercept) | store", "x | store"]),
        ("(0 + x | store)", ["x | store"]),
        ("(x - 1 | store)", ["x | store"]),
        ("x + (1 | store:aisle)", ["(Intercept) | store:aisle"]),
        ("x + (1 | store/aisle)", ["(Intercept) | store", "(Intercept) | store:aisle"]),
    ],
)
def test_formula_gives_the_expected_terms(terms, expected):
    assert list_terms(fit_model(TABLE, f"y ~ {terms}", tune=True)) == expected


@pytest.mark.parametrize(
    ("bars", "plain"),
    [("x + (1 | store)", "x + store"), ("(x | store)", "x * store")],
)
def test_bars_are_another_spelling(bars, plain):
    models = [fit_model(TABLE, f"y ~ {terms}", tune=True) for terms in (bars, plain)]
    assert_array_equal(*(model.predict(TABLE) for model in models))


@pytest.mark.parametrize(
    ("terms", "tune", "message"),
    [
        ("x + (1 | store)", False, "Random effects need tune=True"),
        ("x + (1 | 1)", True, "grouping factor after the"),
        ("x + 1 | store", True, "in parentheses"),
        ("x + (1 | shop)", True, "shop"),
    ],
)
def test_invalid_bars_are_refused(terms, tune, message):
    with expect_error(message):
        fit_model(TABLE, f"y ~ {terms}", tune=tune)


def test_ranef_recovers_the_effects_within_its_standard_errors():
    table = rm.ranef(fit_tuned(TABLE, "y ~ x + store"))["store"].loc[EFFECTS.index]
    z_scores = (table["(Intercept)"] - (EFFECTS - EFFECTS.mean())) / table["(Intercept) se"]
    assert z_scores.std() == pytest.approx(1, abs=0.3)


def test_ranef_is_in_the_units_of_the_variables():
    scaled = TABLE.assign(x=TABLE["x"] * 8, y=TABLE["y"] * 1024)
    first, second = (rm.ranef(fit_tuned(t, "y ~ (x | store)"))["store"] for t in (TABLE, scaled))
    assert_allclose(second / [1024, 1024, 128, 128], first, atol=1e-3)


def test_ranef_needs_a_tuned_model():
    with expect_error("tune=True"):
        rm.ranef(fit_model(TABLE))
    assert rm.ranef(fit_model(TABLE, "y ~ x", tune=True)) == {}


def test_summary_prints_variance_components_and_escapes_their_names():
    table = TABLE.rename(columns={"store": "<b>"})
    summary = rm.summary(fit_tuned(table, "y ~ x + `<b>`"))
    assert_allclose(summary.variances["sd"], [EFFECTS.std(), 0.5], rtol=0.12)
    assert "Variance components" in str(summary)
    assert "<b>" not in summary._repr_html_()


@pytest.mark.parametrize("task", ["regression", "two", "three"])
@pytest.mark.parametrize("groups", [None, "store"])
def test_saved_model_is_whole(task, groups, tmp_path):
    table, _ = make_store_table(200, task=task)
    table = pd.concat([table, table[:40], table[:40]], ignore_index=True)
    model = fit_model(table, "y ~ (x | store)", tune=True, groups=groups)
    rm.save(model, tmp_path / "model")
    loaded = rm.load(tmp_path / "model")
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.oob_score == model.oob_score
    assert list(rm.ranef(loaded)) == ["store", "(duplicates)"]
    for group, expected in rm.ranef(model).items():
        assert_frame_equal(rm.ranef(loaded)[group], expected)


def test_inspection_sees_the_effects():
    model = fit_tuned(TABLE, "y ~ x + store")
    # Permuting an input adds twice its variance to the mean squared error.
    expected = np.sqrt(model.oob_score**2 + 2 * EFFECTS.var()) - model.oob_score
    assert rm.importance(model).loc["store"].iloc[0] == pytest.approx(expected, rel=0.2)
    dependence = rm.partial_dependence(model, "store")
    assert dependence.set_index("store")["yhat"].corr(EFFECTS) > 0.97


@pytest.mark.parametrize("groups", [None, "store"])
def test_cross_validation_answers_the_same_question_as_the_score(groups):
    model = fit_tuned(TABLE, "y ~ x + (1 | store)", groups=groups)
    metrics = rm.performance(rm.cross_validate(model, seed=1))
    assert metrics.loc["RMSE", "estimate"] == pytest.approx(model.oob_score, rel=0.1)
