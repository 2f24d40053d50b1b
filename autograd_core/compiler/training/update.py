"""Run an update rule, which is written once in scalars: on arrays, or traced for native code."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from autograd_core import modes, ops
from autograd_core.arrays.bulk import get_data, get_grad, set_data
from autograd_core.blame import user_line
from autograd_core.calculus.symbol import Symbol
from autograd_core.compiler.capture.purity import steady
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.graph import INPUT, Term
from autograd_core.compiler.passes.machine import MachineGraph
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats
from autograd_core.compiler.training.steps import Update
from autograd_core.op import Op
from autograd_core.value import Value

UpdateRule = Callable[..., tuple[Any, Sequence[Any]]]
"""`rule(weight, grad, state, settings, rate, step)` gives the new weight and the new state.

`state` and `settings` are tuples of numbers that belong to the weight, and `step` counts from 1.
"""

_TESTS = {ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal}


def update(
    weights: Sequence[Value],
    rule: UpdateRule,
    state: Floats,
    *,
    rate: float,
    step: int,
    settings: Any = None,
    max_norm: float | None = None,
) -> None:
    """Move each weight by one step of `rule`, from its `.grad`.

    `state` and `settings` have a column for each weight, and `state` is changed in place. With
    `max_norm`, the gradient is first scaled down to at most that length.
    """
    settings = checked_settings(len(weights), state, settings, max_norm)
    data, grad = get_data(weights), get_grad(weights)
    data, state[:] = on_arrays(rule, data, grad, state, settings, rate, step, max_norm)
    set_data(weights, data)


def checked_settings(count: int, state: Floats, settings: Any, max_norm: float | None) -> Floats:
    """Check what comes with a rule for `count` weights. Returns the settings as an array."""
    if not isinstance(state, np.ndarray) or state.dtype != np.float64:
        raise TypeError(f"state must be an array of float64, got {state!r:.60}")
    table = np.empty((0, count)) if settings is None else as_floats(settings, "settings")
    for name, array in ("state", state), ("settings", table):
        if array.shape[1:] != (count,):
            raise ValueError(f"{name} needs a column for each of {count} weights: {array.shape}")
    if max_norm is not None and not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got {max_norm}")
    return table


def on_arrays(
    rule: UpdateRule,
    data: Floats,
    grad: Floats,
    state: Floats,
    settings: Floats,
    rate: float,
    step: int,
    max_norm: float | None,
) -> tuple[Floats, Floats]:
    """The new weights and state."""
    with np.errstate(all="ignore"):
        grad = grad if max_norm is None else clipped(grad, max_norm)
        clock = np.float64(rate), np.float64(step)
        results = _results(rule, data, grad, tuple(state), tuple(settings), *clock)
    table = np.empty((len(results), len(data)))
    for line, result in zip(table, results, strict=True):
        line[:] = result
    return table[0], table[1:]


def traced(
    rule: UpdateRule, states: int, settings: int, clips: bool, invisible: bool = False
) -> tuple[Update, Watch]:
    """The rule as a graph, together with the averaging and clipping of a summed gradient.

    Raises `ReplayError` for a rule that has state or chance of its own, or that is no function
    of one weight. `invisible` is as for `compile`.
    """
    trace = partial(_trace, rule, states, settings, clips)
    return steady(rule, trace, _require_same, invisible=invisible)


def _require_same(earlier: Update, later: Update) -> None:
    if earlier.key() != later.key():
        raise ReplayError("two runs of the function disagree")


class _NoValues:
    """A recorder that refuses all use of a `Value`, whose number the graph would freeze."""

    def leaked(self, *_: object) -> None:
        raise ReplayError(f"the function reads a Value at {user_line()}")

    created = tested = next_position = leaked


class _Each(Symbol):
    """A `Term` where `update` gives an array. It refuses a sum, say, which would see one weight."""

    def __init__(self, term: Term) -> None:
        self.term = term

    def _apply(self, op: Op, operands: Sequence[Any]) -> _Each:
        terms, kinds = _terms(operands), self.term.graph.kinds
        if op is ops.add and all(type(x) is Term and kinds[x.node] in _TESTS for x in terms):
            raise ReplayError(
                f"the function adds two tests at {user_line()}, and for arrays that is `or`"
            )
        return _Each(self.term._apply(op, terms))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature:
            self.__array__()
        return _Each(ufunc(*_terms(inputs), **options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in (np.where, np.clip, np.nan_to_num):
            self.__array__()
        return _Each(function(*_terms(args), **options))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ReplayError(f"the function takes the weights as one array at {user_line()}")


def _terms(items: Sequence[Any]) -> list[Any]:
    return [x.term if type(x) is _Each else x for x in items]


def _trace(rule: UpdateRule, states: int, settings: int, clips: bool) -> Update:
    graph = MachineGraph()
    inputs: list[Any] = [Term(graph, graph.add(INPUT, (), i)) for i in range(7 + states + settings)]
    rate, step, count, squares, max_norm, total, weight, *rest = inputs
    scale = 1 / count
    if clips:
        scale = scale * _clipping(ops.sqrt(squares) * scale, max_norm)
    weight, grad, rate, step, *rest = map(_Each, [weight, total * scale, rate, step, *rest])
    with modes.switched(recorder=_NoValues()):
        results = _results(rule, weight, grad, (*rest[:states],), (*rest[states:],), rate, step)
    return Update(graph, [graph.node(result) for result in _terms(results)], settings, clips)


@np.errstate(all="ignore")
def clipped(grad: Floats, max_norm: float) -> Any:
    """The gradient, scaled down to at most this length."""
    squares = grad @ grad
    if squares == np.inf and (peak := np.abs(grad).max()) < np.inf:
        return grad / peak * min(max_norm / np.linalg.norm(grad / peak), peak)
    return grad * _clipping(ops.sqrt(squares), max_norm)


def _clipping(norm: Any, max_norm: Any) -> Any:
    return ops.minimum(max_norm / (norm + 1e-6), 1.0)


def _results(rule: UpdateRule, weight: Any, grad: Any, state: Any, *others: Any) -> list[Any]:
    new_weight, new_state = rule(weight, grad, state, *others)
    if len(new_state) != len(state):
        raise ValueError(f"the rule was given {len(state)} states, but returned {len(new_state)}")
    return [new_weight, *new_state]
