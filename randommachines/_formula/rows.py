"""The complete rows of a table."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from randommachines._formula.columns.values import Categorical, Value
from randommachines._utils.arrays import Ints, Mask

type Values = Mapping[str, Value]


@dataclass(frozen=True)
class CompleteRows:
    """The complete rows of a table in the columns that the formula uses: R's model frame."""

    values: Values
    # The index of the whole table, and the positions of these rows in it.
    index: pd.Index
    positions: Ints
    # The number of rows with a missing value in each column or term.
    missing_counts: Counter[str] = field(default_factory=Counter)

    def select_rows(self, mask: Mask) -> Self:
        if mask.all():
            return self
        values = {name: _take_rows(value, mask) for name, value in self.values.items()}
        return replace(self, values=values, positions=self.positions[mask])

    def drop_missing(self, missing: Mapping[str, Mask]) -> Self:
        """Drop the rows in any mask of `missing`, and count them under the key of that mask."""
        counts = Counter({name: int(mask.sum()) for name, mask in missing.items() if mask.any()})
        if not counts:
            return self
        dropped = np.logical_or.reduce([missing[name] for name in counts])
        return replace(self.select_rows(~dropped), missing_counts=self.missing_counts + counts)

    def format_missing_counts(self, max_items: int = 5) -> str:
        largest = self.missing_counts.most_common(max_items)
        text = ", ".join(f"{name[:60]!r} ({count:,})" for name, count in largest)
        n_omitted = len(self.missing_counts) - len(largest)
        return f"{text} and {n_omitted} more" if n_omitted else text


def _take_rows(value: Value, mask: Mask) -> Value:
    value = value.take(mask)
    if isinstance(value, Categorical) and value.kind == "text":
        # Text that occurs only in dropped rows is not a level, and must not reach a saved model.
        return value.set_levels(value.list_used_levels())
    return value
