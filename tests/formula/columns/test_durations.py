"""Durations with R's units. tests_r_parity/saved compares their terms with live R's."""

import io

import numpy as np
import pandas as pd
import pytest

import randommachines as rm
from tests.helpers import build_model_matrix, expect_error, fit_model, make_mixed_table

MINUTES = np.arange(1.0, 81.0)
DURATIONS = pd.to_timedelta(MINUTES, unit="min")
WITHOUT_UNITS = pd.DataFrame({"wait": DURATIONS, "start": pd.Timestamp("2024-01-01 12:00")})


def make_table(units="mins"):
    table = make_mixed_table().assign(wait=DURATIONS)
    table.attrs["difftime_units"] = {"wait": units}
    return table


@pytest.mark.parametrize(
    "newdata",
    [{"wait": DURATIONS}, {"wait": MINUTES}, make_table("hours")],
    ids=["no units", "numbers", "other units"],
)
def test_new_rows_are_read_in_training_units(newdata):
    assert build_model_matrix("wait", make_table(), newdata)["wait"].tolist() == MINUTES.tolist()


def test_new_durations_replace_training_numbers_in_their_own_units():
    matrix = build_model_matrix("wait", pd.DataFrame({"wait": MINUTES}), make_table())
    assert matrix["wait"].tolist() == MINUTES.tolist()


def test_units_survive_saving_and_restoring_the_training_table():
    table = make_table()
    model = fit_model(table, "y ~ wait + I(wait > 30)")
    rm.save(model, buffer := io.BytesIO())
    for restored in (model, rm.load(io.BytesIO(buffer.getvalue()))):
        assert restored.model_matrix(table)["I(wait > 30)TRUE"].sum() == 50
        rows = restored.train.index
        assert restored.train["wait"].equals(table["wait"][rows])
        assert build_model_matrix("wait", restored.train)["wait"].tolist() == MINUTES[rows].tolist()


def test_partial_dependence_grid_is_in_training_units():
    table = make_table()
    in_minutes = rm.partial_dependence(fit_model(table.assign(wait=MINUTES), "y ~ wait"), "wait")
    actual = rm.partial_dependence(fit_model(table, "y ~ wait"), "wait")
    actual["wait"] /= pd.Timedelta(minutes=1)
    pd.testing.assert_frame_equal(actual, in_minutes)


def test_as_numeric_converts_a_duration_without_units():
    matrix = build_model_matrix("as.numeric(wait, units = 'mins')", WITHOUT_UNITS)
    assert matrix.iloc[:, 0].tolist() == MINUTES.tolist()


def test_unknown_units_are_rejected():
    with expect_error("'wait' has the units 'minutes'.*'mins'"):
        build_model_matrix("wait", make_table("minutes"))
    with expect_error("`units`.*'mins'.*got 'years'"):
        build_model_matrix("as.numeric(wait, units = 'years')", make_table())


@pytest.mark.parametrize("term", ["I(wait > 30)", "log(as.numeric(wait))"])
def test_call_on_duration_that_lost_its_units_warns(term):
    renamed = make_table().rename(columns={"wait": "delay"})
    with pytest.warns(rm.RandomMachinesWarning, match="'delay' has no units.*in days.*units ="):
        build_model_matrix(term.replace("wait", "delay"), renamed)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("term", ["wait", "I(start + wait)", "as.numeric(wait, units = 'days')"])
def test_duration_whose_units_are_unambiguous_does_not_warn(term):
    build_model_matrix(term, WITHOUT_UNITS)
    build_model_matrix("I(wait > 30)", WITHOUT_UNITS.assign(wait=DURATIONS * 1440))
