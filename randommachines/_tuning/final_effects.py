"""The final random effects: a mixed model of what the ensemble's out-of-bag values leave."""

from dataclasses import replace

import numpy as np

from randommachines._ensemble.ensemble import Ensemble
from randommachines._ensemble.prediction import Predictor
from randommachines._evaluation.out_of_bag import OutOfBag
from randommachines._random_effects.equations import MixedDesign
from randommachines._random_effects.glmm import GeneralizedMixedModel
from randommachines._random_effects.model import DuplicateEffects, RandomEffects
from randommachines._random_effects.terms import TermRows
from randommachines._random_effects.weights import scale_weights_by_level
from randommachines._resampling.splitters import Split
from randommachines._tuning.preprocessing import TuningData
from randommachines._utils.arrays import Floats, Ints, select_weights


class EffectsFitter:
    """It fits one term structure to a linear predictor of shape (len(indices), n_outputs)."""

    def __init__(
        self, data: TuningData, indices: Ints, rows: TermRows, term_sizes: Ints, predictor: Floats
    ) -> None:
        family = data.family
        # A numeric response is standardized, so that its squares cannot overflow.
        self._center, self._scale = family.get_location_and_scale()
        y = data.y[indices]
        y = y if data.dataset.n_classes else (y - self._center) / self._scale
        weights = family.apply_class_weights(y, select_weights(data.dataset.weights, indices))
        z = rows.build_matrix(term_sizes)
        self._design = MixedDesign(np.ones((len(y), 1)), z, term_sizes)
        self._predicts_mean = family.predicts_mean
        offset = self._standardize(predictor)
        # In regression, the intercept matches the mean under these.
        self._case_weights = None if data.dataset.n_classes else weights
        n_effective = None
        if data.dataset.n_classes:
            weights = weights / weights.mean()
        else:
            weights, n_effective = scale_weights_by_level(
                self._design, y[:, None] - offset, weights
            )
        self._fits = []
        # Each class is fitted given the earlier ones' effects.
        for output in family.list_free_outputs():
            own = offset[:, output] - offset[:, output].mean()
            design = replace(self._design, x=np.column_stack([np.ones(len(y)), own]))
            model = GeneralizedMixedModel(family, design, offset.copy(), y, weights, output)
            self._fits.append((model, model.fit_variances(n_effective)))
            offset[:, output] += design.multiply(self._fits[-1][1].coefficients)[:, 0]

    def _standardize(self, predictor: Floats) -> Floats:
        return (predictor - self._center) / self._scale

    def compute_slopes(self, n_outputs: int) -> Floats:
        """Return what should multiply each output of the linear predictor, given the effects."""
        slopes = np.ones(n_outputs)
        for model, fit in self._fits if self._predicts_mean else []:
            slopes[model.output] += fit.coefficients[1, 0].clip(-1, 1)
        return slopes

    def fit_effects(self, predictor: Floats, splits: list[Split]) -> RandomEffects:
        """Fit to `predictor` with the known variances: on all rows, and on each of `splits`."""
        sizes = self._design.term_sizes
        offset = self._standardize(predictor)
        tables = np.zeros((1 + len(splits), 1 + sizes.sum(), offset.shape[1]))
        errors = np.zeros((sizes.sum(), offset.shape[1]))
        sds = np.zeros((len(sizes), offset.shape[1]))
        for model, fit in self._fits:
            errors[:, model.output] = model.compute_standard_errors(fit)
            sds[:, model.output] = np.sqrt(fit.ratios[2:] * fit.residual_variance)
            tables[:, :, model.output] = np.delete(fit.coefficients, 1)
        samples = [np.arange(len(offset)), *(split.train_indices for split in splits)]
        for table, sample in zip(tables, samples, strict=True):
            for model, fit in self._fits:
                others = table * (np.arange(offset.shape[1]) != model.output)
                current = offset + self._design.multiply(others)
                subset = replace(model, design=self._design, offset=current).select_rows(sample)
                penalties = fit.compute_penalties(self._design)
                start = table[:, [model.output]]
                table[:, model.output] = subset.fit_coefficients(penalties, start)[:, 0]
                if self._case_weights is not None:
                    residuals = subset.y - (subset.offset + subset.design.multiply(table))[:, 0]
                    table[0] += np.average(residuals, weights=self._case_weights[sample])
        fold_ids = np.zeros(len(offset), np.int8)
        for fold, split in enumerate(splits):
            fold_ids[split.test_indices] = fold
        scale = self._scale
        return RandomEffects(
            term_sizes=sizes,
            intercepts=scale * tables[:, 0] * self._predicts_mean,
            effects=scale * tables[:, 1:],
            standard_errors=scale * errors,
            term_sds=scale * sds,
            residual_sd=scale * float(np.sqrt(self._fits[0][1].residual_variance)),
            fold_ids=fold_ids if splits else None,
        )


