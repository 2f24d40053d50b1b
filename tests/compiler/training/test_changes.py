"""A descent equals an eager loop whatever changes between its runs, and does not keep compiling."""

import types

import numpy as np
import pytest

import autograd_core as ac
from autograd_core.compiler.llvm import jit


class Problem:
    """A line to fit, with everything that a descent reads within reach."""

    def __init__(self, size=6, rows_as=np.array):
        self.weights, self.fixed = [ac.Value(0.5), ac.Value(-0.5)], ac.Value(1.0)
        self.rows = rows_as(np.random.default_rng(0).normal(size=(size, 2)).tolist())
        self.state, self.settings = np.zeros((1, 2)), np.ones((1, 2))
        self.shift, self.scales, self.friction, self.calls = 0.0, np.ones(1), 0.9, 0

    def loss(self, row):
        self.calls += 1
        line = self.weights[0] * row[0] + self.weights[1] * self.fixed
        return self.scales[0] * (line + self.shift - row[1]) ** 2

    def rule(self, weight, grad, state, settings, rate, step):
        velocity = self.friction * state[0] + grad
        return weight - rate * settings[0] * velocity, (velocity,)

    def descent(self, batch_size=3, **options):
        arguments = self.loss, self.rows, self.weights, self.rule, self.state
        return ac.Descent(*arguments, batch_size=batch_size, settings=self.settings, **options)

    def natively(self, epochs, change):
        with self.descent() as descent:
            for _ in range(epochs):
                descent.run([np.arange(len(self.rows))], 0.01)
                change(self)
        return ac.get_data(self.weights)

    def by_hand(self, epochs, change):
        for _ in range(epochs):
            for start in range(0, len(self.rows), 3):
                ac.set_grad(self.weights, 0)
                batch = self.rows[start : start + 3]
                ac.mean([self.loss(list(map(ac.Value, row))) for row in batch]).backward()
                options = {"rate": 0.01, "step": 1, "settings": self.settings}
                ac.update(self.weights, self.rule, self.state, **options)
            change(self)
        return ac.get_data(self.weights)


def once(change):
    def first_time(problem):
        if not vars(problem).setdefault("changed", False):
            problem.changed = True
            change(problem)

    return first_time


CHANGES = {
    "an attribute": lambda p: setattr(p, "shift", 1.0),
    "an array": lambda p: p.scales.fill(2),
    "the rule's attribute": lambda p: setattr(p, "friction", 0.5),
    "a fixed Value": lambda p: setattr(p.fixed, "data", 3.0),
    "a weight": lambda p: setattr(p.weights[0], "data", 3.0),
    "the state": lambda p: p.state.fill(7),
    "the settings": lambda p: p.settings.fill(2),
    "a row": lambda p: p.rows[0].__setitem__(0, 4.0),
}


