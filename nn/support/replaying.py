"""`Module.predict`, which keeps a program for the model once enough rows have been asked of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_core as ac
from nn.support import modes
from nn.support.columns import Names
from nn.support.data import Array, Shape
from nn.support.memo import recall
from nn.support.predicting import EAGER_ROWS, on_row, predictor
from nn.support.sequences import Rows

_RENT = 500  # So many eager rows cost about twice what compiling the model does...
_FINE = 50_000  # ...and a model that was refused waits for so many more.
_FEW = 4096  # BLAS would start threads for many more numbers.
_FLOAT = np.dtype(np.float64)


def predict(model: Any, X: Any, names: Names) -> Any:
    """The model's output for each row of `X`."""
    clean = type(X) is np.ndarray and X.dtype is _FLOAT and X.ndim == 2 and 0 < X.size <= _FEW
    if clean and math.isfinite(np.vdot(X, X)):  # `Rows.read` would take as long as the model.
        rows, form = X, X.shape[1:]
    else:
        rows, form = Rows.read(X, "X", names)
    if type(form) is tuple:
        outputs = recall(model, "predict", form, _Replay).outputs(model, rows, form)
        if outputs is not None:
            return outputs
    return predictor(model, Rows(rows, form))()


class _Replay:
    """A program for samples of one shape, for as long as it does all that the model would."""

    def __init__(self, model: Callable[[], Any]) -> None:
        self._model, self._rent = model, 0
        self._program: ac.Program | None = None

    def outputs(self, model: Any, rows: Array, form: Shape) -> Any:
        """None, if the model has to be run in another way."""
        program = self._program
        if program is None:
            self._rent += len(rows)
            if self._rent < (_RENT if len(rows) <= EAGER_ROWS else 0):
                return None
        try:
            if program is None:
                with modes.evaluating(model):
                    f = on_row(self._model, form)
                    self._program = program = ac.compile(f, rows[0], cache=True, invisible=True)
            if len(rows) == 1:
                return np.asarray(modes.call_evaluating(model, program, rows[0]))[None]
            return modes.call_evaluating(model, program, rows)
        except Exception as error:  # If the model itself raises it, it will again.
            refused = program is None and isinstance(error, ac.ReplayError)
            self._program, self._rent = None, -_FINE * refused
            return None
