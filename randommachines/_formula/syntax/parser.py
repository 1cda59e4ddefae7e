"""Parsing the R expression of one variable, by precedence climbing."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from randommachines._formula.columns.labels import format_number, normalize_text, quote_name
from randommachines._formula.syntax.tokens import Token, tokenize_formula
from randommachines._formula.syntax.tree import Kind, Node, make_formula_error
from randommachines.errors import FormulaError

MAX_NESTING = 50
MAX_FORMULA_LENGTH = 500_000
# Operators add tree levels without parentheses, and the recursion limit must cover both.
_MAX_TREE_HEIGHT = 3 * MAX_NESTING + 10

# R's precedence levels, lowest first. Special operators are those such as %in%.
_TILDE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _SEQUENCE, _SIGN, _POWER = range(11)
_PREFIX_PRECEDENCE = {"+": _SIGN, "-": _SIGN, "!": _NOT}
_PRECEDENCE = {
    "~": _TILDE,
    **dict.fromkeys(["|", "||"], _OR),
    **dict.fromkeys(["&", "&&"], _AND),
    **dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], _COMPARISON),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/"], _PRODUCT),
    ":": _SEQUENCE,
    "^": _POWER,
}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_KEYWORDS = {"TRUE", "FALSE", "NULL", "NA", "Inf", "NaN"}
_TYPED_NA = {"NA_real_", "NA_integer_", "NA_character_"}


def get_precedence(operator: str, *, prefix: bool = False) -> int | None:
    """Return the precedence, where higher binds more tightly, or None for a non-operator."""
    if prefix:
        return _PREFIX_PRECEDENCE.get(operator)
    return _SPECIAL if operator.startswith("%") else _PRECEDENCE.get(operator)


class Parser:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_FORMULA_LENGTH:
            limit = f"the limit of {MAX_FORMULA_LENGTH:,}"
            raise FormulaError(f"`formula` has {len(source):,} characters, past {limit}.")
        self.source = source
        # A stack, with the next token on top.
        self._tokens = tokenize_formula(source)[::-1]
        self._nesting = 0
        self._recursion_depth = 0

    @property
    def next(self) -> Token:
        return self._tokens[-1]

    def is_next(self, *operators: str) -> bool:
        return self.next.kind == "operator" and self.next.text in operators

    def pop_token(self) -> Token:
        return self._tokens.pop()

    def accept_token(self, *operators: str) -> bool:
        """Consume the next token if it is one of `operators`, and return whether it was."""
        if not self.is_next(*operators):
            return False
        self.pop_token()
        return True

    def expect_token(self, operator: str, expected: str) -> None:
        if not self.accept_token(operator):
            raise self.make_token_error(expected)

    def make_token_error(self, expected: str) -> FormulaError:
        token = self.next
        found = "The formula ends" if token.kind == "end" else f"Found {token.text[:40]!r}"
        message = f"{found} where {expected} is expected."
        if token.kind in ("name", "number"):
            message += " Put a name with spaces or a leading digit in backticks, as in `my var`."
        return make_formula_error(self.source, token.position, message)

    def _check_depth(self, depth: int, max_depth: int) -> None:
        if depth > max_depth:
            message = f"The formula is nested more deeply than the limit of {MAX_NESTING}."
            raise make_formula_error(self.source, self.next.position, message)

    def find_logical_operator(self) -> str | None:
        """Return the first comparison, & or | before the current parenthesis closes."""
        depth = 0
        for token in reversed(self._tokens):
            if token.kind != "operator":
                continue
            if token.text == "(":
                depth += 1
            elif token.text == ")":
                depth -= 1
            if depth < 0:
                break
            if depth == 0 and _PRECEDENCE.get(token.text) in (_OR, _AND, _COMPARISON):
                return token.text
        return None

    def _peek_precedence(self) -> int:
        """Return the next token's precedence. A non-operator ends an expression, as ~ does."""
        if self.next.kind != "operator":
            return _TILDE
        return get_precedence(self.next.text) or _TILDE

    def parse_expression(self, min_precedence: int = _OR) -> Node:
        """Parse up to the first operator whose precedence is below `min_precedence`."""
        self._recursion_depth += 1
        self._check_depth(self._recursion_depth, _MAX_TREE_HEIGHT)
        node = self.parse_operand()
        while (level := self._peek_precedence()) >= min_precedence:
            operands = [node]
            operators: list[str] = []
            text = [node.text]
            while self._peek_precedence() == level:
                if level == _COMPARISON and operators:
                    raise self.make_token_error("& or |")
                symbol = self.pop_token().text
                rhs = self.parse_exponent() if level == _POWER else self.parse_expression(level + 1)
                operators.append(symbol)
                operands.append(rhs)
                text += [symbol if symbol in _UNSPACED else f" {symbol} ", rhs.text]
            node = self._make_node("chain", "".join(text), node.position, operands, tags=operators)
        self._recursion_depth -= 1
        return node

    @contextmanager
    def track_nesting(self) -> Iterator[None]:
        self._nesting += 1
        self._check_depth(self._nesting, MAX_NESTING)
        yield
        self._nesting -= 1

    def _parse_nested(self, min_precedence: int = _OR) -> Node:
        with self.track_nesting():
            return self.parse_expression(min_precedence)

    def parse_exponent(self) -> Node:
        return self._parse_nested(_POWER)

    def _make_node(
        self,
        kind: Kind,
        text: str,
        position: int,
        children: Sequence[Node],
        value: str = "",
        tags: Sequence[str] = (),
    ) -> Node:
        height = 1 + max((child.height for child in children), default=0)
        self._check_depth(height, _MAX_TREE_HEIGHT)
        return Node(kind, text, position, value, tuple(children), tuple(tags), height)

    def parse_operand(self) -> Node:
        token = self.next
        if self.accept_token(*_PREFIX_PRECEDENCE):
            inner = self._parse_nested(_PREFIX_PRECEDENCE[token.text])
            text = token.text + inner.text
            return self._make_node("prefix", text, token.position, [inner], value=token.text)
        if self.accept_token("("):
            inner = self._parse_nested()
            self.expect_token(")", "a )")
            return self._make_node("group", f"({inner.text})", token.position, [inner])
        if token.kind in ("operator", "end"):
            raise self.make_token_error("a name, a number or a call")
        self.pop_token()
        if token.kind in ("name", "quoted") and self.is_next("(", "::", ":::"):
            return self._parse_call(token)
        return _make_leaf(token)

    def _parse_call(self, token: Token) -> Node:
        name = token.text
        if self.accept_token("::", ":::"):
            if self.next.kind != "name":
                raise self.make_token_error("a function name")
            name += "::" + self.pop_token().text
        self.expect_token("(", "a (")
        arguments: list[Node] = []
        tags = []
        while not self.accept_token(")"):
            if arguments:
                self.expect_token(",", "a comma or a )")
            tags.append(self._parse_tag())
            arguments.append(self._parse_nested())
        text = ", ".join(
            f"{quote_name(tag)} = {argument.text}" if tag else argument.text
            for tag, argument in zip(tags, arguments, strict=True)
        )
        return self._make_node("call", f"{name}({text})", token.position, arguments, name, tags)

    def _parse_tag(self) -> str:
        """Consume the `name =` before an argument, and return the name, or "" if there is none."""
        if self.next.kind not in ("name", "quoted", "string"):
            return ""
        candidate = self.pop_token()
        if self.accept_token("="):
            return candidate.text
        self._tokens.append(candidate)
        return ""


def _make_leaf(token: Token) -> Node:
    if token.kind == "string":
        text = json.dumps(token.text, ensure_ascii=False)
        return Node("string", text, token.position, value=token.text)
    if token.kind == "number":
        return _parse_number(token)
    if token.kind == "name" and token.text in _KEYWORDS | _TYPED_NA:
        keyword = "NA" if token.text in _TYPED_NA else token.text
        return Node("keyword", keyword, token.position, value=keyword)
    name = normalize_text(token.text)
    return Node("name", quote_name(name), token.position, value=name)


def _parse_number(token: Token) -> Node:
    digits = token.text.removesuffix("L")
    number = float(int(digits, base=16) if digits.startswith(("0x", "0X")) else digits)
    if token.text.endswith("L") and number.is_integer() and number < 2**31:
        return Node("integer", str(int(number)), token.position, value=repr(number))
    # A double cannot represent every large integer, so its digits are kept.
    value = digits if digits.isdigit() and 2**53 <= number < 1e40 else repr(number)
    return Node("number", format_number(number), token.position, value=value)
