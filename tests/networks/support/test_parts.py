"""What a model uses is what trains and what is saved, wherever it is kept."""

import logging
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ac
import nn
from autograd_core import Value

X = np.linspace(-1, 1, 8)
GLOBAL = Value(0.0)


def fit(model, weights=None, loss=nn.mse, **options):
    optimizer = nn.SGD(weights or model.parameters(), lr=0.5)
    return nn.fit(model, X, 3 * X, loss=loss, optimizer=optimizer, **options)


class Gain:
    def __init__(self, w, model=None):
        self.w, self.model = w, model

    def __call__(self, x):
        return self.w * x

    apply = __call__


class Slotted:
    __slots__ = ("w",)

    def __call__(self, x):
        return self.w * x


def slotted(w, model):
    gain = Slotted()
    gain.w = w
    return gain


class Line(nn.Module):
    def __init__(self, hide):
        self.b = Value(1.0)
        self.f = hide(Value(0.0), self)

    def forward(self, x):
        return self.f(x) + self.b


def with_class_attribute():
    class Base(nn.Module):
        w = Value(0.0)

    class Model(Base):
        def __init__(self):
            self.b = Value(1.0)

        def forward(self, x):
            return self.w * x + self.b

    return Model()


HIDING_PLACES = {
    "object": partial(Line, lambda w, model: Gain(w)),
    "object that knows the model": partial(Line, Gain),
    "slots": partial(Line, slotted),
    "method": partial(Line, lambda w, model: Gain(w).apply),
    "closure": partial(Line, lambda w, model: lambda x: w * x),
    "default": partial(Line, lambda w, model: lambda x, w=w: w * x),
    "partial": partial(Line, lambda w, model: partial(lambda w, x: w * x, w)),
    "keyword": partial(Line, lambda w, model: partial(lambda x, w: w[0] * x, w=[w])),
    "class": with_class_attribute,
}


@pytest.mark.parametrize("make", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_weight_trains_and_is_saved_wherever_it_is_held(make, tmp_path):
    model, other = make(), make()
    fit(model)
    assert ac.get_data(model.parameters()) == pytest.approx([0, 3], abs=1e-9)
    nn.save(model, tmp_path / "file")
    nn.load(other, tmp_path / "file")
    assert_array_equal(other.predict(X), model.predict(X))


def with_closure_in_forward():
    w = Value(0.0)

    class Model(nn.Module):
        def forward(self, x):
            return w * x + self.b

    return Model(), w


class WithGlobal(nn.Module):
    def forward(self, x):
        return self.term(x) + self.b

    def term(self, x):
        return GLOBAL * x


@pytest.mark.parametrize("make", [with_closure_in_forward, lambda: (WithGlobal(), GLOBAL)])
def test_a_weight_that_forward_only_names_must_be_in_the_optimiser_and_is_saved(make, tmp_path):
    model, w = make()
    model.b = Value(0.0)
    with pytest.raises(ValueError, match=r"uses `(w|GLOBAL)`, which it does not hold"):
        fit(model)
    fit(model, [w, model.b])
    nn.save(model, tmp_path / "file")
    w.data = 0.0
    nn.load(model, tmp_path / "file")
    assert w.data == pytest.approx(3)


def test_a_weight_that_cannot_be_found_is_refused():
    def hide(w, model):
        record = logging.makeLogRecord({"w": w})
        return lambda x: record.w * x

    with pytest.raises(ValueError, match="which it does not hold"):
        fit(Line(hide))


def test_the_loss_may_have_values_of_its_own_and_a_datum_is_no_weight():
    strength, gain = Value(1.0), ac.Datum(3.0)
    model = Line(lambda w, model: lambda x: gain * x)
    fit(model, loss=lambda y, t: strength * (y - t) ** 2)
    assert ac.get_data(model.parameters()) == pytest.approx([0], abs=1e-9)


def test_a_layer_does_not_hold_what_surrounds_it():
    class Net(nn.Module):
        def __init__(self):
            self.by_method = nn.Layer(1, 1, self.activation)
            self.by_closure = nn.Layer(1, 1, lambda s: self.activation(s))
            self.slope = Value(1.0)

        def activation(self, s):
            return self.slope * s

    net, trainer = Net(), Gain(nn.Neuron(5))
    trainer.model, net.trainer, net.log = net, trainer, logging.getLogger()
    assert [len(m.parameters()) for m in (net, net.by_method, net.by_closure)] == [5, 2, 2]


def test_data_that_a_model_keeps_is_no_weight():
    class Keeper(nn.Neuron):
        def forward(self, x):
            self.last, self.all = x[0], list(x)
            return super().forward(x)

    model = Keeper(2)
    model.predict([[1, 2]])
    assert len(model.parameters()) == 3


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
def test_a_layer_replaced_after_the_optimiser_was_made_is_refused(wrap):
    model = nn.MLP(1, [3, 1], seed=0)
    weights = model.parameters()
    model.layers[1] = nn.Layer(3, 1, "linear")
    with pytest.raises(ValueError, match=r"holds 4 weight.* If a layer was replaced"):
        fit(wrap(model), weights)
    fit(wrap(model), weights[:6], epochs=1)  # A subset is legal.


def test_a_layer_replaced_by_a_callback_is_refused():
    model = nn.MLP(1, [3, 1], seed=0)
    with pytest.raises(ValueError, match="If a layer was replaced"):
        fit(model, callback=lambda history: model.layers.__setitem__(1, nn.Layer(3, 1)))


def test_a_submodules_own_list_of_parameters_is_honoured():
    class Unbiased(nn.Neuron):
        def parameters(self):
            return [p for p in super().parameters() if p is not self.b]

    assert len(nn.Sequential(nn.Layer(1, 2), Unbiased(2)).parameters()) == 6


def doubled(kind):
    class Doubled(kind):
        def __call__(self, x):
            return 2 * np.array(super().__call__(x))

    return Doubled


def test_a_layer_honours_an_overridden_call():
    layer, memory, filters = nn.Layer(1, 1), nn.Recurrent(1, 1), nn.Conv2d(1, 1, 1)
    layer.neurons[0] = doubled(nn.Neuron)(1, "linear")
    memory.cell = doubled(nn.Layer)(2, 1, "linear")
    filters.filters = doubled(nn.Layer)(1, 1, "linear")
    for model in layer, memory, filters:
        ac.set_data(model.parameters(), 1.0)
        assert model.predict([[[3.0]]]).item() == 8


def test_a_layer_made_by_the_first_call_is_not_left_untrained():
    class Lazy(nn.Module):
        def __init__(self):
            self.body, self.head = nn.MLP(2, [2], seed=0), None

        def forward(self, x):
            if self.head is None:
                self.head = nn.MLP(2, [1], seed=0)
            return self.head(self.body(x))

    def train():
        optimizer = nn.SGD(model.parameters(), lr=0.1)
        nn.fit(model, [[1.0, 2.0]], [[3.0]], loss=nn.mse, optimizer=optimizer, epochs=1)

    model = Lazy()
    with pytest.raises(ValueError, match=r"made 3 weight.* when it was first called"):
        train()
    before = model.head.parameters()[-1].data
    train()
    assert model.head.parameters()[-1].data != before
