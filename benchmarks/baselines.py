"""Baseline models with typical settings. Each is fitted on `train` and predicts `test`.

Classifiers return probabilities of shape (n_test_rows, n_classes), and regressors values of shape
(n_test_rows,). The boosting libraries are installed only in the peer interpreter, whose Python has
no `lazy import`, so they are imported inside their functions.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.peer_process import call_in_peer_process
from benchmarks.report import TimedResult, time_call

type Array = NDArray[Any]
type TrainTestSplit = tuple[pd.DataFrame, pd.DataFrame]
type FitPredict = Callable[[pd.DataFrame, pd.DataFrame], Any]


def is_classification(table: pd.DataFrame) -> bool:
    return table["y"].dtype == "category"


def _encode_features(train: pd.DataFrame, test: pd.DataFrame) -> tuple[Array, Array]:
    """One-hot encode the factors and standardize the numeric columns."""
    x, x_test = (pd.get_dummies(table.drop(columns="y"), dtype=float) for table in (train, test))
    if numeric := list(train.drop(columns="y").select_dtypes("number")):
        scaler = StandardScaler().fit(x[numeric])
        x[numeric] = scaler.transform(x[numeric])
        x_test[numeric] = scaler.transform(x_test[numeric])
    return x.to_numpy(), x_test.to_numpy()


def fit_predict_forest(train: pd.DataFrame, test: pd.DataFrame) -> Array:
    x, x_test = _encode_features(train, test)
    if is_classification(train):
        model = RandomForestClassifier(500, n_jobs=-1, random_state=0)
        return model.fit(x, train["y"].cat.codes).predict_proba(x_test)
    return RandomForestRegressor(500, n_jobs=-1, random_state=0).fit(x, train["y"]).predict(x_test)


def fit_predict_gpboost(
    train: pd.DataFrame, test: pd.DataFrame, groups: list[str], slope: str | None
) -> Array:
    """Choose the depth and the rounds on a fifth of the rows, then refit on all of them.

    `groups` has factors, or crossings such as "a:b". `slope` varies by the first of them.
    """
    import gpboost

    table = pd.concat([train, test], ignore_index=True)
    x = table.drop(columns="y").select_dtypes("number").to_numpy()
    codes = np.column_stack([table.groupby(group.split(":")).ngroup() for group in groups])

    def select_effects(rows: slice, suffix: str = "") -> dict[str, Any]:
        covariates = table[[slope]].to_numpy()[rows] if slope else None
        return {f"group_data{suffix}": codes[rows], f"group_rand_coef_data{suffix}": covariates}

    def fit_booster(depth: int, n_rounds: int, n_rows: int) -> Any:
        rows, held_out = slice(n_rows), slice(n_rows, len(train))
        effects = gpboost.GPModel(
            **select_effects(rows),
            ind_effect_group_rand_coef=[1] if slope else None,
            matrix_inversion_method="cholesky",  # at these sizes the default is slower
        )
        dataset = gpboost.Dataset(x[rows], table["y"][rows])
        stopping = {}
        if n_rows < len(train):
            effects.set_prediction_data(**select_effects(held_out, "_pred"))
            validation = dataset.create_valid(x[held_out], table["y"][held_out])
            stopping = {"valid_sets": validation, "early_stopping_rounds": 20, "verbose_eval": 0}
        parameters = {"learning_rate": 0.1, "max_depth": depth, "metric": "l2", "verbose": -1}
        return gpboost.train(parameters, dataset, n_rounds, effects, **stopping)

    trials = {depth: fit_booster(depth, 1000, len(train) * 4 // 5) for depth in (2, 5)}
    depth = min(trials, key=lambda depth: trials[depth].best_score["valid_0"]["l2"])
    booster = fit_booster(depth, trials[depth].best_iteration, len(train))
    test_rows = slice(len(train), None)
    return booster.predict(x[test_rows], **select_effects(test_rows, "_pred"))["response_mean"]


def fit_predict_catboost(train: pd.DataFrame, test: pd.DataFrame) -> Array:
    """Use CatBoost's defaults, with its native support for factors and missing values."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    factors = list(train.drop(columns="y").select_dtypes("category"))
    x, x_test = (
        table.drop(columns="y").assign(**{name: table[name].cat.codes for name in factors})
        for table in (train, test)
    )
    options = {"cat_features": factors, "verbose": False, "allow_writing_files": False}
    if is_classification(train):
        return CatBoostClassifier(**options).fit(x, train["y"].cat.codes).predict_proba(x_test)
    return CatBoostRegressor(**options).fit(x, train["y"]).predict(x_test)


