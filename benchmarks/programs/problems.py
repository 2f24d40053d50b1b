"""Each program's inputs, and how a way of differentiating it becomes a `Side`."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from benchmarks.formulas import ORBIT
from benchmarks.harness import Side
from benchmarks.networks import Array
from benchmarks.programs import plain

Way = Callable[[Array], Callable[[], Any]]
"""Takes a point, and gives the call that finds the value and gradient there. Only that is timed."""

CORES = len(os.sched_getaffinity(0))
POINTS, CHECKED_POINTS = 32, 3


class Problem(NamedTuple):
    """The value and gradient of `f(x, *data)`. If `x` has rows, there is one of each for a row."""

    f: Callable[..., Any]
    x: Array
    data: tuple[Any, ...] = ()

    @property
    def rows(self) -> bool:
        """Whether `x` has rows."""
        return self.x.ndim == 2

    @property
    def mean(self) -> bool:
        """Whether `f` is a mean of independent terms, over the first axis of the data."""
        return self.f in (plain.option, plain.decay)

    def points(self) -> list[Array]:
        """Points around `x`, such as an optimiser would visit."""
        return list(self.x * np.random.default_rng(1).uniform(0.95, 1.05, (POINTS, *self.x.shape)))


def orbit(steps: int) -> Problem:
    """A chain of dependent arithmetic."""
    return Problem(plain.predator_prey, ORBIT, (steps,))


def garch() -> Problem:
    """A test on each point of the data, which goes either way at random."""
    returns = np.random.default_rng(0).standard_t(6, 5000)
    return Problem(plain.garch, np.array([0.05, 0.1, 0.04, 0.12, 0.85]), (returns,))


def balls() -> Problem:
    """Rows that bounce at different steps."""
    low, high = [0.5, -1, 0.01, 0.6], [2, 1, 0.2, 0.9]
    return Problem(plain.ball, np.random.default_rng(0).uniform(low, high, (10_000, 4)))


def oscillator() -> Problem:
    """A `while` whose trips, and which of them are rejected, change with the point."""
    return Problem(plain.oscillator, np.array([2.0, 0.1, 3.0]))


def option() -> Problem:
    """Paths that end early."""
    paths = np.random.default_rng(0).normal(size=(10_000, 100))
    return Problem(plain.option, np.array([100.0, 0.03, 0.2]), (paths,))


def decay() -> Problem:
    """A long sum."""
    times = np.linspace(0, 10, 1_000_000)
    readings = np.random.default_rng(0).normal(2 * np.exp(-0.4 * times) + 0.3, 0.1)
    return Problem(plain.decay, np.array([1.5, 0.6, 0.1]), (times, readings))


def side(name: str, problem: Problem, way: Way) -> Side:
    """Each call is at the next point. The answer is what it finds at the first few."""
    calls = [way(x) for x in problem.points()]
    turn = cycle(calls)

    def answer(_: Any) -> tuple[Array, ...]:
        found = [[np.squeeze(np.array(part)) for part in call()] for call in calls[:CHECKED_POINTS]]
        return tuple(part for pair in found for part in pair)

    return Side(name, lambda: next(turn)(), answer=answer)


def on_threads(make: Callable[[Problem], Way], problem: Problem) -> Way:
    """Share the rows or the data among the cores, for a peer that would use only one."""
    pool = ThreadPoolExecutor(CORES)
    if problem.rows:
        ways = [make(problem._replace(x=x)) for x in np.array_split(problem.x, CORES)]
    else:
        shards = list(zip(*[np.array_split(array, CORES) for array in problem.data], strict=True))
        ways = [make(problem._replace(data=shard)) for shard in shards]
        sizes = [len(shard[0]) for shard in shards]

    def join(parts: Any) -> Any:
        return np.concatenate(parts) if problem.rows else np.average(parts, 0, sizes)

    def at(x: Array) -> Callable[[], Any]:
        xs = np.array_split(x, CORES) if problem.rows else [x] * CORES
        calls = [way(part) for way, part in zip(ways, xs, strict=True)]
        return lambda: tuple(map(join, zip(*pool.map(lambda call: call(), calls), strict=True)))

    return at
