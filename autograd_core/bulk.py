# cython: boundscheck=False, wraparound=False
"""Read and write the `.data` or `.grad` of many values at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_core.value import now

if not cython.compiled:
    from autograd_core.value import Value, note_access
else:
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


@cython.cfunc
def _read(values: Iterable[Value], grad: cython.bint) -> NDArray[np.float64]:
    i: cython.Py_ssize_t
    items: list[Any] = values if type(values) is list else list(values)
    array = np.empty(len(items))
    numbers: cython.double[::1] = array.data
    for i in range(len(numbers)):
        item = items[i]
        if not isinstance(item, Value):
            raise _refusal(item)
        node: Value = item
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
    for item in items:  # Either all are written or none is.
        if not isinstance(item, Value):
            raise _refusal(item)
    when: cython.longlong = now()
    for i in range(len(numbers)):
        node = cython.cast(Value, items[i]) if cython.compiled else items[i]
        if grad:
            node._grad = numbers[i]
        else:
            if numbers[i] != node._data:
                node._written = when
            node._data = numbers[i]


def _refusal(item: object) -> TypeError:
    return TypeError(f"expected Values, got {item!r:.60}")
