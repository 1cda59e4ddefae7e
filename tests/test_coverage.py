"""A fast subset of the scenarios in `benchmarks/coverage.py`."""

import pytest

from benchmarks.coverage import Scenario, evaluate_scenario, find_failed_checks

SCENARIOS = [
    Scenario("noise", 60, tune=True),
    Scenario("wide", 60, tune=True),
    Scenario("counts", 400, tune=True, option="weights"),
    Scenario("replicates", 600, tune=False, option="impute"),
    Scenario("stationary series", 500, tune=False),
    Scenario("noise factors", 600, tune=True),
    Scenario("weak classes", 400, tune=True, option="labels"),
    Scenario("upsampled signal", 1000, tune=False),
]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_oob_score_and_coverage_hold_on_test_rows(scenario):
    metrics = evaluate_scenario(scenario, range(min(4000 // scenario.n_rows, 15)))
    assert not find_failed_checks(scenario, metrics), metrics
