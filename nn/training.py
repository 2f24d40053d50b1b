"""`fit`: check the data, hand the loss to the native descent loop, and watch over its epochs."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from autograd_core import Value
from nn.fitting.audit import Auditor
from nn.fitting.loops import loop_for
from nn.fitting.progress import Progress
from nn.fitting.scoring import Metrics, Scorer, checked_metrics, validation_samples
from nn.fitting.stopping import Stopping, says_stop
from nn.history import History
from nn.module import Module
from nn.optimizers import Optimizer
from nn.shuffling import Seed
from nn.support import checks, columns, modes
from nn.support.samples import Samples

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
    metrics: Metrics | None = None,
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
        metrics: Functions `f(outputs, y)` of whole arrays, by name. Each is measured after each
            epoch, on the training and the validation data.
        callback: Called with the history after each epoch, while each weight's `.grad` is that of
            the last step. It may change the model, the optimiser and the data, and stops training
            by returning True or 1.
    """
    if not callable(model):
        raise TypeError(f"fit needs a model to call on each row, got {model!r:.60}")
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as nn.Adam(model.parameters()), got {optimizer!r:.60}"
        )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, got {callback!r:.60}")
    stopping, metrics = Stopping(stop_below, patience, min_delta), checked_metrics(metrics)
    data = Samples(X, y, columns.known_to(model))
    held_out = None if validation is None else validation_samples(validation, data)
    rows = len(data.rows)
    epochs = checks.count("epochs", epochs, least=0)
    batch_size = rows if batch_size is None else min(checks.count("batch_size", batch_size), rows)
    row_loss = data.loss_of_row(model, loss)
    history, steps, began = History(), optimizer.steps, Value(0.0).serial

    with (
        columns.learning(model, data.names, lambda: optimizer.steps != steps),
        modes.training(model),
        loop_for(row_loss, data.rows, optimizer, batch_size) as loop,
        closing(Progress(epochs, progress)) as bar,
    ):
        auditor = Auditor(model, loss, optimizer)
        auditor.check(loop.compiled().captured, began)
        if isinstance(model, Module) and not loop.compiled().native:  # State is never compiled.
            stopping.stateful = model
        scorer = Scorer(model, loss, data, held_out, metrics, loop.compiled().native)
        watched = bool(scorer) or callback is not None
        shuffled, bunch = shuffle and batch_size < rows, 1
        while len(history.loss) < epochs and not history.stopped:
            bunch = 1 if watched else int(min(bunch, epochs - len(history.loss), stopping.horizon))
            # After the first epoch the stream carries on, even if a callback has loaded another.
            stream = None if history.loss else seed
            start = time.perf_counter()
            losses = loop.run(bunch, optimizer.shuffler.follow(stream) if shuffled else None)
            affordable = bunch * BUNCH_SECONDS / (time.perf_counter() - start + 1e-6)
            bunch = max(1, min(int(affordable), BUNCH_ROWS // rows))

            if watched:
                loop.sync()
                scorer.score(history)
            history.stopped = stopping.follow(history, losses, optimizer.params)
            if callback is not None:
                with loop.paused():
                    if says_stop(callback(history)):
                        history.stopped = "callback"
                    modes.resume_training(model)
                    for part in filter(None, (data, held_out)):
                        part.refresh()
                auditor.check(loop.compiled().captured)
            bar.update(history)

    stopping.return_to_best()
    history.stopped = history.stopped or "epochs"
    return history
