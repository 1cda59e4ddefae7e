"""Model matrices of explicit and of randomly generated formulas."""

import random
from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose

from randommachines._formula.fitting import fit_model_spec
from randommachines.parity import bridge
from tests.formula.tables import NEWDATA, TRAIN
from tests_r_parity.synthetic import hash_integers, round_significant

R_MODEL_MATRIX_FUNCTION = """function(formula, train, newdata) {
    train$s <- as.character(train$s); newdata$s <- as.character(newdata$s)
    icuSetCollate(locale = "en_US"); Sys.setlocale("LC_TIME", "C")
    frame <- model.frame(as.formula(formula, env = asNamespace("splines")), train)
    terms <- delete.response(terms(frame))
    attr(terms, "intercept") <- 0
    both <- model.frame(terms, rbind(train, newdata))
    x <- model.matrix(terms, both)
    list(names = colnames(x), x = c(x))
}"""
# Two random projections of each column are recorded, so that every value affects the result.
ROW_PROJECTIONS = np.random.RandomState(1).normal(size=(2, len(TRAIN) + len(NEWDATA)))

EXPLICIT_FORMULAS = [
    "log1p(pos) + expm1(x.3) + sqrt(pos) + sin(x.1) + cos(x.1) + tan(x.3) + atan2(x.1, x.2)",
    "asin(x.3) + acos(x.3) + atan(x.1) + sinh(x.1) + cosh(x.1) + tanh(x.1) + asinh(x.1)",
    "gamma(x.3) + lgamma(pos) + qlogis(x.3) + plogis(x.1) + pnorm(x.1) + qnorm(x.3)",
    "floor(x.1) + ceiling(x.1) + trunc(x.1) + sign(x.1) + round(pos) + round(x.2, 2)",
    "round(n * 0.15, 1) + round(`my var`, -1) + signif(größe, 2) + floor(log(10^n, 10))",
    "pmin(x.1, 0) + pmax(x.1, x.3, 0.5) + pmin(pmax(pos, 2), 6, na.rm = TRUE)",
    "I(-x.1^2) + I(2^-n) + I(-n %% 3) + I(-n %/% 3) + I(n - 1 - 1) + I(pos**2) + I(2^n^0.5)",
    "I(1e5 * x.1) + I(100000 + n) + I(0.0001 * n) + I(.5 * n) + I(0x10 * n) + I(pi * n)",
    "I(f %in% c('red', \"blue\")) + I(n %in% 2:5) + I(!(s %in% 'apple')) + I(!b | n > 2 & pos < 5)",
    "I(s < 'b') + I(o < 'high') + I(f != 'red') + xor(b, n > 2) + as.logical(n - 1) + (x.1 > 0)",
    "base::log(pos) + stats::poly(x.1, 2) + splines::ns(x.2, 3) + splines::bs(x.3, 4)",
    "log(base = 2, x = pos) + ns(x.1, d = 2) + ifelse(no = 0, yes = x.1, test = b)",
    "poly(x.1, x.2, degree = 2) + poly(x.3, 1) + poly(pos, x.3, degree = 2, raw = T)",
    "ns(pos) + ns(x.1, knots = c(-0.5, 0.5)) + ns(x.2, 4, intercept = TRUE)",
    "ns(pos, 3, Boundary.knots = c(2, 8)) + bs(x.2, df = 6, Boundary.knots = c(2, 8))",
    "bs(pos) + bs(x.1, 4, degree = 1) + bs(x.2, 6, intercept = TRUE)",
    "scale(x.1, center = 2, scale = 3) + scale(cbind(x.2, pos))"
    " + scale(n, center = FALSE, scale = FALSE)",
    "cbind(x.1, z = pos, log(n)) + rowMeans(cbind(x.1, x.2)) + rowSums(cbind(n, b))",
    "cut(pos, c(-Inf, 2.5, 1000.5, Inf), right = FALSE) + cut(n, c(1, 3, 10), include.lowest = T)",
    "cut(x.2, seq(0, 12, by = 4), labels = c('l', 'm', 'h'), ordered_result = TRUE) + g",
    "g + cut(x.2, seq(0, 12, length.out = 4), labels = FALSE) + findInterval(pos, c(2, 4))",
    "cut(größe, c(100, 170.01, 170.02, 1e4)) + cut(n, c(1, 5, 10), right = F, include.lowest = T)",
    "g + factor(n, levels = c(10, 5, 3, 2, 1)) + factor(b, labels = c('off', 'on')) + ordered(n)",
    "g + as.ordered(f) + as.factor(b) + relevel(factor(s), 'cherry') + relevel(f, 2)",
    "g + factor(f, labels = c('x', 'x', 'z')) + factor(n, labels = 'L') + droplevels(o)",
    "interaction(g, b, sep = '_') + paste(g, b) + tolower(s) + substr(s, 1, 1) + nchar(s)",
    "as.integer(pos) + as.numeric(as.character(factor(n))) + ifelse(b, f, 0) + as.character(n)",
    "ifelse(n > 4, 'big', ifelse(n > 1, 'mid', 'one')) + is.na(x.1) + toupper(f)",
    "I(d > '2022-01-01') + as.numeric(d - as.Date('2021-01-01')) + weekdays(d) + quarters(d)",
    "format(d, '%Y') + as.numeric(format(d, '%m')) + I(d + 1 >= as.Date('2021-06-30'))",
    "f/(x.1 + x.2) + (g + b)/pos + (x.3 + n) %in% (f + g) # a comment",
    "-x.1 + x.2 + (g - 1) * b + +n + -pos",
]

