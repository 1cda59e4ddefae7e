"""Reading from and writing to a path, a pipe or a file object."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from randommachines._utils.checks import reject_argument
from randommachines.errors import FileAccessError, MissingFileError

type PathOrFile = str | os.PathLike[str] | IO[bytes]


@contextmanager
def _resolve_path(path: Any, method: str) -> Iterator[Any]:
    """Yield a Path, or a file object that has `method`. Convert OSError to our own errors."""
    is_path = isinstance(path, str | os.PathLike)
    if not is_path and (not hasattr(path, method) or isinstance(path, io.TextIOBase)):
        reject_argument("path", path, "a path, or a file opened in binary mode", wrong_type=True)
    try:
        yield Path(os.path.expanduser(path)) if is_path else path
    except OSError as error:
        error_type = MissingFileError if isinstance(error, FileNotFoundError) else FileAccessError
        raise error_type(f"Cannot {method} {path}: {error.strerror or error}.") from error


@contextmanager
def open_seekable(path: PathOrFile) -> Iterator[IO[bytes]]:
    with (
        _resolve_path(path, "read") as source,
        source.open("rb") if isinstance(source, Path) else nullcontext(source) as file,
    ):
        yield file if file.seekable() else io.BytesIO(file.read())


def write_bytes(path: PathOrFile, content: bytes) -> None:
    with _resolve_path(path, "write") as target:
        if not isinstance(target, Path):
            target.write(content)
        elif os.path.lexists(target) and not os.path.isfile(target):
            target.write_bytes(content)  # a pipe or device must not be replaced
        else:
            _write_atomically(target.resolve(), content)


def _write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if path.is_file():
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
