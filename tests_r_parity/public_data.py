"""Calls to the R package on public datasets, and the recording of their results."""

import json

import numpy as np

from benchmarks.data import load_dataset
from randommachines.parity import bridge
from tests_r_parity.cases import RECORDED_DIRECTORY
from tests_r_parity.synthetic import round_significant

RECORDS_PATH = RECORDED_DIRECTORY / "public_data.json"
RECORDS = json.loads(RECORDS_PATH.read_text())
N_PREDICTED_ROWS = 80


def split_table(record, table):
    """Return the arguments `train` and `validation`, which may be None."""
    validation_mask = (np.arange(len(table)) % 3 == 2) & record["validation"]
    return table[~validation_mask], table[validation_mask] if record["validation"] else None


def run_in_r(record):
    """Repeat the call in R, and return `record` with the new results."""
    table = load_dataset(record["data"])
    train, validation = split_table(record, table)
    arguments = record["args"] | {"validation": validation}
    result = bridge.run_ensemble(
        record["formula"], train, table[:N_PREDICTED_ROWS], record["seed"], arguments
    )
    predicted = result["predicted"]
    if not isinstance(predicted[0], str):
        predicted = round_significant(predicted, 13)
    return record | {
        "lambda_values": {
            name: round_significant(value, 13)[0] for name, value in result["lambda_values"].items()
        },
        "kernels": result["kernels"],
        "weights": round_significant(result["weights"], 13),
        "first_sample_rows": (train.index[result["samples"][0][:10]] + 1).tolist(),
        "next_runif": round_significant(result["next_uniform"], 13)[0],
        "predicted": predicted,
    }


def record_results():
    lines = [json.dumps(run_in_r(record), separators=(",", ":")) for record in RECORDS]
    RECORDS_PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    print(f"public_data: {len(lines)} cases")
