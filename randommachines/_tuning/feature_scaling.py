"""The choice of each kernel's feature transform: for the whole table, and again within leaves."""

import math
from dataclasses import replace

import numpy as np

from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._svm.partition_tree import build_tree
from randommachines._svm.transforms import FeatureTransform, TransformedRows
from randommachines._tuning import config
from randommachines._tuning.ard import ARDResult, Block, fit_ard
from randommachines._tuning.context import TuningContext
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.splits import EnsembleSplits, sample_leaves
from randommachines._tuning.transforms import fit_asinh, fit_quantiles, fit_standardizer
from randommachines._utils.arrays import Floats, Ints, Mask, subsample_indices

_LOCAL_STAGE = "Scaling features in leaves"


def fit_global_scales(
    context: TuningContext, data: TuningData, clip_bounds: Floats
) -> dict[str, ARDResult]:
    """Return the transform with the highest evidence for each kernel, by its name."""
    space = context.space
    scale_mask = data.training.scale_mask
    sample = subsample_indices(data.dataset.n_train, config.MAX_TRANSFORM_ROWS)
    x = data.training.x[sample]
    standard = fit_standardizer(x, scale_mask, FeatureTransform(clip_bounds))
    # Scales would change the meaning of a width that the caller fixed.
    tunable = {None, *space.settings.unset}
    names = [name for name in space.parameters if KERNEL_SPECS[name].width_parameter in tunable]
    manhattan = [name for name in space.find_kernels("manhattan") if name in names]
    # A smooth function of time diverges past the last date. So only the Manhattan kernel, which
    # stays at the last level, and the linear kernel, which follows a trend, see time.
    is_time = _detect_time_features(data, sample) & bool(manhattan)
    candidates = [fit_quantiles(x, scale_mask, clip_bounds)] if manhattan else []
    if len(names) > len(manhattan):
        for transform in filter(None, [standard, fit_asinh(x, scale_mask, standard)]):
            candidates.append(replace(transform, multiplier=transform.multiplier * ~is_time))
    results = _fit_candidates(context, data, candidates)

    ard = dict.fromkeys(space.parameters, ARDResult(standard, None, standard))
    for name in names:
        eligible = [each for each in results if bool(each.unscaled.quantile) == (name in manhattan)]
        ard[name] = max(eligible, key=lambda result: result.evidence)
    for name in space.find_kernels("linear") if is_time.any() else []:
        transform = ard[name].transform
        with_time = fit_standardizer(x, scale_mask, FeatureTransform(clip_bounds, transform.asinh))
        multiplier = np.where(is_time, with_time.multiplier, transform.multiplier)
        ard[name] = replace(ard[name], transform=replace(transform, multiplier=multiplier))
    return ard


