"""Automatic relevance determination (ARD): a scale for each feature.

Cross-validating every scale is too costly, so they maximize the marginal likelihood of a Gaussian
process on a few blocks of rows. A prior shrinks them together, so that weak evidence leaves them
equal. The Manhattan kernel is its own covariance, and the Matern-3/2 serves the other kernels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy import scipy

from randommachines._ensemble.ensemble import KernelScore
from randommachines._svm import loops
from randommachines._svm.jobs import TrainingData
from randommachines._svm.kernels import Kernel
from randommachines._svm.packing import PackedPoints
from randommachines._svm.solvers import blas
from randommachines._svm.transforms import FeatureTransform
from randommachines._tuning import config
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.runtime import raise_if_cancelled

# Added to the objective, which makes the optimizer's relative tolerance an absolute one.
_OBJECTIVE_SHIFT = 1e6
_MIN_VARIANCE = 1e-30


@dataclass(frozen=True)
class ARDResult:
    unscaled: FeatureTransform
    # (n_features,). None if the caller fixed the kernel's width, whose meaning they would change.
    scales: Floats | None
    # `unscaled`, followed by `scales`.
    transform: FeatureTransform
    # The log Bayes factor against pure noise.
    evidence: float = 0.0
    # The process's inverse length scale, and its noise variance over its signal variance.
    gamma: float = 1.0
    noise: float = 0.5

    def annotate_score(self, score: KernelScore) -> KernelScore:
        """Return `score` with the description of this transform that users see."""
        asinh = self.transform.asinh
        return replace(
            score,
            feature_scales=self.scales,
            uses_quantiles=self.transform.quantile is not None,
            asinh_features=asinh.feature_indices if asinh else None,
        )


@dataclass(frozen=True)
class Block:
    indices: Ints
    # Each of shape (len(indices), n_outputs). Any multiple of `trend` is a fixed effect.
    targets: Floats
    trend: Floats | None = None


def fit_ard(
    data: TrainingData, initial: ARDResult, blocks: Sequence[Block], column_groups: Ints
) -> ARDResult:
    """Fit a scale for each group of columns, normalized to preserve the typical distance."""
    unscaled = initial.unscaled
    manhattan = unscaled.quantile is not None
    metric = "manhattan" if manhattan else "euclidean"
    power = 1 if manhattan else 2
    centered = []
    for block in blocks:
        if np.ptp(block.targets, axis=0).any():
            points = unscaled.apply(data.x[block.indices])
            has_trend = block.trend is not None and np.ptp(block.trend, axis=0).any()
            trend = _normalize(block.trend) if block.trend is not None and has_trend else None
            centered.append((points - points.mean(axis=0), _normalize(block.targets), trend))
    moments = np.zeros(len(column_groups))
    for points, _, _ in centered:
        moments += (np.abs(points) ** power).mean(axis=0) / len(centered)
    if not moments.any():
        return ARDResult(unscaled, np.ones(len(column_groups)), unscaled, noise=1.0)
    distance = (2 * moments.sum()) ** (1 / power)
    varies = moments > 0
    problems = [
        ((points[:, varies] / distance).astype(np.float32), targets, trend)
        for points, targets, trend in centered
    ]
    prior_variance = config.ARD_PRIOR_SD[metric][bool(data.n_classes)] ** 2
    n_groups = int(column_groups.max()) + 1

    def evaluate_objective(parameters: Floats) -> tuple[float, Floats]:
        """Take the logs of the noise, of a common scale, and of each group's scale."""
        logs = parameters[2:]
        scales = np.exp(parameters[1] + logs[column_groups[varies]]).astype(np.float32)
        noise = float(np.exp(parameters[0]))
        terms = [
            compute_negative_log_likelihood(x * scales, y, noise, manhattan=manhattan, trend=trend)
            for x, y, trend in problems
        ]
        value, by_noise, by_scale = map(sum, zip(*terms, strict=True))
        by_group = np.bincount(column_groups[varies], by_scale, n_groups)
        gradient = np.concatenate([[by_noise, by_group.sum()], by_group + logs / prior_variance])
        return _OBJECTIVE_SHIFT + value + float(logs @ logs) / prior_variance / 2, gradient

    start = np.concatenate([config.ARD_START[metric], np.zeros(n_groups)])
    if initial.scales is not None:
        start[2:][column_groups] = np.log(initial.scales)
        start[2:] -= start[2:].mean()
        start[:2] = np.log(initial.noise), config.LOCAL_ARD_START
    # With every side bounded, L-BFGS-B's first step would be the whole gradient.
    bounds = [*config.ARD_BOUNDS, *[config.ARD_SCALE_BOUNDS] * n_groups]
    tolerance = config.ARD_TOLERANCE / _OBJECTIVE_SHIFT
    options = {"maxfun": config.ARD_MAX_EVALUATIONS[metric], "ftol": tolerance}
    best = scipy.optimize.minimize(
        evaluate_objective, start, (), "L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    null_loss = sum(_compute_null_loss(targets, trend) for _, targets, trend in centered)
    scales = np.exp(best.x[2:])[column_groups]
    norm = float(moments @ scales**power / moments.sum()) ** (1 / power)
    scales /= norm
    return ARDResult(
        unscaled=unscaled,
        scales=scales,
        transform=replace(unscaled, multiplier=unscaled.multiplier * scales),
        evidence=null_loss - (float(best.fun) - _OBJECTIVE_SHIFT),
        gamma=float(np.exp(best.x[1]) * norm / distance),
        noise=float(np.exp(best.x[0])),
    )


def _normalize(values: Floats) -> Floats:
    """Center the columns, and scale all of them into [-1, 1]."""
    centered = values - values.mean(axis=0)
    return np.asarray(centered / np.abs(centered).max(), np.float32)


def _compute_null_loss(targets: Floats, trend: Floats | None) -> float:
    """Return the negative log likelihood of pure noise."""
    if trend is not None:
        targets = targets - trend * (np.vdot(trend, targets) / np.vdot(trend, trend))
    variance = max(float(np.square(targets).sum()) / len(targets), _MIN_VARIANCE)
    return len(targets) * float(np.log(variance)) / 2


def compute_negative_log_likelihood(
    points: Floats, targets: Floats, noise: float, *, manhattan: bool, trend: Floats | None = None
) -> tuple[float, float, Floats]:
    """Return its value, and its derivatives by the log noise and by each feature's log scale."""
    raise_if_cancelled()
    n_rows = len(targets)
    packed = PackedPoints(Kernel("manhattan" if manhattan else "laplace"), points)
    padded = packed.compute_kernel_values(packed.points[: n_rows + -n_rows % loops.BUNDLE_SIZE])
    decay = padded[:n_rows, :n_rows]
    covariance = decay.copy() if manhattan else decay * (1 - np.log(np.maximum(decay, 1e-30)))
    covariance.reshape(-1)[:: n_rows + 1] += noise
    inverse, log_determinant = blas.invert_positive_definite(covariance)
    if trend is not None:  # by generalized least squares
        weighted = inverse @ trend
        targets = targets - trend * (np.vdot(weighted, targets) / np.vdot(weighted, trend))
    weights = inverse @ targets
    # The signal variance, which the outputs share, is profiled out.
    variance = max(float(np.vdot(weights, targets)) / n_rows, _MIN_VARIANCE)
    inverse -= np.dot(weights, weights.T / variance)
    by_noise = noise * float(inverse.trace()) / 2
    decay *= inverse
    if manhattan:
        padded[:, n_rows:] = 0
        padded[n_rows:] = 0
        sums = np.zeros(packed.points.shape[1])
        buffer = np.empty(loops.TILE_SIZE, np.float32)
        loops.sum_absolute_differences(padded, packed.points, packed.tiles, sums, buffer)
        by_scale = -sums[: points.shape[1]] / 2
    else:
        x = points.astype(np.float32)
        by_scale = ((decay @ x) * x).sum(axis=0) - decay.sum(axis=1) @ np.square(x)
    return float(log_determinant + n_rows * np.log(variance)) / 2, by_noise, by_scale
