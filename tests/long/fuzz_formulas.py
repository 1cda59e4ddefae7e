"""Fuzz the formula parser and evaluator with Hypothesis.

The optional arguments are the duration in seconds, 600 by default, and the first seed. Every
formula must either evaluate without a warning or raise a RandomMachinesError. Formulas come from a
grammar, from token-level mutations of the parity suite's formulas, and from arbitrary text.
"""

import faulthandler
import json
import re
import secrets
import sys
import time
import warnings
from collections import Counter

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from randommachines import RandomMachinesError
from randommachines._formula.fitting import fit_model_spec
from randommachines._formula.functions import FUNCTIONS
from tests.formula.tables import CASES, NEWDATA, TRAIN
from tests_r_parity.layers.matrices import EXPLICIT_FORMULAS

EXAMPLES_PER_BATCH = 1000
FORMULA_TIMEOUT_SECONDS = 10
# Matches every character, so that joining the tokens restores the formula.
TOKEN_PATTERN = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|%[^%]*%|[\w.]+|\s+|.""", re.DOTALL)
CORPUS = [
    *(case["formula"] for case in json.loads((CASES / "cases.json").read_text("utf-8"))),
    *(f"y ~ {term}" for rhs in EXPLICIT_FORMULAS for term in rhs.split(" + ")),
]
COLUMNS = [f"`{name}`" if " " in name else name for name in TRAIN]
LITERALS = [
    *("0", "1", "2", "3", "-1", "0.5", "1L", "0x10", "1e9", "1e308", "1e-320", "2147483648"),
    *("NA", "NaN", "NULL", "Inf", "-Inf", "TRUE", "FALSE", "T", "pi", "."),
    *("''", "'a'", "'red'", "'%Y'", "'2021-01-01'", "c()", "c(1, 5)", "1:3"),
]
OPERATORS = [
    *("+", "-", "*", "/", ":", "^", "**", "%in%", "%%", "%/%"),
    *("==", "!=", "<", "<=", ">", ">=", "&", "|", "&&", "||"),
]
KEYWORDS = sorted(set(re.findall(r"([\w.]+) = ", " ".join(CORPUS))))

atoms = st.sampled_from(COLUMNS) | st.sampled_from(LITERALS)
function_names = st.sampled_from(sorted(FUNCTIONS))
operators = st.sampled_from(OPERATORS)


def extend_expressions(operands):
    """Return a strategy for the calls and operations whose arguments come from `operands`."""
    keyword_arguments = st.builds("{} = {}".format, st.sampled_from(KEYWORDS), operands)
    arguments = st.lists(operands | keyword_arguments, max_size=4).map(", ".join)
    return st.one_of(
        st.builds("{}({})".format, function_names, arguments),
        st.builds("({} {} {})".format, operands, operators, operands),
        st.builds("I({} {} {})".format, operands, operators, operands),
        st.builds("{}{}".format, st.sampled_from("-+!"), operands),
    )


expressions = st.recursive(atoms, extend_expressions, max_leaves=8)
fragments = st.one_of(
    expressions, function_names, operators, st.sampled_from("(),=~`'\"#\\"), st.text(max_size=3)
)


@st.composite
def mutate_corpus_formula(draw):
    """Replace, insert or delete up to 3 tokens of a formula in `CORPUS`."""
    tokens = TOKEN_PATTERN.findall(draw(st.sampled_from(CORPUS)))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(tokens)))
        stop = start + draw(st.integers(0, 1))
        tokens[start:stop] = draw(st.lists(fragments, max_size=1))
    return "".join(tokens)


@st.composite
def replace_corpus_operand(draw):
    """Replace one column or literal of a formula in `CORPUS`, which keeps the syntax valid."""
    tokens = TOKEN_PATTERN.findall(draw(st.sampled_from(CORPUS)))
    indices = [
        index
        for index, token in enumerate(tokens)
        if token in COLUMNS or token in LITERALS or token[0] in "0123456789'\""
    ]
    tokens[draw(st.sampled_from(indices or [0]))] = draw(expressions)
    return "".join(tokens)


formulas = st.one_of(
    expressions.map("y ~ {}".format),
    st.builds("{} ~ {}".format, expressions, expressions),
    st.builds("y ~ {} + ({} | {})".format, atoms, expressions, expressions),
    mutate_corpus_formula(),
    replace_corpus_operand(),
    st.text(max_size=300),
)


def evaluate_formula(formula, mixed):
    """Return whether `formula` was accepted. Any error but a RandomMachinesError propagates."""
    try:
        model_spec, rows = fit_model_spec(formula, TRAIN, mixed=mixed)
        model_spec.build_matrix(rows.values)
        assert model_spec.transform_frame(NEWDATA).shape[1] == len(model_spec.design.names)
    except RandomMachinesError:
        return False
    return True


def run_batch(batch_seed, outcomes):
    """Test `EXAMPLES_PER_BATCH` formulas, and raise with a minimal example on a failure."""

    @seed(batch_seed)
    @settings(
        max_examples=EXAMPLES_PER_BATCH,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(formulas, st.booleans())
    def check_formula(formula, mixed):
        faulthandler.dump_traceback_later(FORMULA_TIMEOUT_SECONDS, exit=True)
        try:
            with warnings.catch_warnings(action="error"):
                warnings.filterwarnings("ignore", "(?s).*predicted as an average level")
                outcomes["accepted" if evaluate_formula(formula, mixed) else "rejected"] += 1
        finally:
            faulthandler.cancel_dump_traceback_later()

    check_formula()


def main(seconds=600, first_seed=None):
    batch_seed = secrets.randbits(32) if first_seed is None else first_seed
    deadline = time.monotonic() + seconds
    outcomes = Counter()
    while time.monotonic() < deadline:
        print(f"seed {batch_seed}", flush=True)
        run_batch(batch_seed, outcomes)
        batch_seed += 1
    print(f"{outcomes['accepted']} formulas accepted, {outcomes['rejected']} rejected, 0 failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
