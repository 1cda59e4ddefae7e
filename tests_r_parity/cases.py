"""All parity cases, in layers from the random stream up to complete ensembles.

A case has an `id`, computes R's result in `run_in_r()`, and compares the Python result with it in
`assert_matches(expected)`. Layer names and case ids are the file names and keys in `recorded/`.
"""

import json
from functools import cache
from pathlib import Path

from tests_r_parity.layers import (
    differences,
    ensembles,
    matrices,
    partitions,
    simulators,
    stream,
    svms,
    types,
)

RECORDED_DIRECTORY = Path(__file__).parent / "recorded"
# For each layer: its cases, and the R package that they require.
LAYERS = {
    "1-stream": (stream.CASES, "base"),
    "1-partitions": (partitions.CASES, "caret"),
    "2-matrices": (matrices.CASES, "splines"),
    "2-types": (types.CASES, "splines"),
    "3-machines": (svms.CASES, "kernlab"),
    "4-simulators": (simulators.CASES, "randomMachines"),
    "5-ensembles": (ensembles.CASES, "randomMachines"),
    "6-differences": (differences.CASES, "randomMachines"),
}


@cache
def load_recorded_results(layer):
    return json.loads((RECORDED_DIRECTORY / f"{layer}.json").read_text("utf-8"))["results"]
