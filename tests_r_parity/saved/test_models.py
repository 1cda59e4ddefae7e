"""Models that live R saves. They embed kernlab's code, so none is committed."""

import gzip

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests.helpers import expect_error
from tests_r_parity.saved.models import (
    ADD_CODE,
    FITTERS,
    TASKS,
    add_code_column,
    assert_predictions_match,
    check_random_model,
    fit_and_save_in_r,
)

CALLS = [
    ("y ~ .", {}),
    ("y ~ . - b + a:f", {"automatic_tuning": True}),
    ("y ~ log(c) * o + I(-a^2) + I((b - 50)/10) + I(a > 0.5)", {"cost": 30}),
    ("y ~ poly(a, 2, raw = TRUE) + ns(b, knots = 50, Boundary.knots = c(20, 80))", {"offset": 1}),
    ("y ~ (a + c + `my f`)^2 + ifelse(f == 'red', 1L, 2.5)", {"gamma_rbf": 0.2, "poly_scale": 0.3}),
    ("y ~ a + constant + day", {}),
]
COMPRESSIONS = [{"compress": name} for name in ("gzip", "bzip2", "xz", "zstd", False)]
COMPRESSIONS += [{"ascii": True}, {"version": 2}]


@pytest.mark.parametrize("package", FITTERS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("case_index", range(2 * len(CALLS)))
def test_model_predicts_as_in_r(package, task, case_index, need_r, tmp_path):
    need_r(package)
    formula, arguments = CALLS[case_index % len(CALLS)]
    save_options = COMPRESSIONS[case_index % len(COMPRESSIONS)]
    tibble = "train <- tibble::as_tibble(train)" if case_index == len(CALLS) else ""
    newdata, expected = fit_and_save_in_r(
        package,
        formula,
        task,
        tmp_path / "m.rds",
        seed=case_index,
        arguments=arguments,
        save_options=save_options,
        setup_code=tibble,
    )
    model = rm.readRDS(tmp_path / "m.rds")
    rm.save(model, tmp_path / "m.rm")
    for restored in (model, rm.load(tmp_path / "m.rm")):
        assert_predictions_match(restored, newdata, expected)
        assert restored.lambda_values == pytest.approx(
            {key: value for key, [value] in expected["lambdas"].items()}
        )
        assert_allclose(
            [member.weight for member in restored.bootstrap_models], expected["weights"]
        )
        assert_allclose(restored.bootstrap_samples[0]["a"], expected["first"])
        if task == "regression":
            assert_allclose(restored.y_train_hat, expected["fitted"])
    assert "Members:" in str(model)
    assert "nan" not in str(rm.summary(model))
    assert rm.importance(model, newdata, repeats=2).notna().all(axis=None)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(a, 2)", "basis for each sample.*raw = TRUE"),
        ("ns(a, 3)", "basis for each sample"),
        ("scale(a)", "basis for each sample"),
        ("I(a - mean(a))", r"recomputes mean\(a\)"),
        ("cumsum(a)", "(?s)cannot be evaluated.*no function 'cumsum'"),
    ],
)
def test_unreproducible_term_is_rejected(term, message, need_r, tmp_path):
    need_r("kernlab")
    fit_and_save_in_r("kernlab", f"y ~ b + {term}", "regression", tmp_path / "m.rds")
    with expect_error(message):
        rm.readRDS(tmp_path / "m.rds")


@pytest.mark.parametrize("package", FITTERS)
def test_random_models_predict_as_in_r(package, need_r, tmp_path):
    need_r(package)
    outcomes = [check_random_model(package, seed, tmp_path) for seed in range(9)]
    assert outcomes.count("agreed") >= 6


def test_model_accepts_levels_stored_as_deferred_strings(need_r, tmp_path):
    need_r("kernlab")
    path = tmp_path / "m.rds"
    newdata, expected = fit_and_save_in_r(
        "kernlab", "y ~ a + code", "regression", path, setup_code=ADD_CODE
    )
    assert b"deferred_string" in gzip.decompress(path.read_bytes())
    assert_predictions_match(rm.readRDS(path), add_code_column(newdata), expected)


# What release 0.2.0 told users to run before saving.
KERNELS_AS_NAMES = """m$bootstrap_models <- lapply(m$bootstrap_models, function(k) {
    attr(k, "kernelf") <- if (is.null(k@kernelf@kpar$sigma)) "tdot" else "cauchydot"
    k
})"""


@pytest.mark.parametrize("postprocess_code", ["", KERNELS_AS_NAMES], ids=["as fitted", "as names"])
@pytest.mark.parametrize("task", TASKS[:2])
def test_cauchy_and_t_members_predict_as_in_r(task, postprocess_code, need_r, tmp_path):
    need_r("randomMachines")
    path = tmp_path / "m.rds"
    arguments = {"kernels": ["cauchydot", "tdot"], "B": 5, "d_t": 3, "gamma_cau": 2}
    newdata, expected = fit_and_save_in_r(
        "randomMachines",
        "y ~ a + b",
        task,
        path,
        arguments=arguments,
        postprocess_code=postprocess_code,
    )
    model = rm.readRDS(path)
    assert {member.kernel for member in model.bootstrap_models} == {"cauchydot", "tdot"}
    assert_predictions_match(model, newdata, expected)


def test_regression_with_equal_oob_sizes_predicts_as_in_r(need_r, tmp_path):
    need_r("randomMachines")
    path = tmp_path / "m.rds"
    for seed in range(100):
        newdata, expected = fit_and_save_in_r(
            "randomMachines", "y ~ a", "regression", path, seed=seed, arguments={"B": 2}
        )
        if len(expected["weights"]) > 2:
            break
    assert len(expected["weights"]) > 2
    assert_predictions_match(rm.readRDS(path), newdata, expected)


