"""The Nystroem features, and the jobs that pass over a batch of rows with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from randommachines._families.losses import Loss
from randommachines._svm.jobs import TrainingData
from randommachines._svm.kernels import Kernel
from randommachines._svm.packing import PackedPoints
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats, Ints, Mask, make_batches
from randommachines._utils.runtime import raise_if_cancelled

# Products are summed over this many rows in single precision, and beyond that in double.
_SUM_CHUNK_ROWS = 2048
# Few enough to stay in the processor's cache.
_CHUNK_ROWS = 512


@dataclass(frozen=True)
class KernelComponent:
    """One kernel in the Nystroem model's sum."""

    name: str
    # Those that tuning chose.
    arguments: dict[str, Any]
    kernel: Kernel
    transform: FeatureTransform
    cost: float
    # Row indices. None for the linear kernel, whose features are the columns themselves.
    landmarks: Ints | None = None


class NystroemFeatures:
    """Each component's kernel values, roughly centered as single precision needs, and then 1."""

    def __init__(self, data: TrainingData, components: Sequence[KernelComponent]) -> None:
        self._x = data.x
        self._components = components
        self._landmarks: list[PackedPoints | None] = []
        self.slices = []
        start = 0
        for component in components:
            packed = None
            size = data.x.shape[1]
            if component.landmarks is not None:
                points = component.transform.apply(data.x[component.landmarks])
                packed = PackedPoints(component.kernel, points)
                size = len(points)
            self._landmarks.append(packed)
            self.slices.append(slice(start, start + size))
            start += size
        self.n_features = start + 1
        self.means = np.zeros(self.n_features, np.float32)
        indices = np.linspace(0, len(data.y) - 1, 64).astype(np.intp)
        self.means[:-1] = self.transform_rows(indices)[:, :-1].mean(axis=0)

    def transform_rows(self, indices: Ints, n_spare_columns: int = 0) -> Floats:
        """Return an array of shape (len(indices), n_features + n_spare_columns)."""
        raise_if_cancelled()
        x = np.asfortranarray(self._x[indices])
        transforms = {id(each.transform): each.transform for each in self._components}
        points = {key: transform.apply(x) for key, transform in transforms.items()}
        features = np.empty((len(indices), self.n_features + n_spare_columns), np.float32)
        features[:, self.n_features - 1] = 1
        for each, packed, span in zip(self._components, self._landmarks, self.slices, strict=True):
            values = points[id(each.transform)]
            if packed:
                values = packed.compute_kernel_values(packed.prepare_queries(values))
            values = values[: len(indices), : span.stop - span.start]
            np.subtract(values, self.means[span], out=features[:, span], casting="same_kind")
        return features

    def compute_gram_matrices(self) -> list[Floats]:
        """Return each component's matrix G, for which w'Gw is its function's squared norm."""
        matrices = []
        for packed, span in zip(self._landmarks, self.slices, strict=True):
            size = span.stop - span.start
            gram = packed.compute_kernel_values(packed.points) if packed else np.eye(size)
            gram = gram[:size, :size].astype(float)
            # Rounding must not leave a negative eigenvalue.
            np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-5) + 1e-9)
            matrices.append(gram)
        return matrices


@dataclass
class RowBatch:
    """The rows of one job. It is sent again for each pass, and a thread finds its `cache`."""

    components: Sequence[KernelComponent]
    indices: Ints
    # In single precision: (n_rows,); (n_rows, 1, n_outputs); (n_rows, n_splits or 1, n_outputs).
    costs: Floats
    targets: Floats
    offset: Floats
    may_cache: bool = False
    cache: list[Floats] | None = None

    def select_rows(self, positions: Ints | slice) -> RowBatch:
        arrays = self.costs[positions], self.targets[positions], self.offset[positions]
        return RowBatch(self.components, self.indices[positions], *arrays)

    def select_split(self, index: int) -> RowBatch:
        return self if self.offset.shape[1] == 1 else replace(self, offset=self.offset[:, [index]])

    def generate_chunks(self, data: TrainingData) -> Iterable[tuple[slice, Floats]]:
        """Return pairs of a few rows' positions and their features."""
        chunks = make_batches(len(self.indices), _CHUNK_ROWS)
        values: Iterable[Floats] | None = self.cache
        if values is None:
            features = NystroemFeatures(data, self.components)
            values = (features.transform_rows(self.indices[chunk]) for chunk in chunks)
            if self.may_cache:
                values = self.cache = list(values)
        return zip(chunks, values, strict=True)


def accumulate_products(data: TrainingData, batch: RowBatch) -> Floats:
    """Return Z'CZ, where Z has the features and then the targets less each split's offset."""
    features = NystroemFeatures(data, batch.components)
    targets = (batch.targets - batch.offset).reshape(len(batch.indices), -1)
    total = np.zeros((features.n_features + targets.shape[1],) * 2)
    for chunk in make_batches(len(targets), _SUM_CHUNK_ROWS):
        values = features.transform_rows(batch.indices[chunk], targets.shape[1])
        values[:, features.n_features :] = targets[chunk]
        if (batch.costs[chunk] != 1).any():
            values *= np.sqrt(batch.costs[chunk])[:, None]
        total += values.T @ values
    return total.astype(np.float32)


def compute_squared_residuals(
    data: TrainingData, batch: RowBatch, loss: Loss, weights: Floats
) -> Floats:
    """Return each row's weighted squared residual, for (n_features, n_outputs) `weights`."""
    weights = weights.astype(np.float32)
    squares = np.empty(len(batch.indices))
    for chunk, features in batch.generate_chunks(data):
        decisions = features @ weights + batch.offset[chunk, 0]
        residuals = loss.compute_negative_gradient(batch.targets[chunk, 0], decisions)
        squares[chunk] = batch.costs[chunk] * np.square(residuals).sum(axis=1)
    return squares


def compute_gradients(
    data: TrainingData, batch: RowBatch, in_train: Mask, losses: Sequence[Loss], weights: Floats
) -> tuple[Floats, Floats]:
    """Return the rows' fitted values, and the negative gradient of each split's training loss.

    `weights` is (n_features, n_losses, n_splits, n_outputs), and `in_train` (n_rows, n_splits).
    """
    flat = weights.reshape(len(weights), -1).astype(np.float32)
    fitted = np.empty((len(batch.indices), *weights.shape[1:]), np.float32)
    gradient = np.zeros(flat.shape)
    for chunk, features in batch.generate_chunks(data):
        fitted[chunk] = (features @ flat).reshape(-1, *weights.shape[1:])
        by_row = np.empty_like(fitted[chunk])
        for index, loss in enumerate(losses):
            decisions = fitted[chunk, index] + batch.offset[chunk]
            by_row[:, index] = loss.compute_negative_gradient(batch.targets[chunk], decisions)
        by_row *= (batch.costs[chunk, None] * in_train[chunk])[:, None, :, None]
        gradient += features.T @ by_row.reshape(len(by_row), -1)
    return fitted, gradient.reshape(weights.shape)
