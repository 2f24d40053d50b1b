# cython: infer_types=True, boundscheck=False, wraparound=False, auto_pickle=False
# cython: warn.unreachable=False
"""The commonest calls of a program, on a path that it knows: one row, and a small batch.

At that scale Python's own overhead is most of the time, so Cython compiles this file. Each function
gives None if the call needs the general route, which also has all the error messages.
"""

from __future__ import annotations

import ctypes
from typing import Any

import cython
import numpy as np

from autograd_core.compiler.llvm.ir import place
from autograd_core.compiler.llvm.rows import Frame
from autograd_core.compiler.passes import derive
from autograd_core.compiler.runtime.kernel import Given
from autograd_core.modes import OPEN, current
from autograd_core.random import stream

if cython.compiled:
    from cython.cimports import numpy as cnp
    from cython.cimports.autograd_core.arrays.runs import Runs
    from cython.cimports.autograd_core.compiler.capture.watch import Watch
    from cython.cimports.autograd_core.support.native import (
        address_of,
        are_finite,
        call,
        floats_of,
        integers_of,
        is_row,
        is_table,
        new_array,
    )
    from cython.cimports.libc.string import memcpy
else:
    from autograd_core.arrays.runs import Runs
    from autograd_core.compiler.capture.watch import Watch
    from autograd_core.support.native import (
        address_of,
        are_finite,
        floats_of,
        integers_of,
        is_row,
        is_table,
    )

_ARRAY = cython.declare(object, np.ndarray)  # C variables, which need no look-up.
_VALUE = cython.declare(object, derive.value_task)
_GRADIENT = cython.declare(object, derive.gradient_task)
_LOSS = cython.declare(object, derive.loss_task)
_OPEN = cython.declare(list, OPEN)
_ROWS = cython.declare(cython.Py_ssize_t, place(Frame, "rows"))
_COUNT = cython.declare(cython.Py_ssize_t, place(Frame, "count"))
_RESULTS = cython.declare(cython.Py_ssize_t, place(Frame, "results"))
_PASSED = cython.declare(cython.Py_ssize_t, place(Frame, "passed"))
# So few multiply-adds are over sooner than the GIL could change hands.
_BRIEF = cython.declare(cython.double, 20_000)


@cython.cclass
class Start:
    """What the shortcuts read of `Paths`, in C fields."""

    root = cython.declare(object, visibility="public")
    watch = cython.declare(Watch, visibility="public")
    blind = cython.declare(cython.Py_ssize_t, visibility="public")  # Lone rows yet to turn away.
    structure = cython.declare(object, visibility="public")  # Of the function's result.
    axes: cython.Py_ssize_t  # Those of an `x`: 0, 1, or -1 for any other form.
    inputs: cython.Py_ssize_t
    has_aux: cython.bint

    def __init__(self, subject: Any) -> None:
        self.axes, self.inputs = _axes(subject.structure), subject.structure.size
        self.has_aux, self.blind = subject.has_aux, 0


@cython.cfunc
def _axes(structure: Any) -> cython.Py_ssize_t:
    shape = structure.shape
    return -1 if shape is None or len(shape) > 1 else len(shape)


@cython.cclass
class Known:
    """The same of a `Path`: where its guards lead, and its kernels by task."""

    forks = cython.declare(dict, visibility="readonly")
    direct = cython.declare(dict, visibility="readonly")  # For one row...
    wide = cython.declare(dict, visibility="readonly")  # ...and for many.

    def __init__(self) -> None:
        self.forks, self.direct, self.wide = {}, {}, {}


