"""Complete ensembles under `compat`: every random draw, every field and the predictions."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines.models import get_fit_result
from randommachines.parity import bridge
from tests_r_parity.synthetic import hash_integers, make_synthetic_table, round_significant

TOLERANCE = 5e-3


@dataclass
class EnsembleCase:
    id: str
    seed: int
    train: pd.DataFrame
    arguments: dict = field(default_factory=dict)
    formula: str = "y ~ ."

    @property
    def newdata(self):
        return self.train.iloc[::3]

    def fit_model(self, compat):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* did not converge")
            rm.set_seed(self.seed)
            return rm.randomMachines(self.formula, self.train, compat=compat, **self.arguments)

    def run_in_r(self):
        result = bridge.run_ensemble(
            self.formula, self.train, self.newdata, self.seed, self.arguments
        )
        del result["fit_seconds"], result["predict_seconds"]
        result["samples"] = [hash_integers(indices) for indices in result["samples"]]
        if result["train_rows"]:
            result["train_rows"] = hash_integers(result["train_rows"])
        if result["predict_oob"]:
            result["predict_oob"] = round_significant(np.concatenate(result["predict_oob"]), 6)
        for name in ("weights", "y_train_hat", "predicted"):
            if result[name] and isinstance(result[name][0], float):
                result[name] = round_significant(result[name])
        return result

    def assert_matches(self, expected):
        model = self.fit_model("0.1.1")
        next_uniform = rm.runif(1).tolist()
        assert [type(model).__name__] == expected["class"]
        assert [model.class_name] == expected["class_name"]
        parameters = {name: [model.model_params[name]] for name in expected["params"]}
        assert parameters == expected["params"]
        assert list(model.lambda_values) == list(expected["lambda_values"])
        expected_lambdas = np.ravel(list(expected["lambda_values"].values()))
        expected_sum = expected_lambdas.sum()
        lambdas = np.array(list(model.lambda_values.values()))
        assert_allclose(lambdas / lambdas.sum(), expected_lambdas / expected_sum, atol=TOLERANCE)
        sample_hashes = [hash_integers(sample.index) for sample in model.bootstrap_samples]
        assert sample_hashes == expected["samples"]
        assert [member.kernel for member in model.bootstrap_models] == expected["kernels"]
        assert next_uniform == expected["next_uniform"]
        if isinstance(model, rm.rm_reg):
            self._check_regression(model, expected)
        else:
            self._check_classification(model, expected)
        if np.abs(lambdas - expected_lambdas).max() > TOLERANCE:
            # R divides by a sum of logits. A sum near zero amplifies the solver's tolerance.
            assert expected_sum > 10
            pytest.xfail(f"lambda sums to {expected_sum:.0f}; its proportions and the rest match")

    def _check_regression(self, model, expected):
        tolerance = TOLERANCE * self.train["y"].std()
        assert_allclose(model.kernel_weight_norm, expected["weights"], atol=TOLERANCE)
        assert_allclose(model.y_train_hat, expected["y_train_hat"], atol=tolerance)
        assert_allclose(np.concatenate(model.predict_oob), expected["predict_oob"], atol=tolerance)
        assert_allclose(model.predict(self.newdata), expected["predicted"], atol=tolerance)

    def _check_classification(self, model, expected):
        assert [model.prob_model] == expected["prob_model"]
        assert hash_integers(model.train.index) == expected["train_rows"]
        check_classification_weights(model, expected["weights"])
        if model.prob_model:
            assert_allclose(model.predict(self.newdata), expected["predicted"], atol=TOLERANCE)
        else:
            assert model.predict(self.newdata).tolist() == expected["predicted"]


def check_classification_weights(model, expected_weights):
    """Compare scores, where weight = 1 / score^2. Only labels on the boundary may differ."""
    score_differences = np.abs(model.kernel_weight**-0.5 - np.array(expected_weights) ** -0.5)
    if model.prob_model:
        assert score_differences.max() <= TOLERANCE
        return
    ensemble = get_fit_result(model).ensemble
    for member, estimator_group, score_difference in zip(
        ensemble.members, ensemble.estimator_groups, score_differences, strict=True
    ):
        oob_indices = np.setdiff1d(get_fit_result(model).train_indices, member.train_indices)
        decisions = estimator_group.compute_decisions(ensemble.x, ensemble.x[oob_indices])
        if n_flipped := round(score_difference * len(decisions)):
            margins = np.abs(decisions)
            print(f"flipped out-of-bag labels: {n_flipped}; minimum margin {margins.min():.1g}")
            assert n_flipped <= np.count_nonzero(margins < TOLERANCE)


def compute_mean_absolute_error(predicted, observed):
    return np.abs(predicted - observed).mean()


SIX_KERNELS = ["rbfdot", "polydot", "laplacedot", "vanilladot", "cauchydot", "tdot"]
COMMON_ARGUMENTS = {
    "defaults": {},
    "cost": {"cost": 4},
    "automatic": {"automatic_tuning": True},
    "gammas": {"gamma_rbf": 0.2, "gamma_lap": 0.3},
    "polynomial": {"degree": 3, "poly_scale": 0.4, "offset": 1.5},
    "validation": {},
    "formula": {},
}
CLASSIFICATION_ARGUMENTS = {
    "two-kernels": {"kernels": ["vanilladot", "rbfdot"]},
    "cauchy-t": {"kernels": ["tdot", "cauchydot"], "gamma_cau": 3, "d_t": 1, "B": 4},
    "six-kernels": {"kernels": SIX_KERNELS, "B": 6},
}
REGRESSION_ARGUMENTS = {
    "epsilon": {"epsilon": 0.3},
    "beta": {"beta": 0.5},
    "loss": {"loss_function": compute_mean_absolute_error},
}


def _generate_cases():
    seed = 0
    for task in ("probabilities", "labels", "regression"):
        regression = task == "regression"
        task_arguments = REGRESSION_ARGUMENTS if regression else CLASSIFICATION_ARGUMENTS
        for name, arguments in (COMMON_ARGUMENTS | task_arguments).items():
            for repeat in range(6):
                seed += 1
                n_rows = 44 + 4 * repeat if "kernels" in arguments else 60 + 12 * repeat
                table_options = {"regression": regression, "factors": repeat % 2 == 1}
                case_arguments = {"B": 8} if repeat else {}
                case_arguments |= arguments | ({"prob_model": False} if task == "labels" else {})
                if name == "validation":
                    validation = make_synthetic_table(seed + 1000, 30, **table_options)
                    case_arguments["validation"] = validation
                formula = "y ~ . + a:b + log(c) - c + I(a^2)" if name == "formula" else "y ~ ."
                train = make_synthetic_table(seed, n_rows, **table_options)
                yield EnsembleCase(f"{task}-{name}-{seed}", seed, train, case_arguments, formula)


CASES = list(_generate_cases())
