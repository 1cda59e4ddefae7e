"""Validation ensembles, which are scored in place of members that saw every group or time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from randommachines._ensemble.ensemble import Ensemble, Member
from randommachines._resampling.splitters import Split
from randommachines._svm.one_vs_one import add_missing_classes
from randommachines._utils.arrays import Ints


def build_validation_ensemble(
    members: list[Member],
    splits: list[Split],
    classes: Ints,
    fit_members: Callable[[list[Member], Ints], Ensemble],
    *,
    is_time_ordered: bool,
) -> Ensemble:
    """Assign `splits` to `members` in turn, and refit each on the part of its sample that trains.

    `fit_members` gets the new members and the index of each one's split. Under time order a member
    is evaluated on its split's test rows alone, since it may have trained on other blocks' future.
    """
    split_indices = np.arange(len(members)) % len(splits)
    # Members that share a sample and a split share the resulting array too.
    samples: dict[tuple[int, int], Ints] = {}
    restricted = []
    for member, index in zip(members, split_indices.tolist(), strict=True):
        sample = member.train_indices
        key = id(sample), index
        if key not in samples:
            in_train = np.isin(sample, splits[index].train_indices, kind="table")
            samples[key] = add_missing_classes(sample[in_train], sample[~in_train], classes)
        test_indices = splits[index].test_indices if is_time_ordered else None
        restricted.append(replace(member, train_indices=samples[key], test_indices=test_indices))
    return fit_members(restricted, split_indices)
