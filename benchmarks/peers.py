"""The same ensemble, built from the SVC and SVR of scikit-learn or of scikit-learn-intelex.

Each member has the bootstrap sample and kernel that randommachines drew. It trains on distinct rows
with sample weights, is calibrated on three folds at the same tolerance, and is scored out of bag,
with one member on each core. scikit-learn is fastest on a precomputed kernel matrix that the folds
share; intelex uses its native kernels. Platt scaling and pairwise coupling are compiled, as they
are in randommachines. This module runs in the peer interpreter.
"""

import warnings
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from threadpoolctl import threadpool_limits

from benchmarks.report import measure_median_seconds

type Array = NDArray[Any]

N_CALIBRATION_FOLDS = 3
MAX_NEWTON_ITERATIONS = 100
GRADIENT_TOLERANCE = 1e-5
HESSIAN_RIDGE = 1e-3
MIN_STEP_SIZE = 1e-10
MIN_PAIRWISE_PROBABILITY = 1e-7
NATIVE_KERNEL_OPTIONS = {
    "rbfdot": {"kernel": "rbf", "gamma": 1.0},
    "polydot": {"kernel": "poly", "gamma": 1.0, "degree": 2, "coef0": 0.0},
    "vanilladot": {"kernel": "linear"},
}
KERNEL_FUNCTIONS = {
    "rbfdot": lambda a, b: rbf_kernel(a, b, gamma=1.0),
    "polydot": lambda a, b: np.square(a @ b.T),
    "vanilladot": lambda a, b: a @ b.T,
    "laplacedot": lambda a, b: np.exp(-euclidean_distances(a, b)),
}


class MemberSpec(NamedTuple):
    kernel: str
    # Includes repeated indices.
    train_indices: Array
    test_indices: Array


@dataclass(frozen=True)
class EnsembleSpec:
    """The model matrix and the random draws, which the peer receives outside the timed section."""

    # Shape (n_rows, n_features).
    x: Array
    # Shape (n_rows,): floats for regression, or class codes.
    y: Array
    # Shape (n_features,): True for the columns to standardize.
    scale_mask: Array
    # One SVM for each kernel, scored on the validation rows.
    kernel_trials: list[MemberSpec]
    members: list[MemberSpec]
    tolerance: float
    fold_tolerance: float


@njit(nogil=True, cache=True)
def _evaluate_sigmoid(
    decisions: Array, targets: Array, parameters: Array
) -> tuple[float, Array, Array]:
    """Return the cross-entropy, its gradient and its Hessian at (slope, intercept)."""
    loss = 0.0
    gradient = np.zeros(2)
    hessian = HESSIAN_RIDGE * np.eye(2)
    for row, decision in enumerate(decisions):
        logit = parameters[0] * decision + parameters[1]
        exponential = np.exp(-abs(logit))
        probability = (1.0 if logit >= 0 else exponential) / (1 + exponential)
        variance = probability * (1 - probability)
        loss += max(logit, 0.0) + np.log(1 + exponential) - targets[row] * logit
        gradient[0] += (probability - targets[row]) * decision
        gradient[1] += probability - targets[row]
        hessian[0, 0] += variance * decision * decision
        hessian[0, 1] += variance * decision
        hessian[1, 1] += variance
    hessian[1, 0] = hessian[0, 1]
    return loss, gradient, hessian


@njit(nogil=True, cache=True)
def _fit_sigmoid(decisions: Array, is_positive: Array) -> Array:
    """Return the slope and intercept of Platt scaling, by Newton's method with backtracking."""
    n_positive = is_positive.sum()
    n_negative = len(is_positive) - n_positive
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    parameters = np.array([0.0, np.log((n_positive + 1) / (n_negative + 1))])
    loss, gradient, hessian = _evaluate_sigmoid(decisions, targets, parameters)
    for _ in range(MAX_NEWTON_ITERATIONS):
        if np.abs(gradient).max() < GRADIENT_TOLERANCE:
            break
        direction = -np.linalg.solve(hessian, gradient)
        previous_loss = loss
        step_size = 1.0
        while True:
            candidate = parameters + step_size * direction
            loss, gradient, hessian = _evaluate_sigmoid(decisions, targets, candidate)
            if loss < previous_loss:
                break
            step_size /= 2
            if step_size < MIN_STEP_SIZE:
                return parameters
        parameters = candidate
    return parameters


