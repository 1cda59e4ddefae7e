"""The method as R's manual describes it, at each point where release 0.1.1 does otherwise.

`_compat.release.ReleasePolicy` overrides these methods, so no other code tests `compat`.
"""

import numpy as np

from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.settings import Settings
from randommachines._svm.jobs import SVMParameters
from randommachines._svm.kernels import KERNEL_SPECS, Kernel
from randommachines._svm.scaling import build_standardizer, is_numerically_constant
from randommachines._svm.solvers.auto import AutoSolver
from randommachines._svm.solvers.base import Solver
from randommachines._svm.solvers.libsvm import LibsvmSolver
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines._utils.rstream import RStream

# Up to this size libsvm is quick enough.
_MAX_LIBSVM_ROWS = 1500


class CompatibilityPolicy:
    # Whether text is always labels, and a response of 0/1, 1/2 or -1/1 is numbers and not classes.
    strict_types = False

    def check_settings(self, settings: Settings, n_classes: int) -> None:
        """Raise for settings that this mode cannot fit. `n_classes` is 0 in regression."""

    def build_svm_parameters(
        self, settings: Settings, dataset: Dataset, n_train: int
    ) -> dict[str, SVMParameters]:
        """Return the parameters of each kernel, by its name."""
        solver = self.choose_solver(settings, dataset, n_train)
        shared = settings.cost, settings.epsilon, solver, self.build_scaler
        regression = not dataset.n_classes
        return {
            name: SVMParameters(self.build_kernel(name, settings, regression=regression), *shared)
            for name in self.list_kernels(settings, regression=regression)
        }

    def list_kernels(self, settings: Settings, *, regression: bool) -> tuple[str, ...]:
        return settings.kernels

    def build_kernel(self, name: str, settings: Settings, *, regression: bool) -> Kernel:
        return KERNEL_SPECS[name].build_kernel(vars(settings))

    def choose_solver(self, settings: Settings, dataset: Dataset, n_train: int) -> Solver:
        if settings.solver == "libsvm":
            return LibsvmSolver()
        is_valid_in_r = dataset.n_classes <= 2 and dataset.weights is None and not settings.tune
        return AutoSolver(prefer_libsvm=is_valid_in_r and n_train <= _MAX_LIBSVM_ROWS)

    def select_scaled_columns(self, factor_mask: Mask, unrecognized_mask: Mask) -> Mask:
        """Select the columns to standardize. `factor_mask` marks those of main-effect factors."""
        return ~factor_mask

    def build_scaler(
        self, scale_mask: Mask, mean: Floats, sd: Floats
    ) -> tuple[FeatureTransform, bool]:
        """Return one SVM's feature transform, and whether it standardizes the response too."""
        sd = np.where(is_numerically_constant(mean, sd), 0, sd)
        return build_standardizer(mean, sd, scale_mask), True

    def select_brier_outcomes(self, classes: Ints) -> Ints:
        """Return the class against which each row's probabilities are scored."""
        return classes

    def compute_class_lambdas(self, errors: Floats, n_rows: int, n_classes: int) -> Floats:
        errors = np.clip(errors, 0.5 / n_rows, 1 - 1e-15)
        # Guessing errs on (K - 1) / K of the rows, and then scores zero.
        scores = np.log((n_classes - 1) * (1 - errors) / errors)
        beats_chance = scores > 1e-12
        scores = np.where(beats_chance, scores, 0.0) if beats_chance.any() else np.ones_like(scores)
        return np.asarray(scores / scores.sum())

    def compute_label_weights(self, errors: Floats, n_rows: Ints) -> Floats:
        """Return `kernel_weight` for prob_model=False."""
        return np.asarray(1 / np.maximum(errors, 0.5 / n_rows) ** 2)

    def compute_vote_weights(self, label_weights: Floats) -> Floats:
        return label_weights

    def draw_bootstraps(
        self, stream: RStream, population: int, size: int, count: int, classes: Ints | None
    ) -> list[Ints]:
        """Draw `count` samples of `size` positions. The sampler redraws any that is unusable."""
        return list(stream.sample_with_replacement(population, size * count).reshape(count, size))

    def compute_class_sizes(self, n: int, ratio: float) -> tuple[int, int]:
        second = round(n * ratio)
        return n - second, second

    def select_scenario(self, scenario: int, sigma: float) -> tuple[str, float]:
        """Return the regression function of `sim_reg<scenario>`, and the sd of its noise."""
        return str(scenario), sigma
