# cython: infer_types=True, boundscheck=False, wraparound=False, auto_pickle=False
# cython: warn.unreachable=False
"""The commonest calls of a program, on a path that it knows: one row, and a small batch.

At that scale Python's own overhead is most of the time, so Cython compiles this file. Each function
gives None if the call needs the general route, which also has all the error messages.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any

import cython
import numpy as np

from autograd_core.arrays.runs import address_of
from autograd_core.compiler.runtime.kernel import Given
from autograd_core.modes import OPEN, current
from autograd_core.random import stream

if cython.compiled:
    from cython.cimports.autograd_core.arrays.runs import Runs, floats_of
    from cython.cimports.autograd_core.compiler.capture.watch import Watch
    from cython.cimports.cpython.buffer import PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
    from cython.cimports.cpython.object import freefunc  # The type `void (*)(void *)`.
    from cython.cimports.libc.string import memcpy
else:
    from autograd_core.arrays.runs import Runs, floats_of
    from autograd_core.compiler.capture.watch import Watch

_ARRAY = cython.declare(object, np.ndarray)  # C variables, which need no look-up.
_FLOAT = cython.declare(object, np.dtype(np.float64))
_OPEN = cython.declare(list, OPEN)
_INFINITY = cython.declare(cython.double, math.inf)
# So few multiply-adds are over sooner than the GIL could change hands.
_BRIEF = cython.declare(cython.double, 20_000)


@cython.cclass
class Start:
    """What the shortcuts read of `Paths`, in C fields."""

    root = cython.declare(object, visibility="public")
    watch = cython.declare(Watch, visibility="public")
    blind = cython.declare(cython.Py_ssize_t, visibility="public")  # Lone rows yet to turn away.
    shape: Any  # That of an `x`, if it is a number or an array.

    def __init__(self, shape: Any) -> None:
        self.shape, self.blind = shape, 0


@cython.cclass
class Known:
    """The same of a `Path`: where its guards lead, and its kernels by task."""

    forks = cython.declare(dict, visibility="readonly")
    direct = cython.declare(dict, visibility="readonly")  # For one row...
    wide = cython.declare(dict, visibility="readonly")  # ...and for many.

    def __init__(self) -> None:
        self.forks, self.direct, self.wide = {}, {}, {}


def one_row(
    paths: Start | None,
    task: object,
    x: Any,
    args: tuple[Any, ...],
    paired: cython.bint,
    flat: cython.bint = False,
) -> Any:
    """A task's results for `x`. If `paired`, they are the first and the rest, shaped like `x`.

    An `x` that is `flat` has been checked, and is the kernel's row.
    """
    answer: Any
    if paths is None:
        return None
    if paths.blind > 0:
        paths.blind -= 1
        return None
    path: Known | None = _root(paths)
    while path is not None:
        direct: Direct | None = path.direct.get(task)
        memory: _Memory | None = None if direct is None or direct.passes else direct.borrow(args)
        if direct is None or memory is None:
            return None
        passed: cython.Py_ssize_t = -1
        if memory.take_row(x, x.shape if flat else paths.shape):
            direct.run(memory, 1)
            passed = int(memory.passed[0])
        if passed != direct.guards or not (direct.exact or memory.is_finite()):
            answer = None
        elif paired:
            answer = memory.numbers[0], (memory.copy_rest() if paths.shape else memory.numbers[1])
        else:
            answer = memory.copy_results()
        direct.idle.append(memory)
        if direct.draws and answer is not None:
            direct.count_draws(1)
        if passed == direct.guards:
            return answer
        path = path.forks.get(passed)
    return None


def many_rows(
    paths: Start | None, task: object, rows: Any, args: tuple[Any, ...], wide: cython.bint
) -> Any:
    """A task's results for a checked table of rows, if one thread is enough."""
    direct: Direct | None = _for_rows(paths, task, rows, wide)
    if direct is None or not (wide or direct.passes):
        return None
    if direct.is_shared(len(rows) * max(direct.passes, 1)):
        return None
    memory: _Memory | None = direct.borrow(args)
    if memory is None:
        return None
    rows = direct.kernel.seeded(rows) if direct.passes else rows
    results, passed = np.empty((len(rows), direct.columns)), np.empty(len(rows))
    frame = memory.take_rows(rows)
    frame.results, frame.passed = address_of(results), address_of(passed)
    direct.run(memory, len(rows))
    direct.idle.append(memory)
    counts: cython.p_double = floats_of(passed)
    for i in range(len(rows)):
        if counts[i] != direct.guards:
            return None
    if not (direct.exact or _are_finite(results.ravel(), 0, results.size)):
        return None
    direct.count_draws(len(rows))
    return direct.kernel.joined(results) if direct.passes else results


