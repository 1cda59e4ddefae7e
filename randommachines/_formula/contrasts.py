"""Orthonormal polynomial contrasts for ordered factors, as R's `contr.poly` computes them."""

import numpy as np
lazy import formulaic
lazy import scipy

from randommachines._utils.arrays import Floats

# Up to this many levels, R's contrasts are the orthogonal polynomials, to 1e-9.
MAX_EXACT_LEVELS = 22
# Up to this many, they are reproducible to 1e-6. Beyond it, rounding errors decide their signs.
MAX_REPRODUCIBLE_LEVELS = 38
# The default `tol` of R's `qr`.
_RANK_TOLERANCE = 1e-7


def compute_polynomial_contrasts(n_levels: int, *, legacy: bool = False) -> Floats:
    """Return shape (n_levels, n_levels - 1). `legacy` selects the coding of file formats 1 to 3."""
    if legacy or n_levels <= MAX_EXACT_LEVELS:  # a three-term recurrence, unstable for many levels
        return np.array(formulaic.transforms.poly(np.arange(n_levels), degree=n_levels - 1))
    if n_levels <= MAX_REPRODUCIBLE_LEVELS:
        return _orthonormalize_powers(n_levels)[:, 1:]
    return _compute_gram_polynomials(n_levels)[:, 1:]


def _orthonormalize_powers(n_levels: int) -> Floats:
    """Return Q of a rank-revealing Householder QR of the centered Vandermonde matrix.

    As in R, numerically dependent columns are pivoted to the end and contribute no reflector,
    so the last columns of Q are orthonormal, but are not the polynomials of their degree.
    """
    powers = np.vander(np.arange(n_levels) - (n_levels - 1) / 2, increasing=True)
    powers /= np.linalg.norm(powers, axis=0)
    independent: list[int] = []
    dependent: list[int] = []
    for degree in range(n_levels):
        residual = np.linalg.qr(powers[:, [*independent, degree]], mode="r")[-1, -1]
        (dependent if abs(residual) < _RANK_TOLERANCE else independent).append(degree)
    (reflectors, scales), r = scipy.linalg.qr(powers[:, independent + dependent], mode="raw")
    scales[len(independent) :] = 0
    q, _, _ = scipy.linalg.lapack.dorgqr(reflectors, scales)
    return np.asarray(q * np.sign(np.diag(r)))


def _compute_gram_polynomials(n_levels: int) -> Floats:
    """Evaluate the discrete Chebyshev polynomials as eigenvectors of their Jacobi matrix."""
    degrees = np.arange(1, n_levels)
    off_diagonal = degrees / 2 * np.sqrt((n_levels**2 - degrees**2) / (4 * degrees**2 - 1))
    _, eigenvectors = np.linalg.eigh(np.diag(off_diagonal, k=-1))
    return np.asarray(eigenvectors * np.sign(eigenvectors[0])).T
