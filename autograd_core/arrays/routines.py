"""`array`, and NumPy's functions other than ufuncs, sorting and linear algebra."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core import ops, special
from autograd_core.arrays.protocols import (
    FUNCTIONS,
    Array,
    Selector,
    each,
    handed,
    implements,
    kinds,
    numpys_own,
    objects,
    unsupported,
)
from autograd_core.arrays.ufuncs import delivered
from autograd_core.functions import scalars

# NumPy's own code for these only moves elements, or computes with operators and ufuncs.
_RIGHT_AS_THEY_ARE = """
    shape ndim size result_type can_cast may_share_memory shares_memory real imag isreal iscomplex
    isrealobj iscomplexobj array_repr array_str array2string save savez savez_compressed
    copy empty_like zeros_like ones_like full_like astype copyto put putmask place put_along_axis
    reshape ravel squeeze expand_dims atleast_1d atleast_2d atleast_3d broadcast_to broadcast_arrays
    transpose matrix_transpose swapaxes moveaxis rollaxis flip fliplr flipud rot90 roll meshgrid
    concatenate stack hstack vstack dstack column_stack block append insert delete pad resize
    split array_split hsplit vsplit dsplit unstack tile repeat take take_along_axis choose compress
    extract diag diagflat diagonal fill_diagonal tril triu diag_indices_from tril_indices_from
    triu_indices_from nonzero flatnonzero argwhere trim_zeros array_equal array_equiv
    apply_along_axis apply_over_axes lib.stride_tricks.sliding_window_view
    sum prod mean var std max min amax amin ptp any all cumsum cumprod cumulative_sum
    cumulative_prod clip diff ediff1d trapezoid trace outer inner vdot kron cross tensordot einsum
    convolve correlate polyval polyadd polysub polymul polyder polyint vander
    linalg.matmul linalg.multi_dot linalg.outer linalg.cross linalg.tensordot linalg.trace
    linalg.diagonal linalg.matrix_transpose linalg.matrix_power linalg.vecdot
