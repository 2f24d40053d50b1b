"""What surrounds training: estimators, short fits, `predict`, files, pictures and the import."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np

import autograd_core as ac
import nn
from benchmarks import networks
from benchmarks.eager import MICROGRAD, chain, mean_square
from benchmarks.harness import OURS, Case, Reading, Side, Sides
from benchmarks.networks import Array, Job, Weights
from benchmarks.training import DIGITS, SCAN, dense, fitter

SKLEARN, JIT, TORCH = "scikit-learn", "JAX jit", "PyTorch safetensors"
TORCH_SAVING = "PyTorch saving"
HEAVY = {"llvmlite", "graphviz", "matplotlib", "sklearn"}


def estimator(**settings: Any) -> Sides:
    """A whole `fit` on three quarters of the digits.

    Each side draws its own first weights, so the answer is the accuracy on the other quarter, and
    the number of epochs run.
    """
    from sklearn import datasets, exceptions, model_selection, neural_network
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    from nn import estimators

    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    X, y = datasets.load_digits(return_X_y=True)
    X, X_test, y, y_test = model_selection.train_test_split(X / 16, y, random_state=0)

    def side(name: str, module: Any, blas_threads: int | None = None) -> Side:
        fit = module.MLPClassifier(random_state=0, **settings).fit
        run = partial(ThreadpoolController().wrap(limits=blas_threads)(fit), X, y)
        return Side(name, run, answer=lambda model: (model.score(X_test, y_test), model.n_iter_))

    yield side(OURS, estimators)
    yield side(SKLEARN, neural_network)
    yield side(SKLEARN, neural_network, blas_threads=1)  # Small products can be quicker so.


def short_fit(scale: int = 1) -> Sides:
    """One epoch a call. The case fails if a second call hands LLVM any code."""
    task = Job(dense(DIGITS), batch_size=32, steps=56).task(scale)
    run = partial(fitter(*task), 1)
    run()
    with mock.patch("llvmlite.binding.parse_assembly", side_effect=RuntimeError("recompiled")):
        run()
    yield Side(OURS, run)
    from benchmarks.peers import with_jax, with_torch

    yield Side(SCAN, partial(with_jax.scan(*task), 1))
    yield Side("PyTorch", partial(with_torch.trainer(*task), 1))


def by_numpy(weights: Weights, X: Array) -> Array:
    """A ReLU network's outputs."""
    for depth, (matrix, biases) in enumerate(weights):
        X = (np.maximum(X, 0, out=X) if depth else X) @ matrix
        X += biases
    return X


def predict(widths: tuple[int, ...], rows: int, scale: int = 1) -> Sides:
    """The scale multiplies the rows or, for a single row, the hidden width."""
    network = networks.dense(widths, scale=scale if rows == 1 else 1)
    X = np.random.default_rng(0).normal(size=(1 if rows == 1 else rows * scale, widths[0]))
    yield Side(OURS, partial(network.model.predict, X))
    from benchmarks.peers.with_jax import call, forward

    yield Side("NumPy", partial(by_numpy, network.weights, X))
    yield call(JIT, partial(forward, network, network.weights), X)


def storage(saving: bool, scale: int = 1) -> Sides:
    """Every side flushes its file to the disk, and loads into a model that exists already."""
    folder = TemporaryDirectory()
    model = nn.Layer(1000, 1000 * scale, seed=0)

    def side(
        name: str, save: Any, load: Any, weights: Callable[[], Any], saving: bool = saving
    ) -> Side:
        def path() -> Path:  # As a closure, this keeps the folder alive.
            return Path(folder.name, name)

        def round_trip(_: Any) -> Any:
            load(path())
            return tuple(weights())

        save(path())
        return Side(name, lambda: (save if saving else load)(path()), answer=round_trip)

    def our_weights() -> list[Any]:
        return list(networks.weights_of(model)[0])

    yield side(OURS, partial(nn.save, model), partial(nn.load, model), our_weights)
    import safetensors.torch
    import torch

    tensors = map(torch.tensor, our_weights())
    peer = torch.nn.ParameterList(tensors).requires_grad_(False)

    def save(path: Path) -> None:
        safetensors.torch.save_file(peer.state_dict(), path)
        with path.open("rb") as file:
            os.fsync(file.fileno())

    def load(path: Path) -> None:
        peer.load_state_dict(safetensors.torch.load_file(path))

    yield side(TORCH, save, load, lambda: list(peer))
    if not saving:  # Its `load` maps the file and checks nothing, so our target is its `save`.
        yield side(TORCH_SAVING, save, load, lambda: list(peer), saving=True)


