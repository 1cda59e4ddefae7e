"""A formula keeps the semantics of its file format, however often its model is saved again.

The `format-2-resaved` fixtures are format 1 fixtures that release 0.2.0 loaded and saved.
"""

import io
import json

import numpy as np
import pandas as pd
import pytest

import randommachines as rm
from randommachines.storage import archive
from tests.helpers import expect_error, fit_model, make_mixed_table
from tests.storage.make_fixtures import FIXTURE_DIRECTORY
from tests.storage.typed_tables import FORMULAS, make_typed_table


def save_to_buffer(model):
    file = io.BytesIO()
    rm.save(model, file)
    file.seek(0)
    return file


@pytest.mark.parametrize("prefix", ["format-1", "format-2-resaved"])
@pytest.mark.parametrize("kind", ["round-integers", "text-dates", "vectors-and-knots"])
def test_format_1_formula_keeps_its_semantics_and_text(prefix, kind):
    expected = json.loads((FIXTURE_DIRECTORY / f"format-1-{kind}.json").read_text())
    newdata = make_typed_table(20, 1)
    model = rm.load(FIXTURE_DIRECTORY / f"{prefix}-{kind}.rm")
    for _ in range(3):
        matrix = model.model_matrix(newdata)
        assert model.model_params["formula"] == FORMULAS[kind]
        assert list(matrix) == expected["matrix_columns"]
        assert matrix.to_numpy() == pytest.approx(np.array(expected["matrix"]), abs=1e-9)
        assert model.predict(newdata).tolist() == pytest.approx(expected["predicted"], abs=1e-5)
        model = rm.load(save_to_buffer(model))


@pytest.mark.parametrize("prefix", ["format-1", "format-2-resaved"])
def test_format_1_paste_propagates_missing_values(prefix):
    """The current `paste` writes "NA", as R does, and this row would have an unseen level."""
    newdata = make_typed_table(20, 1)
    newdata.loc[0, "f"] = np.nan
    document = archive.read_archive(
        io.BytesIO((FIXTURE_DIRECTORY / f"{prefix}-round-integers.rm").read_bytes())
    )
    document["tolerant"] = ["f"]  # as if the formula also had is.na(f)
    model = rm.load(save_to_buffer(rm.load(io.BytesIO(archive.build_archive(document)))))
    assert pd.isna(model.predict(newdata)).tolist() == [True] + [False] * 19


def test_saved_tree_can_call_only_registered_functions():
    document = archive.read_archive(
        save_to_buffer(fit_model(make_mixed_table(), "y ~ log(b)", B=1))
    )
    document["trees"][0]["value"] = "system"
    with expect_error("no function 'system'"):
        rm.load(io.BytesIO(archive.build_archive(document)))


def test_format_3_keeps_its_contrasts_and_counts_durations_in_days():
    """Release 0.3.0 fitted `y ~ f + o + wait + I(wait > 1)`, where `o` has 30 ordered levels."""
    path = FIXTURE_DIRECTORY / "format-3-ordered-and-duration.rm"
    expected = json.loads(path.with_suffix(".json").read_text())
    newdata = pd.DataFrame(expected["newdata"])
    newdata["wait"] = pd.to_timedelta(newdata["wait"], unit="min")
    newdata.attrs["difftime_units"] = {"wait": "mins"}
    loaded = rm.load(path)
    for model in (loaded, rm.load(save_to_buffer(loaded))):
        contrast = model.model_matrix(newdata)["o^29"].tolist()
        assert contrast == pytest.approx(expected["last_contrast"], abs=1e-7)
        assert model.predict(newdata).tolist() == pytest.approx(expected["predicted"], abs=1e-5)
