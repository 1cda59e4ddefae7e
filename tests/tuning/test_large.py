"""Tables of more than one leaf, and factors with many levels."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from benchmarks.processes import (
    make_high_cardinality_split,
    make_normal_features,
    sample_binary_labels,
)
from randommachines._tuning import config, search
from randommachines._utils import memory
from randommachines.models import _collect_tuned_params
from tests.helpers import compute_interval_coverage, fit_full_ensemble, fit_model, make_mixed_table


def make_rippled_table(n_rows, seed, task="regression"):
    """A slope that the Nystroem model fits, and ripples too fine for its landmarks."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n_rows, 3))).add_prefix("x")
    signal = 2 * table["x2"] + np.sin(60 * table["x0"]) * np.sin(60 * table["x1"])
    y = signal + rng.normal(0, 0.1, n_rows)
    return table.assign(
        y=y if task == "regression" else pd.cut(y, [-9, 0.6, 1.4, 9], labels=list("abc"))
    )


TABLE, NEW = make_rippled_table(8000, 1), make_rippled_table(3000, 2)


@pytest.fixture(scope="module")
def model():
    return fit_full_ensemble(TABLE, tune=True)


def test_local_svms_fit_the_nystroem_residuals_with_an_unbiased_score(model):
    error = rm.RMSE(model.predict(NEW), NEW["y"])
    assert error < 0.25  # the ripples alone have an sd of 0.5
    assert "with local SVMs" in str(model)
    assert error <= model.oob_score < 1.35 * error
    assert 0.86 < compute_interval_coverage(model, NEW) < 0.97


def test_large_fit_keeps_members_samples_and_lambda(model):
    assert len(model.bootstrap_models) == 25
    assert [len(sample) for sample in model.bootstrap_samples] == [6400] * 25
    kernels = rm.summary(model).kernels
    assert (abs(kernels["members"] - 25 * kernels["lambda"]) <= 1).all()
    by_member = pd.concat(model.predict_oob, axis=1)
    assert (by_member.notna().sum(axis=1) == 5).all()
    assert rm.importance(model, repeats=2)["importance"].min() > 0.2


def test_row_is_predicted_alike_alone_and_after_saving(model, tmp_path):
    rm.save(model, tmp_path / "model.rm")
    loaded = rm.load(tmp_path / "model.rm")
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    assert_allclose(loaded.predict(NEW[7:8]), model.predict(NEW)[7:8], rtol=1e-9)
    assert loaded.oob_score == model.oob_score


def test_neither_workers_nor_free_memory_change_the_model(model, monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 150_000_000)
    with joblib.parallel_config("loky"):
        other = fit_full_ensemble(TABLE, tune=True, n_jobs=2)
    assert_array_equal(other.predict(NEW), model.predict(NEW))


def test_local_svms_classify():
    new = make_rippled_table(3000, 2, "classes")
    model = fit_full_ensemble(make_rippled_table(8000, 1, "classes"), tune=True, prob_model=False)
    accuracy = (model.predict(new) == new["y"]).mean()
    assert accuracy > 0.75  # the slope alone gives 0.6
    assert model.oob_score == pytest.approx(accuracy, abs=0.05)


def test_smooth_table_uses_every_row_and_no_local_svms():
    def make_table(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = make_normal_features(rng, n_rows, 20)
        table["mean"] = table.sum(axis=1) / 10
        return table.assign(y=table["mean"] + 3 * rng.normal(size=n_rows))

    new = make_table(2000, 2)
    model = fit_full_ensemble(make_table(40_000, 1), "y ~ . - mean", tune=True)
    assert "without local SVMs" in str(model)
    assert len(model.bootstrap_samples[0]) == 32_000
    # Least squares on the true terms has an error of 3 * sqrt(21 / rows): 0.07, or 0.15 on 8,000.
    assert rm.RMSE(model.predict(new), new["mean"]) < 0.12


def test_landmarks_concentrate_at_the_class_boundary():
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 6000, 4)
    table["y"] = pd.Categorical(np.where(table["x0"] + table["x1"] ** 2 > 2.5, "a", "b"))
    is_near = (table["x0"] + table["x1"] ** 2 - 2.5).abs().to_numpy() < 0.5
    manhattan = fit_model(table, tune=True)._fit_result.ensemble.nystroem[0]
    assert is_near[manhattan.basis.row_indices].mean() > 3 * is_near.mean()


