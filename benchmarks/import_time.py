"""The time of `import randommachines` relative to `import pandas`, each as a whole process."""

import subprocess
import sys
from statistics import median

from benchmarks.report import print_header, print_row, time_call

N_REPEATS = 15


def measure_import_seconds(module: str) -> float:
    command = [sys.executable, "-c", f"import {module}"]
    return time_call(subprocess.check_call, command).wall_seconds


def report_import_time(n_repeats: int = N_REPEATS) -> None:
    measure_import_seconds("randommachines")  # fills the bytecode and page caches
    pandas_durations, package_durations = [], []
    # Alternating the two imports makes a change in system load affect both equally.
    for _ in range(n_repeats):
        pandas_durations.append(measure_import_seconds("pandas"))
        package_durations.append(measure_import_seconds("randommachines"))
    pandas_seconds = median(pandas_durations)
    package_seconds = median(package_durations)
    print_header("Whole process", "Seconds", "/ import pandas")
    print_row("import pandas", pandas_seconds, 1.0)
    print_row("import randommachines", package_seconds, package_seconds / pandas_seconds)


if __name__ == "__main__":
    report_import_time()
