"""Refitting a model with its own arguments on one fold of a cross-validation."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from randommachines._ensemble.settings import ARGUMENTS
from randommachines._evaluation.metrics import Prediction
from randommachines._formula.columns.labels import format_label
from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.model_spec import ModelSpec
from randommachines._model.fit_result import FitResult
from randommachines._model.fitting import fit_tables
from randommachines._resampling.splitters import Split
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import ArgumentError, RandomMachinesError
from randommachines.inspection.assessment.coverage import compute_new_row_coverage

# Matches up to the first tilde outside a quoted name, a string or a comment.
_LHS_PATTERN = re.compile(r"""(?:`(?:\\.|[^`])*`|"(?:\\.|[^"])*"|'(?:\\.|[^'])*'|#.*|[^~])*""")


@dataclass(frozen=True)
class RefitSpec:
    """The input of a worker. The response is already evaluated, so no fold redefines it."""

    formula: str
    table: pd.DataFrame
    # The columns that `.` does not expand to.
    excluded_columns: frozenset[str]
    arguments: dict[str, Any]
    y: Floats | Ints
    classes: tuple[Any, ...]
    group_ids: Ints | None
    weights: Floats | None


@dataclass(frozen=True)
class FoldResult:
    prediction: Prediction
    # The indices of the classes without training rows.
    absent_classes: list[int]
    # Describes the levels that only held-out rows have, if any.
    unseen_levels: str = ""
    # Whether the training response was constant, so that no model was fitted.
    is_constant: bool = False


def build_refit_spec(fit: FitResult) -> RefitSpec:
    terms = fit.model_spec.terms
    response = fit.model_spec.response
    table = fit.restore_frame(np.arange(len(fit.y))).reset_index(drop=True)
    table.columns = pd.Index(list(fit.rows.values))
    # A removed column, as in `. - id`, must exist, though its values were not stored.
    removed = {name for node in terms.removed for name in node.collect_names()} - set(table.columns)
    unused = set(table.columns) - set(fit.model_spec.inputs)
    names = (node for node in terms.response.walk() if node.kind == "name")
    target = next(node for node in names if node.value in unused)
    y = response.decode(fit.y.astype(np.intp)) if response.classes else fit.y
    added = pd.DataFrame({target.value: y} | dict.fromkeys(sorted(removed), 0.0))
    lhs = target.text if response.classes else f"as.numeric({target.text})"
    named = {name for name in (fit.settings.groups, fit.settings.weights) if isinstance(name, str)}
    return RefitSpec(
        formula=_LHS_PATTERN.sub(lambda _: f"{lhs} ", terms.source, count=1),
        table=pd.concat([table.drop(columns=target.value), added], axis=1),
        excluded_columns=frozenset(named | removed | set(terms.response.collect_names())),
        arguments=_recover_arguments(fit),
        y=fit.y,
        classes=response.classes,
        group_ids=fit.group_ids if fit.settings.groups else None,
        weights=fit.weights,
    )


def _recover_arguments(fit: FitResult) -> dict[str, Any]:
    settings = fit.settings
    arguments = {name: getattr(settings, name) for name in ARGUMENTS if name not in settings.unset}
    if fit.ensemble.task.n_classes:
        arguments["loss_function"] = None
    elif isinstance(settings.loss_function, str):
        raise ArgumentError(
            f"This model was fitted with the `loss_function` {settings.loss_function!r}, and a "
            "saved model stores only its name. Fit it again, and cross-validate that model."
        )
    return arguments | {"progress": False}


def fit_fold(spec: RefitSpec, fold: int, split: Split, seed: int, n_jobs: int = 1) -> FoldResult:
    """Fit the training rows of `split`, and predict its test rows."""
    rows = _drop_single_group_classes(spec, split.train_indices)
    present: Any = np.unique(spec.y[rows])
    absent = np.setdiff1d(np.arange(len(spec.classes)), present).tolist()
    if len(present) < 2:
        return FoldResult(_predict_mode(spec, split), absent, is_constant=True)
    arguments = _subset_arguments(spec, rows, present) | {"seed": seed, "n_jobs": n_jobs}
    unseen = UnseenLevels()
    try:
        fit, _ = fit_tables(  # the original fit has already raised these warnings
            spec.formula,
            spec.table.iloc[rows],
            validation=None,
            arguments=arguments,
            allow_rare_classes=True,
            excluded_columns=spec.excluded_columns,
        )
        fit = _enable_imputation(fit)
        encoded = fit.model_spec.encode_newdata(spec.table.iloc[split.test_indices], unseen)
        output = fit.predictor.predict(encoded.features)
    except RandomMachinesError as error:
        raise type(error)(f"In fold {fold}, which trains on {len(rows):,} rows: {error}") from error
    covered = None
    if spec.classes:
        output = _add_absent_classes(spec, output, present.astype(np.intp), len(rows))
    else:
        covered = compute_new_row_coverage(fit, encoded, output[:, 0], spec.y[split.test_indices])
    imputed_levels = "" if fit.model_spec.terms.mixed else str(unseen)
    return FoldResult(Prediction(output, covered), absent, imputed_levels)


def _drop_single_group_classes(spec: RefitSpec, rows: Ints) -> Ints:
    """Drop the rows of any class that occurs in one group only, which a fit would reject."""
    if spec.group_ids is None or not spec.classes:
        return rows
    n_groups = pd.Series(spec.group_ids[rows]).groupby(spec.y[rows]).transform("nunique")
    return rows[n_groups.to_numpy() > 1]


def _subset_arguments(spec: RefitSpec, rows: Ints, present: Floats | Ints) -> dict[str, Any]:
    """Restrict the arguments to the training `rows`, and to the classes `present` in them."""
    arguments = spec.arguments | {"weights": None if spec.weights is None else spec.weights[rows]}
    if spec.group_ids is not None:
        arguments["groups"] = spec.group_ids[rows]
    if isinstance(by_class := spec.arguments["class_weight"], dict):
        labels = {format_label(spec.classes[int(k)]) for k in present}
        kept = {key: weight for key, weight in by_class.items() if format_label(key) in labels}
        arguments["class_weight"] = kept or None
    return arguments


def _enable_imputation(fit: FitResult) -> FitResult:
    """Return the same fit, encoding an unseen level as na_action="impute" would."""
    spec = fit.model_spec
    if spec.terms.imputed:
        return fit
    terms = replace(spec.terms, imputed=True)
    model_spec = ModelSpec.assemble(terms, spec.columns, spec.state, spec.response, fit.rows)
    return replace(fit, model_spec=model_spec)


def _predict_mode(spec: RefitSpec, split: Split) -> Prediction:
    values, counts = np.unique(spec.y[split.train_indices], return_counts=True)
    mode = values[[counts.argmax()]]
    ones = np.ones((len(split.test_indices), 1))
    if spec.classes:
        n_train = len(split.train_indices)
        return Prediction(_add_absent_classes(spec, ones, mode.astype(np.intp), n_train))
    covered = (spec.y[split.test_indices] == mode).astype(float)
    return Prediction(mode.astype(float) * ones, covered)


def _add_absent_classes(spec: RefitSpec, output: Floats, present: Ints, n_train: int) -> Floats:
    """Give each absent class no votes, or a pseudocount of 1 to keep the log loss finite."""
    n_total = n_train + len(spec.classes) - len(present)
    is_probabilistic = spec.arguments["prob_model"]
    padded = np.full((len(output), len(spec.classes)), 1 / n_total if is_probabilistic else -1.0)
    padded[:, present] = output * (n_train / n_total) if is_probabilistic else output
    return padded
