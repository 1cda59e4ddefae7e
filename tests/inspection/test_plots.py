import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import randommachines as rm
from randommachines.models import get_fit_result
from tests.helpers import expect_error, fit_model, make_mixed_table
from tests.inspection.test_explain import MODEL, TABLE
from tests.optional import import_or_skip


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_plotted_values_match_the_model():
    lambda_ax, _, error_ax = rm.plot(MODEL).axes
    assert [bar.get_width() for bar in lambda_ax.patches] == [1]
    assert error_ax.lines[0].get_ydata()[-1] == pytest.approx(MODEL.oob_score)
    bars = rm.plot(MODEL, "importance").axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], rm.importance(MODEL)["importance"])
    line = rm.plot(MODEL, "partial", "b").axes[0].lines[0]
    assert_allclose(line.get_xydata(), rm.partial_dependence(MODEL, "b"))


@pytest.mark.parametrize("task", ["regression", "two", "three"])
@pytest.mark.parametrize("column", ["b", "f"])
@pytest.mark.parametrize("which", ["overview", "diagnostics", "importance", "partial", "surface"])
def test_plots_use_the_given_axes_and_escape_mathtext(task, column, which):
    name = "$_{ in US$"  # invalid mathtext, which raises unless it is escaped
    table = make_mixed_table(task=task)[["a", column, "y"]].rename(columns={column: name})
    if task != "regression":
        table["y"] = table["y"].cat.rename_categories(lambda level: f"_{level} {name}")
    figure, ax = pyplot.subplots()
    assert rm.plot(fit_model(table), which, name if which == "partial" else None, ax) is figure
    figure.canvas.draw()
    assert ax.has_data() or ax.child_axes


def test_error_curve_title_reports_subsampling():
    large = fit_model(rm.sim_class(2000, seed=1), kernels="vanilladot")
    assert "sample" in rm.plot(large).axes[2].get_title()
    assert "sample" not in rm.plot(MODEL).axes[2].get_title()


@pytest.mark.parametrize("source", ["out of bag", "newdata", "cross-validation"])
@pytest.mark.parametrize(
    ("task", "which", "panel"),
    [
        ("two", "roc", 0),
        ("three", "roc", 0),
        ("two", "calibration", 1),
        ("three", "confusion", 2),
        ("regression", "residuals", 1),
    ],
)
def test_single_plot_equals_its_diagnostics_panel(task, which, panel, source):
    evaluated = fit_model(make_mixed_table(task=task))
    newdata = make_mixed_table(50, seed=1, task=task) if source == "newdata" else None
    if source == "cross-validation":
        evaluated = rm.cross_validate(evaluated, folds=2, seed=1)
    figure, ax = pyplot.subplots()
    assert rm.plot(evaluated, which, ax=ax, newdata=newdata) is figure
    figure.canvas.draw()
    captions = {"newdata": "50 new rows", "cross-validation": "2 folds, 80 rows"}
    assert captions.get(source, source) in ax.get_title()
    diagnostics_ax = rm.plot(evaluated, "diagnostics", newdata=newdata).axes[panel]
    assert extract_plot_data(ax) == extract_plot_data(diagnostics_ax) != []


def extract_plot_data(ax):
    lines = [line.get_xydata().tolist() for line in ax.lines]
    offsets = [points.get_offsets().tolist() for points in ax.collections]
    return lines + offsets + [text.get_text() for text in ax.texts]


def test_confusion_matrix_applies_the_threshold_and_averages_repeats():
    table = make_mixed_table(task="two")
    held_out = rm.cross_validate(fit_model(table), folds=2, repeats=2, seed=1)
    labels = rm.plot(held_out, "confusion", threshold=0.2).axes[0].texts
    observed = np.tile(table["y"] == "no", 2)
    expected = metrics.confusion_matrix(observed, held_out.predictions >= 0.2) / 2
    assert [float(label.get_text()) for label in labels] == expected.ravel().tolist()


def test_rare_outcome_calibration_has_tight_limits_and_wilson_intervals():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=3000)})
    table["y"] = rng.random(3000) < 0.025 * np.exp(table["x"])
    newdata = table[1000:]
    model = fit_model(table[:1000], kernels="vanilladot", tune=True)
    ax = rm.plot(model, "calibration", newdata=newdata).axes[0]
    assert ax.get_xlabel() == "Probability of y = True"
    assert ax.get_xlim() == ax.get_ylim()
    assert ax.get_xlim()[1] < 0.3
    bars, top_rug, _ = (lines.get_segments() for lines in ax.collections)
    probabilities = model.predict(newdata)
    events = newdata["y"].groupby(pd.qcut(probabilities, 10, labels=False)).sum()
    expected = [stats.binomtest(k, 200).proportion_ci(method="wilson") for k in events]
    assert_allclose([bar[:, 1] for bar in bars], expected, atol=1e-6)
    assert_allclose([tick[0, 0] for tick in top_rug], probabilities[newdata["y"]])


