"""The routines of linear algebra that compiled code calls, with their derivatives.

All use SciPy's LAPACK and BLAS. NumPy has its own copy of those, whose threads would compete.
"""

import os
import threading
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from autograd_core.compiler.array_calls import Routine, linear, with_tangent

_SMALLEST_HALVED, _LARGEST_ALONE = 64, 256  # Sides of a matrix.
_limiting = threading.Lock()  # So that the number of threads that is restored is the user's own.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_limiting.acquire,
        after_in_parent=_limiting.release,
        after_in_child=_limiting.release,
    )


@cache
def _scipy() -> Any:
    import scipy.linalg  # It is slow to import, and seldom needed.

    # Once glibc has freed so large a block, it keeps smaller ones for reuse. Otherwise each call
    # would fault in the pages of its temporary matrices again, which can take half as long again.
    np.empty(1 << 21)
    return scipy.linalg


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    _scipy()
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _on_few_threads[T](side: int, f: Callable[[], T]) -> T:
    """Work on a small matrix with one thread. More would spend their time in passing it around."""
    if side > _LARGEST_ALONE:
        return f()
    with _limiting:
        before = [(library, library.num_threads) for library in _libraries()]
        try:
            for library, _ in before:
                library.set_num_threads(1)
            return f()
        finally:
            for library, count in before:
                library.set_num_threads(count)


def _inverse_by_halves(a: Any) -> Any:
    """Of an upper triangular matrix. On one thread, OpenBLAS's own way suits only a tiny one."""
    if not _SMALLEST_HALVED <= len(a) <= _LARGEST_ALONE:
        return _checked(*_scipy().lapack.dtrtri(a))
    half, times = len(a) // 16 * 8, _scipy().blas.dtrmm
    first, second = _inverse_by_halves(a[:half, :half]), _inverse_by_halves(a[half:, half:])
    found = np.zeros(a.shape, order="F")
    found[:half, :half], found[half:, half:] = first, second
    corner = times(-1.0, first, a[:half, half:])
    found[:half, half:] = times(1.0, second, corner, side=1, overwrite_b=True)
    return found


def _checked(*results: Any) -> Any:
    if results[-1]:
        raise np.linalg.LinAlgError
    return results[-2]


def _transposed(a: Any) -> Any:
    return linear(np.transpose, a)


def _lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    return a * _halving(len(a))


@lru_cache(2)
def _halving(side: int) -> Any:
    return np.tri(side) - 0.5 * np.eye(side)


@with_tangent(lambda _, a, b: _product(a.tangent, b.value) + _product(a.value, b.tangent))
def _product(a: Any, b: Any) -> Any:
    return _scipy().blas.dgemm(1.0, b.T, a.T).T  # BLAS wants columns, and so would copy `a @ b`.


@with_tangent(
    lambda _, a, b: _upper_product(a.tangent, b.value) + _upper_product(a.value, b.tangent)
)
def _upper_product(a: Any, b: Any) -> Any:
    """The same in half the time, where `a` is upper triangular."""
    flip_a, flip_b = a.flags.c_contiguous, b.flags.c_contiguous  # So that neither is rearranged.
    a, b = a.T if flip_a else a, b.T if flip_b else b
    found = _scipy().blas.dtrmm(1.0, a, b, side=flip_b, lower=flip_a, trans_a=flip_a != flip_b)
    return found.T if flip_b else found


@with_tangent(lambda _, a, b: a.tangent * b.value + a.value * b.tangent)
def _scaled(a: Any, b: Any) -> Any:
    return a * b


class _Factors:
    """Of a square matrix, by the cheapest way that its form allows. Raises if it is singular."""

    def __init__(self, a: Any) -> None:
        linalg, self._pivots = _scipy(), None
        self._factors: Any
        self._factors, failed = linalg.lapack.dpotrf(a.T) if linalg.issymmetric(a) else (None, True)
        # Rounding can let a singular matrix through, on which LU finds an exact 0.
        if failed or not (self._factors.diagonal() ** 2 > 1e-12 * a.diagonal()).all():
            self._factors, self._pivots, singular = linalg.lapack.dgetrf(a)
            _checked(None, singular)

    def solve(self, b: Any, transposed: bool) -> Any:
        lapack = _scipy().lapack
        if self._pivots is None:
            half = _checked(*lapack.dtrtrs(self._factors, b, trans=True))
            return _checked(*lapack.dtrtrs(self._factors, half))
        return _checked(*lapack.dgetrs(self._factors, self._pivots, b, trans=transposed))

    @cached_property
    def inverse(self) -> Any:
        lapack = _scipy().lapack
        if self._pivots is not None:
            return _checked(*lapack.dgetri(self._factors, self._pivots, 64 * len(self._pivots)))

        def squared() -> Any:
            return _checked(*lapack.dlauum(_inverse_by_halves(self._factors), overwrite_c=True))

        upper = _on_few_threads(len(self._factors), squared)
        upper.flat[:: len(upper) + 1] /= 2
        return np.add(upper, upper.T, order="F")

    def slogdet(self) -> tuple[float, float]:
        diagonal = self._factors.diagonal()
        if self._pivots is None:
            return 1.0, 2 * np.log(diagonal).sum()
        exchanges = np.count_nonzero(self._pivots != np.arange(len(diagonal)))
        return np.sign(diagonal).prod() * (-1) ** exchanges, np.log(abs(diagonal)).sum()


