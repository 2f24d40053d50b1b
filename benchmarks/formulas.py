"""Scalar mathematics, written once for every engine. `ops` is the engine's module of functions."""

import math
import operator
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

Scalars = Sequence[Any]

POINT = np.array([0.7, -1.3, 2.1])
ORBIT = np.array([1.5, 0.8, 1.1, 0.4, 0.9, 0.3])  # Two populations, then four rates.


def expression(x: Scalars) -> Any:
    """25 ops, of the kinds that every peer has."""
    a, b, c = x
    d = a * b + c
    e = d * d - a / c
    f = (e + 1.5) * (b - 0.5) + d**2
    g = f * a - e * b + 2.0 * c
    return (g * g + f) / (d * c + 4.0) - e


def program(x: Scalars, ops: Any) -> Any:
    """30 ops: `expression`, and five more."""
    return ops.log(expression(x) ** 2) + ops.sin(ops.exp(x[0]))


def euler_step(state: Scalars, rates: Scalars, steps: int) -> tuple[Any, Any, Any]:
    """One of `steps` steps of a predator-prey model, with a running squared error: 15 ops."""
    (prey, predators, error), (birth, predation, death, growth), dt = state, rates, 5 / steps
    prey, predators = (
        prey + dt * (birth * prey - predation * prey * predators),
        predators + dt * (growth * prey * predators - death * predators),
    )
    miss = prey - 1.0
    return prey, predators, error + miss * miss


def predator_prey(x: Scalars, steps: int) -> Any:
    """The error of a whole orbit."""
    prey, predators, *rates = x
    state = prey, predators, 0.0
    for _ in range(steps):
        state = euler_step(state, rates, steps)
    return state[2]


def surprise(x: Scalars, point: Any, ops: Any) -> Any:
    """The negative log-likelihood of a point under a mixture of two Gaussians."""
    logit, mean1, log_width1, mean2, log_width2 = x
    share = 1 / (1 + ops.exp(-logit))
    z1, z2 = (point - mean1) * ops.exp(-log_width1), (point - mean2) * ops.exp(-log_width2)
    first, second = ops.exp(-0.5 * z1 * z1 - log_width1), ops.exp(-0.5 * z2 * z2 - log_width2)
    return -ops.log(share * first + (1 - share) * second)


def residual(x: Scalars, time: Any, reading: Any, ops: Any) -> Any:
    """How far a damped oscillation is from one reading."""
    height, decay, frequency, phase, offset = x
    return height * ops.exp(-decay * time) * ops.cos(frequency * time + phase) + offset - reading


NEWTON_TOLERANCE = 1e-10


def kepler_miss(angle: Any, x: Scalars, ops: Any) -> Any:
    """The residual of Kepler's equation, for a mean anomaly and an eccentricity."""
    return angle - x[1] * ops.sin(angle) - x[0]


def newton_step(angle: Any, miss: Any, x: Scalars, ops: Any) -> Any:
    """A better root of Kepler's equation."""
    return angle - miss / (1 - x[1] * ops.cos(angle))


def kepler(x: Scalars, ops: Any) -> Any:
    """Solve Kepler's equation. The start and the number of steps depend on the data."""
    angle = x[0] + x[1] if x[0] < np.pi else x[0] - x[1]
    while abs(miss := kepler_miss(angle, x, ops)) > NEWTON_TOLERANCE:
        angle = newton_step(angle, miss, x, ops)
    return angle


Step = tuple[str, tuple[int, ...]]  # An op's name, and which earlier results it takes.
_ARITHMETIC = ["add", "sub", "mul", "truediv"]
STRANDS = 100


def _function(name: str, ops: Any) -> Any:
    return getattr(operator if name in _ARITHMETIC else ops, name)


def random_steps(x: Scalars, count: int) -> list[Step]:
    """Seeded random ops, each of which takes the result `STRANDS` back and maybe any other."""
    draws, numbers, steps = random.Random(0), list(x), list[Step]()
    while len(steps) < count:
        name = draws.choice([*_ARITHMETIC * 3, "sin", "cos", "exp", "tanh"])
        picks = [max(len(numbers) - STRANDS, len(steps) % len(x)), draws.randrange(len(numbers))]
        picks = picks if name in _ARITHMETIC else picks[:1]
        result = _function(name, math)(*[numbers[i] for i in picks])
        if 0.2 < abs(result) < 5:  # So that nothing overflows or vanishes.
            numbers.append(result)
            steps.append((name, tuple(picks)))
    return steps


def tangle(x: Scalars, steps: list[Step], ops: Any) -> Any:
    """A program that does not repeat."""
    results = list(x)
    for name, picks in steps:
        results.append(_function(name, ops)(*[results[i] for i in picks]))
    return sum(results[-STRANDS:])


def valley(left: Any, right: Any) -> Any:
    """One term of Rosenbrock's function."""
    return 100 * (right - left**2) ** 2 + (1 - left) ** 2
