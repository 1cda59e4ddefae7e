"""R's coding of terms as model matrix columns, without the intercept."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from randommachines._formula.columns.values import Categorical, Numeric, Value, reject_infinity
from randommachines._formula.contrasts import compute_polynomial_contrasts
from randommachines._formula.level_descriptors import describe_levels
from randommachines._formula.random_terms import (
    MAX_DUMMIES,
    RandomTerm,
    encode_random_terms,
    fit_random_terms,
)
from randommachines._formula.terms import MAX_COLUMNS, Terms
from randommachines._random_effects.terms import Features, TermRows
from randommachines._utils import memory
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines.errors import DataError, FormulaError, MemoryLimitError

# R's own limit: beyond it orthogonal polynomials cannot be represented accurately.
_MAX_ORDERED_LEVELS = 95


@dataclass(frozen=True)
class _Coding:
    """The coding of one variable in one term."""

    # The index in `Terms.variables`.
    variable: int
    # The suffix of the variable's name in each column.
    suffixes: tuple[str, ...]
    # Of shape (n_levels, len(suffixes)): an ordered factor's contrasts, or level descriptors.
    contrasts: Floats | None = None
    # The codes of the levels that have dummies, if those differ from R's.
    dummy_codes: Ints | None = None
    # If positive, each column holds the level code, which the ensemble replaces by an effect.
    n_effect_levels: int = 0
    # With random effects, what a new level gets: the training mean of each column.
    prior: Floats | float = 0.0

    def build_columns(self, value: Value) -> Floats:
        """Return the columns, of shape (n_rows, len(suffixes)), NaN where `value` is missing."""
        if isinstance(value, Numeric):
            return value.values.reshape(len(value), len(self.suffixes))
        if self.contrasts is not None:
            columns = self.contrasts[value.codes]
        elif self.n_effect_levels:
            columns = np.outer(value.codes, np.ones(len(self.suffixes)))
        else:
            dummy_codes = self.dummy_codes
            if dummy_codes is None:  # all levels, or all but the first
                dummy_codes = np.arange(len(value.levels) - len(self.suffixes), len(value.levels))
            columns = np.equal.outer(value.codes, dummy_codes).astype(np.float64)
        columns[value.is_missing()] = np.nan
        if value.is_new is not None:
            columns[value.is_new & ~value.is_missing()] = self.prior
        return columns


type _Term = list[_Coding]


def _make_coding(terms: Terms, variable: int, value: Value, *, reduced_rank: bool) -> _Coding:
    if isinstance(value, Numeric):
        return _Coding(variable, value.suffixes if len(value.suffixes) > 1 else ("",))
    if not reduced_rank:
        return _Coding(variable, value.levels)
    if value.kind != "ordered":
        return _Coding(variable, value.levels[1:])
    if len(value.levels) > _MAX_ORDERED_LEVELS:
        name = terms.variables[variable].text
        raise DataError(
            f"{name} is an ordered factor with {len(value.levels)} levels, past the limit of "
            f"{_MAX_ORDERED_LEVELS}. Use as.numeric({name})."
        )
    matrix = compute_polynomial_contrasts(len(value.levels), legacy=terms.legacy_contrasts)
    suffixes = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(value.levels))))
    return _Coding(variable, suffixes[: matrix.shape[1]], contrasts=matrix)


def _drop_constant_factors(terms: Terms, values: list[Value]) -> list[tuple[int, ...]]:
    """Return the terms without single-level factors, which R rejects but are only constants."""
    varies = [isinstance(value, Numeric) or len(value.levels) > 1 for value in values]
    reduced = [tuple(variable for variable in term if varies[variable]) for term in terms.terms]
    return sorted(dict.fromkeys(term for term in reduced if term), key=len)


def _code_terms(terms: Terms, values: list[Value]) -> Iterator[_Term]:
    """Apply R's rule: a factor gets contrasts if an earlier term contains the rest of its term.

    Otherwise it gets a dummy for every level. So does the first factor, as there is no intercept.
    """
    earlier_terms: defaultdict[int, list[set[int]]] = defaultdict(list)
    has_factor = False
    for term in _drop_constant_factors(terms, values):
        codings = []
        for variable in term:
            reduced_rank = False
            if isinstance(values[variable], Categorical):
                rest = set(term) - {variable}
                covered = not rest or any(rest <= other for other in earlier_terms[max(rest)])
                reduced_rank = covered and has_factor
                has_factor = True
            coding = _make_coding(terms, variable, values[variable], reduced_rank=reduced_rank)
            codings.append(coding)
        yield codings
        for variable in term:
            earlier_terms[variable].append(set(term))


def _add_level_effects(
    terms: Iterator[_Term], values: list[Value], suffixes: tuple[str, ...]
) -> Iterator[_Term]:
    """Limit the dummies of high-cardinality factors, and add level codes to their main effects."""
    for term in terms:
        codings = [_limit_dummies(coding, values[coding.variable]) for coding in term]
        yield codings
        value = values[term[0].variable]
        if len(term) == 1 and isinstance(value, Categorical) and codings[0].dummy_codes is not None:
            yield [_Coding(term[0].variable, suffixes, n_effect_levels=len(value.levels))]


def _code_mixed_terms(terms: Terms, values: list[Value]) -> Iterator[_Term]:
    """Limit the dummies of high-cardinality factors, and leave their interactions to effects."""
    coded = _code_terms(terms, values)
    limited = [[_limit_dummies(each, values[each.variable]) for each in term] for term in coded]
    kept = [t for t in limited if len(t) == 1 or all(each.dummy_codes is None for each in t)]
    predictors = {node.text: value for node, value in zip(terms.variables, values, strict=True)}
    for term in kept or limited:
        yield [_add_prior(coding, values[coding.variable]) for coding in term]
        value = values[term[0].variable]
        if len(term) > 1 or term[0].dummy_codes is None or not isinstance(value, Categorical):
            continue
        if descriptors := describe_levels(value, predictors):
            table = np.column_stack(list(descriptors.values()))
            yield [_add_prior(_Coding(term[0].variable, tuple(descriptors), table), value)]


def _add_prior(coding: _Coding, value: Value) -> _Coding:
    if isinstance(value, Numeric) or coding.dummy_codes is not None:
        return coding
    by_level = coding.build_columns(replace(value, codes=np.arange(len(value.levels)), is_new=None))
    counts = value.count_levels()
    return replace(coding, prior=counts @ by_level / max(int(counts.sum()), 1))


def _limit_dummies(coding: _Coding, value: Value) -> _Coding:
    if isinstance(value, Numeric) or coding.contrasts is not None:
        return coding
    if len(value.levels) <= MAX_DUMMIES:
        return coding
    codes = np.sort(np.argsort(-value.count_levels(), kind="stable")[:MAX_DUMMIES])
    return _Coding(coding.variable, tuple(value.levels[code] for code in codes), dummy_codes=codes)


def _build_term_columns(term: _Term, values: list[Value]) -> Floats:
    """Return the row-wise Kronecker product of the columns of the term's variables."""
    products = term[0].build_columns(values[term[0].variable])
    for coding in term[1:]:
        columns = coding.build_columns(values[coding.variable])
        crossed = columns[:, :, None] * products[:, None, :]
        products = crossed.reshape(len(columns), columns.shape[1] * products.shape[1])
    return products


