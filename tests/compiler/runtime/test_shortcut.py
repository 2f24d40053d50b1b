"""The short cuts give what the general route gives, for whatever they are handed."""

import inspect
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core.compiler import threads
from autograd_core.compiler.capture import purity
from autograd_core.compiler.runtime import kernel, mean

ROWS = np.random.default_rng(0).uniform(1, 2, (40, 12))


class Line:
    def __init__(self):
        self.w = [ac.Value(i / 10) for i in range(12)]

    def __call__(self, row):
        if row[0] < 0:
            raise ValueError("a bad row")
        return ac.sqrt(ac.dot(self.w, row).relu())

    def by_hand(self, rows):
        loss = ac.mean([self(row.tolist()) for row in rows])
        loss.backward()
        return self.taken(loss.data)

    def taken(self, loss):
        found = np.append(ac.get_grad(self.w), loss)
        ac.set_grad(self.w, 0)
        return found


class Matrix(Line):
    def __init__(self):
        self.w = [ac.Value(1 + i / 10) for i in range(24)]

    def __call__(self, row):
        if row[0] < 0:
            raise ValueError("a bad row")
        return ac.dot(self.w[:12], row).relu() + ac.dot(self.w[12:], row).relu()


def test_a_clean_batch_takes_the_short_cut_and_follows_the_weights(monkeypatch):
    f = Line()
    program = ac.compile(f, ROWS[0])
    program.backward(ROWS)
    monkeypatch.setattr(mean, "Shares", None)
    for count in 40, 3, 17:
        f.taken(0)
        f.w[count % 12].data += 1
        assert_allclose(f.taken(program.backward(ROWS[:count])), f.by_hand(ROWS[:count]))
    stored = pickle.loads(pickle.dumps(ROWS))  # Its dtype is another object.
    stored.flags.writeable = False
    assert_allclose(f.taken(program.backward(stored)), f.by_hand(ROWS))
    many = np.tile(ROWS, (1000, 1))  # Enough for two threads.
    assert_allclose(f.taken(program.backward(many)), f.by_hand(ROWS))


@pytest.fixture
def three_threads(monkeypatch):
    """Even `ROWS` are shared out, as 16, 16 and 8."""
    monkeypatch.setattr(kernel, "thread_work", lambda weights: 1)
    monkeypatch.setattr(kernel.Kernels, "_live", {})
    monkeypatch.setattr(threads, "get_threads", lambda: 3)


def test_every_share_of_a_batch_follows_the_weights_and_draws_in_turn(three_threads, monkeypatch):
    f, lone = Line(), ac.Datum(1.0)

    def noisy(row):
        return f(row) * lone * ac.random.normal()

    def result(backward):
        ac.random.seed(0)
        return [*f.taken(backward(ROWS)), ac.random.uniform().data]

    def by_hand(rows):
        loss = ac.mean([noisy(row.tolist()) for row in rows])
        loss.backward()
        return loss.data

    program = ac.compile(noisy, ROWS[0])
    general = result(program.backward)
    monkeypatch.setattr(mean, "Shares", None)
    assert result(program.backward) == general
    for value in f.w[3], lone:
        value.data += 1
        assert_allclose(result(program.backward), result(by_hand))


@pytest.mark.parametrize("row", [0, 20, 39])
def test_trouble_in_any_share_is_left_to_the_general_route(three_threads, row):
    f = Matrix()
    program = ac.compile(f, ROWS[0])
    f.taken(program.backward(ROWS))
    rows = ROWS.copy()
    rows[row, 1:] = -np.inf  # Native code finds 0 * inf.
    assert_allclose(f.taken(program.backward(rows)), f.by_hand(rows))
    rows[row, 0] = -1
    with pytest.raises(ValueError, match="a bad row"):
        program.backward(rows)
    assert not ac.get_grad(f.w).any()


def test_other_batches_take_the_general_route():
    f = Line()
    program = ac.compile(f, ROWS[0])
    f.taken(program.backward(ROWS))
    dead = ROWS * np.r_[1, -np.ones(11)]
    for rows in ROWS[::2], np.asfortranarray(ROWS), ROWS.astype(np.float32), dead:
        assert_allclose(f.taken(program.backward(rows)), f.by_hand(rows))
    assert not (program.grad(dead).any() or program.grad(dead).any())
    for call in program.backward, program.grad:
        with pytest.raises(ValueError, match="a bad row"):
            call(np.vstack([ROWS, -ROWS[:1]]))
    with pytest.raises(ValueError, match="recorded on 12 inputs"):
        program.backward(ROWS[:, :11].copy())
    assert not ac.get_grad(f.w).any()


