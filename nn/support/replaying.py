"""`Module.predict`, which keeps a program for the model once enough rows have been asked of it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import asarray, ndarray

import autograd_core as ac
from nn.support import modes
from nn.support.columns import Names
from nn.support.data import Array, Shape
from nn.support.memo import recall
from nn.support.predicting import EAGER_ROWS, each, on_row, predictor, stacked
from nn.support.sequences import Rows

_RENT = 500  # So many eager rows cost about twice what compiling the model does...
_FINE = 50_000  # ...and a model that was refused waits for so many more.
_ROW_OPS = 2000  # A row of more operations than this counts as several.
_FEW = 4096  # For more numbers, `Rows.read` is quick enough.
_FLOAT = np.dtype(np.float64)
_TOP_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)


def predict(model: Any, X: Any, names: Names) -> Any:
    """The model's output for each row of `X`."""
    rows, form = (X, X.shape[1:]) if _is_clean(X) else Rows.read(X, "X", names)
    purpose = "predict"
    if isinstance(form, ac.Padding):
        room = _room(form.longest)
        purpose, (rows, form) = f"predict {room}", Rows.read(X, "X", names, room=room)
    key = (form, modes.is_evaluating()) if modes.any_custom else form
    replay, many = recall(model, purpose, key, _Replay), len(rows) > EAGER_ROWS
    native = replay.program or (many and replay.rent(len(rows), rows[0], form, due=0))
    if native and (outputs := replay.run(rows)) is not None:
        return outputs
    if many:
        return predictor(model, Rows(rows, form))()
    with modes.evaluating(model):
        results, start = each(on_row(lambda: model, form), rows), ac.Value(0.0).serial
        first = next(results)
        weight = max(1, (ac.Value(0.0).serial - start) // _ROW_OPS)
        native = replay.rent(weight * len(rows), rows[0], form, due=_RENT)
        if native and len(rows) > 1 and (outputs := replay.run(rows[1:])) is not None:
            return np.concatenate([first[None], outputs])
        return stacked([first, *results], form)


def _room(longest: int) -> int:
    """The length to pad to. Each has a program of its own, so they grow by half each time."""
    room = 8
    while room < longest:
        room += room // 2
    return room


def _is_clean(X: Any) -> bool:
    """Whether `X` is surely a table of finite floats. NumPy's tests outlast a small model."""
    if not (type(X) is ndarray and X.dtype == _FLOAT and X.ndim == 2 and 0 < X.size <= _FEW):
        return False
    tops = X.tobytes()[_TOP_BYTES]  # In NaN and infinity, all the bits after the sign are set.
    return 0x7F not in tops and 0xFF not in tops


class _Replay:
    """A program for samples of one shape, for as long as it does all that the model would."""

    def __init__(self, model: Callable[[], Any]) -> None:
        self._model, self._paid = model, 0
        self.program: ac.Program | None = None

    def rent(self, rows: int, row: Array, form: Shape | ac.Padding, due: int) -> ac.Program | None:
        """Count rows that have no program. Returns one once as many as are `due` have come."""
        self._paid += rows
        if self._paid < due:
            return None
        self._paid, f = 0, on_row(self._model, form)
        try:
            with modes.evaluating(self._model()):
                if modes.is_evaluating():  # Otherwise the model switches its modes itself.
                    f = partial(modes.evaluated, f)
                self.program = ac.compile(f, row, cache=True, invisible=True)
        except Exception as error:  # If the model itself raises it, it will again.
            self._paid = -_FINE * isinstance(error, ac.ReplayError)
        return self.program

    def run(self, rows: Array) -> Any:
        """The program's outputs. If it has none to give, it is dropped."""
        program: Any = self.program
        try:
            if modes.any_custom:
                with modes.evaluating(self._model()):
                    return program(rows)
            return asarray(program(rows[0]))[None] if len(rows) == 1 else program(rows)
        except Exception:  # It is out of date, or else the model will raise this again.
            self.program = None
            return None
