"""Each deliberate difference: R's result, which `compat` reproduces, and the default result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import randommachines as rm
from randommachines.models import get_fit_result
from randommachines.parity.differences import list_applicable_differences
from tests.helpers import predict_member
from tests_r_parity.layers.ensembles import EnsembleCase
from tests_r_parity.layers.simulators import SimulationCase
from tests_r_parity.synthetic import make_synthetic_table

BINARY_TABLE = make_synthetic_table(1, 80, regression=False)
REGRESSION_TABLE = make_synthetic_table(2, 80, regression=True)
FACTOR_TABLE = make_synthetic_table(3, 80, regression=True, factors=True)
CASES = []


@dataclass
class DifferenceCase:
    id: str
    case: EnsembleCase | SimulationCase
    check_difference: Callable
    # The heading under which compare_with_r reports it.
    heading: str

    def run_in_r(self):
        return self.case.run_in_r()

    def assert_matches(self, expected):
        self.case.assert_matches(expected)
        if isinstance(self.case, SimulationCase):
            columns = np.reshape(expected["values"], (len(expected["names"]), -1))
            default = getattr(rm, self.case.name)(**self.case.arguments, seed=self.case.seed)
            self.check_difference(columns, default)
            return
        default = self.case.fit_model(None)
        self.check_difference(expected, default, self.case)
        compat = self.case.fit_model("0.1.1")
        reported = list_applicable_differences(get_fit_result(compat), get_fit_result(default))
        assert any(text.startswith(self.heading) for text in reported)


def register_fit_case(case_id, heading, train, formula="y ~ .", seed=1, **arguments):
    case = EnsembleCase("", seed, train, {"B": 6} | arguments, formula)
    return lambda check: CASES.append(DifferenceCase(case_id, case, check, heading))


def register_simulation_case(case_id, name, **arguments):
    case = SimulationCase(name, 1, arguments)
    return lambda check: CASES.append(DifferenceCase(case_id, case, check, ""))


def predict_variant(case, compat, train=None, **overrides):
    """Refit `case` with another table or other arguments, and return its predictions."""
    train = case.train if train is None else train
    variant = replace(case, train=train, arguments=case.arguments | overrides)
    return variant.fit_model(compat).predict(variant.newdata).to_numpy()


def compute_max_difference(first, second):
    return np.abs(first - second).max()


def assert_only_r_ignores_arguments(expected, default, case, **default_arguments):
    compat_predicted = predict_variant(case, "0.1.1", **default_arguments)
    assert_allclose(compat_predicted, expected["predicted"], atol=5e-3)
    default_predicted = predict_variant(case, None, **default_arguments)
    assert compute_max_difference(default_predicted, default.predict(case.newdata)) > 0.02


def predict_out_of_bag(model, member_index):
    """Return one member's predictions for its out-of-bag rows, and the observed classes."""
    oob_rows = model.train.drop(model.bootstrap_samples[member_index].index)
    output = predict_member(model, member_index, oob_rows)
    return output[:, 1], oob_rows["y"].cat.codes.to_numpy()


@register_fit_case("brier_score", "Brier score", BINARY_TABLE)
def check_brier_score(expected, default, case):
    probabilities, classes = predict_out_of_bag(case.fit_model("0.1.1"), 0)
    reversed_brier_score = np.mean((probabilities - (classes == 0)) ** 2)
    assert expected["weights"][0] == approx(reversed_brier_score**-2, rel=5e-3)
    probabilities, classes = predict_out_of_bag(default, 0)
    assert default.kernel_weight[0] == approx(np.mean((probabilities - (classes == 1)) ** 2) ** -2)


@register_fit_case("label_weights", "Label weights", BINARY_TABLE, prob_model=False)
def check_label_weights(expected, default, case):
    votes, classes = predict_out_of_bag(case.fit_model("0.1.1"), 0)
    assert expected["weights"][0] == approx(np.mean((votes > 0) == classes) ** -2)
    votes, classes = predict_out_of_bag(default, 0)
    assert default.kernel_weight[0] == approx(np.mean((votes > 0) != classes) ** -2)


SEPARABLE_TABLE = BINARY_TABLE.assign(a=BINARY_TABLE["a"] + 30 * BINARY_TABLE["y"].cat.codes)


@register_fit_case("perfect_kernel", "Lambda", SEPARABLE_TABLE, prob_model=False)
def check_perfect_kernel(expected, default, case):
    assert get_fit_result(default).ensemble.kernel_scores[3].loss == 0
    assert expected["lambda_values"]["LIN_Kern"] < max(expected["lambda_values"].values())
    assert default.lambda_values["LIN_Kern"] == max(default.lambda_values.values())


@register_fit_case("negative_lambda", "Lambda", BINARY_TABLE, seed=5)
def check_negative_lambda(expected, default, case):
    assert np.sum(list(expected["lambda_values"].values())) > 1.01
    assert sum(default.lambda_values.values()) == approx(1)


@register_fit_case("degree", "degree", REGRESSION_TABLE, degree=3, beta=0, B=12)
def check_degree(expected, default, case):
    assert_only_r_ignores_arguments(expected, default, case, degree=2)


