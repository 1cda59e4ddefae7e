import pytest

import randommachines as rm
from tests.helpers import fit_model, parametrize_tune

TRAIN, TEST = (rm.sim_class(100_000, 4, 0.00085, mu_b=1.3, seed=seed) for seed in (1, 2))
TEST = TEST[(TEST["y"] == "B") | (TEST.index % 10 == 0)]
NEGATIVES = TEST[TEST["y"] == "A"]


@parametrize_tune
def test_probabilities_are_corrected_for_oversampling(tune):
    model = fit_model(TRAIN, sample_size=500, B=10, tune=tune)
    assert min((sample["y"] == "B").sum() for sample in model.bootstrap_samples) >= 50
    assert 0.00085 / 1.5 < model.predict(TRAIN[:20_000]).mean() < 0.00085 * 1.5
    assert model.predict(TEST[TEST["y"] == "B"]).median() > model.predict(NEGATIVES).quantile(0.9)


@parametrize_tune
@pytest.mark.parametrize("prob_model", [True, False])
def test_balanced_class_weight_balances_errors(tune, prob_model):
    model = fit_model(
        TRAIN, sample_size=500, B=10, tune=tune, class_weight="balanced", prob_model=prob_model
    )
    is_misclassified = model.predict(TEST, type="class") != TEST["y"]
    assert is_misclassified.groupby(TEST["y"], observed=True).mean().max() < 0.25


def test_labels_are_not_biased_toward_oversampled_class():
    assert (
        fit_model(TRAIN, sample_size=500, prob_model=False).predict(NEGATIVES) == "B"
    ).mean() < 0.002