NUMERIC_COLUMNS = ["x.1", "x.2", "x.3", "n", "pos", "`my var`", "lambda", "größe"]
FACTOR_COLUMNS = ["f", "g", "o", "`soil type`", "s", "b"]
CALL_TEMPLATES = [
    "log(abs({x}) + 1)", "I({x}^2)", "I({x} * {z} - 1)", "I({x}/(1 + {z}^2))", "I({x} > 2)",
    "poly({x}, 2)", "poly({x}, 2, raw = TRUE)", "scale({x})", "ns({x}, 2)", "bs({x}, df = 4)",
    "pmax({x}, {z})", "ifelse({x} > {z}, 1, {z})", "cut({x}, c(-Inf, 1, 5, Inf))", "factor({f})",
    "as.numeric(factor({f}))", "I(n %% 2 == 0)", "factor(n)", "relevel(f, 'green')", "d",
]  # fmt: skip
OPERATORS = [" + ", " + ", " + ", ":", " * ", " * ", "/", " %in% ", " - ", "^"]


def make_random_formula(seed):
    # Only `random()` is guaranteed to give the same sequence in every Python version.
    draw_uniform = random.Random(seed).random

    def choose_option(options):
        return options[int(draw_uniform() * len(options))]

    def make_variable():
        if draw_uniform() < 0.65:
            return choose_option([*NUMERIC_COLUMNS[:4], *FACTOR_COLUMNS])
        return choose_option(CALL_TEMPLATES).format(
            x=choose_option(NUMERIC_COLUMNS),
            z=choose_option(NUMERIC_COLUMNS),
            f=choose_option(FACTOR_COLUMNS),
        )

    variables = [make_variable() for _ in range(4)]

    def make_expression(depth):
        if depth == 0 or draw_uniform() < 0.15:
            return choose_option(variables)
        operator = choose_option(OPERATORS)
        if operator == "^":
            base = f"{make_expression(depth - 1)} + {choose_option(variables)}"
            return f"({base})^{choose_option('23')}"
        operands = [make_expression(depth - 1), make_expression(depth - 1)]
        return operator.join(
            f"({operand})" if draw_uniform() < 0.5 else operand for operand in operands
        )

    terms = f"{make_expression(3)} + {choose_option(variables)}"
    return terms + choose_option(["", "", " - 1", " + 0"])


@dataclass
class ModelMatrixCase:
    id: str
    rhs: str

    def run_in_r(self):
        result = bridge.call_r(R_MODEL_MATRIX_FUNCTION, f"y ~ {self.rhs}", TRAIN, NEWDATA)
        x = np.reshape(result["x"], (len(result["names"]), -1)).T
        return {
            "names": self._summarize_names(result["names"]),
            "sums": round_significant(self._summarize_values(x), 11),
        }

    def assert_matches(self, expected):
        model_spec, _ = fit_model_spec(f"y ~ {self.rhs}", TRAIN, strict_types=True)
        x = np.vstack([model_spec.transform_frame(TRAIN), model_spec.transform_frame(NEWDATA)])
        assert self._summarize_names(model_spec.design.names) == expected["names"], self.rhs
        assert_allclose(
            self._summarize_values(x), expected["sums"], rtol=1e-9, atol=1e-9, err_msg=self.rhs
        )

    def _summarize_names(self, names):
        if self.id.startswith("written"):
            return names
        return hash_integers(list("\n".join(names).encode()))

    def _summarize_values(self, x):
        """Project each column. For a random formula, also project across the columns."""
        sums = ROW_PROJECTIONS @ (x / np.maximum(np.abs(x).max(axis=0), 1e-3))
        log_scales = np.log(np.maximum(np.abs(x).max(axis=0), 1e-3))
        summaries = np.vstack([sums, log_scales])
        if self.id.startswith("written"):
            return summaries.ravel()
        return summaries @ np.random.RandomState(2).normal(size=x.shape[1])


CASES = [
    *(ModelMatrixCase(f"written-{index}", rhs) for index, rhs in enumerate(EXPLICIT_FORMULAS)),
    *(ModelMatrixCase(f"random-{seed}", make_random_formula(seed)) for seed in range(1000)),
]
