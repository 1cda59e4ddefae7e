"""The search for one kernel's hyperparameters, by cross-validation."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from randommachines._families.links import Link
from randommachines._svm.jobs import SVMParameters, TrainingData, TrainingJob
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._svm.problems import FOLD_TOLERANCE, MAX_HUBER_DELTA
from randommachines._svm.train import train_svms
from randommachines._svm.transforms import FeatureTransform
from randommachines._tuning import config
from randommachines._tuning.ard import ARDResult
from randommachines._tuning.context import SearchSpace
from randommachines._tuning.coordinate_search import Axis, CoordinateSearch, Position
from randommachines._tuning.splits import SearchFolds
from randommachines._utils.arrays import Floats, subsample_indices
from randommachines.errors import ConvergenceError


@dataclass(frozen=True)
class SearchJob:
    name: str
    ard: ARDResult
    space: SearchSpace
    folds: SearchFolds


@dataclass(frozen=True)
class Trial:
    arguments: dict[str, Any]
    parameters: SVMParameters
    ard: ARDResult
    # What multiplies the Nystroem model. The SVMs fit the rest.
    offset_scale: float
    # (n_rows, n_folds, n_outputs).
    coefficients: Floats
    link: Link
    # For the test rows of all folds, concatenated.
    predictions: Floats
    loss: float


def search_parameters(data: TrainingData, job: SearchJob) -> Trial:
    """Sweep the grid's directions until none improves, or the candidates are spent."""
    grid = _build_grid(job, data)
    indices = job.folds.indices
    weights = None if data.weights is None else data.weights[indices]
    # The features are transformed once for all candidates.
    points = job.ard.transform.apply(data.x[indices])
    data = replace(data, x=points, y=data.y[indices], weights=weights)
    min_gain = config.MIN_GAIN * min(config.MIN_GAIN_ROWS / len(job.folds.scorer.y), 1)
    evaluate = partial(_evaluate_candidate, data, job, grid)
    search = CoordinateSearch[Trial](grid, evaluate, min_gain, fallback={"cost": -1})
    width = KERNEL_SPECS[job.name].width_parameter
    directions: list[Position] = []
    for name in grid:
        directions.append({name: 1})
        if name == width and "cost" in grid:  # a wider kernel needs a higher cost
            directions.append({name: -1, "cost": 1})
    while True:
        start = search.position
        for direction in directions:
            search.search_line(direction)
            is_useless = search.best.loss > job.folds.max_useful_loss
            if is_useless and len(search.visited) >= config.MIN_LOCAL_CANDIDATES:
                return search.best
        if search.position == start or len(search.visited) >= config.MAX_CANDIDATES:
            return search.best


def _evaluate_candidate(
    data: TrainingData,
    job: SearchJob,
    grid: dict[str, Axis],
    arguments: dict[str, Any],
    best: Trial | None,
) -> Trial | None:
    """Cross-validate `arguments`, warm-started from `best`. Return None at the work limit."""
    folds = job.folds
    huber_delta = arguments.pop("huber_delta", MAX_HUBER_DELTA if data.n_classes else 0.0)
    offset_scale = arguments.pop("offset_scale", 1.0)
    offset = folds.offset.sum_terms(offset_scale)
    parameters = replace(job.space.build_parameters(job.name, arguments), huber_delta=huber_delta)
    # A first candidate with no lower cost to fall back on has to be solved, whatever it takes.
    is_last_resort = best is None and (
        "cost" not in grid or arguments["cost"] == grid["cost"][0][0]
    )
    n_entries = (int(np.diff(folds.leaf_starts).max()) + config.WORK_PADDING_ROWS) ** 2
    limited = parameters.solver.limit_work(config.MAX_WORK_PER_ENTRY * n_entries)
    candidate = TrainingJob(
        parameters=parameters if is_last_resort else replace(parameters, solver=limited),
        row_indices=np.arange(len(folds.indices)),
        samples=[split.train_indices for split in folds.splits],
        class_costs=folds.class_costs,
        transform=FeatureTransform(),
        tolerance=FOLD_TOLERANCE,
        leaf_starts=folds.leaf_starts,
        offsets=offset,
        initial_coefficients=best.coefficients if best else None,
    )
    try:
        result = train_svms(data, candidate)
    except ConvergenceError:
        if is_last_resort:
            raise
        return None
    decisions = folds.gather_held_out(result.predictions)
    if offset is not None:
        decisions += folds.gather_held_out(offset)
    link = folds.scorer.fit_link(decisions)
    predictions = link.predict(decisions)
    loss = folds.scorer.compute_loss(predictions)
    coefficients = result.estimator_group.coefficients
    return Trial(
        arguments, parameters, job.ard, offset_scale, coefficients, link, predictions, loss
    )


def initialize_arguments(
    name: str, ard: ARDResult, x: Floats, *, squared_loss: bool
) -> dict[str, float]:
    """Translate the Gaussian process's width and noise into a kernel's arguments."""
    mean_squared_distance = 2 * float(ard.transform.apply(x).var(axis=0).sum()) or 1.0
    cost = 1 / (2 * ard.noise) if squared_loss else 1 / math.sqrt(ard.noise)
    cost = float(np.clip(cost, *config.INITIAL_COST_BOUNDS))
    arguments = KERNEL_SPECS[name].initialize_arguments(ard.gamma, cost, mean_squared_distance)
    return {key: _round_significant(value) for key, value in arguments.items()}


def _round_significant(value: float) -> float:
    """Round to three digits, so that the values that users read are those that were used."""
    return value if isinstance(value, int) else float(f"{value:.3g}")


def _build_grid(job: SearchJob, data: TrainingData) -> dict[str, Axis]:
    settings = job.space.settings
    spec = KERNEL_SPECS[job.name]
    # A cost that the caller gave for regression is that of R's loss, which is all that libsvm has.
    is_huber = not data.n_classes and "cost" in settings.unset and settings.solver == "auto"
    # From the whole table, as the searched leaves may have no variance at all.
    x = data.x[subsample_indices(len(data.x), config.DISTANCE_ROWS)]
    initial = initialize_arguments(
        job.name, job.ard, x, squared_loss=is_huber or data.n_classes > 0
    )
    grid: dict[str, Axis] = {}
    for name, value in initial.items():
        exponents = config.COST_EXPONENTS if name == "cost" else spec.width_exponents
        geometric = [_round_significant(value * config.GRID_STEP**each) for each in exponents]
        values = spec.grid.get(name, geometric)
        grid[name] = values, values.index(value)
    if not data.n_classes:
        epsilons, start = config.EPSILON_AXIS
        grid["epsilon"] = epsilons, start - (job.ard.noise < config.LOW_NOISE) + (not is_huber)
    grid = {name: axis for name, axis in grid.items() if name in settings.unset}
    if is_huber:
        grid["huber_delta"] = config.HUBER_DELTA_AXIS
    if job.folds.offset.nystroem is not None:
        return {"offset_scale": config.OFFSET_SCALE_AXIS, **grid}
    return grid
