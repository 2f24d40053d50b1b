# cython: boundscheck=False, wraparound=False, auto_pickle=False, warn.unreachable=False
"""`Runs`: move numbers between arrays and a list of `Value`s, visiting as few of those as can be.

A visit is a trip to memory. Where the list follows the order of a block, it needs only the block.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from numpy.typing import NDArray

from autograd_core.value import now

if cython.compiled:
    from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
    from cython.cimports.libc.string import memcmp, memset
else:  # The compiled build gets these from runs.pxd.
    from autograd_core.support.native import floats_of, integers_of, new_array
    from autograd_core.value import Value, data_of, note_access

    if TYPE_CHECKING:
        from autograd_core.support.blocks import Block, Seat

SHORTEST = 8  # Fewer packed values than this are quicker to visit.
_NONE = cython.declare(list, [])  # The `loose` values of every packed run.
_STRIDE = cython.declare(cython.Py_ssize_t, 64)  # How many addresses are compared at a time.


class Runs:
    """Some values. The arrays are trusted: C-ordered, long enough, and of float64."""

    def __init__(self, values: Iterable[Value]) -> None:
        run: Run
        self.size, self.runs = 0, cut(listed(values))
        self._spans: Any = None
        for run in self.runs:
            run.start = self.size
            self.size += run.size
            for item in run.loose:
                if not isinstance(item, Value):
                    raise TypeError(f"expected Values, got {item!r:.60}")

    def read(self, grad: cython.bint = False) -> NDArray[np.float64]:
        """Each value's data, or its gradient."""
        run: Run
        note_access("reads .grad" if grad else "reads .data")
        array = np.empty(self.size)
        out: cython.p_double = floats_of(array)
        for run in self.runs:
            run.read(out, grad)
        return array

    def write_data(self, numbers: Any) -> cython.void:
        """Set each value's data."""
        run: Run
        note_access("writes .data")
        new: cython.p_double = floats_of(numbers)
        when: cython.longlong = now()
        for run in self.runs:
            run.write_data(new, when)

    def write_grad(self, numbers: Any) -> cython.void:
        """Set each value's gradient. An array of one number serves for all."""
        run: Run
        new: cython.p_double = floats_of(numbers)
        for run in self.runs:
            run.write_grad(new, len(numbers) > 1)

    def spans(self) -> Any:
        """For native code that changes data in place, five words for each run.

        They are its start, its size, and the addresses of its data, grad and `_written`. There are
        none if a run is loose, or goes back in its block and so could list a value twice.
        """
        note_access("writes .data")
        if self._spans is not None:
            return self._spans
        packed: PackedRun
        reached: dict[Block, int] = {}
        for run in self.runs:
            if not isinstance(run, PackedRun):
                return None
            packed = run
            if packed.offset < reached.get(packed.block, 0):
                return None
            reached[packed.block] = packed.offset + packed.size
        table = new_array(5 * len(self.runs), True)
        if cython.compiled:
            words: cython.p_Py_ssize_t = integers_of(table)
            for packed in self.runs:
                words[0], words[1] = packed.start, packed.size
                words[2] = cython.cast(cython.size_t, packed.block.data + packed.offset)
                words[3] = cython.cast(cython.size_t, packed.block.grad + packed.offset)
                words[4] = cython.cast(cython.size_t, packed.block.written + packed.offset)
                words += 5
        self._spans = table
        return table

    def count_edit(self) -> None:
        """Note that native code has changed the data in the `spans`."""
        for run in self.runs:
            cython.cast(PackedRun, run).block.edits += 1


