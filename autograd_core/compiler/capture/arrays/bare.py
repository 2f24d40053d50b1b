"""`np.array` of `Value`s is a bare array of objects, on which NumPy runs Python's own operators.

That is what an `Array` would do, but for the ordering of NaN, and for a plain float among the
objects: Python raises where IEEE 754 gives an infinity, and it has no method `exp`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core.arrays.protocols import Array, Selector
from autograd_core.compiler.capture.arrays.fields import Fields, is_filled, is_long
from autograd_core.compiler.capture.arrays.labels import has_labels
from autograd_core.compiler.capture.symbolic.lazy import Field, Lazy
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.numbers import Number
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.op import Op
from autograd_core.value import Value

CONVERSIONS = np.array, np.asarray

# When Python does not raise, given the operands and what IEEE 754 makes of them.
_RAISING: dict[Any, Callable[..., Any]] = {
    np.divide: lambda a, b, result: b != 0,
    np.power: lambda a, b, result: (abs(result) < math.inf) | (a != a) | (b != b),
}
_JOINS = *CONVERSIONS, np.stack, np.column_stack, np.concatenate
_ALIKE: set[Any] = {*_JOINS, *_RAISING, operator.getitem, sum}
_ALIKE |= {np.add, np.subtract, np.multiply, np.negative, np.absolute, np.square, np.matmul, np.dot}
_ALIKE |= {np.sum, np.mean, np.cumsum, np.diff, np.shape, np.ndim, np.size, np.copy, np.transpose}
_ALIKE |= {np.ravel, np.reshape}
_METHODS = np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.sin, np.cos, np.tanh


def applies(f: Any, operands: Sequence[Any]) -> bool:
    """Whether NumPy would keep a call to itself, and not hand it to this library."""
    if f in CONVERSIONS:
        return True
    if isinstance(f, Op) or str(getattr(f, "__module__", "")).startswith("autograd_core"):
        return False
    deciding = operands[:1] if f is operator.getitem else operands
    return any(map(_is_formula, deciding)) and not any(map(_is_ours, deciding))


def is_captured(f: Any, operands: Sequence[Any]) -> bool:
    """Whether such a call means what it would on an `Array`, once its result is `checked`."""
    if any(map(_changes_the_kind, operands)):
        return False
    return f in _ALIKE or (f in _METHODS and not _may_hold_floats(operands[0]))


def checked(work: Fields, f: Any, operands: Sequence[Any], run: Callable[[], Any]) -> Any:
    """What a rule gives. The rows on which Python may raise are left to eager mode."""
    found = run()
    if type(found) is not Field or not all(map(_may_hold_floats, operands)):
        return found
    if f is operator.getitem and not any(map(is_long, found.shape)):
        work.give_up("it may pick out a plain number")
    if f in _RAISING:
        safe = work.map(_RAISING[f], *operands, found)
        work.each(safe.shape, lambda read, i: work.recorder.require(read(safe, i), frozenset()))
    return found


def like(f: Any, operands: Sequence[Any], result: Any) -> Any:
    """The result of such a call, which is bare too."""
    if type(result) is Lazy:
        # Any item of a join may end up in it. Otherwise plain operands only meet the arrays' items.
        parts = [x for x in operands if f in _JOINS or _is_formula(x)]
        result.bare, result.floats = True, not parts or any(map(_may_hold_floats, parts))
    return result.view(np.ndarray) if type(result) is Array else result


def _changes_the_kind(x: Any) -> bool:
    """Whether with this operand the result may be something else than a bare array of objects."""
    if type(x) is Number:
        return x.boxed is not False
    return type(x) is Selector or has_labels(x) or (type(x) is Lazy and x.field.kind != "O")


def _is_formula(x: Any) -> bool:
    return type(x) is Lazy or is_filled(x)


def _is_ours(x: Any) -> bool:
    if type(x) is Lazy:
        return not x.bare
    return isinstance(x, (Value, Array, Selector, Ragged))


def _may_hold_floats(x: Any) -> bool:
    if type(x) is Lazy:
        return x.floats
    run = run_in(x)
    return run is None or run.former is not None or any(run.log.kinds)
