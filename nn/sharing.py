"""Layers that do one thing in many places: across time, an image, or the tokens of a text."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autograd_core as ac
from nn.functions import STOCK, Function
from nn.layers import Layer, Neuron, describe, inputs
from nn.module import Module, inner
from nn.shuffling import Seed
from nn.support import checks
from nn.support.data import flat


class Recurrent(Module):
    """An Elman layer: `state = cell([*x[t], *state])` for each step of a sequence, from zeros.

    A sample has shape (steps, n_in), or (steps,) for one input. The result is the last state or,
    with `every_step`, the list of all. The gradient flows back through time by itself.
    """

    name = "recurrent"

    def __init__(
        self,
        n_in: int,
        n_hidden: int,
        activation: str | Function = "tanh",
        *,
        every_step: bool = False,
        seed: Seed = None,
    ) -> None:
        self.n_in = checks.count("n_in", n_in)
        self.every_step = bool(every_step)
        self.cell = Layer(
            n_in + checks.count("n_hidden", n_hidden), n_hidden, activation, seed=seed
        )

    def forward(self, x: Any, state: Any = None) -> Any:
        ragged = x if isinstance(x, ac.Ragged) and x.length.low and _is_stock(self.cell) else None
        # As it is, a DataFrame would iterate over its column names.
        sequence = np.asarray(x if ragged is None else ragged.padded, object)
        if not sequence.ndim or not sequence.size:
            raise ValueError(f"{self!r} needs a sequence of at least one step, got {x!r:.60}")
        state = [0.0] * len(self.cell.neurons) if state is None else flat(state)
        states = []
        for t, item in enumerate(sequence):
            with ac.scope(f"step {t}"):
                state = inner(self.cell)([*inputs(item, self.n_in, self), *state])
            states.append(state)
        if ragged is None:
            return states if self.every_step else state
        if self.every_step:
            return ragged.like(states)
        last = ragged.length.value - 1
        return [ac.take(history, last) for history in zip(*states, strict=True)]

    def settings(self) -> dict[str, Any]:
        return {"every_step": self.every_step}

    def __repr__(self) -> str:
        return describe(self, [self.n_in, len(self.cell.neurons)], self.settings())


def _is_stock(layer: Layer) -> bool:
    """Whether it runs none of the user's code, which might draw or raise on a step of padding."""
    if type(layer) is not Layer or layer.competition is not None:
        return False
    return all(
        type(n) is Neuron and n.summation is ac.sum and id(n.activation) in STOCK
        for n in layer.neurons
    )


class Conv2d(Module):
    """One `Layer`, the `filters`, applied to every square patch of an image.

    A sample has shape (in_channels, height, width), or (height, width) for one channel. The result
    is an array of `Value`s, (out_channels, rows, columns), which a `Layer` takes as it is.
    """

    name = "convolution"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        activation: str | Function = "relu",
        *,
        stride: int = 1,
        padding: int = 0,
        seed: Seed = None,
    ) -> None:
        self.in_channels = checks.count("in_channels", in_channels)
        self.kernel_size = checks.count("kernel_size", kernel_size)
        self.stride = checks.count("stride", stride)
        self.padding = checks.count("padding", padding, least=0)
        out_channels = checks.count("out_channels", out_channels)
        self.filters = Layer(in_channels * kernel_size**2, out_channels, activation, seed=seed)

    def forward(self, x: Any) -> ac.Array:
        image = np.asarray(x, object)
        size, stride, pad = self.kernel_size, self.stride, self.padding
        channels = image.shape[:-2] or (1,)
        if (
            image.ndim < 2
            or channels != (self.in_channels,)
            or min(image.shape[-2:]) + 2 * pad < size
        ):
            raise ValueError(
                f"{self!r} takes an image of shape ({self.in_channels}, height, width), no smaller "
                f"than its kernel, but got {image.shape}. Reshape flat rows to images first"
            )
        height, width = image.shape[-2:]
        padded = np.full((self.in_channels, height + 2 * pad, width + 2 * pad), 0.0, object)
        padded[:, pad : pad + height, pad : pad + width] = image
        patches = sliding_window_view(padded, (self.in_channels, size, size))[0, ::stride, ::stride]
        maps = np.empty((len(self.filters.neurons), *patches.shape[:2]), object)
        for row, column in np.ndindex(patches.shape[:2]):
            with ac.scope(f"patch {row},{column}"):
                maps[:, row, column] = inner(self.filters)(patches[row, column])
        return maps.view(ac.Array)

    def settings(self) -> dict[str, Any]:
        return {"kernel_size": self.kernel_size, "stride": self.stride, "padding": self.padding}

    def __repr__(self) -> str:
        return describe(self, [self.in_channels, len(self.filters.neurons)], self.settings())


class MaxPool2d(Module):
    """The largest number in each square patch of an image, channel by channel.

    A sample has shape (channels, height, width) or (height, width). The patches lie `stride` apart,
    which by default is their `size`. In a tie, the first takes the gradient.
    """

    name = "pooling"

    def __init__(self, size: int, stride: int | None = None) -> None:
        self.size = checks.count("size", size)
        self.stride = self.size if stride is None else checks.count("stride", stride)

    def forward(self, x: Any) -> ac.Array:
        image, size, stride = np.asarray(x, object), self.size, self.stride
        if image.ndim not in (2, 3) or min(image.shape[-2:]) < size:
            raise ValueError(
                f"{self!r} takes an image of shape (channels, height, width), no smaller than a "
                f"patch, but got {image.shape}"
            )
        windows = sliding_window_view(image, (size, size), axis=(-2, -1))
        patches = windows[..., ::stride, ::stride, :, :]
        largest = [reduce(_larger, flat(patch)) for patch in patches.reshape(-1, size * size)]
        return np.array(largest, object).reshape(patches.shape[:-2]).view(ac.Array)

    def settings(self) -> dict[str, Any]:
        return {"size": self.size, "stride": self.stride}

    def __repr__(self) -> str:
        return describe(self, [], self.settings())


def _larger(a: Any, b: Any) -> Any:
    return ac.where((b > a) | (b != b), b, a)  # No `if`, so that all images take one path.


class Embedding(Module):
    """A table, `weight`, with a row of `size` weights for each of `n` tokens.

    A sample is a token from 0 to `n - 1`, or an array of them. Each is replaced by its row.
    """

    name = "embedding"

    def __init__(self, n: int, size: int, *, seed: Seed = None) -> None:
        shape = checks.count("n", n), checks.count("size", size)
        numbers = np.random.default_rng(seed).normal(size=shape)
        self.weight = ac.array(np.frompyfunc(ac.Value, 1, 1)(numbers))
        ac.pack(self.weight.flat)

    def forward(self, x: Any) -> Any:
        if isinstance(x, ac.Ragged):
            return x.like(Embedding.forward(self, x.padded))
        rows = np.array([self._row(token) for token in flat(x)], object)
        return rows.reshape(*np.shape(x), -1).view(ac.Array)

    def _row(self, token: Any) -> Any:
        # The look-up does the checking: an `if` here would be a guard in every recording.
        index: Any = ac.where(token < 0, len(self.weight), token)
        index = int(index) if isinstance(index, float) and index.is_integer() else index
        try:
            return ac.capturing(operator.getitem)(np.asarray(self.weight), index)
        except IndexError, TypeError, OverflowError:
            raise IndexError(
                f"{self!r} takes whole numbers from 0 to {len(self.weight) - 1}, got {token:g}"
            ) from None

    def __repr__(self) -> str:
        return describe(self, self.weight.shape, {})
