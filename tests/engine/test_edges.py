"""Exact values and slopes at kinks, poles, tails and outside domains."""

import math
import operator
from math import inf, nan

import numpy as np
import pytest

import autograd_core as ac
from autograd_core import Value


def cross_entropy(*z):
    return ac.logsumexp(z) - ac.take(z, 0)


ramp = ac.primitive("ramp", ac.relu, lambda x, y: 1.0, cuts=[lambda x, y: x <= 0])

# fmt: off
EDGES = [  # function, point, value, slopes
    (lambda a, b: a**b, (-2, 3), -8, (12, nan)),
    (lambda a: a**3, (-2,), -8, (12,)),
    (lambda a: a**0.5, (-2,), nan, (nan,)),
    (lambda a: a**1e-20, (-2,), nan, (nan,)),
    (lambda a: a**3, (1e200,), inf, (inf,)),
    (lambda x: 5 * x**0 + 3 * x**1 + 2 * x**2, (0,), 5, (3,)),
    (lambda x: x**0, (nan,), 1, (0,)),
    (lambda x: x**0, (1e-320,), 1, (0,)),
    (lambda y: 0.0**y, (2,), 0, (0,)),
    (lambda x: x**0.5, (0,), 0, (inf,)),
    (lambda x: x**1, (0,), 0, (1,)),
    (lambda x: x**1.875, (0,), 0, (0,)),
    (lambda x: x**-1, (0,), inf, (-inf,)),
    (lambda x: 1 / x, (0,), inf, (-inf,)),
    (lambda x: x / 0, (-1,), -inf, (inf,)),
    (lambda a, b: a / b, (1e200, 1e200), 1, (1e-200, -1e-200)),
    (ac.log, (0,), -inf, (inf,)),
    (ac.log, (-0.0,), -inf, (inf,)),
    (ac.log, (-1,), nan, (nan,)),
    (ac.log1p, (-2,), nan, (nan,)),
    (ac.sqrt, (0,), 0, (inf,)),
    (ac.sqrt, (-1,), nan, (nan,)),
    (ac.arcsin, (1,), math.pi / 2, (inf,)),
    (ac.arccos, (2,), nan, (nan,)),
    (ac.exp, (1000,), inf, (inf,)),
    (ac.sin, (inf,), nan, (nan,)),
    (ac.hypot, (0, 0), 0, (nan, nan)),
    (ac.softplus, (0,), 0.6931471805599453, (0.5,)),
    (ac.softplus, (1000,), 1000, (1,)),
    (ac.tanh, (1000,), 1, (0,)),
    (ac.tanh, (20,), 1, (1.6993417021166355e-17,)),
    (ac.sigmoid, (-1000,), 0, (0,)),
    (ac.sigmoid, (40,), 1, (4.248354255291589e-18,)),
    # Kinks
    (ac.relu, (0,), 0, (0,)),
    (ac.leaky_relu, (0,), 0, (0.01,)),
    (abs, (0,), 0, (0,)),
    (ac.step, (0,), 0, (0,)),
    (ac.maximum, (1, 1), 1, (0.5, 0.5)),
    (ac.minimum, (1, 1), 1, (0.5, 0.5)),
    (ac.clip, (0, 0, 1), 0, (0, 1, 0)),
    (ac.clip, (1, 0, 1), 1, (0, 0, 1)),
    (ac.clip, (0, 2, 1), 1, (0, 0, 1)),
    # NaN is passed on
    (ac.relu, (nan,), nan, (nan,)),
    (abs, (nan,), nan, (nan,)),
    (ac.maximum, (nan, 1), nan, (nan, nan)),
    (ac.maximum, (1, nan), nan, (nan, nan)),
    (ac.minimum, (nan, 1), nan, (nan, nan)),
    (ac.minimum, (1, nan), nan, (nan, nan)),
    (ac.clip, (nan, 0, 1), nan, (nan, nan, nan)),
    (lambda *z: ac.softmax(z)[0], (1, nan), nan, (nan, nan)),
    (lambda *z: ac.softmax(z)[0], (nan, 1), nan, (nan, nan)),
    (lambda *z: ac.logsumexp(z), (1, nan), nan, (nan, nan)),
    # What lost sends nothing, not even NaN
    (lambda x: ac.where(x > 0, x.sqrt(), 0), (-1,), 0, (0,)),
    (lambda x: ac.where(x <= 0, x.exp(), 1 + x), (1000,), 1001, (1,)),
    (lambda x, y: ac.maximum(ac.sqrt(x * x + y * y), 1e-10), (0, 0), 1e-10, (0, 0)),
    (lambda x: ac.minimum(-x.log(), 5), (0,), 5, (0,)),
    (lambda x: ac.clip(x.log(), -5, 5), (0,), -5, (0,)),
    (lambda x: ramp(x.log()), (0,), 0, (0,)),
    (lambda x: x.log().relu(), (0,), 0, (0,)),
    (lambda x: ac.take([x.sqrt(), x], 1), (-1,), -1, (1,)),
    (lambda x: (x.sqrt() < 1) * x, (0,), 0, (1,)),
    (lambda x: x.sqrt().step() + x, (0,), 0, (1,)),
    (lambda x: x.sqrt().detach() + x, (0,), 0, (1,)),
    (lambda x: (-x).relu().sqrt(), (1,), 0, (0,)),
    # Any other zero times infinity is NaN
    (lambda x: x.sqrt() ** 2, (0,), 0, (nan,)),
    (lambda x: 0 * x.sqrt(), (0,), 0, (nan,)),
    # Large logits
    (cross_entropy, (0, 1000), 1000, (-1, 1)),
    (lambda *z: ac.logsumexp(z), (1e17, 1e17), 1e17, (0.5, 0.5)),
    (lambda *z: ac.logsumexp(z), (0, -50), math.exp(-50), (1, math.exp(-50))),
    (lambda *z: ac.logsumexp(z), (1, -inf), 1, (1, 0)),
    (lambda *z: ac.softmax(z)[0], (1e17, 1e17), 0.5, (0.25, -0.25)),
    (lambda *z: ac.softmax(z)[0], (50, 0), 1, (math.exp(-50), -math.exp(-50))),
    (lambda *z: ac.softmax(z)[0], (inf, 2), 1, (0, 0)),
    (lambda *z: ac.softmax(z)[1], (2, -inf), 0, (0, 0)),
    (lambda a, b, c: ac.logsumexp([ac.logsumexp([a - inf, b - inf]), c]), (1, 2, 3), 3, (0, 0, 1)),
    (lambda a, b, c: ac.logaddexp(ac.logaddexp(a - inf, b - inf), c), (1, 2, 3), 3, (0, 0, 1)),
    # Rounding, and special functions
    (lambda x: x % 2, (5.5,), 1.5, (1,)),
    (lambda x: 7 % x, (2,), 1, (-3,)),
    (lambda a, b: a % b, (-1, 3), 2, (1, 1)),
    (lambda a, b: a % b, (1, 0), nan, (nan, nan)),
    (lambda a, b: a // b, (1, 0.1), 9, (0, 0)),
    (lambda x: sum(divmod(x, 2)) + sum(divmod(7, x)), (5.5,), 6, (0,)),
    (lambda x: round(x) + 10 * math.ceil(x) + 100 * math.trunc(-x), (2.5,), -168, (0,)),
    (lambda x: round(x, 2) + round(100 * x, -1), (3.14159,), 313.14, (0,)),
    (lambda x: round(x, 300), (1e300,), 1e300, (0,)),
    (ac.sign, (nan,), nan, (0,)),
    (ac.cbrt, (0,), 0, (inf,)),
    (ac.sinc, (0,), 1, (0,)),
    (ac.xlogy, (0, 0), 0, (-inf, 0)),
    (ac.logit, (0,), -inf, (inf,)),
    (ac.arctanh, (2,), nan, (nan,)),
    (ac.gammaln, (0.5,), 0.5723649429247001, (-1.9635100260214235,)),
    (ac.log_ndtr, (-40,), -804.6084420137538, (40.02496884720726,)),
    (lambda x: ac.polygamma(1, x), (1,), math.pi**2 / 6, (-2 * 1.2020569031595942,)),
    (ac.digamma, (0.5 - 1e15,), math.log(1e15), (math.pi**2,)),
]
# fmt: on


@pytest.mark.parametrize(("f", "point", "value", "slopes"), EDGES)
def test_edge(f, point, value, slopes):
    xs = [Value(x) for x in point]
    y = f(*xs)
    y.backward()
    np.testing.assert_allclose([y.data, *ac.get_grad(xs)], [value, *slopes], rtol=1e-14)
    np.testing.assert_allclose(ac.get_data(ac.gradients(y, xs)), slopes, rtol=1e-14)


def test_remainders_and_rounding_are_numpys_to_the_bit():
    numbers = [0.0, -0.0, 0.1, 1.0, -1.0, 2.5, -7.0, 2.675, 1e-320, -1e-20, 1e300, inf, -inf, nan]
    a, b = np.meshgrid(numbers, numbers)
    for f in operator.mod, operator.floordiv, lambda a, b: round(a, 2), lambda a, b: round(a, -1):
        with np.errstate(all="ignore"):
            want = [f(x, y) for x, y in zip(a.flat, b.flat, strict=True)]
        got = [f(Value(x), y).data for x, y in zip(a.flat, b.flat, strict=True)]
        assert list(map(repr, got)) == [repr(float(x)) for x in want]


@pytest.mark.parametrize("n", [-1, 1.5, Value(1.0), 171])
def test_polygamma_checks_its_order(n):
    with pytest.raises(ValueError, match="order must be an int"):
        ac.polygamma(n, 1.0)


def test_a_number_divided_by_itself_is_exactly_one():
    assert (Value(49) / Value(49)).data == (Value(49) / 49).data == 1


def test_mixed_partials_of_a_power_at_exponent_zero():
    hessian = ac.hessian(lambda x: x[0] ** x[1])([2, 0])
    assert hessian[0, 1] == hessian[1, 0] == 0.5


def test_a_node_with_no_live_consumer_has_delta_zero():
    x = Value(-1.0)
    inner = x * 2
    inner.backward()
    (inner.relu() * inf).backward()
    assert inner.grad == 0


def test_comparisons_are_values_without_gradient():
    x = Value(2.0)
    tests = [x < 2, x <= 2, x > 1, x >= 3, x == 2, x != 2, (x > 1) & (x > 3), (x > 1) | 0, ~(x > 1)]
    assert list(ac.get_data(tests)) == [0, 1, 1, 0, 1, 0, 0, 1, 0]
    assert [bool(test) for test in tests] == [bool(test.data) for test in tests]
    ac.sum(tests).backward()
    assert x.grad == 0


def test_comparisons_with_nan_are_as_for_floats():
    x = Value(nan)
    assert list(ac.get_data([x < 0, x <= 0, x > 0, x >= 0, x == x, x != x])) == [0, 0, 0, 0, 0, 1]


def test_argmax_gives_the_first_largest_or_the_first_nan():
    for numbers in ([1, 3, 3], [1, nan, 3, nan], [-inf, -inf]):
        assert ac.argmax(map(Value, numbers)).data == ac.argmax(numbers) == np.argmax(numbers)


@pytest.mark.parametrize("index", [-1, 2, 0.5, nan, inf])
def test_take_checks_its_index(index):
    for form in (index, Value(index)):
        with pytest.raises(IndexError, match="from 0 to 1"):
            ac.take([Value(1.0), 2.0], form)
