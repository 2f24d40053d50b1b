"""The estimators, by scikit-learn's own checks and against its own perceptrons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import neural_network
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nn.estimators import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IRIS = load_iris(as_frame=True)
X, SPECIES = IRIS.data, pd.Series(IRIS.target_names[IRIS.target])


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind((8,), learning_rate_init=0.02), on_skip=None)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (MLPClassifier, SPECIES),
        (MLPClassifier, SPECIES == "versicolor"),
        (MLPRegressor, IRIS.target * 1.0),
        (MLPRegressor, X.iloc[:, :2]),
    ],
)
def test_from_the_same_weights_it_follows_scikit_learn(kind, y):
    options = {"hidden_layer_sizes": (5,), "activation": "logistic", "alpha": 0.5, "momentum": 0}
    options |= {"solver": "sgd", "batch_size": 50, "shuffle": False, "warm_start": True}
    ours = kind(**options, max_iter=1, random_state=0).fit(X, y)
    theirs = getattr(neural_network, kind.__name__)(**options, max_iter=1).fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    for estimator in ours, theirs:
        estimator.set_params(max_iter=5).fit(X, y)
    for mine, expected in zip(ours.coefs_, theirs.coefs_, strict=True):
        assert_allclose(mine, expected, atol=1e-10)
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.best_loss_ == min(ours.loss_curve_)
    assert (ours.validation_scores_, ours.best_validation_score_) == (None, None)
    fitted = {name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")}
    assert {name for name in fitted if not hasattr(ours, name)} == set()
    method = "predict_proba" if kind is MLPClassifier else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-10)


@pytest.mark.once
def test_a_pipeline_in_a_parallel_search_on_a_dataframe_with_string_labels():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(8, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [1e-7, 0.05]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, SPECIES)
    assert search.best_params_ == {"mlpclassifier__learning_rate_init": 0.05}
    assert np.mean(search.predict(X) == SPECIES) > 0.95


def test_digits_with_early_stopping():
    images, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images / 16, labels, random_state=0)
    model = MLPClassifier(32, learning_rate_init=0.01, early_stopping=True, random_state=0)
    assert model.fit(X, y).score(X_test, y_test) > 0.95
    assert model.n_iter_ == len(model.loss_curve_) < 200
    assert model.best_loss_ is None


@pytest.mark.parametrize(
    ("kind", "y"),
    [(MLPClassifier, SPECIES), (MLPClassifier, SPECIES == "setosa"), (MLPRegressor, X.iloc[:, 0])],
)
def test_validation_scores_are_those_of_the_rows_held_out(kind, y):
    model = kind(4, max_iter=1, early_stopping=True, validation_fraction=0.3, random_state=0)
    seed, classes = np.random.RandomState(0).randint(2**31), y if kind is MLPClassifier else None
    held_out = train_test_split(X, y, test_size=0.3, random_state=seed, stratify=classes)[1::2]
    assert model.fit(X, y).validation_scores_ == [pytest.approx(model.score(*held_out))]
    assert model.best_validation_score_ == model.validation_scores_[0]


def test_rows_that_are_out_of_step_are_refused():
    with pytest.raises(ValueError, match="same index in different orders"):
        MLPClassifier().fit(X, SPECIES[::-1])


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MLPClassifier(3, max_iter=2).fit(X, SPECIES)


@pytest.mark.parametrize(
    "options",
    [{"solver": "lbfgs"}, {"hidden_layer_sizes": (0,)}, {"alpha": -1}, {"activation": "rleu"}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        MLPClassifier(**options).fit(X, SPECIES)
