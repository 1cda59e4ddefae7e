"""The encoding of tables as model matrices: fitted on `train`, then applied to other rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from randommachines._formula.columns.column import ColumnSpec
from randommachines._formula.columns.reading import read_new_columns
from randommachines._formula.columns.tables import Header, coerce_frame
from randommachines._formula.columns.times import SECONDS_PER_DAY, UNITS_ATTRIBUTE
from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.columns.values import Categorical, Numeric, Value, reject_infinity
from randommachines._formula.design import Design, EncodedRows, Imputation
from randommachines._formula.functions.evaluator import Evaluator
from randommachines._formula.response import Response, evaluate_response
from randommachines._formula.rows import CompleteRows, Values
from randommachines._formula.terms import Terms
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import DataError

_FACTOR_FUNCTIONS = {"factor", "as.factor", "ordered", "as.ordered", "addNA", "interaction"}
_TEXT_FUNCTIONS = {"as.character", "paste", "paste0"}
_BATCH_CHECK_ROW_LIMIT = 1000
_UNITS_PER_DAY = {"date": 1, "time": SECONDS_PER_DAY}


@dataclass(frozen=True)
class ModelSpec:
    terms: Terms
    columns: Mapping[str, ColumnSpec]
    # The fitted levels, bases and statistics of each call, keyed by the text of the call.
    state: dict[str, Any]
    response: Response
    design: Design
    # The columns that the predictors use, in the order of the training table.
    inputs: list[str]

    @classmethod
    def assemble(
        cls,
        terms: Terms,
        columns: Mapping[str, ColumnSpec],
        state: dict[str, Any],
        response: Response,
        rows: CompleteRows,
        imputation: Imputation | None = None,
        *,
        level_effects: bool = False,
    ) -> Self:
        predictors = Evaluator(terms, rows.values, state).evaluate_predictors()
        effect_suffixes = _make_effect_suffixes(response) if level_effects else ()
        design = Design(terms, predictors, imputation, effect_suffixes)
        if terms.imputed:
            columns = {
                name: replace(column, all_missing=bool(rows.values[name].is_missing().all()))
                for name, column in columns.items()
            }
        used = {name for node in terms.variables for name in node.collect_names()}
        inputs = [name for name in columns if name in used]
        return cls(terms, columns, state, response, design, inputs)

    def restore_r_coding(self, rows: CompleteRows) -> Self:
        """Return the specification with R's factor coding, fitted on the training `rows`."""
        if not (self.design.effect_suffixes or self.terms.mixed):
            return self
        terms = replace(self.terms, mixed=False)
        return self.assemble(terms, self.columns, self.state, self.response, rows)

    def encode(self, values: Values, unseen: UnseenLevels | None = None) -> EncodedRows:
        """Encode `values`. A level absent from training is missing, and is added to `unseen`."""
        if unseen is None:
            unseen = UnseenLevels()
        predictors = Evaluator(self.terms, values, self.state, unseen).evaluate_predictors()
        encoded = self.design.encode(predictors)
        named = [(name, values[name]) for name in self.inputs]
        named += zip((node.text for node in self.terms.variables), predictors, strict=True)
        times: dict[str, Floats] = {
            name: value.values[encoded.complete] / _UNITS_PER_DAY[value.kind]
            for name, value in named
            if isinstance(value, Numeric) and value.is_datetime and value.values.ndim == 1
        }
        return replace(encoded, times=times) if times else encoded

    def evaluate_predictors(self, values: Values) -> list[Value]:
        return Evaluator(self.terms, values, self.state).evaluate_predictors()

    def encode_as_new_levels(self, values: Values, factors: Collection[int]) -> EncodedRows:
        """Encode `values` as if training had not seen their levels of the variables `factors`."""
        predictors = self.evaluate_predictors(values)
        for index in factors:
            factor = predictors[index]
            assert isinstance(factor, Categorical)
            predictors[index] = replace(factor, is_new=~factor.is_missing())
        return self.design.encode(predictors)

    def find_nested_factors(self, values: Values, group_ids: Ints) -> list[int]:
        """Return the indices of the variables whose levels each lie in one group."""
        return [
            index
            for index, value in enumerate(self.evaluate_predictors(values))
            if isinstance(value, Categorical) and _is_nested(value, group_ids)
        ]

    def build_matrix(self, values: Values) -> Floats:
        """Return the model matrix of complete rows, of shape (n_rows, n_columns)."""
        return self.encode(values).x

    def encode_target(self, values: Values) -> Floats | Ints:
        return self.response.encode(evaluate_response(Evaluator(self.terms, values, self.state)))

    def is_used_as_factor(self, name: str) -> bool:
        """Return whether the formula converts the values of column `name` to levels."""
        grouping = (self.terms.variables[index] for index in self.terms.grouping_variables)
        return any(node.value == name for node in grouping) or any(
            child.strip_parentheses().value == name
            for node in self.terms.iter_nodes()
            if node.function in _FACTOR_FUNCTIONS | _TEXT_FUNCTIONS
            for child in node.children
        )

    def coerce_table(self, table: object, argument: str = "newdata") -> pd.DataFrame:
        return coerce_frame(table, argument, self.inputs)

    def encode_newdata(self, frame: pd.DataFrame, unseen: UnseenLevels) -> EncodedRows:
        rows = self.read_rows(frame, "newdata", self.inputs, unseen)
        encoded = self.encode(rows.values, unseen)
        complete = np.zeros(len(frame), bool)
        complete[rows.positions] = encoded.complete
        return replace(encoded, complete=complete)

    def transform_frame(self, frame: pd.DataFrame) -> Floats:
        """Return the model matrix, of shape (len(frame), n_columns), NaN in incomplete rows."""
        unseen = UnseenLevels()
        encoded = self.encode_newdata(frame, unseen)
        unseen.report_levels(imputed=self.terms.imputed, mixed=self.terms.mixed)
        return encoded.pad_incomplete(encoded.x)

    def read_labeled_rows(self, table: object, argument: str) -> CompleteRows:
        """Return the complete rows of a table that includes the response."""
        unseen = UnseenLevels()
        rows = self.read_rows(coerce_frame(table, argument), argument, list(self.columns), unseen)
        rows = drop_missing_variables(self.terms, rows, self.state, unseen)
        unseen.report_levels(imputed=self.terms.imputed, mixed=self.terms.mixed)
        check_not_empty(rows, argument)
        return rows

    def read_rows(
        self, frame: pd.DataFrame, argument: str, names: list[str], unseen: UnseenLevels
    ) -> CompleteRows:
        """Read the complete rows of the columns `names`, with the training types and levels."""
        columns = [self.columns[name] for name in names]
        positions = Header(frame, argument).find_positions(names)
        values = dict(zip(names, read_new_columns(frame, positions, columns), strict=True))
        for name, column in zip(names, columns, strict=True):
            if column.na_like_levels:
                unseen.track_na_like_levels(name, values[name], column.na_like_levels)
        rows = CompleteRows(values, frame.index, np.arange(len(frame)))
        rows = drop_missing_inputs(self.terms, rows)
        # Rows with an unseen level are kept, so that those of every column are reported.
        matched = dict(rows.values)
        for (name, value), column in zip(rows.values.items(), columns, strict=True):
            if isinstance(value, Categorical) and value.kind != "text":
                matched[name] = unseen.match_levels(f"Column {name!r}", value, column.levels)
        return replace(rows, values=matched)

    def restore_frame(self, rows: CompleteRows, indices: Ints) -> pd.DataFrame:
        """Return the training rows at `indices`, with their original labels and dtypes."""
        columns = [(self.columns[name], value.take(indices)) for name, value in rows.values.items()]
        frame = pd.concat([column.restore_series(value) for column, value in columns], axis=1)
        frame.columns = pd.Index([column.key for column, _ in columns], tupleize_cols=False)
        frame.index = rows.index[rows.positions[indices]]
        if units := {column.key: column.units for column, _ in columns if column.units}:
            frame.attrs[UNITS_ATTRIBUTE] = units
        return frame


