"""Compiled against eager, on programs that nobody designed."""

import math
import operator
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_core as ac
from autograd_core.compiler.llvm import walker
from autograd_core.compiler.passes import curvature, derive

pytestmark = pytest.mark.once

# These round alike in both engines, so whatever a chain of them amplifies, it amplifies in both.
EXACT = [
    (2, operator.add),
    (2, operator.sub),
    (2, operator.mul),
    (2, operator.truediv),
    (2, ac.maximum),
    (2, ac.minimum),
    (2, operator.lt),
    (1, operator.neg),
    (1, abs),
    (1, ac.sqrt),
    (1, ac.relu),
    (1, ac.step),
    (1, lambda a: a**2),
    (1, lambda a: a**0),
    (1, lambda a: a.detach()),
    (1, lambda a: a * 0),
    (1, lambda a: a + math.inf),
    (3, ac.clip),
    (3, lambda a, b, c: ac.where(a > 0, b, c)),
    (3, lambda a, b, c: b if a > 0 else c * 2),
    (2, lambda a, b: max(a, b)),
    (3, lambda *xs: ac.sum(xs)),
    (4, lambda *xs: ac.dot(xs[:2], xs[2:])),
]
SMOOTH = [
    (2, lambda a, b: (a + b) * 0.5),
    (2, lambda a, b: (a * b).sin()),
    (1, ac.tanh),
    (1, ac.sigmoid),
    (1, ac.gaussian),
    (1, lambda a: a.softplus() * 0.7),
    (3, lambda *xs: ac.logsumexp(xs) - 1),
    (3, lambda *xs: ac.softmax(xs)[0]),
    (2, lambda a, b: ac.where(a > 0.123, a.log(), b).tanh()),
]
NUMBERS = st.sampled_from([0.0, 1.0, -1.0, 4.0, 0.25, -2.0, 9.0, math.inf, -math.inf, math.nan])
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def programs(choices):
    picks = st.lists(st.integers(1, 12), min_size=4, max_size=4)
    return st.lists(st.tuples(st.sampled_from(choices), picks), min_size=2, max_size=12)


def as_function(program, repeats=1, captured=()):
    def f(x):
        nodes = [*captured, *x]
        for _ in range(repeats):
            for (arity, op), picks in program:
                nodes.append(op(*[nodes[-1 - pick % len(nodes)] for pick in picks[:arity]]))
        return nodes[-1] + nodes[-2]

    return f


def assert_agree(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)


@QUICK
@given(programs(EXACT), st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), min_size=3, max_size=11))
def test_branches_nan_and_infinity(program, rows):
    f = as_function(program)
    compiled = ac.compile(f, rows[0])
    values, gradients = zip(*map(ac.value_and_grad(f), rows), strict=True)
    np.testing.assert_array_equal(compiled(rows), values)
    assert_agree(compiled.grad(rows), gradients)
    assert_agree(compiled.grad(rows[-1]), gradients[-1])


@QUICK
@given(programs(EXACT), st.lists(NUMBERS, min_size=3, max_size=11), st.tuples(NUMBERS, NUMBERS))
def test_gradients_of_captured_values(program, xs, data):
    weights = list(map(ac.Value, data))
    f = as_function(program, captured=weights)
    loss = ac.compile(f, xs[:1]).backward(np.c_[xs])
    got = ac.get_grad(weights)
    ac.set_grad(weights, 0)
    losses = [f([ac.Value(x)]) for x in xs]
    for each in losses:
        each.backward()
    assert_agree(loss, ac.mean(losses).data)
    assert_agree(got, ac.get_grad(weights) / len(xs))


@settings(QUICK, max_examples=25)
@given(programs(SMOOTH + EXACT[4:6]), st.integers(1, 30), st.integers(0, 99))
def test_repeats_that_roll_into_loops(program, repeats, seed):
    rows = np.random.default_rng(seed).normal(size=(9, 3))
    f = as_function(program, repeats)
    with warnings.catch_warnings(action="error"):
        compiled = ac.compile(f, rows[0])
        assert_agree(compiled.grad(rows), [ac.grad(f)(row) for row in rows])
        assert_agree(compiled.hessian(rows[1]), ac.hessian(f)(rows[1]))


@settings(QUICK, max_examples=15)
@given(
    st.one_of(programs(EXACT), programs(SMOOTH + EXACT[:6])),
    st.lists(st.tuples(*[NUMBERS.filter(math.isfinite) | NUMBERS] * 3), min_size=4, max_size=4),
    st.integers(1, 3),
    st.sampled_from([0, 2]),
)
def test_hessians_by_dyads(program, rows, few, small):
    f = as_function(program, 2)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(derive, "_FEW_INPUTS", 0)
        patch.setattr(curvature, "_FEW", few)
        patch.setattr(curvature, "_SMALL_DYAD", small)
        got = ac.compile(f, rows[0]).hessian(rows)
    np.testing.assert_allclose(got, [ac.hessian(f)(row) for row in rows], rtol=1e-9, atol=1e-9)


@settings(QUICK, max_examples=20)
@given(programs(EXACT), st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), min_size=8, max_size=8))
def test_walks_with_cuts_nan_and_infinity(program, rows):
    f = as_function(program, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walker, "SHORTEST_TANGLE", 0)
        compiled = ac.compile(f, rows[0])
    for row in rows:
        assert_agree(
            np.append(*compiled.value_and_grad(row)), np.append(*ac.value_and_grad(f)(row))
        )
