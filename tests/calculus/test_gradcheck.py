"""`gradcheck` accepts right rules, and can fail."""

import numpy as np
import pytest

import autograd_core as ac
import nn
from autograd_core import Value, grad

POINT = np.array([1.3, 0.7, 0.8, 1.9])
wrong_cube = ac.primitive("wrong_cube", lambda x: x * x * x, lambda x, y: 2 * x * x)


def rosenbrock(x):
    return ac.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


AWKWARD = [
    (ac.sin, 1.0),
    (ac.sin, 1e4),
    (ac.log, 1e-9),
    (ac.log, 1e12),
    (ac.exp, -30.0),
    (ac.exp, 300.0),
    (ac.exp, 1e-12),
    (ac.sqrt, 1e-20),
    (ac.tanh, 5.0),
    (ac.arcsin, 0.9999),
    (lambda x: 1e-15 * x * x, 3.0),
    (lambda x: 1e5 + x * x, 3.0),
    (lambda x: ac.sin(1e4 * x), 0.0),
    (ac.relu, 1e-5),
]


@pytest.mark.parametrize(("f", "x"), AWKWARD)
def test_gradcheck_accepts_right_rules_and_rejects_one_a_thousandth_off(f, x):
    skewed = ac.primitive("skewed", lambda x: x, lambda x, y: 1.001)
    assert ac.gradcheck(f, x) is True
    with pytest.raises(AssertionError, match="finite differences give"):
        ac.gradcheck(lambda x: skewed(f(x)), x)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (rosenbrock, np.ones(3)),
        (ac.cos, 0.0),
        (lambda x: x**3, 0.0),
        (ac.tanh, 30.0),
        (lambda x: x[0], [1.0, 2.0]),
        (lambda x: (1e8 + x) - 1e8, 0.3),
        (lambda x: ac.sin(x) ** 2 + ac.cos(x) ** 2 - 1, 0.3),
        (ac.softmax, [1e-3, 20.0, -5.0]),
        (grad(rosenbrock), POINT),
    ],
)
def test_gradcheck_accepts_flat_and_noisy_functions(f, x):
    assert ac.gradcheck(f, x)


def test_gradcheck_names_the_worst_input_and_both_numbers():
    with pytest.raises(AssertionError, match=r"x\[1\] = 3 is 3, but finite differences give 6"):
        ac.gradcheck(lambda x: 1e3 * x[0] + x[1] * x[1].detach(), [2, 3])


def test_gradcheck_needs_an_input():
    with pytest.raises(ValueError, match="at least one input"):
        ac.gradcheck(ac.sum, [])


def test_gradcheck_rejects_nan():
    with pytest.raises(AssertionError, match="nan"):
        ac.gradcheck(ac.log, -1.0)


def test_a_captured_leaf_is_checked_and_restored():
    w = Value(2.0, "w")
    w.grad = 5
    assert ac.gradcheck(lambda _: w**3, [w])
    with pytest.raises(AssertionError, match=r"x\[0\] \(w\) = 2 is 8, but .* give 12"):
        ac.gradcheck(lambda _: wrong_cube(w), [w])
    assert (w.data, w.grad) == (2, 5)


def test_a_models_own_weights():
    model = nn.MLP(2, [3, 1], activation="tanh", seed=0)
    before = ac.get_data(model.parameters())
    assert ac.gradcheck(lambda _: model([0.3, -0.7]), model.parameters())
    with pytest.raises(AssertionError, match="finite differences give"):
        ac.gradcheck(lambda _: wrong_cube(model([0.3, -0.7])), model.parameters())
    assert ac.get_data(model.parameters()).tolist() == before.tolist()
    with pytest.raises(ValueError, match="uses none of x"):
        ac.gradcheck(lambda _: wrong_cube(model([0.3, -0.7])), before)


def test_an_inner_node_and_a_leaf_given_twice():
    w = Value(2.0)
    inner = w * w
    assert ac.gradcheck(lambda x: x[0] * x[1] ** 2, [w, w])
    with pytest.raises(AssertionError, match=r"x = 4 is 32, but .* give 48"):
        ac.gradcheck(lambda _: wrong_cube(inner), inner)


def test_a_leaf_is_restored_when_the_function_raises():
    w = Value(1.0)
    with pytest.raises(IndexError):
        ac.gradcheck(lambda _: ac.take([w, w], w), w)
    assert w.data == 1


def test_the_place_in_a_structure_is_named():
    with ac.no_grad(), pytest.raises(AssertionError, match=r"x\['w'\]\[1, 0\] = 3 is 18"):
        ac.gradcheck(lambda p: p["b"] + wrong_cube(p["w"][1, 0]), {"b": 1, "w": np.c_[[1, 3]]})
