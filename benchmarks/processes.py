"""Data-generating processes for simulations. Each gives a training table and a test table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import expit

type TrainTestSplit = tuple[pd.DataFrame, pd.DataFrame]

N_TEST_ROWS = 3000


@dataclass(frozen=True)
class Process:
    make_split: Callable[[Generator, int], TrainTestSplit]
    train_sizes: tuple[int, ...]
    fit_arguments: dict[str, Any] = field(default_factory=dict)
    # If the test distribution drifts, no interval can have exactly its nominal coverage.
    has_drift: bool = False
    formula: str = "y ~ ."
    # Whether it is fitted only with tune=True; and whether the test rows have new levels.
    needs_tuning: bool = False
    has_new_levels: bool = False


def make_normal_features(rng: Generator, n_rows: int, n_features: int = 5) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x")


def compute_signal(table: pd.DataFrame) -> pd.Series:
    """Return a nonlinear function of the features, with an interaction and a variance near 1."""
    return 0.7 * table["x0"] + 0.7 * np.sin(2 * table["x1"]) + 0.5 * table["x0"] * table["x2"]


def sample_binary_labels(rng: Generator, log_odds: ArrayLike) -> pd.Categorical:
    is_positive = rng.random(len(log_odds)) < expit(np.asarray(log_odds))
    return pd.Categorical.from_codes(is_positive.astype(int), ["no", "yes"])


def make_regression_table(
    rng: Generator, n_rows: int, strength: float, n_features: int = 5
) -> pd.DataFrame:
    table = make_normal_features(rng, n_rows, n_features)
    return table.assign(y=10 + strength * compute_signal(table) + rng.normal(size=n_rows))


def make_binary_table(
    rng: Generator, n_rows: int, strength: float, intercept: float = 0, n_features: int = 5
) -> pd.DataFrame:
    """Redraw until each class has 3 rows, the minimum for fitting and evaluation."""
    while True:
        table = make_normal_features(rng, n_rows, n_features)
        table["y"] = sample_binary_labels(rng, intercept + strength * compute_signal(table))
        if table["y"].value_counts().min() >= 3:
            return table


def make_four_class_table(rng: Generator, n_rows: int) -> pd.DataFrame:
    table = make_normal_features(rng, n_rows)
    scores = 1.5 * table.iloc[:, :4].to_numpy() + rng.gumbel(size=(n_rows, 4))
    return table.assign(y=pd.Categorical.from_codes(scores.argmax(axis=1), list("abcd")))


def make_count_table(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Simulate a negative binomial response."""
    table = make_normal_features(rng, n_rows)
    rate = np.exp(1 + 0.4 * compute_signal(table)) * rng.gamma(1.5, 1 / 1.5, n_rows)
    return table.assign(y=rng.poisson(rate))


