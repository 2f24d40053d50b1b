"""What works along the axes of fields: subscripts, reductions and products.

Each function has the parameters of NumPy's own, as far as they are captured.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_core import functions, ops, special
from autograd_core.compiler import lapack
from autograd_core.compiler.capture.arrays.fields import (
    Fields,
    as_value,
    flattened,
    is_long,
    is_one,
    size,
)
from autograd_core.compiler.capture.python.indexing import clamped
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.lazy import Field, Index, Lazy, Reader
from autograd_core.compiler.capture.symbolic.numbers import Number, value_of
from autograd_core.compiler.capture.symbolic.tables import Grid
from autograd_core.value import Value

ALL = slice(None)
_THINNEST, _MANY_VALUES = 8, 2000  # For BLAS: the sides of a product, and the `Value`s in a factor.

FOLDS: dict[Any, tuple[Any, float]] = {
    np.add: (operator.add, 0.0),
    np.multiply: (operator.mul, 1.0),
    np.maximum: (ops.maximum, -math.inf),
    np.minimum: (ops.minimum, math.inf),
    np.logaddexp: (special.logaddexp, -math.inf),
}


def subscript(work: Fields, a: Any, key: Any) -> Field:
    """`a[key]`, for integers, slices and new axes, or one plain array of places or of bools."""
    field, keys = work.of(a), list(key) if type(key) is tuple else [key]
    spare = len(field.shape) - sum(k is not None and k is not ... for k in keys)
    gaps = [i for i, k in enumerate(keys) if k is ...] or [len(keys)]
    if spare < 0 or len(gaps) > 1:
        work.give_up()
    keys[gaps[0] : gaps[0] + 1] = [ALL] * spare
    lengths, shape = iter(field.shape), list[Any]()
    places: list[tuple[int | None, Any]] = []  # For each old axis: the new one, and the way back.
    for k in keys:
        if k is None:
            shape.append(1)
        elif numbers.is_scalar(k) and numbers.kinds_of(k).isdisjoint({bool, np.bool_}):
            places.append((None, _place(work, k, next(lengths))))
        else:
            if type(k) is slice:
                length, at = _sliced(work, k, next(lengths))
            elif all(x is k or type(x) is slice or x is None for x in keys):
                length, at = _picked(work, k, next(lengths))
            else:
                work.give_up("its subscript is not captured")
            places.append((len(shape), at))
            shape.append(length)
    if sum(not (k is None or type(k) is slice or numbers.is_scalar(k)) for k in keys) > 1:
        work.give_up("its subscript is not captured")
    return work.moved(field, shape, lambda i: [x if n is None else x(i[n]) for n, x in places])


def _place(work: Fields, index: Any, length: Any) -> Any:
    axis = Lazy(Field((length,), lambda *_: work.give_up()), work.origins, work.give_up)
    return clamped(work.indexer.place(index, axis, work.origins), length)


def _sliced(work: Fields, cut: slice, length: Any) -> tuple[Any, Any]:
    if cut.start is None and cut.stop is None and cut.step is None:
        return length, lambda i: i
    items = work.iteration.sliced(work.iteration.adapters[range](work.site, length), cut, work.site)
    return items.length, items.at


def _picked(work: Fields, key: Any, length: Any) -> tuple[Any, Any]:
    field = work.of(key)
    if type(key) in (Lazy, Grid) or field.kind not in "biu" or len(field.shape) != 1:
        work.give_up("its subscript is not captured")
    if not isinstance(getattr(key, "real", key), (np.ndarray, list)):
        work.give_up("its subscript holds Values")
    if field.kind == "b":
        work.same(field.shape[0], length)
        key = work.natives.pure(np.flatnonzero, [key])
    grid = work.tabler.grid(key)
    if grid is None:
        work.give_up()
    # Eagerly every place is checked, whether or not its element is used.
    for extreme in np.min, np.max:
        _place(work, work.natives.pure(extreme, [key], {"initial": 0}), length)

    def at(i: Any) -> Any:
        place = work.tabler.at(grid, i, work.origins).value
        place = ops.where(place < 0, place + value_of(length), place)
        last = numbers.bounds(length)[1] - 1
        return clamped(Number(place, numbers.INT, work.origins, False, 0, last), length)

    return grid.length, at


def transpose(work: Fields, a: Any) -> Field:
    field = work.of(a)
    return work.moved(field, field.shape[::-1], reversed)


def reshape(work: Fields, a: Any, shape: Any) -> Field:
    field, lengths = work.of(a), list(shape) if type(shape) in (tuple, list) else [shape]
    lengths = [work.indexer.integer(length, work.origins) for length in lengths]
    free = [i for i, length in enumerate(lengths) if type(length) is int and length == -1]
    given = [length for i, length in enumerate(lengths) if i not in free]
    if len(free) > 1 or any(numbers.sample(length) < 1 for length in given):
        work.give_up()
    total, known = size(field.shape), size(given)
    for length in given:
        work.recorder.require(value_of(length) >= 1, frozenset())
    for i in free:
        lengths[i] = total if is_one(known) else total // known
    if not (free and is_one(known)):
        work.same(total, size(lengths))

    def source(index: Index) -> Index:
        moving = [axis for axis, length in enumerate(lengths) if not is_one(length)]
        place = flattened(*[tuple([x[axis] for axis in moving]) for x in (index, lengths)])
        old: list[Any] = [0] * len(field.shape)
        first, *later = [i for i, length in enumerate(field.shape) if not is_one(length)] or [0]
        for axis in reversed(later):
            place, old[axis] = place // field.shape[axis], place % field.shape[axis]
        old[first] = place
        return tuple(old)

    return work.moved(field, lengths, source) if field.shape else work.give_up()


def ravel(work: Fields, a: Any) -> Field:
    field = work.of(a)
    return field if len(field.shape) == 1 else reshape(work, field, -1)


def diagonal(work: Fields, a: Any) -> Field:
    field = work.of(a)
    if len(field.shape) != 2:
        work.give_up()
    return work.moved(field, [work.same(*field.shape)], lambda index: index * 2)


def diag(work: Fields, v: Any) -> Field:
    field = work.of(v)
    if len(field.shape) != 1:
        return diagonal(work, field)

    def element(read: Reader, index: Index) -> Value:
        return as_value(ops.where(value_of(index[0] == index[1]), read(field, index[:1]), 0.0))

    return Field(field.shape * 2, element)


def stack(work: Fields, arrays: Any, axis: int = 0) -> Field:
    if type(arrays) not in (list, tuple) or is_long(len(arrays)):
        work.give_up()
    fields = list(map(work.of, arrays))
    shape = list(fields[0].shape)
    for field in fields:
        if len(field.shape) != len(shape) or {f.kind for f in fields}.isdisjoint("O"):
            work.give_up()
        shape = list(map(work.same, shape, field.shape, strict=True))
    axis = normalize_axis_index(axis, len(shape) + 1)

    def element(read: Reader, index: Index) -> Value:
        which, rest = index[axis], index[:axis] + index[axis + 1 :]
        if type(which) is int:
            return read(fields[which], rest)
        return as_value(ops.take(which.value, *[read(field, rest) for field in fields]))

    return Field((*shape[:axis], len(fields), *shape[axis:]), element)


def column_stack(work: Fields, tup: Any) -> Field:
    field = stack(work, tup, 1)
    return field if len(field.shape) == 2 else work.give_up()


def concatenate(work: Fields, arrays: Any, /) -> Field:
    if type(arrays) not in (list, tuple) or is_long(len(arrays)):
        work.give_up()
    fields = [vector(work, a) for a in arrays]
    if "O" not in [field.kind for field in fields] or 0 in [field.count for field in fields]:
        work.give_up()
    log, end = work.control.new_log(work.origins), 0
    for field in fields:
        work.write(field, log, end)
        end += field.shape[0]
    return work.loaded(log, (end,))


def diff(work: Fields, a: Any) -> Field:
    if work.of(a).kind != "O":
        work.give_up()
    return work.map(operator.sub, *_neighbours(work, a))


def trapezoid(work: Fields, y: Any, x: Any = None, dx: Any = 1.0) -> Field:
    widths = dx if x is None else work.map(operator.sub, *_neighbours(work, x))
    areas = work.map(lambda width, a, b: width * (a + b) / 2.0, widths, *_neighbours(work, y))
    return reduced(np.add, work, areas, -1)


def _neighbours(work: Fields, a: Any) -> list[Field]:
    return [subscript(work, a, (..., cut)) for cut in (slice(1, None), slice(-1))]


# Reductions.


def _axes(field: Field, axis: Any) -> Sequence[int]:
    every = range(len(field.shape))
    return sorted(normalize_axis_tuple(every if axis is None else axis, len(every)))


def reduced(ufunc: Any, work: Fields, a: Any, axis: Any = None, *, keepdims: bool = False) -> Field:
    """`ufunc.reduce`, over all axes unless told."""
    field = work.of(a)
    if field.kind != "O" and ufunc is not np.add:
        work.give_up()
    axes = _axes(field, axis)
    result = work.fold(*FOLDS[ufunc], field, axes)
    keys = tuple([None if i in axes else ALL for i in range(len(field.shape))])
    return subscript(work, result, keys) if keepdims else result


def accumulated(ufunc: Any, work: Fields, a: Any, axis: Any = None) -> Field:
    """`ufunc.accumulate`, over the flattened array unless told."""
    field = ravel(work, a) if axis is None else work.of(a)
    axis, (combine, start) = normalize_axis_index(axis or 0, len(field.shape)), FOLDS[ufunc]
    if field.kind != "O":
        work.give_up()
    log, heap = work.control.new_log(work.origins), work.heap

    def line(_: Reader, others: Index) -> None:
        total = heap.cell(Value(start))

        def step(read: Reader, along: Index) -> None:
            index = others[:axis] + along + others[axis:]
            item = read(field, index)
            following = combine(total.cell_contents, item)
            if math.isinf(start):  # A first item that ties with it would lose slope.
                following = ops.where(value_of(along[0]) == 0, item, following)
            heap.set(total, following)
            log.write(flattened(index, field.shape), total.cell_contents)

        work.each(field.shape[axis : axis + 1], step)

    work.each(field.shape[:axis] + field.shape[axis + 1 :], line)
    return work.loaded(log, field.shape)


def _count(field: Field, axis: Any) -> Any:
    return size([field.shape[i] for i in _axes(field, axis)])


def mean(work: Fields, a: Any, axis: Any = None, *, keepdims: bool = False) -> Field:
    total = reduced(np.add, work, a, axis, keepdims=keepdims)
    return work.map(operator.truediv, total, _count(work.of(a), axis))


def var(work: Fields, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Field:
    squares = work.map(lambda x, m: (x - m) ** 2, a, mean(work, a, axis, keepdims=True))
    total = reduced(np.add, work, squares, axis, keepdims=keepdims)
    freedom = value_of(_count(squares, axis) - ddof)
    work.recorder.require(freedom > 0, frozenset())
    return work.map(operator.truediv, total, freedom)


def std(work: Fields, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Field:
    return work.map(ops.sqrt, var(work, a, axis, ddof=ddof, keepdims=keepdims))


def nansum(work: Fields, a: Any, axis: Any = None, *, keepdims: bool = False) -> Field:
    present = work.map(lambda x: ops.where(x == x, x, 0.0), a)
    return reduced(np.add, work, present, axis, keepdims=keepdims)


def nanmean(work: Fields, a: Any, axis: Any = None, *, keepdims: bool = False) -> Field:
    count = reduced(np.add, work, work.map(lambda x: x == x, a), axis, keepdims=keepdims)
    return work.map(ops.divide, nansum(work, a, axis, keepdims=keepdims), count)


def average(work: Fields, a: Any, *, weights: Any = None) -> Field:
    if weights is None:
        return mean(work, a)
    return work.map(ops.divide, inner(work, a, weights), reduced(np.add, work, weights))


def norm(work: Fields, x: Any, *, axis: Any = None, keepdims: bool = False) -> Field:
    total = reduced(np.add, work, work.map(lambda x: x * x, x), axis, keepdims=keepdims)
    return work.map(lambda x: ops.where(x == 0, 0.0, ops.sqrt(x)), total)


def logsumexp(work: Fields, values: Any) -> Field:
    field = vector(work, values)
    if not is_long(field.shape[0]):
        work.give_up()
    top = reduced(np.maximum, work, work.map(ops.detach, field))
    shift = work.map(lambda x: ops.where(abs(x) < math.inf, x, 0.0), top)
    total = reduced(np.add, work, work.map(lambda x, by: ops.exp(x - by), field, shift))
    return work.map(lambda x, by: ops.log(x) + by, total, shift)


def vector(work: Fields, a: Any) -> Field:
    """An operand that must have one axis."""
    field = work.of(a)
    return field if len(field.shape) == 1 else work.give_up()


# Products.


def inner(work: Fields, a: Any, b: Any) -> Field:
    return matmul(work, vector(work, a), vector(work, b))


def outer(work: Fields, a: Any, b: Any) -> Field:
    return work.map(operator.mul, subscript(work, vector(work, a), (ALL, None)), vector(work, b))


def matmul(work: Fields, a: Any, b: Any) -> Field:
    left, right = work.of(a), work.of(b)
    if not {len(left.shape), len(right.shape)} <= {1, 2}:
        work.give_up()
    length, split = work.same(left.shape[-1], right.shape[0]), len(left.shape) - 1
    shape = *left.shape[:-1], *right.shape[1:]

    if len(shape) == 2 and _is_worth_blas(left, right):
        left, right = work.fixed(left), work.fixed(right)
        return work.called(lapack.PRODUCT, (left.shape[0], right.shape[1]), left, right)

    def factors(read: Reader, index: Index, k: Any) -> tuple[Value, Value]:
        return read(left, (*index[:split], k)), read(right, (k, *index[split:]))

    def element(read: Reader, index: Index) -> Value:
        pairs = [factors(read, index, k) for k in range(length)]
        return as_value(functions.dot([x for x, _ in pairs], [y for _, y in pairs]))

    # Where one side is a real array of Values, there is a node for each term already.
    if type(length) is int and (left.real or right.real or not is_long(length)):
        once = not (shape or work.recorder.regions)
        if not (once and is_long(length) and Lazy in (type(a), type(b))):
            return Field(shape, element)
        work.control.large.add(work.site)  # The formula would be written out for each term.
    terms = Field((*shape, length), lambda read, i: operator.mul(*factors(read, i[:-1], i[-1])))
    return reduced(np.add, work, terms, -1)


def _is_worth_blas(left: Field, right: Field) -> bool:
    """Whether a loop's body would be too large. The price is a compilation for each size."""
    values = max(x.count * x.real for x in (left, right))
    wide = is_long(left.shape[0]) and is_long(right.shape[1])  # Loops would then have to nest.
    thinnest = min(map(numbers.sample, left.shape + right.shape))
    return thinnest >= _THINNEST and values >= _MANY_VALUES // (4 if wide else 1)
