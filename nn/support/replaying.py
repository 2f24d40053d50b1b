"""`Module.predict`, which keeps a program for the model once enough rows have been asked of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.support import modes
from nn.support.columns import Names
from nn.support.data import Array, Shape, as_data, flat
from nn.support.memo import recall
from nn.support.predicting import EAGER_ROWS, predictor
from nn.support.sequences import Rows, sample

_RENT = 500  # So many eager rows cost about twice what compiling the model does.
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
    """A program for samples of one shape, if that would do all that the model does."""

    def __init__(self, model: Callable[[], Any]) -> None:
        self._model, self._rent, self._refused = model, 0, False
        self._program: ac.Program | None = None

    def outputs(self, model: Any, rows: Array, form: Shape) -> Any:
        """None, if the model has to be run in another way."""
        program = self._program
        if program is None:
            self._rent += len(rows)
            if self._refused or (self._rent < _RENT and len(rows) <= EAGER_ROWS):
                return None
        try:
            if program is None:
                with modes.evaluating(model):
                    f = _on_row(self._model, form)
                    self._program = program = ac.compile(f, rows[0], cache=True, pure=True)
            if len(rows) == 1:
                return np.asarray(modes.call_evaluating(model, program, rows[0]))[None]
            return modes.call_evaluating(model, program, rows)
        except Exception as error:  # If the model itself raises it, it will again.
            self._program, self._rent = None, 0
            self._refused = isinstance(error, ac.ReplayError)
            return None


def _on_row(model: Callable[[], Any], form: Shape) -> Callable[[NDArray[Any]], Any]:
    def outputs(row: NDArray[Any]) -> Any:
        result = np.asarray(ac.capturing(model())(sample(as_data(row), form)), object)
        items = flat(result)
        return np.array(items, object).reshape(result.shape) if result.ndim else items[0]

    return outputs
