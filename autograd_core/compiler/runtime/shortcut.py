# cython: infer_types=True
"""The commonest call of a program, one row on a known path, in a fraction of a microsecond.

At that scale Python's own overhead is most of the time, so Cython compiles this file.
"""

from __future__ import annotations

import ctypes
from typing import Any

import cython
import numpy as np

from autograd_core.arrays.bulk import get_data
from autograd_core.modes import OPEN, current

if cython.compiled:
    from cython.cimports.cpython.object import freefunc  # The type `void (*)(void *)`.

_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)
_BRIEF = 20_000  # So few multiply-adds are over sooner than the GIL could change hands.


def one_row(
    paths: Any, task: object, x: Any, args: tuple[Any, ...], shape: Any, paired: bool
) -> Any:
    """A task's results for `x`, or None if this call needs the general route.

    If `paired`, they come as the first one and the rest, shaped like `x`.
    """
    if type(x) is _ARRAY:
        if x.dtype is not _FLOAT or x.shape != shape or x.ndim > 1:
            return None
    elif type(x) is list or type(x) is tuple:
        if (len(x),) != shape:
            return None
        for number in x:
            if not isinstance(number, (float, int)):
                return None
    elif shape != () or not isinstance(x, (float, int)):
        return None
    if paths is None or (OPEN and current().detector is not None) or paths.watch.rebound():
        return None

    answer: Any
    path = paths.root
    while path is not None:
        direct: Direct | None = path.direct.get(task)
        if direct is None:
            return None
        tables = direct.tables
        if args or tables is None:
            tables = direct.feed.read(args)
            if tables is None:
                return None
        memory: _Memory = direct.run(x, tables)
        passed = int(memory.passed[0])
        if passed != direct.guards or not (direct.exact or memory.is_finite()):
            answer = None
        elif paired:
            answer = (
                float(memory.numbers[0]),
                memory.rest.copy() if shape else float(memory.numbers[1]),
            )
        else:
            answer = memory.results.copy()
        direct.idle.append(memory)
        if passed == direct.guards:
            return answer
        path = path.forks.get(passed)
    return None


@cython.final
@cython.cclass
class Direct:
    """A kernel whose results for one row are the answer, with all that a call needs at hand."""

    kernel: Any
    captured: list[Any]
    feed: Any
    tables: Any  # Those for a call without further arguments.
    guards: cython.Py_ssize_t
    exact: cython.bint
    start: cython.size_t  # The function's address, if it is to be called with the GIL held.
    idle: list[_Memory]

    def __init__(self, kernel: Any, captured: list[Any], feed: Any, guards: int) -> None:
        self.kernel, self.captured, self.guards = kernel, captured, guards
        self.feed, self.tables = feed, feed.read(())
        self.exact, self.idle = kernel.exact, []
        self.start = kernel.start if kernel.work < _BRIEF and kernel.bounded else 0

    @cython.cfunc
    def run(self, x: Any, tables: Any) -> _Memory:
        """Run the kernel. Append the memory to `idle` once the results have been read."""
        memory: _Memory
        try:
            memory = self.idle.pop()
        except IndexError:
            memory = _Memory(self.kernel.borrow(), self.kernel.slopes)
        memory.row[...] = x
        if memory.tables is not tables:
            memory.tables, memory.space.frame.tables = tables, tables.address
        if self.captured:
            memory.space.weights[self.kernel.model.places] = get_data(self.captured)
        if cython.compiled and self.start:
            function = cython.cast(freefunc, cython.cast(cython.p_void, self.start))
            function(cython.cast(cython.p_void, memory.frame))
        else:
            self.kernel.function(memory.frame)
        return memory


@cython.final
@cython.cclass
class _Memory:
    """A workspace's parts, in C fields."""

    space: Any
    row: Any
    results: Any
    rest: Any
    tables: Any
    slopes: cython.double[::1]
    numbers: cython.double[::1]
    passed: cython.double[::1]
    frame: cython.size_t

    def __init__(self, space: Any, slopes: slice) -> None:
        self.space, self.row, self.frame = space, space.row, ctypes.addressof(space.frame)
        self.results, self.rest = space.results, space.results[1:]
        self.numbers, self.passed = space.results, space.passed
        self.tables, self.slopes = None, space.results[slopes]

    @cython.cfunc
    def is_finite(self) -> cython.bint:
        if cython.compiled:
            total: cython.double = 0.0
            for i in range(self.slopes.shape[0]):
                total += 0.0 * self.slopes[i]  # NaN for all but a finite number.
            return total == 0
        return bool(np.isfinite(self.slopes).all())
