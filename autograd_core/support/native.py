# cython: infer_types=True, warn.unreachable=False
"""What it takes to hand arrays to native code, at C's speed in the compiled build."""

from __future__ import annotations

import ctypes
from typing import Any

import cython
import numpy as np

if cython.compiled:
    from cython.cimports import numpy as cnp

_ARRAY = cython.declare(object, np.ndarray)  # C variables, which need no look-up.
_EXPONENT = cython.declare(cython.ulonglong, 0x7FF << 52)


def is_row(array: Any, axes: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.bint:
    """Whether an array is of float64, with no axis or else one of this size."""
    if cython.compiled:
        if cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISNOTSWAPPED(array):
            return False
        return cnp.PyArray_NDIM(array) == axes and (not axes or cnp.PyArray_DIM(array, 0) == size)
    return bool(array.dtype == float and array.shape == (size,) * axes)


def is_table(x: Any, columns: cython.Py_ssize_t) -> cython.bint:
    """Whether native code can read this as rows of floats, just as it is."""
    if type(x) is not _ARRAY:
        return False
    if cython.compiled:
        if cnp.PyArray_NDIM(x) != 2 or cnp.PyArray_TYPE(x) != cnp.NPY_DOUBLE:
            return False
        return cnp.PyArray_DIM(x, 1) == columns and cnp.PyArray_ISCARRAY_RO(x)
    laid_out = x.flags.c_contiguous and x.flags.aligned
    return bool(x.dtype == float and x.shape[1:] == (columns,) and laid_out)


def are_finite(
    numbers: cython.p_double, start: cython.Py_ssize_t, stop: cython.Py_ssize_t
) -> cython.bint:
    """Whether the numbers from `start` on, and before `stop`, all are."""
    if cython.compiled:
        # In this form the C compiler uses vectors: only a full exponent carries into the sign.
        bits = cython.cast(cython.p_ulonglong, numbers)
        carried: cython.ulonglong = 0
        for i in range(start, stop):
            carried |= (bits[i] & _EXPONENT) + _EXPONENT // 0x7FF
        return not carried >> 63
    return bool(np.isfinite(numbers[start:stop]).all())


def new_array(size: cython.Py_ssize_t, whole: cython.bint) -> Any:
    """`np.empty`, of int64 if `whole` and otherwise of float64."""
    if cython.compiled:
        length: cnp.npy_intp = size
        kind = cnp.NPY_INT64 if whole else cnp.NPY_DOUBLE
        return cnp.PyArray_SimpleNew(1, cython.address(length), kind)
    return np.empty(size, np.int64 if whole else np.float64)


def start_of(array: Any) -> cython.p_void:
    """Where a C-ordered array's items are, for as long as it lives. Plain Python gets a view."""
    if cython.compiled:
        checked: cnp.ndarray = array
        if checked is None or not cnp.PyArray_IS_C_CONTIGUOUS(checked):
            raise ValueError("the array is not in C's order")
        return cnp.PyArray_DATA(checked)
    return memoryview(array)


def address_of(array: Any) -> int:
    """`start_of`, as a number."""
    if cython.compiled:
        return cython.cast(cython.size_t, start_of(array))
    return int(array.ctypes.data)


def floats_of(array: Any) -> cython.p_double:
    """`start_of` an array of float64."""
    if cython.compiled:
        return cython.cast(cython.p_double, start_of(array))
    return start_of(array)


def integers_of(array: Any) -> cython.p_Py_ssize_t:
    """`start_of` an array of intp, which is int64 wherever there is native code."""
    if cython.compiled:
        return cython.cast(cython.p_Py_ssize_t, start_of(array))
    return start_of(array)


def call(start: cython.size_t, frame: cython.size_t) -> cython.void:
    """Call a native function of one pointer. The compiled build leaves the GIL as it finds it."""
    if cython.compiled:
        cython.cast(Entry, start)(cython.cast(cython.p_void, frame))  # noqa: F821 (native.pxd)
    else:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(start)(frame)
