"""Levels of new rows that were absent from training, or that were parsed as missing values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from randommachines._formula.columns.values import Categorical, Value, coerce_text
from randommachines.errors import DataError, format_count, format_values, warn


class UnseenLevels:
    """Converts unseen levels to missing values and counts their rows, for a single message."""

    def __init__(self) -> None:
        # By column or call: the row count of each unseen label, and the training levels.
        self._unseen: dict[str, tuple[Counter[str], Sequence[str]]] = {}
        # By column: the number of missing values, and the levels that they may have been.
        self._missing_counts: Counter[str] = Counter()
        self._na_like_levels: dict[str, Sequence[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._unseen)

    def match_levels(self, name: str, value: Categorical, levels: Sequence[str]) -> Categorical:
        """Recode `value` to the training `levels`, ignoring case where the match is unique."""
        if value.levels == tuple(levels):
            return value
        known = set(levels)
        unknown = [level for level in value.list_used_levels() if level not in known]
        if not unknown:
            return value.set_levels(levels)
        matches = _match_ignoring_case(unknown, levels)
        row_counts = dict(zip(value.levels, value.count_levels().tolist(), strict=True))
        if unseen := {level: row_counts[level] for level in unknown if not matches[level]}:
            counts, _ = self._unseen.setdefault(name, (Counter(), levels))
            counts.update(unseen)
        labels = [matches.get(level, level) for level in value.levels]
        matched = value.rename_levels(labels).set_levels(levels)
        return replace(matched, is_new=matched.is_missing() & ~value.is_missing())

    def track_na_like_levels(self, name: str, value: Value, levels: Sequence[str]) -> None:
        """Record whether `levels`, such as "None", may have been parsed as missing in `value`."""
        self._missing_counts[name] += int(value.is_missing().sum())
        # If one such level was read as a label, then all were, also in other chunks.
        if set(levels).isdisjoint(coerce_text(value).list_used_levels()):
            self._na_like_levels.setdefault(name, levels)
        else:
            self._na_like_levels[name] = ()

    def __str__(self) -> str:
        return "\n".join(_format_unseen(name, *entry) for name, entry in self._unseen.items())

    def report_levels(self, *, imputed: bool, mixed: bool) -> None:
        """Warn of NA-like levels. Unseen levels are an error, unless `imputed` or `mixed`."""
        lines = [
            f"Column {name!r} is missing in {format_count(self._missing_counts[name], 'row')}, "
            f"and no row has its level {' or '.join(map(repr, levels))}.\n"
            for name, levels in self._na_like_levels.items()
            if levels and self._missing_counts[name]
        ]
        if lines:
            warn(
                f"{''.join(lines)}pandas.read_csv parses such text as missing. If it read the "
                'table, pass keep_default_na=False and the true markers, as in na_values=[""].'
            )
        if self._unseen and mixed:
            warn(f"{self}\nThey are predicted as an average level, with wider intervals.")
        elif self._unseen and imputed:
            warn(f"{self}\nThey count as missing.")
        elif self._unseen:
            raise DataError(
                f"{self}\nCorrect such labels, declare them as categories in `train`, or fit with "
                'na_action="impute", which treats them as missing.'
            )


def _match_ignoring_case(labels: list[str], levels: Sequence[str]) -> dict[str, str | None]:
    """Map each label to the only level that equals it ignoring case, or to None."""
    counts = Counter(level.casefold() for level in levels)
    unique = {level.casefold(): level for level in levels if counts[level.casefold()] == 1}
    return {label: unique.get(label.casefold()) for label in labels}


def _format_unseen(name: str, row_counts: Counter[str], levels: Sequence[str]) -> str:
    labels = [label for label, _ in row_counts.most_common()]
    message = (
        f"{name} has the {'levels' if len(labels) > 1 else 'level'} "
        f"{format_values(labels, max_values=3)} in {format_count(row_counts.total(), 'row')}, "
        f"which training did not. Its levels are {format_values(levels, max_values=6)}."
    )
    level_numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    label_numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
    if label_numbers.notna().all() and label_numbers.isin(level_numbers).all():
        message += " They were probably parsed as numbers; read the column with dtype=str."
    return message
