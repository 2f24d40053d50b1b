"""Every derivative through every kind of loop, for one row and for many."""

import re
import tracemalloc

import numpy as np
import pytest
from agreement import assert_close, captured, natively

import autograd_core as ac
from autograd_core.compiler.llvm import stages as writer
from autograd_core.compiler.passes import adjoints, tangents
from autograd_core.compiler.printer import stages

pytestmark = pytest.mark.once

DATA = np.random.default_rng(0).normal(size=19)


def rows_of(inputs):
    return np.random.default_rng(1).uniform(-1, 1, (9, inputs))


def terms(v, data):
    total = v[0]
    for d in data:
        miss = v[0] * d - v[-1]
        total += miss * miss if miss > 0 else -miss * v[1]
    return total


def recurrence(v, data):
    a, b = v[0], v[1]
    for d in data:
        a, b = b * d + a * v[-1], a * 0.5
        if a * a > 4:
            break
    return a * b


def many_inputs(v, data):
    y = 0.0
    for d in data:
        y = 0.5 * y * v[0] + d * ac.dot(v[:9], v[9:])
        while y > 1:
            y = y * 0.4 - v[1] * 0.1
    return y


def through_a_list(v, data):
    path = [v[0], v[1]]
    for d in data:
        path.append(path[-2] * v[-1] + d * path[-1] * 0.3)
    return path[7] * path[-1]


LOOPS = [(terms, 3), (recurrence, 3), (many_inputs, 18), (through_a_list, 3)]
each_loop = pytest.mark.parametrize(("f", "inputs"), LOOPS, ids=[f.__name__ for f, _ in LOOPS])


@each_loop
def test_gradients(f, inputs, target):
    captured(f, rows_of(inputs), DATA)


@each_loop
def test_the_other_queries(f, inputs):
    rows = rows_of(inputs)[:2]
    program, v = ac.compile(f, rows[0], DATA), rows[1] + 1
    values = [f(row.tolist(), DATA) for row in rows]
    slopes = [ac.grad(f)(row, DATA) @ v for row in rows]
    hessian = ac.hessian(f)(rows[0], DATA)
    with natively():
        assert_close(program(rows, DATA), values)
        assert_close(program.jvp(rows, v, DATA), slopes)
        assert_close(program.hessian(rows[0], DATA), hessian)
        assert_close(program.hvp(rows, v, DATA)[0], hessian @ v)


@each_loop
def test_gradients_of_weights(f, inputs):
    weights, scales = list(map(ac.Value, rows_of(inputs)[0])), [1.0, -0.5, 2.0]

    def loss(scale):
        return f([w * scale for w in weights], DATA)

    program = ac.compile(loss, 1.0)
    with natively():
        got = program.backward(scales), *ac.get_grad(weights)
    ac.set_grad(weights, 0)
    (want := ac.mean(map(loss, scales))).backward()
    assert_close(got, [want.data, *ac.get_grad(weights)])


@pytest.mark.parametrize("inputs", [3, 18], ids=["by columns", "by rows"])
def test_jacobians(inputs):
    def f(v):
        a, b = v[0], ac.dot(v, v)
        for d in DATA:
            a, b = 0.3 * b + d * v[1], 0.5 * a * v[2]
        return [a, a * b]

    rows = rows_of(inputs)
    program, want = ac.compile(f, rows[0]), [ac.jacobian(f)(row) for row in rows]
    with natively():
        assert_close(program.jacobian(rows), want)
        assert_close(program.jacobian(rows[0]), want[0])


@each_loop
def test_a_body_that_is_compiled_in_parts(f, inputs, monkeypatch):
    monkeypatch.setattr(writer, "LARGEST_BODY", 0)
    monkeypatch.setattr(tangents, "LARGEST_BODY", 0)
    captured(lambda v, data: 2 * f(v, data), rows_of(inputs), DATA)


