"""The routines of linear algebra that compiled code calls, with their derivatives.

All use SciPy's LAPACK and BLAS. NumPy has its own copy of those, whose threads would compete.
"""

from typing import Any

import numpy as np

from autograd_core.compiler.array_calls import Routine, linear, with_tangent


def _scipy() -> Any:
    import scipy.linalg  # It is slow to import, and seldom needed.

    return scipy.linalg


def _checked(*results: Any) -> Any:
    if results[-1]:
        raise np.linalg.LinAlgError
    return results[-2]


def _transposed(a: Any) -> Any:
    return linear(np.transpose, a)


def _lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    lower = np.tril(a)
    lower[np.diag_indices_from(lower)] *= 0.5
    return lower


@with_tangent(lambda _, a, b: _product(a.tangent, b.value) + _product(a.value, b.tangent))
def _product(a: Any, b: Any) -> Any:
    return _scipy().blas.dgemm(1.0, b.T, a.T).T  # BLAS wants columns, and so would copy `a @ b`.


@with_tangent(lambda _, a, b: a.tangent * b.value + a.value * b.tangent)
def _scaled(a: Any, b: Any) -> Any:
    return a * b


@with_tangent(lambda x, a, b: _solve(a.value, b.tangent - _product(a.tangent, x)))
def _solve(a: Any, b: Any) -> Any:
    below, above = _scipy().bandwidth(a)
    if below and above:
        return _checked(*_scipy().lapack.dgesv(a, b))
    return _checked(*_scipy().lapack.dtrtrs(a, b, lower=not above))


@with_tangent(lambda y, a: -_product(y, _product(a.tangent, y)))
def _inverse(a: Any) -> Any:
    lapack = _scipy().lapack
    factors, pivots, _ = lapack.dgetrf(a.T)
    return _checked(*lapack.dgetri(factors, pivots, 64 * len(a), overwrite_lu=True)).T


@with_tangent(lambda _, a: np.array([[0.0, np.sum(_inverse(a.value).T * a.tangent)]]))
def _slogdet(a: Any) -> Any:
    factors, pivots, singular = _scipy().lapack.dgetrf(a.T)
    diagonal = _checked(factors.diagonal(), singular)
    sign = np.sign(diagonal).prod() * (-1) ** np.count_nonzero(pivots != np.arange(len(a)))
    return np.array([[sign, np.log(abs(diagonal)).sum()]])


def _cholesky_tangent(lower: Any, a: Any) -> Any:
    half = _lower_half(a.tangent)
    return _product(lower, _lower_half(_solve(lower, _solve(lower, half + half.T).T)))


@with_tangent(_cholesky_tangent)
def _cholesky(a: Any) -> Any:
    return _checked(*_scipy().lapack.dpotrf(a.T)).T


def _solve_backward(delta: Any, x: Any, a: Any, _: Any) -> list[Any]:
    to_b = _solve(_transposed(a), delta)
    return [_product(linear(np.negative, to_b), _transposed(x)), to_b]


def _inverse_backward(delta: Any, y: Any, _: Any) -> list[Any]:
    return [_product(_transposed(y), _product(linear(np.negative, delta), _transposed(y)))]


def _slogdet_backward(delta: Any, _: Any, a: Any) -> list[Any]:
    return [_scaled(linear(lambda x: x[0, 1], delta), _transposed(_inverse(a)))]


def _cholesky_backward(delta: Any, lower: Any, _: Any) -> list[Any]:
    upper = _transposed(lower)
    half = _solve(upper, linear(_lower_half, _product(upper, delta)))
    return [linear(lambda x: _lower_half(x + x.T), _solve(upper, _transposed(half)))]


SOLVE = Routine(_solve, _solve_backward)
INVERSE = Routine(_inverse, _inverse_backward)
SLOGDET = Routine(_slogdet, _slogdet_backward)
"""Its result is one row: the sign, and the logarithm."""
CHOLESKY = Routine(_cholesky, _cholesky_backward)
