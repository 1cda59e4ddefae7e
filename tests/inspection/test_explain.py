import numpy as np
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table

TABLE = make_mixed_table(250)
MODEL = fit_model(TABLE, "y ~ a + I(a^2) + ns(b, 4) + f + s", kernels="vanilladot", B=10)


@pytest.mark.parametrize(
    "newdata", [None, make_mixed_table(250, seed=1)], ids=["out of bag", "newdata"]
)
def test_importance_has_a_row_per_input_variable(newdata):
    table = rm.importance(MODEL, newdata)
    assert (list(table.index), list(table)) == (["a", "b", "f", "s"], ["importance", "sd"])
    # Permuting a adds 2 * (a - a') to noise of sd 0.3.
    assert table.loc["a", "importance"] == pytest.approx(
        np.sqrt(8 * TABLE["a"].var() + 0.09) - 0.3, rel=0.15
    )
    assert abs(table.loc["s", "importance"]) < 0.01


def test_out_of_bag_importance_ignores_overfitting():
    model = fit_model(rm.sim_class(200, 5, mu_b=0, seed=1), kernels="rbfdot", cost=50, B=20)
    assert (
        rm.importance(model)["importance"].mean()
        < 0.02
        < rm.importance(model, model.train)["importance"].mean()
    )


@pytest.mark.parametrize("variable", ["a", "f", "s"])
def test_partial_dependence_is_the_mean_prediction(variable):
    table = rm.partial_dependence(MODEL, variable)
    expected = [
        MODEL.predict(TABLE.assign(**{variable: value})).mean() for value in table[variable]
    ]
    assert_allclose(table["yhat"], expected)


def test_partial_dependence_has_every_class_and_every_factor_level():
    table = make_mixed_table(200, task="three").assign(b=np.arange(200) % 40 / 7)
    result = rm.partial_dependence(fit_model(table, "y ~ a + factor(b)", prob_model=False), "b")
    assert (len(result), list(result)) == (40, ["b", "low", "mid", "high"])
    assert_allclose(result.iloc[:, 1:].sum(axis=1), 1)


def test_invalid_arguments_raise():
    with expect_error("model's inputs, 'a', 'b', 'f', 's'; got 'y'"):
        rm.partial_dependence(MODEL, "y")
    with expect_error("`newdata` has no column 'y'"):
        rm.importance(MODEL, TABLE.drop(columns="y"))


def test_importance_and_sd_scale_with_the_response():
    scaled = fit_model(
        TABLE.assign(y=10 * TABLE["y"]), MODEL.model_params["formula"], kernels="vanilladot", B=10
    )
    assert_allclose(rm.importance(scaled)[:3], 10 * rm.importance(MODEL)[:3], rtol=0.01)
