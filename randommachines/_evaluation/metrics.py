"""Performance metrics. Each has shape (n_samples,), with NaN where it is undefined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy import scipy

from randommachines._ensemble.tasks import Observed, Task, predict_classes
from randommachines._evaluation.bootstrap import BootstrapSamples
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines._utils.losses import compute_brier_losses
from randommachines._utils.runtime import limit_blas_threads

# Probabilities are clipped to [eps, 1 - eps] before a logarithm, as in scikit-learn.
_EPSILON = float(np.finfo(np.float64).eps)
_MAX_NEWTON_ITERATIONS = 50
_NEWTON_TOLERANCE = 1e-7

type Metrics = dict[str, Floats]


@dataclass(frozen=True)
class Prediction:
    # (n_rows, max(n_classes, 1)), as the ensemble returns it.
    output: Floats
    # (n_rows,), in regression: 1 inside the prediction interval, 0 outside, NaN without one.
    covered: Floats | None = None


def compute_metrics(
    task: Task, prediction: Prediction, y: Observed, samples: BootstrapSamples, threshold: float
) -> Metrics:
    with limit_blas_threads():
        if not task.n_classes:
            return _score_regression(prediction, y.astype(float), samples)
        y = y.astype(np.intp)
        output = prediction.output
        metrics = _score_labels(predict_classes(output, threshold), y, task.n_classes, samples)
        if not task.is_probabilistic:
            return metrics
        likelihoods = output[np.arange(len(y)), y]
        classes = list_positive_classes(task.n_classes)
        aucs = [_compute_auc(output[:, k], y == k, samples) for k in classes]
        return {
            "AUC": _compute_macro_average(aucs),
            "Brier score": samples.compute_means(compute_brier_losses(output, y)),
            "log loss": samples.compute_means(-np.log(np.maximum(likelihoods, _EPSILON))),
            **metrics,
            "calibration slope": _fit_calibration_slope(output, y, samples),
        }


def _score_regression(prediction: Prediction, y: Floats, samples: BootstrapSamples) -> Metrics:
    errors = prediction.output[:, 0] - y
    # On this scale, squares neither overflow nor underflow.
    scale = np.abs(errors).max(initial=0) or 1.0
    deviations = (y - y[:1]) / scale
    mse = samples.compute_means(np.square(errors / scale))
    second_moment = samples.compute_means(np.square(deviations))
    variance = second_moment - np.square(samples.compute_means(deviations))
    metrics = {
        "RMSE": scale * np.sqrt(mse),
        "MAE": samples.compute_means(np.abs(errors)),
        "R2": np.where(variance > 1e-12 * second_moment, 1 - mse / variance, np.nan),
        "bias": samples.compute_means(errors),
    }
    if prediction.covered is not None:
        n_intervals = samples.compute_sums(~np.isnan(prediction.covered))
        metrics["coverage"] = samples.compute_sums(prediction.covered == 1) / n_intervals
    return metrics


def list_positive_classes(n_classes: int) -> range:
    """Return the classes that are scored one-vs-rest: of two, only the second."""
    return range(1 if n_classes == 2 else 0, n_classes)


def _compute_macro_average(by_class: Sequence[Floats]) -> Floats:
    return np.asarray(np.nansum(by_class, axis=0) / np.sum(~np.isnan(by_class), axis=0))


def _score_labels(predicted: Ints, y: Ints, n_classes: int, samples: BootstrapSamples) -> Metrics:
    by_class: dict[str, list[Floats]] = {"sensitivity": [], "specificity": [], "precision": []}
    for k in list_positive_classes(n_classes):
        support = samples.compute_sums(y == k)
        true_positives = samples.compute_sums((y == k) & (predicted == k))
        true_negatives = samples.compute_sums((y != k) & (predicted != k))
        specificity = true_negatives / samples.compute_sums(y != k)
        precision = true_positives / samples.compute_sums(predicted == k)
        if n_classes > 2:
            # Average over the observed classes; one that is never predicted has precision 0.
            specificity = np.where(support > 0, specificity, np.nan)
            precision = np.where(support > 0, np.nan_to_num(precision), np.nan)
        by_class["sensitivity"].append(true_positives / support)
        by_class["specificity"].append(specificity)
        by_class["precision"].append(precision)
    averages = {name: _compute_macro_average(values) for name, values in by_class.items()}
    return {"accuracy": samples.compute_means(predicted == y), **averages}


def _compute_auc(scores: Floats, is_positive: Mask, samples: BootstrapSamples) -> Floats:
    """Return the normalized Mann-Whitney statistic, in which a tie counts half."""
    if is_positive.all() or not is_positive.any():
        return np.full(samples.counts.shape[1], np.nan)
    bin_ids = _bin_scores(scores, is_positive, samples.max_bins)
    positives = samples.compute_histograms(bin_ids, is_positive)
    negatives = samples.compute_histograms(bin_ids, ~is_positive)
    negatives_below = negatives.cumsum(axis=0) - negatives / 2
    n_pairs = positives.sum(axis=0) * negatives.sum(axis=0)
    return np.asarray((positives * negatives_below).sum(axis=0) / n_pairs)


def _bin_scores(scores: Floats, is_positive: Mask, max_bins: int | None) -> Ints:
    """Merge consecutive scores of one class, which preserves the AUC; then apply `max_bins`."""
    ranks = np.unique(scores, return_inverse=True)[1]
    rates = np.bincount(ranks, is_positive) / np.bincount(ranks)
    is_mixed = (rates > 0) & (rates < 1)
    bin_ids = np.cumsum(is_mixed | (np.diff(rates, prepend=rates[0]) != 0))
    if max_bins is not None and bin_ids[-1] >= max_bins:
        bin_ids = bin_ids * max_bins // (bin_ids[-1] + 1)
    return np.asarray(bin_ids[ranks])


def _fit_calibration_slope(probabilities: Floats, y: Ints, samples: BootstrapSamples) -> Floats:
    """Regress the outcome on the predicted log odds, pooling the one-vs-rest problems."""
    classes = np.array(list_positive_classes(probabilities.shape[1]))
    log_odds = scipy.special.logit(
        np.clip(probabilities[:, classes].T.ravel(), _EPSILON, 1 - _EPSILON)
    )
    is_positive = np.equal.outer(classes, y).ravel()
    if is_positive.all() or not is_positive.any():
        return np.full(samples.counts.shape[1], np.nan)
    samples = samples.tile_rows(len(classes))
    centers, bin_ids = np.unique(log_odds, return_inverse=True)
    if samples.max_bins is not None and len(centers) > samples.max_bins:
        steps = np.floor((centers - centers[0]) / np.ptp(centers) * samples.max_bins)
        bin_ids = np.unique(steps, return_inverse=True)[1][bin_ids]
        centers = np.bincount(bin_ids, log_odds) / np.bincount(bin_ids)
    positives = samples.compute_histograms(bin_ids, is_positive)
    negatives = samples.compute_histograms(bin_ids, ~is_positive)
    return _fit_logistic_slopes(centers, positives, negatives)


def _fit_logistic_slopes(centers: Floats, positives: Floats, negatives: Floats) -> Floats:
    """Run Newton's method on (n_bins, n_samples) weights. Separation gives an infinite slope."""
    x = (centers - centers.mean())[:, None]
    is_above = _find_support_max(x, negatives) <= -_find_support_max(-x, positives)
    is_below = _find_support_max(x, positives) <= -_find_support_max(-x, negatives)
    slopes = np.select([is_above & is_below, is_above, is_below], [np.nan, np.inf, -np.inf], 0.0)
    intercepts = np.zeros(len(slopes))
    powers = np.hstack([np.ones_like(x), x, x * x]).T
    totals = positives + negatives
    active = np.flatnonzero(slopes == 0)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        fitted = scipy.special.expit(intercepts[active] + slopes[active] * x)
        expected = totals[:, active] * fitted
        # The gradient and the negative Hessian; index 0 is the intercept, and 1 the slope.
        g0, g1 = powers[:2] @ (positives[:, active] - expected)
        h00, h01, h11 = powers @ (expected * (1 - fitted))
        slope_step = (h00 * g1 - h01 * g0) / (h00 * h11 - h01**2)
        intercept_step = (g0 - h01 * slope_step) / h00
        slopes[active] += slope_step
        intercepts[active] += intercept_step
        active = active[np.abs(slope_step) + np.abs(intercept_step) > _NEWTON_TOLERANCE]
        if not len(active):
            break
    slopes[active] = np.nan
    return slopes


def _find_support_max(x: Floats, weights: Floats) -> Floats:
    """Return, for each column of `weights`, the largest `x` whose weight is positive."""
    return np.asarray(np.where(weights > 0, x, -np.inf).max(axis=0))
