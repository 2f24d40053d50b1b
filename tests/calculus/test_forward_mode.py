"""`jvp`, `hvp` and the rule for one node."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import optimize

import autograd_core as ac
from autograd_core import Value, ops
from autograd_core.calculus.forward import tangent
from autograd_core.op import TABLE

X, V = np.array([1.3, 0.7, 0.8, 1.9]), np.array([0.5, -2.0, 0.0, 1.0])


def rosenbrock(x, scale=1):
    return scale * ac.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_closed_forms():
    assert_allclose(ac.jvp(rosenbrock)(X, V, 2), 2 * optimize.rosen_der(X) @ V, rtol=1e-14)
    assert_allclose(ac.hvp(rosenbrock)(X, V), optimize.rosen_hess_prod(X, V), rtol=1e-14)


def test_hvp_fits_minimize():
    f, hessp = ac.value_and_grad(rosenbrock), ac.hvp(rosenbrock)
    result = optimize.minimize(f, X, args=(3,), jac=True, hessp=hessp, method="trust-ncg")
    assert_allclose(result.x, 1, rtol=1e-4)


@pytest.mark.parametrize("op", TABLE.values(), ids=TABLE)
def test_each_op_agrees_with_reverse_mode(op):
    x = np.array([0.4, 0.3, 0.9, 0.6][: op.arity] if op.arity > 0 else [1.0, 0.3, 0.9, 0.6])
    v = np.arange(2.0, 2 + len(x))

    def f(x):
        return op(*x)

    expected = ac.grad(f)(x) @ v
    assert_allclose(ac.jvp(f)(x, v), expected, rtol=1e-14)
    assert_allclose(ac.jvp(f)(list(map(Value, x)), v).data, expected, rtol=1e-14)
    (found,) = tangent(op, x.tolist(), op(*x.tolist()), [v.tolist()], bool)
    assert_allclose(found or 0, expected, rtol=1e-14)


def test_structures():
    def f(p):
        return {"sum": p["a"] + p["b"].sum(), "scaled": p["a"] * p["b"], "fixed": 1}

    x, v = {"a": 2, "b": [3, 4]}, {"b": [1, 0], "a": 10}
    assert_equal(ac.jvp(f)(x, v), {"sum": 11, "scaled": [32, 40], "fixed": 0})
    assert_equal(ac.hvp(lambda p: p["a"] ** 2 * p["b"][0])(x, v), {"a": 64, "b": [40, 0]})
    with pytest.raises(ValueError, match=r"v\['b'\] must be an array of shape \(2,\)"):
        ac.jvp(f)(x, {"a": 1, "b": [1]})


def test_what_does_not_move_sends_nothing_through_an_infinite_slope():
    assert ac.jvp(lambda x: x[0] + ac.sqrt(x[1]))([1, 0], [1, 0]) == 1
    assert ac.jvp(lambda x: x[0] + ac.sqrt(x[1]))([1, 0], [0, 1]) == math.inf

    def slope(x):
        return ac.jvp(lambda x: x + ac.sqrt(ac.relu(x)))(x, 1.0)

    assert [slope(-1.0), slope(4.0)] == [1, 1.25]
    assert ac.compile(slope, 4.0)([-1.0, 4.0]).tolist() == [1, 1.25]


def test_nesting():
    assert ac.grad(lambda x: ac.jvp(lambda y: y**3)(x, 2.0))(1.0) == 12
    assert ac.jvp(ac.grad(lambda y: y**3))(1.0, 2.0) == 12
    assert ac.jvp(lambda x: x * ac.jvp(lambda y: x + y)(x, 1.0))(3.0, 1.0) == 1
    in_v = ac.grad(lambda v: ac.jvp(rosenbrock)(X, v))(V)
    assert_allclose(in_v, optimize.rosen_der(X), rtol=1e-14)
    with ac.no_grad():
        found = ac.hvp(lambda y: y**3)(Value(1.0), Value(2.0))
    assert (type(found), found) == (float, 12)


def test_a_rule_of_floats_serves_at_first_order():
    f = ac.primitive("f", math.sinh, lambda x, y: math.cosh(x))
    assert ac.jvp(f)(1.0, 2.0) == 2 * math.cosh(1)
    with pytest.raises(TypeError, match="work only on floats"):
        ac.jvp(f)(Value(1.0), 2.0)


def test_directions_share_slopes_and_keep_their_structural_zeros():
    directions = [[1.0, None], [None, 2.0], [None, None]]
    assert tangent(ops.multiply, [3.0, math.inf], math.inf, directions, bool) == [math.inf, 6, None]
    a, b = Value(1.0), Value(2.0)
    lost, won = tangent(ops.maximum, [a, b], b, [[math.nan, None], [math.nan, 5.0]], lambda c: c)
    assert (lost.data, won.data) == (0, 5)
