# cython: boundscheck=False, wraparound=False, cdivision=True, warn.unreachable=False
# mypy: disable-error-code="overload-overlap"
"""Functions over sequences of `Value`s and numbers. On plain numbers they return floats."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, overload

import cython
import numpy as np

from autograd_core import ops
from autograd_core.arrays.protocols import Selector
from autograd_core.modes import current
from autograd_core.op import as_float
from autograd_core.value import Scalar

if not cython.compiled:
    from autograd_core.support.edges import Edges, edges_to
    from autograd_core.value import Value, peek, wide_node
else:
    from cython.cimports.autograd_core.support.edges import Edges, edges_to
    from cython.cimports.autograd_core.value import Value, data_of, peek, wide_node
    from cython.cimports.cpython.ref import Py_INCREF
    from cython.cimports.cpython.tuple import PyTuple_New, PyTuple_SET_ITEM

_DOT = cython.declare(object, ops.dot)  # A C variable, to spare each call two look-ups.


def scalars(values: Iterable[Any], name: str) -> tuple[Any, ...]:
    """A flat sequence in any form, as a tuple in which the plain numbers are floats."""
    if type(values) is not list and type(values) is not tuple:
        if type(values) is Selector:
            values = values.values
        if hasattr(values, "__array__"):  # Iterating over a DataFrame would give its column names.
            values = np.asanyarray(values).tolist()
        if not isinstance(values, Iterable) or isinstance(values, (str, bytes, Mapping)):
            raise TypeError(f"{name} needs a sequence of numbers or Values, got {values!r:.60}")
    return tuple([x if type(x) is Value or type(x) is float else _scalar(x, name) for x in values])


def _scalar(x: Any, name: str) -> Any:
    number = x if hasattr(x, "_apply") else as_float(x)
    if number is None:
        raise TypeError(f"{name} needs a flat sequence of numbers or Values, but found {x!r:.60}")
    return number


def _some(values: Iterable[Any], name: str) -> tuple[Any, ...]:
    items = scalars(values, name)
    if not items:
        raise ValueError(f"{name} needs at least one value")
    return items


@overload
def sum(values: Iterable[float]) -> float: ...
@overload
def sum(values: Iterable[Scalar]) -> Value: ...
def sum(values: Iterable[Any]) -> Any:
    """The sum of the values, as one node."""
    return _sum(scalars(values, "sum"))


@overload
def mean(values: Iterable[float]) -> float: ...
@overload
def mean(values: Iterable[Scalar]) -> Value: ...
def mean(values: Iterable[Any]) -> Any:
    """The arithmetic mean of the values."""
    items = _some(values, "mean")
    return _sum(items) / len(items)


@overload
def dot(a: Iterable[float], b: Iterable[float]) -> float: ...
@overload
def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Value: ...
def dot(a: Any, b: Any) -> Any:
    """The sum of the products of two equally long sequences, as one node."""
    if type(a) is list and type(b) is list and len(a) == len(b):
        operands = _joined(a, b)
        if _makes_node(operands):
            return _dot(operands)
    a, b = scalars(a, "dot"), scalars(b, "dot")
    if len(a) != len(b):
        raise ValueError(f"dot needs sequences of the same length, got {len(a)} and {len(b)}")
    return _dot(a + b) if _makes_node(a + b) else ops.dot(*a, *b)


@overload
def take(values: Iterable[float], index: float) -> float: ...
@overload
def take(values: Iterable[Scalar], index: Scalar) -> Value: ...
def take(values: Iterable[Any], index: Any) -> Any:
    """`values[index]`, where the index may be a `Value`. It must count from 0, within range."""
    items = _some(values, "take")
    index = _scalar(index, "take's index")
    if isinstance(index, (Value, float)):
        i: Any = index if _recording() else peek(index)
        valid = (i >= 0) & (i < len(items)) & (ops.floor(i) == i)
        if isinstance(valid, Value) and peek(valid):
            current().recorder.require(valid)  # So that compiled code checks the range too.
        elif not valid:
            raise IndexError(f"index {index:g} is not a whole number from 0 to {len(items) - 1}")
    return ops.take(index, *items)


@overload
def argmax(values: Iterable[float]) -> float: ...
@overload
def argmax(values: Iterable[Scalar]) -> Value: ...
def argmax(values: Iterable[Any]) -> Any:
    """The position of the largest value (the first, in a tie), for use with `take` and `where`."""
    return ops.argmax(*_some(values, "argmax"))


@overload
def logsumexp(values: Iterable[float]) -> float: ...
@overload
def logsumexp(values: Iterable[Scalar]) -> Value: ...
def logsumexp(values: Iterable[Any]) -> Any:
    """log(sum(exp(v) for v in values)), without overflow."""
    return _logsumexp(_some(values, "logsumexp"))


@overload
def softmax(values: Iterable[float]) -> list[float]: ...
@overload
def softmax(values: Iterable[Scalar]) -> list[Value]: ...
def softmax(values: Iterable[Any]) -> list[Any]:
    """exp(v) / sum(exp(v) for v in values) for each value, without overflow."""
    logits = _some(values, "softmax")
    # Measured from the largest, which becomes a constant 0, its slope p(1 - p) is the sum of the
    # others' and does not cancel when p is nearly 1.
    if len(logits) > 1 and _makes_node(logits) and not _recording():
        numbers = [peek(z) for z in logits]
        top = numbers.index(max(numbers))
        gaps = [z - logits[top] for z in logits]
        gaps[top] = 0.0
    else:  # The same, where the largest may be another next time.
        choice = ops.argmax(*logits)
        peak = ops.take(choice, *logits)
        zero = ops.where(peak == peak, 0.0, peak)
        gaps = [ops.where(choice == i, zero, z - peak) for i, z in enumerate(logits)]
    total = _logsumexp(tuple(gaps))
    return [ops.softmax(gap, total) for gap in gaps]


def _recording() -> bool:
    return current().recorder is not None


@cython.cfunc
def _makes_node(operands: tuple[Any, ...]) -> cython.bint:
    """Whether the operands are `Value`s and floats, and not floats alone."""
    found = False
    for operand in operands:
        if type(operand) is not float:
            if not isinstance(operand, Value):
                return False
            found = True
    return found


@cython.cfunc
@cython.inline
def _number(operand: Any) -> float:
    """`peek` without its checks, for what `_makes_node` has passed."""
    if type(operand) is float:
        return operand
    if cython.compiled:
        return data_of(cython.cast(Value, operand))
    return float(operand._data)


@cython.cfunc
def _joined(a: list[Any], b: list[Any]) -> tuple[Any, ...]:
    """`(*a, *b)`, which C can make without a list in between."""
    if cython.compiled:
        i: cython.Py_ssize_t
        joined: tuple[Any, ...] = PyTuple_New(len(a) + len(b))
        for i in range(len(joined)):
            item = a[i] if i < len(a) else b[i - len(a)]
            Py_INCREF(item)
            PyTuple_SET_ITEM(joined, i, item)
        return joined
    return (*a, *b)


# These three are written out for speed. A test holds them to the op table.


@cython.cfunc
def _sum(operands: tuple[Any, ...]) -> Any:
    if not _makes_node(operands):
        return ops.total(*operands)
    i: cython.Py_ssize_t
    edges: Edges = edges_to(operands)
    total: float = 0.0
    for i, operand in enumerate(operands):
        edges.slopes[i] = 1.0
        total += _number(operand)
    return wide_node(ops.total, total, edges)


@cython.cfunc
def _dot(operands: tuple[Any, ...]) -> Value:
    i: cython.Py_ssize_t
    half: cython.Py_ssize_t = len(operands) // 2
    edges: Edges = edges_to(operands)
    total: float = 0.0
    for i in range(half):
        a: float = _number(operands[i])
        b: float = _number(operands[half + i])
        edges.slopes[i] = b
        edges.slopes[half + i] = a
        total += a * b
    return wide_node(_DOT, total, edges)


@cython.cfunc
def _logsumexp(operands: tuple[Any, ...]) -> Any:
    peak: float = max([_number(x) for x in operands]) if _makes_node(operands) else math.nan
    if not math.isfinite(peak):
        return ops.logsumexp(*operands)
    i: cython.Py_ssize_t
    edges: Edges = edges_to(operands)
    smaller: float = 0.0
    ties: float = 0.0
    for i, operand in enumerate(operands):
        edges.slopes[i] = math.exp(_number(operand) - peak)
        if _number(operand) == peak:
            ties += 1
        else:
            smaller += edges.slopes[i]
    for i in range(len(operands)):
        edges.slopes[i] /= smaller + ties
    return wide_node(ops.logsumexp, peak + math.log1p(smaller + (ties - 1)), edges)
