"""A zip archive of one JSON document and the arrays that it refers to."""

import hashlib
import io
import json
import math
import zipfile
from functools import cache
from typing import IO, Any

from numpy.lib import format as npy

from randommachines._utils.memory import can_allocate, format_bytes
from randommachines.errors import MemoryLimitError, ModelFileError
from randommachines.storage import Document
from randommachines.storage.migrations import FORMAT_VERSION, migrate_document

_MANIFEST = "manifest.json"
_DOCUMENT = "model.json"
_MAGIC = "randommachines"
# The ratio is limited only for an archive that decompresses to more than MAX_UNCHECKED_BYTES.
MAX_COMPRESSION_RATIO = 100
MAX_UNCHECKED_BYTES = 64 * 2**20


def build_archive(document: Document) -> bytes:
    entries: dict[str, bytes] = {}
    names: dict[int, str] = {}

    def store_array(array: Any) -> dict[str, str]:
        """Add `array` to `entries` once, however many objects share it, and return a reference."""
        name = names.setdefault(id(array), f"arrays/{len(names)}.npy")
        if name not in entries:
            buffer = io.BytesIO()
            npy.write_array(buffer, array, version=(1, 0), allow_pickle=False)
            entries[name] = buffer.getvalue()
        return {"$array": name}

    entries[_DOCUMENT] = json.dumps(document, default=store_array).encode()
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in entries.items()}
    manifest = {"type": _MAGIC, "format": FORMAT_VERSION, "sha256": digests}
    entries = {_MANIFEST: json.dumps(manifest).encode(), **entries}
    compressed = _zip_entries(entries, zipfile.ZIP_DEFLATED)
    if sum(map(len, entries.values())) > _compute_size_limit(len(compressed)):
        return _zip_entries(entries, zipfile.ZIP_STORED)  # or `read_archive` would reject it
    return compressed


def _zip_entries(entries: dict[str, bytes], compression: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression, compresslevel=1)
    return buffer.getvalue()


def _compute_size_limit(file_size: int) -> int:
    return max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * file_size)


def read_archive(file: IO[bytes]) -> Document:
    """Return the document in the current format, with its array references resolved."""
    with zipfile.ZipFile(file) as archive:
        _check_sizes(archive, file_size=file.seek(0, io.SEEK_END))
        manifest = _read_manifest(archive)
        entries = {name: _read_entry(archive, name) for name in manifest["sha256"]}
    for name, content in entries.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ModelFileError(f"it was altered after saving: {name} fails its checksum")
    load_array = cache(lambda name: _decode_array(name, entries.pop(name)))

    def resolve_reference(item: Document) -> Any:
        return load_array(item["$array"]) if item.keys() == {"$array"} else item

    document = json.loads(entries[_DOCUMENT], object_hook=resolve_reference)
    return migrate_document(document, manifest["format"])


def _read_manifest(archive: zipfile.ZipFile) -> Document:
    names = archive.namelist()
    manifest = json.loads(_read_entry(archive, _MANIFEST)) if _MANIFEST in names else {}
    if not isinstance(manifest, dict) or manifest.get("type") != _MAGIC:
        raise ModelFileError("it is a zip archive, but not one that save() wrote")
    if manifest["format"] not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"it has format {manifest['format']!r}, and this release reads up to {FORMAT_VERSION}. "
            "If a newer release wrote it, upgrade randommachines"
        )
    if sorted(names) != sorted([_MANIFEST, *manifest["sha256"]]):
        raise ModelFileError("it was altered after saving: entries were added or removed")
    return manifest


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > _compute_size_limit(file_size):
        limit = format_bytes(_compute_size_limit(file_size))
        raise ModelFileError(f"it declares a size of {format_bytes(size)}; the limit is {limit}")
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ModelFileError(f"it uses zip compression {entry.compress_type}; expected 0 or 8")
    if not can_allocate(3 * size):
        raise MemoryLimitError(f"Loading needs about {format_bytes(3 * size)} of memory.")


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    # Passing a size keeps decompression within the declared size.
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size + 1)


def _decode_array(name: str, content: bytes) -> Any:
    buffer = io.BytesIO(content)
    npy.read_magic(buffer)
    shape, _, dtype = npy.read_array_header_1_0(buffer)
    n_bytes = len(content) - buffer.tell()
    if dtype.kind not in "biufmM" or math.prod(shape) * dtype.itemsize != n_bytes:
        header = f"shape {shape} and dtype {dtype}, for {n_bytes:,} bytes"
        raise ModelFileError(f"{name} declares a size or type that is invalid: {header}")
    buffer.seek(0)
    return npy.read_array(buffer, allow_pickle=False)
