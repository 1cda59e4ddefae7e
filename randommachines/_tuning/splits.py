"""The splits on which tuned members, validation members and the search train and are scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from randommachines._ensemble.sampler import Sampler
from randommachines._ensemble.settings import Settings
from randommachines._resampling.oversampling import compute_calibrated_costs, compute_class_ratios
from randommachines._resampling.splitters import GroupedKFold, Split, split_by_fold, split_by_time
from randommachines._tuning import config
from randommachines._tuning.offset import Offset
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.scoring import Scorer
from randommachines._utils.arrays import Floats, Ints, subsample_indices


@dataclass(frozen=True)
class EnsembleSplits:
    """A component has a model for each split in `bagging`, and then each in `validation`."""

    # The members take these in turn; validation members, one for each time block or fold.
    bagging: list[Split]
    validation: list[Split]
    # By index, the splits that choose hyperparameters, with the rows on which they do.
    selection: dict[int, Split]
    sample_size: int
    # (n_classes,): the cost of a training row.
    class_costs: Floats

    @property
    def samples(self) -> list[Ints]:
        return [split.train_indices for split in self.bagging + self.validation]

    @property
    def is_single_leaf(self) -> bool:
        return self.sample_size <= config.MAX_LEAF_ROWS

    @property
    def leaf_size(self) -> int:
        return max(config.MAX_LEAF_ROWS**2 // self.sample_size, config.MIN_LEAF_ROWS)


@dataclass(frozen=True)
class SearchFolds:
    """The rows on which every candidate of the search trains and is scored."""

    # Sorted by leaf; and the (n_leaves + 1,) positions at which the leaves start.
    indices: Ints
    leaf_starts: Ints
    # Their entries are positions in `indices`.
    splits: list[Split]
    # For the rows at `indices`, with a split for each fold.
    offset: Offset
    class_costs: Floats
    # For the test rows of all folds, concatenated.
    scorer: Scorer

    def gather_held_out(self, values: Floats) -> Floats:
        """Select each fold's test rows from (len(indices), n_folds, n_outputs) values."""
        return np.concatenate([values[each.test_indices, k] for k, each in enumerate(self.splits)])

    @cached_property
    def offset_predictions(self) -> Floats:
        total = self.offset.sum_terms()
        assert total is not None
        return self.scorer.calibrate_decisions(self.gather_held_out(total).astype(float))

    @cached_property
    def max_useful_loss(self) -> float:
        """The loss below which local SVMs are worth adding to the offset."""
        if self.offset.nystroem is None:
            return math.inf
        loss = self.scorer.compute_loss(self.offset_predictions)
        return loss - config.MIN_LOCAL_GAIN * abs(loss)


def draw_ensemble_splits(
    data: TuningData, sampler: Sampler, settings: Settings, class_costs: Floats
) -> EnsembleSplits:
    """Draw stratified folds: a bootstrap would tilt the classes against its out-of-bag rows."""
    indices = data.train_indices
    size = settings.resolve_sample_size(len(indices), data.dataset.n_classes)
    bagging: list[Split] = []
    while len(bagging) < (settings.B if size <= config.MAX_LEAF_ROWS else 1):
        bagging += split_by_fold(indices, sampler.assign_folds(indices, config.N_FOLDS))
    structure = data.dataset.structure
    validation = []
    if structure.time_blocks is not None:
        validation = split_by_time(indices, structure.time_blocks)
    elif structure.validation_group_ids is not None:
        # Without a random draw, so that the members are the same as without these groups.
        splitter = GroupedKFold(config.N_FOLDS)
        fold_ids = splitter.assign_folds(indices, structure.validation_group_ids, sampler.classes)
        validation = split_by_fold(indices, fold_ids)

    def limit_sample(split: Split) -> Split:
        sample = split.complete_classes(indices, sampler.classes).train_indices
        return Split(sampler.subsample_groups(sample, size), split.test_indices)

    bagging = list(map(limit_sample, bagging))
    validation = list(map(limit_sample, validation))
    first_sample = bagging[0].train_indices
    if len(indices) < len(data.y):
        selection = {0: Split(first_sample, np.arange(len(indices), len(data.y)))}
    elif structure.time_blocks is not None:  # the latest block comes first
        selection = dict(list(enumerate(validation, len(bagging)))[::-1])
    else:
        selection = dict(enumerate(bagging))
    if sampler.needs_oversampling(indices, size):
        ratios = compute_class_ratios(sampler.classes[indices], sampler.classes[first_sample])
        class_costs = compute_calibrated_costs(class_costs, ratios)
    return EnsembleSplits(bagging, validation, selection, size, class_costs)


