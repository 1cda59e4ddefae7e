import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import randommachines as rm
from tests.helpers import build_model_matrix, fit_model, make_mixed_table
from tests.optional import import_or_skip

LARGE_INTEGERS = [2**60 + k % 2 for k in range(80)]
SERIES_FACTORIES = {
    "int64": lambda: pd.Series(LARGE_INTEGERS),
    "uint64": lambda: pd.Series([2**63 + k for k in LARGE_INTEGERS], dtype="uint64"),
    "nullable": lambda: pd.Series(LARGE_INTEGERS, dtype="Int64"),
    "beyond 64 bits": lambda: pd.Series([2**70 + k for k in LARGE_INTEGERS], dtype=object),
}


@pytest.mark.parametrize("dtype_name", SERIES_FACTORIES)
def test_large_integers_stay_exact_as_a_factor_and_as_a_response(dtype_name, tmp_path):
    codes = SERIES_FACTORIES[dtype_name]()
    low, high = map(int, codes[:2])
    assert list(build_model_matrix("factor(g)", {"g": codes})) == [
        f"factor(g){low}",
        f"factor(g){high}",
    ]
    assert build_model_matrix(f"as.numeric(g == {high})", {"g": codes}).iloc[:2, 0].tolist() == [
        0,
        1,
    ]
    assert build_model_matrix(f"as.numeric(g %in% c({low}, 5))", {"g": codes}).iloc[
        :2, 0
    ].tolist() == [1, 0]
    table = pd.DataFrame({"x": np.arange(80) % 2 + make_mixed_table()["a"] / 9, "y": codes})
    rm.save(fit_model(table, "factor(y) ~ x", prob_model=False), tmp_path / "model.rm")
    model = rm.load(tmp_path / "model.rm")
    assert model.predict(table).tolist() == codes.tolist()
    assert model.train["y"].tolist() == codes[model.train.index].tolist()


@pytest.mark.parametrize(
    "make_table",
    [
        lambda newdata: import_or_skip("polars").DataFrame(newdata),
        lambda newdata: import_or_skip("polars").DataFrame(
            newdata, {"g": import_or_skip("polars").Int128}
        ),
        pa.table,
    ],
    ids=["polars", "Int128", "arrow"],
)
@pytest.mark.parametrize("dtype", ["int64", "category"])
def test_missing_value_does_not_round_large_integers(make_table, dtype):
    newdata = make_table({"g": [2**60 + 1, None]})
    matrix = build_model_matrix("factor(g)", {"g": pd.Series(LARGE_INTEGERS, dtype=dtype)}, newdata)
    assert_array_equal(matrix, [[0, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(
    "codes", [[100000, 75, 75], [100000, 75, None]], ids=["complete", "with a missing value"]
)
def test_integer_is_formatted_without_scientific_notation(codes):
    terms = "factor(n) + nchar(n) + as.numeric(substr(n, 1, 2)) + as.numeric(n == '100000')"
    matrix = build_model_matrix(f"{terms} + paste(n, 'x')", {"n": codes}, {"n": [100000.0]})
    assert list(matrix)[:2] == ["factor(n)75", "factor(n)100000"]
    assert matrix.iloc[0, :5].tolist() == [0, 1, 6, 10, 1]
