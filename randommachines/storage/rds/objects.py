"""The parsed form of an R object."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from randommachines.errors import ModelFileError


@dataclass(eq=False)
class RValue:
    """An R object. The content of functions and environments, such as locals, is discarded.

    Its `content` depends on its `type`:

    - "logical", "integer": a numpy array, masked where NA
    - "double", "complex", "raw": a numpy array
    - "character": a list of strings, with None for NA
    - "list", "expression": a list of objects
    - "pairlist", "call": a list of (tag, object)
    - "symbol": its name
    - "foreign": the ALTREP class of a vector that only its own R package can expand
    - "NULL", "S4", "code": None
    """

    type: str
    content: Any = None
    attributes: dict[str, RValue] = field(default_factory=dict)  # also an S4 object's slots

    def _get_content(self, *types: str) -> Any:
        if self.type == "foreign":
            raise ModelFileError(
                f"it holds a vector of the ALTREP class {self.content}, which only R can expand. "
                "In R, save it again with saveRDS(version = 2)"
            )
        if self.type not in types:
            raise TypeError(f"found an R object of type {self.type}; expected {types[0]}")
        return self.content

    @property
    def array(self) -> Any:
        return self._get_content("double", "integer", "logical", "complex", "raw")

    @property
    def number(self) -> float:
        return float(self.array[0])

    @property
    def strings(self) -> list[Any]:
        return list(self._get_content("character"))

    @property
    def name(self) -> str:
        return str(self._get_content("symbol"))

    @property
    def items(self) -> list[RValue]:
        return list(self._get_content("list", "expression"))

    @property
    def pairs(self) -> list[tuple[str | None, RValue]]:
        return list(self._get_content("pairlist", "call"))

    @property
    def pair_values(self) -> list[RValue]:
        return [value for _, value in self.pairs]

    def get_string_attribute(self, attribute: str) -> list[Any]:
        return self.attributes[attribute].strings if attribute in self.attributes else []

    @property
    def classes(self) -> list[str]:
        return self.get_string_attribute("class")

    @cached_property
    def fields(self) -> dict[str, RValue]:
        """The elements of a named list, except those that are NULL."""
        named = zip(self.get_string_attribute("names"), self.items, strict=False)
        return {name: item for name, item in named if item.type != "NULL"}

    def walk(self) -> Iterator[RValue]:
        """Yield this object and, if it is a list, its elements recursively."""
        yield self
        for item in self.items if self.type == "list" else []:
            yield from item.walk()

    @property
    def shape(self) -> list[int]:
        """The `dim` attribute, which is empty except for a matrix or an array."""
        return list(self.attributes["dim"].array.tolist()) if "dim" in self.attributes else []
