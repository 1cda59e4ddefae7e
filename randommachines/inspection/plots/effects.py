"""Plots of permutation importance and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd

from randommachines._model.fit_result import FitResult
from randommachines._utils.arrays import subsample_indices
from randommachines.inspection.plots import style
lazy from randommachines.inspection.plots.backend import Axes

_MAX_BARS = 25
_MAX_LEVELS = 40
_MAX_RUG_ROWS = 500


def draw_importance(fit: FitResult, table: pd.DataFrame, ax: Axes, *, is_out_of_bag: bool) -> None:
    top = table.head(_MAX_BARS)
    ax.barh(range(len(top)), top["importance"], xerr=top["sd"], ecolor="0.3")
    ax.set_yticks(range(len(top)), [style.escape_label(name) for name in top.index])
    ax.invert_yaxis()
    ax.axvline(0, color="0.3", linewidth=0.8)
    suffix = f": top {len(top)} of {len(table)}" if len(top) < len(table) else ""
    error_name = ("out-of-bag " if is_out_of_bag else "") + fit.ensemble.task.error_name
    ax.set(title=f"Permutation importance{suffix}", xlabel=f"Increase in {error_name} (± sd)")


def draw_partial_dependence(fit: FitResult, name: str, table: pd.DataFrame, ax: Axes) -> None:
    draw = _draw_dot_plot if style.is_discrete(fit.rows.values[name]) else _draw_curves
    ax.set_title("Partial dependence")
    lines = draw(fit, name, table, ax)
    for line, color in zip(lines, style.make_palette(len(lines)), strict=True):
        line.set_color(color)
    if len(lines) > 1:
        style.add_class_legend(ax, lines, fit)


def _draw_curves(fit: FitResult, name: str, table: pd.DataFrame, ax: Axes) -> list[Any]:
    grid = style.convert_to_coordinates(table.iloc[:, 0])
    lines = ax.plot(grid, table.iloc[:, 1:].to_numpy(), marker="." if len(grid) < 15 else "")
    value = fit.rows.values[name]
    value = value.take(~value.is_missing())
    sample = value.take(subsample_indices(len(value), _MAX_RUG_ROWS))
    rug = style.convert_to_coordinates(fit.model_spec.columns[name].restore_series(sample))
    rug = rug[(rug >= grid.min()) & (rug <= grid.max())]
    transform = ax.get_xaxis_transform()
    ax.vlines(rug, 0, 0.03, color="0.2", alpha=0.3, linewidth=0.8, transform=transform)
    ax.margins(y=0.08)
    ax.set_ylabel(style.format_response_label(fit))
    style.label_axis(ax.xaxis, name, value)
    return lines


def _draw_dot_plot(fit: FitResult, name: str, table: pd.DataFrame, ax: Axes) -> list[Any]:
    """Draw one row for each level, sorted by prediction unless the factor is ordered."""
    if fit.rows.values[name].kind != "ordered":
        table = table.iloc[np.argsort(table.iloc[:, -1].to_numpy(), kind="stable")]
    if len(table) > _MAX_LEVELS:
        half = _MAX_LEVELS // 2
        ax.set_title(f"Partial dependence: top and bottom {half} of {len(table)} levels")
        ax.axhline(half - 0.5, color="0.3", linewidth=0.8)
        table = pd.concat([table[:half], table[-half:]])
    style.set_level_ticks(ax.yaxis, table.iloc[:, 0])
    ax.grid(axis="y", color="0.9")
    ax.set(xlabel=style.format_response_label(fit), ylabel=style.escape_label(name))
    return ax.plot(table.iloc[:, 1:].to_numpy(), range(len(table)), "o", markersize=5)
