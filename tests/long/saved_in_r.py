"""Compare `readRDS` with live R on 500 random tables and 50 random models.

The optional arguments are the number of tables and the number of models.
"""

import sys
import tempfile
import traceback
import warnings
from collections import Counter
from itertools import count

from tests_r_parity.saved.models import check_random_model
from tests_r_parity.saved.tables import check_random_table


def main(n_tables=500, n_models=50):
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(n_tables):
            try:
                outcomes["values agreed"] += check_random_table(seed, directory)
                outcomes["tables agreed"] += 1
            except Exception:
                outcomes["tables failed"] += 1
                print(f"table {seed}\n{traceback.format_exc(limit=-1)}", flush=True)
        # Calls on which the R package raises an error do not count towards `n_models`.
        for seed in count():
            if (
                outcomes["models: agreed"] + outcomes["models failed"] >= n_models
                or seed > 9 * n_models
            ):
                break
            try:
                outcomes["models: " + check_random_model("randomMachines", seed, directory)] += 1
            except Exception:
                outcomes["models failed"] += 1
                print(f"model {seed}\n{traceback.format_exc(limit=-1)}", flush=True)
    print(dict(outcomes))
    n_failed = outcomes["tables failed"] + outcomes["models failed"]
    return n_failed > 0 or outcomes["models: agreed"] < n_models


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