@cython.cclass
class Shortcuts:
    """The methods of `Program` that are called in loops. It supplies their general routes."""

    _recorded = cython.declare(Start, visibility="public")

    def _call(self, x: Any, *args: Any) -> Any:
        """The function's value; with `has_aux`, that and the extras."""
        paths: Start | None = self._recorded
        if paths is not None and not paths.has_aux:
            if paths.axes == 1 and is_table(x, paths.inputs):
                numbers = many_rows(paths, _VALUE, x, args, True)
            else:
                numbers = _one_row(paths, _VALUE, x, args, paths.axes, paired=False)
            if numbers is not None:
                axes: cython.Py_ssize_t = _axes(paths.structure)
                if not axes and numbers.ndim == 1:
                    return numbers.item()
                return numbers if axes == 1 else paths.structure.build(numbers)
        return self._value(x, args)

    def value_and_grad(self, x: Any, *args: Any) -> tuple[Any, Any]:
        """The value and the gradient in `x`; with `has_aux`, `((value, extras), gradient)`."""
        paths: Start | None = self._recorded
        if paths is not None and not paths.has_aux:
            pair = _one_row(paths, _GRADIENT, x, args, paths.axes, paired=True)
            if pair is not None:
                return pair  # type: ignore[no-any-return]
        return self._value_and_grad(x, args)

    def backward(self, rows: Any, *args: Any) -> float:
        """The mean of the function over the rows. Adds its gradient to what it captured.

        In a list, the rows may have any lengths.
        """
        paths: Start | None = self._recorded
        if paths is not None and paths.axes == 1 and is_table(rows, paths.inputs):
            loss = backward(paths, rows, args)
            if loss is not None:
                return loss  # type: ignore[no-any-return]
        return self._backward(rows, args)

    def _value(self, x: Any, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def _value_and_grad(self, x: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
        raise NotImplementedError

    def _backward(self, rows: Any, args: tuple[Any, ...]) -> float:
        raise NotImplementedError


def one_row(paths: Start, task: object, row: Any, args: tuple[Any, ...]) -> Any:
    """A task's results for a checked, flat row."""
    return _one_row(paths, task, row, args, axes=1, paired=False)


@cython.cfunc
def _one_row(
    paths: Start,
    task: object,
    x: Any,
    args: tuple[Any, ...],
    axes: cython.Py_ssize_t,
    paired: cython.bint,
) -> Any:
    """A task's results for `x`. If `paired`, they are the first and the rest, shaped like `x`."""
    answer: Any
    if axes < 0:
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
        if memory.take_row(x, axes):
            direct.run(memory, 1)
            passed = int(memory.passed[0])
        sure: cython.bint = direct.exact or are_finite(memory.numbers, memory.slope, memory.end)
        if passed != direct.guards or not sure:
            answer = None
        elif paired:
            answer = memory.numbers[0], (memory.copy_from(1) if axes else memory.numbers[1])
        else:
            answer = memory.copy_from(0)
        direct.put_back(memory)
        if direct.draws and answer is not None:
            direct.count_draws(1)
        if passed == direct.guards:
            return answer
        path = path.forks.get(passed)
    return None


@cython.ccall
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
    memory.take_rows(rows)
    memory.words[_RESULTS], memory.words[_PASSED] = address_of(results), address_of(passed)
    direct.run(memory, len(rows))
    direct.put_back(memory)
    counts: cython.p_double = floats_of(passed)
    for i in range(len(rows)):
        if counts[i] != direct.guards:
            return None
    if not (direct.exact or are_finite(floats_of(results.ravel()), 0, results.size)):
        return None
    direct.count_draws(len(rows))
    return direct.kernel.joined(results) if direct.passes else results


@cython.ccall
def backward(paths: Start | None, rows: Any, args: tuple[Any, ...]) -> Any:
    """`Program.backward`, for a checked table of rows."""
    count: cython.Py_ssize_t = len(rows)
    direct: Direct | None = _for_rows(paths, _LOSS, rows, count > 1)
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
    if not numbers[size + 1] and (direct.exact or are_finite(numbers, 0, size)):
        direct.weights.add_grad(sums, direct.places, 1.0 / count)
        direct.count_draws(count)
        mean = numbers[size] / count
    direct.put_back(memory)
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
    bounded: cython.bint  # Whether a call is sure to end.
    start: cython.size_t
    idle: list[_Memory]
    spare: _Memory | None  # One more, as a list that is emptied gives up its room.

    def __init__(self, kernel: Any, weights: Runs, feed: Any, guards: int, draws: int) -> None:
        self.kernel, self.weights, self.places = kernel, weights, kernel.places
        self.feed, self.tables, self.guards = feed, feed.read(()), guards
        self.work, self.exact, self.idle = kernel.work, kernel.exact, []
        self.inputs, self.columns, self.passes = kernel.inputs, kernel.columns, kernel.passes
        self.trainable, self.draws = kernel.model.trainable, draws
        self.thread_work, self.spare = kernel.thread_work, None
        self.start, self.bounded = kernel.start, kernel.bounded

    @cython.cfunc
    def borrow(self, args: tuple[Any, ...]) -> _Memory | None:
        """Memory that is set up for these arguments, if they fit. `put_back` when done."""
        tables = self.feed.read(args) if args or self.tables is None else self.tables
        if tables is None:
            return None
        memory: _Memory | None = None
        if cython.compiled:  # No other thread can cut in.
            memory, self.spare = self.spare, None
        if memory is None:
            try:
                memory = self.idle.pop()
            except IndexError:
                memory = _Memory(self.kernel.borrow(), self.kernel.slopes)
        if memory.tables is not tables:
            memory.tables, memory.space.frame.tables = tables, tables.address
        return memory

    @cython.cfunc
    def put_back(self, memory: _Memory) -> cython.void:
        if cython.compiled and self.spare is None:
            self.spare = memory
        else:
            self.idle.append(memory)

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
        if not cython.compiled:
            self.kernel.function(memory.frame)
        else:
            call(self.start, memory.frame, self.bounded and count * self.work < _BRIEF)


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
    size: cython.Py_ssize_t
    columns: cython.Py_ssize_t
    row: cython.p_double
    numbers: cython.p_double
    passed: cython.p_double
    slope: cython.Py_ssize_t  # Where the slopes start among the `numbers`, and `end`.
    end: cython.Py_ssize_t
    frame: cython.size_t
    words: cython.p_Py_ssize_t  # The frame's.

    def __init__(self, space: Any, slopes: slice) -> None:
        self.space, self.weights, self.order = space, space.weights, space.order
        self.seen, self.tables, self.size = None, None, len(space.row)
        self.sums, self.columns = space.sums, len(space.results)
        self.row, self.numbers = floats_of(space.row), floats_of(space.results)
        self.passed, self.frame = floats_of(space.passed), ctypes.addressof(space.frame)
        self.words = integers_of(np.frombuffer(space.frame, np.int64))
        self.slope, self.end, _ = slopes.indices(len(space.results))

    @cython.cfunc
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

    @cython.cfunc
    def copy_from(self, first: cython.Py_ssize_t) -> Any:
        """A new array of the results from this one on."""
        if cython.compiled:
            array = new_array(self.columns - first, False)
            memcpy(cnp.PyArray_DATA(array), self.numbers + first, 8 * (self.columns - first))
            return array
        return self.space.results[first:].copy()

    @cython.cfunc
    def take_rows(self, rows: Any) -> cython.void:
        """Point the frame at the rows."""
        count = len(rows)
        if count > len(self.order):
            self.order = np.arange(count, dtype=np.int64)
            self.space.frame.order = address_of(self.order)
        self.words[_ROWS], self.words[_COUNT] = address_of(rows), count