_latest = threading.local()


def _factors(a: Any) -> _Factors:
    """A likelihood and its gradient ask for one matrix's several times, so the latest are kept."""
    numbers = np.ascontiguousarray(a).data
    if getattr(_latest, "numbers", None) != numbers:  # A bytearray compares faster than NumPy.
        factors = _on_few_threads(len(a), lambda: _Factors(a))
        _latest.factors, _latest.numbers = factors, bytearray(numbers)
    found: _Factors = _latest.factors
    return found


def _solver(transposed: bool) -> Any:
    def tangent(x: Any, a: Any, b: Any) -> Any:
        return solve(a.value, b.tangent - _product(a.tangent.T if transposed else a.tangent, x))

    @with_tangent(tangent)
    def solve(a: Any, b: Any) -> Any:
        below, above = (True, True) if a[-1, 0] and a[0, -1] else _scipy().bandwidth(a)
        if below and above:
            return _factors(a).solve(b, transposed)
        return _checked(*_scipy().lapack.dtrtrs(a.T, b, lower=not below, trans=not transposed))

    return solve


_solve, _solve_transposed = _solver(False), _solver(True)


@with_tangent(lambda y, a: -_product(y, _product(a.tangent, y)))
def _inverse(a: Any) -> Any:
    return _factors(a).inverse


@with_tangent(lambda _, a: np.array([[0.0, np.sum(_inverse(a.value).T * a.tangent)]]))
def _slogdet(a: Any) -> Any:
    return np.array([_factors(a).slogdet()])


@with_tangent(lambda y, a: -_upper_product(y, _upper_product(a.tangent, y)))
def _upper_inverse(a: Any) -> Any:
    return _checked(*_scipy().lapack.dtrtri(a))


def _cholesky_tangent(lower: Any, a: Any) -> Any:
    half = _lower_half(a.tangent)
    return _product(lower, _lower_half(_solve(lower, _solve(lower, half + half.T).T)))


@with_tangent(_cholesky_tangent)
def _cholesky(a: Any) -> Any:
    return _checked(*_scipy().lapack.dpotrf(a.T)).T


def _solve_backward(delta: Any, x: Any, a: Any, _: Any) -> list[Any]:
    to_b = _solve_transposed(a, delta)
    return [_product(linear(np.negative, to_b), _transposed(x)), to_b]


def _inverse_backward(delta: Any, y: Any, _: Any) -> list[Any]:
    return [_product(_transposed(y), _product(linear(np.negative, delta), _transposed(y)))]


def _slogdet_backward(delta: Any, _: Any, a: Any) -> list[Any]:
    return [_scaled(linear(lambda x: x[0, 1], delta), _transposed(_inverse(a)))]


def _cholesky_backward(delta: Any, lower: Any, _: Any) -> list[Any]:
    inverse = _upper_inverse(_transposed(lower))  # Products with it are quicker than solving.
    half = _upper_product(inverse, linear(_lower_half, _upper_product(_transposed(lower), delta)))
    return [linear(lambda x: _lower_half(x + x.T), _upper_product(inverse, _transposed(half)))]


def _product_backward(delta: Any, _: Any, a: Any, b: Any) -> list[Any]:
    return [_product(delta, _transposed(b)), _product(_transposed(a), delta)]


PRODUCT = Routine(_product, _product_backward)
SOLVE = Routine(_solve, _solve_backward)
INVERSE = Routine(_inverse, _inverse_backward)
SLOGDET = Routine(_slogdet, _slogdet_backward)
"""Its result is one row: the sign, and the logarithm."""
CHOLESKY = Routine(_cholesky, _cholesky_backward)
