"""Deparsing of R's tree of calls into the text of a formula."""

import json
import math

from randommachines._formula.columns.labels import quote_name
from randommachines._formula.syntax.parser import get_precedence
from randommachines.errors import ModelFileError
from randommachines.storage.rds.objects import RValue


def deparse_expression(expression: RValue, min_precedence: int = -1) -> str:
    """Return the text, in parentheses if its operator's precedence is below `min_precedence`."""
    if expression.type != "call":
        return _deparse_leaf(expression)
    head, *operands = expression.pair_values
    name = head.name if head.type == "symbol" else deparse_expression(head)
    if name == "(":
        return f"({deparse_expression(operands[0])})"
    if name in ("::", ":::"):
        return name.join(operand.name for operand in operands)
    precedence = get_precedence(name, prefix=len(operands) == 1)
    if precedence is None:  # a function call
        arguments = [_deparse_argument(tag, value) for tag, value in expression.pairs[1:]]
        return f"{name}({', '.join(arguments)})"
    if len(operands) == 1:
        text = name + deparse_expression(operands[0], precedence)
    elif name == "^":  # the only right-associative operator
        base = deparse_expression(operands[0], precedence + 1)
        text = f"{base} ^ {deparse_expression(operands[1], precedence)}"
    else:
        text = _deparse_operator_chain(expression, precedence)
    return f"({text})" if precedence < min_precedence else text


def _deparse_argument(tag: str | None, value: RValue) -> str:
    return f"{quote_name(tag)} = {deparse_expression(value)}" if tag else deparse_expression(value)


def _deparse_operator_chain(expression: RValue, precedence: int) -> str:
    """Deparse a left-associative chain such as a + b - c, which may be too deep for recursion."""
    suffixes = []
    while expression.type == "call" and len(expression.pairs) == 3:
        operator, left, right = expression.pair_values
        if operator.type != "symbol" or get_precedence(operator.name) != precedence:
            break
        suffixes.append(f" {operator.name} {deparse_expression(right, precedence + 1)}")
        expression = left
    return deparse_expression(expression, precedence + 1) + "".join(reversed(suffixes))


def _deparse_leaf(value: RValue) -> str:
    if value.type == "symbol":
        return quote_name(value.name)
    if value.type == "NULL":
        return "NULL"
    if value.type not in ("character", "logical", "integer", "double"):
        raise ModelFileError(f"its formula holds an R {value.type}; expected names and literals")
    scalars = value.strings if value.type == "character" else value.array.tolist()
    literals = list(map(_deparse_scalar, scalars))
    return literals[0] if len(literals) == 1 else f"c({', '.join(literals)})"


def _deparse_scalar(scalar: str | float | None) -> str:
    if isinstance(scalar, str):
        return json.dumps(scalar, ensure_ascii=False)
    if scalar is None or math.isnan(scalar):
        return "NA"
    if isinstance(scalar, int):
        return str(scalar).upper() if isinstance(scalar, bool) else f"{scalar}L"
    return repr(scalar).removesuffix(".0").replace("inf", "Inf")
