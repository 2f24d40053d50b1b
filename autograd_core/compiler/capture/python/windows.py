"""`data[i - 3 : i]` and `states[-2:]`: a slice whose length is known, though its place is not."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.compiler.capture.python.indexing import Indexer
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.control import Control
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.numbers import sample, value_of
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, is_static

_LONGEST = 256  # Of a list of the function's own, whose items are read one by one.
_DEEPEST = 8  # How far back an end is followed.


def window(indexer: Indexer, site: Hashable, container: Any, cut: slice) -> list[Any]:
    """In a list, the slice, if it is such a one. A row on which Python would clip it is eager."""
    ends = [x for x in (cut.start, cut.stop) if x is not None]
    if cut.step is not None or not all(map(_is_integer, ends)):
        return []
    own = type(container) is list and indexer.heap.owns(container)
    run = run_in(container) if own else None
    moves = not all(map(is_static, ends)) or (run is not None and type(run.length) is not int)
    if not (moves and (own or _is_table(indexer, container))):
        return []
    length, origins, found = indexer.length(container), frozenset([site]), []
    start, stop = (
        usual if end is None else end + length if type(end) is int and end < 0 else end
        for end, usual in ((cut.start, 0), (cut.stop, length))
    )
    unknowns = _difference(stop, start)
    size = unknowns.pop(None, 0)
    if any(unknowns.values()) or size < 1 or (own and size > _LONGEST):
        return []
    if not own and _overruns(indexer.control, start, stop, length):
        return []

    def capture() -> None:
        heap, inside = indexer.heap, (value_of(start) >= 0) & (value_of(stop) <= value_of(length))
        indexer.recorder.require(inside, origins)
        if own:
            found.append(heap.own([indexer.get(site, container, start + i) for i in range(size)]))
            return
        if heap.owns(container):
            heap.freeze(container, origins)  # The slice is to be a copy, and not a view.
        grid: Any = indexer.tabler.grid(container)
        offset = grid.offset + start * math.prod(grid.layout.row)
        found.append(replace(grid, offset=offset, length=size, origins=grid.origins | origins))

    indexer.control.attempt(site, capture)
    return found


def _is_integer(x: Any) -> bool:
    return numbers.kinds_of(x) == numbers.INT and numbers.boxed(x) is False


def _is_table(indexer: Indexer, thing: Any) -> bool:
    kind = thing.container if type(thing) in (Data, Grid) else type(thing)
    return kind in (list, tuple, np.ndarray) and indexer.tabler.grid(thing) is not None


def _overruns(control: Control, start: Any, stop: Any, length: Any) -> bool:
    """Whether Python is seen to clip the slice on the first trip or the last."""
    terms, last = _difference(stop, 0), sample(stop)
    for loop in control.loops:
        if loop.trip is not None and loop.count is not None:
            last += terms[loop.trip.serial] * (sample(loop.count) - 1)
    return control.recorder.body.active is None and (sample(start) < 0 or last > sample(length))


def _difference(a: Any, b: Any) -> Counter[int | None]:
    """`a - b`, as a factor for each unknown, by its serial, and for None, which stands for 1."""
    terms: Counter[int | None] = Counter()

    def add(x: Any, factor: int, depth: int) -> None:
        if type(x) is float:
            terms[None] += factor * int(x)
        elif depth and x.rule in (ops.add, ops.subtract):
            add(x.operands[0], factor, depth - 1)
            add(x.operands[1], factor if x.rule is ops.add else -factor, depth - 1)
        elif depth and x.rule is ops.multiply and float in map(type, x.operands):
            other, number = sorted(x.operands, key=lambda operand: type(operand) is float)
            add(other, factor * int(number), depth - 1)
        else:
            terms[x.serial] += factor

    add(value_of(a), 1, _DEEPEST)
    add(value_of(b), -1, _DEEPEST)
    return terms
