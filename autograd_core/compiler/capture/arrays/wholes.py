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
from autograd_core.arrays.protocols import UFUNCS, Array
from autograd_core.arrays.ufuncs import Elementwise
from autograd_core.compiler.capture.arrays import axes, bare, labels, matrices, sorting, worth
from autograd_core.compiler.capture.arrays.fields import Fields, is_filled, size
from autograd_core.compiler.capture.containers import is_table
from autograd_core.compiler.capture.python.iteration import Iteration
from autograd_core.compiler.capture.python.objects import DataMethod
from autograd_core.compiler.capture.recorder import uncut
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.lazy import Field, Lazy
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, is_static
from autograd_core.op import Op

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
    if a_min is not None and a_max is not None:  # At a tie this differs from the other two.
        return work.map(ops.clip, a, a_min, a_max)
    for ufunc, limit in ("maximum", a_min), ("minimum", a_max):
        a = a if limit is None else _ufunc(UFUNCS[ufunc], work, a, limit)  # type: ignore[arg-type]
    return work.of(a)


def _along(f: Rule, place: int) -> Rule:
    """The rule for a function that goes element by element through one of its arguments."""

    def rule(work: Fields, *args: Any, **options: Any) -> Field:
        others, named = work.natives.as_values(([*args[:place], *args[place + 1 :]], options))
        given = inspect.signature(f).bind_partial(*args, **options).arguments
        if len(args) <= place or not given.get("copy", True) or "out" in given:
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
            "concatenate",
        )
    },
}
_VIEWS = operator.getitem, np.transpose, np.diagonal, np.diag, np.reshape, np.ravel, np.asarray
_JOINS = np.stack, np.column_stack, np.vstack, np.hstack, np.concatenate, np.array, routines.array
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
        lapack = f in matrices.RULES and worth.lapack(operands)
        rule = _rule(f) if lapack or worth.loop(f, operands, f in _UFUNCS) else None
        if rule is None or not self._may_capture(f, operands, lapack):
            return []
        lazy = [x for x in operands if type(x) is Lazy]
        work = Fields(self._iteration, numbers.origins_of(lazy) | {self._control.line})
        try:
            inspect.signature(rule).bind(work, *args, **kwargs)
        except TypeError:
            return []
        self._control.joined = True
        function, run = _UFUNCS.get(f, f), partial(rule, work, *args, **kwargs)
        if any(map(labels.has_labels, operands)):
            index = labels.Labels(work, f, args, kwargs)
            result = index.on(self._result(work, f, partial(rule, work, *index.args, **kwargs)))
        elif bare.applies(function, operands):
            run = partial(bare.checked, work, function, operands, run)
            result = bare.like(function, operands, self._result(work, f, run))
        else:
            result = self._result(work, f, run)
        if f in _VIEWS and not numbers.is_scalar(result):
            work.heap.freeze(result, work.origins)  # A change would have to show in both.
            for whole in args[:1]:
                if type(whole) is Lazy or (type(whole) is not list and is_filled(whole)):
                    work.heap.freeze(whole, work.origins)
        return [result]

    def _may_capture(self, f: Any, operands: list[Any], lapack: bool) -> bool:
        control, function = self._control, _UFUNCS.get(f, f)
        if isinstance(function, np.ufunc) and len(operands) != function.nin:
            return False  # The last is where it is to write.
        if control.heap.doubts(operands):
            return False
        if bare.applies(function, operands) and not bare.is_captured(function, operands):
            return False
        allowed = (lapack or control.line not in control.plan.banned) and not control.flat
        if allowed and (modes.current().grad or _computes(f) or f in _VIEWS):
            return True
        if control.plan.banned.get(control.line):
            control.note(control.line, "a Value for each element")
        return False

    def _result(self, work: Fields, f: Any, run: Callable[[], Any]) -> Any:
        """What a rule gives, as the function is to get it."""
        lazily = work.site.line not in self._control.plan.banned
        cut = not modes.current().grad and _computes(f)

        def finished(found: Any) -> Any:
            if type(found) is SlogdetResult:
                return SlogdetResult(*map(finished, found))
            if type(found) is not Field:
                return found
            field = work.map(ops.detach, found, kind=found.kind) if cut else found
            return work.result(field, self._on_lazy, lazily)

        with uncut():  # A formula means the same wherever it is read.
            return finished(run())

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
    elementwise = isinstance(f, (np.ufunc, Op)) and f.__name__ not in ("conjugate", "real")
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
