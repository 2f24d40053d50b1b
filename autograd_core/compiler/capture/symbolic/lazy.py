"""`Lazy`: a long `Array` that is only a formula for its elements."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autograd_core.compiler.capture.recorder import Origins, recording
from autograd_core.compiler.capture.symbolic.heap import Heap
from autograd_core.compiler.capture.symbolic.numbers import Symbolic, sample
from autograd_core.value import Value

Index = tuple[Any, ...]
"""A place or a shape: an int or a `Number` for each axis."""

_DEEPEST, _LARGEST = 100, 20_000  # The formula for one element, in steps.
TOO_LONG_TO_SPELL = 2000
_METHODS = {"sum", "mean", "prod", "max", "min", "var", "std", "any", "all", "dot", "clip", "copy"}
_METHODS |= {"round", "diagonal", "trace", "cumsum", "cumprod", "ravel"}


@dataclass(eq=False)
class Field:
    """An array that never changes. `formula(read, index)` gives an element, and reads others."""

    shape: Index
    formula: Callable[[Reader, Index], Value]
    kind: str = "O"  # NumPy's letter for its type.
    real: bool = False  # Whether each element is a `Value` already.
    stored: Any = None  # Where native code has its elements, if it has.

    @property
    def count(self) -> int:
        """How many elements it has in this run."""
        return math.prod(int(sample(length)) for length in self.shape)


class Reader:
    """Computes elements, each once. It serves one trip of a loop."""

    def __init__(self, origins: Origins) -> None:
        self._origins, self._depth = origins, 0
        self._known: dict[Any, tuple[Value, Index]] = {}

    def __call__(self, field: Field, index: Index) -> Value:
        key = field, *[i if type(i) is int else (id(i),) for i in index]
        if key not in self._known:
            if self._depth > _DEEPEST or len(self._known) > _LARGEST:
                recording().escape(self._origins, "the formula for one element is too long")
            self._depth += 1
            self._known[key] = field.formula(self, index), index  # Which keeps the ids in use.
            self._depth -= 1
        return self._known[key][0]


@dataclass(eq=False)
class Lazy(Symbolic):
    """What the function holds in the array's place. `call` runs NumPy's functions on it."""

    field: Field
    origins: Origins
    call: Callable[..., Any]
    labels: Any = None  # If eagerly it may be a pandas Series, a table with the same index.
    bare: bool = False  # Whether eagerly it is a plain array of objects, and no `Array`.
    floats: bool = True  # Whether some of its elements may then be plain numbers.

    @property
    def shape(self) -> Index:
        return self.field.shape

    @property
    def length(self) -> Any:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _METHODS and (self.labels is None or name not in ("var", "std")):
            return partial(getattr(np, name), self)
        if name == "reshape" and self.labels is None:
            return lambda shape, *more: self.call(
                np.reshape, self, (shape, *more) if more else shape
            )
        if name == "flatten" and self.labels is None:
            return lambda: self.call(np.copy, self.call(np.ravel, self.call(np.copy, self)))
        if name in ("T", "ndim", "size"):
            return self.call(np.transpose if name == "T" else getattr(np, name), self)
        self.escape(f"the function uses its `{name}`")

    def overwrite(self, result: Any, heap: Heap) -> Lazy:
        """Finish `+=` or its like, so that every name for this array sees the result."""
        if not heap.is_local(self):
            origins = to_give_up(self) or recording().regions[-1]
            recording().escape(origins, "it changes a long array in place")
        shape = result.shape if type(result) is Lazy else ()
        if self.field.kind != "O" or list(map(sample, shape)) != list(map(sample, self.shape)):
            self.escape("the function changes it in place")
        heap.change(self)
        self.field, self.origins = result.field, result.origins
        self.labels = result.labels
        return self


def to_give_up(*things: Any) -> Origins:
    """Of the lazy arrays that stop a loop or test being captured, those that matter less."""
    lazy = [x for x in things if type(x) is Lazy and x.field.count < TOO_LONG_TO_SPELL]
    return frozenset().union(*[x.origins for x in lazy])
