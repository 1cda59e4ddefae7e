"""Simulated tables with linear truth, and lme4's estimates for them."""

import json

import numpy as np
import pandas as pd

from randommachines.parity import bridge
from tests_r_parity.cases import RECORDED_DIRECTORY

RECORDS_PATH = RECORDED_DIRECTORY / "lme4.json"
N_TRAIN = 1200
# `||` makes the variances independent in lme4, as they always are here.
FORMULAS = {
    "intercepts": "y ~ x + z + (1 | a)",
    "slopes": "y ~ x + z + (x || a)",
    "crossed": "y ~ x + z + (1 | a) + (1 | b)",
    "nested": "y ~ x + z + (1 | a/c)",
    "weighted": "y ~ x + z + (1 | a)",
    "binary": "y ~ x + z + (1 | a)",
}
_FIT = """function(formula, train, test) {
  formula <- as.formula(formula)
  model <- if (is.factor(train$y)) lme4::glmer(formula, train, binomial)
           else lme4::lmer(formula, train, weights = w)
  effects <- as.data.frame(lme4::ranef(model))
  variances <- as.data.frame(lme4::VarCorr(model))
  observed <- as.numeric(test$y) - is.factor(test$y)
  list(version = as.character(packageVersion("lme4")),
       effects = list(group = as.character(effects$grpvar), term = as.character(effects$term),
                      level = as.character(effects$grp), effect = signif(effects$condval, 5),
                      se = signif(effects$condsd, 5)),
       sds = variances$sdcor,
       loss = mean((predict(model, test, type = "response") - observed)^2))
}"""


def make_split(case):
    """Return (train, test). `z` correlates with the effects of `a`, and `w` has the weights."""
    rng = np.random.default_rng(list(FORMULAS).index(case))
    n_rows = N_TRAIN + 3000
    a, b, c = (rng.integers(n_levels, size=n_rows) for n_levels in (30, 20, 3))
    x = rng.normal(size=n_rows)
    intercepts = rng.normal(size=30)[a]
    z = 0.7 * intercepts + rng.normal(size=n_rows)
    other_effects = {
        "slopes": 0.7 * rng.normal(size=30)[a] * x,
        "crossed": 0.7 * rng.normal(size=20)[b],
        "nested": 0.7 * rng.normal(size=(30, 3))[a, c],
    }
    mean = x - z + intercepts + other_effects.get(case, 0)
    w = rng.choice([0.2, 1.8], n_rows) if case == "weighted" else np.ones(n_rows)
    y = rng.normal(mean, 0.5 / np.sqrt(w))
    if case == "binary":
        y = pd.Categorical(mean + rng.logistic(size=n_rows) > 0).rename_categories(["no", "yes"])
    table = pd.DataFrame({"x": x, "z": z, "a": a, "b": b, "c": c, "w": w, "y": y})
    table = table.astype(dict.fromkeys("abc", "category"))
    return table[:N_TRAIN], table[N_TRAIN:]


def record_results():
    results = {case: bridge.call_r(_FIT, FORMULAS[case], *make_split(case)) for case in FORMULAS}
    lines = [f'"{case}": {json.dumps(each, separators=",:")}' for case, each in results.items()]
    RECORDS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"lme4: {len(lines)} cases")
