"""The feature transforms among which tuned kernels choose. `x` is (n_rows, n_features)."""

from dataclasses import replace

import numpy as np

from randommachines._ensemble.outliers import MAX_EXTRAPOLATION, compute_inlier_range, find_outliers
from randommachines._svm.scaling import build_standardizer, compute_moments, is_numerically_constant
from randommachines._svm.transforms import AsinhTransform, FeatureTransform, QuantileTransform
from randommachines._tuning import config
from randommachines._utils.arrays import Floats, Ints, Mask


def compute_clip_bounds(x: Floats, is_numeric: Mask) -> tuple[Floats, dict[int, Ints]]:
    """Return (2, n_features) bounds that limit an outlier's harm, and the outliers by column."""
    bounds = np.array([x.min(axis=0), x.max(axis=0)])
    by_column: dict[int, Ints] = {}
    for column in np.flatnonzero(is_numeric).tolist():
        outliers = find_outliers(x[:, column])
        if len(outliers):
            bounds[:, column] = compute_inlier_range(x[:, column], outliers)
            by_column[column] = outliers
    margin = MAX_EXTRAPOLATION * (bounds[1] - bounds[0])
    return bounds + np.array([-margin, margin]), by_column


def _compute_mean_and_sd(x: Floats) -> tuple[Floats, Floats]:
    mean, sd = compute_moments(x, np.ones(len(x), np.intp))
    return mean, np.where(is_numerically_constant(mean, sd), 0, sd)


def fit_standardizer(x: Floats, is_numeric: Mask, inner: FeatureTransform) -> FeatureTransform:
    """Return `inner`, followed by standardization."""
    scaler = build_standardizer(*_compute_mean_and_sd(inner.apply(x)), is_numeric)
    return replace(inner, center=scaler.center, multiplier=scaler.multiplier)


def fit_asinh(x: Floats, is_numeric: Mask, standard: FeatureTransform) -> FeatureTransform | None:
    """Compress the tails of skewed features. Return None if there are none."""
    points = standard.apply(x)
    skewness = np.mean(points * points * points, axis=0)
    columns = np.flatnonzero(is_numeric & (np.abs(skewness) > config.MIN_SKEWNESS))
    if not len(columns):
        return None
    # Centered at the short tail, so that a positive feature comes out much like its log.
    low, high = np.quantile(x[:, columns], [0.05, 0.95], axis=0, method="nearest")
    center = np.where(skewness[columns] > 0, low, high)
    distances = np.sort(np.abs(x[:, columns] - center), axis=0)
    n_zeros = (distances == 0).sum(axis=0)
    quartiles = distances[n_zeros + (len(x) - n_zeros) // 4, np.arange(len(columns))]
    asinh = AsinhTransform(columns, center, quartiles)
    return fit_standardizer(x, is_numeric, FeatureTransform(standard.clip_bounds, asinh))


def fit_quantiles(x: Floats, is_numeric: Mask, clip_bounds: Floats | None) -> FeatureTransform:
    """Map each number to the mean of its rank and its winsorized value, both scaled to [0, 1].

    A distance then counts the rows between two values, much as a tree's splits do.
    """
    varies = _compute_mean_and_sd(x)[1] > 0
    columns = np.flatnonzero(is_numeric & varies)
    ordered = np.sort(x.T[columns], axis=1)
    knots = ordered[:, np.linspace(0, len(x) - 1, config.N_QUANTILE_KNOTS).round().astype(np.intp)]
    ranks = np.empty(knots.shape)
    for rank, values, at in zip(ranks, ordered, knots, strict=True):
        rank[:] = values.searchsorted(at) + values.searchsorted(at, "right")
    by_rank = (ranks - ranks[:, :1]) / (ranks[:, -1:] - ranks[:, :1])
    can_trim = knots[:, [1]] < knots[:, [-2]]
    start = np.where(can_trim, knots[:, [1]], knots[:, [0]])
    end = np.where(can_trim, knots[:, [-2]], knots[:, [-1]])
    levels = (by_rank + np.clip((knots - start) / (end - start), 0, 1)) / 2

    low = np.where(is_numeric, 0, x.min(axis=0))
    high = np.where(is_numeric, 1, x.max(axis=0))
    multiplier = np.divide(1, high - low, out=np.zeros(len(low)), where=varies)
    quantile = QuantileTransform(columns, knots, levels)
    return FeatureTransform(clip_bounds, quantile=quantile, center=low, multiplier=multiplier)
