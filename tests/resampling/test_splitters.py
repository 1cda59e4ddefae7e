import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

from randommachines._resampling.splitters import ForwardSplit, GroupedKFold

seeds = st.integers(0, 999)


@given(seeds, st.integers(2, 6))
def test_round_robin_keeps_groups_whole_and_strata_even(seed, n_splits):
    rng = np.random.default_rng(seed)
    group_ids = rng.permutation(np.arange(40).repeat(rng.integers(1, 5, 40)))
    group_strata = rng.integers(3, size=40)
    indices = np.arange(len(group_ids))
    fold_ids = GroupedKFold(n_splits).assign_folds(indices, group_ids, group_strata[group_ids])
    by_group = np.empty(40, int)
    by_group[group_ids] = fold_ids
    assert_array_equal(by_group[group_ids], fold_ids)
    for stratum in range(3):
        assert np.ptp(np.bincount(by_group[group_strata == stratum], minlength=n_splits)) <= 1


def test_repeated_indices_share_a_fold():
    fold_ids = GroupedKFold(2).assign_folds(np.array([7, 2, 7, 4, 2]), group_ids=None)
    assert fold_ids.tolist() == [0, 0, 0, 1, 0]


@given(seeds)
def test_balanced_folds_differ_by_at_most_the_largest_group(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.geometric(0.1, 30)
    group_ids = np.arange(30).repeat(sizes)
    fold_ids = GroupedKFold(4).balance_folds(group_ids, np.zeros_like(group_ids), rng.random(30))
    assert np.ptp(np.bincount(fold_ids)) <= sizes.max()


def test_forward_split_matches_scikit_learn_on_regular_times():
    times = np.arange(60.0)
    splits = ForwardSplit(5).split_times(times)
    for split, (train, test) in zip(splits, TimeSeriesSplit(5).split(times), strict=True):
        assert_array_equal(split.train_indices, train)
        assert_array_equal(split.test_indices, test)


@given(seeds)
def test_forward_split_never_trains_on_the_future(seed):
    rng = np.random.default_rng(seed)
    times = rng.permutation(np.arange(8.0).repeat(rng.geometric(0.05, 8)))
    for split in ForwardSplit(4).split_times(times):
        assert times[split.train_indices].max() < times[split.test_indices].min()
