"""Calls to R through rpy2, with plain Python data as arguments and results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy import rpy2
lazy import rpy2.rinterface as rinterface
lazy import rpy2.robjects as robjects

from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.reading import read_columns
from randommachines._formula.columns.tables import normalize_name
from randommachines._formula.columns.values import Categorical, Value
from randommachines.errors import MissingExtraError, RError, require_extra

# Returns the attributes of a fit as plain vectors. Rows are identified by their row names, which
# `convert_to_r` sets to 1, 2, ... and which R extends to "7.1" for a duplicate.
_FIT_AND_PREDICT = """
function(formula, train, validation, newdata, seed, arguments, timeout) {
  setTimeLimit(elapsed = timeout, transient = TRUE)
  on.exit(setTimeLimit())
  formula <- as.formula(formula, env = asNamespace("splines"))
  get_indices <- function(table) as.integer(floor(as.numeric(rownames(table)))) - 1L
  set.seed(seed)
  fit_time <- system.time(model <- do.call(
    randomMachines::randomMachines, c(list(formula, train, validation), arguments)))
  next_uniform <- runif(1)
  predict_time <- system.time(predicted <- predict(model, newdata))
  get_kernel_name <- function(machine) {
    settings <- kernlab::kpar(kernlab::kernelf(machine))
    switch(class(kernlab::kernelf(machine))[1],
      rbfkernel = "rbfdot", laplacekernel = "laplacedot",
      polykernel = if (settings$degree == 1) "vanilladot" else "polydot",
      if (is.null(settings$sigma)) "tdot" else "cauchydot")
  }
  list(
    class = class(model), class_name = model$model_params$class_name,
    params = model$model_params[c("B", "cost", "degree")], prob_model = model$prob_model,
    lambda_values = model$lambda_values,
    kernels = sapply(model$bootstrap_models, get_kernel_name),
    weights = c(model[["kernel_weight"]], model[["kernel_weight_norm"]]),
    samples = lapply(model$bootstrap_samples, get_indices),
    train_rows = if (!is.null(model$train)) get_indices(model$train),
    y_train_hat = model$y_train_hat,
    predict_oob = if (is.list(model$predict_oob)) lapply(model$predict_oob, as.vector),
    predicted = if (is.factor(predicted)) as.character(predicted) else predicted,
    next_uniform = next_uniform,
    fit_seconds = fit_time[["elapsed"]], predict_seconds = predict_time[["elapsed"]])
}
"""

_MAX_R_INTEGER = 2**31 - 1
# R holds no reference to a Python callback, and crashes if it has been garbage collected.
_callbacks: list[Any] = []


def _load_r() -> Any:
    """Return R's evaluator. The first call resolves the lazy imports, which starts R."""
    with require_extra("parity"):
        location = rpy2.__path__[0]
    try:
        return robjects.r
    except Exception as error:  # the type depends on the platform and on how rpy2 was built
        raise MissingExtraError(
            f"rpy2, in {location}, cannot load R ({error}).\n"
            "R 4.5 or later must be installed, and either on the PATH or named by R_HOME."
        ) from error


def require_package(package: str) -> None:
    [installed] = call_r("function(name) requireNamespace(name, quietly = TRUE)", package)
    if not installed:
        raise MissingExtraError(f'R lacks {package}. In R, run: install.packages("{package}")')


def call_r(function: str, *arguments: Any) -> Any:
    """Call an R function, given as source. Return vectors as lists, and named lists as dicts."""
    evaluate = _load_r()
    guarded = f"""function(...) tryCatch(
        list(value = suppressMessages(suppressWarnings(({function})(...)))),
        error = function(condition) list(error = conditionMessage(condition)))"""
    # The caller may have activated the pandas converter, which strips names and classes.
    with robjects.default_converter.context():
        converted = [convert_to_r(argument) for argument in arguments]
        result = _convert_from_r(evaluate(guarded)(*converted))
    _callbacks.clear()
    if "error" in result:
        raise RError(f"R stopped with: {result['error'][0]}")
    return result["value"]


