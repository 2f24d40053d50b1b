# cython: boundscheck=False, wraparound=False, warn.unreachable=False
"""Many values at once: read and write their `.data` or `.grad`, and pick out the leaves."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_core.arrays.runs import SHORTEST
from autograd_core.backward import WALKING

if not cython.compiled:
    from autograd_core.arrays.runs import Run, Runs, cut, listed
    from autograd_core.backward import new_stamp
    from autograd_core.support.native import floats_of, integers_of, new_array
    from autograd_core.value import Value
else:
    from cython.cimports.autograd_core.arrays.runs import PackedRun, Run, Runs, cut, listed
    from cython.cimports.autograd_core.backward import new_stamp
    from cython.cimports.autograd_core.support.blocks import Block, Seat
    from cython.cimports.autograd_core.support.native import floats_of, integers_of, new_array
    from cython.cimports.autograd_core.value import Value
    from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
    from cython.cimports.libc.string import memcmp


def get_data(values: Iterable[Value]) -> NDArray[np.float64]:
    """The `.data` of each value, as an array."""
    return Runs(values).read(False)


def get_grad(values: Iterable[Value]) -> NDArray[np.float64]:
    """The `.grad` of each value, as an array."""
    return Runs(values).read(True)


def set_data(values: Iterable[Value], data: ArrayLike) -> None:
    """Write each value's `.data` from an array of the same length, or from one number."""
    runs: Runs = Runs(values)
    numbers = _checked(data, runs.size)
    runs.write_data(numbers if len(numbers) == runs.size else np.repeat(numbers, runs.size))


def set_grad(values: Iterable[Value], grad: ArrayLike) -> None:
    """Write each value's `.grad` from an array of the same length, or from one number."""
    runs: Runs = Runs(values)
    runs.write_grad(_checked(grad, runs.size))


def leaves(items: Iterable[object]) -> list[Value]:
    """The `Value`s among the items, a flat sequence, that no op made: each once, in order."""
    if not cython.compiled:  # A debugger may ask in the middle of a pass, so spare its stamps.
        return [*{x.serial: x for x in items if isinstance(x, Value) and x._rule is None}.values()]
    candidates = listed(items)
    found: list[Value] = []
    with WALKING:
        stamp: cython.longlong = new_stamp()
        for item in candidates:
            if isinstance(item, Value):
                node: Value = item
                if node._rule is None and node._stamp != stamp:
                    node._stamp = stamp
                    found.append(node)
    return found


def indices_in(values: list[Value], among: list[Value]) -> NDArray[np.intp]:
    """Where each value last comes in the other list, or -1."""
    if not cython.compiled:
        places = {id(x): i for i, x in enumerate(among)}
        return np.array([places.get(id(x), -1) for x in values], np.intp)
    i: cython.Py_ssize_t
    node: Value
    found = np.empty(len(values), np.intp)
    out: cython.p_Py_ssize_t = integers_of(found)
    with WALKING:
        stamp: cython.longlong = new_stamp()
        for i, node in enumerate(among):
            node._stamp, node._waiting = stamp, i
        for i in range(len(found)):
            node = values[i]
            out[i] = node._waiting if node._stamp == stamp else -1
    return found


def are_distinct_leaves(*lists: Iterable[Any]) -> bool:
    """Whether the lists hold nothing but leaves, and none twice. Packed ones need no visit."""
    run: Run
    loose: list[Any] = []
    starts: list[int] = []  # The addresses of the packed ones' numbers.
    ends: list[int] = []
    for items in lists:
        for run in cut(listed(items)):
            loose += run.loose
            if cython.compiled and isinstance(run, PackedRun):
                packed: PackedRun = run
                start = cython.cast(cython.size_t, packed.block.data + packed.offset)
                starts.append(start)
                ends.append(start + 8 * run.size)
    if cython.compiled and starts:
        for item in loose:
            if isinstance(item, Value) and cython.cast(Value, item)._packed:
                start = cython.cast(cython.size_t, cython.cast(Value, item)._packed)
                starts.append(start)
                ends.append(start + 8)
        if any(map(operator.lt, sorted(starts)[1:], sorted(ends), strict=False)):
            return False
    return not loose or len(leaves(loose)) == len(loose)


def identical(first: Iterable[Value], second: Iterable[Value]) -> bool:
    """Whether two lists hold the very same values. `==` would compare their numbers."""
    these, those = listed(first), listed(second)
    if cython.compiled:  # This visits none.
        size = len(these) * cython.sizeof(cython.p_void)
        a, b = PySequence_Fast_ITEMS(these), PySequence_Fast_ITEMS(those)
        return len(these) == len(those) and not (size and memcmp(a, b, size))
    return len(these) == len(those) and all(map(operator.is_, these, those, strict=True))


def pack(values: Iterable[Value]) -> None:
    """Put these leaves' numbers side by side in memory, which makes bulk access to them quick.

    Nothing else about them changes. A value is packed once, in the order of the first call.
    """
    runs: Runs = Runs(values)
    if cython.compiled:
        node: Value
        free = [node for node in leaves(_loose(runs.runs)) if type(node) is Value]
        free = [node for node in free if node._seat is None]
        if len(free) < SHORTEST:
            return
        i: cython.Py_ssize_t
        block: Block = Block(len(free))
        for i, node in enumerate(free):
            seat: Seat = Seat.__new__(Seat)
            seat.block, seat.index = block, i
            if node._seat is None:  # Another thread may have been quicker.
                block.data[i], block.grad[i] = node._data, node._grad
                block.written[i], block.members[i] = node._written, cython.cast(cython.p_void, node)
                node._seat, node._packed = seat, block.data + i


@cython.cfunc
def _loose(runs: list[Run]) -> list[Any]:
    run: Run
    found: list[Any] = []
    for run in runs:
        found += run.loose
    return found


@cython.cfunc
def _checked(source: ArrayLike, count: cython.Py_ssize_t) -> Any:
    """The numbers as `Runs` wants them: one, or `count`."""
    if type(source) is float:  # The usual way to clear gradients.
        lone = new_array(1, False)
        floats_of(lone)[0] = source
        return lone
    numbers = np.asarray(source)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"Values hold real numbers, got an array of {numbers.dtype}")
    if numbers.ndim and numbers.shape != (count,):
        raise ValueError(f"got {count} Values but numbers of shape {numbers.shape}")
    numbers = np.ascontiguousarray(numbers, np.float64)
    return numbers if numbers.flags.aligned else numbers.copy()
