"""Tables that R saved: examples, both recorded and live, and random ones."""

import gzip
import io
import sys
import time

import numpy as np
import pandas as pd
import pytest

import randommachines as rm
from randommachines.parity import bridge
from tests.helpers import build_model_matrix, expect_error
from tests_r_parity.saved import examples
from tests_r_parity.saved.tables import MAKE_AND_REPORT, PACKAGES, check_random_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ALTREP_CLASSES = ["compact_intseq", "compact_realseq", "deferred_string"] + [
    f"wrap_{kind}" for kind in ("integer", "logical", "real", "complex", "raw", "string", "list")
]


@pytest.fixture
def require_packages(need_r):
    for package in PACKAGES:
        need_r(package)


@pytest.fixture(params=["recorded", "live"])
def read_example(request):
    if request.param == "recorded":
        return lambda name: rm.readRDS(io.BytesIO(examples.load_recorded_example(name)))
    request.getfixturevalue("require_packages")
    return lambda name: rm.readRDS(io.BytesIO(examples.save_example_in_r(name)))


@pytest.mark.parametrize("seed", range(60))
def test_random_table_matches_r(seed, require_packages, tmp_path):
    check_random_table(seed, tmp_path)


def test_random_tables_cover_every_in_memory_altrep_class(require_packages, tmp_path):
    contents = b""
    for seed in range(300):
        path = tmp_path / "table.rds"
        bridge.call_r(MAKE_AND_REPORT, seed, str(path))
        content = path.read_bytes()
        contents += gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        unseen = [name for name in ALTREP_CLASSES if name.encode() not in contents]
        if not unseen:
            break
    assert not unseen


@pytest.mark.parametrize("constructor", ["data.frame", "tibble"])
def test_columns_keep_their_types(constructor, read_example):
    when = pd.to_datetime(["2024-07-01 12:30", None, "2024-01-01 00:00"])
    expected = {
        "day": pd.to_datetime(["2024-02-29", None, "1900-01-01"]).as_unit("us"),
        "when": when.tz_localize("Europe/Berlin").as_unit("us"),
        "o": pd.Categorical(["hi", None, "lo"], ["lo", "hi"], ordered=True),
        "n": pd.array([1, None, 3]),
        "whole": [1, 2, 3],
        "flag": pd.array([True, None, False]),
        "z": [-1.0, 0.0, 1.0],
        "kept": pd.Categorical(["u", "NA", "u"], ["u", "NA"]),
        "s": ["é", None, "ü"],
        "x": [0.5, np.nan, np.inf],
        "wait": pd.to_timedelta([90, None, 0], unit="min").as_unit("us"),
    }
    pd.testing.assert_frame_equal(read_example(constructor), pd.DataFrame(expected))


def replace_missing_by_none(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "doubles as text": ["1", None, "Inf", "0.3", "NaN", "1e+05"],
        "integers as text": ["100000", None],
        "integers as levels": ["100000", "7"],
        "counting down": [2024, 2023, 2022, 2021, 2020],
        "hexadecimal": [0.1, None, -np.inf],
        "raw": [0, 255],
        "spss codes": [1, None, None],
        "spss range": [1, None, -1],
        "spss text": ["a", None],
        "period": [pd.Timedelta(minutes=90)],
        "centuries": [np.timedelta64(200_000, "D")],
        # R's as.Date() gives these dates.
        "yearmon": [pd.Timestamp("2024-02-01"), None, pd.Timestamp("2024-11-01")],
        "yearqtr": [pd.Timestamp("2024-04-01"), None, pd.Timestamp("1969-10-01")],
        "yearmonth": [pd.Timestamp("2024-03-01"), None],
        "yearquarter": [pd.Timestamp("2024-02-01")],
        "yearweek": [pd.Timestamp("2024-03-03")],
        "frequency weights": [2, None, 0],
        "importance weights": [0.5, None],
        "POSIXlt": [pd.Timestamp("2024-07-01 10:00Z"), None],
    }.items(),
)
def test_column_values_match_r(name, expected, read_example):
    assert replace_missing_by_none(read_example(name)["x"]) == expected


def test_invalid_bytes_stay_distinct_and_warn(read_example):
    with pytest.warns(rm.RandomMachinesWarning, match="not valid utf-8.*iconv") as caught:
        table = read_example("unmarked latin-1")
    assert len(caught) == 1
    expected = [r"M\xfcn", r"M\xf6n"]  # as R prints them
    assert table.to_dict("list") == {"x": expected, "f": expected}


def test_durations_are_numbers_in_their_r_units(read_example):
    table = read_example("durations")
    expected = {  # from as.numeric() in R
        "wait": [10, 30, 31, 800],
        "clock": [1, 2, 3, 4],
        "duration": [60, 120, 180, 240],
        "period": [60, 120, 180, 240],
        "itime": [1, 2, 3, 4],
        "inner.x": [1, 2, 3, 4],
    }
    assert build_model_matrix(" + ".join(expected), table).to_dict("list") == expected
    assert build_model_matrix("I(wait > 30)", table[1:])["I(wait > 30)TRUE"].tolist() == [
        0,
        1,
        1,
    ]


def test_row_names_lists_and_matrices_are_converted(read_example):
    assert read_example("counting down").index.tolist() == [2023, 2022, 2021, 2020, 2019]
    assert read_example("some rows").index.tolist() == [4, 1]
    assert read_example("named rows").index.tolist() == ["first", "second"]
    assert read_example("no rows").shape == (0, 2)
    assert read_example("matrix").to_dict("list") == {"m.u": [1, 2], "m.v": [3, 4]}
    counts, null_element = read_example("list")["x"]
    assert (counts.tolist(), null_element) == ([5, 4, 3, 2, 1], None)


