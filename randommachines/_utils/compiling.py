"""Decorators that compile inner loops with numba, which is not imported until the first call.

They use numba's private API, so pyproject.toml has an upper bound on numba.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, cast

lazy import numba

_DEFAULT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Fused multiply-adds, but no reordering: a row's result must not depend on the other rows.
    "fastmath": {"contract", "nnan", "nsz"},
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    # The loops allocate nothing, and compile much faster without reference counting.
    "_nrt": False,
}


class LazyDispatcher:
    """A proxy for a numba dispatcher, which both Python and compiled functions can call."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        # numba reads these two attributes to inline a function.
        self.py_func = function
        self.targetoptions = _DEFAULT_OPTIONS | options
        # Hashed at import, because the file may have changed by the first call.
        self.source_hash = b""
        with suppress(OSError):
            source = Path(function.__code__.co_filename).read_bytes()
            self.source_hash = hashlib.sha256(source + Path(__file__).read_bytes()).digest()

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    @cached_property
    def dispatcher(self) -> Any:
        dispatcher: Any = numba.njit(**self.targetoptions)(self.py_func)
        if not self.targetoptions["no_cpython_wrapper"]:
            # numba hashes only the function's own file. Add those of helpers imported by name.
            values = list(self.py_func.__globals__.values())
            hashes = {value.source_hash for value in values if isinstance(value, LazyDispatcher)}
            with suppress(RuntimeError, OSError):  # no cache directory is writable
                dispatcher.enable_caching()
                dispatcher._cache = _FaultTolerantCache(dispatcher._cache, hashes)
        # Threads that race here must share one dispatcher, or each would compile.
        return vars(self).setdefault("dispatcher", dispatcher)


class _FaultTolerantCache:
    """A numba cache in which a failure to read or write is a cache miss."""

    def __init__(self, cache: Any, source_hashes: set[bytes]) -> None:
        self._cache = cache
        self.cache_path = cache.cache_path
        cache._cache_file._source_stamp = cache._cache_file._source_stamp, source_hashes

    def load_overload(self, *arguments: Any) -> Any:
        return self._call_or_invalidate(self._cache.load_overload, *arguments)

    def save_overload(self, *arguments: Any) -> None:
        self._call_or_invalidate(self._cache.save_overload, *arguments)

    def _call_or_invalidate(self, method: Callable[..., Any], *arguments: Any) -> Any:
        with suppress(Exception):  # unpickling a truncated file can raise anything
            return method(*arguments)
        # numba writes the index first, so after a failed save it would point to stale code.
        with suppress(OSError):
            Path(self._cache._cache_file._index_path).unlink()
        return None


class _Decorator(Protocol):
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


def _make_decorator(**options: Any) -> _Decorator:
    return cast(_Decorator, lambda function: LazyDispatcher(function, options))


# For a function that Python calls. Only compiled functions may call the other kinds.
compile_cached = _make_decorator(no_cpython_wrapper=False)
compile_helper = _make_decorator()
# For a helper that is small, or whose loops need their caller's constants.
compile_inline = _make_decorator(forceinline=True)
# For a helper whose sums may be reordered, which lets them vectorize.
compile_reduction = _make_decorator(fastmath={"contract", "nsz", "reassoc"})
# For a helper that calls a large function, which LLVM would otherwise optimize again with it.
compile_into_caller = _make_decorator(inline="always")
