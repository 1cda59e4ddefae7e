"""The search over all kernels, and their stacking weights, which are the ensemble's lambda."""

from dataclasses import dataclass, field, replace

import numpy as np

from randommachines._ensemble.ensemble import KernelScore
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._svm.partition_tree import build_tree
from randommachines._svm.transforms import TransformedRows
from randommachines._tuning.ard import ARDResult
from randommachines._tuning.context import TuningContext
from randommachines._tuning.feature_scaling import fit_local_scales
from randommachines._tuning.offset import Offset
from randommachines._tuning.pilot_effects import PilotEffects
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.search import SearchJob, Trial, search_parameters
from randommachines._tuning.splits import (
    EnsembleSplits,
    SearchFolds,
    draw_leaf_folds,
    draw_single_leaf_folds,
)
from randommachines._utils.arrays import Floats, Mask


@dataclass(frozen=True)
class KernelSelection:
    scores: list[KernelScore]
    # The best trial of each kernel, and their folds. There are none if no SVM is needed.
    trials: dict[str, Trial] = field(default_factory=dict)
    folds: SearchFolds | None = None

    def improves_on_offset(self) -> bool:
        assert self.folds
        scorer = self.folds.scorer
        predictions = [trial.predictions for trial in self.trials.values()]
        predictions.insert(0, self.folds.offset_predictions)
        stacked = np.tensordot(scorer.fit_stacking_weights(predictions), predictions, 1)
        return scorer.compute_loss(stacked) < self.folds.max_useful_loss

    def refit_lambdas(self, in_train: Mask) -> dict[str, float]:
        """Return each kernel's lambda from the rows `in_train`, over its lambda from all rows."""
        ratios: Floats = np.ones(len(self.scores))
        folds = self.folds
        if folds and folds.indices.max() < len(in_train):  # or else `validation` chose them
            positions = np.concatenate([split.test_indices for split in folds.splits])
            mask = in_train[folds.indices[positions]]
            if mask.any():
                predictions = [trial.predictions[mask] for trial in self.trials.values()]
                lambdas = folds.scorer.select_rows(mask).fit_stacking_weights(predictions)
                ratios = lambdas / np.array([score.probability or 1 for score in self.scores])
        return {score.kernel: ratio for score, ratio in zip(self.scores, ratios, strict=True)}


def select_kernels(
    context: TuningContext,
    data: TuningData,
    splits: EnsembleSplits,
    ard: dict[str, ARDResult],
    offset: Offset,
    effects: PilotEffects | None,
) -> KernelSelection:
    """Tune each kernel on what `offset` leaves, with the best of its feature transforms."""
    sampler = context.sampler
    candidates = {name: [result] for name, result in ard.items()}
    if splits.is_single_leaf:
        folds = draw_single_leaf_folds(data, splits, sampler)
        if effects:
            samples = [folds.indices[split.train_indices] for split in folds.splits]
            folds = replace(folds, offset=Offset(effects.refit_samples(samples)[folds.indices]))
    else:
        if offset.nystroem is not None:
            candidates |= fit_local_scales(context, data, splits, ard, offset.nystroem)
        transform = candidates[context.space.primary_kernel][0].transform
        points = TransformedRows(transform, data.training.x).padded_float32
        _, leaves = build_tree(points, splits.leaf_size, sampler.draw_seed())
        folds = draw_leaf_folds(data, splits, sampler, leaves, offset)

    jobs = [
        SearchJob(name, each, context.space, folds) for name in ard for each in candidates[name]
    ]
    costs = [KERNEL_SPECS[job.name].relative_time for job in jobs]
    arguments = [(job,) for job in jobs]
    results = context.workers.run_jobs("Tuning kernels", search_parameters, arguments, costs=costs)
    trials: dict[str, Trial] = {}
    for job, trial in zip(jobs, results, strict=True):
        if job.name not in trials or trial.loss < trials[job.name].loss:
            trials[job.name] = trial
    lambdas = folds.scorer.fit_stacking_weights([trial.predictions for trial in trials.values()])
    scores = [
        KernelScore(name, trial.loss, share, trial.arguments, trial.parameters.huber_delta)
        for (name, trial), share in zip(trials.items(), lambdas.tolist(), strict=True)
    ]
    scores = [trials[score.kernel].ard.annotate_score(score) for score in scores]
    return KernelSelection(scores, trials, folds)
