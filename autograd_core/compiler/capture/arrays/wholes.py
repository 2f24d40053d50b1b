"""Decide which calls work on whole arrays, and what captures each."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from autograd_core import functions, modes, ops
from autograd_core.arrays import routines
from autograd_core.arrays.linalg import SlogdetResult
from autograd_core.arrays.protocols import UFUNCS, Array, Selector
from autograd_core.arrays.ufuncs import Elementwise
from autograd_core.compiler.capture.arrays import axes, bare, labels, matrices, sorting
from autograd_core.compiler.capture.arrays.fields import LONG, Fields, is_filled, size
from autograd_core.compiler.capture.containers import is_table
from autograd_core.compiler.capture.python.iteration import Iteration
from autograd_core.compiler.capture.python.objects import DataMethod
from autograd_core.compiler.capture.recorder import recording, uncut
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.lazy import Field, Lazy
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, is_static
from autograd_core.op import Op
from autograd_core.value import Value

Rule = Callable[..., Any]

_UFUNCS: dict[Any, Any] = {
    getattr(operator, own): getattr(np, name)
    for own, name in {
        **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
        **{"floordiv": "floor_divide", "mod": "remainder", "neg": "negative", "pos": "positive"},
        **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"},
        **{"ne": "not_equal", "and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor"},
        **{"invert": "invert", "abs": "absolute", "matmul": "matmul"},
    }.items()
} | {abs: np.absolute}


def _ufunc(ufunc: Elementwise, work: Fields, *operands: Any) -> Field:
    fields = list(map(work.of, operands))
    scalar, dtype = ufunc.on({field.kind for field in fields})
    return work.map(scalar, *fields, kind=np.dtype(dtype).kind)


def _outer(ufunc: Elementwise, work: Fields, a: Any, b: Any) -> Field:
    return _ufunc(ufunc, work, axes.subscript(work, a, (..., *[None] * len(work.of(b).shape))), b)


def _where(work: Fields, condition: Any, a: Any, b: Any, /) -> Field:
    masks = work.of(a).kind == work.of(b).kind == "b"
    return work.map(np.where, condition, a, b, kind="b" if masks else "O")


def _select(work: Fields, condlist: Any, choicelist: Any, default: Any = 0) -> Field:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(work, condition, choice, default)
    return work.of(default)


def _clip(work: Fields, a: Any, a_min: Any, a_max: Any) -> Field:
    for ufunc, limit in ("maximum", a_min), ("minimum", a_max):
        a = a if limit is None else _ufunc(UFUNCS[ufunc], work, a, limit)  # type: ignore[arg-type]
    return work.of(a)


def _along(f: Rule, place: int) -> Rule:
    """The rule for a function that goes element by element through one of its arguments."""

    def rule(work: Fields, *args: Any, **options: Any) -> Field:
        others, named = work.natives.as_values(([*args[:place], *args[place + 1 :]], options))
        if len(args) <= place or options.get("copy") is False or "out" in options:
            work.give_up()
        rest = [x.copy() if isinstance(x, (list, np.ndarray)) else x for x in others]
        return work.map(lambda x: f(*rest[:place], x, *rest[place:], **named), args[place])

    return rule


def _array(work: Fields, values: Any) -> Field:
    listed = type(values) in (list, tuple) and not is_filled(values)
    return axes.stack(work, values) if listed else work.map(_same, values)


def _same(x: Any) -> Any:
    return x


_RULES: dict[Any, Rule] = {
    **matrices.RULES,
    operator.getitem: axes.subscript,
    np.shape: lambda work, a: work.of(a).shape,
    np.ndim: lambda work, a: len(work.of(a).shape),
    np.size: lambda work, a: size(work.of(a).shape),
    np.copy: lambda work, a: work.of(a),
    **dict.fromkeys([routines.array, *bare.CONVERSIONS], _array),
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    **{f: _along(f, 0) for f in (np.sinc, np.round, np.nan_to_num, np.interp)},
    np.polyval: _along(np.polyval, 1),
    np.sum: partial(axes.reduced, np.add),
    np.prod: partial(axes.reduced, np.multiply),
    np.cumsum: partial(axes.accumulated, np.add),
    np.nansum: axes.nansum,
    np.nanmean: axes.nanmean,
    np.cumprod: partial(axes.accumulated, np.multiply),
    **{getattr(np, x): getattr(sorting, x) for x in ("sort", "median", "quantile", "percentile")},
    **dict.fromkeys([np.max, np.amax], partial(axes.reduced, np.maximum)),
    **dict.fromkeys([np.min, np.amin], partial(axes.reduced, np.minimum)),
    sum: lambda work, a, /: axes.reduced(np.add, work, a, 0),
    functions.sum: lambda work, values: axes.reduced(np.add, work, axes.vector(work, values)),
    functions.mean: lambda work, values: axes.mean(work, axes.vector(work, values)),
    functions.logsumexp: axes.logsumexp,
    np.linalg.norm: axes.norm,
    np.trace: lambda work, a: axes.reduced(np.add, work, axes.diagonal(work, a)),
    **dict.fromkeys([np.matmul, np.dot], axes.matmul),
    **dict.fromkeys([np.inner, np.vdot, functions.dot], axes.inner),
    **{
        getattr(np, name): getattr(axes, name)
        for name in (
            *("mean", "var", "std", "average", "diff", "trapezoid", "outer"),
            *("transpose", "diagonal", "diag", "stack", "column_stack", "reshape", "ravel"),
            *("concatenate", "roll"),
        )
    },
}
_VIEWS = operator.getitem, np.transpose, np.diagonal, np.diag, np.reshape, np.ravel, np.asarray
_JOINS = np.stack, np.column_stack, np.vstack, np.hstack, np.concatenate, np.array, routines.array
_SUMS = sum, np.sum, np.mean, functions.sum, functions.mean
_CALLABLES = np.ufunc, Op, BuiltinFunctionType, type(np.sum), type(_same), type(functions.sum)
_ARRAYS = frozenset([Lazy, Data, Grid, Ragged, np.ndarray, Array, list, tuple])


class Wholes:
    """Captures the calls of one recording that mix `Value`s with long arrays."""

    def __init__(self, iteration: Iteration) -> None:
        self._iteration, self._control = iteration, iteration.control

    def call(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """In a list, `f(*args, **kwargs)`, if that is such a call."""
        if type(f) is DataMethod and f.name == "dot" and f.data.container is np.ndarray:
            f, args = np.dot, [f.data, *args]
        elif type(f) is BuiltinFunctionType and f.__name__ == "dot":
            f, args = (np.dot, [f.__self__, *args]) if type(f.__self__) is np.ndarray else (f, args)
        operands = [*args, *kwargs.values()]
        if not isinstance(f, _CALLABLES) or not any(map(_is_array, operands)):
            return []
        if f in _JOINS and args and type(args[0]) in (list, tuple) and not is_filled(args[0]):
            operands = list(args[0])
            if Data in map(type, operands) and all(map(is_static, operands)):
                return self._joined(f, operands, args[1:], kwargs)
        elif f is np.select and all(type(x) in (list, tuple) for x in args[:2]):
            operands = [x for listed in args[:2] for x in listed]
        control, lazy = self._control, [x for x in operands if type(x) is Lazy]
        lapack = f in matrices.RULES and _is_worth_lapack(operands)
        if not (lazy or lapack or _has_no_nodes(f, operands) or _is_worth_a_loop(f, operands)):
            return []
        rule, line, function = _rule(f), control.line, _UFUNCS.get(f, f)
        labelled, is_bare = any(map(labels.has_labels, operands)), bare.applies(function, operands)
        if is_bare and (labelled or not bare.is_captured(function, operands)):
            return []
        lazily, flowing = line not in control.plan.banned, modes.current().grad
        cut = not flowing and _computes(f)
        if (
            rule is None
            or not (lazily or lapack)
            or control.flat
            or not (flowing or cut or f in _VIEWS)
        ):
            if rule is not None and control.plan.banned.get(line):
                control.note(line, "a Value for each element")
            return []
        work = Fields(self._iteration, numbers.origins_of(lazy) | {line})
        try:
            inspect.signature(rule).bind(work, *args, **kwargs)
        except TypeError:
            return []
        control.joined = True
        index = labels.Labels(work, f, args, kwargs) if labelled else None

        def finished(found: Any) -> Any:
            if type(found) is SlogdetResult:
                return SlogdetResult(*map(finished, found))
            if type(found) is not Field:
                return found
            field = work.map(ops.detach, found, kind=found.kind) if cut else found
            return work.result(field, self._on_lazy, lazily)

        with uncut():  # A formula means the same wherever it is read.
            found = rule(work, *(index.args if index else args), **kwargs)
            if is_bare:
                bare.checked(work, function, operands, found)
            result = finished(found)
        result = index.on(result) if index else bare.like(operands, result) if is_bare else result
        if f in _VIEWS and not numbers.is_scalar(result):
            control.heap.freeze(result, work.origins)  # A change would have to show in both.
            if args and (
                type(args[0]) is Lazy or (type(args[0]) is not list and is_filled(args[0]))
            ):
                control.heap.freeze(args[0], work.origins)
        return [result]

    def _joined(self, f: Any, parts: list[Any], rest: Sequence[Any], kwargs: Any) -> list[Any]:
        """A table that is put together from data, such as a design matrix."""
        if f is routines.array or "out" in kwargs or not is_static([*rest, *kwargs.values()]):
            return []
        return [self._iteration.tabler.derive(lambda *xs: f(xs, *rest, **kwargs), parts, {})]

    def _on_lazy(self, f: Any, *args: Any) -> Any:
        return (self.call(f, args, {}) or args[0].escape(""))[0]


def _computes(f: Any) -> bool:
    """Whether a function makes a new node for each result, so that `no_grad` cuts them all."""
    f = _UFUNCS.get(f, f)
    elementwise = isinstance(f, (np.ufunc, Op)) and f is not np.conjugate
    return elementwise or f in matrices.RULES or f in (np.sum, np.mean, np.dot, functions.sum)


def _is_array(x: Any) -> bool:
    return type(x) in _ARRAYS or (hasattr(type(x), "iloc") and is_table(x))


def _rule(f: Any) -> Rule | None:
    owner: Any = getattr(f, "__self__", None)
    f = _UFUNCS.get(f, f)
    if f in _RULES:
        return _RULES[f]
    if isinstance(f, Op):
        return (lambda work, *operands: work.map(f, *operands)) if f.arity > 0 else None
    if isinstance(owner, np.ufunc) and f.__name__ == "reduce" and owner in axes.FOLDS:
        return lambda work, a, axis=0, *, keepdims=False: axes.reduced(
            owner, work, a, axis, keepdims=keepdims
        )
    if isinstance(owner, np.ufunc) and f.__name__ == "accumulate" and owner in axes.FOLDS:
        return lambda work, a, axis=0: axes.accumulated(owner, work, a, operator.index(axis))
    outer = isinstance(owner, np.ufunc) and f.__name__ == "outer"
    ufunc = UFUNCS.get((owner if outer else f).__name__) if outer or type(f) is np.ufunc else None
    if not isinstance(ufunc, Elementwise):
        return None
    return partial(_outer if outer else _ufunc, ufunc)


def _has_no_nodes(f: Any, operands: list[Any]) -> bool:
    """Whether a call takes as an array what a loop has filled, or a row of any length."""
    if f is operator.getitem:
        whole, key = operands
        return type(whole) is not list and type(key) is slice and is_filled(whole)
    kinds = [x.container if type(x) in (Data, Grid, Ragged) else type(x) for x in operands]
    # To Python's own operators, and to the sums that take items as they come, a list is no array.
    lists = f not in _SUMS and (f not in _UFUNCS or np.ndarray in kinds or Array in kinds)
    return any(
        kind is Array if type(x) is Ragged else is_filled(x) and (lists or kind is not list)
        for x, kind in zip(operands, kinds, strict=True)
    )


def _is_worth_a_loop(f: Any, operands: list[Any]) -> bool:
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


def _is_worth_lapack(operands: list[Any]) -> bool:
    """Whether the first is a large matrix or a stack of those, and there are `Value`s."""
    first = operands[0].real if type(operands[0]) is Data else operands[0]
    shape = first.shape if isinstance(first, (np.ndarray, Lazy)) else ()
    large = len(shape) >= 2 and numbers.sample(shape[-1]) > matrices.LARGE
    return large and not {Lazy, Array}.isdisjoint(map(type, operands))
