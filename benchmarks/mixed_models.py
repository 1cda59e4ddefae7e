"""Held-out error against lme4 and GPBoost on simulated grouped data, and a fit of a million rows.

It needs R with lme4, and the peer interpreter. The argument `scale` runs only the large fit.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

import randommachines as rm
from benchmarks.baselines import fit_predict_gpboost
from benchmarks.peer_process import call_in_peer_process
from benchmarks.processes import MIXED_TERMS, make_mixed_split, make_normal_features
from benchmarks.report import compute_geometric_means, print_header, print_row
from benchmarks.scale import profile_memory
from randommachines.parity import bridge

TRAIN_SIZES = (1000, 4000)
SEEDS = range(100, 103)
FIXED_TERMS = "y ~ x0 + x1 + x2 + x3 + x4"
# The true structure, which each peer is given: its grouping factors, and the slope within `a`.
TRUE_STRUCTURES = {
    "correlated factor": (["a"], None),
    "random slopes": (["a"], "x0"),
    "crossed factors": (["a", "b", "a:b"], None),
    "nested factors": (["a", "a:b"], None),
    "group-level predictors": (["a"], None),
}
FIT_PREDICT_LME4 = """function(formula, train, test)
    predict(lme4::lmer(as.formula(formula), train), test, allow.new.levels = TRUE)"""


def compute_errors(structure: str, nonlinear_scale: float, n_rows: int, seed: int) -> list[float]:
    """Return the test mean squared errors of this package, lme4 and GPBoost."""
    rng = np.random.default_rng([seed, n_rows])
    train, test = make_mixed_split(rng, n_rows, structure, nonlinear_scale=nonlinear_scale)
    groups, slope = TRUE_STRUCTURES[structure]
    bars = [f"(1 | {group})" for group in groups] + [f"(0 + {slope} | a)"] * bool(slope)
    model = rm.randomMachines(
        f"{FIXED_TERMS} + {MIXED_TERMS[structure]}", train, tune=True, seed=seed, progress=False
    )
    predictions = [
        model.predict(test),
        bridge.call_r(FIT_PREDICT_LME4, " + ".join([FIXED_TERMS, *bars]), train, test),
        call_in_peer_process(fit_predict_gpboost, train, test, groups, slope),
    ]
    return [float(np.mean((test["y"] - predicted) ** 2)) for predicted in predictions]


def report_errors() -> None:
    for truth, nonlinear_scale in {"Linear": 0.0, "Nonlinear": 1.0}.items():
        print_header(f"{truth} truth", "Rows", "MSE", "/ lme4", "/ GPBoost")
        ratios = []
        for structure, n_rows in product(MIXED_TERMS, TRAIN_SIZES):
            by_seed = [compute_errors(structure, nonlinear_scale, n_rows, seed) for seed in SEEDS]
            errors = np.mean(by_seed, axis=0)
            ratios.append(errors[0] / errors[1:])
            print_row(structure, f"{n_rows:,}", errors[0], *ratios[-1])
        print_row("Geometric mean", "", "", *compute_geometric_means(ratios))


def report_scale(n_rows: int = 1_000_000, n_levels: int = 50_000, n_test: int = 20_000) -> None:
    """Fit two crossed factors and five numeric columns, with a noise sd of 0.5."""
    rng = np.random.default_rng(1)
    table = make_normal_features(rng, n_rows + n_test)
    a, b = rng.integers(n_levels, size=(2, len(table)))
    effects = rng.normal(size=n_levels)[a] + 0.7 * rng.normal(size=n_levels)[b]
    mean = effects + table["x1"] + np.sin(2 * table["x2"]) + table["x0"] * table["x4"]
    table = table.assign(a=pd.Categorical(a), b=pd.Categorical(b), y=rng.normal(mean, 0.5))
    train, test = table[:n_rows], table[n_rows:]
    fit = profile_memory(lambda: rm.randomMachines("y ~ .", train, tune=True, seed=1))
    print_header("Rows", "Levels of each factor", "Fit, s", "Peak memory, MB", "Test RMSE")
    error = rm.RMSE(fit.result.predict(test), test["y"])
    print_row(f"{n_rows:,}", f"{n_levels:,}", fit.seconds, fit.peak_megabytes, error)


if __name__ == "__main__":
    report_scale()  # first, so that its peak memory excludes R
    if sys.argv[1:] != ["scale"]:
        report_errors()
