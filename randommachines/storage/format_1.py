"""The migration from format 1 to format 2.

Format 1 read timestamps as UTC dates, integers as doubles, and times of day and date strings as
labels, and its columns keep those types. A call whose semantics have changed since is translated.
"""

from typing import Any

from randommachines._formula.syntax.tree import Node
from randommachines._formula.terms import expand_formula
from randommachines.storage import Document

# Format 1 tuned any of these that had its default value, even if the caller passed it.
_TUNABLE_DEFAULTS: dict[str, float] = {
    "degree": 2,
    "d_t": 2,
    "beta": 2,
    "offset": 0,
    "epsilon": 0.1,
}
_TUNABLE_DEFAULTS |= dict.fromkeys(["cost", "gamma_rbf", "gamma_lap", "gamma_cau", "poly_scale"], 1)
_STRING_FUNCTIONS = {"as.character", "paste", "paste0", "substr", "substring", "format", "strftime"}


def migrate_document(document: Document) -> Document:
    nodes = list(expand_formula(document["formula"], document["dot"]).iter_nodes())
    categorical = {column["name"] for column in document["columns"] if "codes" in column}
    missing_tests = [node for node in nodes if node.function in ("is.na", "addNA")]
    translations = [(node.text, _translate_expression(node, categorical)) for node in nodes]
    for name, default in _TUNABLE_DEFAULTS.items():
        if document["settings"][name] == default:
            document["settings"][name] = None
    for member in document["members"]:
        member["machine"]["kernel"]["precise"] = False
        member["machine"]["against_rest"] = False
    for score in document["pilots"]:
        score["columns"] = {"scales": score["relevance"], "limits": None, "ranks": None}
        score["columns"]["compression"] = _find_asinh_transform(score, document["members"])
    document |= dict.fromkeys(["units", "weights", "fill", "bounds", "from_r"])
    document |= dict.fromkeys(["pooled", "local_spread", "chose_size"], False)
    return document | {
        "tolerant": [name for node in missing_tests for name in node.collect_names()],
        "meanings": [(text, translation) for text, translation in translations if translation],
        "stand_ins": [],
        "columns": [_migrate_column(column) for column in document["columns"]],
    }


def _find_asinh_transform(score: Document, members: list[Document]) -> Any:
    """Return the asinh transform of `score`'s kernel, of which each member saved a copy."""
    for member in members:
        if member["kernel"] == score["kernel"]:
            return member["machine"]["scaling"]["compression"]
    if score["compressed"] is None:
        return None
    # A kernel without members never predicts, so the center and scale are arbitrary.
    return {"columns": score["compressed"], "centre": 0, "width": 1}


def _migrate_column(column: Document) -> Document:
    if column["kind"] == "text":
        return column | {"categories": ["tuple", *column["levels"]]}
    zone = "UTC" if column["kind"] == "date" else None
    return column | {"whole": False, "exact": None, "zone": zone}


def _translate_expression(node: Node, categorical_columns: set[str]) -> str | None:
    """Return an expression with `node`'s format 1 semantics, or None if they are unchanged."""
    if node.kind == "integer":
        return node.text
    if not node.function or not node.children:
        return None
    first = node.children[0]
    if node.function == "as.vector":
        return f"identity({first.text})"
    if node.function == "as.integer":
        return f"trunc(as.numeric({first.text}))"
    if node.function in ("paste", "paste0"):
        return _translate_paste(node)
    is_categorical = first.kind == "name" and first.value in categorical_columns
    is_string = is_categorical or first.kind == "string" or first.function in _STRING_FUNCTIONS
    if node.function == "as.Date" and is_string:
        return _translate_as_date(f"as.character({first.text})")
    return None


def _translate_paste(call: Node) -> str | None:
    """Make the result missing if an argument is, instead of pasting "NA"."""
    arguments = [child for child, tag in zip(call.children, call.tags, strict=True) if not tag]
    tests = [f"is.na({argument.text})" for argument in arguments if argument.collect_names()]
    return f"ifelse({' | '.join(tests)}, NA, {call.text})" if tests else None


def _translate_as_date(text: str) -> str:
    """Parse a year and month as the month's first day, and a number as January 1 of that year."""
    year = f"as.numeric({text})"
    leap_days = f"({year} - 1969) %/% 4 - ({year} - 1901) %/% 100 + ({year} - 1601) %/% 400"
    padded = f'ifelse(is.na({year}) & !is.na({text}), paste0({text}, "-01"), NA)'
    return f"as.Date(ifelse(is.na({year}), as.Date({padded}), 365 * ({year} - 1970) + {leap_days}))"
