"""Model matrices of timestamps, integers, missing labels and tied spline knots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from randommachines._formula.fitting import fit_model_spec
from randommachines.parity import bridge
from tests_r_parity.synthetic import round_significant

# R parses a string in a comparison in the session's time zone, so that is set to the column's.
R_MODEL_MATRIX_FUNCTION = """function(formula, table, zone) {
    before <- Sys.getenv("TZ"); Sys.setenv(TZ = zone); on.exit(Sys.setenv(TZ = before))
    icuSetCollate(locale = "en_US"); Sys.setlocale("LC_TIME", "C")
    table$written <- as.character(table$written)
    x <- model.matrix(as.formula(paste(formula, "- 1"), env = asNamespace("splines")), table)
    list(names = colnames(x), x = c(x))
}"""
N_ROWS = 24
TABLE = pd.DataFrame(
    {
        # Spans New Year and the start of daylight saving time.
        "t": pd.date_range("2024-01-01", periods=12, freq="5h").append(
            pd.date_range("2024-03-30 20:15", periods=12, freq="7h")
        ),
        "code": np.resize([100000, 2000000, 75, 250000], N_ROWS),
        "f": pd.Categorical(np.resize(["10", "7", "25"], N_ROWS), ["7", "25", "10"]),
        "m": pd.Categorical(np.resize(["u", None, "w"], N_ROWS)),
        "written": np.resize(["17/05/2024", "1/2/2023", "31/12/1999"], N_ROWS),
        "low": np.r_[np.zeros(14), np.arange(1, 11.0)],
        "both": np.r_[np.zeros(10), 2, 3, 5, 6, np.full(10, 9.0)],
        "y": np.arange(N_ROWS) / 7,
    }
)
TIMESTAMP_FORMULAS = [
    "t + weekdays(t) + months(t) + quarters(t) + as.numeric(format(t, '%Y'))",
    "as.numeric(format(t, '%H')) + as.numeric(format(t, '%M')) + I(as.numeric(t) %% 86400)",
    "I(t >= '2024-01-02 11:00:00') + I(t < '2024-03-31') + I(t == '2024-01-01 05:00')",
    "factor(t)",
    "as.Date(t) + weekdays(t + 86400) + as.numeric(t - min(t)) + as.numeric(t - (min(t) - 7200))",
]
OTHER_FORMULAS = [
    "factor(code) + nchar(code) + substr(code, 1, 2) + I(code == '100000')",
    "paste(code, code * 10L) + factor(code * 10) + factor(code %/% 1L) + factor(abs(-code))",
    "factor(as.integer(code / 2)) + factor(ifelse(low > 0, code, 0L)) + factor(code / 1L)",
    "factor(code, levels = c(2000000, 100000, 250000, 75))",
    "I(m %in% 'u') + paste(f, m)",
    "as.numeric(as.vector(f)) + as.vector(f)",
    "as.Date(written, '%d/%m/%Y') + I(as.Date(written, format = '%d/%m/%Y') > as.Date('2023-2-1'))",
    "ns(low, 3) + ns(-low, 3) + ns(both, 3) + ns(low, 5) + ns(both, 5)",
    "bs(low, 5) + bs(-low, 5) + bs(both, 5) + bs(low, 7) + bs(low, 4)",
]


@dataclass
class ColumnTypeCase:
    id: str
    rhs: str
    time_zone: str | None = None

    @property
    def table(self):
        return TABLE.assign(t=TABLE["t"].dt.tz_localize(self.time_zone))

    def run_in_r(self):
        result = bridge.call_r(
            R_MODEL_MATRIX_FUNCTION, f"y ~ {self.rhs}", self.table, self.time_zone or "UTC"
        )
        return {"names": result["names"], "x": round_significant(result["x"], 12)}

    def assert_matches(self, expected):
        model_spec, _ = fit_model_spec(f"y ~ {self.rhs}", self.table)
        assert model_spec.design.names == expected["names"]
        assert_allclose(
            model_spec.transform_frame(self.table).ravel("F"), expected["x"], rtol=1e-10, atol=1e-10
        )


CASES = [
    *(
        ColumnTypeCase(f"times-{index}-{time_zone}", rhs, time_zone)
        for index, rhs in enumerate(TIMESTAMP_FORMULAS)
        for time_zone in (None, "Europe/Berlin", "America/Sao_Paulo")
    ),
    *(ColumnTypeCase(f"other-{index}", rhs) for index, rhs in enumerate(OTHER_FORMULAS)),
]