def test_inapplicable_plot_raises():
    classifier = fit_model(make_mixed_table(task="two"))
    held_out = rm.cross_validate(classifier, folds=2)
    with expect_error("needs classes"):
        rm.plot(MODEL, "roc")
    with expect_error("needs a regression"):
        rm.plot(held_out, "residuals")
    with expect_error("needs the model"):
        rm.plot(held_out, "importance")
    with expect_error("a cross-validation has its own rows"):
        rm.plot(held_out, newdata=TABLE)
    with expect_error("`threshold` applies only"):
        rm.plot(classifier, "roc", threshold=0.1)
    with expect_error("`threshold` applies to two classes"):
        rm.plot(MODEL, "diagnostics", threshold=0.1)
    assert not pyplot.get_fignums()


def test_invalid_arguments_leave_no_open_figure():
    for variable in (None, "a", ["a", "a"], ["a", "b", "f"]):
        with expect_error("two input variables"):
            rm.plot(MODEL, "surface", variable)
    with expect_error("`variable` must be one of"):
        rm.plot(MODEL, "partial")
    with expect_error("`variable` applies only"):
        rm.plot(MODEL, "diagnostics", "a")
    with expect_error("`newdata` applies only"):
        rm.plot(MODEL, newdata=TABLE)
    with expect_error("`newdata` has no column 'y'"):
        rm.plot(MODEL, "diagnostics", newdata=TABLE.drop(columns="y"))
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("task", ["two", "three"])
def test_classification_diagnostics_match_sklearn(task):
    model = fit_model(make_mixed_table(150, task=task), "y ~ a")
    newdata = make_mixed_table(300, 1, task)
    newdata["a"] = newdata["a"].round(1)  # tied scores
    roc, calibration, confusion = rm.plot(model, "diagnostics", newdata=newdata).axes
    probabilities = np.asarray(model.predict(newdata))
    observed = newdata["y"].cat.codes
    probabilities = np.c_[1 - probabilities, probabilities] if task == "two" else probabilities
    aucs = [
        metrics.roc_auc_score(observed == k, probabilities[:, k])
        for k in range(probabilities.shape[1])
    ]
    assert f"AUC {np.mean(aucs):.3f}\n300 new rows" in roc.get_title()
    expected = metrics.confusion_matrix(observed, probabilities.argmax(axis=1))
    assert [int(label.get_text()) for label in confusion.texts] == expected.ravel().tolist()
    assert confusion.yaxis_inverted()
    predicted, frequencies = calibration.lines[0].get_data()
    assert (np.diff(predicted) > 0).all()
    outcomes = observed if task == "two" else observed == probabilities.argmax(axis=1)
    assert frequencies.mean() == pytest.approx(outcomes.mean(), abs=0.03)


def test_roc_panel_reports_a_single_class():
    table = make_mixed_table(task="two")
    roc = rm.plot(fit_model(table), "diagnostics", newdata=table[table["y"] == "no"]).axes[0]
    assert "only one class" in roc.texts[0].get_text()


def test_diagnostics_are_out_of_bag_and_weighted():
    noise = rm.sim_class(200, 5, mu_b=0, seed=1)
    model = fit_model(noise, kernels="rbfdot", cost=50, B=20, weights=np.arange(200) % 4 + 1)
    roc, calibration, _ = rm.plot(model, "diagnostics").axes
    assert np.trapezoid(*roc.lines[0].get_data()[::-1]) < 0.65
    assert calibration.get_title().endswith(f"{model.oob_score:.3g}")


def test_regression_diagnostics_show_predictions_and_residuals():
    newdata = make_mixed_table(50, seed=2)
    observed_ax, residual_ax = rm.plot(MODEL, "diagnostics", newdata=newdata).axes
    predicted = MODEL.predict(newdata)
    assert_allclose(observed_ax.collections[0].get_offsets(), np.c_[predicted, newdata["y"]])
    assert_allclose(residual_ax.collections[0].get_offsets()[:, 1], newdata["y"] - predicted)


