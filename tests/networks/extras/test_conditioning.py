"""The Hessian of a loss against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import autograd_core as ac
import nn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 3)) @ [[1, 20, 0], [0, 10, 0], [0, 0, 0.1]] + 5
Y = RNG.normal(size=50)


def linear(X):
    return nn.conditioning(nn.Neuron(X.shape[1], "linear"), X, Y, loss=nn.half_sse)


def test_least_squares_has_the_second_moments_as_its_hessian():
    design = np.column_stack([X, np.ones(50)])
    result = linear(X)
    assert_allclose(result.hessian, design.T @ design / 50, rtol=1e-12)
    assert result.condition_number == pytest.approx(np.linalg.cond(design) ** 2)
    assert result.kind == "positive definite"


def test_centring_scaling_and_whitening_each_help():
    forms = X, X - X.mean(0), StandardScaler().fit_transform(X), PCA(whiten=True).fit_transform(X)
    numbers = [linear(form).condition_number for form in forms]
    assert numbers == sorted(numbers, reverse=True)
    assert numbers[-1] == pytest.approx(50 / 49)


def test_a_redundant_input_makes_it_singular():
    result = linear(np.column_stack([X, X[:, 0] - X[:, 2]]))
    assert (result.kind, result.condition_number) == ("singular", math.inf)
    assert "flat" in repr(result)
    sizes = np.linalg.svdvals(np.column_stack([X, X[:, 0] - X[:, 2], np.ones(50)]))
    assert result.effective_condition_number == pytest.approx((sizes[0] / sizes[-2]) ** 2)


def test_a_saddle_is_indefinite_and_gradients_are_left_alone():
    class Product(nn.Module):
        def __init__(self):
            self.a, self.b = ac.Value(1.0), ac.Value(0.0)

        def forward(self, x):
            return self.a * self.b * x

    model = Product()
    model.a.grad = 7.0
    result = nn.conditioning(model, [1.0], [2.0], loss=nn.half_sse)
    assert_allclose(result.hessian, [[0, -2], [-2, 1]])
    assert result.kind == "indefinite"
    assert result.condition_number == pytest.approx((17**0.5 + 1) / (17**0.5 - 1))
    assert (model.a.grad, model.b.grad) == (7.0, 0.0)


def test_a_classifier_against_differences_of_its_gradient():
    model, inputs, labels = nn.MLP(3, [4, 2], "tanh", seed=0), X[:6] / 20, Y[:6] > 0
    weights = model.parameters()
    start = ac.get_data(weights)
    hessian = nn.conditioning(model, inputs, labels, loss=nn.cross_entropy).hessian

    def gradient(point):
        ac.set_data(weights, point)
        model.zero_grad()
        ac.mean(map(nn.cross_entropy, map(model, inputs), labels, strict=True)).backward()
        return ac.get_grad(weights)

    differences = [gradient(start + h) - gradient(start - h) for h in 1e-5 * np.eye(len(start))]
    assert_allclose(hessian, np.array(differences) / 2e-5, atol=1e-8)


def test_too_many_weights_are_refused():
    with pytest.raises(ValueError, match="4000 weights, got 4001"):
        linear(np.ones((50, 4000)))