def test_classifier_with_extra_weights_is_rejected(need_r, tmp_path):
    need_r("randomMachines")
    path = tmp_path / "m.rds"
    _, expected = fit_and_save_in_r(
        "randomMachines", "y ~ a", "probabilities", path, arguments={"B": 1}
    )
    assert expected["predicted"] is None
    with expect_error(f"{len(expected['weights'])} weights for 1 members, so R cannot predict"):
        rm.readRDS(path)


SUM_CONTRASTS = (
    """old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old))"""
)


@pytest.mark.parametrize(
    ("formula", "setup_code", "message"),
    [
        ("y ~ o + f", "contrasts(train$f) <- contr.sum(3)", "column fblue .*contr.sum"),
        ("y ~ poly(a, 2, raw = TRUE) + o + f", SUM_CONTRASTS, "column fblue .*contr.sum"),
        ("y ~ a + m", "train$m <- cbind(train$b, train$c)", "'m' is a matrix.*do.call"),
        ("y ~ o + f", "contrasts(train$f, 1) <- c(-1, 0, 1)", "fewer contrasts than usual"),
    ],
    ids=["contrasts", "option", "matrix", "one contrast"],
)
def test_column_mismatch_error_names_its_cause(formula, setup_code, message, need_r, tmp_path):
    need_r("kernlab")
    fit_and_save_in_r("kernlab", formula, "regression", tmp_path / "m.rds", setup_code=setup_code)
    with expect_error(message):
        rm.readRDS(tmp_path / "m.rds")


def test_model_fitted_inside_function_loads_without_its_locals(need_r, tmp_path):
    need_r("kernlab")
    set_environment = """m$bootstrap_models <- lapply(m$bootstrap_models, function(k) {
        locals <- list(helper = function(x) stop("ran"), y = 1)
        environment(k@terms) <- list2env(locals, parent = globalenv())
        k
    })"""
    newdata, expected = fit_and_save_in_r(
        "kernlab", "y ~ a + f", "regression", tmp_path / "m.rds", postprocess_code=set_environment
    )
    assert_predictions_match(rm.readRDS(tmp_path / "m.rds"), newdata, expected)


def test_model_with_700_columns_predicts_as_in_r(need_r, tmp_path):
    need_r("kernlab")
    add_columns = "for (v in paste0('v', 1:700)) { train[[v]] <- rnorm(90); newdata[[v]] <- 0 }"
    newdata, expected = fit_and_save_in_r(
        "kernlab", "y ~ .", "regression", tmp_path / "m.rds", setup_code=add_columns
    )
    newdata = newdata.join(pd.DataFrame(0, newdata.index, [f"v{k}" for k in range(1, 701)]))
    assert_predictions_match(rm.readRDS(tmp_path / "m.rds"), newdata, expected)


ADD_DURATION = """train$wait <- as.difftime(train$b, units = "mins")
    newdata$wait <- as.difftime(newdata$b, units = "mins")"""


@pytest.mark.parametrize("package", FITTERS)
def test_model_with_difftime_predicts_as_in_r(package, need_r, tmp_path):
    need_r(package)
    path = tmp_path / "m.rds"
    formula = "y ~ a + wait + I(wait > 50) + log(as.numeric(wait))"
    newdata, expected = fit_and_save_in_r(
        package, formula, "regression", path, setup_code=ADD_DURATION
    )
    newdata = newdata.assign(wait=pd.to_timedelta(newdata["b"], unit="min"))
    model = rm.readRDS(path)
    rm.save(model, tmp_path / "m.rm")
    for restored in (model, rm.load(tmp_path / "m.rm")):
        assert_predictions_match(restored, newdata, expected)


def build_ordered_factor_code(n_levels):
    return f"""train <- train[rep(1:90, 6), ]
    train$g <- ordered(seq_len(nrow(train)) %% {n_levels})
    newdata$g <- ordered(seq_len(nrow(newdata)) %% {n_levels}, levels(train$g))"""


@pytest.mark.parametrize("n_levels", [23, 24, 30, 38])
def test_model_with_many_ordered_levels_predicts_as_in_r(n_levels, need_r, tmp_path):
    need_r("kernlab")
    path = tmp_path / "m.rds"
    code = build_ordered_factor_code(n_levels)
    newdata, expected = fit_and_save_in_r(
        "kernlab", "y ~ a + f + g", "regression", path, setup_code=code, arguments={"B": 2}
    )
    newdata = newdata.assign(g=[str(row % n_levels) for row in range(1, len(newdata) + 1)])
    model = rm.readRDS(path)
    rm.save(model, tmp_path / "m.rm")
    for restored in (model, rm.load(tmp_path / "m.rm")):
        assert_predictions_match(restored, newdata, expected)


@pytest.mark.parametrize(
    ("term", "setup_code", "message"),
    [
        ("g", build_ordered_factor_code(45), r"column g\^\d+ .*contr.poly.*38 levels"),
        (
            "month",
            "train$month <- structure(2020 + 1:90 / 12, class = 'yearmon')",
            "'month' is a yearmon.*years.*as.Date",
        ),
        (
            "wait",
            "train$wait <- as.difftime(train$b / 1e4, units = 'secs')",
            "column wait .*microseconds",
        ),
    ],
    ids=["45 ordered levels", "yearmon", "fractions of a microsecond"],
)
def test_unreproducible_column_is_rejected_with_its_cause(
    term, setup_code, message, need_r, tmp_path
):
    need_r("kernlab")
    path = tmp_path / "m.rds"
    fit_and_save_in_r(
        "kernlab", f"y ~ f + {term}", "labels", path, setup_code=setup_code, arguments={"B": 1}
    )
    with expect_error(message):
        rm.readRDS(path)