@njit(nogil=True, cache=True)
def fit_pairwise_sigmoids(decisions: Array, y: Array, n_classes: int) -> Array:
    """Return the slopes and intercepts, with shape (2, n_pairs), for each pair's second class.

    `decisions` has shape (n_rows, n_pairs).
    """
    first_classes, second_classes = np.triu_indices(n_classes, 1)
    parameters = np.empty((2, len(first_classes)))
    for pair, second in enumerate(second_classes):
        rows = np.flatnonzero((y == first_classes[pair]) | (y == second))
        parameters[:, pair] = _fit_sigmoid(decisions[rows, pair], y[rows] == second)
    return parameters


@njit(nogil=True, cache=True)
def couple_probabilities(pairwise: Array, n_classes: int) -> Array:
    """Return shape (n_rows, n_classes), by the second method of Wu, Lin and Weng (2004).

    `pairwise` has shape (n_rows, n_pairs), and holds the probability of each pair's second class.
    """
    first_classes, second_classes = np.triu_indices(n_classes, 1)
    probabilities = np.empty((len(pairwise), n_classes))
    for row in range(len(pairwise)):
        # Adding 1 to every entry makes the matrix nonsingular and does not move the minimum.
        matrix = np.ones((n_classes, n_classes))
        for pair, probability in enumerate(pairwise[row]):
            first, second = first_classes[pair], second_classes[pair]
            matrix[first, first] += probability**2
            matrix[second, second] += (1 - probability) ** 2
            matrix[first, second] = matrix[second, first] = 1 - probability * (1 - probability)
        solution = np.maximum(np.linalg.solve(matrix, np.ones(n_classes)), 0)
        probabilities[row] = solution / solution.sum()
    return probabilities


