"""Hessians in many variables, as sparse matrices plus dyads."""

from itertools import pairwise

import numpy as np
import pytest
from agreement import assert_close, natively

import autograd_core as ac
from autograd_core.compiler.llvm import stages
from autograd_core.compiler.passes import derive

pytestmark = pytest.mark.once

SIZE = 19  # No vector's width divides it.
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.uniform(-1, 1, (3, SIZE))
DATA = RANDOM.normal(size=(70, SIZE)) / 4  # More rows than a queue holds.
WEIGHTS = np.array([[ac.Value(x) for x in row] for row in DATA[:5]])


def regression(x):
    return ac.softplus(DATA @ x).mean() + x @ x


def with_a_scale(x):
    residuals = DATA[:, 1:] @ np.exp(x[1:]) - 1
    return ac.log(((residuals / x[0]) ** 2).sum())


def network(x):
    return (np.tanh(WEIGHTS @ x).sum() - ac.relu(DATA[:6] @ x) @ x[:6]) ** 2


def with_an_exit(x):
    total = 0.0
    for row in DATA:
        z = row[::2] @ x[::2]
        if z > 0:  # Elsewhere the gradient of the root is NaN.
            total += (x @ x) * ac.sin(ac.sqrt(z) + row @ x)
        if row[0] > 0.45:
            break
    return total


def with_two_loops(x):
    total = 0.0
    for row in DATA[:20]:
        for t in DATA[:20, 0]:
            total += ac.cos(t * (row @ x))
    return total


FUNCTIONS = [
    lambda x: sum((b - a**2) ** 2 for a, b in pairwise(x)),
    lambda x: ac.log(sum((b - a**2) ** 2 for a, b in pairwise(x))),
    lambda x: ac.logsumexp(x * x),
    lambda x: np.sin(np.cumsum(x)).sum(),
    lambda x: ac.logsumexp(DATA @ x),
    lambda x: 3 * x[0],
    regression,
    with_a_scale,
    network,
    with_an_exit,
    with_two_loops,
]


def by_dyads(program):
    return derive.hessian_task(program._paths.root.kernels.model, False).cells is not None


def eagerly(f, x):
    with ac.no_grad():
        return ac.hessian(f)(x)


@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_hessian_is_the_eager_one_and_exactly_symmetric(f):
    program, want = ac.compile(f, ROWS[0]), eagerly(f, ROWS[1])
    assert by_dyads(program)
    with natively():
        program.hessian(ROWS[0])  # It must leave nothing behind.
        got = program.hessian(ROWS[1])
    assert_close(got, want)
    assert np.array_equal(got, got.T)


def test_a_body_that_is_too_large_for_registers(monkeypatch):
    def f(x):
        return 2 * with_an_exit(x)

    monkeypatch.setattr(stages, "LARGEST_BODY", 0)
    assert_close(ac.compile(f, ROWS[0]).hessian(ROWS[1]), eagerly(f, ROWS[1]))


def test_rows_and_data_of_any_length_on_each_processor(target):
    program = ac.compile(lambda x, data: ac.exp(data @ x).sum(), ROWS[0], DATA)
    for data in DATA, DATA[:64], DATA[:1]:
        with natively():
            got = program.hessian(ROWS, data)
        assert_close(got, [data.T * np.exp(data @ x) @ data for x in ROWS])


def test_slopes_that_are_not_symmetric_stay_so():
    skew = ac.primitive("skew", lambda a, b: a * b, [lambda a, b, y: b, lambda a, b, y: 2 * a])
    got = ac.compile(lambda x: skew(x[0], x[1]), ROWS[0]).hessian(ROWS[0])
    assert (got[0, 1], got[1, 0]) == (1, 2)


def test_a_hessian_whose_dyads_would_take_too_much_code_goes_line_by_line():
    def f(x):
        for _ in range(6):
            x = np.tanh(DATA[:SIZE] @ x)
        return x @ x

    program = ac.compile(f, ROWS[0])
    assert not by_dyads(program)
    assert_close(program.hessian(ROWS[1]), eagerly(f, ROWS[1]))
