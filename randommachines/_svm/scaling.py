"""Standardization by the mean and standard deviation of one SVM's sample."""

import numpy as np

from randommachines._families.links import IdentityLink, Link
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats, Ints, Mask


def compute_moments(x: Floats, counts: Floats | Ints) -> tuple[Floats, Floats]:
    """Return the columns' weighted means and sds (ddof=1). A constant column's sd is exactly 0."""
    total = counts.sum()
    weights = counts / total
    # Shifting by one row avoids cancellation between a large offset and a small spread.
    deviations = x - x[0]
    scale = np.abs(deviations).max(axis=0)
    varies = scale > 4 * np.finfo(float).eps * np.abs(x[0])
    scale = np.where(varies, scale, 1.0)
    deviations /= scale  # so that squares neither overflow nor underflow
    shift = weights @ deviations
    deviations -= shift
    variance = weights @ np.square(deviations, out=deviations) * (total / max(total - 1, 1))
    return x[0] + shift * scale, np.sqrt(variance) * scale * varies


def is_numerically_constant(mean: Floats, sd: Floats) -> Mask:
    """Return whether each column's `sd` is only rounding error, as in (a + 0.35) - a.

    That result keeps the rounding error of `a`, which can far exceed its own. Timestamps and
    serial numbers have as small a relative sd, but never so small an absolute one.
    """
    magnitude = np.abs(mean)
    return np.asarray((sd <= 1e-14 * magnitude) | ((sd <= 1e-7 * magnitude) & (sd < 1e-6)))


def build_standardizer(mean: Floats, sd: Floats, scale_mask: Mask) -> FeatureTransform:
    """Standardize the columns in `scale_mask`, mapping any of them with an `sd` of 0 to 0."""
    inverse_sd = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    center = np.where(scale_mask, mean, 0.0)
    return FeatureTransform(center=center, multiplier=np.where(scale_mask, inverse_sd, 1.0))


def build_response_link(y: Floats | Ints, counts: Floats | Ints) -> Link:
    """Return the link from a standardized response to the units of `y`."""
    mean, sd = compute_moments(y[:, None].astype(float), counts)
    return IdentityLink(np.where(sd > 0, sd, 1.0), mean)
