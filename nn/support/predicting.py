"""Run a function of one row over many rows, in evaluation mode."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value
from nn.support import modes
from nn.support.data import Array, Shape, as_data, flat
from nn.support.memo import recall
from nn.support.sequences import Rows, sample

EAGER_ROWS = 100
"""Up to this many rows, running a model is quicker than recording it."""

RowFunction = Callable[[NDArray[Any]], Any]


def on_row(model: Callable[[], Any], form: Shape | ac.Padding) -> RowFunction:
    """The function from a flat row to the model's outputs: a bare one, or an array of them."""

    def outputs(row: NDArray[Any]) -> Any:
        result = np.asarray(ac.capturing(model())(sample(as_data(row), form)), object)
        items = flat(result)
        return np.array(items, object).reshape(result.shape) if result.ndim else items[0]

    return outputs


def predictor(
    model: Callable[..., Any], inputs: Rows, native: bool | None = None
) -> Callable[[], Any]:
    """The function that gives the model's outputs for the inputs, as both are at its call.

    If the inputs differ in length, and so do the outputs, those come as a list.
    """
    rows, form = inputs
    key = form, modes.is_evaluating()
    reusable = recall(model, "outputs", key, lambda model: ac.Reusable(on_row(model, form)))
    f = reusable.f
    native = len(rows) > EAGER_ROWS if native is None else native
    if not isinstance(form, ac.Padding) or (native and _are_even(model, f, rows)):
        return evaluator(model, reusable, rows, native)

    def row_by_row() -> Any:
        with modes.evaluating(model):
            return stacked(list(each(f, rows)), form)

    return row_by_row


def _are_even(model: Any, f: RowFunction, rows: Array) -> bool:
    """Whether the shortest and the longest sequence give outputs of one shape. Draws nothing."""
    state = ac.random.get_state()
    try:
        with modes.evaluating(model):
            shortest, longest = each(f, rows[[rows[:, -1].argmin(), rows[:, -1].argmax()]])
    except Exception:
        return False  # Going row by row raises it with the right row's number.
    finally:
        ac.random.set_state(state)
    return shortest.shape == longest.shape


def evaluator(model: Any, f: ac.Reusable, rows: Array, native: bool) -> Callable[[], Array]:
    """The function that gives `f` of each row, with the model in evaluation mode."""
    program: Callable[[Array], Array] | None = None if native else partial(_eagerly, f.f)

    def run() -> Array:
        nonlocal program
        with modes.evaluating(model):
            if program is None:
                program = ac.compile(f, rows[0], strict=False, cache=True)
            return program(rows)

    return run


def _eagerly(f: RowFunction, rows: Array) -> Array:
    return np.array(list(each(f, rows)))


def stacked(results: list[Array], form: Shape | ac.Padding) -> Any:
    """The rows' results as one array or, if they differ in length as the rows do, as they are."""
    uneven = isinstance(form, ac.Padding) and len({y.shape for y in results}) > 1
    return results if uneven else np.array(results)


def each(f: RowFunction, rows: Array) -> Iterator[Array]:
    """The numbers that `f` gives for one row after another, eagerly."""
    # Not under no_grad, which a recording is not either: `forward` may take derivatives itself.
    for i, row in enumerate(rows):
        try:
            outputs = f(row)
        except Exception as error:
            error.add_note(f"in row {i}")
            raise
        numbers = [y.data if isinstance(y, Value) else y for y in flat(outputs)]
        yield np.array(numbers).reshape(getattr(outputs, "shape", ()))
