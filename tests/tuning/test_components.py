import numpy as np
from numpy.testing import assert_allclose

from benchmarks.processes import make_normal_features
from randommachines._tuning.nystroem import NystroemModel
from randommachines._tuning.offset import Offset
from tests.helpers import fit_model


def test_nystroem_model_fits_what_each_splits_offset_leaves(monkeypatch):
    calls = []
    fit = NystroemModel.fit

    def record_call(*arguments, **keywords):
        calls.append(arguments)
        return fit(*arguments, **keywords)

    monkeypatch.setattr(NystroemModel, "fit", record_call)
    rng = np.random.default_rng(0)
    table = make_normal_features(rng, 2100, 2)
    table["y"] = table["x0"] + 0.01 * rng.normal(size=2100)
    fit_model(table, tune=True, kernels="vanilladot", B=1)
    [(component, data, splits, _)] = calls

    offset = table[["x0"]].to_numpy()[:, :, None] * np.linspace(-1, 1, 5)[:, None]
    fitted = fit(component, data, splits, Offset(offset)).predict(data, data.train_indices)
    assert_allclose(fitted + offset, data.targets[:, None].repeat(5, axis=1), atol=0.08)
