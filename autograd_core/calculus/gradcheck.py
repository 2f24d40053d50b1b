"""`gradcheck`: hold a gradient against finite differences."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core.arrays.bulk import get_data
from autograd_core.calculus.structure import is_scalar
from autograd_core.calculus.transforms import Function, as_argument, as_outputs, jacobian
from autograd_core.functions import scalars
from autograd_core.modes import no_grad
from autograd_core.value import Value, peek

_STEPS = 10.0 ** -np.arange(2, 10)


def gradcheck(f: Function, x: Any, *, rtol: float = 1e-6) -> bool:
    """Compare the derivatives of `f` at `x` with finite differences.

    Returns True, or raises `AssertionError` naming the worst input and both numbers. A slope may
    differ by `rtol` of its size, plus what the differences themselves cannot resolve.
    """
    scalar = is_scalar(x)
    point = np.array([peek(item) for item in scalars([x] if scalar else x, "x")])
    if not len(point):
        raise ValueError("gradcheck needs at least one input")

    def evaluate(at: NDArray[np.float64]) -> NDArray[np.float64]:
        return get_data(as_outputs(f(as_argument(list(map(Value, at)), scalar)))[0])

    with no_grad(), np.errstate(all="ignore"):
        exact = np.reshape(jacobian(f)(point[0] if scalar else point), (-1, len(point))).T
        columns = [_differences(evaluate, point, i) for i in range(len(point))]
        estimate, noise = np.array(columns).transpose(1, 0, 2)
        excess = abs(exact - estimate) / (rtol * abs(estimate) + 4 * noise + sys.float_info.min)
    i, output = np.unravel_index(np.argmax(excess), excess.shape)  # NaN counts as the largest.
    if not excess[i, output] <= 1:
        which = f" of output {output}" if exact.shape[1] > 1 else ""
        raise AssertionError(
            f"the derivative{which} with respect to {'x' if scalar else f'x[{i}]'} = {point[i]:g} "
            f"is {exact[i, output]:.10g}, but finite differences give {estimate[i, output]:.10g}"
        )
    return True


def _differences(evaluate: Function, point: NDArray[np.float64], i: int) -> NDArray[np.float64]:
    """Each output's slope in input `i` and its error, from the step size that does best."""
    size = abs(point[i])
    steps = np.concatenate([_STEPS * scale for scale in sorted({1.0, size or 1.0})])
    unit = np.arange(len(point)) == i
    # Axes: step, multiple of the step, output.
    f = np.array([[evaluate(point + k * step * unit) for k in (-2, -1, 1, 2)] for step in steps])
    h = steps[:, None]
    near, far = (f[:, 2] - f[:, 1]) / (2 * h), (f[:, 3] - f[:, 0]) / (4 * h)
    rounding = sys.float_info.epsilon * (abs(f).max(axis=1) + abs(near) * size) / h
    error = np.nan_to_num(abs(near - far) + rounding, nan=np.inf)
    best = error.argmin(axis=0), np.arange(f.shape[2])
    return np.array([(near + (near - far) / 3)[best], error[best]])
