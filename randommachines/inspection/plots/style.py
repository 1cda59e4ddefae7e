"""The labels, colors and axis formats that all plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.values import Categorical, Value
from randommachines._model.fit_result import FitResult
lazy from randommachines.inspection.plots.backend import Axes, colormaps, dates

# The number of training rows in one plot.
MAX_POINTS = 1500
_MAX_LABEL_LENGTH = 40


def escape_label(value: object) -> str:
    """Truncate a label, and escape the dollar signs that matplotlib would read as mathtext."""
    text = str(value)
    if len(text) > _MAX_LABEL_LENGTH:  # labels often differ only at the end
        text = f"{text[: _MAX_LABEL_LENGTH - 13]}…{text[-12:]}"
    return text.replace("$", r"\$")


def make_palette(n_colors: int) -> list[Any]:
    if n_colors <= 10:
        return [colormaps["tab10"](index) for index in range(n_colors)]
    return list(colormaps["turbo"](np.linspace(0, 1, n_colors)))


def add_class_legend(ax: Axes, handles: list[Any], fit: FitResult) -> None:
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    labels = [f" {escape_label(label)}" for label in fit.model_spec.response.classes]
    ax.legend(
        handles,
        labels,
        title=escape_label(fit.model_spec.response.name),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + len(labels) // 14,
        frameon=False,
    )


def format_response_label(fit: FitResult) -> str:
    name = escape_label(fit.model_spec.response.name)
    classes = fit.model_spec.response.classes
    if not classes:
        return f"Predicted {name}"
    quantity = "Probability" if fit.settings.prob_model else "Vote fraction"
    if len(classes) > 2:
        return quantity
    # A label such as True or 1 is ambiguous without the response's name.
    prefix = "" if isinstance(classes[1], str) else f"{name} = "
    return f"{quantity} of {prefix}{escape_label(classes[1])}"


def is_discrete(value: Value) -> bool:
    return isinstance(value, Categorical) or value.kind == "logical"


def set_level_ticks(axis: Any, levels: Iterable[object]) -> None:
    labels = list(map(escape_label, levels))
    rotation = 90 if axis.axis_name == "x" and sum(map(len, labels)) > 30 else 0
    size = "x-small" if len(labels) > 20 else "medium"
    axis.set_ticks(range(len(labels)), labels, rotation=rotation, fontsize=size)
    axis.axes.set(**{f"{axis.axis_name}lim": (-0.5, len(labels) - 0.5)})


def convert_to_coordinates(column: pd.Series) -> Any:
    """Return floats or naive datetimes. matplotlib has no timedelta axis, so those become days."""
    if column.dtype.kind == "m":
        return column.to_numpy() / np.timedelta64(1, "D")
    if column.dtype.kind in "iuf":
        return column.to_numpy(float)
    return pd.DatetimeIndex(column).tz_localize(None).to_numpy()


def label_axis(axis: Any, name: str, value: Value, suffix: str = "") -> None:
    """Label `axis` with an input's name and unit, and abbreviate any date ticks."""
    axis.set_label_text(escape_label(name) + (" (days)" if value.kind == "span" else "") + suffix)
    if value.kind in ("date", "time"):
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))  # type: ignore[no-untyped-call]
