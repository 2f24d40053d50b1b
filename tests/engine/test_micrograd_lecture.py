"""What a student types along with micrograd's lecture."""

import pytest

from autograd_core import Value


def test_the_lectures_walk_over_the_graph():
    a, b = Value(2.0, label="a"), Value(2.0, label="b")
    y = (a * b + 1).tanh()

    def edges(v):
        return [edge for x in v._prev for edge in [(x.label or x._op, v._op), *edges(x)]]

    assert sorted(edges(y)) == [("*", "+"), ("+", "tanh"), ("a", "*"), ("b", "*")]
    assert a._op == ""


def test_making_an_op_by_hand_leads_to_primitive():
    v = Value(2.0)
    with pytest.raises(TypeError, match=r"ac\.primitive"):
        Value(8.0, (v,))
    with pytest.raises(AttributeError, match=r"ac\.primitive"):
        v._backward = lambda: None
    with pytest.raises(AttributeError, match=r"ac\.explain"):
        v._backward()


def test_item_and_round():
    assert round(Value(3.14159), 2).data == 3.14
    assert type(Value(2.5).item()) is float and Value(2.5).item() == 2.5
