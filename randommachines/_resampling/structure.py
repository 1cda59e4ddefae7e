"""The dependence among a table's rows: groups, duplicates and time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from randommachines._utils.arrays import Floats, Ints

_N_TIME_BLOCKS = 6


@dataclass(frozen=True)
class SampleStructure:
    """Each array has shape (n_rows,), and is None where the rows have no such dependence."""

    # Rows that are held out together: the caller's groups, merged with sets of duplicates.
    group_ids: Ints | None = None
    # Rows whose inputs are equal beyond chance.
    duplicate_ids: Ints | None = None
    # The time that orders the rows, in days.
    times: Floats | None = None
    # Groups that are levels of a predictor. Only a validation ensemble holds these out.
    validation_group_ids: Ints | None = None

    @cached_property
    def time_blocks(self) -> Ints | None:
        return None if self.times is None else assign_time_blocks(self.times, _N_TIME_BLOCKS)

    def get_group_ids(self, indices: Ints) -> Ints:
        """Return the group of each row in `indices`. Without groups, each row is its own."""
        return indices if self.group_ids is None else self.group_ids[indices]


@dataclass(frozen=True)
class RowGroups:
    """Row indices in compressed form, so that whole groups can be drawn."""

    # Sorted by group; and the (n_groups + 1,) positions at which the groups start.
    indices: Ints
    starts: Ints
    # The stratum of each group, which is the rarest among its rows.
    strata: Ints

    @classmethod
    def from_rows(cls, indices: Ints, strata: Ints, group_ids: Ints | None) -> Self:
        """Group the rows in `indices`. `strata` and `group_ids` cover the whole table."""
        if group_ids is None:
            return cls(indices, np.arange(len(indices) + 1), strata[indices])
        stratum_sizes = np.bincount(strata[indices])[strata[indices]]
        indices = indices[np.lexsort((stratum_sizes, group_ids[indices]))]
        starts = np.flatnonzero(np.diff(group_ids[indices], prepend=-1, append=-1))
        return cls(indices, starts, strata[indices[starts[:-1]]])

    def __len__(self) -> int:
        return len(self.strata)

    def count_groups_for(self, n_rows: int) -> int:
        """Return how many groups hold `n_rows` rows, on average."""
        return max(round(n_rows * len(self) / len(self.indices)), 1)

    def expand_groups(self, groups: Ints) -> Ints:
        """Return the row indices of `groups`, which are positions that may repeat."""
        if len(self) == len(self.indices):
            return self.indices[groups]
        sizes = np.diff(self.starts)[groups]
        offsets = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return np.asarray(self.indices[np.repeat(self.starts[groups], sizes) + offsets])


def select_time_variable(times: Mapping[str, Floats]) -> str | None:
    """Return the varying time whose maximum is latest, which excludes a date of birth."""
    observed = {name: days[~np.isnan(days)] for name, days in times.items()}
    ends = {name: days.max() for name, days in observed.items() if len(days) and np.ptp(days)}
    return max(ends, key=ends.__getitem__, default=None)


def assign_time_blocks(times: Floats, n_blocks: int) -> Ints:
    """Bin rows by quantiles of time. Equal times share a block, and NaN counts as the median."""
    times = impute_times(times)
    ordered = np.sort(times)
    midranks = (ordered.searchsorted(times) + ordered.searchsorted(times, "right")) / 2
    blocks = (n_blocks * midranks / len(times)).astype(np.intp)
    return np.unique(blocks, return_inverse=True)[1]


def impute_times(times: Floats) -> Floats:
    return np.where(np.isnan(times), np.nanmedian(times), times)
