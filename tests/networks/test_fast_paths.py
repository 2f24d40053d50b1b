"""Each short cut is taken, as told by the work that is done, and gives what the long way gives."""

import sys

import numpy as np
import pytest
from llvmlite import binding

import autograd_core as ac
import nn
from autograd_core import Value

X = np.random.default_rng(0).normal(size=(300, 3))
Y = X[:, 0]


def python_calls(f):
    """How many times `f` enters a function of nn."""
    folder, calls = nn.__path__[0], []

    def note(frame, event, argument):
        if event in ("call", "c_call") and frame.f_code.co_filename.startswith(folder):
            calls.append(event)

    sys.setprofile(note)
    try:
        f()
    finally:
        sys.setprofile(None)
    return len(calls)


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def fit(model, **options):
    optimizer = nn.SGD(model.parameters(), lr=0.01)
    return nn.fit(model, X, Y, loss=nn.mse, optimizer=optimizer, progress=False, **options)


@pytest.mark.parametrize(
    "job",
    [
        lambda layer, path: layer.parameters(),
        lambda layer, path: layer([1.0] * layer.n_in),
        lambda layer, path: layer(np.ones(layer.n_in)),
        lambda layer, path: nn.save(layer, path) or nn.load(layer, path),
    ],
    ids=["parameters", "list", "array", "files"],
)
def test_the_steps_of_python_do_not_grow_with_the_inputs(job, tmp_path):
    narrow, wide = nn.Layer(3, 2), nn.Layer(300, 2)
    job(narrow, tmp_path / "file")  # Fills any caches.
    steps = python_calls(lambda: job(narrow, tmp_path / "file"))
    assert python_calls(lambda: job(wide, tmp_path / "file")) == steps


def test_a_layer_checks_a_list_of_inputs_once_and_does_not_convert_it(monkeypatch):
    layer, x = nn.Layer(2, 50), [Value(1.0), 2.0]
    checks, conversions = (
        counted(monkeypatch, nn.layers, "flat"),
        counted(monkeypatch, np, "asarray"),
    )
    layer(x)
    assert (len(checks), conversions) == (1, [])


def test_a_neuron_and_its_loss_make_no_needless_nodes():
    ops = [value.op for value in ac.Tape(nn.mse(nn.Neuron(50)([1.0] * 50), 0.0)) if value.op]
    assert ops == ["dot", "+", "relu", "-", "**"]


def test_predict_compiles_many_rows_and_only_many(monkeypatch):
    model = nn.Neuron(3)
    runs, programs = counted(monkeypatch, nn.Neuron, "forward"), counted(monkeypatch, ac, "compile")
    model.predict(X[:2])
    assert (len(runs), programs) == (2, [])
    model.predict(X)
    assert len(runs) < 10


@pytest.mark.parametrize(
    "job", [lambda model: model.predict(X), lambda model: fit(model, epochs=2, validation=(X, Y))]
)
def test_a_second_call_compiles_nothing(job, monkeypatch):
    model = nn.MLP(3, [7, 1], "gaussian", seed=0)
    job(model)
    compilations = counted(monkeypatch, binding, "parse_assembly")
    job(model)
    assert not compilations


def test_validation_is_replayed(monkeypatch):
    runs = counted(monkeypatch, nn.Neuron, "forward")
    fit(nn.Neuron(3), epochs=20, validation=(X, Y))
    assert len(runs) < 20


@pytest.mark.parametrize("options", [{}, {"patience": 2000}])
def test_epochs_that_nobody_watches_run_in_bunches(options, monkeypatch):
    runs = counted(monkeypatch, ac.Descent, "run")
    assert len(fit(nn.Neuron(3), epochs=2000, **options).loss) == 2000
    assert 0 < len(runs) < 200


def test_a_full_batch_is_not_shuffled():
    rng = np.random.default_rng(0)
    fit(nn.Neuron(3), epochs=2, seed=rng)
    assert rng.random() == np.random.default_rng(0).random()
