"""Weights to and from PyTorch, against models recorded from it."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

import autograd_core as ac
import nn

FOLDER = Path(__file__).parents[1] / "data" / "pytorch"
RECORD = json.loads((FOLDER / "outputs.json").read_text())
MODELS = {
    "mlp": lambda: nn.MLP(3, [4, 4, 2], ["relu", "tanh"]),
    "dropout": lambda: nn.MLP(3, [4, 2]),
    "convolution": lambda: nn.Sequential(
        nn.Conv2d(2, 3, 2), nn.MaxPool2d(2), nn.Layer(6, 2, "linear")
    ),
    "embedding": lambda: nn.Sequential(nn.Embedding(5, 2), nn.Layer(6, 2, "linear")),
}


@pytest.mark.parametrize("name", MODELS)
def test_pytorchs_weights_give_pytorchs_outputs(name):
    by_file, by_dict, path = MODELS[name](), MODELS[name](), FOLDER / f"{name}.safetensors"
    nn.load(by_file, path)
    by_dict.load_state_dict(load_file(path))
    for model in by_file, by_dict:
        assert_allclose(model.predict(RECORD[name]["X"]), RECORD[name]["outputs"], rtol=1e-12)


@pytest.mark.parametrize("name", ["mlp", "convolution", "embedding"])
def test_ours_are_named_and_shaped_as_pytorchs(name, tmp_path):
    model, theirs = MODELS[name](), load_file(FOLDER / f"{name}.safetensors")
    model.load_state_dict(theirs)
    nn.save(model, tmp_path / "file", dtype="float32")
    saved = load_file(tmp_path / "file")
    assert saved.keys() == model.state_dict().keys() == theirs.keys()
    for key, array in theirs.items():
        assert_array_equal(saved[key], array, strict=True)
        assert_array_equal(model.state_dict()[key], array)
    nn.load(again := MODELS[name](), tmp_path / "file")
    assert_array_equal(ac.get_data(again.parameters()), ac.get_data(model.parameters()))


def test_names_follow_attributes_and_a_shared_layer_has_both_of_its_own():
    model = nn.Module()
    model.body = nn.MLP(2, [3, 1])
    model.head = model.twin = nn.Neuron(4)
    model.gains = np.array([ac.Value(1.0), ac.Value(2.0)])
    assert {name: x.shape for name, x in model.state_dict().items()} == {
        **{"body.0.weight": (3, 2), "body.0.bias": (3,), "body.2.weight": (1, 3)},
        **{"body.2.bias": (1,), "head.weight": (1, 4), "head.bias": (1,), "gains": (2,)},
        **{"twin.weight": (1, 4), "twin.bias": (1,)},
    }
    with pytest.raises(ValueError, match="different numbers for weights that the model ties"):
        model.load_state_dict(model.state_dict() | {"twin.bias": [7.0]})


def test_more_than_ten_layers_keep_their_order():
    model = nn.MLP(1, [1] * 12)
    state = {
        f"{3 * i}.{key}": x for i in range(12) for key, x in [("weight", [[i]]), ("bias", [i])]
    }
    model.load_state_dict(dict(sorted(state.items())))
    assert_array_equal(ac.get_data(model.parameters()), np.repeat(range(12), 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d | {"2.weight": d["2.weight"].T}, r"2\.weight .*\(4, 2\), not shape \(2, 4\)"),
        (lambda d: d | {"extra": [1.0]}, "for extra the state has"),
        (lambda d: {k: x for k, x in d.items() if k != "2.bias"}, r"2\.bias the state has nothing"),
        (lambda d: d | {"2.bias": ["a", "b"]}, r"2\.bias must be an array of real numbers"),
        (lambda d: "model.pt", "expected a dict of arrays"),
    ],
)
def test_a_state_that_does_not_fit_is_named_and_changes_nothing(change, message):
    model = nn.MLP(3, [4, 2], seed=0)
    before = ac.get_data(model.parameters())
    with pytest.raises((TypeError, ValueError), match=message):
        model.load_state_dict(change(nn.MLP(3, [4, 2], seed=1).state_dict()))
    assert_array_equal(ac.get_data(model.parameters()), before)


def test_a_weight_too_large_for_float32_is_refused(tmp_path):
    model = nn.Neuron(1)
    model.b.data = 1e300
    with pytest.raises(FloatingPointError, match="overflow"):
        nn.save(model, tmp_path / "file", dtype=np.float32)
