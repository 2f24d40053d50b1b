"""`root`, against closed forms and mpmath."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core import Value

WAYS = pytest.mark.parametrize("way", [{"x0": 1.0}, {"bracket": (0, 10)}, {"bracket": (10, -1)}])


def lambert(a, **way):
    return ac.root(lambda w: w * ac.exp(w) - a, **way or {"x0": 1.0})


@WAYS
def test_a_cube_root(way):
    a = Value(8.0)
    z = ac.root(lambda z: z**3 - a, **way)
    z.backward()
    assert (z.data, a.grad) == (2, 1 / 12)
    plain = ac.root(lambda z: z**3 - 8, **way)
    assert (type(plain), plain) == (float, 2)


@WAYS
def test_any_order(way):
    def f(a):
        return lambert(a, **way)

    for order in range(1, 6):
        f = ac.grad(f)
        with mpmath.workdps(40):
            assert_allclose(f(2.0), float(mpmath.diff(mpmath.lambertw, 2, order)), rtol=1e-12)


@given(st.floats(-30, 30), st.floats(-100, 100))
def test_roots_and_residuals_of_any_size(log_root, log_units):
    z, units = 10.0**log_root, 10.0**log_units
    for way in ({"x0": 50 * z}, {"x0": z / 50}, {"bracket": (0, 1e31)}):
        assert_allclose(ac.root(lambda x: units * (x * x - z * z), **way), z, rtol=5e-16)


@pytest.mark.parametrize(
    ("f", "way", "expected"),
    [
        (ac.arctan, {"x0": 10}, 0),  # Whole steps would diverge.
        (lambda x: ac.log(x) + 3, {"x0": 5}, math.exp(-3)),  # The first step leaves the domain.
        (lambda x: x**3, {"x0": 1}, 0),
        (lambda x: x**3, {"bracket": (-1, 2)}, 0),
        (lambda x: x - 1e-12 - 0.1 * (1 - ac.exp(x)), {"x0": 1e-12}, 1e-12 / 1.1),
        (lambda x: ac.where(x > 0, ac.sqrt(x), x) + 1, {"x0": 4}, -1),
        (lambda x: x - 1 if x > 0 else -1, {"bracket": (-9, 2)}, 1),
        (lambda x: ac.tan(x) - x, {"bracket": (math.pi, 1.5 * math.pi)}, 4.493409457909064),
        (lambda x: x - 2, {"bracket": (2, 3)}, 2),
    ],
)
def test_awkward_roots(f, way, expected):
    assert_allclose(ac.root(f, **way), expected, rtol=1e-15, atol=2e-16)


@pytest.mark.parametrize(
    ("f", "way"),
    [
        (lambda x: x * x + 1, {"x0": 0.7}),
        (lambda x: x * x + 1e-40, {"x0": 0.7}),
        (ac.exp, {"x0": 0}),
        (lambda x: ac.sqrt(x - 1) + 1, {"x0": 1}),
        (lambda x: ac.sqrt(x - 1) + 1, {"x0": 3}),
        (ac.log, {"x0": -1}),
        (lambda x: 1.0, {"x0": 0}),
        (lambda x: [x[0] + x[1], x[0] + x[1] - 1], {"x0": [0, 0]}),
        (ac.tan, {"bracket": (1, 2)}),
        (lambda x: 1 / (x - 0.3), {"bracket": (0, 1)}),
        (lambda x: x + ac.step(x - 0.3) - 1, {"bracket": (0, 1)}),
        (lambda x: x * ac.sqrt(x * x - 1), {"bracket": (-2, 3)}),
    ],
)
def test_no_root_is_an_error(f, way):
    with pytest.raises(RuntimeError, match="did not converge"):
        ac.root(f, **way)


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ({}, "either a start"),
        ({"x0": 1, "bracket": (0, 2)}, "either a start"),
        ({"bracket": (2, 3)}, "must change sign"),
        ({"bracket": (0, 1, 2)}, "a pair"),
        ({"bracket": (0, math.inf)}, "finite"),
        ({"x0": [1, 2]}, "1 for 2"),
    ],
)
def test_bad_arguments(way, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ac.root(lambda x: np.sum(x) - 1, **way)


def test_a_system_that_needs_pivoting():
    def polar(p):
        def miss(q):
            return [q["r"] * ac.sin(q["angle"]) - p[1], q["r"] * ac.cos(q["angle"]) - p[0]]

        found = ac.root(miss, {"r": 1, "angle": 0})
        return found["r"] * found["angle"] ** 2

    def closed(p):
        return ac.hypot(p[0], p[1]) * ac.arctan2(p[1], p[0]) ** 2

    for transform in (lambda f: f, ac.grad, ac.hessian):
        assert_allclose(transform(polar)([2.0, 1.0]), transform(closed)([2.0, 1.0]), rtol=1e-13)


def test_implicit_steps_in_a_loop():
    def decayed(rate):
        y = 1.0
        for _ in range(20):
            y = ac.root(lambda new: new - y + 0.1 * rate * new, y)  # noqa: B023 (it is used at once)
        return y

    assert_allclose(ac.grad(decayed)(2.0), -2 * 1.2**-21, rtol=1e-13)
    assert_allclose(ac.hessian(decayed)(2.0), 4.2 * 1.2**-22, rtol=1e-13)
    assert_allclose(ac.jvp(decayed)(2.0, 1.0), -2 * 1.2**-21, rtol=1e-13)


def test_a_root_within_a_root():
    def inverse(w):
        return ac.root(lambda a: lambert(a) - w, 1.0)

    assert_allclose(ac.hessian(inverse)(0.8), 2.8 * math.exp(0.8), rtol=1e-12)


def test_the_start_gets_no_gradient():
    assert ac.grad(lambda a: ac.root(lambda z: z * z - a, a))(4.0) == 0.25
    assert ac.grad(lambda a: ac.root(lambda z: z * z - 4, a))(3.0) == 0


def test_a_rule_of_floats_serves_at_first_order():
    sinh = ac.primitive("sinh", math.sinh, lambda x, y: math.cosh(x))
    assert_allclose(ac.grad(lambda a: ac.root(lambda z: sinh(z) - a, 0))(0.75), 0.8, rtol=1e-15)


def test_a_pickled_root_keeps_its_higher_orders():
    a = Value(8.0)
    a, z = pickle.loads(pickle.dumps((a, ac.root(lambda z: z**3 - a, 1))))
    assert_allclose(ac.gradients(ac.gradients(z, [a])[0], [a])[0].data, -1 / 144, rtol=1e-15)


@WAYS
def test_compiled(way):
    program, a = ac.compile(lambda a: lambert(a, **way), 2.0), np.array([0.5, 2.0, 2.1, 30.0])
    w = np.array([float(mpmath.lambertw(x)) for x in a])
    assert_allclose(program.value_and_grad(a), [w, w / (a * (1 + w))], rtol=1e-14)
    assert_allclose(program.hessian(a), -(w**2) * (w + 2) / (a**2 * (1 + w) ** 3), rtol=1e-13)
    assert program.native
    with pytest.raises((RuntimeError, ValueError), match=r"did not converge|change sign"):
        program(-1.0)