def backward(paths: Start | None, task: object, rows: Any, args: tuple[Any, ...]) -> Any:
    """`Program.backward`, for a checked table of rows."""
    count: cython.Py_ssize_t = len(rows)
    direct: Direct | None = _for_rows(paths, task, rows, count > 1)
    memory: _Memory | None = None if direct is None else direct.borrow(args)
    if direct is None or memory is None:
        return None
    if direct.is_shared(count):
        given = Given(direct.weights, memory.tables, direct.positions(count))
        sums = direct.kernel.add_up(rows, np.arange(count), given)
    else:
        memory.take_rows(rows)
        direct.run(memory, count)
        sums = memory.sums
    numbers: cython.p_double = floats_of(sums)
    size: cython.Py_ssize_t = direct.trainable
    mean = None
    if not numbers[size + 1] and (direct.exact or _are_finite(sums, 0, size)):
        direct.weights.add_grad(sums, direct.places, 1.0 / count)
        direct.count_draws(count)
        mean = numbers[size] / count
    direct.idle.append(memory)
    return mean


@cython.cfunc
def _for_rows(paths: Start | None, task: object, rows: Any, wide: cython.bint) -> Direct | None:
    """The first path's kernel, unless other paths have shown that rows may well leave it."""
    path: Known | None = _root(paths)
    if path is None or path.forks or not len(rows):
        return None
    direct: Direct | None = (path.wide if wide else path.direct).get(task)
    assert direct is None or rows.shape[1] + (direct.passes > 0) == direct.inputs
    return direct


@cython.cfunc
def _root(paths: Start | None) -> Known | None:
    if paths is None or paths.watch.rebound():
        return None
    if _OPEN and not (current().detector is None and current().recorder is None):
        return None
    root: Known | None = paths.root
    return root


@cython.final
@cython.cclass
class Direct:
    """A kernel, with all that a call needs at hand."""

    kernel: Any
    weights: Runs
    places: Any
    feed: Any
    tables: Any  # Those for a call without further arguments.
    guards: cython.Py_ssize_t
    inputs: cython.Py_ssize_t
    columns: cython.Py_ssize_t
    passes: cython.Py_ssize_t
    trainable: cython.Py_ssize_t
    draws: cython.Py_ssize_t  # How many numbers a row takes from `ac.random`.
    work: float
    thread_work: float
    exact: cython.bint
    start: cython.size_t  # The function's address, if a call is sure to end.
    idle: list[_Memory]

    def __init__(self, kernel: Any, weights: Runs, feed: Any, guards: int, draws: int) -> None:
        self.kernel, self.weights, self.places = kernel, weights, kernel.model.places
        self.feed, self.tables, self.guards = feed, feed.read(()), guards
        self.work, self.exact, self.idle = kernel.work, kernel.exact, []
        self.inputs, self.columns, self.passes = kernel.inputs, kernel.columns, kernel.passes
        self.trainable, self.draws = kernel.model.trainable, draws
        self.thread_work = kernel.thread_work
        self.start = kernel.start if kernel.bounded else 0

    @cython.cfunc
    def borrow(self, args: tuple[Any, ...]) -> _Memory | None:
        """Memory that is set up for these arguments, if they fit. Append it to `idle` when done."""
        tables = self.feed.read(args) if args or self.tables is None else self.tables
        if tables is None:
            return None
        memory: _Memory
        try:
            memory = self.idle.pop()
        except IndexError:
            memory = _Memory(self.kernel.borrow(), self.kernel.slopes)
        if memory.tables is not tables:
            memory.tables, memory.space.frame.tables = tables, tables.address
        return memory

    @cython.cfunc
    def is_shared(self, count: cython.Py_ssize_t) -> cython.bint:
        """Whether so many rows may be worth a second thread."""
        return bool(count * self.work >= 2 * self.thread_work)

    @cython.cfunc
    def positions(self, count: cython.Py_ssize_t) -> Any:
        """Where each row starts to draw, if they do."""
        return stream().position + self.draws * np.arange(float(count)) if self.draws else None

    @cython.cfunc
    def count_draws(self, count: cython.Py_ssize_t) -> cython.void:
        if self.draws:
            stream().position += self.draws * count

    @cython.cfunc
    def run(self, memory: _Memory, count: cython.Py_ssize_t) -> cython.void:
        if self.draws:
            memory.positions = self.positions(count)
            memory.space.frame.positions = address_of(memory.positions)
        if self.weights.size:
            memory.seen = self.weights.place(memory.weights, self.places, memory.seen)
        if cython.compiled and self.start and count * self.work < _BRIEF:
            function = cython.cast(freefunc, cython.cast(cython.p_void, self.start))
            function(cython.cast(cython.p_void, memory.frame))
        else:
            self.kernel.function(memory.frame)


