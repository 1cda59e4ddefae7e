"""The last stage, on the members' out-of-bag values: term multiples, member losses and the link."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from randommachines._ensemble.ensemble import CrossFit, Ensemble, Member
from randommachines._ensemble.sampler import Sampler
from randommachines._evaluation.out_of_bag import compute_out_of_bag_mask
from randommachines._families.links import Link
from randommachines._tuning import config
from randommachines._tuning.context import TuningContext
from randommachines._tuning.kernel_selection import KernelSelection
from randommachines._tuning.preprocessing import TuningData
from randommachines._utils.arrays import Floats, Ints, Mask

# From row indices to the random effects, the Nystroem model and the SVMs, stacked along a first
# axis. Each has shape (n_rows, n_members, n_outputs).
type TermPredictor = Callable[[Ints], Floats]


def calibrate_ensemble(
    context: TuningContext,
    data: TuningData,
    selection: KernelSelection,
    ensemble: Ensemble,
    predict_terms: TermPredictor,
) -> Ensemble:
    held_out = _HeldOutDecisions(data, context.sampler, ensemble.members, predict_terms)
    weights = ensemble.compute_mixing_weights()
    if ensemble.nystroem and ensemble.estimator_groups:
        scales = [selection.trials[member.kernel].offset_scale for member in ensemble.members]
        of_nystroem, of_svms = held_out.fit_multiples(weights, float(weights @ scales))
        nystroem = [group.scale_decisions(of_nystroem) for group in ensemble.nystroem]
        svms = [replace(g, link=g.link.scale_predictor(of_svms)) for g in ensemble.estimator_groups]
        ensemble = replace(ensemble, nystroem=nystroem, estimator_groups=svms)
    link = held_out.fit_link(weights)
    losses = held_out.compute_member_losses(link)
    # Losses weight the members only on request: otherwise they would reward lucky samples.
    if not data.dataset.n_classes and "beta" not in context.space.settings.unset:
        known = np.nan_to_num(losses, nan=float(np.nanmax(losses)))
        weights = weights * data.task.compute_weights(known, held_out.mask.sum(axis=1))
        weights /= weights.sum()
        link = held_out.fit_link(weights)
    members = [
        replace(member, loss=float(loss), weight=float(weight))
        for member, loss, weight in zip(ensemble.members, losses, weights, strict=True)
    ]
    ensemble = replace(ensemble, members=members, link=link)
    # On more rows, these few parameters cannot bias the out-of-bag score.
    if data.dataset.n_train > config.MAX_LEAF_ROWS:
        return ensemble

    fold_ids = data.dataset.structure.time_blocks
    if fold_ids is None:
        fold_ids = context.sampler.assign_folds(data.train_indices, config.N_FOLDS)
    fold_weights = []
    links = []
    for fold in range(fold_ids.max() + 1):
        in_train = fold_ids != fold
        by_kernel = selection.refit_lambdas(in_train)
        ratios = [by_kernel[member.kernel] for member in members]
        fold_weights.append(weights * np.maximum(ratios, config.MIN_RELATIVE_WEIGHT))
        mask = in_train[held_out.indices]
        links.append(held_out.fit_link(fold_weights[-1], mask) if mask.any() else link)
    cross_fit = CrossFit(fold_ids.astype(np.int8), np.array(fold_weights), links)
    return replace(ensemble, cross_fit=cross_fit)


class _HeldOutDecisions:
    """Each member's values on a subset of the rows, and which of those are out of its bag."""

    def __init__(
        self, data: TuningData, sampler: Sampler, members: list[Member], predict: TermPredictor
    ) -> None:
        self._task = data.task
        n_rows = config.CALIBRATION_ENTRIES // (len(members) * data.training.n_outputs)
        n_rows = int(np.clip(n_rows, *config.CALIBRATION_ROWS))
        indices = sampler.subsample_rows(data.train_indices, n_rows)
        mask = compute_out_of_bag_mask(members, data.dataset.structure.group_ids, indices)
        if not mask.any():  # only a table of a few rows leaves none
            mask[:] = True
        self.indices = indices[mask.any(axis=0)]
        self.mask = mask[:, mask.any(axis=0)]
        self._scorer = data.build_scorer(self.indices)
        self._terms = predict(self.indices)

    def _average_members(self, values: Floats, weights: Floats) -> Floats:
        shares = self.mask.T * np.maximum(weights, np.finfo(float).tiny)
        return np.asarray((shares[:, None] @ values)[:, 0] / shares.sum(axis=1, keepdims=True))

    def fit_multiples(self, weights: Floats, offset_scale: float) -> tuple[float, float]:
        """Scale the Nystroem model and the SVMs, by a line search from the former alone."""
        effects, nystroem, svms = (self._average_members(term, weights) for term in self._terms)
        pairs = [(step + (1 - step) / offset_scale, step) for step in config.LOCAL_MULTIPLES]
        losses = [self._scorer.score_decisions(effects + a * nystroem + b * svms) for a, b in pairs]
        multiples = pairs[int(np.argmin(losses))]
        self._terms[1:] *= np.reshape(multiples, (2, 1, 1, 1))
        return multiples

    def fit_link(self, weights: Floats, row_mask: Mask | None = None) -> Link:
        decisions = self._average_members(self._terms.sum(axis=0), weights)
        if row_mask is None:
            return self._scorer.fit_shrunk_link(decisions)
        return self._scorer.select_rows(row_mask).fit_shrunk_link(decisions[row_mask])

    def compute_member_losses(self, link: Link) -> Floats:
        """Return NaN for a member that trained on all of the rows."""
        scorer = replace(self._scorer, task=self._task)
        losses = np.full(len(self.mask), np.nan)
        for index in np.flatnonzero(self.mask.any(axis=1)):
            mask = self.mask[index]
            output = link.predict(self._terms[:, mask, index].sum(axis=0))
            losses[index] = scorer.select_rows(mask).compute_loss(
                self._task.from_probabilities(output)
            )
        return losses
