"""Every bug of R's randomMachines 0.1.1 that `compat="0.1.1"` reproduces."""

import math

import numpy as np

from randommachines._compat.kernlab import KernlabSolver
from randommachines._ensemble.dataset import Dataset
from randommachines._ensemble.policy import CompatibilityPolicy
from randommachines._ensemble.settings import DEFAULT_KERNELS, Settings
from randommachines._svm.kernels import Kernel
from randommachines._svm.scaling import build_standardizer
from randommachines._svm.solvers.base import Solver
from randommachines._svm.transforms import FeatureTransform
from randommachines._utils import checks
from randommachines._utils.arrays import Floats, Ints, Mask
from randommachines._utils.rstream import RStream
from randommachines.errors import ArgumentError

_R_KERNELS = (*DEFAULT_KERNELS, "cauchydot", "tdot")
# Limits on redrawing, where the R release would never terminate.
_MAX_REDRAWN_ROWS = 30_000_000
_MAX_REDRAWS = 5_000


class ReleasePolicy(CompatibilityPolicy):
    strict_types = True

    def check_settings(self, settings: Settings, n_classes: int) -> None:
        for name in ("sample_size", "class_weight", "tune", "groups", "weights"):
            if getattr(settings, name):
                raise ArgumentError(
                    f"`{name}` cannot be combined with `compat`: the R release has no such option."
                )
        for name in settings.kernels:
            if name not in _R_KERNELS:
                raise ArgumentError(f"`compat` cannot use {name!r}: R has no such kernel.")
        if n_classes > 2:
            raise ArgumentError(
                f"`compat` fits two classes only, and the response has {n_classes}. "
                "Omit `compat` to fit more."
            )
        if not n_classes and not set(settings.kernels) <= set(DEFAULT_KERNELS):
            checks.reject_argument(
                "kernels", settings.kernels, f"among {DEFAULT_KERNELS} in regression with `compat`"
            )

    def list_kernels(self, settings: Settings, *, regression: bool) -> tuple[str, ...]:
        """Ignore `kernels` in regression."""
        return DEFAULT_KERNELS if regression else settings.kernels

    def build_kernel(self, name: str, settings: Settings, *, regression: bool) -> Kernel:
        """Ignore `degree`, `gamma_cau` and `d_t`, and in classification `offset` too.

        The linear kernel takes the polynomial's scale and offset.
        """
        if name in ("cauchydot", "tdot"):
            return Kernel("rational", 1.0, 1)
        if name in ("vanilladot", "polydot"):
            degree = 2 if name == "polydot" else 1
            offset = settings.offset if regression else 0.0
            return Kernel("polynomial", settings.poly_scale, degree, offset)
        return super().build_kernel(name, settings, regression=regression)

    def choose_solver(self, settings: Settings, dataset: Dataset, n_train: int) -> Solver:
        return KernlabSolver()

    def select_scaled_columns(self, factor_mask: Mask, unrecognized_mask: Mask) -> Mask:
        """Also scale the dummies of a factor with a backticked name or an `L` literal."""
        return ~factor_mask | unrecognized_mask

    def build_scaler(
        self, scale_mask: Mask, mean: Floats, sd: Floats
    ) -> tuple[FeatureTransform, bool]:
        """Scale nothing if a column is constant, and the response only if a column is scaled."""
        scale_mask = scale_mask & ~(scale_mask & (sd == 0)).any()
        return build_standardizer(mean, sd, scale_mask), bool(scale_mask.any())

    def select_brier_outcomes(self, classes: Ints) -> Ints:
        """Score the second level's probability against the first level's indicator."""
        return 1 - classes

    def compute_class_lambdas(self, errors: Floats, n_rows: int, n_classes: int) -> Floats:
        """Give a perfect kernel a score of 1, and clip negative values only after normalizing."""
        with np.errstate(divide="ignore"):
            scores = np.log((1 - errors) / errors)
        scores[np.isinf(scores)] = 1
        if abs(scores.sum()) < 1e-12:  # the release crashes
            return super().compute_class_lambdas(errors, n_rows, n_classes)
        return np.asarray(np.maximum(scores / scores.sum(), 0))

    def compute_label_weights(self, errors: Floats, n_rows: Ints) -> Floats:
        """Use the accuracy in place of the error rate."""
        with np.errstate(divide="ignore"):
            return 1 / (1 - errors) ** 2

    def compute_vote_weights(self, label_weights: Floats) -> Floats:
        """Treat `label_weights` as accuracies, so that a perfect member gets 1e20."""
        return 1 / (1 + 1e-10 - label_weights) ** 2

    def draw_bootstraps(
        self, stream: RStream, population: int, size: int, count: int, classes: Ints | None
    ) -> list[Ints]:
        """Draw `count` samples to replace one, and restart if a sample lacks the first level."""
        draw = super().draw_bootstraps
        if classes is None:
            return draw(stream, population, size, count, classes)
        redraws_left = min(_MAX_REDRAWS, _MAX_REDRAWN_ROWS // (size * count))
        while True:
            samples = draw(stream, population, size, count, classes)
            for index in range(count):
                while classes[samples[index]].sum() < 2 and redraws_left > 0:
                    samples[index] = draw(stream, population, size, count, classes)[0].copy()
                    redraws_left -= 1
            redraws_left -= 1
            if redraws_left < 0 or not any(classes[sample].all() for sample in samples):
                return samples

    def compute_class_sizes(self, n: int, ratio: float) -> tuple[int, int]:
        """Round both sizes, so that they need not sum to `n`."""
        return round(n * (1 - ratio)), round(n * ratio)

    def select_scenario(self, scenario: int, sigma: float) -> tuple[str, float]:
        """Square the wrong input and ignore `sigma` in scenario 3, and use it for 4 too."""
        if scenario in (3, 4):
            return "3 with x4 squared", math.sqrt(0.5)
        return super().select_scenario(scenario, sigma)


def select_policy(compat: object) -> CompatibilityPolicy:
    release = checks.check_choice("compat", compat, (None, "0.1.1"))
    return ReleasePolicy() if release else CompatibilityPolicy()
