import io
import math
import random
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sketches import batch_loss, named, random_graph, recurrent

import autograd_core as ac
from autograd_core import Value
from autograd_core.op import TABLE


def test_the_table_shows_deltas_being_summed(tmp_path):
    a = Value(3.0, "a")
    b = named(a * a, "b")
    explanation = ac.explain(named(b * b, "c") + b)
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
        (ac.sigmoid, 10, "y × (1 − y) = 0.9999546 × (1 − 0.9999546) = 4.54e−5"),
        (ac.tanh, 0.5, "sech(x)² = 1 − y² = 1 − 0.4621² = 0.7864"),
        (ac.tanh, 20, "sech(x)² = sech(20)² = 1.699e−17"),
        (lambda x: x**3, 1e-5, "3 × x² = 3 × (1e−5)² = 3e−10"),
        (ac.log, -1, "NaN, as y is NaN"),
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


EXPONENTS = str.maketrans("⁰¹³⁴⁵⁶⁷⁸⁹⁻", "013456789-")


def evaluate(text):
    """Read a printed formula of numbers as Python would."""
    plain = text.translate(str.maketrans({"−": "-", "×": "*", "^": "**", "²": "**2"}))
    plain = re.sub("[⁰¹³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: "**" + m[0].translate(EXPONENTS), plain)
    return eval(re.sub(r"\|(.*?)\|", r"abs(\1)", plain), dict(TABLE))


@pytest.mark.parametrize("op", TABLE.values(), ids=TABLE)
def test_every_printed_rule_evaluates_to_its_slope(op):
    numbers = [0.5, -1.5, 2.0, 0.25][: op.arity if op.arity > 0 else 2]
    if op.name in ("arccosh", "betaln", "xlogy", "zeta"):  # Those are outside their domains.
        numbers = [2.0, 1.5][: op.arity]
    y = named(op(*[Value(x, f"x{i}") for i, x in enumerate(numbers)]), "y")
    lines = re.findall(r"∂y/∂x(\d) = (.*)", str(ac.explain(y, digits=17)))
    assert [int(i) for i, _ in lines] == [i for i, s in enumerate(y.slopes) if s is not None]
    for i, working in lines:
        for stage in working.split(" = "):
            if not re.search(r"\bx\d|\by(?![a-z])", stage):
                assert evaluate(stage) == pytest.approx(y.slopes[int(i)], rel=1e-14)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(), st.integers(1, 40))
def test_the_last_step_has_the_very_gradients_of_backward(seed, size):
    root = random_graph(random.Random(seed), size)
    for i, value in enumerate(ac.Tape(root)):
        value.label = f"v{i}"
    final = dict(re.findall(r" (v\d+): (\S+)$", str(ac.explain(root, digits=17)), re.MULTILINE))
    root.backward()
    for i, value in enumerate(ac.Tape(root)):
        shown = float(final[f"v{i}"].replace("−", "-").replace("∞", "inf"))
        assert shown == value.grad or (math.isnan(shown) and math.isnan(value.grad))


def test_a_dead_value_sends_nothing():
    x = Value(-1.0, "x")
    table = str(ac.explain(ac.where(x > 0, named(x.sqrt(), "root"), 2 * x)))
    assert "every path through root is cut" in table
    assert re.findall(r" x: (\S+)", table)[-1] == "2"


def test_values_that_share_a_label_are_numbered():
    assert "h#3 = tanh(" in str(ac.explain(recurrent(2)))


def test_changed_data_is_refused():
    w = Value(3.0)
    loss = named(w * w, "loss")
    w.data -= 0.1
    with pytest.raises(ValueError, match=r"\.data has changed since loss was computed"):
        ac.explain(loss)


def test_a_graph_past_either_limit_is_refused():
    y = x = Value(1.0)
    for _ in range(200_000):
        y = -y
    for root in y, ac.sum([x] * 1_000_001):
        with pytest.raises(ValueError, match=r"200,000 values or 1,000,000 edges.*use draw"):
            ac.explain(root)


def test_a_batch_makes_a_small_page_and_a_short_repr():
    explanation = ac.explain(batch_loss(100))
    assert len(explanation.html().encode()) < 5_000_000
    assert re.fullmatch(r"\.\.\. 77,\d+ more steps.*", repr(explanation).splitlines()[-1])


def test_an_explanation_outlives_a_training_step():
    w = Value(3.0, "w")
    explanation = ac.explain(w * w)
    before = str(explanation), explanation.html()
    w.data, w.label = 5.0, "u"
    assert (str(explanation), explanation.html()) == before


