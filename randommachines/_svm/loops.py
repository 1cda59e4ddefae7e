"""The compiled inner loops: float32 kernel values, and sequential minimal optimization (SMO).

Every loop over rows is written so that LLVM vectorizes it. Callers allocate all memory.
"""

from typing import Any

from numpy import float32 as f32
from numpy import int32 as i32
from numpy.typing import NDArray

from randommachines._svm import kernels
from randommachines._svm.kernels import CITYBLOCK, DOT_PRODUCT, apply_formula_to_tile
from randommachines._utils import compiling

type Array = NDArray[Any]
# The kernel rows computed so far, and each bundle's slot among them. The last slot counts the rows.
type Cache = tuple[Array, Array]
# The inputs of kernel rows: the points, the same in tiles, the kernel's parameters, and a buffer.
type Source = tuple[Array, Array, Array, Array]

TILE_SIZE = kernels.TILE_SIZE
# Kernel rows are computed in bundles of this many, from as many features at a time.
BUNDLE_SIZE = 4
# Added to a row's gradient in a direction in which it cannot move.
_BLOCKED = 1e30
OPTIMAL, PAUSED, FAILED = range(3)
# The rows of a problem's `state`. `RESIDUAL` is the target less the expansion of `SYNCED_BETA`.
BETA, SYNCED_BETA, RESIDUAL, LOWER, UPPER, RIDGE = range(6)
# Work is estimated in nanoseconds from the sizes alone, so that no result depends on timing.
_STEP_WORK = 60.0
_STEP_WORK_PER_ROW = 0.3
_VALUE_WORK = 0.4
_VALUE_WORK_PER_FEATURE = 0.015
# Shrinking copies the active rows if they are at most a quarter of all; or half, up to this many.
MAX_SHRUNK_ROWS = 2048


@compiling.compile_inline
def _compute_term(metric: int, a: Any, b: Any) -> Any:
    if metric == DOT_PRODUCT:
        return a * b
    return abs(a - b) if metric == CITYBLOCK else (a - b) * (a - b)


@compiling.compile_inline
def _add_four_terms(metric: int, total: Any, query: Any, point: Any) -> Any:
    total += _compute_term(metric, query[0], point[0])
    total += _compute_term(metric, query[1], point[1])
    total += _compute_term(metric, query[2], point[2])
    return total + _compute_term(metric, query[3], point[3])


@compiling.compile_inline
def _read_four_features(queries: Array, row: int, k: int) -> Any:
    return queries[row, k], queries[row, k + 1], queries[row, k + 2], queries[row, k + 3]


@compiling.compile_inline
def _accumulate_metric(metric: int, sums: Array, tile: Array, queries: Array, first: int) -> None:
    """Process four queries by four features at a time, so that each load is used four times."""
    for k in range(0, queries.shape[1], BUNDLE_SIZE):
        x = tile[k * TILE_SIZE :]
        a = _read_four_features(queries, first, k)
        b = _read_four_features(queries, first + 1, k)
        c = _read_four_features(queries, first + 2, k)
        d = _read_four_features(queries, first + 3, k)
        for t in range(TILE_SIZE):
            point = x[t], x[TILE_SIZE + t], x[2 * TILE_SIZE + t], x[3 * TILE_SIZE + t]
            sums[t] = _add_four_terms(metric, sums[t], a, point)
            sums[TILE_SIZE + t] = _add_four_terms(metric, sums[TILE_SIZE + t], b, point)
            sums[2 * TILE_SIZE + t] = _add_four_terms(metric, sums[2 * TILE_SIZE + t], c, point)
            sums[3 * TILE_SIZE + t] = _add_four_terms(metric, sums[3 * TILE_SIZE + t], d, point)


@compiling.compile_cached
def compute_kernel_rows(
    out: Array, queries: Array, tiles: Array, kernel: Array, sums: Array
) -> None:
    """Fill the flat `out` with a row for each query. `kernel` is `Kernel.encode_parameters()`."""
    code = int(kernel[0])
    metric = int(kernel[4])
    width = len(tiles) * TILE_SIZE
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        for first in range(0, len(queries), BUNDLE_SIZE):
            for t in range(BUNDLE_SIZE * TILE_SIZE):
                sums[t] = 0
            # A constant metric specializes the inlined loop.
            if metric == DOT_PRODUCT:
                _accumulate_metric(DOT_PRODUCT, sums, tile, queries, first)
            elif metric == CITYBLOCK:
                _accumulate_metric(CITYBLOCK, sums, tile, queries, first)
            else:
                _accumulate_metric(kernels.SQUARED_EUCLIDEAN, sums, tile, queries, first)
            for k in range(BUNDLE_SIZE):
                row = out[(first + k) * width + tile_index * TILE_SIZE :]
                inputs = sums[k * TILE_SIZE :]
                apply_formula_to_tile(inputs, row, code, kernel[1], kernel[2], kernel[3])


