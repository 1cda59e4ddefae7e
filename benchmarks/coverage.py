"""Compare out-of-bag scores and interval coverage with the results on independent test rows.

Simulated processes are crossed with fit options, and every metric is a mean over seeds. Arguments
are regular expressions that a scenario's name must all match, such as `untuned` and `^noise`.
"""

import math
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import randommachines as rm
from benchmarks.processes import CLASSIFICATION_PROCESSES, PROCESSES
from benchmarks.report import print_header, print_row

# Not a `type` statement, which workers could not unpickle from `__main__`.
Array = NDArray[Any]

INTERVAL_LEVEL = 0.9
# A scenario gets enough seeds for about this many training rows in total, within the bounds.
ROWS_PER_SCENARIO = 6000
MIN_SEEDS = 6
MAX_SEEDS = 40
MAX_UNTUNED_ROWS = 5000
# Non-default options run only at the training size that is nearest to this one.
OPTION_TRAIN_SIZE = 500
OPTIONS = ("weights", "impute", "sample_size")
CLASSIFICATION_OPTIONS = (*OPTIONS, "labels", "class_weight")


@dataclass(frozen=True)
class Scenario:
    process: str
    n_rows: int
    tune: bool
    option: str = ""

    def __str__(self) -> str:
        mode = "tuned" if self.tune else "untuned"
        return f"{self.process}, {self.n_rows} rows, {mode} {self.option}".strip()

    @property
    def is_classification(self) -> bool:
        return self.process in CLASSIFICATION_PROCESSES

    @property
    def seeds(self) -> range:
        if PROCESSES[self.process].has_drift:  # a random walk is one observation at any length
            return range(MAX_SEEDS)
        return range(int(np.clip(ROWS_PER_SCENARIO // self.n_rows, MIN_SEEDS, MAX_SEEDS)))


@dataclass(frozen=True)
class Metrics:
    oob_over_test_loss: float
    test_over_constant_loss: float
    predicted_over_observed_mean: float
    coverage: float
    fraction_below: float
    fraction_above: float


def generate_scenarios() -> Iterator[Scenario]:
    for name, process in PROCESSES.items():
        sizes = process.train_sizes
        option_size = min(sizes, key=lambda n_rows: abs(math.log(n_rows / OPTION_TRAIN_SIZE)))
        options = CLASSIFICATION_OPTIONS if name in CLASSIFICATION_PROCESSES else OPTIONS
        for tune in (True,) if process.needs_tuning else (False, True):
            for n_rows in sizes:
                if tune or n_rows <= MAX_UNTUNED_ROWS:
                    yield Scenario(name, n_rows, tune)
            for option in options:
                yield Scenario(name, option_size, tune, option)


def _compute_sample_weights(table: pd.DataFrame, option: str) -> Array:
    """Return weights that depend on the features and the class, so that ignoring them is biased."""
    if option != "weights":
        return np.ones(len(table))
    y = table["y"]
    is_upweighted = y.cat.codes == 1 if y.dtype == "category" else table["x3"] > 0
    return np.where(is_upweighted, 3, 1) * np.where(table["x0"] > 1, 4, 1)


def _compute_balanced_weights(train: pd.DataFrame, table: pd.DataFrame) -> Array:
    """Weight each row of `table` by the inverse frequency of its class in `train`."""
    return 1 / train["y"].value_counts(normalize=True)[table["y"]].to_numpy()


def _add_missing_values(table: pd.DataFrame, rng: np.random.Generator, rate: float) -> pd.DataFrame:
    columns = ["x0", "x1", "x3"]
    missing_mask = rng.random((len(table), len(columns))) < rate
    return table.assign(**dict(table[columns].mask(missing_mask).items()))


def _encode_targets(table: pd.DataFrame) -> Array:
    """Return one-hot classes of shape (n_rows, n_classes), or a response of shape (n_rows, 1)."""
    targets = pd.get_dummies(table["y"]) if table["y"].dtype == "category" else table[["y"]]
    return targets.to_numpy(float)


def _compute_loss(output: Array, targets: Array, weights: Array) -> float:
    """Return the mean squared error, the Brier score, or for one-hot labels the error rate."""
    scale = 0.5 if targets.shape[1] > 1 else 1
    return scale * float(np.average(np.square(output - targets).sum(axis=1), weights=weights))


def _evaluate_seed(scenario: Scenario, seed: int) -> dict[str, float]:
    process, option = PROCESSES[scenario.process], scenario.option
    rng = np.random.default_rng([seed, scenario.n_rows])
    train, test = process.make_split(rng, scenario.n_rows)
    if option == "impute":
        train = _add_missing_values(train, rng, 0.1)
        test = _add_missing_values(test, rng, 0.1)
    train_weights = _compute_sample_weights(train, option)
    test_weights = _compute_sample_weights(test, option)
    arguments_by_option: dict[str, dict[str, Any]] = {
        "": {},
        "weights": {"weights": train_weights},
        "impute": {"na_action": "impute"},
        "sample_size": {"sample_size": 0.4},
        "labels": {"prob_model": False},
        "class_weight": {"class_weight": "balanced"},
    }
    arguments = process.fit_arguments | arguments_by_option[option]
    model = rm.randomMachines(
        process.formula, train, tune=scenario.tune, seed=seed, n_jobs=1, **arguments
    )

    targets = _encode_targets(test)
    result = {}
    if option == "labels":
        output = pd.get_dummies(model.predict(test)).to_numpy(float)
        result["oob_loss"] = 1 - model.oob_score
    elif scenario.is_classification:
        output = model.predict(test, type="prob").to_numpy()
        result["oob_loss"] = model.oob_score
    else:
        bounds = model.predict(test, interval="prediction", level=INTERVAL_LEVEL)
        output = bounds[["fit"]].to_numpy()
        result["oob_loss"] = model.oob_score**2
        result["fraction_below"] = np.average(test["y"] < bounds["lwr"], weights=test_weights)
        result["fraction_above"] = np.average(test["y"] > bounds["upr"], weights=test_weights)
    result["test_loss"] = _compute_loss(output, targets, test_weights)

    # `oob_score` ignores class weights, but the fit minimizes the class-weighted loss.
    if option == "class_weight":
        train_weights = _compute_balanced_weights(train, train)
        test_weights = _compute_balanced_weights(train, test)
    constant = np.average(_encode_targets(train), axis=0, weights=train_weights)
    if option == "labels":
        constant = np.eye(len(constant))[constant.argmax()]
    else:
        result["predicted_mean"] = np.average(output[:, -1], weights=test_weights)
        result["observed_mean"] = np.average(targets[:, -1], weights=test_weights)
    result["class_weighted_loss"] = _compute_loss(output, targets, test_weights)
    result["constant_loss"] = _compute_loss(constant, targets, test_weights)
    return result


def evaluate_scenario(scenario: Scenario, seeds: range | None = None) -> Metrics:
    """Average over `seeds`. Losses have the scale of `oob_score`: RMSE, Brier or error rate."""
    with warnings.catch_warnings(action="ignore", category=rm.RandomMachinesWarning):
        results = [_evaluate_seed(scenario, seed) for seed in seeds or scenario.seeds]
    means = pd.DataFrame(results).mean(skipna=False)
    power = 1 if scenario.is_classification else 0.5
    fraction_below = means.get("fraction_below", math.nan)
    fraction_above = means.get("fraction_above", math.nan)
    predicted_mean = means.get("predicted_mean", math.nan)
    return Metrics(
        oob_over_test_loss=(means["oob_loss"] / means["test_loss"]) ** power,
        test_over_constant_loss=(means["class_weighted_loss"] / means["constant_loss"]) ** power,
        predicted_over_observed_mean=predicted_mean / means.get("observed_mean", math.nan),
        coverage=1 - fraction_below - fraction_above,
        fraction_below=fraction_below,
        fraction_above=fraction_above,
    )


def find_failed_checks(scenario: Scenario, metrics: Metrics) -> list[str]:
    """Return the names of the metrics that are outside their bounds."""
    failed_checks = []
    if not 0.9 <= metrics.oob_over_test_loss <= 1.35:
        failed_checks.append("oob_score")
    if scenario.tune and metrics.test_over_constant_loss > 1.05:
        failed_checks.append("loss")
    process = PROCESSES[scenario.process]
    min_coverage, max_coverage = (0.7, 1) if process.has_drift else (0.86, 0.96)
    if process.has_new_levels:
        min_coverage = 0.8
    if metrics.coverage < min_coverage or metrics.coverage > max_coverage:
        failed_checks.append("coverage")
    return failed_checks


def main(patterns: list[str]) -> None:
    scenarios = [
        scenario
        for scenario in generate_scenarios()
        if all(re.search(pattern, str(scenario)) for pattern in patterns)
    ]
    if not scenarios:
        sys.exit(f"No scenario matches all of the patterns {patterns}.")
    metric_names = [metric.name.replace("_", " ") for metric in fields(Metrics)]
    print_header("Scenario", *metric_names, "failed checks")
    jobs = map(joblib.delayed(evaluate_scenario), scenarios)
    results = joblib.Parallel(-1, return_as="generator")(jobs)
    records = []
    for scenario, metrics in zip(scenarios, results, strict=True):
        failed_checks = find_failed_checks(scenario, metrics)
        print_row(scenario, *astuple(metrics), ", ".join(failed_checks))
        records.append({"tune": scenario.tune, "failed": bool(failed_checks), **asdict(metrics)})

    print_header("Minimum, median, maximum", "scenarios", "failed", *metric_names)
    for tune, table in pd.DataFrame(records).groupby("tune"):
        quantiles = table.drop(columns=["tune", "failed"]).quantile([0, 0.5, 1])
        summaries = [", ".join(map("{:.2f}".format, quantiles[name])) for name in quantiles]
        print_row("Tuned" if tune else "Untuned", len(table), table["failed"].sum(), *summaries)


if __name__ == "__main__":
    main(sys.argv[1:])
