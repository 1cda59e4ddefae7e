"""The random-effect terms of a tuned fit, and their levels and covariates in each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from randommachines._formula.columns.values import Categorical, Numeric, Value
from randommachines._formula.terms import Terms
from randommachines._random_effects.terms import TermRows
from randommachines._utils.arrays import Floats, Ints

# A factor with more levels than this has random effects, and dummies for only the commonest.
MAX_DUMMIES = 16
# A slope's variable is clipped this many times its training range beyond that range.
_MAX_EXTRAPOLATION = 2.5


@dataclass(frozen=True)
class RandomTerm:
    """An intercept, or a slope, for each observed combination of the levels of `factors`."""

    # Indices into `Terms.variables`. A slope multiplies one column of each numeric variable.
    factors: tuple[int, ...]
    slopes: tuple[tuple[int, int], ...]
    # lme4's names, such as "a:b" and "(Intercept)".
    group_name: str
    effect_name: str
    # (n_levels, n_factors): the codes of each level, sorted.
    level_codes: Ints
    level_counts: tuple[int, ...]
    # The covariate is (clip(product of `slopes`) - origin) / scale.
    origin: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def variables(self) -> set[int]:
        return {*self.factors, *(variable for variable, _ in self.slopes)}

    @cached_property
    def _keys(self) -> Ints:
        return _combine_codes(self.level_codes, self.level_counts)

    def encode_rows(self, values: list[Value]) -> tuple[Ints, Floats]:
        """Return each row's level, which is -1 if it is new or missing, and its covariate."""
        codes = _stack_codes(values, self.factors)
        keys = _combine_codes(codes, self.level_counts)
        levels = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        covariates = _multiply_columns(values, self.slopes).clip(*self.bounds)
        is_known = (self._keys[levels] == keys) & (codes >= 0).all(axis=1) & ~np.isnan(covariates)
        covariates = (covariates - self.origin) / self.scale
        return np.where(is_known, levels, -1), np.where(is_known, covariates, 0.0)

    def list_labels(self, values: list[Value]) -> list[str]:
        factors = _select_factors(values, self.factors)
        pairs = (zip(factors, codes, strict=True) for codes in self.level_codes.tolist())
        return [":".join(factor.levels[code] for factor, code in pair) for pair in pairs]


def is_high_cardinality(value: Value) -> bool:
    return isinstance(value, Categorical) and len(value.levels) > MAX_DUMMIES


def fit_random_terms(
    terms: Terms, structure: list[tuple[int, ...]], values: list[Value]
) -> Iterator[RandomTerm]:
    """Yield a term for each interaction with a factor, and for the main effects that need one."""
    in_interaction = {variable for term in structure if len(term) > 1 for variable in term}
    always_random = in_interaction | terms.grouping_variables
    for term in structure:
        factors = tuple(index for index in term if isinstance(values[index], Categorical))
        first = values[term[0]]
        is_large = is_high_cardinality(first) and first.kind != "ordered"
        if not factors or not (term[0] in always_random or is_large):
            continue
        numeric = {i: value for i in term if isinstance(value := values[i], Numeric)}
        columns = [range(value.get_matrix().shape[1]) for value in numeric.values()]
        for indices in product(*columns):
            slopes = tuple(zip(numeric, indices, strict=True))
            if fitted := _fit_term(terms, values, factors, slopes):
                yield fitted


def encode_random_terms(random_terms: list[RandomTerm], values: list[Value]) -> TermRows:
    codes, covariates = zip(*(term.encode_rows(values) for term in random_terms), strict=True)
    return TermRows(np.column_stack(codes), np.column_stack(covariates))


def _fit_term(
    terms: Terms, values: list[Value], factors: tuple[int, ...], slopes: tuple[tuple[int, int], ...]
) -> RandomTerm | None:
    """Return None if the rows cannot identify the term."""
    codes = _stack_codes(values, factors)
    covariates = _multiply_columns(values, slopes)
    is_complete = (codes >= 0).all(axis=1) & ~np.isnan(covariates)
    codes, covariates = codes[is_complete], covariates[is_complete]
    counts = tuple(len(factor.levels) for factor in _select_factors(values, factors))
    first_rows = np.unique(_combine_codes(codes, counts), return_index=True)[1]
    if not 1 < len(first_rows) < len(codes) or (slopes and not np.ptp(covariates)):
        return None
    group_name = ":".join(terms.variables[index].text for index in factors)
    names = [terms.variables[i].text + _get_suffix(values[i], column) for i, column in slopes]
    effect_name = ":".join(names) or "(Intercept)"
    term = RandomTerm(factors, slopes, group_name, effect_name, codes[first_rows], counts)
    if not slopes:
        return term
    low, high = float(covariates.min()), float(covariates.max())
    margin = _MAX_EXTRAPOLATION * (high - low)
    # Intercept and slope are independent at the origin, so it has to lie among the data.
    origin = 0.0 if low <= 0 <= high else float(covariates.mean())
    scale = float(np.abs(covariates - origin).mean())
    return replace(term, origin=origin, scale=scale, bounds=(low - margin, high + margin))


def _get_suffix(value: Value, column: int) -> str:
    return value.suffixes[column] if isinstance(value, Numeric) and len(value.suffixes) > 1 else ""


def _select_factors(values: list[Value], indices: tuple[int, ...]) -> list[Categorical]:
    return [value for index in indices if isinstance(value := values[index], Categorical)]


def _stack_codes(values: list[Value], factors: tuple[int, ...]) -> Ints:
    """Return shape (n_rows, n_factors), with -1 for a new level as for a missing one."""
    return np.column_stack([value.get_known_codes() for value in _select_factors(values, factors)])


def _combine_codes(codes: Ints, level_counts: tuple[int, ...]) -> Ints:
    """Read each row as a mixed-radix number. Beyond 64 bits it wraps, and acts as a hash."""
    keys = np.zeros(len(codes), np.int64)
    for column, count in zip(codes.T, level_counts, strict=True):
        keys = keys * (count | 1) + column
    return keys


def _multiply_columns(values: list[Value], slopes: tuple[tuple[int, int], ...]) -> Floats:
    covariates = np.ones(len(values[0]))
    for index, column in slopes:
        value = values[index]
        assert isinstance(value, Numeric)
        covariates *= value.get_matrix()[:, column]
    return covariates
