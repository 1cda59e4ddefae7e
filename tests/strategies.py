"""Seeded random tables and argument sets, for the property tests and the soak test."""

import numpy as np
import pandas as pd

from tests.helpers import SIX_KERNELS


def _choose_option(rng, options):
    return options[rng.integers(len(options))]


def _make_random_column(rng, n_rows, edge_cases):
    generators = [
        lambda: rng.normal(size=n_rows) * 10.0 ** rng.integers(-9, 12),
        lambda: rng.integers(0, 5, n_rows),
        lambda: rng.random(n_rows) < 0.4,
        lambda: rng.choice(["a", "B", "c d", "é"], n_rows),
        lambda: pd.Categorical.from_codes(
            rng.integers(3, size=n_rows), [3, 1, 2], rng.random() < 0.5
        ),
        lambda: pd.to_datetime(rng.integers(18000, 19000, n_rows), unit="D"),
        lambda: rng.lognormal(size=n_rows),
    ]
    if edge_cases:
        generators += [
            lambda: np.full(n_rows, _choose_option(rng, [0.0, 5, "k", np.nan, True])),
            lambda: np.where(
                np.arange(n_rows) == 0,
                _choose_option(rng, [99999, 1e30, 1e300, np.inf]),
                rng.random(n_rows),
            ),
            lambda: pd.Series(
                [_choose_option(rng, [1, 2.5, "x", None, b"b", "", True]) for _ in range(n_rows)],
                dtype=object,
            ),
            lambda: [f"{value:.1f}".replace(".", ",") for value in 50 * rng.random(n_rows)],
        ]
    column = pd.Series(_choose_option(rng, generators)())
    return column.mask(rng.random(n_rows) < 0.1) if edge_cases and rng.random() < 0.15 else column


def make_random_table(seed, *, edge_cases=False):
    """Return a table whose column `x` is numeric. With `edge_cases` it may be invalid input."""
    rng = np.random.default_rng(seed)
    row_counts = [1, 2, 3, 4, 6, 12, 30, 30, 70, 70, 150] if edge_cases else [30, 50, 90]
    n_rows = _choose_option(rng, row_counts)
    table = pd.DataFrame(
        {f"v{k}": _make_random_column(rng, n_rows, edge_cases) for k in range(rng.integers(5))},
        range(n_rows),
    )
    table["x"] = rng.normal(size=n_rows)
    signal = table["x"] + rng.normal(size=n_rows) * _choose_option(rng, [0, 0.5, 5])
    ranks = signal.rank(pct=True)
    responses = [
        signal,
        ranks > 0.5,
        np.ceil(3 * ranks).map("class {:g}".format),
        (ranks > 0.8) + 1,
    ]
    if edge_cases and rng.random() < 0.15:
        return table.assign(y=_make_random_column(rng, n_rows, edge_cases=True))
    return table.assign(y=_choose_option(rng, responses))


def make_random_arguments(seed, *, edge_cases=False):
    rng = np.random.default_rng([seed, 1])
    options = {
        "kernels": [
            list(rng.permutation([*SIX_KERNELS, "manhattandot"])[:count]) for count in (1, 3, 6)
        ],
        "prob_model": [False],
        "automatic_tuning": [True],
        "cost": [0.1, 5],
        "offset": [1],
        "n_jobs": [1],
    }
    if edge_cases:
        options |= {
            "cost": [1e-6, 0.1, 5, 100],
            "degree": [1, 3, 5],
            "poly_scale": [0.01, 3],
            "offset": [-1, 1, 50],
            "gamma_rbf": [1e-9, 1e9],
            "gamma_lap": [1e-9, 1e9],
            "gamma_cau": [1e-9, 1e9],
            "d_t": [0.1, 7],
            "epsilon": [0, 5],
            "beta": [0, 1e6],
            "sample_size": [0.5, 8],
            "tune": [True],
            "class_weight": ["balanced"],
            "compat": ["0.1.1"],
            "solver": ["libsvm"],
            "na_action": ["impute"],
        }
    probability = 0.12 if edge_cases else 0.3
    arguments = {
        name: _choose_option(rng, values)
        for name, values in options.items()
        if rng.random() < probability
    }
    return {"B": int(rng.integers(1, 6)), "seed": seed, **arguments}
