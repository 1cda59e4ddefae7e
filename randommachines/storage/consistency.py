"""Consistency checks of a loaded model, whose checksums may have been recomputed after an edit.

They matter most for partition leaves, whose indices the compiled loops read without a bounds check.
"""

import numpy as np

from randommachines._ensemble.ensemble import Ensemble
from randommachines._model.fit_result import FitResult
from randommachines._random_effects.model import RandomEffects
from randommachines._random_effects.terms import Features
from randommachines._svm.basis import LeafBasis
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import ModelFileError


def check_consistency(fit_result: FitResult) -> None:
    """Raise an error that names the file's key for the first inconsistent array, if any."""
    ensemble = fit_result.ensemble
    rows = fit_result.rows
    n_rows = len(ensemble.x)
    _check_indices("training_rows", fit_result.train_indices, n_rows)
    _check_indices("complete_rows", rows.positions, min(len(rows.index), 2**31))
    _check_length("complete_rows", rows.positions, n_rows)
    _check_length("units", fit_result.group_ids, n_rows)
    _check_length("weights", fit_result.weights, n_rows)
    term_sizes = [len(term.level_codes) for term in fit_result.model_spec.design.random_terms]
    _check_ensemble("ensemble", ensemble, term_sizes)
    if ensemble.validation_ensemble:
        _check_ensemble("stand_ins", ensemble.validation_ensemble, term_sizes)
    median_row = np.median(ensemble.x[:101], axis=0, keepdims=True)  # an outlier could overflow
    predicted = fit_result.predictor.predict(Features(median_row)).ravel()
    if not np.isfinite(predicted).all():
        raise ModelFileError(f"it predicts {predicted} for the median row; expected finite values")


def _check_length(key: str, array: Floats | Ints | None, expected: int) -> None:
    if array is not None and len(array) != expected:
        raise ModelFileError(f"`{key}` has length {len(array)}; expected {expected}")


def _check_indices(key: str, indices: Ints, stop: int, start: int = 0) -> None:
    if indices.dtype.kind != "i":
        raise ModelFileError(f"`{key}` has dtype {indices.dtype}; expected signed integers")
    if len(invalid := indices[(indices < start) | (indices >= stop)]):
        raise ModelFileError(f"`{key}` has the value {invalid[0]}; expected {start} to {stop - 1}")


def _check_ensemble(key: str, ensemble: Ensemble, term_sizes: list[int]) -> None:
    n_rows = len(ensemble.x)
    _check_effects(f"{key}.random_effects", ensemble.random_effects, term_sizes, n_rows)
    if duplicates := ensemble.duplicate_effects:
        _check_effects(f"{key}.duplicate_effects", duplicates.model, [len(duplicates.keys)], n_rows)
        _check_indices(f"{key}.duplicate_effects.indices", duplicates.indices, n_rows)
    for index, member in enumerate(ensemble.members):
        member_key = f"{key}.members[{index}]"
        if not len(member.train_indices):
            raise ModelFileError(f"`{member_key}.rows` has length 0; expected at least 1")
        _check_indices(f"{member_key}.rows", member.train_indices, n_rows)
        if member.test_indices is not None:
            _check_indices(f"{member_key}.test_indices", member.test_indices, n_rows)
    if ensemble.level_effects:
        _check_length(f"{key}.levels.folds", ensemble.level_effects.folds, n_rows)
    if ensemble.cross_fit:
        _check_length(f"{key}.cross_fit.folds", ensemble.cross_fit.fold_ids, n_rows)
    for group in ensemble.estimator_groups + ensemble.nystroem:
        if isinstance(group.basis, LeafBasis):
            _check_leaves(group.basis, group.coefficients, n_rows)


def _check_effects(key: str, effects: RandomEffects | None, sizes: list[int], n_rows: int) -> None:
    actual = effects.term_sizes.tolist() if effects else []
    if actual != sizes:
        raise ModelFileError(f"`{key}.term_sizes` is {actual}; expected {sizes}")
    if effects:
        _check_length(f"{key}.effects[0]", effects.effects[0], sum(sizes))
        _check_length(f"{key}.fold_ids", effects.fold_ids, n_rows)
        if effects.fold_ids is not None:
            _check_indices(f"{key}.fold_ids", effects.fold_ids, len(effects.effects) - 1)


def _check_leaves(basis: LeafBasis, coefficients: Floats, n_rows: int) -> None:
    n_leaves = len(basis.leaf_starts) - 1
    children = basis.tree.children
    _check_indices("basis.rows", basis.row_indices, n_rows)
    _check_indices("basis.starts", basis.leaf_starts, len(basis.row_indices) + 1)
    if (step := np.diff(basis.leaf_starts).min(initial=0)) < 0:
        raise ModelFileError(f"`basis.starts` has a step of {step}; expected at least 0")
    _check_length("coefficients", coefficients, len(basis.row_indices) + n_leaves)
    _check_indices("tree.children", children, len(children), start=-n_leaves)  # leaves are negative
    # With a cycle, traversal would never reach a leaf.
    is_back_edge = (children >= 0) & (children <= np.arange(len(children))[:, None])
    if is_back_edge.any():
        node, side = np.argwhere(is_back_edge)[0]
        raise ModelFileError(
            f"`tree.children` of node {node} has the value {children[node, side]}; "
            "expected a later node or a leaf"
        )
