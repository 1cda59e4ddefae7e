"""The random effects of a tuned model, and their variance components, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from randommachines._model.fit_result import FitResult
from randommachines._random_effects.model import RandomEffects
from randommachines._utils.arrays import Floats
from randommachines.errors import ArgumentError
from randommachines.models import Model, get_fit_result

_DUPLICATES = "(duplicates)"


@dataclass(frozen=True)
class _TermEstimate:
    """One term's estimates for one output, in the units of the user's variables."""

    group: str
    term: str
    # The class, if there are three or more, and the value at which a slope adds nothing.
    keys: dict[str, Any]
    origin: float
    labels: list[str]
    effects: Floats
    standard_errors: Floats
    sd: float


def ranef(model: Model) -> dict[str, pd.DataFrame]:
    """Return the random effects of a tuned model, with their standard errors.

    They are in the response's units, or in log odds for classes. With three or more classes, each
    class has effects of its own, which act on its log probability before normalization.

    Returns
    -------
    dict of str to pandas.DataFrame
        A table for each grouping, such as `"store"` or `"store:product"`, indexed by level. As in
        lme4, it has the column `"(Intercept)"` and a column for each slope. Each is followed by
        its standard error, as in `"(Intercept) se"`. With three or more classes the index is
        (class, level). `"(duplicates)"` has the sets of equal inputs, by the position of one row.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_reg1
    >>> train = sim_reg1(120, seed=1).assign(shop=list("abcd") * 30)
    >>> model = randomMachines("y ~ x.1 + (x.2 | shop)", train, tune=True, seed=1)
    >>> list(ranef(model)["shop"])
    ['(Intercept)', '(Intercept) se', 'x.2', 'x.2 se']
    """
    fit = get_fit_result(model)
    if not fit.model_spec.terms.mixed:
        raise ArgumentError("`model` has no random effects. Fit it again, with tune=True.")
    columns: dict[str, dict[str, list[pd.Series]]] = {}
    for estimate in _generate_estimates(fit):
        index = pd.Index(estimate.labels, name=estimate.group)
        if estimate.keys:
            levels: list[Any] = [[estimate.keys["class"]], index]
            index = pd.MultiIndex.from_product(levels, names=["class", estimate.group])
        table = columns.setdefault(estimate.group, {})
        table.setdefault(estimate.term, []).append(pd.Series(estimate.effects, index))
        table.setdefault(f"{estimate.term} se", []).append(
            pd.Series(estimate.standard_errors, index)
        )
    return {
        group: pd.concat({name: pd.concat(parts) for name, parts in table.items()}, axis=1)
        for group, table in columns.items()
    }


def tabulate_variances(fit: FitResult) -> pd.DataFrame:
    """Return a row for each variance component. The table is empty without random effects."""
    estimates = list(_generate_estimates(fit))
    groups = [each.group for each in estimates]
    rows = [
        {"group": each.group, "term": each.term, **each.keys, "levels": len(each.labels)}
        | {"sd": each.sd, "origin": each.origin}
        for each in sorted(estimates, key=lambda each: groups.index(each.group))
    ]
    duplicates = fit.ensemble.duplicate_effects
    innermost = duplicates.model if duplicates else fit.ensemble.random_effects
    if innermost and not fit.ensemble.task.n_classes:
        rows.append({"group": "Residual", "term": "", "sd": innermost.residual_sd})
    table = pd.DataFrame(
        rows, columns=None if rows else ["group", "term", "levels", "sd", "origin"]
    )
    table.insert(len(table.columns) - 2, "variance", table["sd"] ** 2)
    return table.astype({"levels": "Int64"})


def _generate_estimates(fit: FitResult) -> Iterator[_TermEstimate]:
    if fit.ensemble.random_effects:
        effects = fit.total_effects
        values = fit.model_spec.evaluate_predictors(fit.rows.values)
        for index, term in enumerate(fit.model_spec.design.random_terms):
            origin = term.origin if term.slopes else np.nan
            names = term.group_name, term.effect_name, term.list_labels(values)
            yield from _split_outputs(fit, effects, index, *names, origin, term.scale)
    if duplicates := fit.ensemble.duplicate_effects:
        labels = [str(position) for position in fit.rows.positions[duplicates.indices]]
        yield from _split_outputs(fit, duplicates.model, 0, _DUPLICATES, "(Intercept)", labels)


def _split_outputs(
    fit: FitResult,
    effects: RandomEffects,
    index: int,
    group: str,
    term: str,
    labels: list[str],
    origin: float = np.nan,
    scale: float = 1.0,
) -> Iterator[_TermEstimate]:
    classes = fit.model_spec.response.classes
    start = effects.term_sizes[:index].sum()
    levels = slice(start, start + effects.term_sizes[index])
    for output in range(len(classes)) if len(classes) > 2 else [-1]:
        keys = {"class": classes[output]} if len(classes) > 2 else {}
        means = effects.effects[0, levels, output] / scale
        errors = effects.standard_errors[levels, output] / scale
        sd = float(effects.term_sds[index, output]) / scale
        yield _TermEstimate(group, term, keys, origin, labels, means, errors, sd)
