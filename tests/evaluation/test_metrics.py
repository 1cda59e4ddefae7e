"""The metrics and their confidence intervals, on synthetic predictions."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score

from randommachines._ensemble.tasks import ProbabilityTask, RegressionTask
from randommachines._evaluation.bootstrap import BootstrapSamples
from randommachines._evaluation.metrics import Prediction, compute_metrics

DIRECTORY = Path(__file__).parent
R_RESULTS = np.loadtxt(DIRECTORY / "metrics-in-r.txt")


def score_probabilities(probabilities, outcomes, samples, threshold=0.5):
    task = ProbabilityTask(policy=None, class_weights=np.ones(2))
    return compute_metrics(
        task, Prediction(np.c_[1 - probabilities, probabilities]), outcomes, samples, threshold
    )


def score_regression(predicted, observed, samples):
    task = RegressionTask(loss_function=None, beta=2)
    return compute_metrics(task, Prediction(predicted[:, None]), observed, samples, threshold=0.5)


def make_original_sample(n_rows):
    return BootstrapSamples.from_original_rows(np.ones(n_rows))


def draw_rows(n_rows):
    return BootstrapSamples.draw_groups(np.ones(n_rows), np.arange(n_rows))


def test_metrics_match_r():
    row = np.arange(1, 201)
    probabilities = row * 37 % 49 / 50 + 0.01
    outcomes = row * 53 % 101 / 101 < 0.15 + 0.6 * probabilities
    class_metrics = score_probabilities(
        probabilities, outcomes, make_original_sample(200), threshold=0.3
    )
    regression = score_regression(
        14 * probabilities, 10 * probabilities + row * 53 % 101 / 20, make_original_sample(200)
    )
    actual = [*class_metrics.values(), regression["RMSE"], regression["MAE"], regression["R2"]]
    assert_allclose(np.ravel(actual), R_RESULTS[:11], atol=1e-9)
    aucs = score_probabilities(probabilities, outcomes, draw_rows(200))["AUC"]
    assert_allclose(
        draw_rows(200).compute_confidence_interval(aucs, aucs[0]), R_RESULTS[11:], atol=0.01
    )


def test_live_r_matches_the_recorded_results(need_r):
    need_r("pROC")
    output = subprocess.check_output(["Rscript", DIRECTORY / "metrics.R"], text=True)
    assert_allclose(np.array(output.split(), float), R_RESULTS, atol=1e-9)


def test_binned_replicate_matches_rows_weighted_by_their_counts():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 2, 20_000)
    outcomes = rng.random(20_000) < expit(0.7 * log_odds)
    samples = draw_rows(20_000)
    replicates = score_probabilities(expit(log_odds), outcomes, samples)
    weights = samples.counts[samples.group_ids, 7]
    exact = score_probabilities(
        expit(log_odds), outcomes, BootstrapSamples.from_original_rows(weights)
    )
    assert exact["AUC"] == pytest.approx(roc_auc_score(outcomes, log_odds, sample_weight=weights))
    for name, values in replicates.items():
        assert values[7] == pytest.approx(exact[name][0], abs=3e-4)


@pytest.mark.parametrize(("n_groups", "group_size", "n_trials"), [(12, 20, 4000), (700, 1, 400)])
def test_bias_interval_has_95_percent_coverage(n_groups, group_size, n_trials):
    group_ids = np.arange(n_groups).repeat(group_size)
    samples = BootstrapSamples.draw_groups(np.ones(len(group_ids)), group_ids)
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(n_trials):
        errors = rng.normal(size=n_groups)[group_ids] + rng.normal(size=len(group_ids))
        bias = samples.compute_means(errors)
        low, high = samples.compute_confidence_interval(bias, bias[0])
        covered.append(low < 0 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_auc_and_slope_intervals_cover_the_true_values():
    rng = np.random.default_rng(0)
    samples = draw_rows(100)
    covered = []
    for _ in range(40):
        outcomes = rng.random(100) < 0.5
        replicates = score_probabilities(expit(rng.normal(outcomes - 0.5)), outcomes, samples)
        for name, truth in {"AUC": ndtr(np.sqrt(0.5)), "calibration slope": 1}.items():
            low, high = samples.compute_confidence_interval(replicates[name], replicates[name][0])
            covered.append(low < truth < high)
    assert np.mean(covered) > 0.87


@pytest.mark.parametrize(
    ("probabilities", "slope"),
    [([0, 0.2, 0.8, 1], np.inf), ([0.9, 0.8, 0.2, 0.1], -np.inf), ([0.3] * 4, np.nan)],
)
def test_slope_is_not_finite_for_separated_or_constant_scores(probabilities, slope):
    actual = score_probabilities(
        np.array(probabilities), np.array([0, 0, 1, 1]), make_original_sample(4)
    )
    assert_allclose(actual["calibration slope"], slope)
