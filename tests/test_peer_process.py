"""The subprocess that runs benchmark peers. These tests use the current interpreter as the peer."""

import ast
import os
import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from benchmarks.peer_process import INTERPRETER_VARIABLE, REPOSITORY_ROOT, call_in_peer_process
from benchmarks.peers import fit_ensemble, predict_ensemble
from benchmarks.report import time_call
from benchmarks.speed import build_ensemble_spec
from tests.helpers import fit_model, make_mixed_table


@pytest.fixture(autouse=True)
def _peer_interpreter(monkeypatch):
    monkeypatch.setenv(INTERPRETER_VARIABLE, sys.executable)


def test_call_runs_in_another_process():
    assert call_in_peer_process(time_call, os.getpid).result != os.getpid()


def test_peer_process_cannot_import_the_package(capfd):
    with pytest.raises(subprocess.CalledProcessError):
        call_in_peer_process(import_module, "randommachines")
    assert "import of randommachines halted" in capfd.readouterr().err


def test_missing_interpreter_error_names_the_variable(monkeypatch):
    monkeypatch.delenv(INTERPRETER_VARIABLE)
    with pytest.raises(SystemExit, match=f"{INTERPRETER_VARIABLE} is ''.*peer-requirements"):
        call_in_peer_process(os.getpid)


@pytest.mark.parametrize("module", ["baselines", "peer_process", "peers", "report"])
def test_peer_modules_have_no_lazy_import(module):
    """The peer interpreter is Python 3.14, where `lazy import` is a syntax error."""
    tree = ast.parse((REPOSITORY_ROOT / f"benchmarks/{module}.py").read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not any(node.is_lazy for node in imports)


@pytest.mark.parametrize("task", ["regression", "two", "three"])
def test_scikit_learn_peer_matches_the_ensemble(task):
    table = make_mixed_table(200, task=task).astype({"s": "category"})
    model = fit_model(table)
    spec = build_ensemble_spec(model, table)
    predicted = predict_ensemble(fit_ensemble("sklearn", spec), spec.x)[:, -1]
    expected = pd.DataFrame(model.predict(table)).to_numpy()[:, -1]
    # The calibration folds and the member weights differ slightly.
    assert np.abs(predicted - expected).mean() < 0.1 * expected.std()
