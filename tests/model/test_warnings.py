import numpy as np
import pytest

import randommachines as rm
from tests.helpers import fit_model, make_mixed_table

TABLE = make_mixed_table(300)


def expect_warning(pattern):
    return pytest.warns(rm.RandomMachinesWarning, match=pattern)


def test_extreme_rows_are_predicted_with_one_warning(monkeypatch):
    monkeypatch.setattr("randommachines._model.prediction._CHUNK_ENTRIES", 700)
    model, new = fit_model(TABLE, kernels="vanilladot"), TABLE.copy()
    new.loc[[0, 299], "a"], new.loc[[0, 150], "b"] = 9999, 4 * TABLE["b"].max()
    with expect_warning("3 rows of `newdata` lie far outside .* 'a', 'b'") as caught:
        predicted = model.predict(new)
    assert [item.filename for item in caught] == [__file__]
    assert predicted[299] == pytest.approx(2 * 9999, rel=0.1)


def test_tuning_reports_what_it_clips_in_validation():
    with expect_warning("2 rows of `validation` lie far outside .* 'a'.* were clipped"):
        fit_model(TABLE, tune=True, validation=TABLE[:20].assign(a=[9999] * 2 + [0] * 18))


def test_importance_reports_what_is_clipped_in_new_rows():
    with expect_warning("1 row of `newdata` lies far outside .* were clipped"):
        rm.importance(
            fit_model(TABLE, tune=True), TABLE[:20].assign(a=[9999] + [0] * 19), repeats=2
        )


def test_response_outlier_warning_names_the_row():
    with expect_warning("y is 9999.0 in row 'r7'"):
        fit_model(
            TABLE.assign(y=TABLE["y"].mask(TABLE.index == 7, 9999)).rename(index="r{}".format)
        )


def test_labels_that_differ_only_in_case_warn():
    with expect_warning("'s' has labels .* 'North', 'north'"):
        fit_model(TABLE.assign(s=TABLE["s"].mask(TABLE.index == 0, "North")))


def test_loss_function_in_classification_warns():
    with expect_warning("`loss_function` is ignored"):
        fit_model(make_mixed_table(task="two"), loss_function=lambda predicted, observed: 1.0)


def test_dropped_rows_name_the_worst_columns_first():
    table = TABLE.assign(**{f"v{k}": TABLE["a"].mask(TABLE.index == k) for k in range(7)})
    with expect_warning(r"Dropped 270 of 300 .* in 'last' \(270\), 'v0' \(1\), .* and 3 more"):
        fit_model(table.assign(last=TABLE["a"].mask(TABLE.index < 270)))


@pytest.mark.parametrize(
    "name",
    [
        "pima",
        "boston",
        "cpus",
        "servo",
        "sonar",
        "votes",
        "ames",
        "concrete",
        "credit",
        "hpc",
        "wages",
        "whosale",
    ],
)
def test_ordinary_splits_of_public_tables_raise_no_warning(name, public_data):
    table = public_data(name).dropna()
    held_out = np.arange(len(table)) % 5 == 0
    model = fit_model(table[~held_out], B=1, kernels="rbfdot", sample_size=100)
    assert model.predict(table[held_out]).notna().all(axis=None)
