"""Linear algebra on values, which `np.linalg` reaches on an `Array`.

Each entry of a factor is one `dot` of earlier entries, so a matrix of side n takes about n² nodes,
and derivatives of any order follow from the op table. On plain numbers these are NumPy's own.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from autograd_core import functions, modes, ops, special
from autograd_core.arrays.order import known, pick
from autograd_core.arrays.protocols import Objects, handed, implements, unsupported
from autograd_core.arrays.routines import array
from autograd_core.functions import dot

__all__ = ["LinAlgError", "cholesky", "det", "inv", "norm", "slogdet", "solve"]

Rows = list[list[Any]]

_LARGEST_COMPILED = 32  # In scalars, the time to compile grows with the cube of the side.


class SlogdetResult(NamedTuple):
    """A determinant as its sign and the logarithm of its size."""

    sign: Any
    logabsdet: Any


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """The x for which `a @ x` is `b`, a vector or a matrix. Raises if `a` is singular."""
    if _plain(a) and _plain(b):
        return np.linalg.solve(a, b)
    a, b = _square(a), np.asarray(array(b))
    columns = b[:, None] if b.ndim == 1 else b
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve cannot match a matrix of shape {a.shape} with b of {b.shape}")
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    a, columns = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, columns))
    x = _stacked(_solve, np.concatenate([a, columns], -1), columns.shape[-2:])
    return handed(x[..., 0] if b.ndim == 1 else x)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    """The inverse of a matrix. Raises if it is singular."""
    return np.linalg.inv(a) if _plain(a) else solve(a, np.eye(_square(a).shape[-1]))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    """The determinant of a matrix."""
    if _plain(a):
        return np.linalg.det(a)
    return handed(_stacked(lambda rows: math.prod(_factors(rows)), _square(a), ()))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    """The sign of a matrix's determinant and the logarithm of its size, which cannot overflow."""
    if _plain(a):
        return np.linalg.slogdet(a)

    def parts(rows: Rows) -> list[Any]:
        factors = _factors(rows)
        size = functions.sum([ops.log(abs(factor)) for factor in factors])
        return [math.prod(map(special.sign, factors)), size]

    both = _stacked(parts, _square(a), (2,))
    return SlogdetResult(handed(both[..., 0]), handed(both[..., 1]))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """The lower triangular L with `L @ L.T == a`. Raises unless `a` is positive definite.

    As in NumPy, only the lower triangle of `a` is read, so only it gets a gradient.
    """
    if _plain(a):
        return np.linalg.cholesky(a, upper=upper)
    a = _square(a)
    return cholesky(a.mT).mT if upper else handed(_stacked(_cholesky, a, a.shape[-2:]))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector's norm, or a matrix's Frobenius norm. Its slope at 0 is 0, like that of `abs`."""
    if _plain(x):
        return np.linalg.norm(x, ord, axis, keepdims)
    x = array(x)
    axes = x.ndim if axis is None else np.size(axis)
    if ord is None or (ord, axes) in ((2, 1), ("fro", 2)):
        total = (x * x).sum(axis, keepdims=keepdims)
        return ops.where(total == 0, 0.0, ops.sqrt(total))
    if axes != 1 or isinstance(ord, str) or ord == 0:
        raise unsupported(f"a norm of order {ord!r} over {axes} axes")
    if abs(ord) == math.inf:
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    total = (abs(x) ** ord).sum(axis, keepdims=keepdims)
    return ops.where(total == 0, 0.0, ops.power(total, 1 / ord))


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return norm(x, None if ord == 2 else ord, axis, keepdims)


def _plain(x: Any) -> bool:
    return bool(np.asarray(x).dtype != object)


def _square(a: Any) -> Objects:
    matrix = np.asarray(array(a))
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise LinAlgError(f"expected a square matrix or a stack of them, got shape {matrix.shape}")
    return matrix


def _stacked(f: Callable[[Rows], Any], matrices: Objects, shape: tuple[int, ...]) -> Objects:
    """`f` of each matrix in the last two axes, whose results have that shape."""
    result = np.empty(matrices.shape[:-2] + shape, object)
    recorder, side = modes.current().recorder, matrices.shape[-2]
    refused = recorder is not None and side > _LARGEST_COMPILED
    if refused:
        recorder.leaked(
            f"factors a matrix of side {side} in scalars",
            f"Past a side of {_LARGEST_COMPILED} that takes LAPACK, which is for code that is "
            "captured, outside ac.grad and ac.root",
        )
    with modes.switched(recorder=None) if refused else nullcontext():
        for index in np.ndindex(matrices.shape[:-2]) if result.size else ():
            result[index] = f(matrices[index].tolist())
    return result


def _cholesky(rows: Rows) -> Rows:
    lower: Rows = []
    failed: Any = 0.0
    for i, row in enumerate(rows):
        new: list[Any] = []
        for j, above in enumerate(lower):
            new.append(ops.divide(_less(row[j], new, above[:j]), above[j]))
        square = _less(row[i], new, new)
        failed = ops.logical_or(failed, square <= 0)
        lower.append([*new, ops.sqrt(square)])
    if failed:  # One test, and so one guard.
        raise LinAlgError("Matrix is not positive definite")
    return [row + [0.0] * (len(rows) - len(row)) for row in lower]


def _eliminate(rows: Rows) -> Any:
    """Factor the rows in place into L, whose diagonal of ones is left out, and U, in Crout's order.

    Rows are exchanged for the largest pivot, and the sign of that permutation is returned. Columns
    beyond the square are right-hand sides, which come out solved for L.
    """
    sign: Any = 1.0
    upper: Rows = [[] for _ in rows[0]] if rows else []  # By columns.
    for k in range(len(rows)):
        for row in rows[k:]:
            row[k] = _less(row[k], row[:k], upper[k])
        sign = sign * _bring_up_pivot(rows, k)
        top, left = rows[k], rows[k][:k]
        for j in range(k + 1, len(top)):
            top[j] = _less(top[j], left, upper[j])
            upper[j].append(top[j])
        pivot = ops.where(top[k] == 0, 1.0, top[k])  # Below a pivot of 0 there are only zeros.
        for row in rows[k + 1 :]:
            row[k] = row[k] / pivot
    return sign


def _bring_up_pivot(rows: Rows, k: int) -> Any:
    """Exchange row k for the one from there down that is largest in column k. Give the sign."""
    column = [row[k] for row in rows[k:]]
    numbers = known(column) if len(column) > 1 else np.zeros(1)
    if numbers is not None:
        i = k + int(np.argmax(abs(numbers)))
        rows[k], rows[i] = rows[i], rows[k]
        return 1.0 if i == k else -1.0
    best, old = ops.argmax(*map(abs, column)), rows[k]
    rows[k] = [pick(entries, best) for entries in zip(*rows[k:], strict=True)]
    for i in range(k + 1, len(rows)):
        chosen = best == i - k
        rows[i] = [ops.where(chosen, a, b) for a, b in zip(old, rows[i], strict=True)]
    return ops.where(best == 0, 1.0, -1.0)


def _solve(rows: Rows) -> Rows:
    """The solution of a system whose right-hand sides follow its matrix in each row."""
    n = len(rows)
    _eliminate(rows)
    if _any_zero([rows[k][k] for k in range(n)]):
        raise LinAlgError("Singular matrix")
    solved: Rows = [[] for _ in rows[0][n:]]  # By columns, last entry first.
    for k in reversed(range(n)):
        right = rows[k][n - 1 : k : -1]
        for entry, column in zip(rows[k][n:], solved, strict=True):
            column.append(ops.divide(_less(entry, right, column), rows[k][k]))
    return [list(row) for row in zip(*solved, strict=True)][::-1]


def _factors(rows: Rows) -> list[Any]:
    """Numbers whose product is the determinant."""
    entries = [entry for row in rows for entry in row]
    sign = _eliminate(rows)
    pivots = [rows[k][k] for k in range(len(rows))]
    # Past a pivot of 0 the product is still right, but not its slopes. This 0 has slopes of NaN.
    steep_zero = ops.sqrt(0 * functions.sum(entries) + 0.0)
    return [ops.where(_any_zero(pivots[:-1]), steep_zero, sign), *pivots]


def _any_zero(items: list[Any]) -> Any:
    return reduce(ops.logical_or, [x == 0 for x in items], 0.0)


def _less(entry: Any, a: list[Any], b: list[Any]) -> Any:
    return entry - dot(a, b) if a else entry
