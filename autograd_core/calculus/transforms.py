"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian`, `hessian`, `jvp`, `hvp`."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core import modes
from autograd_core.arrays.outside import call_explaining
from autograd_core.backward import deltas
from autograd_core.calculus import forward
from autograd_core.calculus.reverse import Edge, Reverse, dependents, open_edges
from autograd_core.calculus.structure import NUMBER, flatten, map_values
from autograd_core.functions import scalars
from autograd_core.tape import ancestors, listing, outdated, reaches_back
from autograd_core.value import Value, now, peek

Function = Callable[..., Any]

_FORWARD_COST = 100  # Of a pass in Python, against a backward one over half the graph in C.


def _decide(cut: Any) -> Any:
    """A recording must keep a cut as a condition, as it may come out otherwise next time."""
    return cut if isinstance(cut, Value) and modes.current().recorder is not None else bool(cut)


def _edges_of(node: Value, wanted: list[bool]) -> list[Edge]:
    """A node's open edges, with slopes that are graphs."""
    if outdated(node):
        raise RuntimeError(
            f"the .data behind a {node.op!r} node was changed after the forward pass. "
            "Compute it again, or use backward(), which remembers the old slopes"
        )
    try:
        return open_edges(node.rule, node.operands, node, wanted, _decide)
    except TypeError as error:
        raise node.rule.refusal("give a gradient that is itself a graph", error) from error


class _ReverseOnValues(Reverse):
    def edges(self, step: int, wanted: list[bool]) -> list[Edge]:
        return _edges_of(self.items[step], wanted)


def _fresh(items: Iterable[Any]) -> list[Value]:
    return [+item if isinstance(item, Value) else Value(item) for item in items]


def gradients(y: Value, xs: Iterable[Value]) -> list[Value]:
    """The derivative of `y` with respect to each of `xs`, as `Value`s to differentiate again.

    No `.grad` is touched.
    """
    xs = list(scalars(xs, "gradients"))
    for x in [y, *xs]:
        if not isinstance(x, Value):
            raise TypeError(f"gradients needs Values, got {type(x).__name__}: {x!r:.60}")
    severed = y.op and (y.op == "detach" or not y.operands)  # A recording keeps the operands.
    if severed and not any(y is x for x in xs):
        raise RuntimeError(
            f"gradients has no graph to follow: this {y.op!r} was computed under no_grad, or "
            "detached. Compute it outside no_grad"
        )
    return gradient_graph(y, xs)


def gradient_graph(y: Value, xs: list[Value]) -> list[Value]:
    """`gradients`, without its checks."""
    steps = listing([y, *xs], since=min((x.serial for x in xs), default=now()))
    targets = [steps.position[x.serial] for x in xs]
    active = dependents(steps.operands, targets)
    sweep = _ReverseOnValues(steps.ops, steps.operands, steps.items, active, _decide)
    with modes.switched(grad=True):
        # A slope can be an existing node, whose label and gradient are not the caller's to share.
        return _fresh(sweep.run(steps.position[y.serial], targets))


def split_extras(result: Any) -> tuple[Any, Any]:
    """The pair that a function with `has_aux` returned."""
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(
            f"with has_aux=True, the function must return a pair (loss, extras), got {result!r:.60}"
        )
    return result[0], result[1]


class _Call:
    """One call of `f` on fresh variables, which is what keeps nested derivatives apart."""

    def __init__(self, f: Function, x: Any, args: Any, kwargs: Any, has_aux: bool = False) -> None:
        self.x_structure, point = flatten(x)
        self.start, mode = now(), modes.current()
        with nullcontext() if mode.grad else modes.switched(grad=True):
            self.xs = _fresh(point)
            result = call_explaining(f, self.x_structure.build(self.xs), *args, **kwargs)
        if has_aux:
            result, self.extras = split_extras(result)
        if isinstance(result, Value):
            self.y_structure, self.ys = NUMBER, [result]
        else:
            self.y_structure, items = flatten(result, "the function's result")
            self.ys = [y if isinstance(y, Value) else Value(y) for y in items]
        self.flowing: bool = mode.grad
        # A recording must be able to replay the result, even one that no_grad cuts off.
        self.nestable = mode.grad or mode.recorder is not None
        self.symbolic = self.nestable and reaches_back(self.xs + self.ys, self.start)

    def only_output(self, name: str) -> Value:
        if self.y_structure.shape != ():
            raise TypeError(
                f"{name} needs a function that returns one number, but it returned "
                f"{self.y_structure}. Use jacobian, reduce them to one, or pass has_aux=True to "
                "grad if all but the first are extras"
            )
        return self.ys[0]

    def slopes(self, y: Value) -> list[Any]:
        return gradient_graph(y, self.xs) if self.symbolic else deltas(y, self.xs)

    def along(self, ys: list[Value], v: Any) -> list[Any]:
        """The tangents of `ys`. An input whose entry of `v` is a plain 0 does not move."""
        direction = self.x_structure.items(v, "v")
        pairs = zip(self.xs, direction, strict=True)
        seeds = {x.serial: t for x, t in pairs if isinstance(t, Value) or t != 0}
        self.symbolic |= self.nestable and any(isinstance(t, Value) for t in direction)
        if not self.symbolic:
            return forward.by_stored_slopes(ys, {x: peek(t) for x, t in seeds.items()}, self.start)
        with modes.switched(grad=True):
            return _fresh(forward.by_rules(ys, seeds, self.start, _edges_of))

    def number(self, item: Any) -> Any:
        """A float for the caller, or a `Value` if an enclosing derivative may need one."""
        return peek(item) if not self.symbolic else item if self.flowing else item.detach()

    def numbers(self, items: list[Any]) -> NDArray[Any]:
        if self.symbolic:
            return np.fromiter(map(self.number, items), object, len(items))
        return np.array(items, np.float64)

    def matrix(self, ys: list[Value]) -> NDArray[Any]:
        if not self.symbolic and self._is_tall(ys):
            seeds = [{x.serial: 1.0} for x in self.xs]
            columns = np.array([forward.by_stored_slopes(ys, seed, self.start) for seed in seeds])
            if np.isfinite(columns).all():  # The two modes put a NaN in different places.
                return np.ascontiguousarray(columns.T)
        slopes = [slope for y in ys for slope in self.slopes(y)]
        return self.numbers(slopes).reshape(len(ys), len(self.xs))

    def _is_tall(self, ys: list[Value]) -> bool:
        """Whether a forward pass for each input costs less than a backward one for each output."""
        passes = _FORWARD_COST * len(self.xs)
        if not 0 < passes < len(ys):
            return False
        last, whole = (len(ancestors(x, self.start)) for x in (ys[-1:], ys))
        return passes * whole < len(ys) * last

    def finished_extras(self) -> Any:
        found: list[Value] = []
        map_values(found.append, self.extras)
        if self.symbolic or (self.nestable and reaches_back(found, self.start)):
            return self.extras if self.flowing else map_values(Value.detach, self.extras)
        return map_values(peek, self.extras)


