"""Loss and time of a tuned fit against the number of rows. Writes docs/images/growth.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.large_datasets import (
    load_compiled_functions,
    measure_in_new_process,
    measure_tuned_fit,
)
from benchmarks.processes import compute_signal, make_normal_features
from benchmarks.report import print_header, print_row

ROW_COUNTS = (500, 1000, 1500, 2048, 2049, 3000, 5000, 10_000, 20_000, 50_000)
SIMULATED_ROW_COUNTS = (100_000, 1_000_000)
DATASETS = ("movies", "lecturers", "flights")
IMAGE_PATH = Path(__file__).parents[1] / "docs/images/growth.png"


def plot_learning_curves() -> None:
    load_compiled_functions()
    figure, (loss_axes, time_axes) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for name in DATASETS:
        table = tables.LARGE_DATASETS[name].load_table()
        test = table[-8000:]
        measurements = [measure_tuned_fit(table[:n_rows], test) for n_rows in ROW_COUNTS]
        losses, cpu_seconds, _ = np.transpose(measurements)
        loss_axes.plot(ROW_COUNTS, losses / losses[0], marker="o", label=name)
        time_axes.plot(ROW_COUNTS, cpu_seconds, marker="o")
    loss_axes.set(ylabel="Loss, relative to that at 500 rows")
    time_axes.set(ylabel="CPU seconds", yscale="log")
    for axes in (loss_axes, time_axes):
        axes.axvline(2048, color="grey", linestyle=":")
        axes.set(xlabel="Training rows", xscale="log")
    loss_axes.legend()
    figure.savefig(IMAGE_PATH, dpi=100)


def make_high_frequency_table(n_rows: int, seed: int) -> pd.DataFrame:
    """Simulate 20 features and a term that only local SVMs can fit, so that every stage runs."""
    rng = np.random.default_rng(seed)
    table = make_normal_features(rng, n_rows, 20)
    high_frequency_term = np.sin(12 * table["x0"]) * np.sin(12 * table["x1"])
    return table.assign(y=compute_signal(table) + high_frequency_term + rng.normal(0, 0.5, n_rows))


def report_simulated_fits() -> None:
    print_header("Rows", "Loss (noise variance 0.25)", "CPU, s", "Wall, s", "GB")
    test = make_high_frequency_table(10_000, seed=2)
    for n_rows in SIMULATED_ROW_COUNTS:
        train = make_high_frequency_table(n_rows, seed=1)
        measurement, peak_gigabytes = measure_in_new_process(train, test)
        print_row(f"{n_rows:,}", *measurement, peak_gigabytes)


if __name__ == "__main__":
    report_simulated_fits()
    plot_learning_curves()
