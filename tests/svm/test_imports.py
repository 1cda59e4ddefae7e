"""numba, scipy and libsvm are imported on first use, which may be on any thread."""

from tests.helpers import run_python


def test_first_use_on_concurrent_threads_gives_the_serial_results():
    code = """
        from concurrent.futures import ThreadPoolExecutor

        table = rm.sim_class(150, seed=1)
        calls = [{"kernels": name} for name in ("rbfdot", "polydot", "manhattandot")]
        calls.append({"tune": True})

        def fit_predict(arguments):
            return rm.randomMachines("y ~ .", table, B=2, seed=1, **arguments).predict(table)

        with ThreadPoolExecutor(len(calls)) as executor:
            results = list(executor.map(fit_predict, calls))
        for arguments, result in zip(calls, results):
            assert result.equals(fit_predict(arguments)), arguments
    """
    run_python(code)
