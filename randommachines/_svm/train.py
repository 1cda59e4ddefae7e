"""The only trainer: from a job to problems, and from their solutions to an estimator group."""

import time
from dataclasses import dataclass, replace

import numpy as np

from randommachines._families.links import IdentityLink, Link
from randommachines._families.losses import encode_one_vs_rest
from randommachines._svm.basis import Basis, MonomialBasis, OneVsOneBasis, SupportVectorBasis
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.jobs import TrainingData, TrainingJob
from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import estimate_gamma
from randommachines._svm.one_vs_one import OneVsOneProblems
from randommachines._svm.problems import Problems, Solutions
from randommachines._svm.scaling import build_response_link, compute_moments
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats


@dataclass(frozen=True)
class TrainingResult:
    # For a job with leaves, its intercepts have shape (n_leaves, n_members, n_outputs).
    estimator_group: EstimatorGroup
    # The first member's predictions for the job's `test_indices`. Without those, the decision
    # values of the job's own rows, of shape (n_rows, n_members, n_outputs).
    predictions: Floats
    converged: bool
    seconds: float


def train_svms(data: TrainingData, job: TrainingJob) -> TrainingResult:
    start_time = time.perf_counter()
    x = data.x[job.row_indices]
    transform, link = _build_scalers(data, job, x)
    points = transform.apply(x)
    kernel = job.parameters.kernel
    if job.gamma_pairs is not None:
        first, second = (points[job.samples[0][indices]] for indices in job.gamma_pairs)
        kernel = replace(kernel, gamma=estimate_gamma(kernel, first, second))
    matrix = KernelMatrix(kernel, points)
    pairs = OneVsOneProblems(data, job) if data.n_classes and job.transform is None else None
    problems = pairs.problems if pairs else _build_problems(data, job, link)
    solutions = job.parameters.solver.solve(matrix, problems)

    n_members = len(job.samples)
    if job.transform is None:
        basis, coefficients = _choose_basis(job, matrix, problems, solutions, pairs)
        intercepts = solutions.intercepts[:1]
    else:
        basis = SupportVectorBasis(job.row_indices)
        coefficients = _unstack_variants(solutions.coefficients, n_members)
        intercepts = _unstack_variants(solutions.intercepts, n_members)
        if job.leaf_starts is None:
            intercepts = intercepts[0]
    link = pairs.fit_link(solutions) if pairs else link
    members = np.arange(n_members)
    group = EstimatorGroup(members, kernel, transform, basis, coefficients, intercepts, link)
    if job.test_indices is None:
        predictions = _unstack_variants(solutions.fitted, n_members)
    else:
        predictions = link.predict(group.compute_decisions(data.x, data.x[job.test_indices])[:, 0])
    converged = bool(solutions.solved.all())
    return TrainingResult(group, predictions, converged, time.perf_counter() - start_time)


def _build_scalers(
    data: TrainingData, job: TrainingJob, x: Floats
) -> tuple[FeatureTransform, Link]:
    """Return the feature transform, and the link from a standardized response to its units."""
    if job.transform is not None:
        return job.transform, IdentityLink()
    counts = np.bincount(job.samples[0])
    transform, scales_y = job.parameters.build_scaler(data.scale_mask, *compute_moments(x, counts))
    if scales_y and not data.n_classes:
        return transform, build_response_link(data.y[job.row_indices], counts)
    return transform, IdentityLink()


def _build_problems(data: TrainingData, job: TrainingJob, link: Link) -> Problems:
    """Build regression or one-vs-rest problems. A variant is one output of one member."""
    parameters = job.parameters
    n_rows = len(job.row_indices)
    y = data.y[job.row_indices]
    counts = np.array([np.bincount(sample, minlength=n_rows) for sample in job.samples], float)
    if data.weights is not None:
        counts *= data.weights[job.row_indices]
    if data.n_classes:
        signs = encode_one_vs_rest(y, data.n_classes)
        row_costs = job.class_costs[y.astype(np.intp)]
        # For each output, the rows of the other classes share their mean cost.
        is_rest = signs < 0
        mean_costs = (is_rest @ row_costs) / np.maximum(is_rest.sum(axis=1), 1)
        costs = np.where(is_rest, mean_costs[:, None], row_costs)
        unit_costs = parameters.cost * np.tile(costs, (len(counts), 1))
        targets = sides = np.tile(signs, (len(counts), 1))
    else:
        unit_costs = np.array([parameters.cost], float)
        sides = np.zeros(1)
        targets = link.compute_decisions(y)
    initial = job.initial_coefficients
    return Problems(
        point_indices=np.arange(n_rows),
        block_starts=np.array([0, n_rows]) if job.leaf_starts is None else job.leaf_starts,
        targets=targets if job.offsets is None else targets - job.offsets.reshape(n_rows, -1).T,
        sides=sides,
        counts=counts.repeat(data.n_outputs, axis=0),
        unit_costs=unit_costs,
        tolerances=np.full(len(counts) * data.n_outputs, job.tolerance),
        epsilon=0.0 if data.n_classes else parameters.epsilon,
        huber_delta=parameters.huber_delta,
        initial_coefficients=None if initial is None else initial.reshape(n_rows, -1).T,
        orders=job.samples if parameters.solver.depends_on_row_order else (),
    )


def _unstack_variants(values: Floats, n_members: int) -> Floats:
    """Reshape (n_variants, n_rows) to (n_rows, n_members, n_outputs)."""
    return values.T.reshape(values.shape[1], n_members, -1)


def _choose_basis(
    job: TrainingJob,
    matrix: KernelMatrix,
    problems: Problems,
    solutions: Solutions,
    pairs: OneVsOneProblems | None,
) -> tuple[Basis, Floats]:
    """Return one member's more compact basis, monomials or support vectors, and coefficients."""
    duals = pairs.arrange_coefficients(solutions) if pairs else solutions.coefficients.T
    support = np.flatnonzero(duals.any(axis=1))
    features = matrix.feature_map
    n_blocks = len(problems.block_sizes)
    if features and (n_blocks == 1 or len(features.stems) * n_blocks <= 2 * len(support)):
        forms = []
        for block in range(n_blocks):
            if (0, block) in solutions.weights:
                forms.append(features.convert_weights_to_form(solutions.weights[0, block]))
            else:
                entries = problems.get_block_slice(block)
                indices = problems.point_indices[entries]
                values = solutions.coefficients[0, entries]
                forms.append(features.convert_coefficients_to_form(indices, values))
        return MonomialBasis(features.stems), np.reshape(forms, (n_blocks, -1)).T[:, None]
    row_indices = job.row_indices[support].astype(np.int32)
    if pairs and n_blocks > 1:
        class_starts = np.searchsorted(support, pairs.class_starts)
        return OneVsOneBasis(row_indices, class_starts), duals[support, None]
    return SupportVectorBasis(row_indices), duals[support, None]
