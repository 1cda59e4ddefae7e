"""Every status that LAPACK returns is checked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from randommachines._svm.kernel_matrix import KernelMatrix
from randommachines._svm.kernels import Kernel
from randommachines._svm.solvers import blas, central_path, interior_point
from tests.helpers import expect_error
from tests.svm.solvers.helpers import LINEAR, make_problem, run_interior_point

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inverse_and_log_determinant_agree_with_numpy(dtype):
    matrix = np.exp(-cdist(X, X)) + 0.1 * np.eye(60)
    inverse, log_determinant = blas.invert_positive_definite(matrix.astype(dtype))
    assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-5)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix).logabsdet, rel=1e-5)


def test_inverse_uses_the_first_sufficient_jitter():
    # Its eigenvalues are 2.03 and -0.03, so a jitter of 0.01 fails and 0.1 succeeds.
    matrix = np.array([[1, 1.03], [1.03, 1]], np.float32)
    expected = matrix + 0.1 * np.eye(2)
    inverse, log_determinant = blas.invert_positive_definite(matrix)
    assert_allclose(inverse, np.linalg.inv(expected), rtol=1e-4)
    assert log_determinant == pytest.approx(np.linalg.slogdet(expected).logabsdet, rel=1e-4)


def test_singular_kernel_matrix_is_factorized_with_small_jitter():
    matrix = np.exp(-1e-4 * cdist(X, X, "sqeuclidean")).astype(np.float32)
    assert not blas.factorize_cholesky(matrix.copy())
    factor = np.triu(blas.factorize_with_jitter(matrix.copy()))
    assert_allclose(factor.T @ factor, matrix, atol=2e-5)


@pytest.mark.parametrize("matrix", [[[-1, 0], [0, 1]], [[1, np.nan], [np.nan, 1]]])
def test_inverse_raises_if_jitter_does_not_help(matrix):
    with expect_error(r"shape \(2, 2\) is not positive definite", RuntimeError):
        blas.invert_positive_definite(np.array(matrix, np.float32))


def test_inverse_raises_if_potri_fails(monkeypatch):
    monkeypatch.setattr(blas, "_call_lapack", lambda name, _: 2 if name == "potri" else 0)
    with expect_error("potri returned info=2", RuntimeError):
        blas.invert_positive_definite(np.eye(2))


def test_interior_point_leaves_the_problem_unsolved_if_pstrf_fails(monkeypatch):
    dpstrf = lapack.dpstrf
    matrix = KernelMatrix(Kernel("gaussian"), X)
    problem = make_problem(X, 0, regression=True)
    assert run_interior_point(matrix, problem).solved.all()
    monkeypatch.setattr(lapack, "dpstrf", lambda gram: (*dpstrf(gram)[:3], -1))
    assert not run_interior_point(matrix, problem).solved.any()


@pytest.mark.parametrize("name", ["_factorize_system", "_solve_direction"])
def test_central_path_stops_if_lapack_fails(name, monkeypatch):
    # The outer loop runs in Python, so that its helpers can be replaced.
    outer_loop = central_path.follow_central_path.py_func
    monkeypatch.setattr(interior_point, "follow_central_path", outer_loop)
    for key, value in list(vars(central_path).items()):
        if hasattr(value, "py_func"):
            monkeypatch.setattr(central_path, key, value.py_func)
    monkeypatch.setattr(central_path, "_factorize_system", lambda *_: True)
    calls = []
    monkeypatch.setattr(central_path, name, lambda *_: calls.append(name))
    solution = run_interior_point(KernelMatrix(LINEAR, X), make_problem(X, 0, regression=True))
    assert calls == [name]
    assert not solution.solved.any()
