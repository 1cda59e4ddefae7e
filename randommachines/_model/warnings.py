"""Warnings about input that gives a result, but probably not the intended one."""

from collections.abc import Iterator

import numpy as np

from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.ensemble import Ensemble, EnsembleFit
from randommachines._ensemble.outliers import MAX_EXTRAPOLATION, find_response_outliers
from randommachines._ensemble.settings import Settings
from randommachines._formula.columns.validation import find_case_variants
from randommachines._formula.columns.values import Categorical
from randommachines._formula.design import Design
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.rows import CompleteRows
from randommachines._svm.scaling import is_numerically_constant
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines.errors import format_count, format_values


def generate_training_warnings(
    spec: ModelSpec, rows: CompleteRows, dataset: Dataset, settings: Settings
) -> Iterator[str]:
    for node in spec.terms.variables:
        value = rows.values.get(node.value) if node.kind == "name" else None
        if not isinstance(value, Categorical) or value.kind != "text":
            continue
        variants = find_case_variants(value.levels)
        if variants:
            yield (
                f"Column {node.value!r} has labels that differ only in case, and they count as "
                f"different levels: {format_values(variants)}. To merge them, write "
                f"tolower({node.text})."
            )
    if dataset.n_classes and settings.loss_function:
        yield "`loss_function` is ignored in classification, as in R."
    if not dataset.n_classes and not settings.tune:
        outliers = find_response_outliers(dataset.x, dataset.y.astype(float))
        if len(outliers):
            found = _describe_outliers(
                f"The response {spec.response.name}", dataset.y, outliers, rows
            )
            yield f"{found} it sets the scale of any SVM that draws it. Fix it, or pass tune=True."


def generate_clipping_warnings(
    spec: ModelSpec, rows: CompleteRows, dataset: Dataset, fit: EnsembleFit
) -> Iterator[str]:
    ending = "tuning clipped it, and trained on the clipped value. Check it."
    if len(fit.clipped_responses):
        subject = f"The response {spec.response.name}"
        yield f"{_describe_outliers(subject, dataset.y, fit.clipped_responses, rows)} {ending}"
    if fit.clipped_columns:
        column, outliers = next(iter(fit.clipped_columns.items()))
        first, *others = (spec.design.names[index] for index in fit.clipped_columns)
        found = _describe_outliers(f"Column {first!r}", dataset.x[:, column], outliers, rows)
        also = f" It also clipped outliers in {format_values(others)}." if others else ""
        yield f"{found} {ending}{also}"


def _describe_outliers(
    subject: str, values: Floats | Ints, indices: Ints, rows: CompleteRows
) -> str:
    labels = format_values(rows.index[rows.positions[indices]].tolist(), 3)
    shown = format_values(values[indices].tolist(), 3)
    return f"{subject} is {shown} in row {labels}, an outlier so extreme that"


class TrainingRange:
    """The bounds beyond which a matrix entry is clipped, or gives an unreliable prediction."""

    def __init__(self, ensemble: Ensemble, design: Design) -> None:
        self._design = design
        low = ensemble.x.min(axis=0)
        high = ensemble.x.max(axis=0)
        ignored = design.find_factor_columns()[0] | is_numerically_constant(low, (high - low) / 2)
        # All estimator groups that clip have the same bounds.
        bounds = (ensemble.estimator_groups or ensemble.nystroem)[0].transform.clip_bounds
        self._clips = bounds is not None
        if bounds is None:
            with np.errstate(over="ignore"):
                margin = MAX_EXTRAPOLATION * (high - low)
                bounds = np.array([low - margin, high + margin])
        self._low, self._high = np.where(ignored, [[-np.inf], [np.inf]], bounds)

    def find_extreme_values(self, x: Floats) -> Mask:
        return np.asarray((x < self._low) | (x > self._high))

    def list_warnings(self, x: Floats, argument: str) -> list[str]:
        mask = self.find_extreme_values(x)
        return [self.format_warning(mask[mask.any(axis=1)], argument)] if mask.any() else []

    def format_warning(self, mask: Mask, argument: str = "newdata") -> str:
        """Describe the (n_rows, n_features) `mask` of just the rows that have an extreme value."""
        counts = mask.sum(axis=0)
        columns = [self._design.names[k] for k in np.argsort(-counts, kind="stable") if counts[k]]
        advice = "Those values were clipped; check them." if self._clips else "Check those values."
        verb = "lie" if len(mask) > 1 else "lies"
        return (
            f"{format_count(len(mask), 'row')} of `{argument}` {verb} far outside the training "
            f"range of {format_values(columns, 5)}, where predictions are unreliable. {advice}"
        )
