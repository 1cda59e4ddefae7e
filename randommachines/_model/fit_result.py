"""The result of a fit, which the public classes, inspection and storage all read."""

import math
import pickle
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from randommachines._ensemble.ensemble import Ensemble
from randommachines._ensemble.prediction import Predictor
from randommachines._ensemble.settings import Settings
from randommachines._ensemble.tasks import RegressionTask, get_function_name
from randommachines._evaluation.conformal import ConformalPredictor, DuplicateIntervals
from randommachines._evaluation.out_of_bag import OutOfBag
from randommachines._formula.design import EncodedRows
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.rows import CompleteRows, Values
from randommachines._model.total_effects import compute_total_effects
from randommachines._model.warnings import TrainingRange
from randommachines._random_effects.model import RandomEffects
from randommachines._random_effects.terms import Features
from randommachines._resampling.duplicates import find_duplicate_ids
from randommachines._resampling.structure import SampleStructure, select_time_variable
from randommachines._utils.arrays import Floats, Ints, Mask, select_weights
from randommachines._utils.progress import show_progress
from randommachines.errors import warn


@dataclass(frozen=True)
class FitResult:
    settings: Settings
    model_spec: ModelSpec
    rows: CompleteRows
    ensemble: Ensemble
    # The positions in `rows` that the holdout split left for training, in drawn order.
    train_indices: Ints
    # (n_rows,): cross-validation groups, or None if rows are independent; weights of mean 1.
    group_ids: Ints | None = None
    weights: Floats | None = None
    # The rows of the caller's table that had weight 0.
    zero_weight_mask: Mask | None = None
    # For a regression model from R: its fitted values, whose rows it does not record.
    r_fitted_values: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit the caches, and a loss function that cannot be pickled: only fitting needs it."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        try:
            pickle.dumps(self.settings.loss_function)
        except pickle.PicklingError, AttributeError, TypeError:
            name = get_function_name(self.settings.loss_function)
            state["settings"] = replace(self.settings, loss_function=name)
            if isinstance(self.ensemble.task, RegressionTask):
                task = replace(self.ensemble.task, loss_function=name)
                inner = self.ensemble.validation_ensemble
                inner = inner and replace(inner, task=task)
                state["ensemble"] = replace(self.ensemble, task=task, validation_ensemble=inner)
        return state

    @property
    def progress(self) -> bool | str:
        """A bar for every quick prediction would be noise, even after `progress=True`."""
        return self.settings.progress and "auto"

    @cached_property
    def y(self) -> Floats | Ints:
        return self.model_spec.encode_target(self.rows.values)

    @cached_property
    def encoded(self) -> EncodedRows:
        """The training rows, with their missing values and times."""
        return replace(self.model_spec.encode(self.rows.values), x=self.ensemble.x)

    @cached_property
    def features(self) -> Features:
        has_terms = self.model_spec.design.random_terms
        return self.encoded.features if has_terms else Features(self.ensemble.x)

    @cached_property
    def total_effects(self) -> RandomEffects:
        return compute_total_effects(self.predictor, self.model_spec, self.rows)

    @cached_property
    def has_empty_rows(self) -> bool:
        return self.encoded.count_empty_rows(len(self.model_spec.terms.variables)) > 0

    @cached_property
    def time_variable(self) -> str | None:
        """The variable that orders the rows."""
        return select_time_variable(self.encoded.times) if self.settings.groups is None else None

    @cached_property
    def r_model_spec(self) -> ModelSpec:
        return self.model_spec.restore_r_coding(self.rows)

    @cached_property
    def training_range(self) -> TrainingRange:
        return TrainingRange(self.ensemble, self.model_spec.design)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.ensemble, self.settings.n_jobs)

    @cached_property
    def structure(self) -> SampleStructure:
        """Without times for a model from R or an old file, which was not evaluated in order."""
        name = self.time_variable if self.ensemble.is_time_ordered else None
        return SampleStructure(self.group_ids, times=self.encoded.times[name] if name else None)

    @cached_property
    def out_of_bag(self) -> OutOfBag:
        validation = self.ensemble.validation_ensemble
        predictor = Predictor(validation, self.settings.n_jobs) if validation else self.predictor
        features = self.features
        if self.has_known_groups:
            features = self.encode_held_out(self.rows.values).features
        return OutOfBag(predictor, features, self.y, self.structure, self.weights)

    def encode_held_out(self, values: Values) -> EncodedRows:
        """Encode rows for `out_of_bag`, in which a held-out group's levels are new."""
        return self.model_spec.encode_as_new_levels(values, self._nested_factors)

    @cached_property
    def _nested_factors(self) -> list[int]:
        if self.group_ids is None or not self.has_known_groups:
            return []
        return self.model_spec.find_nested_factors(self.rows.values, self.group_ids)

    @cached_property
    def out_of_bag_predictions(self) -> Floats:
        """For the rows at `out_of_bag.indices`."""
        with show_progress("Out of bag", len(self.out_of_bag.indices), self.progress) as advance:
            return self.out_of_bag.predict(self.out_of_bag.indices, advance=advance)

    @property
    def has_known_groups(self) -> bool:
        """Whether a factor identifies the groups, which then only validation members hold out."""
        return bool(
            self.settings.tune and self.settings.groups and self.ensemble.validation_ensemble
        )

    @cached_property
    def member_out_of_bag(self) -> OutOfBag:
        """By the members, each on the groups that its own sample held out."""
        group_ids = self.group_ids
        if self.has_known_groups:
            inputs = [self.rows.values[name] for name in self.model_spec.inputs]
            classes = self.y.astype(np.intp) if self.ensemble.task.n_classes else None
            group_ids = find_duplicate_ids(inputs, classes)
        elif not (self.settings.groups or self.settings.tune or self.weights is not None):
            group_ids = None
        structure = SampleStructure(group_ids)
        return OutOfBag(self.predictor, self.features, self.y, structure, self.weights)

    @cached_property
    def conformal(self) -> ConformalPredictor:
        """For new rows. One of a new group is told by its level, and gets wider bounds."""
        duplicates = None
        if self.ensemble.duplicate_effects:
            duplicates = DuplicateIntervals(self.predictor, self.features, self.y, self.weights)
        out_of_bag = self.member_out_of_bag if self.has_known_groups else self.out_of_bag
        return self.fit_conformal(out_of_bag, duplicates)

    def fit_conformal(
        self, out_of_bag: OutOfBag, duplicates: DuplicateIntervals | None = None
    ) -> ConformalPredictor:
        design = self.model_spec.design
        return ConformalPredictor(out_of_bag, design, self.encoded.missing_masks, duplicates)

    def get_weights(self, indices: Ints) -> Floats:
        return select_weights(self.weights, indices)

    def compute_score(self, output: Floats, indices: Ints) -> float:
        if self.warn_if_undercovered("The out-of-bag score is missing"):
            return math.nan
        return self.ensemble.task.to_score(self.out_of_bag.compute_error(output, indices))

    def warn_if_undercovered(self, consequence: str) -> bool:
        """Warn, and return True, if some class has too few out-of-bag rows to be evaluated."""
        index = self.out_of_bag.undercovered_class
        if index is None:
            return False
        classes = self.model_spec.response.classes
        rows = f"the rows of class {classes[index]!r}" if classes else "the rows"
        by_weight = "" if self.weights is None else ", by weight"
        warn(
            f"{consequence}: every member trained on most of {rows}{by_weight}, or on duplicates "
            "of them, so too few are out of bag. Refit with a larger `B` or more distinct rows."
        )
        return True

    def restore_frame(self, indices: Ints) -> pd.DataFrame:
        return self.model_spec.restore_frame(self.rows, indices)
