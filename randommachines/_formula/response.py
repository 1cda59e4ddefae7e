"""The response: a numeric target or class labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from randommachines._formula.columns import values as v
from randommachines._formula.columns.column import ColumnSpec
from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.columns.values import Categorical, Numeric, Value
from randommachines._formula.functions.evaluator import Evaluator
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import DataError, format_values

_BINARY_CODINGS = ([0, 1], [1, 2], [-1, 1])
# Each member trains one SVM for every pair of classes.
_MAX_CLASSES = 200
_NUMERIC_CASTS = ("as.numeric", "as.double", "as.integer")


def evaluate_response(evaluator: Evaluator) -> Value:
    node = evaluator.terms.response
    value = evaluator.evaluate_variable(node)
    v.reject_infinity(node.text, value)
    if isinstance(value, Categorical):
        return value
    with evaluator.locate_errors(node):
        return replace(value, values=v.require_vector(value), suffixes=())


@dataclass(frozen=True)
class Response:
    name: str
    # Both are empty in regression. `classes` has each level in its original Python type.
    levels: tuple[str, ...] = ()
    classes: tuple[Any, ...] = ()
    ordered: bool = False

    @classmethod
    def fit(
        cls, evaluator: Evaluator, columns: Mapping[str, ColumnSpec], *, numeric_classes: bool
    ) -> Self:
        """Infer the task and classes. With `numeric_classes`, codes such as 0/1 are two classes."""
        node = evaluator.terms.response
        name = node.value if node.kind == "name" else node.text
        value = evaluate_response(evaluator)
        if isinstance(value, Numeric) and value.kind != "logical":
            if value.values.min() == value.values.max():
                raise DataError(f"The response {name} is constant: always {value.values[0]:g}.")
            may_be_classes = numeric_classes and node.function not in _NUMERIC_CASTS
            if not (may_be_classes and value.kind == "number" and _is_binary_coded(value.values)):
                return cls(name)
        levels = v.coerce_text(value).list_used_levels()
        if value.kind == "text":
            levels.sort(key=make_collation_key)
        if len(levels) > _MAX_CLASSES:
            raise DataError(
                f"The response {name} has {len(levels):,} classes, past the limit of "
                f"{_MAX_CLASSES}. Merge classes, or convert it if it holds numbers."
            )
        classes = _restore_classes(evaluator, value, levels, columns)
        if len(set(classes)) < len(classes):
            raise DataError(f"The response {name} has a class both as a number and as a logical.")
        if len(levels) == 1:
            raise DataError(f"The response {name} has only one class, {classes[0]!r}; it needs 2.")
        return cls(name, tuple(levels), classes, ordered=value.kind == "ordered")

    def check_class_counts(self, codes: Floats | Ints) -> None:
        singletons = np.flatnonzero(np.bincount(codes.astype(np.intp)) == 1)
        if len(singletons):
            raise DataError(
                f"The response {self.name} has only one row of class "
                f"{format_values(self.classes[code] for code in singletons)}. Every class needs "
                "at least two: add rows, drop them, or merge classes."
            )

    def encode(self, value: Value) -> Floats | Ints:
        """Return the class indices, or in regression the values, of shape (n_rows,)."""
        if not self.levels:
            return v.require_vector(value)
        labels = v.coerce_text(value)
        unknown = sorted(set(labels.list_used_levels()) - set(self.levels))
        if unknown:
            raise DataError(
                f"The response {self.name} has the class {format_values(unknown)}, which no row of "
                f"`train` has. Its classes are {format_values(self.levels)}."
            )
        return labels.set_levels(self.levels).codes

    def decode(self, codes: Ints) -> pd.Categorical:
        categories = pd.Index(self.classes, tupleize_cols=False)
        return pd.Categorical.from_codes(codes, categories, self.ordered)


def _is_binary_coded(values: Floats) -> bool:
    return any(np.isin(values, coding).all() for coding in _BINARY_CODINGS)


def _restore_classes(
    evaluator: Evaluator, value: Value, levels: list[str], columns: Mapping[str, ColumnSpec]
) -> tuple[Any, ...]:
    """Return `levels` in the type of the response's column, also under `factor()`."""
    node = evaluator.terms.response
    names = [name for name in node.collect_names() if name in columns]
    if len(names) == 1 and (node.kind == "name" or isinstance(value, Categorical)):
        original = evaluator.columns[names[0]]
        labels = v.coerce_text(original)
        if set(levels) <= set(labels.list_used_levels()):
            codes, first_rows = np.unique(labels.set_levels(levels).codes, return_index=True)
            distinct = original.take(first_rows[codes >= 0])
            return tuple(columns[names[0]].restore_series(distinct).tolist())
    if value.kind == "logical":
        return tuple(level == "TRUE" for level in levels)
    return tuple(map(int, levels) if isinstance(value, Numeric) else levels)
