"""CasADi with `jit`: a few steps as an SX function, folded or mapped, then compiled as C.

It has no `while`, so it sits out the oscillator.
"""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import casadi
import numpy as np
from casadi import MX, SX, Function, vcat, vertsplit

from benchmarks.peers.with_casadi import bound, jitted, mapped, shared, value_and_grad
from benchmarks.programs import branch_free, plain
from benchmarks.programs.problems import CORES, Problem, Way

OPS = SimpleNamespace(
    exp=casadi.exp, log=casadi.log, abs=casadi.fabs, maximum=casadi.fmax, where=casadi.if_else
)
LONGEST_UNROLLED = 2000
BLOCK = 50  # Steps or terms in one SX function.


def ways(problem: Problem) -> Iterator[Way]:
    """In forward mode and in reverse, and unrolled whole where the C compiler can take that."""
    if problem.f is plain.predator_prey and problem.data[0] <= LONGEST_UNROLLED:
        unrolled = value_and_grad(lambda x: problem.f(x, *problem.data), len(problem.x))
        yield partial(bound, jitted(shared(unrolled)))
    for forward in (True, False):
        yield (_over_rows if problem.rows or problem.mean else _folded)(problem, forward)


def _gradient(x: Any, data: list[Any], y: Any, forward: bool) -> Any:
    slopes = casadi.jtimes(y, x, type(x).eye(x.numel())).T if forward else casadi.gradient(y, x)
    return Function("f", [x, *data], [y, casadi.densify(slopes)], {"cse": True})


def _steps(loop: branch_free.Loop, state: Any, x: Any, data: list[Any], trips: int) -> Any:
    for i in range(trips):
        state = loop.step(state, vertsplit(x), OPS, *[column[i] for column in data])
    return state


def _folded(problem: Problem, forward: bool) -> Way:
    loop, size = branch_free.loop(problem), len(problem.x)
    arrays = [array for array in problem.data if isinstance(array, np.ndarray)]
    x, state = SX.sym("x", size), SX.sym("state", len(loop.start(problem.x)))
    data = [SX.sym("data", BLOCK) for _ in arrays]
    after = vcat(_steps(loop, vertsplit(state), x, data, BLOCK))
    block = Function("block", [state, x, *data], [after], {"cse": True})
    x, blocks = MX.sym("x", size), loop.trips // BLOCK
    data = [MX.sym("data", BLOCK, blocks) for _ in arrays]
    state = block.fold(blocks)(vcat(loop.start(vertsplit(x))), x, *data)
    function = jitted(_gradient(x, data, loop.finish(vertsplit(state), x, OPS), forward))
    return lambda point: bound(function, point, *arrays)


def _over_rows(problem: Problem, forward: bool) -> Way:
    x = SX.sym("x", problem.x.shape[-1])
    if problem.f is plain.decay:
        data = [SX.sym("data", BLOCK) for _ in problem.data]
        y = casadi.sum1(branch_free.squared_miss(x, OPS, *data)) / BLOCK
    else:
        loop = branch_free.loop(problem)
        data = [SX.sym("data", loop.trips) for _ in problem.data]
        y = loop.finish(_steps(loop, loop.start(vertsplit(x)), x, data, loop.trips), x, OPS)
    one = _gradient(x, data, y, forward)
    if problem.rows:
        function = mapped(jitted(one), len(problem.x))
    else:
        function = _mean(one, problem.data[0].size // data[0].numel())
    return lambda point: bound(function, point, *problem.data)


def _mean(one: Any, count: int) -> Any:
    """The mean of a function's results over the columns of its data, a share on each core."""
    shares = max(n for n in range(1, CORES + 1) if count % n == 0)
    whole = jitted(one.map("share", "serial", count // shares, [0], [0, 1])).map(shares, "thread")
    x, data = MX.sym("x", one.size_in(0)), whole.mx_in()[1:]
    return Function("mean", [x, *data], [casadi.sum2(part) / count for part in whole(x, *data)])
