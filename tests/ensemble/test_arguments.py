"""Each argument changes the fit as documented."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines._ensemble.settings import ARGUMENTS, Default
from randommachines.models import get_fit_result
from randommachines.sklearn import RandomMachinesClassifier, RandomMachinesRegressor
from tests.helpers import SIX_KERNELS, expect_error, fit_model, fit_predict, make_mixed_table

REGRESSION, BINARY = make_mixed_table(), make_mixed_table(task="two")
KERNEL_ARGUMENTS = {
    "gamma_rbf": (0.2, {"rbfdot"}),
    "gamma_lap": (0.2, {"laplacedot"}),
    "degree": (3, {"polydot"}),
    "poly_scale": (0.1, {"polydot"}),
    "offset": (2, {"polydot"}),
    "gamma_cau": (5, {"cauchydot"}),
    "d_t": (0.5, {"tdot"}),
    "automatic_tuning": (True, {"rbfdot", "laplacedot"}),
    "cost": (0.05, set(SIX_KERNELS)),
}


def test_r_arguments_keep_their_order_and_defaults():
    parameters = list(inspect.signature(rm.randomMachines).parameters.values())
    assert [parameter.name for parameter in parameters[:2]] == ["formula", "train"]
    assert [(parameter.name, parameter.default) for parameter in parameters[2:18]] == [
        ("validation", None), ("B", 25), ("cost", 1), ("automatic_tuning", False), ("gamma_rbf", 1),
        ("gamma_lap", 1), ("degree", 2), ("poly_scale", 1), ("offset", 0), ("gamma_cau", 1),
        ("d_t", 2), ("kernels", ("rbfdot", "polydot", "laplacedot", "vanilladot")),
        ("prob_model", True), ("loss_function", rm.RMSE), ("epsilon", 0.1), ("beta", 2),
    ]  # fmt: skip
    assert all(parameter.kind is parameter.KEYWORD_ONLY for parameter in parameters[18:])


def test_signatures_share_arguments_and_defaults():
    defaults = {name: default for name, (default, _) in ARGUMENTS.items()}
    parameters = inspect.signature(rm.randomMachines).parameters
    function_defaults = {
        name: parameters[name].default
        for name in parameters.keys() - {"formula", "train", "validation"}
    }
    assert function_defaults == defaults | {"loss_function": rm.RMSE}
    tunable = {name for name, default in defaults.items() if isinstance(default, Default)}
    assert {
        name for name, default in function_defaults.items() if isinstance(default, Default)
    } == tunable
    estimator_defaults = (
        RandomMachinesClassifier().get_params() | RandomMachinesRegressor().get_params()
    )
    estimator_defaults["seed"] = estimator_defaults.pop("random_state")
    del defaults["groups"], defaults["weights"]  # arguments of `fit`
    assert estimator_defaults == defaults | dict.fromkeys(tunable) | {
        "progress": False,
        "na_action": "impute",
    }


@pytest.mark.parametrize("argument", KERNEL_ARGUMENTS)
@pytest.mark.parametrize("table", [REGRESSION, BINARY], ids=["regression", "classes"])
def test_kernel_argument_affects_only_its_kernels(argument, table):
    value, expected = KERNEL_ARGUMENTS[argument]
    affected = {
        kernel
        for kernel in SIX_KERNELS
        if not np.allclose(
            *(
                fit_predict(table, kernels=kernel, B=2, **override)
                for override in ({}, {argument: value})
            )
        )
    }
    assert affected == expected


def test_larger_epsilon_gives_fewer_support_vectors():
    small_epsilon, large_epsilon = (
        get_fit_result(
            fit_model(REGRESSION, kernels="rbfdot", epsilon=epsilon)
        ).ensemble.estimator_groups[0]
        for epsilon in (0, 0.8)
    )
    assert len(large_epsilon.basis.row_indices) < len(small_epsilon.basis.row_indices) / 2


def compute_softmax(losses, beta):
    scores = np.exp(-beta * np.array(losses) / np.std(losses, ddof=1))
    return scores / scores.sum()


@pytest.mark.parametrize("beta", [0, 2, 5])
def test_regression_weights_are_softmax_of_loss_function(beta):
    recorded_losses = []

    def compute_max_error(*, predicted, observed):
        recorded_losses.append(np.abs(predicted - observed).max())
        return recorded_losses[-1]

    model = fit_model(REGRESSION, loss_function=compute_max_error, beta=beta)
    lambdas = [model.lambda_values[f"{key}_Kern"] for key in ("RBF", "Pol", "LAP", "Lin")]
    assert_allclose(lambdas, compute_softmax(recorded_losses[:4], beta))
    losses = [
        (predicted - REGRESSION["y"][predicted.index]).abs().max()
        for predicted in model.predict_oob
    ]
    assert_allclose(model.kernel_weight_norm, compute_softmax(losses, beta))


def test_validation_scores_kernels_and_keeps_all_training_rows():
    validation = make_mixed_table(30, seed=5, task="two")
    flipped = validation.assign(y=validation["y"].map({"yes": "no", "no": "yes"}))
    original, inverted = (
        fit_model(BINARY, validation=table, prob_model=False) for table in (validation, flipped)
    )
    pd.testing.assert_frame_equal(original.train, BINARY)
    assert len(fit_model(BINARY).train) == 60
    errors = [rm.summary(model).kernels["pilot loss"] for model in (original, inverted)]
    assert_allclose(errors[0], 1 - errors[1])
    assert_allclose(list(inverted.lambda_values.values()), 0.25)
    logits = np.log(1 / errors[0].clip(lower=0.5 / 30) - 1)
    assert_allclose(list(original.lambda_values.values()), logits / logits.sum())


def test_b_kernels_and_prob_model_take_effect():
    model = fit_model(BINARY, B=7.0, kernels=["tdot", "cauchydot"], prob_model=False)
    assert (
        len(model.bootstrap_models) == len(model.bootstrap_samples) == len(model.kernel_weight) == 7
    )
    assert {member.kernel for member in model.bootstrap_models} == {"tdot", "cauchydot"}
    assert list(model.lambda_values) == ["T_Kern", "CAU_Kern"]
    assert model.predict(BINARY).dtype == BINARY["y"].dtype


def test_seed_equals_set_seed_and_preserves_global_stream():
    rm.set_seed(9)
    from_stream = fit_predict(BINARY, seed=None)
    rm.set_seed(1)
    assert (fit_predict(BINARY, seed=9) == from_stream).all()
    assert rm.runif(1) == pytest.approx(0.2655087)  # R's first draw after set.seed(1)
    rm.set_seed(None)
    assert (fit_predict(BINARY, seed=None) != fit_predict(BINARY, seed=None)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"B": 0}, "`B` must be an integer from 1"),
        ({"B": True}, "`B` must be"),
        ({"B": 10**400}, "`B` must be"),
        ({"cost": -1}, "`cost` must be a finite number > 0"),
        ({"gamma_rbf": float("nan")}, "`gamma_rbf` must be"),
        ({"degree": 2.5}, "`degree` must be an integer"),
        ({"epsilon": -0.1}, "`epsilon` must be a finite number >= 0"),
        ({"kernels": ["rbf"]}, "`kernels` must be one of .*'tdot'.*Did you mean 'rbfdot'"),
        ({"kernels": []}, "`kernels` must be one or more"),
        ({"prob_model": "FALSE"}, "`prob_model` must be True or False"),
        ({"loss_function": "RMSE"}, "`loss_function` must be a function"),
        ({"loss_function": lambda predicted, observed: 1 / 0}, "`loss_function`.*ZeroDivision"),
        ({"loss_function": lambda predicted, observed: np.nan}, "`loss_function`.*returned nan"),
        ({"loss_function": lambda predicted, observed: predicted}, "`loss_function`.*one number"),
        ({"seed": 1.5}, "`seed` must be an integer"),
        ({"compat": "0.1"}, "`compat` must be one of None, '0.1.1'"),
        ({"solver": "smo"}, "`solver` must be one of 'auto', 'libsvm'"),
        ({"n_jobs": 0}, "`n_jobs` must be"),
        ({"progress": "yes"}, "`progress` must be one of True, False, 'auto'"),
        ({"sample_size": 2.5}, "`sample_size` must be"),
        ({"sample_size": 0.001}, "`sample_size` gives 0 rows"),
        ({"class_weight": "balanced"}, "`class_weight` needs classes"),
        ({"compat": "0.1.1", "tune": True}, "`tune` cannot be combined with `compat`"),
        ({"compat": "0.1.1", "sample_size": 20}, "`sample_size` cannot be combined"),
        ({"compat": "0.1.1", "kernels": "manhattandot"}, "no such kernel"),
        ({"compat": "0.1.1", "kernels": "tdot"}, "`kernels` must be among"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with expect_error(message):
        fit_model(REGRESSION, **arguments)
