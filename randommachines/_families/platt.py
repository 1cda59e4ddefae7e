"""Platt's sigmoid for each pair of classes, as R fits it: by damped Newton steps."""

import math

import numpy as np

from randommachines._families.links import Link, LogitLink
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.compiling import compile_cached, compile_helper

_MAX_ITERATIONS = 100
_GRADIENT_TOLERANCE = 1e-5
# Where decision values barely vary this damping decides the answer, so it has R's value.
_DAMPING = 1e-3
_MIN_STEP = 1e-10


def fit_platt_sigmoids(
    decisions: Floats,
    signs: Floats,
    pair_starts: Ints,
    counts: Floats,
    class_weights: Floats,
    case_weights: Floats | float = 1.0,
) -> Link:
    """Fit a sigmoid to each pair's slice of `decisions`, where an entry stands for `counts` rows.

    `class_weights`, of shape (2, n_pairs), has each pair's first and second class.
    """
    sizes = pair_starts[1:] - pair_starts[:-1]
    positive = signs > 0
    positives = np.add.reduceat(counts * positive, pair_starts[:-1])
    negatives = np.add.reduceat(counts, pair_starts[:-1]) - positives
    # Platt's targets stop short of 0 and 1, which keeps the slope of separable classes finite.
    highest = (positives + 1) / (positives + 2)
    targets = np.where(positive, highest.repeat(sizes), (1 / (negatives + 2)).repeat(sizes))
    # Weights multiply each outcome's likelihood, which multiplies the fitted odds by their ratio.
    first, second = class_weights / class_weights.max(axis=0)
    weights = counts * case_weights
    successes = weights * second.repeat(sizes) * targets
    trials = successes + weights * first.repeat(sizes) * (1 - targets)
    slopes = np.zeros(len(sizes))
    intercepts = np.log(second * (positives + 1) / (first * (negatives + 1)))
    _minimize_loss(np.array([decisions, successes, trials]), pair_starts, slopes, intercepts)
    return LogitLink(slopes, intercepts)


@compile_helper
def _evaluate_loss(
    rows: Floats, start: int, end: int, slope: float, intercept: float
) -> tuple[float, float, float, float, float, float]:
    """Return the loss, its gradient by slope and intercept, and the Hessian's three entries."""
    loss = by_slope = by_intercept = h11 = h12 = h22 = 0.0
    for t in range(start, end):
        decision = rows[0, t]
        logit = slope * decision + intercept
        tail = math.exp(-abs(logit))
        loss += rows[2, t] * (max(logit, 0.0) + math.log(1 + tail)) - rows[1, t] * logit
        fitted = (1.0 if logit >= 0 else tail) / (1 + tail)
        error = rows[2, t] * fitted - rows[1, t]
        variance = rows[2, t] * fitted * (1 - fitted)
        by_slope += error * decision
        by_intercept += error
        h11 += variance * decision * decision
        h12 += variance * decision
        h22 += variance
    return loss, by_slope, by_intercept, h11 + _DAMPING, h12, h22 + _DAMPING


@compile_cached
def _minimize_loss(rows: Floats, starts: Ints, slopes: Floats, intercepts: Floats) -> None:
    """Update each pair's sigmoid in place. `rows` stacks decisions, successes and trials."""
    for pair in range(len(slopes)):
        start = starts[pair]
        end = starts[pair + 1]
        current = _evaluate_loss(rows, start, end, slopes[pair], intercepts[pair])
        for _ in range(_MAX_ITERATIONS):
            loss, by_slope, by_intercept, h11, h12, h22 = current
            determinant = h11 * h22 - h12 * h12
            if max(abs(by_slope), abs(by_intercept)) < _GRADIENT_TOLERANCE or determinant <= 0:
                break
            slope_change = (h12 * by_intercept - h22 * by_slope) / determinant
            intercept_change = (h12 * by_slope - h11 * by_intercept) / determinant
            descent = 1e-4 * (by_slope * slope_change + by_intercept * intercept_change)
            step = 1.0
            while step >= _MIN_STEP:
                slope = slopes[pair] + step * slope_change
                intercept = intercepts[pair] + step * intercept_change
                current = _evaluate_loss(rows, start, end, slope, intercept)
                if current[0] < loss + step * descent:
                    slopes[pair] = slope
                    intercepts[pair] = intercept
                    break
                step /= 2
            if step < _MIN_STEP:
                break
