"""`fit`: check the data, hand the loss to the native descent loop, and watch over its epochs."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

import autograd_core as ac
from nn.history import History
from nn.optimizers import Optimizer
from nn.shuffling import Seed, orders
from nn.support import checks
from nn.support.data import Array, Samples, eagerly, samples
from nn.support.progress import Progress

# Epochs go to the native loop in bunches: large enough to hide the cost of a call, and small
# enough to keep the progress bar moving and the table of row orders small.
BUNCH_SECONDS = 0.1
BUNCH_ROWS = 2**17


def fit(
    model: Callable[..., Any],
    X: Any,
    y: Any,
    *,
    loss: Callable[[Any, Any], Any],
    optimizer: Optimizer,
    epochs: int = 100,
    batch_size: int | None = None,
    shuffle: bool = True,
    seed: Seed = None,
    progress: bool | None = None,
    stop_below: float | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    min_delta: float = 0.0,
    callback: Callable[[History], object] | None = None,
) -> History:
    """Train in native code. Each step follows the mean `loss(model(X[i]), y[i])` of a batch.

    Args:
        batch_size: Rows per step. None is full batch, and 1 is online.
        shuffle, seed: Each epoch's order is the next `default_rng(seed).permutation(rows)`. The
            optimiser keeps its place in that stream, so a second call with the same seed, or
            none, carries on from the first.
        progress: Whether to show a bar. By default it appears after a second.
        stop_below: Stop after the first epoch whose mean loss is below this.
        validation: A pair `(X, y)` whose loss is measured after each epoch.
        patience, min_delta: Stop after `patience` epochs in a row fail to beat the best loss by
            more than `min_delta`. With `validation` that is the loss watched, and the model ends
            with the weights of its best epoch.
        callback: Called with the history after each epoch. It may read and change the weights and
            `optimizer.lr`, and stops training by returning True. A model's plain attributes are
            compiled in, so hold anything else that it changes in a `Value`.
    """
    if not callable(model):
        raise TypeError(f"fit needs a model to call on each row, got {model!r:.60}")
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as nn.Adam(model.parameters()), got {optimizer!r:.60}"
        )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, got {callback!r:.60}")
    if stop_below is not None and (not isinstance(stop_below, Real) or math.isnan(stop_below)):
        raise ValueError(f"stop_below must be a number, got {stop_below!r:.60}")
    data = samples(X, y)
    rows = len(data.rows)
    epochs = checks.count("epochs", epochs, least=0)
    batch_size = rows if batch_size is None else min(checks.count("batch_size", batch_size), rows)
    row_loss = data.loss_of_row(model, loss)
    descent = ac.Descent(
        row_loss,
        data.rows,
        optimizer.params,
        optimizer.rule,
        optimizer.state,
        batch_size=batch_size,
        steps=optimizer.steps,
        settings=optimizer.settings,
        max_norm=optimizer.max_norm,
    )
    watch = _Watch(
        optimizer,
        stop_below,
        None if validation is None else _validator(row_loss, data, validation, descent.native),
        None if patience is None else checks.count("patience", patience),
        checks.amount("min_delta", min_delta),
        callback,
    )
    history = History()
    steps_before = descent.steps
    rng = None
    try:
        with descent:
            if set(descent.captured).isdisjoint(optimizer.params):
                raise ValueError(
                    "the optimiser holds none of the weights that this model uses. If the model "
                    "was made again, as by running a notebook cell twice, make a new optimiser too"
                )
            rng = optimizer.shuffler.follow(seed) if shuffle and batch_size < rows else None
            position: Any = None if rng is None else rng.bit_generator.state
            with closing(Progress(epochs, progress)) as bar:
                bunch = 1
                while len(history.loss) < epochs and not history.stopped:
                    bunch = int(min(bunch, epochs - len(history.loss), watch.horizon))
                    start = time.perf_counter()
                    losses = _run(descent, optimizer, rng, bunch, rows, batch_size)
                    affordable = bunch * BUNCH_SECONDS / (time.perf_counter() - start + 1e-6)
                    bunch = max(1, min(int(affordable), BUNCH_ROWS // rows))
                    watch.note(losses, descent, history)
                    bar.update(history)
    finally:
        optimizer.steps = descent.steps
        if rng is not None and descent.steps == steps_before:  # An error has undone every step.
            rng.bit_generator.state = position
    if watch.best_weights is not None:
        ac.set_data(optimizer.params, watch.best_weights)
    history.stopped = history.stopped or "epochs"
    return history


def _run(
    descent: ac.Descent,
    optimizer: Optimizer,
    rng: np.random.Generator | None,
    epochs: int,
    rows: int,
    batch_size: int,
) -> list[float]:
    """Run some epochs, and return their losses."""
    done = len(descent.losses)
    position: Any = None if rng is None else rng.bit_generator.state
    try:
        rates = optimizer.rates(epochs * math.ceil(rows / batch_size))
        descent.run(orders(rng, epochs, rows), rates)
    except BaseException:
        if rng is not None:  # Give back the orders of the epochs that did not finish.
            rng.bit_generator.state = position
            orders(rng, len(descent.losses) - done, rows)
        raise
    optimizer.steps = descent.steps
    return descent.losses[done:]


def _validator(
    row_loss: Any, training: Samples, validation: Any, native: bool
) -> Callable[[], float]:
    """The function that gives the mean loss of the validation rows at the present weights."""
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(f"validation must be a pair (X, y), got {validation!r:.60}")
    data = samples(validation[0], validation[1], ("the validation X", "the validation y"))
    for name, got, wanted in zip("Xy", data[1:], training[1:], strict=True):
        if got != wanted and (math.prod(got), math.prod(wanted)) != (1, 1):
            raise ValueError(
                f"a row of {name} has shape {wanted} in training, but {got} in validation"
            )
    try:
        # If training cannot be compiled it has said so, and once is enough.
        program = (
            ac.compile(row_loss, data.rows[0], strict=False, cache=True)
            if native
            else partial(eagerly, row_loss)
        )
        program(data.rows)  # So that a bad label is refused before any weight changes.
    except Exception as error:
        error.add_note("on the validation data")
        raise
    return lambda: float(np.mean(program(data.rows)))


@dataclass
class _Watch:
    """All that happens between epochs: validation, the callback, and the reasons to stop."""

    optimizer: Optimizer
    stop_below: float | None
    validate: Callable[[], float] | None
    patience: int | None
    min_delta: float
    callback: Callable[[History], object] | None
    stale: int = 0  # Epochs in a row that have not beaten the best loss by min_delta.
    best_loss: float = math.inf
    best_weights: Array | None = None

    @property
    def horizon(self) -> float:
        """How many epochs can run before one of them may need attention."""
        if any(hook is not None for hook in (self.stop_below, self.validate, self.callback)):
            return 1
        return math.inf if self.patience is None else self.patience - self.stale

    def note(self, losses: list[float], descent: ac.Descent, history: History) -> None:
        """Add some epochs to the history, and with them any reason to stop."""
        if self.horizon == math.inf:
            history.loss += losses
            return
        for loss in losses:
            history.loss.append(loss)
            history.stopped = self._after_epoch(descent, history)

    def _after_epoch(self, descent: ac.Descent, history: History) -> str:
        if self.validate is not None or self.callback is not None:
            descent.sync()
        if self.validate is not None:
            history.val_loss.append(self.validate())
        tired = self.patience is not None and self._count_stale(history) >= self.patience
        if self.callback is not None and self._ask_callback(self.callback, descent, history):
            return "callback"
        if self.stop_below is not None and history.loss[-1] < self.stop_below:
            return "stop_below"
        return "patience" if tired else ""

    def _count_stale(self, history: History) -> int:
        loss = (history.val_loss or history.loss)[-1]
        self.stale = 0 if loss < self.best_loss - self.min_delta else self.stale + 1
        if loss < self.best_loss:
            self.best_loss, history.best_epoch = loss, len(history.loss) - 1
            if history.val_loss:
                self.best_weights = ac.get_data(self.optimizer.params)
        return self.stale

    def _ask_callback(self, callback: Any, descent: ac.Descent, history: History) -> bool:
        compiled = self.optimizer.options()
        try:
            answer = callback(history)
        finally:
            descent.reload()
        for name, now in self.optimizer.options().items():
            if name != "lr" and now != compiled.get(name):
                raise ValueError(
                    f"the callback changed the optimiser's {name}, which is compiled in. "
                    "Only lr can change during a fit; change the others between fits"
                )
        return answer is True or answer is np.True_