@pytest.mark.parametrize("size", [6, 1200], ids=["eager steps", "new code"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_runs(name, size):
    change = once(CHANGES[name])
    np.testing.assert_allclose(Problem(size).natively(2, change), Problem(size).by_hand(2, change))


@pytest.mark.parametrize("rows_as", [list, np.asfortranarray])
def test_rows_that_had_to_be_copied_are_read_again(rows_as):
    got, want = Problem(6, rows_as), Problem()
    np.testing.assert_allclose(got.natively(2, CHANGES["a row"]), want.by_hand(2, CHANGES["a row"]))


@pytest.fixture
def compilations(monkeypatch):
    made, code = [], jit.Code
    monkeypatch.setattr(jit, "Code", lambda *arguments: made.append(0) or code(*arguments))
    return made


def drift(problem):
    problem.shift += 0.0123


def test_changes_that_keep_coming_are_not_each_compiled(compilations):
    np.testing.assert_allclose(Problem().natively(60, drift), Problem().by_hand(60, drift))
    assert len(compilations) <= 2


def test_long_epochs_repay_compiling_after_each_change():
    problem = Problem(3000)
    problem.natively(3, drift)
    assert problem.calls < 20


def test_short_epochs_return_to_native_code_once_the_changes_stop():
    problem = Problem()
    problem.natively(600, once(drift))
    assert problem.calls < 6 * 300


@pytest.mark.parametrize("name", ["a row", "a fixed Value", "a weight", "the state"])
def test_what_is_read_afresh_needs_no_call_of_the_loss(name):
    changed, untouched = Problem(), Problem()
    changed.natively(3, CHANGES[name])
    untouched.natively(3, id)
    assert changed.calls == untouched.calls


def test_a_failed_recording_does_not_leave_old_code_in_use():
    problem = Problem(3000)
    descent, orders = problem.descent(), [np.arange(3000)]
    problem.shift, problem.friction = 1.0, None
    with pytest.raises(TypeError):
        descent.run(orders, 0.01)
    problem.friction = 0.9
    with descent:
        descent.run(orders, 0.01)
    want = Problem(3000)
    want.shift = 1.0
    np.testing.assert_allclose(ac.get_data(problem.weights), want.by_hand(1, id))


def test_captured_follows_a_change():
    problem = Problem()
    descent = problem.descent()
    problem.fixed = new = ac.Value(2.0)
    calls = problem.calls
    assert {id(x) for x in descent.captured} == {id(x) for x in [*problem.weights, new]}
    assert problem.calls == calls


class Centred(Problem):
    mean = 0.0

    def loss(self, row):
        self.mean = 0.9 * self.mean + 0.1 * (self.weights[0] * row[0]).detach()
        return (self.weights[0] * row[0] - self.mean + self.weights[1] - row[1]) ** 2


class Dropping(Problem):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def loss(self, row):
        return super().loss(row) * (self.rng.random() < 0.7)


@pytest.mark.parametrize("kind", [Centred, Dropping])
def test_a_loss_with_state_or_chance_trains_as_in_an_eager_loop(kind):
    with pytest.warns(ac.EagerWarning):
        np.testing.assert_allclose(kind().natively(3, id), kind().by_hand(3, id), rtol=1e-12)


class Looping(Problem):
    def __init__(self):
        super().__init__(60)
        self.scales = np.ones(300)

    def loss(self, row):
        total = 0.0
        for scale in self.scales:
            total = 0.99 * total + scale * (self.weights[0] * row[0] - row[1]) ** 2 / 300
        return total


def test_an_array_that_a_native_loop_reads_may_change():
    change = CHANGES["an array"]
    np.testing.assert_allclose(Looping().natively(2, change), Looping().by_hand(2, change))


class Noisy(Problem):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def rule(self, weight, grad, state, settings, rate, step):
        return weight - rate * grad + 0.1 * self.rng.normal(size=np.shape(weight)), state


class Shaking(Noisy):
    def rule(self, weight, grad, state, settings, rate, step):
        return weight - rate * grad + 0.1 * self.rng.normal(), state


class Counting(Problem):
    ticks = 0

    def rule(self, weight, grad, state, settings, rate, step):
        self.ticks += 1
        return weight - rate * grad / self.ticks, state


class Peeking(Problem):
    def rule(self, weight, grad, state, settings, rate, step):
        return weight - rate * grad * self.weights[0].data, state


@pytest.mark.parametrize(
    ("kind", "culprit"),
    [(Noisy, "as one array"), (Shaking, "`rng`"), (Counting, "ticks`"), (Peeking, "a Value")],
)
def test_a_rule_with_chance_or_state_runs_once_a_step(kind, culprit):
    with pytest.warns(ac.EagerWarning, match=f"update rule.*{culprit}") as caught:
        np.testing.assert_allclose(kind().natively(3, id), kind().by_hand(3, id))
    assert len(caught) == 1


@pytest.mark.parametrize("eager", [False, True])
def test_the_gradient_of_the_latest_step_and_part_of_an_epoch(eager):
    w, box = ac.Value(0.0), types.SimpleNamespace(k=1.0)
    descent = ac.Descent(
        lambda r: box.k * w * r[0],
        [[1], [2], [4], [8], [16]],
        [w],
        lambda weight, grad, *_: (weight - grad, ()),
        np.empty((0, 1)),
        batch_size=2,
        max_norm=1e-9,
    )
    box.k += eager
    for steps, mean, made, epochs in (2, 6, 2, 0), (None, 16, 5, 1):
        descent.run([range(5)], 1.0, steps)
        assert descent.gradient.tolist() == [box.k * mean]
        assert (descent.steps, len(descent.losses)) == (made, epochs)
    with pytest.raises(ValueError, match="have 3 steps"):
        descent.run([range(5)], 1.0, 4)


@pytest.mark.parametrize("size", [1e100, 1e200, 4e307])
def test_a_huge_gradient_is_clipped_to_its_direction(size):
    weights = [ac.Value(0.0), ac.Value(0.0)]
    arguments = weights, lambda weight, grad, *_: (weight - grad, ()), np.empty((0, 2))
    rows = [[3 * size, 4 * size]]
    with ac.Descent(lambda r: ac.dot(weights, r), rows, *arguments, batch_size=1, max_norm=1) as d:
        d.run([[0]], 1.0)
    assert ac.get_data(weights) == pytest.approx([-0.6, -0.8], rel=1e-12)
    ac.set_grad(weights, rows[0])
    ac.update(*arguments, rate=1.0, step=1, max_norm=1)
    assert ac.get_data(weights) == pytest.approx([-1.2, -1.6], rel=1e-12)


@pytest.mark.once
def test_a_constant_that_keeps_changing_is_not_compiled_again_without_a_word():
    def anneal(problem):
        problem.shift += 0.125

    with pytest.warns(ac.EagerWarning, match="compiled again and again"):
        Problem(size=6000).natively(40, anneal)
