"""The expansion of a formula into terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from randommachines._formula.syntax.placeholders import PlaceholderParser
from randommachines._formula.syntax.tree import Node
lazy from randommachines._formula.term_algebra import expand_terms

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Terms:
    source: str
    response: Node
    # The variables that some term uses, in order of first occurrence.
    variables: list[Node]
    # Indices into `variables`, main effects first.
    terms: list[tuple[int, ...]]
    # The columns that `.` expands to.
    dot_columns: list[str]
    # Names and calls that were subtracted from the formula.
    removed: list[Node]
    # The indices of the variables after a bar, as in (1 | a). They are factors, even if numeric.
    grouping_variables: frozenset[int]
    # The columns in which a missing value does not drop the row.
    nullable_columns: frozenset[str] = frozenset()
    # Whether missing predictors are imputed, so that only a missing response drops the row.
    imputed: bool = False
    # Whether ordered factors keep the polynomial contrasts of file formats 1 to 3.
    legacy_contrasts: bool = False
    # Whether factors have random effects and accept new levels, as in a tuned fit.
    mixed: bool = False

    def iter_nodes(self) -> Iterator[Node]:
        return chain.from_iterable(node.walk() for node in (self.response, *self.variables))


def expand_formula(source: str, columns: Sequence[str]) -> Terms:
    """Parse `source`, expanding `.` to those of `columns` that the response does not use."""
    parser = PlaceholderParser(source, columns)
    text = parser.parse_right_side()
    terms = expand_terms(text, list(parser.dot_placeholders.values()), max_terms=MAX_COLUMNS)
    terms.sort(key=len)
    # Subtracted variables are in no term, so the others are renumbered.
    used = sorted({index for term in terms for index in term})
    new_indices = {old: new for new, old in enumerate(used)}
    return Terms(
        source=source,
        response=parser.response,
        variables=[parser.variables[index] for index in used],
        terms=[tuple(new_indices[index] for index in term) for term in terms],
        dot_columns=list(parser.dot_placeholders),
        removed=[node for index, node in enumerate(parser.variables) if index not in new_indices],
        grouping_variables=frozenset(new_indices[i] for i in parser.grouping_variables & set(used)),
    )
