"""The basis functions that an estimator group's coefficients multiply."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from randommachines._families.coupling import list_class_pairs
from randommachines._svm import loops
from randommachines._svm.kernels import BLOCK_ENTRIES, TILE_SIZE, Kernel
from randommachines._svm.monomials import FeatureMap, evaluate_monomials, lift_points
from randommachines._svm.packing import PackedPoints, allocate_source, pad_to_float32, round_up
from randommachines._svm.partition_tree import PartitionTree
from randommachines._svm.transforms import TransformedRows
from randommachines._utils.arrays import Floats, Ints, make_batches

# Up to this many, numpy is as fast as the compiled loops, which then need not be loaded.
_MAX_NUMPY_SUPPORT_VECTORS = 100

# Maps (n_rows, n_features) points to (n_rows, n_outputs) decision values, without intercepts.
type Expansion = Callable[[Floats], Floats]
type Basis = SupportVectorBasis | MonomialBasis | LeafBasis


@dataclass(frozen=True)
class SupportVectorBasis:
    """Kernel values against training rows, which are support vectors or landmarks."""

    row_indices: Ints

    @property
    def n_terms(self) -> int:
        """The number of kernel values in one prediction."""
        return len(self.row_indices)

    def build_expansion(self, kernel: Kernel, weights: Floats, train: TransformedRows) -> Expansion:
        """Choose the algorithm from the model alone, so that no prediction depends on its batch."""
        support = train.take_rows(self.row_indices)
        n_support, n_outputs = weights.shape
        features = FeatureMap.from_kernel(kernel, support) if n_support else None
        if features and len(features.stems) * n_outputs < n_support:
            indices = np.arange(n_support)
            forms = [features.convert_coefficients_to_form(indices, each) for each in weights.T]
            weights = np.reshape(forms, (n_outputs, -1)).T
            return MonomialBasis(features.stems).build_expansion(kernel, weights, train)
        if n_outputs > 1 or not _uses_compiled_loops(kernel, support):
            return _batch_expansion(kernel, support, lambda values: values[:, :n_support] @ weights)
        padded = np.zeros(round_up(n_support, TILE_SIZE))
        padded[:n_support] = weights[:, 0]

        def sum_terms(values: Floats) -> Floats:
            sums = np.empty(len(values))
            loops.compute_weighted_sums(values, padded, sums, np.empty(TILE_SIZE))
            return sums[:, None]

        return _batch_expansion(kernel, support, sum_terms)


@dataclass(frozen=True)
class OneVsOneBasis(SupportVectorBasis):
    """Rows sorted by class, each with a coefficient against every other class, as in libsvm."""

    class_starts: Ints

    def build_expansion(self, kernel: Kernel, weights: Floats, train: TransformedRows) -> Expansion:
        spans = [slice(*ends) for ends in pairwise(self.class_starts.tolist())]
        first, second = list_class_pairs(len(spans))

        def sum_terms(values: Floats) -> Floats:
            values = values.astype(np.float64, copy=False)
            by_class = np.array([values[:, span] @ weights[span] for span in spans])
            return (by_class[first, :, second - 1] + by_class[second, :, first]).T

        return _batch_expansion(kernel, train.take_rows(self.row_indices), sum_terms)


@dataclass(frozen=True)
class MonomialBasis:
    """The explicit features of a polynomial: each stem times each coordinate. See `monomials`."""

    stems: Ints
    n_terms = 16  # the cost of one prediction, in kernel values

    def build_expansion(self, kernel: Kernel, weights: Floats, train: TransformedRows) -> Expansion:
        n_outputs = weights.shape[1]
        forms = np.ascontiguousarray(weights.T).reshape(n_outputs * len(self.stems), -1)

        def expand_points(points: Floats) -> Floats:
            z = lift_points(kernel, points)
            if self.stems.shape[1] == 0:
                return (forms @ z).T
            results = []
            for batch in make_batches(len(points), max(BLOCK_ENTRIES // len(forms), 16)):
                by_stem = (forms @ z[:, batch]).reshape(n_outputs, len(self.stems), -1)
                stems = evaluate_monomials(self.stems, z[:, batch])
                results.append(np.einsum("psn,sn->np", by_stem, stems))
            return np.concatenate(results)

        return expand_points


@dataclass(frozen=True)
class LeafBasis:
    """Support vectors for each leaf of a tree. A point uses only those of its own leaf.

    The coefficients are those of the rows, sorted by leaf, and then each leaf's intercept.
    """

    tree: PartitionTree
    row_indices: Ints
    leaf_starts: Ints

    @property
    def n_terms(self) -> int:
        return len(self.row_indices) // (len(self.leaf_starts) - 1)

    def build_expansion(self, kernel: Kernel, weights: Floats, train: TransformedRows) -> Expansion:
        intercepts = weights[len(self.row_indices) :]
        by_output = np.ascontiguousarray(weights[: len(self.row_indices)].T, float)
        leaf_starts = self.leaf_starts.astype(np.int64)
        basis = train.padded_float32, self.row_indices.astype(np.int64), leaf_starts, by_output
        width = round_up(max(int(np.diff(leaf_starts).max()), 1), TILE_SIZE)

        def expand_points(points: Floats) -> Floats:
            queries = pad_to_float32(points, 1)
            leaves = self.tree.find_leaves(queries)
            order = np.argsort(leaves, kind="stable")
            leaves = leaves[order]
            starts = np.flatnonzero(np.diff(leaves, prepend=-1, append=-1))
            sums = intercepts[leaves].astype(float)
            source = allocate_source(kernel, width, queries.shape[1])
            bundle = np.zeros((loops.BUNDLE_SIZE, queries.shape[1]), np.float32)
            values = np.empty(loops.BUNDLE_SIZE * width, np.float32)
            buffers = np.empty(width + 1, np.int64), bundle, values
            leaves = leaves[starts[:-1]]
            loops.add_leaf_expansions(queries[order], starts, leaves, basis, sums, source, buffers)
            decisions = np.empty_like(sums)
            decisions[order] = sums
            return decisions

        return expand_points


def _uses_compiled_loops(kernel: Kernel, support: Floats) -> bool:
    allows_float32 = kernel.is_stationary and not kernel.requires_float64
    return allows_float32 and len(support) > _MAX_NUMPY_SUPPORT_VECTORS


def _batch_expansion(
    kernel: Kernel, support: Floats, sum_terms: Callable[[Floats], Floats]
) -> Expansion:
    """Pass kernel values to `sum_terms` in batches of rows. Their columns may end in padding."""
    batch_size = round_up(max(BLOCK_ENTRIES // max(len(support), 1), 16), loops.BUNDLE_SIZE)
    packed = PackedPoints(kernel, support) if _uses_compiled_loops(kernel, support) else None
    dtype = np.float64 if kernel.requires_float64 else np.float32
    evaluate = packed.compute_kernel_values if packed else kernel.bind_points(support, dtype)

    def expand_points(points: Floats) -> Floats:
        queries = packed.prepare_queries(points) if packed else points
        batches = make_batches(len(queries), batch_size)
        results = [sum_terms(evaluate(queries[batch])) for batch in batches]
        return np.concatenate(results)[: len(points)]

    return expand_points
