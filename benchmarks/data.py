"""Public datasets, read from the directory that RANDOMMACHINES_DATA names."""

import json
import os
from pathlib import Path

import pandas as pd
lazy from sklearn import datasets

import randommachines as rm

R_PACKAGE_DATASETS = ("bolsafam", "ionosphere", "whosale")
SKLEARN_DATASETS = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def load_dataset(name: str) -> pd.DataFrame:
    """Load a table whose response is `y`. CSV files take their factor levels from `levels.json`."""
    if name in R_PACKAGE_DATASETS:
        return rm.data(name)
    if name in SKLEARN_DATASETS:
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        table = table.rename(columns={"target": "y"})
        table = table.rename(columns=lambda column: column.replace(" ", "."))
        return table if name == "diabetes" else table.astype({"y": "category"})
    directory = Path(os.environ["RANDOMMACHINES_DATA"])
    levels = json.loads((directory / "levels.json").read_text())[name]
    table = pd.read_csv(
        directory / f"{name}.csv",
        dtype=dict.fromkeys(levels, str),
        keep_default_na=False,
        na_values=[""],
    )
    return table.astype({column: pd.CategoricalDtype(order) for column, order in levels.items()})
