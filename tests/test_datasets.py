import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pooch
import pytest
import rdata

import randommachines as rm
from randommachines import datasets
from tests.helpers import expect_error, fit_model, run_python

TABLE = pd.DataFrame({"y": pd.Categorical(["b", "a"], ["b", "a"]), "x": [1.5, 2.5]})


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """The path of a mock whosale.rda that a loopback server serves."""
    path = tmp_path / "whosale.rda"
    rdata.write_rda(path, {"whosale": TABLE})
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("RANDOMMACHINES_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(datasets, "_BASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(datasets._SHA256, "whosale", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    yield path
    server.shutdown()
    server.server_close()


def test_download_is_cached(served_file):
    pd.testing.assert_frame_equal(rm.data("whosale"), TABLE)
    served_file.unlink()
    pd.testing.assert_frame_equal(rm.data("whosale"), TABLE)


def test_corrupt_or_missing_download_raises(served_file):
    served_file.write_bytes(b"something else")
    with expect_error("SHA256", OSError):
        rm.data("whosale")
    with expect_error("(?s)404.*RANDOMMACHINES_DATA", OSError):
        rm.data("bolsafam")


def test_local_directory_is_used_and_verified(served_file, monkeypatch):
    monkeypatch.setenv("RANDOMMACHINES_DATA", str(served_file.parent))
    pd.testing.assert_frame_equal(rm.data("whosale"), TABLE)
    served_file.write_bytes(b"something else")
    with expect_error("SHA-256 differs", OSError):
        rm.data("whosale")
    with expect_error("no file", FileNotFoundError):
        rm.data("bolsafam")
    with expect_error("Did you mean 'whosale'"):
        rm.data("wholesale")


@pytest.mark.parametrize(
    ("name", "shape", "factors"),
    [
        ("bolsafam", (5564, 11), ["COD_UF", "REGIAO"]),
        ("ionosphere", (351, 35), ["y"]),
        ("whosale", (440, 8), ["y"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*far outside.*Delicassen")  # one customer is a true outlier
def test_r_data_sets_fit_and_predict(name, shape, factors, public_data):
    table = public_data(name)
    assert (table.shape, list(table.select_dtypes("category"))) == (shape, factors)
    y = table["y"] if name == "bolsafam" else table["y"].cat.codes
    assert rm.RMSE(fit_model(table[::2]).predict(table[1::2]), y[1::2]) < 0.75 * y.std()


@pytest.mark.parametrize("package", ["pooch", "rdata"])
def test_missing_data_extra_error_has_install_command(package, monkeypatch):
    monkeypatch.delenv("RANDOMMACHINES_DATA", raising=False)
    code = f"""
        import sys
        from randommachines import datasets
        datasets._BASE_URL = "invalid://"  # nothing can be downloaded, even if the check fails
        sys.modules["{package}"] = None
        try:
            rm.data("whosale")
        except rm.errors.MissingExtraError as error:
            print(error)
    """
    assert 'pip install ".[data]"' in run_python(code).stdout
