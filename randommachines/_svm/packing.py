"""The memory layout of points for the compiled loops."""

import numpy as np

from randommachines._svm import loops
from randommachines._svm.kernels import TILE_SIZE, Kernel
from randommachines._svm.loops import BUNDLE_SIZE
from randommachines._utils.arrays import Floats

# Squared differences of coordinates up to this are finite in float32.
_MAX_COORDINATE = 1e17


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pad_to_float32(points: Floats, row_multiple: int = BUNDLE_SIZE) -> Floats:
    """Pad the rows to a multiple of `row_multiple`, and the features to one of `BUNDLE_SIZE`."""
    n_rows, n_features = points.shape
    shape = round_up(n_rows, row_multiple), round_up(n_features, BUNDLE_SIZE)
    padded = np.zeros(shape, np.float32)
    points.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=padded[:n_rows, :n_features])
    return padded


def choose_center(kernel: Kernel, points: Floats) -> Floats | float:
    """Return a point to subtract, as float32 would lose a small spread around a large value."""
    if not kernel.is_stationary or not len(points):
        return 0.0
    first_points = np.sort(points[:3], axis=0)
    return np.asarray(first_points[len(first_points) // 2])


def allocate_source(kernel: Kernel, n_rows: int, n_features: int) -> loops.Source:
    """Allocate the buffers into which the compiled loops pack up to `n_rows` points."""
    width = round_up(n_rows, TILE_SIZE)
    points = np.empty((width, n_features), np.float32)
    tiles = np.empty((width // TILE_SIZE, TILE_SIZE * n_features), np.float32)
    return points, tiles, kernel.encode_parameters(), np.empty(BUNDLE_SIZE * TILE_SIZE, np.float32)


class PackedPoints:
    """The points that index the columns of a kernel matrix."""

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self._center = choose_center(kernel, points)
        self._parameters = kernel.encode_parameters()
        self.points = pad_to_float32(points - self._center, TILE_SIZE)
        n_features = self.points.shape[1]
        by_tile = self.points.reshape(-1, TILE_SIZE, n_features).transpose(0, 2, 1)
        self.tiles = np.ascontiguousarray(by_tile).reshape(len(by_tile), TILE_SIZE * n_features)

    def prepare_queries(self, points: Floats) -> Floats:
        return pad_to_float32(points - self._center)

    def compute_kernel_values(self, queries: Floats) -> Floats:
        """Return values of shape (len(queries), len(self.points)), padding included."""
        values = np.empty(len(queries) * len(self.points), np.float32)
        buffer = np.empty(BUNDLE_SIZE * TILE_SIZE, np.float32)
        loops.compute_kernel_rows(values, queries, self.tiles, self._parameters, buffer)
        return values.reshape(len(queries), len(self.points))