def fit_predict_lightgbm(train: pd.DataFrame, test: pd.DataFrame) -> Array:
    """Use early stopping on 20% of the rows, and native support for factors and missing values."""
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    x, x_test = (table.drop(columns="y") for table in (train, test))
    x.columns = x_test.columns = [f"x{index}" for index in range(x.shape[1])]
    y = train["y"].cat.codes if is_classification(train) else train["y"]
    validation_mask = np.arange(len(x)) % 5 == 0
    estimator_class = LGBMClassifier if is_classification(train) else LGBMRegressor
    model = estimator_class(n_estimators=5000, verbose=-1).fit(
        x[~validation_mask],
        y[~validation_mask],
        eval_X=x[validation_mask],
        eval_y=y[validation_mask],
        callbacks=[early_stopping(50, verbose=False)],
    )
    return model.predict_proba(x_test) if is_classification(train) else model.predict(x_test)


def fit_predict_svm(train: pd.DataFrame, test: pd.DataFrame) -> Array:
    """Use an RBF SVM, with C and gamma from a grid search on the benchmark's loss."""
    x, x_test = _encode_features(train, test)
    classification = is_classification(train)
    observed = train["y"].cat.codes if classification else train["y"]
    y = observed if classification else (observed - observed.mean()) / observed.std()
    folds = (StratifiedKFold if classification else KFold)(5, shuffle=True, random_state=0)
    estimator_class = SVC if classification else SVR
    gammas = 4.0 ** np.arange(-3, 2) / x.var(axis=0).sum()
    kernel_matrices = {gamma: rbf_kernel(x, gamma=gamma) for gamma in gammas}

    def compute_cv_loss(cost: float, gamma: float) -> float:
        model = estimator_class(C=cost, kernel="precomputed")
        method = "decision_function" if classification else "predict"
        held_out = cross_val_predict(model, kernel_matrices[gamma], y, cv=folds, method=method)
        if classification:
            return _compute_calibrated_brier_score(held_out, y.to_numpy())
        return np.mean((held_out - y) ** 2)

    grid = list(product([0.25, 1, 4, 16, 64], gammas))
    losses = Parallel(-1, prefer="threads")(delayed(compute_cv_loss)(*point) for point in grid)
    cost, gamma = grid[int(np.argmin(losses))]
    best_model = estimator_class(C=cost, gamma=gamma)
    if classification:
        calibrated = CalibratedClassifierCV(best_model, cv=folds, ensemble=False)
        return calibrated.fit(x, y).predict_proba(x_test)
    return observed.mean() + observed.std() * best_model.fit(x, y).predict(x_test)


def _compute_calibrated_brier_score(decisions: Array, y: Array) -> float:
    """Score `decisions` after one-vs-rest Platt scaling, as in CalibratedClassifierCV."""
    decisions = np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions
    probabilities = np.column_stack(
        [
            LogisticRegression(alpha=0.01)
            .fit(column[:, None], y == class_index)
            .predict_proba(column[:, None])[:, 1]
            for class_index, column in enumerate(decisions.T)
        ]
    )
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return float(np.mean((probabilities - np.eye(probabilities.shape[1])[y]) ** 2))


def _time_after_warm_up(fit_predict: FitPredict, splits: list[TrainTestSplit]) -> list[TimedResult]:
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["x", "y"])
    fit_predict(table, table)  # imports and initializes the library
    return [time_call(fit_predict, train, test) for train, test in splits]


def time_in_peer_process(
    fit_predict: FitPredict, splits: list[TrainTestSplit]
) -> list[TimedResult]:
    """Return the predictions for each split, with times measured inside the peer process."""
    return call_in_peer_process(_time_after_warm_up, fit_predict, splits)
