"""The tuned SVM ensemble. A few members at a time share a kernel matrix, or a tree of leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from randommachines._ensemble.ensemble import Ensemble, Member
from randommachines._ensemble.prediction import Predictor
from randommachines._families.links import IdentityLink, Link
from randommachines._svm.basis import LeafBasis, SupportVectorBasis
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.jobs import TrainingData, TrainingJob
from randommachines._svm.partition_tree import PartitionTree, build_tree
from randommachines._svm.problems import FOLD_TOLERANCE, TOLERANCE
from randommachines._svm.train import train_svms
from randommachines._svm.transforms import TransformedRows
from randommachines._tuning import config
from randommachines._tuning.context import Component, TuningContext
from randommachines._tuning.offset import Offset
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.search import Trial
from randommachines._tuning.splits import EnsembleSplits
from randommachines._utils.arrays import Floats, Ints, Mask, make_batches

_MAX_JOB_COEFFICIENTS = 100_000
# Estimator groups of one kernel are merged, which predicts faster, up to this size.
_MAX_MERGED_COEFFICIENTS = 1 << 22


@dataclass(frozen=True)
class _MemberBatch:
    """Members that share a kernel matrix in each leaf."""

    member_indices: Ints
    trial: Trial
    link: Link
    # The row indices of each leaf. A small table is a single leaf, and has no tree.
    leaves: Sequence[Ints]
    tree: PartitionTree | None = None
    initial_coefficients: Floats | None = None


@dataclass
class SVMEnsemble(Component):
    """A model for each member, with its kernel's trial, on the split at its `split_indices`."""

    context: TuningContext
    trials: dict[str, Trial]
    members: list[Member]
    split_indices: Ints

    def fit(self, data: TuningData, splits: EnsembleSplits, offset: Offset) -> Self:
        batches = list(self._batch_members(data, splits, has_offset=bool(offset)))
        by_batch = [list(self._build_jobs(data, splits, batch, offset)) for batch in batches]
        jobs = [job for batch_jobs in by_batch for job in batch_jobs]
        # The polynomial is the likeliest to be slow, and slow jobs should start first.
        factors = [2.0 if job.parameters.kernel.has_explicit_features else 1.0 for job in jobs]
        costs = [
            len(j.row_indices) * len(j.samples) * f for j, f in zip(jobs, factors, strict=True)
        ]
        run_jobs = self.context.workers.run_jobs
        results = iter(
            run_jobs("Training members", _train_pruned, [(j,) for j in jobs], costs=costs)
        )
        self.estimator_groups: list[EstimatorGroup] = []
        for batch, batch_jobs in zip(batches, by_batch, strict=True):
            group = _join_leaves(batch, [next(results) for _ in batch_jobs])
            merged = (
                _merge_groups(self.estimator_groups[-1], group) if self.estimator_groups else None
            )
            if merged:
                self.estimator_groups.pop()
            self.estimator_groups.append(merged or group)
        return self

    def predict(self, data: TuningData, indices: Ints) -> Floats:
        x = data.training.x
        groups = self.estimator_groups
        ensemble = Ensemble(x, data.task, [], self.members, groups, link=IdentityLink())
        predictor = Predictor(ensemble, self.context.space.settings.n_jobs)
        return predictor.compute_member_decisions(x[indices])

    def _batch_members(
        self, data: TuningData, splits: EnsembleSplits, *, has_offset: bool
    ) -> Iterator[_MemberBatch]:
        n_train = data.dataset.n_train
        x = data.training.x[:n_train]
        transforms = [trial.ard.transform for trial in self.trials.values()]
        points = {id(transform): TransformedRows(transform, x) for transform in transforms}
        is_subsampled = splits.is_single_leaf and splits.sample_size < n_train
        size = 1 if is_subsampled else config.N_FOLDS + 1
        for name, trial in self.trials.items():
            members = np.flatnonzero([member.kernel == name for member in self.members])
            targets = data.targets[:n_train]
            link = data.family.build_member_link(trial.link, targets, has_offset=has_offset)
            for batch in np.array_split(members, -(-len(members) // size)) if len(members) else []:
                if is_subsampled:
                    yield _MemberBatch(batch, trial, link, [self.members[batch[0]].train_indices])
                elif splits.is_single_leaf:
                    start = trial.coefficients[:n_train].mean(axis=1, keepdims=True)
                    start = start.repeat(len(batch), axis=1)
                    yield _MemberBatch(batch, trial, link, [data.train_indices], None, start)
                else:
                    seed = self.context.sampler.draw_seed()
                    padded = points[id(trial.ard.transform)].padded_float32
                    tree, leaves = build_tree(padded, splits.leaf_size, seed)
                    yield _MemberBatch(batch, trial, link, leaves, tree)

    def _build_jobs(
        self, data: TuningData, splits: EnsembleSplits, batch: _MemberBatch, offset: Offset
    ) -> Iterator[TrainingJob]:
        in_train = np.zeros((len(batch.member_indices), data.dataset.n_train), bool)
        for mask, index in zip(in_train, batch.member_indices, strict=True):
            mask[self.members[index].train_indices] = True
        split_indices = self.split_indices[batch.member_indices]
        leaf_size = max(map(len, batch.leaves)) * len(in_train) * data.training.n_outputs
        for span in make_batches(len(batch.leaves), _MAX_JOB_COEFFICIENTS // leaf_size):
            leaves = batch.leaves[span]
            indices = np.concatenate(leaves, dtype=np.int32)
            yield TrainingJob(
                parameters=batch.trial.parameters,
                row_indices=indices,
                samples=[np.flatnonzero(mask[indices]).astype(np.int32) for mask in in_train],
                class_costs=splits.class_costs,
                transform=batch.trial.ard.transform,
                # The errors of many small SVMs average out.
                tolerance=FOLD_TOLERANCE if batch.tree else TOLERANCE,
                leaf_starts=np.cumsum([0, *map(len, leaves)]),
                offsets=offset.take(indices, split_indices).sum_terms(batch.trial.offset_scale),
                initial_coefficients=batch.initial_coefficients,
            )


def _train_pruned(data: TrainingData, job: TrainingJob) -> tuple[EstimatorGroup, Ints]:
    """Return the job's SVMs with only their support vectors, and the count of those by leaf."""
    group = train_svms(data, job).estimator_group
    assert job.leaf_starts is not None
    is_support: Mask = np.asarray(group.coefficients.any(axis=(1, 2)))
    basis = SupportVectorBasis(job.row_indices[is_support].astype(np.int32))
    counts = np.add.reduceat(is_support.astype(np.intp), job.leaf_starts[:-1])
    return replace(group, basis=basis, coefficients=group.coefficients[is_support]), counts


def _join_leaves(batch: _MemberBatch, results: list[tuple[EstimatorGroup, Ints]]) -> EstimatorGroup:
    parts, counts = zip(*results, strict=True)
    group: EstimatorGroup = replace(parts[0], member_indices=batch.member_indices, link=batch.link)
    # A worker process returns a copy, and prediction shares a transform by its identity.
    group = replace(group, transform=batch.trial.ard.transform)
    if batch.tree is None:
        return replace(group, intercepts=group.intercepts[0])
    indices = np.concatenate([part.basis.row_indices for part in parts])
    terms = [part.coefficients for part in parts] + [part.intercepts for part in parts]
    return replace(
        group,
        basis=LeafBasis(batch.tree, indices, np.append(0, np.cumsum(np.concatenate(counts)))),
        coefficients=np.concatenate(terms, dtype=np.float32),
        intercepts=np.zeros(group.intercepts.shape[1:]),
    )


def _merge_groups(first: EstimatorGroup, second: EstimatorGroup) -> EstimatorGroup | None:
    """Return one group with the members of both, or None if they cannot share a basis."""
    if first.link is not second.link or not isinstance(first.basis, SupportVectorBasis):
        return None
    assert isinstance(second.basis, SupportVectorBasis)
    indices = np.union1d(first.basis.row_indices, second.basis.row_indices)
    intercepts = np.concatenate([first.intercepts, second.intercepts])
    if len(indices) * intercepts.size > _MAX_MERGED_COEFFICIENTS:
        return None
    n_first = len(first.member_indices)
    coefficients = np.zeros((len(indices), *intercepts.shape))
    coefficients[indices.searchsorted(first.basis.row_indices), :n_first] = first.coefficients
    coefficients[indices.searchsorted(second.basis.row_indices), n_first:] = second.coefficients
    return replace(
        first,
        member_indices=np.concatenate([first.member_indices, second.member_indices]),
        basis=SupportVectorBasis(indices),
        coefficients=coefficients,
        intercepts=intercepts,
    )
