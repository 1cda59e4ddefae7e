"""The plot of predictions over a grid of two variables, with the training rows on top."""

from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.values import Value
from randommachines._model.fit_result import FitResult
from randommachines._utils.arrays import Floats, subsample_indices
from randommachines.inspection.explain import build_grid, compute_mean_response
from randommachines.inspection.plots import style
lazy from randommachines.inspection.plots.backend import (
    Axes,
    LinearSegmentedColormap,
    ListedColormap,
    Normalize,
)

# Points on each axis: for a model of two variables, and where each point is a mean over rows.
_FINE_GRID_SIZE = 120
_COARSE_GRID_SIZE = 30
_MAX_BACKGROUND_ROWS = 30
# A column is skewed if its median lies within this fraction of its range from the minimum.
_SKEW_THRESHOLD = 0.15


def draw_surface(fit: FitResult, names: list[str], ax: Axes) -> None:
    is_bivariate = len(fit.model_spec.inputs) == 2
    n_classes = fit.ensemble.task.n_classes
    n_points = _FINE_GRID_SIZE if is_bivariate else _COARSE_GRID_SIZE
    x_axis = _GridAxis(fit, names[0], n_points, ax.xaxis)
    y_axis = _GridAxis(fit, names[1], n_points, ax.yaxis)
    y_ids, x_ids = np.indices((len(y_axis.grid), len(x_axis.grid)))
    grid = {names[0]: x_axis.grid.take(x_ids.ravel()), names[1]: y_axis.grid.take(y_ids.ravel())}
    output = compute_mean_response(fit, grid, 1 if is_bivariate else _MAX_BACKGROUND_ROWS)

    complete = np.flatnonzero(~x_axis.value.is_missing() & ~y_axis.value.is_missing())
    rows = complete[subsample_indices(len(complete), style.MAX_POINTS)]
    x, y = (axis.locate_values(axis.value.take(rows), jitter=0.3) for axis in (x_axis, y_axis))
    observed = fit.y[rows]
    colors = style.make_palette(n_classes)
    size = 20 if len(rows) < 500 else 10
    marker: dict[str, Any] = {"s": size, "edgecolors": "0.15", "linewidths": 0.4}
    shading: dict[str, Any] = {"cmap": "viridis"}
    if n_classes > 2:
        output = np.where(np.isnan(output[:, 0]), np.nan, output.argmax(axis=1))
        lightened = ListedColormap(0.65 + 0.35 * np.array(colors))
        shading = {"cmap": lightened, "norm": Normalize(-0.5, n_classes - 0.5)}
    elif n_classes and is_bivariate:
        diverging = LinearSegmentedColormap.from_list("classes", [colors[0], "white", colors[1]])
        shading = {"cmap": diverging, "norm": Normalize(0, 1)}
    elif n_classes:  # two variables among many may change a probability little, so autoscale
        shading = {"cmap": "Purples", "alpha": 0.7}
    elif is_bivariate:
        shading["norm"] = Normalize(*np.quantile(observed, [0.01, 0.99]))
        ax.scatter(x, y, c=observed, zorder=2, **shading, **marker)
    else:
        ax.scatter(x, y, color="white", zorder=2, **marker)
    centers = (axis.locate_values(axis.grid) for axis in (x_axis, y_axis))
    mesh = ax.pcolormesh(*centers, output.reshape(x_ids.shape), rasterized=True, **shading)
    if n_classes:
        handles = [
            ax.scatter(x[observed == k], y[observed == k], color=colors[k], **marker)
            for k in range(n_classes)
        ]
        style.add_class_legend(ax, handles, fit)
    if n_classes <= 2:
        label = style.format_response_label(fit)
        ax.figure.colorbar(mesh, ax=ax, label=label, location="bottom", shrink=0.6)
    x_axis.set_labels_and_limits()
    y_axis.set_labels_and_limits()
    title = "Decision surface" if n_classes else "Fitted surface"
    ax.set_title(title if is_bivariate else f"{title}\naveraged over the other variables")


class _GridAxis:
    """The grid of one input variable, and the map from its values to plot coordinates."""

    def __init__(self, fit: FitResult, name: str, n_points: int, axis: Any) -> None:
        self.value = fit.rows.values[name]
        self._name = name
        self._axis = axis
        self._column = fit.model_spec.columns[name]
        self._n_outliers = 0
        self.grid = build_grid(fit, name, 8, lambda values: self._make_points(values, n_points))

    def _make_points(self, values: Floats, n_points: int) -> Floats:
        """Space points evenly over the inliers, first giving a skewed column a log scale."""
        low, high = _compute_inlier_range(values)
        is_skewed = np.median(values) - low < _SKEW_THRESHOLD * (high - low)
        if is_skewed and low >= 0 and self.value.kind == "number":
            self._set_log_scale(values)
        transform = self._axis.get_transform()
        scaled = transform.transform(values)
        low, high = _compute_inlier_range(scaled)
        self._n_outliers = int(np.sum((scaled < low) | (scaled > high)))
        return np.asarray(transform.inverted().transform(np.linspace(low, high, n_points)))

    def _set_log_scale(self, values: Floats) -> None:
        set_scale = getattr(self._axis.axes, f"set_{self._axis.axis_name}scale")
        if values.min() > 0:
            set_scale("log")
        else:
            exponent = np.floor(np.log10(np.quantile(values[values > 0], 0.1)))
            set_scale("symlog", linthresh=2 * 10**exponent)

    def locate_values(self, value: Value, jitter: float = 0) -> Any:
        series = self._column.restore_series(value)
        if not style.is_discrete(self.value):
            return style.convert_to_coordinates(series)
        positions = pd.Index(self._column.restore_series(self.grid)).get_indexer(series)
        rng = np.random.default_rng(ord(self._axis.axis_name))
        return positions + rng.uniform(-jitter, jitter, len(value))

    def set_labels_and_limits(self) -> None:
        if style.is_discrete(self.value):
            style.set_level_ticks(self._axis, self._column.restore_series(self.grid))
        elif self._n_outliers:
            limits = self.locate_values(self.grid)[[0, -1]]
            self._axis.axes.set(**{f"{self._axis.axis_name}lim": limits})
        suffix = f" (outliers not shown: {self._n_outliers:,})" if self._n_outliers else ""
        style.label_axis(self._axis, self._name, self.value, suffix)


def _compute_inlier_range(values: Floats) -> tuple[float, float]:
    """Return the range of the values that lie within one width of the central 90% interval."""
    low, high = np.quantile(values, [0.05, 0.95])
    width = (high - low) or np.inf
    inliers = values[(values >= low - width) & (values <= high + width)]
    return inliers.min(), inliers.max()
