"""The fitted models, with R's field names."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from randommachines._ensemble.ensemble import Member
from randommachines._ensemble.prediction import Predictor
from randommachines._ensemble.sampler import find_out_of_bag
from randommachines._ensemble.settings import ARGUMENTS
from randommachines._ensemble.tasks import DEFAULT_THRESHOLD, predict_classes
from randommachines._model.description import describe_fit, format_facts
from randommachines._model.fit_result import FitResult
from randommachines._model.prediction import predict_frame, predict_intervals, predict_quantiles
from randommachines._model.thresholds import check_threshold
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.checks import check_choice, check_number, reject_argument
from randommachines.errors import ArgumentError, ArgumentTypeError
from randommachines.metrics import RMSE

_DEFAULT_QUANTILES = (0.1, 0.5, 0.9)


class BootstrapSamples(Sequence[pd.DataFrame]):
    """Each member's sample, built from its row indices on access."""

    def __init__(self, fit_result: FitResult, members: list[Member]) -> None:
        self._fit_result = fit_result
        self._members = members

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return BootstrapSamples(self._fit_result, self._members[index])
        return self._fit_result.restore_frame(self._members[index].train_indices)

    def __repr__(self) -> str:
        return f"<{len(self)} bootstrap samples; [0] is the first, as a DataFrame>"


