"""The public `cross_validate`, and its result."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from randommachines._ensemble.workers import WorkerPool
from randommachines._evaluation.metrics import Prediction
from randommachines._model.description import describe_fit, format_facts
from randommachines._model.fit_result import FitResult
from randommachines._resampling.splitters import Split
from randommachines._utils import checks
from randommachines._utils.arrays import Ints
from randommachines._utils.progress import show_progress
from randommachines._utils.rstream import acquire_stream
from randommachines.errors import format_count, format_values, warn
from randommachines.inspection.assessment import evaluation_sets, refitting, tables
from randommachines.inspection.assessment.folds import make_splits
from randommachines.inspection.assessment.refitting import FoldResult, RefitSpec
from randommachines.models import Model, format_prediction, get_fit_result

_MAX_REPEATS = 1000
_STAGE = "Cross-validating"

# The index of a repeat, and of a fold within it.
type FoldKey = tuple[int, int]


class CrossValidation:
    """The result of `cross_validate`. Pass it to `performance` or `plot`.

    With more than one repeat, each index below gains a first level, `repeat`.
    """

    def __init__(
        self, model: Model, splits: dict[FoldKey, Split], predictions: list[Prediction]
    ) -> None:
        fit = get_fit_result(model)
        self._model = model
        self._test_indices = {key: split.test_indices for key, split in splits.items()}
        self._by_fold = {}
        for (key, split), prediction in zip(splits.items(), predictions, strict=True):
            rows = split.test_indices
            baseline = evaluation_sets.predict_baseline(fit, split.train_indices, fit.y[rows])
            held_out = evaluation_sets.pair_with_training_rows(fit, rows, prediction, baseline)
            self._by_fold[key] = held_out
        self._pooled = self._pool_folds(fit)

    def _pool_folds(self, fit: FitResult) -> evaluation_sets.EvaluationSet:
        n_repeats, n_folds = (last + 1 for last in max(self._by_fold))
        indices = np.concatenate(list(self._test_indices.values()))
        prediction = _concatenate_predictions([fold.prediction for fold in self._by_fold.values()])
        baseline = _concatenate_predictions([fold.baseline for fold in self._by_fold.values()])
        repeats = f", {n_repeats} repeats" if n_repeats > 1 else ""
        source = f"{n_folds} folds{repeats}, {format_count(len(indices) // n_repeats, 'row')}"
        pooled = evaluation_sets.pair_with_training_rows(fit, indices, prediction, baseline, source)
        return replace(pooled, n_repeats=n_repeats)

    @cached_property
    def predictions(self) -> pd.Series | pd.DataFrame:
        """The held-out prediction of each row of `train`, in the format of `predict`.

        It is missing for a row that the model dropped, and for the first time block.
        """
        output = np.full((len(self._index), self._pooled.prediction.output.shape[1]), np.nan)
        for key, held_out in self._by_fold.items():
            output[self._locate_rows(*key)] = held_out.prediction.output
        return format_prediction(self._model, output, self._index)

    @cached_property
    def folds(self) -> pd.Series:
        """The 0-based fold that held out each row of `train`; missing if none did."""
        fold_ids = np.full(len(self._index), np.nan)
        for repeat, fold in self._by_fold:
            fold_ids[self._locate_rows(repeat, fold)] = fold
        return pd.Series(fold_ids, self._index, name="fold").astype("Int64")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """For each fold: the number of held-out `rows`, and the metrics of `performance`."""
        rows = [
            {"rows": len(held_out.y), **tables.tabulate_metrics(held_out)["estimate"]}
            for held_out in self._by_fold.values()
        ]
        index = pd.MultiIndex.from_tuples(list(self._by_fold), names=["repeat", "fold"])
        return pd.DataFrame(rows, index if self._pooled.n_repeats > 1 else index.droplevel(0))

    @cached_property
    def _index(self) -> pd.Index:
        index = self._pooled.fit.rows.index
        if self._pooled.n_repeats == 1:
            return index
        by_repeat = dict.fromkeys(range(self._pooled.n_repeats), pd.Series(0, index))
        return pd.concat(by_repeat, names=["repeat"]).index

    def _locate_rows(self, repeat: int, fold: int) -> Ints:
        """Return the positions in `_index` of the fold's held-out rows."""
        rows = self._pooled.fit.rows
        return repeat * len(rows.index) + rows.positions[self._test_indices[repeat, fold]]

    def __repr__(self) -> str:
        task, formula, *_ = describe_fit(self._pooled.fit)
        facts = format_facts([task, formula, ("Held out", self._pooled.caption)])
        table = tables.tabulate_metrics(self._pooled)
        table[["fold min", "fold max"]] = self.scores.drop(columns="rows").agg(["min", "max"]).T
        return f"{facts}\n\n{tables.format_table(table).to_string()}"


