"""What `fit`, `predict` and `step` keep between calls saves work, and changes nothing else."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ac
import nn
from autograd_core.compiler import costs
from autograd_core.compiler.runtime import paths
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
    with pytest.raises(ValueError, match="NaN in row 0, column 1"):
        model.predict(np.array([[0, np.nan, 0]]))
    with pytest.raises(ValueError, match="takes 3 inputs, but got 2"):
        model.predict(X[:, :2])


@pytest.fixture
def credit(monkeypatch):
    """Sets what updaters may spend: with enough, a rule is native from its first step."""
    return lambda amount: monkeypatch.setattr(ac.Updater, "_credit", amount)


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


class Branching(nn.Optimizer):
    def move(self, weight, grad, state, rate, step):
        return weight - (rate * grad if step > 1 else 0.0), state


OPTIMIZERS = {
    "sgd": lambda w: nn.SGD(w, 0.1, 0.9, 0.1, 0.01),
    "adam": lambda w: nn.Adam(w, amsgrad=True),
    "groups": lambda w: nn.AdamW([{"params": w[:11], "lr": 0.1}, {"params": w[11:]}]),
    "clipped": lambda w: nn.RMSprop(w, centered=True, max_norm=0.5, maximize=True),
    "whole arrays": lambda w: Centred(w, 0.1),
    "a branch": lambda w: Branching(w, 0.1),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_native_step_equals_an_eager_one_to_the_bit(name, credit, monkeypatch):
    credit(-np.inf)
    want = stepped(OPTIMIZERS[name])
    if name not in ("whole arrays", "a branch"):
        monkeypatch.setattr("autograd_core.compiler.training.updater.update", None)
    for pack in True, False:
        credit(costs.CREDIT)
        assert_array_equal(stepped(OPTIMIZERS[name], pack=pack), want)


def test_a_rule_that_keeps_changing_is_followed_but_not_compiled_each_time(credit, monkeypatch):
    def change(optimizer):
        optimizer.momentum *= 0.99

    credit(-np.inf)
    want = stepped(OPTIMIZERS["sgd"], 50, change)
    credit(2.5 * costs.COMPILING_RULE)
    monkeypatch.setattr(ac.Updater, "_compiled", {})
    assert_array_equal(stepped(OPTIMIZERS["sgd"], 50, change), want)
    assert 0 < len(ac.Updater._compiled) <= 3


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


def test_fit_moves_by_a_rule_on_whole_arrays_as_step_does():
    model, twin = nn.Neuron(3, "linear", seed=0), nn.Neuron(3, "linear", seed=0)
    with pytest.warns(ac.EagerWarning, match="what the others hold"):
        nn.fit(model, X, Y, loss=nn.mse, optimizer=Centred(model.parameters(), 0.1), epochs=1)
    ac.mean([nn.mse(twin(x), y) for x, y in zip(X, Y, strict=True)]).backward()
    Centred(twin.parameters(), 0.1).step()
    assert_allclose(ac.get_data(model.parameters()), ac.get_data(twin.parameters()), rtol=1e-12)
