"""Cross-validation groups: the caller's, merged with rows whose inputs are equal beyond chance."""

import numpy as np
import pandas as pd
lazy import scipy

from randommachines._formula.columns.values import Categorical, Numeric, Value
from randommachines._utils.arrays import Floats, Ints, Mask

# Equal rows are duplicates if they are this many times as frequent as expected by chance.
_MIN_EXCESS_RATIO = 10
# An input with at most this many values has levels that new rows will share.
_MAX_LEVELS = 30
# Missing values are matched on this many inputs, which have most values in the first rows.
_N_KEY_COLUMNS = 3
_N_INSPECTED_ROWS = 5000


def find_duplicate_ids(inputs: list[Value], classes: Ints | None) -> Ints | None:
    """Return an id that duplicates share, or None if there are none."""
    hashes = [_hash_column(value, salt) for salt, value in enumerate(inputs)]
    if not hashes:
        return None
    hashes = _impute_hashes(hashes, [value.is_missing() for value in inputs])
    patterns = pd.factorize(np.sum(hashes, axis=0))[0]
    counts = np.bincount(patterns)[patterns]
    if counts.max() in (1, len(patterns)):
        return None
    if classes is not None and _is_contingency_table(patterns, classes):
        return patterns
    is_duplicate = _detect_duplicates(*_merge_indicators(inputs, hashes), counts)
    if not is_duplicate.any():
        return None
    return pd.factorize(np.where(is_duplicate, patterns, -1 - np.arange(len(patterns))))[0]


def _is_contingency_table(patterns: Ints, classes: Ints) -> bool:
    """Return whether most inputs have a row for several classes, but none has two for one."""
    n_cells = len(pd.unique(patterns * (classes.max() + 1) + classes))
    return bool(n_cells == len(patterns) and np.median(np.bincount(patterns)) > 1)


def _merge_indicators(inputs: list[Value], hashes: list[Ints]) -> tuple[list[bool], list[Ints]]:
    """Undo one-hot coding. Return whether each resulting column is a factor, and its hashes."""
    is_factor: list[bool] = []
    merged: list[Ints] = []
    # The rows in which some indicator of the current run is 1.
    is_set = None
    for value, column in zip(inputs, hashes, strict=True):
        is_one = None
        if isinstance(value, Numeric) and np.isin(value.values, (0, 1)).all():
            is_one = value.values == 1
        if is_one is not None and is_set is not None and not (is_one & is_set).any():
            merged[-1] = merged[-1] + column
            is_factor[-1] = True
            is_set = is_set | is_one
        else:
            merged.append(column)
            is_factor.append(isinstance(value, Categorical))
            is_set = is_one
    return is_factor, merged


def _impute_hashes(hashes: list[Ints], missing_masks: list[Mask]) -> list[Ints]:
    """Impute from a row with the same key (hot deck), so that missing values hide no duplicate."""
    if not any(missing.any() for missing in missing_masks):
        return hashes
    hashes = [column.copy() for column in hashes]
    missing_masks = [missing.copy() for missing in missing_masks]
    cardinalities = [len(pd.unique(column[:_N_INSPECTED_ROWS])) for column in hashes]
    for key in np.argsort(cardinalities, kind="stable")[::-1][:_N_KEY_COLUMNS].tolist():
        if cardinalities[key] <= _MAX_LEVELS:
            break
        codes = np.where(missing_masks[key], -1, pd.factorize(hashes[key])[0])
        for column, missing in zip(hashes, missing_masks, strict=True):
            if missing.any():
                donors = np.full(len(codes) + 1, -1)
                donors[codes[~missing]] = np.flatnonzero(~missing)
                donors[-1] = -1
                recipients = np.flatnonzero(missing & (donors[codes] >= 0))
                column[recipients] = column[donors[codes[recipients]]]
                missing[recipients] = False
    return hashes


def _detect_duplicates(is_factor: list[bool], hashes: list[Ints], counts: Ints) -> Mask:
    """Mark rows whose `counts` exceed what common values, as in a few flags, give by chance."""
    n_rows = len(counts)
    if len(hashes) == 1 and np.sum(1 / counts) < _MAX_LEVELS + 0.5:
        return np.zeros(n_rows, bool)
    row_hashes = np.sum(hashes, axis=0)
    # Two estimates of each row's expected number of equal rows.
    if_independent = np.full(n_rows, float(n_rows))
    from_neighbors = np.zeros(n_rows)
    has_own_level = np.zeros(n_rows, bool)
    for has_levels, column in zip(is_factor, hashes, strict=True):
        share = _count_partial_matches(column, counts) / np.maximum(n_rows - counts, 1)
        if has_levels:
            # New rows with a level that no other row has will equal these rows too.
            has_own_level |= share == 0
        share = np.where(share > 0, share, np.median(share))  # a rare value among common ones
        if_independent *= share
        # Rows that differ in this column alone allow for dependence among the other columns.
        neighbors = _count_partial_matches(row_hashes - column, counts)
        from_neighbors = np.maximum(from_neighbors, neighbors * share / np.maximum(1 - share, 1e-9))
    is_excess = counts - 1 > _MIN_EXCESS_RATIO * np.maximum(if_independent, from_neighbors)
    return np.asarray(is_excess & ~has_own_level)


def _hash_column(value: Value, salt: int) -> Ints:
    if isinstance(value, Categorical):
        entries: Floats | Ints = value.codes
    else:
        entries = np.nan_to_num(value.values + 0.0, nan=np.inf)  # adding 0 turns -0 into 0
    return pd.util.hash_array(pd.util.hash_array(entries) + np.uint64(salt))


def _count_partial_matches(keys: Ints, counts: Ints) -> Floats:
    """Count, for each row, the rows that share its key but differ in another column."""
    codes = pd.factorize(keys)[0]
    return np.asarray(np.bincount(codes)[codes] - counts, float)


def merge_groups(groups: Ints | None, duplicate_ids: Ints | None) -> Ints | None:
    """Merge groups that share duplicates, unless most rows would merge: then new groups do too."""
    if groups is None or duplicate_ids is None:
        return duplicate_ids if groups is None else groups
    n_groups = groups.max() + 1
    n_nodes = n_groups + duplicate_ids.max() + 1
    edges = scipy.sparse.coo_array(
        (np.ones(len(groups)), (groups, n_groups + duplicate_ids)), (n_nodes,) * 2
    )
    merged: Ints = pd.factorize(
        scipy.sparse.csgraph.connected_components(edges, directed=False)[1][groups]
    )[0]
    return groups if 2 * np.bincount(merged).max() > len(groups) else merged
