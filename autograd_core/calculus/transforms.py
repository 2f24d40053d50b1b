"""Derivatives of functions: `gradients`, `grad`, `value_and_grad`, `jacobian`, `hessian`."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from autograd_core import modes
from autograd_core.calculus.reverse import Reverse, dependents
from autograd_core.functions import scalars
from autograd_core.op import as_float
from autograd_core.tape import listing, outdated, reaches_back
from autograd_core.value import Value, deltas, now, peek

Function = Callable[..., Any]


class _ReverseOnValues(Reverse):
    def visit(self, step: int, delta: Any, live: Any) -> None:
        node: Value = self.items[step]
        if outdated(node):
            raise RuntimeError(
                f"the .data behind a {node.op!r} node was changed after the forward pass. "
                "Compute it again, or use backward(), which remembers the old slopes"
            )
        try:
            super().visit(step, delta, live)
        except TypeError as error:
            raise node.rule.refusal("give a gradient that is itself a graph", error) from error


def gradients(y: Value, xs: Iterable[Value]) -> list[Value]:
    """The derivative of `y` with respect to each of `xs`, as `Value`s to differentiate again.

    No `.grad` is touched.
    """
    xs = list(scalars(xs, "gradients"))
    for x in [y, *xs]:
        if not isinstance(x, Value):
            raise TypeError(f"gradients needs Values, got {type(x).__name__}: {x!r:.60}")
    steps = listing([y, *xs], since=min((x.serial for x in xs), default=now()))
    targets = [steps.position[x.serial] for x in xs]
    recording = modes.current().recorder is not None

    def decide(cut: Any) -> Any:
        return cut if recording and isinstance(cut, Value) else bool(cut)

    active = dependents(steps.operands, targets)
    sweep = _ReverseOnValues(steps.ops, steps.operands, steps.items, active, decide)
    with modes.switched(grad=True):
        results = sweep.run(steps.position[y.serial], targets)
        # A slope can be an existing node, whose label and gradient are not the caller's to share.
        return [+result if isinstance(result, Value) else Value(result) for result in results]


def is_scalar(x: object) -> bool:
    """Whether `x` is one number or `Value`, and not a sequence."""
    return isinstance(x, (Value, float)) or (type(x) is not list and as_float(x) is not None)


def as_argument(items: list[Any], scalar: bool) -> Any:
    """What a user's function is called with: one `Value`, or a 1-D object array of them."""
    return items[0] if scalar else np.fromiter(items, object, len(items))


def as_outputs(result: Any) -> tuple[list[Value], bool]:
    """What a user's function returned as a list of `Value`s, and whether it was a single one."""
    if isinstance(result, Value):
        return [result], True
    if isinstance(result, np.ndarray) and result.ndim == 0:
        result = result[()]
    scalar = is_scalar(result)
    items = scalars([result] if scalar else result, "the function's result")
    return [x if isinstance(x, Value) else Value(x) for x in items], scalar


class _Call:
    """One call of `f` on fresh variables, which is what keeps nested derivatives apart."""

    def __init__(self, f: Function, x: Any, args: Any, kwargs: Any) -> None:
        self.scalar_x = is_scalar(x)
        point = scalars([x] if self.scalar_x else x, "x")
        start, mode = now(), modes.current()
        with nullcontext() if mode.grad else modes.switched(grad=True):
            self.xs = [+item if isinstance(item, Value) else Value(item) for item in point]
            result = f(as_argument(self.xs, self.scalar_x), *args, **kwargs)
        self.ys, self.scalar_y = as_outputs(result)
        self.flowing: bool = mode.grad
        # A recording must be able to replay the result, even one that no_grad cuts off.
        self.symbolic = (mode.grad or mode.recorder is not None) and reaches_back(
            self.xs + self.ys, start
        )

    def only_output(self, name: str) -> Value:
        if not self.scalar_y:
            raise TypeError(
                f"{name} needs a function that returns one number, but it returned a sequence "
                f"of {len(self.ys)}. Use jacobian, or reduce them to one"
            )
        return self.ys[0]

    def slopes(self, y: Value) -> list[Any]:
        return gradients(y, self.xs) if self.symbolic else deltas(y, self.xs)

    def shaped(self, items: list[Any], shape: tuple[int, ...]) -> Any:
        if not self.symbolic:
            items = [peek(item) for item in items]
        elif not self.flowing:
            items = [item.detach() for item in items]
        kind = object if self.symbolic else np.float64
        return np.fromiter(items, kind, len(items)).reshape(shape) if shape else items[0]

    @property
    def x_shape(self) -> tuple[int, ...]:
        return () if self.scalar_x else (len(self.xs),)


class _Transformed:
    """A function of `(x, *args, **kwargs)` that derives its result from one call of `f`."""

    def __init__(self, f: Function, derive: Callable[[_Call], Any]) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to differentiate, got {f!r:.60}")
        self._f, self._derive = f, derive
        self.__name__ = f"{derive.__name__.lstrip('_')}({getattr(f, '__name__', 'f')})"

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self._derive(_Call(self._f, x, args, kwargs))

    def __repr__(self) -> str:
        return self.__name__


def _grad(call: _Call) -> Any:
    return call.shaped(call.slopes(call.only_output("grad")), call.x_shape)


def _value_and_grad(call: _Call) -> tuple[Any, Any]:
    return call.shaped([call.only_output("value_and_grad")], ()), _grad(call)


def _jacobian(call: _Call) -> Any:
    rows = () if call.scalar_y else (len(call.ys),)
    return call.shaped([slope for y in call.ys for slope in call.slopes(y)], rows + call.x_shape)


def _hessian(call: _Call) -> Any:
    first = gradients(call.only_output("hessian"), call.xs)
    return call.shaped([slope for g in first for slope in call.slopes(g)], call.x_shape * 2)


def grad(f: Function) -> Function:
    """The function `(x, *args)` that gives the gradient of `f` with respect to `x`.

    `x` is a number or a flat sequence, and `f` gets a `Value` or a 1-D object array. A float or an
    array comes back. Where `x` holds a `Value` or `f` captured one, outside `no_grad`, `Value`s
    come back instead, so that derivatives nest. No `.grad` is touched.
    """
    return _Transformed(f, _grad)


def value_and_grad(f: Function) -> Function:
    """Like `grad`, but the function gives the pair of `f`'s value and its gradient."""
    return _Transformed(f, _value_and_grad)


def jacobian(f: Function) -> Function:
    """Like `grad`, for an `f` that returns a sequence: one row of slopes for each output."""
    return _Transformed(f, _jacobian)


def hessian(f: Function) -> Function:
    """Like `grad`, but the function gives the matrix of second derivatives."""
    return _Transformed(f, _hessian)
