"""The training jobs: our model, the data, and the same first weights as arrays for the peers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
import nn

Array = NDArray[Any]
Weights = list[tuple[Array, Array]]  # Each layer's matrix (inputs, neurons) and biases.

RATE = 1e-3
ROWS = 1792  # About as many as scikit-learn's digits.
CHECKED_EPOCHS = 2  # Rounding differences grow as training goes on, so only these are compared.


class Network(NamedTuple):
    """Our model, and what a peer needs to rebuild it. `form` names the peer's forward pass."""

    model: nn.Module
    weights: Weights
    x_shape: tuple[int, ...]
    form: str = "dense"
    activation: str = "relu"


@dataclass(frozen=True)
class Job:
    """What to train and how. `network` takes the scale, and `options` go to the optimiser."""

    network: Callable[[int], Network]
    batch_size: int
    steps: int
    loss: str = "cross_entropy"
    optimizer: str = "Adam"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def batches(self) -> int:
        """The steps in an epoch. No batch is short, as `lax.scan` could not take that."""
        return min(self.steps, math.ceil(ROWS / self.batch_size))

    @property
    def epochs(self) -> int:
        """The epochs that make at least `steps` steps."""
        return math.ceil(self.steps / self.batches)

    def _data(self, network: Network) -> tuple[Array, Array]:
        """Random inputs, with targets from a noisy linear teacher."""
        rng = np.random.default_rng(0)
        rows, outputs = self.batches * self.batch_size, len(network.weights[-1][1])
        X = rng.normal(size=(rows, *network.x_shape))
        teacher = rng.normal(size=(X[0].size, outputs)) / math.sqrt(X[0].size)
        y = X.reshape(rows, -1) @ teacher + 0.5 * rng.normal(size=(rows, outputs))
        if self.loss == "cross_entropy":
            return X, y.argmax(axis=1)
        return X, (y > 0).astype(float) if self.loss == "binary_cross_entropy_with_logits" else y

    def task(self, scale: int = 1) -> tuple[Job, Network, Array, Array]:
        """What each side's trainer is made from: the job, a new network, and the data."""
        network = self.network(scale)
        return self, network, *self._data(network)

    def orders(self, epochs: int) -> Array:
        """The rows of each batch of each epoch, shuffled as `nn.fit` does with the seed 0."""
        rows = np.tile(np.arange(self.batches * self.batch_size), (epochs, 1))
        np.random.default_rng(0).permuted(rows, axis=1, out=rows)
        return rows.reshape(epochs, self.batches, self.batch_size)

    def epoch_means(self, losses: list[float]) -> Array:
        """The mean loss of each epoch, from those of the steps."""
        return np.asarray(np.reshape(losses, (-1, self.batches)).mean(axis=1))


def weights_of(*layers: nn.Layer) -> Weights:
    """The layers' present weights."""
    return [
        (
            np.column_stack([ac.get_data(neuron.w) for neuron in layer.neurons]),
            ac.get_data([neuron.b for neuron in layer.neurons]),
        )
        for layer in layers
    ]


def dense(widths: tuple[int, ...], activation: str = "relu", scale: int = 1) -> Network:
    """An `nn.MLP`. The scale multiplies the width of the first hidden layer."""
    model = nn.MLP(widths[0], [widths[1] * scale, *widths[2:]], activation, seed=0)
    return Network(model, weights_of(*model.layers), widths[:1], "dense", activation)


class PlainSums(nn.Module):
    """A ReLU network as a student would write it, with no help from `nn.Layer` or `ac.dot`."""

    def __init__(self, weights: Weights) -> None:
        values: Any = np.frompyfunc(ac.Value, 1, 1)
        self.layers = [(values(matrix.T).tolist(), values(b).tolist()) for matrix, b in weights]

    def forward(self, x: Any) -> Any:
        for depth, (rows, biases) in enumerate(self.layers):
            x = [xi.relu() for xi in x] if depth else x
            x = [
                sum(w * xi for w, xi in zip(row, x, strict=True)) + bias
                for row, bias in zip(rows, biases, strict=True)
            ]
        return x


def plain_sums(scale: int) -> Network:
    """64-32-10 in plain sums. The scale multiplies the hidden width."""
    network = dense((64, 32, 10), scale=scale)
    return network._replace(model=PlainSums(network.weights))


def recurrent(scale: int) -> Network:
    """16 tanh units over 12 steps of 4 inputs. The scale multiplies the steps."""
    memory, head = nn.Recurrent(4, 16, seed=0), nn.Layer(16, 4, "linear", seed=1)
    model = nn.Sequential(memory, head)
    return Network(model, weights_of(memory.cell, head), (12 * scale, 4), "recurrent", "tanh")


def convolution(scale: int) -> Network:
    """Eight 3x3 filters over an 8x8 image. The scale multiplies the rows of patches."""
    filters, head = nn.Conv2d(1, 8, 3, seed=0), nn.Layer(8 * 36 * scale, 10, "linear", seed=1)
    model = nn.Sequential(filters, head)
    return Network(model, weights_of(filters.filters, head), (6 * scale + 2, 8), "convolution")


class Attention(nn.Module):
    """One head of self-attention with a residual, then a linear layer on the mean token."""

    def __init__(self, width: int, classes: int) -> None:
        self.projections = [nn.Layer(width, width, "linear", seed=seed) for seed in range(3)]
        self.head = nn.Layer(width, classes, "linear", seed=3)

    def forward(self, x: Any) -> Any:
        queries, keys, values = ([layer(token) for token in x] for layer in self.projections)
        columns, mixed = list(zip(*values, strict=True)), []
        for token, query in zip(x, queries, strict=True):
            shares = ac.softmax([ac.dot(query, key) * len(key) ** -0.5 for key in keys])
            mixed.append([t + ac.dot(shares, v) for t, v in zip(token, columns, strict=True)])
        return self.head([ac.mean(column) for column in zip(*mixed, strict=True)])


def attention(scale: int) -> Network:
    """8 tokens of width 16. The scale multiplies the pairs of tokens."""
    model = Attention(16, 4)
    weights = weights_of(*model.projections, model.head)
    return Network(model, weights, (round(8 * math.sqrt(scale)), 16), "attention")
