"""Metrics, `sample`, splits and simulators. Their parity with R is tested in `tests_r_parity`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import randommachines as rm
from tests.helpers import expect_error


def test_metrics_pair_rows_by_position():
    relabelled = pd.Series([0.2, 0.6], index=[7, 0])
    assert rm.RMSE(relabelled, pd.Series([0.2, 2.6])) == pytest.approx(2**0.5)
    assert rm.brier_score(relabelled, pd.Series(["a", "b"]), ["a", "b"]) == pytest.approx(0.1)
    assert np.isnan(rm.RMSE([1, np.nan], [1, 2]))
    assert np.isnan(rm.brier_score([0.1, 0.2, 0.3], ["a", None, "b"], ["a", "b"]))


def test_brier_score_matches_columns_by_label():
    prob = pd.DataFrame({"c": [0.5], "a": [0.2], "b": [0.3]})
    assert rm.brier_score(prob, ["c"], list("abc")) == pytest.approx((0.25 + 0.04 + 0.09) / 2)


def test_sample_follows_r_conventions():
    rm.set_seed(1)
    assert rm.sample(list("abcdefghij"), 4.9).tolist() == list("idga")  # R: 9 4 7 1
    rm.set_seed(1)
    assert rm.sample(range(1, 11), 4).tolist() == [9, 4, 7, 1]


@given(st.integers(1, 300), st.floats(0, 1))
def test_sim_class_has_n_rows(n, ratio):
    table = rm.sim_class(n, ratio=ratio, seed=n)
    assert len(table) == n
    assert abs((table["y"] == "B").sum() - n * ratio) <= 0.5


@pytest.mark.parametrize("scenario", range(1, 6))
def test_sigma_is_noise_standard_deviation(scenario):
    noisy = getattr(rm, f"sim_reg{scenario}")(4000, 2, seed=1)
    assert (noisy["y"] - rm.sim_reg(4000, 0, scenario, seed=1)["y"]).std() == pytest.approx(
        2, rel=0.05
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rm.sample(10, 3), r"sample\(range\(10\), k\)"),
        (lambda: rm.sample([1, 2], 3), "replace=True"),
        (lambda: rm.sample([1, 2], 1, prob=[1, -1]), "`prob` must be"),
        (lambda: rm.createFolds([1, None, 2]), "missing or infinite"),
        (lambda: rm.createFolds(pd.DataFrame({"y": [1, 2]})), "one column"),
        (lambda: rm.createDataPartition([1, 2], p=70), "`p` must be"),
        (lambda: rm.set_seed("1"), "`seed` must be"),
        (lambda: rm.sim_class(10, ratio=2), "`ratio` must be a finite number from 0 to 1"),
        (lambda: rm.sim_reg(10, scenario=6), "`scenario` must be an integer from 1 to 5"),
        (lambda: rm.RMSE([1, 2], [1]), "has 2 values"),
        (lambda: rm.RMSE(["a"], [1]), "`predicted` must be numbers"),
        (lambda: rm.brier_score([0.5], ["c"], ["a", "b"]), "'c', not in `levels`"),
        (lambda: rm.brier_score([1.5], ["a"], ["a", "b"]), "from 0 to 1"),
    ],
)
def test_invalid_argument_raises(call, message):
    with expect_error(message):
        call()


def test_series_name_selects_level_in_brier_score():
    prob_b, observed = pd.Series([0.1, 0.8], name="B"), ["A", "B"]
    for levels in (["A", "B"], ["B", "A"]):
        assert rm.brier_score(prob_b, observed, levels) == pytest.approx(0.025)
    assert rm.brier_score(prob_b.rename("p"), observed, ["B", "A"]) == pytest.approx(0.725)


def test_masked_values_are_missing_in_metrics():
    mask = [False, True]
    assert np.isnan(rm.RMSE(np.ma.array([1, 2], mask=mask), [1, 2]))
    assert np.isnan(rm.brier_score([0.1, 0.2], np.ma.array(["a", "b"], mask=mask), ["a", "b"]))


@pytest.mark.parametrize("split", [rm.createFolds, rm.createDataPartition])
def test_splits_do_not_scan_all_rows_for_each_class(split, monkeypatch):
    scanned_lengths = []
    flatnonzero = np.flatnonzero

    def record_scan(mask):
        scanned_lengths.append(len(mask))
        return flatnonzero(mask)

    monkeypatch.setattr(np, "flatnonzero", record_scan)
    classes = (np.arange(24_000) // 2).astype(str)
    indices = np.hstack(split(classes))
    assert len(set(classes[indices])) == 12_000
    assert sum(scanned_lengths) < 10 * len(classes)
