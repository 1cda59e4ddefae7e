"""Serialization of syntax trees. A loaded model evaluates these, and not its formula's text."""

from dataclasses import replace

from randommachines._formula.syntax.tree import Node
from randommachines._formula.terms import Terms
from randommachines.storage import Document

_SCALAR_KEYS = ("kind", "text", "position", "value")


def list_expressions(terms: Terms) -> list[Node]:
    """Return the response and the variables, except bare column names."""
    return [node for node in (terms.response, *terms.variables) if node.kind != "name"]


def serialize_node(node: Node) -> Document:
    scalars = {key: getattr(node, key) for key in _SCALAR_KEYS}
    return scalars | {"children": list(map(serialize_node, node.children)), "tags": node.tags}


def _deserialize_node(saved: Document) -> Node:
    children = tuple(map(_deserialize_node, saved["children"]))
    scalars = {key: saved[key] for key in _SCALAR_KEYS}
    return Node(**scalars, children=children, tags=tuple(saved["tags"]))


def restore_expressions(terms: Terms, saved_trees: list[Document]) -> Terms:
    """Replace each expression of `terms` by the saved tree with the same text."""
    by_text = {tree["text"]: _deserialize_node(tree) for tree in saved_trees}
    nodes = (terms.response, *terms.variables)
    response, *variables = [node if node.kind == "name" else by_text[node.text] for node in nodes]
    return replace(terms, response=response, variables=variables)
