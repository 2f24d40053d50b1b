"""The choices in a neuron's design: its summation, its transfer function, its competition."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import autograd_core as ac
from autograd_core import Value

Function = Callable[[Any], Any]


def linear(x: Value) -> Value:
    """x itself."""
    return x


def sign(x: Value) -> Value:
    """The bipolar threshold: 1 where x is positive, else -1."""
    return 2 * ac.step(x) - 1


def elu(x: Value) -> Value:
    """x where it is positive, else exp(x) - 1."""
    return ac.where(x > 0, x, ac.expm1(x))


def silu(x: Value) -> Value:
    """x times its sigmoid."""
    return x * ac.sigmoid(x)


def largest(terms: list[Value]) -> Value:
    """The largest term."""
    return reduce(ac.maximum, terms)


def smallest(terms: list[Value]) -> Value:
    """The smallest term."""
    return reduce(ac.minimum, terms)


def all_of(terms: list[Value]) -> Value:
    """A soft "and": the product of the terms."""
    return reduce(operator.mul, terms)


def any_of(terms: list[Value]) -> Value:
    """A soft "or": one minus the product of the terms' complements."""
    return 1 - all_of([1 - term for term in terms])


def winner_take_all(outputs: list[Value]) -> list[Value]:
    """The largest output (the first, in a tie) stays as it is, and the others become 0."""
    winner = ac.argmax(outputs)
    return [ac.where((winner == i) | (y != y), y, 0.0) for i, y in enumerate(outputs)]


ACTIVATIONS: dict[str, Function] = {
    "linear": linear,
    "sigmoid": ac.sigmoid,
    "tanh": ac.tanh,
    "relu": ac.relu,
    "leaky_relu": ac.leaky_relu,
    "elu": elu,
    "gelu": ac.gelu,
    "silu": silu,
    "softplus": ac.softplus,
    "sine": ac.sin,
    "gaussian": ac.gaussian,
    "threshold": ac.step,
    "sign": sign,
}
SUMMATIONS: dict[str, Function] = {
    "sum": ac.sum,
    "mean": ac.mean,
    "max": largest,
    "min": smallest,
    "and": all_of,
    "or": any_of,
}
COMPETITIONS: dict[str, Function] = {"softmax": ac.softmax, "winner_take_all": winner_take_all}

STOCK = {id(f) for table in (ACTIVATIONS, SUMMATIONS, COMPETITIONS) for f in table.values()}
"""The id of each function that has a name here."""

# Initial weights have the standard deviation gain / sqrt(inputs), so that a signal keeps its size
# from layer to layer. The rectifiers drop half of its power, and the sigmoid is shallow.
GAINS = dict.fromkeys(["relu", "leaky_relu", "elu", "gelu", "silu", "softplus"], math.sqrt(2))
GAINS["sigmoid"] = 2.0


def choose(argument: str, choice: str | Function, table: Mapping[str, Function]) -> Function:
    """The function that `choice` names in `table`, or `choice` itself if it is one."""
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in table:
        raise ValueError(
            f"{argument} must be a function or one of {', '.join(table)}; got {choice!r:.60}"
        )
    return table[choice]


def name_of(function: Function, table: Mapping[str, Function]) -> str:
    """The name of `function` in `table`, or "custom"."""
    return next((name for name, entry in table.items() if entry is function), "custom")
