import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import randommachines as rm
from tests.helpers import build_model_matrix, expect_error, fit_model, make_mixed_table

CLASSES = make_mixed_table(task="two")
SPELLINGS = [
    " hi",
    "lo ",
    unicodedata.normalize("NFD", "élevé"),
    "\ufeffx",
    "a\u00a0",
    b"raw",
    7,
    "07",
]


@given(st.permutations(SPELLINGS), st.sampled_from([object, "category"]), st.booleans())
def test_predicted_labels_keep_their_original_values(labels, dtype, prob_model):
    y = pd.Series([labels[code] for code in CLASSES["y"].cat.codes], dtype=object).astype(dtype)
    model = fit_model(CLASSES.assign(y=y), "factor(y) ~ .", prob_model=prob_model, B=2)
    predicted = model.predict(CLASSES, type="class").astype(object)
    assert set(predicted) == set(model.levels) == set(labels[:2])
    assert (predicted == y.astype(object)).mean() > 0.8


def test_class_keeps_its_most_frequent_spelling_after_loading(tmp_path):
    y = CLASSES["y"].map({"yes": " yes", "no": " no"}).astype(str).mask(CLASSES.index == 0, "yes")
    rm.save(fit_model(CLASSES.assign(y=y)), tmp_path / "model.rm")
    assert rm.load(tmp_path / "model.rm").levels == [" no", " yes"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Yes", "yes", "No"], "only in case: 'Yes', 'yes'"),
        ([*"12345", "?"], r"numbers, and also '\?'"),
    ],
)
def test_ambiguous_classes_are_rejected_unless_declared_as_a_factor(labels, message):
    table = CLASSES.assign(y=np.resize(labels, 80))
    with expect_error(message):
        fit_model(table)
    assert len(fit_model(table, "factor(y) ~ .", B=1).levels) == len(labels)
    assert len(fit_model(table.astype({"y": "category"}), B=1).levels) == len(labels)


def test_level_matching_ignores_case_if_the_match_is_unique():
    train = {"s": ["North", "south", "South"]}
    assert build_model_matrix("s", train, {"s": ["NORTH"]}).equals(
        build_model_matrix("s", train, {"s": ["North"]})
    )
    with expect_error("'SOUTH' in 1 row"):
        build_model_matrix("s", train, {"s": ["SOUTH"]})


def test_error_lists_every_unseen_level_with_its_row_count(monkeypatch):
    monkeypatch.setattr("randommachines._model.prediction._CHUNK_ENTRIES", 200)
    table = make_mixed_table().assign(g=lambda frame: frame["f"], h=lambda frame: frame["s"])
    new = table.astype({"f": str, "g": str})
    for n_rows, name in enumerate("fsgh", 1):
        new.loc[new.index[::20][:n_rows], name] = f"new {name}"
    with pytest.raises(ValueError, match="training did not") as error_info:
        fit_model(table).predict(new)
    for n_rows, name in enumerate("fsgh", 1):
        assert f"'new {name}' in {n_rows} row" in str(error_info.value)


def test_labels_parsed_as_numbers_get_a_dtype_hint():
    with expect_error("read the column with dtype=str"):
        build_model_matrix("s", {"s": ["001", "002"]}, {"s": [1]})


def test_level_only_in_dropped_rows_is_unseen():
    train = {"x": [-1, 2, 3, 4], "s": ["gone", "u", "v", "u"]}
    assert list(build_model_matrix("log(x) + s", train, {"x": [1], "s": ["u"]})) == [
        "log(x)",
        "su",
        "sv",
    ]
    with expect_error("'gone'"):
        build_model_matrix("log(x) + s", train, {"x": [1], "s": ["gone"]})


def test_membership_and_paste_accept_missing_values():
    table = {"g": ["u", "v", "v"], "m": ["u", "w", None]}
    assert build_model_matrix("as.numeric(m %in% 'u')", table).iloc[:, 0].tolist() == [1, 0, 0]
    assert build_model_matrix("paste(g, m)", table).iloc[2].idxmax() == "paste(g, m)v NA"


def test_as_vector_returns_the_labels_of_a_factor():
    table = {"f": pd.Categorical(["10", "7"], ["7", "10"])}
    assert build_model_matrix("as.numeric(as.vector(f))", table).iloc[:, 0].tolist() == [10, 7]
