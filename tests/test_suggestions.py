"""An error suggests a name only for a misspelling or an abbreviation."""

import pytest

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table

TABLE = make_mixed_table().rename(columns={"b": "temperature"})


@pytest.mark.parametrize(
    "arguments",
    [
        {"formula": "Surv(y, a) ~ f"},
        {"formula": "y ~ rcs(a)"},
        {"formula": "y ~ lag(a)"},
        {"formula": "y ~ pressure"},
        {"strata": "f"},
        {"type": "C-svc"},
    ],
    ids=str,
)
def test_dissimilar_name_gets_no_suggestion(arguments):
    with pytest.raises(rm.RandomMachinesError, match=r"no (function|column|argument)") as caught:
        fit_model(TABLE, **arguments)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"formula": "y ~ sqtr(a)"}, "sqrt"),
        ({"formula": "y ~ as.numberic(f)"}, "as.numeric"),
        ({"formula": "y ~ temp"}, "temperature"),
        ({"formula": "y ~ A"}, "a"),
        ({"cots": 1}, "cost"),
        ({"prob": True}, "prob_model"),
    ],
    ids=str,
)
def test_misspelled_or_abbreviated_name_gets_suggestion(arguments, expected):
    with expect_error(f"Did you mean '{expected}'"):
        fit_model(TABLE, **arguments)


@pytest.mark.parametrize("name", ["num_trees", "ntree", "n_estimators"])
def test_aliases_of_b_get_hint(name):
    with expect_error("Write B= instead"):
        fit_model(TABLE, **{name: 100})
