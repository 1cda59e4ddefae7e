"""The syntax tree of a formula."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from randommachines.errors import FormulaError

type Kind = Literal[
    "name", "number", "integer", "string", "keyword", "call", "group", "prefix", "chain"
]


@dataclass(frozen=True)
class Node:
    """One expression. A run of operators of equal precedence is a single, flat `chain`."""

    kind: Kind
    # The expression as R deparses it, which is also how R names the matrix columns.
    text: str
    position: int
    # A name, the value of a literal, a function name or a prefix operator.
    value: str = ""
    children: tuple[Node, ...] = ()
    # A call's argument names ("" for none), or the operators between a chain's children.
    tags: tuple[str, ...] = ()
    height: int = 0

    @property
    def function(self) -> str:
        """The name of the called function, without its package. Empty for any other node."""
        return self.value.rpartition("::")[-1] if self.kind == "call" else ""

    @property
    def package(self) -> str:
        """The package before `::` in a call. Empty if there is none."""
        return self.value.rpartition("::")[0] if self.kind == "call" else ""

    def walk(self) -> Iterator[Node]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def collect_names(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def strip_parentheses(self) -> Node:
        return self.children[0].strip_parentheses() if self.kind == "group" else self


def make_formula_error(source: str, position: int, message: str) -> FormulaError:
    """Return an error that quotes the line of `source`, with a caret under `position`."""
    start = max(source.rfind("\n", 0, position) + 1, position - 60)
    line = source[start : position + 30].split("\n")[0]
    printable = "".join(character if character.isprintable() else " " for character in line)
    return FormulaError(f"{message}\n    {printable}\n    {' ' * (position - start)}^")
