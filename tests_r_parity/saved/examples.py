"""Small tables that R saved, recorded so that their tests need no R.

`python -m tests_r_parity.saved.examples` records them again.
"""

import base64
import json
import tempfile
from pathlib import Path

from randommachines.parity import bridge

RECORDED_PATH = Path(__file__).parents[1] / "recorded" / "saved-tables.json"


def build_table_code(expression):
    """Return R code for a data frame whose only column, `x`, is `expression` unconverted."""
    return f"x <- {expression}; d <- data.frame(row.names = seq_len(NROW(x))); d$x <- x; d"


def build_noon_table_code(zone):
    return build_table_code(f'as.POSIXct("2024-07-01 12:00", tz = "{zone}")')


TYPED_COLUMNS = """day = as.Date(c("2024-02-29", NA, "1900-01-01")),
    when = as.POSIXct(c("2024-07-01 12:30", NA, "2024-01-01 00:00"), tz = "Europe/Berlin"),
    o = ordered(c("hi", NA, "lo"), c("lo", "hi")), n = c(1L, NA, 3L), whole = 1:3,
    flag = c(TRUE, NA, FALSE), z = scale(1:3), kept = addNA(factor(c("u", NA, "u"))),
    s = c("\\u00e9", NA, iconv("\\u00fc", "UTF-8", "latin1")), x = c(0.5, NA, Inf),
    wait = as.difftime(c(90, NA, 0), units = "mins")"""
# Shaped like the results of tidymodels, with bytecode and every kind of environment.
TIDYMODELS_RESULTS = """compiled <- compiler::cmpfun(eval(str2lang(
        "function(x, ...) { for (k in x) if (k > 1) x <- c(x, (function(y) y + k)(k)) }"),
        baseenv()))
    fit <- list(compiled, y ~ x, .BaseNamespaceEnv, as.environment("package:stats"), sum,
                asNamespace("stats"), new("externalptr"),
                (function(a, b, ...) environment())(1 + 2, c = 3))
    tibble::tibble(splits = list(structure(list(in_id = 1:2), class = "rsplit")), id = "Fold1",
                   .metrics = list(tibble::tibble(.metric = "rmse", .estimate = 0.5)),
                   fits = list(fit))"""
# As read.csv() returns a Latin-1 file in a UTF-8 session: bytes without an encoding mark.
UNMARKED_LATIN_1 = """x <- sapply(c(0xfc, 0xf6), function(byte) rawToChar(as.raw(c(77, byte, 110))))
    data.frame(x, f = structure(1:2, levels = x, class = "factor"))"""
DURATIONS = """tibble::tibble(
    wait = as.difftime(c(10, 30, 31, 800), units = "mins"), clock = hms::hms(1:4), n = 1:4,
    duration = lubridate::dminutes(1:4), period = lubridate::minutes(1:4),
    itime = data.table::as.ITime(1:4), inner = data.frame(x = as.difftime(1:4, units = "weeks")))"""
