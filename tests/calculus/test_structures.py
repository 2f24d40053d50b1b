"""Arguments as matrices, dicts and tuples, and `has_aux`."""

import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import autograd_core as ac
from autograd_core import Value
from autograd_core.calculus import transforms
from autograd_core.calculus.structure import flatten

MATRIX = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
PARAMETERS = {"w": MATRIX, "layers": [(2, [1, 3])], "b": 0.5}


class Line(NamedTuple):
    slope: float
    offset: float


def loss(p):
    scale, bias = p["layers"][0]
    return p["b"] ** 2 * (p["w"] ** 2).sum() + scale * bias[1]


def test_a_gradient_has_the_structure_of_x():
    found = ac.grad(loss)(PARAMETERS)
    assert_equal(found, {"w": MATRIX / 2, "layers": [(3, [0, 2])], "b": 91})
    assert list(found) == list(PARAMETERS)
    kinds = [found["layers"], found["layers"][0], found["layers"][0][1], found["b"]]
    assert list(map(type, kinds)) == [list, tuple, np.ndarray, float]


@pytest.mark.parametrize(
    "x", [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(np.int8), pd.DataFrame(MATRIX)]
)
def test_a_matrix_in_any_form(x):
    assert ac.grad(lambda m: m[0, 1] * m[1, 2])(x).tolist() == [[0, 6, 0], [0, 0, 2]]


def test_a_named_tuple_keeps_its_names():
    found = ac.grad(lambda line: 3 * line.slope + line.offset**2)(Line(1, 2))
    assert (found.slope, found.offset) == (3, 4)


def test_empty_parts():
    found = ac.grad(lambda p: p["a"])({"a": 1, "none": {}, "rows": np.empty((0, 3))})
    assert (found["a"], found["none"], found["rows"].shape) == (1, {}, (0, 3))


def test_a_jacobians_axes_are_the_results_and_then_those_of_x():
    found = ac.jacobian(lambda m: m.T)(MATRIX)
    assert_equal(found, np.einsum("il,jk->ijkl", np.eye(3), np.eye(2)))
    found = ac.jacobian(lambda p: p["k"] * p["v"])({"k": 2, "v": [3, 4, 5]})
    assert_equal(found, {"k": [3, 4, 5], "v": 2 * np.eye(3)})


def test_a_hessian_comes_in_blocks():
    found = ac.hessian(loss)(PARAMETERS)
    assert found["b"]["b"] == 182
    assert_equal(found["w"]["b"], 2 * MATRIX)
    assert_equal(found["w"]["w"], np.eye(6).reshape(2, 3, 2, 3) / 2)
    assert_equal(ac.jacobian(ac.grad(loss))(PARAMETERS), found)


def test_an_error_names_the_place():
    with pytest.raises(TypeError, match=r"x\['a'\]\[1\] must be a number.* 'two'"):
        ac.grad(loss)({"a": [[1], "two"]})


def test_another_x_is_matched_by_key():
    structure, items = flatten(PARAMETERS)
    assert structure.floats(dict(reversed(PARAMETERS.items()))).tolist() == items
    assert {structure, flatten(structure.build(np.zeros(10)))[0]} == {structure}
    assert structure != flatten(PARAMETERS | {"w": MATRIX.T})[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": MATRIX.T}, r"x\['w'\] must be an array of shape \(2, 3\), but .* \(3, 2\)"),
        ({"w": [[1, 2, 3], [4]]}, r"x\['w'\] must be an array .* but it is a list of 2"),
        ({"b": {"c": 1}}, r"x\['b'\] must be a number, but it is a dict"),
        ({"layers": []}, r"x\['layers'\] must be a list of 1"),
        ({"c": 1}, r"keys \['w', 'layers', 'b'\], but .* 'c'\]"),
        ({"b": "1"}, r"x\['b'\] needs .*numbers"),
        ({"w": np.ma.masked_equal(MATRIX, 2)}, r"x\['w'\] needs .*numbers"),
        ({"b": Value(1)}, "would lose its gradient"),
    ],
)
def test_another_x_that_differs_is_refused(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        flatten(PARAMETERS)[0].floats(PARAMETERS | change)


def with_extras(x, k):
    return k * x[0] * x[1], {"squares": x**2, "pair": (x[0], 7), "note": "fine", "none": None}


def test_extras_come_back_as_floats():
    (value, extras), gradient = ac.value_and_grad(with_extras, has_aux=True)([2, 3], 10)
    assert (value, gradient.tolist()) == (60, [30, 20])
    assert_equal(extras, {"squares": [4, 9], "pair": (2, 7), "note": "fine", "none": None})
    assert (extras["squares"].dtype, type(extras["pair"][0])) == (np.float64, float)
    restored = pickle.loads(pickle.dumps(ac.grad(with_extras, has_aux=True)))
    assert_equal(restored([2, 3], 10), (gradient, extras))


def test_extras_carry_an_enclosing_derivative():
    def through_x(x):
        return ac.grad(lambda y: (y, y**3), has_aux=True)(x)[1]

    def through_the_extras_alone(x):
        return ac.grad(lambda y: (y, [x * x * y]), has_aux=True)(5.0)[1][0]

    assert ac.grad(through_x)(2.0) == 12
    assert ac.grad(through_the_extras_alone)(2.0) == 20


def test_has_aux_needs_a_pair():
    with pytest.raises(TypeError, match=r"pair \(loss, extras\)"):
        ac.grad(lambda x: x, has_aux=True)([1, 2])


def test_numpys_functions_reach_our_ops_on_what_is_handed_out():
    def f(p):
        return np.max(p["x"]), (p["x"] > 0, np.argsort(p["x"]))

    (value, _), _ = ac.value_and_grad(f, has_aux=True)({"x": [1, np.nan, 2]})
    assert np.isnan(value)
    mask, order = ac.grad(f, has_aux=True)({"x": [2, -1]})[1]
    assert (mask.dtype, mask.tolist(), order.tolist()) == (bool, [True, False], [1, 0])
    assert type(ac.hessian(ac.logsumexp)(ac.array([Value(1), 2]))) is ac.Array
    assert ac.jacobian(lambda x: x > 0)([1, 2]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("start", [2.0, 0.0])
def test_the_jacobian_of_a_long_trajectory_takes_no_pass_for_each_step(start, monkeypatch):
    def trajectory(x):
        states = [x[0].sqrt()]
        for _ in range(499):
            states.append(states[-1] * x[1])
        return states

    passes, backward = [], transforms.deltas
    monkeypatch.setattr(transforms, "deltas", lambda *args: passes.append(1) or backward(*args))
    found, n, root = ac.jacobian(trajectory)([start, 0.99]), np.arange(500), np.sqrt(start)
    with np.errstate(divide="ignore"):
        expected = np.column_stack([0.99**n / (2 * root), n * 0.99 ** (n - 1) * root])
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert len(passes) == (0 if start else 500)  # An infinite slope is left to the backward pass.