"""

for _path in _RIGHT_AS_THEY_ARE.split():
    _function: Any = np
    for _name in _path.split("."):
        _function = getattr(_function, _name, None)  # A few came after NumPy 2.0.
    FUNCTIONS[_function] = partial(numpys_own, _function)


def array(values: Any) -> Array:
    """An `Array` of these `Value`s and numbers, which may be nested as for `np.array`.

    The numbers stay plain floats, so `ac.array(np.zeros(n))` is room to put values in.
    """
    items = objects(values)
    flat = scalars(items.ravel().tolist(), "array")
    return np.fromiter(flat, object, len(flat)).reshape(items.shape).view(Array)


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(objects(condition))
    a, b = choices
    if isinstance(condition, np.ndarray) and condition.dtype != object:
        result = np.where(condition, objects(a), objects(b))
    else:
        result = each(ops.where, condition, a, b)
    return handed(result, bool if kinds(choices) == {"b"} else object)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Any:
    """Each function is given all of `x`, so that the choice needs no guard."""
    x = array(x)
    lone = not isinstance(condlist, (list, tuple)) and np.ndim(condlist) <= x.ndim
    conditions = [condlist] if lone else list(condlist)
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(
            f"piecewise has {len(conditions)} conditions for {len(funclist)} functions"
        )
    pieces = [f(handed(x), *args, **options) if callable(f) else f for f in funclist]
    otherwise = pieces.pop() if len(pieces) > len(conditions) else 0.0
    # Where several conditions hold, the last counts.
    return _select(
        conditions[::-1], pieces[::-1], handed(np.broadcast_to(objects(otherwise), x.shape).copy())
    )


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = array(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if edge_order != 1:
        raise unsupported(f"np.gradient with edge_order={edge_order}")
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    found = [
        np.moveaxis(_slopes(np.moveaxis(f, along, -1), spacing), -1, along)
        for along, spacing in zip(axes, spacings, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _slopes(f: Any, spacing: Any) -> Any:
    """Differences along the last axis: central ones, but for its ends."""
    count, left, middle, right = f.shape[-1], f[..., :-2], f[..., 1:-1], f[..., 2:]
    steps = np.diff(array(spacing)) if np.ndim(spacing) else array([spacing] * (count - 1))
    if count < 2 or steps.shape != (count - 1,):
        raise ValueError("gradient needs two or more points on an axis, and a place for each")
    if not np.ndim(spacing) or (set(map(type, steps)) == {float} and len(set(steps)) == 1):
        inner = (right - left) / (2 * steps[0])
    else:
        a, b = steps[:-1], steps[1:]
        inner = -b / (a * (a + b)) * left + (b - a) / (a * b) * middle + a / (b * (a + b)) * right
    first, last = np.diff(f[..., :2]) / steps[0], np.diff(f[..., -2:]) / steps[-1]
    return np.concatenate([first, inner, last], -1)


@implements(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = array(a), array(b)
    if not (a.ndim and b.ndim):
        return delivered(a * b, out)
    return delivered(a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2)), out)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    return delivered(each(lambda x: special.round(x, decimals), a), out)


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    return special.sinc(x)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(array(a) != 0, axis, keepdims=keepdims)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = array(a), array(b)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.allclose)
def _allclose(*args: Any, **options: Any) -> Any:
    return array(_isclose(*args, **options)).all()


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    high = sys.float_info.max if posinf is None else posinf
    low = -sys.float_info.max if neginf is None else neginf
    items = array(x)
    result = _select([items != items, items == math.inf, items == -math.inf], [nan, high, low], x)
    return delivered(result, x if not copy and isinstance(x, Array) else None)


@implements(np.nansum)
def _nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(array(a), axis, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = _count_nonzero(~np.isnan(a), axis, keepdims=keepdims)
    return ops.divide(_nansum(a, axis, keepdims=keepdims), count)


@implements(np.nanvar)
def _nanvar(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: Any = False) -> Any:
    present = ~np.isnan(a)
    gaps = _where(present, a - _nanmean(a, axis, keepdims=True), 0.0)
    freedom = ops.maximum(_count_nonzero(present, axis, keepdims=keepdims) - ddof, 0.0)
    return ops.divide(np.sum(gaps * gaps, axis, keepdims=keepdims), freedom)


@implements(np.nanstd)
def _nanstd(*args: Any, **options: Any) -> Any:
    return ops.sqrt(_nanvar(*args, **options))


@implements(np.nanmax)
def _nanmax(a: Any, axis: Any = None, **options: Any) -> Any:
    return np.fmax.reduce(array(a), axis, **options)


@implements(np.nanmin)
def _nanmin(a: Any, axis: Any = None, **options: Any) -> Any:
    return np.fmin.reduce(array(a), axis, **options)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = array(a)
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    weights = array(weights)
    if weights.shape != a.shape:
        if weights.ndim != 1 or not isinstance(axis, int) or len(weights) != a.shape[axis]:
            raise ValueError(f"weights of shape {weights.shape} do not fit {a.shape} along {axis}")
        weights = weights.reshape(-1, *[1] * (a.ndim - 1 - axis % a.ndim))
        weights = np.broadcast_to(weights, a.shape)
    total = (a * weights).sum(axis, keepdims=keepdims)
    return ops.divide(total, weights.sum(axis, keepdims=keepdims))


@implements(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [array(x) for x in (m, y) if x is not None]
    rows = np.vstack([x if rowvar else x.T for x in parts])
    gaps = rows - rows.mean(axis=1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return handed((gaps @ gaps.T / max(freedom, 0)).squeeze())


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.atleast_2d(_cov(x, y, rowvar))
    spread = np.sqrt(covariance.diagonal())
    return handed((covariance / spread / spread[:, None]).squeeze())


@implements(np.unravel_index)
def _unravel_index(indices: Any, *args: Any, **options: Any) -> Any:
    return np.unravel_index(np.asarray(Selector(objects(indices), np.intp)), *args, **options)


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    return np.multiply.outer(shares, array(stop) - start) + start
