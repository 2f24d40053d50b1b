"""`primitive` and `detect_anomaly`."""

import math
import pickle

import numpy as np
import pytest
from scipy import special

import autograd_core as ac
from autograd_core import Value

cube = ac.primitive("cube", lambda x: x * x * x, lambda x, y: 3 * x * x)
lgamma = ac.primitive("lgamma", math.lgamma, lambda x, y: special.digamma(float(x)))


def test_a_primitive_works_on_values_floats_and_arrays_and_at_any_order():
    assert (cube(Value(2.0)).op, cube(2), cube([1, 2]).tolist()) == ("cube", 8, [1, 8])
    assert [ac.grad(cube)(2), ac.hessian(cube)(2), ac.grad(ac.hessian(cube))(2)] == [12, 12, 6]


def test_a_primitive_follows_ieee_arithmetic():
    root = ac.primitive("root", lambda x: x**-0.5, lambda x, y: -0.5 * y / x)
    assert ac.value_and_grad(root)(0.0) == (math.inf, -math.inf)
    assert np.isnan(ac.value_and_grad(root)(-1.0)).all()


def test_a_primitive_with_several_operands_and_a_cut():
    gate = ac.primitive(
        "gate",
        lambda a, b, on: ac.where(on, a * b, b),
        [lambda a, b, on, y: b, lambda a, b, on, y: ac.where(on, a, 1.0), None],
        cuts=[lambda a, b, on, y: on == 0, None, None],
    )
    slopes = ac.grad(lambda x: gate(x[0].sqrt(), x[1], x[2]))
    assert slopes([4, 3, 1]).tolist() == [0.75, 2, 0]
    assert slopes([-4, 3, 0]).tolist() == [0, 1, 0]


def test_an_opaque_primitive_works_at_first_order_and_says_why_not_at_second():
    assert ac.gradcheck(lgamma, 2.5)
    with pytest.raises(TypeError, match=r"'lgamma' cannot .* only on floats"):
        ac.hessian(lgamma)(2.5)


def test_a_primitive_cannot_hide_a_value():
    w = Value(2.0)
    with pytest.raises(TypeError, match="drop its gradient"):
        ac.primitive("scaled", lambda x: w * x, lambda x, y: w)(Value(1.0))


def test_primitives_pickle_by_name_or_by_their_rules():
    assert pickle.loads(pickle.dumps(cube(Value(2.0)))).rule is cube
    unnamed = pickle.loads(pickle.dumps(ac.primitive("growth", math.exp, max)))
    assert (unnamed.name, ac.grad(unnamed)(0.0)) == ("growth", 1)


def test_a_badly_made_primitive_is_refused():
    with pytest.raises(TypeError, match="2 arguments: the operands and result"):
        ac.primitive("f", lambda x: x, lambda x: 1)
    with pytest.raises(TypeError, match="value of f"):
        ac.primitive("f", lambda a, b: a, lambda x, y: 1)
    with pytest.raises(ValueError, match="one partial"):
        ac.primitive("f", lambda: 1, [])
    with pytest.raises(TypeError, match="takes 1 operand"):
        cube(1, 2)


def test_an_anomaly_in_the_forward_pass_names_the_op_operands_and_line():
    x = Value(2.0)
    with pytest.raises(FloatingPointError) as caught, ac.detect_anomaly():
        np.log(x - 3) * 2
    assert "nan in log(-1)" in str(caught.value)
    assert f"{__file__}, line {caught.tb.tb_lineno}: `np.log(x - 3) * 2`" in str(caught.value)
    assert math.isnan((x - 3).log().data)


def test_an_anomaly_in_the_backward_pass_names_the_line_of_the_forward_one():
    with ac.detect_anomaly():
        root = Value(0.0).sqrt()
        y = root + 1
        with pytest.raises(FloatingPointError, match=r"sent inf .* sqrt\(0\), at .*`root = "):
            y.backward()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * 1e308 * 10,
        lambda x: 1 / (x - 1),
        lambda x: ac.dot([x, x], [1e308, 1e308]),
        lambda x: ac.grad(ac.sqrt)(0.0),
        lambda x: ac.grad(lambda x: 1e308 * x + 1e308 * x)(0.0),
        lambda x: ac.gradients((x - 1).sqrt(), [x]),
    ],
)
def test_anomalies_are_found_on_every_route(f):
    with pytest.raises(FloatingPointError), ac.detect_anomaly():
        f(Value(1.0))


def test_a_cut_edge_is_no_anomaly():
    x = Value(0.0)
    with ac.detect_anomaly():
        (ac.maximum(x.sqrt(), 1.0) + x).backward()
    assert x.grad == 1
