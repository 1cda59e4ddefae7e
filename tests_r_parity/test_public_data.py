"""Parity with the recorded results of the R package on public datasets."""

import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests_r_parity.layers.ensembles import check_classification_weights
from tests_r_parity.public_data import N_PREDICTED_ROWS, RECORDS, split_table

RECORDS_WITHOUT_DIFFERENCES = [
    record
    for record in RECORDS
    if record["data"] in ("boston", "cpus") and set(record["args"]) <= {"B", "automatic_tuning"}
]


def parametrize_records(records):
    return pytest.mark.parametrize(
        "record", records, ids=lambda record: f"{record['data']}-{record['seed']}"
    )


def fit_and_check_draws(record, table, compat):
    """Repeat the recorded call, assert that the random draws match R's, and return the model."""
    rm.set_seed(record["seed"])
    model = rm.randomMachines(
        record["formula"], *split_table(record, table), compat=compat, **record["args"]
    )
    assert rm.runif(1) == pytest.approx(record["next_runif"], abs=1e-12)
    assert list(model.bootstrap_samples[0].index[:10] + 1) == record["first_sample_rows"]
    assert [member.kernel for member in model.bootstrap_models] == record["kernels"]
    assert model.lambda_values == pytest.approx(record["lambda_values"], abs=5e-3)
    return model


@parametrize_records(RECORDS)
@pytest.mark.filterwarnings("ignore:.* did not converge")
def test_compat_matches_r(record, public_data):
    table = public_data(record["data"])
    model = fit_and_check_draws(record, table, "0.1.1")
    predicted = model.predict(table[:N_PREDICTED_ROWS])
    if isinstance(model, rm.rm_reg):
        assert_allclose(model.kernel_weight_norm, record["weights"], atol=5e-3)
        assert_allclose(predicted, record["predicted"], atol=5e-3 * table["y"].std())
        return
    check_classification_weights(model, record["weights"])
    if model.prob_model:
        assert_allclose(predicted, record["predicted"], atol=5e-3)
    else:
        assert predicted.tolist() == record["predicted"]


@parametrize_records(RECORDS_WITHOUT_DIFFERENCES)
def test_default_regression_matches_r(record, public_data):
    table = public_data(record["data"])
    predicted = fit_and_check_draws(record, table, None).predict(table[:N_PREDICTED_ROWS])
    assert_allclose(predicted, record["predicted"], atol=0.02 * table["y"].std())
