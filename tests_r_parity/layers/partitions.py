"""caret's partitions. Every case also checks the state of the random stream afterwards."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import randommachines as rm
from randommachines.parity import bridge
from tests_r_parity.synthetic import hash_integers

R_PARTITION_FUNCTION = """function(name, table, seed, arguments) {
    loadNamespace("caret"); icuSetCollate(locale = "en_US"); set.seed(seed)
    parts <- do.call(getExportedValue("caret", name), c(list(table$y), arguments))
    if (is.matrix(parts)) parts <- asplit(parts, 2) else if (!is.list(parts)) parts <- list(parts)
    list(unname(lapply(parts, function(rows) as.vector(rows) - 1)), runif(1))
}"""
RESPONSES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "prices": lambda rng, n: (1e3 * rng.lognormal(3, 2, n)).round(),
    "ties": lambda rng, n: np.r_[0, 9, rng.poisson(0.8, n - 2)],
    "tenths": lambda rng, n: rng.randint(-20, 20, n) / 10,
    "zero-one": lambda rng, n: np.r_[0, 1, rng.randint(2, size=n - 2)],
    "text": lambda rng, n: rng.choice(["b", "A", "a b", "C"], n),
    "logical": lambda rng, n: rng.rand(n) < 0.3,
    "factor": lambda rng, n: pd.Categorical(["z", "m", *rng.choice(["z", "m"], n - 2)], ["z", "m"]),
    "thin-factor": lambda rng, n: pd.Categorical(
        ["one", *rng.choice(["z", "m"], n - 1)], ["z", "none", "one", "m"]
    ),
}
CALLS = [
    ("createDataPartition", {}),
    ("createDataPartition", {"p": 0.7, "times": 3}),
    ("createFolds", {}),
    ("createFolds", {"k": 3}),
]


@dataclass
class PartitionCase:
    name: str
    arguments: dict
    response: str
    n_rows: int

    @property
    def id(self):
        return "-".join(map(str, [self.name, *self.arguments.values(), self.response, self.n_rows]))

    @property
    def table(self):
        return pd.DataFrame(
            {"y": RESPONSES[self.response](np.random.RandomState(self.n_rows), self.n_rows)}
        )

    def run_in_r(self):
        partitions, next_uniform = bridge.call_r(
            R_PARTITION_FUNCTION, self.name, self.table, self.n_rows, self.arguments
        )
        return [[hash_integers(indices) for indices in partitions], next_uniform]

    def assert_matches(self, expected):
        rm.set_seed(self.n_rows)
        partitions = getattr(rm, self.name)(self.table["y"], **self.arguments)
        if not isinstance(partitions, list):
            partitions = np.atleast_2d(partitions.T)
        hashes = [hash_integers(indices) for indices in partitions]
        assert [hashes, rm.runif(1).tolist()] == expected


CASES = [
    PartitionCase(*call, response, n_rows)
    for call in CALLS
    for response in RESPONSES
    for n_rows in (4, 13, 43, 301)
]
CALLS_WITH_OTHER_OUTPUT_SHAPES = [
    ("createDataPartition", {"p": 0.6, "list": False}),
    ("createDataPartition", {"times": 3, "list": False}),
    ("createFolds", {"k": 5, "list": False}),
    ("createFolds", {"k": 5, "returnTrain": True}),
    ("createFolds", {"k": 5, "list": False, "returnTrain": True}),
]
CASES += [
    PartitionCase(*call, response, n_rows)
    for call in CALLS_WITH_OTHER_OUTPUT_SHAPES
    for response in ("normal", "thin-factor")
    for n_rows in (4, 43)
]
