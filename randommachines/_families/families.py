"""Response families: what the tuner needs to know about numbers or classes.

`decisions` and `targets` have shape (n_rows, n_outputs); `y` and `weights` have shape (n_rows,).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from randommachines._families import calibration, losses
from randommachines._families.links import IdentityLink, Link, SoftmaxLink
from randommachines._families.platt import fit_platt_sigmoids
from randommachines._utils.arrays import Floats, Ints

# Huber's delta, in median absolute residuals.
_HUBER_DELTAS = (2.0, 6.0)
# Residuals are winsorized at this multiple of their mean absolute value.
_MAX_RESIDUAL = 4.0
# Bounds on one estimator group's log odds, and on its correction to an offset's margin.
_MAX_LOG_ODDS = 10.0
_MAX_CORRECTION = 4.0


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    squared_loss: ClassVar[losses.Loss]
    # None if it has to be estimated.
    dispersion: ClassVar[float | None]
    # False where regression minimizes the caller's loss, or is scored on the caller's rows.
    predicts_mean: bool = True

    @abstractmethod
    def encode_targets(self, y: Floats | Ints) -> Floats:
        """Return what the decision values are trained to equal."""

    @abstractmethod
    def encode_outcomes(self, y: Floats | Ints) -> Floats:
        """Return what perfect predictions would be."""

    def apply_class_weights(self, y: Floats | Ints, weights: Floats) -> Floats:
        return weights

    def get_location_and_scale(self) -> tuple[float, float]:
        """Return the unit of the linear predictor."""
        return 0.0, 1.0

    def list_free_outputs(self) -> list[int]:
        """Return the columns of the linear predictor that the likelihood identifies."""
        return [0]

    @abstractmethod
    def compute_derivatives(
        self, linear_predictor: Floats, y: Floats | Ints, output: int
    ) -> tuple[Floats, Floats]:
        """Return each row's gradient and Hessian of the negative log likelihood, by one output."""

    @abstractmethod
    def list_losses(self, residuals: Floats, epsilon: float) -> list[losses.Loss]:
        """Return the candidate training losses, given the `residuals` of least squares."""

    @abstractmethod
    def compute_residuals(self, targets: Floats, decisions: Floats) -> tuple[Floats, Floats]:
        """Return robust residuals, and the fitted values that they refer to."""

    @abstractmethod
    def build_member_link(self, search_link: Link, targets: Floats, *, has_offset: bool) -> Link:
        """Put kernels on one scale, within bounds, so that no diverging polynomial dominates."""

    @abstractmethod
    def fit_link(self, decisions: Floats, y: Floats | Ints, weights: Floats) -> Link:
        """Calibrate well enough to compare candidates. The slope is never negative."""

    @abstractmethod
    def fit_shrunk_link(
        self, decisions: Floats, y: Floats | Ints, weights: Floats, groups: Ints
    ) -> Link:
        """Calibrate for prediction, with the slope shrunk by its evidence among `groups`."""


