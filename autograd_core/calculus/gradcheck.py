"""`gradcheck`: hold a gradient against finite differences."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core import modes
from autograd_core.backward import deltas
from autograd_core.calculus.structure import flatten
from autograd_core.calculus.transforms import Function
from autograd_core.tape import ancestors
from autograd_core.value import Value, now, peek

_Floats = NDArray[np.float64]

_USUAL_STEP = 1e-4
_STEPS = 10.0 ** -np.arange(2, 10)


def gradcheck(f: Function, x: Any, *, rtol: float = 1e-6) -> bool:
    """Compare the derivatives of `f` at `x` with finite differences.

    Returns True, or raises `AssertionError` naming the worst input and both numbers. A slope may
    differ by `rtol` of its size, plus what the differences themselves cannot resolve.

    The `Value`s in `x` are moved in place and then restored, so `f` may reach them by any route:
    `gradcheck(lambda _: loss(model), model.parameters())` checks a model's own weights.
    """
    structure, items = flatten(x)
    if not items:
        raise ValueError("gradcheck needs at least one input")
    inputs = [item if isinstance(item, Value) else Value(item) for item in items]

    def outputs() -> list[Any]:
        return flatten(f(structure.build(inputs)), "the function's result")[1]

    start = now()
    with modes.switched(grad=True):
        ys = [y if isinstance(y, Value) else Value(y) for y in outputs()]
    exact = np.transpose([deltas(y, inputs) for y in ys]).reshape(len(inputs), len(ys))
    with modes.no_grad(), np.errstate(all="ignore"):
        found = [_estimate(outputs, *pair, rtol) for pair in zip(inputs, exact, strict=True)]
        estimate, noise = np.transpose(found, (1, 0, 2))
        excess = abs(exact - estimate) / (rtol * abs(estimate) + 4 * noise + sys.float_info.min)
    i, output = np.unravel_index(np.argmax(excess), excess.shape)  # NaN counts as the largest.
    if not excess[i, output] <= 1:
        which = f" of output {output}" if len(ys) > 1 else ""
        label = f" ({inputs[i].label})" if inputs[i].label else ""
        raise AssertionError(
            f"the derivative{which} with respect to x{structure.place(int(i))}{label} = "
            f"{inputs[i]:g} is {exact[i, output]:.10g}, but finite differences give "
            f"{estimate[i, output]:.10g}"
        )
    used = {value.serial for value in ancestors(ys) if value.serial < start}
    if used and used.isdisjoint(value.serial for value in inputs):
        raise ValueError(
            "there is nothing to check: the function uses none of x, but only other Values. "
            "Pass those Values themselves as x, not their numbers or copies"
        )
    return True


def _estimate(
    outputs: Callable[[], list[Any]], moved: Value, exact: _Floats, rtol: float
) -> _Floats:
    """Each output's slope in one input, and its error. The input is left as it was."""
    centre = moved.data

    def evaluate(offset: float) -> list[float]:
        moved.data = centre + offset
        return [peek(y) for y in outputs()]

    size = abs(centre)
    try:
        # One step size settles most inputs, which matters for a model with many weights.
        found = _differences(evaluate, np.array([_USUAL_STEP * (size or 1.0)]), size)
        if (abs(exact - found[0]) < rtol * abs(found[0])).all():
            return found
        steps = np.concatenate([_STEPS * scale for scale in sorted({1.0, size or 1.0})])
        return _differences(evaluate, steps, size)
    finally:
        moved.data = centre


def _differences(evaluate: Function, steps: _Floats, size: float) -> _Floats:
    """Each output's slope and its error, from the step that does best, at an input of that size."""
    # Axes: step, multiple of the step, output.
    f = np.array([[evaluate(k * step) for k in (-2, -1, 1, 2)] for step in steps])
    h = steps[:, None]
    near, far = (f[:, 2] - f[:, 1]) / (2 * h), (f[:, 3] - f[:, 0]) / (4 * h)
    rounding = sys.float_info.epsilon * (abs(f).max(axis=1) + abs(near) * size) / h
    error = np.nan_to_num(abs(near - far) + rounding, nan=np.inf)
    best = error.argmin(axis=0), np.arange(f.shape[2])
    return np.array([(near + (near - far) / 3)[best], error[best]])
