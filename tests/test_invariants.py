import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import randommachines as rm
from tests.strategies import make_random_arguments, make_random_table

seeds = st.integers(0, 10**6)


def convert_to_floats(predicted):
    is_categorical = predicted.ndim == 1 and predicted.dtype == "category"
    return (predicted.cat.codes if is_categorical else predicted).to_numpy(float)


@given(seeds)
def test_prediction_depends_only_on_its_row(seed):
    table = make_random_table(seed)
    model = rm.randomMachines("y ~ .", table, **make_random_arguments(seed))
    indices = np.random.default_rng(seed).integers(len(table), size=7)
    resampled = table.iloc[indices, ::-1].convert_dtypes().set_axis(list("gfedcba"))
    predicted = model.predict(resampled)
    assert predicted.index.equals(resampled.index)
    assert_allclose(
        convert_to_floats(predicted),
        convert_to_floats(model.predict(table))[indices],
        rtol=1e-9,
        atol=1e-9,
    )


@given(seeds, st.sampled_from([1e-9, -3.0, 1e12]))
def test_predictions_are_invariant_to_column_scale(seed, scale):
    table, arguments = make_random_table(seed), make_random_arguments(seed) | {"prob_model": True}
    before, after = (
        rm.randomMachines("y ~ .", variant, **arguments).predict(variant)
        for variant in (table, table.assign(x=scale * (table["x"] + 10)))
    )
    assert_allclose(
        after, before, atol=5e-3 * (table["y"].std() if table["y"].dtype == float else 1)
    )


def check_fit(seed):
    """Assert the invariants of a fit, and return whether it succeeded. The soak test calls this."""
    table, arguments = (
        make_random_table(seed, edge_cases=True),
        make_random_arguments(seed, edge_cases=True),
    )
    original = table.copy(deep=True)
    try:
        model = rm.randomMachines("y ~ .", table, **arguments)
    except rm.RandomMachinesError:
        return False
    finally:
        pd.testing.assert_frame_equal(table, original)
    predicted = model.predict(model.train)
    assert predicted.notna().all(axis=None)
    assert np.isfinite(convert_to_floats(predicted)).all()
    if isinstance(model, rm.rm_class) and model.prob_model:
        assert ((predicted >= 0) & (predicted <= 1)).all(axis=None)
    if "compat" not in arguments:
        assert sum(model.lambda_values.values()) == pytest.approx(1)
    assert len(model.oob_prediction) == len(table)
    if not table.isna().any(axis=None):  # or a dropped row may have an unseen level
        assert len(model.predict(table)) == len(table)
    return True


@pytest.mark.parametrize("first_seed", [0, 40, 80])
@pytest.mark.filterwarnings("ignore::randommachines.RandomMachinesWarning")
def test_random_table_gives_valid_model_or_package_error(first_seed):
    # A third of these tables are too small to fit, and others have invalid values.
    assert sum(map(check_fit, range(first_seed, first_seed + 40))) >= 10


def test_one_and_true_in_text_are_distinct_levels_in_any_order():
    table = make_random_table(0).iloc[:30].assign(v=pd.Series([True, 1, "x"] * 10, dtype=object))
    model = rm.randomMachines("y ~ x + v", table, B=1, seed=1)
    matrix = model.model_matrix(table[::-1])
    assert matrix["v1"].tolist() == matrix["vTRUE"].shift(-1).fillna(0).tolist() == [0, 1, 0] * 10
    assert model.model_matrix(table[:2])["vTRUE"].tolist() == [1, 0]
    with pytest.raises(rm.RandomMachinesError, match="both as a number and as a logical"):
        rm.randomMachines("v ~ x", table)
