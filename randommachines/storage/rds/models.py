"""Conversion of a model that the R package fitted to a fit result with the same predictions."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from randommachines._compat.release import ReleasePolicy
from randommachines._ensemble.ensemble import Ensemble, KernelScore, Member
from randommachines._ensemble.settings import Settings
from randommachines._ensemble.tasks import create_task
from randommachines._families.links import IdentityLink, Link, LogitLink, VotingLink
from randommachines._formula.contrasts import MAX_REPRODUCIBLE_LEVELS
from randommachines._formula.fitting import fit_model_spec
from randommachines._formula.functions.factors import Levels
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.syntax.tokens import tokenize_formula
from randommachines._model.fit_result import FitResult
from randommachines._svm.basis import SupportVectorBasis
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.kernels import Kernel
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats, Ints
from randommachines.errors import DataError, FormulaError, ModelFileError
from randommachines.models import rm_class, rm_reg
from randommachines.storage.rds.formulas import deparse_expression
from randommachines.storage.rds.frames import convert_data_frame
from randommachines.storage.rds.objects import RValue
from randommachines.storage.rds.vectors import ZOO_CLASSES, get_class_name

type Fields = dict[str, RValue]

_PRECOMPUTE_ADVICE = (
    "In R, compute such terms as columns before fitting; or write poly(x, 2, raw = TRUE), or give "
    "a spline both `knots` and `Boundary.knots`"
)
# R stores the fitted state of these, so the support vectors verify ours. It recomputes any other.
_BASIS_FUNCTIONS = {"poly", "polym", "ns", "bs", "scale"}


def convert_model(model: RValue) -> FitResult:
    fields = model.fields
    regression = "rm_reg" in model.classes
    svms = [svm.attributes for svm in fields["bootstrap_models"].items]
    weights = _read_member_weights(fields, len(svms), regression=regression)
    formula = deparse_expression(svms[0]["terms"])
    table, samples = _read_samples(fields, {token.text for token in tokenize_formula(formula)})
    try:
        spec, rows = fit_model_spec(formula, table, strict_types=True)
    except (DataError, FormulaError) as error:
        reason = "its formula cannot be evaluated here"
        raise ModelFileError(f"{reason}. {_PRECOMPUTE_ADVICE}. {error}") from None
    _reject_recomputed_statistics(spec)
    if not regression and list(map(str, spec.response.classes)) != svms[0]["lev"].strings:
        raise ModelFileError(f"its response has the classes {spec.response.classes}; expected 2")

    x = spec.build_matrix(rows.values)
    # The index in `x` of each row of `table`, or -1 if it has a missing value.
    matrix_indices = np.full(len(table), -1, np.int32)
    matrix_indices[rows.positions] = np.arange(len(x))
    members, groups = [], []
    for index, (slots, sample, weight) in enumerate(zip(svms, samples, weights, strict=True)):
        train_indices = matrix_indices[sample[matrix_indices[sample] >= 0]]
        group = _convert_ksvm(slots, spec, x, train_indices, index)
        if not regression and fields["prob_model"].number:  # R ignores a label model's sigmoid
            sigmoid = slots["prob.model"].items[0].fields
            group = replace(group, link=LogitLink(-sigmoid["A"].number, -sigmoid["B"].number))
        groups.append(group)
        name, _ = _convert_kernel(slots["kernelf"])
        members.append(Member(name, np.nan, float(weight), train_indices))

    kernels = {key: name for name, key in (rm_reg if regression else rm_class).LAMBDA_KEYS.items()}
    lambdas = fields["lambda_values"].fields
    scores = [KernelScore(kernels[key], np.nan, lambdas[key].number) for key in lambdas]
    arguments = _read_arguments(fields, svms) | {"kernels": [score.kernel for score in scores]}
    settings = Settings.from_arguments(arguments)
    task = create_task(settings, ReleasePolicy(), np.ones(len(spec.response.levels)))
    return FitResult(
        settings=settings,
        model_spec=spec,
        rows=rows,
        ensemble=Ensemble(x, task, scores, members, groups),
        train_indices=np.arange(len(x)),
        r_fitted_values=_read_fitted_values(fields, len(svms)) if regression else None,
    )


def _read_member_weights(fields: Fields, n_members: int, *, regression: bool) -> Floats:
    """Return one weight per member, though R may store one per member and out-of-bag row."""
    weights: Floats = fields["kernel_weight_norm" if regression else "kernel_weight"].array
    if len(weights) == n_members:
        return weights
    if regression:  # R's predict() then recycles the members
        return np.asarray(weights.reshape(-1, n_members).sum(axis=0))
    raise ModelFileError(
        f"it has {len(weights)} weights for {n_members} members, so R cannot predict with it "
        "either. All members had equally many out-of-bag rows. Refit with another seed or larger B"
    )


def _read_samples(fields: Fields, names: set[str]) -> tuple[pd.DataFrame, list[Ints]]:
    """Return the distinct training rows, and the indices of each bootstrap sample in them."""
    samples = fields["bootstrap_samples"].items
    frames = [fields["train"], *samples] if "train" in fields else samples  # not in regression
    for name, column in frames[0].fields.items():
        if name in names and (class_name := get_class_name(column)) in ZOO_CLASSES:
            raise ModelFileError(
                f"its variable {name!r} is a {class_name}, which counts years in R but is a date "
                "here. In R, convert it with as.Date() or as.numeric(), and refit"
            )
        if name in names and np.prod(column.shape[1:]) > 1:
            raise ModelFileError(
                f"its variable {name!r} is a matrix, which a DataFrame cannot hold as one column. "
                "In R, split it with train <- do.call(data.frame, train), and refit"
            )
    tables = [convert_data_frame(frame, usecols=names) for frame in frames]
    stacked = pd.concat([table.set_axis(_restore_row_names(table.index)) for table in tables])
    # A tibble renumbers the rows of each sample, so only their values identify them.
    named = not any(isinstance(table.index, pd.RangeIndex) for table in tables[-len(samples) :])
    row_ids, _ = pd.factorize(pd.util.hash_pandas_object(stacked, index=named))
    _, first_indices = np.unique(row_ids, return_index=True)
    distinct = stacked.iloc[first_indices]
    ends = np.cumsum([len(table) for table in tables])
    by_frame: list[Ints] = [*np.split(row_ids, ends[:-1])]
    return distinct if named else distinct.reset_index(drop=True), by_frame[-len(samples) :]


def _restore_row_names(index: pd.Index) -> pd.Index:
    """Remove the suffixes that R gives to duplicate rows, as in "7.1"."""
    if index.dtype.kind == "i":
        return index
    stems = index.str.replace(r"\.\d+$", "", regex=True)
    names: pd.Index = stems.where(stems.isin(index), index)
    return names.astype(np.int64) - 1 if names.str.isdecimal().all() else names


def _reject_recomputed_statistics(spec: ModelSpec) -> None:
    for node in spec.terms.iter_nodes():
        is_statistic = not isinstance(spec.state.get(node.text), Levels | None)
        if is_statistic and node.function and node.function not in _BASIS_FUNCTIONS:
            raise ModelFileError(f"R recomputes {node.text} for each table. {_PRECOMPUTE_ADVICE}")


def _convert_ksvm(
    slots: Fields, spec: ModelSpec, x: Floats, train_indices: Ints, member_index: int
) -> EstimatorGroup:
    """Convert a kernlab SVM, and check that its support vectors are rows of `x`."""
    is_classifier = slots["type"].strings == ["C-svc"]
    # A classifier has a list in each of these slots, with an element for each pair of classes.
    indices, support_vectors, coefficients = (
        (slots[name].items[0] if is_classifier else slots[name]).array
        for name in ("alphaindex", "xmatrix", "coef")
    )
    support = train_indices[np.asarray(indices, np.intp) - 1]
    support_vectors = support_vectors.reshape((len(support), -1), order="F")
    if support_vectors.shape[1] != x.shape[1]:
        raise ModelFileError(
            f"a member has {support_vectors.shape[1]} columns; expected {x.shape[1]}. A factor may "
            "have a level that is in none of its rows, or fewer contrasts than usual. In R, make "
            "text columns factors, merge rare levels, use droplevels(), and refit"
        )
    transform, link = _convert_scaling(slots.get("scaling"), x.shape[1])
    actual = transform.apply(x[support])
    # R's polynomial contrasts, and durations in microseconds, are only accurate to about 1e-6.
    matches = np.isclose(actual, support_vectors, rtol=1e-9, atol=1e-6).all(axis=0)
    if not matches.all():
        name = spec.design.names[matches.argmin()]
        error = np.abs(actual - support_vectors)[:, matches.argmin()].max()
        cause = _explain_mismatch(spec, name, error)
        raise ModelFileError(f"the column {name} differs from R's by {error:.2g}. {cause}")
    return EstimatorGroup(
        member_indices=np.array([member_index]),
        kernel=_convert_kernel(slots["kernelf"])[1],
        transform=transform,
        basis=SupportVectorBasis(support),
        coefficients=np.asarray(coefficients, float)[:, None, None],
        intercepts=-slots["b"].array[None],
        link=VotingLink() if is_classifier else link,
    )


def _explain_mismatch(spec: ModelSpec, name: str, error: float) -> str:
    """Return the likely reason why the matrix column `name` differs from R's, and a workaround."""
    if error < 0.1 and any(column.units and key in name for key, column in spec.columns.items()):
        return "pandas rounds a difftime to microseconds. In R, apply as.numeric() to it, and refit"
    nodes = [node for node in spec.terms.iter_nodes() if node.text in name]
    if any(node.function in _BASIS_FUNCTIONS for node in nodes):
        return f"R fitted a basis for each sample. {_PRECOMPUTE_ADVICE}"
    if re.search(r"\^[1-9]\d(:|$)", name):  # the contrasts of lower degree matched
        return (
            "At this degree R's contr.poly depends on rounding errors, as it always does above "
            f"{MAX_REPRODUCIBLE_LEVELS} levels. In R, use as.numeric() or merge levels, and refit"
        )
    return (
        "A factor may have contrasts such as contr.sum, or text may be sorted in another locale. "
        "In R, make text columns factors, keep the default contrasts, and refit"
    )


