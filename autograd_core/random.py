"""Random numbers that compiled code can draw too.

There is one stream, and the number at each position in it is a hash of that position. So native
code can give each row the numbers that it would have drawn eagerly, without drawing those before.
"""

import math
import operator
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from autograd_core import modes, ops
from autograd_core.op import TABLE, Op, as_float
from autograd_core.value import Datum, Value

__all__ = ["bernoulli", "get_state", "normal", "seed", "set_state", "uniform"]

# SplitMix64 (Steele, Lea and Flood, 2014): multiply, then fold the high bits into the low.
ROUNDS = (0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)
FIRST = 2**52  # From here to twice this, floats are whole, and their bits count up by one.
_FIRST_BITS = int.from_bytes(struct.pack(">d", FIRST))


def _number_at(position: float) -> float:
    bits = _FIRST_BITS + int(position) - FIRST
    for factor, shift in ROUNDS:
        bits = bits * factor % 2**64
        bits ^= bits >> shift
    return (bits >> 12) / 2**52


draw = Op("draw", "The number at a position.", _number_at, None, ufunc=np.vectorize(_number_at))
del TABLE[draw.name]  # Only recordings have it.


class Stream:
    """Where the next number is to come from."""

    def __init__(self, position: int) -> None:
        self.position = position


def start_for(key: bytes) -> int:
    """A position that depends on all of the key, and is far from the stream's end."""
    import hashlib

    return FIRST + int.from_bytes(hashlib.sha256(key).digest()) % (FIRST // 2)


def _anywhere() -> int:
    return FIRST + int.from_bytes(os.urandom(8)) % (FIRST // 2)


_SHARED = Stream(_anywhere())
stream = (_STREAM := ContextVar("autograd_core.stream", default=_SHARED)).get
if hasattr(os, "register_at_fork"):  # A child would otherwise repeat its parent's numbers.
    os.register_at_fork(after_in_child=lambda: setattr(_SHARED, "position", _anywhere()))


@contextmanager
def aside(position: int) -> Iterator[Stream]:
    """Let this task draw from a position for a while, and leave the shared stream where it is."""
    token = _STREAM.set(Stream(position))
    try:
        yield stream()
    finally:
        _STREAM.reset(token)


def seed(n: int) -> None:
    """Start the stream at a place that depends only on the whole number `n`."""
    set_state(start_for(b"%d" % operator.index(n)))


def get_state() -> int:
    """The stream's position, to which `set_state` goes back."""
    _refuse_recording("reads the state of ac.random")
    return stream().position


def set_state(state: int) -> None:
    """Go to a position that `get_state` gave."""
    if not FIRST <= operator.index(state) < 2 * FIRST:
        raise ValueError(f"{state} is no state that get_state gave. To choose a start, use seed")
    _refuse_recording("seeds ac.random")
    stream().position = int(state)


def uniform(low: Any = 0.0, high: Any = 1.0) -> Value:
    """A number from `low` up to `high`. Either may be a `Value`, and then gets a gradient."""
    _require_numbers("uniform", low, high)
    return _next() * (high - low) + low  # type: ignore[no-any-return]


def normal(mean: Any = 0.0, std: Any = 1.0) -> Value:
    """`mean` plus `std` times a standard normal number. A `Value` as either gets a gradient."""
    _require_numbers("normal", mean, std)
    if isinstance(std, (float, int)) and not std >= 0:
        raise ValueError(f"normal needs a std of at least 0, got {std}")
    radius: Value = ops.sqrt(-2 * ops.log(1 - _next()))  # Box and Muller's method.
    return radius * ops.cos(math.tau * _next()) * std + mean  # type: ignore[no-any-return]


def bernoulli(p: Any) -> Value:
    """1 with probability `p`, and otherwise 0. It passes no gradient on."""
    _require_numbers("bernoulli", p)
    if isinstance(p, (float, int)) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli needs a probability from 0 to 1, got {p}")
    return _next() < p  # type: ignore[no-any-return]


def _refuse_recording(deed: str) -> None:
    if (recorder := modes.current().recorder) is not None:
        recorder.leaked(deed)


def _require_numbers(name: str, *parameters: Any) -> None:
    for x in parameters:
        if type(x) is not float and not hasattr(x, "_apply") and as_float(x) is None:
            raise TypeError(f"{name} makes one draw, from numbers or Values, but got {x!r:.60}")


def _next() -> Value:
    recorder = modes.current().recorder
    if recorder is not None:
        return draw(recorder.next_position())  # type: ignore[no-any-return]
    own = stream()
    position, own.position = own.position, own.position + 1
    return Datum(_number_at(position))
