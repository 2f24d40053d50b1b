"""Whether a call on arrays is worth capturing whole, and not with a node for each element."""

import operator
from typing import Any

import numpy as np

from autograd_core import functions
from autograd_core.arrays.protocols import Array, Selector
from autograd_core.compiler.capture.arrays import labels, matrices
from autograd_core.compiler.capture.arrays.fields import LONG, is_filled
from autograd_core.compiler.capture.containers import is_table
from autograd_core.compiler.capture.recorder import recording
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid
from autograd_core.value import Value

_SUMS = (
    sum,
    np.sum,
    np.mean,
    functions.sum,
    functions.mean,
)  # These take a list item by item.


def loop(f: Any, operands: list[Any], is_operator: bool) -> bool:
    """Whether the call is to be a formula. `is_operator` says that it is Python's own."""
    if Lazy in map(type, operands):
        return True
    return _has_no_nodes(f, operands, is_operator) or _meets_long_data(f, operands)


def lapack(operands: list[Any]) -> bool:
    """Whether the first is a large matrix or a stack of those, and there are `Value`s."""
    first = operands[0].real if type(operands[0]) is Data else operands[0]
    shape = first.shape if isinstance(first, (np.ndarray, Lazy)) else ()
    large = len(shape) >= 2 and numbers.sample(shape[-1]) > matrices.LARGE
    return large and not {Lazy, Array}.isdisjoint(map(type, operands))


def _has_no_nodes(f: Any, operands: list[Any], is_operator: bool) -> bool:
    """Whether a call takes as an array what a loop has filled, or a row of any length."""
    if f is operator.getitem:
        whole, key = operands
        return type(whole) is not list and type(key) is slice and is_filled(whole)
    if any(type(x) is Ragged and x.container is Array for x in operands):
        return True
    kinds = [x.container if type(x) in (Data, Grid) else type(x) for x in operands]
    takes_lists = f not in _SUMS and (not is_operator or np.ndarray in kinds or Array in kinds)
    return any(is_filled(x) and (takes_lists or type(x) is not list) for x in operands)


def _meets_long_data(f: Any, operands: list[Any]) -> bool:
    """Whether a few `Value`s meet an array of plain numbers that is much longer."""
    values = longest = 0
    for x in operands:
        if type(x) in (Array, Selector):
            values = max(values, x.size)
        elif isinstance(x, Value) or (type(x) is Number and x.boxed is not False):
            values = max(values, 1)
        elif type(x) is Grid and x.container is np.ndarray:
            longest = max(longest, int(numbers.sample(x.length)), *x.layout.row)
        elif is_table(array := labels.real(x)):
            longest = longest if labels.numbers_in(array) is None else max(longest, len(array))
        elif type(array) is np.ndarray:
            longest = max(longest, *array.shape, 0) if array.dtype.kind in "biuf" else longest
        elif isinstance(x, Symbolic) and type(x) is not Number:
            return False
    if f is operator.getitem and type(operands[0]) is not Array:
        return False
    return (
        longest > LONG and values > 0 and (2 * values <= longest or _multiplies_rows(f, operands))
    )


def _multiplies_rows(f: Any, operands: list[Any]) -> bool:
    """Whether many rows meet `Value`s in a product that, written out, no kernel would fit."""
    if f not in (operator.matmul, np.matmul, np.dot) or len(operands) != 2:
        return False
    for axis, (rows, values) in enumerate([operands, operands[::-1]]):
        table = labels.real(rows)
        long = type(table) is np.ndarray and table.ndim == 2 and table.shape[axis] > LONG
        if long and table.dtype != object and type(values) is Array:
            inputs = values.ndim == 2 and id(values.flat[0]) in map(id, recording().inputs)
            return type(rows) is Data or inputs
    return False
