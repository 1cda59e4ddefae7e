import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import randommachines as rm
from tests.helpers import expect_error, fit_model, make_mixed_table

MODEL = fit_model(make_mixed_table())
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes and links")


def test_file_objects_must_be_binary():
    rm.save(MODEL, buffer := io.BytesIO())
    buffer.seek(0)
    assert rm.load(buffer).y_train_hat.equals(MODEL.y_train_hat)
    with expect_error("binary mode", TypeError):
        rm.save(MODEL, io.StringIO())


@posix_only
def test_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(rm.load, pipe)
        rm.save(MODEL, pipe)
        assert pipe.is_fifo()
        assert loaded.result(30).y_train_hat.equals(MODEL.y_train_hat)


@posix_only
def test_tilde_names_work_and_symlink_loops_raise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rm.save(MODEL, "~tmp.rm")
    assert rm.load(tmp_path / "~tmp.rm").lambda_values == MODEL.lambda_values
    os.symlink("loop", "loop")
    with expect_error("Cannot write loop", OSError):
        rm.save(MODEL, "loop")


@pytest.mark.parametrize("n_levels", [1, 2])
def test_labels_of_excluded_rows_are_not_saved(n_levels):
    names = pd.CategoricalIndex(["hunter2", *(f"row{k}" for k in range(79))])
    index = names if n_levels == 1 else pd.MultiIndex.from_arrays([names, names.astype(str)])
    rm.save(fit_model(make_mixed_table().set_axis(index)[1:]), buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        assert b"row7" in archive.read("model.json")
        assert b"hunter2" not in archive.read("model.json")
