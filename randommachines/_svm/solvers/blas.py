"""Cholesky routines of scipy's LAPACK, called through ctypes so that they release the GIL.

A `matrix` is symmetric, C-contiguous, and float32 or float64. Its upper triangle is overwritten.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
lazy import numba

from randommachines._utils.arrays import Floats
from randommachines._utils.runtime import raise_if_cancelled
from randommachines.errors import ConvergenceError

_MIN_JITTER = 1e-6


def find_address(library: str, name: str) -> int:
    """Return the address of a routine in `library`, which is "blas" or "lapack"."""
    return int(numba.extending.get_cython_function_address(f"scipy.linalg.cython_{library}", name))


@cache
def _load_routine(name: str) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(find_address("lapack", name))


def _call_lapack(name: str, matrix: Floats) -> int:
    """Run "potrf" or "potri", and return LAPACK's `info`, which is 0 on success."""
    routine = _load_routine(("s" if matrix.dtype == np.float32 else "d") + name)
    size = ctypes.byref(ctypes.c_int(len(matrix)))
    info = ctypes.c_int()
    routine(b"L", size, matrix.ctypes.data, size, ctypes.byref(info))
    return info.value


def factorize_cholesky(matrix: Floats) -> bool:
    """Overwrite `matrix` with its Cholesky factor, and return whether that succeeded."""
    # OpenBLAS reports success for a NaN pivot.
    return _call_lapack("potrf", matrix) == 0 and bool(np.isfinite(matrix.diagonal()).all())


def factorize_with_jitter(matrix: Floats, jitter: float = 0.0) -> Floats:
    """Factorize `matrix` with its diagonal times 1 + `jitter`, increasing `jitter` on failure."""
    diagonal = matrix.diagonal().copy()
    while True:
        raise_if_cancelled()
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        if factorize_cholesky(matrix):
            return matrix
        if jitter > 1:
            raise ConvergenceError(
                f"A kernel matrix of shape {matrix.shape} is not positive definite, even with a "
                f"relative diagonal jitter of {jitter:.3g}. Transform columns with extreme values, "
                "use a non-negative `offset`, or fit with tune=False."
            )
        # LAPACK leaves the lower triangle intact.
        np.copyto(matrix, matrix.T, where=~np.tri(len(matrix), dtype=bool))
        jitter = max(10 * jitter, _MIN_JITTER)


def invert_positive_definite(matrix: Floats) -> tuple[Floats, float]:
    """Return the inverse and the log-determinant, with diagonal jitter if `matrix` needs it."""
    factorize_with_jitter(matrix)
    log_determinant = 2 * float(np.log(matrix.diagonal(), dtype=float).sum())
    if info := _call_lapack("potri", matrix):
        raise ConvergenceError(f"LAPACK's potri returned info={info} for shape {matrix.shape}.")
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix), log_determinant
