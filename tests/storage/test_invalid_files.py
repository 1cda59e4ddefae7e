import hashlib
import io
import json
import os
import pickle
import zipfile
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import randommachines as rm
from randommachines.storage import archive
from tests.helpers import expect_error
from tests.storage.make_fixtures import FIXTURE_DIRECTORY

VALID_PATH = FIXTURE_DIRECTORY / "format-1-regression.rm"
MODEL, VALID_BYTES = rm.load(VALID_PATH), VALID_PATH.read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.rm"


def rewrite_entry(path, name, transform, *, update_checksum=False, original=VALID_PATH):
    with zipfile.ZipFile(original) as source:
        entries = {entry: source.read(entry) for entry in source.namelist()}
    entries[name] = transform(entries.get(name))
    if update_checksum:
        manifest = json.loads(entries["manifest.json"])
        manifest["sha256"][name] = hashlib.sha256(entries[name]).hexdigest()
        entries["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for entry, content in entries.items():
            target.writestr(entry, content)
    return path


def make_npy_replacer(descr, shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        buffer, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return lambda _: buffer.getvalue() + bytes(8)


@pytest.mark.parametrize(
    ("name", "transform", "update_checksum", "message"),
    [
        ("model.json", lambda text: text.replace(b'"cost": 1', b'"cost": 2'), False, "altered"),
        ("extra.txt", lambda _: b"", False, "altered"),
        (
            "manifest.json",
            lambda text: text.replace(b'"format": 1', b'"format": 99'),
            False,
            "newer.*upgrade",
        ),
        ("manifest.json", lambda _: b"{}", False, "not one that save"),
        ("arrays/0.npy", lambda _: bytes(80_000_000), True, "declares a size of 80 MB"),
        ("arrays/0.npy", make_npy_replacer("<f8", (10**13,)), True, "declares a size or type"),
        ("arrays/0.npy", make_npy_replacer("|O", (1,)), True, "declares a size or type"),
        (
            "model.json",
            lambda text: text.replace(b"y ~ poly", b"y ~ eval"),
            True,
            "no function 'eval'",
        ),
        ("model.json", lambda text: text.replace(b'"members"', b'"m"'), True, "damaged"),
    ],
)
def test_modified_archive_is_rejected(name, transform, update_checksum, message, path):
    with expect_error(message):
        rm.load(rewrite_entry(path, name, transform, update_checksum=update_checksum))


@pytest.mark.parametrize(
    "content", [b"", VALID_BYTES[:-30], VALID_BYTES[:900], pickle.dumps(MODEL)], ids=len
)
def test_truncated_or_foreign_file_is_rejected(content, path):
    path.write_bytes(content)
    with expect_error("truncated, damaged, or not a file that save"):
        rm.load(path)


@given(st.integers(0, len(VALID_BYTES) - 1), st.integers(0, 7))
def test_flipped_bit_never_changes_predictions(path, position, bit):
    damaged = bytearray(VALID_BYTES)
    damaged[position] ^= 1 << bit
    path.write_bytes(damaged)
    try:
        model = rm.load(path)
    except rm.RandomMachinesError:
        return
    assert model.y_train_hat.equals(MODEL.y_train_hat)


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.rm").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with expect_error("No space left", OSError):
        rm.save(MODEL, tmp_path / "model.rm")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"model.rm": b"old"}


def test_model_above_compression_ratio_limit_loads(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(archive, "MAX_COMPRESSION_RATIO", 1)
    rm.save(MODEL, path)
    assert rm.load(path).y_train_hat.equals(MODEL.y_train_hat)


def test_missing_path_raises_file_not_found(tmp_path):
    with expect_error("Cannot read", FileNotFoundError):
        rm.load(tmp_path / "none.rm")
    with expect_error("Cannot write", FileNotFoundError):
        rm.save(MODEL, tmp_path / "missing" / "model.rm")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_overwriting_preserves_permissions(tmp_path):
    (tmp_path / "model.rm").touch(0o600)
    rm.save(MODEL, tmp_path / "model.rm")
    assert (tmp_path / "model.rm").stat().st_mode & 0o777 == 0o600


def test_out_of_range_training_row_is_rejected(path):
    with zipfile.ZipFile(VALID_PATH) as source:
        name = json.loads(source.read("model.json"))["training_rows"]["$array"]
    invalid_index = np.int32(45).tobytes()
    with expect_error("`training_rows` has the value 45; expected 0 to 44"):
        rm.load(
            rewrite_entry(
                path, name, lambda array: array[:-4] + invalid_index, update_checksum=True
            )
        )


LEAF_MODEL_PATH = VALID_PATH.with_name("format-3-cells.rm")


def test_unknown_field_is_rejected(tmp_path):
    def add_unknown_field(content):
        return content.replace(b'"knee":', b'"extra": 1, "knee":')

    path = rewrite_entry(
        tmp_path / "model.rm",
        "model.json",
        add_unknown_field,
        update_checksum=True,
        original=LEAF_MODEL_PATH,
    )
    with expect_error("unknown or missing fields: 'extra'"):
        rm.load(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("rows", 10**8, "`basis.rows` has the value 100000000; expected 0 to 2099"),
        ("starts", -5, r"`basis.starts` has the value -5; expected 0 to \d+"),
        ("children", 0, "`tree.children` of node 0 has the value 0; expected a later node"),
    ],
)
def test_invalid_leaf_index_is_rejected_before_prediction(key, value, message, tmp_path):
    with zipfile.ZipFile(LEAF_MODEL_PATH) as archive:
        basis = json.loads(archive.read("model.json"))["ensemble"]["pools"][0]["basis"]

    def overwrite_first_row(content):
        array = np.load(io.BytesIO(content))
        array[0] = value
        buffer = io.BytesIO()
        np.save(buffer, array)
        return buffer.getvalue()

    name = (basis | basis["tree"])[key]["$array"]
    with expect_error(message):
        rm.load(
            rewrite_entry(
                tmp_path / "model.rm",
                name,
                overwrite_first_row,
                update_checksum=True,
                original=LEAF_MODEL_PATH,
            )
        )


@pytest.mark.parametrize(
    ("keys", "transform", "message"),
    [
        (["units"], lambda _: np.arange(3), "`units` has length 3; expected 2100"),
        (["weights"], lambda _: np.ones(3), "`weights` has length 3; expected 2100"),
        (["training_rows"], lambda rows: rows / 1, "`training_rows` has dtype float64; expected"),
        (
            ["ensemble", "members", 1, "rows"],
            lambda rows: rows[:0],
            r"`ensemble.members\[1\].rows` has length 0; expected at least 1",
        ),
        (
            ["ensemble", "members", 0, "test_indices"],
            lambda _: np.array([-1]),
            r"`ensemble.members\[0\].test_indices` has the value -1; expected 0 to 2099",
        ),
        (
            ["ensemble", "pools", 0, "coefficients"],
            lambda coefficients: coefficients[:5],
            r"`coefficients` has length 5; expected \d+",
        ),
        (
            ["ensemble", "pools", 0, "basis", "starts"],
            lambda starts: starts[::-1],
            r"`basis.starts` has a step of -\d+; expected at least 0",
        ),
        (
            ["ensemble", "link", "slopes"],
            lambda slopes: slopes * np.nan,
            r"it predicts \[nan\] for the median row; expected finite values",
        ),
    ],
)
def test_inconsistency_error_names_key_value_and_expected_value(keys, transform, message):
    document = archive.read_archive(io.BytesIO(LEAF_MODEL_PATH.read_bytes()))
    parent = reduce(getitem, keys[:-1], document)
    parent[keys[-1]] = transform(parent[keys[-1]])
    with expect_error(message):
        rm.load(io.BytesIO(archive.build_archive(document)))
