"""`predict` on few rows and on many; the data that it and `fit` hand out; the two modes."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
import nn
from autograd_core import Value

few_and_many = pytest.mark.parametrize("rows", [100, 101])


@few_and_many
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: {1: 10.0}.get(x, -1.0), [-1, 10, -1]),
        (lambda x: float(x in {0, 2}), [1, 0, 1]),
        (lambda x: [5, 6, 7][int(x)], [5, 6, 7]),
        (lambda x: ac.gradients(x**3, [x])[0], [0, 3, 12]),
        (lambda x: ac.grad(lambda z: z**3)(x), [0, 3, 12]),
    ],
)
def test_a_rows_result_does_not_depend_on_how_many_there_are(f, expected, rows):
    assert_allclose(nn.Sequential(f).predict(np.arange(rows) % 3), np.resize(expected, rows))


@few_and_many
@pytest.mark.filterwarnings("error::autograd_core.EagerWarning")
@pytest.mark.parametrize("first", [lambda x: x, nn.MaxPool2d(1)])
def test_numpys_functions_work_on_a_sample_and_on_a_layers_array(first, rows):
    X = np.random.default_rng(0).normal(size=(rows, 3, 3))

    def f(x):
        return np.sqrt(np.maximum(x, 0) + 1).max(axis=0)

    assert_allclose(nn.Sequential(first, f).predict(X), list(map(f, X)))


@few_and_many
@pytest.mark.filterwarnings("ignore::autograd_core.EagerWarning")
def test_noise_and_state_are_fresh_in_each_row(rows):
    class Counter(nn.Module):
        count = 0

        def forward(self, x):
            self.count += 1
            return x + self.count

    assert_allclose(Counter().predict(np.zeros(rows)), np.arange(rows) + 1)
    rng = np.random.default_rng(0)
    noise = nn.Sequential(lambda x: x + rng.random()).predict(np.zeros(rows))
    assert_allclose(noise, np.random.default_rng(0).random(rows))


@pytest.mark.filterwarnings("error::autograd_core.EagerWarning")
@pytest.mark.parametrize(
    ("weight_of", "mean"),
    [(lambda t: {2: 4.0}.get(t, 1.0), 9 / 6), (lambda t: 2.0 if t in {0, 2} else 1.0, 1)],
)
def test_a_loss_can_look_up_its_target(weight_of, mean):
    w, y = Value(0.0), [0, 1, 2]
    options = {"optimizer": nn.SGD([w], lr=0.2), "validation": (y, y)}
    history = nn.fit(lambda x: w, y, y, loss=lambda z, t: weight_of(t) * (z - t) ** 2, **options)
    assert w.data == pytest.approx(mean)
    expected = np.mean([weight_of(t) * (mean - t) ** 2 for t in y])
    assert [history.loss[-1], history.val_loss[-1]] == pytest.approx([expected] * 2)


class Moody(nn.Module):
    """Gives 1 in training mode, and otherwise 5."""

    def __init__(self):
        self.w = Value(1.0)

    def forward(self, x):
        return self.w * (1 if self.training else 5)


class Flagged(Moody):
    training = True


class Switched(Moody):
    def train(self, mode=True):
        self.gain = 1 if mode else 5
        return super().train(mode)

    def forward(self, x):
        return self.w * self.gain


class SelfTaught(Moody):
    def train(self, epochs):
        raise AssertionError("this is no switch")


def test_train_and_eval_reach_every_submodule():
    model = nn.Sequential(inner := Moody(), nn.Layer(1, 1))
    assert model.training and model.eval() is model
    assert not (model.training or inner.training or model.layers[1].neurons[0].training)
    assert model.train() is model and inner.training
    with pytest.raises(TypeError, match=r"use nn\.fit"):
        model.train([1.0])


@pytest.mark.filterwarnings("error::autograd_core.EagerWarning")
@pytest.mark.parametrize("kind", [Moody, Flagged, Switched, SelfTaught])
@pytest.mark.parametrize("mode", [True, False])
def test_fit_trains_in_one_mode_and_measures_in_the_other_and_both_restore_it(kind, mode):
    model = nn.Sequential(inner := kind()).train(mode)
    history = nn.fit(
        model,
        [0],
        [0],
        loss=nn.mse,
        optimizer=nn.SGD(model.parameters(), lr=0),
        epochs=2,
        validation=([0], [0]),
        metrics={"output": lambda outputs, y: outputs[0]},
        callback=lambda history: model.eval(),
    )
    assert (history.loss, history.val_loss, history.metrics["output"]) == ([1, 1], [25, 25], [5, 5])
    assert {*model.predict(np.zeros(100)), *model.predict(np.zeros(101))} == {5}
    assert (model.training, inner.training) == (mode, mode)
    assert model(0).data == (1 if mode else 5)


def test_a_compiled_function_follows_the_mode():
    model = Moody()
    program = ac.compile(lambda x: model(x), 0.0)
    assert [program(0.0), model.eval() and program(0.0)] == [1, 5]


def test_predict_leaves_the_mode_that_other_threads_see():
    seen = []

    def look(x):
        thread = threading.Thread(target=lambda: seen.append(model.training))
        thread.start()
        thread.join()
        return float(model.training)

    model = nn.Sequential(look)
    assert (model.predict([0]).tolist(), seen) == ([0], [True])
