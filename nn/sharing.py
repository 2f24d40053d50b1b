"""Layers that use the same weights many times: across time, and across an image."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import autograd_core as ac
from nn.functions import Function
from nn.layers import Layer, describe, inputs
from nn.module import Module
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

    def forward(self, x: Any, state: Any = None) -> list[Any]:
        sequence = np.asarray(x, object)  # A DataFrame would iterate over its column names.
        if not sequence.ndim or not sequence.size:
            raise ValueError(f"{self!r} needs a sequence of at least one step, got {x!r:.60}")
        state = [0.0] * len(self.cell.neurons) if state is None else flat(state)
        states = []
        for t, item in enumerate(sequence):
            with ac.scope(f"step {t}"):
                state = self.cell.forward([*inputs(item, self.n_in, self), *state])
            states.append(state)
        return states if self.every_step else state

    def settings(self) -> dict[str, Any]:
        return {"every_step": self.every_step}

    def __repr__(self) -> str:
        return describe(self, [self.n_in, len(self.cell.neurons)], self.settings())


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

    def forward(self, x: Any) -> NDArray[Any]:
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
                maps[:, row, column] = self.filters.forward(patches[row, column])
        return maps

    def settings(self) -> dict[str, Any]:
        return {"kernel_size": self.kernel_size, "stride": self.stride, "padding": self.padding}

    def __repr__(self) -> str:
        return describe(self, [self.in_channels, len(self.filters.neurons)], self.settings())
