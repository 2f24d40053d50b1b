"""Native loops: what their lanes hold, and how they are stopped."""

import math
import signal
import threading
from warnings import catch_warnings

import numpy as np
import pytest
from agreement import assert_close, captured, eagerly, natively

import autograd_core as ac
from autograd_core.compiler.llvm import memory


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
