"""Long code that does not repeat: run as it stands, walked at first, and compiled in the end."""

import math
import random

import numpy as np
import pytest
from agreement import assert_close, eagerly, fates, natively

import autograd_core as ac
from autograd_core.compiler import costs
from autograd_core.compiler.passes.derive import gradient_task
from autograd_core.compiler.passes.rolling import repeats

pytestmark = pytest.mark.once

ROWS = np.random.default_rng(0).uniform(0.5, 1, (3, 4))
STANDS = "run as it stands, as it is long and does not repeat"
CHOICES = [
    lambda a, b: (a + b) / 2,
    lambda a, b: ac.sin(a * b),
    lambda a, b: ac.tanh(a - b) ** 2,
    lambda a, b: ac.where(a > b, ac.sqrt(a - b + 0.1), b),
    lambda a, b: ac.dot([a, 0.5], [0.25, b]),
    lambda a, b: ac.logsumexp([a, b, 0.0]) / 2,
    lambda a, b: ac.relu(a) ** 1.3 / 2 + 0.1,
]


DRAWS = random.Random(0)
STEPS = [(DRAWS.choice(CHOICES), DRAWS.randrange(1, 5)) for _ in range(250)]


def tangle(x):
    results = list(x)
    for op, back in STEPS:
        results.append(op(results[-back], x[back % 3]) + results[-4] / 4)
    return ac.sum(results[::12])


def walks(program):
    return program._paths.root.kernel(gradient_task, False).lease[0] > 0


def assert_eager(program, f, *args):
    want = eagerly(f, ROWS, *args)
    with natively():
        assert_close([np.append(*program.value_and_grad(row, *args)) for row in ROWS], want)
        assert_close([program(row, *args) for row in ROWS], want[:, 0])


def test_a_tangle_is_walked_until_that_has_repaid_compiling_it(monkeypatch):
    monkeypatch.setattr(costs, "lease", lambda ops: 5)
    weight = ac.Value(2.0)

    def f(x):
        return tangle(x[:3].tolist() * 2) * weight  # One input is unused.

    program = ac.compile(f, ROWS[0])
    assert STANDS in str(program)
    weight.data = 3.0
    assert_eager(program, f)
    assert walks(program)
    assert_eager(program, f)
    assert not walks(program)


def test_data_is_still_read_at_each_call():
    def f(x, data):
        return tangle(x) * (data[1] if isinstance(data, np.ndarray) else 1)

    program = ac.compile(f, ROWS[0], ROWS[1])
    assert_eager(program, f, ROWS[2])
    assert walks(program)


def with_a_test(x):
    return tangle(x) * (x[0] if x[0] > ROWS[0, 0] else x[1])


def with_a_loop(x):
    total = tangle(x)
    for _ in range(5000):
        total = ac.sin(total) + x[0]
    return total


def with_a_float(x):
    return tangle(x) * math.exp(x[0].data)


DATA = np.linspace(0, 1, 60)


def with_data(x):
    y, total = tangle(x), 0.0
    for datum in DATA:
        total += (y - datum) ** 2
    return total


@pytest.mark.parametrize(
    ("f", "fate"), [(with_a_test, "a choice"), (with_a_loop, "a loop"), (with_data, "a loop")]
)
def test_what_follows_a_tangle_is_still_captured(f, fate):
    assert fate in fates(ac.compile(f, ROWS[0]))


@pytest.mark.parametrize("period", [5, 40, 100, 250])
def test_the_trips_of_a_long_body_are_no_tangle(period):
    draws = random.Random(0)
    kinds = draws.choices("+-*/s", k=512)
    assert repeats((kinds[:period] * 512)[:512]) and not repeats(kinds)


def test_what_only_the_interpreter_can_replay_is_not_refused():
    program = ac.compile(with_a_float, ROWS[0])
    assert_close(program(ROWS[1]), with_a_float(list(map(ac.Value, ROWS[1]))).data)


def test_a_long_function_sees_its_globals_change():
    draws, namespace = random.Random(0), {"scale": 1.0, "sin": ac.sin}
    lines = [f"x = sin(x) {draws.choice('+-*')} y" + draws.choice(["", " / 2"]) for _ in range(600)]
    exec("def f(y):\n    " + "\n    ".join(["x = y", *lines, "return x * scale"]), namespace)
    program = ac.compile(namespace["f"], 0.5)
    before, namespace["scale"] = program(0.5), 2.0
    assert program(0.5) == 2 * before
    assert STANDS in str(program)


def test_a_result_may_need_none_of_the_ops():
    def f(x):
        tangle(x)
        return x[1]

    program = ac.compile(f, ROWS[0])
    assert_eager(program, f)
    assert walks(program)
