"""The time of one gradient at a new point, of the first call, and the memory of a long loop."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import autograd_core as ac
from benchmarks.harness import OURS, Case, Reading, Side, Sides, fresh, memory, timed
from benchmarks.networks import Array
from benchmarks.programs import plain, problems
from benchmarks.programs.problems import Problem, Way, side

JAX, CASADI, ENZYME, DRJIT, WARP = "JAX", "CasADi jit", "Enzyme", "Dr.Jit", "Warp"
BY_HAND, SHORTER = "by hand, with Numba", "ours at 2,000 steps"
MODULES = {JAX: "jax", CASADI: "casadi", ENZYME: "enzyme", DRJIT: "drjit", WARP: "warp"}
MODULES |= {BY_HAND: "numba"}

Make = Callable[[], Problem]
Ours = Callable[[Problem], Way]


def with_data(problem: Problem) -> Way:
    """`compile(f, x0, *data)`, and `value_and_grad`."""
    program = ac.compile(problem.f, problem.x[0] if problem.rows else problem.x, *problem.data)
    return lambda x: partial(program.value_and_grad, x, *problem.data)


def path_a_row(problem: Problem) -> Way:
    """The option as a mean over rows, by `backward`, with the market in captured `Value`s."""
    (paths,), market = problem.data, [ac.Value(number) for number in problem.x]
    program = ac.compile(lambda path: plain.payoff(market, path), paths[0])

    def run(x: Array) -> Any:
        ac.set_data(market, x)
        ac.set_grad(market, 0)
        return program.backward(paths), ac.get_grad(market)

    return lambda x: partial(run, x)


def gradient(make: Make, ours: Ours, peers: list[str]) -> Sides:
    """Ours, and then every way of every peer."""
    problem = make()
    yield side(OURS, problem, ours(problem))
    for name in peers:
        if name == ENZYME and not find_spec("enzyme_ad"):
            continue
        for way in import_module(f"benchmarks.programs.with_{MODULES[name]}").ways(problem):
            yield side(name, problem, way)


def first_call(make: Make, way: Ours | None) -> Reading:
    """From just after the imports to the first gradient: ours, or with None, JAX's plainest."""
    problem = make()
    if way is None:
        from benchmarks.programs import with_jax

        way = partial(with_jax.way, forward=problem.f is plain.oscillator)
    x = problem.points()[0]
    seconds, answer = timed(lambda: way(problem)(x)())
    return Reading(seconds, tuple(map(np.array, answer)))


def starting(make: Make, ours: Ours) -> Sides:
    """Every turn is a new process."""
    for name, way in ((OURS, ours), (JAX, None)):
        yield Side(name, partial(fresh, first_call, make, way))


def starting_longer() -> Sides:
    """The programs differ, so no answers are compared."""
    for name, steps in ((OURS, 200_000), (SHORTER, 2000)):
        run = partial(fresh, first_call, partial(problems.orbit, steps), with_data)
        yield Side(name, run, answer=lambda _: ())


def peak_memory(steps: int = 10_000_000) -> Sides:
    """Of the whole process. The answer is checked once the memory has been read."""
    problem = problems.orbit(steps)
    answer = with_data(problem)(problem.x)()
    peak = memory("VmHWM")
    from benchmarks.programs import with_numba

    for ours, theirs in zip(answer, with_numba.predator_prey(problem.x, steps), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    yield Side(OURS, lambda: Reading(peak))


USUAL = [JAX, CASADI, ENZYME, DRJIT]
ROWS: list[tuple[str, Make, Ours, list[str]]] = [
    ("2,000 Euler steps", partial(problems.orbit, 2000), with_data, USUAL),
    ("200,000 Euler steps", partial(problems.orbit, 200_000), with_data, USUAL),
    ("a threshold GARCH likelihood, 5,000 points", problems.garch, with_data, [*USUAL, WARP]),
    ("a bouncing ball, 10,000 rows", problems.balls, with_data, USUAL),
    ("an adaptive Runge-Kutta solution", problems.oscillator, with_data, [JAX, ENZYME, DRJIT]),
    ("a barrier option, 10,000 paths as rows", problems.option, path_a_row, USUAL),
    ("least squares, a million points", problems.decay, with_data, USUAL),
    ("a barrier option, 10,000 paths in a loop", problems.option, with_data, USUAL),
]

CASES = [
    Case(
        f"P{number}",
        f"gradient of {name}",
        partial(gradient, make, ours, [*peers, BY_HAND]),
        dict.fromkeys(peers, 1),
    )
    for number, (name, make, ours, peers) in enumerate(ROWS, 1)
]
MEAN_OF, MEAN_TARGET = [case.code for case in CASES[:7]], 2  # P8 is P6 in another spelling.
CASES += [
    Case(f"F{number}", f"first call of {name}", partial(starting, make, ours), {JAX: 1})
    for number, (name, make, ours, _) in enumerate(ROWS, 1)
]
CASES += [
    # Not to grow is taken to mean at most half as much again, for a hundred times the steps.
    Case("F9", "first call of 200,000 Euler steps", starting_longer, {SHORTER: 1 / 1.5}),
    Case("M5", "memory for ten million Euler steps", peak_memory, limit=500e6, unit="B", once=True),
]