@cython.final
@cython.cclass
class _Memory:
    """A workspace's parts, in C fields."""

    space: Any
    weights: Any
    seen: Any  # Which numbers `weights` holds, as `Runs.place` counts.
    tables: Any
    order: Any
    positions: Any
    sums: Any
    copy_results: Any
    copy_rest: Any
    size: cython.Py_ssize_t
    row: cython.p_double
    numbers: cython.p_double
    passed: cython.p_double
    first_slope: cython.Py_ssize_t
    slopes_end: cython.Py_ssize_t
    frame: cython.size_t

    def __init__(self, space: Any, slopes: slice) -> None:
        self.space, self.weights, self.order = space, space.weights, space.order
        self.seen, self.tables, self.size = None, None, len(space.row)
        self.sums = space.sums
        self.copy_results, self.copy_rest = space.results.copy, space.results[1:].copy
        self.row, self.numbers = floats_of(space.row), floats_of(space.results)
        self.passed, self.frame = floats_of(space.passed), ctypes.addressof(space.frame)
        self.first_slope, self.slopes_end, _ = slopes.indices(len(space.results))

    @cython.cfunc
    def take_row(self, x: Any, shape: Any) -> cython.bint:
        """Copy in a number, or a flat list or array of them, if it has this shape."""
        if type(x) is _ARRAY:
            if x.dtype is not _FLOAT or shape is None or len(shape) > 1:
                return False
            if cython.compiled:  # NumPy's own checks and assignment take five times as long.
                view = cython.declare(cython.Py_buffer)
                PyObject_GetBuffer(x, cython.address(view), PyBUF_STRIDES)
                fits: cython.bint = view.ndim == len(shape) and view.len == 8 * self.size
                step: cython.Py_ssize_t = view.strides[0] if view.ndim else 0
                for i in range(self.size if fits else 0):
                    memcpy(self.row + i, cython.cast(cython.p_char, view.buf) + i * step, 8)
                PyBuffer_Release(cython.address(view))
                return fits
            if x.shape != shape:
                return False
        elif type(x) is list or type(x) is tuple:
            if (len(x),) != shape:
                return False
            for item in x:
                if not isinstance(item, (float, int)):
                    return False
        elif shape != () or not isinstance(x, (float, int)):
            return False
        self.space.row[...] = x
        return True

    @cython.cfunc
    def take_rows(self, rows: Any) -> Any:
        """Point the frame at the rows, and return it."""
        frame, count = self.space.frame, len(rows)
        if count > len(self.order):
            self.order = np.arange(count, dtype=np.int64)
            frame.order = address_of(self.order)
        frame.rows, frame.count = address_of(rows), count
        return frame

    @cython.cfunc
    def is_finite(self) -> cython.bint:
        return _are_finite(self.space.results, self.first_slope, self.slopes_end)


@cython.cfunc
def _are_finite(array: Any, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.bint:
    if cython.compiled:
        numbers: cython.p_double = floats_of(array)
        poison: cython.double = 0.0
        for i in range(start, stop):  # In this form the C compiler uses vectors.
            poison = poison if abs(numbers[i]) < _INFINITY else 1.0
        return not poison
    return bool(np.isfinite(array[start:stop]).all())
