"""Every op of the table as native code, against mpmath and against eager mode."""

import itertools
import math

import numpy as np
import pytest
import reference

import autograd_core as ac
from autograd_core.compiler.llvm import vector_math

every_op = pytest.mark.parametrize("op", reference.OPS, ids=lambda op: op.name)


def recorded(op):
    arity = len(reference.points(op)[0])
    return ac.compile(lambda x: op(*x), np.ones(arity)), arity


@pytest.mark.once
@every_op
def test_values_and_slopes_meet_mpmath(op):
    program, _ = recorded(op)
    cases = reference.cases(op)
    in_lanes = zip(*program.value_and_grad([case.point for case in cases]), strict=True)
    for case, lane in zip(cases, in_lanes, strict=True):
        for value, gradient in lane, program.value_and_grad(case.point):
            for got, want in zip([value, *gradient], [case.value, *case.gradient], strict=True):
                assert reference.close(got, want, case.tolerance), case


@every_op
def test_agrees_with_eager_on_zeros_infinities_and_nan(op):
    program, arity = recorded(op)
    rows = np.array([*itertools.product(reference.SPECIAL, repeat=arity)])
    if op.name == "take":
        rows = rows[np.isin(rows[:, 0], [0, 1, 2])]
    rows = rows[:: len(rows) // 400 * 2 + 1]
    f = lambda x: op(*x)  # noqa: E731
    values, gradients = zip(*map(ac.value_and_grad(f), rows), strict=True)
    got = program.value_and_grad(rows)
    np.testing.assert_allclose(got[0], values, rtol=1e-13, atol=1e-322)
    np.testing.assert_allclose(got[1], gradients, rtol=1e-13, atol=1e-322)
    zeros = np.equal(values, 0)
    assert (np.signbit(got[0]) == np.signbit(values))[zeros].all()
    hessians = [ac.hessian(f)(row) for row in rows]
    np.testing.assert_allclose(program.hessian(rows), hessians, rtol=1e-12, atol=1e-322)


@pytest.mark.parametrize("op", vector_math.FUNCTIONS, ids=lambda op: op.name)
def test_vector_functions_match_the_c_library_everywhere(op, target):
    rng = np.random.default_rng(0)
    sizes = [10 ** rng.uniform(-320, 308, 4000), 10 ** rng.uniform(-3, 3, 8000)]
    sizes += [1 + rng.normal(size=1000) * 1e-4, np.arange(2000) * math.pi / 2, reference.SPECIAL]
    x = np.concatenate([*sizes, *[np.negative(size) for size in sizes]])
    want = [op(number) for number in x.tolist()]
    np.testing.assert_allclose(ac.compile(op, 1.0)(x), want, rtol=5e-15, atol=1e-322)


@pytest.mark.parametrize("op", [ac.exp, ac.log], ids=["exp", "log"])
def test_a_lane_does_not_depend_on_an_extreme_one_beside_it(op, target):
    x = 10 ** np.random.default_rng(0).uniform(-3, 2.8, 4000)
    program, beside = ac.compile(op, 1.0), np.c_[x, np.full(len(x), math.inf)]
    assert (program(beside.ravel())[::2] == program(x)).all()


@pytest.mark.parametrize("k", [-4, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 1.875, 2, 3, 3.5, 7])
def test_constant_powers(k):
    x = np.array([*reference.SPECIAL, 0.3, -0.3, 1e-70, 1e70])
    want = np.transpose([ac.value_and_grad(lambda x: x**k)(number) for number in x])
    got = ac.compile(lambda x: x**k, 1.0).value_and_grad(x)
    np.testing.assert_allclose(got, want, rtol=1e-14, atol=1e-322)


def test_a_users_op_compiles_to_any_order():
    cube = ac.primitive("cube", lambda x: x * x * x, lambda x, y: 3 * x * x)
    program = ac.compile(lambda x: cube(x.sin()), 1.0)
    s, c = math.sin(2), math.cos(2)
    assert program.value_and_grad(2.0) == pytest.approx((s**3, 3 * s * s * c))
    assert program.hessian([2.0]) == pytest.approx([6 * s * c * c - 3 * s**3])


@pytest.mark.parametrize("value", [math.lgamma, lambda x: x if x > 0 else 0.0])
def test_an_opaque_op_is_called_back(value):
    opaque = ac.primitive("opaque", value, lambda x, y: 1.0)
    twice = ac.primitive("twice", lambda x: 2 * opaque(x), lambda x, y: 2.0)
    assert ac.compile(opaque, 2.0).value_and_grad(3.0) == (value(3.0), 1)
    assert ac.compile(twice, 2.0).value_and_grad(3.0) == (2 * value(3.0), 2)
