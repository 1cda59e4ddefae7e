import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from tests.helpers import expect_error, fit_model, fit_predict, make_mixed_table

TABLE = make_mixed_table(400)
IS_UPWEIGHTED = np.arange(400) % 2 == 0
WEIGHTS = np.where(IS_UPWEIGHTED, 9, 1)
OPTION_SETS = [{}, {"tune": True}, {"sample_size": 150}, {"groups": np.arange(400) // 4}]


@pytest.mark.parametrize("options", OPTION_SETS, ids=",".join)
def test_weights_affect_fit_but_not_sampling(options):
    model = fit_model(
        TABLE.assign(y=TABLE["y"] + 4 * IS_UPWEIGHTED), weights=WEIGHTS, B=20, **options
    )
    fractions = [IS_UPWEIGHTED[sample.index].mean() for sample in model.bootstrap_samples]
    assert np.mean(fractions) == pytest.approx(0.5, abs=0.02)
    newdata = make_mixed_table(300, seed=1)
    assert (model.predict(newdata) - newdata["y"]).mean() > 3.4


@pytest.mark.parametrize("options", OPTION_SETS, ids=",".join)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_match_weighted_population(options, n_classes):
    noise = TABLE.assign(y=pd.Categorical(np.arange(400) % n_classes))
    model = fit_model(
        noise, weights=np.where(noise["y"] == 0, 4, 1), B=10, kernels=["vanilladot"], **options
    )
    assert model.predict(make_mixed_table(seed=1), type="prob")[0].mean() == pytest.approx(
        4 / (3 + n_classes), abs=0.06
    )


def test_losses_and_oob_score_are_weighted():
    model = fit_model(TABLE, weights=WEIGHTS)
    errors = (model.oob_prediction - TABLE["y"]).dropna()
    assert model.oob_score == pytest.approx(
        np.average(errors**2, weights=WEIGHTS[errors.index]) ** 0.5
    )
    errors = (model.predict_oob[0] - TABLE["y"]).dropna()
    assert model.bootstrap_models[0].loss == pytest.approx(
        np.average(errors**2, weights=WEIGHTS[errors.index]) ** 0.5
    )
    custom = fit_model(
        TABLE,
        weights=WEIGHTS,
        loss_function=lambda predicted, observed: rm.RMSE(predicted, observed),
    )
    assert_allclose(custom.kernel_weight_norm, model.kernel_weight_norm, atol=0.01)


def test_weights_as_column_vector_or_rescaled_give_same_model():
    expected = fit_predict(TABLE, weights=WEIGHTS)
    assert_array_equal(fit_model(TABLE.assign(w=WEIGHTS), weights="w").predict(TABLE), expected)
    assert_allclose(fit_predict(TABLE, weights=1e300 * WEIGHTS), expected)
    assert_array_equal(fit_predict(TABLE, weights=[3] * 400), fit_predict(TABLE))


def test_zero_weight_drops_row():
    corrupted = TABLE.assign(
        s=TABLE["s"].where(IS_UPWEIGHTED, "unused"), a=TABLE["a"].where(IS_UPWEIGHTED)
    )
    model = fit_model(corrupted, weights=IS_UPWEIGHTED * 1.0)
    assert_array_equal(model.predict(TABLE), fit_model(TABLE[IS_UPWEIGHTED]).predict(TABLE))
    assert model.oob_prediction[~IS_UPWEIGHTED].isna().all()


@pytest.mark.parametrize("tune", [False, True])
def test_all_options_survive_saving_and_process_backend(tune, tmp_path):
    table = make_mixed_table(400, task="three").assign(w=WEIGHTS, id=np.arange(400) // 2)
    table["a"] = table["a"].mask(table.index % 9 == 0)
    arguments = {
        "weights": "w",
        "groups": "id",
        "na_action": "impute",
        "sample_size": 200,
        "tune": tune,
    }
    rm.save(model := fit_model(table, **arguments), tmp_path / "model.rm")
    loaded = rm.load(tmp_path / "model.rm")
    assert (loaded.oob_score, loaded.model_params) == (model.oob_score, model.model_params)
    with joblib.parallel_config("loky"):
        assert fit_model(table, n_jobs=2, **arguments).predict(table).equals(loaded.predict(table))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [-1, *WEIGHTS[1:]]}, "not negative, but row 0 has -1"),
        ({"weights": [*WEIGHTS[1:], np.nan]}, "`weights` is missing in 1 rows; the first is 399"),
        ({"weights": "s"}, "must be numbers"),
        ({"weights": 0 * WEIGHTS}, "all zero"),
        ({"weights": WEIGHTS[1:]}, "each of the 400 rows"),
        ({"weights": WEIGHTS, "compat": "0.1.1"}, "`weights` cannot be combined"),
    ],
)
def test_invalid_weights_raise(arguments, message):
    with expect_error(message):
        fit_model(TABLE, **arguments)


def test_empty_row_needs_no_weight():
    table = TABLE.assign(w=WEIGHTS)
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 2 of"):
        padded = fit_model(table.reindex(range(402)), weights="w")
    assert padded.predict(TABLE).equals(fit_model(table, weights="w").predict(TABLE))