def _make_effect_suffixes(response: Response) -> tuple[str, ...]:
    if len(response.levels) <= 2:
        return (" (effect)",)
    return tuple(f" (effect on {level})" for level in response.levels)


def drop_missing_inputs(terms: Terms, rows: CompleteRows) -> CompleteRows:
    """Drop rows with a missing value outside `terms.nullable_columns`, and reject infinities."""
    names = list(rows.values)
    if len(rows.positions) < _BATCH_CHECK_ROW_LIMIT:  # one call checks all numeric columns
        arrays = [value.values for value in rows.values.values() if isinstance(value, Numeric)]
        if np.isfinite(arrays).all():
            names = [name for name in names if isinstance(rows.values[name], Categorical)]
    required = [name for name in names if name not in terms.nullable_columns]
    rows = rows.drop_missing({name: rows.values[name].is_missing() for name in required})
    for name in names:
        reject_infinity(f"Column {name!r}", rows.values[name])
    return rows


def drop_missing_variables(
    terms: Terms, rows: CompleteRows, state: dict[str, Any], unseen: UnseenLevels
) -> CompleteRows:
    """Drop the rows where a variable evaluates to a missing value, as `log(-1)` does."""
    if not len(rows.positions):
        return rows
    evaluator = Evaluator(terms, rows.values, state, unseen)
    missing = {}
    for node in terms.variables:
        # Also under imputation, since evaluation fits the levels and records unseen ones.
        value = evaluator.evaluate_predictor(node)
        if not terms.imputed:
            missing[node.text] = value.is_missing()
    missing[terms.response.text] = evaluate_response(evaluator).is_missing()
    return rows.drop_missing(missing)


def check_not_empty(rows: CompleteRows, argument: str) -> None:
    if len(rows.positions):
        return
    if not rows.missing_counts:
        raise DataError(f"`{argument}` has no rows.")
    counts = rows.format_missing_counts(max_items=10)
    raise DataError(f"`{argument}` has no complete rows: values are missing in {counts}.")


def _is_nested(factor: Categorical, group_ids: Ints) -> bool:
    is_present = ~factor.is_missing()
    n_groups = pd.Series(group_ids[is_present]).groupby(factor.codes[is_present]).nunique()
    return bool(n_groups.max() == 1)