@pytest.mark.parametrize(
    ("zone", "offset"), [("GMT+1", "-01:00"), ("UTC+3", "-03:00"), ("JST-9", "+09:00")]
)
def test_posix_offset_is_west_of_greenwich(zone, offset, read_example):
    assert read_example(zone)["x"][0].isoformat() == f"2024-07-01T12:00:00{offset}"


def test_unknown_zone_name_is_utc_as_in_r(read_example):
    with pytest.warns(rm.RandomMachinesWarning, match="'PST' is not a time zone"):
        assert read_example("PST")["x"][0].isoformat() == "2024-07-01T12:00:00+00:00"


def test_timestamp_without_zone_uses_local_zone(read_example, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    assert read_example("no zone")["x"][0].isoformat() == "2024-07-01T00:00:00+02:00"
    # Without that variable, the system time zone applies.
    monkeypatch.delenv("TZ")
    monkeypatch.setattr(time, "timezone", -9 * 3600)
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    assert read_example("no zone")["x"][0].isoformat() == "2024-07-01T07:00:00+09:00"


def test_columns_of_code_and_objects_are_dropped(read_example):
    with pytest.warns(rm.RandomMachinesWarning) as caught:
        table = read_example("results")
    assert [str(warning.message) for warning in caught] == [
        "Column 'splits' holds objects of the R class 'rsplit', so it is dropped.",
        "Column 'fits' holds R code, so it is dropped.",
    ]
    assert list(table) == ["id", ".metrics"]
    assert table[".metrics"][0].to_dict("list") == {".metric": ["rmse"], ".estimate": [0.5]}


@pytest.mark.parametrize("ascii_", ["FALSE", "TRUE"])
def test_column_of_fitted_models_is_dropped(ascii_, need_r, tmp_path):
    need_r("caret")
    code = f"""function(path) saveRDS(ascii = {ascii_}, file = path, tibble::tibble(
        id = 1:4, fits = list(glm(am ~ wt, binomial, mtcars), kernlab::ksvm(mpg ~ ., mtcars),
                              caret::getModelInfo("rf"), recipes::recipe(mpg ~ ., mtcars))))"""
    bridge.call_r(code, str(tmp_path / "fits.rds"))
    with pytest.warns(rm.RandomMachinesWarning, match="'fits' holds R code"):
        assert rm.readRDS(tmp_path / "fits.rds").to_dict("list") == {"id": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("units", "column 'x', it is of the R class 'units'.*as.numeric"),
        ("Surv", "class 'Surv'"),
        ("interval", "class 'Interval'"),
        ("record", "class 'fraction'"),
        ("months", "no fixed length.*as.duration"),
        ("zone with rules", "time zone 'CET-1CEST.*OlsonNames"),
        ("not a table", "of class 'lm', not a randomMachines model"),
    ],
)
def test_unsupported_class_is_named_in_error(name, message, read_example):
    with expect_error(message):
        read_example(name)


def test_foreign_altrep_vector_is_rejected():
    content = gzip.decompress(examples.load_recorded_example("counting down"))
    with expect_error("base::unknown_intseq.*version = 2"):
        rm.readRDS(io.BytesIO(content.replace(b"compact_intseq", b"unknown_intseq")))


@pytest.mark.skipif(sys.platform == "win32", reason="R maps no files on Windows")
@pytest.mark.parametrize(("kind", "altrep"), [("integer", "mmap_integer"), ("double", "mmap_real")])
def test_memory_mapped_vector_is_rejected(kind, altrep, need_r, tmp_path):
    """Cover base R's mmap ALTREP classes, which save only the name of the mapped file."""
    need_r("base")
    code = """function(directory, kind) {
        mapped <- file.path(directory, "numbers")
        writeBin(as.vector(c(3, 1, 2), kind), mapped)
        # Pointers allowed, read_example-only, and saved by name.
        d <- list2DF(list(x = .Internal(mmap_file(mapped, kind, TRUE, FALSE, TRUE))))
        for (version in 2:3) saveRDS(d, file.path(directory, version), version = version)
    }"""
    bridge.call_r(code, str(tmp_path), kind)
    with expect_error(f"column 'x'.*base::{altrep}.*version = 2"):
        rm.readRDS(tmp_path / "3")
    assert rm.readRDS(tmp_path / "2")["x"].tolist() == [3, 1, 2]


@pytest.mark.parametrize("name", ["tibble", "hexadecimal", "results"])
def test_truncated_file_is_reported_as_damaged(name):
    original = examples.load_recorded_example(name)
    uncompressed = gzip.decompress(original) if original.startswith(b"\x1f\x8b") else original
    for content in (original, uncompressed):
        for end in range(3, len(content), len(content) // 150):
            with expect_error("it is damaged"):
                rm.readRDS(io.BytesIO(content[:end]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"a,b\n1,2", mtime=0), "not a file that saveRDS"),
        (b"", "not a file that saveRDS"),
        (b"PK\3\4", r"use load\(\)"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), r"R's save\(\) wrote it"),
    ],
    ids=["csv", "empty", "zip", "rda"],
)
def test_other_file_types_are_rejected(content, message):
    with expect_error(message):
        rm.readRDS(io.BytesIO(content))


def test_load_recommends_readrds():
    with expect_error(r"use readRDS\(\)"):
        rm.load(io.BytesIO(examples.load_recorded_example("raw")))
