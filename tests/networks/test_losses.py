"""Losses against closed forms, eagerly and compiled."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
import nn
from autograd_core import Value

WITH_LOGITS = nn.binary_cross_entropy_with_logits
LOG2, TINY = math.log(2), math.exp(-40)
P = np.exp([1.0, 2.0, 3.0]) / np.exp([1.0, 2.0, 3.0]).sum()
SOFT = np.array([0.5, 0.125, 0.375])


def by_hand_softmax(z):
    weights = [ac.exp(x) for x in z]
    total = sum(weights)
    return [w / total for w in weights]


def after(function, loss):
    return lambda z, t: loss(function(z), t)


@pytest.mark.parametrize(
    ("loss", "output", "target", "value", "slopes"),
    [
        (nn.mse, [1, 4], [0, 1], 5, [1, 3]),
        (nn.half_sse, [1, 4], [0, 1], 5, [1, 3]),
        (nn.mse, [3], [1], 4, [4]),
        (nn.half_sse, [3], [1], 2, [2]),
        (nn.hinge, [0.25], [-1], 1.25, [1]),
        (nn.hinge, [2, 0.5], [1, 1], 0.25, [0, -0.5]),
        (nn.cross_entropy, [1, 2, 3], [1], -math.log(P[1]), P - [0, 1, 0]),
        (nn.cross_entropy, [1, 2, 3], [0, 1, 0], -math.log(P[1]), P - [0, 1, 0]),
        (nn.cross_entropy, [1e17, 1e17], [0], LOG2, [-0.5, 0.5]),
        (nn.cross_entropy, [0, 1000], [0], 1000, [-1, 1]),
        (nn.cross_entropy, [40, 0], [0], TINY, [-TINY, TINY]),
        (nn.cross_entropy, [0, -math.inf], [0], 0, [0, 0]),
        (after(ac.softmax, nn.cross_entropy), [1, 2, 3], [2], -math.log(P[2]), P - [0, 0, 1]),
        (after(ac.softmax, nn.cross_entropy), [0, 1000], [0], 1000, [-1, 1]),
        (after(by_hand_softmax, nn.cross_entropy), [1, 2, 3], [2], -math.log(P[2]), P - [0, 0, 1]),
        (WITH_LOGITS, [40], [0], 40, [1]),
        (WITH_LOGITS, [40], [1], TINY, [-TINY]),
        (WITH_LOGITS, [-40], [0], TINY, [TINY]),
        (WITH_LOGITS, [0, 0], [1, 0.25], LOG2, [-0.25, 0.125]),
        (WITH_LOGITS, [math.log(3)], [0.9], math.log(4) - 0.9 * math.log(3), [-0.15]),
        (after(ac.sigmoid, nn.binary_cross_entropy), [40], [0], 40, [1]),
        (after(ac.sigmoid, nn.binary_cross_entropy), [-800], [1], 800, [-1]),
        (after(ac.sigmoid, nn.binary_cross_entropy), [40], [1], TINY, [-TINY]),
        (nn.binary_cross_entropy, [0.5, 0.5], [1, 0.25], LOG2, [-1, 0.5]),
        (nn.binary_cross_entropy, [1e-20], [0], 1e-20, [1]),
        (nn.binary_cross_entropy, [0], [0], 0, [1]),
        (nn.binary_cross_entropy, [1], [1], 0, [-1]),
        (nn.binary_cross_entropy, [0], [1], 100, [0]),
        (nn.cross_entropy, [math.inf, 0], [0], 0, [0, 0]),
        (nn.cross_entropy, [0, 0], [0.25, 0.75], LOG2, [0.25, -0.25]),
        (nn.cross_entropy, [1, 2, 3], SOFT, -SOFT @ np.log(P), P - SOFT),
        (after(ac.softmax, nn.cross_entropy), [1, 2, 3], SOFT, -SOFT @ np.log(P), P - SOFT),
        (nn.cross_entropy, [40, 0], [1, 0], TINY, [-TINY, TINY]),
        (nn.cross_entropy, [0, 0, -math.inf], [0.5, 0.5, 0], LOG2, [0, 0, 0]),
        (nn.cross_entropy, [1, 0], [0], math.log1p(1 / math.e), np.array([-1, 1]) / (1 + math.e)),
    ],
)
def test_value_and_slopes(loss, output, target, value, slopes):
    n, row = len(output), [*output, *target]
    plain = ac.value_and_grad(lambda z: loss(z, target))(output)
    compiled = ac.compile(lambda row: loss(row[:n], row[n:]), row).value_and_grad(row)
    for result, gradient in plain, compiled:
        assert_allclose(result, value, rtol=1e-12)
        assert_allclose(gradient[:n], slopes, rtol=1e-12)


def test_probabilities_are_not_squashed_twice_under_no_grad():
    with ac.no_grad():
        z = [Value(1), Value(2), Value(3)]
        assert nn.cross_entropy(ac.softmax(z), 2).data == pytest.approx(-math.log(P[2]))
        assert nn.binary_cross_entropy(Value(0).sigmoid(), 1).data == pytest.approx(LOG2)
        assert nn.binary_cross_entropy(Value(50).sigmoid(), 1).data == 0
        assert nn.binary_cross_entropy(Value(-200).sigmoid(), 1).data == pytest.approx(200)
        assert nn.cross_entropy(ac.softmax(z), SOFT).data == pytest.approx(-SOFT @ np.log(P))


def test_a_sigmoid_written_by_hand_learns_the_share_of_ones():
    b, y = Value(0.0), [1] * 3 + [0] * 7
    options = {"loss": nn.binary_cross_entropy, "optimizer": nn.SGD([b], lr=2.0), "epochs": 200}
    nn.fit(lambda x: 1 / (1 + ac.exp(-b)), y, y, **options)
    assert b.sigmoid().data == pytest.approx(0.3)


def test_logits_are_refused_as_probabilities_in_whichever_row_they_show():
    w = Value(1.0)
    with pytest.raises(ValueError, match=r"(?s)got 1.5.*binary_cross_entropy_with_logits.*row 1"):
        nn.fit(
            lambda x: w * x, [0.5, 1.5], [0, 1], loss=nn.binary_cross_entropy, optimizer=nn.SGD([w])
        )


def test_there_is_never_a_second_softmax():
    model, x = nn.MLP(2, [3], output="softmax", seed=0), [1.0, 2.0]
    shares = model.predict([x])[0]
    assert nn.cross_entropy(model(x), 1).data == pytest.approx(-math.log(shares[1]))
    assert nn.cross_entropy(np.log(shares), 1) == pytest.approx(-math.log(shares[1]))
    powers = [Value(z).exp() for z in (1, 2, 3)]
    for outputs in shares, [p * ac.sum(powers) ** -1 for p in powers]:
        with pytest.raises(ValueError, match="Pass their logarithms"):
            nn.cross_entropy(outputs, 1)


@pytest.mark.parametrize("target", [1, 1.0, True, np.uint8(1), np.array(1), [1], Value(1)])
def test_a_target_comes_in_any_form(target):
    assert nn.cross_entropy([Value(1), Value(2), Value(3)], target).data == pytest.approx(
        -math.log(P[1])
    )
    assert nn.mse(Value(3), target).data == nn.mse([Value(3)], target).data == 4


@pytest.mark.parametrize(
    ("loss", "outputs", "target", "message"),
    [
        (nn.mse, 3, 1, r"3 output\(s\), but the target has 1"),
        (nn.half_sse, 1, [1, 2], r"1 output\(s\), but the target has 2"),
        (nn.hinge, 1, 0, "-1 or 1, got 0"),
        (nn.binary_cross_entropy, 1, -1, "from 0 to 1, got -1"),
        (nn.cross_entropy, 3, 3, "label 3 .* from 0 to 2"),
        (nn.cross_entropy, 3, -1, "label -1"),
        (nn.cross_entropy, 3, 0.5, "label 0.5"),
        (nn.cross_entropy, 3, math.nan, "label nan"),
        (nn.cross_entropy, 3, "cat", "got str: 'cat'"),
        (nn.cross_entropy, 3, [0, 1], "3 outputs, but the target has 2"),
        (nn.cross_entropy, 3, [1.5, -0.5, 0], "row of probabilities"),
        (nn.cross_entropy, 3, [0, 0, 0], "sum to 1"),
        (nn.cross_entropy, 3, [1, math.nan, 0], "sum to 1"),
        (WITH_LOGITS, 1, 2, "from 0 to 1, got 2"),
        (nn.cross_entropy, 1, 0, "use binary_cross_entropy"),
    ],
)
def test_bad_targets_are_named(loss, outputs, target, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loss([Value(0.0)] * outputs, target)


def test_shapes_that_only_agree_when_flattened_are_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 3\), but the target has \(3, 2\)"):
        nn.mse(np.ones((2, 3)), np.ones((3, 2)))
    with pytest.raises(ValueError, match="logits of one sample"):
        nn.cross_entropy([[1.0, 2.0], [3.0, 4.0]], 1)
