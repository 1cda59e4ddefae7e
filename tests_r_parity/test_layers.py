import pytest

from tests_r_parity.cases import LAYERS, load_recorded_results

XFAIL_NOT_CONVERGED = pytest.mark.xfail(
    reason="kernlab's shrinking corrupts the problem, which runs 10 million iterations unconverged",
    raises=AssertionError,
    strict=True,
)
MARKS = {"cauchy-classes-mixed-compat": XFAIL_NOT_CONVERGED}

parametrize_cases = pytest.mark.parametrize(
    ("layer", "case"),
    [
        pytest.param(layer, case, id=f"{layer}-{case.id}", marks=MARKS.get(case.id, ()))
        for layer, (cases, _) in LAYERS.items()
        for case in cases
    ],
)


@parametrize_cases
def test_case_matches_recorded_result(layer, case):
    case.assert_matches(load_recorded_results(layer)[case.id])


@parametrize_cases
def test_case_matches_live_r(layer, case, need_r):
    need_r(LAYERS[layer][1])
    case.assert_matches(case.run_in_r())
