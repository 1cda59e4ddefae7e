"""Tables of times and integers, and the formulas of the saved models that were fitted on them.

Saved fixtures depend on these values, so they never change.
"""

import datetime

import numpy as np
import pandas as pd

FORMULAS = {
    "zoned-timestamps": (
        "y ~ a + zoned + weekdays(zoned) + I(zoned >= '2024-01-03 12:00:00')"
        " + as.numeric(format(zoned, '%d')) + I(as.numeric(zoned - naive))"
    ),
    "naive-timestamps": "y ~ a + factor(naive) + I(as.numeric(naive) %% 1) + I(naive + 1 > day)",
    "clock-times": "y ~ a + clock + span",
    "text-dates": "y ~ a + written + months(as.Date(written)) + I(written > '2024-01-20')",
    "round-integers": (
        "factor(big) ~ a + factor(code) + substr(code, 1, 2) + nchar(code) + I(code == '1e+05')"
        " + paste(f, code * 10)"
    ),
    "vectors-and-knots": "y ~ as.numeric(as.vector(f)) + ns(tied, 3) + bs(tied, 5) + I(s %in% 'u')",
}


def make_typed_table(n_rows, seed):
    """Return a table with every level in it, provided that `n_rows` is at least 20."""
    rng = np.random.RandomState(seed)

    def shuffle_cycle(values):
        return [values[index % len(values)] for index in rng.permutation(n_rows)]

    hours = pd.to_timedelta(shuffle_cycle(range(0, 200, 10)), unit="h")
    table = pd.DataFrame(
        {
            "a": rng.normal(size=n_rows).round(3),
            "zoned": pd.Timestamp("2024-01-01", tz="Europe/Berlin") + hours,
            "naive": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(shuffle_cycle(range(0, 90, 9)), unit="h"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(shuffle_cycle(range(5)), unit="D"),
            "clock": shuffle_cycle([datetime.time(hour, 30) for hour in range(4, 22)]),
            "span": pd.to_timedelta(shuffle_cycle(range(0, 700, 50)), unit="min"),
            "written": shuffle_cycle([f"2024-0{1 + k % 2}-{k + 5:02}" for k in range(20)]),
            "code": shuffle_cycle([100000, 200000, 250000, 75]),
            "f": pd.Categorical(shuffle_cycle(["10", "25", "7"]), ["7", "25", "10"]),
            "s": shuffle_cycle(["u", "v", "w"]),
            "tied": np.where(np.arange(n_rows) % 5 < 3, 0.0, rng.uniform(1, 9, n_rows).round(2)),
        }
    )
    signal = table["a"] + hours.total_seconds().to_numpy() / 3e5 + (table["code"] == 100000)
    return table.assign(y=signal, big=np.where(signal > 1.5, 1000000, 300000))
