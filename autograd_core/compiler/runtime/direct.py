# cython: infer_types=True, boundscheck=False, wraparound=False, auto_pickle=False
# cython: warn.unreachable=False
"""`Direct`: a kernel and its memory in C fields, so that a short cut can call it at no cost."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import cython
import numpy as np

from autograd_core.compiler import threads
from autograd_core.compiler.llvm.ir import place
from autograd_core.compiler.llvm.rows import Frame
from autograd_core.random import stream

if cython.compiled:
    from cython.cimports import numpy as cnp
    from cython.cimports.libc.string import memcpy
else:  # The compiled build gets these from direct.pxd.
    from autograd_core.support.native import (
        address_of,
        are_finite,
        call,
        floats_of,
        integers_of,
        is_row,
        new_array,
    )

    if TYPE_CHECKING:
        from autograd_core.compiler.runtime.placement import Placement

_ARRAY = cython.declare(object, np.ndarray)  # C variables, which need no look-up.
_ROWS = cython.declare(cython.Py_ssize_t, place(Frame, "rows"))
_COUNT = cython.declare(cython.Py_ssize_t, place(Frame, "count"))
_RESULTS = cython.declare(cython.Py_ssize_t, place(Frame, "results"))
_PASSED = cython.declare(cython.Py_ssize_t, place(Frame, "passed"))
# So few multiply-adds are over sooner than the GIL could change hands.
_BRIEF = cython.declare(cython.double, 20_000)


class Direct:
    """A kernel, with all that a call needs at hand. A row takes `draws` from `ac.random`."""

    def __init__(self, kernel: Any, weights: Placement, feed: Any, guards: int, draws: int) -> None:
        self.kernel, self.weights, self.guards, self.draws = kernel, weights, guards, draws
        self.feed, self.tables = feed, feed.read(())  # Those for a call without further arguments.
        self.inputs, self.columns, self.passes = kernel.inputs, kernel.columns, kernel.passes
        self.trainable: int = kernel.model.trainable
        self.work, self.thread_work = kernel.work, kernel.thread_work
        self.exact, self.bounded = kernel.exact, kernel.bounded
        self.idle: list[Memory] = []
        self.spare: Memory | None = None  # One more, as a list that is emptied gives up its room.

    def borrow(self, args: tuple[Any, ...]) -> Memory | None:
        """Memory that is set up for these arguments, if they fit. `put_back` when done."""
        tables = self.feed.read(args) if args or self.tables is None else self.tables
        if tables is None:
            return None
        memory: Memory | None = None
        if cython.compiled:  # No other thread can cut in.
            memory, self.spare = self.spare, None
        if memory is None:
            try:
                memory = self.idle.pop()
            except IndexError:
                memory = Memory(self.kernel, self.weights)
        if memory.tables is not tables:
            memory.tables, memory.space.frame.tables = tables, tables.address
        return memory

    def put_back(self, memory: Memory) -> cython.void:
        if cython.compiled and self.spare is None:
            self.spare = memory
        else:
            self.idle.append(memory)

    def is_shared(self, count: cython.Py_ssize_t) -> cython.bint:
        """Whether so many rows may be worth a second thread."""
        return bool(count * self.work >= 2 * self.thread_work)

    def count_draws(self, count: cython.Py_ssize_t) -> cython.void:
        if self.draws:
            stream().position += self.draws * count

    def set_up(
        self, memory: Memory, first: cython.Py_ssize_t, count: cython.Py_ssize_t
    ) -> cython.void:
        """Do what needs the GIL, before `_work` on the rows from `first` on."""
        if self.draws:
            memory.positions = stream().position + self.draws * np.arange(first, first + count, 1.0)
            memory.space.frame.positions = address_of(memory.positions)
        if self.weights.size:
            self.weights.place_loose(memory.weights)
            memory.due = self.weights.edits()

    def run(self, memory: Memory, count: cython.Py_ssize_t) -> cython.void:
        """Run the rows that the memory has taken."""
        if self.draws or self.weights.size:
            self.set_up(memory, 0, count)
        if not cython.compiled:  # No weight is packed.
            self.kernel.function(memory.frame)
        elif self.bounded and count * self.work < _BRIEF:
            _work(memory)
        else:
            with cython.nogil:
                _work(memory)

    def add_up(self, rows: Any, args: tuple[Any, ...]) -> list[Memory] | None:
        """Borrowed memories, each with the sums of a share of the rows, if one call can do that."""
        count: cython.Py_ssize_t = len(rows)
        each: cython.Py_ssize_t = count
        if self.is_shared(count):
            shares, each = self.kernel.split(count)
            if shares * each < count:
                return None
        memories: list[Memory] = []
        first: cython.Py_ssize_t = 0
        while first < count:
            memory: Memory | None = self.borrow(args)
            if memory is None:
                return None
            memories.append(memory)
            if each >= count:
                memory.take_rows(rows)
                self.run(memory, count)
            else:
                memory.take_rows(rows[first : first + each])
                self.set_up(memory, first, min(each, count - first))
            first += each
        if each < count and cython.compiled:
            threads.run_all(_WORK, [id(memory) for memory in memories])
        elif each < count:
            threads.run_all(self.kernel.function, [memory.frame for memory in memories])
        if not cython.compiled:
            for memory in memories:
                memory.sure = are_finite(memory.totals, 0, memory.checked)
        return memories

    def add_grad(self, memories: list[Memory], scale: float) -> cython.void:
        """Add the shares' gradient, times `scale`, to the weights'. It spoils their sums."""
        first: Memory = memories[0]
        last: Memory = memories[len(memories) - 1]
        for i in range(1, len(memories) - 1):
            with np.errstate(all="ignore"):
                first.space.sums += cython.cast(Memory, memories[i]).space.sums
        self.weights.add_grad(first.space.sums, None if last is first else last.space.sums, scale)


def _work(memory: Memory) -> cython.void:
    """What one thread does of a call. Its own copy of the weights stays in its own cache."""
    if memory.seen != memory.due:
        memory.placement.place_packed(memory.weights)
        memory.seen = memory.due
    call(memory.start, memory.frame)
    memory.sure = are_finite(memory.totals, 0, memory.checked)


if cython.compiled:
    _WORK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(cython.cast(cython.size_t, _work))


class Memory:
    """A workspace's parts."""

    def __init__(self, kernel: Any, placement: Placement) -> None:
        self.space = space = kernel.borrow()
        self.placement, self.weights = placement, floats_of(space.weights)
        self.seen, self.due = -1, 0  # The placement's `edits`: those in `weights`, and the latest.
        self.tables: Any = None
        self.positions: Any = None
        self.order, self.size, self.columns = space.order, len(space.row), len(space.results)
        self.row, self.numbers = floats_of(space.row), floats_of(space.results)
        self.slope, self.end, _ = kernel.slopes.indices(len(space.results))
        self.passed, self.totals = floats_of(space.passed), floats_of(space.sums)
        self.checked = kernel.model.trainable if kernel.adds_up and not kernel.exact else 0
        self.sure = False  # Whether the first `checked` totals are finite, and so right.
        self.start, self.frame = kernel.start, ctypes.addressof(space.frame)
        self.words = integers_of(np.frombuffer(space.frame, np.int64))

    def take_row(self, x: Any, axes: cython.Py_ssize_t) -> cython.bint:
        """Copy in a number, or a flat list or array of them, if it has so many axes."""
        if type(x) is _ARRAY:
            if not is_row(x, axes, self.size):
                return False
            if cython.compiled:  # NumPy's own assignment takes ten times as long.
                step: cython.Py_ssize_t = cnp.PyArray_STRIDE(x, 0) if axes else 0
                start: cython.p_char = cnp.PyArray_BYTES(x)
                for i in range(self.size):
                    memcpy(self.row + i, start + i * step, 8)
                return True
        elif type(x) is list or type(x) is tuple:
            if not axes or len(x) != self.size:
                return False
            for item in x:
                if not isinstance(item, (float, int)):
                    return False
        elif axes or not isinstance(x, (float, int)):
            return False
        self.space.row[...] = x
        return True

    def copy_from(self, first: cython.Py_ssize_t) -> Any:
        """A new array of the results from this one on."""
        if cython.compiled:
            array = new_array(self.columns - first, False)
            memcpy(cnp.PyArray_DATA(array), self.numbers + first, 8 * (self.columns - first))
            return array
        return self.space.results[first:].copy()

    def take_rows(self, rows: Any) -> cython.void:
        """Point the frame at the rows."""
        count = len(rows)
        if count > len(self.order):
            self.order = np.arange(count, dtype=np.int64)
            self.space.frame.order = address_of(self.order)
        self.words[_ROWS], self.words[_COUNT] = address_of(rows), count

    def answer_in(self, results: Any, passed: Any) -> cython.void:
        """Point the frame at a table for the results, and an array for the guards passed."""
        self.words[_RESULTS], self.words[_PASSED] = address_of(results), address_of(passed)
