"""Programs in NumPy's spelling: one expression over long data, and linear algebra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, Side, Sides, fresh
from benchmarks.programs import cases, plain, problems
from benchmarks.programs.cases import BY_HAND, JAX, USUAL, with_data
from benchmarks.programs.problems import Problem, Way, side


def in_numpy(problem: Problem) -> Way:
    """The least squares of P7. The peers have theirs as they like it best."""
    return with_data(problem._replace(f=plain.decay_in_numpy))


def process(f: Callable[..., Any]) -> Problem:
    """A Gaussian process on 200 points."""
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 10, 200)
    return Problem(f, np.array([1.2, 0.8, 0.1]), (times, rng.normal(np.sin(times), 0.3)))


def classes(f: Callable[..., Any]) -> Problem:
    """5,000 rows of 30 inputs, in 5 classes."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5000, 30)), np.eye(5)[rng.integers(5, size=5000)]
    return Problem(f, rng.normal(size=150) / 5, data)


def likelihood(f: Callable[..., Any], make: Callable[..., Problem] = process) -> Sides:
    """JAX runs the same code and, for a Cholesky factor, also its own triangular solver."""
    problem = make(f)
    yield side(OURS, problem, with_data(problem))
    import jax
    import jax.numpy as jnp

    from benchmarks.peers.with_jax import ready

    def triangular(x: Any, times: Any, readings: Any) -> Any:
        lower = jnp.linalg.cholesky(plain.kernel(x, times, jnp))
        whitened = jax.scipy.linalg.solve_triangular(lower, readings, lower=True)
        return 0.5 * whitened @ whitened + jnp.sum(jnp.log(jnp.diag(lower)))

    data = list(map(jnp.asarray, problem.data))
    for theirs in [partial(f, np=jnp), *[triangular] * (f is plain.process_by_cholesky)]:
        jitted = jax.jit(jax.value_and_grad(theirs))
        yield side(JAX, problem, lambda x, jitted=jitted: ready(jitted, jnp.asarray(x), *data))


def starting() -> Sides:
    """Every turn is a new process."""
    make = partial(process, plain.process_by_cholesky)
    yield Side(OURS, partial(fresh, cases.first_call, make, with_data))


SQUARES = "least squares in NumPy, a million points"
PROCESS = "a Gaussian process, 200 points"
CASES = [
    Case(
        "N1",
        f"gradient of {SQUARES}",
        partial(cases.gradient, problems.decay, in_numpy, [*USUAL, BY_HAND]),
        dict.fromkeys(USUAL, 1),
    ),
    Case(
        "N2",
        f"first call of {SQUARES}",
        partial(cases.starting, problems.decay, in_numpy),
        {JAX: 1},
    ),
    Case("N3", f"gradient of {PROCESS}, by solve", partial(likelihood, plain.process), {JAX: 1}),
    Case(
        "N4",
        f"gradient of {PROCESS}, by cholesky",
        partial(likelihood, plain.process_by_cholesky),
        {JAX: 1},
    ),
    Case("N5", f"first call of {PROCESS}", starting, limit=1.0),
    Case(
        "N6",
        "gradient of a softmax regression, 5,000 by 30",
        partial(likelihood, plain.classifier, classes),
        {JAX: 1},
    ),
]
