"""Class probabilities and votes from the decision values of one-vs-one classifiers."""

from functools import cache

import numpy as np

from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.compiling import compile_cached

_MAX_LOG_ODDS = np.log(1e7 - 1)


@cache
def list_class_pairs(n_classes: int) -> tuple[Ints, Ints]:
    """Return the first and the second class of each pair, each of shape (n_pairs,)."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def _count_classes(n_pairs: int) -> int:
    """Invert n_pairs = K (K - 1) / 2."""
    return int((2 * n_pairs) ** 0.5) + 1


def couple_probabilities(log_odds: Floats) -> Floats:
    """Map (n_rows, n_pairs) log odds of each pair's second class to (n_rows, n_classes).

    This is the second method of Wu, Lin and Weng (2004).
    """
    n_classes = _count_classes(log_odds.shape[1])
    pairwise = 1 / (1 + np.exp(-log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)))
    coupled = np.empty((len(log_odds), n_classes))
    _solve_coupling(np.ascontiguousarray(pairwise, float), coupled, np.empty((n_classes,) * 2))
    coupled = np.maximum(coupled, 0)
    return np.asarray(coupled / coupled.sum(axis=1, keepdims=True))


@compile_cached
def _solve_coupling(pairwise: Floats, coupled: Floats, form: Floats) -> None:
    """Solve form @ p = 1 for each row, by Gaussian elimination in the upper triangle.

    The quadratic form is singular when the pairs agree exactly. Adding 1 to every entry fixes
    that, and changes the form only by a constant where probabilities sum to 1.
    """
    n_classes = len(form)
    for row in range(len(pairwise)):
        p = coupled[row]
        for i in range(n_classes):
            form[i, i] = 1
            p[i] = 1
        pair = 0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                wins = pairwise[row, pair]
                form[i, j] = 1 - wins * (1 - wins)
                form[i, i] += wins * wins
                form[j, j] += (1 - wins) * (1 - wins)
                pair += 1
        for i in range(n_classes):
            pivot = form[i]
            for j in range(i + 1, n_classes):
                factor = pivot[j] / pivot[i]
                p[j] -= factor * p[i]
                below = form[j, j:]
                above = pivot[j:]
                for k in range(len(below)):
                    below[k] -= factor * above[k]
        for i in range(n_classes - 1, -1, -1):
            for j in range(i + 1, n_classes):
                p[i] -= form[i, j] * p[j]
            p[i] /= form[i, i]


def count_votes(decisions: Floats) -> Floats:
    """Return 1 for the class that wins most pairs and -1 for the others. Margins break ties."""
    n_classes = _count_classes(decisions.shape[1])
    if n_classes == 2:
        return np.where(decisions >= 0, [-1.0, 1.0], [1.0, -1.0])
    first, second = list_class_pairs(n_classes)
    identity = np.eye(n_classes)
    signs = identity[second] - identity[first]
    margins = decisions @ signs
    score = np.where(decisions >= 0, 1.0, -1.0) @ signs + margins / (2 * np.abs(margins) + 2)
    return np.asarray(2 * identity[score.argmax(axis=1)] - 1)
