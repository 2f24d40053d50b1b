"""An array of plain numbers that are not known while recording is an array of objects.

NumPy orders objects with `<` and finds no NaN among them, which is not what it does with floats.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_core.arrays.protocols import Array, Selector
from autograd_core.compiler.capture.recorder import recording
from autograd_core.compiler.capture.symbolic.numbers import Number, origins_of
from autograd_core.value import Value

Function = Callable[..., Any]

_BY_OPS = {"max", "min", "amax", "amin", "maximum", "minimum", "fmax", "fmin", "clip"}
_ORDERING = (
    *("nan", "arg", "sort", "median", "quantile", "percentile", "ptp", "unique", "partition"),
    *("searchsorted", "lexsort", "digitize", "histogram", "isin", "sign"),
)


def as_on_floats(f: Function, given: Sequence[Any], met: Sequence[Number]) -> Function:
    """The function to call in place of `f`, whose arguments hold these `Number`s."""
    if not orders(f, given):
        return f
    name = _numpys_name(f, given)
    holders = [_objects(x) for x in given if isinstance(x, (np.ndarray, list, tuple))]
    items = [*given, *[item for array in holders for item in array.flat]]
    if not holders or any(isinstance(x, (Value, Array, Selector)) for x in items):
        return f
    floats = all(x.boxed is False and x.kinds <= {float, np.float64} for x in met)
    if name not in _BY_OPS or not floats:
        recording().escape(origins_of(met), f"NumPy's `{name}` of it is not captured")

    def by_ops(first: Any, *args: Any, **kwargs: Any) -> Any:
        result = f(_objects(first).view(Array), *args, **kwargs)
        return result.view(np.ndarray) if isinstance(result, Array) else result

    return by_ops


def orders(f: Function, given: Sequence[Any]) -> bool:
    """Whether NumPy would compare plain objects for this, and so part from an `Array` at a tie."""
    name = _numpys_name(f, given)
    return name in _BY_OPS or name.startswith(_ORDERING)


def _objects(x: Any) -> Any:
    return np.asarray(x, object)


def _numpys_name(f: Any, given: Sequence[Any]) -> str:
    """Of a function, a method of an array, or the ufunc that a method belongs to. Or else ""."""
    if type(f) is partial:
        return str(f.args[0]) if f.args and isinstance(given[0], np.ndarray) else ""
    f = owner if isinstance(owner := getattr(f, "__self__", None), np.ufunc) else f
    numpys = isinstance(f, np.ufunc) or getattr(f, "__module__", "") == "numpy"
    return str(f.__name__) if numpys else ""
