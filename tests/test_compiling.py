"""The cache of compiled code is optional and never stale, and numba's private API still works."""

import errno
import importlib.util
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from randommachines._utils.compiling import compile_cached, compile_into_caller

LOOP_SOURCE = """
from randommachines._utils.compiling import compile_cached
from formula import add_offset

@compile_cached
def scale_value(x):
    return add_offset({factor} * x)
"""
FORMULA_SOURCE = """
from randommachines._utils.compiling import compile_inline

@compile_inline
def add_offset(x):
    return x + {offset}
"""
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "loop.py").write_text(LOOP_SOURCE.format(factor=2))
    (tmp_path / "formula.py").write_text(FORMULA_SOURCE.format(offset=0))
    return tmp_path


def run_loop(directory, after_import=lambda: None):
    """Import as a new process would. Return the result for 1, and whether it was a cache hit."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("formula", "loop"):
            spec = importlib.util.spec_from_file_location(name, directory / f"{name}.py")
            module = importlib.util.module_from_spec(spec)
            patch.setitem(sys.modules, name, module)
            spec.loader.exec_module(module)
        after_import()
        return module.scale_value(1), bool(module.scale_value.dispatcher.stats.cache_hits)


def raise_disk_full(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_cache_file_is_recompiled_and_replaced(directory, suffix, corruption):
    assert run_loop(directory) == (2, False)
    [path] = directory.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert run_loop(directory) == (2, False)
    assert run_loop(directory) == (2, True)


@pytest.mark.parametrize("method", ["_save_index", "_save_data"])
def test_full_disk_neither_raises_nor_leaves_stale_code(directory, method):
    run_loop(directory)
    (directory / "loop.py").write_text(LOOP_SOURCE.format(factor=30))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IndexDataCacheFile, method, raise_disk_full)
        assert run_loop(directory) == (30, False)
    assert run_loop(directory) == (30, False)


def test_function_compiles_without_a_cache_directory(directory, monkeypatch):
    monkeypatch.setattr("os.makedirs", raise_disk_full)
    assert run_loop(directory) == (2, False)


def test_editing_an_imported_helper_invalidates_the_cache(directory):
    run_loop(directory)
    (directory / "formula.py").write_text(FORMULA_SOURCE.format(offset=5))
    assert run_loop(directory) == (7, False)
    assert run_loop(directory) == (7, True)


def test_editing_between_import_and_first_call_leaves_no_stale_code(directory):
    def edit_source():
        (directory / "loop.py").write_text(LOOP_SOURCE.format(factor=30))

    assert run_loop(directory, after_import=edit_source) == (2, False)
    assert run_loop(directory) == (30, False)


@compile_into_caller
def double_value(x):
    return 2 * x


@pytest.mark.usefixtures("directory")
def test_helper_is_inlined_without_being_compiled():
    assert compile_cached(lambda x: double_value(x))(1) == 2
    assert not double_value.dispatcher.signatures


@pytest.mark.usefixtures("directory")
def test_reference_counting_is_disabled():
    with pytest.raises(Exception, match="NRT required but not enabled"):
        compile_cached(lambda size: np.zeros(size).sum())(1)


def test_numba_is_bounded_to_the_tested_minor_release():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    [requirement] = [line for line in project["dependencies"] if line.startswith("numba")]
    major, minor = numba.version_info.short
    assert requirement.endswith(f",<{major}.{minor + 1}")
