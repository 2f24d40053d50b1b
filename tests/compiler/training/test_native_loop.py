"""The native loop takes its short cuts, and makes its checks."""

import re

import numpy as np
import pytest

import autograd_core as ac
from autograd_core.compiler import costs
from autograd_core.compiler import threads as pool
from autograd_core.compiler.llvm import jit, lookups
from autograd_core.compiler.runtime import kernel
from autograd_core.compiler.training import trainer


@pytest.fixture
def calls(monkeypatch):
    """For each call of native code, the number of threads that it was given."""
    made, run_all = [], pool.run_all
    monkeypatch.setattr(pool, "run_all", lambda f, x: made.append(len(x)) or run_all(f, x))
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
    [(4, 16, 5000, 1), (64, 512, 100, 2), (64, 128, 1, 1)],
    ids=["small steps", "large steps", "a short run"],
)
def test_a_run_is_one_call_on_the_threads_that_repay_waking(
    inputs, batch_size, steps, used, calls, threads
):
    threads(2)
    run(descent_of(inputs, inputs // 2, batch_size), batch_size, steps)
    assert calls == [used]


@pytest.mark.parametrize(("together", "mostly"), [(0.6, 2), (1.5, 1)])
def test_one_thread_takes_over_while_that_is_quicker(together, mostly, calls, threads, monkeypatch):
    threads(2)
    monkeypatch.setattr(costs, "THREAD_WORK", 0)
    monkeypatch.setattr(costs, "STRETCH_WORK", 1)
    results, pace = [], trainer.Pace.note
    for seconds in {1: 1.0, 2: together}, {1: 1.0, 2: 0.0}:

        def note(self, _, steps, seconds=seconds):
            pace(self, seconds[calls[-1]] * steps, steps)

        monkeypatch.setattr(trainer.Pace, "note", note)
        descent = descent_of(64, 16, 64)  # Worth two threads at any vector width.
        run(descent, 64, 200)
        results.append(descent.losses)
        if len(results) == 1:
            assert len(calls) > calls.count(mostly) > 0.8 * len(calls)
    assert results[0] == results[1]


@pytest.mark.parametrize(("together", "longest"), [(1.4, 1000), (2.0, 100)])
def test_a_hopeless_trial_of_the_threads_ends_at_once(together, longest):
    pace, trials = trainer.Pace(), [0]
    for _ in range(200):
        steps = pace.stretches * 400
        trials[-1:] = [trials[-1] + steps] if pace.shared else [trials[-1], 0]
        pace.note(steps * 5e-6 * (together if pace.shared else 1), steps)
    assert max(trials[1:]) == longest


def sparse_model(rows):
    """Two tables with a matrix between them, one lone weight, and the loss of a pair of indices."""
    rng = np.random.default_rng(0)
    left, matrix, right = (
        [list(map(ac.Value, line)) for line in rng.normal(size=(n, 4))] for n in (rows, 4, 20)
    )
    bias = ac.Value(0.5)

    def loss(row):
        mixed = [ac.dot(line, left[row[0]]) for line in matrix]
        return (ac.dot(mixed, right[row[1]]) + bias + left[3][0]).tanh() ** 2

    return loss, [bias, *(w for line in left + matrix + right for w in line)]


def heavy(weight, grad, state, settings, rate, step):
    return weight - rate * (grad + state[0]), (0.5 * state[0] + grad,)


def decaying(weight, grad, state, settings, rate, step):
    return weight - rate * (grad + 0.1 * weight), ()


@pytest.mark.parametrize(
    ("rule", "batch_size", "max_norm"), [(plain, 16, 0.1), (heavy, 16, None), (decaying, 1, None)]
)
def test_only_the_touched_pages_of_a_table_are_cleared(
    rule, batch_size, max_norm, assemblies, threads, monkeypatch
):
    threads(2)
    monkeypatch.setattr(costs, "SHARE_WORK", 1)
    rows = np.random.default_rng(1).integers([300, 20], size=(35, 2))
    orders, results = [np.arange(35)] * 2, []
    for fewest in 1, 1000:
        monkeypatch.setattr(lookups, "_FEWEST_PAGES", fewest)
        monkeypatch.setattr(kernel.Kernels, "_live", {})
        loss, weights = sparse_model(300)
        state = np.zeros((int(rule is heavy), len(weights)))
        options = {"batch_size": batch_size, "max_norm": max_norm}
        with ac.Descent(loss, rows, weights, rule, state, **options) as descent:
            descent.run(orders, 0.1)
        results.append([ac.get_data(weights), descent.gradient])
        assert ("store i8 1" in assemblies[-1]) == (fewest == 1)
    np.testing.assert_allclose(*results, rtol=1e-12, atol=1e-15)


def test_plain_descent_sees_a_nan_in_a_row_that_it_never_looks_up(monkeypatch):
    monkeypatch.setattr(lookups, "_FEWEST_PAGES", 1)
    loss, weights = sparse_model(301)
    weights[600].data = np.nan
    descent = ac.Descent(loss, [[0, 0]], weights, plain, np.empty((0, len(weights))), batch_size=1)
    with pytest.raises(ac.DivergenceError):
        run(descent, 1, 2)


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


def test_the_square_roots_of_an_update_are_good_to_the_last_place(calls):
    def rule(weight, grad, state, settings, rate, step):
        return weight - grad, (ac.minimum(ac.sqrt(settings[0]), 1e200),)

    def roots(numbers):
        weights, state = [ac.Value(0.0) for _ in numbers], np.zeros((1, len(numbers)))
        arguments = lambda row: weights[0] * row[0], [[1.0]], weights, rule, state
        with ac.Descent(*arguments, batch_size=1, settings=[numbers]) as descent:
            descent.run([[0]], 1.0)
        return state[0]

    edges = np.repeat([0.0, 5e-324, 1e-310, 4.0, np.finfo(float).max, np.inf], 16)
    numbers = np.append(edges, 10 ** np.random.default_rng(0).uniform(-300, 300, 2000))
    np.testing.assert_array_max_ulp(roots(numbers), np.minimum(np.sqrt(numbers), 1e200), 1)
    assert calls == [1]
    for bad in -1.0, -np.inf, np.nan:
        with pytest.raises(ac.DivergenceError):
            roots(np.append(np.ones(15), bad))
