"""Inputs that could bias the out-of-bag score or the predicted mean."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

import randommachines as rm
from benchmarks.processes import make_normal_features, sample_binary_labels
from tests.helpers import (
    compute_interval_coverage,
    fit_full_ensemble,
    load_rdataset,
    make_mixed_table,
    parametrize_tune,
)


def make_rare_event_table(n_rows, seed, shift=-5.0, strength=2.0):
    rng = np.random.default_rng(seed)
    table = make_normal_features(rng, n_rows)
    return table.assign(y=sample_binary_labels(rng, shift + strength * table["x0"]))


def compute_balanced_weights(table):
    return compute_sample_weight("balanced", table["y"])


def compute_brier(model, table, weights=None):
    return np.average((model.predict(table) - (table["y"] == "yes")) ** 2, weights=weights)


def test_frequency_table_fits_like_its_expanded_rows():
    table = load_rdataset("datasets", "Titanic")
    model = fit_full_ensemble(table, "Survived ~ .", weights="Freq", tune=True)
    survived = table["Survived"] == "Yes"
    predicted = model.predict(table)
    assert np.average(predicted - survived, weights=table["Freq"]) == pytest.approx(0, abs=0.03)
    assert np.average((predicted - survived) ** 2, weights=table["Freq"]) < 0.18


@parametrize_tune
def test_balanced_case_weights_match_balanced_class_weights(tune):
    new = make_rare_event_table(20_000, 0)
    estimated, true, by_class = [], [], []
    for seed in (1, 2, 3):
        table = make_rare_event_table(1000, seed)
        model = fit_full_ensemble(table, weights=compute_balanced_weights(table), tune=tune)
        estimated.append(model.oob_score)
        true.append(compute_brier(model, new, compute_balanced_weights(new)))
        by_class.append(
            compute_brier(
                fit_full_ensemble(table, class_weight="balanced", tune=tune),
                new,
                compute_balanced_weights(new),
            )
        )
    assert np.mean(true) < 1.05 * np.mean(by_class)
    assert np.mean(estimated) == pytest.approx(np.mean(true), rel=0.2)


def test_weight_on_a_class_moves_the_probabilities_to_the_weighted_rate():
    table, new = make_rare_event_table(1000, 1, -2.3, 1), make_rare_event_table(5000, 2, -2.3, 1)
    weights, new_weights = (np.where(part["y"] == "yes", 4, 1) for part in (table, new))
    predicted = fit_full_ensemble(table, weights=weights, tune=True).predict(new)
    rate = np.average(table["y"] == "yes", weights=weights)
    assert np.average(predicted, weights=new_weights) == pytest.approx(rate, abs=0.04)


@parametrize_tune
def test_heavy_noisy_rows_count_in_the_score_and_the_intervals(tune):
    def make_table(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = make_normal_features(rng, n_rows)
        heavy = rng.random(n_rows) < 0.05
        table["y"] = table["x0"] + np.where(heavy, 5, 0.5) * rng.normal(size=n_rows)
        return table, np.where(heavy, 100, 1)

    new, new_weights = make_table(10_000, 0)
    estimated, true, covered = [], [], []
    for seed in range(1, 5):
        table, weights = make_table(1000, seed)
        model = fit_full_ensemble(table, weights=weights, tune=tune)
        estimated.append(model.oob_score)
        true.append(np.average((model.predict(new) - new["y"]) ** 2, weights=new_weights) ** 0.5)
        covered.append(compute_interval_coverage(model, new, new_weights))
    assert np.mean(estimated) == pytest.approx(np.mean(true), rel=0.25)
    assert np.mean(covered) >= 0.8


def make_upsampled_noise():
    table = make_rare_event_table(600, 1, shift=-3, strength=0)
    common = table[table["y"] == "no"]
    arguments = table[table["y"] == "yes"].sample(len(common), replace=True, random_state=0)
    return pd.concat([common, arguments], ignore_index=True)


@parametrize_tune
def test_upsampled_noise_scores_at_chance(tune):
    model = fit_full_ensemble(make_upsampled_noise(), prob_model=False, tune=tune)
    assert model.oob_score == pytest.approx(0.5, abs=0.1)
    assert model.oob_prediction.notna().all()


def test_score_is_nan_if_a_class_is_never_out_of_bag():
    table = make_rare_event_table(300, 1, shift=-99)
    table = pd.concat([table, table[:1].assign(x0=5.0, y="yes").loc[[0] * 100]], ignore_index=True)
    model = fit_full_ensemble(table)
    with pytest.warns(rm.RandomMachinesWarning, match="score is missing: .* class 'yes'"):
        assert np.isnan(model.oob_score)


@parametrize_tune
def test_replicates_form_one_group_whatever_their_response(tune):
    def make_table(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = make_normal_features(rng, n_rows)
        return table.assign(y=table["x0"] + rng.normal(size=n_rows))

    covered = []
    for seed in (1, 2, 3):
        table = pd.concat([make_table(150, seed)] * 4, ignore_index=True)
        table["y"] += np.random.default_rng(seed).normal(0, 0.1, 600)
        model = fit_full_ensemble(table, tune=tune)
        covered.append(compute_interval_coverage(model, make_table(2000, 0)))
    assert np.mean(covered) >= 0.85
    assert "150 groups, as duplicates stay together" in str(model)


def test_missing_values_do_not_hide_duplicates():
    rng = np.random.default_rng(0)
    table = pd.concat([make_normal_features(rng, 100)] * 4, ignore_index=True)
    table = table.mask(rng.random(table.shape) < 0.05).assign(y=rng.normal(size=400))
    assert "100 groups, as duplicates" in str(fit_full_ensemble(table, na_action="impute", B=2))


@pytest.mark.parametrize("formula", ["y ~ f", "y ~ dose", "y ~ f + dose", "y ~ f + size"])
def test_levels_of_a_designed_experiment_are_not_groups(formula):
    table = make_mixed_table(300).assign(dose=np.arange(300) % 6 / 4)
    table["size"] = table["f"].cat.codes * 1.7
    assert "single rows" in str(fit_full_ensemble(table, formula, B=2))


@pytest.mark.parametrize(("n_rows", "n_features"), [(30, 10), (60, 500), (200, 50)])
def test_tuning_finds_no_skill_in_noise(n_rows, n_features):
    aucs, scores = [], []
    for seed in range(8):
        table = make_normal_features(np.random.default_rng(seed), n_rows, n_features)
        table["y"] = np.arange(n_rows) % 2
        model = fit_full_ensemble(table, tune=True)
        aucs.append(roc_auc_score(table["y"], model.oob_prediction))
        scores.append(model.oob_score)
        assert roc_auc_score(table["y"], model.predict(table)) >= 0.5  # not inverted
    assert np.mean(aucs) < 0.57
    assert np.mean(scores) > 0.243


def test_tuned_counts_sum_to_the_observed_total():
    table = load_rdataset("AER", "NMES1988")
    model = fit_full_ensemble(table[::2], "visits ~ .", tune=True)
    predicted = model.predict(table[1::2])
    assert predicted.sum() / table["visits"][1::2].sum() == pytest.approx(1, abs=0.05)


def make_claims_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = make_normal_features(rng, n_rows)
    estimated = rng.random(n_rows) < 0.05 * np.exp(0.5 * table["x0"] - 0.125)
    return table.assign(y=estimated * rng.gamma(2, 600, n_rows))


@pytest.mark.parametrize("n_rows", [1500, 4000])
def test_tuned_claims_have_the_training_mean(n_rows):
    table = make_claims_table(n_rows, 1)
    predicted = fit_full_ensemble(table, tune=True).predict(make_claims_table(5000, 2))
    assert predicted.mean() == pytest.approx(table["y"].mean(), rel=0.1)
    assert predicted.min() >= 0


def test_custom_loss_skips_mean_calibration_and_summary_reports_bias():
    def compute_mae(predicted, observed):
        return np.abs(predicted - observed).mean()

    table = make_claims_table(1000, 1)
    model = fit_full_ensemble(table, tune=True, loss_function=compute_mae)
    assert model.predict(table).mean() < 0.2 * table["y"].mean()
    model = fit_full_ensemble(table)
    bias = (model.oob_prediction - table["y"]).mean()
    assert bias < -10
    assert f"{bias:.4g}" in str(rm.summary(model))


@pytest.mark.parametrize("n_rows", [2000, 3000])
def test_only_unexplained_response_outliers_are_clipped(n_rows):
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, n_rows)
    table["kind"] = np.where(np.arange(n_rows) < 16, "large", rng.choice(["a", "b"], n_rows))
    table["y"] = 10 + table["x0"] + rng.normal(size=n_rows) + 500 * (table["kind"] == "large")
    predicted = fit_full_ensemble(table, tune=True).predict(table)
    assert predicted[:16].mean() == pytest.approx(510, rel=0.03)
    assert rm.RMSE(predicted[16:], table["y"][16:]) < 1.3
    table.loc[99, "y"] = 99_999
    with pytest.warns(rm.RandomMachinesWarning, match="is 99999.0 in row 99"):
        model = fit_full_ensemble(table, tune=True)
    assert model.predict(table)[:16].mean() == pytest.approx(510, rel=0.03)


def test_zero_weight_rows_are_not_saved(tmp_path):
    table = make_mixed_table().rename(index="patient {}".format).assign(w=[0, 1, 2, 1] * 20)
    model = fit_full_ensemble(table, weights="w", B=3)
    rm.save(model, tmp_path / "model.rm")
    with zipfile.ZipFile(tmp_path / "model.rm") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert [f'"{label}"'.encode() in content for label in table.index] == list(table["w"] > 0)
    expected = model.oob_prediction[table["w"] > 0]
    assert rm.load(tmp_path / "model.rm").oob_prediction.equals(expected)