def test_draws_and_extras_are_the_same_by_either_route():
    w = ac.Value(0.5)

    def f(row):
        y = w * row[0] * ac.random.normal() + ac.random.uniform()
        return y * y, {"y": y}

    def results(program, plain):
        ac.random.seed(1)
        w.grad = 0
        (value, extras), gradient = program.value_and_grad(ROWS[0])
        found = [value, extras["y"], *gradient, *plain(ROWS), *plain.grad(ROWS)[:, 0]]
        found += [plain.backward(ROWS), plain.backward(ROWS[0]), w.grad]
        return [*found, ac.random.uniform().data]

    programs = ac.compile(f, ROWS[0], has_aux=True), ac.compile(lambda row: f(row)[0], ROWS[0])
    general = results(*programs)  # A kernel's first call has no short cut.
    assert_allclose(results(*programs), general, rtol=1e-14)


def test_a_jacobian_made_line_by_line_is_the_closed_form_by_either_route():
    x = np.linspace(1, 2, 60)
    program = ac.compile(lambda x: x / ac.sqrt(ac.dot(x, x)), x)
    want = (np.eye(60) - np.outer(x, x) / (x @ x)) / np.sqrt(x @ x)
    for _ in range(2):
        assert_allclose(program.jacobian(x), want)
        assert_allclose(program.jacobian([x, 2 * x]), [want, want / 2])


def test_one_row_may_have_any_strides_but_not_any_shape():
    program = ac.compile(lambda x: x[0] - 2 * x[2], np.zeros(3))
    program(np.zeros(3))
    assert program(np.arange(9.0)[::-4]) == 8
    assert program(np.array([9, 0, 4], ">f8")) == 1
    assert program(np.broadcast_to(1.0, 3)) == -1
    assert program(np.ones((1, 3))).tolist() == [-1]
    with pytest.raises(ValueError, match="recorded on 3 inputs"):
        program(np.ones(4))


def test_a_table_of_any_form_gives_the_same_values():
    program = ac.compile(lambda x: [x[0] - x[11], x[1]], ROWS[0])
    want = np.column_stack([ROWS[:, 0] - ROWS[:, 11], ROWS[:, 1]])
    unaligned = np.frombuffer(b" " + ROWS.tobytes(), offset=1).reshape(ROWS.shape)
    wider = np.hstack([ROWS, ROWS])
    for rows in ROWS, ROWS, ROWS.T.copy().T, ROWS.astype(">f8"), unaligned, wider[:, :12]:
        assert_allclose(program(rows), want)
    assert program(ROWS[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="recorded on 12 inputs"):
        program(wider)


def test_a_table_that_the_short_cut_turns_away_is_not_offered_to_it_again(monkeypatch):
    program = ac.compile(Line(), ROWS[0])
    program(ROWS)
    monkeypatch.setattr("autograd_core.compiler.program.many_rows", None)
    with pytest.raises(ValueError, match="a bad row"):
        program(np.vstack([ROWS, -ROWS[:1]]))


class Locked(ac.Program):
    def __getstate__(self):
        return super().__getstate__() | {"lock": None}


def test_a_program_can_be_inspected_and_subclassed_as_any_python_object():
    program = Locked(abs, 1.0)
    program.lock = threading.Lock()
    assert list(inspect.signature(program).parameters) == ["x", "args"]
    assert [pickle.loads(pickle.dumps(program, protocol))(-2.0) for protocol in (0, 5)] == [2, 2]


def test_a_program_within_a_recording_is_still_refused():
    inner = ac.compile(lambda row: row[0] * ac.random.normal(), ROWS[0])
    inner(ROWS[0])
    with pytest.raises(ac.ReplayError, match=r"reads \.data"):
        ac.compile(lambda x: x * inner(ROWS[0]), 1.0)


def test_an_invisible_program_refuses_effects_and_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(purity, "is_alone", lambda: True)  # The test runner may have threads.
    log = []
    for f in (lambda x: log.append(1) or x), (lambda x: print(end="") or x):
        with pytest.raises(ac.ReplayError, match=r"writes to|prints"):
            ac.compile(f, 1.0, invisible=True)
    assert log == []
    scale = [1.0]
    program = ac.compile(lambda x: scale[0] * np.exp(x), 0.0, invisible=True)
    assert program(0.0) == 1
    scale.append(2.0)
    with pytest.raises(ac.ReplayError, match="has changed"):
        program(0.0)