class PeerMember:
    def __init__(self, library: str, kernel: str, spec: EnsembleSpec) -> None:
        self.kernel = kernel
        self.spec = spec
        self.is_native = library == "sklearnex" and kernel in NATIVE_KERNEL_OPTIONS
        self.svm_module = import_module(f"{library if self.is_native else 'sklearn'}.svm")
        self.is_regression = spec.y.dtype.kind == "f"
        self.n_classes = 0 if self.is_regression else int(spec.y.max()) + 1

    def fit(self, train_indices: Array, test_indices: Array) -> Self:
        """Fit on `train_indices`, and set `loss` to the mean squared error on `test_indices`."""
        x, y, scale_mask = self.spec.x, self.spec.y, self.spec.scale_mask
        rows, inverse, counts = np.unique(train_indices, return_inverse=True, return_counts=True)
        deviations = x[train_indices].std(axis=0, ddof=1)
        self.x_mean = x[train_indices].mean(axis=0) * scale_mask
        self.x_scale = np.where(scale_mask & (deviations > 0), deviations, 1)
        x_scaled = (x[rows] - self.x_mean) / self.x_scale
        inputs = x_scaled if self.is_native else KERNEL_FUNCTIONS[self.kernel](x_scaled, x_scaled)
        if self.is_regression:
            self.slopes = y[train_indices].std(ddof=1)
            self.intercepts = y[train_indices].mean()
            targets = (y[rows] - self.intercepts) / self.slopes
            observed = y[test_indices, None]
        else:
            targets = y[rows]
            sorted_indices = inverse[np.argsort(y[train_indices], kind="stable")]
            self.slopes, self.intercepts = self._fit_calibration(inputs, targets, sorted_indices)
            observed = np.eye(self.n_classes)[y[test_indices]]
        self.svm = self._make_svm(self.spec.tolerance).fit(inputs, targets, counts.astype(float))
        self.support_vectors = x_scaled[self.svm.support_]
        self.loss = float(np.mean((self.predict(x[test_indices]) - observed) ** 2))
        return self

    def _make_svm(self, tolerance: float) -> Any:
        kernel = NATIVE_KERNEL_OPTIONS[self.kernel] if self.is_native else {"kernel": "precomputed"}
        options = kernel | {"cache_size": 400, "tol": tolerance}
        if self.is_regression:
            return self.svm_module.SVR(**options)
        return self.svm_module.SVC(decision_function_shape="ovo", **options)

    def _fit_calibration(self, inputs: Array, y: Array, sorted_indices: Array) -> Array:
        """Fit sigmoids on stratified folds. `sorted_indices` is the sample, ordered by class."""
        n_pairs = self.n_classes * (self.n_classes - 1) // 2
        decisions = np.empty((len(sorted_indices), n_pairs))
        for fold in range(N_CALIBRATION_FOLDS):
            test_mask = np.arange(len(sorted_indices)) % N_CALIBRATION_FOLDS == fold
            rows, counts = np.unique(sorted_indices[~test_mask], return_counts=True)
            fold_inputs = inputs if self.is_native else inputs[:, rows]
            svm = self._make_svm(self.spec.fold_tolerance)
            svm.fit(fold_inputs[rows], y[rows], counts.astype(float))
            test_inputs = fold_inputs[sorted_indices[test_mask]]
            decisions[test_mask] = svm.decision_function(test_inputs).reshape(-1, n_pairs)
        return fit_pairwise_sigmoids(decisions, y[sorted_indices], self.n_classes)

    def _compute_decisions(self, x_scaled: Array) -> Array:
        svm = self.svm
        if self.is_native:
            return svm.predict(x_scaled) if self.is_regression else svm.decision_function(x_scaled)
        kernel_matrix = KERNEL_FUNCTIONS[self.kernel](x_scaled, self.support_vectors)
        if self.n_classes <= 2:
            return kernel_matrix @ svm.dual_coef_[0] + svm.intercept_
        class_ends = np.cumsum(svm.n_support_)[:-1]
        kernel_blocks = np.split(kernel_matrix, class_ends, axis=1)
        coefficient_blocks = np.split(svm.dual_coef_.T, class_ends)
        products = map(np.matmul, kernel_blocks, coefficient_blocks, strict=True)
        by_class = np.stack(list(products), axis=1)
        first, second = np.triu_indices(self.n_classes, 1)
        return by_class[:, first, second - 1] + by_class[:, second, first] + svm.intercept_

    def predict(self, x: Array) -> Array:
        """Return shape (n_rows, n_classes), or (n_rows, 1) for regression."""
        decisions = self._compute_decisions((x - self.x_mean) / self.x_scale).reshape(len(x), -1)
        values = decisions * self.slopes + self.intercepts
        if self.is_regression:
            return values
        if self.n_classes == 2:
            return expit(values * [-1.0, 1.0])
        pairwise = expit(values).clip(MIN_PAIRWISE_PROBABILITY, 1 - MIN_PAIRWISE_PROBABILITY)
        return couple_probabilities(np.ascontiguousarray(pairwise), self.n_classes)


def fit_members(library: str, spec: EnsembleSpec, members: list[MemberSpec]) -> list[PeerMember]:
    return Parallel(-1, prefer="threads")(
        delayed(PeerMember(library, kernel, spec).fit)(train_indices, test_indices)
        for kernel, train_indices, test_indices in members
    )


def fit_ensemble(library: str, spec: EnsembleSpec) -> list[PeerMember]:
    fit_members(library, spec, spec.kernel_trials)
    return fit_members(library, spec, spec.members)


def predict_ensemble(members: list[PeerMember], x: Array) -> Array:
    outputs = Parallel(-1, prefer="threads")(delayed(member.predict)(x) for member in members)
    return np.average(outputs, axis=0, weights=[member.loss**-2 for member in members])


def time_ensemble(library: str, spec: EnsembleSpec) -> tuple[float, float, Array]:
    """Return the seconds to fit, the seconds to predict `spec.x`, and the predictions."""
    warnings.filterwarnings("ignore", "'Threading' parallel backend is not supported")
    import_module(f"{library}.svm")  # loads its BLAS before the thread limit is set
    with threadpool_limits(1, "blas"):
        fit_members(library, spec, spec.kernel_trials[:1])  # compiles the numba functions
        fit_seconds, members = measure_median_seconds(lambda: fit_ensemble(library, spec), 2)
        seconds, predicted = measure_median_seconds(lambda: predict_ensemble(members, spec.x), 1)
    return fit_seconds, seconds, predicted
