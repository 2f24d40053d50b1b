"""Metrics, and the progress bar."""

import io
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from networks.test_fit import CLASSES, Run, X
from numpy.testing import assert_array_equal


def accuracy(outputs, y):
    return np.mean(outputs.argmax(axis=1) == y)


def test_metrics_are_measured_after_each_epoch_and_change_no_step():
    run, expected = Run(), {"accuracy": [], "val_accuracy": []}

    def by_hand(history):
        expected["accuracy"].append(accuracy(run.model.predict(X), CLASSES))
        expected["val_accuracy"].append(accuracy(run.model.predict(X[:7]), CLASSES[:7]))

    options = {"metrics": {"accuracy": accuracy}, "validation": (X[:7], CLASSES[:7])}
    assert_array_equal(run.fit(callback=by_hand, **options), Run().fit())
    assert run.history.metrics == expected
    assert "val_accuracy=" in repr(run.history)
    _, panel = run.history.plot(Figure().subplots()).figure.axes
    assert [list(line.get_ydata()) for line in panel.lines] == list(expected.values())
    assert panel.get_ylabel() == "accuracy"


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([accuracy], "must be a dict of functions"),
        ({"accuracy": "accuracy"}, "must be a dict of functions"),
        ({"loss": accuracy}, "a metric's name"),
        ({"all": lambda outputs, y: outputs}, "'all' must return one number"),
    ],
)
def test_bad_metrics_are_named(metrics, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Run().fit(metrics=metrics)


def test_in_a_notebook_the_bar_is_not_error_output(capsys, monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    Run().fit(progress=True)
    assert "6/6" in capsys.readouterr().out
    assert not stream.getvalue()


def test_without_a_console_there_is_no_bar(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert_array_equal(Run().fit(progress=True), Run().fit(progress=False))
