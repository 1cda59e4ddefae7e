"""Kernel formulas, in numpy and for the compiled loops, and the registry of kernel names.

A new name needs an entry in `KERNEL_SPECS`. A new formula also needs an entry in `_METRICS`, its
code, and a branch in both `Kernel.apply_formula` and `apply_formula_to_tile`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy.typing import DTypeLike
lazy import scipy

from randommachines._utils.arrays import Floats
from randommachines._utils.compiling import compile_inline

# Entries in one batch of a kernel matrix: enough to amortize a numpy call, few enough for cache.
BLOCK_ENTRIES = 1 << 17
# The compiled loops evaluate a formula for this many points at a time.
TILE_SIZE = 64

DOT_PRODUCT, SQUARED_EUCLIDEAN, CITYBLOCK = range(3)
# What each formula is a function of, with r the Euclidean distance. Saved files hold the keys.
_METRICS = {
    "polynomial": DOT_PRODUCT,  # (gamma x.y + offset) ^ degree
    "gaussian": SQUARED_EUCLIDEAN,  # exp(-gamma r^2)
    "laplace": SQUARED_EUCLIDEAN,  # exp(-gamma r)
    "rational": SQUARED_EUCLIDEAN,  # 1 / (1 + gamma r^degree)
    "manhattan": CITYBLOCK,  # exp(-gamma sum |x - y|)
}
# The same formulas, in the same order, as codes for the compiled loops.
_POLYNOMIAL, _GAUSSIAN, _LAPLACE, _RATIONAL, _MANHATTAN = range(len(_METRICS))


@dataclass(frozen=True)
class Kernel:
    """A formula, named by a key of `_METRICS`, and its parameters."""

    kind: str
    gamma: float = 1.0
    degree: float = 1
    offset: float = 0.0
    # Whether predictions need float64 kernel values, to match those of a model from R.
    requires_float64: bool = False

    @property
    def is_stationary(self) -> bool:
        return _METRICS[self.kind] != DOT_PRODUCT

    @property
    def has_explicit_features(self) -> bool:
        """Whether the kernel is a dot product of monomials."""
        return self.kind == "polynomial" and self.offset >= 0

    def encode_parameters(self) -> Floats:
        """Return the formula's code, gamma, degree, offset and metric, for the compiled loops."""
        code = list(_METRICS).index(self.kind)
        gamma = _clip_to_float32(self.gamma)
        return np.array([code, gamma, self.degree, self.offset, _METRICS[self.kind]], f32)

    def bind_points(self, points: Floats, dtype: DTypeLike = f32) -> Callable[[Floats], Floats]:
        """Return a function from (n_rows, n_features) to (n_rows, len(points)) kernel values."""
        if _METRICS[self.kind] == CITYBLOCK:
            return lambda x: self.apply_formula(
                scipy.spatial.distance.cdist(x, points, "cityblock"), dtype
            )
        # One matrix product gives gamma x.y + offset, or r^2.
        if not self.is_stationary:
            right = _append_columns(self.gamma * points, self.offset).T
            return lambda x: self.apply_formula(_append_columns(x, 1.0) @ right, dtype)
        right = _append_columns(-2 * points, 1.0, _compute_squared_norms(points)).T
        return lambda x: self.apply_formula(
            _append_columns(x, _compute_squared_norms(x), 1.0) @ right, dtype
        )

    def compute_matrix(self, x: Floats, points: Floats) -> Floats:
        """Return float64 kernel values of shape (len(x), len(points))."""
        return self.bind_points(points, float)(x)

    def compute_diagonal(self, points: Floats) -> Floats:
        if self.is_stationary:
            return self.apply_formula(np.zeros(1), float).repeat(len(points))
        return self.apply_formula(self.gamma * np.vecdot(points, points) + self.offset, float)

    def apply_formula(self, inputs: Floats, dtype: DTypeLike) -> Floats:
        """Map gamma x.y + offset, r^2 or sum |x - y| to kernel values.

        `inputs` is float64, because of cancellation. The rest is several times faster in float32.
        """
        if self.kind == "polynomial":
            return inputs if self.degree == 1 else _raise_to_power(inputs, int(self.degree))
        gamma = _clip_to_float32(self.gamma)
        values: Floats = inputs.astype(dtype)
        if self.kind == "rational":
            values.clip(0, 1e37, out=values)
            if self.degree != 2:
                values **= self.degree / 2
            values *= gamma
            values += 1
            return np.reciprocal(values, out=values)
        # exp is slow where it underflows, and so is arithmetic on the subnormal results.
        max_input = (80 / gamma) ** (2 if self.kind == "laplace" else 1)
        values.clip(0, _clip_to_float32(max_input), out=values)
        if self.kind == "laplace":
            np.sqrt(values, out=values)
        values *= -gamma
        return np.exp(values, out=values)


@compile_inline
def apply_formula_to_tile(
    inputs: Floats, out: Floats, code: int, gamma: Any, degree: Any, offset: Any
) -> None:
    """Map `TILE_SIZE` values of x.y, r^2 or sum |x - y| to kernel values, overwriting `inputs`."""
    if code == _POLYNOMIAL:
        for t in range(TILE_SIZE):
            inputs[t] = gamma * inputs[t] + offset
            out[t] = inputs[t]
        for _ in range(int(degree) - 1):
            for t in range(TILE_SIZE):
                out[t] *= inputs[t]
    elif code == _RATIONAL:
        if degree != 2:
            for t in range(TILE_SIZE):
                inputs[t] **= degree * f32(0.5)
        for t in range(TILE_SIZE):
            out[t] = f32(1) / (f32(1) + min(gamma * inputs[t], f32(1e20)))
    else:
        if code == _LAPLACE:
            for t in range(TILE_SIZE):
                inputs[t] = np.sqrt(inputs[t])
        for t in range(TILE_SIZE):
            out[t] = _compute_decay(gamma * inputs[t])


