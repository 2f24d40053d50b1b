"""pandas: columns go by name once a model is fitted on names, and rows must be in step."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import autograd_core as ac
import nn

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["age", "height"])
Y = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["u", "v"])


def flipped(frame):
    return frame.iloc[:, ::-1]


def fit(model, X=X, y=Y, **options):
    return nn.fit(
        model, X, y, loss=nn.mse, optimizer=nn.SGD(model.parameters()), epochs=2, **options
    )


def fitted(X=X):
    fit(model := nn.Layer(2, 2, "tanh", seed=0), X)
    return model


@pytest.mark.parametrize("X", [X, pd.DataFrame(X.to_numpy())])
def test_columns_in_another_order_are_matched_by_name(X):
    model, twin = fitted(X), fitted(X)
    assert_array_equal(model.predict(flipped(X)), model.predict(X.to_numpy()))
    assert_array_equal(ac.get_data(model(flipped(X).iloc[0])), model.predict(X)[0])
    hessians = [nn.conditioning(model, x, Y, loss=nn.mse).hessian for x in (X, flipped(X))]
    assert_array_equal(*hessians)
    again = fit(model, flipped(X), flipped(Y), validation=(flipped(X), Y))
    assert again == fit(twin, X, validation=(X, flipped(Y)))


def test_validation_is_matched_to_the_training_data_of_any_model():
    w = ac.Value(1.0)
    options = {"loss": nn.mse, "optimizer": nn.SGD([w], lr=0), "epochs": 1}
    history = nn.fit(lambda x: w * x, X, Y, validation=(flipped(X), Y), **options)
    assert history.val_loss == pytest.approx(history.loss)


def test_the_names_outlive_files_pickles_and_a_fit_without_names(tmp_path):
    model, loaded = fitted(), nn.Layer(2, 2, "tanh")
    fit(model, pd.DataFrame(X.to_numpy()), Y.to_numpy())
    nn.save(model, tmp_path / "file")
    nn.load(loaded, tmp_path / "file")
    for other in loaded, pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict(flipped(X)), model.predict(X))


def test_laws_and_plots_go_by_name():
    nn.kohonen(chart := nn.Layer(2, 4, seed=0), X)
    assert_array_equal(nn.winners(chart, flipped(X)), nn.winners(chart, X))
    ax = nn.plot_decision_boundary(fitted(), flipped(X), ax=Figure().subplots(), resolution=5)
    assert ax.get_xlabel() == "age"
    assert_array_equal(ax.collections[-1].get_offsets(), X)


def test_other_columns_are_named():
    with pytest.raises(ValueError, match=r"lacks \['age'\] and adds \['years'\]"):
        fitted().predict(X.rename(columns={"age": "years"}))


@pytest.mark.parametrize(
    "job",
    [
        lambda model, y: fit(model, X, y),
        lambda model, y: fit(model, validation=(X, y)),
        lambda model, y: nn.delta(model, X, y),
        lambda model, y: nn.conditioning(model, X, y, loss=nn.mse),
        lambda model, y: nn.plot_decision_boundary(model, X, y),
    ],
)
def test_the_same_index_in_another_order_is_refused(job):
    with pytest.raises(ValueError, match="same index in different orders"):
        job(nn.Layer(2, 2), Y[::-1])