@dataclass(frozen=True)
class EncodedRows:
    """The model matrix `x`, (n_complete, n_columns), and the mask `complete`, (n_rows,)."""

    x: Floats
    complete: Mask
    # Each has shape (n_complete,): the imputed rows by variable index, and times in days by name.
    missing_masks: dict[int, Mask] = field(default_factory=dict)
    times: dict[str, Floats] = field(default_factory=dict)
    terms: TermRows | None = None
    # The rows with a new level, under the keys that `Design.blank_inputs` takes.
    new_masks: dict[int, Mask] = field(default_factory=dict)

    @property
    def features(self) -> Features:
        return Features(self.x, self.terms)

    def count_empty_rows(self, n_variables: int) -> int:
        """Count the rows in which all `n_variables` variables were missing."""
        if len(self.missing_masks) < n_variables:
            return 0
        return int(np.all(list(self.missing_masks.values()), axis=0).sum())

    def pad_incomplete(self, values: Floats) -> Floats:
        """Expand `values` from shape (n_complete, k) to (n_rows, k) with rows of NaN."""
        if len(values) == len(self.complete):
            return values
        padded = np.full((len(self.complete), values.shape[1]), np.nan)
        padded[self.complete] = values
        return padded


@dataclass(frozen=True)
class Imputation:
    # The fill value of each column: the median if numeric, or the mean of a dummy or contrast.
    values: Floats
    # The variables with missing values in training. Each gets a missing indicator column.
    indicator_variables: list[int]


