"""Detection of the deliberate differences from R release 0.1.1 that apply to one call."""

import math
from collections.abc import Iterator

import numpy as np

from randommachines._compat.release import ReleasePolicy
from randommachines._ensemble.settings import DEFAULT_KERNELS
from randommachines._formula.model_spec import ModelSpec
from randommachines._model.fit_result import FitResult
from randommachines._utils.arrays import Mask

_BASES = {"poly", "polym", "ns", "bs"}
_STATISTICS = {"mean", "median", "sd", "var", "min", "max", "range", "sum", "quantile", "scale"}
_STATEFUL_FUNCTIONS = _BASES | _STATISTICS | {"cut"}


def list_applicable_differences(compat: FitResult, default: FitResult) -> list[str]:
    """Describe the rows of docs/differences.md that apply to one call, fitted in both modes."""
    return [
        *_find_classification_differences(compat),
        *_find_kernel_differences(compat),
        *_find_scaling_differences(compat),
        *_find_formula_differences(compat, default),
    ]


def _find_classification_differences(compat: FitResult) -> Iterator[str]:
    if not compat.ensemble.task.n_classes:
        return
    if compat.settings.prob_model:
        yield "Brier score: R scores against the wrong level, so worse members get more weight."
    else:
        yield "Label weights: R weights members by accuracy, not by error."

    losses = np.array([score.loss for score in compat.ensemble.kernel_scores])
    # A loss above 0.5 gives a negative lambda.
    if losses.min() == 0 or losses.max() > 0.5:
        yield "Lambda: R penalizes a loss of 0, and normalizes before clipping negative values."

    min_count = np.bincount(compat.y[compat.train_indices].astype(np.intp)).min()
    # The Poisson probability that a bootstrap sample draws the rarest class at most once.
    redraw_probability = math.exp(-min_count) * (1 + min_count)
    if len(compat.ensemble.members) * redraw_probability > 0.01:
        yield "Rare class: a bootstrap sample may lack a class, and R redraws it differently."


def _find_kernel_differences(compat: FitResult) -> Iterator[str]:
    settings = compat.settings
    is_regression = not compat.ensemble.task.n_classes
    has_offset = settings.offset != 0
    used = set(settings.kernels) | {score.kernel for score in compat.ensemble.kernel_scores}
    if "polydot" in used and settings.degree != 2:
        yield "degree: R ignores it, and uses 2."
    if "polydot" in used and has_offset and not is_regression:
        yield "offset: R ignores it in classification."
    if "vanilladot" in used and (settings.poly_scale != 1 or (has_offset and is_regression)):
        yield "Linear kernel: R applies poly_scale to it, and in regression offset."
    if "cauchydot" in used or "tdot" in used:
        yield "gamma_cau, d_t: R ignores both, uses 1/(1 + r), and solves those SVMs incorrectly."
    if is_regression and settings.kernels != DEFAULT_KERNELS:
        yield "kernels: R ignores it in regression, and uses the default four."


def _find_scaling_differences(compat: FitResult) -> Iterator[str]:
    factor_mask, unrecognized_mask = compat.model_spec.design.find_factor_columns()
    scale_mask = ReleasePolicy().select_scaled_columns(factor_mask, unrecognized_mask)
    if _find_constant_columns(compat)[scale_mask].any():
        yield "Constant column: one is constant in some sample, so R scales nothing in that SVM."
    if not compat.ensemble.task.n_classes and not scale_mask.any():
        yield "Factors only: R does not scale the response."
    if (factor_mask & unrecognized_mask).any():
        yield "Backticked factor: R scales its dummies, and those of a term with an L literal."


def _find_constant_columns(fit: FitResult) -> Mask:
    """Return the mask of columns that are constant in the training rows or in any bootstrap."""
    samples = [fit.train_indices] + [member.train_indices for member in fit.ensemble.members]
    return np.any([np.ptp(fit.ensemble.x[indices], axis=0) == 0 for indices in samples], axis=0)


def _find_formula_differences(compat: FitResult, default: FitResult) -> Iterator[str]:
    if compat.ensemble.task.n_classes != default.ensemble.task.n_classes:
        yield "Numeric response: R regresses on 0/1, 1/2 or -1/1, and the default classifies."
    if _has_stateful_call(compat.model_spec):
        yield "Bases and statistics: R refits them for each sample; both modes here fit them once."


def _has_stateful_call(spec: ModelSpec) -> bool:
    """Return whether a call in the formula stored training state, such as knots or a mean."""
    nodes = (node for variable in spec.terms.variables for node in variable.walk())
    calls = (node for node in nodes if node.kind == "call" and node.function in _STATEFUL_FUNCTIONS)
    return any(key.startswith(call.text) for call in calls for key in spec.state)
