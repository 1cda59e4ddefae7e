"""Random Machines: bagged support vector machines whose kernels are drawn at random.

A port of the R package randomMachines. Start with `help(randommachines.randomMachines)`.
"""

from randommachines.api import predict, randomMachines
from randommachines.datasets import data
from randommachines.errors import RandomMachinesError, RandomMachinesWarning
from randommachines.metrics import RMSE, brier_score
from randommachines.models import rm_class, rm_reg
from randommachines.partitions import createDataPartition, createFolds
from randommachines.simulate import (
    sim_class,
    sim_reg,
    sim_reg1,
    sim_reg2,
    sim_reg3,
    sim_reg4,
    sim_reg5,
)
from randommachines.stream import rnorm, runif, sample, set_seed
lazy from randommachines.inspection.assessment.cross_validation import (
    CrossValidation,
    cross_validate,
)
lazy from randommachines.inspection.assessment.performance import performance
lazy from randommachines.inspection.explain import importance, partial_dependence
lazy from randommachines.inspection.plots.figure import plot
lazy from randommachines.inspection.random_effects import ranef
lazy from randommachines.inspection.summaries import summary
lazy from randommachines.storage.files import load, readRDS, save

__version__ = "0.4.0.dev0"

__all__ = [
    "RMSE",
    "CrossValidation",
    "RandomMachinesError",
    "RandomMachinesWarning",
    "brier_score",
    "createDataPartition",
    "createFolds",
    "cross_validate",
    "data",
    "importance",
    "load",
    "partial_dependence",
    "performance",
    "plot",
    "predict",
    "randomMachines",
    "ranef",
    "readRDS",
    "rm_class",
    "rm_reg",
    "rnorm",
    "runif",
    "sample",
    "save",
    "set_seed",
    "sim_class",
    "sim_reg",
    "sim_reg1",
    "sim_reg2",
    "sim_reg3",
    "sim_reg4",
    "sim_reg5",
    "summary",
]
