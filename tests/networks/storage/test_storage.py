"""`save` and `load`."""

import os
import pickle
import shutil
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
    stored = safetensors.numpy.load_file(path)["0.weight"][2]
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
        (lambda path: safetensors.numpy.save_file({"w": X}, path), r"0\.weight .* has nothing"),
        (lambda path: rewrite(path, version="3"), "format version 3"),
        (lambda path: rewrite(path, version="1"), "checksum"),
        (lambda path: rewrite(path, modules="{}"), "checksum"),
        (lambda path: rewrite(shutil.copy(FIXTURE, path), modules="{"), "metadata is damaged"),
        (
            lambda path: nn.save(nn.MLP(5, [3, 1], "tanh"), path),
            r"0\.weight .*\(3, 5\), not .*\(3, 2\)",
        ),
        (lambda path: nn.save(network(0, [2, 1]), path), r"neurons\.2 the file has nothing"),
        (lambda path: nn.save(network(0, [3, 2]), path), r"layers\.1\.neurons\.1 .* nothing"),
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


@pytest.mark.once
def test_any_flipped_bit_is_refused_and_changes_nothing(path):
    saved, model = nn.Neuron(2, seed=0), nn.Neuron(2, seed=1)
    nn.save(saved, path)
    content, before = path.read_bytes(), weights(model)
    for bit in range(0, 8 * len(content), 3):  # Some in every byte.
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot load"):
            nn.load(model, path)
    assert_array_equal(weights(model), before)


def test_the_same_model_gives_the_same_bytes(path):
    def content():
        model = network(0, activation=lambda s: s * s)
        nn.save(model, path, optimizer=nn.Adam(model.parameters()))
        return path.read_bytes()

    assert len({content() for _ in range(5)}) == 1
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["version"] == "2"


def test_a_read_only_file_is_left_alone(path):
    nn.save(network(0), path)
    before = path.read_bytes()
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        nn.save(network(1), path)
    assert path.read_bytes() == before


def leaky(slope):
    return lambda s: ac.where(s > 0, s, slope * s)


class Activated(nn.Module):
    def __init__(self, activation, seed):
        self.neuron, self.activation = nn.Neuron(2, "linear", seed=seed), activation

    def forward(self, x):
        return self.activation(self.neuron(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda f, seed: network(seed, activation=f),
        lambda f, seed: nn.Sequential(nn.Neuron(2, seed=seed), f),
        lambda f, seed: nn.Neuron(2, summation=lambda terms: f(sum(terms)), seed=seed),
        lambda f, seed: nn.Layer(2, 2, competition=lambda ys: [*map(f, ys)], seed=seed),
        Activated,
    ],
)
def test_another_function_of_ones_own_is_refused(path, make):
    nn.save(saved := make(leaky(0.1), 0), path)
    for other in leaky(0.2), ac.erf:
        with pytest.raises(ValueError, match="computes something else"):
            nn.load(model := make(other, 1), path)
        assert_array_equal(weights(model), weights(make(other, 1)))

    def rewritten(s):
        return ac.maximum(s, s / 10)

    nn.load(model := make(rewritten, 1), path)
    assert_array_equal(weights(model), weights(saved))


def test_a_function_that_draws_numbers_loads_and_draws_none(path):
    rng = np.random.default_rng(0)
    model = network(0, activation=lambda s: s * (rng.random() < 0.9))
    nn.save(model, path)
    nn.load(model, path)
    assert rng.random() == np.random.default_rng(0).random()


def tied(*picks):
    model, pool = Named(""), [ac.Value(1.0), ac.Value(2.0), ac.Value(3.0)]
    model.a, model.b, model.c = ([pool[i]] for i in picks)
    return model


def shared(*picks):
    pool = [nn.Layer(2, 2, seed=seed) for seed in range(3)]
    return nn.Sequential(*(pool[i] for i in picks))


