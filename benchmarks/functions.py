"""Time every public function on a small and a large input, the import, and a 26-class fit."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot

import randommachines as rm
from benchmarks.data import load_dataset
from benchmarks.import_time import report_import_time
from benchmarks.report import measure_median_seconds, print_header, print_row
from randommachines.sklearn import RandomMachinesRegressor

type NamedCalls = dict[str, Callable[[], object]]

ROW_COUNTS = (100, 3000)
EVALUATION_ROW_COUNTS = (100, 100_000)


def draw_plot(*arguments: Any) -> None:
    pyplot.close(rm.plot(*arguments))


def build_calls(n_rows: int, model_path: Path) -> NamedCalls:
    table = rm.sim_reg2(n_rows, seed=1)
    fit_model = partial(rm.randomMachines, "y ~ .", seed=1)
    model = fit_model(table)
    rm.save(model, model_path)
    x, y = table.drop(columns="y"), table["y"]
    row_indices = np.arange(n_rows)
    incomplete_table = x.mask(np.random.default_rng(0).random(x.shape) < 0.05).assign(y=y)
    return {
        "randomMachines": lambda: fit_model(table),
        "with tune=True": lambda: fit_model(table, tune=True),
        "with weights": lambda: fit_model(table, weights=1 + row_indices % 5),
        "with groups": lambda: fit_model(table, groups=row_indices // 4),
        'with na_action="impute", 5% of values missing': lambda: fit_model(
            incomplete_table, na_action="impute"
        ),
        "RandomMachinesRegressor.fit": lambda: RandomMachinesRegressor(random_state=1).fit(x, y),
        "predict": lambda: model.predict(table),
        "predict, with intervals": lambda: model.predict(table, interval="prediction"),
        "model_matrix": lambda: model.model_matrix(table),
        "load, then summary": lambda: str(rm.summary(rm.load(model_path))),
        "importance": lambda: rm.importance(model),
        "partial_dependence": lambda: rm.partial_dependence(model, "x.1"),
        "plot": lambda: draw_plot(model),
        "plot, diagnostics": lambda: draw_plot(model, "diagnostics"),
        "plot, surface": lambda: draw_plot(model, "surface", ["x.1", "x.2"]),
        "save": lambda: rm.save(model, model_path),
        "load": lambda: rm.load(model_path),
        "sim_class": lambda: rm.sim_class(n_rows),
        "sim_reg5": lambda: rm.sim_reg5(n_rows),
        "sample": lambda: rm.sample(range(n_rows)),
        "createDataPartition": lambda: rm.createDataPartition(y),
        "createFolds": lambda: rm.createFolds(y),
        "RMSE": lambda: rm.RMSE(y, y),
        "brier_score": lambda: rm.brier_score(x["x.1"].abs(), y > 0, [False, True]),
    }


def build_evaluation_calls(n_rows: int) -> NamedCalls:
    """Build calls on tuned models whose out-of-bag predictions are already cached."""
    table = rm.sim_class(n_rows, seed=1)
    fit_model = partial(rm.randomMachines, "y ~ .", tune=True, seed=1)
    classifier = fit_model(table)
    regressor = fit_model(rm.sim_reg2(n_rows, seed=1))
    cv_result = rm.cross_validate(classifier, seed=1)
    for model in (classifier, regressor):
        rm.performance(model)
    return {
        "randomMachines, two classes": lambda: fit_model(table),
        "cross_validate, five folds": lambda: rm.cross_validate(classifier, seed=1),
        "performance, two classes": lambda: rm.performance(classifier),
        "performance, regression": lambda: rm.performance(regressor),
        "performance, on newdata": lambda: rm.performance(classifier, table),
        "performance, of a cross-validation": lambda: rm.performance(cv_result),
        "predict, with a threshold": lambda: classifier.predict(table, type="class", threshold=0.1),
        "summary": lambda: str(rm.summary(classifier)),
        "plot, roc": lambda: draw_plot(classifier, "roc"),
        "plot, calibration": lambda: draw_plot(classifier, "calibration"),
        "plot, confusion": lambda: draw_plot(classifier, "confusion"),
        "plot, residuals": lambda: draw_plot(regressor, "residuals"),
    }


def report_milliseconds(title: str, calls_by_size: dict[int, NamedCalls]) -> None:
    print_header(title, *(f"{n_rows:,} rows" for n_rows in calls_by_size))
    for name in calls_by_size[min(calls_by_size)]:
        durations = [measure_median_seconds(calls[name], 1)[0] for calls in calls_by_size.values()]
        print_row(name, *(1e3 * seconds for seconds in durations))


def report_public_datasets() -> None:
    print_header("Public datasets", "Seconds")
    print_row('data("bolsafam")', measure_median_seconds(lambda: rm.data("bolsafam"), 1)[0])
    letter = load_dataset("letter")
    fit_model = partial(rm.randomMachines, "y ~ .", letter, automatic_tuning=True, seed=1)
    seconds, model = measure_median_seconds(fit_model)
    validation = letter.drop(model.train.index)
    accuracy = (model.predict(validation, type="class") == validation["y"]).mean()
    print_row(f"Fit letter, automatic_tuning=True (validation accuracy {accuracy:.3f})", seconds)


def main() -> None:
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as directory:
        calls = {n_rows: build_calls(n_rows, Path(directory, str(n_rows))) for n_rows in ROW_COUNTS}
        report_milliseconds("Milliseconds", calls)
    calls = {n_rows: build_evaluation_calls(n_rows) for n_rows in EVALUATION_ROW_COUNTS}
    report_milliseconds("Milliseconds, with tune=True", calls)
    report_import_time()
    report_public_datasets()


if __name__ == "__main__":
    main()
