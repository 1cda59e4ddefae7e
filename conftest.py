import os
from functools import cache
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import randommachines as rm
from benchmarks.data import load_dataset
from randommachines.parity import bridge

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        nargs="?",
        const="",
        metavar="TEXT",
        help="fail any test that would skip, or only those whose reason contains TEXT",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    text = item.config.getoption("--no-skips")
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and text is not None and text in str(report.longrepr[-1]):
        report.outcome = "failed"
        report.longrepr = f"--no-skips: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _isolate_test(request, monkeypatch):
    """Reset the global seed after each test, and run each doctest in a temporary directory."""
    # Child processes must import this checkout, even if another version is installed.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    yield
    rm.set_seed(None)


@pytest.fixture(scope="session")
def public_data():
    """Return `load_dataset`, or skip: the datasets cannot be distributed with the package."""
    directory = os.environ.get("RANDOMMACHINES_DATA", "")
    if not (Path(directory) / "levels.json").is_file():
        pytest.skip("RANDOMMACHINES_DATA does not name a directory with the public datasets")
    return load_dataset


@cache
def _find_skip_reason(r_package):
    """Return why `r_package` cannot be loaded, or None. CI fails on the fragment "needs R"."""
    try:
        bridge.require_package(r_package)
    except rm.RandomMachinesError:
        if r_package == "randomMachines" and _find_skip_reason("base") is None:
            return "the R package randomMachines is not installed"
        return f"live parity needs R, rpy2 and the R package {r_package}"
    return None


@pytest.fixture
def need_r():
    """Return a function that skips the test unless R can load the given package."""

    def require_r_package(r_package):
        if reason := _find_skip_reason(r_package):
            pytest.skip(reason)

    return require_r_package
