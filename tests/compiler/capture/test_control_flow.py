"""Each kind of test, loop and look-up becomes part of one native path.

PYTEST_DONT_REWRITE, since a function whose `assert` is rewritten no longer matches its source.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from agreement import assert_close, captured, eagerly, fates, natively

import autograd_core as ac
import nn
from autograd_core.compiler.printer import stages

ROWS = np.array([[0.5, 2.0], [-1.5, 0.25], [3.0, -0.75], [-0.25, -2.0], [1.25, 1.0]])
DATA = np.random.default_rng(0).normal(size=37)
LISTED = DATA.tolist()


def chain_of_tests(v):
    a, b = v
    if a > 1 and not b < 0:
        y = a * b
    elif -1 < a < 0 or b > 1.5:
        y = a.exp()
    else:
        y = b * b if a > 0 else 7
    return y * (a > 0 and b)


def early_returns(v):
    if v[0] < 0:
        return v[1] ** 3
    if v[1] < 0:
        return 0.0
    return v[0].sqrt() * v[1].log()  # NaN on the rows that have returned.


def extremes(v):
    return max(v[0], v[1], 0.3) * min(v) + max([v[0], -v[1]], key=abs)


def changes_behind_a_test(v):
    state, parts = {"total": v[0]}, [v[0], 1.0]
    if v[1] > 0:
        state["total"] *= v[1]
        parts[1] = v[1].log()
    return state["total"] + parts[0] * parts[1]


@pytest.mark.parametrize("f", [chain_of_tests, early_returns, extremes, changes_behind_a_test])
def test_choices(f):
    assert set(fates(captured(f, ROWS))) <= {"a choice", "written out"}


def over_a_range(v):
    y = v[0]
    for i in range(90, 3, -2):
        y = (y * v[1] + DATA[i % 37]).sin() * 0.4
    return y


def over_adapters(v):
    y = 0.0
    for i, (a, b) in enumerate(zip(reversed(LISTED), DATA[2::2], strict=False), 3):
        y = 0.5 * y + (v[0] * a - b) / i
    for a, b in pairwise(DATA):
        y += v[1] * (a - b) ** 2
    return y


def over_comprehensions(v):
    misses = [v[0] * d - v[1] for d in DATA if d > -1]
    return sum(m * m if abs(m) < 1 else 2 * abs(m) - 1 for m in misses) / len(misses)


def appending(v):
    path = [v[0]]
    for d in DATA:
        path.append((path[-1] * v[1] + d).tanh())
    return sum(a * b for a, b in zip(path, path[2:], strict=False))


def filling(v):
    out = [0.0] * 80
    out[0] = v[0]
    for i in range(1, 80):
        out[i] = 0.9 * out[i - 1] + v[1].sin()
    return out[40] * out[-1]


def nested(v):
    y = 0.0
    for i in range(20):
        for j in range(i):
            y += (v[0] * i - v[1] * j).cos()
    return y


def halving(v):
    y, steps = v[0] * v[0] * 40, 0
    while y > 1:
        y, steps = y / 2, steps + 1
    return y * steps + v[1]


def leaving(v):
    y = 0.0
    for d in DATA:
        if d * v[0] < 0:
            continue
        y += d * v[0]
        if y > 6:
            break
        if y * v[1] > 8:
            return -y
    return y * v[1]


def until_it_breaks(v):
    y = abs(v[0])
    while True:
        y = y * 1.5 + v[1] ** 2
        if y > 30:
            break
    return y


@pytest.mark.parametrize(
    "f",
    [
        *[over_a_range, over_adapters, over_comprehensions, appending, filling, nested],
        *[halving, leaving, until_it_breaks],
    ],
)
def test_loops(f):
    found = fates(captured(f, ROWS))
    assert found and set(found) <= {"a loop", "a choice", "a look-up"}


def test_a_loop_is_recorded_once_whatever_its_length():
    def decay(steps):
        def f(y):
            for _ in range(steps):
                y = y - 1e-7 * y
            return y

        return ac.compile(f, 1.0)

    assert repr(decay(100)) == repr(long := decay(10**7))
    assert long(1.0) == pytest.approx(1 / math.e, rel=1e-6)


def test_an_array_is_read_as_it_is_at_the_call():
    data = DATA.copy()
    program = ac.compile(lambda x: sum(x * data[i] for i in range(37)), 1.0)
    data[:] = 2
    with natively():
        assert program.value_and_grad(3.0) == (222, 74)


@pytest.mark.parametrize("size", [3, 500])
def test_a_look_up_among_numbers(size):
    table = np.arange(2.0 * size).reshape(size, 2)
    program = captured(lambda v: table[v[0]][1] * v[1], [[0, 1.0], [2, 3.0], [-1, 0.5]])
    assert fates(program) == ["a look-up"]


def test_a_look_up_among_weights_scatters_its_gradient():
    def program_for(size):
        table = [[ac.Value(i), ac.Value(-i)] for i in range(size)]
        return table, ac.compile(lambda v: table[v[0]][0] * v[1] + table[v[0]][1], [0, 0.0])

    (_, small), (table, program) = program_for(100), program_for(300)
    assert repr(small).split(", ")[2] == repr(program).split(", ")[2]  # The count of nodes.
    with natively():
        assert program.backward([[7, 2.0], [299, 4.0], [7, 6.0], [-1, 8.0]]) == 758
    slopes = {i: [w.grad for w in row] for i, row in enumerate(table) if row[0].grad}
    assert slopes == {7: [2, 0.5], 299: [3, 0.5]}


def test_a_look_up_among_results():
    def f(v):
        return [(v[1] * k).sin() for k in range(12)][v[0]]

    captured(f, [[0, 1.0], [11, 3.0], [-5, 0.5]])


def test_only_the_row_that_raises_runs_eagerly():
    def f(x):
        assert x < 9, "too large"
        if x < 0:
            raise ValueError(f"{x:.1f} is negative")
        return x.sqrt()

    program = captured(f, [1.0, 4.0])
    assert fates(program) == ["a choice", "a choice"]
    with pytest.raises(ValueError, match=r"-2.0 is negative\nin row 1"):
        program([1.0, -2.0])
    with pytest.raises(AssertionError, match="too large"):
        program.grad(10.0)


@dataclass
class Ball:
    height: object
    speed: object

    @property
    def landed(self):
        return self.height < 0

    def fall(self, dt):
        self.speed -= 9.8 * dt
        self.height += self.speed * dt
        if self.landed:
            self.height, self.speed = -self.height, -0.8 * self.speed


def test_the_users_methods_are_followed():
    def f(v):
        ball = Ball(abs(v[0]), v[1])
        for _ in range(200):
            ball.fall(dt=0.01)
        return ball.height

    assert sorted(fates(captured(f, ROWS))) == ["a choice", "a loop"]


def test_the_users_code_is_followed_through_the_librarys():
    class Fold(nn.Module):
        def forward(self, xs):
            return [x * x if x > 0 else -x for x in xs]

    model = nn.Sequential(Fold(), nn.Layer(2, 1, lambda z: z if z > 0 else 0.1 * z), Fold())
    captured(lambda v: model(v)[0], ROWS)


def test_a_loop_over_weights_has_the_eager_gradient():
    weights = [ac.Value(d) for d in DATA]

    def f(v):
        return sum((weights[i % 37] * v[0] + i * v[1]).sin() for i in range(600))

    program = ac.compile(f, ROWS[0])
    with natively():
        loss = program.backward(ROWS)
    got = ac.get_grad(weights)
    ac.set_grad(weights, 0)
    ac.mean([f(row) for row in ROWS.tolist()]).backward()
    assert_close([loss, *got], [eagerly(f, ROWS)[:, 0].mean(), *ac.get_grad(weights)])


def test_a_short_loop_around_a_matrix_of_weights_is_written_out():
    weights = [[ac.Value(d) for d in DATA[i : i + 6]] for i in range(6)]

    def f(x):
        h = list(x)
        for _ in range(20):
            h = [ac.dot(row, h).tanh() for row in weights]
        return h[0]

    assert stages(f, DATA[:6]).partition("derive:")[0].count("product[6x6") == 20


def test_a_counter_is_a_plain_integer_after_its_loop():
    def f(x):
        count = 0
        for d in DATA:
            x, count = x * 0.5 + d, count + 2
        return x * len(f"{count} steps")

    assert fates(captured(f, [1.0, 2.0])) == ["a loop"]


def test_a_cheap_loop_whose_results_are_all_needed_is_written_out():
    program = captured(lambda x: ac.logsumexp([x * d for d in DATA]), [1.0, 2.0])
    assert fates(program) == ["written out"]