@pytest.mark.parametrize("trips", [1, 8, 19])
def test_checkpoints(trips, monkeypatch):
    monkeypatch.setattr(adjoints, "TAPE_WORDS", 1)
    monkeypatch.setattr(adjoints, "CHECKPOINT_TRIPS", 4)

    def f(v, data):
        y = v[0]
        for i, d in enumerate(data):
            y = 0.5 * y * v[0] + d * ac.dot(v[:9], v[9:]) + 0.1 * i
            if y > 3:
                break
        return y

    captured(f, rows_of(18), DATA[:trips])


def test_checkpoints_keep_a_long_tape_small():
    def f(v):
        y = v[0]
        for _ in range(2_000_000):
            y = 0.5 * y + ac.dot(v[:9], v[9:]) * y * 1e-3 + v[1]
        return y

    program = ac.compile(f, x := rows_of(18)[0])
    tracemalloc.start()
    try:
        program.grad(x)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 4e6  # The whole tape would take 16 MB.
    assert_close(program.grad(x), ac.grad(lambda v: v[1] / (0.5 - ac.dot(v[:9], v[9:]) * 1e-3))(x))


def lowered(f, inputs):
    return stages(f, rows_of(inputs)[0], DATA).partition("lower:")[2]


def test_a_sum_of_terms_needs_no_tape_however_many_its_inputs():
    def f(v, data):
        total = 0.0
        for d in data:
            miss = ac.dot(v[:9], v[9:]) - d  # It outlives its trip, though nothing reads it then.
            total += miss * miss
        return total

    assert lowered(f, 18).count("loop") == 1 and "store" not in lowered(f, 18)


def test_few_inputs_carry_their_tangents_side_by_side():
    text = lowered(recurrence, 3)
    assert text.count("loop") == 1 and "store" not in text and "starts as 1,0,0" in text


def test_many_inputs_take_a_tape():
    assert "store[tape" in lowered(many_inputs, 18)


def test_forward_mode_is_taken_where_many_numbers_come_of_few():
    def f(v, data):
        u = [v[0] * k for k in range(1, 19)]
        return many_inputs([*u[:-1], v[1]], data)

    assert "store" not in lowered(f, 2)
    captured(f, rows_of(2)[:3] * 0.1, DATA)


def test_a_variable_that_nothing_reads_is_dropped():
    def f(v, data):
        unused = 0.0
        for d in data:
            unused = (unused + v[0] * d).erf()
        return terms(v, data)

    assert "erf" not in lowered(f, 3)


def test_a_cut_edge_in_a_loop_sends_nothing():
    def f(v):
        y = v[0]
        for d in DATA:
            y = ac.where(d > 0, v[1] * y, 1.0)
        return ac.where(v[0] > 0, y.sqrt(), v[1]) + y

    def starts_steeply(v):
        y = v[0].sqrt()
        for d in DATA:
            y = y * d if d > 0 else v[1]
        return y

    for g, rows in (f, [[1.0, 1.0], [-1.0, -1.0]]), (starts_steeply, [[1.0, 1.0], [0.0, 1.0]]):
        want = [ac.grad(g)(row) for row in rows]
        assert np.isfinite(want).all()
        program = ac.compile(g, rows[0])
        assert_close(program.grad(rows), want)
        assert_close([program.grad(row) for row in rows], want)


def test_a_trip_reads_each_entry_once_and_counts_without_a_check():
    text = lowered(lambda v, data: sum(v[0] * data[i] * data[i] for i in range(19)), 1)
    assert text.count("read[1]") == 1 and "abs" not in text


def test_a_trips_own_jacobian_spares_its_tangents_most_of_its_ops():
    def f(v, data):
        y = v[0]
        for d in data:
            y = y * v[1] + v[2]
            for _ in range(8):
                y = (y + d).sin()
        return y

    text = lowered(f, 3)
    wide = {re.search(r"(v\d+) starts as 1,0,0", text)[1]}
    for name, operands in re.findall(r"  (v\d+) = (.*)", text):
        wide |= {name} if wide.intersection(operands.split()) else set()
    assert len(wide) < 8


def test_a_large_body_is_rolled_within_its_loop(assembly):
    def f(u):
        for _ in range(20):
            u = u / (1 + u * u)
        return u.sum()

    assert_close(ac.compile(f, x := np.linspace(0, 1, 500))(x), f(x))
    assert assembly[0].count("fdiv") < 10