def test_residual_weighted_landmarks_do_not_bias_the_score():
    def make_table(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = make_normal_features(rng, n_rows, 6)
        steps = 3 * (table["x0"] > 1) * (table["x1"] > 0) + np.sin(3 * table["x2"])
        return table.assign(y=steps + rng.normal(0, 0.3, n_rows))

    new = make_table(10_000, 0)
    models = [fit_full_ensemble(make_table(2500, seed), tune=True) for seed in (1, 2, 3)]
    ratios = [model.oob_score / rm.RMSE(model.predict(new), new["y"]) for model in models]
    assert 0.97 < np.mean(ratios) < 1.1


def test_tuning_the_offset_scale_lowers_the_error(monkeypatch):
    def make_random_walk(n_rows, seed):
        """A random walk, and a noisy proxy of it."""
        steps = np.random.default_rng(0).normal(size=(2, 20_000))
        truth = steps[0].cumsum()
        table = pd.DataFrame({"t": np.arange(20_000.0), "proxy": truth + 4 * steps[1], "y": truth})
        return table.sample(n_rows, random_state=seed)

    table = make_random_walk(12_000, 1)

    def compute_test_rmse():
        model = fit_full_ensemble(table[:9000], tune=True)
        return rm.RMSE(model.predict(table[9000:]), table["y"][9000:])

    tuned_rmse = compute_test_rmse()
    monkeypatch.setattr(config, "OFFSET_SCALE_AXIS", ([1.0], 0))
    assert tuned_rmse < 0.95 * compute_test_rmse()


def test_primary_kernel_tries_fine_and_coarse_scales(monkeypatch):
    scales = []

    def record_scales(data, job):
        if job.name == "manhattandot":
            scales.append(job.ard.scales)
        return search.search_parameters(data, job)

    monkeypatch.setattr("randommachines._tuning.kernel_selection.search_parameters", record_scales)
    fit_model(TABLE.assign(y=TABLE["y"] + 40 * TABLE["x2"]), tune=True, n_jobs=1, B=1)
    fine, coarse = scales
    assert fine[2] < fine[0] / 3  # the ripples
    assert coarse[2] / coarse[0] > 3 * fine[2] / fine[0]  # the slope


def test_loss_is_continuous_where_the_nystroem_model_starts():
    def make_table(n_rows, seed):
        table = make_normal_features(np.random.default_rng(seed), n_rows, 8)
        rules = table.eval("(x0 > 1.2 and x1 > 0) or (x2 < -1.5 and x3 < 0.5) or x4 * x5 > 1.5")
        return table.assign(y=pd.Categorical(np.where(rules, "a", "b")))

    new = make_table(10_000, 0)
    losses = {}
    for n_rows in (2048, 2049):
        models = [
            fit_full_ensemble(make_table(2049, seed)[:n_rows], tune=True) for seed in (1, 2, 3)
        ]
        assert ("landmarks" in str(models[0])) == (n_rows == 2049)
        losses[n_rows] = sum(rm.brier_score(m.predict(new), new["y"], m.levels) for m in models)
    assert losses[2049] < 1.05 * losses[2048]


def test_rare_class_keeps_its_rate():
    table = rm.sim_class(30_000, ratio=0.002, mu_b=2, seed=1)
    assert fit_model(table, tune=True).predict(table).mean() == pytest.approx(0.002, rel=0.25)


@pytest.mark.parametrize("fixed", [{"cost": 1e-5}, {"epsilon": 1.5}, {"sample_size": 40}], ids=str)
def test_given_settings_reach_the_nystroem_model(fixed):
    table = make_mixed_table(2500)
    tuned_rmse, fixed_rmse = (
        rm.RMSE(fit_model(table, tune=True, **given).predict(table), table["y"])
        for given in ({}, fixed)
    )
    assert fixed_rmse > 1.2 * tuned_rmse


@pytest.mark.parametrize(
    "arguments",
    [
        {"kernels": "rbfdot"},
        {"kernels": ["polydot", "tdot"], "gamma_lap": 0.5},
        {"kernels": "vanilladot"},
        {"B": 1},
        {"sample_size": 2200},
        {"groups": np.arange(3000) // 7},
        {"weights": np.arange(3000) % 5},
        {"validation": make_mixed_table(300, seed=5, task="two")},
        {"solver": "libsvm", "kernels": "rbfdot", "B": 2},
        {"formula": "y ~ a + b + f + as.Date(day)"},
    ],
    ids=",".join,
)
def test_every_option_works_on_a_large_table(arguments):
    table, new = (
        make_mixed_table(3000, seed, "two").assign(day=np.arange(3000)) for seed in (0, 1)
    )
    model = fit_model(table, **{"formula": "y ~ a + b + f", "tune": True} | arguments)
    error = rm.brier_score(model.predict(new), new["y"], model.levels)
    assert error < 0.1
    assert model.oob_score == pytest.approx(error, rel=0.35)


@pytest.mark.parametrize("n_rows", [1500, 6000])
def test_many_levels_get_effects_and_no_full_set_of_dummies(n_rows):
    train, new = make_high_cardinality_split(
        np.random.default_rng(0), n_rows, effect_sd=1.5, classification=False
    )
    new = new[new["f"].isin(train["f"])]
    model = fit_full_ensemble(train, tune=True)
    error = rm.RMSE(model.predict(new), new["y"])
    assert error < 1.3  # the noise is 1, and each factor would add 1.5
    assert model.oob_score == pytest.approx(error, rel=0.1)
    assert len(model.model_params["manhattan_scales"]) <= 5 + 2 * (16 + 2)  # dummies, descriptors
    assert model.model_matrix(new).equals(fit_model(train, B=1, sample_size=50).model_matrix(new))


def test_unseen_level_gets_the_prior():
    train, new = make_high_cardinality_split(
        np.random.default_rng(0), 1500, effect_sd=1.5, classification=False
    )
    model = fit_full_ensemble(train, tune=True, na_action="impute")
    with pytest.warns(rm.RandomMachinesWarning, match="'elsewhere'"):
        predicted = model.predict(new.assign(f="elsewhere"))
    assert predicted.mean() == pytest.approx(train["y"].mean(), abs=0.2)


def test_factor_of_noise_leaks_nothing_and_may_have_more_levels_than_a_matrix_columns():
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 90_000, 1)
    table["f"] = pd.Categorical(rng.integers(30_000, size=len(table)))
    table["y"] = sample_binary_labels(rng, np.zeros(len(table)))
    assert fit_model(table, "y ~ x0 + f", tune=True).oob_score == pytest.approx(0.25, abs=5e-4)


@pytest.mark.parametrize("levels", [2, 3])
def test_few_distinct_rows_fill_a_leaf_each(levels):
    rng = np.random.default_rng(0)
    dose = rng.integers(levels, size=2600)
    table = pd.DataFrame({"dose": dose, "y": dose + rng.normal(size=2600)})
    model = fit_model(table, tune=True)
    assert_allclose(model.predict({"dose": range(levels)}), range(levels), atol=0.15)


def test_manhattan_scales_do_not_depend_on_kernel_order():
    model = fit_model(TABLE, tune=True, kernels=["manhattandot", "rbfdot"])
    fit_result = model._fit_result
    manhattan, gaussian = fit_result.ensemble.kernel_scores
    assert gaussian.uses_quantiles
    kernel_scores = [manhattan, replace(gaussian, feature_scales=2 * gaussian.feature_scales)]
    chosen = _collect_tuned_params(
        replace(fit_result, ensemble=replace(fit_result.ensemble, kernel_scores=kernel_scores))
    )
    assert list(chosen["manhattan_scales"].values()) == manhattan.feature_scales.tolist()
