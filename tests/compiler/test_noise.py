"""`ac.random`: the same numbers natively as eagerly, and what they are distributed like."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import stats

import autograd_core as ac
from autograd_core.random import bernoulli, get_state, normal, seed, set_state, uniform

ROWS = np.random.default_rng(0).normal(size=(45, 2))
W = [ac.Value(0.7), ac.Value(-0.4)]


def fixed(x):
    return normal(W[0] * x[0], W[1] ** 2) * x[1] + uniform(-1, x[0]) * bernoulli(0.5)


def walk(x):
    s = x[0] * W[0]
    for _ in range(40):
        s = s + 0.1 * ac.sin(s) * normal(x[1])
    return s


def one_side(x):
    return x[0] * W[0] * uniform() if x[1] > -1 else x[1] * W[1]


def rejection(x):
    u = uniform()
    while u > 0.4:
        u = uniform()
    return u * x[0] * W[0]


def forking(x):
    # `sorted` is not captured, so its test is a guard, and each path draws its own amount.
    low, high = sorted([x[0], x[1] + uniform()])
    return low * W[0] + (normal(high) if low is x[0] else high)


def quiet_at_first(x):
    low, high = sorted([x[0], x[1]])
    return low * W[0] if high is x[0] else normal(low) * W[1]


FUNCTIONS = pytest.mark.parametrize(
    "f", [fixed, walk, one_side, rejection, forking, quiet_at_first]
)


def seeded(run, floats=True):
    seed(3)
    with ac.no_grad() if floats else nullcontext():
        return run(), get_state()


def assert_same(native, eager, floats=True):
    (ours, our_state), (theirs, their_state) = seeded(native, False), seeded(eager, floats)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)
    assert our_state == their_state


@FUNCTIONS
def test_rows_get_the_numbers_that_they_draw_eagerly(f):
    rows = np.tile(ROWS, (1 if f in (fixed, walk, rejection) else 30, 1))  # Enough to buy forks.
    assert_same(
        lambda: ac.compile(f, rows[0]).grad(rows), lambda: [ac.grad(f)(row) for row in rows]
    )


@pytest.mark.parametrize("name", ["grad", "hessian"])
def test_each_call_on_one_row_draws_afresh(name):
    program = ac.compile(fixed, ROWS[0])
    assert_same(
        lambda: [getattr(program, name)(ROWS[0]) for _ in range(3)],
        lambda: [getattr(ac, name)(fixed)(ROWS[0]) for _ in range(3)],
    )


@FUNCTIONS
def test_descent_makes_the_steps_of_an_eager_loop(f):
    orders = np.random.default_rng(1).integers(len(ROWS), size=(2, len(ROWS)))

    def native():
        ac.set_data(W, [0.7, -0.4])
        rule = lambda w, g, state, settings, rate, step: (w - rate * g, ())  # noqa: E731
        with ac.Descent(f, ROWS, W, rule, np.zeros((0, 2)), batch_size=9) as descent:
            descent.run(orders[:1], 0.01)
            descent.run(orders[1:], 0.01)
        return ac.get_data(W)

    def eager():
        ac.set_data(W, [0.7, -0.4])
        for batch in orders.reshape(-1, 9):
            ac.set_grad(W, 0.0)
            ac.mean([f(list(map(ac.Value, ROWS[i]))) for i in batch]).backward()
            ac.set_data(W, ac.get_data(W) - 0.01 * ac.get_grad(W))
        return ac.get_data(W)

    assert_same(native, eager, floats=False)


def test_the_count_of_draws_may_follow_an_argument():
    def f(x, steps):
        return sum(uniform() * x[0] for _ in range(steps))

    program = ac.compile(f, ROWS[0], 30)
    for steps in 30, 7:
        assert_same(
            lambda: program(ROWS, steps),  # noqa: B023
            lambda: [f(row, steps).data for row in ROWS],  # noqa: B023
        )


def test_threads_change_nothing():
    program, rows, before = ac.compile(walk, ROWS[0]), np.tile(ROWS, (100, 1)), ac.get_threads()
    try:
        found = [ac.set_threads(n) or seeded(lambda: program(rows))[0] for n in (1, 3)]
    finally:
        ac.set_threads(before)
    assert np.array_equal(*found)
    assert len(set(found[0])) == len(rows)


def test_shards_draw_apart_and_repeat_with_the_seed():
    def f(x):
        return W[0] * uniform()

    with ThreadPoolExecutor(2) as pool:

        def slopes():
            return [ac.cluster_gradient(pool, f, [ROWS] * n, W)[1][0] for n in (1, 2, 2)]

        first = seeded(slopes)
        assert seeded(slopes) == first
    assert len(set(first[0])) == 3


@pytest.mark.parametrize(
    ("draw", "law"),
    [(lambda: uniform(2, 5), stats.uniform(2, 3)), (lambda: normal(1, 3), stats.norm(1, 3))],
)
def test_draws_follow_their_law_and_not_each_other(draw, law):
    seed(0)
    pairs = ac.compile(lambda x: [draw(), draw()], 0.0)(np.zeros(100_000))
    assert stats.kstest(pairs.ravel(), law.cdf).pvalue > 0.01
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 0.01


def test_bernoulli_has_its_probability():
    seed(0)
    flips = ac.compile(lambda p: bernoulli(p), 0.5)(np.repeat([0, 0.2, 1], 50_000))
    assert flips.reshape(3, -1).mean(axis=1) == pytest.approx([0, 0.2, 1], rel=0.03)


def test_a_state_goes_back_and_seeds_differ():
    state = get_state()
    first = uniform().data
    set_state(state)
    assert uniform().data == first
    assert len({seed(n) or uniform().data for n in range(-3, 100)}) == 103


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: bernoulli(1.5), "from 0 to 1"),
        (lambda: normal(0, -1), "at least 0"),
        (lambda: normal(np.zeros(3)), "one draw"),
        (lambda: set_state(5), "use seed"),
        (lambda: ac.compile(lambda x: seed(0) or x * uniform(), 1.0), "seeds ac.random"),
        (lambda: ac.compile(lambda x: x * random.random(), 1.0), "Draw from ac.random"),
    ],
)
def test_misuse_is_named(bad, message):
    with pytest.raises((ValueError, TypeError, ac.ReplayError), match=message):
        bad()