def _fit_candidates(
    context: TuningContext, data: TuningData, transforms: list[FeatureTransform]
) -> list[ARDResult]:
    indices, targets = data.distinct_rows  # duplicates would pass for a noiseless signal
    indices = context.sampler.subsample_rows(indices, config.ARD_MAX_ROWS["manhattan"])
    indices = context.sampler.shuffle_indices(indices)
    is_small = data.dataset.n_train <= config.MAX_LEAF_ROWS
    size = config.ARD_SMALL_TABLE_BLOCK_ROWS if is_small else config.ARD_BLOCK_ROWS
    jobs = []
    for transform in transforms:
        rows = indices if transform.quantile else indices[: config.ARD_MAX_ROWS["euclidean"]]
        blocks = [
            Block(part, targets[part]) for part in np.array_split(rows, -(-len(rows) // size))
        ]
        jobs.append((ARDResult(transform, None, transform), blocks, data.dataset.column_groups))
    return context.workers.run_jobs("Scaling features", fit_ard, jobs)


def _detect_time_features(data: TuningData, indices: Ints) -> Mask:
    """Mark the features that increase or decrease with the time blocks, as a year does."""
    x = data.training.x[indices]
    blocks = data.dataset.structure.time_blocks
    if blocks is None:
        return np.zeros(x.shape[1], bool)
    points = fit_standardizer(x, np.ones(x.shape[1], bool), FeatureTransform()).apply(x)
    order = (blocks[indices] - blocks[indices].mean()) / blocks[indices].std()
    return np.asarray(np.abs(order @ points) / len(indices) > config.MIN_TIME_CORRELATION)


def fit_local_scales(
    context: TuningContext,
    data: TuningData,
    splits: EnsembleSplits,
    ard: dict[str, ARDResult],
    offset: Floats,
) -> dict[str, list[ARDResult]]:
    """Return the candidate transforms of the kernels that have their own within leaves.

    The primary kernel tries fine scales, fitted to the residuals of `offset`, and coarse ones,
    fitted to the response. Kernels that keep the global scales make up for the few landmarks.
    """
    primary = context.space.primary_kernel
    initial = ard[primary]
    if initial.scales is None:
        return {}
    held_out = np.zeros((data.dataset.n_train, offset.shape[2]))
    for index, split in enumerate(splits.bagging):
        held_out[split.test_indices] = offset[split.test_indices, index]
    targets = data.kernel_targets[: len(held_out)]
    residuals, fitted = data.family.compute_residuals(targets, held_out)
    groups = data.dataset.column_groups

    def build_job(start: ARDResult, leaves: list[Ints]) -> tuple[ARDResult, list[Block], Ints]:
        return start, [Block(leaf, residuals[leaf], fitted[leaf]) for leaf in leaves], groups

    start = replace(initial, scales=np.sqrt(initial.scales), noise=1.0)
    # What the offset missed may lie in the very features that it found irrelevant.
    leaves = _draw_leaves(context, data, [initial.unscaled, initial.transform])
    subset = leaves[:: max(round(sum(map(len, leaves)) / config.LOCAL_ARD_ROWS[0]), 1)]
    coarse_job = start, [Block(leaf, targets[leaf]) for leaf in subset], groups
    run_jobs = context.workers.run_jobs
    fine, coarse = run_jobs(_LOCAL_STAGE, fit_ard, [build_job(start, leaves), coarse_job])
    # The scales decide the leaves, and better leaves give better scales, so large tables iterate.
    for _ in range(round(math.log10(data.dataset.n_train / config.MAX_LEAF_ROWS))):
        if fine.evidence < config.LOCAL_ARD_MIN_EVIDENCE:
            break
        leaves = _draw_leaves(context, data, [fine.transform])
        [fine] = run_jobs(_LOCAL_STAGE, fit_ard, [build_job(fine, leaves)])
    euclidean = _convert_to_euclidean(fine, data.training.x[max(leaves, key=len)])
    names = [name for name in ard if KERNEL_SPECS[name].uses_local_scales]
    candidates = {name: [euclidean] for name in names if ard[name].scales is not None}
    return candidates | {primary: [fine, coarse]}


def _draw_leaves(
    context: TuningContext, data: TuningData, transforms: list[FeatureTransform]
) -> list[Ints]:
    """Draw equally many rows, in whole leaves, from a tree on each of `transforms`."""
    n_train = data.dataset.n_train
    n_rows = float(np.clip(config.LOCAL_ARD_FRACTION * n_train, *config.LOCAL_ARD_ROWS))
    indices = data.distinct_rows[0]
    drawn = []
    for transform in transforms:
        points = TransformedRows(transform, data.training.x[:n_train]).padded_float32[indices]
        _, leaves = build_tree(points, config.LOCAL_ARD_BLOCK_ROWS, context.sampler.draw_seed())
        sizes = list(map(len, leaves))
        drawn += sample_leaves(context.sampler, leaves, sizes, n_rows / len(transforms))
    return [indices[leaf] for leaf in drawn]


def _convert_to_euclidean(ard: ARDResult, x: Floats) -> ARDResult:
    """Rescale a Manhattan process's gamma, by the ratio of the two distances among rows `x`."""
    if not ard.unscaled.quantile:
        return ard
    differences = np.diff(ard.transform.apply(x), axis=0)
    lengths = np.sqrt(np.square(differences).sum(axis=1)).sum()
    # The Matern kernel decays as much as the Manhattan kernel at about twice the distance.
    ratio = 2 * np.abs(differences).sum() / lengths if lengths else 2
    return replace(ard, gamma=ard.gamma * float(ratio))
