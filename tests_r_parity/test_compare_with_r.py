import numpy as np
import pytest

from randommachines.parity import compare_with_r
from tests_r_parity.synthetic import make_synthetic_table


@pytest.fixture(autouse=True)
def _require_r_package(need_r):
    need_r("randomMachines")


def test_default_regression_reports_no_differences():
    train = make_synthetic_table(1, 80, regression=True, factors=True)
    result = compare_with_r("y ~ .", train, train[:20], seed=1, B=5, n_jobs=1)
    assert (result.table.loc["Largest difference in prediction / sd(y)"][1:] < 5e-3).all()
    assert (result.table.loc["Share of kernels equal to R's"][1:] == 1).all()
    assert (result.table.loc["Fit, seconds"] > 0).all()
    assert str(result).endswith("apply to this call: none.")


def test_unused_levels_and_missing_values_are_removed_before_calling_r():
    train = make_synthetic_table(2, 90, regression=False, factors=True).astype({"f": str})
    train["y"] = train["y"].cat.add_categories("unused")
    train["id"] = [f"row {index}" for index in range(90)]
    train.loc[3, "a"] = np.nan
    with pytest.warns(UserWarning, match="Dropped 1 of 90") as warning_records:
        result = compare_with_r(
            "y ~ . - id", train, train[:5].drop(columns="y"), seed=2, B=5, degree=3
        )
    assert len(warning_records) == 1
    assert result.table.loc["Largest difference in probability", "compat"] < 5e-3
    assert {"Brier score", "degree"} <= {text.split(":")[0] for text in result.differences}


def test_spline_basis_difference_is_reported():
    train = make_synthetic_table(3, 80, regression=True)
    result = compare_with_r("y ~ ns(a, 3) + b", train, train, seed=3, B=5)
    assert result.table.loc["Largest difference in prediction / sd(y)", "compat"] > 5e-3
    assert [text.split(":")[0] for text in result.differences] == ["Bases and statistics"]


def test_r_error_is_reported():
    train = make_synthetic_table(4, 60, regression=False)
    result = compare_with_r("y ~ .", train, train, seed=1, B=3, kernels="rbfdot")
    assert "R stopped with" in str(result)
    assert list(result.table) == ["compat", "default"]
