"""Roots and float-only ops under `compile`."""

import math
import re

import numpy as np
import pytest
from scipy import optimize, special, stats

import autograd_core as ac

lgamma = ac.primitive("lgamma", math.lgamma, lambda x, y: float(special.digamma(float(x))))


@pytest.mark.parametrize("start", [{"x0": 1.0}, {"bracket": (0, 200)}])
def test_a_root_is_one_path_however_many_steps_it_takes(start):
    program = ac.compile(lambda a: ac.root(lambda z: z**3 - a, **start), 8.0)
    a = np.geomspace(1e-3, 1e6, 30)
    np.testing.assert_allclose(program.value_and_grad(a), [np.cbrt(a), np.cbrt(a) / (3 * a)])
    assert program.hessian(8.0) == pytest.approx(-2 / 9 / 32)
    assert "1 path, native" in repr(program)
    assert not program._paths._stalled
    with pytest.raises((RuntimeError, ValueError), match=r"converge|change sign"):
        program(math.nan)


def test_a_minimum_is_a_root_of_the_gradient():
    def lowest(a):
        return ac.root(ac.grad(lambda w: (w - a) ** 4 + w * w), 1.0)

    for way in ac.value_and_grad(lowest), ac.compile(lowest, 1.0).value_and_grad:
        w, slope = way(1.212)
        assert 4 * (w - 1.212) ** 3 + 2 * w == pytest.approx(0, abs=1e-14)
        assert slope == pytest.approx(1 / (1 + 1 / (6 * (w - 1.212) ** 2)))


@pytest.mark.once
def test_an_implicit_step_within_a_loop():
    def euler(x, forces):
        u, v = x[0], 0.0
        for i in range(len(forces)):

            def residual(p):
                drag = x[1] * p[1] if p[1] > 0 else 2 * x[1] * p[1]
                return [p[0] - u - 0.1 * p[1], p[1] - v - 0.1 * (forces[i] - p[0] ** 3 - drag)]  # noqa: B023

            u, v = ac.root(residual, [u, v])
        return u

    forces = np.sin(np.arange(60.0))
    program = ac.compile(euler, [1.0, 0.3], forces)
    assert len(re.findall(": a loop", str(program))) == 2
    for x in [1.0, 0.3], [-2.0, 1.0]:
        np.testing.assert_allclose(program.grad(x, forces), ac.grad(euler)(x, forces), rtol=1e-9)
    assert not program._paths._stalled


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: optimize.brentq(lambda z: z**3 - a, 0, 10),
        lambda a: optimize.bisect(lambda z: z**3 - a, 0, 10),
        lambda a: optimize.fsolve(lambda z: z**3 - a, 1.0)[0],
    ],
)
@pytest.mark.parametrize("way", [lambda f: ac.grad(f)(8.0), lambda f: ac.compile(f, 8.0)])
def test_scipys_solvers_lead_to_root(solve, way):
    with pytest.raises(TypeError, match=r"ac\.root"):
        way(solve)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (special.logsumexp, r"logsumexp, of scipy.special, .* ac\.logsumexp"),
        (lambda x: stats.norm.logpdf([1.0, 2.0], *x).sum(), "logpdf, of scipy.stats, .* formula"),
        (lambda x: stats.poisson.logpmf(3, x[0]), "logpmf, of scipy.stats, .* formula"),
    ],
)
def test_scipys_other_functions_are_named_with_the_way_round(f, message):
    with pytest.raises(TypeError, match=message):
        ac.grad(f)([1.0, 2.0])


@pytest.mark.parametrize("solver", [optimize.brentq, optimize.bisect])
def test_scipys_solvers_lead_to_root_outside_a_transform(solver):
    with pytest.raises(TypeError, match=rf"{solver.__name__}, of scipy.optimize.*ac\.root"):
        solver(lambda z: z**3 - ac.Value(8.0), 0, 10)


def test_scipys_errors_about_plain_numbers_are_left_alone():
    with pytest.raises(ValueError, match="different signs"):
        ac.grad(lambda a: a * optimize.brentq(math.exp, 0, 1))(1.0)


def test_rules_on_floats_are_called_back():
    t = np.linspace(0.5, 3, 50)
    program = ac.compile(lambda x: np.sum(lgamma(x * t)), 1.0)
    x = np.linspace(1, 2, 9)[:, None]
    expected = special.gammaln(x * t).sum(1), (t * special.digamma(x * t)).sum(1)
    np.testing.assert_allclose(program.value_and_grad(x[:, 0]), expected)
    assert program.grad(2.0) == pytest.approx(expected[1][-1])
    assert not program._paths._stalled
    with pytest.raises(TypeError, match=r"'lgamma' cannot .* only on floats"):
        program.hessian(1.0)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("in_slope", [False, True])
def test_a_rule_that_raises_is_heard_unless_on_a_side_not_taken(error, in_slope):
    def rule(x, *_):
        if x > 5:
            raise error
        return 1.0

    op = ac.primitive("picky", math.fabs if in_slope else rule, rule if in_slope else min)
    program = ac.compile(lambda x: 1.0 * (op(x) > 0) if x < 10 else x, 1.0)
    assert program(2.0) == 1
    with pytest.raises(error):
        program(7.0)
    if error is KeyError:
        assert program(12.0) == 12
