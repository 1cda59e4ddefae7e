import datetime
import json
import math
import pickle
import zipfile
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pytest

import randommachines as rm
from randommachines._ensemble.settings import ARGUMENTS, Settings
from tests.helpers import fit_model, make_mixed_table, run_python
from tests.storage.make_fixtures import (
    FIXTURE_DIRECTORY,
    FORMAT_1_CASES,
    FORMAT_2_CASES,
    FORMAT_3_CASES,
)
from tests.storage.typed_tables import FORMULAS, make_typed_table


def save_and_load(model, output_directory):
    rm.save(model, output_directory / "model.rm")
    return rm.load(output_directory / "model.rm")


@pytest.mark.parametrize("kind", FORMAT_1_CASES)
def test_round_trip_preserves_model(kind, tmp_path):
    task, arguments = FORMAT_1_CASES[kind]
    model, newdata = fit_model(make_mixed_table(task=task), **arguments), make_mixed_table(seed=1)
    model.predict(newdata)  # fills caches, which must not be saved
    for restored in (save_and_load(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert restored.predict(newdata).equals(model.predict(newdata))
        assert restored.oob_prediction.equals(model.oob_prediction)
        assert restored.model_params == model.model_params
        assert str(rm.summary(restored)) == str(rm.summary(model))
        assert rm.importance(restored).equals(rm.importance(model))
        pd.testing.assert_frame_equal(restored.bootstrap_samples[-1], model.bootstrap_samples[-1])


def test_new_process_predicts_identical_bits(tmp_path):
    table = make_mixed_table(300)
    model = fit_model(
        table,
        FORMAT_1_CASES["regression"][1]["formula"],
        loss_function=lambda predicted, observed: max(predicted - observed),
    )
    rm.save(model, tmp_path / "model.rm")
    table.to_pickle(tmp_path / "newdata.pickle")
    code = """
        import pandas as pd
        model = rm.load("model.rm")
        predicted = model.predict(pd.read_pickle("newdata.pickle"), interval="prediction")
        print(model.model_params["loss_function"], predicted.to_numpy().tobytes().hex())
    """
    expected = model.predict(table, interval="prediction").to_numpy().tobytes().hex()
    assert run_python(code, cwd=tmp_path).stdout.split() == ["<lambda>", expected]
    assert pickle.loads(pickle.dumps(model)).predict(table).equals(model.predict(table))


@pytest.mark.parametrize(
    "name",
    [f"format-1-{kind}" for kind in FORMAT_1_CASES]
    + [f"format-2-{kind}" for kind in FORMAT_1_CASES | FORMAT_2_CASES]
    + [f"format-3-{kind}" for kind in FORMAT_1_CASES | FORMAT_2_CASES | FORMAT_3_CASES],
)
def test_released_file_loads_and_predicts_as_recorded(name):
    model = rm.load(FIXTURE_DIRECTORY / f"{name}.rm")
    expected = json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())
    predicted = model.predict(expected["newdata"]).to_numpy().ravel().tolist()
    assert predicted == pytest.approx(np.ravel(expected["predicted"]).tolist(), abs=1e-5)
    assert model.oob_score == pytest.approx(expected["oob_score"], abs=1e-5)
    assert model.lambda_values == expected["lambda_values"]
    assert model.train.index.tolist() == expected["train_index"]


def test_format_2_oob_score_is_nan_without_out_of_bag_class():
    """Release 0.2.0 fitted it to upsampled noise, and no positive row was out of bag."""
    model = rm.load(FIXTURE_DIRECTORY / "format-2-upsampled.rm")
    with pytest.warns(rm.RandomMachinesWarning, match="score is missing: .* class 'yes'"):
        assert math.isnan(model.oob_score)


def test_imported_r_model_keeps_r_values():
    expected = json.loads((FIXTURE_DIRECTORY / "format-2-from-r.json").read_text())
    model = rm.load(FIXTURE_DIRECTORY / "format-2-from-r.rm")
    assert model.predict(expected["newdata"]).tolist() == pytest.approx(expected["predicted"])
    assert model.y_train_hat.tolist() == expected["y_train_hat"]


@pytest.mark.parametrize("name", ["format-1-regression", "format-2-regression"])
def test_legacy_file_gets_current_intervals(name):
    """Those files come from the same call, and an untuned fit keeps its samples."""
    _, arguments = FORMAT_1_CASES["regression"]
    newdata = make_mixed_table(6, seed=1)
    expected = fit_model(make_mixed_table(45), **arguments).predict(
        newdata, interval="prediction", level=0.9
    )
    bounds = rm.load(FIXTURE_DIRECTORY / f"{name}.rm").predict(
        newdata, interval="prediction", level=0.9
    )
    assert bounds.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


@pytest.mark.parametrize("kind", FORMULAS)
def test_format_1_keeps_time_and_integer_semantics(kind, tmp_path):
    expected = json.loads((FIXTURE_DIRECTORY / f"format-1-{kind}.json").read_text())
    newdata = make_typed_table(20, 1)
    loaded = rm.load(FIXTURE_DIRECTORY / f"format-1-{kind}.rm")
    for model in (loaded, save_and_load(loaded, tmp_path)):
        matrix = model.model_matrix(newdata)
        assert list(matrix) == expected["matrix_columns"]
        assert matrix.to_numpy() == pytest.approx(np.array(expected["matrix"]), abs=1e-9)
        assert model.predict(newdata).tolist() == pytest.approx(expected["predicted"], abs=1e-5)
        assert model.oob_score == pytest.approx(expected["oob_score"], abs=1e-5)
        assert model.train.index.tolist() == expected["train_index"]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"r{k}" for k in range(80)], name="who"),
        pd.date_range("2026-03-01", periods=80, tz="Europe/Lisbon"),
        pd.period_range("2020-01", periods=80, freq="M"),
        pd.MultiIndex.from_product([list("ab"), range(40)], names=["site", None]),
        pd.CategoricalIndex(list("ab") * 40),
        pd.Index([1, "two", datetime.date(2020, 1, 1), (3, 4)] * 20, tupleize_cols=False),
    ],
    ids=lambda index: type(index).__name__,
)
def test_labels_keep_their_types(index, tmp_path):
    table = (
        make_mixed_table()
        .assign(y=lambda frame: pd.qcut(frame["y"], 2))
        .rename(columns={"a": 7})
        .set_axis(index)
    )
    model = fit_model(table, prob_model=False)
    restored = save_and_load(model, tmp_path)
    pd.testing.assert_frame_equal(restored.train, model.train)
    assert restored.predict(table).dtype == table["y"].dtype


