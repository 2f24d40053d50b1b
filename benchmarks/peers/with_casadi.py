"""CasADi's side: SX graphs, called through the buffer interface, which skips all conversion."""

import os
from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory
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


def jitted(function: Any) -> Any:
    """The function with `jit=True`, for this processor."""
    x = function.sx_in() if function.is_a("SXFunction") else function.mx_in()
    # On a long function with local variables GCC takes many minutes, for code that is no quicker.
    long = function.n_instructions() > 20_000
    flags = ["-Og" if long else "-O3", "-march=native", "-fno-math-errno"]
    options = {"jit": True, "compiler": "shell", "jit_cleanup": False}
    options["jit_options"] = {"flags": flags, "cleanup": False}
    options["codegen_options"] = {"avoid_stack": long}
    with TemporaryDirectory() as folder, chdir(folder):  # It writes in the current one.
        return casadi.Function("f", x, function.call(x), options)


def _buffers(function: Any, *arguments: Array) -> tuple[Function, Function]:
    """A call that fills arrays which were bound beforehand, and a function that gives them."""
    buffer, trigger = function.buffer()
    results = [np.zeros(function.size_out(i)[::-1]) for i in range(function.n_out())]
    for i, argument in enumerate(arguments):
        buffer.set_arg(i, argument.data)
    for i, result in enumerate(results):
        buffer.set_res(i, result.data)
    return trigger, lambda alive=(function, buffer, arguments): results  # `trigger` holds none.


def bound(function: Any, *arguments: Array) -> Function:
    """One call on these arguments, which gives its results."""
    trigger, results = _buffers(function, *arguments)
    return lambda: trigger() or results()


def buffered(name: str, function: Any, x: Array, units: int = 1) -> Side:
    """One call, from and into arrays that were bound beforehand."""
    trigger, results = _buffers(function, x)

    def answer(_: None) -> Any:
        parts = tuple(map(np.squeeze, results()))
        return parts if len(parts) > 1 else parts[0]

    return Side(name, trigger, units, answer)


def ordinary(function: Any, x: Array) -> Side:
    """One call in the usual way."""
    return Side("CasADi call", lambda: function(x), answer=as_arrays)


def as_arrays(results: Any) -> list[Array]:
    """The results of an ordinary call, in our shapes."""
    return [result.full().squeeze() for result in results]
