"""Each learning law on a task that it is known to solve, and against its closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard

import autograd_core as ac
import nn

BIPOLAR = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def blank(*arguments):
    layer = nn.Layer(*arguments)
    ac.set_data(layer.parameters(), 0.0)
    return layer


def matrix(layer):
    return ac.get_data(layer.parameters()).reshape(len(layer.neurons), -1)


def test_hebb_learns_and_in_one_pass():
    layer = blank(2, 1, "sign")
    nn.hebb(layer, BIPOLAR, [1, -1, -1, -1])
    assert matrix(layer).tolist() == [[2, 2, -2]]
    assert layer.predict(BIPOLAR).ravel().tolist() == [1, -1, -1, -1]


def test_hebb_needs_both_ends_active():
    layer = blank(2, 2)
    nn.hebb(layer, [[1, 0]], [[0, 1]], rate=0.5)
    assert matrix(layer).tolist() == [[0, 0, 0], [0.5, 0, 0.5]]


def test_hebb_without_targets_finds_the_first_principal_component():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[5, 3], [3, 2]], 200)
    X -= X.mean(axis=0)
    layer = nn.Layer(2, 1, "linear", seed=0)
    nn.hebb(layer, X, rate=0.002, epochs=5)
    w = matrix(layer)[0, :2]
    assert abs(w @ np.linalg.svd(X).Vh[0]) / np.linalg.norm(w) > 0.999


def test_hopfield_raises_on_agreement_and_lowers_otherwise():
    layer = blank(2, 2)
    nn.hopfield(layer, [[1, 0]], [[0, 1]], rate=0.5)
    assert matrix(layer).tolist() == [[-0.5, 0.5, -0.5], [0.5, -0.5, 0.5]]


def test_hopfield_recalls_damaged_patterns():
    patterns = hadamard(16)[[3, 5, 10]]
    layer = blank(16, 16, "sign")
    nn.hopfield(layer, patterns)
    assert_array_equal(matrix(layer)[:, :16], patterns.T @ patterns - 3 * np.eye(16))
    damaged = patterns.copy()
    damaged[:, [2, 9]] *= -1
    assert_array_equal(layer.predict(damaged), patterns)


def test_delta_solves_a_linear_system_and_is_online_gradient_descent():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(20, 3)), rng.normal(size=(2, 4))
    y = X @ truth[:, :3].T + truth[:, 3]
    layer, twin = blank(3, 2, "linear"), blank(3, 2, "linear")
    nn.delta(layer, X, y, rate=0.1)
    options = {"optimizer": nn.SGD(twin.parameters(), 0.1), "batch_size": 1, "shuffle": False}
    nn.fit(twin, X, y, loss=nn.half_sse, epochs=1, **options)
    assert_allclose(matrix(layer), matrix(twin), rtol=1e-10)
    nn.delta(layer, X, y, rate=0.1, epochs=30)
    assert_allclose(matrix(layer), truth, atol=1e-8)


def test_delta_on_a_threshold_is_the_perceptron():
    layer = blank(2, 1, "threshold")
    nn.delta(layer, BIPOLAR > 0, [0, 1, 1, 1], epochs=20)
    assert layer.predict(BIPOLAR > 0).ravel().tolist() == [0, 1, 1, 1]


def test_kohonen_moves_the_winner_and_its_neighbours_on_the_grid():
    layer = blank(1, 6)
    layer.neurons[2].w[0].data = 6.0
    nn.kohonen(layer, [8.0], rate=0.5, grid=(2, 3))
    assert matrix(layer)[:, 0].tolist() == [0, 4, 7, 0, 0, 4]


def test_kohonen_orders_a_line_of_neurons_along_the_data():
    X = np.random.default_rng(0).uniform(size=300)
    layer = nn.Layer(1, 8, seed=0)
    for rate, radius in (0.3, 4), (0.2, 2), (0.1, 1), (0.02, 0):
        nn.kohonen(layer, X, rate=rate, radius=radius, epochs=3)
    places = nn.winners(layer, (np.arange(8) + 0.5) / 8).tolist()
    assert places in ([*range(8)], [*range(8)][::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer: nn.hebb(nn.MLP(2, [1]), BIPOLAR), "one nn.Layer"),
        (lambda layer: nn.hebb(layer, [[1, 2, 3]]), "takes 2 inputs, but a row of X has 3"),
        (lambda layer: nn.delta(layer, BIPOLAR, BIPOLAR), r"\(4, 1\), got \(4, 2\)"),
        (lambda layer: nn.delta(layer, BIPOLAR, [1, 1, 1, np.nan]), "NaN in row 3"),
        (lambda layer: nn.delta(layer, BIPOLAR, [1, 2, 3, 4], rate=1e200), "diverged"),
        (lambda layer: nn.hopfield(layer, BIPOLAR), "one neuron for each input"),
        (lambda layer: nn.kohonen(layer, BIPOLAR, grid=(2, 2)), "does not hold 1 neurons"),
    ],
)
def test_errors_leave_the_layer_as_it_was(call, message):
    layer = blank(2, 1, "linear")
    with pytest.raises((TypeError, ValueError, FloatingPointError), match=message):
        call(layer)
    assert not matrix(layer).any()
