"""Seeded tables, and compact representations of long results."""

import hashlib

import numpy as np
import pandas as pd


def make_synthetic_table(seed, n_rows, *, regression, factors=False, noise=1.0):
    # numpy guarantees that the stream of RandomState, unlike that of Generator, never changes.
    rng = np.random.RandomState(seed)
    x = rng.normal(size=(n_rows, 3))
    frame = pd.DataFrame({"a": x[:, 0], "b": 50 + 10 * x[:, 1], "c": np.exp(x[:, 2] / 2)})
    signal = 1.5 * x[:, 0] + x[:, 1] * x[:, 2] + noise * rng.normal(size=n_rows)
    if factors:
        codes = rng.permutation(np.arange(n_rows) % 3)
        frame["f"] = pd.Categorical.from_codes(codes, ["red", "blue", "green"])
        frame["o"] = pd.Categorical.from_codes(
            rng.permutation(codes), ["lo", "mid", "hi"], ordered=True
        )
        signal += codes - 1
    classes = pd.Categorical.from_codes((signal > 0.2).astype(int), ["yes", "no"])
    return frame.assign(y=20 + 3 * signal if regression else classes)


def hash_integers(values):
    return hashlib.sha256(np.asarray(values, "<i8").tobytes()).hexdigest()[:16]


def round_significant(values, digits=7):
    return [float(f"{value:.{digits}g}") for value in values]
