"""A parser of R's serialization format, versions 2 and 3.

Every type of object is parsed, even bytecode, because that is the only way to find its end.
rdata's parser fails on several types that tables and models contain, and misreads others.
"""

import codecs
import sys
from enum import IntEnum
from typing import Any

import numpy as np

from randommachines.errors import ModelFileError, RandomMachinesError, warn
from randommachines.storage.rds.altrep import expand_altrep
from randommachines.storage.rds.encodings import INTEGER_NA, create_reader, make_corruption_error
from randommachines.storage.rds.objects import RValue


class Type(IntEnum):
    """R's SEXP type code: the lowest byte of the flags that start each object."""

    SYMBOL = 1
    PAIRLIST = 2
    CLOSURE = 3
    ENVIRONMENT = 4
    PROMISE = 5
    CALL = 6
    SPECIAL = 7
    BUILTIN = 8
    STRING = 9
    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    COMPLEX = 15
    CHARACTER = 16
    DOTS = 17
    LIST = 19
    EXPRESSION = 20
    BYTECODE = 21
    POINTER = 22
    WEAK_REFERENCE = 23
    RAW = 24
    S4 = 25
    ALTREP = 238
    PAIRLIST_WITH_ATTRIBUTES = 239
    CALL_WITH_ATTRIBUTES = 240
    BASE_ENVIRONMENT = 241
    EMPTY_ENVIRONMENT = 242
    CALL_REFERENCE = 243
    CALL_DEFINITION = 244
    PERSISTENT_NAME = 247
    PACKAGE = 248
    NAMESPACE = 249
    BASE_NAMESPACE = 250
    MISSING_ARGUMENT = 251
    UNBOUND = 252
    GLOBAL_ENVIRONMENT = 253
    NULL = 254
    REFERENCE = 255


# These are all stored as linked lists of cons cells.
_PAIRLIST_TYPES = {Type.PAIRLIST, Type.CALL, Type.CLOSURE, Type.PROMISE, Type.DOTS}
_BUILTIN_ENVIRONMENTS = {Type.BASE_ENVIRONMENT, Type.EMPTY_ENVIRONMENT, Type.GLOBAL_ENVIRONMENT}
_SINGLETONS = {*_BUILTIN_ENVIRONMENTS, Type.BASE_NAMESPACE, Type.MISSING_ARGUMENT, Type.UNBOUND}
_DTYPES = {Type.DOUBLE: np.float64, Type.COMPLEX: np.complex128, Type.RAW: np.uint8}
_TYPE_MASK = 0xFF
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_IS_LATIN_1 = 1 << 14
_IS_UTF_8 = 1 << 15
# An S4 object stores this symbol for a slot that is NULL.
_NULL_SLOT = "\x01NULL\x01"
# Each term of a formula adds a few stack frames.
MAX_RECURSION_DEPTH = 100_000


def parse_rds(content: bytes) -> RValue:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, MAX_RECURSION_DEPTH))
    try:
        return _Parser(content).read_file()
    except RandomMachinesError:
        raise
    except RecursionError:
        raise ModelFileError("its objects are nested too deeply") from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise make_corruption_error(str(error)[:80]) from error
    finally:
        sys.setrecursionlimit(limit)


def _find_codec(encoding: str) -> str:
    """Return the codec for R's native `encoding`. In the C locale, text is usually UTF-8."""
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ModelFileError(f"its encoding {encoding!r} is unknown. Save it in UTF-8") from None
    return "utf-8" if codec == "ascii" else codec


