"""Fitting and predicting, under R's names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from randommachines._ensemble.settings import DEFAULT_KERNELS, DefaultFloat, DefaultInt
from randommachines._model.fitting import fit_tables
from randommachines._utils.checks import reject_unknown_keywords
from randommachines.errors import warn
from randommachines.metrics import RMSE
from randommachines.models import create_model, get_fit_result, rm_class, rm_reg


@reject_unknown_keywords(
    data="train",
    sample_weight="weights",
    random_state="seed",
    num_trees="B",
    ntree="B",
    n_estimators="B",
)
def randomMachines(
    formula: str,
    train: Any,
    validation: Any = None,
    B: int = 25,
    cost: float | None = DefaultInt(1),
    automatic_tuning: bool = False,
    gamma_rbf: float | None = DefaultInt(1),
    gamma_lap: float | None = DefaultInt(1),
    degree: int | None = DefaultInt(2),
    poly_scale: float | None = DefaultInt(1),
    offset: float | None = DefaultInt(0),
    gamma_cau: float | None = DefaultInt(1),
    d_t: float | None = DefaultInt(2),
    kernels: str | Sequence[str] | None = DEFAULT_KERNELS,
    prob_model: bool = True,
    loss_function: Callable[..., float] | None = RMSE,
    epsilon: float | None = DefaultFloat(0.1),
    beta: float | None = DefaultInt(2),
    *,
    seed: int | None = None,
    compat: str | None = None,
    solver: Literal["auto", "libsvm"] = "auto",
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    sample_size: float | None = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    tune: bool = False,
    groups: Any = None,
    weights: Any = None,
    na_action: Literal["omit", "fail", "impute"] = "omit",
) -> rm_class | rm_reg:
    """Fit Random Machines: bagged support vector machines with randomly drawn kernels.

    One SVM for each kernel is scored on validation rows, and better kernels get a higher
    probability, lambda. Then each of `B` members gets a bootstrap sample and a kernel drawn
    with those probabilities, and is weighted by its performance on its out-of-bag rows.
    A prediction is the members' weighted mean, or their weighted vote.

    The response sets the task: classification for text, categories, booleans and numbers coded
    0/1, 1/2 or -1/1, and regression for other numbers. `as.numeric(y) ~ .` forces regression, and
    `factor(y) ~ .` classification.

    Parameters
    ----------
    formula : str
        An R formula, such as `"y ~ ."` or `"log(y) ~ x.1 * group + poly(age, 2)"`.
    train : DataFrame
        The training rows: a pandas, polars or Arrow table, or a dict of columns.
    validation : DataFrame, optional
        Rows on which the kernels are scored. By default a random quarter of `train` is held out.
        With `tune`, they replace the search's folds.
    B : int, default 25
        Number of members.
    cost : float, default 1
        The penalty C on margin errors. Higher values mean weaker regularization.
    automatic_tuning : bool, default False
        Estimate gamma for each Gaussian, Laplacian and Manhattan SVM from the distances between
        its rows, as kernlab's `sigest` does, instead of using `gamma_rbf` and `gamma_lap`.
    gamma_rbf : float, default 1
        Gamma of the Gaussian kernel.
    gamma_lap : float, default 1
        Gamma of the Laplacian and Manhattan kernels.
    degree : int, default 2
        Degree of the polynomial kernel, up to 20.
    poly_scale : float, default 1
        Scale of the polynomial kernel.
    offset : float, default 0
        Offset of the polynomial kernel.
    gamma_cau : float, default 1
        Width of the Cauchy kernel.
    d_t : float, default 2
        Exponent of the t kernel.
    kernels : str or list of str
        The kernels to draw from; see Notes. By default the first four there, and with `tune`
        the Manhattan kernel too.
    prob_model : bool, default True
        In classification, whether to predict probabilities or only labels.
    loss_function : callable, default RMSE
        In regression, scores kernels and members; lower is better. It is called as
        `f(predicted=..., observed=...)` with two numpy arrays. With `tune`, passing one also
        disables the calibration of the predictions to the mean.
    epsilon : float, default 0.1
        In regression, the half-width of the insensitive tube, in standard deviations of y.
    beta : float, default 2
        In regression, how strongly weights favor a lower loss. 0 makes kernels and members equal.
    seed : int, optional
        Equivalent to `set_seed(seed)`, but does not change the global stream.
    compat : None or "0.1.1"
        `None` follows the R manual. `"0.1.1"` reproduces that CRAN release for each seed, bugs
        included. It cannot be combined with `sample_size`, `class_weight`, `tune`, `groups` or
        `weights`.
    solver : {"auto", "libsvm"}
        `"auto"` chooses among libsvm, a compiled SMO and an interior-point solver for the same
        problem, except under `compat`. `"libsvm"` uses libsvm, the reference, for every SVM.
    n_jobs : int, default -1
        Number of workers, as in joblib; -1 is one for each core, or the `n_jobs` of an enclosing
        `joblib.parallel_config` if it has one. The model does not depend on it.
    progress : bool or "auto"
        `"auto"` shows a bar in a terminal or notebook once work has run for a second.
    sample_size : int or float, optional
        Rows drawn for each SVM, also those that score kernels: a count, or a fraction of the
        training rows. For tables too large for a full bootstrap. `tune` does not need it.
    class_weight : "balanced" or dict, optional
        Multiplies each class's cost. Classes absent from a dict have weight 1.
        Probabilities shift too: they are those of a population reweighted in this way.
    tune : bool, default False
        Search each kernel's hyperparameters by cross-validation, or on `validation` if given, then
        bag on every row of `train`. A hyperparameter that you pass stays fixed. Factors get random
        effects if they have many levels, are in an interaction, or follow a bar, as in `(1 | a)`.
    groups : str, array-like or False, optional
        Cross-validation groups, for dependent rows such as one patient's visits: a column name, or
        a value for each row of `train`, by position. Splits, samples and folds take whole groups.
        A named column is excluded from `.`. If a tuned model's formula names it, known groups keep
        their random effects, and `oob_score` is for new groups. Without groups, a date or time in
        the formula makes the model evaluate itself on time blocks, unless this is False.
    weights : str or array-like, optional
        Case weights: a column name, or a number for each row of `train`, by position. They
        multiply each row's cost, and losses, calibration and `oob_score` are weighted. A weight of
        0 drops the row. A named column is excluded from `.`.
    na_action : {"omit", "fail", "impute"}
        For missing predictors. `"omit"` drops such training rows, with a warning, and gives such
        new rows a missing prediction. `"fail"` raises for both. `"impute"` imputes from the
        training rows and adds missing indicators. Untuned, it treats an unseen level as missing.

    Returns
    -------
    rm_class or rm_reg
        The fitted classifier or regression model. Pass it to `predict`.

    Raises
    ------
    RandomMachinesError
        For an invalid argument, formula or table, or if one SVM would not fit in memory.

    Notes
    -----
    Each SVM standardizes the numeric columns of its own sample. With r the Euclidean
    distance between two rows x and y, the kernels are:

    | Name           | Kernel                               |
    |----------------|--------------------------------------|
    | `"rbfdot"`     | `exp(-gamma_rbf * r^2)`              |
    | `"polydot"`    | `(poly_scale * x.y + offset)^degree` |
    | `"laplacedot"` | `exp(-gamma_lap * r)`                |
    | `"vanilladot"` | `x.y`                                |
    | `"cauchydot"`  | `1 / (1 + r^2 / gamma_cau)`          |
    | `"tdot"`       | `1 / (1 + r^d_t)`                    |

    R lacks a seventh, `"manhattandot"`: `exp(-gamma_lap * sum(abs(x - y)))`.

    References
    ----------
    Ara et al. (2021), Random machines: a bagged-weighted support vector model with free kernel
    choice. Journal of Data Science 19(3).

    Ara et al. (2022), Regression random machines: an ensemble support vector regression model
    with free kernel choice. Expert Systems with Applications 202.

    Examples
    --------
    >>> from randommachines import predict, set_seed, sim_class
    >>> set_seed(42)
    >>> sim_data, sim_new = sim_class(n=75), sim_class(n=75)
    >>> rm_mod_prob = randomMachines("y ~ .", train=sim_data)
    >>> rm_mod_label = randomMachines("y ~ .", train=sim_data, prob_model=False)
    >>> list(predict(rm_mod_label, sim_new).cat.categories)
    ['A', 'B']
    """
    fit_result, messages = fit_tables(formula, train, validation, locals())
    for message in messages:
        warn(message)
    return create_model(fit_result)


@reject_unknown_keywords(data="newdata", cutoff="threshold")
def predict(
    object: rm_class | rm_reg,
    newdata: Any,
    *,
    type: Literal["response", "class", "prob", "quantiles"] | None = None,
    interval: Literal["none", "prediction"] | None = None,
    level: float = 0.95,
    quantiles: float | Sequence[float] | None = None,
    threshold: float | None = None,
) -> pd.Series | pd.DataFrame:
    """Predict new rows with a fitted model.

    Parameters
    ----------
    object : rm_class or rm_reg
        A model from `randomMachines` or `load`.
    newdata : DataFrame
        Any table or dict with the predictors' columns, in any order. Or a 2-D array with just
        those columns, in the order that `train` had them.
    type : {"class", "prob", "quantiles"}, optional
        For a probability model: the most probable class, or a column for each class. In regression,
        `"quantiles"` gives those of a new observation.
    interval : "prediction", optional
        In regression, also return bounds for a new observation.
    level : float, default 0.95
        The nominal coverage of the prediction interval.
    quantiles : list of float, default [0.1, 0.5, 0.9]
        With `type="quantiles"`, the quantile levels.
    threshold : float, optional
        With `type="class"` and probabilities of two classes: the minimum probability at which
        the second is predicted. By default the more probable class is predicted.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        One row for each row of `newdata`, with its index, and missing where a predictor is.
        A probability model gives the probability of the second level, or with three or more
        classes a column for each. A label model gives categories, and regression gives numbers.
        With `interval`, the columns are `fit`, `lwr` and `upr`. Quantiles have a column each,
        labeled with its level. Bounds are infinite in a row that lies far outside the training
        range.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_reg1
    >>> model = randomMachines("y ~ .", sim_reg1(75, seed=1), seed=1)
    >>> predict(model, sim_reg1(25, seed=2)).shape
    (25,)
    >>> list(predict(model, sim_reg1(25, seed=2), interval="prediction", level=0.9))
    ['fit', 'lwr', 'upr']
    >>> from randommachines import sim_class
    >>> model = randomMachines("y ~ .", sim_class(75, seed=1), seed=1)
    >>> set(predict(model, sim_class(25, seed=2), type="class", threshold=0))
    {'B'}
    """
    get_fit_result(object, "object")
    return object.predict(
        newdata, type=type, interval=interval, level=level, quantiles=quantiles, threshold=threshold
    )
