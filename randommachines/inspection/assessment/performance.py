"""The public `performance`."""

import numpy as np
import pandas as pd

from randommachines._ensemble.tasks import DEFAULT_THRESHOLD
from randommachines._model.fit_result import FitResult
from randommachines._model.thresholds import check_threshold
from randommachines._utils.checks import reject_unknown_keywords
from randommachines.errors import ArgumentError
from randommachines.inspection.assessment import evaluation_sets, tables
from randommachines.inspection.assessment.cross_validation import CrossValidation
from randommachines.models import Model, get_fit_result

type Evaluable = Model | CrossValidation


@reject_unknown_keywords(data="newdata", model="object", cutoff="threshold")
def performance(
    object: Model | CrossValidation, newdata: object = None, threshold: float = 0.5
) -> pd.DataFrame:
    """Compute performance metrics on held-out rows, with bootstrap confidence intervals.

    Parameters
    ----------
    object : rm_class, rm_reg or CrossValidation
        A model is evaluated out of bag, or on `newdata`. A cross-validation is evaluated on the
        pooled held-out predictions of all folds and repeats.
    newdata : DataFrame, optional
        Rows with the response. Columns named by the model's `weights` or `groups` apply if present.
    threshold : float, default 0.5
        For binary probabilities: the minimum probability at which the second class is predicted.

    Returns
    -------
    pandas.DataFrame
        A row for each metric. `estimate` is its value, and `lwr` and `upr` are 95% bounds.
        `baseline` is its value for a constant prediction: the training mean or class proportions.
        An undefined metric, such as the precision when no row is predicted positive, is missing.

    Notes
    -----
    Every metric uses the case weights. Of two classes, the second is the positive one.

    | Metric | Definition |
    |---|---|
    | `AUC` | The probability that a positive row is ranked above a negative one |
    | `Brier score` | As in `brier_score`; lower is better |
    | `log loss` | The mean negative log probability of the observed class; lower is better |
    | `accuracy` | The proportion of rows that are classified correctly |
    | `sensitivity`, `specificity` | That proportion among the positive and the negative rows |
    | `precision` | That proportion among the rows that are predicted positive |
    | `calibration slope` | The slope of the outcome on the log odds; below 1 is overconfident |
    | `RMSE`, `MAE` | The root mean squared error, and the mean absolute error |
    | `R2` | 1 minus the mean squared error over the variance of the held-out responses |
    | `bias` | The mean of predicted minus observed |
    | `coverage` | The proportion of rows within their 95% prediction interval |

    A label model has only `accuracy`, `sensitivity`, `specificity` and `precision`. With three or
    more classes, the last three and `AUC` are one-vs-rest macro averages over the observed classes,
    a class that is never predicted has precision 0, and all classes share one calibration slope.

    Out of bag, the intervals of each fifth of the rows, or each time block, are calibrated on the
    residuals of the others. That detects little unless errors change over time: `cross_validate`
    and `newdata` are stricter tests of `coverage`. Its baseline is the central 95% of the training
    responses. A row far outside the training range has infinite bounds, and so counts as covered.

    The bounds are percentiles of 2,000 bootstrap samples, with a fixed seed. The samples draw whole
    groups and sets of duplicates, or 12 time blocks if the rows are ordered in time. They reflect
    the variance of the held-out rows, not of the fit, and have no width for a proportion of 0 or 1.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_reg1
    >>> model = randomMachines("y ~ .", sim_reg1(100, seed=1), seed=1)
    >>> table = performance(model, sim_reg1(200, seed=2))
    >>> list(table.index), list(table)
    (['RMSE', 'MAE', 'R2', 'bias', 'coverage'], ['estimate', 'lwr', 'upr', 'baseline'])
    >>> print(table.loc["RMSE", "upr"] < table.loc["RMSE", "baseline"])
    True
    """
    fit = resolve_fit_result(object, "object")
    if not (isinstance(threshold, float) and threshold == DEFAULT_THRESHOLD):
        threshold = check_threshold(fit, threshold)
    held_out = build_evaluation_set(object, newdata, with_coverage=True)
    table = tables.tabulate_metrics(held_out, threshold)
    is_out_of_bag = isinstance(object, Model) and newdata is None
    if is_out_of_bag and fit.warn_if_undercovered("The out-of-bag metrics are missing"):
        table[["estimate", "lwr", "upr"]] = np.nan
    else:
        table[["lwr", "upr"]] = tables.bootstrap_intervals(held_out, table["estimate"], threshold)
    return table[["estimate", "lwr", "upr", "baseline"]]


def resolve_fit_result(source: object, argument: str) -> FitResult:
    if isinstance(source, CrossValidation):
        return source._pooled.fit
    return get_fit_result(source, argument)


def build_evaluation_set(
    source: Evaluable, newdata: object, max_rows: int | None = None, *, with_coverage: bool = False
) -> evaluation_sets.EvaluationSet:
    """Return the held-out predictions of `source`. `max_rows` applies only out of bag."""
    if isinstance(source, CrossValidation):
        if newdata is not None:
            raise ArgumentError("`newdata` needs the model; a cross-validation has its own rows.")
        return source._pooled
    fit = get_fit_result(source)
    if newdata is None:
        return evaluation_sets.predict_out_of_bag(fit, max_rows, with_coverage=with_coverage)
    return evaluation_sets.predict_new_rows(fit, newdata, with_coverage=with_coverage)
