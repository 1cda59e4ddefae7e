"""The public `plot`: argument checks, and the layout of the figure."""

from functools import partial
from typing import Literal, get_args

from randommachines._ensemble.tasks import DEFAULT_THRESHOLD
from randommachines._model.fit_result import FitResult
from randommachines._model.thresholds import check_threshold
from randommachines._utils import checks
from randommachines.errors import ArgumentError, format_values, require_extra
from randommachines.inspection.assessment import performance
from randommachines.inspection.assessment.cross_validation import CrossValidation
from randommachines.inspection.explain import importance, partial_dependence, resolve_input_name
from randommachines.inspection.plots import diagnostics, effects, overview, surface
from randommachines.models import Model
lazy from randommachines.inspection.plots.backend import Axes, Figure, pyplot

# Not `type` statements, since `get_args` must see through them.
_HeldOutKind = Literal["diagnostics", "roc", "calibration", "confusion", "residuals"]
PlotKind = Literal["overview", _HeldOutKind, "importance", "partial", "surface"]
_HELD_OUT_KINDS = get_args(_HeldOutKind)
_CLASS_KINDS = ("roc", "calibration", "confusion")


def plot(
    model: Model | CrossValidation,
    which: PlotKind | None = None,
    variable: object = None,
    ax: Axes | None = None,
    *,
    newdata: object = None,
    threshold: float | None = None,
) -> Figure:
    """Plot a model or a cross-validation. Requires the `plot` extra.

    Parameters
    ----------
    model : rm_class, rm_reg or CrossValidation
        A cross-validation supports `"diagnostics"` and its four single panels.
    which : str, optional
        By default `"overview"`, or for a cross-validation `"diagnostics"`.

        - `"overview"`: lambda and the members' weights by kernel, and the out-of-bag error against
          the number of members.
        - `"diagnostics"`: ROC curves, calibration and the confusion matrix; for regression,
          observed against predicted values, and residuals.
        - `"roc"`: the ROC curve, or with three or more classes the one-vs-rest curves.
        - `"calibration"`: observed frequency against predicted probability, in up to ten quantile
          bins. The bars are 95% Wilson intervals, which assume independent rows. The upper rug
          marks the rows in the class, and the lower rug the others.
        - `"confusion"`: unweighted counts by observed and predicted class, averaged over repeats.
        - `"residuals"`: in regression, the residuals against the predictions.
        - `"importance"`: the 25 most important variables.
        - `"partial"`: the partial dependence on `variable`. A factor's levels are sorted by it,
          unless the factor is ordered.
        - `"surface"`: the predictions over two variables, under the training rows. Any other
          variables are averaged over 30 training rows. A skewed column gets a log axis.
    variable : str or two of them, optional
        The input variable for `"partial"`, or the two for `"surface"`, if the model has more.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.
    newdata : DataFrame, optional
        Rows with the response, for `"importance"`, `"diagnostics"` and its single panels. By
        default the training rows, predicted out of bag.
    threshold : float, optional
        For the confusion matrix of two classes, as in `predict`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from randommachines import randomMachines, sim_class
    >>> model = randomMachines("y ~ .", sim_class(75, seed=1), seed=1)
    >>> plot(model, "surface").axes[0].get_xlabel()
    'x.1'
    >>> plot(model, "confusion", threshold=0.2).axes[0].get_title().splitlines()
    ['Confusion matrix, threshold 0.2', 'out of bag, 75 rows']
    """
    fit = performance.resolve_fit_result(model, "model")
    if which is None:
        which = "diagnostics" if isinstance(model, CrossValidation) else "overview"
    checks.check_choice("which", which, get_args(PlotKind))
    _check_plot_kind(model, fit, which, newdata)
    names = _resolve_variables(fit, which, variable)
    if threshold is not None and which not in ("confusion", "diagnostics"):
        raise ArgumentError(
            f'`threshold` applies only to "confusion" and "diagnostics"; `which` is {which!r}.'
        )
    threshold = DEFAULT_THRESHOLD if threshold is None else check_threshold(fit, threshold)
    with require_extra("plot"):  # the first use of `Axes` imports matplotlib
        if not isinstance(ax, Axes | None):
            checks.reject_argument("ax", ax, "one matplotlib Axes", wrong_type=True)

    # Whatever can raise is computed first, so that an error leaves no empty figure open.
    if isinstance(model, CrossValidation) or which in _HELD_OUT_KINDS:
        panels = _draw_held_out(model, newdata, which, threshold, ax)
    elif which == "overview":
        panels = _create_panels(3, ax)
        overview.draw_kernels(fit, *panels[:2])
        overview.draw_error_curve(fit, panels[2])
    elif which == "importance":
        table = importance(model, newdata)
        panels = _create_panels(1, ax)
        effects.draw_importance(fit, table, panels[0], is_out_of_bag=newdata is None)
    elif which == "partial":
        table = partial_dependence(model, names[0])
        panels = _create_panels(1, ax)
        effects.draw_partial_dependence(fit, names[0], table, panels[0])
    else:
        panels = _create_panels(1, ax)
        surface.draw_surface(fit, names, panels[0])
    figure: Figure = panels[0].figure.figure
    vars(figure)["_repr_mimebundle_"] = partial(_close_inline_figure, figure)
    return figure


