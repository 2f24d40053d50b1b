"""Examples from textbooks, with the answers printed there."""

import pytest
from pytest import approx

import autograd_core as ac
from autograd_core import Value


def squared_error(w):
    return sum((w * x - 2 * x) ** 2 for x in range(5))


def test_line_through_the_origin():
    w = Value(3.0)
    loss = squared_error(w)
    loss.backward()
    assert (loss.data, w.grad) == (30, 60)
    assert squared_error(Value(3.0001)).data == approx(30.006, abs=1e-6)


@pytest.mark.parametrize("start", [3, 5, 0.5])
def test_descent_finds_the_slope(start):
    w = Value(start)
    for _ in range(60):
        w.grad = 0
        squared_error(w).backward()
        w.data -= 0.01 * w.grad
    assert w.data == approx(2, rel=1e-12)


def test_matt_mazurs_network():
    w = [Value(weight) for weight in (0.15, 0.20, 0.25, 0.30, 0.40, 0.45, 0.50, 0.55)]

    def error():
        hidden = [ac.sigmoid(ac.dot(w[i : i + 2], [0.05, 0.10]) + 0.35) for i in (0, 2)]
        out = [ac.sigmoid(ac.dot(w[i : i + 2], hidden) + 0.60) for i in (4, 6)]
        return ((out[0] - 0.01) ** 2 + (out[1] - 0.99) ** 2) / 2

    before = error()
    before.backward()
    ac.set_data(w, ac.get_data(w) - 0.5 * ac.get_grad(w))
    found = before.data, w[4].grad, w[4].data, w[0].data, error().data
    printed = 0.298371109, 0.082167041, 0.358916480, 0.149780716, 0.291027774
    assert found == approx(printed, abs=5e-10)


def test_micrograds_readme():
    a, b = Value(-4.0), Value(2.0)
    c = a + b
    d = a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    g.backward()
    assert (g.data, a.grad, b.grad) == approx((24.7041, 138.8338, 645.5773), abs=5e-5)
