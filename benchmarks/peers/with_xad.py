"""XAD's side. One tape is kept and cleared between calls, so that its memory is reused."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import xad.math  # type: ignore[import-untyped]
from xad.adj_1st import Real, Tape  # type: ignore[import-untyped]

OPS = SimpleNamespace(
    exp=xad.math.exp, log=xad.math.log, relu=partial(xad.math.max, 0.0), number=Real.getValue
)

_tape = Tape()
_tape.activate()


def value_and_grad(f: Callable[..., Any], x: list[float]) -> tuple[float, list[float]]:
    """Record `f` and run the tape backwards."""
    _tape.clearAll()
    inputs = list(map(Real, x))
    _tape.registerInputs(inputs)
    _tape.newRecording()
    y = f(inputs)
    _tape.registerOutput(y)
    y.setDerivative(1.0)
    _tape.computeAdjoints()
    return y.getValue(), list(map(Real.getDerivative, inputs))
