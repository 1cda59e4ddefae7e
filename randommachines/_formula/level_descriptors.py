"""Columns by which kernels tell many levels apart, so that a level can change a curve's shape.

They are the levels' means of other predictors (Mundlak's device). The response plays no part in
them, so every member sees the same value for a level, in training and in prediction.
"""

import numpy as np

from randommachines._formula.columns.values import Categorical, Numeric, Value
from randommachines._utils.arrays import Floats

_MAX_DESCRIPTORS = 2
# With fewer rows a level on average, a mean mostly repeats the row's own value.
_MIN_ROWS_PER_LEVEL = 10


def describe_levels(factor: Categorical, predictors: dict[str, Value]) -> dict[str, Floats]:
    """Return, by name, the (n_levels,) ranks in [0, 1] of the means that vary most by level."""
    counts = factor.count_levels()
    if counts.sum() < _MIN_ROWS_PER_LEVEL * np.count_nonzero(counts):
        return {}
    candidates = {}
    shares = {}
    for name, value in predictors.items():
        if isinstance(value, Numeric) and value.values.ndim == 1:
            key = f" (mean of {name})"
            candidates[key], shares[key] = _compute_level_means(factor, value.values)
    # A predictor that is constant within levels describes them already.
    names = sorted((key for key in shares if 0 < shares[key] < 1), key=lambda key: -shares[key])
    chosen = {name: candidates[name] for name in names[:_MAX_DESCRIPTORS]}
    chosen = chosen or {" (index)": np.arange(len(counts), dtype=float)}
    return {name: np.sort(means).searchsorted(means) / len(means) for name, means in chosen.items()}


def _compute_level_means(factor: Categorical, values: Floats) -> tuple[Floats, float]:
    """Return the means, and the share of the variance that they explain. Both are rounded."""
    is_complete = ~factor.is_missing() & np.isfinite(values)
    codes = factor.codes[is_complete]
    values = values[is_complete]
    if not len(values) or values.min() == values.max():
        return np.zeros(len(factor.levels)), 0.0
    values = values / np.abs(values).max()
    values = (values - values.mean()) / values.std()
    counts = np.bincount(codes, minlength=len(factor.levels))
    means = np.bincount(codes, values, len(counts)) / np.maximum(counts, 1)
    # Rounding keeps the choice and the ranks the same on any platform that loads the model.
    return means.round(9), round(float(counts @ np.square(means)) / len(values), 6)
