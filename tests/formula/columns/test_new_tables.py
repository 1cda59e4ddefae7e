import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.helpers import expect_error, fit_model, make_mixed_table

NEWDATA = make_mixed_table(12, seed=1).set_axis(list("abcdefghijkl"))
MODEL = fit_model(make_mixed_table(), "y ~ a + poly(b, 2) + f + s")
EXPECTED = MODEL.predict(NEWDATA)
PREDICTION_TYPES = {
    "regression": (MODEL, {}),
    "interval": (MODEL, {"interval": "prediction"}),
    "probability": (fit_model(make_mixed_table(task="two")), {}),
    "label": (fit_model(make_mixed_table(task="two"), prob_model=False), {}),
    "three classes": (fit_model(make_mixed_table(task="three")), {}),
}


@pytest.mark.parametrize("prediction_type", PREDICTION_TYPES)
@pytest.mark.parametrize("column", ["a", "b", "f", "s"])
def test_missing_value_affects_only_its_row(prediction_type, column):
    model, options = PREDICTION_TYPES[prediction_type]
    result = pd.DataFrame(
        model.predict(
            NEWDATA.assign(**{column: NEWDATA[column].mask(NEWDATA.index == "c")}), **options
        )
    )
    assert result.loc["c"].isna().all()
    pd.testing.assert_frame_equal(
        result.drop("c"), pd.DataFrame(model.predict(NEWDATA, **options)).drop("c")
    )
    assert (
        pd.DataFrame(model.predict(NEWDATA.assign(**{column: None}), **options))
        .isna()
        .all(axis=None)
    )


@pytest.mark.parametrize("prediction_type", PREDICTION_TYPES)
def test_empty_table_gives_an_empty_prediction(prediction_type):
    model, options = PREDICTION_TYPES[prediction_type]
    assert model.predict(NEWDATA[:0], **options).equals(model.predict(NEWDATA, **options)[:0])


@pytest.mark.parametrize(
    "table",
    [
        NEWDATA.drop(columns="y"),
        NEWDATA.iloc[:, ::-1].assign(extra=[[]] * 12),
        NEWDATA.assign(f=NEWDATA["f"].cat.reorder_categories(["green", "red", "blue"])),
        NEWDATA.assign(
            f=NEWDATA["f"].cat.add_categories("pink"), s=NEWDATA["s"].astype("category")
        ),
        NEWDATA.astype({"f": str}),
        NEWDATA.to_dict("list"),
        NEWDATA.to_dict("records"),
        NEWDATA.drop(columns="y").to_numpy(),
    ],
    ids=["no y", "columns", "reordered", "unused", "text", "dict", "records", "array"],
)
def test_table_layout_does_not_change_predictions(table):
    assert_allclose(MODEL.predict(table), EXPECTED, rtol=1e-12)


def test_single_row_gives_the_same_prediction():
    row = NEWDATA.iloc[4]
    for table in (NEWDATA[4:5].astype({"f": str}).astype({"f": "category"}), row, row.to_dict()):
        assert_allclose(MODEL.predict(table), EXPECTED[4:5], rtol=1e-12)


def test_numeric_levels_match_in_any_dtype():
    table = make_mixed_table().assign(
        f=lambda frame: frame["f"].cat.rename_categories(["1", "2", "10"])
    )
    model = fit_model(table)
    for dtype in (int, float):
        assert model.predict(table.assign(f=table["f"].astype(dtype))).equals(model.predict(table))


def test_chunking_does_not_change_predictions(monkeypatch):
    monkeypatch.setattr("randommachines._model.prediction._CHUNK_ENTRIES", 40)
    monkeypatch.setattr("randommachines._ensemble.prediction._MAX_BATCH_ROWS", 2)
    pd.testing.assert_series_equal(MODEL.predict(NEWDATA), EXPECTED, rtol=1e-12)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NEWDATA.assign(f="pink"), "'f' has the level 'pink'"),
        (NEWDATA.assign(s="east"), "s has the level 'east'"),
        (NEWDATA.drop(columns="b"), "`newdata` has no column 'b'"),
        (NEWDATA.assign(a=["1"] * 11 + ["n/a"]), "'a' held numbers.*text, such as 'n/a'"),
        (NEWDATA.assign(a=np.inf), "'a' has 12 infinite"),
        (np.zeros((3, 2)), "4 columns"),
        ({"a": [1, 2], "b": [1]}, "one length"),
    ],
)
def test_invalid_newdata_is_rejected(table, message):
    with expect_error(message):
        MODEL.predict(table)
