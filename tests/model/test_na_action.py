import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table

TABLE = make_mixed_table(200)
INCOMPLETE = TABLE.assign(
    a=TABLE["a"].mask(TABLE.index % 10 == 0), f=TABLE["f"].mask(TABLE.index % 7 == 0)
)


def test_imputation_uses_training_statistics_and_adds_indicators():
    model = fit_model(INCOMPLETE, na_action="impute")
    matrix = model.model_matrix(INCOMPLETE)
    assert list(matrix)[-2:] == ["is.na(a)", "is.na(f)"]
    assert_array_equal(matrix["a"], INCOMPLETE["a"].fillna(INCOMPLETE["a"].median()))
    assert_allclose(
        matrix.loc[7, ["fred", "fblue", "fgreen"]],
        INCOMPLETE["f"].value_counts(normalize=True, sort=False),
    )
    assert_array_equal(matrix["is.na(f)"], INCOMPLETE["f"].isna())
    assert len(model.train) == 150


@pytest.mark.parametrize(
    "formula", ["y ~ .", "y ~ poly(a, 2) * f + ns(b, 3) + log(a) + cut(b, 3) + scale(a):s"]
)
@pytest.mark.filterwarnings("ignore:Every predictor is missing")
def test_every_new_row_is_predicted_on_its_own(formula, tmp_path):
    rm.save(model := fit_model(INCOMPLETE, formula, na_action="impute"), tmp_path / "model.rm")
    new = INCOMPLETE.mask(np.random.default_rng(0).random(INCOMPLETE.shape) < 0.3)
    predicted = model.predict(new)
    assert predicted.notna().all()
    assert rm.load(tmp_path / "model.rm").predict(new).equals(predicted)
    assert_allclose(model.predict(new[:1]), predicted[:1])
    assert model.predict({"a": None, "b": None, "f": None, "s": None}).notna().all()


def test_only_constant_factors_get_a_clear_error():
    with expect_error("only one value"):
        fit_model(TABLE.assign(s="u"), "y ~ s", na_action="impute")


@pytest.mark.parametrize("tune", [False, True])
def test_informative_missingness_is_learned(tune):
    is_missing = np.arange(200) % 4 == 0
    table = TABLE.assign(b=TABLE["b"].mask(is_missing), y=TABLE["y"] + 10 * is_missing)
    errors = fit_model(table, na_action="impute", tune=tune, B=10).predict(table) - table["y"]
    assert abs(errors[is_missing].mean()) < 2


def test_impute_changes_nothing_without_missing_values():
    assert_array_equal(fit_predict(TABLE, na_action="impute"), fit_predict(TABLE))


def test_unseen_level_is_missing_with_one_warning():
    model = fit_model(INCOMPLETE, na_action="impute")
    with pytest.warns(
        rm.RandomMachinesWarning, match="(?s)'pink'.*'east'.*count as missing"
    ) as caught:
        predicted = model.predict(TABLE.assign(f="pink", s="east"))
    assert len(caught) == 1
    assert predicted.equals(model.predict(TABLE.assign(f=None, s=None)))


def test_impute_drops_only_missing_responses_and_ignores_an_empty_column():
    table = INCOMPLETE.assign(y=INCOMPLETE["y"].mask(INCOMPLETE.index < 4))
    with pytest.warns(rm.RandomMachinesWarning, match=r"Dropped 4 of 200 .* in 'y' \(4\)\.$"):
        predicted = fit_predict(table.assign(empty=np.nan), na_action="impute")
    assert_allclose(predicted[4:], fit_predict(INCOMPLETE[4:], na_action="impute"), atol=0.01)


def test_default_messages_suggest_impute():
    with pytest.warns(rm.RandomMachinesWarning, match='na_action="impute"'):
        model = fit_model(INCOMPLETE)
    with expect_error('na_action="impute"'):
        model.predict(TABLE.assign(s="east"))


def test_na_action_fail_raises_in_fit_and_predict():
    with expect_error(r"46 of 200 rows.*'f' \(29\), 'a' \(20\).*na_action=.fail"):
        fit_model(INCOMPLETE, na_action="fail")
    with expect_error("Row 0 of `newdata` has a missing value"):
        fit_model(TABLE, na_action="fail").predict(INCOMPLETE)


def test_importance_and_partial_dependence_accept_missing_values():
    model = fit_model(INCOMPLETE, na_action="impute")
    assert rm.importance(model).index[0] == rm.importance(model, INCOMPLETE).index[0] == "a"
    assert pd.concat([rm.partial_dependence(model, name)["yhat"] for name in "af"]).notna().all()
