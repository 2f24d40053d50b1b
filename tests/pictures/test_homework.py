import math
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sketches import all_words, batch_loss, boxes, groups, named, neuron, random_graph, words

import autograd_core as ac
from autograd_core import Value


def solved():
    """y = 4 (5a + 7a² + relu(−a)) at a = 3, with every .grad right."""
    a = Value(3.0, "a")
    parts = [named(5 * a, "p"), named(7 * named(a**2, "q"), "r"), named(named(-a, "n").relu(), "s")]
    y = named(4 * named(ac.sum(parts), "total"), "y")
    y.backward()
    return y, {value.label: value for value in ac.Tape(y)}


@settings(max_examples=30)
@given(st.integers(), st.integers(1, 40))
def test_backward_passes_the_check(seed, size):
    root = random_graph(random.Random(seed), size)
    root.backward()
    assert ac.check_grads(root) is True


@pytest.mark.parametrize(
    ("name", "stored", "slip"),
    [
        ("y", 0, "setting the root's gradient to 1"),
        ("q", 0, "not been filled in"),
        ("q", -28, "The sign is wrong"),
        ("a", 168, "A path was forgotten: p sends 20 too"),
        ("a", 148, "The sign of the term from p is wrong"),
        ("a", 376, "not cleared, and holds the sum of 2 backward passes"),
        ("q", 7, "not multiplied by the consumer's gradient"),
        ("q", 4, "not multiplied by the local derivative"),
        ("n", 4, "The edge to s is cut"),
        ("q", 29, "Check the local derivative of r with respect to q"),
        ("a", math.nan, "earlier pass was cleared"),
        ("a", math.inf, "earlier pass was cleared"),
    ],
)
def test_the_likely_slip_is_named(name, stored, slip):
    y, values = solved()
    values[name].grad = stored
    with pytest.raises(AssertionError, match=f"^the .grad of {name} is .*{re.escape(slip)}"):
        ac.check_grads(y)


def test_assigning_in_place_of_adding_is_recognised():
    a = Value(1.0, "a")
    y = named(2 * a, "p") + named(3 * a, "q") + named(7 * a, "r")
    y.backward()
    a.grad = 2
    with pytest.raises(AssertionError, match=r"only the term from p. Use \+="):
        ac.check_grads(y)


def test_the_first_wrong_one_going_backward_is_blamed_and_nothing_changes():
    y, values = solved()
    values["q"].grad, values["a"].grad = -28, -148
    before = repr(ac.Tape(y))
    with pytest.raises(AssertionError, match=r"of q is .28, but should be 28.*2 gradients are"):
        ac.check_grads(y)
    assert repr(ac.Tape(y)) == before


def test_four_digits_are_enough_unless_more_are_asked_for():
    y = neuron()
    y.backward()
    for value in ac.Tape(y):
        value.grad = float(f"{value.grad:.4g}")
    assert ac.check_grads(y)
    with pytest.raises(AssertionError, match=r"of v4 = v3 \+ b is 0.7864"):
        ac.check_grads(y, rtol=1e-9)


def test_a_tiny_gradient_must_be_right_too_but_not_the_rounding_of_a_sum():
    a = Value(1.0, "a")
    y = ac.sum([a * 0.1, a * 0.2, a * -0.3])
    y.backward()
    assert a.grad != 0
    a.grad = 0
    assert ac.check_grads(y)
    y = a * 1e-30
    y.grad = 1
    with pytest.raises(AssertionError, match="of a is 0"):
        ac.check_grads(y)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="one Value"):
        ac.check_grads([neuron()])
    with pytest.raises(ValueError, match="rtol"):
        ac.check_grads(neuron(), rtol=math.nan)
    with pytest.raises(ValueError, match='"true", "stored" or "blank", got True'):
        ac.draw(neuron(), grads=True)


def test_stored_gradients_are_drawn_with_the_wrong_ones_marked():
    y, values = solved()
    assert "all are right" in ac.draw(y, grads="stored").description
    values["q"].grad, values["a"].grad = -28, 1
    picture = ac.draw(y, grads="stored")
    shown = boxes(picture)
    assert {name: shown[name][-1] for name in shown if "wrong grad" in shown[name]} == {
        "q": "−28",
        "a": "1",
    }
    assert "the first is that of q" in picture.table


def test_a_folded_box_counts_its_wrong_gradients():
    loss = batch_loss(5)
    loss.backward()
    for weight in [value for value in ac.Tape(loss) if value.label.startswith("w[1,")][:3]:
        weight.grad += 1
    assert "3 wrong grads" in boxes(ac.draw(loss, grads="stored"))["272 weights"]


def test_a_worksheet_gives_away_no_derivative():
    y, _ = solved()
    for picture in ac.draw(y, grads="blank"), ac.explain(y, quiz=True).picture:
        assert boxes(picture)["a"] == ["value", "3", "grad", "________"]
        assert not any(re.search(r"\w", "".join(words(edge))) for edge in groups(picture, "edge"))
        assert "188" not in picture.table + "".join(all_words(picture))
    assert "188" not in str(ac.explain(y, quiz=True))
    assert "188" in str(ac.explain(y))
