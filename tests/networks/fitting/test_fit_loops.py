"""`fit` is never stale, bypasses nothing, and loses no work."""

import numpy as np
import pandas as pd
import pytest
from networks.test_fit import CLASSES, REALS, X, by_hand, weights
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ac
import nn
from autograd_core import Value

native = pytest.mark.filterwarnings("error::autograd_core.EagerWarning")
may_be_eager = pytest.mark.filterwarnings("ignore::autograd_core.EagerWarning")


class Shifted(nn.Module):
    def __init__(self):
        self.w, self.beta, self.offsets = Value(0.0), 0.0, np.zeros(2)

    def forward(self, x):
        return self.w * x + self.beta + self.offsets.sum()


def frozen_fit(model, X=(1.0,), y=(0.0,), **options):
    optimizer = nn.SGD(model.parameters(), lr=0)
    return nn.fit(model, X, y, loss=nn.mse, optimizer=optimizer, **({"epochs": 4} | options))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "beta", model.beta + 1),
        lambda model: np.add(model.offsets, 0.5, out=model.offsets),
    ],
)
def test_a_callback_changes_the_model(change):
    model = Shifted()
    history = frozen_fit(model, validation=([1], [0]), callback=lambda history: change(model))
    assert history.loss == history.val_loss == [0, 1, 4, 9]


