"""Fitting a model to the caller's tables."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from randommachines._compat.release import select_policy
from randommachines._ensemble.bagging import fit_bagging
from randommachines._ensemble.dataset import Dataset, RandomDesign
from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.settings import Settings
from randommachines._formula.columns.labels import format_label
from randommachines._formula.columns.tables import coerce_frame
from randommachines._formula.fitting import fit_model_spec
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.response import Response
from randommachines._formula.rows import CompleteRows
from randommachines._model.fit_result import FitResult
from randommachines._model.row_arguments import (
    normalize_weights,
    read_groups,
    read_weights,
    resolve_column_name,
)
from randommachines._model.warnings import generate_clipping_warnings, generate_training_warnings
from randommachines._random_effects.terms import TermRows
from randommachines._resampling.duplicates import find_duplicate_ids, merge_groups
from randommachines._resampling.structure import SampleStructure, select_time_variable
from randommachines._tuning.fit import fit_tuned
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.rstream import acquire_stream
from randommachines._utils.runtime import limit_blas_threads
from randommachines.errors import ArgumentError, DataError, format_values
from randommachines.metrics import RMSE


def fit_tables(
    formula: object,
    train: object,
    validation: object,
    arguments: Mapping[str, Any],
    *,
    allow_rare_classes: bool = False,
    excluded_columns: Collection[str] = (),
) -> tuple[FitResult, list[str]]:
    """Return the fit, and the warnings that its caller should raise.

    With `allow_rare_classes`, as in a fold of a larger table, a class may have a single row.
    `.` does not stand for `excluded_columns`.
    """
    if arguments.get("loss_function") is RMSE:
        arguments = {**arguments, "loss_function": None}
    settings = Settings.from_arguments(arguments)
    policy = select_policy(settings.compat)
    frame = coerce_frame(train, "train")
    weights = None if settings.weights is None else read_weights(arguments["weights"], frame)
    zero_weight_mask = None if weights is None else weights == 0
    named = [resolve_column_name(arguments.get(name)) for name in ("groups", "weights")]
    spec, rows = fit_model_spec(
        formula,
        frame,
        strict_types=policy.strict_types,
        excluded_columns={*excluded_columns, *named},
        impute=settings.na_action == "impute",
        excluded_rows=zero_weight_mask,
        mixed=settings.tune,
    )
    n_rows = len(frame) if weights is None else int(np.count_nonzero(weights))
    dropped = _check_dropped_rows(rows, n_rows, "train", settings)
    if weights is not None:
        weights = normalize_weights(weights, frame, rows.positions)
    groups = None
    if settings.groups not in (None, False):
        groups = read_groups(arguments["groups"], frame, rows.positions)

    dataset = _build_dataset(spec, rows, settings, policy, weights, groups)
    policy.check_settings(settings, dataset.n_classes)
    if dataset.n_classes and not allow_rare_classes:
        spec.response.check_class_counts(dataset.y)
    if groups is not None:
        _check_group_counts(groups, dataset, spec.response)
    messages = list(generate_training_warnings(spec, rows, dataset, settings))
    if validation is not None:
        extra = spec.read_labeled_rows(validation, "validation")
        dropped += _check_dropped_rows(extra, len(extra.index), "validation", settings)
        dataset = _append_validation(dataset, spec, extra)

    with acquire_stream(settings.seed) as stream, limit_blas_threads():
        fit = (fit_tuned if settings.tune else fit_bagging)(dataset, settings, policy, stream)

    if dropped:
        messages.insert(0, f"Dropped {', and '.join(dropped)}.{_suggest_imputation(spec, rows)}")
    messages += generate_clipping_warnings(spec, rows, dataset, fit)
    if fit.n_unconverged:
        messages.append(
            f"{fit.n_unconverged} of the SVMs did not converge. `compat` keeps them, as R "
            "does; without it they are solved exactly."
        )
    structure = dataset.structure
    group_ids = structure.validation_group_ids
    group_ids = structure.group_ids if group_ids is None else group_ids
    by_row = group_ids, weights, zero_weight_mask
    result = FitResult(settings, spec, rows, fit.ensemble, fit.train_indices, *by_row)
    if settings.tune and validation is not None:
        messages += result.training_range.list_warnings(dataset.x[dataset.n_train :], "validation")
    return result, messages


def _build_dataset(
    spec: ModelSpec,
    rows: CompleteRows,
    settings: Settings,
    policy: CompatibilityPolicy,
    weights: Floats | None,
    groups: Ints | None,
) -> Dataset:
    encoded = spec.encode(rows.values)
    y = spec.encode_target(rows.values)
    inputs = [rows.values[name] for name in spec.inputs]
    duplicate_ids = find_duplicate_ids(inputs, y.astype(np.intp) if spec.response.levels else None)
    time_variable = select_time_variable(encoded.times) if settings.groups is None else None
    times = None if time_variable is None else encoded.times[time_variable]
    structure = SampleStructure(merge_groups(groups, duplicate_ids), duplicate_ids, times)
    if settings.tune and groups is not None and spec.find_nested_factors(rows.values, groups):
        structure = SampleStructure(duplicate_ids, duplicate_ids, None, structure.group_ids)
    random_design = None
    if encoded.terms:
        sizes = np.array([len(term.level_codes) for term in spec.design.random_terms])
        random_design = RandomDesign(encoded.terms, sizes, spec.design.find_fixed_columns())
    return Dataset(
        x=encoded.x,
        y=y,
        n_train=len(y),
        class_weights=compute_class_weights(settings, spec.response, y, weights),
        weights=weights,
        scale_mask=policy.select_scaled_columns(*spec.design.find_factor_columns()),
        column_groups=spec.design.group_dummy_columns(),
        random_design=random_design,
        structure=structure,
    )


def _append_validation(dataset: Dataset, spec: ModelSpec, rows: CompleteRows) -> Dataset:
    encoded = spec.encode(rows.values)
    x = np.vstack([dataset.x, encoded.x])
    design = dataset.random_design
    if design and encoded.terms:
        codes = np.vstack([design.rows.codes, encoded.terms.codes])
        covariates = np.vstack([design.rows.covariates, encoded.terms.covariates])
        design = replace(design, rows=TermRows(codes, covariates))
    y: Any = np.concatenate([dataset.y, spec.encode_target(rows.values)])
    weights = dataset.weights
    if weights is not None:
        weights = np.append(weights, np.ones(len(rows.positions)))
    return replace(dataset, x=x, y=y, weights=weights, random_design=design)


def _check_group_counts(groups: Ints, dataset: Dataset, response: Response) -> None:
    if not np.ptp(groups):
        raise ArgumentError("`train` has 1 group; `groups` requires at least 2.")
    for index, label in enumerate(response.classes):
        if not np.ptp(groups[dataset.y == index]):
            raise ArgumentError(
                f"Class {label!r} occurs in 1 group; `groups` requires at least 2 for each class."
            )


def _check_dropped_rows(
    rows: CompleteRows, n_rows: int, argument: str, settings: Settings
) -> list[str]:
    """Describe the incomplete rows, if there are any, or raise under na_action="fail"."""
    n_dropped = n_rows - len(rows.positions)
    if not n_dropped:
        return []
    columns = rows.format_missing_counts()
    description = f"{n_dropped} of {n_rows} rows of `{argument}` with missing values in {columns}"
    if settings.na_action == "fail":
        raise DataError(f'Found {description}, which na_action="fail" refuses.')
    return [description]


def _suggest_imputation(spec: ModelSpec, rows: CompleteRows) -> str:
    if set(rows.missing_counts) <= {*spec.terms.response.collect_names(), spec.response.name}:
        return ""
    return ' To keep those that have a response, pass na_action="impute".'


def compute_class_weights(
    settings: Settings, response: Response, y: Floats | Ints, case_weights: Floats | None
) -> Floats:
    weights = np.ones(len(response.levels))
    given = settings.class_weight
    if given is None:
        return weights
    if not response.levels:
        raise ArgumentError(f"`class_weight` needs classes, and {response.name} is numeric.")
    if isinstance(given, str):
        return len(y) / (len(weights) * np.bincount(y.astype(np.intp), case_weights))
    labels = list(map(format_label, response.classes))
    for key, weight in given.items():
        if format_label(key) not in labels:
            classes = format_values(response.classes)
            raise ArgumentError(f"`class_weight` names {key!r}, which is not a class: {classes}.")
        weights[labels.index(format_label(key))] = weight
    return weights
