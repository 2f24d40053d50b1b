"""Worked examples, and tasks that each kind of network is known to learn."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

import autograd_core as ac
import autograd_demo
import nn
from autograd_core import Value
from nn import MLP

pytestmark = pytest.mark.filterwarnings("error::autograd_core.EagerWarning")


@pytest.mark.parametrize("start", [3.0, 5.0, 0.5])
def test_descent_on_a_line_ends_at_2(start):
    w, x = Value(start), np.arange(5)
    history = nn.fit(lambda x: w * x, x, 2 * x, loss=nn.mse, optimizer=nn.SGD([w], lr=0.05))
    assert history.loss[0] == pytest.approx(6 * (start - 2) ** 2)
    assert w.data == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("compiled", [False, True])
def test_matt_mazurs_backpropagation_example(compiled):
    model = nn.MLP(2, [2, 2], "sigmoid", "sigmoid")
    start = [0.15, 0.20, 0.35, 0.25, 0.30, 0.35, 0.40, 0.45, 0.60, 0.50, 0.55, 0.60]
    ac.set_data(model.parameters(), start)
    x, target = [0.05, 0.10], [0.01, 0.99]
    w1, w5 = (layer.neurons[0].w[0] for layer in model.layers)
    error = nn.half_sse(model(x), target)
    error.backward()
    assert_allclose([error.data, w5.grad], [0.298371109, 0.082167041], atol=5e-10, rtol=0)

    optimizer = nn.SGD([p for name, p in model.named_parameters() if ".w." in name], lr=0.5)
    if compiled:
        nn.fit(model, [x], [target], loss=nn.half_sse, optimizer=optimizer, epochs=1)
    else:
        optimizer.step()
    after = [w5.data, w1.data, nn.half_sse(model(x), target).data]
    assert_allclose(after, [0.358916480, 0.149780716, 0.291027774], atol=5e-10, rtol=0)


@pytest.mark.parametrize(("low", "activation"), [(0, "sigmoid"), (-1, "tanh")])
@pytest.mark.parametrize("seed", range(3))
def test_xor(low, activation, seed):
    X, y = [[low, low], [low, 1], [1, low], [1, 1]], [low, 1, 1, low]
    model = nn.MLP(2, [6, 1], activation, activation, seed=seed)
    optimizer = nn.SGD(model.parameters(), lr=0.2, momentum=0.9)
    nn.fit(model, X, y, loss=nn.mse, optimizer=optimizer, epochs=5000)
    assert_allclose(model.predict(X), y, atol=0.1)


def test_a_recurrent_layer_remembers_the_first_of_eight_bits():
    X = np.array(list(np.ndindex((2,) * 8))) * 2 - 1
    X, X_test = train_test_split(X, random_state=0)
    model = nn.Sequential(nn.Recurrent(1, 8, seed=0), nn.Neuron(8, "linear", seed=1))
    optimizer = nn.Adam(model.parameters(), lr=0.02, max_norm=1.0)
    nn.fit(model, X, X[:, 0], loss=nn.hinge, optimizer=optimizer, batch_size=16, seed=0)
    assert_array_equal(np.sign(model.predict(X_test)), X_test[:, 0])


def test_a_convolution_learns_the_digits():
    digits = load_digits()
    X, X_test, y, y_test = train_test_split(digits.images / 16, digits.target, random_state=0)
    model = nn.Sequential(nn.Conv2d(1, 6, 3, seed=0), nn.Layer(6 * 6 * 6, 10, "linear", seed=1))
    options = {"optimizer": nn.Adam(model.parameters(), lr=0.01), "batch_size": 32, "seed": 0}
    nn.fit(model, X, y, loss=nn.cross_entropy, epochs=20, **options)
    assert np.mean(model.predict(X_test).argmax(axis=1) == y_test) >= 0.96


def test_the_demo(capsys):
    autograd_demo.main()
    printed = capsys.readouterr().out
    assert "error 30, gradient 60" in printed
    assert "ms, natively" in printed
    assert float(re.search(r"centre at ([\d.]+)", printed)[1]) == pytest.approx(3, abs=0.02)
    assert float(re.search(r"450 held-out images: ([\d.]+)%", printed)[1]) >= 96


def test_the_expression_in_micrograds_readme_gives_its_published_numbers():
    a, b = Value(-4.0), Value(2.0)
    c, d = a + b, a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    g.backward()
    assert f"{g.data:.4f} {a.grad:.4f} {b.grad:.4f}" == "24.7041 138.8338 645.5773"


@pytest.mark.once
def test_two_moons_in_micrograds_manner():
    X, y = make_moons(n_samples=100, noise=0.1, random_state=1337)
    y = 2 * y - 1
    model = MLP(2, [16, 16, 1], seed=1337)
    assert len(model.parameters()) == 337
    for k in range(100):
        scores = list(map(model, [list(map(Value, row)) for row in X]))
        margins = [(1 + -label * score).relu() for label, score in zip(y, scores, strict=True)]
        loss = sum(margins) * (1.0 / len(margins)) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= (1.0 - 0.9 * k / 100) * p.grad
    assert_array_equal([score.data > 0 for score in scores], y > 0)


def test_a_module_in_micrograds_manner_needs_no_forward():
    class Line(nn.Module):
        def __init__(self):
            self.w = Value(0.0)

        def __call__(self, x):
            return self.w * x[0]

        def parameters(self):
            return [self.w]

    model = Line()
    nn.fit(model, [[1]], [3], loss=nn.mse, optimizer=nn.SGD(model.parameters(), lr=0.5), epochs=1)
    assert model.predict([[2]]).tolist() == [6]
