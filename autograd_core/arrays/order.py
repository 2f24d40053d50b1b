"""NumPy's functions that depend on order: sorting, quantiles, extremes' places, interpolation.

Eagerly each looks at the numbers and picks among the values. A recording cannot, as the order may
be another next time, so there the same choices are made by ops.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core import functions, ops
from autograd_core.arrays.protocols import each, handed, implements, objects, unsupported
from autograd_core.arrays.ufuncs import along, delivered
from autograd_core.modes import current
from autograd_core.value import Value, peek


def known(items: Sequence[Any]) -> NDArray[np.float64] | None:
    """The items' numbers, or None if a replay may find others."""
    changing = [x for x in items if hasattr(x, "_apply")]
    if changing and (current().recorder is not None or not isinstance(changing[0], Value)):
        return None
    return np.array([peek(x) for x in items])


def pick(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`, for an index in range that is an int or was made by ops."""
    return items[index] if type(index) is int else ops.take(index, *items)


def _sorted(items: list[Any]) -> tuple[list[Any], list[Any]]:
    """The items in order, and the place that each had. Ties keep their order, and NaN goes last."""
    numbers = known(items)
    if numbers is not None:
        order = np.argsort(numbers, kind="stable").tolist()
        return [items[i] for i in order], order
    places: list[Any] = list(range(len(items)))
    for i, j in _merge_exchange(len(items)):
        a, b = items[i], items[j]
        later, earlier = ops.logical_or(a > b, a != a), ops.logical_or(b > a, b != b)
        swap = ops.where(later == earlier, places[i] > places[j], later)
        for row in items, places:
            row[i], row[j] = ops.where(swap, row[j], row[i]), ops.where(swap, row[i], row[j])
    return items, places


def _merge_exchange(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's sorting network: about n log²(n) / 4 pairs of places, to put in order in turn."""
    top = p = 1 << max(n - 1, 1).bit_length() - 1
    while p:
        q, r, gap = top, 0, p
        while gap:
            yield from ((i, i + gap) for i in range(n - gap) if i & p == r)
            q, r, gap = q // 2, p, q - p
        p //= 2


def _rearranged(a: Any, axis: int | None, part: int) -> NDArray[Any]:
    items = objects(a).ravel() if axis is None else np.moveaxis(objects(a), axis, -1)
    result = np.empty(items.shape, object)
    for index in np.ndindex(items.shape[:-1]):
        result[index] = _sorted(items[index].tolist())[part]
    return result if axis is None else np.moveaxis(result, -1, axis)


@implements(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return handed(_rearranged(a, axis, 0))


@implements(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return handed(_rearranged(a, axis, 1), np.intp)


@implements(np.argmax)
def _argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    places = along(functions.argmax, objects(a), axis, keepdims)
    return delivered(each(lambda i: int(i) if type(i) is float else i, places), out, np.intp)


@implements(np.argmin)
def _argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _argmax(-objects(a), axis, out, keepdims=keepdims)


@implements(np.quantile)
def _quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    if method != "linear":
        raise unsupported(f"a quantile by the method {method!r}")
    shares = np.asarray(q)
    if shares.dtype == object or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"quantiles must be plain numbers from 0 to 1, got {q!r:.60}")
    rows = along(lambda items: _sorted(items)[0], objects(a), axis, keepdims)
    shares = shares.reshape(shares.shape + (1,) * rows.ndim)
    return handed(each(lambda row, share: between(row.__getitem__, len(row), share), rows, shares))


def between(ordered: Callable[[int], Any], count: int, share: float) -> Any:
    """A quantile of so many items, given the function that finds the one of each rank."""
    if not count:
        return math.nan
    whole, fraction = divmod(share * (count - 1), 1)
    low, last = ordered(int(whole)), ordered(count - 1)
    result = (1 - fraction) * low + fraction * ordered(int(whole) + 1) if fraction else low
    return ops.where(last != last, last, result)


@implements(np.percentile)
def _percentile(a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return _quantile(a, np.divide(q, 100), *args, **options)


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantile(a, 0.5, axis, keepdims=keepdims)


def _counter(table: list[Any], side: str) -> Callable[[Any], Any]:
    """A function that counts the entries to the left of a number. For NaN that is all of them."""
    numbers = known(table)
    beyond: Any = {"left": ops.greater_equal, "right": ops.greater}[side]

    def count(x: Any) -> Any:
        if numbers is not None and known([x]) is not None:
            return len(table) - int(np.count_nonzero(beyond.ufunc(numbers, peek(x))))
        return len(table) - functions.sum([beyond(entry, x) for entry in table])

    return count


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    return handed(each(_counter(objects(a).tolist(), side), v), np.intp)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = objects(xp), objects(fp)
    if knots.ndim != 1 or knots.shape != heights.shape or not knots.size:
        raise ValueError(
            f"interp needs xp and fp flat, equally long and not empty; got the shapes "
            f"{knots.shape} and {heights.shape}"
        )
    xs, ys = knots.tolist(), heights.tolist()
    inner_knots_passed = _counter(xs[1:-1], "right")
    starts, ends = slice(max(len(xs) - 1, 1)), slice(min(len(xs) - 1, 1), None)
    segments = xs[starts], xs[ends], ys[starts], ys[ends]

    def at(t: Any) -> Any:
        i = inner_knots_passed(t)
        x0, x1, y0, y1 = (pick(column, i) for column in segments)
        y = ops.where(t >= xs[-1], ys[-1], y0 + ops.divide(y1 - y0, x1 - x0) * (t - x0))
        y = y if right is None else ops.where(t > xs[-1], right, y)
        return ops.where(t < xs[0], ys[0] if left is None else left, y)

    return handed(each(at, x))
