"""Array type aliases and row index utilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]


def make_batches(n_rows: int, batch_size: int) -> list[slice]:
    """Return consecutive slices that cover `n_rows`, each of at most `batch_size` rows."""
    batch_size = max(1, batch_size)
    return [slice(start, min(start + batch_size, n_rows)) for start in range(0, n_rows, batch_size)]


def subsample_indices(n_rows: int, max_rows: int) -> Ints:
    """Return up to `max_rows` sorted indices, drawn by a private generator with a fixed seed."""
    generator = np.random.default_rng(seed=0)
    return np.sort(generator.choice(n_rows, size=min(n_rows, max_rows), replace=False))


def select_weights(weights: Floats | None, indices: Ints) -> Floats:
    """Return the case weights of the rows in `indices`, which are 1 if `weights` is None."""
    return np.ones(len(indices)) if weights is None else weights[indices]
