"""Permutation importance and partial dependence."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.tables import normalize_name
from randommachines._formula.columns.values import Categorical, Value
from randommachines._formula.design import EncodedRows
from randommachines._model.fit_result import FitResult
from randommachines._random_effects.terms import Features
from randommachines._utils import checks
from randommachines._utils.arrays import Floats, make_batches, subsample_indices
from randommachines._utils.progress import show_progress
from randommachines.errors import ArgumentError, format_values, suggest_name, warn
from randommachines.models import Model, get_fit_result

_MAX_IMPORTANCE_ROWS = 2000
_MAX_BACKGROUND_ROWS = 300
_MAX_BATCH_ROWS = 3000


def importance(model: Model, newdata: object = None, *, repeats: int = 5) -> pd.DataFrame:
    """Compute permutation importance: the increase in error when one input variable is permuted.

    A variable is permuted before the formula is applied, so its dummies and all its terms change
    together. The error is the Brier score, error rate or RMSE. The permutations have a fixed seed.

    Parameters
    ----------
    model : rm_class or rm_reg
    newdata : DataFrame, optional
        Rows to evaluate on, with the response; incomplete ones are dropped. By default up to
        2,000 training rows, predicted out of bag.
    repeats : int, default 5
        The number of permutations of each variable.

    Returns
    -------
    pandas.DataFrame
        Indexed by variable, most important first. `importance` is the mean increase in error,
        and `sd` its standard deviation over the permutations.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_reg3
    >>> model = randomMachines("y ~ x.2 + x.3", sim_reg3(200, sigma=0.1, seed=1), seed=1)
    >>> importance(model).index.tolist()
    ['x.3', 'x.2']
    """
    fit = get_fit_result(model)
    repeats = checks.check_integer("repeats", repeats, 2, 1000)
    spec = fit.model_spec
    values: Mapping[str, Value]
    predict: Callable[[Features], Floats]
    encode = fit.encode_held_out if newdata is None else spec.encode
    if newdata is None:
        indices = fit.out_of_bag.sample_indices(_MAX_IMPORTANCE_ROWS)
        values = {name: value.take(indices) for name, value in fit.rows.values.items()}
        predict = partial(fit.out_of_bag.predict, indices)
        weights = fit.get_weights(indices)
    else:
        values = spec.read_labeled_rows(newdata, "newdata").values
        predict = fit.predictor.predict
        weights = None
    original = encode(values)
    y = spec.encode_target(values)
    if newdata is not None:
        for message in fit.training_range.list_warnings(original.x, "newdata"):
            warn(message)

    def compute_error(encoded: EncodedRows) -> float:
        # A permutation can make a term undefined, as in log(a - b). Such rows stay unpermuted.
        x = original.x.copy()
        x[encoded.complete] = encoded.x
        terms = copy.deepcopy(original.terms)
        if terms and encoded.terms:
            terms.codes[encoded.complete] = encoded.terms.codes
            terms.covariates[encoded.complete] = encoded.terms.covariates
        return fit.ensemble.task.compute_error(predict(Features(x, terms)), y, weights)

    baseline_error = compute_error(original)
    rng = np.random.default_rng(0)
    permutations = [rng.permutation(len(y)) for _ in range(repeats)]
    increases = np.empty((len(spec.inputs), repeats))
    with show_progress("Importance", increases.size, fit.progress) as advance:
        for row, name in enumerate(spec.inputs):
            for repeat, permutation in enumerate(permutations):
                permuted = encode({**values, name: values[name].take(permutation)})
                increases[row, repeat] = compute_error(permuted) - baseline_error
                advance(1)
    keys = [spec.columns[name].key for name in spec.inputs]
    columns = {"importance": increases.mean(axis=1), "sd": increases.std(axis=1, ddof=1)}
    table = pd.DataFrame(columns, pd.Index(keys, name="variable", tupleize_cols=False))
    return table.sort_values("importance", ascending=False, kind="stable")


def partial_dependence(model: Model, variable: Hashable, *, points: int = 30) -> pd.DataFrame:
    """Compute the mean prediction at each value of one variable, with the others unchanged.

    The mean is over a fixed sample of up to 300 training rows.

    Parameters
    ----------
    model : rm_class or rm_reg
    variable : str
        A column that the formula uses as a predictor.
    points : int, default 30
        The size of the grid, which is evenly spaced between the 1st and 99th percentiles. For a
        factor, or a variable with at most this many distinct values, the grid is those values.

    Returns
    -------
    pandas.DataFrame
        The grid, then `yhat`: the mean response, or the mean probability of the second level.
        Three or more classes get a column each. A label model gives weighted vote fractions.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_reg1
    >>> model = randomMachines("y ~ .", sim_reg1(100, seed=1), seed=1)
    >>> partial_dependence(model, "x.1").shape
    (30, 2)
    """
    fit = get_fit_result(model)
    name = resolve_input_name(fit, variable)
    points = checks.check_integer("points", points, 2, 1000)
    grid = build_grid(fit, name, points, partial(_make_percentile_grid, n_points=points))
    means = compute_mean_response(fit, {name: grid}, _MAX_BACKGROUND_ROWS)
    classes = fit.model_spec.response.classes
    table = pd.DataFrame(means, columns=pd.Index(classes if len(classes) > 2 else ["yhat"]))
    column = fit.model_spec.columns[name]
    table.insert(0, column.key, column.restore_series(grid), allow_duplicates=True)
    return table


def resolve_input_name(fit: FitResult, variable: object) -> str:
    inputs = fit.model_spec.inputs
    given = normalize_name(variable)
    name = given if given in inputs else given.strip("`")
    if name not in inputs:
        raise ArgumentError(
            f"`variable` must be one of the model's inputs, {format_values(inputs)}; "
            f"got {variable!r}.{suggest_name(given, inputs)}"
        )
    if fit.rows.values[name].is_missing().all():
        raise ArgumentError(f"`variable` {name!r} is missing in every training row.")
    return name


def _make_percentile_grid(values: Floats, n_points: int) -> Floats:
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    if low == high:
        return np.linspace(values.min(), values.max(), n_points)
    return np.linspace(float(low), float(high), n_points)


def build_grid(
    fit: FitResult, name: str, max_unique: int, make_points: Callable[[Floats], Floats]
) -> Value:
    """Return an input's levels, or its unique values up to `max_unique`, or `make_points(x)`."""
    value = fit.rows.values[name]
    value = value.take(~value.is_missing())
    if isinstance(value, Categorical):
        levels = value.list_used_levels()
        if value.kind == "text":
            levels.sort(key=make_collation_key)
        return replace(value, codes=np.array([value.levels.index(level) for level in levels]))
    indices = np.unique(value.values if value.exact is None else value.exact, return_index=True)[1]
    if len(indices) <= max_unique or fit.model_spec.is_used_as_factor(name):
        return value.take(indices)
    points = make_points(value.values)
    is_integer = fit.model_spec.columns[name].dtype.lower().startswith(("int", "uint"))
    return replace(value, values=np.unique(points.round()) if is_integer else points, exact=None)


def compute_mean_response(fit: FitResult, grid: Mapping[str, Value], max_rows: int) -> Floats:
    """Average the predictions of up to `max_rows` training rows, set to each point of `grid`.

    The shape is (n_points, n_classes) for three or more classes, and otherwise (n_points, 1).
    """
    task = fit.ensemble.task
    background = subsample_indices(len(fit.rows.positions), max_rows)
    n_points = len(next(iter(grid.values())))
    means = []
    with show_progress("Partial dependence", n_points, fit.progress) as advance:
        for batch in make_batches(n_points, _MAX_BATCH_ROWS // len(background)):
            point_ids = np.arange(n_points)[batch].repeat(len(background))
            rows = np.resize(background, len(point_ids))
            values = {name: fit.rows.values[name].take(rows) for name in fit.model_spec.inputs}
            values |= {name: value.take(point_ids) for name, value in grid.items()}
            encoded = fit.model_spec.encode(values)
            output = encoded.pad_incomplete(
                task.to_probabilities(fit.predictor.predict(encoded.features))
            )
            means.append(pd.DataFrame(output).groupby(point_ids).mean().to_numpy())
            advance(len(means[-1]))
    return np.concatenate(means)[:, int(task.n_classes == 2) :]
