"""Where NumPy meets the engine: ops on arrays, and NumPy's ufuncs on `Value`s.

The engine's operators call this module, so it imports none of the engine. `ufuncs` fills its table.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

UFUNCS: dict[str, Callable[..., Any]] = {}
"""What stands in for each ufunc. It goes by name, so that SciPy's need no import."""

# A NumPy scalar on the left of an operator is common, and the operators are the quick way.
_OPERATORS: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Apply a ufunc to inputs of which at least one is a `Value`."""
    if method == "__call__" and not options:
        if ufunc in _OPERATORS and isinstance(inputs[0], (np.floating, np.integer)):
            return _OPERATORS[ufunc](float(inputs[0]), inputs[1])
        if ufunc.__name__ in UFUNCS:
            return UFUNCS[ufunc.__name__](*inputs)
    # NumPy's loops over objects do the rest with operators and methods.
    return getattr(ufunc, method)(*[np.asarray(x, dtype=object) for x in inputs], **options)


def broadcast(op: Any, operands: Sequence[Any]) -> Any:
    """Apply an op to each element of arrays or lists."""
    arrays = [np.asarray(operand) for operand in operands]
    for operand, array in zip(operands, arrays, strict=True):
        # NumPy wraps any object at all in an array with no axes.
        wrapped = array.dtype == object and not array.ndim and not hasattr(array[()], "_apply")
        if wrapped or array.dtype.kind not in "biufO":
            raise TypeError(f"{op.name} needs real numbers or Values, got {operand!r:.60}")
    with np.errstate(all="ignore"):
        if object in [array.dtype for array in arrays]:
            return np.frompyfunc(op, len(arrays), 1)(*arrays)
        if not op.builtin:  # A user's rules may take only one float at a time.
            return np.frompyfunc(op, len(arrays), 1)(*arrays).astype(np.float64)
        rule = op.ufunc or op.value
        return np.asarray(rule(*[np.asarray(a, np.float64) for a in arrays]), np.float64)
