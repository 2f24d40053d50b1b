"""JAX: `scan` or `while_loop`, in reverse and in forward mode, unrolled a little or not at all."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers.with_jax import ready
from benchmarks.programs import branch_free, plain
from benchmarks.programs.problems import Problem, Way, on_threads


def ways(problem: Problem) -> Iterator[Way]:
    """Every combination that JAX allows: `while_loop` has no reverse mode."""
    modes = [True] if problem.f is plain.oscillator else [False, True]
    unrolls = [1] if problem.f in (plain.oscillator, plain.decay) else [1, 4]
    for forward, unroll in product(modes, unrolls):
        make = partial(way, forward=forward, unroll=unroll)
        yield make(problem)
        if problem.rows or problem.mean:
            yield on_threads(make, problem)


def way(problem: Problem, forward: bool, unroll: int = 1) -> Way:
    """One jitted call, with the point and the data already on the device."""
    f = partial(_value, problem, unroll)
    gradient = partial(_by_forward_mode, f) if forward else jax.value_and_grad(f)
    jitted = jax.jit(jax.vmap(gradient) if problem.rows else gradient)
    data = [jnp.asarray(array.T) for array in problem.data if isinstance(array, np.ndarray)]
    return lambda x: ready(jitted, jnp.asarray(x), *data)


def _by_forward_mode(f: Callable[..., Any], x: Any, *data: Any) -> tuple[Any, Any]:
    gradient, value = jax.jacfwd(lambda x: (f(x, *data),) * 2, has_aux=True)(x)
    return value, gradient


def _value(problem: Problem, unroll: int, x: Any, *data: Any) -> Any:
    x = list(x)
    if problem.f is plain.decay:
        return branch_free.squared_miss(x, jnp, *data).mean()
    loop = branch_free.loop(problem)
    lanes = data[0].shape[1:] if data else ()  # The option's paths advance together.
    state = tuple(jnp.full(lanes, part) for part in loop.start(x))
    if loop.trips is None:
        state = lax.while_loop(branch_free.unfinished, lambda s: loop.step(s, x, jnp), state)
    else:
        state, _ = lax.scan(
            lambda s, items: (loop.step(s, x, jnp, *items), None),
            state,
            data,
            loop.trips,
            unroll=unroll,
        )
    return loop.finish(state, x, jnp).mean()
