"""Plots of the kernels and members of an ensemble."""

import numpy as np

from randommachines._model.fit_result import FitResult
from randommachines.inspection.plots.style import MAX_POINTS, make_palette
from randommachines.inspection.summaries import tabulate_kernels, tabulate_members
lazy from randommachines.inspection.plots.backend import Axes


def draw_kernels(fit: FitResult, lambda_ax: Axes, weight_ax: Axes) -> None:
    kernels = tabulate_kernels(fit)
    members = tabulate_members(fit)
    colors = make_palette(len(kernels))
    lambda_ax.barh(range(len(kernels)), kernels["lambda"], color=colors)
    lambda_ax.set(title="Kernel sampling probability", xlabel="λ")
    for index, kernel in enumerate(kernels.index):
        weights = members["weight"][members["kernel"] == kernel]
        offsets = np.linspace(-0.3, 0.3, len(weights) + 2)[1:-1]
        weight_ax.scatter(weights, index + offsets, color=colors[index], s=18)
    weight_ax.set(title="Members", xlabel="Normalized weight")
    weight_ax.set_xlim(left=0, right=1.08 * members["weight"].max() or 1)
    for ax in (lambda_ax, weight_ax):
        ax.set_yticks(range(len(kernels)), kernels.index)
        ax.set_ylim(len(kernels) - 0.5, -0.5)


def draw_error_curve(fit: FitResult, ax: Axes) -> None:
    errors = fit.out_of_bag.compute_staged_errors(MAX_POINTS)
    marker = "." if len(errors) <= 50 else ""
    ax.plot(np.arange(1, len(errors) + 1), errors, color="0.2", marker=marker)
    title = "Out-of-bag error"
    if len(fit.out_of_bag.indices) > MAX_POINTS:
        title += f"\non a sample of {MAX_POINTS:,} rows"
    ax.set(title=title, xlabel="Members (B)", ylabel=fit.ensemble.task.error_name)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
