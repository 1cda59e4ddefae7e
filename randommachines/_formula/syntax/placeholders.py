"""Replacing a formula's variables by placeholders, so that formulaic sees only term operators."""

import re
from collections.abc import Sequence

from randommachines._formula.columns.labels import quote_name
from randommachines._formula.syntax.parser import Parser
from randommachines._formula.syntax.tree import Node, make_formula_error

# Substitutes for %in% and unary minus, which formulaic parses differently from R.
NESTED_IN = "@"
NEGATED = "!"
_TERM_OPERATORS = {"%in%": NESTED_IN, **{symbol: symbol for symbol in "+-*/:"}}
_INTERCEPTS = ("0", "1", "TRUE", "FALSE", "NULL")
_BARS = ("|", "||")
_MINUS_ONE = re.compile(rf"(- |{NEGATED})\({NEGATED}1\)")


class PlaceholderParser(Parser):
    """Parses a formula, in which `.` means those of `columns` that the response does not use."""

    def __init__(self, source: str, columns: Sequence[str]) -> None:
        super().__init__(source)
        if self.is_next("~"):
            raise self.make_token_error('the response, as in "y ~ .",')
        self.response = self.parse_expression().strip_parentheses()
        self.variables: list[Node] = []
        # The placeholder of each column that `.` expands to; empty without a `.`.
        self.dot_placeholders: dict[str, str] = {}
        in_response = set(self.response.collect_names())
        self._columns = [name for name in columns if name not in in_response]
        self._placeholders: dict[str, str] = {}
        # The indices of the variables that stand after a bar.
        self.grouping_variables: set[int] = set()
        self._n_zeros = 0

    def parse_right_side(self) -> str:
        """Return the right-hand side, with `v0` in place of `variables[0]`, and so on."""
        self.expect_token("~", 'a ~, as in "y ~ .",')
        text = self._parse_terms()
        if self.next.kind != "end":
            raise self.make_token_error("an operator such as +")
        return text

    def _parse_terms(self) -> str:
        """Parse up to the closing parenthesis or the end of the formula."""
        operator = self.find_logical_operator()
        if operator in _BARS and self._nesting:
            return self._parse_bar()
        if operator:  # R parses all of `a + b > 0` as one variable
            return self._substitute_node(self.parse_expression())
        return self._parse_sum()

    def _parse_bar(self) -> str:
        """Expand lme4's `x | a` to `x * a`, and `0 + x | a` to `x + x:a`."""
        n_zeros = self._n_zeros
        effects = self._parse_sum()
        has_intercept = self._n_zeros == n_zeros and not _MINUS_ONE.search(effects)
        if not self.accept_token(*_BARS):
            raise self.make_token_error("a |")
        position = self.next.position
        groups = self._parse_sum()
        indices = {int(index) for index in re.findall(r"v(\d+)", groups)}
        if not indices:
            raise make_formula_error(self.source, position, "Name a grouping factor after the |.")
        self.grouping_variables |= indices
        intercepts = f"+ ({groups})" if has_intercept else ""
        return f"({effects}) {intercepts} + ({effects}):({groups})"

    def _parse_sum(self) -> str:
        parts = [self._parse_term()]
        while self.is_next(*_TERM_OPERATORS):
            parts.append(_TERM_OPERATORS[self.pop_token().text])
            parts.append(self._parse_term())
        if self.next.text.startswith("%"):
            message = f"Put an expression with {self.next.text} inside I()."
            raise make_formula_error(self.source, self.next.position, message)
        return " ".join(parts)

    def _parse_term(self) -> str:
        if self.is_next("+", "-"):
            sign = self.pop_token()
            with self.track_nesting():
                text = self._parse_term()
            return text if sign.text == "+" else f"({NEGATED}{text})"
        if self.accept_token("("):
            with self.track_nesting():
                text = f"({self._parse_terms()})"
            self.expect_token(")", "a )")
        else:
            text = self._substitute_node(self.parse_operand())
        if not self.accept_token("^"):
            return text
        power = self.parse_exponent()
        if power.kind not in ("number", "integer") or not 1 <= float(power.value) < 2**31:
            message = "The power of terms must be a number of 1 or more. For arithmetic use I(x^n)."
            raise make_formula_error(self.source, power.position, message)
        return f"{text} ^ {int(float(power.value))}"

    def _substitute_node(self, node: Node) -> str:
        if node.text in _INTERCEPTS:  # not a term, since an SVM always has its own intercept
            self._n_zeros += node.text in ("0", "FALSE")
            return f"({NEGATED}1)"
        if node.kind == "name" and node.value == ".":
            if not self.dot_placeholders:
                for name in self._columns:
                    column = Node("name", quote_name(name), node.position, value=name)
                    self.dot_placeholders[name] = self._register_variable(column)
            return "(.)"
        if node.kind in ("number", "integer", "string", "keyword"):
            message = (
                f"{node.text[:40]} cannot be a term. Put arithmetic inside I(), as in I(2 * x), "
                "and non-syntactic names in backticks."
            )
        elif node.kind == "chain" and node.tags[0] in _BARS:
            message = (
                "For a random effect, write (x | a) in parentheses; for a logical OR, I(a | b)."
            )
        elif node.function == "offset":
            message = "offset() has no meaning for an SVM. Remove it, or use it as a predictor."
        else:
            return self._register_variable(node)
        raise make_formula_error(self.source, node.position, message)

    def _register_variable(self, node: Node) -> str:
        if node.text not in self._placeholders:
            self._placeholders[node.text] = f"v{len(self.variables)}"
            self.variables.append(node)
        return self._placeholders[node.text]
