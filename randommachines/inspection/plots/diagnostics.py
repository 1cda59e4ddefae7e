"""Plots of held-out predictions against the observed responses."""

from typing import Any

import numpy as np

from randommachines._ensemble.tasks import DEFAULT_THRESHOLD, predict_classes, select_top_class
from randommachines._evaluation.metrics import list_positive_classes
from randommachines._utils.arrays import Floats, Mask, subsample_indices
from randommachines.inspection.assessment.evaluation_sets import EvaluationSet
from randommachines.inspection.plots import style
lazy from randommachines.inspection.plots.backend import Axes

MAX_ROWS = 10_000
_MAX_BINS = 10
# With more classes, a legend is illegible; with yet more, so are the confusion matrix's counts.
_MAX_LEGEND_CLASSES = 10
_MAX_ANNOTATED_CLASSES = 20
_REFERENCE_STYLE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1}
_SCATTER_STYLE: dict[str, Any] = {"s": 10, "alpha": 0.5, "linewidths": 0}
# The 0.975 quantile of the standard normal distribution.
_Z_95 = 1.959964
# As a fraction of the panel's height.
_RUG_HEIGHT = 0.025


def draw_panels(held_out: EvaluationSet, threshold: float, panels: dict[str, Axes]) -> None:
    """Draw each kind of plot on its axes. If there are several, add the score to a title."""
    for kind, ax in panels.items():
        if kind == "confusion":
            _draw_confusion_matrix(held_out, threshold, ax)
        elif kind == "roc":
            _draw_roc_curves(held_out, ax)
        elif kind == "calibration":
            _draw_calibration_curve(held_out, ax)
        else:
            _draw_regression_scatter(held_out, ax, residuals=kind == "residuals")
    axes = list(panels.values())
    _append_title(axes[0], held_out.caption)
    if len(axes) > 1:
        task = held_out.fit.ensemble.task
        score = held_out.compute_score()
        text = f"{score:,.0f}" if score >= 1000 else f"{score:.3g}"
        ax = axes[1 if task.is_probabilistic else -1]
        _append_title(ax, f"{task.score_name[0].upper()}{task.score_name[1:]} {text}")


def _append_title(ax: Axes, line: str) -> None:
    ax.set_title(f"{ax.get_title()}\n{line}")


