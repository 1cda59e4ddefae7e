"""R's random number functions, so that a translated script reproduces its draws."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from randommachines._utils.checks import check_bool, check_integer, check_number, reject_argument
from randommachines._utils.rstream import acquire_stream, seed_global_stream
from randommachines.errors import ArgumentError, ArgumentTypeError


def set_seed(seed: int | None) -> None:
    """Seed the package's global random stream as R's `set.seed(seed)` does.

    Fits, simulators, `sample`, `runif` and `rnorm` then draw from it in R's order.
    numpy's and Python's generators are not affected.

    Parameters
    ----------
    seed : int or None
        A 32-bit integer. `None` restores unseeded draws.

    Examples
    --------
    >>> set_seed(42)
    >>> runif(2).round(6).tolist()
    [0.914806, 0.937075]
    """
    seed_global_stream(seed)


def sample(
    x: Sequence[Any] | ArrayLike,
    size: float | None = None,
    replace: bool = False,
    prob: ArrayLike | None = None,
) -> NDArray[Any]:
    """Draw elements of `x` as R's `sample` does.

    Parameters
    ----------
    x : sequence
        The population. `sample(range(n), k)` is R's `sample(n, k) - 1`.
    size : number, optional
        Number of draws; `len(x)` by default. A fraction is truncated, as in R.
    replace : bool
        Whether to sample with replacement.
    prob : sequence of numbers, optional
        A weight for each element.

    Returns
    -------
    numpy.ndarray
        The elements drawn.

    Examples
    --------
    >>> set_seed(1)
    >>> sample(range(10), 4).tolist()
    [8, 3, 6, 0]
    """
    if isinstance(x, Real):
        hint = f"R's sample({x}, k) is sample(range({x}), k) + 1; omit the + 1 for .iloc indices."
        raise ArgumentTypeError(f"`x` must be a sequence. {hint}")
    if not isinstance(x, range) and np.ndim(np.asarray(x, dtype=object)) != 1:
        reject_argument("x", x, "a one-dimensional sequence", wrong_type=True)
    items = x if isinstance(x, range) else pd.Series(x).to_numpy()
    size = len(items) if size is None else int(check_number("size", size, 0, maximum=2**31 - 1))
    replace = check_bool("replace", replace)
    weights = None if prob is None else _check_weights(prob, len(items))
    n_available = len(items) if weights is None else np.count_nonzero(weights)
    if size > n_available and not (replace and n_available > 0):
        advice = "Reduce it, or pass replace=True."
        raise ArgumentError(f"`size` is {size}, but {n_available} elements can be drawn. {advice}")
    with acquire_stream(seed=None) as stream:
        if weights is not None:
            indices = stream.sample_weighted(weights, size, replace=replace)
        elif replace:
            indices = stream.sample_with_replacement(len(items), size)
        else:
            indices = stream.sample_without_replacement(len(items), size)
    # A range may be too long to convert to an array.
    return items.start + items.step * indices if isinstance(items, range) else items[indices]


def _check_weights(prob: ArrayLike, length: int) -> NDArray[np.float64]:
    weights = np.asarray(prob)
    is_vector = weights.dtype.kind in "biuf" and weights.shape == (length,)
    if not (is_vector and np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        reject_argument("prob", prob, f"{length} finite weights >= 0, not all zero")
    return weights.astype(np.float64)


def runif(n: int, min: float = 0, max: float = 1) -> NDArray[np.floating[Any]]:
    """Draw `n` uniform numbers between `min` and `max`, as R's `runif` does.

    Examples
    --------
    >>> set_seed(1)
    >>> runif(1, max=10).round(4).tolist()
    [2.6551]
    """
    count = check_integer("n", n, minimum=0)
    low = check_number("min", min)
    high = check_number("max", max, minimum=low)
    if high == low:
        return np.full(count, low)  # R consumes no random numbers in this case
    with acquire_stream(seed=None) as stream:
        return low + (high - low) * stream.draw_uniform(count)


def rnorm(n: int, mean: float = 0, sd: float = 1) -> NDArray[np.floating[Any]]:
    """Draw `n` normal numbers, as R's `rnorm` does.

    Examples
    --------
    >>> set_seed(1)
    >>> rnorm(2).round(4).tolist()
    [-0.6265, 0.1836]
    """
    count = check_integer("n", n, minimum=0)
    mean = check_number("mean", mean)
    sd = check_number("sd", sd, minimum=0)
    with acquire_stream(seed=None) as stream:
        return stream.draw_normal(count, mean, sd)
