"""The terms of the linear predictor that are fitted before the SVMs."""

from dataclasses import dataclass

from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Offset:
    """Each term has shape (n_rows, n_splits, n_outputs), or is None if the model lacks it."""

    effects: Floats | None = None
    nystroem: Floats | None = None

    def __bool__(self) -> bool:
        return self.effects is not None or self.nystroem is not None

    def take(self, indices: Ints, split_indices: Ints | list[int]) -> Offset:
        terms = self.effects, self.nystroem
        return Offset(
            *(term if term is None else term[indices][:, split_indices] for term in terms)
        )

    def sum_terms(self, nystroem_scale: float = 1.0) -> Floats | None:
        if self.nystroem is None:
            return self.effects
        scaled = nystroem_scale * self.nystroem
        return scaled if self.effects is None else scaled + self.effects
