"""`Samples`: inputs paired with their targets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.support import modes
from nn.support.columns import Names, updated
from nn.support.data import Array, as_data, flat, require_in_step
from nn.support.memo import recall
from nn.support.sequences import Rows, sample


class Samples:
    """Inputs and targets, checked. In `rows` they lie side by side, as compiled code takes them.

    Columns are put in the order of the `known` names. `purpose` starts their names in errors.
    """

    def __init__(self, X: Any, y: Any, known: Names, purpose: str = "") -> None:
        self._sources, self._titles = (X, y), (f"{purpose}X", f"{purpose}y")
        self.names = known
        inputs, targets = self._read(0, 0)
        self.names = updated(known, X, y)
        self.rows: Array = np.hstack([inputs.table, targets.table])
        # Views, which follow `rows`.
        left, right = np.hsplit(self.rows, [inputs.table.shape[1]])
        self.inputs, self.targets = Rows(left, inputs.form), Rows(right, targets.form)

    def _read(self, *rooms: int) -> tuple[Rows, Rows]:
        parts = zip(self._sources, "Xy", self._titles, rooms, strict=True)
        X, y = (Rows.read(data, role, self.names, title, room) for data, role, title, room in parts)
        if (rows := len(X.table)) != (targets := len(y.table)):
            raise ValueError(
                f"{self._titles[0]} has {rows} rows but {self._titles[1]} has {targets}"
            )
        require_in_step(*self._sources, self._titles)
        return X, y

    def refresh(self) -> None:
        """Take in any change that has been made in place to the data as it was given."""
        held, fresh = (self.inputs, self.targets), self._read(self.inputs.room, self.targets.room)
        for old, new, title in zip(held, fresh, self._titles, strict=True):
            if new.shape != old.shape or new.form != old.form:
                raise ValueError(
                    f"the shape of {title} changed from {old.shape} to {new.shape} during the fit. "
                    "Stop it, and call fit again with the new data"
                )
            old.table[...] = new.table

    def loss_of_row(
        self, model: Callable[..., Any], loss: Callable[..., Any], purpose: str = "loss"
    ) -> ac.Reusable:
        """The function that gives `loss(model(X[i]), y[i])` from row `i`, as `Value`s or floats.

        The model keeps one for each `purpose`, as a recording is of one mode.
        """
        if not callable(loss):
            raise TypeError(f"loss must be a function such as nn.mse, got {loss!r:.60}")
        forms = self.inputs.form, self.targets.form, self.inputs.table.shape[1]
        # The entry keeps the loss alive, and so no other can have its id.
        key = id(loss), forms, modes.is_evaluating()
        found: ac.Reusable = recall(model, purpose, key, partial(_row_loss, loss, *forms))
        return found


def _row_loss(loss: Any, x_form: Any, y_form: Any, cut: int, model: Any) -> ac.Reusable:
    def row_loss(row: NDArray[Any]) -> Any:
        row = as_data(row)
        output = ac.capturing(model())(sample(row[:cut], x_form))
        errors = flat(ac.capturing(loss)(output, sample(row[cut:], y_form)))
        if len(errors) != 1:
            raise ValueError(f"the loss must be one number per sample, got {len(errors)}")
        return errors[0]

    return ac.Reusable(row_loss)
