"""The type and levels of a training column, used to read new rows and restore the original."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from randommachines._formula.columns import times
from randommachines._formula.columns.labels import LOGICAL_LEVELS, format_label, make_collation_key
from randommachines._formula.columns.times import SECONDS_PER_DAY
from randommachines._formula.columns.values import (
    Categorical,
    Numeric,
    Value,
    cast_time,
    parse_times,
)
from randommachines._utils.arrays import Floats
from randommachines.errors import DataError

_KIND_DESCRIPTIONS = {
    "number": "numbers",
    "logical": "True and False",
    "date": "dates",
    "time": "timestamps",
    "span": "time spans",
    "text": "text",
}
# The default `na_values` of `pandas.read_csv`.
_PANDAS_NA_VALUES = {
    *("None", "null", "NULL", "NA", "<NA>", "N/A", "n/a", "#NA", "#N/A", "#N/A N/A"),
    *("nan", "-nan", "NaN", "-NaN", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}


@dataclass(frozen=True)
class ColumnSpec:
    # The column label in the original table.
    key: Hashable
    kind: str
    dtype: str
    # For text or a factor: the levels, and the original value of each.
    levels: tuple[str, ...] = ()
    categories: tuple[Any, ...] = ()
    is_integer: bool = False
    # New zone-aware timestamps are converted to this zone before their date or time is read.
    zone: str | None = None
    # Whether every training row was imputed, so that `kind` is only pandas' default.
    all_missing: bool = False
    # The units of an R difftime, to which new durations are converted. None means days.
    units: str | None = None

    @property
    def has_levels(self) -> bool:
        return self.kind in ("text", "factor", "ordered")

    @cached_property
    def na_like_levels(self) -> list[str]:
        """The levels that `pandas.read_csv` parses as missing values by default."""
        return [level for level in self.levels if level in _PANDAS_NA_VALUES]

    def make_numeric(self, values: Floats, exact: Any = None) -> Numeric:
        """Wrap `values`, of shape (n_rows,), with this column's kind, time zone and units."""
        return Numeric(
            values,
            per_row=True,
            kind=self.kind,  # type: ignore[arg-type]
            is_integer=self.is_integer,
            exact=exact if self.is_integer else None,
            zone=self.zone if self.kind == "time" else None,
            units=self.units,
        )

    def select_levels(self, levels: tuple[str, ...]) -> Self:
        originals = dict(zip(self.levels, self.categories, strict=True))
        return replace(self, levels=levels, categories=tuple(originals[level] for level in levels))

    def coerce_value(self, value: Value) -> Numeric:
        """Convert `value`, from a new table, to the numeric kind of the training column."""
        missing = value.is_missing()
        if not missing.all():
            cast = self._cast_kind(value) if isinstance(value, Numeric) else self._parse_text(value)
            if cast is not None and not (cast.is_missing() & ~missing).any():
                return cast
        if missing.all() or self.all_missing:
            return self.make_numeric(np.full(len(value), np.nan))
        actual = _KIND_DESCRIPTIONS.get(value.kind, "categories")
        if isinstance(value, Categorical):
            actual += f", such as {self._find_invalid_level(value)!r}"
        raise DataError(
            f"Column {self.key!r} held {_KIND_DESCRIPTIONS[self.kind]} in training, but here it "
            f"holds {actual}. Convert it first."
        )

    def _parse_text(self, value: Categorical) -> Numeric | None:
        if self.kind == "logical":
            codes = {level: float(code) for code, level in enumerate(LOGICAL_LEVELS)}
            numbers = [codes.get(level.upper(), np.nan) for level in value.levels]
            return self.make_numeric(value.map_levels(numbers))
        if self.kind in ("date", "time"):
            return parse_times(value, self.kind, self.zone, exact=True)
        return None

    def _cast_kind(self, value: Numeric) -> Numeric | None:
        if self.kind in ("date", "time"):
            return cast_time(value, self.kind, self.zone) if value.is_datetime else None
        if self.kind == "logical":
            return self.make_numeric(np.where(np.isin(value.values, [0, 1]), value.values, np.nan))
        return None if value.is_datetime else self.make_numeric(value.values, value.exact)

    def _find_invalid_level(self, value: Categorical) -> str:
        """Return the first level that cannot be converted, or else the first level."""
        levels = pd.Series(value.list_used_levels(), dtype=object)
        parsed = self._parse_text(Categorical(np.arange(len(levels)), tuple(levels), per_row=True))
        numbers = pd.to_numeric(levels, errors="coerce") if parsed is None else parsed.values
        return str(levels[int(pd.isna(numbers).argmax())])

    def summarize_values(self, value: Value) -> list[Any]:
        """Return the type, levels, minimum and maximum of the training `value`."""
        if isinstance(value, Categorical):
            labels = list(self.categories)
            if self.kind == "text":
                labels.sort(key=lambda label: make_collation_key(format_label(label)))
            return [self.kind, labels, None, None]
        if self.kind == "logical":
            return [self.kind, [False, True], None, None]
        kind = "integer" if self.is_integer else self.kind
        observed = value.take(~value.is_missing())
        if not len(observed):
            return [kind, None, None, None]
        numbers = observed.get_exact_values()
        extremes = observed.take(np.array([numbers.argmin(), numbers.argmax()]))
        return [kind, None, *self.restore_series(extremes).tolist()]

    def restore_series(self, value: Value) -> pd.Series:
        """Convert `value` back to the dtype and labels of the original column."""
        if isinstance(value, Categorical):
            return self._restore_labels(value)
        if self.kind in ("date", "time"):
            zone = self.zone if "," in self.dtype else None  # as in "datetime64[us, UTC]"
            seconds = value.values * SECONDS_PER_DAY if self.kind == "date" else value.values
            timestamps = times.convert_to_timestamps(seconds, zone)
            return pd.Series(timestamps).astype(pd.api.types.pandas_dtype(self.dtype))
        unit_seconds = times.SECONDS_PER_UNIT[self.units or "days"]
        if self.dtype == "time":  # times of day, stored as durations since midnight
            timestamps = times.convert_to_timestamps(value.values * unit_seconds, zone=None)
            return pd.Series(timestamps).dt.time
        series: pd.Series = pd.Series(value.values)
        if self.dtype.startswith("timedelta"):
            series = pd.to_timedelta((series * unit_seconds * 1e6).round(), unit="us")
        elif value.exact is not None:
            return pd.Series(value.exact, dtype=self.dtype).mask(value.is_missing())
        elif value.is_missing().any() and self.dtype.startswith(("bool", "int", "uint")):
            # The training dtype cannot represent a missing value.
            return series.astype("boolean") if self.kind == "logical" else series
        return series.astype(pd.api.types.pandas_dtype(self.dtype))

    def _restore_labels(self, value: Categorical) -> pd.Series:
        if self.kind != "text":
            categories = pd.Index(self.categories, tupleize_cols=False)
            dtype = pd.CategoricalDtype(categories, ordered=self.kind == "ordered")
            return pd.Series(pd.Categorical.from_codes(value.codes, dtype=dtype))
        originals = dict(zip(self.levels, self.categories, strict=True))
        labels = [originals.get(level, level) for level in value.levels]
        lookup = np.array([*labels, None], object)  # the code -1 selects None
        return pd.Series(lookup[value.codes], dtype=object if self.dtype == "object" else None)
