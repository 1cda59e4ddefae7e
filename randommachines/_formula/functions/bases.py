"""Polynomial and spline bases, fitted once on the training rows."""

from functools import partial
from itertools import product

import numpy as np
lazy import formulaic
lazy import scipy

from randommachines._formula.columns import values as v
from randommachines._formula.columns.values import EvaluationError, Numeric, Value
from randommachines._formula.functions.registry import Call, register_function
from randommachines._formula.functions.stats import drop_nan
from randommachines._utils.arrays import Floats

_MAX_DEGREE = 25
_MAX_KNOTS = 500
_MAX_EXPONENT_SETS = 100_000
_CUBIC = 3


def _require_finite_column(x: Value) -> Floats:
    values = v.require_vector(x)
    if not x.per_row or np.isinf(values).any():
        raise EvaluationError("needs a column of finite numbers.")
    return values


def _wrap_basis(basis: Floats, values: Floats) -> Numeric:
    """Number the columns of `basis`, (n_rows, df), and set it to NaN where `values` is."""
    suffixes = tuple(str(index + 1) for index in range(basis.shape[1]))
    missing = np.isnan(values)[:, None]
    return Numeric(np.where(missing, np.nan, basis), per_row=True, suffixes=suffixes)


@register_function("poly", "polym", package="stats")
def build_polynomial_basis(
    call: Call, x: Value, *others: Value, degree: Value | None = None, raw: Value | None = None
) -> Value:
    columns = [x, *others]
    if len(columns) == 2 and not columns[1].per_row and degree is None:
        degree = columns.pop()  # as in poly(x, 2)
    max_degree = v.read_integer(degree, "degree", 1, _MAX_DEGREE, default=1)
    if (max_degree + 1) ** len(columns) > _MAX_EXPONENT_SETS:
        raise EvaluationError(f"has too many columns, {len(columns)}, for `degree` {max_degree}.")
    powers = [
        _compute_powers(call.make_subcall(index), column, max_degree, raw)
        for index, column in enumerate(columns)
    ]
    products = []
    suffixes = []
    for reversed_exponents in product(range(max_degree + 1), repeat=len(powers)):
        exponents = reversed_exponents[::-1]  # the first column's exponent varies fastest
        if 0 < sum(exponents) <= max_degree:
            factors = [basis[:, k] for basis, k in zip(powers, exponents, strict=True)]
            products.append(np.prod(factors, axis=0))
            suffixes.append(".".join(map(str, exponents)))
    return Numeric(np.column_stack(products), per_row=True, suffixes=tuple(suffixes))


def _compute_powers(call: Call, x: Value, degree: int, raw: Value | None) -> Floats:
    """Return the raw or orthogonal polynomials from degree 0, of shape (n_rows, degree + 1)."""
    values = _require_finite_column(x)
    if v.read_flag(raw, "raw"):
        return values[:, None] ** np.arange(degree + 1)

    def fit_recurrence() -> dict[str, list[float]]:
        if degree >= (count := len(np.unique(drop_nan(values)))):
            raise EvaluationError(f"needs a degree below the number of distinct values, {count}.")
        state: dict[str, dict[int, float]] = {}
        formulaic.transforms.poly(values, degree, _state=state)
        # formulaic keys its coefficients by degree. Lists can be saved as JSON.
        return {name: [float(terms[k]) for k in sorted(terms)] for name, terms in state.items()}

    state = {name: dict(enumerate(terms)) for name, terms in call.fit_state(fit_recurrence).items()}
    return np.column_stack(
        [np.ones(len(values)), np.asarray(formulaic.transforms.poly(values, degree, _state=state))]
    )


def _compute_knots(
    values: Floats, n_interior: int, knots: Value | None, boundary: Value | None
) -> list[float]:
    """Return the lower boundary knot, the interior knots and the upper boundary knot."""
    observed = drop_nan(values)
    if boundary is None:
        bounds = np.array([observed.min(), observed.max()])
    else:
        bounds = v.read_constants(boundary, "Boundary.knots")
    if len(bounds) != 2 or not 0 < abs(bounds[1] - bounds[0]) < np.inf:
        raise EvaluationError("needs two distinct `Boundary.knots`, or a non-constant column.")
    low, high = sorted(bounds)
    if knots is None:
        inside = drop_nan(observed[(observed >= low) & (observed <= high)])
        probabilities = np.linspace(0, 1, num=max(n_interior, 0) + 2)[1:-1]
        interior = _shift_boundary_knots(np.quantile(inside, probabilities), low, high)
    else:
        interior = np.sort(v.read_constants(knots, "knots"))
    if len(interior) > _MAX_KNOTS or ((interior < low) | (interior > high)).any():
        raise EvaluationError(f"needs at most {_MAX_KNOTS} `knots`, all from {low:g} to {high:g}.")
    return [float(knot) for knot in (low, *interior, high)]


def _shift_boundary_knots(interior: Floats, low: float, high: float) -> Floats:
    """Move a knot on a boundary an eighth of the way to the next knot, as R does from 4.3."""
    for bound in (low, high):
        others = interior[interior != bound]
        if 0 < len(others) < len(interior):
            nearest = others[np.abs(others - bound).argmin()]
            interior = np.where(interior == bound, bound + (nearest - bound) / 8, interior)
    return interior


@register_function("bs", package="splines")
def build_bspline_basis(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
) -> Value:
    values = _require_finite_column(x)
    has_intercept = v.read_flag(intercept, "intercept")
    spline_degree = v.read_integer(degree, "degree", 1, _MAX_DEGREE, default=_CUBIC)
    n_interior = v.read_integer(df, "df", 1, _MAX_KNOTS, default=1) - spline_degree - has_intercept
    fit_knots = partial(_compute_knots, values, n_interior, knots, boundary_knots)
    low, *interior, high = call.fit_state(fit_knots)
    basis = formulaic.transforms.basis_spline(
        values,
        knots=interior,
        degree=spline_degree,
        include_intercept=has_intercept,
        lower_bound=low,
        upper_bound=high,
        extrapolation="extend",
        _state={},
    )
    return _wrap_basis(np.column_stack(list(basis.values())), values)


@register_function("ns", package="splines")
def build_natural_spline_basis(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
) -> Value:
    """Return cubic B-splines, constrained to be linear at and beyond both boundary knots."""
    values = _require_finite_column(x)
    has_intercept = v.read_flag(intercept, "intercept")
    n_interior = v.read_integer(df, "df", 1, _MAX_KNOTS, default=1) - 1 - has_intercept
    fit_knots = partial(_compute_knots, values, n_interior, knots, boundary_knots)
    low, *interior, high = call.fit_state(fit_knots)
    if high in interior:
        raise EvaluationError("has a knot on its upper boundary. Lower `df`, or give `knots`.")
    order = _CUBIC + 1
    coefficients = np.eye(len(interior) + order)  # a column for each B-spline
    if not has_intercept:
        coefficients = coefficients[:, 1:]
    splines = scipy.interpolate.BSpline(
        [low] * order + interior + [high] * order, coefficients, k=_CUBIC
    )

    # Beyond a boundary, each spline is extrapolated along its tangent.
    clipped = np.clip(np.nan_to_num(values, nan=low), low, high)
    basis = splines(clipped) + (values - clipped)[:, None] * splines(clipped, nu=1)

    # The columns of Q after the second span the null space of the boundary second derivatives.
    q, _ = np.linalg.qr(splines([low, high], nu=2).T, mode="complete")
    return _wrap_basis(basis @ q[:, 2:], values)
