"""Training with `nn.fit`, per step.

Our figure is a whole `fit` call divided by its steps, so it includes checking the data, shuffling,
and writing the weights back. The recording and its native code are kept from the warm-up, as JAX's
are. JAX runs all its epochs in one jitted `lax.scan`, rolled and unrolled, and the quicker counts.
The peers run fewer epochs, to save time. All sides start from the same weights, and draw the same
row orders from NumPy inside the timed call. The mean losses of the first epochs must agree.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import autograd_core as ac
import nn
from benchmarks import networks
from benchmarks.harness import OURS, Case, Reading, Side, Sides, fresh, timed
from benchmarks.networks import CHECKED_EPOCHS, RATE, Array, Job, Network

SCAN, PER_STEP = "JAX scan", "JAX jit per step"
DIGITS = (64, 32, 10)
_HELD = {"W3a", "W4a", "W4c"}  # The wide cases that have a target.

Trainer = Callable[[int], Any]  # From a number of epochs to their mean losses.


def dense(widths: tuple[int, ...], activation: str = "relu") -> Callable[[int], Network]:
    """The network of a job."""
    return partial(networks.dense, widths, activation)


def training(name: str, train: Trainer, job: Job, share: float = 1.0) -> Side:
    """A side that trains. A slow one with nothing to amortise runs only a share of the epochs."""
    epochs = max(CHECKED_EPOCHS, int(job.epochs * share))
    return Side(name, partial(train, epochs), epochs * job.batches, lambda x: x[:CHECKED_EPOCHS])


def restarter(job: Job, network: Network) -> Callable[[], Any]:
    """A function that puts the first weights back, and returns a new optimiser."""
    weights = network.model.parameters()
    start = ac.get_data(weights)

    def restart() -> Any:
        ac.set_data(weights, start)
        return getattr(nn, job.optimizer)(weights, lr=RATE, **job.options)

    return restart


def fitter(job: Job, network: Network, X: Array, y: Array) -> Trainer:
    """Our side."""
    restart = restarter(job, network)
    fit = partial(nn.fit, loss=getattr(nn, job.loss), batch_size=job.batch_size, progress=False)
    return lambda epochs: fit(network.model, X, y, optimizer=restart(), epochs=epochs, seed=0).loss


def fit(job: Job, every_peer: bool = False, scale: int = 1) -> Sides:
    """`nn.fit` against JAX's scan and, with `every_peer`, against the usual training loops."""
    task = job.task(scale)
    yield training(OURS, fitter(*task), job)
    from benchmarks.peers import with_jax

    for unroll in (1, 2):
        yield training(SCAN, with_jax.scan(*task, unroll), job, share=0.25)
    if every_peer:
        from benchmarks.peers import with_torch

        yield training(PER_STEP, with_jax.per_step(*task), job, share=0.02)
        yield training("PyTorch", with_torch.trainer(*task), job, share=0.01)


def first_step(name: str) -> Reading:
    """From just after the imports to the end of one step.

    What either library loads or starts on first use is counted: llvmlite, and JAX's CPU client.
    """
    task = Job(dense(DIGITS), batch_size=32, steps=1).task()
    if name == OURS:
        return timed(lambda: fitter(*task)(1))
    from benchmarks.peers import with_jax

    trainer = with_jax.scan if name == SCAN else with_jax.per_step
    return timed(lambda: trainer(*task)(1))


def first_fit() -> Sides:
    """Every turn is a new process."""
    for name in (OURS, SCAN, PER_STEP):
        yield Side(name, partial(fresh, first_step, name))


def headline(code: str, widths: tuple[int, ...], batch: int, steps: int) -> Case:
    """A ReLU classifier trained with Adam, beside every peer."""
    name = f"fit {'-'.join(map(str, widths))}, batch {batch}, per step"
    job = Job(dense(widths), batch, steps)
    return Case(code, name, partial(fit, job, True), {SCAN: 2}, tolerance=1e-7)


def wide(code: str, name: str, network: Any, batch: int, steps: int, **choices: Any) -> Case:
    """Other shapes, losses and optimisers, beside JAX's scan."""
    sides = partial(fit, Job(network, batch, steps, **choices))
    title, targets = f"fit {name}, batch {batch}, per step", {SCAN: 2.0} if code in _HELD else {}
    return Case(code, title, sides, targets, tolerance=1e-7, scales=True)


digits = dense(DIGITS)
sgd, momentum = partial(wide, optimizer="SGD"), {"momentum": 0.9}

CASES = [
    headline("T1", (2, 16, 16, 2), 100, 60_000),
    headline("T2", DIGITS, 32, 60_000),
    headline("T3", DIGITS, 1, 180_000),
    headline("T4", (64, 128, 64, 10), 128, 6_000),
    headline("T5", (784, 128, 10), 64, 6_000),
    Case("T6", "first fit in a process, to its first step", first_fit, {SCAN: 1, PER_STEP: 1}),
    wide("W1a", "64-32-10 tanh", dense(DIGITS, "tanh"), 32, 40_000),
    wide("W1b", "64-32-10 sigmoid", dense(DIGITS, "sigmoid"), 32, 40_000),
    wide("W1c", "64-32-10 GELU", dense(DIGITS, "gelu"), 32, 30_000),
    wide("W2a", "13-7-7-3", dense((13, 7, 7, 3)), 32, 120_000),
    wide("W2b", "20-33-33-5", dense((20, 33, 33, 5)), 32, 40_000),
    wide("W2c", "30-100-100-10", dense((30, 100, 100, 10)), 32, 10_000),
    wide("W3a", "20-33-5", dense((20, 33, 5)), 1, 300_000),
    wide("W3b", "64-32-10", digits, 5, 80_000),
    wide("W3c", "64-32-10", digits, 50, 30_000),
    wide("W3d", "64-32-10", digits, 1000, 3_000),
    wide("W4a", "10-64-1 mse", dense((10, 64, 1)), 32, 80_000, loss="mse"),
    wide("W4b", "10-64-3 half_sse", dense((10, 64, 3)), 32, 80_000, loss="half_sse"),
    wide(
        "W4c",
        "10-64-1 log loss",
        dense((10, 64, 1)),
        32,
        80_000,
        loss="binary_cross_entropy_with_logits",
    ),
    sgd("W5a", "64-32-10 SGD", digits, 32, 60_000),
    sgd("W5b", "64-32-10 momentum", digits, 32, 60_000, options=momentum),
    sgd("W5c", "64-32-10 Nesterov", digits, 32, 60_000, options=momentum | {"nesterov": True}),
    wide("W5d", "64-32-10 AdamW", digits, 32, 50_000, optimizer="AdamW"),
    wide("W5e", "64-32-10 RMSprop", digits, 32, 50_000, optimizer="RMSprop"),
    wide("W6", "64-32-10 in plain sums", networks.plain_sums, 32, 50_000),
    wide("W7", "a recurrent net, 12 steps", networks.recurrent, 32, 15_000),
    wide("W8", "a convolution, 8 filters", networks.convolution, 32, 10_000),
    wide("W9", "an attention block, 8 tokens", networks.attention, 32, 8_000),
]
