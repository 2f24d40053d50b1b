# cython: boundscheck=False, wraparound=False, auto_pickle=False, warn.unreachable=False
"""`Placement`: copy `Value`s to their places in a kernel's buffer, and their gradient back.

Packed values go by stretches, in which the places are evenly spaced. A neuron's weights are one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
import numpy as np

if cython.compiled:
    from cython.cimports.libc.string import memcpy
else:  # The compiled build gets these from placement.pxd.
    from autograd_core.arrays.runs import Run, Runs
    from autograd_core.support.native import floats_of, integers_of
    from autograd_core.value import Value, data_of, note_access

    if TYPE_CHECKING:
        from autograd_core.arrays.runs import PackedRun
        from autograd_core.support.blocks import Block


class Placement:
    """Values with a place each. The arrays are trusted to be long enough, as in `Runs`."""

    def __init__(self, values: list[Value], places: Any) -> None:
        runs: Runs = Runs(values)
        assert len(places) == runs.size
        self.size, self.places = runs.size, np.ascontiguousarray(places, np.intp)
        self.loose = [run for run in runs.runs if cython.cast(Run, run).loose]
        self.blocks: list[Block] = []
        if cython.compiled:
            packed = [run for run in runs.runs if isinstance(run, PackedRun)]
            self.blocks = list({cython.cast(PackedRun, run).block for run in packed})
            found = [x for run in packed for x in _stretches(run, integers_of(self.places))]
            self.table, self.count = np.array(found, np.intp), len(found)
            self.stretches = integers_of(self.table)

    def edits(self) -> cython.longlong:
        """A count that stays the same only for as long as the packed values do."""
        block: Block
        total: cython.longlong = 0
        for block in self.blocks:
            total += block.edits
        return total

    def place(self, buffer: Any) -> cython.void:
        """`buffer[places] = data`."""
        note_access("reads .data")
        self.place_loose(floats_of(buffer))
        if cython.compiled:
            self.place_packed(floats_of(buffer))

    def place_loose(self, buffer: cython.p_double) -> cython.void:
        """The part of that which visits `Value`s."""
        i: cython.Py_ssize_t
        run: Run
        node: Value
        for run in self.loose:
            places: cython.p_Py_ssize_t = integers_of(self.places)
            for i, node in enumerate(run.loose, run.start):
                buffer[places[i]] = data_of(node)

    def place_packed(self, buffer: cython.p_double) -> cython.void:
        """The other part. It needs no GIL, so each thread can fetch its own copy."""
        if cython.compiled:
            i: cython.Py_ssize_t
            stretch: cython.p_Py_ssize_t = self.stretches
            while stretch < self.stretches + 5 * self.count:
                count: cython.Py_ssize_t = stretch[0]
                out: cython.p_double = buffer + stretch[1]
                step: cython.Py_ssize_t = stretch[2]
                data: cython.p_double = cython.cast(cython.p_double, stretch[3])
                if step == 1:
                    memcpy(out, data, 8 * count)
                else:
                    for i in range(count):
                        out[i * step] = data[i]
                stretch += 5

    def add_grad(self, sums: Any, more: Any, scale: float) -> cython.void:
        """`grad += (sums + more)[places] * scale`, where `more` may be None."""
        i: cython.Py_ssize_t
        run: Run
        node: Value
        twice: cython.bint = more is not None
        first: cython.p_double = floats_of(sums)
        second: cython.p_double = floats_of(more) if twice else first
        places: cython.p_Py_ssize_t = integers_of(self.places)
        for run in self.loose:
            for i, node in enumerate(run.loose, run.start):
                total: float = first[places[i]] + second[places[i]] if twice else first[places[i]]
                if node._seat is None:
                    node._grad += total * scale
                else:
                    node._seat.block.grad[node._seat.index] += total * scale
        if cython.compiled:
            for i in range(self.count):
                _add_stretch(self.stretches + 5 * i, first, second, twice, scale)


@cython.cfunc
def _stretches(run: PackedRun, places: cython.p_Py_ssize_t) -> list[tuple[int, ...]]:
    """For each stretch: its length, first place and step, and where its data and grad are."""
    found: list[tuple[int, ...]] = []
    places += run.start
    start: cython.Py_ssize_t = 0
    while start < run.size:
        stop: cython.Py_ssize_t = start + 1
        step: cython.Py_ssize_t = places[stop] - places[start] if stop < run.size else 1
        while stop < run.size and places[stop] - places[stop - 1] == step:
            stop += 1
        data = cython.cast(cython.size_t, run.block.data + run.offset + start)
        grad = cython.cast(cython.size_t, run.block.grad + run.offset + start)
        found.append((stop - start, places[start], step, data, grad))
        start = stop
    return found


@cython.cfunc
@cython.exceptval(check=False)
def _add_stretch(
    stretch: cython.p_Py_ssize_t,
    first: cython.p_double,
    second: cython.p_double,
    twice: cython.bint,
    scale: float,
) -> cython.void:
    i: cython.Py_ssize_t
    step: cython.Py_ssize_t = stretch[2]
    grad: cython.p_double = cython.cast(cython.p_double, stretch[4])
    first, second = first + stretch[1], second + stretch[1]
    for i in range(stretch[0]):  # C makes a loop of each case, with vectors if the step is 1.
        grad[i] += (first[i * step] + second[i * step] if twice else first[i * step]) * scale
