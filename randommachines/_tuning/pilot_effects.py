"""A first, linear mixed model, whose random effects the kernels then need not fit.

The effects are estimated jointly with linear terms, so that a correlated feature absorbs none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from randommachines._random_effects.equations import MixedDesign, MixedEquations
from randommachines._random_effects.likelihood import fit_reml
from randommachines._random_effects.weights import scale_weights_by_level
from randommachines._svm.transforms import FeatureTransform
from randommachines._tuning import config
from randommachines._tuning.context import Component
from randommachines._tuning.offset import Offset
from randommachines._tuning.preprocessing import TuningData
from randommachines._tuning.splits import EnsembleSplits
from randommachines._tuning.transforms import fit_standardizer
from randommachines._utils.arrays import Floats, Ints, select_weights, subsample_indices


@dataclass
class PilotEffects(Component):
    """It has a model for each split. The variances, like other hyperparameters, are shared."""

    clip_bounds: Floats

    def fit(self, data: TuningData, splits: EnsembleSplits, offset: Offset) -> Self:
        assert not offset, "this is the first term"
        dataset = data.dataset
        assert dataset.random_design
        sizes = dataset.random_design.term_sizes
        is_fixed = dataset.random_design.fixed_mask
        x = dataset.x[:, is_fixed]
        sample = x[subsample_indices(dataset.n_train, config.MAX_TRANSFORM_ROWS)]
        clipper = FeatureTransform(self.clip_bounds[:, is_fixed])
        points = fit_standardizer(sample, np.ones(x.shape[1], bool), clipper).apply(x)
        fixed = np.column_stack([np.ones(len(x)), points])
        self._design = MixedDesign(fixed, dataset.random_design.rows.build_matrix(sizes), sizes)
        self._targets = data.targets
        train = data.train_indices
        design = self._design.select_rows(train)
        weights = select_weights(dataset.weights, train)
        y = self._targets[train]
        self._weights, n_effective = scale_weights_by_level(design, y, weights)
        self._fit = fit_reml(design, y, self._weights, n_effective=n_effective)
        self._by_split = self.refit_samples(splits.samples)
        return self

    def predict(self, data: TuningData, indices: Ints) -> Floats:
        return self._by_split[indices]

    def refit_samples(self, samples: Sequence[Ints]) -> Floats:
        """Return every row's effects from each sample, as (n_rows, n_samples, n_outputs).

        A row of the sample gets leave-one-out effects, so that it resembles a held-out row.
        """
        penalties = self._fit.compute_penalties(self._design)
        n_fixed = self._design.x.shape[1]
        effects = np.empty((len(self._targets), len(samples), self._targets.shape[1]), np.float32)
        for index, sample in enumerate(samples):
            design = self._design.select_rows(sample)
            weights = self._weights[sample]
            equations = MixedEquations(design, weights)
            sides = design.multiply_transposed(weights[:, None] * self._targets[sample])
            coefficients = equations.solve(penalties, sides, self._fit.coefficients)
            effects[:, index] = self._design.z @ coefficients[n_fixed:]
            # By Sherman and Morrison, with each level's variance conditional on the others.
            shape = len(sample), len(design.term_sizes)
            own = weights[:, None] * np.square(design.z.data).reshape(shape)
            pivots = (equations.diagonal + penalties)[n_fixed:][design.z.indices].reshape(shape)
            odds = (own / (pivots - own)).sum(axis=1, keepdims=True)
            effects[sample, index] -= odds * (self._targets[sample] - design.multiply(coefficients))
        return effects
