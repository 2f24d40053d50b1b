"""`Datum`: a `Value` for data, which stands for its number in `int`, dicts and sets."""

import copy
import math
import pickle

import pytest

import autograd_core as ac
from autograd_core import Datum, Value


def test_a_datum_finds_its_number():
    assert {0: "a", 2: "b"}.get(Datum(2)) == "b"
    assert Datum(0.5) in {0.5} and Datum(1) not in {0, 2} and Datum(math.nan) not in {0, 2}
    assert int(Datum(3)) == 3
    assert Datum(1) < 2 and Datum(1) != 2 and Datum(1) >= Datum(1)
    with pytest.raises(TypeError, match="whole number"):
        int(Datum(0.5))


def test_a_datum_of_a_value_passes_no_gradient_on():
    w = Value(3.0)
    datum = Datum(2 * w)
    y = datum * datum * w
    y.backward()
    assert (datum.op, w.grad, ac.gradients(y, [datum])[0].data) == ("detach", 36, 36)


def test_equal_data_stay_apart_in_the_graph():
    a, b = Datum(2), Datum(2)
    y = 3 * a + 5 * b
    assert [g.data for g in ac.gradients(y, [a, b])] == [3, 5]
    assert len(ac.leaves([a, b, a])) == 2
    assert "3, v0" in repr(ac.Tape(y)) and "5, v1" in repr(ac.Tape(y))


def test_a_look_up_is_replayed_for_each_row():
    def f(x):
        return x[0] * {0: 10.0, 2.5: 20.0}.get(Datum(x[1]), 1.0) + Datum(x[0]) * x[0]

    program = ac.compile(f, [1.0, 7.0])
    for key, weight in [(7, 1), (0, 10), (2.5, 20), (math.nan, 1), (8, 1), (0, 10)]:
        assert program.grad([3.0, key]).tolist() == [weight + 3, 0]


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_datum(clone):
    twin = clone(Datum(2, "y"))
    assert type(twin) is Datum and twin in {2} and twin.label == "y"
