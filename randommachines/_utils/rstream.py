"""R's default generator: Mersenne Twister, inversion for normals, rejection in `sample`."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
lazy import scipy

from randommachines._utils.arrays import Floats, Ints
from randommachines._utils.checks import check_integer

_N_STATE_WORDS = 624
_MIN_PREFETCH_WORDS = 4096
_MAX_ARRAY_CANDIDATES = 2**21
_MAX_LIST_CANDIDATES = 2**16
# Above these population sizes R uses another algorithm, which consumes the stream differently.
_HASH_THRESHOLD = 10**7
_ALIAS_THRESHOLD = 200


class RStream:
    """The random numbers that R generates after `set.seed(seed)`. Indices are 0-based."""

    def __init__(self, seed: object) -> None:
        word = check_integer("seed", seed, minimum=-(2**31))
        # The state is the end of a linear congruential sequence that starts from the seed.
        words = []
        for _ in range(51 + _N_STATE_WORDS):
            word = (69069 * word + 1) & 0xFFFFFFFF
            words.append(word)
        key = np.array(words[-_N_STATE_WORDS:], np.uint32)
        self._generator = np.random.MT19937(0)
        self._generator.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": len(key)}}
        # Rejection sampling consumes an unknown number of words, so they are prefetched.
        self._buffer: NDArray[np.int64] = np.empty(0, np.int64)

    def _peek_words(self, count: int) -> NDArray[np.int64]:
        if count > len(self._buffer):
            words = self._generator.random_raw(max(count - len(self._buffer), _MIN_PREFETCH_WORDS))
            self._buffer = np.concatenate([self._buffer, words.view(np.int64)])
        return self._buffer[:count]

    def _skip_words(self, count: int) -> None:
        self._buffer = self._buffer[count:]

    def _peek_candidates(self, n_bits: int, count: int) -> tuple[NDArray[np.int64], int]:
        """Return the next `count` integers of `n_bits` bits, and the number of words in each."""
        width = n_bits // 16 + 1  # only the upper 16 bits of each word are used
        upper_bits = self._peek_words(count * width) >> 16
        values = upper_bits[::width]
        for offset in range(1, width):
            values = (values << 16) | upper_bits[offset::width]
        return values & ((1 << n_bits) - 1), width

    def draw_uniform(self, count: int) -> Floats:
        words = self._peek_words(count)
        self._skip_words(count)
        return np.where(words == 0, 0.5 / (2**32 - 1), words / 2**32)

    def draw_normal(self, count: int, mean: float = 0.0, sd: float = 1.0) -> Floats:
        if sd == 0:
            return np.full(count, mean)  # R consumes no words in this case
        # Each probability combines two uniforms, for more precision than one word has.
        high, low = self.draw_uniform(2 * count).reshape(count, 2).T
        standard: Floats = scipy.special.ndtri((np.floor(2**27 * high) + low) / 2**27)
        return mean + sd * standard

    def sample_with_replacement(self, population: int, size: int) -> Ints:
        """Draw the indices of R's `sample(population, size, replace = TRUE)`."""
        n_bits = (population - 1).bit_length()
        indices = np.empty(size, np.int64)
        n_drawn = 0
        while n_drawn < size:
            # A margin over the expected number of candidates, so one iteration usually suffices.
            count = int(1.05 * (size - n_drawn) * 2**n_bits / population) + 16
            values, width = self._peek_candidates(n_bits, min(count, _MAX_ARRAY_CANDIDATES))
            accepted = np.flatnonzero(values < population)[: size - n_drawn]
            indices[n_drawn : n_drawn + len(accepted)] = values[accepted]
            n_drawn += len(accepted)
            n_consumed = int(accepted[-1]) + 1 if n_drawn == size else len(values)
            self._skip_words(width * n_consumed)
        return indices

    def sample_without_replacement(self, population: int, size: int) -> Ints:
        """Draw the indices of R's `sample(population, size)`."""
        if population > _HASH_THRESHOLD and size <= population / 2:
            return self._sample_by_rejection(population, size)
        # A partial Fisher-Yates shuffle. Each draw narrows the next, so it cannot be vectorized.
        indices = list(range(population))
        end = population  # `indices[end:]` holds the draws, in reverse order
        while end > population - size:
            n_bits = (end - 1).bit_length()
            # `n_bits` stays constant until the range shrinks to a power of two.
            stop = max(population - size, 2**n_bits // 2)
            count = min(2 * (end - stop) + 8, _MAX_LIST_CANDIDATES)
            values, width = self._peek_candidates(n_bits, count)
            n_consumed = 0
            for value in values.tolist():
                n_consumed += 1
                if value < end:
                    end -= 1
                    indices[value], indices[end] = indices[end], indices[value]
                    if end == stop:
                        break
            self._skip_words(width * n_consumed)
        return np.array(indices[end:][::-1], np.int64)

    def _sample_by_rejection(self, population: int, size: int) -> Ints:
        distinct: dict[int, None] = {}  # an ordered set
        while len(distinct) < size:
            indices = self.sample_with_replacement(population, size - len(distinct))
            distinct |= dict.fromkeys(indices.tolist())
        return np.fromiter(distinct, np.int64, count=size)

    def sample_weighted(self, weights: Floats, size: int, *, replace: bool = True) -> Ints:
        """Draw the indices of R's `sample(length(weights), size, replace, prob = weights)`."""
        probabilities = weights / np.cumsum(weights)[-1]  # `sum` is pairwise, unlike R's loop
        if replace and np.count_nonzero(len(weights) * probabilities > 0.1) > _ALIAS_THRESHOLD:
            return self._sample_by_alias(probabilities, size)
        order = _argsort_descending(probabilities.tolist())
        uniforms = self.draw_uniform(size)
        if replace:
            return order[np.searchsorted(np.cumsum(probabilities[order])[:-1], uniforms)]
        indices = np.empty(size, np.int64)
        remaining_mass = 1.0
        for draw, uniform in enumerate(uniforms):
            rank = np.searchsorted(np.cumsum(probabilities[order])[:-1], remaining_mass * uniform)
            indices[draw] = order[rank]
            remaining_mass -= probabilities[order[rank]]
            order = np.delete(order, rank)
        return indices

    def _sample_by_alias(self, probabilities: Floats, size: int) -> Ints:
        """Draw a bin, then a uniform that selects the bin or its alias (Walker's method)."""
        cutoffs, aliases = _build_alias_table(probabilities)
        indices = np.empty(size, np.int64)
        for draw in range(size):
            index = self.sample_with_replacement(len(cutoffs), size=1).item()
            indices[draw] = index if self.draw_uniform(1)[0] < cutoffs[index] else aliases[index]
        return indices


def _argsort_descending(values: list[float]) -> Ints:
    """Sort indices by heapsort, since R's draws depend on the order in which it leaves ties."""
    heap = list(range(len(values)))

    def sift_down(parent: int, end: int) -> None:
        while (child := 2 * parent + 1) < end:
            if child + 1 < end and values[heap[child + 1]] < values[heap[child]]:
                child += 1
            if values[heap[parent]] <= values[heap[child]]:
                break
            heap[parent], heap[child] = heap[child], heap[parent]
            parent = child

    for parent in reversed(range(len(heap) // 2)):
        sift_down(parent, len(heap))
    for end in reversed(range(1, len(heap))):
        heap[0], heap[end] = heap[end], heap[0]
        sift_down(0, end)
    return np.array(heap, np.int64)


def _build_alias_table(probabilities: Floats) -> tuple[Floats, Ints]:
    """Return each bin's cutoff and alias, filling each underfull bin from the last overfull."""
    cutoffs = probabilities * len(probabilities)
    aliases = np.arange(len(probabilities))
    underfull = np.flatnonzero(cutoffs < 1).tolist()
    overfull = np.flatnonzero(cutoffs >= 1).tolist()
    for index in underfull:
        if not overfull:
            break
        donor = overfull[-1]
        aliases[index] = donor
        cutoffs[donor] += cutoffs[index] - 1
        if cutoffs[donor] < 1:
            underfull.append(overfull.pop())  # a later iteration of this loop fills it
    return cutoffs, aliases


class _GlobalState:
    stream: RStream | None = None  # set by `set_seed`
    lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    # A forked child lacks the thread that may have held the lock.
    os.register_at_fork(after_in_child=lambda: setattr(_GlobalState, "lock", threading.RLock()))


def seed_global_stream(seed: object) -> None:
    _GlobalState.stream = None if seed is None else RStream(seed)


@contextmanager
def acquire_stream(seed: object) -> Iterator[RStream]:
    """Yield a private stream for `seed`; if None, the locked global stream, or a random one."""
    global_stream = _GlobalState.stream
    if seed is None and global_stream:
        with _GlobalState.lock:
            yield global_stream
    else:
        yield RStream(secrets.randbits(31) if seed is None else seed)
