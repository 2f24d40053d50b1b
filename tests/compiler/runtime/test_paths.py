"""What is not captured: a path that repeats becomes native, and others run eagerly and say so."""

import warnings

import numpy as np
import pytest
from agreement import assert_close, fates, natively

import autograd_core as ac
from autograd_core.compiler import costs
from autograd_core.compiler.runtime.paths import Paths

ROWS = np.random.default_rng(0).normal(size=(200, 12))


@pytest.fixture
def impatient(monkeypatch):
    """Warn of 2 ms of eager work, and not only of a second's."""
    monkeypatch.setattr(costs, "NOTICEABLE", 2000)


def by_name(x):
    side = "right" if x > 0 else "left"
    return x * len(side)


def test_a_path_is_compiled_once_it_has_repeated_enough():
    program = ac.compile(by_name, 1.0)
    assert program.grad([-1.0, 2.0]).tolist() == [4, 5]
    assert "1 path," in repr(program)
    with warnings.catch_warnings(action="error"):
        assert (program.grad(np.full(10_000, -1.0)) == 4).all()
    assert "2 paths," in repr(program)
    with natively():
        assert program.grad([-3.0, 2.0]).tolist() == [4, 5]
        assert [program.grad(x) for x in (-3.0, 2.0, -3.0, 2.0)] == [4, 5, 4, 5]


def with_a_set(v):
    signs = set()
    for i, x in enumerate(v):
        if x > 0:
            signs.add(i)
    return v[0] * sum(signs)


def positives(v):
    for x in v:
        yield x if x > 0 else 0


TABLE = list(range(1000))


def entries(v):
    for x in v:
        yield x * TABLE[(x * 100).floor()]


@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (with_a_set, r"`if x > 0:` do not repeat.*calls set.add"),
        (lambda v: sum(positives(v)), r"`yield x if x > 0 else 0` do not repeat.*ac.where"),
        (lambda v: sum(entries(v)), r"`yield x \* TABLE.*do not repeat.*ac.take"),
    ],
    ids=["with the reason", "a test", "an index"],
)
def test_paths_that_do_not_repeat_are_not_compiled_and_warn_once(f, advice, impatient):
    program, rows = ac.compile(f, ROWS[0]), [*ROWS, *-ROWS]
    with pytest.warns(ac.EagerWarning, match=rf"test_paths.py, line \d+: {advice}") as heard:
        got = [program.grad(row) for row in rows]
    assert len(heard) == 1 and "1 path," in repr(program)
    assert_close(got, [ac.grad(f)(row) for row in rows])


def test_lone_rows_that_keep_running_eagerly_are_seldom_routed(monkeypatch):
    routed, route = [], Paths.route
    monkeypatch.setattr(Paths, "route", lambda *args: routed.append(1) or route(*args))

    def f(v):
        return sum(positives(v))

    program = ac.compile(f, ROWS[0])
    for row in ROWS:
        assert_close(np.append(*program.value_and_grad(row)), np.append(*ac.value_and_grad(f)(row)))
        assert_close(program(row), f(row))
        assert_close(program.jvp(list(row), row), f(row))
    assert len(routed) < 30
    with natively():
        program.grad(ROWS[0])


def test_lone_rows_that_are_not_routed_still_pay_for_their_path():
    program = ac.compile(lambda v: by_name(v[0]), [1.0])
    for _ in range(6000):
        assert program.grad(np.array([-1.0])) == 4
    assert "2 paths," in repr(program)


def test_a_capture_whose_requirement_keeps_failing_is_given_up():
    def f(x):
        state = 3
        for _ in range(40):
            state = state * 2**30 * 2**30 % 1003
        return x * state

    program = ac.compile(f, 1.0)
    assert fates(program) == ["a loop"]
    assert (program(np.ones(10_000)) == f(1.0)).all()
    assert fates(program)[0].startswith("unrolled, as what it takes for granted")
    with natively():
        assert program(2.0) == f(2.0)


def test_derivatives_that_stay_infinite_warn(impatient):
    def f(x):
        for _ in range(20):
            x = x.sqrt()
        return x

    with pytest.warns(ac.EagerWarning, match="not finite"):
        assert np.isinf(ac.compile(f, 1.0).grad(np.zeros(200))).all()


def test_printing_a_program_says_what_became_of_each_line():
    def f(v):
        total = 0.0
        for i in range(100):
            total += v[0] * i if v[1] > i else TABLE[v[2]]
        for x in v:
            total *= x
        return by_name(total)

    heading, *lines = str(ac.compile(f, [1.0, 2.0, 3.0])).splitlines()
    assert heading.startswith("<Program f: 3 inputs, 1 output,") and heading.endswith("native>")
    assert all(line.startswith("  test_paths.py, line ") for line in lines)
    assert [line.partition(": ")[2] for line in lines] == [
        '`side = "right" if x > 0 else "left"`: '
        "guarded, as its sides give things of different kinds",
        "`for i in range(100):`: a loop",
        "`total += v[0] * i if v[1] > i else TABLE[v[2]]`: a choice",
        "`for x in v:`: written out",
    ]


def test_stray_rows_soon_stop_paying_for_a_costly_watch(monkeypatch):
    table = list(map(float, range(20_000)))

    def entries(x):  # A generator is not captured.
        yield x[0] * table[x[1]]

    def f(x):
        return sum(entries(x))

    program = ac.compile(f, np.array([1.0, 0.0]))
    program(np.array([1.0, 0.0]))
    for i in range(1, 200):
        assert program(np.array([2.0, i])) == 2 * i
    missed, general = [], program._value  # The short cut leaves a row to this.
    monkeypatch.setattr(program, "_value", lambda *a: missed.append(a) or general(*a))
    for _ in range(300):  # These are on the first path, which is soon tried again.
        assert program(np.array([2.0, 0.0])) == 0
    assert 10 < len(missed) < 300
