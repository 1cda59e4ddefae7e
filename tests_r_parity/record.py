"""Record R's results again: `python -m tests_r_parity.record [layer ...]`."""

import json
import sys

from randommachines.parity import bridge
from tests_r_parity import mixed_models, public_data
from tests_r_parity.cases import LAYERS, RECORDED_DIRECTORY

R_VERSIONS_FUNCTION = """function() list(
    R = as.character(getRversion()), kernlab = as.character(packageVersion("kernlab")),
    randomMachines = as.character(packageVersion("randomMachines")))"""
RECORDERS = {"public_data": public_data.record_results, "lme4": mixed_models.record_results}


def main(layers):
    versions = {name: version[0] for name, version in bridge.call_r(R_VERSIONS_FUNCTION).items()}
    for layer in layers:
        if layer in RECORDERS:
            RECORDERS[layer]()
            continue
        lines = [
            f"{json.dumps(case.id)}: {json.dumps(case.run_in_r(), separators=(',', ':'))}"
            for case in LAYERS[layer][0]
        ]
        body = ",\n".join(lines)
        text = f'{{"versions": {json.dumps(versions)}, "results": {{\n{body}\n}}}}\n'
        (RECORDED_DIRECTORY / f"{layer}.json").write_text(text, "utf-8")
        print(f"{layer}: {len(lines)} cases")


if __name__ == "__main__":
    main(sys.argv[1:] or [*LAYERS, *RECORDERS])
