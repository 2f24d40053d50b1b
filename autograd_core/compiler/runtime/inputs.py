"""Check the numbers that users hand to native code, and put them in the form that it reads."""

from typing import Any

import numpy as np

from autograd_core.compiler.runtime.kernel import Floats
from autograd_core.op import as_float

_FLOAT = np.dtype(np.float64)


def as_floats(numbers: Any, name: str) -> Floats:
    """Real numbers in any container, dtype or layout, as a C-ordered array of float64."""
    if type(numbers) is np.ndarray and numbers.dtype is _FLOAT and numbers.flags.carray:
        return numbers
    if np.ma.isMaskedArray(numbers) and numbers.mask.any():
        raise ValueError(f"{name} has masked entries; fill or drop them")
    try:
        array = np.asarray(numbers)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length") from error
    if array.dtype.kind not in "biuf":
        for item in array.flat:
            if as_float(item) is None or array.dtype.kind in "mM":
                raise TypeError(f"{name} must hold plain real numbers, but has {item!r:.60}")
    return np.require(array, np.float64, ["C", "A", "E"])
