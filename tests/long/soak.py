"""Fit 5,000 random tables and argument sets, then check for memory growth over 500 fits.

The optional arguments are the first seed and the number of seeds.
"""

import faulthandler
import sys
import time
import traceback
import warnings

import psutil

import randommachines as rm
from tests.helpers import fit_predict, make_mixed_table
from tests.test_invariants import check_fit

FIT_TIMEOUT_SECONDS = 300
MAX_MEMORY_GROWTH_MEGABYTES = 10


def count_failed_fits(seeds):
    n_fitted = n_failed = 0
    durations = {}
    for seed in seeds:
        faulthandler.dump_traceback_later(FIT_TIMEOUT_SECONDS, exit=True)
        start = time.perf_counter()
        try:
            n_fitted += check_fit(seed)
        except Exception:
            n_failed += 1
            print(f"seed {seed}\n{traceback.format_exc(-2)}", flush=True)
        durations[seed] = time.perf_counter() - start
    faulthandler.cancel_dump_traceback_later()
    print(f"{n_fitted} fitted, {len(seeds) - n_fitted - n_failed} rejected, {n_failed} failed")
    slowest_seed = max(durations, key=durations.get)
    print(f"slowest: {durations[slowest_seed]:.1f} s, seed {slowest_seed}", flush=True)
    return n_failed


def measure_memory_growth():
    """Return the growth of the resident set in MB over 500 fits, after 100 warm-up fits."""
    megabytes = []
    for seed in range(600):
        fit_predict(make_mixed_table(200, seed, ["regression", "two", "three"][seed % 3]), B=2)
        if seed % 100 == 99:
            megabytes.append(round(psutil.Process().memory_info().rss / 1e6, 1))
    print("resident MB after each 100 fits:", megabytes)
    return megabytes[-1] - megabytes[0]


def main(first_seed=0, n_seeds=5000):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", rm.RandomMachinesWarning)
    n_failed = count_failed_fits(range(first_seed, first_seed + n_seeds))
    growth = measure_memory_growth()
    return n_failed > 0 or growth > MAX_MEMORY_GROWTH_MEGABYTES


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
