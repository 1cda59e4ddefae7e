"""Splitting a formula into R's tokens."""

import re
from dataclasses import dataclass

from randommachines._formula.columns.labels import NAME_PATTERN
from randommachines._formula.syntax.tree import make_formula_error

_TOKEN = re.compile(
    rf"""
      (?P<space>\s+|\#[^\n]*)
    | (?P<number>0[xX][0-9a-fA-F]{{1,15}}L?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<name>{NAME_PATTERN})
    | (?P<quoted>`(?:[^`\\]|\\.)+`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>%[^%\n]{{0,20}}%|:::?|\*\*|&&|\|\||[<>=!]=|<-|[-+*/^:~<>=!&|(),])
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_HINTS = {
    "$": " Write the column name alone.",
    "[": " Select rows and columns of the table before fitting.",
    "_": " Put a name that starts with an underscore in backticks.",
    **dict.fromkeys("\"'`", " It opens a quotation that is empty or unterminated."),
}


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    position: int


def tokenize_formula(source: str) -> list[Token]:
    tokens = []
    position = 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            found = source[position]
            message = f"Unexpected {found!r} in the formula.{_HINTS.get(found, '')}"
            raise make_formula_error(source, position, message)
        kind = str(match.lastgroup)
        text = match.group()
        if kind in ("quoted", "string"):
            text = _ESCAPE.sub(_decode_escape, text[1:-1])
        elif text == "**":
            text = "^"
        if kind != "space":
            tokens.append(Token(kind, text, position))
        position = match.end()
    tokens.append(Token(kind="end", text="", position=len(source.rstrip())))
    return tokens


def _decode_escape(match: re.Match[str]) -> str:
    code = match.group(1)
    if len(code) > 1:  # a u and four digits
        return chr(int(code[1:], base=16))
    return _ESCAPED.get(code, code)