@pytest.mark.parametrize("form", [list, np.array, np.float32, pd.Series])
@pytest.mark.parametrize("changed", range(4))
@native
def test_a_callback_changes_the_data(form, changed):
    model, data = Shifted(), [form([0.0]) for _ in range(4)]
    model.w.data = 1.0

    def callback(history):
        data[changed][0] += 1

    metrics = {"gap": lambda outputs, y: (outputs - y) ** 2}
    history = frozen_fit(model, *data[:2], validation=data[2:], callback=callback, metrics=metrics)
    curves = [history.loss, history.val_loss]
    assert (curves.pop(changed // 2), *curves) == ([0, 1, 4, 9], [0] * 4)
    assert history.metrics == {"gap": history.loss, "val_gap": history.val_loss}


def test_data_that_a_callback_spoils_is_named():
    inputs = [1.0]
    with pytest.raises(ValueError, match="X has NaN in row 0"):
        frozen_fit(Shifted(), inputs, callback=lambda _: inputs.__setitem__(0, np.nan))
    inputs = [1.0]
    with pytest.raises(ValueError, match="shape of X changed"):
        frozen_fit(Shifted(), inputs, inputs, callback=lambda _: inputs.append(2.0))


@pytest.mark.parametrize("answer", [True, 1, np.True_, np.int8(1), np.array(True), Value(2) > 1])
def test_a_callback_stops_by_returning_true_or_1(answer):
    history = frozen_fit(Shifted(), callback=lambda history: answer)
    assert (len(history.loss), history.stopped) == (1, "callback")


@pytest.mark.parametrize("answer", [None, False, 0, 12, "saved", ["a line"], np.ones(3)])
def test_what_a_callback_returns_by_the_way_does_not_stop(answer):
    assert frozen_fit(Shifted(), callback=lambda history: answer).stopped == "epochs"


class Clamped(nn.Adam):
    def step(self):
        super().step()
        ac.set_data(self.params, np.clip(ac.get_data(self.params), -0.3, 0.3))


class Forgetful(nn.Adam):
    def zero_grad(self):
        ac.set_grad(self.params, ac.get_grad(self.params) / 2)


class Noisy(nn.Adam):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rng = np.random.default_rng(0)

    def move(self, weight, grad, state, rate, step):
        return super().move(weight, grad + self.rng.normal(), state, rate, step)


class Slowing(nn.Adam):
    def move(self, weight, grad, state, rate, step):
        return super().move(weight, grad, state, rate / (1 + self.steps), step)


def patched(*arguments):
    optimizer = nn.Adam(*arguments)
    optimizer.step = lambda: [nn.Adam.step(optimizer) for _ in range(2)]
    return optimizer


def set_up(kind=nn.Adam, **options):
    model = nn.MLP(4, [3, 3], seed=0)
    return model, kind(model.parameters(), 0.02, **options)


def fit(model, optimizer, **options):
    usual = {"loss": nn.mse, "epochs": 3, "batch_size": 5, "seed": 0, "y": REALS}
    return nn.fit(model, X, optimizer=optimizer, **(usual | options))


@pytest.mark.parametrize(
    "kind", [Clamped, Forgetful, Slowing, patched, pytest.param(Noisy, marks=may_be_eager)]
)
def test_an_optimisers_own_methods_are_honoured(kind):
    (model, optimizer), (twin, twins) = set_up(kind), set_up(kind)
    losses = by_hand(twin, X, REALS, nn.mse, twins, 3, 5, seed=0)
    assert_allclose(fit(model, optimizer).loss, losses, rtol=1e-9)
    assert_allclose(weights(model), weights(twin), atol=1e-9)


@may_be_eager
def test_a_running_mean_is_updated_as_in_an_eager_loop():
    class Centred(nn.MLP):
        mean = 0.0

        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * ac.get_data([Value(0.0) + x[0]])[0]
            return super().forward(x - self.mean)

    model, twin = (Centred(4, [3], seed=0) for _ in range(2))
    by_hand(twin, X, REALS, nn.mse, nn.SGD(twin.parameters(), 0.1), 3, 5, seed=0)
    fit(model, nn.SGD(model.parameters(), 0.1), callback=lambda history: None)
    assert model.mean == pytest.approx(twin.mean)
    assert_allclose(weights(model), weights(twin), atol=1e-9)


both_loops = pytest.mark.parametrize("kind", [nn.Adam, Clamped])


@both_loops
@native
def test_a_callback_loads_a_checkpoint(kind, tmp_path):
    model, optimizer = set_up(kind, schedule=nn.CosineDecay(30))

    def callback(history):
        if len(history.loss) == 1:
            nn.save(model, tmp_path / "file", optimizer=optimizer)
        elif len(history.loss) == 3:
            nn.load(model, tmp_path / "file", optimizer=optimizer)

    history = fit(model, optimizer, epochs=5, callback=callback)
    assert (history.loss[3:], optimizer.steps) == (history.loss[1:3], 15)


@pytest.mark.parametrize("change", [{"eps": 1.0}, {"max_norm": 0.01}, {"weight_decay": 0.5}])
def test_a_callback_changes_the_optimiser(change):
    (model, optimizer), (twin, twins) = set_up(), set_up()
    fit(model, optimizer, callback=lambda history: vars(optimizer).update(change))
    fit(twin, twins, epochs=1)
    vars(twins).update(change)
    fit(twin, twins, epochs=2)
    assert_allclose(weights(model), weights(twin), atol=1e-12)


@pytest.mark.parametrize("kind", [nn.SGD, Clamped])
@native
def test_a_callback_reads_the_last_steps_gradient(kind):
    w, seen = Value(0.0), []
    optimizer = kind([w], lr=0, max_norm=0.1)
    options = {"loss": lambda y, t: y * t, "batch_size": 2, "shuffle": False, "epochs": 2}
    targets = [1, 2, 3, 5]
    nn.fit(
        lambda x: w,
        targets,
        targets,
        optimizer=optimizer,
        callback=lambda _: seen.append(w.grad),
        **options,
    )
    assert seen == [4, 4]


def raising(step):
    raise RuntimeError("a slip")


@both_loops
@pytest.mark.parametrize("slip", [raising, lambda step: -1.0, lambda step: "fast"])
@pytest.mark.parametrize(("bad_step", "kept"), [(3, 0), (5, 5), (203, 203)])
def test_a_schedule_that_fails_after_the_first_epoch_keeps_the_steps_before(
    kind, slip, bad_step, kept
):
    model, optimizer = set_up(kind, schedule=lambda step: slip(step) if step == bad_step else 1.0)
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        fit(model, optimizer, epochs=100)
    assert optimizer.steps == kept
    twin, twins = set_up(kind, schedule=lambda step: float(step < kept))
    if kept:
        fit(twin, twins, epochs=kept // 5 + 1)
    assert_allclose(weights(model), weights(twin), atol=1e-12)


@both_loops
def test_a_fit_that_an_error_cut_short_resumes_as_if_unbroken(kind):
    model, optimizer = set_up(kind, schedule=lambda step: raising(step) if step == 30 else 1.0)
    with pytest.raises(RuntimeError, match="a slip"):
        fit(model, optimizer, epochs=9)
    optimizer.schedule = None
    fit(model, optimizer, epochs=3)
    twin, twins = set_up(kind)
    fit(twin, twins, epochs=9)
    assert_array_equal(weights(model), weights(twin))


def test_a_loss_that_raises_in_the_500th_epoch_keeps_the_last_good_step():
    w = Value(0.0)

    def loss(y, t):
        if y >= 499:
            raise RuntimeError("too far")
        return -y

    with pytest.raises(RuntimeError, match="too far"):
        nn.fit(lambda x: w, [0], [0], loss=loss, optimizer=nn.SGD([w], lr=1), epochs=1000)
    assert w.data == 499


@both_loops
def test_a_bad_label_changes_nothing(kind):
    model, optimizer = set_up(kind)
    with pytest.raises(ValueError, match="label 7"):
        fit(model, optimizer, y=[*CLASSES[:-1], 7], loss=nn.cross_entropy, shuffle=False)
    assert_array_equal(weights(model), weights(set_up()[0]))
    assert (optimizer.steps, optimizer.state.any()) == (0, False)


def test_divergence_under_an_overridden_step_keeps_finite_weights():
    class Own(nn.SGD):
        def step(self):
            super().step()

    model = set_up()[0]
    with pytest.raises(ac.DivergenceError, match="diverged"):
        fit(model, Own(model.parameters(), lr=1e3), epochs=1000)
    assert np.isfinite(weights(model)).all()


def test_an_unused_weight_steps_as_one_whose_gradient_is_0():
    used, idle = Value(1.0), Value(1.0)
    optimizer = nn.SGD([used, idle], lr=0.5, weight_decay=1.0)
    nn.fit(lambda x: used * x, [1], [1], loss=nn.mse, optimizer=optimizer, epochs=2)
    assert idle.data == 0.25
