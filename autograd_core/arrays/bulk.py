# cython: boundscheck=False, wraparound=False, warn.unreachable=False
"""Many values at once: read and write their `.data` or `.grad`, and pick out the leaves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_core.backward import WALKING
from autograd_core.value import now

if not cython.compiled:
    from autograd_core.backward import new_stamp
    from autograd_core.value import Value, note_access
else:
    from cython.cimports.autograd_core.backward import new_stamp
    from cython.cimports.autograd_core.value import Value, note_access


def get_data(values: Iterable[Value]) -> NDArray[np.float64]:
    """The `.data` of each value, as an array."""
    note_access("reads .data")
    return _read(values, False)


def get_grad(values: Iterable[Value]) -> NDArray[np.float64]:
    """The `.grad` of each value, as an array."""
    note_access("reads .grad")
    return _read(values, True)


def set_data(values: Iterable[Value], data: ArrayLike) -> None:
    """Write each value's `.data` from an array of the same length, or from one number."""
    note_access("writes .data")
    _write(values, data, False)


def set_grad(values: Iterable[Value], grad: ArrayLike) -> None:
    """Write each value's `.grad` from an array of the same length, or from one number."""
    _write(values, grad, True)


def add_grad(values: list[Value], grad: NDArray[np.float64]) -> None:
    """Add to each value's `.grad`."""
    i: cython.Py_ssize_t
    node: Value
    numbers: cython.double[::1] = grad.data
    assert len(numbers) == len(values)
    for i, node in enumerate(values):
        node._grad += numbers[i]


def leaves(items: Iterable[object]) -> list[Value]:
    """The `Value`s among the items, a flat sequence, that no op made: each once, in order."""
    if not cython.compiled:  # A debugger may ask in the middle of a pass, so spare its stamps.
        return [*{x.serial: x for x in items if isinstance(x, Value) and x._rule is None}.values()]
    candidates: list[Any] = items if type(items) is list else list(items)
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


@cython.cfunc
def _read(values: Iterable[Value], grad: cython.bint) -> NDArray[np.float64]:
    i: cython.Py_ssize_t
    node: Value
    items: list[Any] = values if type(values) is list else list(values)
    array = np.empty(len(items))
    numbers: cython.double[::1] = array.data
    for i in range(len(numbers)):
        if type(items[i]) is not Value:
            _require_value(items[i])
        node = cython.cast(Value, items[i]) if cython.compiled else items[i]
        numbers[i] = node._grad if grad else node._data
    return array


@cython.cfunc
def _write(values: Iterable[Value], source: ArrayLike, grad: cython.bint) -> cython.void:
    i: cython.Py_ssize_t
    node: Value
    items: list[Any] = values if type(values) is list else list(values)
    array = np.asarray(source)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Values hold real numbers, got an array of {array.dtype}")
    if array.ndim and array.shape != (len(items),):
        raise ValueError(f"got {len(items)} Values but numbers of shape {array.shape}")
    numbers: cython.double[::1] = np.full(len(items), array, np.float64).data
    for i in range(len(items)):  # Either all are written or none is.
        if type(items[i]) is not Value:
            _require_value(items[i])
    when: cython.longlong = now()
    for i in range(len(numbers)):
        node = cython.cast(Value, items[i]) if cython.compiled else items[i]
        number: float = numbers[i]
        if grad:
            node._grad = number
        else:
            if number != node._data:
                node._written = when
            node._data = number


@cython.cfunc
def _require_value(item: object) -> cython.void:
    if not isinstance(item, Value):
        raise TypeError(f"expected Values, got {item!r:.60}")
