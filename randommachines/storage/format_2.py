"""The migration from format 2 to format 3."""

from dataclasses import replace
from typing import Any

import numpy as np

from randommachines._formula.syntax.parser import Parser
from randommachines._formula.syntax.tree import Node
from randommachines._formula.terms import expand_formula
from randommachines.storage import Document
from randommachines.storage.syntax_trees import list_expressions, serialize_node


def migrate_document(document: Document) -> Document:
    # Only a model that began in format 1 has expressions to evaluate in place of others.
    substitutions = dict(document.pop("meanings"))
    nodes = list_expressions(expand_formula(document["formula"], document["dot"]))
    trees = [serialize_node(_apply_substitutions(node, substitutions)) for node in nodes]
    if not document["settings"].get("groups"):
        # Format 2 grouped only the duplicates whose responses were equal too.
        document["units"] = "equal inputs"
    document["column_maps"] = []
    ensemble = _migrate_ensemble(document, document["members"])
    if document["stand_ins"]:
        ensemble["stand_ins"] = _migrate_ensemble(document, document["stand_ins"])
    for key in ("pilots", "members", "stand_ins", "pooled", "bounds", "chose_size", "local_spread"):
        del document[key]
    return document | {"trees": trees, "level_effects": False, "ensemble": ensemble}


def _migrate_ensemble(document: Document, members: list[Document]) -> Document:
    """Make an estimator group of each member or, if `pooled`, of each kernel's members."""
    groups: dict[object, list[int]] = {}
    for index, member in enumerate(members):
        groups.setdefault(member["kernel"] if document["pooled"] else index, []).append(index)
    return dict.fromkeys(["link", "levels", "stand_ins", "blocks", "cross_fit"]) | {
        "pilots": [_migrate_kernel_score(score) for score in document["pilots"]],
        "members": [_select_keys(member, "kernel loss weight rows") for member in members],
        "pools": [_migrate_group(document, members, indices) for indices in groups.values()],
        "base": [],
    }


def _select_keys(saved: Document, keys: str) -> Document:
    return {key: saved[key] for key in keys.split()}


def _migrate_kernel_score(score: Document) -> Document:
    transform = score["columns"]
    return _select_keys(score, "kernel loss chance tuned") | {
        "knee": 0.0,
        "scales": transform["scales"],
        "ranked": transform["ranks"] is not None,
        "compressed": transform["compression"] and transform["compression"]["columns"],
    }


def _migrate_group(document: Document, members: list[Document], indices: list[int]) -> Document:
    """Merge the members at `indices`, and append their feature transform to `document`."""
    svms = [members[index]["machine"] for index in indices]
    kernel = members[indices[0]]["kernel"]
    score = next(score for score in document["pilots"] if score["kernel"] == kernel)
    transform = _select_keys(score["columns"], "limits compression ranks")
    transform |= _select_keys(svms[0]["scaling"], "centre multiplier")
    document["column_maps"].append(transform)
    basis, coefficients = _migrate_basis([svm["function"] for svm in svms])
    return {
        "members": np.array(indices),
        "kernel": svms[0]["kernel"],
        "columns": len(document["column_maps"]) - 1,
        "basis": basis,
        "coefficients": coefficients,
        "intercepts": np.array([svm["intercepts"] for svm in svms]),
        "link": _migrate_link(svms[0], document["bounds"]),
    }


def _migrate_basis(functions: list[Document]) -> tuple[Document, Any]:
    """Return the shared basis, and coefficients of shape (n_terms, n_members, n_outputs)."""
    first = functions[0]
    if "stems" in first:
        by_pair = first["weights"].reshape(len(first["weights"]), -1)
        return {"kind": "monomials", "stems": first["stems"]}, by_pair.T[:, None]
    if len(first["class_starts"]) > 3:
        basis = {"kind": "paired"} | _select_keys(first, "rows class_starts")
        return basis, first["coefficients"][:, None]
    if len(functions) == 1:
        return {"kind": "support", "rows": first["rows"]}, first["coefficients"][:, None]
    rows = np.unique(np.concatenate([function["rows"] for function in functions]))
    coefficients = np.zeros((len(rows), len(functions), first["coefficients"].shape[1]))
    for index, function in enumerate(functions):
        coefficients[rows.searchsorted(function["rows"]), index] = function["coefficients"]
    return {"kind": "support", "rows": rows}, coefficients


def _migrate_link(svm: Document, bounds: Any) -> Document:
    if svm["link"] is None:
        return {"kind": "votes", "slopes": 1.0, "intercepts": 0.0, "bounds": None}
    kind = "pairs" if svm["n_classes"] else "numbers"
    if svm["against_rest"] and svm["n_classes"] > 2:
        kind = "softmax"
    slopes, intercepts = svm["link"]
    return {"kind": kind, "slopes": slopes, "intercepts": intercepts, "bounds": bounds}


def _apply_substitutions(node: Node, substitutions: dict[str, str]) -> Node:
    """Rewrite `node`, but keep its text, which is the key of its columns and fitted state."""
    if node.kind in ("name", "string") or node.text not in substitutions:
        children = tuple(_apply_substitutions(child, substitutions) for child in node.children)
        return replace(node, children=children)
    parsed = _set_position(Parser(substitutions[node.text]).parse_expression(), node.position)
    # A substitution can contain the expression that it replaces, and must not apply again.
    others = {text: other for text, other in substitutions.items() if text != node.text}
    return Node("group", node.text, node.position, children=(_apply_substitutions(parsed, others),))


def _set_position(node: Node, position: int) -> Node:
    """Make an error anywhere in `node` point at `position` in the user's formula."""
    children = tuple(_set_position(child, position) for child in node.children)
    return replace(node, position=position, children=children)
