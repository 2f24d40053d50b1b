"""CasADi's side: SX graphs, called through the buffer interface, which skips all conversion."""

import os
from collections.abc import Callable
from typing import Any

import casadi
import numpy as np

from benchmarks.harness import Side
from benchmarks.networks import Array

Function = Callable[..., Any]

OPS = casadi


def value_and_grad(f: Function, size: int) -> Any:
    """The CasADi function that gives the value and gradient of `f`."""
    x = casadi.SX.sym("x", size)
    y = f(casadi.vertsplit(x))
    return casadi.Function("f", [x], [y, casadi.gradient(y, x)])


def jacobian(f: Function, size: int) -> Any:
    """The function that gives the Jacobian, transposed as CasADi stores matrices by column."""
    x = casadi.SX.sym("x", size)
    slopes = casadi.jacobian(casadi.vcat(f(casadi.vertsplit(x))), x)
    return casadi.Function("f", [x], [casadi.densify(slopes.T)], {"cse": True})


def hessian(f: Function, size: int) -> Any:
    """The function that gives the Hessian, dense as ours is."""
    x = casadi.SX.sym("x", size)
    return casadi.Function("f", [x], [casadi.densify(casadi.hessian(f(casadi.vertsplit(x)), x)[0])])


def shared(function: Any) -> Any:
    """The function with its common subexpressions computed once."""
    x = function.sx_in()
    return casadi.Function("f", x, function.call(x), {"cse": True})


def mapped(function: Any, rows: int) -> Any:
    """The function over many rows, on every core."""
    return function.map(rows, "thread", len(os.sched_getaffinity(0)))


def buffered(name: str, function: Any, x: Array, units: int = 1) -> Side:
    """One call, from and into arrays that were bound beforehand."""
    buffer, trigger = function.buffer()
    results = [np.zeros(function.size_out(i)[::-1]) for i in range(function.n_out())]
    buffer.set_arg(0, x.data)
    for i, result in enumerate(results):
        buffer.set_res(i, result.data)

    def answer(_: None, alive: Any = (function, buffer, x)) -> Any:  # `trigger` holds none of them.
        parts = tuple(map(np.squeeze, results))
        return parts if len(parts) > 1 else parts[0]

    return Side(name, trigger, units, answer)


def ordinary(function: Any, x: Array) -> Side:
    """One call in the usual way."""
    return Side("CasADi call", lambda: function(x), answer=as_arrays)


def as_arrays(results: Any) -> list[Array]:
    """The results of an ordinary call, in our shapes."""
    return [result.full().squeeze() for result in results]
