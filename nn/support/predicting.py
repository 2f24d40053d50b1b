"""Run a function of one row over many rows, in evaluation mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value
from nn.support import modes
from nn.support.data import Array, as_data, flat
from nn.support.sequences import Rows, sample

EAGER_ROWS = 100
"""Up to this many rows, running a model is quicker than recording it."""


def predictor(
    model: Callable[..., Any], inputs: Rows, native: bool | None = None
) -> Callable[[], Any]:
    """The function that gives the model's outputs for the inputs, as both are at its call."""
    rows, form = inputs
    native = len(rows) > EAGER_ROWS if native is None else native
    if isinstance(form, ac.Padding):
        return _on_sequences(model, rows, form, native)
    y_shape: list[int] = []

    def outputs(row: NDArray[Any]) -> list[Any]:
        result = np.asarray(ac.capturing(model)(sample(as_data(row), form)), object)
        y_shape[:] = result.shape
        return flat(result)

    run = evaluator(model, outputs, rows, native)
    return lambda: np.reshape(run(), (len(rows), *y_shape))


def _on_sequences(model: Any, rows: Array, padding: ac.Padding, native: bool) -> Callable[[], Any]:
    """`predictor` for inputs that differ in length. If the outputs do too, they come as a list."""

    def eagerly(some: Array) -> list[Array]:
        shapes = []

        def outputs(row: NDArray[Any]) -> Any:
            result = np.asarray(model(padding.sequence(as_data(row))), object)
            shapes.append(result.shape)
            return result

        with modes.evaluating(model):
            return list(map(np.reshape, _each(outputs, some), shapes))

    def row_by_row() -> Any:
        results = eagerly(rows)
        return results if len({y.shape for y in results}) > 1 else np.array(results)

    if not native:
        return row_by_row
    state = ac.random.get_state()
    try:  # A look at the shortest and the longest, which is to draw nothing.
        shapes = {y.shape for y in eagerly(rows[[rows[:, -1].argmin(), rows[:, -1].argmax()]])}
    except Exception:
        return row_by_row  # That raises it with the right row's number.
    finally:
        ac.random.set_state(state)
    if len(shapes) > 1:
        return row_by_row

    def outputs(row: NDArray[Any]) -> list[Any]:
        return flat(ac.capturing(model)(padding.sequence(as_data(row))))

    run = evaluator(model, outputs, rows, True)
    return lambda: np.reshape(run(), (len(rows), *next(iter(shapes))))


def evaluator(model: Any, f: Callable[..., Any], rows: Array, native: bool) -> Callable[[], Array]:
    """The function that gives `f` of each row, with the model in evaluation mode."""
    program: Callable[[Array], Array] | None = None if native else partial(_eagerly, f)

    def run() -> Array:
        nonlocal program
        with modes.evaluating(model):
            if program is None:
                program = ac.compile(f, rows[0], strict=False, cache=True)
            return program(rows)

    return run


def _eagerly(f: Callable[..., Any], rows: Array) -> Array:
    return np.array(_each(f, rows))


def _each(f: Callable[..., Any], rows: Array) -> list[list[float]]:
    # Not under no_grad, which a recording is not either: `forward` may take derivatives itself.
    results = []
    for i, row in enumerate(rows):
        try:
            outputs = flat(f(row))
        except Exception as error:
            error.add_note(f"in row {i}")
            raise
        results.append([y.data if isinstance(y, Value) else y for y in outputs])
    return results
