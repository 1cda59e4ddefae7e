"""Fitting a model specification on the training table."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from randommachines._formula.columns import validation
from randommachines._formula.columns.reading import infer_iso_dates, read_columns
from randommachines._formula.columns.tables import Header, coerce_frame
from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.columns.values import Categorical
from randommachines._formula.design import check_matrix_size
from randommachines._formula.functions.difftime import warn_implicit_days
from randommachines._formula.functions.evaluator import CONSTANTS, Evaluator, check_functions
from randommachines._formula.functions.factors import Levels
from randommachines._formula.model_spec import (
    ModelSpec,
    check_not_empty,
    drop_missing_inputs,
    drop_missing_variables,
)
from randommachines._formula.response import Response
from randommachines._formula.rows import CompleteRows, Values
from randommachines._formula.syntax.tree import make_formula_error
from randommachines._formula.terms import Terms, expand_formula
from randommachines._utils.arrays import Mask
from randommachines.errors import ArgumentTypeError, DataError

_NA_AWARE_FUNCTIONS = {"is.na", "addNA", "paste", "paste0"}


def fit_model_spec(
    formula: object,
    table: object,
    *,
    strict_types: bool = False,
    excluded_columns: Collection[str | None] = (),
    impute: bool = False,
    excluded_rows: Mask | None = None,
    mixed: bool = False,
) -> tuple[ModelSpec, CompleteRows]:
    """Return the model specification and the rows that it was fitted on.

    `.` does not include `excluded_columns`. `excluded_rows` are dropped without counting as
    incomplete. With `strict_types`, as in R, text is always labels and numbers are never classes.
    """
    if not isinstance(formula, str):
        actual = type(formula).__name__
        raise ArgumentTypeError(f'`formula` must be text, such as "y ~ ."; got {actual}.')
    frame = coerce_frame(table, "train")
    header = Header(frame, "train")
    header.reject_duplicates(header.names)
    candidates = [name for name in header.list_data_columns() if name not in excluded_columns]
    terms = expand_formula(formula, candidates)
    if terms.grouping_variables and not mixed:
        position = terms.variables[min(terms.grouping_variables)].position
        message = "Random effects need tune=True. For a logical OR, write I(a | b)."
        raise make_formula_error(formula, position, message)
    names = _resolve_columns(terms, header)
    in_response = set(terms.response.collect_names())
    nullable = frozenset(names) - in_response if impute else _find_nullable_columns(terms)
    terms = replace(terms, imputed=impute, mixed=mixed, nullable_columns=nullable)

    check_matrix_size(len(frame), len(names))  # before sparse columns are made dense
    values = {}
    columns = {}
    pairs = read_columns(frame, header.find_positions(names))
    for name, (value, column) in zip(names, pairs, strict=True):
        if not strict_types and name not in in_response:
            value, column = infer_iso_dates(value, column)
        values[name] = value
        columns[name] = column
    _validate_columns(terms, values, strict_types=strict_types)

    rows = CompleteRows(values, frame.index, np.arange(len(frame)))
    if excluded_rows is not None:
        rows = rows.select_rows(~excluded_rows)
    rows, state = _fit_call_state(terms, drop_missing_inputs(terms, rows))
    for name, value in rows.values.items():
        if isinstance(value, Categorical):  # some levels may have occurred only in dropped rows
            columns[name] = columns[name].select_levels(value.levels)

    evaluator = Evaluator(terms, rows.values, state)
    response = Response.fit(evaluator, columns, numeric_classes=not strict_types)
    spec = ModelSpec.assemble(terms, columns, state, response, rows)
    return spec, replace(rows, index=rows.index.copy(deep=True))


def _fit_call_state(terms: Terms, rows: CompleteRows) -> tuple[CompleteRows, dict[str, Any]]:
    """Return the rows in which no variable is missing, and the fitted state of the calls."""
    state: dict[str, Any] = {}
    while True:
        kept = drop_missing_variables(terms, rows, state, UnseenLevels())
        if len(kept.positions) == len(rows.positions):
            break
        rows = kept
        # Levels are fitted again on the remaining rows.
        state = {call: fitted for call, fitted in state.items() if not isinstance(fitted, Levels)}
    check_not_empty(rows, "train")
    return rows, state


def _find_nullable_columns(terms: Terms) -> frozenset[str]:
    """Return the columns in calls that accept missing values, except those also used directly."""
    nullable = set()
    for node in terms.iter_nodes():
        if node.function in _NA_AWARE_FUNCTIONS or "%in%" in node.tags:
            nullable.update(node.collect_names())
    direct = {node.value for node in (terms.response, *terms.variables) if node.kind == "name"}
    return frozenset(nullable - direct)


def _resolve_columns(terms: Terms, header: Header) -> list[str]:
    """Validate the formula against `header`, and return the columns that it uses in table order."""
    source = terms.source
    for expression in (terms.response, *terms.variables, *terms.removed):
        check_functions(source, expression)
        for node in expression.walk():
            if node.kind == "name" and node.value not in header and node.value not in CONSTANTS:
                message = header.explain_missing_column(node.value)
                raise make_formula_error(source, node.position, message)
    if not terms.terms:
        raise make_formula_error(source, source.index("~"), "The formula has no predictors.")
    in_response = {name for name in terms.response.collect_names() if name in header}
    in_predictors = {name for node in terms.variables for name in node.collect_names()}
    if in_response and in_response <= in_predictors:
        leak = next(node for node in terms.variables if in_response & set(node.collect_names()))
        message = "The response cannot also be on the right-hand side."
        raise make_formula_error(source, leak.position, message)
    return [name for name in header.names if name in in_response or name in in_predictors]


def _validate_columns(terms: Terms, values: Values, *, strict_types: bool) -> None:
    """Reject columns that were probably misread. Inside a call, check only their units."""
    dot_columns = set(terms.dot_columns)
    for node in (terms.response, *terms.variables):
        warn_implicit_days(node, values)
        if node.kind != "name" or node.value not in values:
            continue
        name = node.value
        value = values[name]
        if len(value) and value.is_missing().all() and name not in terms.nullable_columns:
            raise DataError(f"Column {name!r} has no values. Fill it, or omit it from the formula.")
        if isinstance(value, Categorical) and value.kind == "text":
            levels = value.list_used_levels()
            if not strict_types:
                validation.reject_dates_as_text(name, levels)
            validation.reject_numbers_as_text(name, levels)
            if node is terms.response and not strict_types:
                validation.reject_ambiguous_classes(name, levels)
        if name in dot_columns and len(value):
            validation.reject_identifier(name, value, terms.response.text)
