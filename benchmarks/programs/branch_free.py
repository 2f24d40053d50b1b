"""The programs rewritten with `where`, as loop bodies for JAX, CasADi and Dr.Jit.

`ops` is the peer's functions under NumPy's names. `items` has one number from each array of data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import formulas
from benchmarks.programs import plain
from benchmarks.programs.plain import BARRIER, DAY, END, GRAVITY, STRIKE, TICK, TOLERANCE
from benchmarks.programs.problems import Problem


class Loop(NamedTuple):
    """`start(x)` gives a state, `step(state, x, ops, *items)` the next, and `finish` the result."""

    start: Callable[..., Any]
    step: Callable[..., Any]
    finish: Callable[..., Any]
    trips: int | None  # None for the oscillator, which goes on while `unfinished`.


def loop(problem: Problem) -> Loop:
    """The problem as a loop. The option's is over one path, and the decay is no loop."""
    match problem.f:
        case plain.predator_prey:
            (steps,) = problem.data
            return Loop(
                lambda x: (x[0], x[1], 0.0),
                lambda state, x, ops: formulas.euler_step(state, x[2:], steps),
                lambda state, x, ops: state[2],
                steps,
            )
        case plain.garch:
            trips = len(problem.data[0])
            return Loop(lambda x: (1.0, 0.0), _garch, lambda state, x, ops: state[1], trips)
        case plain.ball:
            return Loop(lambda x: (x[0], x[1]), _ball, _first, plain.BALL_STEPS)
        case plain.oscillator:
            return Loop(lambda x: (x[0], x[1], 0.0, 0.5), _oscillator, _first, None)
        case plain.option:
            return Loop(lambda x: (x[0], 1.0), _price, _payoff, problem.data[0].shape[1])
    raise ValueError(f"{problem.f.__name__} is no loop")


def squared_miss(x: Any, ops: Any, time: Any, reading: Any) -> Any:
    """One term of the decay's error."""
    miss = x[0] * ops.exp(-x[1] * time) + x[2] - reading
    return miss * miss


def unfinished(state: Any) -> Any:
    """Whether the oscillator has further to go."""
    return state[2] < END - 1e-9


def _first(state: Any, x: Any, ops: Any) -> Any:
    return state[0]


def _garch(state: Any, x: Any, ops: Any, r: Any) -> Any:
    (variance, total), (mean, base, after_gain, after_loss, memory) = state, x
    square = (r - mean) * (r - mean)
    return (
        base + ops.where(r < mean, after_loss, after_gain) * square + memory * variance,
        total + 0.5 * (ops.log(variance) + square / variance),
    )


def _ball(state: Any, x: Any, ops: Any) -> Any:
    speed = state[1] - TICK * (GRAVITY + x[2] * state[1] * ops.abs(state[1]))
    height = state[0] + TICK * speed
    factor = ops.where(height < 0, -x[3], 1.0)
    return factor * height, factor * speed


def _oscillator(state: Any, x: Any, ops: Any) -> Any:
    u, v, t, h = state
    h = ops.minimum(h, END - t)
    vs, accelerations = [v], [plain.acceleration(u, v, x[2])]
    for weights in ([0.5], [0, 0.75], [2 / 9, 1 / 3, 4 / 9]):
        new_u, new_v = u + h * _mix(weights, vs), v + h * _mix(weights, accelerations)
        vs.append(new_v)
        accelerations.append(plain.acceleration(new_u, new_v, x[2]))
    miss_u, miss_v = (_mix([-5 / 72, 1 / 12, 1 / 9, -1 / 8], ks) for ks in (vs, accelerations))
    error = h * ops.sqrt(miss_u * miss_u + miss_v * miss_v) / TOLERANCE
    kept = [ops.where(error <= 1, *pair) for pair in ((new_u, u), (new_v, v), (t + h, t))]
    return *kept, h * ops.minimum(5.0, ops.maximum(0.2, 0.9 * error ** (-1 / 3)))


def _mix(weights: list[float], terms: list[Any]) -> Any:
    first, *rest = [weight * term for weight, term in zip(weights, terms, strict=True) if weight]
    return sum(rest, first)


def _price(state: Any, x: Any, ops: Any, z: Any) -> Any:
    price = state[0] * ops.exp((x[1] - 0.5 * x[2] * x[2]) * DAY + x[2] * DAY**0.5 * z)
    return price, ops.where(price > BARRIER, 0.0, state[1])


def _payoff(state: Any, x: Any, ops: Any) -> Any:
    return state[1] * ops.exp(-x[1]) * ops.maximum(state[0] - STRIKE, 0.0)
