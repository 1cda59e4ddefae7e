"""The R package's simulated data sets, drawn from R's random stream."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from randommachines._compat.release import select_policy
from randommachines._utils.arrays import Floats
from randommachines._utils.checks import check_integer, check_number
from randommachines._utils.rstream import acquire_stream


def sim_class(
    n: int,
    p: int = 2,
    ratio: float = 0.5,
    mu_a: float = 0,
    sigma_a: float = 1,
    mu_b: float = 1,
    sigma_b: float = 1,
    *,
    seed: int | None = None,
    compat: str | None = None,
) -> pd.DataFrame:
    """Simulate two classes with independent normal predictors, in shuffled rows.

    Parameters
    ----------
    n : int
        Number of rows.
    p : int
        Number of predictors.
    ratio : float
        Fraction of the rows in class B.
    mu_a, sigma_a, mu_b, sigma_b : float
        Mean and standard deviation of every predictor in class A, and in class B.
    seed : int, optional
        Equivalent to `set_seed(seed)`, but does not change the global stream.
    compat : None or "0.1.1"
        `"0.1.1"` rounds both class sizes as that R release does, so `n=75` gives 76 rows.

    Returns
    -------
    pandas.DataFrame
        Columns `x.1`, `x.2`, ... and the category `y`. The index is R's row names minus 1.

    Examples
    --------
    >>> sim_class(75, seed=1).shape
    (75, 3)
    """
    policy = select_policy(compat)
    n = check_integer("n", n, minimum=1)
    ratio = check_number("ratio", ratio, minimum=0, maximum=1)
    p = check_integer("p", p, minimum=1)
    mu_a = check_number("mu_a", mu_a)
    mu_b = check_number("mu_b", mu_b)
    sigma_a = check_number("sigma_a", sigma_a, minimum=0)
    sigma_b = check_number("sigma_b", sigma_b, minimum=0)

    n_a, n_b = policy.compute_class_sizes(n, ratio)
    with acquire_stream(seed) as stream:
        columns_a = stream.draw_normal(p * n_a, mu_a, sigma_a).reshape(p, n_a)
        columns_b = stream.draw_normal(p * n_b, mu_b, sigma_b).reshape(p, n_b)
        permutation = stream.sample_without_replacement(n_a + n_b, size=n_a + n_b)
    y = pd.Categorical.from_codes(np.repeat([0, 1], [n_a, n_b]), pd.Index(["A", "B"]))
    return _build_table(np.hstack([columns_a, columns_b]), y).iloc[permutation]


def _build_table(columns: Floats, y: object) -> pd.DataFrame:
    """Name `columns`, of shape (n_features, n_rows), as R does, and append `y`."""
    return pd.DataFrame({f"x.{j}": column for j, column in enumerate(columns, start=1)} | {"y": y})


def _compute_mean_5(x1: Any, x2: Any, x3: Any, x4: Any, x5: Any, x6: Any) -> Any:
    smooth = x1 + 0.707 * x2**2 + 0.894 * x2 * x4 + 0.464 * np.exp(x6)
    return smooth + 0.873 * np.log(abs(x1)) * abs(x3) + 2 * (x3 > 0) + 2 * (x5 > 0)


# Each scenario's conditional mean, which has one parameter for each input.
_MEAN_FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "1": lambda x1, x2: x1**2 + np.exp(-(x2**2)),
    "2": lambda x1, x2, x3, x4, x5, x6, x7, x8: x1 * x2 + x3**2 - x4 * x7 + x5 * x8 - x6**2,
    "3": lambda x1, x2, x3, x4: -np.sin(x1) + x2**2 + x3 - np.exp(-(x4**2)),
    "3 with x4 squared": lambda x1, x2, x3, x4: -np.sin(x1) + x4**2 + x3 - np.exp(-(x4**2)),
    "4": lambda x1, x2, x3, x4, x5, x6: x1**2 + x2**2 * x3 * np.exp(-abs(x4)) + x6 - x5,
    "5": _compute_mean_5,
}


def sim_reg(
    n: int,
    sigma: float = 0.5,
    scenario: int = 1,
    *,
    seed: int | None = None,
    compat: str | None = None,
) -> pd.DataFrame:
    """Simulate one of five regression problems: a function of the inputs, plus normal noise.

    Parameters
    ----------
    n : int
        Number of rows.
    sigma : float
        Standard deviation of the noise.
    scenario : int
        From 1 to 5, as in `sim_reg1` to `sim_reg5`.
    seed : int, optional
        Equivalent to `set_seed(seed)`, but does not change the global stream.
    compat : None or "0.1.1"
        `"0.1.1"` gives that R release's scenarios 3 and 4, which differ from its manual.

    Returns
    -------
    pandas.DataFrame
        Columns `x.1`, `x.2`, ... and `y`.

    Examples
    --------
    >>> list(sim_reg(10, scenario=3, seed=1))
    ['x.1', 'x.2', 'x.3', 'x.4', 'y']
    """
    n = check_integer("n", n, minimum=1)
    policy = select_policy(compat)
    scenario = check_integer("scenario", scenario, minimum=1, maximum=5)
    sigma = check_number("sigma", sigma, minimum=0)

    name, sd = policy.select_scenario(scenario, sigma)
    compute_mean = _MEAN_FUNCTIONS[name]
    count = n * len(signature(compute_mean).parameters)
    with acquire_stream(seed) as stream:
        inputs = stream.draw_normal(count) if name == "5" else 2 * stream.draw_uniform(count) - 1
        noise = stream.draw_normal(n, sd=sd)
    columns = inputs.reshape(-1, n)
    return _build_table(columns, compute_mean(*columns) + noise)


def sim_reg1(
    n: int, sigma: float = 0.5, *, seed: int | None = None, compat: str | None = None
) -> pd.DataFrame:
    """Simulate 2 U(-1, 1) inputs: y = x1² + exp(-x2²) + noise; see `sim_reg`."""
    return sim_reg(n, sigma, scenario=1, seed=seed, compat=compat)


def sim_reg2(
    n: int, sigma: float = 0.5, *, seed: int | None = None, compat: str | None = None
) -> pd.DataFrame:
    """Simulate 8 U(-1, 1) inputs: y = x1 x2 + x3² - x4 x7 + x5 x8 - x6² + noise; see `sim_reg`."""
    return sim_reg(n, sigma, scenario=2, seed=seed, compat=compat)


def sim_reg3(
    n: int, sigma: float = 0.5, *, seed: int | None = None, compat: str | None = None
) -> pd.DataFrame:
    """Simulate 4 U(-1, 1) inputs: y = -sin x1 + x2² + x3 - exp(-x4²) + noise; see `sim_reg`."""
    return sim_reg(n, sigma, scenario=3, seed=seed, compat=compat)


def sim_reg4(
    n: int, sigma: float = 0.5, *, seed: int | None = None, compat: str | None = None
) -> pd.DataFrame:
    """Simulate 6 U(-1, 1) inputs: y = x1² + x2² x3 exp(-|x4|) + x6 - x5 + noise; see `sim_reg`."""
    return sim_reg(n, sigma, scenario=4, seed=seed, compat=compat)


def sim_reg5(
    n: int, sigma: float = 0.5, *, seed: int | None = None, compat: str | None = None
) -> pd.DataFrame:
    """Simulate 6 N(0, 1) inputs, with a discontinuous mean.

    y = x1 + 0.707 x2² + 2 [x3 > 0] + 0.873 log|x1| |x3| + 0.894 x2 x4 + 2 [x5 > 0]
    + 0.464 exp(x6) + noise; see `sim_reg`.
    """
    return sim_reg(n, sigma, scenario=5, seed=seed, compat=compat)
