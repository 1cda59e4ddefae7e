"""Migration of a document from an older file format, one version at a time."""

from randommachines.storage import Document, format_1, format_2, format_3

# The module `format_n` migrates format n to format n + 1.
_MIGRATIONS = [format_1.migrate_document, format_2.migrate_document, format_3.migrate_document]
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def migrate_document(document: Document, format_version: int) -> Document:
    for migrate in _MIGRATIONS[format_version - 1 :]:
        document = migrate(document)
    return document