@pytest.mark.parametrize(
    ("f", "x", "line"),
    [
        (lambda x: x - Value(1.0000032, "z"), 1.0000012, "x − z = 1.000001 − 1.000003 = −2e−6"),
        (ac.log, 1.00001, "log(x) = log(1.00001) = 1e−5"),
        (ac.floor, 1.99999, "floor(x) = floor(1.99999) = 1"),
        (lambda x: x > 1, 1.00001, "(x > 1) = (1.00001 > 1) = 1"),
        (lambda x: x**2, 1e-5, "x² = (1e−5)² = 1e−10"),
        (lambda x: ac.sum([x] * 50), 2, "x + x + … + x = 2 + 2 + … + 2 = 100"),
        (ac.relu, -2, "this edge is cut, as x ≤ 0, that is −2 ≤ 0"),
        (lambda x: ac.maximum(x, 3), 2, "this edge is cut, as x < 3, that is 2 < 3"),
        (ac.floor, 2, "this edge is cut, as floor gives it no slope"),
        (lambda x: -ac.primitive("@", max, [None, None])(x, -3), 2, "−(x @ (−3)) = −2"),
    ],
)
def test_lines_read_true(f, x, line):
    assert line in str(ac.explain(f(Value(x, "x"))))


def test_operations_that_are_alike_keep_their_own_branches_and_constants():
    a, b = Value(1.0, "a"), Value(-1.0, "b")
    table = str(ac.explain(ac.sum([a.leaky_relu(), b.leaky_relu(), a**3, b**4])))
    assert re.findall(r"/∂[ab] = (.*)", table) == [
        "4 × b³ = 4 × (−1)³ = −4", "3 × a² = 3 × 1² = 3", "0.01", "1",
    ]  # fmt: skip


def test_values_without_labels_go_by_their_expressions_or_places():
    w, x = Value(2.0, "w"), Value(3.0, "x")
    assert "∂(w × x + 1)/∂(w × x) = 1" in str(ac.explain((w * x + 1).tanh()))
    table = str(ac.explain(batch_loss(2)))
    assert re.search(r"sample 1 / layer 1 / neuron 4 +sum\[1,4\] = dot\[1,4\] \+ b\[1,4\]", table)
    assert not re.search(r"\bv\d", table)


def test_a_made_up_name_is_never_a_label():
    a = Value(2.0, "result")
    assert "result#2 = result × 3" in str(ac.explain(a * 3))


def test_equal_data_are_different_values():
    a, b = ac.Datum(2.0, "a"), ac.Datum(2.0, "b")
    assert "result = a × b" in str(ac.explain(a * b))


@settings(max_examples=40)
@given(st.integers(), st.integers(1, 40))
def test_forward_mode_agrees_with_backward(seed, size):
    root = named(random_graph(random.Random(seed), size), "y")
    x = ac.Tape(root)[0]
    table = str(ac.explain(root, wrt=x, digits=17))
    tangent = float(re.findall(r" y: (\S+)", table)[-1].replace("−", "-").replace("∞", "inf"))
    root.backward()
    assert "backward" not in table
    if math.isfinite(tangent) and math.isfinite(
        x.grad
    ):  # The modes meet 0 × ∞ in different places.
        assert tangent == pytest.approx(x.grad, rel=1e-9, abs=1e-9)


def test_forward_mode_takes_no_slope_from_what_does_not_depend_on_its_leaf():
    x, z = Value(3.0, "x"), Value(0.0, "z")
    table = str(ac.explain(named(x * x + z.sqrt(), "y"), wrt="x"))
    assert table.endswith("y: 6")
    assert "∂z" not in table


def test_wrt_must_be_a_leaf_of_the_graph():
    x = Value(1.0, "x")
    inner = named(x + 1, "inner")
    with pytest.raises(ValueError, match="wrt must be a leaf, but inner is computed"):
        ac.explain(inner * 2, wrt=inner)
    for wrt in Value(1.0), "other", 1.0, [x]:
        with pytest.raises(ValueError, match="wrt must be a value that the root depends on"):
            ac.explain(inner, wrt=wrt)


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "é\\u03b8"), ("ascii", "\\xe9\\u03b8")])
def test_a_narrow_console_gets_plain_signs(encoding, name, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    y = named(Value(-2.0, "x") ** 3, "éθ")
    print(ac.explain(y), repr(ac.explain(y)), ac.draw(y))
    assert f"d{name}/dx = 3 * x^2 = 3 * (-2)^2 = 12" in console.buffer.getvalue().decode(encoding)


def test_a_lone_surrogate_is_spelt_out(tmp_path):
    with ac.scope("s\ud800"):
        y = ac.primitive("f\ud800", abs, lambda x, y: 1.0)(Value(1.0, "a\ud800"))
    picture, explanation = ac.draw(y), ac.explain(y)
    for text in picture.svg(), picture.table, str(explanation):
        assert rb"a\ud800" in text.encode()
    explanation.save(tmp_path / "steps.html")


def test_the_table_in_place_of_a_picture_needs_no_backward():
    x = Value(3.0, "x")
    rows = ac.draw(ac.dot([x], [2.0]) * x).table.splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["12", "3", "1"]
