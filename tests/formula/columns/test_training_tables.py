import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table
from tests.optional import import_or_skip

NUMBERS, CLASSES = make_mixed_table(), make_mixed_table(task="two")
EXPECTED = fit_predict(NUMBERS)
DAYS = np.arange(80) * 7 % 100


@pytest.mark.parametrize(
    "column",
    [
        NUMBERS["a"],
        NUMBERS["a"].astype("Float64"),
        NUMBERS["a"].astype(object),
        NUMBERS["f"],
        NUMBERS["s"].astype("string"),
        (NUMBERS["a"] > 0).astype("boolean"),
        pd.Series(pd.to_datetime(DAYS, unit="D")),
    ],
    ids=lambda column: str(column.dtype),
)
def test_incomplete_rows_are_dropped_with_one_warning(column):
    table = NUMBERS.assign(a=column.mask(NUMBERS.index < 3), unused=np.nan)
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 3 of 80 rows.*'a'") as records:
        model = fit_model(table, "y ~ . - unused")
    assert [warning.filename for warning in records] == [fit_model.__code__.co_filename]
    assert_array_equal(model.predict(table[3:]), fit_predict(table[3:], "y ~ . - unused"))
    assert model.oob_prediction[:3].isna().all()


def test_term_with_missing_values_drops_those_rows():
    with pytest.warns(
        rm.RandomMachinesWarning, match=rf"Dropped {(NUMBERS['a'] < 0).sum()} .*log\(a\)"
    ):
        fit_model(NUMBERS, "y ~ log(a)")


@pytest.mark.parametrize(
    ("response", "classes"),
    [
        (CLASSES["y"].astype(str), ["no", "yes"]),
        (CLASSES["y"].cat.add_categories("unused"), ["yes", "no"]),
        (CLASSES["y"] == "no", [False, True]),
        (CLASSES["y"].cat.codes.astype(int), [0, 1]),
        (CLASSES["y"].cat.codes + 1.0, [1.0, 2.0]),
        (2 * CLASSES["y"].cat.codes - 1, [-1, 1]),
    ],
    ids=["text", "category", "bool", "0/1", "1/2", "-1/1"],
)
def test_class_labels_keep_their_type(response, classes):
    table = CLASSES.assign(y=response)
    model = fit_model(table)
    probability, labels = model.predict(table), model.predict(table, type="class")
    assert "classification" in str(model)
    assert [repr(label) for label in labels.cat.categories.tolist()] == [
        repr(label) for label in classes
    ]
    assert probability.name == classes[1]
    assert ((probability >= 0.5) == (labels == classes[1])).all()
    assert (labels.astype(object) == response.astype(object)).mean() > 0.85


def test_factor_keeps_numeric_labels_numeric():
    table = NUMBERS.assign(y=10 * make_mixed_table(task="three")["y"].cat.codes.astype(int))
    assert fit_model(table, "factor(y) ~ .").levels == [0, 10, 20]


def test_unused_predictor_level_is_kept_for_new_rows():
    model = fit_model(NUMBERS.assign(f=NUMBERS["f"].cat.add_categories("pink")))
    assert model.model_matrix(NUMBERS.assign(f="pink"))["fpink"].all()


@pytest.mark.parametrize(
    ("columns", "formula", "message"),
    [
        ({"a": NUMBERS["a"].mask(NUMBERS.index == 1, np.inf)}, "y ~ .", "'a' has 1 infinite"),
        ({"a": DAYS}, "y ~ log(a)", r"log\(a\) has 1 infinite"),
        ({"y": DAYS}, "log(y) ~ a", r"log\(y\) has 1 infinite"),
        ({"y": "one"}, "y ~ .", "only one class, 'one'"),
        ({"y": 3.0}, "y ~ .", "constant"),
        ({"y": ["odd"] + ["a", "b"] * 39 + ["a"]}, "y ~ .", "one row of class 'odd'"),
        (
            {"id": [f"p{k}" for k in range(80)]},
            "y ~ .",
            r"'id' looks like an identifier.*y ~ \. - id",
        ),
        ({"Unnamed: 0": range(1, 81)}, "y ~ .", r"y ~ \. - `Unnamed: 0`"),
        ({"b": [f"{k},5" for k in DAYS % 16]}, "y ~ .", "'b' is text.*',?\\d+,5'"),
        ({"b": [f"{k}%" for k in DAYS]}, "y ~ a + b", "'b' is text.*%"),
        ({"b": ["?", *DAYS[1:]]}, "y ~ .", r"'b' is text.*'\?'"),
        ({"y": [f"{k},5" for k in DAYS]}, "y ~ .", "'y' is text"),
        ({"b": np.nan}, "y ~ .", "'b' has no values"),
        ({"b": [[1]] * 80}, "y ~ .", "'b' holds a list"),
        ({"b": 1j}, "y ~ .", "'b' holds complex"),
    ],
)
def test_invalid_columns_are_rejected(columns, formula, message):
    with expect_error(message):
        fit_model(NUMBERS.assign(**columns), formula)


