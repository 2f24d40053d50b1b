"""The native loop takes its short cuts, and makes its checks."""

import re

import numpy as np
import pytest

import autograd_core as ac
from autograd_core.compiler import costs
from autograd_core.compiler import threads as pool
from autograd_core.compiler.llvm import jit


@pytest.fixture
def calls(monkeypatch):
    """For each call of native code, the number of threads that it was given."""
    made, run_all = [], pool.run_all
    monkeypatch.setattr(pool, "run_all", lambda f, x, y: made.append(len(x)) or run_all(f, x, y))
    return made


@pytest.fixture
def assemblies(monkeypatch):
    made, code = [], jit.Code
    monkeypatch.setattr(jit, "Code", lambda text, *rest: made.append(text) or code(text, *rest))
    return made


def plain(weight, grad, state, settings, rate, step):
    return weight - rate * grad, ()


def descent_of(inputs, units, batch_size, rule=plain):
    matrix = [[ac.Value(0.01) for _ in range(inputs)] for _ in range(units)]
    weights = [w for line in matrix for w in line]
    return ac.Descent(
        lambda row: ac.sum([ac.dot(line, row) ** 2 for line in matrix]),
        np.ones((batch_size, inputs)),
        weights,
        rule,
        np.empty((0, len(weights))),
        batch_size=batch_size,
    )


def run(descent, batch_size, steps):
    descent.run(np.zeros((steps, batch_size), int), 1e-6)


@pytest.mark.parametrize(
    ("inputs", "batch_size", "steps", "used"),
    [(4, 16, 5000, 1), (64, 128, 200, 2), (64, 128, 1, 1)],
    ids=["small steps", "large steps", "a short run"],
)
def test_a_run_is_one_call_on_the_threads_that_repay_waking(
    inputs, batch_size, steps, used, calls, threads
):
    threads(2)
    run(descent_of(inputs, inputs // 2, batch_size), batch_size, steps)
    assert calls == [used]


def test_a_long_run_comes_up_for_ctrl_c(calls, monkeypatch):
    monkeypatch.setattr(costs, "CALL_WORK", 100_000)
    run(descent_of(4, 2, 1), 1, 1000)
    assert 2 < len(calls) < 100


def test_the_loop_follows_a_weight_to_another_path(calls):
    w = ac.Value(-1.0)
    arguments = [[0]], [w], plain, np.empty((0, 1))
    with ac.Descent(lambda row: w * (-2, -1)[bool(w > 0)], *arguments, batch_size=1) as descent:
        descent.run(np.zeros((1000, 1), int), 1.0)
    assert w.data == 1000
    assert len(calls) < 200


def test_an_equal_descent_reuses_the_code(assemblies):
    descent_of(3, 5, 4)
    before = len(assemblies)
    descent_of(3, 5, 4)
    assert len(assemblies) == before


def test_the_rows_of_a_batch_share_vectors(assemblies):
    w = ac.Value(1.0)
    arguments = np.ones((8, 1)), [w], plain, np.empty((0, 1))
    ac.Descent(lambda row: row[0] / (w + 0.3173), *arguments, batch_size=8)
    assert re.search(r"fdiv <\d+ x double>", assemblies[-1])


def test_what_all_weights_share_is_computed_once_a_step(assemblies):
    descent_of(3, 2, 1, lambda weight, grad, *rest: (weight - grad * ac.floor(rest[-1] / 7), ()))
    assert "llvm.floor.f64" in assemblies[-1] and "llvm.floor.v" not in assemblies[-1]


def test_a_weight_that_overflows_is_caught_at_that_step():
    w = ac.Value(0.0)
    descent = ac.Descent(
        lambda row: -1e-9 * w,
        [[0]],
        [w],
        lambda w, *_: (w + 1e308, ()),
        np.empty((0, 1)),
        batch_size=1,
    )
    with pytest.raises(ac.DivergenceError, match="step 2: the update"), descent:
        run(descent, 1, 2)
    assert w.data == 1e308


def test_detect_anomaly_sees_inside_a_descent():
    w = ac.Value(1.0)
    arguments = [[-1.0]], [w], plain, np.empty((0, 1))
    descent = ac.Descent(lambda row: w * ac.where(row[0].log() > 0, 1, 2), *arguments, batch_size=1)
    with ac.detect_anomaly(), pytest.raises(FloatingPointError, match="log"):
        run(descent, 1, 1)


def test_a_diverged_batch_is_not_gone_through_eagerly():
    matrix, calls = [[ac.Value(1e200) for _ in range(8)] for _ in range(8)], []

    def f(row):
        calls.append(None)
        return ac.sum([ac.dot(line, row).relu() ** 2 for line in matrix])

    weights = [w for line in matrix for w in line]
    descent = ac.Descent(
        f, np.full((200, 8), 1e200), weights, plain, np.empty((0, 64)), batch_size=200
    )
    with pytest.raises(ac.DivergenceError):
        run(descent, 200, 1)
    assert len(calls) < 10


def test_decaying_state_reaches_zero_and_does_not_stay_subnormal():
    w, state = ac.Value(1e-320), np.array([[1e-300], [1e-307]])

    def rule(weight, grad, state, *_):
        return weight, (0.9 * state[0], state[1])

    with ac.Descent(lambda row: w * row[0], [[0]], [w], rule, state, batch_size=1) as descent:
        run(descent, 1, 1000)
    assert (w.data, *state.ravel()) == (1e-320, 0, 1e-307)
