"""On linear truth, a tuned fit agrees with lme4's recorded estimates."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests_r_parity.mixed_models import FORMULAS, RECORDS_PATH, make_split

RECORDS = json.loads(RECORDS_PATH.read_text())


def reverse_factors(name):
    """lme4 writes the nested factor first."""
    return ":".join(reversed(name.split(":")))


@pytest.mark.parametrize("case", FORMULAS)
def test_effects_variances_and_loss_agree_with_lme4(case):
    train, test = make_split(case)
    expected = RECORDS[case]
    weights = "w" if case == "weighted" else None
    model = rm.randomMachines(FORMULAS[case], train, tune=True, weights=weights, seed=1)
    # glmer uses the Laplace approximation, and this package penalized quasi-likelihood.
    tolerance = 0.1 if case == "binary" else 0.03

    sds = rm.summary(model).variances["sd"]
    assert_allclose(sorted(sds), sorted(expected["sds"]), rtol=tolerance)
    tables = rm.ranef(model)
    for (group, term), rows in pd.DataFrame(expected["effects"]).groupby(["group", "term"]):
        actual = tables[reverse_factors(group)].loc[rows["level"].map(reverse_factors)]
        assert_allclose(actual[f"{term} se"], rows["se"], rtol=tolerance)
        assert np.abs((actual[term].to_numpy() - rows["effect"]) / rows["se"]).max() < 0.6
    observed = test["y"] == "yes" if case == "binary" else test["y"]
    assert np.mean((model.predict(test) - observed) ** 2) < 1.03 * expected["loss"][0]