def test_category_or_factor_call_skips_text_validation():
    table = NUMBERS.assign(b=[f"{k},5" for k in range(80)])
    assert fit_model(table, "y ~ factor(b)").model_matrix(table).shape == (80, 80)
    assert fit_model(table.astype({"b": "category"}), "y ~ b").model_matrix(table).shape == (80, 80)


def test_any_index_or_unique_names_are_accepted_and_invalid_tables_rejected():
    for index in (np.arange(80)[::-1], [0] * 80, [f"r{k}" for k in range(80)]):
        assert_array_equal(fit_predict(NUMBERS.set_axis(index)), EXPECTED)
    assert_array_equal(fit_predict(NUMBERS.set_axis([0, 1, 2, 3, "y"], axis=1)), EXPECTED)
    with expect_error("more than one column named 'a'"):
        fit_model(NUMBERS.set_axis(["a", "a ", "f", "s", "y"], axis=1))
    with expect_error("`train` must be a table", TypeError):
        fit_model("table.csv")
    with expect_error("`train` has no rows"):
        fit_model(NUMBERS[:0])


BASELINE = NUMBERS.assign(
    f=NUMBERS["f"].cat.reorder_categories(["blue", "green", "red"]),
    a=NUMBERS["a"].astype("float32").astype(float),
    n=DAYS,
    flag=NUMBERS["a"] > 1,
    d=pd.to_datetime(19000 + DAYS[::-1], unit="D"),
    span=pd.to_timedelta(DAYS % 9, unit="D"),
)
CONVERTERS = {
    "nullable": lambda t: t.convert_dtypes(),
    "arrow dtypes": lambda t: pa.Table.from_pandas(t).to_pandas(types_mapper=pd.ArrowDtype),
    "float32": lambda t: t.astype({"a": "float32", "n": "uint8"}),
    "objects": lambda t: t.astype(object).assign(
        d=t["d"].dt.date, n=[Decimal(int(k)) for k in DAYS]
    ),
    "days": lambda t: t.assign(d=19000 + DAYS[::-1], span=DAYS % 9),
    "sparse": lambda t: t.astype({"a": pd.SparseDtype(float)}),
    "polars": lambda t: import_or_skip("polars").from_pandas(t),
    "arrow": pa.Table.from_pandas,
    "dict": lambda t: t.to_dict("list"),
}


@pytest.mark.parametrize("table_type", CONVERTERS)
def test_every_table_type_gives_the_same_model(table_type):
    assert_array_equal(fit_predict(CONVERTERS[table_type](BASELINE)), fit_predict(BASELINE))


def test_zone_aware_dates_are_encoded_in_seconds():
    zoned = BASELINE["d"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    seconds = 86400 * (19000 + DAYS[::-1])
    assert_array_equal(
        fit_predict(BASELINE.assign(d=zoned)), fit_predict(BASELINE.assign(d=seconds))
    )


def test_train_field_restores_the_original_dtypes():
    table = BASELINE.assign(y=CLASSES["y"], other=datetime.date(2020, 1, 1))
    model = fit_model(table, "y ~ . - other")
    pd.testing.assert_frame_equal(model.train, table.drop(columns="other").loc[model.train.index])


def test_mutating_the_input_table_does_not_change_the_model():
    table = NUMBERS.copy()
    model = fit_model(table)
    table.iloc[:, :2] = 0.0
    pd.testing.assert_frame_equal(model.train, NUMBERS.loc[model.train.index])


CSV = NUMBERS.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", ",,\n"),
        CSV.replace(",", " , "),
        CSV.replace("north", "north\u00a0", 9),
        "\ufeff" + CSV,
    ],
    ids=["empty columns", "spaces", "some spaces", "byte-order mark"],
)
def test_csv_artifacts_do_not_change_the_model(text):
    assert_allclose(
        fit_predict(pd.read_csv(io.StringIO(text))),
        fit_predict(pd.read_csv(io.StringIO(CSV))),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",", ";"), "semicolons.*sep=';'"),
        (CSV.replace(",", "\t"), "tabs"),
        (NUMBERS.to_csv(index=False, decimal=","), 'decimal=","'),
        (NUMBERS.to_csv(index=False, sep=";", decimal=","), "semicolons"),
        ("Survey 2026,,,,\n" + CSV, "title row"),
        ("Survey 2026\n" + CSV, "title row"),
    ],
    ids=["semicolons", "tabs", "decimal commas", "both", "title row", "title line"],
)
def test_misparsed_csv_error_names_the_cause(text, message):
    with expect_error(message):
        fit_model(pd.read_csv(io.StringIO(text)))


def test_text_with_repeated_values_is_not_an_identifier():
    table = NUMBERS.assign(s=[f"p{k // 2}" for k in range(80)])
    assert fit_model(table, "y ~ . - f").model_matrix(table).shape == (80, 42)
