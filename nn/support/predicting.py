"""Run a function of one row over many rows, in evaluation mode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value
from nn.support import modes
from nn.support.data import Array, as_data, flat, on_data, shaped

EAGER_ROWS = 100
"""Up to this many rows, running a model is quicker than recording it."""


def predictor(
    model: Callable[..., Any], inputs: Array, native: bool | None = None
) -> Callable[[], Array]:
    """The function that gives the model's outputs for the inputs, as both are at its call."""
    rows, x_shape = inputs.reshape(len(inputs), -1), inputs.shape[1:]
    y_shape: list[int] = []

    def outputs(row: NDArray[Any]) -> list[Any]:
        result = np.asarray(ac.capturing(model)(shaped(row, x_shape)), object)
        y_shape[:] = result.shape
        return flat(result)

    run = evaluator(model, outputs, rows, len(rows) > EAGER_ROWS if native is None else native)
    return lambda: np.reshape(run(), (len(rows), *y_shape))


def evaluator(model: Any, f: Callable[..., Any], rows: Array, native: bool) -> Callable[[], Array]:
    """The function that gives `f` of each row, with the model in evaluation mode."""
    program: Callable[[Array], Array] | None = None if native else partial(_eagerly, f)

    def run() -> Array:
        nonlocal program
        with modes.evaluating(model):
            if program is None:
                program = ac.compile(on_data(f), rows[0], strict=False, cache=True)
            return program(rows)

    return run


def _eagerly(f: Callable[..., Any], rows: Array) -> Array:
    # Not under no_grad, which a recording is not either: `forward` may take derivatives itself.
    results = []
    for i, row in enumerate(rows):
        try:
            outputs = flat(f(as_data(row)))
        except Exception as error:
            error.add_note(f"in row {i}")
            raise
        results.append([y.data if isinstance(y, Value) else y for y in outputs])
    return np.array(results)
