"""Models of how the scale of the residuals varies: with the features, and with the horizon."""

import numpy as np

from randommachines._resampling.splitters import GroupedKFold, select_training_side
from randommachines._resampling.structure import SampleStructure
from randommachines._utils.arrays import Floats, Ints

_N_FOLDS = 5
_MAX_ITERATIONS = 80
_LEARNING_RATE = 0.3
_QUANTILE_LEVELS = np.linspace(0, 1, 17)
_N_BASIS_FUNCTIONS = 4
# The scale most often follows the prediction, so that feature wins near ties.
_PREDICTION_PRIORITY = 1.3
# A residual counts as at most this many times its expected scale.
_MAX_RATIO = 6.0
# By how many times the variance may grow between a horizon of 0 and the mean horizon.
_GROWTH_RATES = np.append(0, np.geomspace(0.1, 100, 16))
# Of the likelihood-ratio statistic at 5%, for a parameter on its boundary.
_CRITICAL_VALUE = 2.71


class ResidualScaleModel:
    """An additive model of the log scale, fitted by componentwise boosting.

    Cross-validation stops the boosting, so homoscedastic residuals give a constant.
    """

    def __init__(self, features: Floats, magnitudes: Floats, group_ids: Ints) -> None:
        """Fit (n_rows,) absolute residuals. The first column of `features` is the prediction."""
        self._knots = np.quantile(features, _QUANTILE_LEVELS, axis=0).T
        basis = self._expand_basis(features, np.arange(features.shape[1]))
        center = basis.mean(axis=0)
        sd = basis.std(axis=0)
        sd = np.where(sd > 1e-9, sd, np.inf)
        typical = np.minimum(magnitudes, _MAX_RATIO * np.quantile(magnitudes, 0.75)).mean() or 1
        fold_ids = GroupedKFold(_N_FOLDS).assign_folds(np.arange(len(group_ids)), group_ids)
        slopes, self.out_of_fold = _boost((basis - center) / sd, magnitudes / typical, fold_ids)

        slopes = slopes / sd
        by_feature = slopes.reshape(-1, _N_BASIS_FUNCTIONS)
        self._selected = np.flatnonzero(by_feature.any(axis=1))
        self._slopes = by_feature[self._selected].ravel()
        self._intercept = -slopes @ center

    def predict(self, features: Floats) -> Floats:
        """Return each row's scale, relative to that of a typical row."""
        basis = self._expand_basis(features, self._selected)
        return np.asarray(np.exp(basis @ self._slopes + self._intercept))

    def _expand_basis(self, features: Floats, columns: Ints) -> Floats:
        ranks = np.empty((len(features), len(columns)))
        for index, column in enumerate(columns):
            ranks[:, index] = np.interp(features[:, column], self._knots[column], _QUANTILE_LEVELS)
        basis = ranks, np.abs(ranks - 0.5), np.maximum(ranks, 0.75), np.minimum(ranks, 0.25)
        return np.stack(basis, axis=-1).reshape(len(ranks), _N_BASIS_FUNCTIONS * len(columns))


def _boost(basis: Floats, magnitudes: Floats, fold_ids: Ints) -> tuple[Floats, Floats]:
    """Return the slopes at the best iteration, and each row's out-of-fold scale."""
    rows = np.arange(len(magnitudes))
    priorities = np.where(np.arange(basis.shape[1]) < _N_BASIS_FUNCTIONS, _PREDICTION_PRIORITY, 1)
    # One model for each fold, and a last one on all rows.
    in_train = fold_ids != np.arange(_N_FOLDS + 1)[:, None]
    weights = in_train / np.maximum(in_train.sum(axis=1, keepdims=True), 1)
    log_scales = np.zeros(in_train.shape)
    slopes = np.zeros(basis.shape[1])
    best_loss = np.inf
    for _ in range(_MAX_ITERATIONS):
        ratios = np.minimum(magnitudes * np.exp(-log_scales), _MAX_RATIO)
        held_out = log_scales[fold_ids, rows]
        # Laplace's negative log likelihood, which grows only logarithmically past the cap.
        excess = _MAX_RATIO * np.log(np.maximum(magnitudes * np.exp(-held_out) / _MAX_RATIO, 1))
        loss = np.sum(held_out + ratios[fold_ids, rows] + excess)
        if loss < best_loss - 0.1:
            best_loss = loss
            best = slopes.copy(), np.exp(held_out)
        gradients = (weights * (ratios - np.vecdot(weights, ratios)[:, None])) @ basis
        chosen = np.abs(gradients * priorities).argmax(axis=1)
        steps = _LEARNING_RATE * gradients[np.arange(len(chosen)), chosen]
        log_scales += steps[:, None] * basis[:, chosen].T
        slopes[chosen[-1]] += steps[-1]
    return best


class HorizonScaleModel:
    """A variance that is linear in the horizon: the distance from the training times.

    That is exact for a random walk. The variance is constant unless a likelihood-ratio test
    rejects that, and is not extrapolated below the shortest horizon that has residuals.
    """

    def __init__(self, structure: SampleStructure, indices: Ints, residuals: Floats) -> None:
        """Fit the `residuals` of the training rows at `indices`."""
        assert structure.times is not None
        horizons = compute_held_out_horizons(structure, indices)
        self._mean_horizon = horizons.mean() or 1.0
        variances = 1 + np.outer(_GROWTH_RATES, horizons / self._mean_horizon)
        # Laplace's negative log likelihood for each row, with the overall scale profiled out.
        scales = (np.abs(residuals) / np.sqrt(variances)).mean(axis=1)
        losses = np.log(np.maximum(scales, 1e-300)) + np.log(variances).mean(axis=1) / 2
        # With a few dates all horizons are equal, and the rates tie.
        is_significant = 2 * len(indices) * (losses[0] - losses.min()) > _CRITICAL_VALUE
        best = losses.argmin() if is_significant else 0
        self._min_horizon = horizons.min()
        self._growth_rate = _GROWTH_RATES[best]
        self._time_range = np.array([np.nanmin(structure.times), np.nanmax(structure.times)])
        self.fitted: Floats = np.sqrt(variances[best])

    def predict(self, times: Floats) -> Floats:
        """Return the factor that multiplies each new row's scale."""
        horizons = np.maximum(_compute_horizons(times, self._time_range), self._min_horizon)
        return np.asarray(np.sqrt(1 + self._growth_rate * horizons / self._mean_horizon))


def compute_held_out_horizons(structure: SampleStructure, indices: Ints) -> Floats:
    """Return the horizon at which the validation ensemble predicts each row in `indices`."""
    times, blocks = structure.times, structure.time_blocks
    assert times is not None
    assert blocks is not None
    horizons = np.empty(len(indices))
    for block in np.unique(blocks[indices]):
        in_block = blocks[indices] == block
        training_times = times[select_training_side(blocks, block)]
        horizons[in_block] = _compute_horizons(times[indices[in_block]], training_times)
    return horizons


def _compute_horizons(times: Floats, training_times: Floats) -> Floats:
    """Return each time's distance from the range of `training_times`; 0 if it is missing."""
    distances = np.maximum(np.nanmin(training_times) - times, times - np.nanmax(training_times))
    return np.asarray(np.fmax(distances, 0))
