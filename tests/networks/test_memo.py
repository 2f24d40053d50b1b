"""What `fit`, `predict` and `step` keep between calls saves work, and changes nothing else."""

import copy
import gc
import pickle
import threading
import warnings
import weakref
from functools import partial, wraps

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ac
import nn
from autograd_core.compiler import costs, threads
from autograd_core.compiler.capture import origins, purity
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.runtime import paths
from autograd_core.compiler.training import updater
from autograd_core.tape import outdated

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X[:, 0] * X[:, 1]


class Net(nn.Module):
    gain = 1.0

    def __init__(self):
        self.body, self.dropout = nn.MLP(3, [4, 1], "tanh", seed=0), nn.Dropout(0.2)
        self.shift = np.zeros(3)

    def forward(self, x):
        return self.gain * self.body(self.dropout(x + self.shift))


def fit(model, loss=nn.mse, **options):
    ac.random.seed(0)
    optimizer = nn.SGD(model.parameters(), 0.1)
    options = {"epochs": 1, "batch_size": 40, "seed": 0} | options
    return nn.fit(model, X, Y, loss=loss, optimizer=optimizer, **options)


def eagerly(model, rows):
    twin = copy.deepcopy(model).eval()
    return [twin(x).data for x in rows]


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    """The test runner may have threads."""
    monkeypatch.setattr(purity, "is_alone", lambda: True)


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], paths.record
    monkeypatch.setattr(paths, "record", lambda *args: made.append(1) or record(*args))
    return made


def test_later_calls_record_nothing(recordings):
    model = Net()
    fit(model)
    model.predict(X)
    recordings.clear()
    twin = copy.deepcopy(model)
    history = fit(model)
    assert_allclose(model.predict(X), eagerly(model, X), atol=1e-14)
    assert_allclose(model.predict(X[:1]), eagerly(model, X[:1]), atol=1e-14)
    assert not recordings
    assert history.loss == fit(twin).loss


CHANGES = {
    "a weight": lambda m: setattr(m.body.layers[0].neurons[1].w[2], "data", 3.0),
    "all weights": lambda m: ac.set_data(m.parameters(), 0.25),
    "another Value": lambda m: m.body.layers[0].neurons[1].w.__setitem__(2, ac.Value(3.0)),
    "an attribute": lambda m: setattr(m, "gain", 2.0),
    "an array": lambda m: m.shift.fill(1.0),
    "a layer": lambda m: setattr(m, "body", nn.MLP(3, [1], seed=1)),
    "an activation": lambda m: setattr(m.body.layers[0].neurons[0], "activation", ac.sin),
    "the class": lambda m: setattr(m, "__class__", Halved),
}


class Halved(Net):
    gain = 0.5


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_nothing_is_stale(change, recordings):
    model = Net()
    fit(model)
    model.predict(X)
    model.predict(X[:1])
    change(model)
    assert_allclose(model.predict(X[:1]), eagerly(model, X[:1]), atol=1e-14)
    assert_allclose(model.predict(X), eagerly(model, X), atol=1e-14)
    twin = copy.deepcopy(model)
    recordings.clear()
    history = fit(model)
    assert bool(recordings) == (change not in (CHANGES["a weight"], CHANGES["all weights"]))
    assert history.loss == fit(twin).loss


def test_another_loss_is_recorded_and_validation_is_without_dropout():
    model = Net()
    fit(model)
    twin = copy.deepcopy(model)
    history = fit(model, nn.half_sse, validation=(X, Y))
    assert history.loss == fit(twin, nn.half_sse).loss
    assert_allclose(history.val_loss, np.mean((eagerly(model, X) - Y) ** 2) / 2)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_validation_and_metrics_are_recorded_again_only_after_a_change(change, recordings):
    model = Net()
    options = {"validation": (X, Y), "metrics": {"mean": lambda outputs, y: outputs.mean()}}
    fit(model, **options)
    recordings.clear()
    fit(model, **options)
    assert not recordings
    change(model)
    history, outputs = fit(model, **options), eagerly(model, X)
    assert_allclose(history.val_loss, np.mean((outputs - Y) ** 2))
    assert_allclose(history.metrics["val_mean"], np.mean(outputs))


