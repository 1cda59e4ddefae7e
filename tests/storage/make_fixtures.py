"""Write saved models for the current format: `python -m tests.storage.make_fixtures`.

Run it once for each format. Existing files represent users' files, and are never rewritten.
"""

import json
from pathlib import Path

import numpy as np

import randommachines as rm
from randommachines.storage.migrations import FORMAT_VERSION
from tests.helpers import SIX_KERNELS, fit_model, make_mixed_table

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
FORMAT_1_CASES = {
    "regression": (
        "regression",
        {"formula": "y ~ poly(a, 2) + ns(b, 2) + scale(b):f + s", "beta": 0},
    ),
    "probabilities": ("two", {"kernels": SIX_KERNELS, "automatic_tuning": True, "B": 12}),
    "labels": ("two", {"prob_model": False, "class_weight": {"no": 2}}),
    "three-classes": ("three", {"sample_size": 25}),
    "tuned": ("three", {"formula": "y ~ exp(2 * a) + b + f", "tune": True}),
    "compat": ("two", {"compat": "0.1.1", "prob_model": False}),
}
# Since format 2.
FORMAT_2_CASES = {
    "tuned-regression": ("regression", {"tune": True, "kernels": ["manhattandot", "polydot"]}),
    "imputed": ("two", {"formula": "y ~ log(ifelse(a > 1, NA, b)) + f", "na_action": "impute"}),
    "weights": ("regression", {"weights": [1, 2, 0] * 15}),
    "groups": ("three", {"groups": [row // 2 for row in range(45)]}),
}
# Since format 3. Each has its number of rows, and the columns of `add_structured_columns`.
FORMAT_3_CASES = {
    "cells": (2100, {"formula": "ripples ~ a + b", "tune": True, "B": 2}),
    "level-effects": (120, {"formula": "y ~ a + many", "tune": True, "na_action": "impute"}),
    "time": (60, {"formula": "y ~ a + as.Date(day)", "B": 6}),
}


def add_structured_columns(table):
    level_codes = np.arange(len(table)) % 20
    return table.assign(
        y=table["y"] + level_codes,
        many=level_codes.astype(str) + np.array(["th"], object),
        day=np.arange(len(table)),
        ripples=np.sin(9 * table["a"]) * np.sin(4 * table["b"]),
    )


def generate_cases():
    newdata = make_mixed_table(6, seed=1)
    for kind, (task, arguments) in (FORMAT_1_CASES | FORMAT_2_CASES).items():
        yield kind, make_mixed_table(45, task=task), newdata, arguments
    for kind, (n_rows, arguments) in FORMAT_3_CASES.items():
        table = add_structured_columns(make_mixed_table(n_rows))
        yield kind, table, add_structured_columns(newdata), arguments


def main():
    FIXTURE_DIRECTORY.mkdir(exist_ok=True)
    for kind, table, newdata, arguments in generate_cases():
        path = FIXTURE_DIRECTORY / f"format-{FORMAT_VERSION}-{kind}.rm"
        if not path.exists():
            model = fit_model(table, **arguments)
            newdata = newdata.drop(columns="y")
            rm.save(model, path)
            expected = {
                "newdata": newdata.to_dict("list"),
                "predicted": model.predict(newdata).to_numpy().tolist(),
                "oob_score": model.oob_score,
                "lambda_values": model.lambda_values,
                "train_index": model.train.index.tolist(),
            }
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
