"""Warp, on the one problem that suits it here: its CPU launches use a single core.

Its adjoint does not replay a loop's local variables, so the variance is kept in an array. Without
that the gradient is wrong, with no error.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import warp as wp

from benchmarks.networks import Array
from benchmarks.programs.problems import Problem, Way

wp.config.log_level = wp.LOG_WARNING

Floats = wp.array(dtype=wp.float64)


@wp.kernel
def garch(x: Floats, returns: Floats, variances: Floats, result: Floats):
    """`plain.garch`."""
    mean, base, after_gain, after_loss, memory = x[0], x[1], x[2], x[3], x[4]
    total = wp.float64(0.0)
    for i in range(returns.shape[0]):
        shock, variance = returns[i] - mean, variances[i]
        total += wp.float64(0.5) * (wp.log(variance) + shock * shock / variance)
        weight = wp.where(shock < wp.float64(0.0), after_loss, after_gain)
        variances[i + 1] = base + weight * shock * shock + memory * variance
    result[0] = total


def ways(problem: Problem) -> Iterator[Way]:
    """The kernel and its adjoint, as recorded launches."""
    returns = wp.array(problem.data[0], device="cpu")

    def at(point: Array) -> Callable[[], Any]:
        x, variances, result = (
            wp.array(array, device="cpu", requires_grad=True)
            for array in (point, np.ones(len(returns) + 1), np.zeros(1))
        )
        options = {"inputs": [x, returns, variances, result], "device": "cpu", "record_cmd": True}
        adjoints = [x.grad, None, variances.grad, result.grad]
        forward = wp.launch(garch, 1, **options)
        backward = wp.launch(garch, 1, adj_inputs=adjoints, adjoint=True, **options)
        value, seed, gradient = result.numpy(), result.grad.numpy(), x.grad.numpy()

        def run(alive: Any = options) -> Any:
            gradient[:], seed[:] = 0, 1
            forward.launch()
            backward.launch()
            return value, gradient

        return run

    yield at
