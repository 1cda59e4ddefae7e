import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table


def test_each_row_is_predicted_by_its_out_of_bag_members():
    table = make_mixed_table()
    model = fit_model(table, B=3)
    by_member = pd.concat(model.predict_oob, axis=1).reindex(model.train.index)
    weights = by_member.notna() * model.kernel_weight_norm
    expected = model.predict(table)  # the validation rows are new to every member
    expected.loc[model.train.index] = (by_member * weights).sum(axis=1) / weights.sum(axis=1)
    assert expected.isna().any()
    pd.testing.assert_series_equal(model.oob_prediction, expected)
    assert model.oob_score == pytest.approx(np.sqrt(((expected - table["y"]) ** 2).mean()))


def test_classifier_scores_match_their_oob_predictions():
    table = make_mixed_table(task="two")
    model = fit_model(table, B=30)
    assert model.oob_score == pytest.approx(
        ((model.oob_prediction - (table["y"] == "no")) ** 2).mean()
    )
    model = fit_model(table, B=30, prob_model=False)
    assert model.oob_score == pytest.approx((model.oob_prediction == table["y"]).mean())


@pytest.mark.parametrize("arguments", [{}, {"sample_size": 100}, {"tune": True}], ids=str)
def test_intervals_cover_new_rows(arguments):
    new, levels = rm.sim_reg1(2000, seed=0), (0.5, 0.9)
    coverage = []
    for seed in range(1, 7):
        model = fit_model(rm.sim_reg1(300, seed=seed), B=20, **arguments)
        bounds = [model.predict(new, interval="prediction", level=level) for level in levels]
        coverage.append(
            [new["y"].between(interval["lwr"], interval["upr"]).mean() for interval in bounds]
        )
    assert np.mean(coverage, axis=0) == pytest.approx(levels, abs=0.04)
    assert_allclose(bounds[0]["fit"], model.predict(new))


def test_level_beyond_the_residual_count_raises():
    with expect_error("`level` is 0.99, but .* out-of-bag rows support at most"):
        fit_model(make_mixed_table(30)).predict(
            make_mixed_table(), interval="prediction", level=0.99
        )


def test_zero_weight_members_predict_no_row_out_of_bag():
    model = fit_model(make_mixed_table(), beta=1e300)
    [best] = np.flatnonzero(model.kernel_weight_norm)
    assert set(model.oob_prediction.dropna().index) == set(range(80)) - set(
        model.bootstrap_samples[best].index
    )


def make_heteroscedastic_table(n_rows, seed, kind):
    """The noise grows with the response, or with a column that the mean does not depend on."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n_rows, 4))).add_prefix("x")
    mean = np.exp(2 * table["x0"] + table["x1"])
    sd = mean / 5 if kind == "response" else 0.3 + 3 * table["x2"]
    return table.assign(y=mean + sd * rng.normal(size=n_rows)), sd


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("kind", ["response", "column"])
def test_intervals_adapt_to_heteroscedastic_noise(kind, tune):
    (train, _), (new, sd) = (
        make_heteroscedastic_table(1000, 1, kind),
        make_heteroscedastic_table(6000, 2, kind),
    )
    bounds = fit_model(train, B=25, tune=tune).predict(new, interval="prediction", level=0.9)
    covered = new["y"].between(bounds["lwr"], bounds["upr"])
    for terciles in (pd.qcut(sd, 3), pd.qcut(bounds["fit"], 3)):
        assert covered.groupby(terciles, observed=True).mean().between(0.85, 0.95).all()


def test_homoscedastic_noise_gives_constant_width():
    variation, new = [], rm.sim_reg1(500, seed=0)
    for seed in range(1, 6):
        bounds = fit_model(rm.sim_reg1(500, seed=seed), B=25).predict(new, interval="prediction")
        widths = bounds["upr"] - bounds["lwr"]
        variation.append(widths.std() / widths.mean())
    assert np.mean(variation) < 0.05