@compiling.compile_into_caller
def _fetch_row(cache: Cache, source: Source, width: int, index: int) -> int:
    """Return a kernel row's offset in `cache`, computing it on a miss, or -1 if `cache` is full."""
    values, slots = cache
    bundle = index // BUNDLE_SIZE
    if slots[bundle] < 0 and (slots[-1] + BUNDLE_SIZE) * width <= len(values):
        points, tiles, kernel, sums = source
        queries = points[bundle * BUNDLE_SIZE : (bundle + 1) * BUNDLE_SIZE]
        out = values[slots[-1] * width :]
        compute_kernel_rows(out, queries, tiles[: width // TILE_SIZE], kernel, sums)
        slots[bundle] = slots[-1]
        slots[-1] += BUNDLE_SIZE
    return -1 if slots[bundle] < 0 else (slots[bundle] + index % BUNDLE_SIZE) * width


@compiling.compile_inline
def _pad_size(size: int) -> int:
    return (size + TILE_SIZE - 1) // TILE_SIZE * TILE_SIZE


@compiling.compile_inline
def _encode_sort_key(value: Any, index: int, mask: Any) -> Any:
    """Pack `value` and `index` into an integer, because LLVM vectorizes max but not argmax."""
    bits = f32(value).view(i32)
    return i32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~mask) | index)


@compiling.compile_inline
def _compute_up_offset(beta: float, upper: float, epsilon: float) -> float:
    """Return the offset from a row's residual to the intercept below which `beta` increases."""
    if beta >= upper:
        return -_BLOCKED
    return -epsilon if beta >= 0 else epsilon


@compiling.compile_inline
def _compute_down_offset(beta: float, lower: float, epsilon: float) -> float:
    if beta <= lower:
        return _BLOCKED
    return epsilon if beta <= 0 else -epsilon


@compiling.compile_inline
def _select_first_index(
    residual: Array, up: Array, row_i: Array, row_j: Array, change: Any, center: Any, mask: Any
) -> int:
    """Apply the last step to `residual`, and return the maximal violator that can increase."""
    best = i32(-(2**31))
    for t in range(len(residual)):
        residual[t] -= change * (row_i[t] - row_j[t])
        # `center` is near the intercept, which is where the keys need most precision.
        best = max(best, _encode_sort_key(residual[t] - center + up[t], t, mask))
    return int(best & mask)


@compiling.compile_inline
def _select_second_index(
    residual: Array, down: Array, diagonal: Array, row_i: Array, k_ii: Any, highest: Any, mask: Any
) -> tuple[int, float]:
    """Return the index of maximal second-order gain (Fan, Chen and Lin, 2005), and the KKT gap."""
    best = i32(0)
    max_gap = i32(0)
    min_curvature = f32(1e-6) * abs(k_ii) + f32(1e-12)
    for t in range(len(residual)):
        gap = max(highest - residual[t] - down[t], f32(0))
        gain = gap * gap / max(k_ii + diagonal[t] - f32(2) * row_i[t], min_curvature)
        max_gap = max(max_gap, f32(gap).view(i32))
        best = max(best, i32((f32(gain).view(i32) & ~mask) | t))
    return int(best & mask), float(i32(max_gap).view(f32) if best > mask else f32(0))


