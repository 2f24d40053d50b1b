# cython: infer_types=True
"""The commonest call of a program, one row on a known path, in a fraction of a microsecond.

At that scale Python's own overhead is most of the time, so Cython compiles this file.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from autograd_core.bulk import get_data
from autograd_core.modes import LOCAL, OPEN

if cython.compiled:
    from cython.cimports.cpython.object import freefunc  # The type `void (*)(void *)`.

_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)
_BRIEF = 20_000  # So few multiply-adds are over sooner than the GIL could change hands.


def one_row(paths: Any, task: object, x: Any, shape: tuple[int, ...]) -> Any:
    """A task's results for `x`, or None if this call needs the general route."""
    if type(x) is _ARRAY:
        if x.dtype is not _FLOAT or x.shape != shape:
            return None
    elif type(x) is list or type(x) is tuple:
        if (len(x),) != shape:
            return None
        for number in x:
            if not isinstance(number, (float, int)):
                return None
    elif shape or not isinstance(x, (float, int)):
        return None
    if (OPEN and LOCAL.mode.detector is not None) or paths.watch.rebound():
        return None

    path = paths.root
    while path is not None and (kernel := path.direct.get(task)) is not None:
        space = kernel.borrow()
        space.row[...] = x
        if path.captured:
            space.weights[kernel.model.places] = get_data(path.captured)
        if cython.compiled and kernel.work < _BRIEF:
            start: cython.size_t = kernel.start
            frame: cython.size_t = space.frame_address
            function = cython.cast(freefunc, cython.cast(cython.p_void, start))
            function(cython.cast(cython.p_void, frame))
        else:
            kernel.function(space.frame_address)
        results = space.results.copy()
        passed = int(space.passed.item()) if path.guards else 0
        kernel.idle.append(space)
        if passed == path.guards:
            return results if kernel.exact or np.isfinite(results).all() else None
        path = path.forks.get(passed)
    return None
