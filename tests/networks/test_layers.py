"""Neurons and layers against closed forms and NumPy."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate

import autograd_core as ac
import nn
from autograd_core import Value
from nn.support.predicting import EAGER_ROWS

TRANSFERS = {
    "linear": lambda s: s,
    "sigmoid": lambda s: 1 / (1 + math.exp(-s)),
    "tanh": math.tanh,
    "relu": lambda s: max(s, 0),
    "leaky_relu": lambda s: max(s, s / 100),
    "elu": lambda s: s if s > 0 else math.exp(s) - 1,
    "gelu": lambda s: s * (1 + math.erf(s / math.sqrt(2))) / 2,
    "silu": lambda s: s / (1 + math.exp(-s)),
    "softplus": lambda s: math.log(1 + math.exp(s)),
    "sine": math.sin,
    "gaussian": lambda s: math.exp(-s * s),
    "threshold": lambda s: float(s > 0),
    "sign": lambda s: 1.0 if s > 0 else -1.0,
}


def with_weights(module, weights):
    ac.set_data(module.parameters(), np.ravel(weights))
    return module


def both_ways(module, x):
    """The output for `x`, which eager and compiled runs must agree on."""
    eager = module.predict([x])[0]
    assert_allclose(module.predict([x] * (EAGER_ROWS + 1))[-1], eager, rtol=1e-12)
    return eager


@pytest.mark.parametrize("name", nn.functions.ACTIVATIONS)
def test_transfer_functions(name):
    layer = with_weights(nn.Layer(2, 2, name), [[0.5, -1, 0.25], [1, 0.5, -0.5]])
    assert_allclose(both_ways(layer, [1, 2]), [TRANSFERS[name](s) for s in (-1.25, 1.5)], 1e-12)


@pytest.mark.parametrize(
    ("summation", "total", "slopes"),
    [
        ("sum", 1.5, [1, 2, 4]),
        ("mean", 0.5, [1 / 3, 2 / 3, 4 / 3]),
        ("max", 0.8, [0, 0, 4]),
        ("min", 0.2, [0, 2, 0]),
        ("and", 0.08, [0.16, 0.8, 0.4]),
        ("or", 0.92, [0.16, 0.2, 1.6]),
        (lambda terms: terms[0] - terms[2], -0.3, [1, 0, -4]),
    ],
)
def test_summation_functions(summation, total, slopes):
    neuron = with_weights(nn.Neuron(3, "linear", summation=summation), [0.5, 0.1, 0.2, 10])
    assert_allclose(both_ways(neuron, [1, 2, 4]), total + 10, 1e-12)  # Terms 0.5, 0.2 and 0.8.
    neuron([1, 2, 4]).backward()
    assert_allclose(ac.get_grad(neuron.parameters()), [*slopes, 1], 1e-12)


def test_the_output_is_scaled_and_then_limited():
    neuron = with_weights(nn.Neuron(1, "linear", scale=3, limits=(-1, 2)), [1, 0])
    assert neuron.predict([-1, 0.5, 1]).tolist() == [-1, 1.5, 2]


def test_competition():
    weights, sums = [[1, 0], [3, 0], [2, 0], [3, 0]], np.array([1, 3, 2, 3])
    soft = with_weights(nn.Layer(1, 4, "softmax"), weights)
    assert_allclose(both_ways(soft, [1]), np.exp(sums) / np.exp(sums).sum(), 1e-12)
    hard = with_weights(nn.Layer(1, 4, "tanh", competition="winner_take_all"), weights)
    assert_allclose(both_ways(hard, [1]), [0, math.tanh(3), 0, 0], 1e-12)
    ac.sum(hard([1])).backward()
    assert np.flatnonzero(ac.get_grad(hard.parameters())).tolist() == [2, 3]
    assert math.isnan(ac.sum(hard([math.nan])).data)


def test_each_layer_has_its_own_activation():
    model = nn.MLP(1, [1, 1, 1], ["tanh", lambda s: s**3], output=ac.exp)
    assert with_weights(model, [1, 0] * 3)(0.5).data == pytest.approx(math.exp(math.tanh(0.5) ** 3))


def test_what_each_module_returns():
    assert isinstance(nn.MLP(2, [3, 1, 1])([1.0, 2.0]), Value)
    assert [type(y) for y in nn.Layer(2, 1)([1.0, 2.0])] == [Value]
    assert [type(y) for y in nn.MLP(2, [2])([1.0, 2.0])] == [Value, Value]


@pytest.mark.parametrize(
    "x",
    [
        [1, 0],
        (True, False),
        range(1, -1, -1),
        np.array([1, 0], np.float32),
        [np.int8(1), np.array(0.0)],
        np.array([[1], [0]]),
        pd.Series({"a": 1, "b": 0}),
        [Value(1), 0],
    ],
)
def test_a_sample_comes_in_any_form(x):
    weights = [2.0, 3.0, 0.5]
    assert with_weights(nn.Neuron(2), weights)(x).data == 2.5
    assert with_weights(nn.MLP(2, [1]), weights)(x).data == 2.5


@pytest.mark.parametrize(
    ("activation", "deviation"), [("relu", math.sqrt(2 / 200)), ("tanh", math.sqrt(1 / 200))]
)
def test_initial_weights_suit_the_activation(activation, deviation):
    weights = [ac.get_data(n.w) for n in nn.Layer(200, 50, activation, seed=0).neurons]
    assert np.std(weights) == pytest.approx(deviation, rel=0.02)
    assert len(np.unique(weights)) == 10_000


def test_a_seed_fixes_the_weights():
    def weights(seed):
        return ac.get_data(nn.MLP(2, [2, 2], seed=seed).parameters()).tolist()

    assert weights(1) == weights(1) == weights(np.random.default_rng(1)) != weights(2)
    assert weights(None) != weights(None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Neuron(2)([1.0, 2.0, 3.0]), "takes 2 inputs, but got 3"),
        (lambda: nn.MLP(2, [1])(np.ones((5, 2))), r"\(5, 2\).*use predict"),
        (lambda: nn.MLP(2, [1])([1.0, "2"]), "got str: '2'"),
        (lambda: nn.Neuron(0), "n_in must be at least 1"),
        (lambda: nn.Layer(2, 2.5), "n_out must be a whole number"),
        (lambda: nn.MLP(2, 3), "sizes must list"),
        (lambda: nn.MLP(2, []), "sizes must list"),
        (lambda: nn.MLP(2, [1], "rleu"), "one of linear, sigmoid.*'rleu'"),
        (lambda: nn.MLP(2, [3, 1], ["tanh", "tanh"]), "2 activations for 1 hidden"),
        (lambda: nn.MLP(2, [1], output="softmax"), "always 1"),
        (lambda: nn.Neuron(2, limits=(1, 0)), "limits must be a pair"),
        (lambda: nn.Sequential([nn.Layer(1, 1)]), "each module or function as an argument"),
        (lambda: nn.Recurrent(2, 3)([1.0, 2.0]), "takes 2 inputs, but got 1"),
        (lambda: nn.Recurrent(2, 3)([]), "at least one step"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones(64)), r"got \(64,\). Reshape"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((2, 2))), "no smaller"),
        (lambda: nn.Conv2d(3, 2, 3)(np.ones((8, 8, 3))), r"\(3, height, width\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_recurrent_layer_and_its_gradient_through_time():
    rng = np.random.default_rng(0)
    W, x = rng.normal(size=(3, 6)), rng.normal(size=(5, 2))

    def states(W):
        h = np.zeros(3)
        return np.array([h := np.tanh(W @ [*item, *h, 1]) for item in x])

    layer = with_weights(nn.Recurrent(2, 3, every_step=True), W)
    assert_allclose(both_ways(layer, x), states(W), 1e-12)
    layer.every_step = False
    layer(pd.DataFrame(x[2:]), state=layer(x[:2]))[0].backward()
    nudges = 1e-20j * np.eye(18).reshape(18, 3, 6)  # Complex steps give exact slopes.
    slopes = [states(W + nudge)[-1, 0].imag / 1e-20 for nudge in nudges]
    assert_allclose(ac.get_grad(layer.parameters()), slopes, 1e-10)


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1)])
def test_convolution_equals_scipy(stride, padding):
    rng = np.random.default_rng(0)
    W, image = rng.normal(size=(3, 19)), rng.normal(size=(2, 5, 6))
    layer = with_weights(nn.Conv2d(2, 3, 3, "linear", stride=stride, padding=padding), W)
    padded = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    maps = np.array([correlate(padded, w[:-1].reshape(2, 3, 3), "valid")[0] + w[-1] for w in W])
    assert_allclose(both_ways(layer, image), maps[:, ::stride, ::stride], 1e-11)


@pytest.mark.parametrize("stride", [None, 1])
def test_pooling_equals_numpy_and_takes_one_path(stride):
    images, pool = np.random.default_rng(0).normal(size=(30, 2, 5, 4)), nn.MaxPool2d(2, stride)
    patches = np.lib.stride_tricks.sliding_window_view(images, (2, 2), axis=(2, 3))
    expected = patches.max(axis=(4, 5))[:, :, :: stride or 2, :: stride or 2]
    assert_allclose(both_ways(pool, images[0, 0]), expected[0, 0])
    runs, forward = [], pool.forward
    pool.forward = lambda x: runs.append(1) or forward(x)
    program = ac.compile(lambda x: pool(x.reshape(2, 5, 4)).ravel(), images[0].ravel())
    assert_allclose(program(images.reshape(30, -1)), expected.reshape(30, -1))
    assert "guarded" not in str(program) and len(runs) < 10


def test_pooling_gives_a_tie_to_the_first_and_keeps_nan():
    def pooled(x):
        return nn.MaxPool2d(2)(np.reshape(x, (2, 2))).item()

    assert ac.grad(pooled)([0.0, 3.0, 3.0, 1.0]).tolist() == [0, 1, 0, 0]
    assert all(math.isnan(pooled(np.roll([math.nan, 1, 2, 3], i))) for i in range(4))


def test_an_embedding_looks_up_rows():
    layer = nn.Embedding(5, 3, seed=0)
    table = layer.state_dict()["weight"]
    for tokens in 4, [2, 0, 2], [[1], [3]]:
        assert_allclose(both_ways(layer, tokens), table[tokens])
    assert [id(w) for w in layer(2)] == [id(w) for w in layer.weight[2]]
    for bad in -1, 5, 0.5:
        with pytest.raises(IndexError, match=f"from 0 to 4, got {bad}"):
            layer.predict([0] * 200 + [bad])
