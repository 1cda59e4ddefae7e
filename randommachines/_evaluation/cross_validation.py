"""Random folds for a cross-validation, stratified by class or by quantiles of the response."""

import numpy as np

from randommachines._resampling.splitters import GroupedKFold, Split, split_by_fold
from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.rstream import RStream

_N_RESPONSE_BINS = 5


def draw_stratified_splits(
    y: Floats | Ints, n_classes: int, group_ids: Ints | None, n_folds: int, stream: RStream
) -> list[Split]:
    strata = y.astype(np.intp) if n_classes else _bin_response(y)
    indices = np.arange(len(y))
    splitter = GroupedKFold(n_folds, lambda keys: np.lexsort([stream.draw_uniform(len(y)), keys]))
    if group_ids is None:
        return split_by_fold(indices, splitter.assign_folds(indices, None, strata))
    jitter = stream.draw_uniform(group_ids.max() + 1)
    return split_by_fold(indices, splitter.balance_folds(group_ids, strata, jitter))


def _bin_response(y: Floats | Ints) -> Ints:
    edges = np.quantile(y, np.arange(1, _N_RESPONSE_BINS) / _N_RESPONSE_BINS)
    return np.unique(np.searchsorted(edges, y), return_inverse=True)[1]
