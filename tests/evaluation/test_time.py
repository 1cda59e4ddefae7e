"""A date orders the rows, so the model is evaluated on time blocks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import randommachines as rm
from benchmarks.processes import make_time_series_split
from randommachines._evaluation.residual_scale import HorizonScaleModel, compute_held_out_horizons
from randommachines._resampling.structure import SampleStructure
from tests.helpers import (
    compute_interval_coverage,
    fit_full_ensemble,
    fit_model,
    load_rdataset,
    parametrize_tune,
)

TRAIN, FUTURE = make_time_series_split(np.random.default_rng(0), 300, random_walk=True)


def test_sales_forecast_is_accurate_and_covered():
    table = load_rdataset("ggplot2", "txhousing").sort_values(["city", "year", "month"])
    table["day"] = pd.to_datetime(table[["year", "month"]].assign(day=1))
    earlier = table.groupby("city")[["sales", "listings"]].shift(12).add_prefix("last_")
    table = table[["sales", "city", "day", "month", "year"]].join(earlier).dropna()
    train = table[table["year"].between(2007, 2010)]
    new = table[(table["year"] == 2011) & table["city"].isin(train["city"])]
    new = new.assign(y=new["sales"])
    model = fit_full_ensemble(train, "sales ~ . - year", tune=True)
    assert (model.predict(new) - new["y"]).abs().mean() < 65
    assert compute_interval_coverage(model, new) >= 0.8


@parametrize_tune
def test_intervals_widen_into_the_future_of_a_random_walk(tune):
    covered, growth = [], []
    for seed in range(12):
        train, future = make_time_series_split(np.random.default_rng(seed), 500, random_walk=True)
        model = fit_full_ensemble(train, "y ~ date + x0", tune=tune, B=12)
        covered.append(compute_interval_coverage(model, future))
        bounds = model.predict(future.assign(x0=0), interval="prediction")
        widths = (bounds["upr"] - bounds["lwr"]).to_numpy()
        growth.append(widths[-1] / widths[0])
    assert np.mean(covered) >= 0.7
    assert np.median(growth) > 1.3


def test_untuned_fit_keeps_its_predictions_and_says_how_to_turn_blocks_off():
    blocked, unblocked = (
        fit_model(TRAIN, "y ~ date", B=12, groups=groups) for groups in (None, False)
    )
    assert_array_equal(blocked.predict(FUTURE), unblocked.predict(FUTURE))
    assert "6 time blocks, by 'date' (groups=False turns them off)" in str(blocked)
    assert "single rows" in str(unblocked)
    assert blocked.oob_score > 1.2 * unblocked.oob_score


def test_groups_come_before_time_and_the_latest_date_orders_the_rows():
    assert "30 groups" in str(fit_model(TRAIN, groups=np.arange(300) % 30))
    born = TRAIN["date"].sample(frac=1, random_state=0).to_numpy() - np.timedelta64(9000, "D")
    assert "by 'date'" in str(fit_model(TRAIN.assign(born=born), "y ~ born + date"))
    days = TRAIN.assign(day=np.arange(300))
    assert "time blocks" in str(fit_model(days, "y ~ as.Date(day)"))


@parametrize_tune
def test_blocks_survive_saving_and_the_order_of_the_rows(tune, tmp_path):
    model = fit_model(TRAIN.sample(frac=1, random_state=0), B=12, tune=tune)
    by_block = model.oob_prediction.sort_index().groupby(np.arange(300) // 50)
    assert (by_block.count() == 50).all()
    rm.save(model, tmp_path / "model.rm")
    loaded = rm.load(tmp_path / "model.rm")
    expected = model.predict(FUTURE, interval="prediction")
    assert loaded.predict(FUTURE, interval="prediction").equals(expected)
    assert loaded.oob_score == pytest.approx(model.oob_score)


@parametrize_tune
@pytest.mark.parametrize("n_dates", [2, 4, 6])
def test_intervals_cover_new_rows_at_a_few_training_dates(n_dates, tune):
    rng = np.random.default_rng(n_dates)
    dates = pd.date_range("2023-01-01", periods=n_dates, freq="365D")
    table = pd.DataFrame({"x0": rng.normal(size=2400), "day": np.resize(dates, 2400)})
    table["y"] = table["x0"] + rng.normal(size=2400)
    model = fit_full_ensemble(table[:240], tune=tune)
    assert 0.84 <= compute_interval_coverage(model, table[240:]) <= 0.97


def test_horizon_scale_is_not_extrapolated_below_the_observed_horizons():
    """The variance is proportional to the horizon, and no residual has a horizon under 1."""
    rng = np.random.default_rng(0)
    structure = SampleStructure(times=np.arange(36.0).repeat(50))
    indices = np.arange(1800)
    horizons = compute_held_out_horizons(structure, indices)
    model = HorizonScaleModel(structure, indices, rng.normal(size=1800) * np.sqrt(horizons))
    inside, next_date, ninth_date = model.predict(np.array([20.0, 36.0, 44.0]))
    assert inside == next_date
    assert ninth_date / next_date == pytest.approx(3, rel=0.15)


def test_horizon_scale_seldom_grows_for_stationary_residuals():
    structure = SampleStructure(times=np.arange(36.0).repeat(7))
    indices = np.arange(252)
    n_growing = 0
    for seed in range(100):
        residuals = np.random.default_rng(seed).laplace(size=252)
        n_growing += np.ptp(HorizonScaleModel(structure, indices, residuals).fitted) > 0
    assert n_growing <= 12  # a test at 5% exceeds this with a probability of 0.002


@pytest.mark.parametrize("seed", range(3))
def test_mean_probability_matches_the_event_rate_after_a_late_shift(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x0": rng.normal(size=600), "day": pd.date_range("2020", periods=600)})
    table["y"] = table["x0"] - 2 + 3 * (table.index >= 510) + rng.logistic(size=600) > 0
    model = fit_model(table, tune=True)
    assert model.predict(table).mean() == pytest.approx(table["y"].mean(), abs=0.03)
