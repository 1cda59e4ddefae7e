"""The migration from format 3 to format 4."""

import numpy as np

from randommachines.storage import Document


def migrate_document(document: Document) -> Document:
    for ensemble in filter(None, [document["ensemble"], document["ensemble"]["stand_ins"]]):
        _add_test_indices(ensemble)
        ensemble.update(random_effects=None, duplicate_effects=None)
    for column in document["columns"]:
        column["difftime_units"] = None  # every duration counted days
    return document | {"legacy_contrasts": True, "mixed": False}


def _add_test_indices(ensemble: Document) -> None:
    """Replace `blocks`: member i was evaluated on time block i, modulo the number of blocks."""
    blocks = ensemble.pop("blocks")
    by_block = [] if blocks is None else [np.flatnonzero(blocks == b) for b in np.unique(blocks)]
    for index, member in enumerate(ensemble["members"]):
        member["test_indices"] = by_block[index % len(by_block)] if by_block else None
