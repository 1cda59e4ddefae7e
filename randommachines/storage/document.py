"""Conversion of a fit result to and from the document that docs/file-format.md describes."""

from dataclasses import replace

import numpy as np

from randommachines._compat.release import select_policy
from randommachines._ensemble.settings import ARGUMENTS, Settings
from randommachines._ensemble.tasks import create_task, get_function_name
from randommachines._formula.columns.column import ColumnSpec
from randommachines._formula.columns.values import Categorical, Value
from randommachines._formula.design import Imputation
from randommachines._formula.functions.evaluator import check_functions
from randommachines._formula.model_spec import ModelSpec
from randommachines._formula.response import Response
from randommachines._formula.rows import CompleteRows
from randommachines._formula.terms import expand_formula
from randommachines._model.fit_result import FitResult
from randommachines._model.fitting import compute_class_weights
from randommachines._resampling.duplicates import find_duplicate_ids
from randommachines.errors import ModelFileError, format_values
from randommachines.storage import Document, ensembles, labels, syntax_trees
from randommachines.storage.consistency import check_consistency
from randommachines.storage.labels import deserialize_label, serialize_label


def serialize_fit_result(fit_result: FitResult) -> Document:
    spec = fit_result.model_spec
    imputation = spec.design.imputation
    group_ids = fit_result.group_ids
    rows = fit_result.rows
    if fit_result.zero_weight_mask is not None:  # the index labels of those rows are not saved
        kept = np.flatnonzero(~fit_result.zero_weight_mask)
        rows = CompleteRows(rows.values, rows.index[kept], kept.searchsorted(rows.positions))
    columns = [_serialize_column(key, spec.columns[key], rows.values[key]) for key in spec.columns]
    fill = imputation and {"values": imputation.values, "marked": imputation.indicator_variables}
    return {
        "settings": _serialize_settings(fit_result.settings),
        "formula": spec.terms.source,
        "dot": spec.terms.dot_columns,
        "tolerant": sorted(spec.terms.nullable_columns),
        "trees": list(map(syntax_trees.serialize_node, syntax_trees.list_expressions(spec.terms))),
        "learnt": list(spec.state.items()),
        "fill": fill,
        "level_effects": bool(spec.design.effect_suffixes),
        "legacy_contrasts": spec.terms.legacy_contrasts,
        "mixed": spec.terms.mixed,
        "matrix_columns": spec.design.names,
        "response": {
            "name": spec.response.name,
            "levels": spec.response.levels,
            "classes": serialize_label(spec.response.classes),
            "ordered": spec.response.ordered,
        },
        "columns": columns,
        "index": labels.serialize_index(rows.index),
        "complete_rows": rows.positions.astype(np.int32),
        "training_rows": fit_result.train_indices.astype(np.int32),
        "units": None if group_ids is None else group_ids.astype(np.int32),
        "weights": fit_result.weights,
        "from_r": fit_result.r_fitted_values,
        **ensembles.serialize_ensemble(fit_result.ensemble),
    }


def deserialize_fit_result(document: Document) -> FitResult:
    settings = _deserialize_settings(document["settings"])
    spec, rows = _deserialize_model_spec(document)
    weights = document["weights"]
    target = spec.encode_target(rows.values)
    class_weights = compute_class_weights(settings, spec.response, target, weights)
    task = create_task(settings, select_policy(settings.compat), class_weights)
    group_ids = document["units"]
    if isinstance(group_ids, str):  # "equal inputs", from format 2
        inputs = [rows.values[name] for name in spec.inputs]
        group_ids = find_duplicate_ids(inputs, target.astype(np.intp) if task.n_classes else None)
    fit_result = FitResult(
        settings=settings,
        model_spec=spec,
        rows=rows,
        ensemble=ensembles.deserialize_ensemble(document, spec.build_matrix(rows.values), task),
        train_indices=document["training_rows"],
        group_ids=group_ids,
        weights=weights,
        r_fitted_values=document["from_r"],
    )
    check_consistency(fit_result)
    return fit_result


def _deserialize_model_spec(document: Document) -> tuple[ModelSpec, CompleteRows]:
    fill = document["fill"] and Imputation(document["fill"]["values"], document["fill"]["marked"])
    terms = expand_formula(document["formula"], document["dot"])
    terms = syntax_trees.restore_expressions(terms, document["trees"])
    terms = replace(terms, nullable_columns=frozenset(document["tolerant"]), imputed=bool(fill))
    terms = replace(terms, legacy_contrasts=document["legacy_contrasts"])
    terms = replace(terms, mixed=document["mixed"])
    for node in (terms.response, *terms.variables):
        check_functions(terms.source, node)
    columns, values = {}, {}
    for saved in document["columns"]:
        columns[saved["name"]], values[saved["name"]] = _deserialize_column(saved)
    index = labels.deserialize_index(document["index"])
    rows = CompleteRows(values, index, document["complete_rows"])
    saved = document["response"]
    classes = deserialize_label(saved["classes"])
    response = Response(saved["name"], tuple(saved["levels"]), classes, saved["ordered"])
    state = dict(document["learnt"])
    effects = document["level_effects"]
    spec = ModelSpec.assemble(terms, columns, state, response, rows, fill, level_effects=effects)
    if spec.design.names != document["matrix_columns"]:
        actual, expected = map(format_values, (document["matrix_columns"], spec.design.names))
        raise ModelFileError(f"`matrix_columns` has {actual}; its formula gives {expected}")
    return spec, rows


def _serialize_settings(settings: Settings) -> Document:
    """Return the arguments by their public names, with None for those that were omitted."""
    saved = {key: None if key in settings.unset else getattr(settings, key) for key in ARGUMENTS}
    saved["loss_function"] = settings.loss_function and get_function_name(settings.loss_function)
    if isinstance(settings.class_weight, dict):
        saved["class_weight"] = serialize_label(tuple(settings.class_weight.items()))
    return saved


def _deserialize_settings(saved: Document) -> Settings:
    weights = saved["class_weight"]
    weights = dict(deserialize_label(weights)) if isinstance(weights, list) else weights
    settings = Settings.from_arguments(saved | {"class_weight": weights, "loss_function": None})
    return replace(settings, loss_function=saved["loss_function"])


def _serialize_column(name: str, column: ColumnSpec, value: Value) -> Document:
    saved: Document = {"name": name, "key": serialize_label(column.key)}
    saved |= {"kind": column.kind, "dtype": column.dtype}
    if isinstance(value, Categorical):
        saved |= {"levels": value.levels, "codes": value.codes.astype(np.int32)}
        return saved | {"categories": serialize_label(column.categories)}
    saved |= {"values": value.values, "whole": column.is_integer}
    exact = None if value.exact is None else value.exact.tolist()
    return saved | {"exact": exact, "zone": column.zone, "difftime_units": column.units}


def _deserialize_column(saved: Document) -> tuple[ColumnSpec, Value]:
    column = ColumnSpec(deserialize_label(saved["key"]), saved["kind"], saved["dtype"])
    if column.has_levels:
        codes = saved["codes"].astype(np.intp)
        value = Categorical(codes, tuple(saved["levels"]), per_row=True, kind=saved["kind"])
        categories = deserialize_label(saved["categories"])
        return replace(column, levels=value.levels, categories=categories), value
    column = replace(column, is_integer=saved["whole"], zone=saved["zone"])
    column = replace(column, units=saved["difftime_units"])
    exact = saved["exact"] and np.array(saved["exact"], object)
    return column, column.make_numeric(saved["values"], exact)
