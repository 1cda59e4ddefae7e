import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC, SVR

from randommachines.models import get_fit_result
from tests.helpers import fit_model, make_mixed_table

SKLEARN_OPTIONS = {
    "rbfdot": {"kernel": "rbf", "gamma": 0.3},
    "polydot": {"kernel": "poly", "gamma": 0.5, "coef0": 1, "degree": 2},
    "vanilladot": {"kernel": "linear"},
}
ARGUMENTS = {"gamma_rbf": 0.3, "poly_scale": 0.5, "offset": 1, "cost": 2, "epsilon": 0.2, "B": 1}


@pytest.mark.parametrize("kernel", SKLEARN_OPTIONS)
@pytest.mark.parametrize("solver", ["auto", "libsvm"])
@pytest.mark.parametrize("task", ["regression", "three"])
def test_member_matches_sklearn_on_its_standardized_sample(kernel, solver, task):
    table = make_mixed_table(120, task=task)
    model = fit_model(table, "y ~ a + b + f", kernels=kernel, solver=solver, **ARGUMENTS)
    sample = model.bootstrap_samples[0]
    numeric = sample[["a", "b"]]
    x, x_new = (
        model.model_matrix(frame.assign(**(frame[["a", "b"]] - numeric.mean()) / numeric.std()))
        for frame in (sample, table)
    )
    if task == "regression":
        mean = sample["y"].mean()
        sd = sample["y"].std()
        svr = SVR(C=2, epsilon=0.2, tol=1e-6, **SKLEARN_OPTIONS[kernel])
        svr.fit(x, (sample["y"] - mean) / sd)
        assert_allclose(model.predict(table), mean + sd * svr.predict(x_new), atol=0.02 * sd)
        return
    svc = SVC(C=2, tol=1e-6, decision_function_shape="ovo", **SKLEARN_OPTIONS[kernel])
    expected = -svc.fit(x, sample["y"].cat.codes).decision_function(x_new)
    ensemble = get_fit_result(model).ensemble
    decisions = ensemble.estimator_groups[0].compute_decisions(ensemble.x, ensemble.x)[:, 0]
    assert_allclose(decisions, expected, rtol=0.01, atol=0.02)
