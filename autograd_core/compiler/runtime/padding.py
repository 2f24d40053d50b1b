"""Rows of different lengths as one table, so that one recording serves them all."""

import math
from typing import Any, NamedTuple

import numpy as np

from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats


class Padding(NamedTuple):
    """Each sequence takes a flat row: its steps, its last again up to `longest`, and its length.

    Repeating a step, unlike adding zeros, gives the function nothing that it could object to.
    """

    longest: int
    step: tuple[int, ...]  # The shape of one.

    @classmethod
    def table(cls, sequences: Any, name: str, longest: int = 0) -> tuple[Floats, Padding]:
        """The sequences as rows, with room for at least `longest` steps."""
        arrays = [as_floats(x, f"row {i} of {name}") for i, x in enumerate(sequences)]
        for i, array in enumerate(arrays):
            if not (array.ndim and array.size):
                raise ValueError(f"row {i} of {name} must be a sequence of at least one step")
            if array.shape[1:] != arrays[0].shape[1:]:
                raise ValueError(
                    f"the rows of {name} may differ only in length, but row 0 has shape "
                    f"{arrays[0].shape} and row {i} has {array.shape}"
                )
        lengths = np.array(list(map(len, arrays)))
        padding = cls(max(longest, int(lengths.max())), arrays[0].shape[1:])
        steps = np.minimum(np.arange(padding.longest), lengths[:, None] - 1)
        padded = np.concatenate(arrays)[steps + (lengths.cumsum() - lengths)[:, None]]
        return np.column_stack([padded.reshape(len(arrays), -1), lengths]), padding

    @property
    def size(self) -> int:
        """How many numbers a row has."""
        return self.longest * math.prod(self.step) + 1

    def sequence(self, row: Any) -> Any:
        """The sequence in a row of numbers or of `Value`s."""
        padded = row[:-1].reshape(self.longest, *self.step)
        return Ragged.of(padded, row[-1]) if row.dtype == object else padded[: int(row[-1])]
