"""Model matrices of tables from `readRDS`, compared with live R's."""

import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines.parity import bridge
from tests.helpers import build_model_matrix

SAVE_DURATIONS = """function(formula, path) {
    set.seed(1)
    n <- 100
    start <- as.POSIXct("2024-01-01", tz = "UTC") + sample(1e6, n)
    day <- as.Date("2024-01-01") + sample(30, n, replace = TRUE)
    table <- data.frame(
        wait = as.difftime(sample(n), units = "mins"),
        stay = as.difftime(sample(n) / 50, units = "hours"),
        leave = as.difftime(sample(n) * 1.25, units = "hours"),
        start, end = start + 3600 + sample(5000, n), day, last_day = day + sample(n) %% 5)
    saveRDS(table, path)
    c(model.matrix(as.formula(formula), table))
}"""


@pytest.mark.parametrize(
    "term",
    [
        "wait",
        "I(wait > 30)",
        "I(wait == 7)",
        "log(as.numeric(wait))",
        "cut(as.numeric(wait), c(0, 15, 60, Inf))",
        "I(2 * wait + 5)",
        "I(wait + stay)",
        "I(wait > stay)",
        "I(-wait / 2 > -stay)",
        "I(round(wait / 7) > mean(stay) / 9)",
        "pmin(wait, stay)",
        "I(wait / as.numeric(max(wait, stay)))",
        "I(as.numeric(wait) / 50 > stay)",
        "as.numeric(start + wait)",
        "as.numeric(start - 2 * stay)",
        "as.numeric(day + leave)",
        "I(abs(start - end) > wait)",
        "I(last_day - day > leave)",
        "as.numeric(wait, units = 'hours')",
        "as.numeric(end - start, units = 'mins')",
        "as.numeric(last_day - day, units = 'weeks')",
    ],
)
def test_difftime_term_matches_r(term, need_r, tmp_path):
    need_r("base")
    path = tmp_path / "table.rds"
    expected = bridge.call_r(SAVE_DURATIONS, f"~ {term} - 1", str(path))
    matrix = build_model_matrix(term, rm.readRDS(path))
    assert_allclose(matrix.to_numpy().ravel(order="F"), expected, rtol=1e-12)


@pytest.mark.parametrize("n_levels", range(20, 39))
def test_polynomial_contrasts_match_r(n_levels, need_r, tmp_path):
    need_r("base")
    path = tmp_path / "table.rds"
    code = """function(n, path) {
        saveRDS(data.frame(f = factor(1:n %% 2), o = ordered(1:n)), path)
        c(contr.poly(n))
    }"""
    expected = bridge.call_r(code, n_levels, str(path))
    contrasts = build_model_matrix("f + o", rm.readRDS(path)).to_numpy()[:, 2:]
    assert_allclose(contrasts.ravel(order="F"), expected, rtol=0, atol=1e-6)
