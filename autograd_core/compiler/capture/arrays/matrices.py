"""Capture `np.linalg` on a large matrix: loops fill an array of native code, and LAPACK gets it."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.arrays import linalg
from autograd_core.compiler import lapack
from autograd_core.compiler.array_calls import Buffer, Call, Routine
from autograd_core.compiler.capture.arrays import axes
from autograd_core.compiler.capture.arrays.fields import Fields
from autograd_core.compiler.capture.symbolic.lazy import Field, Reader
from autograd_core.value import Value

LARGE = 12  # Up to this side, scalar code is quick enough to compile, and far quicker to run.


def _run(work: Fields, routine: Routine, shape: tuple[int, int], *operands: Field) -> Field:
    """A routine's result, on the rows for which it has one. The others run eagerly, and raise."""
    reads = [Buffer(work.store(field).array, _shape(work, field)) for field in operands]
    log = work.control.new_log(work.origins)
    log.write(0, Value(1.0))  # So that it knows its items to be single Values.
    work.recorder.store(Call(routine, tuple(reads), (Buffer(log.array, shape),)), 0.0, 0.0, None)
    result = work.loaded(log, shape)
    first = Reader(work.origins)(result, (0, 0))
    work.recorder.require(first == first, frozenset())
    return result


def _shape(work: Fields, field: Field) -> tuple[int, int]:
    """The rows and columns. A length that is not fixed takes a guard."""
    if len(field.shape) not in (1, 2):
        work.give_up()
    rows, columns = (*map(operator.index, field.shape), 1)[:2]
    return (rows, columns) if rows and columns else work.give_up()


def _square(work: Fields, a: Any) -> tuple[Field, tuple[int, int]]:
    field = work.of(a)
    rows, columns = shape = _shape(work, field)
    return (field, shape) if len(field.shape) == 2 and rows == columns else work.give_up()


def _solve(work: Fields, a: Any, b: Any) -> Field:
    (matrix, (side, _)), right = _square(work, a), work.of(b)
    shape = _shape(work, right)
    work.same(side, shape[0])
    x = _run(work, lapack.SOLVE, shape, matrix, right)
    return x if len(right.shape) == 2 else axes.subscript(work, x, (axes.ALL, 0))


def _inv(work: Fields, a: Any) -> Field:
    field, shape = _square(work, a)
    return _run(work, lapack.INVERSE, shape, field)


def _cholesky(work: Fields, a: Any, *, upper: bool = False) -> Field:
    field, shape = _square(work, axes.transpose(work, a) if upper else a)
    lower = _run(work, lapack.CHOLESKY, shape, field)
    return axes.transpose(work, lower) if upper else lower


def _slogdet(work: Fields, a: Any) -> linalg.SlogdetResult:
    both, read = _run(work, lapack.SLOGDET, (1, 2), _square(work, a)[0]), Reader(work.origins)
    return linalg.SlogdetResult(read(both, (0, 0)).detach(), read(both, (0, 1)))


def _det(work: Fields, a: Any) -> Any:
    sign, logarithm = _slogdet(work, a)
    return sign * ops.exp(logarithm)


RULES: dict[Any, Callable[..., Any]] = {
    getattr(module, rule.__name__[1:]): rule
    for module in (np.linalg, linalg)
    for rule in (_solve, _inv, _cholesky, _slogdet, _det)
}
