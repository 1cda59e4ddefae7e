"""Coverage of 90% prediction intervals, in each tercile of the predicted value or the noise."""

import warnings

import numpy as np
import pandas as pd

import randommachines as rm
from benchmarks.accuracy import load_splits
from benchmarks.baselines import TrainTestSplit
from benchmarks.report import print_header, print_row

DATASETS = [
    *("servo", "bolsafam", "sacramento", "wages"),
    *("boston", "cpus", "diabetes", "ames", "concrete", "diamonds"),
]


def make_heteroscedastic_table(n_rows: int, seed: int) -> pd.DataFrame:
    """Simulate noise whose standard deviation grows tenfold with `c`, which has no mean effect."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n_rows, 4)), columns=list("abcd"))
    noise = (0.1 + 0.9 * table["c"]) * rng.normal(size=n_rows)
    return table.assign(y=np.sin(6 * table["a"]) + 2 * table["b"] + noise)


def compute_tercile_coverage(splits: list[TrainTestSplit], column: str, tune: bool) -> list[float]:
    """Return the coverage of the pooled test rows in each tercile of `column`."""
    results = []
    for seed, (train, test) in enumerate(splits):
        model = rm.randomMachines("y ~ .", train, seed=seed, tune=tune, progress=False)
        results.append(test.join(model.predict(test, interval="prediction", level=0.9)))
    pooled = pd.concat(results, ignore_index=True)
    covered = pooled["y"].between(pooled["lwr"], pooled["upr"])
    return covered.groupby(pd.qcut(pooled[column], 3), observed=True).mean().tolist()


def report_coverage(name: str, splits: list[TrainTestSplit], column: str) -> None:
    untuned = compute_tercile_coverage(splits, column, tune=False)
    tuned = compute_tercile_coverage(splits, column, tune=True)
    print_row(name, *untuned, *tuned)


def main() -> None:
    warnings.simplefilter("ignore", rm.RandomMachinesWarning)
    print_header("Dataset", "Default: low", "middle", "high", "Tuned: low", "middle", "high")
    for name in DATASETS:
        report_coverage(name, load_splits(name), "fit")
    simulated_splits = [
        (make_heteroscedastic_table(1000, seed), make_heteroscedastic_table(2000, 9 + seed))
        for seed in range(3)
    ]
    report_coverage("Simulated, by noise", simulated_splits, "c")


if __name__ == "__main__":
    main()