class Doubtful(Net):
    """Monte Carlo dropout: it stays on in evaluation mode."""

    def train(self, mode=True):
        super().train(mode)
        self.dropout.train(True)
        return self


def test_a_model_that_keeps_its_dropout_on_has_it_in_every_prediction():
    model, same = Doubtful(), np.ones((200, 3))
    assert model.predict(same).std() > 0 and model.predict(same).std() > 0
    assert np.std([model.predict(same[:1]) for _ in range(50)]) > 0


class Gates(nn.Module):
    def __init__(self):
        self.w = [ac.Value(x) for x in (1.0, 2.0, 3.0)]

    def forward(self, x):
        return [w * x[0] for w in self.w if w > 0]


def test_a_weight_may_change_how_many_outputs_there_are():
    model = Gates()
    assert model.predict(X).shape == (120, 3)
    model.w[1].data = -1.0
    assert_allclose(model.predict(X), X[:, :1] * [1, 3])


def test_noise_in_a_patched_function_is_not_frozen(monkeypatch):
    rng, dot = np.random.default_rng(0), ac.dot
    monkeypatch.setattr(ac, "dot", wraps(dot)(lambda w, x: dot(w, x) + rng.random()))
    with pytest.raises(ac.ReplayError):
        ac.compile(nn.Neuron(3, "linear"), X[0])


def test_a_recording_with_further_arguments_is_not_kept_for_one_without():
    shift = [0.0]
    reusable = ac.Reusable(lambda x, k=1.0: k * x[0] + shift[0])
    program, shift[0] = ac.compile(reusable, X[0]), 1.0
    assert_allclose(program(np.tile(X, (50, 1)), 3.0)[:120], 3 * X[:, 0] + 1)
    with ac.Descent(
        reusable, X, [], lambda w, g, state, *_: (w, state), np.empty((0, 0)), batch_size=120
    ) as descent:
        descent.run([range(120)], 0.1)
    assert_allclose(descent.losses, X[:, 0].mean() + 1)


def gained(x):
    return x


class Reading(Net):
    def forward(self, x):
        return super().forward(x) + len(self.body.layers[0].neurons[0].b.label)


class Unlabelled(Net):
    def forward(self, x):
        return ac.tanh(super().forward(x)) * getattr(gained, "gain", 1.0)


@pytest.mark.parametrize("change", ["patch", "patch within nn", "attribute", "label"])
def test_changes_outside_the_model_are_followed(change, monkeypatch):
    model = Reading() if change == "label" else Unlabelled()
    model.predict(X)
    if change == "patch":
        monkeypatch.setattr(ac, "tanh", ac.sin)
    elif change == "patch within nn":
        monkeypatch.setattr(ac, "dot", lambda w, x: ac.sum(w))
    elif change == "attribute":
        monkeypatch.setattr(gained, "gain", 2.0, raising=False)
    else:
        model.body.layers[0].neurons[0].b.label = ""
    assert_allclose(model.predict(X[:2]), eagerly(model, X[:2]), atol=1e-14)


def test_what_the_model_only_holds_is_not_watched(recordings):
    model = Net()
    model.scores = []
    model.predict(X)
    recordings.clear()
    model.scores.append(1.0)
    model.predict(X)
    assert not recordings


def test_a_large_array_is_not_compared_for_each_small_prediction(recordings):
    model = Net()
    model.shift = np.zeros(200_000)
    model.forward = lambda x: model.body(x) + model.shift[7]
    for _ in range(6):
        model.predict(X[:100])
    assert not recordings