@checks.reject_unknown_keywords(
    k="folds", cv="folds", n_splits="folds", n_repeats="repeats", random_state="seed"
)
def cross_validate(
    model: Model, folds: Any = 5, repeats: int = 1, seed: int | None = None
) -> CrossValidation:
    """Refit a model with the same arguments without each fold of its rows, and predict that fold.

    Each fold repeats the whole fit: tuning, imputation, levels, knots and scaling. Only the
    response is evaluated once. A model does not store its `validation` table, so folds use none.

    Parameters
    ----------
    model : rm_class or rm_reg
        A model from `randomMachines` or `load`. Its `n_jobs` and `progress` apply here too. On a
        joblib backend of processes or Dask, each worker fits whole folds.
    folds : int, or the output of `createFolds`, default 5
        With a count, folds are stratified by class or by quantiles of the response, and keep groups
        and duplicates together. Rows that are ordered in time are split into `folds + 1` blocks,
        and each but the first is predicted from the earlier ones. Explicit folds are used
        unchanged, and refer to the rows of the table passed as `train`.
    repeats : int, default 1
        The number of random partitions into folds.
    seed : int, optional
        Seeds the folds, and the fits too if the model had no `seed` of its own.

    Returns
    -------
    CrossValidation
        Its `predictions`, `folds` and `scores`. Pass it to `performance` or `plot`.

    Notes
    -----
    A class that occurs only in held-out rows gets a probability of about 1 / (number of training
    rows), with a warning. A level that occurs only there is a new level if the model is tuned.
    Otherwise it is imputed as a missing value, with a warning.

    Examples
    --------
    >>> from randommachines import performance, randomMachines, sim_class
    >>> model = randomMachines("y ~ .", sim_class(100, seed=1), seed=1)
    >>> held_out = cross_validate(model, folds=4, seed=1)
    >>> held_out.scores["rows"].tolist(), len(held_out.predictions)
    ([25, 25, 25, 25], 100)
    >>> print(performance(held_out).loc["AUC", "baseline"])
    0.5
    """
    fit = get_fit_result(model)
    repeats = checks.check_integer("repeats", repeats, minimum=1, maximum=_MAX_REPEATS)
    spec = refitting.build_refit_spec(fit)
    with acquire_stream(seed) as stream:
        splits = {
            (repeat, fold): split
            for repeat, repeat_splits in enumerate(make_splits(fit, folds, repeats, stream))
            for fold, split in enumerate(repeat_splits)
        }
        seeds = (stream.draw_uniform(len(splits)) * 2**31).astype(int).tolist()
    if fit.settings.seed is not None:
        seeds = [fit.settings.seed] * len(splits)
    jobs = list(zip([fold for _, fold in splits], splits.values(), seeds, strict=True))
    results = _fit_folds(fit, spec, jobs)
    _warn_of_degenerate_folds(results, spec.classes)
    return CrossValidation(model, splits, [result.prediction for result in results])


def _fit_folds(
    fit: FitResult, spec: RefitSpec, jobs: list[tuple[int, Split, int]]
) -> list[FoldResult]:
    """Run each job of (fold index, split, seed)."""
    workers = WorkerPool(spec, fit.settings.n_jobs, fit.settings.progress)
    if not workers.is_local:
        return workers.run_jobs(_STAGE, refitting.fit_fold, jobs)
    # One fit at a time, since each uses all the threads and the whole memory budget.
    results = []
    total_rows = sum(len(split.train_indices) for _, split, _ in jobs)
    with show_progress(_STAGE, total_rows, fit.settings.progress) as advance:
        for fold, split, seed in jobs:
            results.append(refitting.fit_fold(spec, fold, split, seed, workers.n_workers))
            advance(len(split.train_indices))
    return results


def _warn_of_degenerate_folds(results: list[FoldResult], classes: tuple[Any, ...]) -> None:
    of_total = f"of {len(results)} folds"
    if absent := [result.absent_classes for result in results if result.absent_classes]:
        labels = format_values(classes[k] for k in sorted(set().union(*absent)))
        warn(f"{len(absent)} {of_total} had too few training rows to fit class {labels}.")
    if n_constant := sum(result.is_constant for result in results):
        warn(f"{n_constant} {of_total} had a constant training response, and predict a constant.")
    if unseen := [result.unseen_levels for result in results if result.unseen_levels]:
        warn(
            f"{len(unseen)} {of_total} held out a level that is absent from their training rows. "
            f"It was imputed as a missing value. In the first of them:\n{unseen[0]}"
        )


def _concatenate_predictions(predictions: list[Prediction]) -> Prediction:
    covered = [prediction.covered for prediction in predictions if prediction.covered is not None]
    output = np.concatenate([prediction.output for prediction in predictions])
    return Prediction(output, np.concatenate(covered) if covered else None)
