"""Intervals and quantiles, with skewed responses, missing values and extreme rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import expon, norm

import randommachines as rm
from benchmarks.processes import make_count_table, make_normal_features, make_regression_table
from tests.evaluation.test_score_bias import make_claims_table
from tests.helpers import (
    compute_interval_coverage,
    expect_error,
    fit_full_ensemble,
    fit_model,
    make_mixed_table,
    parametrize_tune,
)


@pytest.mark.filterwarnings("ignore:.*far outside")  # fifteen rows have a small range
def test_intervals_from_fifteen_rows_reach_nominal_coverage():
    new = make_regression_table(np.random.default_rng(0), 500, strength=1)
    covered = []
    for seed in range(1, 81):
        model = fit_full_ensemble(
            make_regression_table(np.random.default_rng(seed), 15, strength=1), tune=True, B=10
        )
        covered.append(compute_interval_coverage(model, new, level=0.8))
    assert np.mean(covered) >= 0.78


@parametrize_tune
@pytest.mark.parametrize(
    "make_table",
    [make_claims_table, lambda n_rows, seed: make_count_table(np.random.default_rng(seed), n_rows)],
)
def test_skewed_amounts_get_two_tails_and_no_negative_bound(make_table, tune):
    new = make_table(10_000, 2)
    bounds = fit_full_ensemble(make_table(1500, 1), tune=tune).predict(
        new, interval="prediction", level=0.9
    )
    assert bounds["lwr"].min() >= 0
    assert (new["y"] > bounds["upr"]).mean() == pytest.approx(0.05, abs=0.02)
    assert (new["y"] < bounds["lwr"]).mean() < 0.07


@parametrize_tune
def test_quantiles_are_those_of_the_true_distribution(tune):
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 2000, 2)
    table["y"] = table["x0"] + rng.exponential(size=2000)
    levels = [0.05, 0.5, 0.95]
    new = make_normal_features(rng, 500, 2).clip(-1.5, 1.5)
    quantiles = fit_full_ensemble(table, tune=tune).predict(new, type="quantiles", quantiles=levels)
    assert list(quantiles) == levels
    assert_allclose(
        quantiles.sub(new["x0"], axis=0).mean(), expon.ppf(levels), rtol=0.08, atol=0.08
    )


MODEL = fit_model(make_mixed_table(300), B=10)


@settings(max_examples=20)
@given(st.lists(st.floats(0.005, 0.995), min_size=2, max_size=6))
def test_quantiles_never_cross_and_keep_the_callers_order(levels):
    values = MODEL.predict(make_mixed_table(seed=1), type="quantiles", quantiles=levels).to_numpy()
    assert (np.diff(values[:, np.argsort(levels)], axis=1) >= 0).all()


def test_interval_is_two_quantiles():
    new = make_mixed_table(seed=1)
    bounds = rm.predict(MODEL, new, interval="prediction", level=0.8)
    assert_allclose(bounds[["lwr", "upr"]], rm.predict(MODEL, new, type="quantiles")[[0.1, 0.9]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"type": "quantiles", "quantiles": [10, 90]}, "between 0 and 1"),
        ({"type": "quantiles", "quantiles": []}, "between 0 and 1"),
        ({"type": "quantiles", "quantiles": 1e-5}, "support `quantiles` only from"),
        ({"quantiles": [0.5]}, 'needs type="quantiles"'),
        ({"type": "quantiles", "interval": "prediction"}, "not both"),
    ],
)
def test_invalid_quantiles_raise(arguments, message):
    with expect_error(message):
        MODEL.predict(make_mixed_table(), **arguments)


@parametrize_tune
def test_extreme_row_gets_a_warning_and_infinite_bounds(tune):
    table = make_mixed_table(200).assign(age=np.random.default_rng(0).uniform(50, 96, 200))
    model = fit_model(table, tune=tune)
    new = table[:3].assign(age=[70, 800, 100])
    with pytest.warns(rm.RandomMachinesWarning, match="1 row of `newdata` lies far .* 'age'"):
        bounds = model.predict(new, interval="prediction")
    assert np.isfinite(bounds).to_numpy().tolist() == [[1, 1, 1], [1, 0, 0], [1, 1, 1]]


@parametrize_tune
def test_intervals_widen_with_missing_values(tune):
    def make_table(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = make_normal_features(rng, n_rows, 3)
        return table.assign(y=table["x0"] + 0.3 * rng.normal(size=n_rows))

    model, new = (
        fit_full_ensemble(make_table(500, 1), na_action="impute", tune=tune),
        make_table(3000, 2),
    )
    for missing, sd in ((["x0"], 1.04), (["x1"], 0.3), (["x0", "x2"], 1.04)):
        incomplete = new.assign(**dict.fromkeys(missing, np.nan))
        assert compute_interval_coverage(model, incomplete) >= 0.85
        bounds = model.predict(incomplete, interval="prediction", level=0.9)
        width = (bounds["upr"] - bounds["lwr"]).mean()
        assert width == pytest.approx(2 * norm.ppf(0.95) * sd, rel=0.25)
    with pytest.warns(rm.RandomMachinesWarning, match="Every predictor is missing in 2 rows"):
        model.predict(new[:2] * np.nan)