def test_the_users_code_is_not_recorded_unasked_beside_another_thread(recordings, monkeypatch):
    monkeypatch.setattr(purity, "is_alone", origins.is_alone)
    own, stock, done = Net(), nn.Neuron(3), threading.Event()
    other = threading.Thread(target=lambda: done.wait())
    other.start()
    try:
        for model, count in (own, 0), (stock, 1):
            for _ in range(6):
                model.predict(X[:100])
            assert len(recordings) == count
    finally:
        done.set()
        other.join()


def test_small_predictions_say_nothing_without_llvm(monkeypatch):
    monkeypatch.setattr(jit, "host", lambda: None)
    monkeypatch.setattr(paths, "_said_no_llvm", False)
    model = nn.Neuron(3)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        for _ in range(6):
            model.predict(X[:100])
    assert not heard


class Keeping(Net):
    def forward(self, x):
        self.seen.append(x[0])
        return super().forward(x)


class Printing(Net):
    def forward(self, x):
        print("called")
        return super().forward(x)


def test_small_predictions_keep_their_effects_however_many_are_made(capsys):
    keeping, printing = Keeping(), Printing()
    keeping.seen = []
    for _ in range(8):
        keeping.predict(X[:80])
        printing.predict(X[:80])
    assert [x.data for x in keeping.seen] == X[:80, 0].tolist() * 8
    assert capsys.readouterr().out == "called\n" * 640


def test_many_small_predictions_come_to_be_compiled_and_still_check_their_input(recordings):
    model = nn.Neuron(3, "tanh", seed=0)
    first = model.predict(X[:1])
    assert not recordings
    for _ in range(500):
        last = model.predict(X[:1])
    assert recordings and last.shape == first.shape
    assert_allclose(last, first, rtol=1e-14)
    for bad in np.nan, -np.nan, np.inf, -np.inf:
        with pytest.raises(ValueError, match="in row 0, column 1"):
            model.predict(np.array([[0, bad, 0]]))
    assert model.predict(np.array([[0, 1e308, 0]])) ** 2 == 1
    with pytest.raises(ValueError, match="takes 3 inputs, but got 2"):
        model.predict(X[:, :2])


@pytest.fixture
def credit(monkeypatch):
    """Sets what updaters may spend: with enough, a rule is native from its first step."""
    return lambda amount: monkeypatch.setattr(updater, "_credit", amount)


def test_the_memo_is_unseen_and_keeps_nothing_alive(credit):
    model = Net()
    optimizer = nn.Adam(model.parameters())
    before = [pickle.dumps(model, protocol) for protocol in (0, 5)], set(vars(optimizer))
    credit(costs.CREDIT)
    fit(model, epochs=0)
    model.predict(X)
    optimizer.step()
    assert before == ([pickle.dumps(model, protocol) for protocol in (0, 5)], set(vars(optimizer)))
    gc.collect()
    gc.disable()
    try:
        references = list(map(weakref.ref, [model, optimizer, optimizer.params[0]]))
        del model, optimizer
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def stepped(make, steps=4, between=lambda optimizer: None, pack=True):
    rng = np.random.default_rng(0)
    weights = [ac.Value(x) for x in rng.normal(size=31)]
    ac.pack(weights[11:] if pack else weights[::-1])
    optimizer = make(weights)
    for _ in range(steps):
        ac.set_grad(weights, rng.normal(size=31))
        optimizer.step()
        between(optimizer)
    return np.vstack([ac.get_data(weights), optimizer.state])


class Centred(nn.Optimizer):
    def move(self, weight, grad, state, rate, step):
        return weight - rate * (grad - np.mean(grad)), state


class Moving(nn.Optimizer):
    def __init__(self, weights, direction):
        super().__init__(weights, 0.1)
        self.direction = direction

    def move(self, weight, grad, state, rate, step):
        return weight - rate * self.direction(weight, grad, step), state