def add_random_effects(
    data: TuningData,
    ensemble: Ensemble,
    n_jobs: int | None,
    splits: list[Split],
    validation_splits: list[Split],
) -> Ensemble:
    """Add effects to `ensemble` and to its validation ensemble, with tables for their splits."""
    design = data.dataset.random_design
    assert design
    indices = data.train_indices
    predictor = _predict_held_out(data, ensemble, n_jobs, indices)
    fitter = EffectsFitter(data, indices, design.rows.take(indices), design.term_sizes, predictor)
    slopes = fitter.compute_slopes(predictor.shape[1])
    # The slopes pivot on the mean, so that the fitted intercepts remain a good start.
    shift = (1 - slopes) * predictor.mean(axis=0)
    predictor = slopes * predictor + shift

    def attach_effects(target: Ensemble, own_splits: list[Split]) -> Ensemble:
        assert target.link
        cross_fit = target.cross_fit
        if cross_fit:
            links = [link.compose_affine(slopes, shift) for link in cross_fit.links]
            cross_fit = replace(cross_fit, links=links)
        link = target.link.compose_affine(slopes, shift)
        effects = fitter.fit_effects(predictor, own_splits)
        return replace(target, link=link, cross_fit=cross_fit, random_effects=effects)

    validation = ensemble.validation_ensemble
    validation = validation and attach_effects(validation, validation_splits)
    return replace(attach_effects(ensemble, splits), validation_ensemble=validation)


def add_duplicate_effects(data: TuningData, ensemble: Ensemble, n_jobs: int | None) -> Ensemble:
    """Give each set of duplicates an effect. Held-out sets show its variance."""
    ids = data.dataset.structure.duplicate_ids
    assert ids is not None
    indices = np.flatnonzero(np.bincount(ids)[ids] > 1)
    features = data.dataset.features.take(indices)
    keys, first, codes = np.unique(features.hash_rows(), return_index=True, return_inverse=True)
    rows = TermRows(codes[:, None], np.ones((len(codes), 1)))
    held_out = _predict_held_out(data, ensemble, n_jobs, indices)
    fitter = EffectsFitter(data, indices, rows, np.array([len(keys)]), held_out)
    # The members have fitted a part of each effect already.
    fitted = Predictor(ensemble, n_jobs).compute_linear_predictor(features.take(first))
    effects = DuplicateEffects(keys, indices[first], fitter.fit_effects(fitted[codes], splits=[]))
    return replace(ensemble, duplicate_effects=effects)


def _predict_held_out(
    data: TuningData, ensemble: Ensemble, n_jobs: int | None, indices: Ints
) -> Floats:
    """Return the out-of-bag linear predictor, or the ensemble's for a row that is never out."""
    dataset = data.dataset
    predictor = Predictor(ensemble, n_jobs)
    y = data.y[: dataset.n_train]
    out_of_bag = OutOfBag(predictor, dataset.features, y, dataset.structure, weights=None)
    is_held_out = np.isin(indices, out_of_bag.indices, kind="table")
    values = np.empty((len(indices), max(dataset.n_classes, 1)))
    values[is_held_out] = out_of_bag.compute_linear_predictor(indices[is_held_out])
    if not is_held_out.all():
        in_bag = dataset.features.take(indices[~is_held_out])
        values[~is_held_out] = predictor.compute_linear_predictor(in_bag)
    return values
