"""How members are scored, weighted and combined: for probabilities, labels and regression."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.settings import Settings
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.losses import compute_brier_losses, compute_rms
from randommachines.errors import ArgumentError

type Observed = Floats | Ints
# Case weights, of shape (n_rows,), or None if they are equal.
type Weights = Floats | None
DEFAULT_THRESHOLD = 0.5
# The mean number of copies of a row, where `loss_function` is to respect weights.
_MEAN_COPIES = 20


class Task(ABC):
    error_name: ClassVar[str]
    score_name: ClassVar[str]
    is_probabilistic: ClassVar[bool] = False
    accumulator_dtype: ClassVar[type[np.floating[Any]]] = np.float64

    @property
    def n_classes(self) -> int:
        return 0

    @property
    def loss_name(self) -> str:
        return self.error_name

    @abstractmethod
    def compute_loss(self, output: Floats, observed: Observed, weights: Weights = None) -> float:
        """Return the loss of `output`, which has shape (n_rows, max(n_classes, 1))."""

    @abstractmethod
    def compute_lambdas(self, losses: Floats, n_rows: int) -> Floats:
        """Return each kernel's sampling probability, from its loss on `n_rows` rows."""

    @abstractmethod
    def compute_weights(self, losses: Floats, n_rows: Ints) -> Floats:
        """Return the members' weights as R reports them, from their out-of-bag losses."""

    def compute_mixing_weights(self, weights: Floats) -> Floats:
        """Return the factors that multiply the members' outputs."""
        return weights

    def from_probabilities(self, probabilities: Floats) -> Floats:
        return probabilities

    def to_probabilities(self, output: Floats) -> Floats:
        """Convert the combined output to the scale that users read."""
        return output

    def compute_error(self, output: Floats, observed: Observed, weights: Weights = None) -> float:
        """Return the reported error, which ignores class weights, `loss_function` and `compat`."""
        return self._compute_error(output, observed, weights) if len(observed) else math.nan

    @abstractmethod
    def _compute_error(self, output: Floats, observed: Observed, weights: Weights) -> float: ...

    def to_score(self, error: float) -> float:
        return error


@dataclass(frozen=True)
class _ClassificationTask(Task):
    policy: CompatibilityPolicy
    class_weights: Floats

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    def compute_lambdas(self, losses: Floats, n_rows: int) -> Floats:
        return self.policy.compute_class_lambdas(losses, n_rows, self.n_classes)

    def _average_losses(self, losses: Observed, observed: Observed, weights: Weights) -> float:
        weights = self.class_weights[observed.astype(np.intp)] * (1 if weights is None else weights)
        return float(weights @ losses / weights.sum())


class ProbabilityTask(_ClassificationTask):
    error_name = score_name = "Brier score"
    is_probabilistic = True

    def compute_loss(self, output: Floats, observed: Observed, weights: Weights = None) -> float:
        outcomes = self.policy.select_brier_outcomes(observed.astype(np.intp))
        return self._average_losses(compute_brier_losses(output, outcomes), observed, weights)

    def compute_weights(self, losses: Floats, n_rows: Ints) -> Floats:
        return np.asarray(1 / np.maximum(losses, 1e-50) ** 2)

    def _compute_error(self, output: Floats, observed: Observed, weights: Weights) -> float:
        losses = compute_brier_losses(output, observed.astype(np.intp))
        return float(np.average(losses, weights=weights))


class LabelTask(_ClassificationTask):
    error_name = "error rate"
    score_name = "accuracy"
    # Equal and opposite votes must cancel, and the release's weights span 20 powers of ten.
    accumulator_dtype = np.longdouble

    def compute_loss(self, output: Floats, observed: Observed, weights: Weights = None) -> float:
        return self._average_losses(select_top_class(output) != observed, observed, weights)

    def compute_weights(self, losses: Floats, n_rows: Ints) -> Floats:
        return self.policy.compute_label_weights(losses, n_rows)

    def compute_mixing_weights(self, weights: Floats) -> Floats:
        return self.policy.compute_vote_weights(weights)

    def _compute_error(self, output: Floats, observed: Observed, weights: Weights) -> float:
        return float(np.average(select_top_class(output) != observed, weights=weights))

    def to_score(self, error: float) -> float:
        return 1 - error

    def to_probabilities(self, output: Floats) -> Floats:
        return (output + 1) / 2

    def from_probabilities(self, probabilities: Floats) -> Floats:
        return 2 * probabilities - 1


@dataclass(frozen=True)
class RegressionTask(Task):
    error_name = score_name = "RMSE"
    loss_function: Callable[..., float] | str | None
    beta: float

    @property
    def loss_name(self) -> str:
        return get_function_name(self.loss_function or "RMSE")

    def compute_loss(self, output: Floats, observed: Observed, weights: Weights = None) -> float:
        if self.loss_function is None:
            return self._compute_error(output, observed, weights)
        if weights is not None:  # the function takes none, so rows are repeated in proportion
            ends = np.round(np.cumsum(weights / weights.mean() * _MEAN_COPIES))
            rows = np.arange(len(weights)).repeat(np.diff(ends, prepend=0).astype(np.intp))
            output = output[rows]
            observed = observed[rows]
        assert callable(self.loss_function), "a loaded model is never fitted again"
        name = f"`loss_function` ({self.loss_name})"
        try:
            result = self.loss_function(predicted=output[:, 0].copy(), observed=observed.copy())
            value = float(np.asarray(result).item())
        except Exception as error:
            raise ArgumentError(
                f"{name} must return one number when called as f(predicted=..., observed=...); "
                f"it failed with {error!r}."
            ) from error
        if not math.isfinite(value):
            raise ArgumentError(f"{name} must return a finite number; it returned {value}.")
        return value

    def compute_lambdas(self, losses: Floats, n_rows: int) -> Floats:
        return self._apply_softmin(losses)

    def compute_weights(self, losses: Floats, n_rows: Ints) -> Floats:
        return self._apply_softmin(losses)

    def _compute_error(self, output: Floats, observed: Observed, weights: Weights) -> float:
        errors = output[:, 0] - observed
        if weights is not None:
            errors = errors * np.sqrt(weights / weights.mean())
        return compute_rms(errors)

    def _apply_softmin(self, losses: Floats) -> Floats:
        excess = losses - losses.min()
        # Dividing by the sd would amplify rounding noise.
        if excess.max() <= 1e-12 * np.abs(losses).max():
            return np.full(len(losses), 1 / len(losses))
        excess /= excess.max()
        scores = np.exp(-self.beta * (excess / excess.std(ddof=1)))
        return np.asarray(scores / scores.sum())


def create_task(settings: Settings, policy: CompatibilityPolicy, class_weights: Floats) -> Task:
    if not len(class_weights):
        return RegressionTask(settings.loss_function, settings.beta)
    return (ProbabilityTask if settings.prob_model else LabelTask)(policy, class_weights)


def select_top_class(scores: Floats) -> Ints:
    """Return the argmax of (n_rows, n_classes) scores. A tie goes to the later class, as in R."""
    return np.asarray(scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1))


def predict_classes(output: Floats, threshold: float) -> Ints:
    """Return the most probable class, or apply another `threshold` to the second of two."""
    if threshold == DEFAULT_THRESHOLD:
        return select_top_class(output)
    return (output[:, 1] >= threshold).astype(np.intp)


def get_function_name(function: object) -> str:
    if isinstance(function, str):
        return function
    return str(getattr(function, "__name__", type(function).__name__))
