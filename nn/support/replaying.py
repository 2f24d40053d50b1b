"""`Module.predict`, which keeps a program for the model once enough rows have been asked of it."""

from __future__ import annotations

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
from nn.support.predicting import EAGER_ROWS, on_row, predictor
from nn.support.sequences import Rows

_RENT = 500  # So many eager rows cost about twice what compiling the model does...
_FINE = 50_000  # ...and a model that was refused waits for so many more.
_FEW = 4096  # For more numbers, `Rows.read` is quick enough.
_FLOAT = np.dtype(np.float64)
_TOP_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)


def predict(model: Any, X: Any, names: Names) -> Any:
    """The model's output for each row of `X`."""
    rows, form = (X, X.shape[1:]) if _is_clean(X) else Rows.read(X, "X", names)
    if type(form) is tuple:
        key = (form, modes.is_evaluating()) if modes.any_custom else form
        replay = recall(model, "predict", key, _Replay)
        if program := replay.program or replay.rent(rows, form):
            try:
                if modes.any_custom:
                    with modes.evaluating(model):
                        return program(rows)
                return asarray(program(rows[0]))[None] if len(rows) == 1 else program(rows)
            except Exception:  # It is out of date, or else the model will raise this again.
                replay.program = None
    return predictor(model, Rows(rows, form))()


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

    def rent(self, rows: Array, form: Shape) -> ac.Program | None:
        """Count rows that have no program. Returns one if it is now worth making."""
        self._paid += len(rows)
        if self._paid < (_RENT if len(rows) <= EAGER_ROWS else 0):
            return None
        self._paid, f = 0, on_row(self._model, form)
        try:
            with modes.evaluating(self._model()):
                if modes.is_evaluating():  # Otherwise the model switches its modes itself.
                    f = partial(modes.evaluated, f)
                self.program = ac.compile(f, rows[0], cache=True, invisible=True)
        except Exception as error:  # If the model itself raises it, it will again.
            self._paid = -_FINE * isinstance(error, ac.ReplayError)
        return self.program
