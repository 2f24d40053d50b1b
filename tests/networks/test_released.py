"""Weights files and pickles that release 0.1.0 made open whole, and training carries on."""

import json
import pickle
import sys

import pytest
from networks.data import record_release
from networks.data.record_release import ESTIMATORS, FOLDER, FRAME, RUNS, answers, carry_on
from numpy.testing import assert_allclose

import nn

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture
def unpickle(monkeypatch):
    monkeypatch.setitem(sys.modules, "record_release", record_release)
    return lambda name: pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", RUNS)
def test_a_file_of_version_1(name):
    make_model, make_optimizer = RUNS[name]
    optimizer = make_optimizer(model := make_model(1))
    nn.load(model, FOLDER / f"{name}.safetensors", optimizer=optimizer)
    assert_allclose(carry_on(model, optimizer), EXPECTED[name]["outputs"], rtol=1e-9)


@pytest.mark.parametrize("name", RUNS)
def test_a_pickled_model_optimiser_and_history(name, unpickle):
    model, optimizer, history = unpickle(name)
    assert history == nn.History(**EXPECTED[name]["history"])
    assert "val_loss" in repr(history)
    assert_allclose(carry_on(model, optimizer), EXPECTED[name]["outputs"], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator(name, unpickle):
    estimator = unpickle(name)
    outputs = [answers(estimator), answers(estimator.fit(FRAME, ESTIMATORS[name][1]))]
    assert_allclose(outputs, EXPECTED[name]["outputs"], rtol=1e-9)
    assert len(estimator.loss_curve_) == 8
