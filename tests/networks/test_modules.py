"""Finding parameters, scopes, copying, and `predict`."""

import copy
import pickle
import subprocess
import sys
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
import nn
from autograd_core import Value


class Bag(nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_a_4_5_3_network_has_43_parameters():
    assert len(nn.MLP(4, [5, 3]).parameters()) == 43


def test_parameters_are_found_in_any_container_each_once():
    @dataclass
    class Pair:
        left: Value

    w = [Value(1.0) for _ in range(8)]  # Equal numbers, which must still be told apart.
    inner = Bag(x=w[6], again=w[0])
    model = Bag(
        a=w[0],
        b=[[w[1], w[0]], (w[2], 3.0, "text")],
        c={"k": np.array([[w[3]], [w[4]]])},
        d=Pair(w[5]),
        e=deque([inner, inner]),
        f=[w[7], w[7] * 2],
        last_output=w[0] + w[1],
    )
    inner.parent = model
    assert [id(p) for p in model.parameters()] == [id(p) for p in w]
    names, values = zip(*model.named_parameters(), strict=True)
    assert names == ("a", "b.0.0", "b.1.0", "c.k.0.0", "c.k.1.0", "d.left", "e.0.x", "f.0")
    assert [id(p) for p in values] == [id(p) for p in w]


def test_parameters_are_found_in_slots():
    @dataclass(slots=True)
    class Line(nn.Module):
        slope: Value
        intercept: Value

    model = Line(Value(1.0), Value(1.0))
    assert [name for name, _ in model.named_parameters()] == ["slope", "intercept"]
    model.extra = Value(1.0)
    assert set(model.parameters()) == {model.slope, model.intercept, model.extra}


def test_weights_in_a_set_are_refused():
    with pytest.raises(TypeError, match="w is a set"):
        Bag(w={Value(1.0)}).parameters()


def test_zero_grad():
    model = nn.MLP(2, [2, 1], "tanh", seed=0)
    model([1.0, 2.0]).backward()
    assert ac.get_grad(model.parameters()).all()
    model.zero_grad()
    assert not ac.get_grad(model.parameters()).any()


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="Bag needs a method forward"):
        Bag()([1.0])


def scopes(value):
    names, scope = [], value.scope
    while scope is not None:
        names.insert(0, scope.name)
        scope = scope.parent
    return names


def test_scopes_and_labels_tell_the_parts_apart():
    model = nn.MLP(2, [3, 2])
    with pytest.raises(ValueError, match="takes 2 inputs"):
        model([1.0])  # A failed call must not leave the next one thinking that it is nested.
    assert scopes(model([1.0, 2.0])[1]) == ["sample", "layer 1", "neuron 1"]
    assert scopes(nn.Sequential(model)([1.0, 2.0])[0]) == ["sample", "MLP 0", "layer 1", "neuron 0"]
    assert model.layers[1].neurons[0].w[2].label == "w[1,0,2]"
    assert len({p.label for p in model.parameters()}) == 17


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_and_its_optimiser_copy_together(clone):
    layers = [nn.Layer(2, 2, name, seed=0) for name in nn.functions.ACTIVATIONS]
    model = nn.Sequential(*layers, nn.Layer(2, 2, "softmax", summation="or", seed=0))
    twin, optimizer = clone((model, nn.Adam(model.parameters(), schedule=nn.Warmup(3))))
    assert repr(twin) == repr(model)
    assert_allclose(twin.predict([[1.0, 2.0]]), model.predict([[1.0, 2.0]]), rtol=0)
    assert set(optimizer.params) == set(twin.parameters())
    assert set(twin.parameters()).isdisjoint(model.parameters())


def forward_in_numpy(model, X):
    for layer in model.layers:
        W = np.array([ac.get_data(neuron.w) for neuron in layer.neurons])
        X = X @ W.T + [neuron.b.data for neuron in layer.neurons]
        X = X if layer is model.layers[-1] else np.maximum(X, 0)
    return X


@pytest.mark.parametrize("rows", [1, 5, 300])
@pytest.mark.parametrize("outputs", [1, 3])
def test_predict_equals_numpy_and_follows_the_weights(rows, outputs):
    model = nn.MLP(4, [6, outputs], seed=0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    for _ in range(2):
        result = model.predict(X)
        assert result.shape == ((rows,) if outputs == 1 else (rows, outputs))
        assert_allclose(result.reshape(rows, -1), forward_in_numpy(model, X), atol=1e-12)
        ac.set_data(model.parameters(), rng.normal(size=len(model.parameters())))


@pytest.mark.parametrize("rows", [3, 300])
def test_predict_records_afresh_and_keeps_shapes(rows):
    class Scaled(Bag):
        def forward(self, x):
            return x.T * self.k

    model, X = Scaled(k=2.0), np.arange(rows * 6.0).reshape(rows, 2, 3)
    assert_allclose(model.predict(X), 2 * X.transpose(0, 2, 1))
    model.k = 5.0
    assert_allclose(model.predict(X), 5 * X.transpose(0, 2, 1))
    assert nn.Layer(1, 1).predict(np.zeros(rows)).shape == (rows, 1)


def test_predict_runs_eagerly_what_cannot_be_replayed():
    class Peeking(nn.Module):
        def forward(self, x):
            return x[0] * x[0].item()

    X = np.arange(300.0)[:, None]
    with pytest.warns(ac.EagerWarning) as caught:
        assert_allclose(Peeking().predict(X), X[:, 0] ** 2)
    assert len(caught) == 1


def test_predict_on_a_lone_sample_explains_itself():
    with pytest.raises(ValueError, match="one row per sample"):
        nn.MLP(2, [1]).predict([1.0, 2.0])


def test_importing_nn_and_a_quiet_fit_load_nothing_heavy():
    code = """if True:
        import sys, nn
        assert not {"llvmlite", "graphviz", "matplotlib", "sklearn"} & set(sys.modules)
        n = nn.Neuron(1)
        nn.fit(n, [1], [1], loss=nn.mse, optimizer=nn.SGD(n.parameters()), progress=False)
        assert "tqdm" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("rows", [1, 300])
def test_predict_takes_constant_outputs(rows):
    assert nn.Sequential(lambda x: [x, 7]).predict([2] * rows).tolist() == [[2, 7]] * rows