@register_fit_case("offset", "offset", BINARY_TABLE, offset=3)
def check_offset(expected, default, case):
    assert_only_r_ignores_arguments(expected, default, case, offset=0)


@register_fit_case(
    "linear_kernel",
    "Linear kernel",
    BINARY_TABLE,
    poly_scale=0.01,
    kernels=["vanilladot", "laplacedot"],
    seed=2,
)
def check_linear_kernel(expected, default, case):
    compat_predicted = predict_variant(case, "0.1.1", poly_scale=1)
    assert compute_max_difference(compat_predicted, expected["predicted"]) > 0.02
    assert_allclose(predict_variant(case, None, poly_scale=1), default.predict(case.newdata))


@register_fit_case(
    "cauchy_and_t",
    "gamma_cau",
    BINARY_TABLE[:50],
    kernels=["cauchydot", "tdot"],
    gamma_cau=9,
    d_t=0.5,
)
def check_cauchy_and_t(expected, default, case):
    assert_only_r_ignores_arguments(expected, default, case, gamma_cau=1, d_t=2)


@register_fit_case(
    "regression_kernels", "kernels", REGRESSION_TABLE, kernels=["rbfdot", "vanilladot"]
)
def check_regression_kernels(expected, default, case):
    assert list(expected["lambda_values"]) == ["Lin_Kern", "Pol_Kern", "RBF_Kern", "LAP_Kern"]
    assert list(default.lambda_values) == ["Lin_Kern", "RBF_Kern"]


SMALL_SCALE_TABLE = REGRESSION_TABLE.assign(b=REGRESSION_TABLE["b"] / 50)


@register_fit_case("constant_column", "Constant column", SMALL_SCALE_TABLE.assign(k=1.0))
def check_constant_column(expected, default, case):
    compat_predicted = predict_variant(case, "0.1.1", SMALL_SCALE_TABLE)
    assert compute_max_difference(compat_predicted, expected["predicted"]) > 0.5
    default_predicted = predict_variant(case, None, SMALL_SCALE_TABLE)
    assert_allclose(default_predicted, default.predict(case.newdata), atol=1e-3)


@register_fit_case("factors_only", "Factors only", FACTOR_TABLE, "y ~ f + o")
def check_factors_only(expected, default, case):
    scaled_table = FACTOR_TABLE.assign(y=10 * FACTOR_TABLE["y"])
    compat_predicted = predict_variant(case, "0.1.1", scaled_table) / 10
    assert compute_max_difference(compat_predicted, expected["predicted"]) > 0.1
    default_predicted = predict_variant(case, None, scaled_table) / 10
    assert_allclose(default_predicted, default.predict(case.newdata), atol=0.01)


@register_fit_case(
    "backticked_factor", "Backticked factor", FACTOR_TABLE.rename(columns={"f": "my f"})
)
def check_backticked_factor(expected, default, case):
    compat_predicted = predict_variant(case, "0.1.1", FACTOR_TABLE)
    assert compute_max_difference(compat_predicted, expected["predicted"]) > 0.1
    assert_allclose(predict_variant(case, None, FACTOR_TABLE), default.predict(case.newdata))


RARE_CLASS_TABLE = BINARY_TABLE[:40].assign(y=pd.Categorical(["no"] * 36 + ["rare"] * 4))


@register_fit_case("rare_class", "Rare class", RARE_CLASS_TABLE, validation=RARE_CLASS_TABLE, B=40)
def check_rare_class(expected, default, case):
    """Check that the streams diverge: R redraws all 40 samples, and the default only one."""
    case.fit_model(None)
    assert rm.runif(1).tolist() != expected["next_uniform"]
    assert all((sample["y"] == "rare").sum() >= 2 for sample in default.bootstrap_samples)


@register_fit_case(
    "numeric_response", "Numeric response", BINARY_TABLE.assign(y=BINARY_TABLE["y"].cat.codes)
)
def check_numeric_response(expected, default, case):
    assert (expected["class"], type(default)) == (["rm_reg"], rm.rm_class)
    assert isinstance(replace(case, formula="as.numeric(y) ~ .").fit_model(None), rm.rm_reg)


@register_simulation_case("sim_class_rows", "sim_class", n=75)
def check_sim_class_rows(expected, default):
    assert (expected.shape[1], len(default)) == (76, 75)


@register_simulation_case("sim_reg3", "sim_reg3", n=40, sigma=0)
def check_sim_reg3(expected, default):
    x1, x2, x3, x4, y = expected
    assert np.std(y + np.sin(x1) - x4**2 - x3 + np.exp(-(x4**2))) == approx(0.5**0.5, rel=0.25)
    assert_allclose(default["y"], -np.sin(x1) + x2**2 + x3 - np.exp(-(x4**2)))


@register_simulation_case("sim_reg4", "sim_reg4", n=20, sigma=0)
def check_sim_reg4(expected, default):
    assert_allclose(expected.T, rm.sim_reg3(20, seed=1, compat="0.1.1"))
    x1, x2, x3, x4, x5, x6, y = default.to_numpy().T
    assert_allclose(y, x1**2 + x2**2 * x3 * np.exp(-abs(x4)) + x6 - x5)
