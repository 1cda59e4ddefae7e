"""The package's errors and warnings. Each error also subclasses the matching built-in."""

import difflib
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MIN_SIMILARITY = 0.75  # a misspelling differs in at most one character in four
_MIN_PREFIX_LENGTH = 3
_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep


class RandomMachinesError(Exception):
    """Base class of every error that the package raises."""


class ArgumentError(RandomMachinesError, ValueError):
    """An argument has a value that is not allowed."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type."""


class FormulaError(RandomMachinesError, ValueError):
    """A formula cannot be parsed or evaluated."""


class DataError(RandomMachinesError, ValueError):
    """A table has invalid columns or values."""


class ConvergenceError(RandomMachinesError, RuntimeError):
    """No permitted solver reached the optimum of an SVM."""


class MemoryLimitError(RandomMachinesError, MemoryError):
    """An operation would exceed the available memory."""


class ModelFileError(RandomMachinesError, ValueError):
    """A file is not an intact model that this release can read."""


class FileAccessError(RandomMachinesError, OSError):
    """A file cannot be read, written or downloaded."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file or its directory does not exist."""


class MissingExtraError(RandomMachinesError, ImportError):
    """An optional dependency is not installed."""


class RError(RandomMachinesError, RuntimeError):
    """R stopped with an error."""


class WorkerError(RandomMachinesError, RuntimeError):
    """The workers of a joblib backend or Dask cluster failed."""


class RandomMachinesWarning(UserWarning):
    """A result was computed, but the input may be wrong."""


def warn(message: str) -> None:
    """Issue a warning that is attributed to the first stack frame outside the package."""
    warnings.warn(message, RandomMachinesWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def suggest_name(name: object, candidates: Iterable[str]) -> str:
    """Return a sentence with the candidate that `name` misspells or abbreviates, or ""."""
    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    query = str(name)[:100].casefold()
    matches = difflib.get_close_matches(query, by_casefold, n=1, cutoff=_MIN_SIMILARITY)
    if not matches and len(query) >= _MIN_PREFIX_LENGTH:
        matches = [candidate for candidate in by_casefold if candidate.startswith(query)]
    return f" Did you mean {by_casefold[matches[0]]!r}?" if matches else ""


def format_values(values: Iterable[object], max_values: int = 10) -> str:
    """Join the reprs of the first `max_values` values, and count the others."""
    items = list(values)
    text = ", ".join(repr(item)[:60] for item in items[:max_values])
    return text if len(items) <= max_values else f"{text} and {len(items) - max_values} more"


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert an ImportError to an error that gives the command to install `extra`."""
    try:
        yield
    except ImportError as error:
        advice = f'In a clone of randommachines, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"This needs the {extra!r} extra ({error}). {advice}") from error
