"""Decompression of an RDS file, and readers of its binary and ASCII encodings."""

import bz2
import codecs
import gzip
import io
import lzma
from collections.abc import Callable
from typing import Any
lazy from compression.zstd import ZstdFile

import numpy as np

from randommachines._utils.memory import can_allocate, format_bytes
from randommachines.errors import MemoryLimitError, ModelFileError

INTEGER_NA = -(2**31)
SIGNATURE_BYTES = 8
_CHUNK_BYTES = 1 << 24
# R's NA is the NaN with this number in its lower 32 bits.
_NA_PAYLOAD = 1954
_DOUBLE_NA = np.uint64(0x7FF8 << 48 | _NA_PAYLOAD).view(np.float64)
# The first line names the encoding: X for big-endian, A for ASCII, B for the writer's byte order.
_UNCOMPRESSED_SIGNATURES = (b"X\n", b"A\n", b"A\r\n", b"B\n")
_MEMORY_PER_DECOMPRESSED_BYTE = 10
_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: ZstdFile(file),
}


def make_corruption_error(detail: str) -> ModelFileError:
    return ModelFileError(f"it is damaged ({detail})")


def is_na(doubles: Any) -> Any:
    """Return a mask of R's NA, which excludes its NaN."""
    return np.isnan(doubles) & (doubles.view(np.uint64).astype(np.uint32) == _NA_PAYLOAD)


def has_rds_signature(header: bytes) -> bool:
    return header.startswith((*_OPENERS, *_UNCOMPRESSED_SIGNATURES))


def _read_chunk(stream: Any, size: int) -> bytes:
    try:
        return bytes(stream.read(size))
    except Exception as error:  # each decompressor has its own exception types
        raise make_corruption_error(str(error)) from error


def _check_signature(header: bytes) -> None:
    if header.startswith(b"PK"):
        raise ModelFileError("it is a zip archive. For a model that save() wrote, use load()")
    if header.startswith((b"RDX", b"RDA", b"RDB")):
        raise ModelFileError("R's save() wrote it. In R, load() it and saveRDS() the one object")
    if not header.startswith(_UNCOMPRESSED_SIGNATURES):
        raise ModelFileError("it is not a file that saveRDS() wrote")


def _decompress_file(content: bytes) -> bytes:
    stream = io.BytesIO(content)
    for signature, open_compressed in _OPENERS.items():
        if content.startswith(signature):
            stream = open_compressed(stream)
    with stream:
        chunks = [_read_chunk(stream, SIGNATURE_BYTES)]
        _check_signature(chunks[0])
        while chunks[-1]:
            chunks.append(_read_chunk(stream, _CHUNK_BYTES))
            n_bytes = _MEMORY_PER_DECOMPRESSED_BYTE * sum(map(len, chunks))
            if not can_allocate(n_bytes):
                raise MemoryLimitError(f"The file needs over {format_bytes(n_bytes)} of memory.")
    return b"".join(chunks)


class Reader[Content: (bytes, list[bytes])]:
    """A cursor over the bytes or the lines of a file."""

    def __init__(self, content: Content, position: int) -> None:
        self._content: Content = content
        self._position = position

    def _read_items(self, count: int) -> Content:
        start = self._position
        self._position += count
        if count < 0 or self._position > len(self._content):
            raise make_corruption_error("unexpected end of file")
        return self._content[start : self._position]

    def is_at_end(self) -> bool:
        return self._position == len(self._content)


class BinaryReader(Reader[bytes]):
    """The default encoding. It is big-endian, unless written with `xdr = FALSE`."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content, position=2)  # after the signature
        self._big_endian = content.startswith(b"X")

    def read_bytes(self, length: int) -> bytes:
        return self._read_items(length)

    def read_integer(self) -> int:
        encoded = self._read_items(4)
        return int.from_bytes(encoded, "big" if self._big_endian else "little", signed=True)

    def read_array(self, dtype: type[np.generic], length: int) -> Any:
        stored = np.dtype(dtype).newbyteorder(">" if self._big_endian else "<")
        return np.frombuffer(self._read_items(length * stored.itemsize), stored).astype(dtype)


class AsciiReader(Reader[list[bytes]]):
    """The encoding of `ascii = TRUE` and `ascii = NA`: one line per number or string."""

    def read_bytes(self, length: int) -> bytes:
        [line] = self._read_items(1)
        # R uses C's escapes, of which Python lacks only \?. Escaped backslashes become octal first,
        # so that none is parsed as the start of that escape.
        escaped = line.replace(rb"\\", rb"\134").replace(rb"\?", b"?")
        string = codecs.decode(escaped, "unicode_escape").encode("latin-1")
        if len(string) != length:
            raise make_corruption_error(f"a string has {len(string)} bytes; expected {length}")
        return string

    def read_integer(self) -> int:
        [line] = self._read_items(1)
        return int(_parse_number(line, np.int32))

    def read_array(self, dtype: type[np.generic], length: int) -> Any:
        if dtype is np.complex128:
            return self.read_array(np.float64, 2 * length).view(dtype)
        return np.array([_parse_number(line, dtype) for line in self._read_items(length)], dtype)


def _parse_number(line: bytes, dtype: type[np.generic]) -> Any:
    if dtype is np.uint8:
        return int(line, base=16)
    if dtype is np.int32:
        return INTEGER_NA if line == b"NA" else int(line)
    if line == b"NA":
        return _DOUBLE_NA
    return float.fromhex(line.decode()) if b"x" in line else float(line)


def create_reader(file_content: bytes) -> BinaryReader | AsciiReader:
    content = _decompress_file(file_content)
    if not content.startswith(b"A"):
        return BinaryReader(content)
    if not content.endswith(b"\n"):
        raise make_corruption_error("unexpected end of file")
    return AsciiReader(content.splitlines(), position=1)  # after the signature