class Model:
    """The base class of `rm_class` and `rm_reg`. `randomMachines` and `load` create models."""

    LAMBDA_KEYS: ClassVar = {name: spec.lambda_key for name, spec in KERNEL_SPECS.items()}
    _PREDICTION_TYPES: ClassVar[tuple[str | None, ...]]

    def __init__(self, fit_result: FitResult) -> None:
        self._fit_result = fit_result

    @property
    def class_name(self) -> str:
        """The name of the response."""
        return self._fit_result.model_spec.response.name

    @property
    def train(self) -> pd.DataFrame:
        """The formula's variables in the training rows of the holdout split, in drawn order."""
        return self._fit_result.restore_frame(self._fit_result.train_indices)

    @property
    def lambda_values(self) -> dict[str, float]:
        """Each kernel's probability of being drawn, under R's names such as `RBF_Kern`."""
        scores = self._fit_result.ensemble.kernel_scores
        return {self.LAMBDA_KEYS[score.kernel]: score.probability for score in scores}

    @property
    def model_params(self) -> dict[str, Any]:
        """`class_name`, `formula` and every fitting argument except the tables.

        After `tune=True`, a hyperparameter that was not passed is None, and there are more keys.
        `["tuned"][kernel]` has the selected hyperparameters, and `["column_scales"]` the multiplier
        of each standardized column. `["compressed_columns"]` lists any columns whose heavy tails
        were compressed. The Manhattan kernel's columns, in [0, 1], have `["manhattan_scales"]`. In
        regression, `["squared_up_to"][kernel]` is the Huber delta: the error, beyond epsilon and in
        standard deviations of y, up to which the loss is squared.
        """
        fit = self._fit_result
        names = {"class_name": self.class_name, "formula": fit.model_spec.terms.source}
        params: dict[str, Any] = names | {name: getattr(fit.settings, name) for name in ARGUMENTS}
        params["loss_function"] = fit.settings.loss_function or RMSE
        if fit.settings.tune:
            params |= dict.fromkeys(fit.settings.unset) | _collect_tuned_params(fit)
        return params

    @property
    def bootstrap_models(self) -> list[Member]:
        """The members. Each has `kernel`, `loss` and `weight`."""
        return list(self._fit_result.ensemble.members)

    @property
    def bootstrap_samples(self) -> Sequence[pd.DataFrame]:
        """Each member's sample, as a DataFrame with the index of `train`."""
        return BootstrapSamples(self._fit_result, self._fit_result.ensemble.members)

    @property
    def oob_prediction(self) -> pd.Series | pd.DataFrame:
        """Each row of the table passed as `train`, predicted by the members not trained on it.

        Missing where every member trained on the row, or where the row was dropped as incomplete.
        """
        fit = self._fit_result
        output = np.full((len(fit.rows.index), fit.out_of_bag_predictions.shape[1]), np.nan)
        output[fit.rows.positions[fit.out_of_bag.indices]] = fit.out_of_bag_predictions
        return format_prediction(self, output, fit.rows.index)

    @property
    def oob_score(self) -> float:
        """The Brier score, accuracy or RMSE of `oob_prediction`."""
        fit = self._fit_result
        return fit.compute_score(fit.out_of_bag_predictions, fit.out_of_bag.indices)

    @property
    def inputs(self) -> pd.DataFrame:
        """Each column that `newdata` needs: its `type`, and its `levels` or its `min` and `max`.

        The types are number, integer, logical, text, factor, ordered, date, time and span.
        """
        spec = self._fit_result.model_spec
        values = self._fit_result.rows.values
        summaries = [spec.columns[name].summarize_values(values[name]) for name in spec.inputs]
        keys = [spec.columns[name].key for name in spec.inputs]
        index = pd.Index(keys, name="input", tupleize_cols=False)
        return pd.DataFrame(summaries, index, ["type", "levels", "min", "max"], dtype=object)

    def model_matrix(self, newdata: object) -> pd.DataFrame:
        """Return the unscaled predictors of `newdata`, with R's column names."""
        spec = self._fit_result.r_model_spec
        frame = spec.coerce_table(newdata)
        return pd.DataFrame(spec.transform_frame(frame), frame.index, spec.design.names)

    def predict(
        self,
        newdata: object,
        *,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        quantiles: float | Sequence[float] | None = None,
        threshold: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the rows of `newdata`. See the function `predict`."""
        type = check_choice("type", type, self._PREDICTION_TYPES)
        if not 0 < check_number("level", level) < 1:
            reject_argument("level", level, "between 0 and 1, such as 0.95")
        interval = check_choice("interval", interval, (None, "none", "prediction"))
        fit = self._fit_result
        if interval == "prediction" and fit.ensemble.task.n_classes:
            raise ArgumentError("`interval` applies to regression, and this model is a classifier.")
        if interval == "prediction" and type == "quantiles":
            raise ArgumentError('Pass either `interval` or type="quantiles", not both.')
        if quantiles is not None and type != "quantiles":
            raise ArgumentError('`quantiles` needs type="quantiles", and a regression model.')
        cutoff = DEFAULT_THRESHOLD if threshold is None else check_threshold(fit, threshold)
        if threshold is not None and type != "class":
            raise ArgumentError(f'`threshold` needs type="class"; got type={type!r}.')
        if type == "prob" and not fit.settings.prob_model:
            raise ArgumentError('`type="prob"` needs a model fitted with prob_model=True.')

        frame = fit.model_spec.coerce_table(newdata)
        if interval == "prediction":
            bounds = predict_intervals(fit, frame, float(level))
            return pd.DataFrame(bounds, frame.index, ["fit", "lwr", "upr"])
        if type == "quantiles":
            levels = _check_quantiles(_DEFAULT_QUANTILES if quantiles is None else quantiles)
            return pd.DataFrame(predict_quantiles(fit, frame, levels), frame.index, levels)
        return format_prediction(self, predict_frame(fit, frame), frame.index, type, cutoff)

    def __repr__(self) -> str:
        kernels = [member.kernel for member in self.bootstrap_models]
        scores = self._fit_result.ensemble.kernel_scores
        counts = ", ".join(f"{kernels.count(score.kernel)} {score.kernel}" for score in scores)
        lambdas = ", ".join(f"{score.kernel} {score.probability:.3f}" for score in scores)
        facts = [("Members", f"{len(kernels)} ({counts})"), ("Lambda", lambdas)]
        return format_facts(describe_fit(self._fit_result) + facts)


def _collect_tuned_params(fit: FitResult) -> dict[str, Any]:
    scores = fit.ensemble.kernel_scores
    names = fit.model_spec.design.names
    params: dict[str, Any] = {"kernels": tuple(score.kernel for score in scores)}
    params["tuned"] = {score.kernel: dict(score.tuned_parameters) for score in scores}
    if not fit.ensemble.task.n_classes:
        params["squared_up_to"] = {score.kernel: score.huber_delta for score in scores}
    for score in scores:
        is_manhattan = KERNEL_SPECS[score.kernel].role == "manhattan"
        # In leaves the Gaussian kernel uses quantiles too, which neither key describes.
        if score.feature_scales is not None and score.uses_quantiles == is_manhattan:
            key = "manhattan_scales" if is_manhattan else "column_scales"
            params[key] = dict(zip(names, score.feature_scales.tolist(), strict=True))
        if score.asinh_features is not None:
            params["compressed_columns"] = [names[index] for index in score.asinh_features]
    return params


def _check_quantiles(quantiles: Any) -> Floats:
    values = [quantiles] if np.ndim(quantiles) == 0 else quantiles
    levels = np.array([check_number("quantiles", value) for value in values])
    if not len(levels) or not ((levels > 0) & (levels < 1)).all():
        reject_argument("quantiles", quantiles, "numbers between 0 and 1, such as [0.1, 0.5, 0.9]")
    return levels


class rm_class(Model):
    """A fitted classifier, with the fields of R's `rm_class`."""

    _PREDICTION_TYPES: ClassVar = None, "response", "class", "prob"

    @property
    def kernel_weight(self) -> Floats:
        """Each member's weight, not normalized."""
        return np.array([member.weight for member in self.bootstrap_models])

    @property
    def prob_model(self) -> bool:
        """Whether the model predicts probabilities."""
        return self._fit_result.settings.prob_model

    prob = prob_model  # the name in R's manual

    @property
    def levels(self) -> list[Any]:
        """The classes, in order."""
        return list(self._fit_result.model_spec.response.classes)


class rm_reg(Model):
    """A fitted regression model, with the fields of R's `rm_reg`."""

    _PREDICTION_TYPES: ClassVar = None, "response", "quantiles"
    # R spells two keys differently in regression, and lists them first.
    _R_KEYS: ClassVar = {"vanilladot": "Lin_Kern", "polydot": "Pol_Kern"}
    LAMBDA_KEYS: ClassVar = _R_KEYS | Model.LAMBDA_KEYS | _R_KEYS

    @property
    def lambda_values(self) -> dict[str, float]:
        """Each kernel's probability of being drawn, under R's names and in R's order."""
        lambdas = super().lambda_values
        return {key: lambdas[key] for key in self.LAMBDA_KEYS.values() if key in lambdas}

    @property
    def kernel_weight_norm(self) -> Floats:
        """Each member's weight. They sum to 1."""
        return np.array([member.weight for member in self.bootstrap_models])

    @cached_property
    def y_train_hat(self) -> pd.Series:
        """The fitted values of the training rows of the holdout split, in drawn order."""
        fit = self._fit_result
        if fit.r_fitted_values:
            return pd.Series(fit.r_fitted_values["y_train_hat"], name=self.class_name)
        return self._predict_rows(fit.predictor, fit.train_indices, held_out=False)

    @cached_property
    def predict_oob(self) -> list[pd.Series]:
        """Each member's predictions for the training rows outside its sample."""
        fit = self._fit_result
        if fit.r_fitted_values:
            return [pd.Series(y, name=self.class_name) for y in fit.r_fitted_values["predict_oob"]]
        group_ids = fit.member_out_of_bag.structure.group_ids
        predictions = []
        for index, member in enumerate(fit.ensemble.members):
            predictor = Predictor(fit.ensemble, member_index=index)
            test_indices = find_out_of_bag(fit.train_indices, member.train_indices, group_ids)
            predictions.append(self._predict_rows(predictor, test_indices, held_out=True))
        return predictions

    def _predict_rows(self, predictor: Predictor, indices: Ints, *, held_out: bool) -> pd.Series:
        fit = self._fit_result
        y = predictor.predict_training_rows(fit.features, indices, held_out=held_out)[:, 0]
        return pd.Series(y, fit.rows.index[fit.rows.positions[indices]], name=self.class_name)


def create_model(fit_result: FitResult) -> rm_class | rm_reg:
    return (rm_class if fit_result.ensemble.task.n_classes else rm_reg)(fit_result)


def format_prediction(
    model: Model,
    output: Floats,
    index: pd.Index,
    type: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> pd.Series | pd.DataFrame:
    """Convert an ensemble's (n_rows, max(n_classes, 1)) `output` to the result of `predict`."""
    response = model._fit_result.model_spec.response
    if not isinstance(model, rm_class):
        return pd.Series(output[:, 0], index, name=response.name)
    if type == "class" or not model.prob_model:
        codes = np.where(np.isnan(output[:, 0]), -1, predict_classes(output, threshold))
        return pd.Series(response.decode(codes), index, name=response.name)
    if type == "prob" or len(model.levels) > 2:
        return pd.DataFrame(output, index, pd.Index(model.levels, tupleize_cols=False))
    return pd.Series(output[:, 1], index, name=model.levels[1])


def get_fit_result(model: object, argument: str = "model") -> FitResult:
    """Return the internals of `model`, or raise an error that names `argument`."""
    if isinstance(model, Model):
        return model._fit_result
    is_estimator = type(model).__module__ == "randommachines.sklearn"
    hint = " Fit the estimator, and pass its `model_`." if is_estimator else ""
    message = f"`{argument}` must be a model from randomMachines(); got {type(model).__name__}."
    raise ArgumentTypeError(message + hint)
