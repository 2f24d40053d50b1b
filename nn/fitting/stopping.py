"""The reasons for `fit` to stop early."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.history import History
from nn.module import Module
from nn.storage.tensors import snapshot
from nn.support import checks
from nn.support.data import Array


@dataclass
class Stopping:
    """Watches the losses for `stop_below` and `patience`, and remembers the best weights."""

    stop_below: float | None
    patience: int | None
    min_delta: float
    stale: int = 0  # Epochs in a row that have not beaten the best loss by min_delta.
    best_loss: float = math.inf
    best: tuple[list[Value], Array] | None = None
    stateful: Module | None = None  # A model that may keep more than weights, such as a mean.
    restore_state: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        below = self.stop_below
        if below is not None and (not isinstance(below, Real) or math.isnan(below)):
            raise ValueError(f"stop_below must be a number, got {below!r:.60}")
        if self.patience is not None:
            checks.count("patience", self.patience)
        checks.amount("min_delta", self.min_delta)

    @property
    def horizon(self) -> float:
        """How many epochs can run before one of them may be the last."""
        if self.stop_below is not None:
            return 1
        return math.inf if self.patience is None else self.patience - self.stale

    def follow(self, history: History, losses: list[float], weights: Sequence[Value]) -> str:
        """Add some epochs' losses to the history, and say why to stop after them, if at all."""
        if self.patience is None:
            history.loss += losses
        else:
            for loss in losses:
                history.loss.append(loss)
                self._compare(history, weights)
        if self.stop_below is not None and history.loss[-1] < self.stop_below:
            return "stop_below"
        return "patience" if self.stale == self.patience else ""

    def _compare(self, history: History, weights: Sequence[Value]) -> None:
        loss = (history.val_loss or history.loss)[-1]
        self.stale = 0 if loss < self.best_loss - self.min_delta else self.stale + 1
        if loss < self.best_loss:
            self.best_loss, history.best_epoch = loss, len(history.loss) - 1
            if history.val_loss:
                self.best = list(weights), ac.get_data(weights)
                if self.stateful is not None:
                    self.restore_state = snapshot(self.stateful)

    def return_to_best(self) -> None:
        """Put the model back as it was at its best validation loss, if that was watched."""
        if self.restore_state is not None:
            self.restore_state()
        if self.best is not None:
            ac.set_data(*self.best)


def says_stop(answer: Any) -> bool:
    """Whether a callback returned True or 1. The lines that `plot` returns are neither."""
    single = isinstance(answer, (Real, Value, np.bool_)) or getattr(answer, "shape", None) in [
        (),
        (1,),
    ]
    return single and bool(answer == 1)