class Transformed:
    """A function of `(x, *args, **kwargs)` that derives its result from one call of `f`."""

    def __init__(self, f: Function, derive: Function) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to differentiate, got {f!r:.60}")
        self._f, self._derive = f, derive
        self.__name__ = f"{derive.__name__.lstrip('_')}({getattr(f, '__name__', 'f')})"

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self._derive(_Call(self._f, x, args, kwargs))

    def __repr__(self) -> str:
        return self.__name__


class _WithExtras(Transformed):
    """The same for an `f` that returns `(loss, extras)`. The pairs nest as JAX's do."""

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        call = _Call(self._f, x, args, kwargs, has_aux=True)
        answer, extras = self._derive(call), call.finished_extras()
        return (answer, extras) if self._derive is _grad else ((answer[0], extras), answer[1])


class _Directed(Transformed):
    """The same with a direction: a function of `(x, v, *args, **kwargs)`."""

    def __call__(self, x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return self._derive(_Call(self._f, x, args, kwargs), v)


def _grad(call: _Call) -> Any:
    slopes = call.slopes(call.only_output("grad"))
    if call.x_structure is NUMBER:
        return call.number(slopes[0])
    return call.x_structure.build(call.numbers(slopes))


def _value_and_grad(call: _Call) -> tuple[Any, Any]:
    return call.number(call.only_output("value_and_grad")), _grad(call)


def _jacobian(call: _Call) -> Any:
    return call.y_structure.blocks(call.x_structure, call.matrix(call.ys))


def _hessian(call: _Call) -> Any:
    first = gradient_graph(call.only_output("hessian"), call.xs)
    return call.x_structure.blocks(call.x_structure, call.matrix(first))


def _jvp(call: _Call, v: Any) -> Any:
    return call.y_structure.build(call.numbers(call.along(call.ys, v)))


def _hvp(call: _Call, v: Any) -> Any:
    first = gradient_graph(call.only_output("hvp"), call.xs)
    return call.x_structure.build(call.numbers(call.along(first, v)))


def grad(f: Function, *, has_aux: bool = False) -> Function:
    """The function `(x, *args)` that gives the gradient of `f` with respect to `x`.

    `x` is a number, an array, or dicts, lists and tuples of those. `f` gets `Value`s in the same
    structure, in which a flat sequence is a 1-D array, and the gradient has it too. Where `x` holds
    a `Value` or `f` captured one, outside `no_grad`, `Value`s come back in place of floats, so that
    derivatives nest. No `.grad` is touched.

    With `has_aux`, `f` returns `(loss, extras)` and the function gives `(gradient, extras)`.
    """
    return (_WithExtras if has_aux else Transformed)(f, _grad)


def value_and_grad(f: Function, *, has_aux: bool = False) -> Function:
    """Like `grad`, but gives `(value, gradient)`; with `has_aux`, `((value, extras), gradient)`."""
    return (_WithExtras if has_aux else Transformed)(f, _value_and_grad)


def jacobian(f: Function) -> Function:
    """Like `grad`, for an `f` with many outputs: the result's axes come first, then those of `x`.

    Containers nest in the same order: `J[a][b]` is the Jacobian of `f(x)[a]` in `x[b]`.
    """
    return Transformed(f, _jacobian)


def hessian(f: Function) -> Function:
    """The second derivatives of `f`, laid out as `jacobian(grad(f))` would give them."""
    return Transformed(f, _hessian)


def jvp(f: Function) -> Function:
    """The function `(x, v, *args)` that gives the derivative of `f` along `v`, by forward mode.

    `v` has the structure of `x`, and the answer that of `f`'s result.
    """
    return _Directed(f, _jvp)


def hvp(f: Function) -> Function:
    """The function `(x, v, *args)` that gives the Hessian times `v`. It fits SciPy's `hessp`."""
    return _Directed(f, _hvp)
