"""Random tables, invalid ones too, give a clear error or a model whose effects can be used."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import randommachines as rm
from tests.strategies import make_random_arguments, make_random_table

FORMULAS = ["y ~ . + (x | g)", "y ~ x + (1 | g/h)", "y ~ (. - g)^2 + (1 | g)", "y ~ . + (. | h)"]


def check_mixed_fit(seed):
    """Return whether the table was accepted."""
    rng = np.random.default_rng([seed, 2])
    table = make_random_table(seed, edge_cases=True)
    n_rows = len(table)
    table["g"] = rng.integers(rng.choice([2, 5, 40]), size=n_rows)
    table["h"] = rng.choice(["u", "v", "w", None], n_rows, p=[0.6, 0.3, 0.05, 0.05])
    arguments = make_random_arguments(seed, edge_cases=True) | {"tune": True, "compat": None}
    if rng.random() < 0.3:
        arguments["weights"] = rng.lognormal(0, 2, n_rows)
    if rng.random() < 0.3:
        arguments["groups"] = "g"
    try:
        model = rm.randomMachines(rng.choice(FORMULAS), table, **arguments)
    except rm.RandomMachinesError:
        return False
    for effects in rm.ranef(model).values():
        assert np.isfinite(effects.dropna()).all(axis=None)
    assert np.isfinite(rm.summary(model).variances["sd"].astype(float)).all()
    new = table[~table.isin([""]).any(axis=1)].dropna().assign(g=-1)  # blank text is missing
    predictions = model.predict(new)
    assert predictions.notna().all(axis=None)
    file = io.BytesIO()
    rm.save(model, file)
    assert_array_equal(rm.load(io.BytesIO(file.getvalue())).predict(new), predictions)
    return True


@pytest.mark.filterwarnings("ignore::randommachines.RandomMachinesWarning")
def test_random_table_is_refused_or_has_finite_effects():
    assert sum(map(check_mixed_fit, range(40))) >= 10
