"""Each model by `nn.fit`, per step and to its first step. `training` says how a fit is timed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import autograd_core as ac
import nn
from benchmarks.harness import OURS, Case, Reading, Side, Sides, fresh, timed
from benchmarks.networks import CHECKED_EPOCHS, RATE
from benchmarks.students.lessons import Lesson, lesson
from benchmarks.training import SCAN, Trainer

TORCH = "PyTorch"
START = 2**52  # A state of `ac.random`, from which every side draws.


def _restarter(task: Lesson) -> Callable[[], nn.Optimizer]:
    weights = task.model.parameters()
    first = ac.get_data(weights)

    def restart() -> nn.Optimizer:
        ac.set_data(weights, first)
        ac.random.set_state(START)
        return nn.Adam(weights, lr=RATE)

    return restart


def fitter(task: Lesson) -> Trainer:
    """Our side."""
    restart, options = _restarter(task), {"batch_size": task.batch_size, "seed": 0}
    fit: Any = partial(nn.fit, task.model, task.X, task.y, loss=task.loss, progress=False)
    return lambda epochs: fit(optimizer=restart(), epochs=epochs, **options).loss


def _first_steps(name: str, steps: int) -> Lesson:
    task = lesson(name)
    rows = steps * task.batch_size
    return task._replace(X=task.X[:rows], y=task.y[:rows])


def require_eager_steps(name: str) -> None:
    """Check that `fit` leaves the weights where a plain loop over the same batches does."""
    ours, plain = _first_steps(name, 3), _first_steps(name, 3)
    fitter(ours)(1)
    optimizer = _restarter(plain)()
    for rows in plain.orders(1)[0]:
        optimizer.zero_grad()
        ac.mean([plain.loss(plain.model(plain.X[i]), plain.y[i]) for i in rows]).backward()
        optimizer.step()
    weights = (ac.get_data(task.model.parameters()) for task in (ours, plain))
    if not np.allclose(*weights, rtol=0, atol=1e-9):  # type: ignore[call-arg]
        raise ValueError("fit made other steps than a plain eager loop")


def per_step(name: str, steps: int) -> Sides:
    """The peers have nothing to amortise, and so run a share of the steps."""
    task = lesson(name)

    def side(who: str, train: Trainer, share: float) -> Side:
        epochs = max(2 * CHECKED_EPOCHS, round(share * steps / task.batches))
        return Side(
            who, partial(train, epochs), epochs * task.batches, lambda x: x[:CHECKED_EPOCHS]
        )

    require_eager_steps(name)
    yield side(OURS, fitter(task), 1)
    from benchmarks.students import with_jax, with_torch

    for unroll in 1, 2:
        yield side(SCAN, with_jax.scan(task, START, unroll), 0.05)
    yield side(TORCH, with_torch.trainer(task, START), 0.005)


def first_step(name: str, who: str) -> Reading:
    """From just after the imports to the end of one step."""
    task = _first_steps(name, 1)
    if who == OURS:
        return timed(lambda: fitter(task)(1))
    from benchmarks.students import with_jax

    return timed(lambda: with_jax.scan(task, START)(1))


def first_fit(name: str) -> Sides:
    """Every turn is a new process."""
    for who in OURS, SCAN:
        yield Side(who, partial(fresh, first_step, name, who))


def _cases(code: str, name: str, title: str, steps: int) -> list[Case]:
    steady, targets = partial(per_step, name, steps), {SCAN: 2.0, TORCH: 10.0}
    return [
        Case(f"{code}a", f"{title}, per step", steady, targets, tolerance=1e-7),
        Case(f"{code}b", f"{title}, to its first step", partial(first_fit, name), {SCAN: 1}),
    ]


CASES = [
    *_cases("H1", "letters", "letters from a table", 30_000),
    *_cases("H2", "dropout", "64-32-10 with dropout", 60_000),
    *_cases("H3", "autoencoder", "a variational autoencoder", 30_000),
    *_cases("H4", "lstm", "an LSTM, 4 to 12 steps", 10_000),
    *_cases("H5", "pooled", "a convolution with max pooling", 20_000),
    *_cases("H6", "gpt", "a GPT of 4,064 weights, batch 1", 50_000),
]
