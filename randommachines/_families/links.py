"""Link functions, which relate an SVM's decision values to numbers, probabilities or votes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
lazy import scipy

from randommachines._families.coupling import count_votes, couple_probabilities
from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Link(ABC):
    """A link, with the calibration clip(slopes * decisions + intercepts) as its linear predictor.

    A subclass needs `invert`, and a `name` that identifies it in saved files.
    """

    name: ClassVar[str]
    slopes: Floats | float = 1.0
    intercepts: Floats | float = 0.0
    # The lower and the upper bound of the linear predictor.
    bounds: Floats | None = None

    @abstractmethod
    def invert(self, linear_predictor: Floats) -> Floats:
        """Map (n_rows, n_outputs) values to the mean, with a column for each class or number."""

    def predict(self, decisions: Floats) -> Floats:
        """Return the mean for decision values of shape (n_rows, n_outputs)."""
        return self.invert(self.clip_predictor(self.compute_linear_predictor(decisions)))

    def compute_linear_predictor(self, decisions: Floats) -> Floats:
        return decisions * self.slopes + self.intercepts

    def clip_predictor(self, linear_predictor: Floats) -> Floats:
        return linear_predictor if self.bounds is None else linear_predictor.clip(*self.bounds)

    def compose_affine(self, slopes: Floats, intercepts: Floats) -> Self:
        """Return the link whose linear predictor is an affine function of this one's."""
        return type(self)(slopes * self.slopes, slopes * self.intercepts + intercepts, self.bounds)

    def compute_decisions(self, linear_predictor: Floats | Ints) -> Floats:
        return np.asarray((linear_predictor - self.intercepts) / self.slopes)

    def scale_predictor(self, factor: float) -> Self:
        bounds = None if self.bounds is None else factor * self.bounds
        return type(self)(factor * self.slopes, factor * self.intercepts, bounds)


class IdentityLink(Link):
    name = "numbers"

    def invert(self, linear_predictor: Floats) -> Floats:
        return linear_predictor


class LogitLink(Link):
    """The linear predictor is the log odds of the second class in each pair of classes."""

    name = "pairs"

    def invert(self, linear_predictor: Floats) -> Floats:
        if linear_predictor.shape[1] == 1:
            return np.asarray(scipy.special.expit(linear_predictor * [-1.0, 1.0]))
        return couple_probabilities(linear_predictor)


class SoftmaxLink(Link):
    name = "softmax"

    def invert(self, linear_predictor: Floats) -> Floats:
        odds = np.exp(linear_predictor - linear_predictor.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class VotingLink(Link):
    """Each pair of classes casts a vote. The winner gets 1, and the other classes -1."""

    name = "votes"

    def invert(self, linear_predictor: Floats) -> Floats:
        return count_votes(linear_predictor)


LINKS = {link.name: link for link in (IdentityLink, LogitLink, SoftmaxLink, VotingLink)}
