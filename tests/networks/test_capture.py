"""Wherever nn calls the user's code, its tests, loops and look-ups become one native path."""

import copy

import numpy as np
import pytest
from networks.test_fast_paths import counted
from networks.test_fit import by_hand, weights
from numpy.testing import assert_allclose

import autograd_core as ac
import nn
from autograd_core import Value

pytestmark = pytest.mark.filterwarnings("error::autograd_core.EagerWarning")

RNG = np.random.default_rng(0)
X, Y = 3 * RNG.normal(size=(120, 3)), RNG.normal(size=120)
TOKENS = RNG.integers(90, size=(120, 2))


def halved(s):
    while abs(s) > 1:
        s = s / 2
    return s if s > 0 else s / 10


def each_halved(items):
    return [halved(s) for s in items]


class Branching(nn.Neuron):
    def forward(self, x):
        return super().forward(each_halved(x))


class Calling(nn.Neuron):
    def __call__(self, x):
        return halved(super().__call__(x))


class Table(nn.Module):
    def __init__(self):
        self.table = [[Value(w) for w in row] for row in RNG.normal(size=(90, 2))]

    def forward(self, x):
        return ac.dot(self.table[x[0]], self.table[x[1]])


def ending(*layers, width=2):
    return nn.Sequential(*layers, nn.Neuron(width, "linear", seed=1))


def layer_of(kind):
    layer = nn.Layer(3, 2)
    layer.neurons = [kind(3, "linear", seed=seed) for seed in range(2)]
    return layer


CASES = {
    "forward": (Branching(3, "tanh", seed=0), X, nn.mse),
    "activation": (nn.MLP(3, [2, 1], halved, seed=0), X, nn.mse),
    "summation": (nn.Neuron(3, "tanh", summation=lambda t: sum(each_halved(t)), seed=0), X, nn.mse),
    "competition": (ending(nn.Layer(3, 2, "linear", competition=each_halved, seed=0)), X, nn.mse),
    "function": (ending(each_halved, width=3), X, nn.mse),
    "a layer's neurons": (ending(layer_of(Branching)), X, nn.mse),
    "their call": (ending(layer_of(Calling)), X, nn.mse),
    "call": (Calling(3, "linear", seed=0), X, nn.mse),
    "loss": (nn.Neuron(3, "linear", seed=0), X, lambda y, t: halved(y - t) ** 2),
    "table": (Table(), TOKENS, nn.mse),
    "embedding": (ending(nn.Embedding(90, 2, seed=0), width=4), TOKENS, nn.mse),
}


@pytest.mark.parametrize(("model", "X", "loss"), CASES.values(), ids=CASES)
def test_fit_and_predict_take_one_path_and_equal_an_eager_loop(model, X, loss, monkeypatch):
    model, twin = copy.deepcopy(model), copy.deepcopy(model)
    losses = by_hand(twin, X, Y, loss, nn.SGD(twin.parameters(), 0.01), 1, 40, seed=0)
    runs = counted(monkeypatch, nn.support.samples, "as_data")
    monkeypatch.setattr(nn.support.predicting, "as_data", nn.support.samples.as_data)
    options = {"epochs": 1, "batch_size": 40, "seed": 0, "validation": (X, Y)}
    history = nn.fit(model, X, Y, loss=loss, optimizer=nn.SGD(model.parameters(), 0.01), **options)
    assert_allclose(history.loss, losses, rtol=1e-9)
    assert_allclose(weights(model), weights(twin), atol=1e-9)
    assert_allclose(model.predict(X), [twin(x).data for x in X], atol=1e-9)
    assert 0 < len(runs) < 20  # Only to record: no row forks a path, or runs eagerly.
