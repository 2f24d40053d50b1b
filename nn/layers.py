"""Neurons, layers of them, and stacks of layers."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.functions import (
    ACTIVATIONS,
    COMPETITIONS,
    GAINS,
    STOCK,
    SUMMATIONS,
    Function,
    choose,
    name_of,
)
from nn.module import Module, inner
from nn.shuffling import Seed
from nn.support import checks
from nn.support.data import flat


class Neuron(Module):
    """`activation(summation(w[i] * x[i]) + b)`, then times `scale` and clipped to `limits`.

    `activation` is a name or a scalar function, and `summation` a name or a function of the list
    of weighted inputs. `index` is the neuron's place in a network, which labels its weights.
    """

    name = "neuron"

    def __init__(
        self,
        n_in: int,
        activation: str | Function = "relu",
        *,
        summation: str | Function = "sum",
        scale: float = 1.0,
        limits: tuple[float, float] | None = None,
        seed: Seed = None,
        index: tuple[int, ...] = (),
    ) -> None:
        n_in = checks.count("n_in", n_in)
        if limits is not None and not (np.shape(limits) == (2,) and limits[0] <= limits[1]):
            raise ValueError(f"limits must be a pair (low, high), got {limits!r:.60}")
        self.activation = choose("activation", activation, ACTIVATIONS)
        self.summation = choose("summation", summation, SUMMATIONS)
        self.scale = float(scale)
        self.limits = None if limits is None else (float(limits[0]), float(limits[1]))

        bound = GAINS.get(name_of(self.activation, ACTIVATIONS), 1.0) * math.sqrt(3 / n_in)
        rng = np.random.default_rng(seed)
        weights = rng.uniform(-bound, bound, n_in).tolist()
        # With biases of 0, every neuron of a layer would bend at the origin.
        bias = rng.uniform(-1, 1) / math.sqrt(n_in)
        place = "".join(f"{i}," for i in index)
        self.w = [Value(weight, f"w[{place}{i}]") for i, weight in enumerate(weights)]
        self.b = Value(bias, f"b[{place[:-1]}]" if index else "b")

    def forward(self, x: Any) -> Value:
        if type(x) is not list or len(x) != len(self.w):
            x = inputs(x, len(self.w), self)
        if self.summation is ac.sum:
            total = ac.dot(self.w, x)
        else:
            total = ac.capturing(self.summation)(list(map(operator.mul, self.w, x, strict=True)))
        f = self.activation
        y: Value = (f if id(f) in STOCK else ac.capturing(f))(total + self.b)
        if self.scale != 1.0:
            y = y * self.scale
        return y if self.limits is None else ac.clip(y, *self.limits)

    def settings(self) -> dict[str, Any]:
        found: dict[str, Any] = {"activation": name_of(self.activation, ACTIVATIONS)}
        if self.summation is not ac.sum:
            found["summation"] = name_of(self.summation, SUMMATIONS)
        if self.scale != 1.0:
            found["scale"] = self.scale
        if self.limits is not None:
            found["limits"] = self.limits
        return found

    def __repr__(self) -> str:
        return describe(self, [len(self.w)], self.settings())


class Layer(Module):
    """`n_out` neurons that share their inputs. Returns a list. `options` are those of `Neuron`.

    `competition` is "softmax", "winner_take_all" or a function of the list of outputs. Either name
    may be given as the `activation` instead, and then the neurons are linear.
    """

    name = "layer"

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: str | Function = "relu",
        *,
        competition: str | Function | None = None,
        seed: Seed = None,
        index: tuple[int, ...] = (),
        **options: Any,
    ) -> None:
        if competition is None and activation in (*COMPETITIONS, *COMPETITIONS.values()):
            activation, competition = "linear", activation
        self.competition = (
            None if competition is None else choose("competition", competition, COMPETITIONS)
        )
        if self.competition is ac.softmax and n_out == 1:
            raise ValueError('the softmax of one output is always 1. Use "sigmoid"')
        rng = np.random.default_rng(seed)
        self.neurons = [
            Neuron(n_in, activation, seed=rng, index=(*index, i), **options)
            for i in range(checks.count("n_out", n_out))
        ]
        ac.pack([weight for neuron in self.neurons for weight in (*neuron.w, neuron.b)])

    @property
    def n_in(self) -> int:
        """The number of inputs."""
        return len(self.neurons[0].w)

    def forward(self, x: Any) -> list[Value]:
        x = inputs(x, self.n_in, self)
        outputs = ac.scoped(
            "neuron", lambda n: n.forward(x) if type(n) is Neuron else inner(n)(x), self.neurons
        )
        if self.competition is None:
            return outputs
        return list(ac.capturing(self.competition)(outputs))

    def settings(self) -> dict[str, Any]:
        if self.competition is None:
            return {}
        return {"competition": name_of(self.competition, COMPETITIONS)}

    def __repr__(self) -> str:
        settings = self.neurons[0].settings() | self.settings()
        return describe(self, [self.n_in, len(self.neurons)], settings)


class Sequential(Module):
    """Modules or plain functions, each applied to the output of the one before."""

    def __init__(self, *layers: Any) -> None:
        for i, layer in enumerate(layers):
            if not callable(layer):
                raise TypeError(f"pass each module or function as an argument, got {layer!r:.60}")
            if isinstance(layer, Module) and "name" not in vars(layer):
                layer.name = f"{layer.name or type(layer).__name__} {i}"
        self.layers = list(layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = ac.capturing(layer)(x)
        return x

    def __repr__(self) -> str:
        return describe(self, self.layers, {})


class MLP(Sequential):
    """Layers of the given `sizes`. With one output it returns a bare `Value`, otherwise a list.

    `activation` is that of the hidden layers, or a list with one for each; `output` is the last's.
    """

    layers: list[Layer]

    def __init__(
        self,
        n_in: int,
        sizes: Iterable[int],
        activation: str | Function | Sequence[str | Function] = "relu",
        output: str | Function = "linear",
        *,
        seed: Seed = None,
    ) -> None:
        if not isinstance(sizes, Iterable) or not (sizes := list(sizes)):
            raise ValueError(f"sizes must list each layer's neurons, like [16, 1]; got {sizes!r}")
        widths = [n_in, *(checks.count("each of sizes", size) for size in sizes)]
        hidden = len(sizes) - 1
        if isinstance(activation, str) or not isinstance(activation, Sequence):
            choose("activation", activation, ACTIVATIONS | COMPETITIONS)
            activation = [activation] * hidden
        if len(activation) != hidden:
            raise ValueError(
                f"got {len(activation)} activations for {hidden} hidden layers. "
                "That of the last layer is set by output="
            )
        rng = np.random.default_rng(seed)
        layers = [
            Layer(widths[i], widths[i + 1], function, seed=rng, index=(i,))
            for i, function in enumerate([*activation, output])
        ]
        super().__init__(*layers)

    def forward(self, x: Any) -> Any:
        outputs = super().forward(x)
        return outputs[0] if len(outputs) == 1 else outputs


class Dropout(Module):
    """In training, sets each input to 0 with probability `p`, and divides the rest by `1 - p`.

    In evaluation mode it changes nothing. It makes one draw from `ac.random` for each input.
    """

    name = "dropout"

    def __init__(self, p: float = 0.5) -> None:
        self.p = checks.amount("p", p)
        if self.p > 1:
            raise ValueError(f"p is a probability from 0 to 1, got {p!r}")

    def forward(self, x: Any) -> Any:
        if not self.training or self.p == 0:
            return x
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        kept = [ac.where(ac.random.bernoulli(self.p), 0.0, item * scale) for item in flat(x)]
        if isinstance(x, list) and np.ndim(x) == 1:
            return kept
        return np.array(kept, object).reshape(np.shape(x)).view(ac.Array) if np.ndim(x) else kept[0]

    def __repr__(self) -> str:
        return describe(self, [self.p], {})


def inputs(x: Any, n_in: int, module: Module) -> list[Any]:
    """One sample as a flat list, which must hold `n_in` items."""
    items = flat(x)
    if len(items) != n_in:
        message = f"{module!r} takes {n_in} inputs, but got {len(items)}"
        if np.ndim(x) > 1:
            message += f" in shape {np.shape(x)}. For many samples at once, use predict"
        elif np.ndim(x) == 0:
            message += f" ({x!r:.60}). In fit and predict, X has one row per sample"
        raise ValueError(message)
    return items


def describe(module: Module, arguments: Sequence[Any], settings: dict[str, Any]) -> str:
    """A module's `repr`, in the form of a call."""
    shown = [*map(repr, arguments), *(f"{key}={choice!r}" for key, choice in settings.items())]
    return f"{type(module).__name__}({', '.join(shown)})"
