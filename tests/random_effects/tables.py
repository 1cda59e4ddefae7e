"""Simulated grouped tables, and the metrics on which the tests of this directory agree."""

import numpy as np
import pandas as pd

import randommachines as rm
from tests.helpers import fit_full_ensemble


def fit_tuned(train, formula="y ~ .", **arguments):
    return fit_full_ensemble(train, formula, tune=True, **arguments)


def compute_rmse(model, table):
    return rm.RMSE(model.predict(table), table["y"])


def compute_interval_width(model, table):
    bounds = model.predict(table, interval="prediction", level=0.9)
    return (bounds["upr"] - bounds["lwr"]).mean()


def make_store_table(n_rows, n_stores=30, seed=0, task="regression"):
    """Return the table, and the stores' true effects, whose sd is 1. The noise sd is 0.5."""
    rng = np.random.default_rng(seed)
    effects = pd.Series(rng.normal(size=n_stores)).add_prefix("s")
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "store": rng.choice(effects.index, n_rows)})
    y = rng.normal(table["x"] + table["store"].map(effects), 0.5)
    if task != "regression":
        labels = {"two": ["no", "yes"], "three": ["low", "mid", "high"]}[task]
        y = pd.qcut(y, len(labels), labels).as_unordered()
    return table.assign(y=y), effects
