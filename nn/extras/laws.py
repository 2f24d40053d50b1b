"""The classic learning laws. Each trains one `Layer` online, row by row, with no gradient.

A bias learns as the weight of an input that is always 1.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.layers import Layer
from nn.support import checks, columns
from nn.support.data import Array, require_in_step, table


def hebb(layer: Layer, X: Any, y: Any = None, *, rate: float = 1.0, epochs: int = 1) -> None:
    """Strengthen a weight when both its ends are active: `w += rate * output * input`.

    The output is the target if there is one, and otherwise the neuron's own.
    """
    with _learning(layer, rate, X) as weights:
        for x, target in _lessons(layer, X, y, epochs):
            output = _respond(layer, weights, x) if target is None else target
            weights += rate * np.outer(output, x)


def hopfield(layer: Layer, X: Any, y: Any = None, *, rate: float = 1.0, epochs: int = 1) -> None:
    """Raise a weight by `rate` when its input and target agree, and otherwise lower it.

    They agree when both are active (above 0) or neither is. Without `y`, each row is its own
    target, a pattern to remember; biases and connections of a neuron to itself then stay put.
    """
    with _learning(layer, rate, X) as weights:
        if y is None and layer.n_in != len(layer.neurons):
            raise ValueError(f"to remember patterns, {layer!r} needs one neuron for each input")
        for x, target in _lessons(layer, X, y, epochs):
            active = (x[:-1] if target is None else target) > 0
            change = np.where(np.equal.outer(active, x > 0), rate, -rate)
            if target is None:
                np.fill_diagonal(change, 0.0)
                change[:, -1] = 0.0
            weights += change


def delta(layer: Layer, X: Any, y: Any, *, rate: float = 0.1, epochs: int = 1) -> None:
    """Correct each weight by its neuron's error: `w += rate * (target - output) * input`.

    For linear neurons this is gradient descent on `half_sse`; for thresholds, the perceptron rule.
    """
    table(y, "y")  # Here it cannot be None.
    with _learning(layer, rate, X) as weights:
        for x, target in _lessons(layer, X, y, epochs):
            weights += rate * np.outer(target - _respond(layer, weights, x), x)


def kohonen(
    layer: Layer,
    X: Any,
    *,
    rate: float = 0.1,
    radius: float = 1.0,
    grid: tuple[int, ...] | None = None,
    epochs: int = 1,
) -> None:
    """Move the weights of the nearest neuron, and of its neighbours, toward each input.

    The neurons lie on a line, or row by row on a `grid` of that shape. Those within `radius` of
    the winner are its neighbours: `w += rate * (input - w)`. Biases play no part.
    """
    radius = checks.amount("radius", radius)
    with _learning(layer, rate, X) as weights:
        grid = (len(weights),) if grid is None else grid
        if math.prod(grid) != len(weights):
            raise ValueError(f"a grid of shape {grid} does not hold {len(weights)} neurons")
        places = np.array(list(np.ndindex(*grid)))
        centres = weights[:, :-1]
        for x, _ in _lessons(layer, X, None, epochs):
            winner = _nearest(centres, x[:-1])
            near = np.linalg.norm(places - places[winner], axis=1) <= radius
            centres[near] += rate * (x[:-1] - centres[near])


def winners(layer: Layer, X: Any) -> NDArray[np.int64]:
    """For each row, the index of the neuron whose weights are nearest: its place on the map."""
    centres = np.array([ac.get_data(neuron.w) for neuron in layer.neurons])
    return np.array([_nearest(centres, x[:-1]) for x, _ in _lessons(layer, X, None, 1)])


def _nearest(centres: Array, x: Array) -> int:
    return int(((centres - x) ** 2).sum(axis=1).argmin())


@contextmanager
def _learning(layer: Layer, rate: float, X: Any) -> Iterator[Array]:
    """The layer's weights as a matrix to change, a row per neuron. A failure changes nothing."""
    if not isinstance(layer, Layer):
        raise TypeError(f"a learning law trains one nn.Layer, got {layer!r:.60}")
    checks.amount("rate", rate)
    kept = ac.get_data(_weights(layer))
    weights = kept.reshape(len(layer.neurons), -1).copy()
    try:
        with np.errstate(all="ignore"):
            yield weights
        if not np.isfinite(weights).all():
            raise ac.DivergenceError("learning diverged, so the layer is as it was. Lower the rate")
        kept = weights.ravel()
        columns.remember(layer, columns.updated(columns.known_to(layer), X, None))
    finally:
        ac.set_data(_weights(layer), kept)


def _weights(layer: Layer) -> list[ac.Value]:
    return [weight for neuron in layer.neurons for weight in (*neuron.w, neuron.b)]


def _respond(layer: Layer, weights: Array, x: Array) -> Array:
    """The layer's outputs with these weights."""
    ac.set_data(_weights(layer), weights.ravel())
    return ac.get_data(layer(x[:-1]))


def _lessons(layer: Layer, X: Any, y: Any, epochs: int) -> Iterator[tuple[Array, Any]]:
    """Each row of inputs, with a 1 added for the bias, and its targets or None."""
    require_in_step(X, y)
    X = columns.table_by_name(X, "X", columns.known_to(layer))
    X = X.reshape(len(X), -1)
    if X.shape[1] != layer.n_in:
        raise ValueError(f"{layer!r} takes {layer.n_in} inputs, but a row of X has {X.shape[1]}")
    targets: Any = [None] * len(X)
    if y is not None:
        y = table(y, "y")
        targets = y.reshape(len(y), -1)
        if targets.shape != (len(X), len(layer.neurons)):
            raise ValueError(f"y must have shape {len(X), len(layer.neurons)}, got {y.shape}")
    X = np.column_stack([X, np.ones(len(X))])
    for _ in range(checks.count("epochs", epochs, least=0)):
        yield from zip(X, targets, strict=True)
