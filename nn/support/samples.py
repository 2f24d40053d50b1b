"""`Samples`: inputs paired with their targets."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.support.columns import Names, table_by_name, updated
from nn.support.data import Array, flat, require_in_step, shaped


class Samples:
    """Inputs and targets, checked. In `rows` they lie side by side, as compiled code takes them.

    Columns are put in the order of the `known` names. `purpose` starts their names in errors.
    """

    def __init__(self, X: Any, y: Any, known: Names, purpose: str = "") -> None:
        self._sources, self._titles = (X, y), (f"{purpose}X", f"{purpose}y")
        self.names = known
        inputs, targets = self._read()
        self.names = updated(known, X, y)
        self.x_shape, self.y_shape = inputs.shape[1:], targets.shape[1:]
        self.rows: Array = np.hstack([x.reshape(len(x), -1) for x in (inputs, targets)])
        # Views, which follow `rows`.
        left, right = np.hsplit(self.rows, [math.prod(self.x_shape)])
        self.inputs, self.targets = left.reshape(inputs.shape), right.reshape(targets.shape)

    def _read(self) -> tuple[Array, Array]:
        X, y = (
            table_by_name(source, role, self.names, title)
            for source, role, title in zip(self._sources, "Xy", self._titles, strict=True)
        )
        if len(X) != len(y):
            raise ValueError(
                f"{self._titles[0]} has {len(X)} rows but {self._titles[1]} has {len(y)}"
            )
        require_in_step(*self._sources, self._titles)
        return X, y

    def refresh(self) -> None:
        """Take in any change that has been made in place to the data as it was given."""
        held = self.inputs, self.targets
        for old, new, title in zip(held, self._read(), self._titles, strict=True):
            if new.shape != old.shape:
                raise ValueError(
                    f"the shape of {title} changed from {old.shape} to {new.shape} during the fit. "
                    "Stop it, and call fit again with the new data"
                )
            old[...] = new

    def loss_of_row(self, model: Callable[..., Any], loss: Callable[..., Any]) -> Any:
        """The function that gives `loss(model(X[i]), y[i])` from row `i`."""
        if not callable(loss):
            raise TypeError(f"loss must be a function such as nn.mse, got {loss!r:.60}")
        x_shape, y_shape, cut = self.x_shape, self.y_shape, math.prod(self.x_shape)

        def row_loss(row: NDArray[Any]) -> Any:
            output = ac.capturing(model)(shaped(row[:cut], x_shape))
            errors = flat(ac.capturing(loss)(output, shaped(row[cut:], y_shape)))
            if len(errors) != 1:
                raise ValueError(f"the loss must be one number per sample, got {len(errors)}")
            return errors[0]

        return row_loss
