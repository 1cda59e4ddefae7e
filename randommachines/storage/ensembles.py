"""Conversion of an ensemble to and from JSON values and arrays."""

from typing import Any

from randommachines._ensemble.ensemble import CrossFit, Ensemble, KernelScore, LevelEffects, Member
from randommachines._ensemble.tasks import Task
from randommachines._families.links import LINKS, Link
from randommachines._random_effects.model import DuplicateEffects, RandomEffects
from randommachines._svm.basis import LeafBasis, MonomialBasis, OneVsOneBasis, SupportVectorBasis
from randommachines._svm.estimator_group import EstimatorGroup
from randommachines._svm.kernels import Kernel
from randommachines._svm.partition_tree import PartitionTree
from randommachines._svm.transforms import AsinhTransform, FeatureTransform, QuantileTransform
from randommachines._utils.arrays import Floats
from randommachines.errors import ModelFileError, format_values
from randommachines.storage import Document

_BASES = {
    "support": SupportVectorBasis,
    "paired": OneVsOneBasis,
    "monomials": MonomialBasis,
    "cells": LeafBasis,
}
# The file format. Each entry is `field:key`, or one word if the two are equal. Renaming a field
# changes only the first word; changing a key needs a migration.
_ENTRIES: dict[type, str] = {
    Ensemble: "kernel_scores:pilots members estimator_groups:pools nystroem:base link "
    "level_effects:levels validation_ensemble:stand_ins cross_fit "
    "random_effects duplicate_effects",
    KernelScore: "kernel loss probability:chance tuned_parameters:tuned huber_delta:knee "
    "feature_scales:scales uses_quantiles:ranked asinh_features:compressed",
    Member: "kernel loss weight train_indices:rows test_indices",
    LevelEffects: "columns starts tables folds",
    RandomEffects: "term_sizes intercepts effects standard_errors term_sds residual_sd fold_ids",
    DuplicateEffects: "keys indices model",
    CrossFit: "fold_ids:folds weights links",
    EstimatorGroup: "member_indices:members kernel transform:columns "
    "basis coefficients intercepts link",
    Kernel: "kind:shape gamma degree offset requires_float64:precise",
    Link: "name:kind slopes intercepts bounds",
    FeatureTransform: "clip_bounds:limits asinh:compression quantile:ranks "
    "center:centre multiplier",
    AsinhTransform: "feature_indices:columns center:centre scale:width",
    QuantileTransform: "feature_indices:columns knots levels:heights",
    SupportVectorBasis: "row_indices:rows",
    OneVsOneBasis: "row_indices:rows class_starts",
    MonomialBasis: "stems",
    LeafBasis: "tree row_indices:rows leaf_starts:starts",
    PartitionTree: "feature_indices:columns thresholds children",
}
_FIELD_BY_KEY = {
    cls: {entry.split(":")[-1]: entry.split(":")[0] for entry in entries.split()}
    for cls, entries in _ENTRIES.items()
}
# The class of the object, or of the list of objects, under each of these keys.
_NESTED: dict[str, type] = {
    "pilots": KernelScore,
    "members": Member,
    "pools": EstimatorGroup,
    "base": EstimatorGroup,
    "link": Link,
    "links": Link,
    "levels": LevelEffects,
    "stand_ins": Ensemble,
    "cross_fit": CrossFit,
    "random_effects": RandomEffects,
    "duplicate_effects": DuplicateEffects,
    "model": RandomEffects,
    "kernel": Kernel,
    "compression": AsinhTransform,
    "ranks": QuantileTransform,
    "tree": PartitionTree,
}


def serialize_ensemble(ensemble: Ensemble) -> Document:
    # Estimator groups may share a feature transform, so they refer to it by index.
    transforms: dict[int, FeatureTransform] = {}

    def encode_value(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(encode_value, value))
        fields = _FIELD_BY_KEY.get(Link if isinstance(value, Link) else type(value))
        if fields is None:
            return value
        saved = {key: encode_value(getattr(value, field)) for key, field in fields.items()}
        if isinstance(value, EstimatorGroup):
            transforms.setdefault(id(value.transform), value.transform)
            saved["columns"] = list(transforms).index(id(value.transform))
            saved["basis"]["kind"] = next(k for k, v in _BASES.items() if v is type(value.basis))
        return saved

    saved_ensemble = encode_value(ensemble)
    return {"ensemble": saved_ensemble, "column_maps": encode_value(list(transforms.values()))}


def deserialize_ensemble(document: Document, x: Floats, task: Task) -> Ensemble:
    def decode_object(cls: type, saved: Any) -> Any:
        if isinstance(saved, list):
            return [decode_object(cls, item) for item in saved]
        if invalid_keys := sorted(set(saved) ^ set(_FIELD_BY_KEY[cls])):
            names = format_values(invalid_keys)
            raise ModelFileError(f"its {cls.__name__} has unknown or missing fields: {names}")
        fields = {}
        for key, field in _FIELD_BY_KEY[cls].items():
            is_nested = key in _NESTED and isinstance(saved[key], dict | list)
            fields[field] = decode_object(_NESTED[key], saved[key]) if is_nested else saved[key]
        if cls is EstimatorGroup:
            basis = dict(saved["basis"])
            fields["basis"] = decode_object(_BASES[basis.pop("kind")], basis)
            fields["transform"] = transforms[saved["columns"]]
        if cls is Ensemble:
            fields |= {"x": x, "task": task}
        if cls is Link:
            cls = LINKS[fields.pop("name")]
        return cls(**fields)

    transforms = decode_object(FeatureTransform, document["column_maps"])
    ensemble: Ensemble = decode_object(Ensemble, document["ensemble"])
    return ensemble
