"""Find the repeats in a sequence of steps, so that they can be rolled into loops.

The neurons of a layer and the elements of a NumPy expression are recorded one by one. Rolled up
they compile in a fraction of the time, and run from the instruction cache.
"""

import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SHORTEST_TANGLE = 512
"""From so many ops, code that does not repeat is worth treating apart."""

_REPEATING_BITS = 0.7  # For each op, once compressed. A random choice of two takes about 1.5.
_FEWEST_TRIPS = 4
_LEAST_SAVING = 20  # Items that a loop must spare us.
_LONG_BODY = 400
_LONGEST_BODY = 4096
_WINDOWS = (1, 4, 16, 64, 256, 1024)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Run(NamedTuple):
    """`trips` repeats of the `period` items at `start`. A run of one trip is straight-line."""

    start: int
    period: int
    trips: int


def repeats(kinds: Sequence[Hashable]) -> bool:
    """A quick guess at whether most of a long sequence could be rolled."""
    codes = {kind: code % 256 for code, kind in enumerate(dict.fromkeys(kinds))}
    text, half = bytes(map(codes.__getitem__, kinds)), len(kinds) // 2
    # Only what the second half adds counts, as the first trip of a loop is all news.
    added = len(zlib.compress(text)) - len(zlib.compress(text[:half]))
    return 8 * added < _REPEATING_BITS * (len(text) - half)


def runs(codes: Sequence[int], seam: Callable[[Run], int]) -> Iterator[Run]:
    """Cover the sequence with runs. Greedy: at each place, the loop that saves the most.

    A repeat can be entered anywhere, so `seam` says how far into a run its trips should start.
    """
    array = np.array(codes, np.uint64)
    text = array.astype(np.uint32).tobytes()
    periods = _likely_periods(array)
    done = 0
    nested: dict[int, bool] = {}

    def saving(run: Run) -> int:
        # Loops do not nest. Where a long body is itself a few loops, those are the ones to roll.
        if run.period > _LONG_BODY and run.period not in nested:
            inner = runs(codes[run.start : run.start + run.period], lambda _: 0)
            nested[run.period] = run.trips * sum(part.period for part in inner) < run.period
        return 0 if nested.get(run.period) else run.period * (run.trips - 1)

    for start in np.flatnonzero(periods.any(axis=1)).tolist():
        if start < done:
            continue
        loops = [_extend(text, start, p) for p in sorted(set(periods[start].tolist()) - {0})]
        best = max(loops, key=saving)
        if best.trips >= _FEWEST_TRIPS and saving(best) >= _LEAST_SAVING:
            start += seam(best)
            best = _extend(text, start, best.period)
            if start > done:
                yield Run(done, start - done, 1)
            yield best
            done = start + best.period * best.trips
    if done < len(codes):
        yield Run(done, len(codes) - done, 1)


def _likely_periods(codes: NDArray[np.uint64]) -> NDArray[np.intp]:
    """For each place and window size, the distance at which that window keeps recurring, or 0."""
    periods = np.zeros((len(codes), len(_WINDOWS)), np.intp)
    hashes, width = codes + np.uint64(1), 1
    for column, window in enumerate(_WINDOWS):
        if len(codes) < max(2 * window, _LEAST_SAVING):
            break
        while width < window:
            mixed = hashes[:-width] * _MIX
            hashes, width = (mixed ^ (mixed >> np.uint64(29))) + hashes[width:], 2 * width
        order = np.argsort(hashes, kind="stable")
        recurs = hashes[order[1:]] == hashes[order[:-1]]
        places, gaps = order[:-1][recurs], np.diff(order)[recurs]
        later = np.minimum(places + 2 * gaps, len(hashes) - 1)
        likely = (hashes[later] == hashes[places]) & (gaps <= _LONGEST_BODY)
        periods[places[likely], column] = gaps[likely]
    return periods


def _extend(text: bytes, start: int, period: int) -> Run:
    first, size = 4 * start, 4 * period
    body, trips = text[first : first + size], 1
    while text.startswith(body, first + trips * size):
        trips += 1
    return Run(start, period, trips)