EXAMPLES = {
    "data.frame": f"data.frame({TYPED_COLUMNS})",
    "tibble": f"tibble::tibble({TYPED_COLUMNS})",
    "hexadecimal": "data.frame(x = c(0.1, NA, -Inf), r = as.raw(c(0, 16, 255)), s = '?')",
    "results": TIDYMODELS_RESULTS,
    "doubles as text": build_table_code("as.character(c(1, NA, Inf, 0.1 + 0.2, NaN, 1e5))"),
    "integers as text": build_table_code("as.character(c(100000L, NA))"),
    "integers as levels": build_table_code("as.factor(c(100000L, 7L))"),
    "counting down": "structure(data.frame(x = 2024:2020), row.names = 2024:2020)",
    "list": build_table_code("list(5:1, NULL)"),
    "raw": build_table_code("as.raw(c(0, 255))"),
    "matrix": "data.frame(m = I(cbind(u = 1:2, v = 3:4)))",
    "some rows": "data.frame(x = 1:9)[c(5, 2), , drop = FALSE]",
    "named rows": "data.frame(x = c(first = 1, second = 2))",
    "no rows": "data.frame(x = 1, f = factor('a'))[0, ]",
    "spss codes": build_table_code(
        "haven::labelled_spss(c(1, 99, NA), c(no = 99), na_values = 99)"
    ),
    "spss range": build_table_code("haven::labelled_spss(c(1L, 95L, -1L), na_range = c(90L, 99L))"),
    "spss text": build_table_code("haven::labelled_spss(c('a', 'X'), na_values = 'X')"),
    "period": build_table_code("lubridate::hm('1:30')"),
    "centuries": build_table_code("as.difftime(200000, units = 'days')"),
    "POSIXlt": build_table_code(
        "strptime(c('2024-07-01 12:00', NA), '%F %R', tz = 'Europe/Berlin')"
    ),
    "no zone": build_table_code(".POSIXct(1719784800)"),
    "GMT+1": build_noon_table_code("GMT+1"),
    "UTC+3": build_noon_table_code("UTC+3"),
    "JST-9": build_noon_table_code("JST-9"),
    "PST": build_noon_table_code("PST"),
    "zone with rules": build_noon_table_code("CET-1CEST,M3.5.0,M10.5.0/3"),
    "months": build_table_code("lubridate::period(months = 1)"),
    "interval": build_table_code("lubridate::interval('2024-01-01', '2024-02-01')"),
    "units": build_table_code("structure(c(1, 2), units = 'km', class = 'units')"),
    "yearmon": build_table_code(
        "I(structure(2024 + c(1, NA, 10) / 12, class = c('yearmon', 'numeric')))"
    ),
    "yearqtr": build_table_code("structure(c(2024.25, NA, 1969.75), class = 'yearqtr')"),
    # These three are what dput() shows for tsibble 1.2.0.
    "yearmonth": build_table_code("vctrs::new_vctr(c(19783, NA), class = 'yearmonth')"),
    "yearquarter": build_table_code(
        "vctrs::new_vctr(19754, fiscal_start = 2, class = 'yearquarter')"
    ),
    "yearweek": build_table_code("vctrs::new_vctr(19785, week_start = 7, class = 'yearweek')"),
    "frequency weights": build_table_code("hardhat::frequency_weights(c(2L, NA, 0L))"),
    "importance weights": build_table_code("hardhat::importance_weights(c(0.5, NA))"),
    "unmarked latin-1": UNMARKED_LATIN_1,
    "durations": DURATIONS,
    "Surv": build_table_code("survival::Surv(c(5, 8), c(1, 0))"),
    "record": build_table_code("vctrs::new_rcrd(list(a = 1:2, b = 3:4), class = 'fraction')"),
    "not a table": "structure(list(1), class = 'lm')",
}


def save_example_in_r(name):
    """Return the content of the RDS file that live R writes for the example `name`."""
    code = f"""function(path, hexadecimal) {{
        value <- eval(quote({{ {EXAMPLES[name]} }}), new.env(parent = globalenv()))
        # What saveRDS(ascii = NA) writes, in the releases of R that do not reject it.
        if (hexadecimal) writeBin(serialize(value, NULL, ascii = NA), path)
        else saveRDS(value, path)
    }}"""
    with tempfile.TemporaryDirectory() as output_directory:
        path = Path(output_directory) / "table.rds"
        bridge.call_r(code, str(path), name == "hexadecimal")
        return path.read_bytes()


def load_recorded_example(name):
    return base64.b64decode(json.loads(RECORDED_PATH.read_text())[name])


if __name__ == "__main__":
    files = {name: base64.b64encode(save_example_in_r(name)).decode() for name in EXAMPLES}
    RECORDED_PATH.write_text(json.dumps(files, indent=1) + "\n")
