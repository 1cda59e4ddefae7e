"""Scoring and stacking of held-out decision values, which have shape (n_rows, n_outputs)."""

from dataclasses import dataclass, replace

import numpy as np
lazy import scipy

from randommachines._ensemble.tasks import Task
from randommachines._families.families import Family
from randommachines._families.links import Link
from randommachines._tuning import config
from randommachines._utils.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Scorer:
    task: Task
    family: Family
    # Each of shape (n_rows,). The weights do not include class weights.
    y: Floats | Ints
    weights: Floats
    group_ids: Ints

    def select_rows(self, mask: Mask) -> Scorer:
        group_ids = self.group_ids[mask]
        return replace(self, y=self.y[mask], weights=self.weights[mask], group_ids=group_ids)

    def fit_link(self, decisions: Floats) -> Link:
        return self.family.fit_link(decisions, self.y, self.weights)

    def fit_shrunk_link(self, decisions: Floats) -> Link:
        return self.family.fit_shrunk_link(decisions, self.y, self.weights, self.group_ids)

    def calibrate_decisions(self, decisions: Floats) -> Floats:
        return self.fit_link(decisions).predict(decisions)

    def score_decisions(self, decisions: Floats) -> float:
        return self.compute_loss(self.calibrate_decisions(decisions))

    def compute_loss(self, predictions: Floats) -> float:
        weights = self.weights if np.ptp(self.weights) else None
        return self.task.compute_loss(predictions, self.y, weights)

    def fit_stacking_weights(self, predictions: list[Floats]) -> Floats:
        """Return non-negative weights that sum to 1, by ridge-penalized least squares."""
        weights = self.family.apply_class_weights(self.y, self.weights)
        errors = np.array(predictions) - self.family.encode_outcomes(self.y)
        errors = (errors * np.sqrt(weights)[:, None]).reshape(len(predictions), -1)
        errors /= np.abs(errors).max() or 1
        gram = errors @ errors.T
        gram /= gram.diagonal().min() or 1
        gram += np.eye(len(gram)) * (config.STACKING_RIDGE_ROWS / len(weights) + 1e-9 * gram.max())
        # The minimizer of w'Gw with sum(w) = 1 is that of w'Gw - 2 sum(w), rescaled.
        root = np.linalg.cholesky(gram)
        solution: Floats = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
        return np.asarray(solution / solution.sum())
