"""NumPy's ufuncs on a `Value`: `np.exp(v)`, `np.float32(2) * v`, `array + v`."""

import operator
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.op import TABLE

# By name, so that SciPy's need no import.
_OPS: dict[str, Any] = {op.ufunc.__name__: op for op in TABLE.values() if op.ufunc is not None}
_OPS |= {"maximum": ops.maximum, "minimum": ops.minimum, "fabs": ops.absolute}
_OPS |= {"logaddexp": ops.logsumexp, "expit": ops.sigmoid, "isnan": lambda x: x != x}

# A NumPy scalar on the left of an operator is common, and the operators are the quick way.
_OPERATORS: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def call(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Apply a ufunc to inputs of which at least one is a `Value`."""
    if method == "__call__" and not options:
        if ufunc in _OPERATORS and isinstance(inputs[0], (np.floating, np.integer)):
            return _OPERATORS[ufunc](float(inputs[0]), inputs[1])
        if ufunc.__name__ in _OPS:
            return _OPS[ufunc.__name__](*inputs)
    # NumPy's loops over objects do the rest with operators and methods.
    return getattr(ufunc, method)(*[np.asarray(x, dtype=object) for x in inputs], **options)
