"""`Ragged`: a sequence whose length differs from row to row, within one recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core import modes, ops
from autograd_core.compiler.capture.symbolic.numbers import INT, Number, Symbolic

RAGGED = "ragged"
"""The origin of every such length."""

Objects = NDArray[np.object_]


@dataclass(eq=False, frozen=True)
class Ragged(Symbolic):
    """What stands for `padded[:length]` while a function is recorded.

    The user's code cannot tell it from an array. Library code that is given one may work on all of
    `padded` and choose by `length`. If it asks for the array instead, each length is a path.
    """

    padded: Objects
    length: Any
    container: type  # Its type in eager mode.

    @staticmethod
    def of(padded: Objects, length: Any) -> Any:
        """`padded[:length]`, for a `Value` that is known to count from 1 to `len(padded)`."""
        recorder = modes.current().recorder
        if recorder is None or not recorder.captures(RAGGED):
            return padded[:length]
        whole = Number(length.detach(), INT, frozenset([RAGGED]), False, 1, len(padded))
        return Ragged(padded, whole, type(padded))

    @property
    def origins(self) -> Any:  # type: ignore[override]
        return self.length.origins

    def like(self, padded: Any) -> Ragged:
        """A sequence of this length, with the items of another list or array."""
        return Ragged(padded, self.length, type(padded))

    def cut(self, ends: slice) -> Ragged | None:
        """A slice that only drops so many items from the ends, or keeps only the first few."""
        start, stop, length = ends.start or 0, ends.stop, self.length
        plain = type(start) is int and type(stop) in (int, type(None)) and ends.step is None
        if not plain or start < 0 or not len(padded := self.padded[start:stop]):
            return None
        dropped = start - min(stop or 0, 0)
        left = ops.clip(length.value - dropped, 0.0, len(padded))
        low = min(max(length.low - dropped, 0), len(padded))
        whole = Number(left, INT, self.origins, False, low, len(padded))
        return Ragged(padded, whole, self.container)

    def spelt_out(self) -> Any:
        """The real sequence, at the price of a guard."""
        return self.padded[: self.length.__index__()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Objects:
        return np.array(self.spelt_out(), object)

    def __len__(self) -> int:
        return len(self.spelt_out())

    def __iter__(self) -> Iterator[Any]:
        yield from self.spelt_out()

    def __getitem__(self, key: Any) -> Any:
        return self.spelt_out()[key]


def longest(length: Any) -> int | None:
    """The most that a count can be, if it follows from a ragged length and is not too much."""
    follows = type(length) is Number and RAGGED in length.origins
    return int(length.high) if follows and length.high <= _MOST_MASKED else None


_MOST_MASKED = 512
