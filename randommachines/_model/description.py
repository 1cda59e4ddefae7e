"""The facts that `print(model)` and `summary` start with."""

from randommachines._model.fit_result import FitResult
from randommachines._svm.basis import SupportVectorBasis
from randommachines.errors import format_values

_MAX_FORMULA_LENGTH = 200
_OPTIONS = ("compat", "tune", "sample_size", "class_weight", "groups", "weights")


def describe_fit(fit: FitResult) -> list[tuple[str, str]]:
    settings = fit.settings
    formula = " ".join(fit.model_spec.terms.source.split())
    if len(formula) > _MAX_FORMULA_LENGTH:
        formula = f"{formula[:_MAX_FORMULA_LENGTH]} ..."
    facts = [
        ("Random Machines", _describe_task(fit)),
        ("Formula", formula),
        ("Rows", _describe_rows(fit)),
        ("Matrix columns", f"{fit.model_spec.design.n_columns:,}"),
        ("Resampling", _describe_resampling(fit)),
    ]
    values = {name: getattr(settings, name) for name in _OPTIONS}
    values["na_action"] = settings.na_action != "omit" and settings.na_action
    if any(values.values()):
        options = [f"{name}={value!r}" for name, value in values.items() if value]
        facts.append(("Options", ", ".join(options)))
    if fit.ensemble.nystroem:
        bases = [group.basis for group in fit.ensemble.nystroem]
        count = sum(basis.n_terms for basis in bases if isinstance(basis, SupportVectorBasis))
        model = f"Nyström approximation ({count:,} landmarks)" if count else "linear model"
        local = "with" if fit.ensemble.estimator_groups else "without"
        facts.append(("Method", f"{model} {local} local SVMs"))
    return facts


def format_facts(facts: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in facts) + 2
    return "\n".join(f"{name + ':':<{width}}{value}" for name, value in facts)


def _describe_task(fit: FitResult) -> str:
    classes = fit.model_spec.response.classes
    if not classes:
        return "regression"
    output = "probabilities" if fit.settings.prob_model else "labels"
    return f"classification ({output}), with classes {format_values(classes, 6)}"


def _describe_rows(fit: FitResult) -> str:
    n_rows = len(fit.rows.positions)
    n_train = len(fit.train_indices)
    if n_train == n_rows:
        return f"{n_rows:,}"
    return f"{n_rows:,} ({n_train:,} to train, {n_rows - n_train:,} to validate)"


def _describe_resampling(fit: FitResult) -> str:
    """Say which rows are held out together."""
    if fit.structure.time_blocks is not None:
        count = fit.structure.time_blocks.max() + 1
        return f"{count} time blocks, by {fit.time_variable!r} (groups=False turns them off)"
    if fit.group_ids is None:
        return "single rows"
    groups = f"{fit.group_ids.max() + 1:,} groups"
    return groups if fit.settings.groups else f"{groups}, as duplicates stay together"
