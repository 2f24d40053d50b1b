"""`gradients`, `grad`, `value_and_grad`, `jacobian` and `hessian`."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import autograd_core as ac
from autograd_core import Value, grad


def rosenbrock(x):
    return ac.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


POINT = np.array([1.3, 0.7, 0.8, 1.9])


def test_against_scipys_closed_forms():
    value, gradient = ac.value_and_grad(rosenbrock)(POINT)
    assert (type(value), gradient.dtype) == (float, np.float64)
    assert_allclose(value, optimize.rosen(POINT), rtol=1e-14)
    assert_allclose(gradient, optimize.rosen_der(POINT), rtol=1e-14)
    assert_allclose(ac.hessian(rosenbrock)(POINT), optimize.rosen_hess(POINT), rtol=1e-14)


@pytest.mark.parametrize(
    "options", [{"method": "BFGS"}, {"method": "trust-exact", "hess": ac.hessian(rosenbrock)}]
)
def test_minimize(options):
    result = optimize.minimize(ac.value_and_grad(rosenbrock), POINT, jac=True, **options)
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-4)


def test_least_squares():
    def residuals(p, t, y):
        return p[0] * np.exp(-p[1] * t) - y

    t = np.linspace(0, 2, 9)
    data = t, 3 * np.exp(-0.7 * t)
    result = optimize.least_squares(residuals, [1, 1], ac.jacobian(residuals), args=data)
    assert_allclose(result.x, [3, 0.7], rtol=1e-8)


def test_shapes():
    assert_allclose(ac.jacobian(lambda x: [x[0] * x[1], x[1], 5])([2, 3]), [[3, 2], [0, 1], [0, 0]])
    assert ac.jacobian(lambda x: [x, x * x])(3).tolist() == [1, 6]
    assert ac.jacobian(lambda x: x[0] * x[1])([2, 3]).tolist() == [3, 2]
    assert ac.hessian(lambda x: x**3)(2) == 12
    assert grad(lambda x: 7)([]).shape == (0,)
    assert grad(lambda x, k, *, c: k * x * c)(1.0, 2, c=3) == 6


@pytest.mark.parametrize(
    "x",
    [(1, 2), range(1, 3), np.float32([1, 2]), np.uint8([1, 9, 2])[::2], pd.Series([1, 2], [5, 0])],
)
def test_x_in_any_form(x):
    assert grad(lambda x: x[0] * x[1] ** 2)(x).tolist() == [4, 4]


@pytest.mark.parametrize("x", ["12", None, [1, "2"], np.array([1j]), np.ma.masked_equal([1, 2], 2)])
def test_x_that_is_not_made_of_numbers_is_refused(x):
    with pytest.raises(TypeError, match=r"^x.* number"):
        grad(ac.sum)(x)


def test_grad_of_a_sequence_points_to_jacobian():
    with pytest.raises(TypeError, match="Use jacobian"):
        grad(lambda x: [x, x])(1.0)


def test_a_function_that_forgot_to_return():
    with pytest.raises(TypeError, match=r"function's result .* None"):
        grad(lambda x: None)(1.0)


def test_any_order():
    f = ac.sin
    for expected in [math.cos(1), -math.sin(1), -math.cos(1), math.sin(1), math.cos(1)]:
        f = grad(f)
        assert f(1.0) == expected


def test_inner_and_outer_variables_stay_apart():
    assert grad(lambda x: x * grad(lambda y: x * y)(2.0))(1.0) == 2
    assert grad(lambda x: x * grad(lambda y: x + y)(2.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert_allclose(ac.jacobian(grad(rosenbrock))(POINT), optimize.rosen_hess(POINT), rtol=1e-14)


def test_a_loss_built_from_a_models_slope():
    w = Value(2.0)

    def net(x):
        return w * x * x

    loss = (grad(net)(0.5) - net(0.5)) ** 2
    assert w.grad == 0
    loss.backward()
    assert (loss.data, w.grad) == (2.25, 2.25)


def test_inside_no_grad_floats_come_back():
    w = Value(2.0)
    with ac.no_grad():
        found = grad(lambda x: w * x**3)(1.0), ac.hessian(lambda x: w * x**3)(w)
        nested = grad(grad(lambda x: x**3))(2.0)
    assert [(type(x), x) for x in (*found, nested)] == [(float, 6), (float, 24), (float, 12)]


def test_gradients_touch_no_grad_and_are_nodes_of_their_own():
    a, b, unused = Value(2.0), Value(3.0), Value(1.0)
    inner = a * b
    da, d_inner, d_unused = ac.gradients(inner * inner, [a, inner, unused])
    assert list(ac.get_data([da, d_inner, d_unused])) == [36, 12, 0]
    assert (a.grad, inner.grad) == (0, 0)
    da.backward()
    assert (a.grad, b.grad) == (18, 24)
    assert ac.gradients(inner, [a])[0] is not b


def test_gradients_of_a_deep_chain():
    y = x = Value(1.0)
    for _ in range(5000):
        y = y + x * x
    assert ac.gradients(ac.gradients(y, [x])[0], [x])[0].data == 10000


def test_transformed_functions_pickle():
    assert pickle.loads(pickle.dumps(grad(rosenbrock)))([1, 1]).tolist() == [0, 0]


def test_gradients_of_a_result_without_a_graph_is_an_error():
    x = Value(2.0)
    with ac.no_grad():
        y = x * x
    with pytest.raises(RuntimeError, match="under no_grad"):
        ac.gradients(y, [x])
    assert grad(lambda v: v.detach())(x).data == 0
