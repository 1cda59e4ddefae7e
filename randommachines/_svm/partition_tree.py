"""A randomized k-d tree, which partitions points into leaves of neighbors."""

from dataclasses import dataclass

import numpy as np

from randommachines._utils.arrays import Floats, Ints

# The range of the fraction of a node's rows that go to its left child.
_LEFT_FRACTION_RANGE = (0.3, 0.7)
# A split is chosen from a sample of this many rows.
_SPLIT_SAMPLE_SIZE = 256


@dataclass(frozen=True)
class PartitionTree:
    """One entry per internal node, the root first. A child is a node index, or -1 - leaf index."""

    feature_indices: Ints
    thresholds: Floats
    children: Ints  # (n_nodes, 2)

    def find_leaves(self, points: Floats) -> Ints:
        nodes = np.full(len(points), 0 if len(self.feature_indices) else -1, np.int64)
        active = np.flatnonzero(nodes >= 0)
        while len(active):
            parents = nodes[active]
            is_right = points[active, self.feature_indices[parents]] > self.thresholds[parents]
            children = self.children[parents, is_right.view(np.int8)]
            nodes[active] = children
            active = active[children >= 0]
        return -1 - nodes


def build_tree(points: Floats, max_leaf_rows: int, seed: int) -> tuple[PartitionTree, list[Ints]]:
    """Return a tree and each leaf's row indices. A leaf that cannot be split is subsampled."""
    rng = np.random.default_rng(seed)
    features: list[int] = []
    thresholds: list[float] = []
    children: list[list[int]] = []
    leaves: list[Ints] = []
    # Each pending node's rows, its parent's children, and its index among those.
    stack: list[tuple[Ints, list[int], int]] = [(np.arange(len(points)), [0], 0)]
    while stack:
        indices, siblings, side = stack.pop()
        is_oversized = len(indices) > max_leaf_rows
        split = _draw_split(points, indices, rng) if is_oversized else None
        if split is None:
            siblings[side] = -1 - len(leaves)
            kept = rng.choice(indices, max_leaf_rows, replace=False) if is_oversized else indices
            leaves.append(np.sort(kept))
            continue
        feature, threshold = split
        siblings[side] = len(features)
        features.append(feature)
        thresholds.append(threshold)
        children.append([0, 0])
        is_right = points[indices, feature] > threshold
        stack.append((indices[is_right], children[-1], 1))
        stack.append((indices[~is_right], children[-1], 0))
    child_array = np.array(children, np.intp).reshape(-1, 2)
    return PartitionTree(np.array(features, np.intp), np.array(thresholds), child_array), leaves


def _draw_split(x: Floats, indices: Ints, rng: np.random.Generator) -> tuple[int, float] | None:
    """Draw a feature in proportion to its variance, and a midpoint between two of its values."""
    sample = x[indices[rng.integers(len(indices), size=_SPLIT_SAMPLE_SIZE)]]
    deviations = sample - sample[0]
    variances = np.square(deviations).mean(axis=0) - np.square(deviations.mean(axis=0))
    if not variances.max() > 0:
        return None
    variances = variances.clip(0).astype(float)
    feature = int(rng.choice(len(variances), p=variances / variances.sum()))
    values = np.sort(sample[:, feature])
    candidates = np.flatnonzero(values[1:] > values[:-1])
    target_index = rng.uniform(*_LEFT_FRACTION_RANGE) * len(values)
    index = candidates[np.abs(candidates - target_index).argmin()]
    midpoint = (float(values[index]) + float(values[index + 1])) / 2
    return feature, midpoint if midpoint < values[index + 1] else float(values[index])
