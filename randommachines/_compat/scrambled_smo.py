"""C-SVC as kernlab solves it for a kernel written in R. Only `compat` uses this.

The algorithm is SMO with shrinking and a column cache (Chang and Lin, 2011, "LIBSVM"). Shrinking
permutes the rows, but kernlab looks up uncached kernel values by their unpermuted indices. So it
solves a scrambled problem, and libsvm cannot be made to give the same solution.
The result depends on every tie, which is why sums here run in a fixed order.
"""

import numpy as np

from randommachines._svm.problems import TOLERANCE, Problems, Solutions
from randommachines._svm.solvers.libsvm import verify_block
from randommachines._utils.arrays import Floats, Mask
from randommachines._utils.runtime import raise_if_cancelled

_MIN_CURVATURE = 1e-12
# A scrambled problem may have no optimum. kernlab then cycles until this many steps.
_KERNLAB_MAX_STEPS = 10**7
_MAX_STEPS_PER_ROW = 300


def try_solve(gram: Floats, problems: Problems, solutions: Solutions) -> None:
    """Solve two-class problems on the kernel matrix `gram`, whose diagonal is 1."""
    gram32 = gram.astype(np.float32)
    labels = problems.targets
    for variant, order in enumerate(problems.orders):
        indices = order[np.argsort(labels[order], kind="stable")]
        cost = float(problems.unit_costs[0])
        smo = _ScrambledSMO(gram32[np.ix_(indices, indices)], labels[indices], cost)
        solutions.intercepts[variant] = smo.optimize_dual()
        beta = smo.alpha * smo.y
        solutions.coefficients[variant] = np.bincount(indices[smo.permutation], beta, len(gram))
    verify_block(problems, solutions, block=0, expansion=solutions.coefficients @ gram, atol=0)


