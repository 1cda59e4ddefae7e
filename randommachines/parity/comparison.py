"""Fitting one call in R and in Python, and comparing the results."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from randommachines._formula.columns.labels import format_label, make_collation_key
from randommachines._formula.columns.tables import normalize_name
from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.columns.values import Categorical
from randommachines._formula.rows import CompleteRows
from randommachines._model.fit_result import FitResult
from randommachines._utils import checks
from randommachines.api import randomMachines
from randommachines.errors import ArgumentError, DataError, RandomMachinesWarning, RError
from randommachines.models import Model, get_fit_result
from randommachines.parity import bridge
from randommachines.parity.differences import list_applicable_differences

# Each column of a comparison, and its value of `compat`.
_MODES = {"compat": "0.1.1", "default": None}
# The arguments that the R package does not have.
_EXECUTION_ARGUMENTS = {"solver", "n_jobs", "progress"}
_EXTENSION_ARGUMENTS = {"sample_size", "class_weight", "tune", "groups", "weights", "na_action"}


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_with_r`. Print it.

    Attributes
    ----------
    table : pandas.DataFrame
        Times and differences from R, with the columns `R`, `compat` and `default`.
    differences : list of str
        The deliberate differences that apply to this call.
    r_error : str or None
        R's message, if R could not run the call.
    """

    table: pd.DataFrame
    differences: list[str]
    r_error: str | None = None

    def __repr__(self) -> str:
        paragraphs = [self.table.to_string(float_format="{:.3g}".format, na_rep="")]
        if self.r_error:
            paragraphs.append(f"{self.r_error}\nThere is no R result to compare with.")
        bullets = "".join(f"\n- {text}" for text in self.differences) or " none."
        paragraphs.append(f"Deliberate differences that apply to this call:{bullets}")
        return "\n\n".join(paragraphs)


def compare_with_r(
    formula: str, train: Any, newdata: Any, *, seed: int, r_seconds: float = 1800, **arguments: Any
) -> Comparison:
    """Fit one call in R, with `compat="0.1.1"` and by default, and compare the three.

    R gets the complete rows only, with text as factors and without unused response levels,
    because it crashes or hangs on anything else.

    Parameters
    ----------
    formula, train
        As for `randomMachines`.
    newdata : DataFrame
        The rows whose predictions are compared.
    seed : int
        As for R's `set.seed`.
    r_seconds : float, default 1800
        The timeout for R, which can redraw bootstrap samples indefinitely.
    **arguments
        Any other arguments of `randomMachines` that `compat` allows.

    Returns
    -------
    Comparison
    """
    if "compat" in arguments:
        raise ArgumentError("`compat` is not allowed: compare_with_r fits both modes.")
    seed = checks.check_integer("seed", seed, minimum=1 - 2**31)
    timeout = checks.check_positive("r_seconds", r_seconds)
    bridge.require_package("randomMachines")

    models = {}
    predictions = {}
    columns = {}
    for mode, compat in _MODES.items():
        start = time.perf_counter()
        with warnings.catch_warnings():
            if mode == "default":  # the first fit has raised the same warnings
                warnings.simplefilter("ignore", RandomMachinesWarning)
            models[mode] = randomMachines(formula, train, seed=seed, compat=compat, **arguments)
        fit_end = time.perf_counter()
        predictions[mode] = models[mode].predict(newdata)
        columns[mode] = _label_timings(fit_end - start, time.perf_counter() - fit_end)

    fit = get_fit_result(models["compat"])
    differences = list_applicable_differences(fit, get_fit_result(models["default"]))
    complete = predictions["compat"].notna().to_numpy()
    if not complete.any():
        raise DataError("`newdata` has no complete rows to compare.")
    complete_rows = fit.model_spec.coerce_table(newdata)[complete]
    try:
        r_result = _refit_in_r(fit, complete_rows, arguments, seed, timeout)
    except RError as error:
        return Comparison(pd.DataFrame(columns), differences, r_error=str(error))

    for mode, model in models.items():
        agreement = _measure_agreement(r_result, model, predictions[mode][complete])
        columns[mode] = agreement | columns[mode]
    r_timings = _label_timings(r_result["fit_seconds"][0], r_result["predict_seconds"][0])
    table = pd.DataFrame({"R": r_timings, **columns})
    return Comparison(table.loc[list(columns["compat"])], differences)