def _compute_roc_curve(scores: Floats, is_positive: Mask, weights: Floats) -> tuple[Floats, Floats]:
    """Return the false and the true positive rates. Tied scores make one step."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    false_positives = np.r_[0, np.bincount(ranks, weights * ~is_positive).cumsum()]
    true_positives = np.r_[0, np.bincount(ranks, weights * is_positive).cumsum()]
    return false_positives / false_positives[-1], true_positives / true_positives[-1]


def _draw_roc_curves(held_out: EvaluationSet, ax: Axes) -> None:
    classes = held_out.fit.model_spec.response.classes
    probabilities = held_out.fit.ensemble.task.to_probabilities(held_out.prediction.output)
    aucs = []
    for k in list_positive_classes(len(classes)):
        is_positive = held_out.y == k
        if is_positive.any() and not is_positive.all():
            fpr, tpr = _compute_roc_curve(probabilities[:, k], is_positive, held_out.weights)
            aucs.append(np.trapezoid(tpr, fpr))
            label = f" {style.escape_label(classes[k])}: AUC {aucs[-1]:.3f}"
            ax.plot(fpr, tpr, color=style.make_palette(len(classes))[k], label=label)
    ax.plot([0, 1], [0, 1], **_REFERENCE_STYLE)
    title = "ROC" if len(classes) == 2 else "One-vs-rest ROC"
    if aucs:
        title += f", {'mean ' * (len(aucs) > 1)}AUC {np.mean(aucs):.3f}"
    else:
        ax.text(0.5, 0.6, "These rows have only one class", ha="center")
    if 1 < len(aucs) <= _MAX_LEGEND_CLASSES:
        size = "small" if len(aucs) < 6 else "x-small"
        ax.legend(
            loc="lower right", fontsize=size, labelspacing=0.2, handlelength=1, framealpha=0.9
        )
    ax.set(title=title, xlabel="False positive rate", ylabel="True positive rate")


def _draw_calibration_curve(held_out: EvaluationSet, ax: Axes) -> None:
    """Draw a reliability diagram in quantile bins; with three or more classes, of the top class."""
    probabilities = held_out.fit.ensemble.task.to_probabilities(held_out.prediction.output)
    weights = held_out.weights
    is_binary = probabilities.shape[1] == 2
    classes = np.ones(len(weights), np.intp) if is_binary else select_top_class(probabilities)
    predicted = probabilities[np.arange(len(weights)), classes]
    is_positive = held_out.y == classes
    n_bins = min(_MAX_BINS, len(predicted) // held_out.n_repeats // 10 + 1)
    edges = np.quantile(predicted, np.arange(1, n_bins) / n_bins)
    bin_ids = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    totals = np.bincount(bin_ids, weights)
    expected = np.bincount(bin_ids, weights * predicted) / totals
    observed = np.bincount(bin_ids, weights * is_positive) / totals
    effective_sizes = totals**2 / np.bincount(bin_ids, weights**2) / held_out.n_repeats
    low, high = _compute_wilson_interval(observed, effective_sizes)

    ax.plot(expected, observed, "o-", color="0.2", markersize=4)
    ax.vlines(expected, low, high, color="0.2", linewidth=1)
    ax.plot([0, 1], [0, 1], **_REFERENCE_STYLE)
    _draw_rug(predicted[is_positive], ax, bottom=1 - _RUG_HEIGHT)
    _draw_rug(predicted[~is_positive], ax, bottom=0)
    minimum = min(expected.min(), low.min())
    maximum = max(expected.max(), high.max())
    margin = 2 * _RUG_HEIGHT * (maximum - minimum)
    limits = (minimum - margin, maximum + margin)
    label = style.format_response_label(held_out.fit)
    label += "" if is_binary else " of the predicted class"
    ax.set(title="Calibration", xlabel=label, ylabel="Observed frequency", xlim=limits, ylim=limits)


def _compute_wilson_interval(proportions: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    ratio = _Z_95**2 / sizes
    center = (proportions + ratio / 2) / (1 + ratio)
    half_width = np.sqrt(ratio * proportions * (1 - proportions) + ratio**2 / 4) / (1 + ratio)
    return center - half_width, center + half_width


def _draw_rug(values: Floats, ax: Axes, bottom: float) -> None:
    sample = values[subsample_indices(len(values), style.MAX_POINTS)]
    transform = ax.get_xaxis_transform()
    ax.vlines(sample, bottom, bottom + _RUG_HEIGHT, transform=transform, alpha=0.4, linewidth=0.6)


def _draw_confusion_matrix(held_out: EvaluationSet, threshold: float, ax: Axes) -> None:
    classes = held_out.fit.model_spec.response.classes
    predicted = predict_classes(held_out.prediction.output, threshold)
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (held_out.y.astype(np.intp), predicted), 1)
    # Colors are normalized within each observed class, so that a rare one is visible.
    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(rates, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = "medium" if len(classes) < 6 else "x-small"
    if len(classes) <= _MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts / held_out.n_repeats):
            if count or len(classes) <= _MAX_LEGEND_CLASSES:
                color = "white" if rates[row, column] > 0.5 else "black"
                text = f"{count:,.1f}".removesuffix(".0")
                ax.text(column, row, text, ha="center", va="center", color=color, size=size)
    for axis in (ax.xaxis, ax.yaxis):
        style.set_level_ticks(axis, classes)
    ax.invert_yaxis()
    suffix = "" if threshold == DEFAULT_THRESHOLD else f", threshold {threshold:.3g}"
    ax.set(title=f"Confusion matrix{suffix}", xlabel="Predicted", ylabel="Observed")


def _draw_regression_scatter(held_out: EvaluationSet, ax: Axes, *, residuals: bool) -> None:
    """Plot the observed values, or their `residuals`, against the predictions."""
    indices = subsample_indices(len(held_out.y), MAX_ROWS)
    predicted = held_out.prediction.output[indices, 0]
    observed = held_out.y[indices].astype(float)
    ax.scatter(predicted, observed - predicted if residuals else observed, **_SCATTER_STYLE)
    if residuals:
        ax.axhline(0, **_REFERENCE_STYLE)
        ax.set(title="Residuals", ylabel="Observed minus predicted")
    else:
        median = float(np.median(predicted))
        ax.axline((median, median), slope=1, **_REFERENCE_STYLE)
        name = style.escape_label(held_out.fit.model_spec.response.name)
        ax.set(title="Observed against predicted", ylabel=f"Observed {name}")
    ax.set_xlabel(style.format_response_label(held_out.fit))
    ax.locator_params(axis="x", nbins=5)