class _Parser:
    def __init__(self, content: bytes) -> None:
        self._reader = create_reader(content)
        self._read_integer = self._reader.read_integer
        self._native_codec = "utf-8"
        self._first_decode_error: UnicodeDecodeError | None = None
        # Symbols and environments are written once, and then by their 1-based index here.
        self._references: list[RValue] = []

    def read_file(self) -> RValue:
        version, _writer_version, _min_reader_version = self._reader.read_array(np.int32, 3)
        if version not in (2, 3):
            raise ModelFileError(f"it has RDS version {version}. In R, use saveRDS(version = 3)")
        if version == 3:
            self._native_codec = _find_codec(self._reader.read_bytes(self._read_integer()).decode())
        value = self._read_object()
        if not self._reader.is_at_end():
            raise make_corruption_error("trailing data after its object")
        if error := self._first_decode_error:
            warn(
                f"The file has text that is not valid {error.encoding}, such as "
                f"{error.object[:40]!r}, so those bytes are kept as escapes. In R, convert it "
                'from its encoding, as in iconv(x, "latin1", "UTF-8").'
            )
        return value

    def _read_object(self, flags: int | None = None) -> RValue:
        """Read the next object, starting with its `flags` unless they were already read."""
        flags = self._read_integer() if flags is None else flags
        match code := Type(flags & _TYPE_MASK):
            case Type.NULL:
                return RValue("NULL")
            case Type.REFERENCE:  # an index that is too large for the flags follows them
                return self._references[(flags >> 8 or self._read_integer()) - 1]
            case Type.SYMBOL:
                name = self._read_string(self._read_integer())
                return self._add_reference(RValue("symbol", name))
            case _ if code in _PAIRLIST_TYPES:
                return self._read_pairlist(flags)
            case _ if code in _SINGLETONS:
                return RValue("code")
            case Type.NAMESPACE | Type.PACKAGE | Type.PERSISTENT_NAME:
                self._read_integer()  # always 0
                self._read_strings()  # its name
                return self._add_reference(RValue("code"))
            case Type.ENVIRONMENT:
                environment = self._add_reference(RValue("code"))
                self._read_integer()  # whether it is locked
                self._read_objects(4)  # its parent, frame, hash table and attributes
                return environment
        value = self._read_body(code, flags)
        if flags & _HAS_ATTRIBUTES or code is Type.ALTREP:
            value.attributes = self._read_attributes()
        return value

    def _read_objects(self, count: int) -> list[RValue]:
        return [self._read_object() for _ in range(count)]

    def _read_body(self, code: Type, flags: int) -> RValue:
        """Read the content of an object whose attributes follow it. Discard that of R code."""
        value = RValue(code.name.lower())
        match code:
            case Type.LOGICAL | Type.INTEGER:
                integers = self._reader.read_array(np.int32, self._read_length())
                values = integers != 0 if code is Type.LOGICAL else integers
                missing = integers == INTEGER_NA
                value.content = np.ma.array(values, mask=missing) if missing.any() else values
            case Type.DOUBLE | Type.COMPLEX | Type.RAW:
                value.content = self._reader.read_array(_DTYPES[code], self._read_length())
            case Type.CHARACTER:
                value.content = self._read_strings()
            case Type.LIST | Type.EXPRESSION:
                value.content = self._read_objects(self._read_length())
            case Type.STRING:
                return RValue("character", [self._read_string(flags)])
            case Type.ALTREP:
                return expand_altrep(*self._read_objects(2))
            case Type.S4:
                return RValue("S4")
            case _:
                return self._read_opaque_object(code)
        return value

    def _read_opaque_object(self, code: Type) -> RValue:
        value = RValue("code")
        if code in (Type.SPECIAL, Type.BUILTIN):
            self._reader.read_bytes(self._read_integer())  # its name
        elif code is Type.POINTER:
            self._add_reference(value)
            self._read_objects(2)  # the object that it protects, and its tag
        elif code is Type.WEAK_REFERENCE:
            self._add_reference(value)
        elif code is Type.BYTECODE:
            self._read_integer()  # the number of shared calls
            self._skip_bytecode()
        else:
            raise make_corruption_error(f"unexpected object of type {code.value}")
        return value

    def _read_pairlist(self, flags: int) -> RValue:
        """Read a linked list of (tag, value) cells. A closure is one such cell."""
        code = Type(flags & _TYPE_MASK)
        pairs: list[tuple[Any, RValue]] = []
        attributes = []
        while flags & _TYPE_MASK in _PAIRLIST_TYPES:
            attributes.append(self._read_attributes() if flags & _HAS_ATTRIBUTES else {})
            tag = self._read_object().content if flags & _HAS_TAG else None
            pairs.append((tag, self._read_object()))
            flags = self._read_integer()
        tail = self._read_object(flags)
        if tail.type != "NULL":  # a dotted pair, which only R's internals create
            pairs.append((None, tail))
        if code in (Type.PAIRLIST, Type.CALL):
            return RValue(code.name.lower(), pairs, attributes[0])
        return RValue("code", attributes=attributes[0])

    def _read_attributes(self) -> dict[str, RValue]:
        pairlist = self._read_object()
        return {
            str(name): value
            for name, value in ([] if pairlist.type == "NULL" else pairlist.pairs)
            if not (value.type == "symbol" and value.name == _NULL_SLOT)
        }

    def _add_reference(self, value: RValue) -> RValue:
        self._references.append(value)
        return value

    def _read_length(self) -> int:
        length = self._read_integer()
        if length == -1:  # a long vector: the upper and the lower 32 bits follow
            return self._read_integer() << 32 | self._read_integer() & 0xFFFFFFFF
        return length

    def _read_strings(self) -> list[str | None]:
        return [self._read_string(self._read_integer()) for _ in range(self._read_length())]

    def _read_string(self, flags: int) -> str | None:
        if flags & _TYPE_MASK != Type.STRING:
            raise make_corruption_error(f"found type {flags & _TYPE_MASK}; expected a string")
        length = self._read_integer()
        if length == -1:  # NA
            return None
        codec = self._native_codec
        if flags & (_IS_UTF_8 | _IS_LATIN_1):
            codec = "utf-8" if flags & _IS_UTF_8 else "cp1252"  # R reads Latin-1 as cp1252
        encoded = self._reader.read_bytes(length)
        try:
            return encoded.decode(codec)
        except UnicodeDecodeError as error:
            error.encoding = codec  # instead of "charmap"
            self._first_decode_error = self._first_decode_error or error
            return encoded.decode(codec, errors="backslashreplace")  # as R prints invalid bytes

    def _skip_bytecode(self) -> None:
        self._read_object()  # the instructions
        for _ in range(self._read_integer()):  # the constants
            if (code := self._read_integer()) == Type.BYTECODE:
                self._skip_bytecode()
            else:
                self._skip_constant(code)

    def _skip_constant(self, code: int) -> None:
        """Skip a bytecode constant, in which a type code precedes each cell of a call."""
        if code in (Type.CALL_REFERENCE, Type.CALL_DEFINITION):
            self._read_integer()  # its index
            if code == Type.CALL_REFERENCE:
                return
            code = self._read_integer()
        has_attributes = code in (Type.CALL_WITH_ATTRIBUTES, Type.PAIRLIST_WITH_ATTRIBUTES)
        self._read_objects(2 if has_attributes else 1)  # any attributes; a cell's tag or a leaf
        if has_attributes or code in (Type.CALL, Type.PAIRLIST):
            self._skip_constant(self._read_integer())  # the value
            self._skip_constant(self._read_integer())  # the tail