@dataclass(frozen=True)
class Gaussian(Family):
    squared_loss = losses.HuberLoss()
    dispersion = None
    # From the standardized response to its units, within its bounds.
    link: Link

    def encode_targets(self, y: Floats | Ints) -> Floats:
        return self.link.compute_decisions(y)[:, None]

    def encode_outcomes(self, y: Floats | Ints) -> Floats:
        return np.asarray(y[:, None], float)

    def get_location_and_scale(self) -> tuple[float, float]:
        return np.asarray(self.link.intercepts).item(), np.asarray(self.link.slopes).item()

    def compute_derivatives(
        self, linear_predictor: Floats, y: Floats | Ints, output: int
    ) -> tuple[Floats, Floats]:
        return linear_predictor[:, output] - y, np.ones(len(y))

    def list_losses(self, residuals: Floats, epsilon: float) -> list[losses.Loss]:
        scale = float(np.median(np.abs(residuals)))
        return [losses.HuberLoss(delta * scale, epsilon) for delta in _HUBER_DELTAS]

    def compute_residuals(self, targets: Floats, decisions: Floats) -> tuple[Floats, Floats]:
        residuals = targets - decisions
        residuals -= np.median(residuals)
        bound = _MAX_RESIDUAL * np.abs(residuals).mean()
        return residuals.clip(-bound, bound), decisions

    def build_member_link(self, search_link: Link, targets: Floats, *, has_offset: bool) -> Link:
        ends = np.array([targets.min(), targets.max()])
        margins = np.ptp(ends) * np.array([-1.0, 1.0])
        return IdentityLink(bounds=margins if has_offset else margins + ends)

    def fit_link(self, decisions: Floats, y: Floats | Ints, weights: Floats) -> Link:
        if not self.predicts_mean:
            return self.link
        shift = np.average(y - self.link.predict(decisions)[:, 0], weights=weights)
        return replace(self.link, intercepts=self.link.intercepts + shift)

    def fit_shrunk_link(
        self, decisions: Floats, y: Floats | Ints, weights: Floats, groups: Ints
    ) -> Link:
        if not self.predicts_mean:
            return self.link
        targets = self.encode_targets(y)[:, 0]
        slope = calibration.fit_shrunk_slope(decisions[:, 0], targets, weights, groups)
        link = replace(self.link, slopes=slope * self.link.slopes)
        return calibration.match_mean(link, decisions, y, weights)


@dataclass(frozen=True)
class Multinomial(Family):
    squared_loss = losses.SquaredHingeLoss()
    dispersion = 1.0
    class_weights: Floats

    def encode_targets(self, y: Floats | Ints) -> Floats:
        return losses.encode_one_vs_rest(y, len(self.class_weights)).T

    def encode_outcomes(self, y: Floats | Ints) -> Floats:
        return np.eye(len(self.class_weights))[y.astype(np.intp)]

    def apply_class_weights(self, y: Floats | Ints, weights: Floats) -> Floats:
        return weights * self.class_weights[y.astype(np.intp)]

    def list_free_outputs(self) -> list[int]:
        return list(range(len(self.class_weights))) if len(self.class_weights) > 2 else [1]

    def compute_derivatives(
        self, linear_predictor: Floats, y: Floats | Ints, output: int
    ) -> tuple[Floats, Floats]:
        probabilities = SoftmaxLink().invert(linear_predictor)[:, output]
        return probabilities - (y == output), probabilities * (1 - probabilities)

    def list_losses(self, residuals: Floats, epsilon: float) -> list[losses.Loss]:
        return [self.squared_loss, losses.LogisticLoss()]

    def compute_residuals(self, targets: Floats, decisions: Floats) -> tuple[Floats, Floats]:
        fitted = decisions.clip(-1, 1)
        return targets - fitted, fitted

    def build_member_link(self, search_link: Link, targets: Floats, *, has_offset: bool) -> Link:
        signs = np.array([-1.0, 1.0])
        if has_offset:
            return IdentityLink(bounds=_MAX_CORRECTION * signs)
        return IdentityLink(float(np.max(search_link.slopes)), bounds=_MAX_LOG_ODDS * signs)

    def fit_link(self, decisions: Floats, y: Floats | Ints, weights: Floats) -> Link:
        weights = self.apply_class_weights(y, weights)
        return calibration.fit_softmax(decisions, self.encode_outcomes(y), weights)

    def fit_shrunk_link(
        self, decisions: Floats, y: Floats | Ints, weights: Floats, groups: Ints
    ) -> Link:
        weights = self.apply_class_weights(y, weights)
        return calibration.fit_shrunk_softmax(decisions, self.encode_outcomes(y), weights, groups)


class Binomial(Multinomial):
    """Two classes, whose candidates are compared with the compiled, faster Platt scaling."""

    def fit_link(self, decisions: Floats, y: Floats | Ints, weights: Floats) -> Link:
        pair = y - 0.5, np.array([0, len(y)]), np.ones(len(y)), self.class_weights[:, None]
        link = fit_platt_sigmoids(decisions[:, 0], *pair, weights / weights.mean())
        if np.all(link.slopes > 0):
            return link
        return fit_platt_sigmoids(np.zeros(len(y)), *pair, weights / weights.mean())
