"""Operators between a `Value` and a column of pandas, which hands them over to the `Value`."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

from autograd_core.arrays.protocols import Array, each

_SPELT_OPERATORS = "and", "or", "floor_divide", "remainder"
_COMPARISONS = "<", "<=", ">", ">=", "==", "!=", "and", "or"


class Priority:
    """A `__pandas_priority__` between a Series's and a DataFrame's.

    There is none for `series += value` and `np.add(series, value)`. pandas calls its own operator
    for those, and would not then try the reflected one.
    """

    def __get__(self, *owner: Any) -> int | None:
        frame: Any = sys._getframe()
        for _ in range(3):
            if frame and frame.f_code.co_name in ("_inplace_method", "array_ufunc"):
                return None
            frame = frame and frame.f_back
        return 3500


def on_column(op: Any, operands: Sequence[Any]) -> Any:
    """An operator on each item of a pandas Series. For other ops or operands, NotImplemented."""
    name = getattr(op, "name", "")
    if name.isidentifier() and name not in _SPELT_OPERATORS:
        return NotImplemented
    columns = [
        x for x in operands if getattr(x, "ndim", 0) == 1 and hasattr(x, "__pandas_priority__")
    ]
    if not columns:
        return NotImplemented
    from autograd_core.arrays.series import labelled

    items = each(op, *operands)
    return labelled(items.astype(bool) if name in _COMPARISONS else items.view(Array), columns[0])


def method_on_column(method: Any, other: Any) -> Any:
    """The same, given a bound method such as `value.__radd__`."""
    plain = method.__name__.replace("__r", "__")
    order = 1 if plain == method.__name__ else -1
    return on_column(getattr(operator, plain), (method.__self__, other)[::order])
