# cython: infer_types=True, boundscheck=False, wraparound=False, auto_pickle=False
# cython: warn.unreachable=False
"""The commonest calls of a program, on a path that it knows: one row, and a batch's gradient.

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
from autograd_core.compiler.costs import THREAD_WORK
from autograd_core.compiler.runtime.kernel import Given
from autograd_core.modes import OPEN, current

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
_BRIEF = 20_000  # So few multiply-adds are over sooner than the GIL could change hands.


@cython.cclass
class Start:
    """What the shortcuts read of `Paths`, in C fields."""

    root = cython.declare(object, visibility="public")
    watch = cython.declare(Watch, visibility="public")
    shape: Any  # That of an `x`, if it is a number or an array.

    def __init__(self, shape: Any) -> None:
        self.shape = shape


@cython.cclass
class Known:
    """The same of a `Path`: where its guards lead, and its kernels for one row and for a mean."""

    forks = cython.declare(dict, visibility="readonly")
    direct = cython.declare(dict, visibility="readonly")  # By task.
    mean = cython.declare(object, visibility="public")

    def __init__(self) -> None:
        self.forks, self.direct, self.mean = {}, {}, None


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
    path: Known | None = _root(paths)
    while path is not None and paths is not None:
        direct: Direct | None = path.direct.get(task)
        memory: _Memory | None = None if direct is None else direct.borrow(args)
        if direct is None or memory is None:
            return None
        passed: cython.Py_ssize_t = -1
        if memory.take_row(x, x.shape if flat else paths.shape):
            direct.run(memory)
            passed = cython.cast(cython.Py_ssize_t, memory.passed[0])
        if passed != direct.guards or not (direct.exact or memory.is_finite()):
            answer = None
        elif paired:
            answer = memory.numbers[0], (memory.copy_rest() if paths.shape else memory.numbers[1])
        else:
            answer = memory.copy_results()
        direct.idle.append(memory)
        if passed == direct.guards:
            return answer
        path = path.forks.get(passed)
    return None


def backward(paths: Start | None, rows: Any, args: tuple[Any, ...]) -> Any:
    """`Program.backward`, if the rows are clean, stay on the first path, and come out finite."""
    if paths is None or type(rows) is not _ARRAY or rows.dtype is not _FLOAT:
        return None
    shape: tuple[int, ...] = rows.shape
    fits = shape and shape[1:] == paths.shape and rows.flags.carray
    count: cython.Py_ssize_t = shape[0] if fits else 0
    path: Known | None = _root(paths)
    direct: Direct | None = None if path is None or count < 2 or path.forks else path.mean
    memory: _Memory | None = None if direct is None else direct.borrow(args)
    if direct is None or memory is None:
        return None
    if count * direct.work < 2 * THREAD_WORK:
        memory.take_rows(rows, count)
        direct.run(memory)
        sums = memory.sums
    else:
        given = Given(direct.weights, memory.tables)
        sums = direct.kernel.add_up(rows.reshape(count, -1), np.arange(count), given)
    numbers: cython.p_double = floats_of(sums)
    size: cython.Py_ssize_t = direct.trainable
    mean = None
    if not numbers[size + 1] and (direct.exact or _are_finite(sums, 0, size)):
        direct.weights.add_grad(sums, direct.places, 1.0 / count)
        mean = numbers[size] / count
    direct.idle.append(memory)
    return mean


@cython.cfunc
def _root(paths: Start | None) -> Known | None:
    if paths is None or (_OPEN and current().detector is not None) or paths.watch.rebound():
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
    trainable: cython.Py_ssize_t
    work: cython.double
    exact: cython.bint
    start: cython.size_t  # The function's address, if it is to be called with the GIL held.
    idle: list[_Memory]

    def __init__(self, kernel: Any, weights: Runs, feed: Any, guards: int) -> None:
        self.kernel, self.weights, self.places = kernel, weights, kernel.model.places
        self.feed, self.tables, self.guards = feed, feed.read(()), guards
        self.work, self.exact, self.idle = kernel.work, kernel.exact, []
        self.trainable = kernel.model.trainable
        brief = kernel.work < _BRIEF and kernel.bounded and not kernel.adds_up
        self.start = kernel.start if brief else 0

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
    def run(self, memory: _Memory) -> cython.void:
        if self.weights.size:
            memory.seen = self.weights.place(memory.weights, self.places, memory.seen)
        if cython.compiled and self.start:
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
            if (len(x),) != shape or [item for item in x if not isinstance(item, (float, int))]:
                return False
        elif shape != () or not isinstance(x, (float, int)):
            return False
        self.space.row[...] = x
        return True

    @cython.cfunc
    def take_rows(self, rows: Any, count: cython.Py_ssize_t) -> cython.void:
        frame = self.space.frame
        if count > len(self.order):
            self.order = np.arange(count, dtype=np.int64)
            frame.order = address_of(self.order)
        frame.rows, frame.count = address_of(rows), count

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
