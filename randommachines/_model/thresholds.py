"""Validation of the `threshold` that turns probabilities into classes."""

from randommachines._model.fit_result import FitResult
from randommachines._utils import checks
from randommachines.errors import ArgumentError


def check_threshold(fit: FitResult, threshold: object) -> float:
    task = fit.ensemble.task
    if task.n_classes != 2:
        found = f"has {task.n_classes}" if task.n_classes else "is a regression"
        raise ArgumentError(f"`threshold` applies to two classes, and this model {found}.")
    if not task.is_probabilistic:
        raise ArgumentError("`threshold` needs a model fitted with prob_model=True.")
    return checks.check_number("threshold", threshold, minimum=0, maximum=1)
