"""The registry of formula functions, and R's argument matching."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from randommachines._formula.columns.unseen import UnseenLevels
from randommachines._formula.columns.values import EvaluationError, Value
from randommachines._formula.syntax.tree import Node

type _Implementation = Callable[..., Value]

_FUNCTIONS_WITH_ANY_TAGS = ("c", "cbind")


@dataclass(frozen=True)
class Call:
    """One function call in a formula, with access to its fitted state."""

    node: Node
    state: dict[str, Any]
    unseen: UnseenLevels

    def fit_state[T](self, compute: Callable[[], T]) -> T:
        """Return JSON-serializable state, computed on the training rows and reused afterwards."""
        if self.node.text not in self.state:
            self.state[self.node.text] = compute()
        fitted: T = self.state[self.node.text]
        return fitted

    def make_subcall(self, index: int) -> Self:
        """Return a call with a separate state key for the argument at `index`."""
        return replace(self, node=replace(self.node, text=f"{self.node.text} #{index}"))


@dataclass(frozen=True)
class Function:
    """A formula function. The parameter names of `implementation` are part of the language.

    It takes a `Call`, then R's arguments in lower case with `_` for `.`. Omitted ones are None.
    """

    implementation: _Implementation
    package: str

    def apply_arguments(self, call: Call, arguments: Sequence[Value | None]) -> Value:
        _, *parameters = inspect.signature(self.implementation).parameters.values()
        # Parameters before R's `...` can be matched by position, and those after it only by name.
        leading = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        trailing = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)

        named, unnamed = _split_arguments(call.node, arguments, leading + trailing, exact=variadic)
        for name in leading:
            if name not in named and unnamed:
                named[name] = unnamed.pop(0)
        if unnamed and not variadic:
            raise EvaluationError(f"has too many arguments: {len(unnamed)} unused.")
        for parameter in parameters:
            required = parameter.name in leading and parameter.default is parameter.empty
            if required and named.get(parameter.name) is None:
                raise EvaluationError(f"needs the argument `{parameter.name}`.")
        positional = [named.pop(name, None) for name in leading]
        rest = [argument for argument in unnamed if argument is not None]
        if variadic and not positional and not rest:
            raise EvaluationError("needs an argument.")
        return self.implementation(call, *positional, *rest, **named)


def _split_arguments(
    node: Node, arguments: Sequence[Value | None], names: list[str], *, exact: bool
) -> tuple[dict[str, Value | None], list[Value | None]]:
    """Return the arguments whose tags match one of `names`, and the remaining arguments."""
    named: dict[str, Value | None] = {}
    unnamed = []
    for tag, argument in zip(node.tags, arguments, strict=True):
        name = _match_tag(tag, names, exact=exact) if tag else ""
        if name in named:
            raise EvaluationError(f"has the argument `{tag}` twice.")
        if name:
            named[name] = argument
        elif not tag or node.function in _FUNCTIONS_WITH_ANY_TAGS:
            unnamed.append(argument)
        else:
            known = ", ".join(n.strip("_").replace("_", ".") for n in names) or "unnamed values"
            raise EvaluationError(f"has no argument `{tag}`. It takes: {known}.")
    return named, unnamed


def _match_tag(tag: str, names: list[str], *, exact: bool) -> str:
    """Return the name that `tag` equals or, unless `exact`, uniquely abbreviates; otherwise ""."""
    normalized = tag.lower().replace(".", "_")
    matches = [name for name in names if name.rstrip("_") == normalized]
    if not matches and not exact:
        matches = [name for name in names if name.startswith(normalized)]
    return matches[0] if len(matches) == 1 else ""


FUNCTIONS: dict[str, Function] = {}


def register_function[F: _Implementation](*names: str, package: str = "base") -> Callable[[F], F]:
    def add_entries(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names, Function(implementation, package)))
        return implementation

    return add_entries
