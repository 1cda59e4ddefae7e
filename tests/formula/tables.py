"""The synthetic tables that the formula cases use, with R's column types."""

import json
from pathlib import Path

import pandas as pd

CASES = Path(__file__).parent / "cases"


def read_table(name):
    table = pd.read_csv(CASES / f"{name}.csv", encoding="utf-8")
    for column, spec in json.loads((CASES / "columns.json").read_text("utf-8")).items():
        if "levels" in spec:
            table[column] = pd.Categorical(table[column], spec["levels"], spec["type"] == "ordered")
        elif spec["type"] == "Date":
            table[column] = pd.to_datetime(table[column])
    return table


TRAIN = read_table("train")
NEWDATA = read_table("newdata")
