"""Loss functions on numpy arrays."""

import numpy as np
lazy import scipy

from randommachines._utils.arrays import Floats, Ints


def compute_rms(errors: Floats) -> float:
    """Return the root mean square, by BLAS's norm, which neither overflows nor underflows."""
    return float(scipy.linalg.norm(errors, check_finite=False) / np.sqrt(len(errors)))


def compute_brier_losses(probabilities: Floats, outcomes: Ints) -> Floats:
    """Return half the squared distance from (n_rows, n_classes) to the one-hot `outcomes`."""
    one_hot = outcomes[:, None] == np.arange(probabilities.shape[1])
    errors = probabilities - one_hot
    return np.asarray(np.einsum("ij,ij->i", errors, errors) / 2)
