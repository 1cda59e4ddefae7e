"""Accuracy on public datasets, against R's defaults, a random forest, a tuned SVM and CatBoost.

Requires scikit-learn, BENCHMARK_PEER_PYTHON and RANDOMMACHINES_DATA. Arguments name datasets; by
default all run. If BENCHMARK_CACHE names a directory, the baselines' losses are cached there.
"""

import math
import os
import sys
import warnings
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, ShuffleSplit

import randommachines as rm
from benchmarks import baselines
from benchmarks.baselines import TrainTestSplit, is_classification, time_in_peer_process
from benchmarks.data import load_dataset
from benchmarks.peer_process import find_peer_interpreter
from benchmarks.report import compute_geometric_means, print_header, print_row, time_call

DEVELOPMENT_DATASETS = [
    *("pima", "votes", "birthwt", "ionosphere", "breast_cancer", "spam", "iris", "digits"),
    *("boston", "cpus", "diabetes", "ames", "concrete", "diamonds"),
    *("credit", "attrition", "chile", "vowel", "hpc", "sacramento"),
]
# These must not be used to choose the tuner's methods or constants.
HELD_OUT_DATASETS = ["sonar", "whosale", "vehicle", "wine", "servo", "bolsafam", "wages"]
BASELINE_LABELS = {
    "compat": "R's defaults",
    "forest": "Forest",
    "svm": "SVM",
    "catboost": "CatBoost",
}
SKLEARN_BASELINES = {"forest": baselines.fit_predict_forest, "svm": baselines.fit_predict_svm}
MAX_TRAIN_ROWS = 1500
MAX_TEST_ROWS = 3000


def load_splits(name: str) -> list[TrainTestSplit]:
    table = load_dataset(name).dropna()
    if 0.8 * len(table) > MAX_TRAIN_ROWS:
        test_size = min(len(table) - MAX_TRAIN_ROWS, MAX_TEST_ROWS)
        splitter = ShuffleSplit(3, train_size=MAX_TRAIN_ROWS, test_size=test_size, random_state=0)
    else:
        splitter_class = RepeatedStratifiedKFold if is_classification(table) else RepeatedKFold
        n_repeats = 2 if len(table) < 600 else 1
        splitter = splitter_class(n_splits=5, n_repeats=n_repeats, random_state=0)
    return [
        (table.iloc[train_indices], table.iloc[test_indices])
        for train_indices, test_indices in splitter.split(table, table["y"])
    ]


def compute_loss(predicted: Any, observed: pd.Series) -> float:
    """Return the Brier score for classification, or the mean squared error for regression."""
    if observed.dtype == "category":
        return rm.brier_score(predicted, observed, observed.cat.categories)
    return rm.RMSE(predicted, observed) ** 2


def compute_mean_loss(predictions: list[Any], splits: list[TrainTestSplit]) -> float:
    responses = [test["y"] for _, test in splits]
    return float(np.mean(list(map(compute_loss, predictions, responses, strict=True))))


def fit_predict_splits(splits: list[TrainTestSplit], **arguments: Any) -> list[Any]:
    """Predict each split's test rows, with the split's index as the seed."""
    return [
        rm.randomMachines("y ~ .", train, seed=seed, progress=False, **arguments).predict(test)
        for seed, (train, test) in enumerate(splits)
    ]


@joblib.Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0).cache
def compute_baseline_loss(name: str, baseline: str) -> float:
    splits = load_splits(name)
    first_train = splits[0][0]
    if baseline in SKLEARN_BASELINES:
        predictions = [SKLEARN_BASELINES[baseline](train, test) for train, test in splits]
    elif baseline == "catboost":
        runs = time_in_peer_process(baselines.fit_predict_catboost, splits)
        predictions = [run.result for run in runs]
    elif is_classification(first_train) and first_train["y"].nunique() > 2:
        return math.nan  # R supports only two classes
    else:
        predictions = fit_predict_splits(splits, compat="0.1.1")
    return compute_mean_loss(predictions, splits)


def measure_dataset(name: str) -> tuple[float, list[float]]:
    """Return the tuned loss, and its ratios to the other losses followed by the time ratio."""
    splits = load_splits(name)
    default_loss = compute_mean_loss(fit_predict_splits(splits), splits)
    tuned = time_call(lambda: fit_predict_splits(splits, tune=True))
    tuned_loss = compute_mean_loss(tuned.result, splits)
    [catboost] = time_in_peer_process(baselines.fit_predict_catboost, splits[:1])
    baseline_losses = [compute_baseline_loss(name, baseline) for baseline in BASELINE_LABELS]
    loss_ratios = [tuned_loss / loss for loss in (default_loss, *baseline_losses)]
    return tuned_loss, [*loss_ratios, tuned.wall_seconds / len(splits) / catboost.wall_seconds]


def report_datasets(title: str, names: list[str]) -> list[list[float]]:
    labels = [f"/ {label}" for label in ("Default", *BASELINE_LABELS.values())]
    print_header(title, "Tuned", *labels, "Time / CatBoost's")
    all_ratios = []
    for name in names:
        tuned_loss, ratios = measure_dataset(name)
        all_ratios.append(ratios)
        print_row(name, tuned_loss, *ratios)
    print_row("Geometric mean", "", *compute_geometric_means(all_ratios))
    return all_ratios


def main(names: list[str]) -> None:
    find_peer_interpreter()  # fails before the first fit
    warnings.simplefilter("ignore", rm.RandomMachinesWarning)
    if names:
        report_datasets("Dataset", names)
        return
    ratios = report_datasets("Held out", HELD_OUT_DATASETS)
    ratios += report_datasets("Used in development", DEVELOPMENT_DATASETS)
    print_row("All datasets", "", *compute_geometric_means(ratios))


if __name__ == "__main__":
    main(sys.argv[1:])