@compile_inline
def _compute_decay(exponent: Any) -> Any:
    """Return exp(-exponent), with no slow subnormal values. libm's exp does not vectorize."""
    power = min(exponent, f32(60)) * f32(-1.4426950409)
    rounded = np.floor(power + f32(0.5))
    x = (power - rounded) * f32(0.6931471806)
    series = f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720))
    series = f32(1) + x * (f32(1) + x * (f32(0.5) + x * (f32(1 / 6) + x * series)))
    power_of_two = i32((i32(rounded) + 127) << 23).view(f32)
    return series * power_of_two if exponent < f32(50) else f32(0)


def _clip_to_float32(value: float) -> float:
    return min(max(value, 1e-37), 1e37)


def _append_columns(points: Floats, *columns: Floats | float) -> Floats:
    n_features = points.shape[1]
    result = np.empty((len(points), n_features + len(columns)), order="F")
    result[:, :n_features] = points
    for index, column in enumerate(columns, n_features):
        result[:, index] = column
    return result


def _compute_squared_norms(points: Floats) -> Floats:
    """Underestimate the norms slightly, so that equal points never get a positive distance."""
    return np.asarray(np.einsum("ij,ij->i", points, points) * (1 - 1e-14))


def _raise_to_power(base: Floats, exponent: int) -> Floats:
    """Multiply repeatedly, which is twenty times faster than `pow`. `exponent` is at least 2."""
    result = base * base
    for _ in range(exponent - 2):
        result *= base
    return result


def estimate_gamma(kernel: Kernel, first: Floats, second: Floats) -> float:
    """Average the inverse 10% and 90% quantiles of paired rows' distances, like kernlab."""
    compute_terms = np.abs if _METRICS[kernel.kind] == CITYBLOCK else np.square
    distances = compute_terms(first - second).sum(axis=1)
    distances = distances[distances > 0]
    return float(np.mean(1 / np.quantile(distances, [0.1, 0.9]))) if len(distances) else 1.0


@dataclass(frozen=True)
class KernelSpec:
    """All that fitting and tuning know about one name in `kernels`."""

    # Its key in `lambda_values`.
    lambda_key: str
    # From the fitting arguments, by name, to the kernel.
    build_kernel: Callable[[Mapping[str, Any]], Kernel]
    # Where the search starts: from the Gaussian process's gamma and cost, and from the mean
    # squared distance between points, to a value of each argument.
    initialize_arguments: Callable[[float, float, float], dict[str, float]]
    width_parameter: str | None = None
    # The search tries powers of a constant step around each initial value, or the values in `grid`.
    width_exponents: range = range(-4, 5)
    grid: Mapping[str, Sequence[float]] = frozendict()
    # What the tuner uses it for. "manhattan" gets quantile-transformed features.
    role: Literal["radial", "polynomial", "linear", "manhattan"] = "radial"
    # Whether, in leaves, it takes the feature scales that were fitted to the residuals.
    uses_local_scales: bool = False
    # Whether `automatic_tuning` estimates its gamma.
    estimates_gamma: bool = False
    # Jobs start in decreasing order of this.
    relative_time: float = 1.0


KERNEL_SPECS = {
    "rbfdot": KernelSpec(
        "RBF_Kern",
        lambda arguments: Kernel("gaussian", arguments["gamma_rbf"]),
        lambda gamma, cost, _: {"cost": cost, "gamma_rbf": gamma**2 / 3},
        width_parameter="gamma_rbf",
        uses_local_scales=True,
        estimates_gamma=True,
    ),
    "polydot": KernelSpec(
        "POL_Kern",
        lambda arguments: Kernel(
            "polynomial", arguments["poly_scale"], arguments["degree"], arguments["offset"]
        ),
        lambda _, __, spread: {"cost": 0.5, "poly_scale": 1 / spread, "degree": 2, "offset": 1.0},
        width_parameter="poly_scale",
        width_exponents=range(-3, 2),
        grid={"degree": [2, 3], "offset": [1.0]},
        role="polynomial",
        relative_time=2.0,
    ),
    "laplacedot": KernelSpec(
        "LAP_Kern",
        lambda arguments: Kernel("laplace", arguments["gamma_lap"]),
        lambda gamma, cost, _: {"cost": cost, "gamma_lap": gamma / 3},
        width_parameter="gamma_lap",
        estimates_gamma=True,
    ),
    "vanilladot": KernelSpec(
        "LIN_Kern",
        lambda _: Kernel("polynomial"),
        lambda _, __, spread: {"cost": 1 / spread},
        role="linear",
        relative_time=0.5,
    ),
    "cauchydot": KernelSpec(
        "CAU_Kern",
        lambda arguments: Kernel("rational", 1 / arguments["gamma_cau"], 2),
        lambda gamma, cost, _: {"cost": cost, "gamma_cau": 3 / gamma**2},
        width_parameter="gamma_cau",
    ),
    "tdot": KernelSpec(
        "T_Kern",
        lambda arguments: Kernel("rational", 1.0, arguments["d_t"]),
        lambda _, cost, __: {"cost": cost, "d_t": 1.0},
        grid={"d_t": [0.5, 1.0, 1.5, 2.0]},
    ),
    "manhattandot": KernelSpec(
        "MAN_Kern",
        lambda arguments: Kernel("manhattan", arguments["gamma_lap"]),
        lambda gamma, cost, _: {"cost": cost, "gamma_lap": gamma},
        width_parameter="gamma_lap",
        role="manhattan",
        estimates_gamma=True,
    ),
}
