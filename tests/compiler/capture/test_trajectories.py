"""What a loop has filled is taken as an array, or a window at a time, and stays a loop."""

import numpy as np
import pytest
from agreement import agrees, assert_close, captured, fates, natively
from numpy.lib.stride_tricks import sliding_window_view

import autograd_core as ac

ROWS = np.array([[0.3, 0.5, 0.7], [0.4, -0.2, 0.9]])
Y = np.random.default_rng(0).normal(size=60)


def simulated(x, y, first=0.0):
    states = [first]
    for push in y[:-1]:
        states.append(x[0] * states[-1] + x[1] * push)
    return states


def as_an_array(x, y):
    return np.mean(np.tanh(ac.array(simulated(x, y)) - y) ** 2)


def as_bare_objects(x, y):
    states = np.array(simulated(x, y))
    return np.mean((states - y) ** 2) + np.sum(np.diff(states) / 3) + np.sum(np.exp(states * x[2]))


def all_values(x, y):
    return np.log(np.asarray(simulated(x, y, x[2])) ** 2 + 1) @ y


def as_it_is(x, y):
    states = simulated(x, y)
    return np.sum((y - states) ** 2) + ac.dot(states, y) + ac.logsumexp(states)


def in_pairs(x, y):
    states = [(1.0, x[2])]
    for push in y[1:]:
        a, b = states[-1]
        states.append((x[0] * b + push, x[1] * a))
    table = np.array(states)
    return np.sum((table[:, 0] - y) ** 2) + table.mean(axis=0)[1] + (table * x[0])[-1] @ x[1:]


def in_place(x, y):
    states = ac.array(np.zeros(len(y)))
    for i in range(1, len(y) - 4):
        states[i] = x[0] * states[i - 1] + x[1] * y[i]
    return np.max((states - y) ** 2) + np.sum(states[2:] * y[:-2])


def autoregression(x, y):
    return sum((y[i] - np.dot(x, y[i - 3 : i])) ** 2 for i in range(3, len(y)))


def in_blocks(x, y):
    table, total = y.reshape(-1, 2), 0.0
    for i in range(len(table) // 3):
        block = table[3 * i : 3 * (i + 1)]
        total = x[0] * total + (x @ block)[1] * y[i : i + 40 - 30].mean()
    return total


def remembering(x, y):
    states = [0.0, 1.0, x[2]]
    for i in range(len(y)):
        states.append(np.tanh(ac.dot(x, states[-3:]) + y[i]) * sum(states[i : i + 2]))
    return states[-1]


LOOPS = [as_an_array, as_bare_objects, all_values, as_it_is, in_pairs, in_place]
LOOPS += [autoregression, in_blocks, remembering]


@pytest.mark.once
@pytest.mark.parametrize("closure", [False, True])
@pytest.mark.parametrize("f", LOOPS)
def test_it_stays_a_loop(f, closure):
    y = np.tile(Y, 5)
    program = captured(lambda x: f(x, y), ROWS) if closure else captured(f, ROWS, y)
    assert "a loop" in fates(program)
    assert not any(x.startswith(("unrolled", "a Value")) for x in fates(program))


@pytest.mark.once
@pytest.mark.parametrize("f", [as_bare_objects, autoregression])
def test_other_lengths_and_second_derivatives_need_no_new_recording(f):
    program, y = ac.compile(f, ROWS[0], Y), np.tile(Y, 2)[:77]
    want = ac.hessian(f)(ROWS[1], y)
    with natively():
        assert_close(program.hessian(ROWS[1], y), want)


def clipped(x, y):
    return sum(x[0] * y[i : i + 3].sum() for i in range(len(y)))


def wrapping(x, y):
    return sum(x[0] * y[i - 5 : i - 2].sum() for i in range(len(y)))


def growing(x, y):
    return sum(x[0] * y[:i].sum() for i in range(len(y)))


def seen_through_a_view(x, y):
    states = ac.array(np.zeros(len(y)))
    first, _ = np.split(states, 2)
    for i in range(1, 60):
        states[i] = x[0] * states[i - 1] + y[i]
    return first[7] * x[1]


def written_after_a_slice(x, y):
    states = ac.array(np.zeros(len(y)))
    for i in range(1, len(y) - 1):
        states[i] = x[0] * states[i - 1] + y[i]
    later = states[1:]
    states[len(y) - 1] = x[2]
    return later.sum()


def written_after_a_window(x, y):
    own, total = y * 1.0, 0.0
    for i in range(40):
        seen = own[i : i + 2]
        own[i] = 5.0
        total += x[0] * seen[0]
    return total


def seen_in_other_ways(x, y):
    states = ac.array(np.zeros(len(y)))
    others = ac.array(np.zeros(len(y)))
    windows, flat = sliding_window_view(states, 3), others.flat
    for i in range(1, 100):
        states[i] = x[0] * states[i - 1] + y[i]
    for i in range(1, 100):
        others[i] = x[0] * others[i - 1] + y[i]
    return windows[5, 1] + flat[7] * x[1]


def with_a_counter(x, y):
    return x[1] * (np.array([(i, x[0] * v) for i, v in enumerate(y)])[:, 0].sum() & 2)


def from_a_plain_start(x, y):
    return x[0] if isinstance(np.array(simulated(x, y))[0], float) else x[1]


def added_to_a_list(x, y):
    pair = [x[0], x[1]]
    pair += np.ones(2)
    return pair[0] * pair[1]


def joined_as_lists(x, y):
    return ac.sum(simulated(x, y) * 2 + simulated(x, y))


def largest_with_a_nan(x, y):
    return np.max(np.array(simulated(x, y)) + np.where(y == y[5], np.nan, 0.0))


@pytest.mark.once
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::autograd_core.EagerWarning")
@pytest.mark.parametrize(
    "f",
    [
        *(clipped, wrapping, growing, seen_through_a_view, written_after_a_slice),
        *(written_after_a_window, joined_as_lists, largest_with_a_nan),
        *(seen_in_other_ways, with_a_counter, from_a_plain_start, added_to_a_list),
    ],
)
def test_what_only_looks_so_still_gives_the_eager_answer(f):
    y = np.tile(Y, 5)
    agrees(f, ROWS, y)
    agrees(lambda x: f(x, y), ROWS)


@pytest.mark.parametrize("f", [clipped, wrapping])
def test_a_window_that_the_example_clips_is_native_from_the_start(f):
    captured(f, ROWS, Y)


def test_gaps_in_the_data_do_not_send_bare_objects_to_eager_mode():
    def f(x, y):
        squares = (np.array(simulated(x, np.nan_to_num(y))) / 2 - y) ** 2
        return np.nansum(x[2] + squares)

    captured(f, ROWS, np.where(Y > 1, np.nan, Y))


def test_a_plain_float_among_bare_objects_raises_as_it_does_eagerly():
    def relative(x, y):
        return np.sum((np.array(simulated(x, y)) / y)[1:])

    program, y = captured(relative, ROWS, Y), np.append(0.0, Y)
    with pytest.raises(ZeroDivisionError):
        program(ROWS[0], y)


def test_a_plain_float_among_bare_objects_has_no_method():
    def f(x):
        return np.sin(np.array([x if x > 0 else 0.0, x])).sum()

    with pytest.raises(TypeError, match="no callable sin method"):
        captured(f, [1.0, 2.0])(-1.0)