EAGER_ONLY = {
    "a norm": lambda w, g, t: g * np.minimum(1.0, 1.0 / np.sqrt(np.sum(g * g))),
    "a late mean": lambda w, g, t: ac.where(t > 2, g - np.mean(g), g),
    "an array": lambda w, g, t: ac.where(t > 2, g - np.asarray(g).max(), g),
    "a reduction": lambda w, g, t: ac.where(t > 2, g / np.add.reduce(g), g),
    "a size": lambda w, g, t: g / np.size(g),
    "booleans": lambda w, g, t: ac.where(t > 1, (g > 0) + (w > 0), g),
    "a type": lambda w, g, t: g if isinstance(g, np.ndarray) else -g,
    "a branch": lambda w, g, t: g if t > 1 else 0.0,
}


OPTIMIZERS = {
    "sgd": lambda w: nn.SGD(w, 0.1, 0.9, 0.1, 0.01),
    "adam": lambda w: nn.Adam(w, amsgrad=True),
    "groups": lambda w: nn.AdamW([{"params": w[:11], "lr": 0.1}, {"params": w[11:]}]),
    "clipped": lambda w: nn.RMSprop(w, centered=True, max_norm=0.5, maximize=True),
    "NumPy": lambda w: Moving(
        w, lambda w, g, t: np.where(g > 0, np.sqrt(abs(g)), np.clip(w, 0, 1))
    ),
} | {name: partial(Moving, direction=f) for name, f in EAGER_ONLY.items()}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_native_step_equals_an_eager_one_to_the_bit(name, credit, monkeypatch):
    credit(-np.inf)
    want = stepped(OPTIMIZERS[name])
    if name not in EAGER_ONLY:
        monkeypatch.setattr(updater, "update", None)
    for pack in True, False:
        credit(costs.CREDIT)
        assert_array_equal(stepped(OPTIMIZERS[name], pack=pack), want)


@pytest.mark.parametrize("name", ["adam", "groups", "clipped"])
def test_a_step_that_threads_share_is_the_same(name, credit, monkeypatch):
    credit(-np.inf)
    want = stepped(OPTIMIZERS[name])
    monkeypatch.setattr(costs, "SHARED_UPDATE", 10)
    monkeypatch.setattr(threads, "get_threads", lambda: 3)
    monkeypatch.setattr(updater, "update", None)
    credit(costs.CREDIT)
    assert_array_equal(stepped(OPTIMIZERS[name]), want)


def test_ctrl_c_leaves_no_step_half_made(credit, monkeypatch):
    def interrupted(function, frames):
        function(frames[0])
        raise KeyboardInterrupt

    weights = [ac.Value(0.0) for _ in range(20)]
    optimizer = nn.SGD(weights, 0.5)
    ac.set_grad(weights, 2.0)
    credit(costs.CREDIT)
    optimizer.step()
    monkeypatch.setattr(costs, "SHARED_UPDATE", 10)
    monkeypatch.setattr(threads, "get_threads", lambda: 2)
    monkeypatch.setattr(threads, "run_all", interrupted)
    with pytest.raises(KeyboardInterrupt):
        optimizer.step()
    assert ac.get_data(weights).tolist() == [-2 if ac.COMPILED else -1] * 20  # Or it is a copy.


def test_a_rule_that_keeps_changing_is_followed_but_not_compiled_each_time(credit, monkeypatch):
    def change(optimizer):
        optimizer.momentum *= 0.99

    credit(-np.inf)
    want = stepped(OPTIMIZERS["sgd"], 50, change)
    credit(2.5 * costs.COMPILING_RULE)
    monkeypatch.setattr(updater, "_compiled", {})
    assert_array_equal(stepped(OPTIMIZERS["sgd"], 50, change), want)
    assert 0 < len(updater._compiled) <= 3


def test_a_native_step_is_seen_by_programs_and_by_older_graphs(credit):
    model = nn.Layer(3, 4, "linear", seed=0)
    weights, program = model.parameters(), ac.compile(model, X[0])
    program(X[0]), program(X[0])  # The second keeps the weights at hand.
    doubled = [2 * weight for weight in weights]
    credit(costs.CREDIT)
    weights[5].grad = 1.0
    nn.SGD(weights, 0.5).step()
    assert_allclose(program(X[0]), ac.get_data(model(X[0])), rtol=1e-14)
    assert [i for i, y in enumerate(doubled) if outdated(y)] == [5]


