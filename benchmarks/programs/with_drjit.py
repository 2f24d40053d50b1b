"""Dr.Jit, on its LLVM back end, with each gradient frozen so that it is not traced again.

Its loops have no general reverse mode. So either a loop runs in forward mode, with a lane for each
input, or a short one is unrolled and reversed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import drjit as dr
import numpy as np
from drjit.llvm.ad import Float64, UInt32

from benchmarks.networks import Array
from benchmarks.programs import branch_free, plain
from benchmarks.programs.problems import Problem, Way

OPS = SimpleNamespace(
    **{name: getattr(dr, name) for name in ("exp", "log", "sqrt", "abs", "minimum", "maximum")},
    where=lambda test, a, b: dr.select(test, Float64(a), Float64(b)),
)


def ways(problem: Problem) -> Iterator[Way]:
    """Forward mode for a loop, and reverse mode where there are rows to fill the lanes."""
    if problem.f is not plain.decay:
        yield _way(problem, _forward)
    if problem.rows or problem.mean:
        yield _way(problem, _reverse)


def _way(problem: Problem, differentiate: Callable[..., Any]) -> Way:
    arrays = [array for array in problem.data if isinstance(array, np.ndarray)]
    data = [Float64(array.T.ravel()) for array in arrays]
    rows = len(problem.x) if problem.rows else len(arrays[0]) if problem.mean else 1
    frozen = dr.freeze(lambda x, data: differentiate(problem, rows, x, data))

    def at(point: Array) -> Callable[[], Any]:
        x = [Float64(column.tolist()) for column in point.T]  # A view could be misaligned.
        dr.make_opaque(x)

        def run() -> Any:
            value, gradient = frozen(x, data)
            return value.numpy(), np.array([part.numpy() for part in gradient]).reshape(
                len(x), -1
            ).T

        return run

    return at


def _forward(problem: Problem, rows: int, x: list[Any], data: list[Any]) -> Any:
    lanes = dr.arange(UInt32, len(x) * rows)
    row, moved = lanes % rows, lanes // rows
    x = [dr.gather(Float64, part, row if problem.rows else 0 * row) for part in x]
    for i, part in enumerate(x):
        dr.enable_grad(part)
        dr.set_grad(part, OPS.where(moved == i, 1.0, 0.0))
    loop = branch_free.loop(problem)

    def going(trip: Any, *state: Any) -> Any:
        return branch_free.unfinished(state) if loop.trips is None else trip < loop.trips

    def step(trip: Any, *state: Any) -> Any:
        items = [dr.gather(Float64, array, trip * rows + row) for array in data]
        return trip + 1, *loop.step(state, x, OPS, *items)

    start = [part + dr.zeros(Float64, len(lanes)) for part in loop.start(x)]
    _, *state = dr.while_loop((0 * lanes, *start), going, step)
    y = loop.finish(state, x, OPS)
    y, tangents = dr.detach(y), dr.forward_to(y)
    dr.eval(y, tangents)
    if problem.mean:
        y, tangents = (dr.block_sum(part, rows) / rows for part in (y, tangents))
    size = rows if problem.rows else 1
    return dr.gather(Float64, y, dr.arange(UInt32, size)), [tangents]


def _reverse(problem: Problem, rows: int, x: list[Any], data: list[Any]) -> Any:
    # A copy in each lane spares the backward pass an atomic sum at every use.
    x = [part + dr.zeros(Float64, rows) for part in x]
    dr.enable_grad(x)
    if problem.f is plain.decay:
        y = branch_free.squared_miss(x, OPS, *data)
    else:
        loop, row = branch_free.loop(problem), dr.arange(UInt32, rows)
        state = loop.start(x)
        for trip in range(loop.trips):
            items = [dr.gather(Float64, array, trip * rows + row) for array in data]
            state = loop.step(state, x, OPS, *items)
        y = loop.finish(state, x, OPS)
    dr.backward(y)
    found = [dr.detach(y), *dr.grad(x)]
    dr.eval(found)
    value, *gradient = map(partial(dr.mean, axis=None), found) if problem.mean else found
    return value, gradient
