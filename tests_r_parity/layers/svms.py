"""Single `ksvm` models: each kernel, scaling, automatic gamma and Platt scaling."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose

from randommachines._compat.kernlab import KernlabSolver
from randommachines._compat.release import ReleasePolicy
from randommachines._ensemble.sampler import Sampler
from randommachines._formula.fitting import fit_model_spec
from randommachines._svm.jobs import CalibrationFolds, SVMParameters, TrainingData, TrainingJob
from randommachines._svm.kernels import Kernel
from randommachines._svm.solvers.auto import AutoSolver
from randommachines._svm.train import train_svms
from randommachines._utils.rstream import RStream
from randommachines.parity import bridge
from tests_r_parity import synthetic

R_KSVM_FUNCTION = """function(table, rows, kernel, kpar, cost, shrinking, seed) {
    if (kernel == "rational") {
        value <- function(x, y = NULL) 1 / (1 + kpar$gamma * sqrt(sum((x - y)^2))^kpar$degree)
        invisible(loadNamespace("kernlab"))
        kernel <- methods::new(methods::getClass("kernel", where = asNamespace("kernlab")),
                               .Data = value, kpar = list())
    }
    classes <- is.factor(table$y)
    set.seed(seed)
    machine <- kernlab::ksvm(y ~ ., table[rows + 1, ], kernel = kernel, kpar = kpar, C = cost,
                             epsilon = 0.2, prob.model = classes, shrinking = shrinking)
    predict <- function(...) kernlab::predict(machine, head(table, 25), ...)
    list(next_uniform = runif(1), gamma = kernlab::kpar(kernlab::kernelf(machine))$sigma,
         decisions = if (classes) c(predict(type = "decision")),
         output = if (classes) predict(type = "probabilities")[, 2] else c(predict()))
}"""
KERNELS = {
    "linear": (Kernel("polynomial"), "polydot", {"degree": 1, "scale": 1, "offset": 0}),
    "cubic": (Kernel("polynomial", 0.3, 3, 1), "polydot", {"degree": 3, "scale": 0.3, "offset": 1}),
    "gaussian": (Kernel("gaussian", 0.4), "rbfdot", {"sigma": 0.4}),
    "laplace": (Kernel("laplace", 0.7), "laplacedot", {"sigma": 0.7}),
    "gaussian-automatic": (Kernel("gaussian"), "rbfdot", "automatic"),
    "laplace-automatic": (Kernel("laplace"), "laplacedot", "automatic"),
    "cauchy": (Kernel("rational", 0.5, 2), "rational", {"gamma": 0.5, "degree": 2}),
    "t": (Kernel("rational", 1, 1), "rational", {"gamma": 1, "degree": 1}),
}


@dataclass
class SVMCase:
    kernel: str
    task: str
    columns: str
    # If False, the default solver is compared with kernlab without shrinking.
    compat: bool
    seed: int

    @property
    def id(self):
        return f"{self.kernel}-{self.task}-{self.columns}-{'compat' if self.compat else 'auto'}"

    def make_data(self):
        regression = self.task == "regression"
        table = synthetic.make_synthetic_table(
            self.seed, 70, regression=regression, factors=self.columns == "mixed"
        )
        if self.columns == "constant":
            table = table.assign(b=table["b"] / 50, k=1.0)
        return table, np.random.RandomState(self.seed).randint(70, size=70)

    def run_in_r(self):
        _, name, kpar = KERNELS[self.kernel]
        result = bridge.call_r(
            R_KSVM_FUNCTION, *self.make_data(), name, kpar, 2, self.compat, self.seed
        )
        return {
            key: synthetic.round_significant(values, 10) for key, values in result.items() if values
        }

    def assert_matches(self, expected):
        table, sample_indices = self.make_data()
        kernel, _, kpar = KERNELS[self.kernel]
        policy = ReleasePolicy()
        model_spec, complete_rows = fit_model_spec("y ~ .", table, strict_types=True)
        data = TrainingData(
            model_spec.build_matrix(complete_rows.values),
            model_spec.encode_target(complete_rows.values),
            policy.select_scaled_columns(*model_spec.design.find_factor_columns()),
            len(model_spec.response.levels),
        )
        stream = RStream(self.seed)
        sampler = Sampler(stream, data, policy)
        gamma_pairs = sampler.draw_gamma_pairs(sample_indices) if kpar == "automatic" else None
        class_weights = np.ones(data.n_classes)
        classes = data.classes[sample_indices]
        calibration = None
        if data.n_classes:
            shuffled_indices = sampler.shuffle_within_classes(classes)
            calibration = CalibrationFolds(shuffled_indices, None, class_weights)
        keys, inverse = np.unique(classes * len(table) + sample_indices, return_inverse=True)
        solver = KernlabSolver() if self.compat else AutoSolver()
        job = TrainingJob(
            SVMParameters(kernel, 2, 0.2, solver, policy.build_scaler),
            keys % len(table),
            [inverse],
            class_weights,
            test_indices=np.arange(25),
            gamma_pairs=gamma_pairs,
            calibration=calibration,
        )
        result = train_svms(data, job)
        svm = result.estimator_group

        assert_allclose(stream.draw_uniform(1), expected["next_uniform"], rtol=1e-9)
        if kpar == "automatic":
            assert_allclose(svm.kernel.gamma, expected["gamma"], rtol=1e-9)
        decisions = svm.compute_decisions(data.x, data.x[:25])[:, 0]
        # Both solvers stop at a tolerance of 1e-3, and only `compat` has the same iterates as R.
        tolerance = 5e-3 if self.compat else 2e-2
        if data.n_classes:
            assert_allclose(decisions[:, 0], expected["decisions"], rtol=1e-3, atol=tolerance)
            if kernel.kind == "rational" and not self.compat:
                return  # kernlab's calibration folds always use shrinking, which corrupts them
        scale = 1 if data.n_classes else table["y"].std()
        assert_allclose(result.predictions[:, -1], expected["output"], atol=tolerance * scale)


COMBINATIONS = [
    (kernel, task, columns, compat)
    for kernel in KERNELS
    for task in ("classes", "regression")
    for columns in ("numeric", "mixed", "constant")
    for compat in (True, False)
    # The R package has no Cauchy or t kernel for regression.
    if not (KERNELS[kernel][1] == "rational" and task == "regression" and compat)
]
CASES = [SVMCase(*combination, seed) for seed, combination in enumerate(COMBINATIONS)]
