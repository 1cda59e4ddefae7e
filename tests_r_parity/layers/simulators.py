"""The simulators, `brier_score` and `RMSE`."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines.parity import bridge

R_SIMULATE_FUNCTION = """function(name, seed, arguments) {
    set.seed(seed)
    table <- do.call(getExportedValue("randomMachines", name), arguments)
    list(names = names(table), rows = as.integer(rownames(table)) - 1L,
         values = c(data.matrix(table)), next_uniform = runif(1))
}"""


@dataclass
class SimulationCase:
    name: str
    seed: int
    arguments: dict

    @property
    def id(self):
        return f"{self.name}-{'-'.join(f'{k}={v}' for k, v in self.arguments.items())}"

    def run_in_r(self):
        return bridge.call_r(R_SIMULATE_FUNCTION, self.name, self.seed, self.arguments)

    def assert_matches(self, expected):
        rm.set_seed(self.seed)
        table = getattr(rm, self.name)(**self.arguments, compat="0.1.1")
        assert rm.runif(1).tolist() == expected["next_uniform"]
        assert (list(table), list(table.index)) == (expected["names"], expected["rows"])
        if self.name == "sim_class":
            table["y"] = table["y"].cat.codes + 1
        assert_allclose(table.to_numpy(float).ravel("F"), expected["values"], rtol=0, atol=1e-12)


class MetricsCase:
    id = "scores"
    prob, observed = np.linspace(0.1, 0.8, 5), np.array(["a", "b", "a", "b", "b"])

    def run_in_r(self):
        code = """function(p, y) c(randomMachines::brier_score(p, y, c("a", "b")),
                                   randomMachines::RMSE(p, p^2))"""
        return bridge.call_r(code, self.prob, self.observed)

    def assert_matches(self, expected):
        brier = rm.brier_score(self.prob, self.observed, ["a", "b"], compat="0.1.1")
        assert [brier, rm.RMSE(self.prob, self.prob**2)] == pytest.approx(expected, abs=1e-15)


NON_DEFAULT_ARGUMENTS = {
    "n": 21,
    "p": 3,
    "ratio": 0.3,
    "mu_a": -1,
    "sigma_a": 2,
    "mu_b": 4,
    "sigma_b": 0.5,
}
CASES = [
    *(SimulationCase("sim_class", n, {"n": n}) for n in (20, 25, 75)),
    SimulationCase("sim_class", 1, NON_DEFAULT_ARGUMENTS),
    *(
        SimulationCase(f"sim_reg{index}", index, {"n": 15, **sigma})
        for index in range(1, 6)
        for sigma in ({}, {"sigma": 2})
    ),
    MetricsCase(),
]
