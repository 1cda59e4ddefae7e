import inspect
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import randommachines as rm
from randommachines.models import get_fit_result
from randommachines.sklearn import RandomMachinesRegressor
from tests.helpers import expect_error, fit_model, make_mixed_table, predict_member, run_python

BINARY = make_mixed_table(task="two").set_axis(range(100, 180))


def test_repr_is_short_and_describes_fit():
    lines = str(fit_model(BINARY, "y ~ a + f")).split("\n")
    assert lines[:4] == [
        "Random Machines: classification (probabilities), with classes 'yes', 'no'",
        "Formula:         y ~ a + f",
        "Rows:            80 (60 to train, 20 to validate)",
        "Matrix columns:  4",
    ]
    assert lines[4] == "Resampling:      single rows"
    assert len(lines) == 7


def test_fields_follow_holdout_split():
    model = fit_model(BINARY, "y ~ a + f", cost=2)
    rm.set_seed(1)
    pd.testing.assert_frame_equal(
        model.train, BINARY.iloc[rm.sample(range(80), 60)][["a", "f", "y"]]
    )
    assert (model.class_name, model.prob_model, model.model_params["cost"]) == ("y", True, 2)
    assert set(model.bootstrap_samples[2].index) < set(model.train.index)


def test_prediction_is_weighted_mean_of_members():
    model = fit_model(BINARY)
    members = [predict_member(model, index, BINARY)[:, 1] for index in range(5)]
    assert_allclose(model.predict(BINARY), np.average(members, 0, model.kernel_weight))
    assert_allclose(model.predict(BINARY, type="prob")["yes"], 1 - model.predict(BINARY))


def test_tied_vote_predicts_second_level():
    model = fit_model(rm.sim_class(60, mu_b=0, seed=1), B=2, prob_model=False)
    members = [replace(member, weight=1.0) for member in model.bootstrap_models]
    fit_result = get_fit_result(model)
    model = rm.rm_class(replace(fit_result, ensemble=replace(fit_result.ensemble, members=members)))
    newdata = rm.sim_class(200, seed=2)
    first, second = (predict_member(model, index, newdata) for index in (0, 1))
    is_tied = first[:, 0] != second[:, 0]
    assert set(model.predict(newdata)[is_tied]) == {"B"}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (fit_model(BINARY), {"type": "probabilities"}, "`type` must be one of.*'prob'"),
        (fit_model(BINARY), {"interval": "prediction"}, "applies to regression"),
        (fit_model(BINARY, prob_model=False), {"type": "prob"}, "prob_model=True"),
        (fit_model(make_mixed_table()), {"type": "class"}, "`type` must be one of None"),
        (
            fit_model(make_mixed_table()),
            {"interval": "prediction", "level": 95},
            "`level` must be between",
        ),
        (BINARY, {}, "`object` must be a model"),
    ],
)
def test_invalid_prediction_argument_raises(model, options, message):
    with expect_error(message):
        rm.predict(model, BINARY, **options)


def test_pima_brier_score_is_within_bound(public_data):
    pima = public_data("pima")
    scores = [
        rm.brier_score(
            fit_model(pima.iloc[train], B=25).predict(pima.iloc[test]),
            pima["y"].iloc[test],
            ["No", "Yes"],
        )
        for train, test in KFold(5, shuffle=True, random_state=0).split(pima)
    ]
    assert np.mean(scores) <= 0.165


def test_main_example_runs_without_optional_dependencies(tmp_path):
    code = """
        import runpy, sys
        runpy.run_module("randommachines", run_name="__main__")
        optional = {"matplotlib", "sklearn", "rpy2", "pooch", "rdata", "polars", "distributed"}
        print(optional & set(sys.modules))
    """
    output = run_python(code, cwd=tmp_path).stdout
    assert "Accuracy on 75 new rows" in output
    assert output.endswith("set()\n")


def test_missing_extra_error_has_install_command():
    # In a new process, because a lazy import is resolved only once.
    code = """
        import sys
        sys.modules["matplotlib"] = None
        try:
            rm.plot(rm.randomMachines("y ~ .", rm.sim_class(30, seed=1), B=1, seed=1))
        except ImportError as error:
            print(isinstance(error, rm.RandomMachinesError), error)
    """
    assert re.match(r'True .*pip install "\.\[plot\]"', run_python(code).stdout)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rm.randomMachines("y ~ .", data=BINARY), "no argument `data`. Write train="),
        (lambda: fit_model(BINARY, kernel="rbfdot"), "Did you mean 'kernels'"),
        (lambda: rm.importance(RandomMachinesRegressor()), "pass its `model_`"),
        (lambda: rm.save(RandomMachinesRegressor(), "model.rm"), "pass its `model_`"),
        (lambda: fit_model({"whosale": BINARY}), r"dict of tables.*\['whosale'\]"),
    ],
)
def test_conventions_of_other_libraries_get_hints(call, message):
    with expect_error(message, TypeError):
        call()


def test_inputs_list_types_with_levels_or_ranges():
    days = pd.date_range("2024-01-01", periods=80)
    table = BINARY.assign(n=range(80), flag=BINARY["a"] > 0, day=days)
    inputs = fit_model(table, "y ~ . - a").inputs
    assert {name: row.dropna().tolist() for name, row in inputs.iterrows()} == {
        "b": ["number", table["b"].min(), table["b"].max()],
        "f": ["factor", ["red", "blue", "green"]],
        "s": ["text", ["north", "south"]],
        "n": ["integer", 0, 79],
        "flag": ["logical", [False, True]],
        "day": ["date", days[0], days[-1]],
    }


@pytest.mark.parametrize("name", rm.__all__)
def test_public_callables_have_inspectable_signatures(name):
    # Annotations are evaluated here, so a stub-only generic such as `pd.Series[float]` raises.
    public = getattr(rm, name)
    members = [public]
    if inspect.isclass(public):
        members = [member for _, member in inspect.getmembers_static(public)]
    for member in members:
        function = getattr(member, "fget", getattr(member, "func", member))
        if inspect.isfunction(function):
            inspect.signature(function)


def test_warning_is_attributed_to_caller():
    table = BINARY.assign(a=BINARY["a"].mask(BINARY.index == 100))
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 1 of") as records:
        rm.randomMachines("y ~ a", table, B=1, seed=1)
    assert {record.filename for record in records} == {__file__}
