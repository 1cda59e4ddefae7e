"""Missing extras. A lazy import resolves once in a process, so each test starts its own."""

import pytest

from tests.helpers import run_python

COMPARE_WITH_R = """
import sys
from randommachines.parity import compare_with_r

{setup}
table = rm.sim_class(20, seed=1)
for attempt in range(2):
    try:
        compare_with_r("y ~ .", table, table, seed=1)
    except rm.RandomMachinesError as error:
        assert isinstance(error, ImportError)
        print(error)
"""


def test_import_loads_neither_matplotlib_nor_rpy2():
    run_python("""
        import sys
        import randommachines.parity
        assert not {"matplotlib", "rpy2"} & sys.modules.keys()
    """)


def test_missing_matplotlib_names_the_extra_and_keeps_help_working():
    process = run_python("""
        import pydoc, sys
        sys.modules["matplotlib"] = None
        assert "ax: Axes | None" in pydoc.plain(pydoc.render_doc(rm.plot))
        model = rm.randomMachines("y ~ .", rm.sim_class(40, seed=1), B=2, seed=1)
        for which in ("overview", "diagnostics", "importance", "surface"):
            try:
                rm.plot(model, which)
            except rm.RandomMachinesError as error:
                assert isinstance(error, ImportError)
                print(error)
    """)
    assert process.stdout.count('pip install ".[plot]"') == 4


def test_missing_rpy2_names_the_extra():
    process = run_python(COMPARE_WITH_R.format(setup='sys.modules["rpy2"] = None'))
    assert process.stdout.count('pip install ".[parity]"') == 2


@pytest.mark.parametrize("error_type", ["Exception", "ImportError"])
def test_rpy2_that_cannot_load_r_reports_the_cause(error_type, tmp_path):
    package = tmp_path / "rpy2"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "robjects.py").write_text(f"raise {error_type}('undefined symbol: R_getVar')")
    process = run_python(COMPARE_WITH_R.format(setup="sys.path.insert(0, sys.argv[1])"), tmp_path)
    assert process.stdout.count("cannot load R (undefined symbol: R_getVar)") == 2
    assert "R 4.5 or later must be installed" in process.stdout