def make_zero_inflated_table(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Simulate a gamma response that is 0 in about 90% of the rows."""
    table = make_normal_features(rng, n_rows)
    is_nonzero = rng.random(n_rows) < expit(-2.4 + 0.7 * table["x0"])
    return table.assign(y=is_nonzero * rng.gamma(2, 600, n_rows))


def make_lognormal_table(rng: Generator, n_rows: int) -> pd.DataFrame:
    table = make_normal_features(rng, n_rows)
    return table.assign(y=np.exp(3 + 0.3 * compute_signal(table) + 0.9 * rng.normal(size=n_rows)))


def make_iid_sampler(
    make_table: Callable[..., pd.DataFrame], **options: Any
) -> Callable[[Generator, int], TrainTestSplit]:
    """Return a function that draws independent training and test tables from `make_table`."""

    def make_split(rng: Generator, n_rows: int) -> TrainTestSplit:
        return make_table(rng, n_rows, **options), make_table(rng, N_TEST_ROWS, **options)

    return make_split


def make_replicated_split(rng: Generator, n_rows: int, jitter: float) -> TrainTestSplit:
    """Repeat each training row 4 times, and add noise of standard deviation `jitter` to `y`."""
    train = pd.concat([make_regression_table(rng, n_rows // 4, 1)] * 4, ignore_index=True)
    train["y"] += jitter * rng.normal(size=len(train))
    return train, make_regression_table(rng, N_TEST_ROWS, 1)


def make_upsampled_split(rng: Generator, n_rows: int, strength: float) -> TrainTestSplit:
    """Resample the minority class to the size of the majority class, in both tables."""

    def upsample_minority(table: pd.DataFrame) -> pd.DataFrame:
        majority = table[table["y"] == "no"]
        minority = table[table["y"] == "yes"].sample(len(majority), replace=True, random_state=rng)
        return pd.concat([majority, minority], ignore_index=True)

    train = upsample_minority(make_binary_table(rng, n_rows // 2, strength, intercept=-2.7))
    return train, upsample_minority(make_binary_table(rng, N_TEST_ROWS, strength, intercept=-2.7))


def make_grouped_split(rng: Generator, n_rows: int, classification: bool) -> TrainTestSplit:
    """Simulate 5 rows per subject, with subject-level features and a random intercept."""

    def make_subject_table(n_subjects: int) -> pd.DataFrame:
        subject_ids = np.arange(n_subjects).repeat(5)
        table = make_normal_features(rng, n_subjects).iloc[subject_ids].reset_index(drop=True)
        table += 0.1 * rng.normal(size=table.shape)
        mean = compute_signal(table) + rng.normal(size=n_subjects)[subject_ids]
        if classification:
            y = sample_binary_labels(rng, 2 * mean)
        else:
            y = 10 + mean + rng.normal(0, 0.3, len(table))
        return table.assign(y=y, subject=subject_ids)

    return make_subject_table(n_rows // 5), make_subject_table(N_TEST_ROWS // 5)


def make_time_series_split(rng: Generator, n_rows: int, random_walk: bool) -> TrainTestSplit:
    """Simulate `n_rows` training days and the following `n_rows // 5` test days."""
    n_days = n_rows + n_rows // 5
    table = make_regression_table(rng, n_days, 1)
    table["date"] = pd.date_range("2020-01-01", periods=n_days)
    if random_walk:
        table["y"] += 100 + rng.normal(size=n_days).cumsum()
    return table[:n_rows], table[n_rows:]


def make_high_cardinality_split(
    rng: Generator, n_rows: int, effect_sd: float, classification: bool
) -> TrainTestSplit:
    """Simulate factors with 300 and 40 levels, whose effects have the given standard deviation."""
    n_total_rows = n_rows + N_TEST_ROWS
    table = make_normal_features(rng, n_total_rows)
    mean = 0.5 * compute_signal(table)
    for name, n_levels in (("f", 300), ("g", 40)):
        codes = rng.integers(n_levels, size=n_total_rows)
        table[name] = pd.Categorical.from_codes(codes, [f"{name}{k}" for k in range(n_levels)])
        mean += effect_sd * rng.normal(size=n_levels)[codes]
    if classification:
        table["y"] = sample_binary_labels(rng, 2 * mean)
    else:
        table["y"] = 10 + mean + rng.normal(size=n_total_rows)
    return table[:n_rows], table[n_rows:]


# The right-hand side that describes each structure of `make_mixed_split`.
MIXED_TERMS = {
    "correlated factor": "a",
    "random slopes": "x0 * a",
    "crossed factors": "a * b",
    "nested factors": "(1 | a / b)",
    "group-level predictors": "a",
}


def make_mixed_split(
    rng: Generator,
    n_rows: int,
    structure: str,
    new_levels: bool = False,
    nonlinear_scale: float = 1.0,
    classification: bool = False,
) -> TrainTestSplit:
    """Simulate a factor `a` with 20 training rows a level, and a factor `b` with 4 or 20 levels."""
    n_train_levels = n_rows // 20
    n_levels = n_train_levels + 300
    test_range = (n_train_levels, n_levels) if new_levels else (0, n_train_levels)
    a = np.append(rng.integers(n_train_levels, size=n_rows), rng.integers(*test_range, N_TEST_ROWS))
    b = rng.integers(20 if structure == "crossed factors" else 4, size=len(a))
    table = make_normal_features(rng, len(a))
    effects = rng.normal(size=n_levels)[a]
    if structure == "correlated factor":
        table["x1"] = 0.8 * effects + 0.6 * table["x1"]
    elif structure == "random slopes":
        effects += 0.7 * rng.normal(size=n_levels)[a] * table["x0"]
    elif structure == "group-level predictors":
        table[["x1", "x3"]] = rng.normal(size=(n_levels, 2))[a]
    else:
        effects += 0.5 * rng.normal(size=(n_levels, 20))[a, b]
        effects += 0.7 * rng.normal(size=20)[b] * (structure == "crossed factors")
    nonlinear = np.sin(2 * table["x2"]) + table["x0"] * table["x4"]
    mean = effects + 0.7 * table["x0"] - table["x1"] + nonlinear_scale * nonlinear
    table["y"] = sample_binary_labels(rng, mean) if classification else rng.normal(10 + mean, 0.5)
    table = table.assign(a=pd.Categorical(a), b=pd.Categorical(b))
    train = table[:n_rows].assign(a=lambda rows: rows["a"].cat.remove_unused_categories())
    return train, table[n_rows:]


def build_mixed_process(structure: str, new_levels: bool, classification: bool = False) -> Process:
    """For new levels, `groups` makes `oob_score` estimate the loss on those."""
    options = {"structure": structure, "new_levels": new_levels, "classification": classification}
    return Process(
        partial(make_mixed_split, **options),
        (500, 5000) if classification else (500, 5000, MAX_SIZE),
        fit_arguments={"groups": "a"} if new_levels else {},
        formula=f"y ~ x0 + x1 + x2 + x3 + x4 + {MIXED_TERMS[structure]}",
        needs_tuning=True,
        has_new_levels=new_levels,
    )


STANDARD_SIZES = (15, 60, 400, 5000)
# Only tuned fits use this size, because an untuned SVM would need gigabytes of memory.
MAX_SIZE = 50_000
REGRESSION_PROCESSES = {
    "noise": Process(
        make_iid_sampler(make_regression_table, strength=0), (*STANDARD_SIZES, MAX_SIZE)
    ),
    "weak": Process(make_iid_sampler(make_regression_table, strength=0.5), (60, 400)),
    "strong": Process(
        make_iid_sampler(make_regression_table, strength=3), (*STANDARD_SIZES, MAX_SIZE)
    ),
    "wide": Process(make_iid_sampler(make_regression_table, strength=1, n_features=300), (60,)),
    "counts": Process(make_iid_sampler(make_count_table), (400, 5000, MAX_SIZE)),
    "zero-inflated": Process(make_iid_sampler(make_zero_inflated_table), (1000,)),
    "heavy-tailed": Process(make_iid_sampler(make_lognormal_table), (1000,)),
    "replicates": Process(partial(make_replicated_split, jitter=0.1), (600, 5000)),
    "duplicates": Process(partial(make_replicated_split, jitter=0), (600,)),
    "groups": Process(
        partial(make_grouped_split, classification=False),
        (600, 5000),
        fit_arguments={"groups": "subject"},
    ),
    "stationary series": Process(partial(make_time_series_split, random_walk=False), (500, 5000)),
    "random walk": Process(
        partial(make_time_series_split, random_walk=True), (500,), has_drift=True
    ),
    "noise factors": Process(
        partial(make_high_cardinality_split, effect_sd=0, classification=False),
        (600, 5000, MAX_SIZE),
    ),
    "informative factors": Process(
        partial(make_high_cardinality_split, effect_sd=0.7, classification=False), (600, 5000)
    ),
}
CLASSIFICATION_PROCESSES = {
    "noise classes": Process(make_iid_sampler(make_binary_table, strength=0), STANDARD_SIZES),
    "weak classes": Process(make_iid_sampler(make_binary_table, strength=0.7), (60, 400)),
    "strong classes": Process(make_iid_sampler(make_binary_table, strength=4), (60, 400, 5000)),
    "wide classes": Process(make_iid_sampler(make_binary_table, strength=0, n_features=300), (60,)),
    "rare class": Process(
        make_iid_sampler(make_binary_table, strength=1.5, intercept=-4.5), (1000, 5000, MAX_SIZE)
    ),
    "four classes": Process(make_iid_sampler(make_four_class_table), (400,)),
    "upsampled noise": Process(partial(make_upsampled_split, strength=0), (1000,)),
    "upsampled signal": Process(partial(make_upsampled_split, strength=1.5), (1000,)),
    "grouped classes": Process(
        partial(make_grouped_split, classification=True),
        (600,),
        fit_arguments={"groups": "subject"},
    ),
    "noise factors, classes": Process(
        partial(make_high_cardinality_split, effect_sd=0, classification=True),
        (600, 5000, MAX_SIZE),
    ),
}
for levels in ("known", "new"):
    REGRESSION_PROCESSES |= {
        f"{structure}, {levels} levels": build_mixed_process(structure, levels == "new")
        for structure in MIXED_TERMS
    }
    CLASSIFICATION_PROCESSES[f"random slopes, classes, {levels} levels"] = build_mixed_process(
        "random slopes", levels == "new", classification=True
    )
PROCESSES = REGRESSION_PROCESSES | CLASSIFICATION_PROCESSES
