"""What a program can be asked, and how eager mode answers for a row that native code cannot."""

from collections.abc import Callable
from typing import Any, NamedTuple

from autograd_core import modes
from autograd_core.arrays.outside import call_explaining
from autograd_core.backward import deltas
from autograd_core.calculus.forward import by_stored_slopes
from autograd_core.calculus.structure import NUMBER, Structure, map_values
from autograd_core.calculus.transforms import gradient_graph
from autograd_core.compiler.passes import derive
from autograd_core.compiler.runtime.paths import Args, Paths, require_same_form
from autograd_core.tape import reaches_back
from autograd_core.value import Value, peek

Values = list[Value]

_BRIEF = 1000  # The microseconds of a call whose graph takes no memory to speak of.


class Query(NamedTuple):
    """One thing to ask of a function, natively and eagerly. Either way the answer is flat."""

    task: derive.TaskMaker
    eager: Callable[[Values, Values, list[float]], list[float]]  # Of outputs, inputs, direction.
    size: Callable[[int, int], int]  # Of the answer, from the numbers of inputs and outputs.
    one_output: bool = False


def _value(ys: Values, xs: Values, _: list[float]) -> list[float]:
    return list(map(peek, ys))


def _gradient(ys: Values, xs: Values, _: list[float]) -> list[float]:
    return [peek(ys[0]), *deltas(ys[0], xs)]


def _jacobian(ys: Values, xs: Values, _: list[float]) -> list[float]:
    return [slope for y in ys for slope in deltas(y, xs)]


def _jvp(ys: Values, xs: Values, direction: list[float]) -> list[float]:
    seeds = {x.serial: t for x, t in zip(xs, direction, strict=True) if t != 0}
    return by_stored_slopes(ys, seeds, xs[0].serial)


def _of_gradient(first: Callable[..., list[float]]) -> Callable[..., list[float]]:
    return lambda ys, xs, direction: first(gradient_graph(ys[0], xs), xs, direction)


VALUE = Query(derive.value_task, _value, lambda n, m: m)
GRADIENT = Query(derive.gradient_task, _gradient, lambda n, m: 1 + n, True)
JACOBIAN = Query(derive.jacobian_task, _jacobian, lambda n, m: m * n)
HESSIAN = Query(derive.hessian_task, _of_gradient(_jacobian), lambda n, m: n * n, True)
JVP = Query(derive.jvp_task, _jvp, lambda n, m: m)
HVP = Query(derive.hvp_task, _of_gradient(_jvp), lambda n, m: n, True)


def answer(
    query: Query, paths: Paths, row: list[float], args: Args
) -> tuple[list[float], Structure, Any]:
    """The numbers, the structure of the function's result, and its extras.

    A direction follows the inputs in the row. This must cost no more than an eager transform does.
    """
    mode, subject = modes.current(), paths.subject
    graph = query is not VALUE or paths.prices.row < _BRIEF
    if mode.grad != graph:
        with modes.switched(grad=graph):
            return answer(query, paths, row, args)
    size = subject.structure.size
    xs = list(map(Value, row[:size]))
    result = call_explaining(subject.f, subject.structure.build(xs), *args)
    if type(result) is Value and not subject.has_aux:
        structure, ys, extras = NUMBER, [result], None
    else:
        structure, ys, extras = subject.outputs(result)
        extras = map_values(peek, extras)
    if structure is not paths.structure and (query.one_output or paths.root is not None):
        require_same_form(paths.structure, structure)
    if mode.recorder is not None and reaches_back(ys, xs[0].serial):
        mode.recorder.leaked("reads weights through a compiled program")
    return query.eager(ys, xs, row[size:]), structure, extras