def _convert_scaling(slot: RValue | None, n_features: int) -> tuple[FeatureTransform, Link]:
    """Return the scaling of features and response. With a constant column, kernlab has none."""
    fields = slot.fields if slot and slot.type == "list" else {}
    center = np.zeros(n_features)
    multiplier = np.ones(n_features)
    link: Link = IdentityLink()
    if "x.scale" in fields:
        scaled = np.asarray(fields["scaled"].array)
        center[scaled] = fields["x.scale"].fields["scaled:center"].array
        multiplier[scaled] = 1 / fields["x.scale"].fields["scaled:scale"].array
    if "y.scale" in fields:
        moments = fields["y.scale"].fields
        link = IdentityLink(moments["scaled:scale"].number, moments["scaled:center"].number)
    return FeatureTransform(center=center, multiplier=multiplier), link


def _convert_kernel(function: RValue) -> tuple[str, Kernel]:
    # The R package's Cauchy and t kernels are both this one, whatever their arguments.
    rational = Kernel("rational", gamma=1.0, degree=1, requires_float64=True)
    if function.type == "character":  # release 0.2.0 had users replace those two by their names
        return function.strings[0], rational
    kpar = {name: value.number for name, value in function.attributes["kpar"].fields.items()}
    match function.classes:
        case ["rbfkernel"]:
            return "rbfdot", Kernel("gaussian", gamma=kpar["sigma"], requires_float64=True)
        case ["laplacekernel"]:
            return "laplacedot", Kernel("laplace", gamma=kpar["sigma"], requires_float64=True)
        case ["polykernel"]:
            degree = int(kpar["degree"])
            kernel = Kernel("polynomial", gamma=kpar["scale"], degree=degree, offset=kpar["offset"])
            return "vanilladot" if degree == 1 else "polydot", kernel
        case ["kernel"] if kpar.keys() in ({"sigma"}, {"d"}):
            return "tdot" if "d" in kpar else "cauchydot", rational
    raise ModelFileError(f"a member's kernel has the unsupported class {function.classes[0]!r}")