def test_partial_dependence_rug_shows_training_values():
    ax = rm.plot(MODEL, "partial", "a").axes[0]
    rug = {line[0, 0] for line in ax.collections[0].get_segments()}
    assert rug <= set(TABLE["a"])
    assert len(rug) > 0.97 * len(TABLE)


@pytest.mark.parametrize("ordered", [False, True])
def test_levels_are_sorted_and_long_labels_do_not_shrink_the_axes(ordered):
    effect = np.random.default_rng(0).permutation(28)
    names = [f"South and West of the University, district number {k}" for k in range(28)]
    codes = np.arange(560) % 28
    table = pd.DataFrame(
        {"g": pd.Categorical.from_codes(codes, names, ordered), "x": np.arange(560.0)}
    )
    figure = rm.plot(
        fit_model(table.assign(y=effect[codes] + 0.5), kernels="vanilladot"), "partial", "g"
    )
    figure.canvas.draw()
    level_indices = [
        int(label.get_text().split()[-1]) for label in figure.axes[0].get_yticklabels()
    ]
    assert level_indices == list(range(28) if ordered else np.argsort(effect))
    box = figure.axes[0].get_position()
    assert min(box.width, box.height) > 0.5


def test_surface_averages_over_the_other_variables():
    table = make_mixed_table(30)
    model = fit_model(table)
    mesh = rm.plot(model, "surface", ("a", "f")).axes[0].collections[-1]
    corner = model.predict(table.assign(a=table["a"].max(), f="red")).mean()
    assert mesh.get_array()[0, -1] == pytest.approx(corner, abs=1e-5)


@pytest.mark.parametrize("kind", ["long tail", "with zeros", "one outlier"])
@pytest.mark.filterwarnings("ignore:.*clipped")
def test_surface_axis_adapts_to_a_skewed_column(kind):
    table = make_mixed_table(300)
    tail = np.exp(2 * table["a"])
    table["a"] = {
        "long tail": tail,
        "with zeros": tail.round(1),
        "one outlier": np.r_[900, table["a"][1:]],
    }[kind]
    figure = rm.plot(fit_model(table, "y ~ a + b", tune=True), "surface")
    figure.canvas.draw()
    ax = figure.axes[0]
    x_positions = (ax.transData - ax.transAxes).transform(table[["a", "b"]].to_numpy())[:, 0]
    assert np.ptp(np.quantile(x_positions, [0.25, 0.75])) > 0.18


@pytest.mark.parametrize("name", ["day", "wait", "count", "flag"])
def test_every_column_type_plots_with_missing_values(name):
    table = make_mixed_table()
    durations = pd.to_timedelta(table["b"], unit="D")
    table = table.assign(
        day=pd.Timestamp("2024-01-01", tz="Europe/Berlin") + durations,
        wait=durations,
        count=(10 * table["b"]).round().astype("Int64"),
        flag=(table["b"] > 5).astype("boolean"),
    )
    table[name] = table[name].mask(table.index < 5)
    model = fit_model(table, f"y ~ a + {name}", na_action="impute")
    assert np.isfinite(rm.plot(model, "partial", name).axes[0].lines[0].get_xydata()).all()
    assert len(rm.plot(model, "surface").axes[0].collections[0].get_offsets()) == 75


def test_notebook_shows_each_plot_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(rm.__file__).parents[1]), prepend=os.pathsep)
    cells = [
        "import randommachines as rm; m = rm.randomMachines('y ~ .', rm.sim_class(40), B=3)",
        "rm.plot(m)",
        "figure = rm.plot(m, 'diagnostics')",
        "figure",
        "from matplotlib import pyplot; rm.plot(m, 'surface', ax=pyplot.gca())",
    ]
    nbclient = import_or_skip("nbclient")
    nbformat = import_or_skip("nbformat")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook)
    image_counts = [
        sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in notebook.cells
    ]
    assert image_counts == [0, 1, 1, 1, 1]


def test_plot_without_data_raises():
    model = fit_model(TABLE.assign(b=np.nan), na_action="impute")
    for arguments in [("partial", "b"), ("surface", ["a", "b"])]:
        with expect_error("'b' is missing in every training row"):
            rm.plot(model, *arguments)
    model = fit_model(make_mixed_table(task="two"), B=1)
    get_fit_result(model).out_of_bag.indices = np.arange(0)
    with expect_error("No row is out of bag"):
        rm.plot(model, "diagnostics")
    assert not pyplot.get_fignums()
