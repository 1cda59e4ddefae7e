"""What the stages of a tuned fit share, and the interface of the model's additive components."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from randommachines._ensemble.sampler import Sampler
from randommachines._ensemble.settings import Settings
from randommachines._ensemble.workers import WorkerPool
from randommachines._svm.jobs import SVMParameters
from randommachines._svm.kernels import KERNEL_SPECS
from randommachines._tuning.offset import Offset
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.splits import EnsembleSplits
from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class SearchSpace:
    """The caller's settings, of which tuning may change those in `settings.unset`."""

    settings: Settings
    # Before tuning, by kernel name.
    parameters: dict[str, SVMParameters]

    def find_kernels(self, *roles: str) -> list[str]:
        """Return the names of the allowed kernels that have one of `roles`, in that order."""
        allowed = [(name, spec) for name, spec in KERNEL_SPECS.items() if name in self.parameters]
        return [name for role in roles for name, spec in allowed if spec.role == role]

    @property
    def primary_kernel(self) -> str:
        """The Manhattan kernel, which selects features best, or else the first."""
        return [*self.find_kernels("manhattan"), *self.parameters][0]

    def build_parameters(self, name: str, arguments: Mapping[str, Any]) -> SVMParameters:
        settings = replace(self.settings, **arguments)
        kernel = KERNEL_SPECS[name].build_kernel(vars(settings))
        parameters = self.parameters[name]
        return replace(parameters, kernel=kernel, cost=settings.cost, epsilon=settings.epsilon)


@dataclass(frozen=True)
class TuningContext:
    space: SearchSpace
    sampler: Sampler
    workers: WorkerPool


class Component(Protocol):
    """A term of the linear predictor. It holds several models, each trained on one split."""

    def fit(self, data: TuningData, splits: EnsembleSplits, offset: Offset) -> Self:
        """Fit what the earlier terms, in `offset`, leave of the targets."""

    def predict(self, data: TuningData, indices: Ints) -> Floats:
        """Return the term for the rows at `indices`, as (len(indices), n_models, n_outputs)."""
