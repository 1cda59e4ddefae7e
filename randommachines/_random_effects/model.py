"""Fitted random effects, which are added to the linear predictor of shape (n_rows, n_outputs)."""

from dataclasses import dataclass

import numpy as np

from randommachines._random_effects.terms import Features, TermRows
from randommachines._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class RandomEffects:
    """Table 0 was fitted to all rows. Table 1 + k predicts the training rows of fold k."""

    term_sizes: Ints
    # (n_tables, n_outputs) and (n_tables, n_levels, n_outputs), with the terms' levels in turn.
    intercepts: Floats
    effects: Floats
    # (n_levels, n_outputs), for table 0; and (n_terms, n_outputs).
    standard_errors: Floats
    term_sds: Floats
    # 1 in classification.
    residual_sd: float
    # (n_train,); None if there is only table 0.
    fold_ids: Ints | None = None

    def predict(self, rows: TermRows, held_out_indices: Ints | None = None) -> Floats:
        """Return the sum of the effects. Training rows at `held_out_indices` get their fold's."""
        tables: Ints = np.zeros(len(rows.codes), np.intp)
        if held_out_indices is not None and self.fold_ids is not None:
            tables = 1 + self.fold_ids[held_out_indices].astype(np.intp)
        positions, values = rows.find_entries(self.term_sizes)
        by_term = values[:, :, None] * self.effects[tables[:, None], positions]
        return np.asarray(self.intercepts[tables] + by_term.sum(axis=1))


@dataclass(frozen=True)
class DuplicateEffects:
    """An effect for each set of equal inputs. Other rows get none."""

    # (n_sets,): the sorted `Features.hash_rows` keys, and the index of a training row with each.
    keys: Ints
    indices: Ints
    # It has one term, whose levels are the sets.
    model: RandomEffects

    def match_rows(self, features: Features) -> Ints:
        """Return the set that each row belongs to, or -1."""
        keys = features.hash_rows()
        positions = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[positions] == keys, positions, -1)

    def predict(self, features: Features) -> Floats:
        codes = self.match_rows(features)[:, None]
        return np.asarray((codes >= 0) * self.model.predict(TermRows(codes, np.ones(codes.shape))))
