"""Taking a layer's neurons together gives what visiting each would, whatever was done to them."""

import math

import numpy as np
import pytest
import safetensors.numpy

import autograd_core as ac
import nn
from autograd_core import Value
from nn.support import modes, parts


def on_neuron(**attributes):
    return lambda model, neurons: vars(neurons[2]).update(attributes)


def on_all(name, make):
    return lambda model, neurons: [setattr(neuron, name, make()) for neuron in neurons]


def b_first(model, neurons):
    neurons[2].w = vars(neurons[2]).pop("w")


class Special(nn.Neuron):
    gain = Value(2.0)


CHANGES = {
    "nothing": lambda model, neurons: None,
    "evaluation mode": lambda model, neurons: model.eval(),
    "a scale": on_neuron(scale=2.0),
    "a learned scale that equals the others": on_neuron(scale=Value(1.0)),
    "an activation": on_neuron(activation=ac.sigmoid),
    "an array": on_neuron(mask=np.ones(2)),
    "a shorter row": on_neuron(w=[Value(1.0)]),
    "a long row": on_neuron(w=[Value(1.0) for _ in range(300)]),
    "the order of attributes": b_first,
    "a function for all": on_all("activation", lambda: ac.sin),
    "another weight for all": on_all("gain", lambda: Value(3.0)),
    "no biases": on_all("b", lambda: 0.0),
    "a subclass": lambda model, neurons: neurons.append(Special(4, "tanh")),
    "a tie": lambda model, neurons: setattr(neurons[1], "b", neurons[0].w[0]),
    "a result": lambda model, neurons: neurons[1].w.append(2 * neurons[1].w.pop()),
    "a list in a row": lambda model, neurons: neurons[1].w.append([Value(1.0)]),
    "a neuron twice": lambda model, neurons: neurons.append(neurons[0]),
    "a neuron met later": lambda model, neurons: setattr(model, "best", neurons[1]),
    "a neuron met earlier": lambda model, neurons: model.layers.insert(0, neurons[1]),
    "a row met later": lambda model, neurons: setattr(model, "row", neurons[1].w),
    "a neuron in a closure": lambda model, neurons: setattr(model, "f", lambda: neurons[1].w),
    "a layer twice": lambda model, neurons: model.layers.append(model.layers[0]),
    "a name that is taken": lambda model, neurons: setattr(model.layers[0], "bias", Value(1.0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_weights_the_modules_and_the_file_are_the_same(name, monkeypatch, tmp_path):
    def seen():
        nn.save(model, tmp_path / "model")
        found = map(id, model.parameters()), sorted(set(map(id, modes.modules(model))))
        return *map(list, found), list(model.state_dict()), (tmp_path / "model").read_bytes()

    model = nn.Sequential(nn.Layer(4, 4, "tanh", seed=0), nn.Layer(4, 3), nn.Layer(1, 3))
    CHANGES[name](model, model.layers[0].neurons)
    assert any(part.bundle for part in parts.parts(model, bundled=nn.Layer))
    together = seen()
    monkeypatch.setattr(parts, "_FEWEST", math.inf)
    assert together == seen()


@pytest.mark.parametrize("name", CHANGES)
def test_zero_grad_and_eval_reach_every_neuron(name, monkeypatch):
    model = nn.Sequential(nn.Layer(4, 4, "tanh"), nn.Layer(4, 3))
    CHANGES[name](model, model.layers[0].neurons)
    with monkeypatch.context() as patch:
        patch.setattr(parts, "_FEWEST", math.inf)
        weights, members = model.parameters(), modes.modules(model.train())
    ac.set_grad(weights, 1.0)
    model.eval().zero_grad()
    assert not ac.get_grad(weights).any()
    assert not any(module.training for module in members)


def test_arrays_of_any_width_order_and_shape_are_written_as_the_library_would(tmp_path):
    model = nn.Layer(2, 3, seed=0)
    model.flags, model.swapped = np.array([True, False, True]), np.arange(3, dtype=">i4")
    model.lone, model.none = np.array(1.5, np.float16), np.zeros((0, 2), np.float32)
    nn.save(model, tmp_path / "model")
    ours = safetensors.numpy.load_file(tmp_path / "model")
    theirs = safetensors.numpy.load(safetensors.numpy.save(model.state_dict()))
    np.testing.assert_equal(ours, theirs)
    assert {k: (x.dtype, x.shape) for k, x in ours.items()} == {
        k: (x.dtype, x.shape) for k, x in theirs.items()
    }
