"""Capture `np.linalg` on a large matrix: loops fill an array of native code, and LAPACK gets it."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.arrays import linalg
from autograd_core.compiler import lapack
from autograd_core.compiler.array_calls import Routine
from autograd_core.compiler.capture.arrays import axes
from autograd_core.compiler.capture.arrays.fields import Fields, within
from autograd_core.compiler.capture.symbolic.lazy import Field

LARGE = 12  # Up to this side, scalar code is quick enough to compile, and far quicker to run.


def _run(work: Fields, routine: Routine, shape: tuple[int, ...], *operands: Field) -> Field:
    """A routine's result for each matrix of the operands, which have one stack."""
    stack = operands[0].shape[:-2]
    return work.called(routine.on_each(math.prod(stack)), stack + shape, *operands)


def _square(work: Fields, a: Any) -> Field:
    field = work.fixed(a)
    return field if field.shape[-2:-1] == field.shape[-1:] else work.give_up()


def _solve(work: Fields, a: Any, b: Any) -> Field:
    matrix, right = _square(work, a), work.fixed(b)
    columns = right if len(right.shape) > 1 else axes.subscript(work, right, (..., None))
    work.same(matrix.shape[-1], columns.shape[-2])
    stack = np.broadcast_shapes(matrix.shape[:-2], columns.shape[:-2])

    def stacked(field: Field) -> Field:
        shape = stack + field.shape[-2:]
        return field if field.shape == shape else work.moved(field, shape, within(field.shape))

    x = _run(work, lapack.SOLVE, columns.shape[-2:], stacked(matrix), stacked(columns))
    return x if columns is right else axes.subscript(work, x, (..., 0))


def _inv(work: Fields, a: Any) -> Field:
    field = _square(work, a)
    return _run(work, lapack.INVERSE, field.shape[-2:], field)


def _cholesky(work: Fields, a: Any, *, upper: bool = False) -> Field:
    def flipped(field: Field) -> Field:
        return work.moved(field, field.shape, lambda i: (*i[:-2], i[-1], i[-2])) if upper else field

    field = flipped(_square(work, a))
    return flipped(_run(work, lapack.CHOLESKY, field.shape[-2:], field))


def _slogdet(work: Fields, a: Any) -> tuple[Field, Field]:
    both = _run(work, lapack.SLOGDET, (1, 2), _square(work, a))
    sign, logarithm = (axes.subscript(work, both, (..., 0, i)) for i in (0, 1))
    return linalg.SlogdetResult(work.map(ops.detach, sign), logarithm)


def _det(work: Fields, a: Any) -> Field:
    sign, logarithm = _slogdet(work, a)
    return work.map(operator.mul, sign, work.map(ops.exp, logarithm))


RULES: dict[Any, Callable[..., Any]] = {
    getattr(module, rule.__name__[1:]): rule
    for module in (np.linalg, linalg)
    for rule in (_solve, _inv, _cholesky, _slogdet, _det)
}
