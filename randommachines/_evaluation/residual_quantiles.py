"""Conformal quantiles of weighted, grouped residuals."""

import numpy as np

from randommachines._utils.arrays import Floats, Ints

# The exponential tail beyond the most extreme residual is fitted to this fraction of them.
_TAIL_FRACTION = 0.25


class ResidualQuantiles:
    """Of n independent, equally weighted residuals, the k-th is the quantile k / (n + 1)."""

    def __init__(self, residuals: Floats, weights: Floats, group_ids: Ints) -> None:
        order = np.argsort(residuals)
        self._residuals = residuals[order]
        shares = weights[order] / weights.sum()
        # A new residual has the weight of one independent residual among these.
        new_share = 1 / _estimate_effective_size(residuals, weights, group_ids)
        self._levels = (np.cumsum(shares) - shares / 2 + new_share / 2) / (1 + new_share)

    def predict(self, levels: Floats) -> Floats:
        known = self._levels
        low, high = np.interp([_TAIL_FRACTION, 1 - _TAIL_FRACTION], known, self._residuals)
        lower_scale = np.mean(low - self._residuals[self._residuals <= low])
        upper_scale = np.mean(self._residuals[self._residuals >= high] - high)
        quantiles = np.interp(levels, known, self._residuals)
        quantiles -= lower_scale * np.log(np.maximum(known[0] / levels, 1))
        quantiles += upper_scale * np.log(np.maximum((1 - known[-1]) / (1 - levels), 1))
        return np.asarray(quantiles)


def _estimate_effective_size(residuals: Floats, weights: Floats, group_ids: Ints) -> float:
    """Return Kish's effective sample size, divided by the design effect of the groups."""
    _, group_ids = np.unique(group_ids, return_inverse=True)
    deviations = weights * (residuals - np.average(residuals, weights=weights))
    independent = np.square(deviations).sum()
    clustered = np.square(np.bincount(group_ids, deviations)).sum()
    size = weights.sum() ** 2 / np.square(weights).sum()
    return float(size * independent / clustered if clustered > independent else size)
