"""A pandas column in a whole-array expression is its numbers, where its labels cannot matter.

That is so if all the columns have one index, and nothing is looked up by label. pandas skips NaN in
a reduction, so a row on which one gives NaN runs eagerly.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.capture.arrays.fields import Fields
from autograd_core.compiler.capture.containers import is_table
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.numbers import is_scalar, value_of
from autograd_core.compiler.capture.symbolic.tables import Data


def real(thing: Any) -> Any:
    """The thing, or what it stands for in this run if it is `Data`."""
    return thing.real if type(thing) is Data else thing


def has_labels(thing: Any) -> bool:
    """Whether it is a Series or a DataFrame, or a lazy array that was made from one."""
    return thing.labels is not None if type(thing) is Lazy else is_table(real(thing))


def numbers_in(table: Any) -> Any:
    """A copy of a table's numbers, or None unless they are all of one of NumPy's real types."""
    kinds = {table.dtype} if table.ndim == 1 else set(table.dtypes)
    plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds)
    mixed = len(kinds) > 1 and np.dtype(bool) in kinds
    return np.array(table, order="C") if plain and not mixed else None


def _alike(*tables: Any) -> bool:
    return all(table.index.equals(tables[0].index) for table in tables[1:])


class Labels:
    """Takes the labels off one call's `args`, and puts them on its result."""

    def __init__(self, work: Fields, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._work, pure = work, work.natives.pure
        tables = [x.labels if type(x) is Lazy else x for x in args if has_labels(x)]
        frames = [x for x in args if is_table(real(x)) and real(x).ndim > 1]
        product = f is operator.matmul and len(frames) == 1 and frames[0] is args[0]
        if kwargs or not tables or (frames and not (product and len(tables) == 1)):
            work.give_up("pandas has a meaning of its own for it")
        if len(tables) > 1 and not pure(_alike, tables):
            work.give_up("its columns have different indexes")
        self.args = [self._numbers(x) if is_table(real(x)) else x for x in args]
        self._table = tables[0]
        if f is operator.getitem and has_labels(args[0]):
            mask = self.args[1]
            if type(real(mask)) is not np.ndarray or real(mask).dtype != bool:
                work.give_up("pandas looks it up by label")
            self._table = pure(operator.getitem, [self._table, mask])

    def _numbers(self, table: Any) -> Any:
        found = self._work.natives.pure(numbers_in, [table])
        return self._work.give_up("its column is not of numbers") if found is None else found

    def on(self, result: Any) -> Any:
        """The result, as pandas would have it."""
        if is_scalar(result):
            self._work.recorder.require(value_of(result) == value_of(result), self._work.origins)
        elif type(result) is Lazy and len(result.shape) == 1:
            result.labels = self._table
        elif type(result) is not tuple:  # That would be a shape.
            self._work.give_up("pandas has a meaning of its own for it")
        return result
