"""The metrics of an evaluation set, as a table."""

import numpy as np
import pandas as pd

from randommachines._ensemble.tasks import DEFAULT_THRESHOLD
from randommachines._evaluation.bootstrap import BootstrapSamples
from randommachines._evaluation.metrics import compute_metrics
from randommachines.inspection.assessment.evaluation_sets import EvaluationSet


def tabulate_metrics(held_out: EvaluationSet, threshold: float = DEFAULT_THRESHOLD) -> pd.DataFrame:
    """Return a row for each metric, with the columns `estimate` and `baseline`."""
    task = held_out.fit.ensemble.task
    samples = BootstrapSamples.from_original_rows(held_out.weights)
    estimate = compute_metrics(task, held_out.prediction, held_out.y, samples, threshold)
    baseline = compute_metrics(task, held_out.baseline, held_out.y, samples, threshold)
    if "AUC" in baseline:
        # The constant differs between folds, but those differences do not rank the rows.
        baseline["AUC"] = np.where(np.isnan(baseline["AUC"]), np.nan, 0.5)
        baseline["calibration slope"] = np.full(1, np.nan)
    # On the training rows, the bias of the training mean is only rounding error.
    if "bias" in baseline and abs(baseline["bias"]) < 1e-9 * baseline["RMSE"]:
        baseline["R2"] = baseline["bias"] = np.zeros(1)
    rows = {name: (estimate[name][0], baseline[name][0]) for name in estimate}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "baseline"])


def bootstrap_intervals(
    held_out: EvaluationSet, estimates: pd.Series, threshold: float
) -> list[tuple[float, float]]:
    """Return the 95% confidence interval of each metric in `estimates`."""
    task = held_out.fit.ensemble.task
    samples = BootstrapSamples.draw_groups(held_out.weights, held_out.group_ids)
    metrics = compute_metrics(task, held_out.prediction, held_out.y, samples, threshold)
    return [samples.compute_confidence_interval(metrics[name], estimates[name]) for name in metrics]


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Round to four significant digits, and leave missing values blank."""
    return table.map(_format_entry, "ignore").astype(object).where(table.notna(), "")


def _format_entry(value: object) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
