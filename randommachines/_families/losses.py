"""Training losses of the Nystroem model, on targets of shape (..., n_outputs)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Loss(ABC):
    # The loss is 0 within `epsilon` of the target, and linear from `delta` beyond that.
    delta: float = np.inf
    epsilon: float = 0.0

    @abstractmethod
    def compute_negative_gradient(self, targets: Floats, decisions: Floats) -> Floats:
        """Return minus half the derivative, which for a squared loss is the residual."""


class HuberLoss(Loss):
    def compute_negative_gradient(self, targets: Floats, decisions: Floats) -> Floats:
        residuals = targets - decisions
        return np.sign(residuals) * np.clip(np.abs(residuals) - self.epsilon, 0, self.delta)


class SquaredHingeLoss(Loss):
    def compute_negative_gradient(self, targets: Floats, decisions: Floats) -> Floats:
        residuals = targets - decisions
        return residuals * (residuals * targets > 0)


class LogisticLoss(Loss):
    def compute_negative_gradient(self, targets: Floats, decisions: Floats) -> Floats:
        return targets - np.tanh(decisions)


def encode_one_vs_rest(classes: Floats | Ints, n_classes: int) -> Floats:
    """Return (n_outputs, n_rows) signs: 1 in a class's own output. Two classes need one output."""
    outputs = np.arange(n_classes) if n_classes > 2 else np.array([1])
    return np.where(classes == outputs[:, None], 1.0, -1.0)
