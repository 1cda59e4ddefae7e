"""Detection of outliers that are extreme enough to dominate every scale."""

import numpy as np
lazy import scipy

from randommachines._utils.arrays import Floats, Ints

# A new value is extreme if it lies beyond the training range by this many times that range.
MAX_EXTRAPOLATION = 2.5
# An outlier is separated from all inliers by this many times their range.
_MIN_SEPARATION = 10
_MIN_VARIANCE_SHARE = 0.9
# Of the scan test for outliers that cluster in a column; and the most window edges that it tries.
_SIGNIFICANCE = 0.01
_MAX_EDGES = 200


def find_outliers(values: Floats) -> Ints:
    """Return the indices of at most 1% of `values` at each end, if they dominate the variance."""
    none = np.empty(0, np.intp)
    if len(values) < 10:
        return none
    n_trimmed = max(len(values) // 100, 1)
    low, high = np.partition(values, [n_trimmed, -1 - n_trimmed])[[n_trimmed, -1 - n_trimmed]]
    if low == high:
        return none
    with np.errstate(all="ignore"):
        while True:
            scaled = (values - low) / (high - low)
            is_inlier = np.abs(scaled - 0.5) <= _MIN_SEPARATION + 0.5
            if is_inlier.all():
                return none
            if low == values[is_inlier].min() and high == values[is_inlier].max():
                break
            low = values[is_inlier].min()
            high = values[is_inlier].max()
        if scaled[is_inlier].var() > (1 - _MIN_VARIANCE_SHARE) * scaled.var():
            return none
    return np.flatnonzero(~is_inlier)


def find_response_outliers(x: Floats, y: Floats) -> Ints:
    """Return the outliers of `y`, except those that cluster in a column of `x` beyond chance."""
    outliers = find_outliers(y)
    if len(outliers) < 2:
        return outliers
    is_explained = np.zeros(len(outliers), bool)
    for column in x.T:
        ordered = np.sort(column)
        at_outliers = np.sort(column[outliers])
        # Every window that reaches from one outlier's value to another's.
        stride = -(-len(outliers) // _MAX_EDGES)
        edges = np.unique(np.append(at_outliers[::stride], at_outliers[-1]))
        first, last = (edges[side] for side in np.triu_indices(len(edges)))
        n_rows = ordered.searchsorted(last, "right") - ordered.searchsorted(first)
        n_hits = at_outliers.searchsorted(last, "right") - at_outliers.searchsorted(first)
        p_values = scipy.special.bdtrc(
            n_hits - 2, n_rows - 1, len(outliers) / len(y)
        )  # one hit set the window
        best = p_values.argmin()
        if p_values[best] * len(outliers) * x.shape[1] < _SIGNIFICANCE:
            is_explained |= (first[best] <= column[outliers]) & (column[outliers] <= last[best])
    return outliers[~is_explained]


def compute_inlier_range(values: Floats, outliers: Ints) -> tuple[float, float]:
    inliers = np.delete(values, outliers)
    return float(inliers.min()), float(inliers.max())
