"""Formulas with the matrix, or the error, that R gives."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from randommachines._compat.release import ReleasePolicy
from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._formula.fitting import fit_model_spec
from tests.formula.tables import CASES, NEWDATA, TRAIN
from tests.helpers import expect_error

POS = TRAIN["pos"]
WITH_TRAINING_STATISTICS = {
    "y ~ I(pos - mean(pos))": NEWDATA[["pos"]] - POS.mean(),
    "y ~ I(scale(pos)^2)": ((NEWDATA[["pos"]] - POS.mean()) / POS.std()) ** 2,
}
MESSAGES = {
    "y ~ x.1 + x.1 + y": "response cannot also be on the right",
    "y ~ x.1 + offset(log(pos))": "offset",
    "y ~ x.1 + nope": "no column 'nope'",
    "y ~ nope(x.1)": "no function 'nope'",
    "y ~ x.1 +": "formula ends",
    "y ~ my var": "Found 'var'.*backticks",
    "y ~ x.1 + 2": "2 cannot be a term",
    "y ~ 2 * x.1": "2 cannot be a term",
    "y ~ (x.1 + x.2)^n": "power",
    "y ~ poly(n, 5)": "degree below the number of distinct",
    'y ~ relevel(o, ref = "mid")': "only on unordered factors",
    "y ~ mean(x.1)": "is a constant",
}


@pytest.mark.parametrize(
    "case", json.loads((CASES / "cases.json").read_text("utf-8")), ids=lambda case: case["formula"]
)
def test_formula_gives_the_matrix_or_error_of_r(case):
    formula, train = case["formula"], TRAIN[case.get("use", TRAIN.columns)]
    if "r_error" in case or case.get("differs") == "refused":
        with expect_error(MESSAGES[formula]):
            fit_model_spec(formula, train)
        return
    model_spec, rows = fit_model_spec(formula, train)
    assert model_spec.design.names == case["columns"]
    assert_allclose(model_spec.build_matrix(rows.values), case["train"], rtol=1e-9, atol=1e-9)
    expected = WITH_TRAINING_STATISTICS[formula] if "differs" in case else case["newdata"]
    assert_allclose(model_spec.transform_frame(NEWDATA), expected, rtol=1e-9, atol=1e-9)

    masks = model_spec.design.find_factor_columns()
    assert ReleasePolicy().select_scaled_columns(*masks).tolist() == case["scaled"]
    unmatched = [name.startswith(("`soil type`", "I(n > 3)")) for name in case["columns"]]
    scaled = CompatibilityPolicy().select_scaled_columns(*masks)
    assert (scaled == (np.array(case["scaled"]) & ~np.array(unmatched))).all()

    y, levels = model_spec.encode_target(rows.values), model_spec.response.levels
    if case["response_type"] == "numeric":
        assert_allclose(y, case["response"], rtol=1e-9)
    elif case["response_type"] == "factor":
        assert (list(levels), [levels[code] for code in y]) == (case["levels"], case["response"])
    else:
        assert [model_spec.response.classes[code] for code in y] == case["response"]
