"""Each model with its data, and the same first weights as arrays for the peers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ac
import nn
from benchmarks.networks import ROWS, Array, weights_of
from benchmarks.students import plain
from nn.shuffling import orders

LONGEST = 12


class Lesson(NamedTuple):
    """`name` is that of each peer's loss. A row makes `draws` draws from `ac.random`."""

    name: str
    model: nn.Module
    weights: list[Array]
    X: Any
    y: Array
    loss: Callable[[Any, Any], Any] = nn.cross_entropy
    batch_size: int = 32
    draws: int = 0

    @property
    def batches(self) -> int:
        """The steps in an epoch."""
        return len(self.y) // self.batch_size

    def orders(self, epochs: int) -> Array:
        """The rows of each batch of each epoch, as `nn.fit` shuffles them with the seed 0."""
        rng = (
            np.random.default_rng(0) if self.batches > 1 else None
        )  # A full batch keeps its order.
        rows = orders(rng, epochs, len(self.y))
        return rows.reshape(epochs, -1, self.batch_size)

    def arrays(self) -> tuple[Array, Array, Array]:
        """`X` padded with zeros, its rows' lengths, and `y`."""
        lengths = np.array(list(map(len, self.X)))
        padded = np.zeros((len(lengths), lengths.max(), *self.X[0].shape[1:]), self.X[0].dtype)
        for row, x in zip(padded, self.X, strict=True):
            row[: len(x)] = x
        return padded, lengths, self.y


def _arrays(*layers: nn.Layer) -> list[Array]:
    return [array for pair in weights_of(*layers) for array in pair]


def _numbers(matrix: Any) -> Array:
    return np.array(list(map(ac.get_data, matrix)))


def _own_loss(output: Any, _: Any) -> Any:
    return output


def lesson(name: str) -> Lesson:
    """A new model, and random data for it."""
    rng = np.random.default_rng(0)
    images, digits = rng.normal(size=(ROWS, 64)), rng.integers(10, size=ROWS)
    model: Any
    match name:
        case "letters":
            model, text = plain.Letters(), rng.integers(plain.LETTERS, size=(ROWS, 4))
            weights = [_numbers(model.table), *_arrays(model.hidden, model.head)]
            return Lesson(name, model, weights, text[:, :3], text[:, 3])
        case "dropout":
            model = plain.dropping()
            return Lesson(name, model, _arrays(*model.layers[::2]), images, digits, draws=32)
        case "autoencoder":
            model = plain.Autoencoder()
            weights = _arrays(*model.encoder.layers, *model.decoder.layers)
            return Lesson(name, model, weights, images, digits, _own_loss, draws=2 * plain.LATENT)
        case "lstm":
            model = plain.LSTM()
            gates = _arrays(*model.gates)
            weights = [np.hstack(gates[::2]), np.hstack(gates[1::2]), *_arrays(model.head)]
            signals = [rng.normal(size=(n, 4)) for n in rng.integers(4, LONGEST + 1, ROWS)]
            return Lesson(name, model, weights, signals, digits % 4)
        case "pooled":
            model = plain.Pooled()
            weights = _arrays(model.convolution.filters, model.head)
            return Lesson(name, model, weights, images.reshape(-1, 8, 8), digits)
        case "gpt":
            model, text = plain.GPT(), rng.integers(plain.LETTERS, size=(128, plain.CONTEXT + 1))
            letters, places, query, key, value, *rest = map(_numbers, vars(model).values())
            weights = [letters, places, np.vstack([query, key, value]).T, *[w.T for w in rest]]
            return Lesson(name, model, weights, text, digits[:128], _own_loss, batch_size=1)
    raise ValueError(f"no lesson named {name}")
