"""Linear algebra that compiled code hands to LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg  # noqa: F401  Its BLAS must be loaded to be limited.
from threadpoolctl import threadpool_info, threadpool_limits

import autograd_core as ac
from autograd_core.compiler.printer import stages

X0 = np.array([1.2, 0.7, 0.3])


def data(n):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 5, n)
    return t, rng.normal(np.sin(t), 0.3)


def kernel(x, t):
    return x[0] * np.exp(-0.5 * ((t[:, None] - t[None, :]) / x[1]) ** 2) + x[2] * np.eye(len(t))


def by_cholesky(x, t, y):
    lower = np.linalg.cholesky(kernel(x, t))
    alpha = np.linalg.solve(lower.T, np.linalg.solve(lower, y))
    return 0.5 * y @ alpha + np.sum(np.log(np.diag(lower)))


def by_solve(x, t, y):
    k = kernel(x, t)
    return 0.5 * y @ np.linalg.solve(k, y) + 0.5 * np.linalg.slogdet(k)[1]


def lopsided(x, t, y):
    a = np.sin(np.outer(t, y) * x[0]) * x[2] - x[1] * np.eye(len(t))[::-1]
    both = np.linalg.solve(a, np.column_stack([x[0] * y, x[1] * t]))
    return np.linalg.det(a) + np.linalg.inv(a)[0] @ both[:, 1] + both.sum()


def in_a_loop(x, t, y):
    total = 0.0
    for i in range(20):
        if x[0] * i > 3:
            total = 0.9 * total + np.linalg.slogdet(kernel(x * (1 + 0.1 * i), t))[1]
    return total


def stacked(x, t, y):
    stack = np.stack([kernel(x, t), kernel(2 * x, t)])
    roots = np.linalg.cholesky(stack, upper=True)
    solved = np.linalg.solve(stack, y) + np.linalg.solve(kernel(x, t), roots)[..., -1]
    return np.sum(solved @ y) + np.linalg.slogdet(stack)[1] @ x[:2] + np.linalg.inv(stack)[1, 2, 3]


def differences(f, x):
    return np.array([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)])


@pytest.mark.once
@pytest.mark.parametrize(
    ("f", "n"),
    [
        (by_cholesky, 50),
        (by_solve, 70),
        (lopsided, 40),
        (in_a_loop, 40),
        (by_solve, 13),
        (stacked, 33),
    ],
)
def test_values_and_derivatives_match_numpy_on_floats(f, n):
    arrays = data(n)
    program, x = ac.compile(f, X0, *arrays), 1.1 * X0
    value, gradient = program.value_and_grad(x, *arrays)
    assert value == pytest.approx(f(x, *arrays), rel=1e-10)
    assert_allclose(gradient, differences(lambda x: f(x, *arrays), x), rtol=1e-5)
    if n > 13 and f is not stacked:
        expected = differences(lambda x: program.grad(x, *arrays), x)
        assert_allclose(program.hessian(x, *arrays), expected, rtol=1e-5)
    assert "1 path, native" in repr(program)
    assert not program._paths._stalled


def test_the_backward_pass_does_not_fill_a_matrix_again():
    t, _ = data(40)
    lowered = stages(lambda x: np.linalg.slogdet(kernel(x, t))[1], X0).partition("lower:")[2]
    assert lowered.count("store[0.numbers]") == 1


def test_blas_gets_its_threads_back():
    with threadpool_limits(2):
        ac.compile(by_solve, X0, *data(40)).grad(X0, *data(40))
        assert {library["num_threads"] for library in threadpool_info()} == {2}


def test_the_hessian_through_a_stack():
    t, y = data(33)
    scales = np.array([1.0, 2.0])[:, None, None]
    program = ac.compile(lambda x: np.linalg.solve(kernel(x, t) * scales, y)[:, 4].prod(), X0)
    assert_allclose(program.hessian(X0), differences(program.grad, X0), rtol=1e-5)


def test_a_solution_within_no_grad_is_a_constant():
    t, y = data(35)

    def f(x):
        with ac.no_grad():
            weights = np.linalg.solve(kernel(x, t), y)
        return weights @ (x[0] * t)

    slope = np.linalg.solve(kernel(1.1 * X0, t), y) @ t
    assert_allclose(ac.compile(f, X0).grad(1.1 * X0), [slope, 0, 0])


def test_rows_and_a_matrix_that_is_not_positive_definite():
    t, y = data(35)
    program = ac.compile(lambda x: by_cholesky(x, t, y), X0)
    rows = np.outer(np.linspace(1, 2, 5), X0)
    assert_allclose(program(rows), [by_cholesky(x, t, y) for x in rows])
    with pytest.raises(np.linalg.LinAlgError):
        program([1.0, 1.0, -0.5])


def test_a_solution_that_is_returned_and_then_tested():
    t, y = data(35)

    def f(x):
        solution = np.linalg.solve(kernel(x, t), y)
        return solution if solution[0] > 0 else (-solution).tolist()

    assert_allclose(ac.compile(f, X0)(1.1 * X0), f(1.1 * X0))
