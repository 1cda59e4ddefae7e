"""Out-of-bag predictions: each training row from the members that did not train on its group."""

from functools import cached_property

import numpy as np

from randommachines._ensemble.ensemble import Member
from randommachines._ensemble.prediction import Predictor
from randommachines._ensemble.sampler import find_out_of_bag
from randommachines._random_effects.terms import Features
from randommachines._resampling.structure import SampleStructure
from randommachines._utils.arrays import (
    Floats,
    Ints,
    Mask,
    make_batches,
    select_weights,
    subsample_indices,
)
from randommachines._utils.progress import ProgressCallback

_MAX_WEIGHT_ENTRIES = 1 << 22


def compute_out_of_bag_mask(members: list[Member], group_ids: Ints | None, indices: Ints) -> Mask:
    """Return whether each member may be evaluated on each row: (n_members, len(indices))."""
    mask = np.empty((len(members), len(indices)), bool)
    for row, member in zip(mask, members, strict=True):
        out_of_bag = find_out_of_bag(indices, member.train_indices, group_ids)
        row[:] = np.isin(indices, out_of_bag, kind="table")
        if member.test_indices is not None:
            row &= np.isin(indices, member.test_indices, kind="table")
    return mask


class OutOfBag:
    def __init__(
        self,
        predictor: Predictor,
        features: Features,
        y: Floats | Ints,
        structure: SampleStructure,
        weights: Floats | None,
    ) -> None:
        self._predictor = predictor
        self.ensemble = predictor.ensemble
        self.features = features
        self.y = y
        self.structure = structure
        self._weights = weights
        members = self.ensemble.members
        self._mask = compute_out_of_bag_mask(members, structure.group_ids, np.arange(len(y)))
        # The rows that have an out-of-bag prediction.
        self.indices = np.flatnonzero(self._mask[predictor.weights > 0].any(axis=0))

    def sample_indices(self, max_rows: int) -> Ints:
        """Return a deterministic subset of `indices`."""
        return self.indices[subsample_indices(len(self.indices), max_rows)]

    def predict(
        self,
        indices: Ints,
        features: Features | None = None,
        advance: ProgressCallback | None = None,
        member_mask: Mask | None = None,
    ) -> Floats:
        """Predict the rows at `indices` with the members in `member_mask`, or with all.

        `features` replaces those rows' own values.
        """
        values = self.compute_linear_predictor(indices, features, advance, member_mask)
        return self._predictor.invert_link(values)

    def compute_linear_predictor(
        self,
        indices: Ints,
        features: Features | None = None,
        advance: ProgressCallback | None = None,
        member_mask: Mask | None = None,
    ) -> Floats:
        ensemble = self.ensemble
        cross_fit = ensemble.cross_fit
        weights = cross_fit.weights if cross_fit else self._predictor.weights[None]
        weights = weights if member_mask is None else weights * member_mask
        values = np.empty((len(indices), max(ensemble.task.n_classes, 1)))
        for batch in make_batches(len(indices), _MAX_WEIGHT_ENTRIES // len(ensemble.members)):
            rows = indices[batch]
            inputs = features.take(batch) if features else self.features.take(rows)
            fold_ids = cross_fit.fold_ids[rows] if cross_fit else np.zeros(len(rows), np.intp)
            row_weights = self._mask[:, rows] * weights[fold_ids].T
            x = ensemble.apply_level_effects(inputs.x, rows)
            decisions = self._predictor.compute_decisions(x, row_weights, advance)
            for fold in np.unique(fold_ids):
                link = cross_fit.links[fold] if cross_fit else ensemble.link
                own = decisions[fold_ids == fold]
                values[batch][fold_ids == fold] = (
                    link.compute_linear_predictor(own) if link else own
                )
            if ensemble.random_effects and inputs.terms:
                values[batch] += ensemble.random_effects.predict(inputs.terms, rows)
        return values

    def get_weights(self, indices: Ints) -> Floats:
        return select_weights(self._weights, indices)

    def compute_error(self, output: Floats, indices: Ints) -> float:
        return self.ensemble.task.compute_error(output, self.y[indices], self.get_weights(indices))

    @cached_property
    def undercovered_class(self) -> int | None:
        """A class, or 0 in regression, whose weight is out of bag under half as often as rows."""
        classes = (self.y * bool(self.ensemble.task.n_classes)).astype(np.intp)
        totals = np.bincount(classes, self._weights)
        covered = np.bincount(classes[self.indices], self.get_weights(self.indices), len(totals))
        shares = covered / totals
        is_covered = shares.min() > 0.5 * len(self.indices) / len(self.y)
        return None if is_covered else int(shares.argmin())

    def compute_staged_errors(self, max_rows: int) -> Floats:
        """Return the error of the first member, of the first two, and so on."""
        indices = self.sample_indices(max_rows)
        weights = self._predictor.weights
        if len(self.ensemble.estimator_groups) == len(weights) and not self.ensemble.link:
            return self._accumulate_errors(indices)
        errors = []  # an estimator group is no sum over its members, but it is quick to evaluate
        is_covered = np.zeros(len(indices), bool)
        for index, weight in enumerate(weights):
            is_covered |= self._mask[index, indices] & (weight > 0)
            rows = indices[is_covered]
            output = self.predict(rows, member_mask=np.arange(len(weights)) <= index)
            errors.append(self.compute_error(output, rows))
        return np.array(errors)

    def _accumulate_errors(self, indices: Ints) -> Floats:
        total = np.zeros((len(indices), max(self.ensemble.task.n_classes, 1)))
        mass = np.zeros((len(indices), 1))
        errors = []
        for index, weight in enumerate(self._predictor.weights):
            mask = self._mask[index, indices]
            member = Predictor(self.ensemble, member_index=index)
            total[mask] += weight * member.predict(self.features.take(indices[mask]))
            mass[mask] += weight
            covered = mass[:, 0] > 0
            errors.append(self.compute_error(total[covered] / mass[covered], indices[covered]))
        return np.array(errors)
