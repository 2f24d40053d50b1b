"""Functions over sequences of `Value`s and numbers. On plain numbers they return floats."""

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from autograd_core import ops
from autograd_core.op import as_float
from autograd_core.value import Value, peek, weighted_sum

Scalar = Value | float


def scalars(values: Iterable[Any], name: str) -> tuple[Any, ...]:
    """A flat sequence in any form, as a tuple in which the plain numbers are floats."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if not isinstance(values, Iterable) or isinstance(values, (str, bytes, dict)):
        raise TypeError(f"{name} needs a sequence of numbers or Values, got {values!r:.60}")
    return tuple([x if type(x) is Value or type(x) is float else _scalar(x, name) for x in values])


def _scalar(x: Any, name: str) -> Any:
    number = as_float(x)
    if number is None and (not hasattr(x, "_apply") or hasattr(x, "__len__")):
        raise TypeError(f"{name} needs a flat sequence of numbers or Values, but found {x!r:.60}")
    return x if number is None else number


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
    return ops.total(*scalars(values, "sum"))


@overload
def mean(values: Iterable[float]) -> float: ...
@overload
def mean(values: Iterable[Scalar]) -> Value: ...
def mean(values: Iterable[Any]) -> Any:
    """The arithmetic mean of the values."""
    items = _some(values, "mean")
    return ops.total(*items) / len(items)


@overload
def dot(a: Iterable[float], b: Iterable[float]) -> float: ...
@overload
def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Value: ...
def dot(a: Any, b: Any) -> Any:
    """The sum of the products of two equally long sequences, as one node."""
    node = weighted_sum(a, b)
    if node is not None:
        return node
    a, b = scalars(a, "dot"), scalars(b, "dot")
    if len(a) != len(b):
        raise ValueError(f"dot needs sequences of the same length, got {len(a)} and {len(b)}")
    node = weighted_sum(a, b)
    return ops.dot(*a, *b) if node is None else node


@overload
def take(values: Iterable[float], index: float) -> float: ...
@overload
def take(values: Iterable[Scalar], index: Scalar) -> Value: ...
def take(values: Iterable[Any], index: Any) -> Any:
    """`values[index]`, where the index may be a `Value`. It must count from 0, within range."""
    items = _some(values, "take")
    index = _scalar(index, "take's index")
    # On a Value this test becomes a guard, so compiled code checks the range too.
    if isinstance(index, (Value, float)) and not (
        (index >= 0) & (index < len(items)) & (ops.floor(index) == index)
    ):
        raise IndexError(f"index {peek(index):g} is not a whole number from 0 to {len(items) - 1}")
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
    return ops.logsumexp(*_some(values, "logsumexp"))


@overload
def softmax(values: Iterable[float]) -> list[float]: ...
@overload
def softmax(values: Iterable[Scalar]) -> list[Value]: ...
def softmax(values: Iterable[Any]) -> list[Any]:
    """exp(v) / sum(exp(v) for v in values) for each value, without overflow."""
    logits = _some(values, "softmax")
    # Measured from the largest, which becomes a constant 0, its slope p(1 - p) is the sum of the
    # others' and does not cancel when p is nearly 1.
    top = ops.argmax(*logits)
    peak = ops.take(top, *logits)
    gaps = [ops.where((top == i) & (z == z), 0.0, z - peak) for i, z in enumerate(logits)]
    total = ops.logsumexp(*gaps)
    return [ops.softmax(gap, total) for gap in gaps]
