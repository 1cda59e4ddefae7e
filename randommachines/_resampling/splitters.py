"""Train/test splits that keep groups whole, or that follow time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from randommachines._resampling.structure import RowGroups, assign_time_blocks, impute_times
from randommachines._svm.one_vs_one import add_missing_classes
from randommachines._utils.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Split:
    train_indices: Ints
    test_indices: Ints

    def complete_classes(self, indices: Ints, classes: Ints) -> Split:
        """Add to the training rows those of `indices` whose class they lack altogether."""
        others = indices[~np.isin(indices, self.train_indices, kind="table")]
        train_indices = add_missing_classes(self.train_indices, others, classes)
        return Split(np.sort(train_indices).astype(np.int32), self.test_indices)


@dataclass(frozen=True)
class GroupedKFold:
    """Stratified k-fold assignment that never divides a group."""

    n_splits: int
    # From each group's stratum to a permutation that sorts the strata. It may shuffle within them.
    sort_groups: Callable[[Ints], Ints] = lambda strata: np.argsort(strata, kind="stable")

    def assign_folds(
        self, indices: Ints, group_ids: Ints | None, strata: Ints | None = None
    ) -> Ints:
        """Return the fold of each of `indices`, which may repeat, by round robin over groups."""
        distinct = np.flatnonzero(np.bincount(indices))
        if strata is None:
            strata = np.zeros(distinct[-1] + 1, np.intp)
        groups = RowGroups.from_rows(distinct, strata, group_ids)
        by_group = np.empty(len(groups), np.intp)
        by_group[self.sort_groups(groups.strata)] = np.arange(len(groups)) % self.n_splits
        by_row = np.empty(len(strata), np.intp)
        by_row[groups.indices] = np.repeat(by_group, np.diff(groups.starts))
        return by_row[indices]

    def balance_folds(self, group_ids: Ints, strata: Ints, jitter: Floats) -> Ints:
        """Return each row's fold, by greedy bin packing, which evens out unequal groups.

        `jitter`, of shape (n_groups,) and in [0, 1), perturbs the order so that repeats differ.
        """
        shares = np.zeros((len(jitter), strata.max() + 1))
        np.add.at(shares, (group_ids, strata), 1)
        shares /= shares.sum(axis=0)
        # The small constant breaks ties in favor of the emptiest fold.
        demands = shares + 1e-6 * shares.sum(axis=1, keepdims=True)
        loads = np.zeros((self.n_splits, shares.shape[1]))
        by_group = np.empty(len(shares), np.intp)
        for rank, group in enumerate(np.argsort(-shares.max(axis=1) * (1 + jitter))):
            fold = rank if rank < self.n_splits else (loads @ demands[group]).argmin()
            by_group[group] = fold
            loads[fold] += shares[group]
        return by_group[group_ids]


@dataclass(frozen=True)
class ForwardSplit:
    """An expanding window: each time block but the first is tested after all earlier ones."""

    n_splits: int

    def split_times(self, times: Floats) -> list[Split]:
        """Split rows by `times`, which must have more than `n_splits` distinct values."""
        blocks = assign_time_blocks(times, self.n_splits + 1)
        if blocks.max() < self.n_splits:  # a few times have most rows, so bin the distinct times
            distinct, ranks = np.unique(impute_times(times), return_inverse=True)
            blocks = ranks * (self.n_splits + 1) // len(distinct)
        return [
            Split(np.flatnonzero(blocks < block), np.flatnonzero(blocks == block))
            for block in range(1, self.n_splits + 1)
        ]


def split_by_fold(indices: Ints, fold_ids: Ints) -> list[Split]:
    """Hold out each fold in turn. Both arrays have shape (n_rows,)."""
    folds = np.unique(fold_ids)
    return [Split(indices[fold_ids != fold], indices[fold_ids == fold]) for fold in folds]


def split_by_time(indices: Ints, time_blocks: Ints) -> list[Split]:
    """Hold out each time block of `indices` in turn. `time_blocks` covers the whole table."""
    splits = []
    for block in range(time_blocks.max() + 1):
        in_train = select_training_side(time_blocks, block)[indices]
        splits.append(Split(indices[in_train], indices[time_blocks[indices] == block]))
    return splits


def select_training_side(time_blocks: Ints, block: int) -> Mask:
    """Select the rows before `block`, or those after it if they are more.

    Training on both sides would measure interpolation, which is easier than forecasting.
    """
    earlier = time_blocks < block
    later = time_blocks > block
    return earlier if earlier.sum() >= later.sum() else later
