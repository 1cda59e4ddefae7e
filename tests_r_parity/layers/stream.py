"""R's random stream. Every case also checks the state of the stream afterwards."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.testing import assert_allclose

import randommachines as rm
from randommachines.parity import bridge
from tests_r_parity.synthetic import hash_integers


@dataclass
class ContinuousDrawCase:
    function: str
    seed: int
    arguments: tuple

    @property
    def id(self):
        return f"{self.function}{self.arguments}-seed{self.seed}"

    def run_in_r(self):
        code = f"function(s, ...) {{ set.seed(s); c(tail({self.function}(...), 12), runif(1)) }}"
        return bridge.call_r(code, self.seed, *self.arguments)

    def assert_matches(self, expected):
        rm.set_seed(self.seed)
        draws = getattr(rm, self.function)(*self.arguments)[-12:]
        assert_allclose([*draws, *rm.runif(1)], expected, rtol=0, atol=1e-13)


@dataclass
class SampleCase:
    population: int
    size: int
    replace: bool
    weighted: bool = False

    @property
    def id(self):
        return f"sample({self.population}, {self.size}, {self.replace}, prob={self.weighted})"

    @property
    def prob(self):
        return np.random.RandomState(0).randint(1, 9, self.population) if self.weighted else None

    def run_in_r(self):
        code = "function(...) { set.seed(7); list(sample(...) - 1, runif(1)) }"
        draws, next_uniform = bridge.call_r(
            code, self.population, self.size, self.replace, self.prob
        )
        return [hash_integers(draws), *next_uniform]

    def assert_matches(self, expected):
        rm.set_seed(7)
        draws = rm.sample(range(self.population), self.size, self.replace, self.prob)
        assert [hash_integers(draws), *rm.runif(1)] == expected


@dataclass
class TiedProbabilitiesCase:
    """Every weak ordering of the sampling probabilities of `n_kernels` kernels."""

    n_kernels: int

    @property
    def id(self):
        return f"ties-among-{self.n_kernels}"

    @property
    def patterns(self):
        all_patterns = product(range(1, self.n_kernels + 1), repeat=self.n_kernels)
        return np.array([pattern for pattern in all_patterns if len(set(pattern)) == max(pattern)])

    def run_in_r(self):
        code = """function(p) { set.seed(3)
            c(apply(p, 1, function(w) sample(length(w), 40, TRUE, w))) - 1 }"""
        return hash_integers(bridge.call_r(code, self.patterns))

    def assert_matches(self, expected):
        rm.set_seed(3)
        draws = [
            rm.sample(range(self.n_kernels), 40, replace=True, prob=weights)
            for weights in self.patterns
        ]
        assert hash_integers(draws) == expected


POPULATION_SIZES = [1, 2, 3, 8, 9, 100, 256, 257, 32768, 32769, 65536, 65537, 300_000]
CASES = [
    *(
        ContinuousDrawCase(function, seed, (700,))
        for function in ("runif", "rnorm")
        for seed in (0, 1, -5, 2**31 - 1)
    ),
    ContinuousDrawCase("runif", 4, (5, -1, 3)),
    ContinuousDrawCase("runif", 4, (5, 2, 2)),
    ContinuousDrawCase("rnorm", 4, (5, 10, 2)),
    ContinuousDrawCase("rnorm", 4, (5, 10, 0)),
    *(
        SampleCase(n, size, replace)
        for n in POPULATION_SIZES
        for size in {n, n // 3}
        for replace in (False, True)
    ),
    *(SampleCase(n, 9000, replace) for n in (10**7 + 1, 3 * 10**9) for replace in (False, True)),
    *(
        SampleCase(n, size, replace, weighted=True)
        for n in (5, 200, 201, 900)
        for size in (1, n)
        for replace in (False, True)
    ),
    *(TiedProbabilitiesCase(count) for count in range(2, 7)),
]