@pytest.mark.parametrize("form", [list, tuple])
def test_an_updater_moves_and_clears_the_weights_that_it_is_given_each_time(credit, form):
    credit(costs.CREDIT)
    step = ac.Updater(lambda w, g, *_: (w - g, ()))
    first, second = (nn.Layer(3, 4).parameters() for _ in range(2))
    ac.set_data(first + second, 0.0)
    ac.set_grad(first + second, 1.0)
    weights = form(first)
    step(weights, np.empty((0, 16)), rate=1, step=1)
    if form is list:
        weights[:] = second
    else:
        weights = tuple(second)
    for _ in range(2):
        step(weights, np.empty((0, 16)), rate=1, step=1)
    step.zero_grad(weights)
    assert ac.get_data(first + second).tolist() == [-1] * 16 + [-2] * 16
    assert ac.get_grad(first + second).tolist() == [1] * 16 + [0] * 16


def test_a_weight_that_is_listed_twice_moves_once(credit):
    weights = nn.Layer(3, 4).parameters()
    ac.set_data(weights, 0.0)
    ac.set_grad(weights, 1.0)
    credit(costs.CREDIT)
    ac.Updater(lambda w, g, *_: (w - g, ()))(weights * 2, np.empty((0, 32)), rate=1, step=1)
    assert ac.get_data(weights).tolist() == [-1] * 16


def test_fit_moves_by_a_rule_on_whole_arrays_as_step_does():
    model, twin = nn.Neuron(3, "linear", seed=0), nn.Neuron(3, "linear", seed=0)
    with pytest.warns(ac.EagerWarning, match="as one array"):
        nn.fit(model, X, Y, loss=nn.mse, optimizer=Centred(model.parameters(), 0.1), epochs=1)
    ac.mean([nn.mse(twin(x), y) for x, y in zip(X, Y, strict=True)]).backward()
    Centred(twin.parameters(), 0.1).step()
    assert_allclose(ac.get_data(model.parameters()), ac.get_data(twin.parameters()), rtol=1e-12)


def test_a_model_with_a_table_keeps_its_program_and_still_checks_its_tokens(recordings):
    model = nn.Sequential(nn.Embedding(20, 2, seed=0), nn.Neuron(6, "tanh", seed=0))
    tokens = np.random.default_rng(0).integers(20, size=(120, 3))
    model.predict(tokens)
    recordings.clear()
    assert_allclose(model.predict(tokens[5:]), eagerly(model, tokens[5:]))
    assert not recordings
    for bad in -1, 20, 0.5:
        model.predict(tokens)
        with pytest.raises(IndexError, match=f"from 0 to 19, got {bad}\nin row 1"):
            model.predict([[0, 1, 2], [0, bad, 2]])


def test_rows_of_different_lengths_keep_a_program_for_each_range_of_lengths(recordings):
    model = nn.Sequential(nn.Recurrent(1, 2, seed=0), nn.Neuron(2, seed=0))
    for longest, count, recorded in (8, 120, 1), (9, 120, 1), (12, 120, 0), (5, 120, 0), (8, 3, 0):
        rows = [X[i : i + longest - i % 3, 0] for i in np.arange(count) % 100]
        recordings.clear()
        assert_allclose(model.predict(rows), eagerly(model, rows))
        assert len(recordings) == recorded


def test_a_few_rows_of_a_costly_model_are_compiled_in_the_first_call(recordings):
    model, images = nn.Conv2d(1, 8, 2, seed=0), np.random.default_rng(0).normal(size=(90, 26, 26))
    found = model.predict(images)
    assert recordings and found.shape == (90, 8, 25, 25)
    for i in 0, 1, 89:
        assert_allclose(found[i].ravel(), ac.get_data(model(images[i]).flat), atol=1e-14)
