"""`save` and `load`."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ac
import nn

FIXTURE = Path(__file__).parents[1] / "data" / "version_1.safetensors"
X = np.random.default_rng(0).normal(size=(20, 2))
Y = X[:, 0] * X[:, 1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def network(seed, sizes=(3, 1), activation="tanh"):
    return nn.MLP(2, sizes, activation, seed=seed)


def weights(model):
    return ac.get_data(model.parameters())


def test_weights_come_back_exactly_and_other_programs_can_read_them(path):
    model, other = network(0), network(1)
    nn.save(model, path)
    nn.load(other, str(path))
    assert_array_equal(weights(other), weights(model))
    stored = safetensors.numpy.load_file(path)["layers.0.neurons.2.w"]
    assert_array_equal(stored, ac.get_data(model.layers[0].neurons[2].w))


def test_a_file_of_version_1_stays_readable():
    # Saved after one step of SGD with momentum, from weights of 0, with gradients 0, 1, ... 12.
    model = network(0)
    optimizer = nn.SGD(model.parameters(), momentum=0.5)
    nn.load(model, FIXTURE, optimizer=optimizer)
    assert (optimizer.steps, optimizer.lr) == (1, 0.1)
    assert_allclose(weights(model), -0.1 * np.arange(13))
    optimizer.step()
    assert_allclose(weights(model), -0.15 * np.arange(13))


class Named(nn.Module):
    def __init__(self, names):
        for name in names:
            setattr(self, name, ac.Value(0.0))


def test_optimiser_state_follows_a_weights_name_and_not_its_position(path):
    model, other = Named("ab"), Named("ba")
    optimizer = nn.SGD(model.parameters(), momentum=0.5)
    optimizer.state[:] = [1, 2]
    nn.save(model, path, optimizer=optimizer)
    with pytest.raises(ValueError, match="in another order"):
        nn.load(other, path, optimizer=nn.SGD(other.parameters(), momentum=0.5))
    resumed = nn.SGD([other.a, other.b], momentum=0.5)
    nn.load(other, path, optimizer=resumed)
    assert resumed.state.tolist() == [[1, 2]]


def test_a_list_that_repeats_a_weight_is_saved_item_by_item(path):
    model = Named("")
    model.k = [tied := ac.Value(1.0), ac.Value(2.0), tied]
    nn.save(model, path)
    saved = safetensors.numpy.load_file(path)
    assert {name: x.item() for name, x in saved.items()} == {"k.0": 1, "k.1": 2, "k.2": 1}


@pytest.mark.parametrize("seed", [5, None, np.random.Generator(np.random.MT19937(0))])
def test_a_resumed_run_equals_an_unbroken_one(path, seed):
    def set_up(model):
        first, second = (layer.parameters() for layer in model.layers)
        groups = [{"params": second, "lr": 0.05}, {"params": first}]
        return model, nn.AdamW(groups, lr=0.01, schedule=nn.CosineDecay(40))

    def train(model, optimizer, seed):
        options = {"loss": nn.mse, "optimizer": optimizer, "batch_size": 6, "epochs": 4}
        return nn.fit(model, X, Y, seed=seed, **options).loss

    model, optimizer = set_up(network(0))
    train(model, optimizer, seed)
    optimizer.lr = np.float32(0.003)
    nn.save(model, path, optimizer=optimizer)
    resumed, resumed_optimizer = set_up(network(1))
    nn.load(resumed, path, optimizer=resumed_optimizer)
    again = seed if isinstance(seed, int) else None
    assert train(resumed, resumed_optimizer, again) == train(model, optimizer, seed)
    assert_array_equal(weights(resumed), weights(model))


def rewrite(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() | changes
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(path.read_bytes()), metadata))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(pickle.dumps(network(0))), "not a safetensors file"),
        (lambda path: safetensors.numpy.save_file({"w": X}, path), "not one that nn.save wrote"),
        (lambda path: rewrite(path, version="2"), "format version 2"),
        (lambda path: rewrite(path, modules="{"), "metadata is damaged"),
        (lambda path: nn.save(nn.MLP(5, [3, 1], "tanh"), path), r"0\.w .* 5 float64, not 2"),
        (lambda path: nn.save(network(0, [2, 1]), path), r"neurons\.2\.w the file has nothing"),
        (lambda path: nn.save(network(0, [3, 2]), path), r"layers\.1\.neurons\.1\.. .* nothing"),
        (lambda path: nn.save(network(0, activation="relu"), path), "'relu', not .*'tanh'"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(path, damage, message):
    nn.save(network(0), path)
    damage(path)
    model = network(1)
    with pytest.raises(ValueError, match=f"model.safetensors: .*{message}"):
        nn.load(model, path)
    assert_array_equal(weights(model), weights(network(1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (nn.AdamW, "the file has Adam, not AdamW"),
        (lambda w: nn.Adam(w, betas=(0.5, 0.999)), r"betas the file has \[0.9, 0.999\]"),
        (lambda w: nn.Adam(w, schedule=nn.Warmup(5)), "schedule the file has none"),
        (lambda w: nn.Adam(w[:5]), "13 int64, not 5"),
        (lambda w: nn.Adam(w[::-1]), "another order"),
        (lambda w: nn.Adam([{"params": w}]), "groups the file has nothing"),
        (lambda w: nn.Adam(network(0).parameters()), "not in the model"),
    ],
)
def test_another_optimiser_is_refused_and_changes_nothing(path, make, message):
    saved, model = network(0), network(1)
    nn.save(saved, path, optimizer=nn.Adam(saved.parameters()))
    with pytest.raises(ValueError, match=message):
        nn.load(model, path, optimizer=make(model.parameters()))
    assert_array_equal(weights(model), weights(network(1)))
    nn.load(model, path)
    assert_array_equal(weights(model), weights(saved))


def test_what_is_missing_is_named(path):
    model = network(0)
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        nn.load(model, path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        nn.save(model, path.parent / "nowhere" / "model")
    nn.save(model, path)
    with pytest.raises(ValueError, match="saved without an optimiser"):
        nn.load(model, path, optimizer=nn.SGD(model.parameters()))


def test_weights_that_would_be_left_out_are_refused(path):
    hidden = ac.Value(1.0)

    class Secretive(nn.Neuron):
        def parameters(self):
            return [*self.w, hidden]

    with pytest.raises(ValueError, match="not in the model's attributes"):
        nn.save(Secretive(1), path)


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    nn.save(network(0), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        nn.save(network(1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