@compiling.compile_into_caller
def _run_steps(
    cache: Cache,
    source: Source,
    buffers: tuple[Array, Array, Array],
    size: int,
    epsilon: float,
    tolerance: float,
    max_steps: int,
) -> int:
    """Run SMO on the rows in `buffers`. Return the number of steps, or -1 if `cache` is full."""
    state32, state64, _ = buffers
    width = _pad_size(size)
    residual = state32[0, :width]
    up = state32[1]
    down = state32[2]
    diagonal = state32[3]
    beta = state64[0]
    lower = state64[1]
    upper = state64[2]
    ridge = state64[3]
    mask = i32(TILE_SIZE - 1)
    while mask < width - 1:
        mask = i32(2 * mask + 1)

    row_i = row_j = diagonal
    change = lowest = f32(0)
    for step in range(max_steps):
        i = min(_select_first_index(residual, up, row_i, row_j, change, lowest, mask), size - 1)
        highest = residual[i] + up[i]
        offset = _fetch_row(cache, source, width, i)
        if offset < 0:
            return -1
        row_i = cache[0][offset:]
        j, gap = _select_second_index(residual, down, diagonal, row_i, diagonal[i], highest, mask)
        j = min(j, size - 1)
        if gap < tolerance:
            return step
        offset = _fetch_row(cache, source, width, j)
        if offset < 0:
            return -1
        row_j = cache[0][offset:]

        # A step ends at a bound, or at zero, where epsilon makes the objective non-smooth.
        lowest = residual[j] + down[j]
        bound_i = 0.0 if beta[i] < 0 < epsilon else upper[i]
        bound_j = 0.0 if beta[j] > 0 < epsilon else lower[j]
        slack_i = bound_i - beta[i]
        slack_j = beta[j] - bound_j
        min_curvature = f32(1e-6) * abs(diagonal[i]) + f32(1e-12)
        curvature = max(diagonal[i] + diagonal[j] - f32(2) * row_i[j], min_curvature)
        delta = min((highest - lowest) / curvature, min(slack_i, slack_j))
        beta[i] = bound_i if delta == slack_i else beta[i] + delta
        beta[j] = bound_j if delta == slack_j else beta[j] - delta
        residual[i] -= delta * ridge[i]
        residual[j] += delta * ridge[j]
        up[i] = _compute_up_offset(beta[i], upper[i], epsilon)
        down[i] = _compute_down_offset(beta[i], lower[i], epsilon)
        up[j] = _compute_up_offset(beta[j], upper[j], epsilon)
        down[j] = _compute_down_offset(beta[j], lower[j], epsilon)
        change = f32(delta)
    return max_steps


@compiling.compile_helper
def _find_active_set(
    state: Array, start: int, size: int, epsilon: float, active: Array
) -> tuple[float, float, int]:
    """Fill `active`. Return the maximal KKT violation, the intercept and the active row count."""
    highest = -_BLOCKED
    lowest = _BLOCKED
    total = 0.0
    n_free = 0
    for t in range(start, start + size):
        up = state[RESIDUAL, t] + _compute_up_offset(state[BETA, t], state[UPPER, t], epsilon)
        down = state[RESIDUAL, t] + _compute_down_offset(state[BETA, t], state[LOWER, t], epsilon)
        highest = max(highest, up)
        lowest = min(lowest, down)
        if up == down:
            total += up
            n_free += 1
    n_active = 0
    for t in range(start, start + size):
        up = state[RESIDUAL, t] + _compute_up_offset(state[BETA, t], state[UPPER, t], epsilon)
        down = state[RESIDUAL, t] + _compute_down_offset(state[BETA, t], state[LOWER, t], epsilon)
        active[n_active] = t - start
        n_active += up >= lowest or down <= highest
    if n_free:
        intercept = total / n_free
    elif max(-highest, lowest) < _BLOCKED / 2:
        intercept = (highest + lowest) / 2
    else:  # unbounded on one side, as in a leaf with one class
        intercept = min(max(highest, 0.0), lowest)
    return highest - lowest, intercept, n_active


@compiling.compile_helper
def _gather_active_rows(
    state: Array, start: int, size: int, diagonal: Array, b: float, epsilon: float, buffers: Any
) -> None:
    """Copy `size` active rows to `buffers`, less the intercept `b`, and pad with blocked rows."""
    state32, state64, active = buffers
    for k in range(size):
        t = start + active[k]
        state64[0, k] = state[BETA, t]
        state64[1, k] = state[LOWER, t]
        state64[2, k] = state[UPPER, t]
        state64[3, k] = state[RIDGE, t]
        state32[0, k] = state[RESIDUAL, t] - b
        state32[1, k] = _compute_up_offset(state[BETA, t], state[UPPER, t], epsilon)
        state32[2, k] = _compute_down_offset(state[BETA, t], state[LOWER, t], epsilon)
        state32[3, k] = diagonal[active[k]] + state[RIDGE, t]
    for k in range(size, _pad_size(size)):
        state32[0, k] = 0
        state32[1, k] = -_BLOCKED
        state32[2, k] = _BLOCKED
        state32[3, k] = 1


