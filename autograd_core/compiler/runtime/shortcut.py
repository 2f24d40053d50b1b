# cython: infer_types=True, boundscheck=False, wraparound=False, auto_pickle=False
# cython: warn.unreachable=False
"""The commonest calls of a program, on a path that it knows: one row, and a batch.

At that scale Python's own overhead is most of the time, so Cython compiles this file. Each function
gives None if the call needs the general route, which also has all the error messages.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from autograd_core.compiler.passes import derive
from autograd_core.modes import OPEN, current

if cython.compiled:
    from cython.cimports.autograd_core.compiler.capture.watch import Watch
    from cython.cimports.autograd_core.compiler.runtime.direct import Direct, Memory
    from cython.cimports.autograd_core.support.native import are_finite, floats_of, is_table
else:
    from autograd_core.compiler.capture.watch import Watch
    from autograd_core.compiler.runtime.direct import Direct, Memory
    from autograd_core.support.native import are_finite, floats_of, is_table

_VALUE = cython.declare(object, derive.value_task)  # C variables, which need no look-up.
_GRADIENT = cython.declare(object, derive.gradient_task)
_LOSS = cython.declare(object, derive.loss_task)
_OPEN = cython.declare(list, OPEN)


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
        memory: Memory | None = None if direct is None or direct.passes else direct.borrow(args)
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
    memory: Memory | None = direct.borrow(args)
    if memory is None:
        return None
    rows = direct.kernel.seeded(rows) if direct.passes else rows
    results, passed = np.empty((len(rows), direct.columns)), np.empty(len(rows))
    memory.take_rows(rows)
    memory.answer_in(results, passed)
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
    if direct is None:
        return None
    memories: list[Memory] | None = direct.add_up(rows, args)
    if memories is None:
        return None
    memory: Memory
    loss: float = 0.0
    good: cython.bint = True
    for memory in memories:
        loss += memory.totals[direct.trainable]
        good = good and memory.sure and not memory.totals[direct.trainable + 1]
    if good:
        direct.add_grad(memories, 1.0 / count)
        direct.count_draws(count)
    for memory in memories:
        direct.put_back(memory)
    return loss / count if good else None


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
