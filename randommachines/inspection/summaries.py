"""Tables that describe a fitted model, as text and as HTML."""

import html
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from randommachines._model.description import describe_fit, format_facts
from randommachines._model.fit_result import FitResult
from randommachines.errors import format_values
from randommachines.inspection.assessment.evaluation_sets import EvaluationSet, predict_out_of_bag
from randommachines.inspection.assessment.tables import format_table, tabulate_metrics
from randommachines.inspection.random_effects import tabulate_variances
from randommachines.models import Model, get_fit_result

_MAX_LISTED_CLASSES = 4
_MAX_LISTED_VARIANCES = 12
_MAX_SCORED_ROWS = 10_000
_OMITTED_METRICS = ["precision", "calibration slope", "bias"]


@dataclass(frozen=True)
class Summary:
    """The result of `summary`. It prints as text, and displays as HTML in a notebook.

    Attributes
    ----------
    facts : list of (str, str)
        The task, formula, sizes, class counts and out-of-bag score.
    kernels : pandas.DataFrame
        For each kernel: its validation loss before bagging (the column `pilot loss`), lambda,
        number of members, total normalized weight, and any tuned hyperparameters.
    members : pandas.DataFrame
        For each member: its kernel, out-of-bag loss and normalized weight. It is not printed.
    measures : pandas.DataFrame
        The main rows of `performance`, without confidence intervals, on up to 10,000 rows.
    variances : pandas.DataFrame
        For each random-effect term of a tuned model: its `group`, `term`, number of `levels`,
        `variance` and `sd`, and for a slope the `origin` at which it adds nothing.
    """

    facts: list[tuple[str, str]]
    kernels: pd.DataFrame
    members: pd.DataFrame
    measures: pd.DataFrame
    variances: pd.DataFrame

    def _format_tables(self) -> list[tuple[str, pd.DataFrame]]:
        used = self.kernels[self.kernels["members"] > 0].dropna(axis="columns", how="all")
        kernels = format_table(used.rename(columns={"pilot loss": "validation loss"}))
        title = "Out-of-bag metrics (baseline: a constant prediction)"
        tables = [(title, format_table(self.measures)), ("Kernels in use", kernels)]
        if len(self.variances):
            keys = [key for key in ("group", "term", "class") if key in self.variances]
            table = self.variances.set_index(keys).astype(float).dropna(axis="columns", how="all")
            title = "Variance components"
            if len(table) > _MAX_LISTED_VARIANCES:
                title += f" (the first {_MAX_LISTED_VARIANCES} of {len(table):,})"
            tables.append((title, format_table(table[:_MAX_LISTED_VARIANCES])))
        return tables

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string()}" for title, table in self._format_tables()]
        return "\n\n".join([format_facts(self.facts), *tables])

    def _repr_html_(self) -> str:
        facts = "".join(
            f'<tr><th style="text-align: left">{html.escape(name)}</th>'
            f'<td style="text-align: left">{html.escape(value)}</td></tr>'
            for name, value in self.facts
        )
        tables = "".join(
            f"<h4>{title}</h4>{table.to_html(border=0)}" for title, table in self._format_tables()
        )
        # These classes keep MathJax from typesetting a name with dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{facts}</table>{tables}</div>'


def summary(model: Model) -> Summary:
    """Describe a model on one screen: its data, out-of-bag metrics, kernels and variances.

    Returns
    -------
    Summary
        Print it, or read its DataFrames `measures`, `kernels`, `members` and `variances`.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_class
    >>> model = randomMachines("y ~ .", sim_class(75, seed=1), seed=1)
    >>> list(summary(model).kernels)
    ['pilot loss', 'lambda', 'members', 'weight']
    """
    fit = get_fit_result(model)
    task = fit.ensemble.task
    held_out = predict_out_of_bag(fit, _MAX_SCORED_ROWS)
    is_valid = not fit.warn_if_undercovered("The out-of-bag score is missing")
    score = f"{held_out.compute_score() if is_valid else math.nan:.4g}"
    if len(held_out.y) < len(fit.out_of_bag.indices):
        score += f", on a sample of {len(held_out.y):,} rows"
    facts = describe_fit(fit)
    if task.n_classes:
        facts.append(("Classes", _format_class_counts(fit)))
    facts.append((f"Out-of-bag {task.score_name}", score))
    if not task.n_classes:
        facts.append(("Out-of-bag bias", _format_bias(held_out) if is_valid else "nan"))
    loss = task.loss_name
    if fit.settings.tune and loss == "error rate":
        loss += "; for kernel selection, cross-validated Brier score"
    facts.append(("Loss", loss))
    metrics = tabulate_metrics(held_out).drop(index=_OMITTED_METRICS, errors="ignore")
    if not is_valid:
        metrics["estimate"] = math.nan
    return Summary(
        facts, tabulate_kernels(fit), tabulate_members(fit), metrics, tabulate_variances(fit)
    )


def _format_class_counts(fit: FitResult) -> str:
    """List every class, or among many only the most and the least frequent."""
    counts = np.bincount(fit.y.astype(np.intp))
    entries = [
        f"{format_values([label])}: {count:,} ({count / counts.sum():.1%})"
        for label, count in zip(fit.model_spec.response.classes, counts, strict=True)
    ]
    if len(entries) <= _MAX_LISTED_CLASSES:
        return "; ".join(entries)
    return f"{len(entries)}, from {entries[counts.argmax()]} to {entries[counts.argmin()]}"


def _format_bias(held_out: EvaluationSet) -> str:
    predicted = np.average(held_out.prediction.output[:, 0], weights=held_out.weights)
    observed = np.average(held_out.y, weights=held_out.weights)
    return f"{predicted - observed:.4g} (mean prediction {predicted:.4g}, observed {observed:.4g})"


def tabulate_members(fit: FitResult) -> pd.DataFrame:
    rows = [(member.kernel, member.loss) for member in fit.ensemble.members]
    table = pd.DataFrame(rows, columns=["kernel", "out-of-bag loss"])
    weights = fit.ensemble.compute_mixing_weights()
    return table.assign(weight=weights / (weights.sum() or 1))


def tabulate_kernels(fit: FitResult) -> pd.DataFrame:
    members = tabulate_members(fit)
    rows = []
    for score in fit.ensemble.kernel_scores:
        weights = members["weight"][members["kernel"] == score.kernel]
        row = {"pilot loss": score.loss, "lambda": score.probability, "members": len(weights)}
        rows.append(row | {"weight": weights.sum()} | dict(sorted(score.tuned_parameters.items())))
    return pd.DataFrame(rows, [score.kernel for score in fit.ensemble.kernel_scores])
