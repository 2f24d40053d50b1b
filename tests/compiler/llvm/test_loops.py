"""Native loops: what their lanes hold, and how they are stopped."""

import math
import re
import signal
import threading
from fractions import Fraction
from warnings import catch_warnings

import numpy as np
import pytest
from agreement import assert_close, captured, eagerly, natively

import autograd_core as ac
from autograd_core.compiler.llvm import memory, stages

pytestmark = pytest.mark.once


def spin(x):
    while x > 0:
        x = x * 1.0 + 0.0
    return x


@pytest.mark.parametrize(("count", "rows"), [(1, 1.0), (2, np.ones(20_000))], ids=["one", "two"])
def test_ctrl_c_ends_an_endless_loop_on_every_thread(count, rows, threads):
    threads(count)
    program = ac.compile(spin, -1.0)
    program(-rows)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        program(rows)
    with natively():
        assert_close(program(-rows), -rows)


def test_a_row_whose_list_outgrows_native_memory_runs_eagerly(monkeypatch):
    monkeypatch.setattr(memory, "LARGEST_ARRAY", 1000)

    def f(n):
        path = [n]
        while len(path) < n:
            path.append(path[-1] + 1)
        return path[-1] * path[0]

    program = ac.compile(f, 3.0)
    assert program(2000.0) == 3999 * 2000
    assert program([3.0, 2000.0]).tolist() == [15, 3999 * 2000]


def test_trips_in_lanes_stop_at_the_end_of_the_data(target):
    program = ac.compile(lambda x, data: sum(x / d for d in data), 1.0, np.ones(3))
    for size in range(1, 36):
        data = np.arange(1.0, 40)[:size]
        assert_close(program.value_and_grad(2.0, data), [(2 / data).sum(), (1 / data).sum()])


def test_one_row_takes_independent_trips_side_by_side(assembly):
    data = np.arange(1.0, 40)
    ac.compile(lambda x: sum((x + 0.25) / d for d in data), 1.0)(1.0)
    assert "fdiv <" in assembly[0]


def test_what_all_rows_share_is_computed_once(assembly):
    def f(x):
        for i in range(1, 100):
            x = x * (3 / i)
        return x

    ac.compile(f, 1.0)([1.0, 2.0])
    assert "fdiv double" in assembly[0] and "fdiv <" not in assembly[0]


def test_what_all_trips_share_is_computed_before_the_first(assembly):
    def f(v):
        y = v[0]
        for _ in range(100):
            y = y * y + 1 / v[1]
        return y

    ac.compile(f, [0.0, 9.0])([0.0, 9.0])
    before = assembly[0].partition("fdiv")[0].rpartition("define")[2]
    assert "fdiv" in assembly[0] and "phi" not in before


def test_a_recurrence_with_other_work_beside_it(target, assembly):
    def f(v, data):
        a, b, total, count = v[0], v[1], 0.0, 0
        for i, d in enumerate(data):
            a, b = b, 0.5 * a * v[2] + d
            if a > 0.3:
                total, count = total + i / (1 + a * a), count + 1
        return total * b + count * v[0]

    x, data = [0.5, -1.0, 0.8], np.random.default_rng(0).normal(size=100)
    program = ac.compile(f, x, data)
    for size in 1, 31, 32, 33, 64, 100:
        assert_close(
            np.append(*program.value_and_grad(x, data[:size])), eagerly(f, [x], data[:size])[0]
        )
    assert "fdiv <" in assembly[0] and "fdiv double" not in assembly[0]


def test_a_side_that_no_lane_takes_is_skipped(target, assembly):
    def f(v):
        x, y = v
        for _ in range(30):
            x, y = (x + 1, y) if x < 25 else (x / 2, y * (x / 20) ** 1.3)
            y = ac.where(x > 100, ac.tan(y), y)
        return x * y

    rows = np.random.default_rng(0).uniform(0, 30, (20, 2))
    captured(f, rows)
    ac.compile(f, rows[0])(rows[0])
    blocks = re.split(r"\nv\d+:", assembly[-1].partition("define")[2])
    assert sorted(("@tan" in block) + ("@pow" in block) for block in blocks)[-2:] == [1, 1]


@pytest.mark.parametrize("k", [-1.3, 0.3, 1.7, 7.0, 0.0])
def test_a_power_and_its_slope_in_a_loop(k):
    def f(v):
        return sum(v[0] ** k + v[0] ** v[1] for _ in range(20))

    bases = [0.3, 2.0, 1e-200, 1e-40, 1e40] + [-2.0, 0.0] * (k == 7)
    rows = [[base, k] for base in bases]
    program = ac.compile(f, rows[0])
    np.testing.assert_allclose(
        np.column_stack(program.value_and_grad(rows)), eagerly(f, rows), rtol=1e-13
    )


