"""Random Machines as scikit-learn estimators. Requires the `sklearn` extra."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from randommachines import errors
from randommachines._ensemble.tasks import select_top_class
from randommachines._formula.columns.dtypes import unmask_array
from randommachines._formula.columns.labels import format_label, quote_name
from randommachines._formula.columns.tables import coerce_frame, normalize_name
from randommachines._formula.terms import MAX_COLUMNS
from randommachines._model.fitting import fit_tables
from randommachines._utils.checks import check_integer
from randommachines._utils.memory import can_allocate, format_bytes
from randommachines.inspection.explain import importance
from randommachines.models import create_model, get_fit_result

with errors.require_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import accuracy_score, r2_score
    from sklearn.utils import check_consistent_length, check_random_state
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

# Each predicts the training rows at least once.
_EXPENSIVE_ATTRIBUTES = ("feature_importances_", "oob_score_")


# The dataclass generates only `__init__`, from whose signature scikit-learn reads the parameters.
@dataclass(kw_only=True, repr=False, eq=False)
class _RandomMachines(BaseEstimator):  # type: ignore[misc]
    # The fit must keep the groups together too, so it requests them as a group splitter does.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    B: int = 25
    cost: float | None = None
    automatic_tuning: bool = False
    gamma_rbf: float | None = None
    gamma_lap: float | None = None
    degree: int | None = None
    poly_scale: float | None = None
    offset: float | None = None
    gamma_cau: float | None = None
    d_t: float | None = None
    kernels: str | Sequence[str] | None = None
    compat: str | None = None
    solver: str = "auto"
    sample_size: float | None = None
    tune: bool = False
    na_action: str = "impute"
    n_jobs: int | None = -1
    progress: bool | str = False
    random_state: int | np.random.RandomState | None = None

    def _validate_features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Convert `X`: a table keeps its dtypes, and anything else must be a numeric array."""
        if hasattr(X, "columns"):
            table = coerce_frame(X, "X")
            validate_data(self, table, reset=reset, skip_check_array=True)
        else:
            array = validate_data(
                self,
                unmask_array(X),
                reset=reset,
                accept_sparse="csr",
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
            )
            _check_dense_size(array, n_copies=6 if reset else 2)
            table = pd.DataFrame(array.toarray() if issparse(array) else array)
        # scikit-learn matches columns by position, and has already checked any names.
        return table.set_axis(self._get_feature_names(), axis=1)

    def _get_feature_names(self) -> Any:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_
        return [f"x{index}" for index in range(self.n_features_in_)]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        table = self._validate_features(X, reset=True)
        response, overrides = self._encode_target(y, table)
        arguments = self.get_params(deep=False) | overrides
        # Indexes are dropped, since scikit-learn pairs rows by position.
        arguments["groups"] = groups.array if isinstance(groups, pd.Series) else groups
        weights = np.asanyarray(sample_weight)
        arguments["weights"] = weights if weights.ndim else None  # a scalar weight has no effect
        arguments["seed"] = _derive_seed(self.random_state)
        name = _choose_response_name(y, table)
        formula = self._FORMULA.format(quote_name(name))
        train = table.assign(**{name: response})
        fit, messages = fit_tables(formula, train, None, arguments, allow_rare_classes=True)
        for message in messages:
            errors.warn(message)
        # The regressor's formula has as.numeric(y), but its users should see only y.
        spec = replace(fit.model_spec, response=replace(fit.model_spec.response, name=name))
        self.model_ = create_model(replace(fit, model_spec=spec))
        # A mutable cache, since only `fit` may set an estimator's attributes.
        self._importances: list[NDArray[Any]] = []
        return self

    def _validate_target(self, y: Any, table: pd.DataFrame, *, dtype: Any) -> NDArray[Any]:
        if y is None:
            name = type(self).__name__
            raise errors.DataError(f"{name} requires y to be passed, but the target y is None.")
        array = check_array(unmask_array(y), ensure_2d=False, dtype=dtype, input_name="y")
        target: NDArray[Any] = column_or_1d(array, warn=True)
        check_consistent_length(table, target)
        if pd.isna(target).any():
            raise errors.DataError("Input y contains NaN.")
        return target

    def _predict_rows(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self, "model_")
        predicted = self.model_.predict(self._validate_features(X, reset=False), **options)
        if predicted.isna().to_numpy().any():
            message = 'X contains NaN, and every row needs a prediction. Use na_action="impute".'
            raise errors.DataError(message)
        return predicted

    @property
    def oob_score_(self) -> float:
        check_is_fitted(self, "model_")
        fit = get_fit_result(self.model_)
        if fit.warn_if_undercovered("The out-of-bag score is missing"):
            return math.nan
        y = fit.y[fit.out_of_bag.indices]
        weights = fit.out_of_bag.get_weights(fit.out_of_bag.indices)
        output = fit.out_of_bag_predictions
        if fit.ensemble.task.n_classes:
            return float(accuracy_score(y, select_top_class(output), sample_weight=weights))
        return float(r2_score(y, output[:, 0], sample_weight=weights))

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """Out-of-bag permutation importances, clipped at 0 and normalized to sum to 1."""
        check_is_fitted(self, "model_")
        if not self._importances:
            by_input = importance(self.model_)["importance"].clip(lower=0)
            # A column that the model does not use, such as that of `groups`, gets 0.
            values = by_input.reindex(self._get_feature_names(), fill_value=0).to_numpy()
            self._importances.append(values / (values.sum() or 1))
        return self._importances[0]

    def __dir__(self) -> list[str]:
        """Omit the expensive attributes, since a notebook's display reads all that are listed."""
        names = [name for name in object.__dir__(self) if name not in _EXPENSIVE_ATTRIBUTES]
        return [name for name in names if name.startswith("_") or hasattr(self, name)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.na_action == "impute"
        return tags


def _check_dense_size(array: Any, n_copies: int) -> None:
    """Raise, before any copy is made, if `array` is too wide or too large to densify."""
    n_rows, n_columns = array.shape
    advice = "Use fewer columns, as from SelectKBest or TruncatedSVD"
    if n_columns > MAX_COLUMNS:
        message = f"X has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. {advice}."
        raise errors.DataError(message)
    n_bytes = n_copies * 8 * n_rows * n_columns
    if issparse(array) and not can_allocate(n_bytes):
        raise errors.MemoryLimitError(
            f"X is used in dense form, and its {n_rows:,} rows and {n_columns:,} columns need "
            f"about {format_bytes(n_bytes)} of memory. {advice}, or fewer rows."
        )


def _choose_response_name(y: Any, table: pd.DataFrame) -> str:
    """Return the name of `y` if it is valid in a formula, or "y", made unique by underscores."""
    label = y.columns[0] if hasattr(y, "columns") else getattr(y, "name", None)
    is_valid = isinstance(label, str) and normalize_name(label).strip(".")
    name = normalize_name(label) if is_valid else "y"
    feature_names = {normalize_name(column) for column in table.columns}
    while name in feature_names:
        name += "_"
    return name


def _derive_seed(random_state: Any) -> int:
    """Return a seed for R's stream. Unlike in `randomMachines`, None uses numpy's global state."""
    if not isinstance(random_state, Integral):
        return int(check_random_state(random_state).randint(2**31 - 1))
    seed = check_integer("random_state", random_state, minimum=-(2**31), maximum=2**32 - 1)
    return seed - 2**32 if seed >= 2**31 else seed  # R's seeds are signed


@dataclass(kw_only=True, repr=False, eq=False)
class RandomMachinesClassifier(ClassifierMixin, _RandomMachines):  # type: ignore[misc]
    """A classifier, whatever the dtype of `y`.

    It takes the arguments of `randomMachines`, with `random_state` instead of `seed`. None means
    R's default or, with `tune=True`, a hyperparameter to tune. `X` is a numeric array, dense or
    sparse, or a DataFrame that may contain categories and text. Missing values are imputed by
    default. `fit` also takes `sample_weight` and `groups`, and with metadata routing enabled it
    requests `groups` by default.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The sorted classes.
    model_ : rm_class
        The fitted model, for `summary`, `importance`, `plot` and `save`.
    oob_score_ : float
        The out-of-bag accuracy, or R² for the regressor.
    feature_importances_ : numpy.ndarray
        One for each column of `X`, computed on first access.
    n_features_in_, feature_names_in_
        As for any estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomMachinesClassifier(random_state=0).fit(X, y).predict_proba(X).shape
    (150, 3)
    """

    _FORMULA = "{} ~ ."
    prob_model: bool = True
    class_weight: str | Mapping[Any, float] | None = None

    def _encode_target(self, y: Any, table: pd.DataFrame) -> tuple[Any, dict[str, Any]]:
        """Return the response column, and the fitting arguments that depend on its labels."""
        target = self._validate_target(y, table, dtype=None)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        # `model_` has the caller's labels, unless some would be read as missing or as equal.
        self._labels = self.classes_.tolist()
        if len(set(map(format_label, self._labels)) - {""}) < len(self._labels):
            self._labels = list(range(len(self._labels)))
        weights = self.class_weight
        if isinstance(weights, Mapping):
            weights = self._relabel_class_weight(weights, y)
        return pd.Categorical.from_codes(codes, pd.Index(self._labels)), {"class_weight": weights}

    def _relabel_class_weight(self, weights: Mapping[Any, float], y: Any) -> dict[Any, float]:
        """Return the weights of the classes in `y`, keyed by the labels of `model_`.

        Another key must be a category of `y` unless, as in `SVC`, every class has a weight.
        """
        labels = dict(zip(self.classes_.tolist(), self._labels, strict=True))
        dtype = getattr(y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y, "dtype", None)
        categories = dtype.categories.tolist() if isinstance(dtype, pd.CategoricalDtype) else []
        unknown = [key for key in weights if key not in labels and key not in categories]
        if unknown and labels.keys() - weights.keys():
            raise errors.ArgumentError(
                f"`class_weight` names {errors.format_values(unknown)}, but the classes are "
                f"{errors.format_values(labels)}. "
                "If a fold can lack a class, give every class a weight, or make `y` categorical."
            )
        return {labels[key]: weight for key, weight in weights.items() if key in labels}

    def _find_class_indices(self) -> NDArray[Any]:
        """Locate the model's classes in `classes_`. It lacks a class with no retained rows."""
        classes = get_fit_result(self.model_).model_spec.response.classes
        return np.array([self._labels.index(label) for label in classes])

    def predict(self, X: Any) -> NDArray[Any]:
        codes = self._predict_rows(X, type="class").cat.codes.to_numpy()
        return np.asarray(self.classes_[self._find_class_indices()[codes]])

    @available_if(lambda self: self.prob_model)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        predicted = self._predict_rows(X, type="prob")
        probabilities = np.zeros((len(predicted), len(self.classes_)))
        probabilities[:, self._find_class_indices()] = predicted
        return probabilities


@dataclass(kw_only=True, repr=False, eq=False)
class RandomMachinesRegressor(RegressorMixin, _RandomMachines):  # type: ignore[misc]
    """A regressor, even if `y` is all zeros and ones. Otherwise as `RandomMachinesClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RandomMachinesRegressor(random_state=0).fit(X, y).predict(X).shape
    (442,)
    """

    _FORMULA = "as.numeric({}) ~ ."
    loss_function: Callable[..., float] | None = None
    epsilon: float | None = None
    beta: float | None = None

    def _encode_target(self, y: Any, table: pd.DataFrame) -> tuple[Any, dict[str, Any]]:
        return self._validate_target(y, table, dtype=np.float64), {}

    def predict(self, X: Any, *, interval: str | None = None, level: float = 0.95) -> NDArray[Any]:
        """Predict shape (n_rows,), or with `interval="prediction"` (n_rows, 3): fit, lwr, upr."""
        return np.array(self._predict_rows(X, interval=interval, level=level))
