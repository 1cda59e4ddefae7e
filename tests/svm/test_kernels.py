import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from randommachines._svm import kernels, loops
from randommachines._svm.kernels import KERNEL_SPECS, Kernel
from randommachines._svm.monomials import FeatureMap
from randommachines._svm.packing import PackedPoints
from randommachines.models import get_fit_result
from tests.helpers import fit_model, make_mixed_table

ARGUMENTS = {
    "gamma_rbf": 0.3, "gamma_lap": 0.7, "degree": 3, "poly_scale": 0.5, "offset": 2,
    "gamma_cau": 4, "d_t": 1.5,
}  # fmt: skip
X = np.random.default_rng(0).normal(size=(30, 4))
DOT = X @ X.T
R = cdist(X, X)
# Each kernel's matrix on `X` under `ARGUMENTS`, from its formula. A new kernel needs an entry.
EXPECTED_MATRICES = {
    "vanilladot": DOT,
    "polydot": (0.5 * DOT + 2) ** 3,
    "rbfdot": np.exp(-0.3 * R**2),
    "laplacedot": np.exp(-0.7 * R),
    "cauchydot": 1 / (1 + R**2 / 4),
    "tdot": 1 / (1 + R**1.5),
    "manhattandot": np.exp(-0.7 * np.abs(X[:, None] - X).sum(axis=2)),
}


@pytest.mark.parametrize("name", KERNEL_SPECS)
def test_numpy_and_compiled_values_match_the_formula(name):
    model = fit_model(make_mixed_table(), kernels=name, B=1, **ARGUMENTS)
    kernel = get_fit_result(model).ensemble.estimator_groups[0].kernel
    expected = EXPECTED_MATRICES[name]
    assert_allclose(kernel.compute_matrix(X, X), expected, rtol=1e-10)
    assert_allclose(kernel.compute_diagonal(X), expected.diagonal(), rtol=1e-10)
    assert_allclose(kernel.bind_points(X)(X), expected, atol=1e-6)
    packed = PackedPoints(kernel, X)
    compiled = packed.compute_kernel_values(packed.prepare_queries(X))
    assert_allclose(compiled[:30, :30], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["compute_kernel_rows", "solve_blocks", "add_leaf_expansions"])
def test_cache_of_compiled_loop_depends_on_the_formulas(name):
    _, source_hashes = getattr(loops, name).dispatcher._cache._cache._cache_file._source_stamp
    assert kernels.apply_formula_to_tile.source_hash in source_hashes


def test_compiled_values_are_accurate_with_large_offsets_and_outliers():
    x = np.random.default_rng(0).normal(size=(200, 5))
    packed = PackedPoints(Kernel("laplace"), x + 1e9)
    queries = packed.prepare_queries(np.vstack([x + 1e9, np.full(5, 1e200)]))
    values = packed.compute_kernel_values(queries)
    assert_allclose(values[:200, :200], np.exp(-cdist(x, x)), atol=1e-6)
    assert not values[200].any()


@given(st.integers(1, 4), st.sampled_from([0.0, 1.5]), st.integers(0, 99))
def test_explicit_features_reproduce_the_polynomial(degree, offset, seed):
    rng = np.random.default_rng(seed)
    x = np.hstack([rng.normal(size=(90, 2)), np.eye(3)[rng.integers(3, size=90)]])
    feature_map = FeatureMap.from_kernel(Kernel("polynomial", 0.7, degree, offset), x)
    features = feature_map.compute_features(np.arange(90))
    assert_allclose(features.T @ features, (0.7 * x @ x.T + offset) ** degree, atol=1e-9)
    assert features.any(axis=1).all()
