"""Random graphs with shared nodes, against forward-mode differentiation written from scratch."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import autograd_core as ac
from autograd_core import Value


@dataclass
class Dual:
    x: float
    dx: np.ndarray


def mix(x, *terms):
    return Dual(x, sum(slope * operand.dx for slope, operand in terms))


def naive_logsumexp(*terms):
    weights = np.exp([term.x for term in terms])
    return mix(math.log(weights.sum()), *zip(weights / weights.sum(), terms, strict=True))


def naive_maximum(a, b, c):
    share = (1 + np.sign(a.x - b.x)) / 2
    return mix(max(a.x, b.x), (share, a), (1 - share, b))


# Each step as the engine computes it, and by hand.
STEPS = [
    (lambda a, b, c: a + b, lambda a, b, c: mix(a.x + b.x, (1, a), (1, b))),
    (lambda a, b, c: a - b, lambda a, b, c: mix(a.x - b.x, (1, a), (-1, b))),
    (lambda a, b, c: a * b, lambda a, b, c: mix(a.x * b.x, (b.x, a), (a.x, b))),
    (lambda a, b, c: 1 - a * 0.5, lambda a, b, c: mix(1 - a.x * 0.5, (-0.5, a))),
    (
        lambda a, b, c: a / (1 + b**2),
        lambda a, b, c: mix(
            a.x / (1 + b.x * b.x), (1 / (1 + b.x**2), a), (-2 * a.x * b.x / (1 + b.x**2) ** 2, b)
        ),
    ),
    (lambda a, b, c: a.sin(), lambda a, b, c: mix(math.sin(a.x), (math.cos(a.x), a))),
    (lambda a, b, c: a.tanh(), lambda a, b, c: mix(math.tanh(a.x), (math.cosh(a.x) ** -2, a))),
    (lambda a, b, c: a.relu(), lambda a, b, c: mix(max(a.x, 0), (a.x > 0, a))),
    (lambda a, b, c: a.detach(), lambda a, b, c: mix(a.x, (0, a))),
    (lambda a, b, c: ac.maximum(a, b), naive_maximum),
    (lambda a, b, c: ac.where(a > 0, b, c), lambda a, b, c: b if a.x > 0 else c),
    (lambda a, b, c: ac.take([b, c], a > 0), lambda a, b, c: c if a.x > 0 else b),
    (lambda a, b, c: ac.sum([a, b, c]), lambda a, b, c: Dual(a.x + b.x + c.x, a.dx + b.dx + c.dx)),
    (
        lambda a, b, c: ac.dot([a, 2.0], [b, c]),
        lambda a, b, c: mix(a.x * b.x + 2 * c.x, (b.x, a), (a.x, b), (2, c)),
    ),
]

numbers = st.integers(-8, 8).map(lambda k: k / 4)
recent = st.integers(1, 6)
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), recent, recent, recent), min_size=3, max_size=30
)


def run(program, inputs, engine):
    nodes = list(inputs)
    for step, *back in program:
        nodes.append(step[engine](*[nodes[-1 - i % len(nodes)] for i in back]))
        assume(abs(nodes[-1].x if engine else nodes[-1].data) < 50)
    return nodes[-3:]


@settings(max_examples=300)
@given(programs, st.lists(numbers, min_size=3, max_size=3))
def test_every_route_to_the_gradient_agrees_with_forward_mode(program, point):
    expected = naive_logsumexp(*run(program, map(Dual, point, np.eye(3), strict=True), engine=1))
    xs = [Value(x) for x in point]
    y = ac.logsumexp(run(program, xs, engine=0))
    copied_xs, copied_y = pickle.loads(pickle.dumps((xs, y)))
    y.backward()
    copied_y.backward()
    np.testing.assert_allclose(y.data, expected.x, rtol=1e-12, atol=1e-12)
    for found in ac.get_grad(xs), ac.get_grad(copied_xs), ac.get_data(ac.gradients(y, xs)):
        np.testing.assert_allclose(found, expected.dx, rtol=1e-9, atol=1e-10)


@given(programs, st.lists(numbers, min_size=3, max_size=3))
def test_a_tape_holds_each_ancestor_once_after_its_operands(program, point):
    y = ac.sum(run(program, map(Value, point), engine=0))
    seen, used = set(), {y}
    for value in ac.Tape(y):
        operands = {x for x in value.operands if isinstance(x, Value)}
        assert value not in seen
        assert operands <= seen
        seen.add(value)
        used |= operands
    assert seen == used