@compiling.compile_helper
def _load_points(points: Array, indices: Array, source: Source, slots: Array) -> None:
    """Pack `points[indices]` into `source`, and clear the cache's `slots`."""
    packed, tiles, _, _ = source
    for t in range(_pad_size(len(indices))):
        index = indices[min(t, len(indices) - 1)]
        for k in range(points.shape[1]):
            packed[t, k] = points[index, k]
            tiles[t // TILE_SIZE, k * TILE_SIZE + t % TILE_SIZE] = points[index, k]
        slots[t // BUNDLE_SIZE] = -1
    slots[-1] = 0


@compiling.compile_inline
def _add_multiple(total: Array, row: Array, factor: float) -> None:
    for t in range(len(total)):
        total[t] += factor * row[t]


@compiling.compile_into_caller
def _optimize_problem(
    memory: tuple[Cache, Cache, Source, tuple[Array, Array, Array]],
    state: Array,
    start: int,
    diagonal: Array,
    epsilon: float,
    tolerance: float,
    budget: float,
) -> tuple[int, float, float]:
    """Run SMO with shrinking for about `budget` work. Return the status, work and intercept.

    Steps run in float32. After each round of them, the residuals are updated in float64.
    """
    cache, shrunk, source, buffers = memory
    _, state64, active = buffers
    values, slots = cache
    size = len(diagonal)
    width = _pad_size(size)
    residuals = state[RESIDUAL, start : start + size]
    row_work = width * (_VALUE_WORK + _VALUE_WORK_PER_FEATURE * source[0].shape[1])
    n_cached = slots[-1]
    work = 0.0
    n_steps = 1
    while n_steps >= 0:
        for t in range(size):
            change = state[SYNCED_BETA, start + t] - state[BETA, start + t]
            if change != 0:
                offset = _fetch_row(cache, source, width, t)
                if offset < 0:
                    return FAILED, work, 0.0
                _add_multiple(residuals, values[offset:], change)
                residuals[t] += change * state[RIDGE, start + t]
                state[SYNCED_BETA, start + t] = state[BETA, start + t]
                work += width * _STEP_WORK_PER_ROW / 2
        work += 2 * size + (slots[-1] - n_cached) * row_work
        n_cached = slots[-1]
        violation, intercept, n_active = _find_active_set(state, start, size, epsilon, active)
        if violation < tolerance:
            return OPTIMAL, work, intercept
        if work >= budget or not n_steps:
            return PAUSED if n_steps else FAILED, work, intercept

        should_shrink = n_active <= min(size // 2, max(MAX_SHRUNK_ROWS, size // 4))
        if should_shrink and n_active * _pad_size(n_active) <= len(shrunk[0]):
            for k in range(n_active):
                offset = _fetch_row(cache, source, width, active[k])
                if offset < 0:
                    return FAILED, work, 0.0
                copy = shrunk[0][k * _pad_size(n_active) :]
                for t in range(_pad_size(n_active)):
                    copy[t] = values[offset + active[min(t, n_active - 1)]]
            work += n_active * n_active
            max_steps = 10 * n_active + size
        else:
            n_active = max_steps = size
            for t in range(size):
                active[t] = t
        step_work = _STEP_WORK + _STEP_WORK_PER_ROW * _pad_size(n_active)
        # Without shrinking, a step can also have two bundles to compute.
        miss_work = 2 * BUNDLE_SIZE * row_work if n_active == size > n_cached else 0
        max_steps = min(max_steps, int((budget - work) / (step_work + miss_work)) + 64)
        _gather_active_rows(state, start, n_active, diagonal, intercept, epsilon, buffers)
        rows = cache if n_active == size else shrunk
        n_steps = _run_steps(rows, source, buffers, n_active, epsilon, 0.98 * tolerance, max_steps)
        work += n_steps * step_work
        for k in range(n_active):
            state[BETA, start + active[k]] = state64[0, k]
    return FAILED, work, 0.0


@compiling.compile_cached
def solve_blocks(
    points: Array,
    point_indices: Array,
    block_starts: Array,
    diagonal: Array,
    states: Array,
    epsilon: float,
    tolerances: Array,
    budgets: Array,
    statuses: Array,
    intercepts: Array,
    memory: tuple[Cache, Cache, Source, tuple[Array, Array, Array]],
    cached_block: int,
    max_work: float,
) -> int:
    """Resume every PAUSED problem, for about `max_work` in all. Return the new `cached_block`.

    `memory` is the kernel cache, the shrunk cache, their source, and the active rows' buffers.
    When a problem fails, later ones of its block with no larger a tolerance are skipped.
    """
    cache, _, source, _ = memory
    total_work = 0.0
    for block in range(len(block_starts) - 1):
        start = block_starts[block]
        end = block_starts[block + 1]
        for variant in range(len(states)):
            state = states[variant]
            tolerance = tolerances[variant]
            while statuses[variant, block] == PAUSED:
                if total_work > max_work:
                    return cached_block
                if block != cached_block:
                    _load_points(points, point_indices[start:end], source, cache[1])
                    cached_block = block
                budget = min(budgets[variant, block], max_work)
                status, work, intercepts[variant, block] = _optimize_problem(
                    memory, state, start, diagonal[start:end], epsilon, tolerance, budget
                )
                total_work += work
                budgets[variant, block] -= work
                statuses[variant, block] = status
                if status == FAILED or (status == PAUSED and budgets[variant, block] <= 0):
                    for other in range(variant, len(states)):
                        if tolerances[other] <= tolerance and statuses[other, block] == PAUSED:
                            statuses[other, block] = FAILED
    return cached_block


@compiling.compile_cached
def compute_weighted_sums(values: Array, weights: Array, out: Array, buffer: Array) -> None:
    """Set `out` to `values @ weights`, in float64 and with a fixed order of summation."""
    for index in range(len(values)):
        for t in range(TILE_SIZE):
            buffer[t] = 0
        for start in range(0, len(weights), TILE_SIZE):
            tile_values = values[index, start:]
            tile_weights = weights[start:]
            for t in range(TILE_SIZE):
                buffer[t] += tile_values[t] * tile_weights[t]
        total = 0.0
        for t in range(TILE_SIZE // 4):
            first_half = buffer[t] + buffer[t + TILE_SIZE // 4]
            total += first_half + (buffer[t + TILE_SIZE // 2] + buffer[t + 3 * TILE_SIZE // 4])
        out[index] = total


@compiling.compile_cached
def sum_absolute_differences(
    weights: Array, points: Array, tiles: Array, out: Array, buffer: Array
) -> None:
    """Add weights[i, j] |points[i, k] - points[j, k]| to out[k], for symmetric `weights`."""
    for tile_index in range(len(tiles)):
        start = tile_index * TILE_SIZE
        for k in range(points.shape[1]):
            column = tiles[tile_index, k * TILE_SIZE :]
            for t in range(TILE_SIZE):
                buffer[t] = 0
            for i in range(0, min(start + TILE_SIZE, len(weights)), 2):
                weights_a = weights[i, start:]
                weights_b = weights[i + 1, start:]
                a = points[i, k]
                b = points[i + 1, k]
                # A pair from two different tiles is visited once, and counts for both orders.
                multiplicity = f32(2 if i < start else 1)
                for t in range(TILE_SIZE):
                    terms = weights_a[t] * abs(a - column[t]) + weights_b[t] * abs(b - column[t])
                    buffer[t] += multiplicity * terms
            for t in range(TILE_SIZE):
                out[k] += buffer[t]


@compiling.compile_cached
def add_leaf_expansions(
    queries: Array,
    query_starts: Array,
    leaves: Array,
    basis: tuple[Array, Array, Array, Array],
    out: Array,
    source: Source,
    buffers: tuple[Array, Array, Array],
) -> None:
    """Add each query's kernel expansion in its own leaf to `out`, of shape (n_queries, n_outputs).

    The queries are sorted by leaf. Run r of them starts at `query_starts[r]` and is in `leaves[r]`.
    """
    points, row_indices, leaf_starts, coefficients = basis
    _, tiles, kernel, sums = source
    slots, bundle, values = buffers
    for run in range(len(leaves)):
        start = leaf_starts[leaves[run]]
        size = leaf_starts[leaves[run] + 1] - start
        if size == 0:
            continue
        width = _pad_size(size)
        _load_points(points, row_indices[start : start + size], source, slots)
        for first in range(query_starts[run], query_starts[run + 1], BUNDLE_SIZE):
            n_queries = min(BUNDLE_SIZE, query_starts[run + 1] - first)
            for q in range(n_queries):
                for k in range(queries.shape[1]):
                    bundle[q, k] = queries[first + q, k]
            compute_kernel_rows(values, bundle, tiles[: width // TILE_SIZE], kernel, sums)
            for q in range(n_queries):
                for output in range(len(coefficients)):
                    weights = coefficients[output, start : start + size]
                    out[first + q, output] += _compute_dot_product(values[q * width :], weights)


@compiling.compile_reduction
def _compute_dot_product(values: Array, weights: Array) -> float:
    total = 0.0
    for t in range(len(weights)):
        total += values[t] * weights[t]
    return total
