"""One row's alike pieces of work share vectors, in whatever order they come and are read."""

import os
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_core as ac

pytestmark = pytest.mark.once


def random_function(seed):
    """Steps on vectors, which leave some of their inner results to be read at the end."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(4, 15))
    weights = [[ac.Value(w) for w in row] for row in rng.normal(size=(size, size)) / size]
    constants = rng.normal(size=size).tolist()

    def order():
        every = np.arange(size)
        orders = every, every[::-1], np.roll(every, 1), rng.permutation(size), every // 2
        return orders[rng.integers(len(orders))].tolist()

    steps = [
        (*rng.integers(99, size=4).tolist(), order(), order()) for _ in range(rng.integers(2, 9))
    ]

    def f(x):
        vectors, kept = [list(x)], []
        for kind, first, second, pick, mine, theirs in steps:
            a = [vectors[first % len(vectors)][i] for i in mine]
            b = [vectors[second % len(vectors)][i] for i in theirs]
            if kind % 5 < 2:
                pairs = [(ac.tanh(y := ac.dot(row, a)), y) for row in weights]
            elif kind % 5 == 2:
                pairs = [
                    (ac.sin(y := u * v + c) * u, y) for u, v, c in zip(a, b, constants, strict=True)
                ]
            elif kind % 5 == 3:
                pairs = [
                    (ac.where(y := u > v, u * 0.5, v + a[0]), y) for u, v in zip(a, b, strict=True)
                ]
            else:
                sums = accumulate(u * v / size for u, v in zip(a, b, strict=True))
                pairs = list(zip(a, sums, strict=True))
            vectors.append([y for y, _ in pairs])
            kept.append(pairs[(0, -1, pick % size)[pick % 3]][1])
        return ac.dot(vectors[-1], constants) + ac.sum(kept) + ac.dot(vectors[-2], vectors[1])

    return f, rng.normal(size=size), [w for row in weights for w in row]


@settings(max_examples=int(os.environ.get("ALIKE_PIECES", "12")))
@given(st.integers(0, 2**32))
def test_random_steps_on_vectors_equal_eager_mode(seed):
    f, x, weights = random_function(seed)
    inputs = [ac.Value(v) for v in x]
    loss = f(inputs)
    loss.backward()
    want = ac.get_grad(weights)
    ac.set_grad(weights, 0.0)
    program = ac.compile(f, x)
    value, gradient = program.value_and_grad(x)
    assert_allclose([value, program.backward(x)], loss.data, atol=1e-11)
    assert_allclose(gradient, ac.get_grad(inputs), atol=1e-11)
    assert_allclose(ac.get_grad(weights), want, atol=1e-11)
