"""Rows are paired by position, unless their indexes are permutations of each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import randommachines as rm
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table

INDEXES = {
    "numbers": pd.RangeIndex(80),
    "repeats": pd.Index(np.arange(80) // 2),
    "mixed": pd.Index([None, "first", *range(78)]),
    "dates": pd.date_range("2020-01-01", periods=80),
    "levels": pd.MultiIndex.from_product([list("ab"), range(40)]),
}


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("argument", ["weights", "groups"])
def test_series_with_permuted_index_raises(argument, index):
    table = make_mixed_table().set_axis(INDEXES[index])
    series = pd.Series(1 + np.arange(80) % 7, table.index)
    with expect_error(
        f"index of `{argument}` has the same labels as that of `train`, in another order"
    ):
        fit_model(table.sort_values("a"), **{argument: series})


@pytest.mark.parametrize("argument", ["weights", "groups"])
def test_series_with_same_order_or_other_labels_pairs_by_position(argument):
    table = make_mixed_table().sort_values("a").iloc[10:]
    values = 1 + np.arange(70) % 7
    expected = fit_predict(table, **{argument: values})
    for index in (table.index, table.index.astype(float), None):
        assert_array_equal(fit_predict(table, **{argument: pd.Series(values, index)}), expected)


def test_metrics_reject_permuted_index():
    reversed_series = pd.Series([0.2, 0.6], index=[1, 0])
    with expect_error("index of `predicted` .* it has 1 where `observed` has 0"):
        rm.RMSE(reversed_series, pd.Series([0.2, 2.6]))
    for prob in (reversed_series, pd.DataFrame({"a": 1 - reversed_series, "b": reversed_series})):
        with expect_error("index of `prob`"):
            rm.brier_score(prob, pd.Series(["a", "b"]), ["a", "b"])
    assert rm.RMSE(reversed_series.to_numpy(), pd.Series([0.2, 2.6])) == pytest.approx(2**0.5)
