"""Optimisers against steps recorded from PyTorch, by hand and through `fit`."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
import nn
from autograd_core import Value

RECORD = json.loads((Path(__file__).parent / "data" / "pytorch_steps.json").read_text())
RUNS = [pytest.param(*run, id=f"{run[0]}({','.join(run[1])})") for run in RECORD["runs"]]


def set_up(name, options):
    options = dict(options)
    weights = params = [Value(w) for w in RECORD["start"]]
    if "group" in options:
        params = [{"params": weights[:2], **options.pop("group")}, {"params": weights[2:]}]
    if "schedule" in options:
        kind, *arguments = options["schedule"]
        options["schedule"] = getattr(nn, kind)(*arguments)
    return weights, getattr(nn, name)(params, **options)


def quartic(weights):
    return sum((w - k) ** 4 for k, w in enumerate(weights)) / 4


def step_by_hand(weights, optimizer):
    optimizer.zero_grad()
    quartic(weights).backward()
    optimizer.step()


def steps_by_fit(weights, optimizer, count):
    model, loss = (lambda x: quartic(weights)), (lambda output, target: output)
    nn.fit(model, [[0.0]], [0.0], loss=loss, optimizer=optimizer, epochs=count)


@pytest.mark.parametrize(("name", "options", "expected"), RUNS)
def test_step_equals_pytorch(name, options, expected):
    weights, optimizer = set_up(name, options)
    for row in expected:
        step_by_hand(weights, optimizer)
        assert_allclose(ac.get_data(weights), row, rtol=1e-12)


@pytest.mark.parametrize(("name", "options", "expected"), RUNS)
def test_fit_equals_pytorch_and_shares_its_state_with_step(name, options, expected):
    weights, optimizer = set_up(name, options)
    steps_by_fit(weights, optimizer, 4)
    assert_allclose(ac.get_data(weights), expected[3], rtol=1e-12)
    step_by_hand(weights, optimizer)
    steps_by_fit(weights, optimizer, 3)
    assert_allclose(ac.get_data(weights), expected[7], rtol=1e-12)
    assert optimizer.steps == 8


def test_setting_lr_scales_every_group():
    a, b = Value(0.0), Value(0.0)
    optimizer = nn.SGD([{"params": [a], "lr": 4.0}, {"params": [b]}], lr=1.0)
    optimizer.lr = 0.5
    a.grad = b.grad = 1.0
    optimizer.step()
    assert (a.data, b.data) == (-2.0, -0.5)


def test_a_weight_listed_twice_moves_once():
    w = Value(1.0)
    w.grad = 1.0
    nn.SGD([w, w], lr=0.25).step()
    assert w.data == 0.75


def test_an_optimiser_of_ones_own_runs_both_ways():
    class Adagrad(nn.Optimizer):
        def move(self, weight, grad, state, rate, step):
            total = state[0] + grad * grad
            return weight - rate * grad / (ac.sqrt(total) + 1e-10), (total,)

    expected, total = np.array(RECORD["start"]), 0.0
    for _ in range(5):
        grad = (expected - np.arange(4)) ** 3
        total += grad**2
        expected -= 0.1 * grad / (np.sqrt(total) + 1e-10)
    weights = [Value(w) for w in RECORD["start"]]
    optimizer = Adagrad(weights, lr=0.1, slots=1)
    step_by_hand(weights, optimizer)
    steps_by_fit(weights, optimizer, 4)
    assert_allclose(ac.get_data(weights), expected, rtol=1e-12)


def test_schedules():
    assert [nn.StepDecay(2, 0.5)(step) for step in range(5)] == [1, 1, 0.5, 0.5, 0.25]
    assert_allclose([nn.CosineDecay(4, 0.2)(step) for step in (0, 2, 4, 9)], [1, 0.6, 0.2, 0.2])
    warm = nn.Warmup(2, then=nn.StepDecay(1, 0.5))
    assert [warm(step) for step in range(5)] == [0.5, 1, 1, 0.5, 0.25]
    assert nn.Warmup(2)(7) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: nn.SGD([]), "no weights"),
        (lambda w: nn.SGD(nn.Neuron(2)), r"model\.parameters\(\)"),
        (lambda w: nn.SGD([1.0]), "must be Values, got 1.0"),
        (lambda w: nn.SGD([w * 0.1]), r"result of '\*'"),
        (lambda w: nn.SGD([w], lr=-1), "lr must be at least 0"),
        (lambda w: nn.SGD([w], lr=float("nan")), "lr must be"),
        (lambda w: nn.SGD([w], lr="0.1"), "lr must be a number"),
        (lambda w: nn.SGD([w], nesterov=True), "needs a momentum"),
        (lambda w: nn.SGD([w], max_norm=0), "max_norm must be above 0"),
        (lambda w: nn.Adam([w], betas=(0.9, 1.0)), "betas must be .* below 1"),
        (lambda w: nn.Adam([w], betas=0.9), "pair"),
        (lambda w: nn.SGD([{"params": [w], "momentum": 0.9}]), "momentum"),
        (lambda w: nn.SGD([{"params": [w]}, {"params": [w]}]), "more than one group"),
        (lambda w: nn.SGD([w], schedule=0.5), "schedule must be a function"),
        (lambda w: nn.SGD([w], schedule=lambda step: -1).step(), r"schedule\(0\)"),
        (lambda w: nn.StepDecay(0), "every must be at least 1"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(Value(1.0))
