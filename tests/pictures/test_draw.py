import math

import pytest
from sketches import boxes, groups, named, neuron, outline, words, worked_example

import autograd_core as ac
from autograd_core import Value
from autograd_core.pictures import style


def fills(picture):
    return {words(node)[0]: outline(node)["fill"] for node in groups(picture, "node")}


def test_a_box_shows_label_op_value_and_gradient():
    shown = boxes(ac.draw(neuron()))
    assert shown["y"] == ["= tanh(v4)", "value", f"{math.tanh(0.5):.4g}", "grad", "1"]
    assert shown["w"] == ["value", "−0.25", "grad", f"{2 / math.cosh(0.5) ** 2:.4g}"]


def test_the_worked_example_has_its_published_numbers():
    shown = boxes(ac.draw(worked_example()[1], digits=8))
    assert shown["w[1,0,0]"] == ["value", "0.4", "grad", "0.082167041"]
    assert shown["v29"][2] == "0.29837111"


def test_drawing_neither_reads_nor_changes_grad():
    y = neuron()
    before = ac.draw(y).digraph.source
    assert [value.grad for value in ac.Tape(y)] == [0] * 6
    y.backward()
    y.backward()
    assert ac.draw(y).digraph.source == before


@pytest.mark.parametrize(
    ("x", "text"),
    [(1.23456e-9, "1.235e−9"), (-123456.0, "−1.235e5"), (-0.0, "0"), (-math.inf, "−∞")],
)
def test_numbers_keep_significant_digits(x, text):
    assert boxes(ac.draw(Value(x, "a")))["a"][1] == text


def test_a_constant_is_not_rounded_to_one():
    assert boxes(ac.draw(Value(2.0, "a") * 1.00001))["v1"][0] == "= a × 1.00001"


def test_weights_inputs_constants_and_operations_look_different():
    x, w = Value(2.0, "x1"), Value(3.0, "theta")
    y = named(w * x + 7, "out")
    colours = fills(ac.draw(y))
    assert len({colours[name] for name in ("x1", "theta", "7", "out")}) == 4
    swapped = fills(ac.draw(y, inputs=[w]))
    assert (swapped["theta"], swapped["x1"]) == (colours["x1"], colours["theta"])


def test_neurons_share_their_plain_inputs():
    nodes = groups(ac.draw(worked_example()[1]), "node")
    assert sorted(words(node)[2] for node in nodes if words(node)[0] == "input") == ["0.05", "0.1"]


def test_a_difference_is_one_op_and_a_square_has_two_edges():
    a, b = Value(3.0, "a"), Value(2.0, "b")
    assert set(boxes(ac.draw(a - b))) == {"a", "b", "v2"}
    assert [words(edge) for edge in groups(ac.draw(a * a), "edge")] == [["3"], ["3"]]


def test_sign_is_colour_and_size_is_width():
    picture = ac.draw(Value(-8.0) * Value(0.1))
    lines = {words(edge)[0]: outline(edge) for edge in groups(picture, "edge")}
    assert (lines["0.1"]["stroke"], lines["−8"]["stroke"]) == (style.POSITIVE, style.NEGATIVE)
    assert float(lines["−8"]["stroke-width"]) > 3 * float(lines["0.1"]["stroke-width"])


def test_a_cut_edge_is_dashed_and_a_dead_one_is_grey():
    picture = ac.draw((-Value(2.0)).relu())
    lines = {words(edge)[0]: outline(edge) for edge in groups(picture, "edge")}
    assert "stroke-dasharray" in lines["cut"]
    assert lines["−1"]["stroke"] == style.FAINT


def marked(root):
    shown = boxes(ac.draw(root))
    return [(name, line) for name in shown for line in shown[name] if line.startswith("first")]


def test_only_the_first_nan_is_marked():
    x = Value(-1.0, "x")
    assert marked(named(x.log(), "culprit").exp() + 1) == [("culprit", "first NaN")]
    zero_times_infinity = named(x + 1, "culprit").sqrt() * 0
    assert marked(zero_times_infinity) == [("culprit", "first NaN grad")]
    harmless = ac.where(x > 0, x.sqrt(), 0.0)
    assert marked(harmless + named(x.log(), "culprit")) == [("culprit", "first NaN")]


def test_a_nan_can_be_drawn_under_detect_anomaly():
    y = Value(0.0).sqrt() * 0
    with ac.detect_anomaly():
        assert marked(y) == [("v0", "first NaN grad")]


def test_changed_data_is_flagged_and_the_old_slopes_stay():
    a, b = Value(2.0, "a"), Value(3.0, "b")
    y = named(a * b, "y")
    b.data = 10
    picture = ac.draw(y + 1)
    shown = boxes(picture)
    assert [name for name in shown if "older data" in shown[name]] == ["y"]
    assert shown["a"][-1] == "3"
    assert ".data has changed" in picture.description


def test_a_detached_value_is_a_constant():
    x = Value(2.0, "x")
    colours = fills(ac.draw(x * named(x.detach(), "held") + 1))
    assert colours["held"] == colours["1"]


def test_the_same_code_gives_the_same_picture():
    assert ac.draw(worked_example()[1]).svg() == ac.draw(worked_example()[1]).svg()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"direction": "up"}, ValueError, "direction"),
        ({"digits": 0}, ValueError, "digits"),
        ({"depth": -1}, ValueError, "depth"),
        ({"depth": 1.5}, TypeError, "depth"),
        ({"focus": "nothing"}, ValueError, "nothing"),
        ({"focus": Value(1.0)}, ValueError, "root depends on"),
        ({"focus": "w", "depth": 1}, ValueError, "cannot go with"),
        ({"inputs": [1.0]}, TypeError, "inputs"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ac.draw(neuron(), **options)


@pytest.mark.parametrize("function", [ac.draw, ac.explain])
def test_the_root_must_be_one_value(function):
    with pytest.raises(TypeError, match=r"one Value.*got list"):
        function([Value(1.0)])