def test_a_function_of_the_next_trip_is_started_early(target, assembly):
    def f(v, data):
        level = total = v[0]
        for d in data:
            level = 0.5 * level + ac.exp(v[1] * d)
            total += ac.log(level + 1) * ac.tanh(d * v[0])
        return total

    data, rows = np.random.default_rng(0).normal(size=70), [[0.5, 0.3], [0.1, -0.2]]
    for size in 1, 8, 9, 70:
        captured(f, rows, data[:size])
    ac.compile(lambda x: sum(ac.exp(ac.tan(x * d)) for d in data), 1.0)(1.0)
    assert len(re.findall(r"call .* @_any_exp", assembly[-1])) == 2  # The first, and each next.
    assert len(re.findall(r"call .* @tan_", assembly[-1])) == 2


def test_a_root_in_the_side_not_taken_stays_native():
    def f(v):
        x, y, z = v
        for _ in range(30):
            x = 0.9 * x - 0.01 * y * y * z
            if x > 0:
                root = ac.sqrt(x * z * 0.5 * y + 0.1 * x)
                y, z = y + 0.01 * root, z - 0.01 * root
        return x * y * z

    captured(f, [[0.1, 1.0, 2.0], [-0.1, 2.0, 1.0]])


def test_a_backward_pass_breaks_ties_as_the_forward_one_did():
    def f(v):
        y = v[0]
        for _ in range(20):
            y = y + ac.relu(y * v[1] - v[2]) + 0 * sum(v)
        return y

    assert 0.1 * 0.3 == 0.03 and Fraction(0.1) * Fraction(0.3) > 0.03
    captured(f, [[0.1, 0.3, 0.03, *[1.0] * 20]])


def test_plain_floats_are_added_in_their_order():
    def f(x):
        t = 0.0
        for _ in range(100):
            t += 0.1
        return x * int(t)

    assert captured(f, [1.0])(1.0) == 9


def test_a_logarithm_or_exponential_that_is_rounded_down_is_pythons_own():
    captured(lambda x: sum(x * int(math.exp(math.log(i))) for i in range(1, 300)), [1.0])
    captured(lambda x: sum(x * int(math.log(i, 3)) for i in range(1, 2200)), [1.0])


def test_threads_share_the_trips_of_a_long_sum(threads, assembly):
    def f(v, data):
        total = v[1]
        for i, d in enumerate(data):
            total += (v[0] * i - v[1] / math.sqrt(d)) ** 2
        return total

    threads(3)
    data = np.random.default_rng(0).uniform(1, 2, 1_000_003)
    program, x = ac.compile(f, [0.0, 0.0], data), [1e-6, 0.5]
    slopes = np.c_[np.arange(len(data)), -(data**-0.5)]
    misses = slopes @ x
    with natively():
        value, gradient = program.value_and_grad(x, data)
    assert_close([value, *gradient], [0.5 + misses @ misses, *(2 * misses @ slopes + [0, 1])])
    assert "_share(" in assembly[0]
    data[5] = -1  # In the share of another thread than the caller's.
    with (
        pytest.raises(ValueError, match=r"math domain|nonnegative"),
        catch_warnings(action="ignore"),
    ):
        program.grad(x, data)


def test_ctrl_c_ends_a_shared_sum(threads):
    threads(2)
    program = ac.compile(lambda x, n: sum(x * i for i in range(n)), 1.0, 5)
    assert program(1.0, 5) == 10
    with pytest.raises(KeyboardInterrupt), catch_warnings(action="ignore"):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        program(1.0, 10**12)
    assert program(1.0, 4) == 6


def test_lines_of_a_table_are_read_whole_and_up_to_its_ends(target):
    def f(x, matrix, series):
        total = np.tanh(matrix[:, 1:6] @ np.resize(x, 5)).sum()
        for i in range(len(series) // 2):
            # The last trips' windows, and those of idle lanes, reach past the end.
            start = 2 * i + int(x[0] > 0)
            for k in range(5):
                total += x[1] * k * (series[start + k] if start + k < len(series) else 0.0)
        return total

    data = np.random.default_rng(0).normal(size=(43, 7))
    captured(f, np.array([[0.5, 1.0], [-0.5, 2.0]]), data, data[:, 0].copy())


@pytest.mark.parametrize("nested", [False, True])
def test_the_trips_of_a_large_body_share_vectors(nested, target, assembly, monkeypatch):
    def likelihood(x, table):
        total, count = x[0], 0
        for row in table:
            z = np.dot(x, row)
            if z > 0:
                total, count = total + ac.exp(-z) / row[0], count + 1
        return total * count

    def f(x, table):
        if x[1] > 0:
            return x[2]
        for _ in range(17 if nested else 0):
            x = x + 1e-4 * ac.tanh(likelihood(x, table))
        return likelihood(x, table)

    monkeypatch.setattr(stages, "LARGEST_BODY", 0)
    rng = np.random.default_rng(0)
    table, points = rng.normal(size=(41, 6)), np.outer([-1, 1], rng.random(6))
    program = ac.compile(f, points[0], table)
    for rows in table, table[:16], table[:7], table[:1]:
        for x, want in zip(points, eagerly(f, points, rows), strict=True):
            with natively():
                assert_close(np.append(*program.value_and_grad(x, rows)), want)
    assert "fmul <8 x double>" in "".join(assembly)
