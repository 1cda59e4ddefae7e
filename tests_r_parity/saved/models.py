"""Live R fits and saves a model. `readRDS` must predict the same."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines.errors import ModelFileError, RError
from randommachines.parity import bridge
from tests_r_parity.synthetic import make_synthetic_table

# A list with the R package's structure, from kernlab alone, and the package's aggregation.
KERNLAB_FIT = """function(formula, train, B, prob_model = TRUE, ...) {
    classes <- is.factor(train$y)
    kernels <- rep_len(list(kernlab::rbfdot(0.3), "laplacedot",
                            kernlab::polydot(2, 0.5, 1), kernlab::polydot(1, 1, 0)), B)
    samples <- lapply(kernels, function(k) train[sample(nrow(train), replace = TRUE), ])
    machines <- Map(function(k, rows) kernlab::ksvm(
        formula, rows, kernel = k, prob.model = classes), kernels, samples)
    keys <- if (classes) c("POL_Kern", "LIN_Kern") else c("Pol_Kern", "Lin_Kern")
    m <- list(lambda_values = setNames(as.list(rep(0.25, 4)), c("RBF_Kern", "LAP_Kern", keys)),
              model_params = list(B = B), bootstrap_models = machines, bootstrap_samples = samples)
    rest <- if (classes) list(train = train, kernel_weight = 1:B + 1, prob_model = prob_model)
    else list(kernel_weight_norm = 1:B / sum(1:B), y_train_hat = train$y,
              predict_oob = as.list(1:B + 0))
    structure(c(m, rest), class = if (classes) "rm_class" else "rm_reg")
}"""
KERNLAB_PREDICT = """function(m, newdata) {
    each <- function(type) sapply(m$bootstrap_models, kernlab::predict, newdata, type)
    if (is.null(m$train)) return(c(each("response") %*% m$kernel_weight_norm))
    if (m$prob_model) {
        second_class <- each("probabilities")[-(1:nrow(newdata)), , drop = FALSE]
        return(c(second_class %*% m$kernel_weight) / sum(m$kernel_weight))
    }
    votes <- sign(each("decision")) %*% (1 - m$kernel_weight)^-2
    levels(newdata$y)[1 + (votes > 0)]
}"""
FITTERS = {
    "kernlab": (KERNLAB_FIT, KERNLAB_PREDICT),
    "randomMachines": ("randomMachines::randomMachines", "predict"),
}
TASKS = ("probabilities", "labels", "regression")


def make_train_test_tables(task, seed):
    table = make_synthetic_table(seed, 130, regression=task == "regression", factors=True)
    table["my f"] = table["f"].array[::-1].reorder_categories(["blue", "green", "red"])
    return table[:90], table[90:]


def fit_and_save_in_r(
    package,
    formula,
    task,
    path,
    *,
    seed=1,
    arguments=None,
    save_options=None,
    setup_code="",
    postprocess_code="",
):
    """Save a model at `path`. Return `newdata`, and R's predictions for it and model fields.

    In R, `setup_code` may change `train` and `newdata`, and `postprocess_code` the model `m`.
    """
    train, newdata = make_train_test_tables(task, seed)
    if "constant" in formula:
        train, newdata = (
            part.assign(constant=1.0, day=pd.to_datetime(part.index % 9, unit="D"))
            for part in (train, newdata)
        )
    fit, predict = FITTERS[package]
    code = f"""function(formula, train, newdata, path, seed, arguments, save_options) {{
        set.seed(seed); {setup_code}
        formula <- as.formula(formula, env = asNamespace("splines"))
        m <- do.call({fit}, c(list(formula, train), arguments))
        predicted <- tryCatch(({predict})(m, newdata), error = function(error) NULL)
        {postprocess_code}
        do.call(saveRDS, c(list(m, path), save_options))
        list(predicted = if (is.factor(predicted)) as.character(predicted) else unname(predicted),
             lambdas = m$lambda_values, fitted = m$y_train_hat, first = m$bootstrap_samples[[1]]$a,
             weights = c(m[["kernel_weight"]], m[["kernel_weight_norm"]]))
    }}"""
    arguments = {"B": 6, "prob_model": task != "labels"} | (arguments or {})
    save_options = save_options or {"version": 3}
    return newdata, bridge.call_r(
        code, formula, train, newdata, str(path), seed, arguments, save_options
    )


def assert_predictions_match(model, newdata, expected):
    if isinstance(expected["predicted"][0], str):
        assert model.predict(newdata).tolist() == expected["predicted"]
    else:
        assert_allclose(model.predict(newdata), expected["predicted"], rtol=0, atol=1e-5)


TERMS = (
    "b",
    "f",
    "o",
    "`my f`",
    "code",
    "log(c)",
    "a:f",
    "b * o",
    "(b + c)^2",
    "I(-a^2)",
    "I(2^-c^2)",
    "I(a - (b - c) / 10)",
    "I(a > 0.5)",
    "factor(o == 'hi')",
    "poly(c, 2, raw = TRUE)",
    "ifelse(f %in% c('red', 'blue'), 1L, 2.5)",
    "cut(b, c(-Inf, 50, Inf))",
    "ns(b, knots = 50, Boundary.knots = c(20, 80))",
)
PREPROCESSING_STEPS = (
    "",
    "train <- tibble::as_tibble(train)",
    "train <- train[90:1, ]",
    "row.names(train) <- 100050:99961",
    "row.names(train) <- paste('case', 1:90)",
    "train <- train[c(1:80, 1:10), ]",
    "levels(train$f)[4] <- 'unused'; levels(newdata$f)[4] <- 'unused'",
    "train$f <- as.character(train$f); newdata$f <- as.character(newdata$f)",
)
# Levels that R stores as numbers, and converts to strings only when they are read.
ADD_CODE = """coded <- function(f) structure(
    as.integer(f), levels = as.character(c(100000L, 7L, 2000000L)), class = "factor")
    train$code <- coded(rev(train$o)); newdata$code <- coded(rev(newdata$o))"""


def add_code_column(newdata):
    """Add the column that `ADD_CODE` adds in R."""
    labels = np.array(["100000", "7", "2000000"])
    return newdata.assign(code=labels[newdata["o"].cat.codes[::-1]])


def check_random_model(package, seed, output_directory):
    """Return the outcome. A model that R can predict with must load and agree with R."""
    rng = np.random.default_rng(seed)
    task = TASKS[seed % len(TASKS)]
    terms = rng.choice(TERMS, size=rng.integers(1, 5), replace=False)
    formula = "y ~ ." if rng.random() < 0.15 else " + ".join(["y ~ a", *terms])
    arguments = {"B": int(rng.choice([1, 2, 2, 3, 5, 9])), "cost": rng.choice([1, 10])}
    path = Path(output_directory) / "model.rds"
    setup_code = f"{ADD_CODE}; {rng.choice(PREPROCESSING_STEPS)}"
    try:
        newdata, expected = fit_and_save_in_r(
            package, formula, task, path, seed=seed, arguments=arguments, setup_code=setup_code
        )
    except RError:
        return "R cannot fit"
    try:
        model = rm.readRDS(path)
    except ModelFileError as error:
        if expected["predicted"] is None and "R cannot predict with it either" in str(error):
            return "R cannot predict"
        raise
    assert_predictions_match(model, add_code_column(newdata), expected)
    return "agreed"
