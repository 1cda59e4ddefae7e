"""Evaluating a formula's variables. Only registered functions run; no text reaches `eval`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from randommachines._formula.columns import values as v
from randommachines._formula.columns.labels import LOGICAL_LEVELS
from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.columns.values import Categorical, EvaluationError, Numeric, Value
from randommachines._formula.functions import FUNCTIONS, Call, difftime, factors, operators
from randommachines._formula.syntax.tree import Node, make_formula_error
from randommachines._formula.terms import Terms
from randommachines.errors import suggest_name

_TRUE = Numeric(np.array([1.0]), per_row=False, kind="logical")
_FALSE = Numeric(np.array([0.0]), per_row=False, kind="logical")
_KEYWORDS = {
    "TRUE": _TRUE,
    "FALSE": _FALSE,
    "NA": Numeric(np.array([np.nan]), per_row=False, kind="logical"),
    "NaN": v.make_constant(np.nan),
    "Inf": v.make_constant(np.inf),
}
# Unlike keywords, these are shadowed by a column of the same name.
CONSTANTS = {"T": _TRUE, "F": _FALSE, "True": _TRUE, "False": _FALSE, "pi": v.make_constant(np.pi)}


def check_functions(source: str, expression: Node) -> None:
    for node in expression.walk():
        if node.kind != "call":
            continue
        name = node.function
        if name not in FUNCTIONS:
            hint = f"{suggest_name(name, FUNCTIONS)} Compute it as a column instead."
            message = f"Formulas have no function {name[:40]!r}.{hint}"
            raise make_formula_error(source, node.position, message)
        if node.package not in ("", FUNCTIONS[name].package):
            message = f"{name}() comes from {FUNCTIONS[name].package}, not {node.package[:40]!r}."
            raise make_formula_error(source, node.position, message)


@dataclass(frozen=True)
class Evaluator:
    terms: Terms
    columns: Mapping[str, Value]
    # The fitted state of each call, by its text. The first evaluation, on training rows, fills it.
    state: dict[str, Any]
    unseen: UnseenLevels = field(default_factory=UnseenLevels)
    # Whether R's rules for the units of a difftime apply to the current expression.
    tracks_units: bool = False

    def evaluate_variable(self, node: Node) -> Value:
        """Evaluate `node`, which must have a value for each row."""
        if node.kind == "name" and node.value in self.columns:
            return self.columns[node.value]
        tracks_units = difftime.uses_units(node, self.columns)
        evaluator = replace(self, tracks_units=True) if tracks_units else self
        with np.errstate(all="ignore"), self.locate_errors(node):
            value = evaluator._evaluate_node(node)
            if not value.per_row:
                raise EvaluationError("is a constant, and a variable needs a value for each row.")
        return value

    def evaluate_predictor(self, node: Node) -> Value:
        """Evaluate a variable. With random effects, a new level is flagged and is not missing."""
        value = self._evaluate_factor_or_number(node)
        if not (self.terms.mixed and isinstance(value, Categorical) and value.is_missing().any()):
            return value
        sources = [value, *(self.columns.get(name) for name in node.collect_names())]
        masks = [s.is_new for s in sources if isinstance(s, Categorical) and s.is_new is not None]
        is_new = value.is_missing() & np.any(masks, axis=0)
        return replace(value, codes=np.where(is_new, 0, value.codes), is_new=is_new)

    def _evaluate_factor_or_number(self, node: Node) -> Value:
        """Convert text and logicals to factors as R does, and grouping variables as lme4 does."""
        value = self.evaluate_variable(node)
        is_grouping = any(node is self.terms.variables[i] for i in self.terms.grouping_variables)
        if value.kind == "text" or (is_grouping and isinstance(value, Numeric)):
            # The levels need their own state key, since the call may also have state.
            call = self._make_call(replace(node, text=f"{node.text} #"))
            with self.locate_errors(node):
                return factors.coerce_factor(call, value)
        if isinstance(value, Numeric) and value.kind == "logical" and len(value.suffixes) <= 1:
            codes = np.nan_to_num(value.values, nan=-1).astype(np.intp).reshape(-1)
            return Categorical(codes, LOGICAL_LEVELS, per_row=True, kind="factor")
        return value

    def evaluate_predictors(self) -> list[Value]:
        return [self.evaluate_predictor(node) for node in self.terms.variables]

    def _make_call(self, node: Node) -> Call:
        return Call(node, self.state, self.unseen)

    @contextmanager
    def locate_errors(self, node: Node) -> Iterator[None]:
        """Convert an EvaluationError to a FormulaError at the position of `node`."""
        try:
            yield
        except EvaluationError as error:
            message = f"{node.text[:80]} {error}"
            raise make_formula_error(self.terms.source, node.position, message) from None

    def _evaluate_node(self, node: Node) -> Value:
        if node.kind == "name":
            return self.columns[node.value] if node.value in self.columns else CONSTANTS[node.value]
        if node.kind in ("number", "integer"):
            # Only an integer that is too large for a double consists of digits alone.
            exact = np.array([int(node.value)], object) if node.value.isdigit() else None
            constant = v.make_constant(float(node.value))
            return replace(constant, is_integer=node.kind == "integer", exact=exact)
        if node.kind == "string":
            return Categorical(codes=np.zeros(1, np.intp), levels=(node.value,), per_row=False)
        if node.kind == "keyword":
            if node.value == "NULL":
                raise EvaluationError("cannot use NULL.")
            return _KEYWORDS[node.value]
        call = self._make_call(node)
        with self.locate_errors(node):
            if node.kind == "call":
                arguments = [
                    None if argument.text == "NULL" else self._evaluate_node(argument)
                    for argument in node.children
                ]
                if self.tracks_units:
                    return difftime.apply_function(call, arguments)
                return FUNCTIONS[node.function].apply_arguments(call, arguments)
            value = self._evaluate_node(node.children[0])
            rules = difftime if self.tracks_units else operators
            if node.kind == "prefix":
                value = rules.apply_prefix(node.value, value)
            # A chain is evaluated from the left. A group is a chain of one operand.
            for operator, operand in zip(node.tags, node.children[1:], strict=True):
                value = rules.apply_binary(call, operator, value, self._evaluate_node(operand))
            return value
