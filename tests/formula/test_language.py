import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines._formula.columns.labels import make_collation_key
from randommachines._formula.fitting import fit_model_spec
from randommachines._formula.functions import FUNCTIONS
from tests.formula.tables import NEWDATA, TRAIN
from tests.helpers import expect_error, fit_model

WIDE = (
    pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3000))).add_prefix("v").assign(y=range(5))
)


def transform_newdata(formula, train=TRAIN, newdata=NEWDATA):
    return fit_model_spec(formula, train)[0].transform_frame(newdata)


@pytest.mark.parametrize(
    ("formula", "marked_text", "message"),
    [
        ("y ~ x.1 + * n", "*", "where a name"),
        ("y ~ n +\n  log(pos n)", "n)", "a comma"),
        ("y ~ pos + x.11", "x.11", "no column 'x.11'. Did you mean 'x.1'"),
        ("y ~ my.var", "my.var", "Did you mean 'my var'"),
        ("y ~ df$x", "$", "name alone"),
        ("y ~ I(n + log(f))", "log", "needs numbers, but got a factor"),
        ("y ~ log(pos, bass = 2)", "log", "no argument `bass`"),
        ("y ~ n + (1 | g)", "g", "Random effects need tune=True"),
        ("y ~ I(n + c(1, 2))", "n", "different lengths"),
        ("y ~ I(f > 'red')", "f", "no order"),
        ("y ~ n + log(y)", "log", "response cannot also be"),
        ("y ~ __import__('os')", "__", "Unexpected '_'"),
        ("y ~ system('ls')", "system", "no function 'system'"),
        ("y ~ os::log(pos)", "os", "comes from base"),
        ("y ~ I(pos.__class__)", "pos", "no column"),
        ("~ pos", "~", "the response"),
        ("y ~ n - n", "~", "no predictors"),
    ],
)
def test_formula_error_marks_the_position(formula, marked_text, message):
    with pytest.raises(rm.RandomMachinesError, match=message) as error_info:
        transform_newdata(formula)
    *_, line, caret = str(error_info.value).split("\n")
    assert line[len(caret) - 1 :].startswith(marked_text)


@pytest.mark.parametrize("opening", ["(", "abs("])
def test_nesting_beyond_the_limit_is_rejected(opening):
    assert_allclose(transform_newdata(f"y ~ {opening * 50}pos{')' * 50}"), NEWDATA[["pos"]])
    for depth in (51, 5000):
        with expect_error("limit of 50"):
            transform_newdata(f"y ~ {opening * depth}pos{')' * depth}")


@pytest.mark.parametrize(
    "rhs",
    [".^2", ".^1000", "*".join(WIDE.columns[:40]), ":".join(f"factor(v{k})" for k in range(30))],
    ids=["square", "power", "product", "levels"],
)
def test_expansion_beyond_the_column_limit_is_rejected(rhs):
    with expect_error("limit of 20,000"):
        fit_model_spec(f"y ~ {rhs}", WIDE)


def test_long_sum_does_not_count_as_nesting():
    names = list(WIDE.columns[:-1])
    assert_allclose(transform_newdata(f"y ~ {' + '.join(names)}", WIDE, WIDE), WIDE[names])


def test_statistics_use_the_complete_training_rows():
    train = TRAIN.assign(y=TRAIN["y"].mask(TRAIN["pos"] > 7))
    pos, new_pos = train.dropna()["pos"], NEWDATA["pos"]
    terms = {
        "I(pos - median(pos))": new_pos - pos.median(),
        "I((pos - min(pos))/diff(range(pos)))": (new_pos - pos.min()) / (pos.max() - pos.min()),
        "I(pos/sd(pos))": new_pos / pos.std(),
        "pmin(pos, quantile(pos, 0.9))": new_pos.clip(upper=pos.quantile(0.9)),
        "cut(pos, 3, labels = FALSE)": 1
        + pd.cut(new_pos, pd.cut(pos, 3, retbins=True)[1], labels=False),
    }
    for term, expected in terms.items():
        assert_allclose(transform_newdata(f"y ~ {term}", train)[:, 0], expected)


def test_ifelse_can_impute_missing_values():
    train = TRAIN.assign(pos=TRAIN["pos"].mask(TRAIN["b"]))
    model = fit_model(train, "y ~ ifelse(is.na(pos), mean(pos, na.rm = TRUE), pos)")
    assert_allclose(model.model_matrix(train).iloc[:, 0], train["pos"].fillna(train["pos"].mean()))


def test_collation_matches_the_english_locale_of_r():
    expected = [
        "<5",
        ">5",
        "10",
        "9",
        "a b",
        "a_b",
        "a-b",
        "a.b",
        "ab",
        "ad",
        "æ",
        "af",
        "apple",
        "Apple",
        "Banana",
        "e",
        "é",
        "f",
        "ø",
        "oz",
        "ss",
        "ß",
        "st",
    ]
    assert sorted(sorted(expected), key=make_collation_key) == expected


LEAVES = [
    "x.1",
    "n",
    "f",
    "o",
    "s",
    "b",
    "d",
    ".",
    "0",
    "2",
    "-1",
    "1e308",
    "NA",
    "NULL",
    "'a'",
    "T",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|"]
expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(sorted(FUNCTIONS)),
            st.lists(inner, max_size=3).map(", ".join),
        )
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(expressions | st.text(max_size=12))
def test_arbitrary_formula_gives_a_finite_matrix_or_a_package_error(rhs):
    try:
        model_spec, rows = fit_model_spec(f"y ~ {rhs}", TRAIN)
    except rm.RandomMachinesError:
        return
    encoded = model_spec.encode(rows.values)
    assert encoded.complete.all()
    assert np.isfinite(encoded.x).all()
    assert model_spec.transform_frame(TRAIN.iloc[rows.positions]).shape == encoded.x.shape


def test_formulaic_and_scipy_are_imported_on_first_use():
    # The parent package is replaced by a stub, so that only the formula layer is imported.
    code = f"""
import sys, types
sys.modules["randommachines"] = types.ModuleType("randommachines")
sys.modules["randommachines"].__path__ = {list(rm.__path__)!r}
from randommachines._formula.fitting import fit_model_spec
assert not {{"formulaic", "scipy"}} & set(sys.modules)
fit_model_spec("y ~ lgamma(x) + ns(x, 2)", {{"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}})
assert {{"formulaic", "scipy"}} <= set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
