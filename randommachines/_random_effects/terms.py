"""Rows as a model reads them: the model matrix, and beside it the random-effect terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import scipy

from randommachines._utils.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class TermRows:
    """Both arrays have shape (n_rows, n_terms)."""

    # The index of the row's level in each term; -1 if the level is new or missing.
    codes: Ints
    # What multiplies the level's effect: 1 for an intercept, or a slope's standardized variable.
    covariates: Floats

    def take(self, rows: Ints | Mask | slice) -> TermRows:
        return TermRows(self.codes[rows], self.covariates[rows])

    def find_entries(self, term_sizes: Ints) -> tuple[Ints, Floats]:
        """Return the position and the value of each term's entry in a row of z."""
        positions = self.codes.clip(0) + (np.cumsum(term_sizes) - term_sizes)
        return positions, np.where(self.codes >= 0, self.covariates, 0.0)

    def build_matrix(self, term_sizes: Ints) -> Any:
        """Return the sparse matrix z, of shape (n_rows, term_sizes.sum())."""
        positions, values = self.find_entries(term_sizes)
        row_starts = np.arange(len(values) + 1) * values.shape[1]
        entries = values.ravel(), positions.ravel(), row_starts
        return scipy.sparse.csr_array(entries, shape=(len(values), term_sizes.sum()))


@dataclass(frozen=True)
class Features:
    # (n_rows, n_features).
    x: Floats
    terms: TermRows | None = None

    def take(self, rows: Ints | Mask | slice) -> Features:
        return Features(self.x[rows], self.terms and self.terms.take(rows))

    def hash_rows(self) -> Ints:
        """Return a key that equal rows share. It ignores the last 12 bits, which rounding moves."""
        columns = [self.x, self.terms.codes, self.terms.covariates] if self.terms else [self.x]
        keys = np.zeros(len(self.x), np.uint64)
        for column in (column for matrix in columns for column in matrix.T):
            keys ^= ((column + 0.0).view(np.uint64) + 2**11) >> 12  # adding 0 turns -0 into 0
            keys *= 0x9E3779B97F4A7C15
            keys ^= keys >> 32
        return keys
