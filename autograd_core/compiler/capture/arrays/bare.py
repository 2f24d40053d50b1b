"""`np.array` of `Value`s is a bare array of objects, on which NumPy runs Python's own operators.

That is what an `Array` would do, but for the ordering of NaN, and for a plain float among the
objects: Python raises where IEEE 754 gives an infinity, and it has no method `exp`.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.arrays.protocols import Array, Selector
from autograd_core.compiler.capture.arrays.fields import Fields, is_filled
from autograd_core.compiler.capture.symbolic.lazy import Field, Lazy, Reader
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.numbers import Number
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.op import Op
from autograd_core.value import Value

CONVERSIONS = np.array, np.asarray

_RAISING = np.divide, np.power
_ALIKE: set[Any] = {*CONVERSIONS, *_RAISING, operator.getitem, sum}
_ALIKE |= {np.add, np.subtract, np.multiply, np.negative, np.absolute, np.square, np.matmul, np.dot}
_ALIKE |= {np.sum, np.mean, np.cumsum, np.diff, np.shape, np.ndim, np.size, np.copy, np.transpose}
_ALIKE |= {np.ravel, np.reshape, np.stack, np.column_stack, np.concatenate}
_METHODS = np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.sin, np.cos, np.tanh


def applies(f: Any, operands: Sequence[Any]) -> bool:
    """Whether NumPy would keep a call to itself, and not hand it to this library."""
    if f in CONVERSIONS:
        return True
    if isinstance(f, Op) or str(getattr(f, "__module__", "")).startswith("autograd_core"):
        return False
    return not any(map(_is_ours, operands[:1] if f is operator.getitem else operands))


def is_captured(f: Any, operands: Sequence[Any]) -> bool:
    """Whether such a call means what it would on an `Array`, once its result is `checked`."""
    if any(type(x) is Number and x.boxed is not False for x in operands):
        return False  # It may or may not be a `Value`, which would take the call.
    return f in _ALIKE or (f in _METHODS and not _may_hold_floats(operands[0]))


def checked(work: Fields, f: Any, operands: Sequence[Any], found: Any) -> None:
    """Leave to eager mode the rows on which Python may raise."""
    if f in _RAISING and all(map(_may_hold_floats, operands)) and type(found) is Field:

        def check(read: Reader, index: Any) -> None:
            finite = abs(read(found, index)) < math.inf
            work.recorder.require(finite, frozenset())

        work.each(found.shape, check)


def like(operands: Sequence[Any], result: Any) -> Any:
    """The result of such a call, which is bare too."""
    if type(result) is Lazy:
        arrays = [x for x in operands if type(x) is Lazy or is_filled(x)]
        result.bare, result.floats = True, not arrays or any(map(_may_hold_floats, arrays))
    return result.view(np.ndarray) if type(result) is Array else result


def _is_ours(x: Any) -> bool:
    if type(x) is Lazy:
        return not x.bare
    return isinstance(x, (Value, Array, Selector, Ragged))


def _may_hold_floats(x: Any) -> bool:
    if type(x) is Lazy:
        return x.floats
    run = run_in(x)
    return run is None or run.former is not None or any(run.log.kinds)
