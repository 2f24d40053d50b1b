import math
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sketches import named, random_graph, recurrent

import autograd_core as ac
from autograd_core import Value
from autograd_core.op import TABLE


def test_the_table_shows_deltas_being_summed(tmp_path):
    a = Value(3.0, "a")
    b = named(a * a, "b")
    explanation = ac.explain(b * b + b)
    table = str(explanation)
    assert "b = a × a = 3 × 3 = 9" in table
    assert "grad(a) += ∂b/∂a × grad(b) = 3 × 19 = 57" in table
    assert re.findall(r" ([ab]): (\d+)", table) == [
        ("b", "1"), ("b", "10"), ("b", "19"), ("a", "57"), ("a", "114"),
    ]  # fmt: skip
    assert (a.grad, b.grad) == (0, 0)
    explanation.save(tmp_path / "steps.txt")
    assert (tmp_path / "steps.txt").read_text("utf-8") == table + "\n"


@pytest.mark.parametrize(
    ("f", "x", "working"),
    [
        (lambda x: x**2, -3, "2 × x = 2 × (−3) = −6"),
        (lambda x: x**3, -3, "3 × x² = 3 × (−3)² = 27"),
        (lambda x: x**0, 0, "0"),
        (lambda x: 1 - x, 5, "−1"),
        (lambda x: 6 / x, 2, "−y / x = −3 / 2 = −1.5"),
        (ac.log, 4, "1 / x = 1 / 4 = 0.25"),
        (ac.sigmoid, 0, "y × (1 − y) = 0.5 × (1 − 0.5) = 0.25"),
        (ac.leaky_relu, -1, "0.01"),
        (
            ac.primitive("cube", lambda x: x**3, lambda x, y: 3 * x * x),
            2,
            "3 × x × x = 3 × 2 × 2 = 12",
        ),
        (ac.primitive("wave", math.sin, lambda x, y: math.cos(x)), 0, "1"),
        (ac.primitive("ramp", abs, lambda x, y: 1 if x > 0 else -1), -2, "−1"),
    ],
)
def test_rules_read_as_in_a_book(f, x, working):
    table = str(ac.explain(named(f(Value(x, "x")), "y")))
    assert re.search("∂y/∂x = (.*)", table)[1] == working


def evaluate(text):
    """Read a printed formula of numbers as Python would."""
    plain = text.translate(str.maketrans({"−": "-", "×": "*", "^": "**", "²": "**2"}))
    return eval(plain, dict(TABLE))


@pytest.mark.parametrize("op", TABLE.values(), ids=TABLE)
def test_every_printed_rule_evaluates_to_its_slope(op):
    numbers = [0.5, -1.5, 2.0, 0.25][: op.arity if op.arity > 0 else 2]
    y = named(op(*[Value(x, f"x{i}") for i, x in enumerate(numbers)]), "y")
    lines = re.findall(r"∂y/∂x(\d) = (.*)", str(ac.explain(y, digits=17)))
    assert [int(i) for i, _ in lines] == [i for i, s in enumerate(y.slopes) if s is not None]
    for i, working in lines:
        for stage in working.split(" = "):
            if not re.search(r"\bx\d|\by\b", stage):
                assert evaluate(stage) == pytest.approx(y.slopes[int(i)], rel=1e-14)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(), st.integers(1, 40))
def test_the_last_step_has_the_very_gradients_of_backward(seed, size):
    root = random_graph(random.Random(seed), size)
    final = dict(re.findall(r" (v\d+): (\S+)$", str(ac.explain(root, digits=17)), re.MULTILINE))
    root.backward()
    for i, value in enumerate(ac.Tape(root)):
        shown = float(final[f"v{i}"].replace("−", "-").replace("∞", "inf"))
        assert shown == value.grad or (math.isnan(shown) and math.isnan(value.grad))


def test_a_dead_value_sends_nothing():
    x = Value(-1.0, "x")
    table = str(ac.explain(ac.where(x > 0, named(x.sqrt(), "root"), 2 * x)))
    assert "Every path from root to the root is cut" in table
    assert "This edge is cut" in table
    assert re.findall(r" x: (\S+)", table)[-1] == "2"


def test_values_that_share_a_label_are_numbered():
    assert "h#3 = tanh(" in str(ac.explain(recurrent(2)))


def test_changed_data_is_refused():
    w = Value(3.0)
    loss = named(w * w, "loss")
    w.data -= 0.1
    with pytest.raises(ValueError, match=r"\.data has changed since loss was computed"):
        ac.explain(loss)


def test_a_large_graph_is_refused():
    with pytest.raises(ValueError, match=r"limit is 500.*use draw"):
        ac.explain(recurrent(200))


def test_the_table_in_place_of_a_picture_needs_no_backward():
    x = Value(3.0, "x")
    rows = ac.draw(ac.dot([x], [2.0]) * x).table.splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["12", "3", "1"]
