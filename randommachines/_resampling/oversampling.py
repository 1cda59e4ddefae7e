"""Importance weights that correct for the oversampling of rare classes."""

import numpy as np

from randommachines._utils.arrays import Floats, Ints


def compute_class_ratios(classes: Ints, sampled_classes: Ints) -> Floats:
    """Return each class's frequency in `classes` over its frequency in `sampled_classes`."""
    shares = np.bincount(classes) / len(classes)
    counts = np.bincount(sampled_classes, minlength=len(shares)).clip(1)
    return np.asarray(shares * len(sampled_classes) / counts)


def compute_calibrated_costs(class_costs: Floats, ratios: Floats) -> Floats:
    """Reweight costs only partly: an SVM ignores a cheap class, so its link corrects the rest."""
    corrected = class_costs * ratios
    return np.asarray(np.maximum(corrected, np.minimum(class_costs, corrected[ratios.argmax()])))