class Run:
    """Values that have to be visited: the `loose` ones, which stand in their list from `start`."""

    if not cython.compiled:
        start: int
        size: int
        loose: list[Any]

    def read(self, out: cython.p_double, grad: cython.bint) -> cython.void:
        i: cython.Py_ssize_t
        node: Value
        for i, node in enumerate(self.loose, self.start):
            if not grad:
                out[i] = data_of(node)
            elif node._seat is None:
                out[i] = node._grad
            else:
                out[i] = node._seat.block.grad[node._seat.index]

    def write_data(self, new: cython.p_double, when: cython.longlong) -> cython.void:
        i: cython.Py_ssize_t
        node: Value
        for i, node in enumerate(self.loose, self.start):
            if node._seat is None:
                if new[i] != node._data:
                    node._written = when
                node._data = new[i]
            else:
                node._seat.write(new[i], when)

    def write_grad(self, new: cython.p_double, step: cython.Py_ssize_t) -> cython.void:
        i: cython.Py_ssize_t
        node: Value
        for i, node in enumerate(self.loose, self.start):
            if node._seat is None:
                node._grad = new[i * step]
            else:
                node._seat.block.grad[node._seat.index] = new[i * step]


class PackedRun(Run):
    """The values of a `block` from its `offset` on. Only the compiled build has any."""

    if not cython.compiled:
        block: Block
        offset: int

    def read(self, out: cython.p_double, grad: cython.bint) -> cython.void:
        i: cython.Py_ssize_t
        held: cython.p_double = (self.block.grad if grad else self.block.data) + self.offset
        for i in range(self.size):
            out[self.start + i] = held[i]

    def write_data(self, new: cython.p_double, when: cython.longlong) -> cython.void:
        i: cython.Py_ssize_t
        data: cython.p_double = self.block.data + self.offset
        written: cython.p_longlong = self.block.written + self.offset
        new += self.start
        self.block.edits += 1
        for i in range(self.size):
            written[i] = when if new[i] != data[i] else written[i]
            data[i] = new[i]

    def write_grad(self, new: cython.p_double, step: cython.Py_ssize_t) -> cython.void:
        i: cython.Py_ssize_t
        grad: cython.p_double = self.block.grad + self.offset
        first: float = new[0]
        if cython.compiled and not (step or cython.cast(cython.p_longlong, new)[0]):
            memset(grad, 0, 8 * self.size)
            return
        for i in range(self.size):
            grad[i] = new[self.start + i] if step else first


def listed(items: Iterable[Any]) -> Any:
    """The items as a list or a tuple. A copy would visit each one."""
    return items if type(items) is list or type(items) is tuple else list(items)


def cut(items: Any) -> list[Run]:
    """`listed` items as runs, whose `start` is yet to be set."""
    runs: list[Run] = []
    done: cython.Py_ssize_t = 0
    if cython.compiled:
        i: cython.Py_ssize_t = 0
        shortest: cython.Py_ssize_t = SHORTEST
        while i < len(items):
            size: cython.Py_ssize_t = _packed_from(items, i)
            if size >= shortest:
                seat: Seat = cython.cast(Value, items[i])._seat
                run: PackedRun = PackedRun.__new__(PackedRun)
                run.block, run.offset, run.size, run.loose = seat.block, seat.index, size, _NONE
                _add_loose(runs, items, done, i)
                runs.append(run)
                done = i + size
            i += max(size, 1)
    _add_loose(runs, items, done, len(items))
    return runs


@cython.cfunc
def _add_loose(
    runs: list[Run], items: Any, start: cython.Py_ssize_t, stop: cython.Py_ssize_t
) -> cython.void:
    if start < stop:
        run: Run = Run.__new__(Run)
        run.loose = list(items[start:stop])
        run.size = len(run.loose)
        runs.append(run)


@cython.cfunc
def _packed_from(items: Any, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """How many of the items from `start` on lie side by side. Only the first is visited."""
    size: cython.Py_ssize_t = 0
    if cython.compiled and type(items[start]) is Value:
        seat: Seat = cython.cast(Value, items[start])._seat
        if seat is not None:
            these = cython.cast(cython.pp_void, PySequence_Fast_ITEMS(items)) + start
            those = seat.block.members + seat.index
            most: cython.Py_ssize_t = min(len(items) - start, seat.block.size - seat.index)
            width: cython.size_t = _STRIDE * cython.sizeof(cython.p_void)
            while size + _STRIDE <= most and not memcmp(these + size, those + size, width):
                size += _STRIDE
            while size < most and these[size] == those[size]:
                size += 1
    return size
