"""Every random draw of a fit, in R's order. Nothing else in the fit touches the stream."""

from collections.abc import Callable

import numpy as np

from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.settings import MIN_CLASS_ROWS
from randommachines._resampling.splitters import GroupedKFold
from randommachines._resampling.structure import RowGroups
from randommachines._svm.jobs import TrainingData
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.rstream import RStream

_TRAIN_FRACTION = 0.75
_MAX_UNSTRATIFIED_ATTEMPTS = 5
# Where no sample can meet every constraint, as with one row in each class, the last is taken.
_MAX_ATTEMPTS = 200
# A subsample oversamples a rare class up to this many rows.
_RARE_CLASS_QUOTA = 100

# From a population size and a sample size, to that many positions in the population.
type Draw = Callable[[int, int], Ints]


class Sampler:
    """It takes and returns row indices. Rows that share one of `group_ids` are drawn together."""

    def __init__(
        self,
        stream: RStream,
        data: TrainingData,
        policy: CompatibilityPolicy,
        group_ids: Ints | None = None,
    ) -> None:
        self._stream = stream
        self._policy = policy
        self.group_ids = group_ids
        self.classes = data.classes
        self._n_classes = data.n_classes
        self._n_strata = max(data.n_classes, 1)
        self._choose: Draw = stream.sample_without_replacement

    def use_numpy_generator(self) -> None:
        """Stop reproducing R's shuffle, which takes a Python step for each row."""
        generator = np.random.default_rng(self.draw_seed())
        self._choose = lambda size, count: generator.choice(size, count, replace=False)

    def draw_seed(self) -> int:
        return int(self._stream.draw_uniform(1)[0] * 2**32)

    def _group_rows(self, indices: Ints) -> RowGroups:
        return RowGroups.from_rows(indices, self.classes, self.group_ids)

    def _count_rows_by_class(self, indices: Ints) -> Ints:
        return np.bincount(self.classes[indices], minlength=self._n_strata)

    def count_groups_by_class(self, indices: Ints) -> Ints:
        if self.group_ids is None:
            return self._count_rows_by_class(indices)
        pairs = np.unique(self.group_ids[indices] * self._n_strata + self.classes[indices])
        return np.bincount(pairs % self._n_strata, minlength=self._n_strata)

    def split_holdout(self, n_rows: int) -> tuple[Ints, Ints]:
        """Return training rows in drawn order, and the rest. A tiny table serves as both."""
        indices = np.arange(n_rows)
        groups = self._group_rows(indices)
        train = self._draw_subset(groups, round(_TRAIN_FRACTION * len(groups)), quotas=None)
        test = np.delete(indices, train)
        return train, test if len(test) else train

    def subsample_groups(self, indices: Ints, size: int) -> Ints:
        """Draw about `size` distinct rows, in whole groups, with enough of every class."""
        if len(indices) <= size:
            return indices
        groups = self._group_rows(indices)
        quotas = self._oversample_quotas(groups, size)
        return np.sort(self._draw_subset(groups, groups.count_groups_for(size), quotas))

    def subsample_rows(self, indices: Ints, size: int) -> Ints:
        """Draw about `size` distinct rows, whatever their groups."""
        if len(indices) <= size:
            return indices
        rows = RowGroups.from_rows(indices, self.classes, group_ids=None)
        quotas = self._oversample_quotas(rows, size)
        return np.sort(self._draw_groups(rows, size, quotas, self._choose))

    def _draw_subset(self, groups: RowGroups, n_groups: int, quotas: Ints | None) -> Ints:
        required = np.minimum(self.count_groups_by_class(groups.indices), MIN_CLASS_ROWS)
        for _ in range(_MAX_ATTEMPTS):
            drawn = self._draw_groups(groups, n_groups, quotas, self._choose)
            if (self.count_groups_by_class(drawn) >= required).all():
                return drawn
            if quotas is None:
                quotas = self._stratify_quotas(groups, n_groups)
        return groups.indices

    def draw_bootstraps(self, indices: Ints, size: int, count: int) -> list[Ints]:
        """Draw `count` samples that each have every class, and leave some row out of bag."""
        groups = self._group_rows(indices)
        n_groups = groups.count_groups_for(size)
        quotas = self._oversample_quotas(groups, size)
        draw = self._stream.sample_with_replacement
        if quotas is None:
            strata = groups.strata if self._n_classes else None
            drawn = self._policy.draw_bootstraps(self._stream, len(groups), n_groups, count, strata)
            samples = [groups.expand_groups(sample) for sample in drawn]
        else:
            samples = [self._draw_groups(groups, n_groups, quotas, draw) for _ in range(count)]

        required = np.minimum(self._count_rows_by_class(indices), MIN_CLASS_ROWS)
        for index, sample in enumerate(samples):
            for attempt in range(1, _MAX_ATTEMPTS):
                is_complete = (self._count_rows_by_class(sample) >= required).all()
                if is_complete and len(find_out_of_bag(indices, sample, self.group_ids)):
                    break
                retry_quotas = quotas
                if quotas is None and attempt > _MAX_UNSTRATIFIED_ATTEMPTS:
                    retry_quotas = self._stratify_quotas(groups, n_groups)
                sample = self._draw_groups(groups, n_groups, retry_quotas, draw)
            has_every_class = self._count_rows_by_class(sample).all()
            samples[index] = (sample if has_every_class else indices).astype(np.int32)
        return samples

    def _draw_groups(self, groups: RowGroups, count: int, quotas: Ints | None, draw: Draw) -> Ints:
        """Return the rows of `count` groups, or of `quotas` groups of each class."""
        if quotas is None:
            return groups.expand_groups(draw(len(groups), min(count, len(groups))))
        drawn = []
        for stratum, quota in enumerate(quotas.tolist()):
            candidates = np.flatnonzero(groups.strata == stratum)
            if len(candidates):
                drawn.append(candidates[draw(len(candidates), min(quota, len(candidates)))])
        return groups.expand_groups(np.concatenate(drawn))

    def _stratify_quotas(self, groups: RowGroups, count: int) -> Ints:
        sizes = np.bincount(groups.strata, minlength=self._n_strata)
        return np.maximum(np.round(count * sizes / len(groups)).astype(np.intp), MIN_CLASS_ROWS)

    def _oversample_quotas(self, groups: RowGroups, size: int) -> Ints | None:
        """Return each class's groups in a sample of `size` rows; None if no class is too rare."""
        count = groups.count_groups_for(size)
        sizes = np.bincount(groups.strata, minlength=self._n_strata)
        quota = min(groups.count_groups_for(_RARE_CLASS_QUOTA), count // (2 * self._n_strata))
        floors = np.minimum(sizes, quota)
        is_rare = count * sizes < floors * len(groups)
        if size >= len(groups.indices) or not is_rare.any():
            return None
        others = ((count - floors[is_rare].sum()) * sizes / sizes[~is_rare].sum()).round()
        return np.maximum(np.where(is_rare, floors, others.astype(np.intp)), MIN_CLASS_ROWS)

    def needs_oversampling(self, indices: Ints, size: int) -> bool:
        return self._oversample_quotas(self._group_rows(indices), size) is not None

    def draw_kernels(self, lambdas: Floats, count: int) -> Ints:
        return self._stream.sample_weighted(lambdas, count)

    def allocate_kernels(self, lambdas: Floats, count: int) -> Ints:
        """Draw by systematic sampling, so that each kernel gets its share to within one."""
        points = (self._stream.draw_uniform(1) + np.arange(count)) / count
        return np.searchsorted(np.cumsum(lambdas)[:-1], points, "right")

    def draw_gamma_pairs(self, sample: Ints) -> tuple[Ints, Ints]:
        half = len(sample) // 2
        drawn = self._stream.sample_with_replacement(len(sample), 2 * half)
        return drawn[:half], drawn[half:]

    def draw_weighted_rows(self, indices: Ints, weights: Floats, count: int) -> Ints:
        """Draw without replacement by exponential keys, which rounding seldom reorders."""
        keys = np.random.default_rng(self.draw_seed()).exponential(size=len(indices)) / weights
        return np.sort(indices[np.argsort(keys, kind="stable")[:count]])

    def shuffle_indices(self, indices: Ints) -> Ints:
        return indices[self._choose(len(indices), len(indices))]

    def shuffle_within_classes(self, classes: Ints) -> Ints:
        """Return a permutation that sorts `classes`, with ties in random order."""
        by_class = np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum()[:-1])
        return np.concatenate([self.shuffle_indices(positions) for positions in by_class])

    def assign_folds(self, indices: Ints, n_folds: int) -> Ints:
        splitter = GroupedKFold(n_folds, self.shuffle_within_classes)
        return splitter.assign_folds(indices, self.group_ids, self.classes)


def find_out_of_bag(indices: Ints, sample: Ints, group_ids: Ints | None = None) -> Ints:
    """Return those of `indices` that are not in `sample` and share no group with it, in order."""
    keys = indices if group_ids is None else group_ids[indices]
    sampled_keys = sample if group_ids is None else group_ids[sample]
    in_bag = np.zeros(max(keys.max(), sampled_keys.max()) + 1, bool)
    in_bag[sampled_keys] = True
    return indices[~in_bag[keys]]
