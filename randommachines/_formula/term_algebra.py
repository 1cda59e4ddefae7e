"""R's term operators. Import this module lazily: its base class loads formulaic."""

from functools import partial

from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OperatorResolver, OrderedSet, Term

from randommachines._formula.syntax.placeholders import NEGATED, NESTED_IN
from randommachines.errors import FormulaError

# Enough for any square or cube that stays within the limit on terms.
_MAX_PRODUCTS = 100_000
_FORMULAIC = {op.symbol: op for op in DefaultOperatorResolver().operators if op.arity == 2}

type TermSet = OrderedSet[Term]


def expand_terms(text: str, dot_placeholders: list[str], max_terms: int) -> list[list[int]]:
    """Return the variable indices of each term of `text`, which has placeholders such as `v3`."""
    operators = _ROperators(dot_placeholders, max_terms)
    terms = DefaultFormulaParser(operators, include_intercept=False).get_terms(text).root
    return [sorted(int(factor.expr.removeprefix("v")) for factor in term.factors) for term in terms]


class _ROperators(OperatorResolver):  # type: ignore[misc]
    """formulaic's operators, changed where R's differ, and with a limit on their cost."""

    def __init__(self, dot_placeholders: list[str], max_terms: int) -> None:
        self._max_terms = max_terms
        self._dot = dot_placeholders
        self._n_products = 0

    @property
    def operators(self) -> list[Operator]:
        infix = partial(Operator, arity=2, associativity="left")
        prefix = partial(Operator, arity=1, fixity="prefix")
        inherited = [
            infix(symbol, precedence=op.precedence, to_terms=partial(self._apply_operator, symbol))
            for symbol, op in _FORMULAIC.items()
            if symbol in ("-", "*", "/", ":")
        ]
        return [
            *inherited,
            infix("+", precedence=100, to_terms=self._add_terms),
            infix(NESTED_IN, precedence=250, to_terms=self._nest_terms),
            infix("^", precedence=500, to_terms=self._expand_power),
            prefix(NEGATED, precedence=400, to_terms=lambda _: OrderedSet()),
            Operator(".", arity=0, precedence=1000, fixity="postfix", to_terms=self._expand_dot),
        ]

    def _expand_dot(self) -> TermSet:
        self._check_limits(n_products=len(self._dot), n_terms=len(self._dot))
        return OrderedSet(Term([Factor(name, eval_method="lookup")]) for name in self._dot)

    def _add_terms(self, left: TermSet, right: TermSet) -> TermSet:
        left.values.update(right.values)  # a new set for each + would take quadratic time
        self._check_limits(n_terms=len(left))
        return left

    def _apply_operator(self, symbol: str, left: TermSet, right: TermSet) -> TermSet:
        if not left:
            return left
        if symbol in ("*", ":"):
            self._check_limits(n_products=len(left) * len(right))
        else:  # the terms on the left are only copied, which is far cheaper than a product
            self._check_limits(n_products=len(left) // 20 + len(right))
        result: TermSet = _FORMULAIC[symbol].to_terms(left, right)
        self._check_limits(n_terms=len(result))
        return result

    def _nest_terms(self, inner: TermSet, outer: TermSet) -> TermSet:
        """Apply R's %in%, which unlike formulaic's does not add the `outer` terms themselves."""
        enclosing = Term(factor for term in outer for factor in term.factors)
        return self._apply_operator(":", inner, OrderedSet([enclosing]))

    def _expand_power(self, base: TermSet, exponent: TermSet) -> TermSet:
        """Multiply by `base` repeatedly, since formulaic's own power takes exponential time."""
        [power] = exponent
        terms = base
        for _ in range(min(int(str(power)), len(base)) - 1):  # a higher power adds no terms
            terms = self._apply_operator(":", base, terms)
        return terms

    def _check_limits(self, *, n_products: int = 0, n_terms: int = 0) -> None:
        """Add `n_products` to the formula's total, and check that total and `n_terms`."""
        self._n_products += n_products
        if self._n_products > _MAX_PRODUCTS or n_terms > self._max_terms:
            raise FormulaError(f"The formula expands past the limit of {self._max_terms:,} terms.")
