"""BLAS runs on one thread during a fit, so that a seed determines the model."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from tests.helpers import fit_predict, make_mixed_table, run_python


def get_blas_thread_counts():
    """Ignore R's BLAS, which another test may have loaded and which no fit calls."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    own = [pool for pool in pools if Path(pool["filepath"]).is_relative_to(sys.prefix)]
    return {pool["num_threads"] for pool in own}


def test_fit_in_executor_overrides_and_restores_callers_limit():
    table = make_mixed_table(400)
    counts_during_fit = set()

    def record_thread_counts(predicted, observed):
        counts_during_fit.update(get_blas_thread_counts())
        return abs(predicted - observed).mean()

    expected = fit_predict(table, tune=True)
    original_counts = get_blas_thread_counts()
    if not original_counts:
        pytest.skip("threadpoolctl does not support this BLAS")
    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        executor.submit(fit_predict, table, loss_function=record_thread_counts).result()
        predictions = executor.submit(fit_predict, table, tune=True).result()
        counts_after_fit = get_blas_thread_counts()
    assert counts_during_fit == {1}
    assert_array_equal(predictions, expected)
    assert counts_after_fit == {2}
    assert get_blas_thread_counts() == original_counts


def test_limit_covers_lazily_imported_libraries(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    code = """
        from threadpoolctl import threadpool_info
        from randommachines._utils.runtime import limit_blas_threads
        with limit_blas_threads():
            import libsvm.svm, scipy.linalg
            print([pool["prefix"] for pool in threadpool_info() if pool["num_threads"] != 1])
    """
    assert run_python(code).stdout == "[]\n"
