"""Derivative-free coordinate descent on a grid."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

# A parameter's values, and the index of the one to start from.
type Axis = tuple[Sequence[float], int]
# An index on each axis, or a step along some axes.
type Position = Mapping[str, int]


class Candidate(Protocol):
    @property
    def loss(self) -> float: ...


class CoordinateSearch[Result: Candidate]:
    """`evaluate` gets the parameters and the best result so far, and returns None on failure."""

    def __init__(
        self,
        grid: Mapping[str, Axis],
        evaluate: Callable[[dict[str, Any], Result | None], Result | None],
        min_gain: float,
        fallback: Position = frozendict(),
    ) -> None:
        """Evaluate the start, and step along `fallback` for as long as that fails."""
        self._grid = grid
        self._evaluate = evaluate
        self._min_gain = min_gain
        self.position: Position = {name: start for name, (_, start) in grid.items()}
        self.visited: list[Position] = []
        while (first := self._visit(self.position, None)) is None:
            self.position = self._shift_position(fallback)
        self.best: Result = first

    def search_line(self, direction: Position) -> None:
        """Step along `direction`, or else against it, while the loss falls by `min_gain`."""
        start = self.position
        self._descend(direction)
        if self.position == start:
            self._descend({name: -step for name, step in direction.items()})

    def _descend(self, direction: Position) -> None:
        while True:
            position = self._shift_position(direction)
            is_inside = all(0 <= at < len(self._grid[name][0]) for name, at in position.items())
            if position in self.visited or not is_inside:
                return
            result = self._visit(position, self.best)
            threshold = self.best.loss - self._min_gain * abs(self.best.loss)
            if result is None or not result.loss < threshold:
                return
            self.best = result
            self.position = position

    def _shift_position(self, direction: Position) -> Position:
        return {name: index + direction.get(name, 0) for name, index in self.position.items()}

    def _visit(self, position: Position, best: Result | None) -> Result | None:
        self.visited.append(position)
        values = {name: self._grid[name][0][index] for name, index in position.items()}
        return self._evaluate(values, best)