def _read_arguments(fields: Fields, svms: list[Fields]) -> dict[str, Any]:
    """Return the arguments in `model_params`, and infer those that it lacks from the SVMs."""
    params = fields["model_params"].fields
    recorded = params.keys() & {"B", "cost", "degree", "gamma_rbf", "gamma_lap"}
    arguments: dict[str, Any] = {name: params[name].number for name in recorded}
    for name, kernel in (_convert_kernel(slots["kernelf"]) for slots in svms):
        gamma_name = {"rbfdot": "gamma_rbf", "laplacedot": "gamma_lap"}.get(name)
        if kernel.kind == "polynomial":
            arguments |= {"poly_scale": kernel.gamma, "offset": kernel.offset}
        elif gamma_name and kernel.gamma != arguments.setdefault(gamma_name, kernel.gamma):
            arguments["automatic_tuning"] = True
    if "prob_model" in fields:
        arguments["prob_model"] = bool(fields["prob_model"].number)
    else:
        arguments["epsilon"] = svms[0]["param"].fields["epsilon"].number
    return arguments | {"compat": "0.1.1"}


def _read_fitted_values(fields: Fields, n_members: int) -> dict[str, Any]:
    oob = fields["predict_oob"]
    if oob.type == "list":
        by_member = [np.asarray(item.array) for item in oob.items]
    else:  # R simplifies the list to a matrix if all members have equally many out-of-bag rows
        by_member = np.split(np.asarray(oob.array), n_members)
    return {"y_train_hat": np.asarray(fields["y_train_hat"].array), "predict_oob": by_member}
