"""Training loops written by hand, per step, and the memory that long use leaves behind.

The loops are timed and checked as `fit` is in `training`. A memory case runs a tenth of its work to
settle the heap, then reports how much the resident memory grows over the whole of it.
"""

import gc
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

import autograd_core as ac
import nn
from benchmarks import formulas
from benchmarks.eager import MICROGRAD, mean_square
from benchmarks.harness import OURS, Case, Reading, Side, Sides, memory
from benchmarks.networks import RATE, Array, Job, Network
from benchmarks.training import DIGITS, PER_STEP, Trainer, dense, fitter, restarter, training

FLAT = 1e6  # Bytes. A leak of 100 a step, or of 1,000 a program, would exceed it.


def program_loop(job: Job, network: Network, X: Array, y: Array) -> Trainer:
    """`Program.backward`, then `optimizer.step()`."""
    rows, restart = np.column_stack([X, y]), restarter(job, network)
    model = network.model
    program = ac.compile(lambda row: nn.cross_entropy(model(row[:-1]), row[-1]), rows[0])

    def train(epochs: int) -> Array:
        optimizer, losses = restart(), []
        for batch in job.orders(epochs).reshape(-1, job.batch_size):
            optimizer.zero_grad()
            losses.append(program.backward(rows[batch]))
            optimizer.step()
        return job.epoch_means(losses)

    return train


def eager_loop(job: Job, model: Any, X: Array, y: Array) -> Trainer:
    """micrograd's training loop, for its MLP or ours."""
    weights = model.parameters()
    start = [weight.data for weight in weights]

    def train(epochs: int) -> Array:
        for weight, number in zip(weights, start, strict=True):
            weight.data = number
        losses = []
        for batch in job.orders(epochs).reshape(-1, job.batch_size):
            loss = mean_square(model, X[batch].tolist(), y[batch, 0].tolist())
            model.zero_grad()
            loss.backward()
            for weight in weights:
                weight.data -= RATE * weight.grad
            losses.append(loss.data)
        return job.epoch_means(losses)

    return train


def compiled(job: Job, scale: int = 1) -> Sides:
    """Against one jitted call a step. Both sides compile before the clock starts."""
    task = job.task(scale)
    yield training(OURS, program_loop(*task), job)
    from benchmarks.peers import with_jax

    yield training(PER_STEP, with_jax.per_step(*task), job)


def eager(scale: int = 1) -> Sides:
    """Against the same loop in micrograd."""
    job, network, X, y = Job(dense((2, 16, 16, 1)), 16, steps=2, loss="mse").task(scale)
    yield training(OURS, eager_loop(job, network.model, X, y), job)
    from benchmarks.peers import with_micrograd

    yield training(MICROGRAD, eager_loop(job, with_micrograd.mlp(network), X, y), job)


def growth(prepare: Callable[[], Callable[[], Any]], times: int) -> Sides:
    """The memory that is still held after doing some work many times."""
    work = prepare()

    def held_after(times: int) -> int:
        for _ in range(times):
            work()
        gc.collect()
        return memory()

    def run() -> Reading:
        before = held_after(times // 10)
        return Reading(held_after(times) - before)

    yield Side(OURS, run)


def hundred_steps(kind: str) -> Callable[[], Any]:
    """A hundred steps of one kind of training."""
    if kind == "eager":
        job, network, X, y = Job(dense((2, 16, 16, 1)), 2, steps=100, loss="mse").task()
        return partial(eager_loop(job, network.model, X, y), 1)
    trainer = fitter if kind == "fit" else program_loop
    return partial(trainer(*Job(dense(DIGITS), 16, steps=100).task()), 1)


def compile_and_drop() -> Callable[[], Any]:
    """Each program has a constant of its own, so that none can reuse another's code."""
    constants = count(2)

    def cycle() -> None:
        k = next(constants)
        ac.compile(lambda x: k * formulas.expression(x), formulas.POINT).grad(formulas.POINT)

    return cycle


def flat(code: str, name: str, prepare: Callable[[], Any], times: int) -> Case:
    """A case whose memory must stay flat."""
    sides = partial(growth, prepare, times)
    return Case(code, f"memory left by {name}", sides, limit=FLAT, unit="B", once=True)


def backward_and_step(
    code: str, widths: tuple[int, ...], batch: int, steps: int, target: float
) -> Case:
    """A case of the compiled loop."""
    name = f"backward and step, {'-'.join(map(str, widths))}, batch {batch}, per step"
    sides = partial(compiled, Job(dense(widths), batch, steps))
    return Case(code, name, sides, {PER_STEP: target}, scales=True)


CASES = [
    backward_and_step("L1", DIGITS, 32, 1000, 2),
    backward_and_step("L2", (784, 128, 10), 64, 56, 1),
    Case("L3", "eager loop, 2-16-16-1, batch 16, per step", eager, scales=True),
    flat("M1", "10,000 steps in 100 calls of fit", partial(hundred_steps, "fit"), 100),
    flat("M2", "10,000 steps of backward and step", partial(hundred_steps, "program"), 100),
    flat("M3", "10,000 steps of the eager loop", partial(hundred_steps, "eager"), 100),
    flat("M4", "1,000 cycles of compile and drop", compile_and_drop, 1000),
]