def run_ensemble(
    formula: str,
    train: pd.DataFrame,
    newdata: pd.DataFrame,
    seed: int,
    arguments: Mapping[str, Any],
    timeout: float = np.inf,
) -> Any:
    """Fit and predict with the R package after `set.seed(seed)`. Return 0-based row indices."""
    require_package("randomMachines")
    options = dict(arguments)
    validation = options.pop("validation", None)
    return call_r(_FIT_AND_PREDICT, formula, train, validation, newdata, seed, options, timeout)


def convert_to_r(value: Any) -> Any:
    if value is None:
        return robjects.NULL
    if isinstance(value, pd.DataFrame):
        return _convert_frame(value)
    if isinstance(value, Mapping):
        return robjects.ListVector([(name, convert_to_r(item)) for name, item in value.items()])
    if callable(value):
        return _wrap_loss_function(value)
    array = np.atleast_1d(value)
    vector_types = {"b": robjects.BoolVector, "U": robjects.StrVector}
    vector = vector_types.get(array.dtype.kind, robjects.FloatVector)(array.ravel("F").tolist())
    return vector if array.ndim == 1 else robjects.r["matrix"](vector, nrow=len(array))


def _convert_frame(table: pd.DataFrame) -> Any:
    columns = [
        (normalize_name(column.key), _convert_column(value))
        for value, column in read_columns(table, range(table.shape[1]))
    ]
    build_frame = robjects.r("function(columns) data.frame(columns, check.names = FALSE)")
    return build_frame(robjects.ListVector(columns))


def _convert_column(value: Value) -> Any:
    if isinstance(value, Categorical):
        return _convert_factor(value)
    vector = robjects.FloatVector(value.values)
    if value.kind == "time":
        return robjects.r[".POSIXct"](vector, tz=_convert_time_zone(value.zone or "UTC"))
    if value.is_integer and not (np.abs(value.values) > _MAX_R_INTEGER).any():
        return robjects.r["as.integer"](vector)
    if value.kind == "logical":
        return robjects.r["as.logical"](vector)
    return robjects.r[".Date"](vector) if value.kind == "date" else vector


def _convert_time_zone(zone: str) -> str:
    """Flip the sign of a fixed offset: R follows POSIX, in which UTC+03:00 is written UTC-03:00."""
    return zone.translate(str.maketrans("+-", "-+")) if zone.startswith("UTC") else zone


def _convert_factor(value: Categorical) -> Any:
    """Build a factor, also from text, so that R's locale does not decide the order of levels."""
    if value.kind == "text":
        value = value.set_levels(sorted(value.list_used_levels(), key=make_collation_key))
    build_factor = robjects.r(
        """function(codes, labels, ordered)
             factor(codes, levels = seq_along(labels), labels = labels, ordered = ordered)"""
    )
    codes = robjects.IntVector(value.codes + 1)
    return build_factor(codes, robjects.StrVector(value.levels), value.kind == "ordered")


def _wrap_loss_function(loss: Any) -> Any:
    def compute_loss(predicted: Any, observed: Any) -> float:
        return float(loss(predicted=np.array(list(predicted)), observed=np.array(list(observed))))

    callback = rinterface.rternalize(compute_loss)
    _callbacks.append(callback)
    # The R package passes both by name, and c() flattens matrices.
    wrap = robjects.r("function(f) function(predicted, observed) f(c(predicted), c(observed))")
    return wrap(callback)


def _convert_from_r(value: Any) -> Any:
    if value is robjects.NULL:
        return None
    if not isinstance(value, robjects.ListVector):
        return list(value)
    items = [_convert_from_r(item) for item in value]
    return items if value.names is robjects.NULL else dict(zip(value.names, items, strict=True))