@pytest.mark.parametrize("make", [tied, shared])
def test_other_ties_are_refused(path, make):
    patterns = [(0, 1, 2), (0, 1, 0), (0, 1, 1), (0, 0, 1)]
    for saved in patterns:
        nn.save(make(*saved), path)
        nn.load(make(*saved), path)
        for other in set(patterns) - {saved}:
            with pytest.raises(ValueError, match="the file has"):
                nn.load(make(*other), path)


class Standardised(nn.Module):
    def __init__(self, mean, seed):
        self.neuron = nn.Neuron(2, "linear", seed=seed)
        self.mean, self.spreads = mean, {"x": np.full(2, seed + 1, np.float32)}
        self.gain, self.shifts = seed + 0.5, [seed, 1.0]

    def forward(self, x):
        return self.neuron((x - self.mean) / self.spreads["x"] + self.shifts) * self.gain


@pytest.mark.parametrize("start", [np.zeros(2), None])
def test_a_models_own_arrays_and_numbers_are_saved(path, start):
    saved, model = Standardised(X.mean(axis=0), 0), Standardised(start, 1)
    nn.save(saved, path)
    nn.load(model, path)
    assert_array_equal(model.predict(X), saved.predict(X))
    assert start is None or not start.any()  # The caller's array was replaced, not overwritten.


@pytest.mark.parametrize("start", [float, lambda: ac.Value(0.0), lambda: np.zeros(2)])
def test_a_running_mean_is_saved_whatever_it_starts_as(path, start):
    class Centred(nn.Module):
        def __init__(self):
            self.w, self.mean = ac.Value(1.0), start()

        def forward(self, x):
            x = x if np.ndim(self.mean) else x[0]
            if self.training:
                self.mean = 0.9 * self.mean + 0.1 * x
            return self.w * (x - self.mean)

    saved, fresh, used = Centred(), Centred(), Centred()
    saved(ac.array([*map(ac.Datum, X[0])]))
    used(ac.array([*map(ac.Datum, X[1])]))
    nn.save(saved, path)
    for model in fresh, used:
        nn.load(model, path)
        assert_array_equal(model.predict(X), saved.predict(X))


def test_numbers_that_forward_does_not_read_are_left_alone(path):
    class Shifted(nn.Neuron):
        def __init__(self, number):
            super().__init__(1)
            self.config, self.epochs = {"shift": number, "lr": number}, number

        def forward(self, x):
            return super().forward(x) + self.config["shift"]

    nn.save(Shifted(1), path)
    nn.load(model := Shifted(2), path)
    assert (model.config, model.epochs) == ({"shift": 1, "lr": 2}, 2)


def test_an_optimisers_own_arrays_are_saved(path):
    model = network(0)
    saved, resumed = nn.SGD(model.parameters()), nn.SGD(model.parameters())
    saved.average, resumed.average = weights(model), np.zeros(13)
    nn.save(model, path, optimizer=saved)
    nn.load(model, path, optimizer=resumed)
    assert_array_equal(resumed.average, saved.average)


def test_an_array_that_cannot_be_restored_is_refused(path):
    def make(mean):
        return nn.Sequential(lambda x: x - mean, nn.Neuron(2))

    nn.save(make(np.ones(2)), path)
    nn.load(make(np.ones(2)), path)
    with pytest.raises(ValueError, match=r"0\.mean .* Keep it in an attribute"):
        nn.load(make(np.zeros(2)), path)
    nn.save(Standardised(np.ones(2), 0), path)
    with pytest.raises(ValueError, match=r"for mean the file has shape \(2,\), not shape \(3,\)"):
        nn.load(Standardised(np.ones(3), 0), path)


def test_a_file_of_version_1_says_which_weights_it_lacks():
    model, gain = network(0), ac.Value(5.0)
    model.later = lambda y: gain * y
    with pytest.warns(UserWarning, match="lacks the 1 weight"):
        nn.load(model, FIXTURE)
    assert_allclose(weights(model), [*(-0.1 * np.arange(13)), 5])
