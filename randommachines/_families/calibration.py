"""Calibration of a tuned ensemble's held-out decision values, by one slope and intercepts.

Tuning selects what did best on held-out rows, so even on noise those values show some skill.
A final slope is therefore shrunk according to its score statistic, and is never negative.
"""

from dataclasses import replace

import numpy as np

from randommachines._families.links import Link, SoftmaxLink
from randommachines._utils.arrays import Floats, Ints

_MAX_ITERATIONS = 50
_TOLERANCE = 1e-4
_DAMPING = 1e-3
# Identifies the sum of the intercepts, which a softmax leaves free.
_RIDGE = 1e-6
# The squared z-score that tuning reaches on noise.
_NULL_STATISTIC = 2.0


def fit_softmax(
    decisions: Floats, one_hot: Floats, weights: Floats, slope: float | None = None
) -> Link:
    """Fit a shared slope, unless given, and an intercept for each class, by Newton's method.

    `decisions` has shape (n_rows, n_outputs), and `one_hot` (n_rows, n_classes).
    """
    n_classes = one_hot.shape[1]
    signs = np.array([-0.5, 0.5]) if n_classes == 2 else np.ones(n_classes)
    scores = decisions * signs
    weights = weights / weights.mean()
    # Label smoothing by a tenth of a row of each class keeps a separable fit finite.
    smoothing = 0.1 / (one_hot @ one_hot.sum(axis=0) + n_classes)[:, None]
    targets = (one_hot * (1 - smoothing) + smoothing / n_classes) * weights[:, None]

    def evaluate_loss(parameters: Floats) -> tuple[float, Floats]:
        fitted = SoftmaxLink(parameters[0], parameters[1:]).predict(scores)
        loss = -np.vdot(targets, np.log(np.maximum(fitted, 1e-300)))
        return float(loss + _RIDGE * parameters[1:] @ parameters[1:] / 2), fitted

    parameters = np.append(slope or 0.0, np.log(targets.sum(axis=0) / len(targets)))
    free = slice(0 if slope is None else 1, None)
    loss, fitted = evaluate_loss(parameters)
    for _ in range(_MAX_ITERATIONS):
        weighted = weights[:, None] * fitted
        errors = weighted - targets
        gradient = np.append(np.vdot(errors, scores), errors.sum(axis=0) + _RIDGE * parameters[1:])
        centered = scores - np.vecdot(fitted, scores)[:, None]
        hessian = np.empty((n_classes + 1, n_classes + 1))
        hessian[0, 0] = np.vdot(weighted, centered * centered) + _DAMPING
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centered).sum(axis=0)
        hessian[1:, 1:] = np.diag(weighted.sum(axis=0) + _RIDGE) - weighted.T @ fitted
        step = np.zeros(n_classes + 1)
        step[free] = np.linalg.solve(hessian[free, free], gradient[free])
        if gradient @ step <= _TOLERANCE:
            break
        new_loss, fitted = evaluate_loss(parameters - step)
        while new_loss > loss and gradient @ step > _TOLERANCE:
            step /= 2
            new_loss, fitted = evaluate_loss(parameters - step)
        parameters -= step
        loss = new_loss
    if parameters[0] < 0:
        return fit_softmax(decisions, one_hot, weights, slope=0.0)
    return SoftmaxLink(parameters[0] * signs, parameters[1:])


def fit_shrunk_softmax(decisions: Floats, one_hot: Floats, weights: Floats, groups: Ints) -> Link:
    link = fit_softmax(decisions, one_hot, weights)
    if not np.any(link.slopes):
        return link
    fitted = link.predict(decisions)
    score, variance = _compute_score(decisions * link.slopes, one_hot, fitted, weights, groups)
    slope = _get_slope(link) * _compute_shrinkage(score, variance, _NULL_STATISTIC)
    return fit_softmax(decisions, one_hot, weights, slope)


def _get_slope(link: Link) -> float:
    """Return the shared slope, of which two classes have half each."""
    slopes = np.asarray(link.slopes)
    return float(slopes[1] - slopes[0] if len(slopes) == 2 else slopes[0])


def fit_shrunk_slope(decisions: Floats, targets: Floats, weights: Floats, groups: Ints) -> float:
    """Return the least-squares slope, shrunk towards 1 and then 0. Arrays have shape (n_rows,)."""
    centered = decisions - np.average(decisions, weights=weights)
    sum_squares = float(weights @ np.square(centered))
    if not sum_squares > 0:
        return 0.0
    estimate = float(weights @ (centered * targets)) / sum_squares
    fitted = np.average(targets, weights=weights) + estimate * centered
    columns = decisions[:, None], targets[:, None], fitted[:, None]
    score, variance = _compute_score(*columns, weights, groups)
    # SVMs are trained for a slope of 1, so it takes evidence to move it from there too.
    slope = 1 + (estimate - 1) * _compute_shrinkage(abs(score - sum_squares), variance, 1.0)
    return slope * _compute_shrinkage(score, variance, _NULL_STATISTIC)


def match_mean(link: Link, decisions: Floats, observed: Floats | Ints, weights: Floats) -> Link:
    """Shift the intercept until the mean prediction equals that of `observed`."""
    for _ in range(_MAX_ITERATIONS):  # bounds absorb part of a shift
        shift = float(np.average(observed - link.predict(decisions)[:, 0], weights=weights))
        link = replace(link, intercepts=link.intercepts + shift)
        if abs(shift) <= _TOLERANCE * np.ptp(observed) / 100:
            break
    return link


def _compute_score(
    decisions: Floats, targets: Floats, fitted: Floats, weights: Floats, groups: Ints
) -> tuple[float, float]:
    """Return the score for a slope of 0, and its cluster-robust variance."""
    centered = weights[:, None] * (decisions - np.average(decisions, axis=0, weights=weights))
    groups = np.unique(groups, return_inverse=True)[1]
    by_group = np.bincount(groups, np.vecdot(centered, targets - fitted))
    # The fit took two degrees of freedom, and Student's t is wider by about two more.
    variance = np.square(by_group).sum() * len(by_group) / max(len(by_group) - 4, 1)
    return float(np.vdot(centered, targets)), float(variance)


def _compute_shrinkage(score: float, variance: float, null_statistic: float) -> float:
    """Return the positive-part James-Stein shrinkage factor."""
    return max(1 - null_statistic * variance / score**2, 0.0) if score > 0 else 0.0