class Design:
    """The model matrix columns of a formula, given the training `values` of its variables.

    If `terms.imputed` and `imputation` is None, the imputation is fitted on `values`.
    `effect_suffixes` names the target-encoded columns of a tuned model from release 0.3.0.
    """

    def __init__(
        self,
        terms: Terms,
        values: list[Value],
        imputation: Imputation | None,
        effect_suffixes: tuple[str, ...],
    ) -> None:
        self.effect_suffixes = effect_suffixes
        self._variables = terms.variables
        self.n_variables = len(terms.variables)
        self._is_factor = [isinstance(value, Categorical) for value in values]
        self._terms: list[_Term] = []
        self._widths: list[int] = []
        self.n_columns = 0
        self.random_terms: list[RandomTerm] = []
        self._empty_levels: dict[int, Mask] = {}
        coded = _code_terms(terms, values)
        if effect_suffixes:
            coded = _add_level_effects(coded, values, effect_suffixes)
        elif terms.mixed:
            coded = _code_mixed_terms(terms, values)
            structure = _drop_constant_factors(terms, values)
            self.random_terms = list(fit_random_terms(terms, structure, values))
            factors = ((i, v) for i, v in enumerate(values) if isinstance(v, Categorical))
            empty = {index: factor.count_levels() == 0 for index, factor in factors}
            self._empty_levels = {index: mask for index, mask in empty.items() if mask.any()}
        self._is_mixed = terms.mixed
        for term in coded:
            self._terms.append(term)
            self._widths.append(math.prod(len(coding.suffixes) for coding in term))
            self.n_columns += self._widths[-1]
            if self.n_columns > MAX_COLUMNS:
                limit = f"the limit of {MAX_COLUMNS:,} matrix columns"
                raise FormulaError(f"The formula expands past {limit}.")
        # Single-level factors are in no term, but a row is still incomplete without them.
        in_terms = {coding.variable for term in self._terms for coding in term}
        self._constant_factors = set(range(len(values))) - in_terms

        if terms.imputed and imputation is None:
            imputation = self._fit_imputation(values)
        self.imputation = imputation
        self._indicators = imputation.indicator_variables if imputation else []
        self.n_columns += len(self._indicators)
        if not self.n_columns:
            raise DataError("Every predictor has only one value; at least one must vary.")

    def _fit_imputation(self, values: list[Value]) -> Imputation:
        matrix = pd.DataFrame(self._build_raw_matrix(values))
        has_factor = [any(self._is_factor[part.variable] for part in term) for term in self._terms]
        uses_mean = np.repeat(np.array(has_factor, bool), self._widths)
        fill_values = matrix.median().mask(uses_mean, matrix.mean()).fillna(0)
        for columns, _ in self.find_level_code_columns():
            fill_values.iloc[columns] = -1
        masks = enumerate(value.is_missing() for value in values)
        indicators = [variable for variable, mask in masks if mask.any() and not mask.all()]
        return Imputation(fill_values.to_numpy(), indicators)

    @cached_property
    def names(self) -> list[str]:
        names = [name for term in self._terms for name in self._make_column_names(term)]
        return names + [f"is.na({self._variables[index].text})" for index in self._indicators]

    def _make_column_names(self, term: _Term) -> list[str]:
        # In R the first variable varies fastest, and in `product` the last.
        by_variable = [
            [self._variables[coding.variable].text + suffix for suffix in coding.suffixes]
            for coding in reversed(term)
        ]
        return [":".join(reversed(parts)) for parts in product(*by_variable)]

    def _is_main_effect_factor(self, term: _Term) -> bool:
        return len(term) == 1 and self._is_factor[term[0].variable]

    def group_dummy_columns(self) -> Ints:
        """Return a group id for each column. The dummies of a main-effect factor share one."""
        group_sizes = []
        for term, width in zip(self._terms, self._widths, strict=True):
            is_dummy_group = self._is_main_effect_factor(term) and term[0].contrasts is None
            group_sizes += [width] if is_dummy_group else [1] * width
        group_sizes += [1] * len(self._indicators)
        return np.repeat(np.arange(len(group_sizes), dtype=np.intp), group_sizes)

    def _iter_term_columns(self) -> Iterator[tuple[_Term, Ints]]:
        ends = np.cumsum(self._widths).tolist()
        for term, width, end in zip(self._terms, self._widths, ends, strict=True):
            yield term, np.arange(end - width, end)

    def find_level_code_columns(self) -> list[tuple[Ints, int]]:
        """Return the column indices and the level count of each factor with level effects."""
        pairs = ((columns, term[0].n_effect_levels) for term, columns in self._iter_term_columns())
        return [(columns, n_levels) for columns, n_levels in pairs if n_levels]

    def find_fixed_columns(self) -> Mask:
        """Mark the columns that do not repeat a random-effect term."""
        random = [term.variables for term in self.random_terms]
        is_fixed = [{coding.variable for coding in term} not in random for term in self._terms]
        return np.repeat([*is_fixed, True], [*self._widths, len(self._indicators)])

    def blank_inputs(self, features: Features, keys: list[int]) -> Features:
        """Return a copy of training rows, encoded as if some of their inputs were unknown.

        With n variables, key i makes variable i missing, key n + i gives its columns a new level,
        and key 2n + t gives random-effect term t a new level.
        """
        n_variables = self.n_variables
        x = features.x.copy()
        for term, columns in self._iter_term_columns():
            if any(coding.variable in keys for coding in term):
                assert self.imputation
                x[:, columns] = self.imputation.values[columns]
            elif any(n_variables + coding.variable in keys for coding in term):
                x[:, columns] = term[0].prior if len(term) == 1 else x[:, columns].mean(axis=0)
        for column, variable in enumerate(self._indicators, sum(self._widths)):
            if variable in keys:
                x[:, column] = 1
        if not features.terms:
            return Features(x)
        indexed = enumerate(self.random_terms, 2 * n_variables)
        is_blank = [not term.variables.isdisjoint(keys) or key in keys for key, term in indexed]
        codes = np.where(is_blank, -1, features.terms.codes)
        return Features(x, replace(features.terms, codes=codes))

    def find_factor_columns(self) -> tuple[Mask, Mask]:
        """Return the two masks, of shape (n_columns,), from which R decides what to scale.

        The first has main-effect factors and missing indicators. The second has the terms that
        start with a backticked name or contain a literal such as `1L`, which R fails to match.
        """
        is_factor = [self._is_main_effect_factor(term) for term in self._terms]
        is_unmatched = []
        for term in self._terms:
            node = self._variables[term[0].variable]
            backticked = node.kind == "name" and node.text != node.value
            is_unmatched.append(backticked or any(part.kind == "integer" for part in node.walk()))
        widths = [*self._widths, len(self._indicators)]
        return np.repeat([*is_factor, True], widths), np.repeat([*is_unmatched, False], widths)

    def encode(self, values: list[Value]) -> EncodedRows:
        if not self._is_mixed:
            return self._encode_columns(values)
        values = [self._flag_empty_levels(index, value) for index, value in enumerate(values)]
        encoded = self._encode_columns(values)
        n_variables = len(values)
        masks = {
            n_variables + index: value.is_new[encoded.complete]
            for index, value in enumerate(values)
            if isinstance(value, Categorical) and value.is_new is not None
        }
        rows = None
        if self.random_terms:
            rows = encode_random_terms(self.random_terms, values).take(encoded.complete)
            for index in np.flatnonzero((rows.codes < 0).any(axis=0)).tolist():
                variables = self.random_terms[index].variables
                is_missing = np.any([values[i].is_missing() for i in variables], axis=0)
                is_new = (rows.codes[:, index] < 0) & ~is_missing[encoded.complete]
                masks[2 * n_variables + index] = is_new
        return replace(encoded, terms=rows, new_masks={k: m for k, m in masks.items() if m.any()})

    def _flag_empty_levels(self, index: int, value: Value) -> Value:
        """Treat a declared level without training rows as a new one."""
        if index not in self._empty_levels or not isinstance(value, Categorical):
            return value
        is_new = self._empty_levels[index][value.codes] & ~value.is_missing()
        return replace(value, is_new=is_new if value.is_new is None else is_new | value.is_new)

    def _encode_columns(self, values: list[Value]) -> EncodedRows:
        matrix = self._build_raw_matrix(values)
        complete = np.ones(len(matrix), bool)
        if not np.isfinite(matrix).all():
            self._reject_infinity(values, matrix)
            complete = np.asarray(~np.isnan(matrix).any(axis=1))
        if self.imputation:
            missing_masks = {}
            if not complete.all():
                np.copyto(matrix, self.imputation.values, where=np.isnan(matrix))
                masks = enumerate(value.is_missing() for value in values)
                missing_masks = {variable: mask for variable, mask in masks if mask.any()}
            if self._indicators:
                indicators = [values[index].is_missing() for index in self._indicators]
                matrix = np.column_stack([matrix, *indicators])
            return EncodedRows(matrix, np.ones_like(complete), missing_masks)
        for index in self._constant_factors:
            complete &= ~values[index].is_missing()
        return EncodedRows(matrix if complete.all() else matrix[complete], complete)

    def _build_raw_matrix(self, values: list[Value]) -> Floats:
        """Return the columns of all terms, NaN where a variable of the term is missing."""
        n_rows = len(values[0])
        check_matrix_size(n_rows, self.n_columns)
        matrix = np.empty((n_rows, sum(self._widths)))
        start = 0
        with np.errstate(all="ignore"):
            for term, width in zip(self._terms, self._widths, strict=True):
                matrix[:, start : start + width] = _build_term_columns(term, values)
                start += width
        return matrix

    def _reject_infinity(self, values: list[Value], matrix: Floats) -> None:
        for node, value in zip(self._variables, values, strict=True):
            reject_infinity(node.text, value)
        for column in np.flatnonzero(np.isinf(matrix).any(axis=0)):
            reject_infinity(self.names[column], Numeric(matrix[:, column], per_row=True))


def check_matrix_size(n_rows: int, n_columns: int) -> None:
    n_bytes = 3 * 8 * n_rows * n_columns  # the matrix and two working copies, in doubles
    if not memory.can_allocate(n_bytes):
        raise MemoryLimitError(
            f"A model matrix of {n_rows:,} rows and {n_columns:,} columns needs about "
            f"{memory.format_bytes(n_bytes)} of memory. Use fewer terms, levels or rows."
        )