def _check_plot_kind(model: object, fit: FitResult, which: str, newdata: object) -> None:
    if isinstance(model, CrossValidation) and which not in _HELD_OUT_KINDS:
        kinds = format_values(_HELD_OUT_KINDS)
        raise ArgumentError(f'which="{which}" needs the model. A cross-validation has {kinds}.')
    if newdata is not None and which not in (*_HELD_OUT_KINDS, "importance"):
        kinds = format_values([*_HELD_OUT_KINDS, "importance"])
        raise ArgumentError(f"`newdata` applies only if `which` is one of {kinds}; got {which!r}.")
    if which in _CLASS_KINDS and not fit.ensemble.task.n_classes:
        raise ArgumentError(f'which="{which}" needs classes. For a regression, try "residuals".')
    if which == "residuals" and fit.ensemble.task.n_classes:
        raise ArgumentError('which="residuals" needs a regression. For classes, try "calibration".')


def _draw_held_out(
    source: performance.Evaluable, newdata: object, which: str, threshold: float, ax: Axes | None
) -> list[Axes]:
    # A rare class needs every row; a scatter plot or an overview does not.
    max_rows = None if which in _CLASS_KINDS else diagnostics.MAX_ROWS
    held_out = performance.build_evaluation_set(source, newdata, max_rows)
    if not len(held_out.y):
        raise ArgumentError("No row is out of bag. Pass `newdata`, or fit with a larger `B`.")
    if isinstance(source, Model) and newdata is None:
        held_out.fit.warn_if_undercovered("The plot may be misleading")
    all_kinds = _CLASS_KINDS if held_out.fit.ensemble.task.n_classes else ("observed", "residuals")
    kinds = all_kinds if which == "diagnostics" else (which,)
    panels = _create_panels(len(kinds), ax)
    diagnostics.draw_panels(held_out, threshold, dict(zip(kinds, panels, strict=True)))
    return panels


def _resolve_variables(fit: FitResult, which: str, variable: object) -> list[str]:
    inputs = fit.model_spec.inputs
    n_required = {"partial": 1, "surface": 2}.get(which, 0)
    if variable is None and n_required in (0, len(inputs)):
        return [resolve_input_name(fit, name) for name in inputs[:n_required]]
    if not n_required:
        raise ArgumentError(f'`variable` applies only to "partial" and "surface", not {which!r}.')
    given = variable if n_required == 2 and isinstance(variable, list | tuple) else [variable]
    if len(given) == n_required:
        names = [resolve_input_name(fit, name) for name in given]
        if len(set(names)) == n_required:
            return names
    raise ArgumentError(
        f'which="surface" needs two input variables, as in variable=["a", "b"]; got {variable!r}. '
        f"This model has {format_values(inputs)}."
    )


def _create_panels(n_panels: int, ax: Axes | None) -> list[Axes]:
    if ax is None:
        size = (6.4, 5.2) if n_panels == 1 else (11, 3.9)
        return pyplot.subplots(1, n_panels, figsize=size, layout="constrained")[0].axes
    if n_panels == 1:
        return [ax]
    ax.set_axis_off()
    step = 1.11 / n_panels
    return [ax.inset_axes((step * index, 0, step - 0.11, 1)) for index in range(n_panels)]


def _close_inline_figure(figure: Figure, **_: object) -> None:
    """Keep a notebook from showing `figure` twice: as a cell's value, and as an open figure."""
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)