class _ScrambledSMO:
    """Every array but `gram` is in the permuted order of rows, the active ones first."""

    def __init__(self, gram: Floats, y: Floats, cost: float) -> None:
        self.gram = gram
        self.y = y
        self.cost = cost
        self.n_rows = len(y)
        self.n_active = len(y)
        self.permutation = np.arange(self.n_rows)
        self.alpha = np.zeros(self.n_rows)
        self.gradient = np.full(self.n_rows, -1.0)
        self.bounded_gradient = np.zeros(self.n_rows)
        self.cache = np.zeros((self.n_rows, self.n_rows))
        self.n_cached = np.zeros(self.n_rows, np.intp)
        self.was_unshrunk = False

    def optimize_dual(self) -> float:
        """Optimize `alpha`, and return the intercept."""
        period = min(self.n_rows, 1000)
        steps_to_shrinking = period + 1
        n_steps = 0
        max_steps = _MAX_STEPS_PER_ROW * self.n_rows
        # An earlier state, for cycle detection.
        snapshot = np.full(self.n_rows, np.inf)
        snapshot_step = 0
        while n_steps < max_steps:
            lag = n_steps - snapshot_step
            if lag > 2 * period and np.abs(self.alpha - snapshot).max() < 1e-7 * self.cost:
                # Shrinking does not break this cycle, so run only to where kernlab stops in it.
                max_steps = snapshot_step = n_steps + (_KERNLAB_MAX_STEPS - n_steps) % lag
                continue
            if n_steps >= 1.3 * snapshot_step + 5 * period:
                snapshot = self.alpha.copy()
                snapshot_step = n_steps
            n_steps += 1
            steps_to_shrinking -= 1
            if steps_to_shrinking == 0:
                raise_if_cancelled()
                self._shrink_active_set()
                steps_to_shrinking = period
            if not self._take_step():
                self._restore_active_set()
                if not self._take_step():
                    break
                steps_to_shrinking = 1
        self._restore_active_set()
        up_mask, down_mask, intercepts = self._classify_rows()
        is_free = up_mask & down_mask
        if is_free.any():
            return float(intercepts[is_free].mean())
        return float(intercepts[up_mask].max() + intercepts[down_mask].min()) / 2

    def _fetch_column(self, row: int, length: int) -> Floats:
        if self.n_cached[row] < length:
            missing = slice(self.n_cached[row], length)
            # The bug: `gram` is still in the original order.
            self.cache[row, missing] = self.y[row] * self.y[missing] * self.gram[row, missing]
            self.n_cached[row] = length
        return self.cache[row, :length]

    def _classify_rows(self) -> tuple[Mask, Mask, Floats]:
        """Return where active y * alpha can increase, or decrease, and the implied intercepts."""
        y = self.y[: self.n_active]
        below_cost = self.alpha[: self.n_active] < self.cost
        above_zero = self.alpha[: self.n_active] > 0
        up_mask = np.where(y > 0, below_cost, above_zero)
        down_mask = np.where(y > 0, above_zero, below_cost)
        return up_mask, down_mask, -y * self.gradient[: self.n_active]

    def _take_step(self) -> bool:
        """Optimize the pair of maximal gain. Return False if none violates the KKT conditions."""
        up_mask, down_mask, intercepts = self._classify_rows()
        if not up_mask.any():
            return False
        i = _find_last_maximum(np.where(up_mask, intercepts, -np.inf))
        column_i = self._fetch_column(i, self.n_active)
        gaps = np.where(down_mask, intercepts[i] - intercepts, 0.0)
        if gaps.max() < TOLERANCE:
            return False
        curvatures = 2 - 2 * self.y[i] * self.y[: self.n_active] * column_i
        curvatures[curvatures <= 0] = _MIN_CURVATURE
        j = _find_last_maximum(np.where(gaps > 0, gaps * gaps / curvatures, -np.inf))
        column_j = self._fetch_column(j, self.n_active)

        previous = self.alpha[[i, j]]
        self._update_pair(i, j, gaps[j] / curvatures[j])
        change = column_i * (self.alpha[i] - previous[0]) + column_j * (self.alpha[j] - previous[1])
        self.gradient[: self.n_active] += change
        for row, previous_alpha in zip((i, j), previous, strict=True):
            if sign := int(self.alpha[row] >= self.cost) - int(previous_alpha >= self.cost):
                self.bounded_gradient += sign * self.cost * self._fetch_column(row, self.n_rows)
        return True

    def _update_pair(self, i: int, j: int, step: float) -> None:
        """Move along the line that preserves sum(y * alpha), and clip to the box."""
        sign = self.y[i] * self.y[j]
        cost = self.cost
        invariant = self.alpha[i] + sign * self.alpha[j]
        alpha_i = self.alpha[i] + self.y[i] * step
        alpha_j = self.alpha[j] - self.y[j] * step
        corner = cost if sign > 0 else 0.0
        # The side of the box's diagonal that the line is on determines the two bounds it can meet.
        bound_i = cost if invariant > corner else 0.0
        bound_j = corner if invariant > corner else cost - corner
        if alpha_i > cost if bound_i else alpha_i < 0:
            alpha_i = bound_i
            alpha_j = sign * (invariant - bound_i)
        if alpha_j > cost if bound_j else alpha_j < 0:
            alpha_i = invariant - sign * bound_j
            alpha_j = bound_j
        self.alpha[i] = alpha_i
        self.alpha[j] = alpha_j

    def _shrink_active_set(self) -> None:
        up_mask, down_mask, intercepts = self._classify_rows()
        highest = intercepts[up_mask].max(initial=-np.inf)
        lowest = intercepts[down_mask].min(initial=np.inf)
        if not self.was_unshrunk and highest - lowest <= 10 * TOLERANCE:
            self.was_unshrunk = True
            self._restore_active_set()
            up_mask, down_mask, intercepts = self._classify_rows()
        inactive = (~down_mask & (intercepts < lowest)) | (~up_mask & (intercepts > highest))
        self.n_active -= int(inactive.sum())
        # The first inactive row is swapped with the last active one, and so on inwards.
        left = np.flatnonzero(inactive[: self.n_active])
        right = self.n_active + np.flatnonzero(~inactive[self.n_active :])[::-1]
        destinations = np.concatenate([left, right])
        sources = np.concatenate([right, left])
        vectors = self.y, self.alpha, self.gradient, self.bounded_gradient, self.permutation
        for array in (*vectors, self.n_cached, self.cache, self.cache.T):
            array[destinations] = array[sources]
        if len(left):  # evict any column that holds only one of two swapped rows
            self.n_cached[(self.n_cached > left[0]) & (self.n_cached <= right[0])] = 0

    def _restore_active_set(self) -> None:
        """Make every row active again, and reconstruct the gradients of the inactive ones."""
        n_active = self.n_active
        n_rows = self.n_rows
        free = np.flatnonzero((self.alpha[:n_active] > 0) & (self.alpha[:n_active] < self.cost))
        self.gradient[n_active:] = self.bounded_gradient[n_active:] - 1
        if len(free) * n_rows > 2 * n_active * (n_rows - n_active):
            for row in range(n_active, n_rows):
                terms = self.alpha[free] * self._fetch_column(row, n_active)[free]
                self.gradient[row] = np.cumsum(np.append(self.gradient[row], terms))[-1]
        elif n_active < n_rows:
            for row in free.tolist():
                column = self._fetch_column(row, n_rows)
                self.gradient[n_active:] += self.alpha[row] * column[n_active:]
        self.n_active = n_rows


def _find_last_maximum(values: Floats) -> int:
    return len(values) - 1 - int(values[::-1].argmax())
