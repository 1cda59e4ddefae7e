"""Live R saves a random table and reports each value. `readRDS` must agree."""

import os
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import randommachines as rm
from randommachines.parity import bridge

MAKE_AND_REPORT = Path(__file__).with_suffix(".R").read_text("utf-8")
PACKAGES = (
    "bit64",
    "data.table",
    "hardhat",
    "haven",
    "hms",
    "lubridate",
    "survival",
    "tibble",
    "vctrs",
)
LOCAL_TIME_ZONES = ("UTC", "Europe/Berlin", "America/Sao_Paulo", "JST-9")


def format_value(value):
    """Format `value` as tables.R does."""
    if isinstance(value, str):
        return f"text {value}"
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
        return "|".join(map(format_value, value))
    if pd.isna(value):
        return "NA"
    if isinstance(value, pd.Timestamp) and value.tz:
        return f"time {value.timestamp():.17g} {value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, pd.Timestamp):
        return f"date {value:%Y-%m-%d}"
    if isinstance(value, pd.Timedelta):
        return f"duration {value.total_seconds():.17g}"
    if isinstance(value, bool | np.bool_):
        return f"logical {str(value).upper()}"
    if isinstance(value, complex):
        return f"complex {value.real:.17g} {value.imag:.17g}"
    if isinstance(value, int | np.integer):
        return f"number {value}"
    return f"number {value + 0:.17g}".replace("inf", "Inf")


def format_column(column, *, is_list):
    if column.dtype == "category":
        pairs = zip(column.cat.codes, column, strict=True)
        return ["NA" if code < 0 else f"level {code + 1} {label}" for code, label in pairs]
    return ["" if is_list and value is None else format_value(value) for value in column]


def check_random_table(seed, output_directory):
    """Return the number of values, all of which must agree with R."""
    path = Path(output_directory) / "table.rds"
    with mock.patch.dict(os.environ, TZ=LOCAL_TIME_ZONES[seed % len(LOCAL_TIME_ZONES)]):
        expected = bridge.call_r(MAKE_AND_REPORT, seed, str(path))
        table = rm.readRDS(path)
    assert list(table) == list(expected["values"])
    row_names = table.index + 1 if table.index.dtype.kind == "i" else table.index
    assert list(map(format_value, row_names)) == expected["rows"]
    for name, column in table.items():
        # Only list columns have both this name and this dtype.
        actual = format_column(column, is_list=name.startswith("z") and column.dtype == object)
        assert actual == expected["values"][name], (name, actual, expected["values"][name])
    levels = {
        name: [str(column.cat.ordered).upper(), *column.cat.categories]
        for name, column in table.select_dtypes("category").items()
    }
    assert levels == (expected["levels"] or {})
    return table.size