def _label_timings(fit_seconds: float, predict_seconds: float) -> dict[str, float]:
    return {"Fit, seconds": fit_seconds, "Predict, seconds": predict_seconds}


def _refit_in_r(
    fit: FitResult, newdata: pd.DataFrame, arguments: dict[str, Any], seed: int, timeout: float
) -> Any:
    spec = fit.model_spec
    python_only = _EXECUTION_ARGUMENTS | _EXTENSION_ARGUMENTS
    r_arguments = {name: value for name, value in arguments.items() if name not in python_only}
    if r_arguments.get("validation") is not None:
        rows = spec.read_labeled_rows(r_arguments["validation"], argument="validation")
        r_arguments["validation"] = _prepare_r_table(fit, rows)
    rows = spec.read_rows(newdata, argument="newdata", names=spec.inputs, unseen=UnseenLevels())
    train = _prepare_r_table(fit, fit.rows)
    newdata = _prepare_r_table(fit, rows)
    return bridge.run_ensemble(spec.terms.source, train, newdata, seed, r_arguments, timeout)


def _prepare_r_table(fit: FitResult, rows: CompleteRows) -> pd.DataFrame:
    spec = fit.model_spec
    response = spec.response
    table = spec.restore_frame(rows, np.arange(len(rows.positions))).rename(columns=normalize_name)

    # Decoding the classes drops the response's unused levels.
    if response.levels and response.name in table:
        table[response.name] = response.decode(spec.encode_target(rows.values).astype(np.intp))

    # R matches levels by position, so text gets the training levels in every table.
    for name in set(table) - {response.name}:
        value = fit.rows.values[str(name)]
        if isinstance(value, Categorical) and value.kind == "text":
            levels = sorted(value.list_used_levels(), key=make_collation_key)
            table[name] = pd.Categorical(table[name], categories=levels)

    # R also evaluates a removed variable, as in `. - id`, though its values are unused.
    removed = {name for node in spec.terms.removed for name in node.collect_names()}
    for name in sorted(removed - set(table)):
        table[name] = 1.0
    return table


def _measure_agreement(r_result: dict[str, Any], model: Model, predicted: Any) -> dict[str, float]:
    """Return the rows of the comparison that measure the distance from `model` to R's model."""
    pairs = zip(model.bootstrap_models, r_result["samples"], strict=True)
    same_samples = [np.array_equal(member.train_indices, indices) for member, indices in pairs]
    kernels = np.array([member.kernel for member in model.bootstrap_models])
    result = {
        "Share of samples equal to R's": float(np.mean(same_samples)),
        "Share of kernels equal to R's": float(np.mean(kernels == r_result["kernels"])),
    }
    # If R fits a regression and Python a classifier, nothing else is comparable.
    if r_result["class"] != [type(model).__name__]:
        return result

    result["Largest difference in lambda"] = max(
        abs(model.lambda_values.get(name, 0.0) - value)
        for name, [value] in r_result["lambda_values"].items()
    )
    fit = get_fit_result(model)
    if fit.ensemble.task.n_classes and not fit.settings.prob_model:
        labels = np.array([format_label(label) for label in predicted])
        result["Share of labels equal to R's"] = float(np.mean(labels == r_result["predicted"]))
        return result

    max_error = float(np.abs(predicted.to_numpy() - r_result["predicted"]).max())
    if fit.ensemble.task.n_classes:
        result["Largest difference in probability"] = max_error
    else:
        result["Largest difference in prediction / sd(y)"] = max_error / float(fit.y.std(ddof=1))
    return result