def draw_single_leaf_folds(
    data: TuningData, splits: EnsembleSplits, sampler: Sampler
) -> SearchFolds:
    indices = sampler.subsample_groups(data.train_indices, splits.sample_size)
    time_blocks = data.dataset.structure.time_blocks
    if data.dataset.n_train < len(data.y):
        test = splits.selection[0].test_indices
        test = test[subsample_indices(len(test), config.SEARCH_MAX_ROWS)]
        return _build_folds(data, splits, [np.concatenate([indices, test])], [Split(indices, test)])
    if time_blocks is not None:
        folds = split_by_time(indices, time_blocks)
    else:
        n_folds = config.N_FOLDS - (len(indices) >= config.MIN_ROWS_FOR_FEWER_FOLDS)
        folds = split_by_fold(indices, sampler.assign_folds(indices, n_folds))
        counts = sampler.count_groups_by_class(indices)
        fraction = config.SEARCH_GROUPS / int(counts.sum())
        if len(counts) > 1:
            n_events = max(int(counts.sum() - counts.max()), 1)
            fraction = max(fraction, config.SEARCH_EVENTS / n_events)
        folds = folds[: math.ceil(n_folds * fraction)]
    folds = [fold.complete_classes(indices, sampler.classes) for fold in folds]
    return _build_folds(data, splits, [indices], folds)


def draw_leaf_folds(
    data: TuningData,
    splits: EnsembleSplits,
    sampler: Sampler,
    leaves: list[Ints],
    offset: Offset,
) -> SearchFolds:
    """Restrict the first selection splits to a few of `leaves`."""
    selected = list(splits.selection)[: config.SEARCH_MAX_FOLDS]
    folds = [splits.selection[index] for index in selected]
    in_test = np.zeros(len(data.y), bool)
    in_test[np.concatenate([fold.test_indices for fold in folds])] = True
    n_rows = min(config.SEARCH_MAX_ROWS, config.SEARCH_MAX_FRACTION * data.dataset.n_train)
    leaves = sample_leaves(sampler, leaves, [int(in_test[leaf].sum()) for leaf in leaves], n_rows)
    leaves = leaves[: config.SEARCH_MAX_LEAVES]
    search_folds = _build_folds(data, splits, leaves, folds)
    return replace(search_folds, offset=offset.take(search_folds.indices, selected))


def sample_leaves(
    sampler: Sampler, leaves: list[Ints], sizes: list[int], total_size: float
) -> list[Ints]:
    """Draw leaves at random until their `sizes` add up to `total_size`."""
    order = sampler.shuffle_indices(np.flatnonzero(sizes))
    count = np.cumsum(np.take(sizes, order)).searchsorted(total_size) + 1
    return [leaves[index] for index in order[:count]]


def _build_folds(
    data: TuningData, splits: EnsembleSplits, leaves: Sequence[Ints], folds: list[Split]
) -> SearchFolds:
    indices = np.concatenate(leaves)

    def find_positions(rows: Ints) -> Ints:
        return np.flatnonzero(np.isin(indices, rows, kind="table"))

    folds = [Split(find_positions(f.train_indices), find_positions(f.test_indices)) for f in folds]
    scorer = data.build_scorer(indices[np.concatenate([fold.test_indices for fold in folds])])
    leaf_starts = np.cumsum([0, *map(len, leaves)])
    return SearchFolds(indices, leaf_starts, folds, Offset(), splits.class_costs, scorer)
