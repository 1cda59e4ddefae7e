"""The Python version that the package requires, and the modules that importing it loads."""

import tomllib
from pathlib import Path

from tests.helpers import run_python

REPOSITORY_ROOT = Path(__file__).parents[1]
LAZY_DEPENDENCIES = {"formulaic", "joblib", "matplotlib", "numba", "scipy", "sklearn", "tqdm"}


def test_ci_runs_the_minimum_supported_python():
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))
    ci_version = (REPOSITORY_ROOT / ".python-version").read_text("utf-8").strip()
    assert pyproject["project"]["requires-python"] == f">={ci_version}"


def test_import_loads_no_lazy_dependency():
    process = run_python("""
        import sys
        import randommachines
        print(*sys.modules)
    """)
    loaded_modules = set(process.stdout.split())
    assert "randommachines" in loaded_modules
    assert loaded_modules & LAZY_DEPENDENCIES == set()


def test_lazy_imports_work_with_reticulates_import_hook(tmp_path):
    """Its hook lacks the argument that Python passes for a submodule that was imported lazily."""
    code = """
        import importlib._bootstrap as bootstrap
        find_and_load = bootstrap._find_and_load
        bootstrap._find_and_load = lambda name, import_: find_and_load(name, import_)
        table = rm.sim_reg1(100, seed=1)
        for tune in (False, True):
            model = rm.randomMachines("y ~ ns(x.1, 3) + poly(x.2, 2)", table, tune=tune, B=3)
            model.predict(table, interval="prediction")
        rm.performance(rm.cross_validate(model, folds=2))
        rm.save(model, "model.rm")
        rm.plot(rm.load("model.rm"), "surface")
        print(len(str(rm.summary(model))) > 0)
    """
    assert run_python(code, cwd=tmp_path).stdout == "True\n"
