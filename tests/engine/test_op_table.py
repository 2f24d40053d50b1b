"""Tests generated from the op table, so that a new op is tested without a new test."""

import itertools
import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest
import reference
from reference import OPS, SPECIAL, cases, close, same

import autograd_core as ac
from autograd_core import Value, ops
from autograd_core.op import TABLE

pytestmark = pytest.mark.filterwarnings("error")
every_op = pytest.mark.parametrize("op", OPS, ids=TABLE)

# These second derivatives are differences of larger terms, so their error is relative to those.
CANCELLING = {
    "sigmoid": lambda case: 1.0 if abs(case.point[0]) < 0.01 else 0.0,
    "logsumexp": lambda case: 1.0,
    "hypot": lambda case: 1 / case.value,
    # The mixed derivative changes sign on the diagonals.
    "arctan2": lambda case: abs(case.hessian[0][0] or 0) * (len(set(map(abs, case.point))) == 1),
}


def special_points(op):
    return itertools.product(SPECIAL if op.arity in (1, 2) else SPECIAL[::2], repeat=width(op))


def width(op):
    return op.arity if op.arity > 0 else 2


def with_and_without_constants(point):
    yield [Value(x) for x in point]
    if len(point) > 1:
        yield [Value(point[0]), *point[1:]]
        yield [*point[:-1], Value(point[-1])]


def by_the_table(op, point, wanted):
    """The value and live slopes that the op's record gives, with no short cut."""
    with np.errstate(all="ignore"):
        operands = [np.float64(x) for x in point]
        value = np.float64(op.evaluate(point))
        cuts = op.cuts(operands, value) or [False] * len(point)
        slopes = op.slopes(operands, value, wanted)
    return value, [None if cut else slope for slope, cut in zip(slopes, cuts, strict=True)]


@every_op
def test_values_and_slopes_against_mpmath(op):
    assert sum(case.value is not None for case in cases(op)) >= 10
    for case in cases(op):
        value, gradient = ac.value_and_grad(lambda x: op(*x))(case.point)
        for got, want in zip([value, *gradient], [case.value, *case.gradient], strict=True):
            assert close(got, want, case.tolerance), case


@every_op
def test_second_derivatives_against_mpmath(op):
    assert sum(case.hessian[-1][-1] is not None for case in cases(op)) >= 10
    for case in cases(op):
        if case.value is None or (op in (ops.power, ops.arctan2) and case.point == (1e-200,) * 2):
            continue  # In the latter, terms of the size of 1 / a**2 overflow on the way.
        hessian = ac.hessian(lambda x: op(*x))(case.point)
        floor = 4e-16 * CANCELLING[op.name](case) if op.name in CANCELLING else 0.0
        for got, want in zip(hessian.flat, itertools.chain(*case.hessian), strict=True):
            assert close(got, want, case.tolerance, floor), case


@every_op
def test_floats_arrays_and_values_agree(op):
    points = [*special_points(op)] + (reference.points(op) if op.arity > 0 else [])
    in_bulk = op(*np.array(points).T)
    for point, from_array in zip(points, in_bulk, strict=True):
        from_floats = op(*point)
        assert type(from_floats) is float
        assert same(op(*map(Value, point)).data, from_floats), point
        assert same(from_array, from_floats), point


@every_op
def test_the_gradient_as_a_graph_is_the_eager_one(op):
    for point in special_points(op):
        for operands in with_and_without_constants(point):
            xs = [x for x in operands if isinstance(x, Value)]
            y = +op(*operands)  # A pass cannot start from a `detach` itself.
            y.backward()
            for x, slope in zip(xs, ac.gradients(y, xs), strict=True):
                assert same(slope.data, x.grad), operands


SHORT_CUTS = {
    **{op: op for op in OPS if op.arity > 0},
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.power: operator.pow,
    ops.negative: operator.neg,
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
    ops.equal: operator.eq,
    ops.not_equal: operator.ne,
    ops.logical_and: operator.and_,
    ops.logical_or: operator.or_,
    ops.total: lambda *xs: ac.sum(xs),
    ops.dot: lambda *xs: ac.dot(xs[: len(xs) // 2], xs[len(xs) // 2 :]),
    ops.logsumexp: lambda *xs: ac.logsumexp(xs),
}


@pytest.mark.parametrize("op", SHORT_CUTS, ids=lambda op: op.name)
def test_ops_that_are_written_out_keep_to_the_table(op):
    edges_of_power = itertools.product([-1e29, -2.5, 1e-29, 3.0], [-8.0, -1.0, 0.5, 3.0, 8.0])
    points = [*special_points(op), *reference.points(op), *edges_of_power]
    for point in points:
        if op.arity > 0 and len(point) != op.arity:
            continue
        for operands in with_and_without_constants(point):
            node = SHORT_CUTS[op](*operands)
            wanted = [isinstance(x, Value) for x in operands]
            value, slopes = by_the_table(op, point, wanted)
            assert same(node.data, value), point
            if op.partials[0] is not None or wanted[0]:  # Python turns `2 < x` into `x > 2`.
                assert (node.rule, repr(node.operands)) == (op, repr(tuple(operands)))
            for got, want in zip(node.slopes, slopes, strict=True):
                assert got is want is None or same(got, want), (point, wanted)


def test_an_op_in_other_ops_needs_no_reference_of_its_own():
    cube = ac.primitive("cube", lambda x: x * x * ac.exp(x), lambda x, y: 2 * y / x)
    case = next(case for case in cases(cube) if case.point == (3.0,))
    assert close(15 * math.exp(3), case.gradient[0])
    assert not close(ac.grad(cube)(3.0), case.gradient[0])


@pytest.mark.parametrize("name", [n for n in ops.__all__ if getattr(ops, n).arity == 1])
def test_every_function_of_one_operand_is_a_method_too(name):
    y = getattr(Value(0.5), name)()
    assert (y.op, y.data) == (name, getattr(ac, name)(0.5))


def test_the_manual_lists_every_op():
    page = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (.+?) \|", page, flags=re.MULTILINE)
    assert set(TABLE) <= set(re.findall(r"`(.+?)`", " ".join(first_cells)))
