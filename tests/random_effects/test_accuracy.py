"""Tuned fits on grouped tables reach the noise level, and their scores say so."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from benchmarks.coverage import Scenario, evaluate_scenario
from tests.helpers import compute_interval_coverage, load_rdataset
from tests.random_effects.tables import (
    compute_interval_width,
    compute_rmse,
    fit_tuned,
    make_store_table,
)


@pytest.mark.parametrize("n_rows", [1000, 4000])
def test_column_that_correlates_with_a_factor_keeps_its_own_slope(n_rows):
    rng = np.random.default_rng(0)
    product = rng.integers(50, size=n_rows + 2000)
    quality = rng.normal(size=50)[product]
    price = rng.normal(quality, 0.3)
    y = rng.normal(4 * quality - 2 * price, 0.2)
    table = pd.DataFrame({"product": pd.Categorical(product), "price": price, "y": y})
    model = fit_tuned(table[:n_rows])
    test = table[n_rows:]
    change = model.predict(test.assign(price=test["price"] + 0.1)) - model.predict(test)
    assert change.mean() / 0.1 == pytest.approx(-2, abs=0.1)
    assert compute_rmse(model, test) < 0.22
    assert model.oob_score == pytest.approx(compute_rmse(model, test), rel=0.08)
    assert compute_interval_coverage(model, test) == pytest.approx(0.9, abs=0.04)


def test_wage_panel_is_predicted_as_well_as_by_least_squares():
    table = load_rdataset("AER", "PSID7682").query("id <= 200").sample(frac=1, random_state=0)
    table["y"] = np.log(table["wage"])
    train = table[table.groupby("id").cumcount() < 5]
    test = table.drop(train.index)
    x = pd.get_dummies(table[["experience", "weeks", "id"]], columns=["id"], dtype=float)
    coefficients = np.linalg.lstsq(x.loc[train.index], train["y"])[0]
    expected = rm.RMSE(x.loc[test.index] @ coefficients, test["y"])
    model = fit_tuned(train, "y ~ experience + weeks + factor(id)")
    assert compute_rmse(model, test) < 1.05 * expected


def test_interaction_with_a_number_gives_random_slopes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=2500), "a": rng.integers(50, size=2500)})
    table["y"] = rng.normal(rng.normal(size=50)[table["a"]] * table["x"], 0.3)
    assert compute_rmse(fit_tuned(table[:1000], "y ~ x * factor(a)"), table[1000:]) < 0.34


def test_interaction_of_factors_gives_effects_of_the_crossing():
    rng = np.random.default_rng(0)
    a, b = rng.integers(20, size=(2, 6000))
    y = rng.normal(rng.normal(size=(20, 20))[a, b], 0.4)
    table = pd.DataFrame({"a": pd.Categorical(a), "b": pd.Categorical(b), "y": y})
    assert compute_rmse(fit_tuned(table[:4000], "y ~ a * b"), table[4000:]) < 0.44


def test_groups_change_the_score_and_not_the_predictions():
    table, effects = make_store_table(2000, n_stores=50)
    train, test = table[:800], table[800:]
    ungrouped = fit_tuned(train, "y ~ x + store")
    grouped = fit_tuned(train, "y ~ x + store", groups="store")
    assert_array_equal(grouped.predict(test), ungrouped.predict(test))
    assert compute_rmse(grouped, test) < 0.55
    assert compute_interval_coverage(grouped, test) == pytest.approx(0.9, abs=0.04)
    assert ungrouped.oob_score == pytest.approx(compute_rmse(ungrouped, test), rel=0.08)
    assert grouped.oob_score == pytest.approx(np.hypot(effects.std(), 0.5), rel=0.1)


def test_score_for_new_groups_uses_no_descriptor_of_a_held_out_level():
    scenario = Scenario("correlated factor, new levels", 2000, tune=True)
    metrics = evaluate_scenario(scenario, range(2))
    assert 0.9 < metrics.oob_over_test_loss < 1.35
    assert 0.8 < metrics.coverage < 0.96


def test_rows_with_equal_inputs_share_an_effect():
    rng = np.random.default_rng(0)
    clinic = rng.integers(60, size=2400)
    table = pd.DataFrame(rng.normal(size=(60, 2))[clinic]).add_prefix("x")
    effects = rng.normal(size=60)
    table["y"] = rng.normal(effects[clinic], 0.5)
    model = fit_tuned(table[:1200])
    known = table[1200:]
    assert compute_rmse(model, known) < 0.55
    assert compute_interval_coverage(model, known) == pytest.approx(0.9, abs=0.04)
    # The score and the other intervals are for new inputs.
    assert 0.9 < model.oob_score / np.hypot(effects.std(), 0.5) < 1.35
    assert compute_interval_width(model, known.assign(x0=known["x0"] + 0.01)) > 3
    assert len(rm.ranef(model)["(duplicates)"]) == 60


def test_result_depends_on_neither_coding_nor_nearly_equal_weights():
    rng = np.random.default_rng(0)
    a, b = rng.integers(10, size=(2, 2000))
    y = rng.normal(rng.normal(size=(10, 10))[a, b], 0.5)
    table = pd.DataFrame({"a": pd.Categorical(a), "b": pd.Categorical(b), "y": y})

    def measure_fit(rows, **arguments):
        model = fit_tuned(rows[:800], **arguments)
        test = rows[800:]
        return compute_rmse(model, test), compute_interval_width(model, test), model.oob_score

    expected = measure_fit(table)
    assert_allclose(measure_fit(table, weights=rng.uniform(0.98, 1.02, 800)), expected, rtol=0.03)
    assert_allclose(measure_fit(pd.get_dummies(table)), expected, rtol=0.05)


@pytest.mark.parametrize("n_stores", [12, 40])
@pytest.mark.parametrize("is_declared", [False, True])
def test_new_level_has_the_variance_between_levels(n_stores, is_declared):
    table, effects = make_store_table(400, n_stores)
    table["y"] += 2 * table["store"].map(effects)
    categories = [*effects.index, *["new"] * is_declared]
    model = fit_tuned(table.assign(store=pd.Categorical(table["store"], categories)))
    new = pd.DataFrame({"x": [0.0], "store": ["new"]})
    if is_declared:
        bounds = model.predict(new, interval="prediction", level=0.9).iloc[0]
    else:
        with pytest.warns(rm.RandomMachinesWarning, match="(?s)'new'.*average level"):
            bounds = model.predict(new, interval="prediction", level=0.9).iloc[0]
    assert bounds["fit"] == pytest.approx(3 * effects.mean(), abs=0.25 * 3 * effects.std())
    expected_width = 2 * 1.645 * np.hypot(3 * effects.std(), 0.5)
    assert bounds["upr"] - bounds["lwr"] == pytest.approx(expected_width, rel=0.3)
    assert compute_interval_width(model, table) < 2


def test_new_level_is_not_a_missing_value():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "a": rng.choice(["u", "v", "w", None], 300)})
    table["y"] = rng.normal(table["x"] + 30 * table["a"].isna())
    model = fit_tuned(table, na_action="impute")
    with pytest.warns(rm.RandomMachinesWarning, match="'new'"):
        predictions = model.predict({"x": [0.0, 0.0], "a": ["new", None]})
    assert_allclose(predictions, [0, 30], atol=2)


@pytest.mark.parametrize("task", ["two", "three"])
def test_effects_serve_classes(task):
    table, effects = make_store_table(3000, n_stores=40, task=task)
    # A model that is given the true effects as a column bounds the attainable loss.
    table["effect"] = table["store"].map(effects)
    train, test = table[:1000], table[1000:]
    model = fit_tuned(train, "y ~ x + store")

    def compute_brier_score(fitted):
        errors = fitted.predict(test, type="prob").to_numpy() - pd.get_dummies(test["y"]).to_numpy()
        return np.square(errors).sum(axis=1).mean() / 2

    loss = compute_brier_score(model)
    assert loss < 1.2 * compute_brier_score(fit_tuned(train, "y ~ x + effect"))
    assert model.oob_score == pytest.approx(loss, rel=0.15)


@pytest.mark.parametrize(("n_rows", "n_seeds"), [(300, 5), (2400, 1)])
def test_levels_of_noise_do_not_lower_the_score(n_rows, n_seeds):
    ratios = []
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        a, b = rng.integers(n_rows // 3, size=(2, n_rows))
        table = pd.DataFrame({"x": rng.normal(size=n_rows), "a": a, "b": b})
        table["y"] = rng.normal(size=n_rows)
        model = fit_tuned(table, "y ~ (x | a) + (1 | b)", seed=seed)
        ratios.append(model.oob_score / table["y"].std())
    assert np.mean(ratios) == pytest.approx(1, abs=0.01)


def test_survey_weights_do_not_create_variance_between_levels():
    variances = []
    for seed in range(4):
        table, effects = make_store_table(600, n_stores=250, seed=seed)
        table["y"] -= table["store"].map(effects)
        weights = np.random.default_rng(seed).choice([1, 3, 12], 600)
        variances.append(rm.summary(fit_tuned(table, weights=weights)).variances["variance"])
    assert_allclose(np.mean(variances, axis=0), [0, 0.25], atol=0.025)


def test_own_response_does_not_reach_a_rows_held_out_prediction():
    table, _ = make_store_table(600, n_stores=150)
    changed = table.copy()
    changed.loc[0, "y"] += 2
    before, after = fit_tuned(table), fit_tuned(changed)
    # The row's weight in its level's effect is 1 / (n + residual variance / level variance).
    expected = 2 / ((table["store"] == table["store"][0]).sum() + 0.25)
    assert after.predict(table)[0] - before.predict(table)[0] == pytest.approx(expected, rel=0.2)
    assert after.oob_prediction[0] == pytest.approx(before.oob_prediction[0], abs=0.05)
