"""Serialization of labels: classes, categories, column names and the index."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from randommachines.storage import Document


def _parse_timestamp(text: str, zone: str | None) -> Any:
    timestamp: Any = pd.Timestamp(text)
    return timestamp.tz_convert(zone) if zone else timestamp


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "interval": pd.Interval,
    "timestamp": _parse_timestamp,
    "timedelta": pd.Timedelta,
    "period": pd.Period,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
}


def serialize_label(value: Any) -> Any:
    """Return a JSON scalar, or [type name, *arguments]. An unknown type becomes a string."""
    if value is pd.NA or value is pd.NaT:
        return ["NA" if value is pd.NA else "NaT"]
    match value:
        # np.timedelta64 is a subclass of np.integer.
        case np.bool_() | np.integer() | np.floating() if not isinstance(value, np.timedelta64):
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case tuple():
            return ["tuple", *map(serialize_label, value)]
        case pd.Interval():
            return ["interval", *map(serialize_label, (value.left, value.right, value.closed))]
        case datetime.datetime():
            # zoneinfo or pytz may name the zone. Otherwise the string's UTC offset applies.
            zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
            return ["timestamp", value.isoformat(), zone]
        case datetime.timedelta():
            return ["timedelta", str(pd.Timedelta(value))]
        case pd.Period():
            return ["period", str(value), value.freqstr]
        case datetime.date():
            return ["date", value.isoformat()]
        case datetime.time():
            return ["time", value.isoformat()]
        case Decimal():
            return ["decimal", str(value)]
        case UUID():
            return ["uuid", str(value)]
        case bytes():
            return ["bytes", value.hex()]
    return str(value)


def deserialize_label(saved: Any) -> Any:
    if not isinstance(saved, list):
        return saved
    return _CONSTRUCTORS[saved[0]](*map(deserialize_label, saved[1:]))


def serialize_index(index: pd.Index) -> Document:
    saved = {"name": serialize_label(index.name)}
    if isinstance(index, pd.MultiIndex):
        levels = map(index.get_level_values, range(index.nlevels))
        return saved | {"levels": list(map(serialize_index, levels))}
    if isinstance(index, pd.RangeIndex):
        return saved | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        used = index.remove_unused_categories()  # the others are labels of excluded rows
        saved["categories"] = serialize_index(used.categories)
        return saved | {"codes": used.codes, "ordered": bool(used.ordered)}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufmM":
        return saved | {"array": index.to_numpy()}
    return saved | {"values": list(map(serialize_label, index)), "object": index.dtype == object}


def deserialize_index(saved: Document) -> pd.Index:
    values: Any = saved.get("array")
    if "levels" in saved:
        return pd.MultiIndex.from_arrays(list(map(deserialize_index, saved["levels"])))
    if "range" in saved:
        values = range(*saved["range"])
    elif "categories" in saved:
        categories = deserialize_index(saved["categories"])
        values = pd.Categorical.from_codes(saved["codes"], categories, saved["ordered"])
    elif values is None:
        values = list(map(deserialize_label, saved["values"]))
    dtype: Any = object if saved.get("object") else None
    name = deserialize_label(saved["name"])
    index: pd.Index = pd.Index(values, dtype=dtype, name=name, tupleize_cols=False)
    return index
