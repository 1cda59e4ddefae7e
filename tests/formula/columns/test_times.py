"""Expected values are R's. `tests_r_parity` has more cases."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randommachines as rm
from tests.helpers import build_model_matrix, expect_error, fit_model, fit_predict, make_mixed_table
from tests.optional import import_or_skip

HOURS = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=48, freq="h")})
BERLIN = HOURS.assign(t=HOURS["t"].dt.tz_localize("Europe/Berlin"))
DAYS = pd.Series(pd.date_range("2024-01-01", periods=60).repeat(4))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.astype(object),
        lambda table: table.assign(t=table["t"].dt.tz_convert("dateutil/Europe/Berlin")),
        lambda table: table.assign(t=table["t"].dt.tz_convert("+01:00")),
        lambda table: import_or_skip("polars").from_pandas(table),
        pa.Table.from_pandas,
    ],
    ids=["pandas", "objects", "dateutil", "offset", "polars", "arrow"],
)
def test_calendar_functions_use_the_local_time_zone(convert):
    terms = "I(weekdays(t) == 'Monday') + I(months(t) == 'January') + as.numeric(format(t, '%Y'))"
    table = convert(BERLIN.assign(y=np.arange(48.0)))
    first_row = fit_model(table, f"y ~ {terms}").model_matrix(table).iloc[0]
    assert first_row.tolist() == [0, 1, 1, 2024]


def test_timestamps_keep_their_time_of_day():
    assert build_model_matrix("as.numeric(t >= '2024-01-02 12:00:00')", HOURS).sum().item() == 12
    assert build_model_matrix("I(as.numeric(t) %% 86400)", HOURS).iloc[:3, 0].tolist() == [
        0,
        3600,
        7200,
    ]
    assert build_model_matrix("factor(t)", HOURS).shape == (48, 48)


def test_training_column_determines_date_or_time_kind():
    midnight, noon = HOURS[:1], HOURS[12:13]
    assert build_model_matrix("t", HOURS, midnight).iloc[0, 0] == 19723 * 86400
    assert build_model_matrix("t", {"t": DAYS}, noon).iloc[0, 0] == 19723.5
    assert build_model_matrix("t", {"t": DAYS}, BERLIN[:1]).iloc[0, 0] == 19723


@pytest.mark.parametrize(
    "new_times",
    [
        BERLIN["t"].dt.tz_convert("Asia/Tokyo"),
        HOURS["t"],
        HOURS["t"].astype(str),
        BERLIN["t"].dt.tz_convert("UTC").map(pd.Timestamp.isoformat),
    ],
    ids=["other zone", "no zone", "text", "text with an offset"],
)
def test_new_rows_use_the_training_time_zone(new_times):
    terms = "t + as.numeric(format(t, '%H'))"
    assert build_model_matrix(terms, BERLIN, {"t": new_times}).equals(
        build_model_matrix(terms, BERLIN)
    )


def test_timedelta_is_added_to_a_time_in_seconds():
    table = HOURS.assign(wait=pd.Timedelta(hours=2))
    assert build_model_matrix("as.numeric(format(t + wait, '%H'))", table).iloc[0, 0] == 2


def test_time_of_day_is_a_fraction_of_a_day():
    times_of_day = {"t": [datetime.time(6 + k // 2, 30 * (k % 2)) for k in range(28)]}
    assert_allclose(build_model_matrix("t", times_of_day), (6 + np.arange(28)[:, None] / 2) / 24)


@pytest.mark.parametrize(
    "timestamps", [DAYS, DAYS + pd.Timedelta(minutes=90)], ids=["dates", "times"]
)
def test_iso_text_gives_the_same_model_as_datetimes(timestamps):
    table = make_mixed_table(240).assign(t=timestamps)
    assert_array_equal(fit_predict(table.assign(t=timestamps.astype(str))), fit_predict(table))


def test_text_dates_are_labels_if_few_or_under_compat():
    assert build_model_matrix("t", {"t": DAYS[:60].astype(str)}).shape[1] == 15
    assert build_model_matrix("t", {"t": DAYS[:64].astype(str)}).shape[1] == 1
    table = make_mixed_table(240).assign(t=DAYS.astype(str))
    assert fit_model(table, "y ~ t", compat="0.1.1", B=1).model_matrix(table).shape[1] == 60


@pytest.mark.parametrize("pattern", ["%d.%m.%Y", "%m/%d/%Y"])
def test_non_iso_text_dates_get_a_format_hint(pattern):
    table = {"t": DAYS.dt.strftime(pattern)}
    with expect_error(f'its values are dates.*to_datetime.*"{pattern}"'):
        build_model_matrix("t", table)
    assert_array_equal(
        build_model_matrix(f"as.Date(t, '{pattern}')", table), build_model_matrix("t", {"t": DAYS})
    )


def test_as_date_parses_the_same_formats_as_r():
    assert build_model_matrix("as.Date(t)", {"t": ["2024-1-5", "2024/01/06 10:00"]}).iloc[
        :, 0
    ].tolist() == [
        19727,
        19728,
    ]
    with expect_error("'20240105'.*give a format"):
        build_model_matrix("as.Date(t)", {"t": ["20240105", "20240106"]})


def test_train_field_restores_time_columns(tmp_path):
    table = make_mixed_table(48).assign(
        zoned=BERLIN["t"], naive=HOURS["t"], clock=HOURS["t"].dt.time
    )
    model = fit_model(table, "y ~ . + weekdays(zoned)")
    rm.save(model, tmp_path / "model.rm")
    for candidate in (model, rm.load(tmp_path / "model.rm")):
        pd.testing.assert_frame_equal(candidate.train, table.loc[model.train.index])
        assert candidate.predict(table).equals(model.predict(table))
