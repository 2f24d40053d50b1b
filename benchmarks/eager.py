"""The eager engine. Each call makes the leaves, builds the graph, differentiates it and frees it.

Every side runs the same Python function on its own scalar type.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import autograd_core as ac
from autograd_core import Value
from benchmarks import formulas, gpt, networks
from benchmarks.harness import OURS, Case, Reading, Side, Sides, fresh, memory

MICROGRAD, XAD = "micrograd", "XAD"
OPS = SimpleNamespace(exp=Value.exp, log=Value.log, relu=Value.relu, number=attrgetter("data"))

Function = Callable[..., Any]


def value_and_grad(scalar: Function, f: Function, x: list[float]) -> tuple[float, list[float]]:
    """Differentiate `f` with our `Value` or with micrograd's."""
    inputs = list(map(scalar, x))
    y = f(inputs)
    y.backward()
    return y.data, [leaf.grad for leaf in inputs]


def formula(f: Function, x: list[float], torch: bool = False, compiled: bool = True) -> Sides:
    """A function's value and gradient."""
    if compiled != ac.COMPILED:
        raise RuntimeError(f"this case needs the {'' if compiled else 'un'}compiled build")
    yield Side(OURS, partial(value_and_grad, Value, f, x))
    from benchmarks.peers import with_micrograd

    yield Side(MICROGRAD, partial(value_and_grad, with_micrograd.Value, f, x))
    if find_spec("xad"):
        from benchmarks.peers import with_xad

        yield Side(XAD, partial(with_xad.value_and_grad, f, x))
    if torch:
        from benchmarks.peers import with_torch

        yield Side("PyTorch", partial(with_torch.value_and_grad, f, x))


def mean_square(model: Any, X: list[list[float]], y: list[float]) -> Any:
    """The loss of our MLP or of micrograd's."""
    return sum((model(row) - target) ** 2 for row, target in zip(X, y, strict=True)) / len(X)


def network_loss(passes: int = 3) -> Sides:
    """Each library's own `MLP`, with the same weights.

    micrograd's graph has cycles, so it is freed during the next pass. One pass alone would charge
    us for freeing a graph, and not micrograd.
    """
    network, rng = networks.dense((2, 16, 16, 1)), np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)).tolist(), rng.normal(size=100).tolist()

    def side(name: str, model: Any) -> Side:
        def run() -> Any:
            for _ in range(passes):
                model.zero_grad()
                loss = mean_square(model, X, y)
                loss.backward()
            return loss.data

        return Side(name, run, passes, lambda loss: (loss, [w.grad for w in model.parameters()]))

    yield side(OURS, network.model)
    from benchmarks.peers import with_micrograd

    yield side(MICROGRAD, with_micrograd.mlp(network))


def gpt_step() -> Sides:
    """The loss of one word, its gradient, and a step of descent."""

    def step(differentiate: Function, ops: Any) -> Any:
        loss, slopes = differentiate(partial(gpt.loss, ops=ops), gpt.WEIGHTS)
        return loss, [w - 0.1 * slope for w, slope in zip(gpt.WEIGHTS, slopes, strict=True)]

    yield Side(OURS, partial(step, partial(value_and_grad, Value), OPS))
    if find_spec("xad"):
        from benchmarks.peers import with_xad

        yield Side(XAD, partial(step, with_xad.value_and_grad, with_xad.OPS))


def chain(scalar: Function, ops: int) -> Any:
    """The end of a chain of products."""
    y = scalar(1.0)
    for _ in range(ops):
        y = y * 1.0001
    return y


def chain_bytes(scalar: Function, ops: int) -> Reading:
    """The resident memory that a chain adds, the allocator's overhead included."""
    before = memory()
    y = chain(scalar, ops)
    return Reading(memory() - before, y.data)


def chain_memory(ops: int = 300_000) -> Sides:
    """Each side has a new process, so that it cannot reuse freed memory."""
    from benchmarks.peers import with_micrograd

    for name, scalar in ((OURS, Value), (MICROGRAD, with_micrograd.Value)):
        yield Side(name, partial(fresh, chain_bytes, scalar, ops), ops)


@contextmanager
def uncompiled() -> Iterator[None]:
    """New processes import a copy of the package that lacks the extension modules."""
    with TemporaryDirectory() as folder:
        source, binaries = Path(ac.__file__).parent, shutil.ignore_patterns("*.so")
        shutil.copytree(source, Path(folder, source.name), ignore=binaries)
        with mock.patch.object(sys, "path", [folder, *sys.path]):
            yield


expression = partial(formula, formulas.expression, formulas.POINT.tolist())
orbit = partial(formula, partial(formulas.predator_prey, steps=2000), formulas.ORBIT.tolist())

CASES = [
    Case("E1", "eager gradient of a 25-op expression", expression, {MICROGRAD: 20}),
    Case("E2", "eager gradient of 2,000 Euler steps", partial(orbit, torch=True), {XAD: 3}),
    Case("E3", "eager gradient of 2-16-16-1, 100 samples", network_loss, {MICROGRAD: 150}),
    Case("E4", "eager step of a 4,000-weight GPT", gpt_step, {XAD: 2}),
    Case(
        "E5",
        "eager gradient of a 25-op expression, uncompiled build",
        partial(expression, compiled=False),
        {MICROGRAD: 2.5},
        setting=uncompiled,
    ),
    Case("E6", "eager memory per op in a chain", chain_memory, limit=192, unit="B", once=True),
]