def picture(root: ac.Value) -> Side:
    """From a graph to an SVG file. Pictures cannot be compared, so the answer is the root's."""
    root.backward()
    folder = TemporaryDirectory()
    return Side(
        OURS, lambda: ac.draw(root).save(Path(folder.name, "graph.svg")), answer=lambda _: root.data
    )


def draw_loss(widths: tuple[int, ...], samples: int, peer: bool, scale: int = 1) -> Sides:
    """The scale multiplies the samples. A flat layout takes minutes on the larger network."""
    network, rng = networks.dense(widths), np.random.default_rng(0)
    X, y = rng.normal(size=(samples * scale, 2)).tolist(), rng.normal(size=samples * scale).tolist()
    yield picture(mean_square(network.model, X, y))
    if peer:
        from benchmarks.peers import with_micrograd

        root = mean_square(with_micrograd.mlp(network), X, y)
        root.backward()
        yield Side(MICROGRAD, partial(with_micrograd.draw, root), answer=lambda _: root.data)


def draw_chain(scale: int = 1) -> Sides:
    """The scale multiplies the ops."""
    yield picture(chain(ac.Value, 100_000 * scale))


def import_time(module: str) -> Reading:
    """The time of the import statement in a new interpreter. Ours must load nothing heavy."""
    script = (
        f"import sys, time; start = time.perf_counter(); import {module}; "
        "print(time.perf_counter() - start, *sys.modules)"
    )
    for _ in range(2):  # Whatever starts next after another library is up to a third slower.
        printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    seconds, *loaded = printed.split()
    if module == ac.__name__ and (heavy := HEAVY.intersection(loaded)):
        raise RuntimeError(f"importing {module} loaded {', '.join(heavy)}")
    return Reading(float(seconds))


def imports() -> Sides:
    """NumPy, which we import, is the floor."""
    modules = {OURS: ac.__name__, "NumPy": "numpy", "JAX": "jax", MICROGRAD: "micrograd.nn"}
    for name, module in modules.items():
        yield Side(name, partial(import_time, module))


small = partial(estimator, hidden_layer_sizes=(32,), batch_size=32, max_iter=60)
classifier = partial(Case, tolerance=0.02)
wide = partial(Case, scales=True)

CASES = [
    classifier("U1a", "MLPClassifier on the digits, default settings", estimator, {SKLEARN: 7}),
    classifier("U1b", "MLPClassifier on the digits, 32 hidden, batch 32", small, {SKLEARN: 10}),
    wide("U2", "a one-epoch fit called again, 64-32-10", short_fit, {SCAN: 1}),
    wide("U3a", "predict one row, 64-32-10", partial(predict, DIGITS, 1), {JIT: 2}),
    wide("U3b", "predict a million rows, 16-32-4", partial(predict, (16, 32, 4), 1_000_000)),
    wide("U4a", "save a million weights", partial(storage, True), {TORCH: 1}),
    wide("U4b", "load a million weights", partial(storage, False), {TORCH_SAVING: 1}),
    wide("U5a", "draw the loss of 2-4-1, 4 samples", partial(draw_loss, (2, 4, 1), 4, True)),
    wide(
        "U5b",
        "draw the loss of 2-16-16-1, 100 samples",
        partial(draw_loss, (2, 16, 16, 1), 100, False),
        limit=2,
    ),
    wide("U5c", "draw a chain of 100,000 ops", draw_chain, limit=2),
    Case("U6", "import autograd_core", imports, {"NumPy": 1 / 1.25}),
]
