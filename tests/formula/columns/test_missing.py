"""Missing values are detected consistently in every input type."""

import io
import re
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas._libs.parsers import STR_NA_VALUES
from sklearn.model_selection import cross_val_score

import randommachines as rm
from randommachines.parity import bridge
from randommachines.sklearn import RandomMachinesRegressor
from tests.helpers import expect_error, fit_model, make_mixed_table
from tests.optional import import_or_skip

TABLE = make_mixed_table(40).assign(n=np.arange(40) % 7, flag=np.arange(40) % 3 == 0)[
    ["a", "n", "flag", "s", "y"]
]
MODEL = fit_model(TABLE)


def make_lists(missing_mask, marker=None):
    return {
        name: [
            marker if is_missing else entry
            for entry, is_missing in zip(TABLE[name], missing_mask[name], strict=True)
        ]
        for name in TABLE
    }


def make_masked_arrays(missing_mask):
    return {name: np.ma.array(TABLE[name].tolist(), mask=missing_mask[name]) for name in TABLE}


TABLE_FACTORIES = {
    "nullable": lambda missing_mask: TABLE.convert_dtypes().mask(missing_mask),
    "None": make_lists,
    "blank text": lambda missing_mask: make_lists(missing_mask, " "),
    "pd.NA": lambda missing_mask: pd.DataFrame(make_lists(missing_mask, pd.NA), dtype=object),
    "masked": make_masked_arrays,
    "masked records": lambda missing_mask: np.ma.array(
        TABLE.to_records(index=False), mask=missing_mask.to_records(index=False)
    ),
    "polars": lambda missing_mask: import_or_skip("polars").DataFrame(make_lists(missing_mask)),
    "arrow": lambda missing_mask: pa.table(make_lists(missing_mask)),
}


@settings(max_examples=5)
@given(st.integers(0, 999))
@pytest.mark.parametrize("table_type", TABLE_FACTORIES)
@pytest.mark.filterwarnings("ignore:Dropped")
def test_missing_values_are_detected_in_every_representation(table_type, seed):
    missing_mask = pd.DataFrame(
        np.random.default_rng(seed).random(TABLE.shape) < 0.05, columns=TABLE.columns
    )
    table = TABLE_FACTORIES[table_type](missing_mask)
    assert_array_equal(MODEL.predict(table).isna(), missing_mask.drop(columns="y").any(axis=1))
    assert_array_equal(
        fit_model(table).predict(TABLE), fit_model(TABLE[~missing_mask.any(axis=1)]).predict(TABLE)
    )


def test_rpy2_na_values_are_missing(need_r):
    need_r("base")
    from rpy2.robjects import default_converter, pandas2ri, r

    r_table = r("function(d) { d$s <- as.character(d$s); d$n[1] <- d$flag[2] <- d$s[3] <- NA; d }")(
        bridge.convert_to_r(TABLE)
    )
    table = (default_converter + pandas2ri.converter).rpy2py(r_table)
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 3 of 40"):
        assert_array_equal(fit_model(table).predict(TABLE), fit_model(TABLE[3:]).predict(TABLE))


def roundtrip_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), **options)


@pytest.mark.parametrize("level", sorted(STR_NA_VALUES - {""}))
def test_level_that_read_csv_parses_as_missing_gives_a_warning(level):
    table = TABLE.assign(s=TABLE["s"].replace("north", level))
    model = fit_model(table, B=1)
    n_rows = (table["s"] == level).sum()
    message = f"(?s)'s' is missing in {n_rows} rows.*'{re.escape(level)}'.*keep_default_na=False"
    with pytest.warns(rm.RandomMachinesWarning, match=message):
        model.predict(roundtrip_csv(table))
    assert model.predict(roundtrip_csv(table, keep_default_na=False)).notna().all()


@pytest.mark.parametrize("na_action", ["omit", "impute"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_na_like_level_warns_once_in_each_entry_point(na_action, dtype, monkeypatch):
    monkeypatch.setattr("randommachines._model.prediction._CHUNK_ENTRIES", 30)
    table = TABLE.assign(s=TABLE["s"].replace("north", "None").astype(dtype))
    model = fit_model(table, B=2, na_action=na_action)
    for entry_point in (model.predict, model.model_matrix, partial(rm.importance, model)):
        with pytest.warns(rm.RandomMachinesWarning, match="level 'None'") as records:
            entry_point(roundtrip_csv(table))
        assert len(records) == 1


@pytest.mark.filterwarnings("error")
def test_true_missing_values_with_an_na_like_level_do_not_warn(monkeypatch):
    monkeypatch.setattr("randommachines._model.prediction._CHUNK_ENTRIES", 30)
    table = TABLE.assign(s=TABLE["s"].replace("north", "None"))
    model = fit_model(table, B=1)
    for labels in (["None"] + [None] * 39, [None] * 39 + ["None"]):
        assert model.predict(table.assign(s=labels)).isna().sum() == 39
    assert model.predict(table.assign(s="south")).notna().all()


MISSING_VALUES = {
    "NaN": np.nan,
    "None": None,
    "blank": "",
    "NaT": pd.NaT,
    "string": pd.array([None] * 40, "string"),
    "boolean": pd.array([None] * 40, "boolean"),
}


@pytest.mark.parametrize("marker", MISSING_VALUES)
@pytest.mark.filterwarnings("ignore:(?s).*They count as missing")
def test_values_in_an_empty_training_column_count_as_missing(marker, tmp_path):
    table = TABLE.assign(note=MISSING_VALUES[marker])
    model = fit_model(table, na_action="impute", B=2)
    rm.save(model, tmp_path / "model.rm")
    expected = model.predict(table)
    for values in (TABLE["s"], TABLE["s"].astype("category"), pd.Timestamp("2024-01-01")):
        for candidate in (model, rm.load(tmp_path / "model.rm")):
            assert_allclose(candidate.predict(table.assign(note=values)), expected)
    with expect_error("'a' held numbers in training"):
        model.predict(table.assign(a="high"))


@pytest.mark.filterwarnings("ignore:(?s).*They count as missing")
def test_fold_with_all_labels_of_a_column_has_a_finite_score():
    X = TABLE[["a", "s"]].assign(note=["checked"] * 3 + [None] * 37)
    estimator = RandomMachinesRegressor(B=2, random_state=1)
    scores = cross_val_score(estimator, X, TABLE["y"], cv=2, error_score="raise")
    assert np.isfinite(scores).all()
