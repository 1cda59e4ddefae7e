from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table
from tests.optional import import_or_skip


def cross_validate_manually(table, folds, formula="y ~ .", **arguments):
    fold_predictions = [
        fit_model(table[folds != fold], formula, **arguments).predict(table[folds == fold])
        for fold in folds.unique()
    ]
    return pd.concat(fold_predictions).loc[table.index]


def make_dated_table(n_rows=120):
    table = make_mixed_table(n_rows).assign(
        day=pd.date_range("2020-01-01", periods=n_rows // 2).repeat(2)
    )
    return table.sample(frac=1, random_state=0)


def compute_mae(predicted, observed):
    return np.abs(predicted - observed).mean()


@pytest.mark.parametrize(
    ("task", "formula", "arguments"),
    [
        ("regression", "y ~ ns(a, 3) + scale(b) + f", {"loss_function": compute_mae}),
        ("regression", "log(y + 20) ~ . - id - s", {"tune": True, "cost": 2}),
        ("regression", "I(y / b) ~ . + log(b) - id", {"weights": "w"}),
        ("two", "y ~ . - id", {"groups": "w", "class_weight": {"no": 3}}),
        ("two", "y ~ a + b", {"compat": "0.1.1"}),
        ("three", "y ~ a * s", {"prob_model": False}),
        ("three", "y ~ a + incomplete", {"tune": True, "na_action": "impute"}),
    ],
)
def test_fold_predictions_equal_a_refit_on_the_other_rows(task, formula, arguments, tmp_path):
    table = make_mixed_table(90, task=task).assign(id=np.arange(90), w=np.arange(90) // 3 + 1)
    table.index = table.index[::-1].map("row {}".format)
    if "incomplete" in formula:
        table["incomplete"] = table["b"].mask(table["id"] % 7 == 0)
    model = fit_model(table, formula, **arguments)
    if "loss_function" not in arguments:
        rm.save(model, tmp_path / "model.rm")
        model = rm.load(tmp_path / "model.rm")
    result = rm.cross_validate(model, folds=3, seed=1)
    expected = cross_validate_manually(table, result.folds, formula, **arguments)
    if arguments.get("prob_model", True):
        assert_allclose(result.predictions, expected, atol=1e-6)
    else:
        assert result.predictions.equals(expected)
    assert result.predictions.index.equals(table.index)


def test_scores_are_per_fold_and_performance_is_pooled():
    table = make_mixed_table(90)
    result = rm.cross_validate(fit_model(table), folds=3, repeats=2, seed=1)
    assert not result.folds[0].equals(result.folds[1])
    held_out = result.folds[1] == 2
    expected = rm.RMSE(result.predictions[1][held_out], table["y"][held_out])
    assert result.scores.loc[(1, 2), ["rows", "RMSE"]].tolist() == pytest.approx([30, expected])
    pooled = rm.performance(result)
    observed = np.tile(table["y"], 2)
    assert pooled.loc["R2", "estimate"] == pytest.approx(
        metrics.r2_score(observed, result.predictions)
    )
    assert f"{pooled.loc['RMSE', 'estimate']:.4g}" in str(result)


def test_repeats_do_not_narrow_the_confidence_interval():
    model = fit_model(make_mixed_table(90), kernels="vanilladot")
    tables = [rm.performance(rm.cross_validate(model, 3, repeats, seed=1)) for repeats in (1, 6)]
    single_width, repeated_width = (
        table.loc["bias", "upr"] - table.loc["bias", "lwr"] for table in tables
    )
    assert repeated_width > 0.7 * single_width


@pytest.mark.parametrize("grouped", [False, True])
def test_folds_are_stratified_and_keep_groups_together(grouped):
    table = make_mixed_table(200).assign(g=np.arange(200) // 2, y=np.arange(200) % 20 == 0)
    folds = rm.cross_validate(fit_model(table, groups="g" if grouped else None), seed=1).folds
    assert table["y"].groupby(folds).sum().tolist() == [2] * 5
    assert np.ptp(folds.value_counts()) <= 2
    assert (folds.groupby(table["g"]).nunique().max() == 1) == grouped


def test_duplicates_share_a_fold():
    table = pd.concat([make_mixed_table(40)] * 2)
    folds = rm.cross_validate(fit_model(table), seed=1).folds
    assert folds.groupby(level=0).nunique().max() == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_time_ordered_rows_use_forward_splits(as_text):
    table = make_dated_table()
    days = table["day"]
    if as_text:
        table["day"] = days.dt.strftime("%Y-%m-%d")
    result = rm.cross_validate(fit_model(table), folds=3)
    expected = (days.rank(method="dense") - 1) // 15 - 1
    assert result.folds.fillna(-1).tolist() == expected.tolist()
    assert result.predictions.isna().tolist() == (expected < 0).tolist()
    forward_predictions = fit_model(table[expected < 1]).predict(table[expected == 1])
    assert_allclose(result.predictions[expected == 1], forward_predictions)
    means = expected.map({k: table["y"][expected < k].mean() for k in range(3)})
    baseline = rm.performance(result).loc["MAE", "baseline"]
    assert baseline == pytest.approx((means - table["y"]).abs().mean())
    assert rm.cross_validate(fit_model(table, groups=False), folds=3).folds.notna().all()


def test_dominant_date_leaves_no_fold_empty():
    days = pd.to_timedelta(np.maximum(np.arange(120) // 10 - 8, 0), unit="D")
    model = fit_model(
        make_mixed_table(120).assign(day=pd.Timestamp("2020-01-01") + days), "y ~ a + day"
    )
    assert rm.cross_validate(model, folds=3).scores["rows"].tolist() == [10, 10, 10]


@pytest.mark.parametrize("as_list", [False, True])
def test_explicit_folds_index_dropped_rows_too(as_list):
    table = make_mixed_table(60)
    table.loc[3, "a"] = np.nan
    with pytest.warns(rm.RandomMachinesWarning, match="Dropped 1"):
        model = fit_model(table)
    rm.set_seed(1)
    fold_ids = pd.Series(rm.createFolds(table["y"], k=3, list=False))
    rm.set_seed(1)
    result = rm.cross_validate(model, rm.createFolds(table["y"], k=3, list=as_list))
    assert_allclose(
        result.predictions.drop(3), cross_validate_manually(table.drop(3), fold_ids.drop(3))
    )
    assert np.isnan(result.predictions[3])


def test_explicit_folds_with_leakage_warn():
    folds = np.arange(120) % 2
    with pytest.warns(rm.RandomMachinesWarning, match="come later in 'day'"):
        rm.cross_validate(fit_model(make_dated_table()), folds)
    with pytest.warns(rm.RandomMachinesWarning, match="split groups"):
        rm.cross_validate(fit_model(make_mixed_table(120), groups=np.arange(120) // 2), folds)


@pytest.mark.parametrize("term", ["s", "factor(n)"])
def test_unseen_level_is_a_new_level_if_tuned(term):
    table = make_mixed_table(90).assign(n=np.arange(90) % 20)
    table.loc[0, ["s", "n"]] = "west", 99
    result = rm.cross_validate(fit_model(table, f"y ~ a + {term}", tune=True), folds=3, seed=1)
    expected = fit_model(table[result.folds != result.folds[0]], f"y ~ a + {term}", tune=True)
    with pytest.warns(rm.RandomMachinesWarning, match="average level"):
        assert result.predictions[0] == pytest.approx(expected.predict(table[:1])[0])


@pytest.mark.parametrize("term", ["s", "factor(n)"])
def test_unseen_level_is_imputed_if_untuned(term):
    table = make_mixed_table(90).assign(n=np.arange(90) % 20)
    table.loc[0, ["s", "n"]] = "west", 99
    with pytest.warns(rm.RandomMachinesWarning, match="(?s)held out a level.*'(west|99)'"):
        result = rm.cross_validate(fit_model(table, f"y ~ a + {term}"), folds=3, seed=1)
    expected = fit_model(
        table[result.folds != result.folds[0]], f"y ~ a + {term}", na_action="impute"
    )
    with pytest.warns(rm.RandomMachinesWarning, match="count as missing"):
        assert result.predictions[0] == pytest.approx(expected.predict(table[:1])[0])


@pytest.mark.parametrize("task", ["two", "three"])
def test_absent_class_gets_a_pseudocount_probability(task):
    table = make_mixed_table(90, task=task)
    in_first_class = table["y"].cat.codes == 0
    folds = np.where(in_first_class, 0, np.arange(90) % 3)
    model = fit_model(table, class_weight={table["y"].cat.categories[0]: 2})
    with pytest.warns(rm.RandomMachinesWarning) as caught:
        result = rm.cross_validate(model, folds)
    assert "1 of 3 folds had too few training rows" in str(caught[0].message)
    probabilities = 1 - result.predictions if task == "two" else result.predictions["low"]
    assert_allclose(probabilities[in_first_class], 1 / (np.sum(folds != 0) + 1))


def test_class_in_two_groups_warns_without_raising():
    table = make_mixed_table(90, task="two").assign(g=np.arange(90) // 3)
    table["y"] = table["y"].astype(str).mask(table["g"] < 2, "rare")
    with pytest.warns(rm.RandomMachinesWarning, match="fit class 'rare'"):
        result = rm.cross_validate(fit_model(table, groups="g"), folds=3, seed=1)
    assert_allclose(result.predictions.sum(axis=1), 1)


def test_constant_training_response_predicts_that_constant():
    table = make_mixed_table(40)
    table.loc[:19, "y"] = 3.0
    with pytest.warns(rm.RandomMachinesWarning, match="1 of 2 folds had a constant training"):
        result = rm.cross_validate(fit_model(table), np.arange(40) // 20)
    assert (result.predictions[20:] == 3).all()


def test_printed_result_has_the_range_of_each_metric_over_folds():
    result = rm.cross_validate(fit_model(make_mixed_table()), folds=2, repeats=2, seed=1)
    lines = str(result).splitlines()
    assert lines[2].endswith("2 folds, 2 repeats, 80 rows")
    assert lines[4].endswith("fold min fold max")
    rmse = result.scores["RMSE"]
    assert lines[5].split()[-2:] == [f"{rmse.min():.4g}", f"{rmse.max():.4g}"]


def test_response_is_evaluated_once_for_all_folds():
    table = make_mixed_table(60).assign(y=np.r_[2.0, np.arange(59) % 2])
    result = rm.cross_validate(fit_model(table), folds=3, seed=1)
    assert_allclose(
        result.predictions, cross_validate_manually(table, result.folds, "as.numeric(y) ~ .")
    )
    table = make_mixed_table(60)
    result = rm.cross_validate(fit_model(table, "y > median(y) ~ ."), folds=3, seed=1)
    binarized = table.assign(y=table["y"] > table["y"].median())
    assert_allclose(result.predictions, cross_validate_manually(binarized, result.folds))


def test_seed_determines_the_predictions():
    model = fit_model(make_mixed_table(), seed=None)
    expected = rm.cross_validate(model, 2, seed=3).predictions
    rm.set_seed(3)
    assert rm.cross_validate(model, 2).predictions.equals(expected)
    assert not rm.cross_validate(model, 2, seed=4).predictions.equals(expected)


def test_process_backend_gives_identical_predictions():
    model = fit_model(make_mixed_table(), n_jobs=2)
    expected = rm.cross_validate(model, 2, seed=1).predictions
    with joblib.parallel_config("loky"):
        assert rm.cross_validate(model, 2, seed=1).predictions.equals(expected)


def test_dask_backend_gives_identical_predictions():
    model = fit_model(make_mixed_table())
    expected = rm.cross_validate(model, 2, seed=1).predictions
    client = import_or_skip("distributed").Client(
        processes=False, n_workers=1, dashboard_address=None
    )
    with client, joblib.parallel_config("dask"):
        assert rm.cross_validate(model, 2, seed=1).predictions.equals(expected)


def test_progress_shows_a_single_bar(capsys):
    model = fit_model(make_mixed_table(), progress=True)
    capsys.readouterr()
    rm.cross_validate(model, 2)
    stages = {line.split(":")[0] for line in capsys.readouterr().err.split("\r") if line.strip()}
    assert stages - {"Compiling, this once"} == {"Cross-validating"}


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[2].glob("storage/fixtures/*.rm")),
    ids=lambda path: path.stem,
)
@pytest.mark.filterwarnings("ignore::randommachines.RandomMachinesWarning")
def test_saved_models_can_be_evaluated(path):
    model = rm.load(path)
    if isinstance(model.model_params["loss_function"], str):
        with expect_error("stores only its name"):
            rm.cross_validate(model)
        return
    # One old file has no out-of-bag score, and so no out-of-bag metrics.
    assert rm.performance(model)["estimate"][:2].notna().all() == (
        path.stem != "format-2-upsampled"
    )
    assert rm.performance(rm.cross_validate(model, 2, seed=1))["estimate"][:2].notna().all()


def test_invalid_arguments_raise(tmp_path):
    table = make_mixed_table(30)
    model = fit_model(table)
    for folds in (1, 2.5, "5", None, np.arange(29), np.arange(30) / 2):
        with expect_error("`folds` must be a"):
            rm.cross_validate(model, folds)
    halves = [np.arange(15), np.arange(15, 30)]
    one_based = [half + 1 for half in halves]
    for folds in ([], halves[:1], one_based, rm.createFolds(table["y"], 3, returnTrain=True)):
        with expect_error("each of the 30 rows of `train` once"):
            rm.cross_validate(model, folds)
    with expect_error("in one fold"):
        rm.cross_validate(model, [0] * 30)
    with expect_error("only 30 rows"):
        rm.cross_validate(model, 31)
    with expect_error("`repeats` must be an integer"):
        rm.cross_validate(model, repeats=0)
    with expect_error("`repeats` must be 1 where `folds` lists"):
        rm.cross_validate(model, halves, repeats=2)
    with expect_error("`repeats` must be 1 where the folds follow 'day'"):
        rm.cross_validate(fit_model(make_dated_table()), repeats=2)
    with expect_error("needs 61 different times"):
        rm.cross_validate(fit_model(make_dated_table()), 60)
    with expect_error("`seed` must be"):
        rm.cross_validate(model, seed="a")
    with expect_error("Write folds= instead", TypeError):
        rm.cross_validate(model, k=3)
    with expect_error("`model` must be a model", TypeError):
        rm.cross_validate("y ~ .")
    with expect_error("In fold 0, which trains on 15 rows: `sample_size`"):
        rm.cross_validate(fit_model(table, sample_size=0.1), halves)
    rm.save(fit_model(table, loss_function=compute_mae), tmp_path / "model.rm")
    with expect_error("'compute_mae', and a saved model stores only its name"):
        rm.cross_validate(rm.load(tmp_path / "model.rm"))
