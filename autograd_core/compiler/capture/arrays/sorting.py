"""Capture `np.sort` of a long vector, and the quantiles that come of it, as a call of NumPy's."""

from typing import Any

import numpy as np

from autograd_core.arrays.order import between
from autograd_core.compiler.array_calls import Dual, Routine, linear
from autograd_core.compiler.capture.arrays import axes
from autograd_core.compiler.capture.arrays.fields import Fields
from autograd_core.compiler.capture.symbolic.lazy import Field


def _order(column: Any) -> Any:
    return np.argsort((column.value if type(column) is Dual else column)[:, 0], kind="stable")


def _sorted(column: Any) -> Any:
    order = _order(column)
    return linear(lambda x: x[order], column)


def _sorted_backward(delta: Any, _: Any, column: Any) -> list[Any]:
    order = _order(column)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return [linear(lambda x: x[places], delta)]


_SORT = Routine(_sorted, _sorted_backward)


def sort(work: Fields, a: Any) -> Field:
    field = work.fixed(axes.vector(work, a))
    return work.called(_SORT, field.shape, field) if field.kind == "O" else work.give_up()


def quantile(work: Fields, a: Any, q: Any) -> Field:
    if not (isinstance(q, (int, float)) and 0 <= q <= 1):
        work.give_up()
    ordered = sort(work, axes.ravel(work, a))
    return Field((), lambda read, _: between(lambda i: read(ordered, (i,)), ordered.shape[0], q))


def percentile(work: Fields, a: Any, q: Any) -> Field:
    return quantile(work, a, q / 100 if isinstance(q, (int, float)) else q)


def median(work: Fields, a: Any) -> Field:
    return quantile(work, a, 0.5)
