import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import randommachines as rm
from randommachines._ensemble.policy import CompatibilityPolicy
from tests.helpers import SIX_KERNELS, expect_error, fit_model, make_mixed_table

TRAIN, TEST = make_mixed_table(240, task="three"), make_mixed_table(300, seed=1, task="three")
X, TEST_X = (pd.get_dummies(table.drop(columns="y")) for table in (TRAIN, TEST))
LINEAR_ACCURACY = SVC(kernel="linear").fit(X, TRAIN["y"]).score(TEST_X, TEST["y"])


@pytest.mark.parametrize("kernel", SIX_KERNELS)
@pytest.mark.parametrize("options", [{}, {"sample_size": 100}, {"tune": True}], ids=str)
def test_three_classes_match_linear_svc_accuracy(kernel, options):
    model = fit_model(TRAIN, kernels=kernel, offset=1, **options)
    probabilities, labels = model.predict(TEST), model.predict(TEST, type="class")
    assert list(probabilities) == ["low", "mid", "high"]
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.idxmax(axis=1) == labels).all()
    assert (labels == TEST["y"]).mean() > LINEAR_ACCURACY - 0.03
    voted_labels = fit_model(TRAIN, kernels=kernel, offset=1, prob_model=False, **options).predict(
        TEST
    )
    assert (voted_labels == TEST["y"]).mean() > LINEAR_ACCURACY - 0.03


def test_kernel_at_chance_accuracy_has_zero_probability():
    lambdas = CompatibilityPolicy().compute_class_lambdas(np.array([0.75, 0.5, 0.25, 0.9]), 100, 4)
    assert_allclose(lambdas, [0, 1 / 3, 2 / 3, 0])  # log 3 and log 9


def test_compat_rejects_three_classes():
    with expect_error("two classes only"):
        fit_model(TRAIN, compat="0.1.1")


@pytest.mark.parametrize("options", [{}, {"prob_model": False}, {"tune": True}], ids=str)
def test_class_weight_increases_recall(options):
    train, newdata = (rm.sim_class(400, ratio=0.12, seed=seed) for seed in (1, 2))
    rare = newdata[newdata["y"] == "B"]
    unweighted, balanced, upweighted = (
        (
            fit_model(train, class_weight=weights, **options).predict(rare, type="class") == "B"
        ).mean()
        for weights in (None, "balanced", {"B": 50})
    )
    assert unweighted + 0.15 < balanced <= upweighted


def test_class_weight_shifts_three_class_probabilities():
    unweighted, upweighted = (
        fit_model(TRAIN, class_weight=weights).predict(TEST) for weights in (None, {"mid": 10})
    )
    assert upweighted["mid"].mean() > unweighted["mid"].mean() + 0.1
    assert_allclose(fit_model(TRAIN, class_weight={"mid": 1}).predict(TEST), unweighted)
    with expect_error("'middle', which is not a class"):
        fit_model(TRAIN, class_weight={"middle": 2})


def test_too_many_classes_raise():
    with expect_error("240 classes, past the limit of 200"):
        fit_model(TRAIN.assign(y=range(240)), "factor(y) ~ .")