def test_file_excludes_unused_columns_and_validation_rows(tmp_path):
    table = make_mixed_table().assign(secret="hunter2", salary=123456.789)
    rm.save(
        fit_model(table, "y ~ a + f", validation=table.assign(a=0.987654321)), tmp_path / "model.rm"
    )
    with zipfile.ZipFile(tmp_path / "model.rm") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert table["a"].to_numpy().tobytes() in content
    for private_value in (
        b"secret",
        b"hunter2",
        b"north",
        *(np.float64(x).tobytes() for x in (123456.789, 0.987654321)),
    ):
        assert private_value not in content


def test_bolsafam_file_is_under_2_mb(public_data, tmp_path):
    rm.save(fit_model(public_data("bolsafam"), B=25), tmp_path / "model.rm")
    assert (tmp_path / "model.rm").stat().st_size < 2e6


def test_new_argument_gets_its_default_in_legacy_files(monkeypatch):
    extended_settings = make_dataclass(
        "Settings", [("new_argument", str)], bases=(Settings,), frozen=True
    )
    monkeypatch.setitem(ARGUMENTS, "new_argument", ("plain", lambda name, value: value))
    monkeypatch.setattr("randommachines.storage.document.Settings", extended_settings)
    for path in FIXTURE_DIRECTORY.glob("format-1-*.rm"):
        assert rm.load(path).model_params["new_argument"] == "plain"
    assert len(list(FIXTURE_DIRECTORY.glob("format-1-*.rm"))) == len(FORMAT_1_CASES) + len(FORMULAS)


def test_pickle_excludes_validation_rows():
    table = make_mixed_table()
    content = pickle.dumps(fit_model(table, validation=table.assign(a=0.987654321)))
    assert np.float64(table["a"][0]).tobytes() in content
    assert np.float64(0.987654321).tobytes() not in content


def test_text_of_dropped_rows_is_not_saved(tmp_path):
    table = make_mixed_table()
    table.loc[0, ["a", "s"]] = np.nan, "hunter2"
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 1 of"):
        rm.save(fit_model(table), tmp_path / "model.rm")
    with zipfile.ZipFile(tmp_path / "model.rm") as archive:
        assert b"north" in archive.read("model.json")
        assert b"hunter2" not in archive.read("model.json")


@pytest.mark.filterwarnings("ignore::randommachines.RandomMachinesWarning")
def test_model_loads_when_first_row_overflows(tmp_path):
    table = make_mixed_table(50_000)
    table.loc[0, "a"] = 1e100  # too few rows are sampled and scored for the fit to reach it
    model = fit_model(table, "y ~ a", kernels="polydot", degree=5, B=1, sample_size=20)
    with pytest.raises(rm.RandomMachinesError, match="overflow"):
        model.predict(table[:1])
    assert save_and_load(model, tmp_path).predict(table[1:]).equals(model.predict(table[1:]))
