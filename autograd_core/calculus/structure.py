"""`Structure`: how the numbers of an argument sit in arrays, dicts, lists and tuples.

Derivatives are taken over one flat list of scalars. This module takes the user's `x` apart into
such a list, and puts a gradient back together in the same form.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_core.arrays.protocols import Array, Selector, objects
from autograd_core.functions import scalars
from autograd_core.op import as_float
from autograd_core.value import Value

Shape = tuple[int, ...]

_COMMON = frozenset({float, int, Value})


@dataclass(frozen=True, slots=True)
class Structure:
    """A number or an array, if it has a `shape`; otherwise a container of `parts`."""

    size: int
    shape: Shape | None
    kind: type | None = None  # dict, list, tuple or a named tuple.
    keys: tuple[Any, ...] = ()  # What indexes each part.
    parts: tuple[Structure, ...] = ()

    def build(self, items: list[Any] | NDArray[Any]) -> Any:
        """The flat items in this structure. A list's go into `Array`s.

        An array's last axis runs over the items. Its other axes come first in each array built.
        """
        if isinstance(items, list):
            if self.shape == ():
                return items[0]
            items = np.fromiter(items, object, len(items))
        if self.shape is None:
            return self._holding(part.build(items[..., span]) for part, span in self._spans())
        if items.dtype.hasobject:
            items = items.view(Array)
        if len(self.shape) == 1:
            return items
        shape = items.shape[:-1] + self.shape
        return items.reshape(shape) if shape else items.item()

    def blocks(self, columns: Structure, matrix: NDArray[Any]) -> Any:
        """A matrix, in the last two axes, as this structure with `columns` in each of its places.

        That is the form of a Jacobian: `[a][b]` has the shape of `a`, then that of `b`.
        """
        if self.shape is None:
            spans = self._spans()
            return self._holding(part.blocks(columns, matrix[..., at, :]) for part, at in spans)
        return columns.build(matrix.reshape((*matrix.shape[:-2], *self.shape, columns.size)))

    def items(self, x: Any, name: str = "x") -> list[Any]:
        """The floats and `Value`s of an `x` that must have this structure. Dicts match by key."""
        return [
            item
            for array, place in self._arrays(x, name)
            for item in scalars(np.ravel(array), place)
        ]

    def floats(self, x: Any, name: str = "x") -> NDArray[np.float64]:
        """Like `items`, for plain numbers, as a new array."""
        found = [array for array, _ in self._arrays(x, name)]
        if found and all(type(a) is np.ndarray and a.dtype.kind in "biuf" for a in found):
            return np.concatenate(found, axis=None, dtype=np.float64)
        items = self.items(x, name)
        if any(type(item) is not float for item in items):
            raise TypeError(f"{name} must hold plain numbers here: a Value would lose its gradient")
        return np.array(items, np.float64)

    def place(self, item: int) -> str:
        """The subscripts that lead to one of the flat items, such as `['w'][0, 2]`."""
        for key, (part, span) in zip(self.keys, self._spans(), strict=True):
            if item < span.stop:
                return f"[{key!r}]{part.place(item - span.start)}"
        return str(list(map(int, np.unravel_index(item, self.shape)))) if self.shape else ""

    def _arrays(self, x: Any, name: str) -> Iterator[tuple[NDArray[Any], str]]:
        """Each number or array of `x` as an array, with a name for it."""
        if self.shape is not None:
            array = np.asarray(x, object) if isinstance(x, (list, tuple, Value)) else _as_array(x)
            if array.shape != self.shape or isinstance(x, Mapping):
                raise self._mismatch(x, name)
            yield array, name
            return
        if self.kind is dict:
            fits = isinstance(x, Mapping) and x.keys() == set(self.keys)
        else:
            fits = isinstance(x, (list, tuple)) and len(x) == len(self.parts)
        if not fits:
            raise self._mismatch(x, name)
        for key, part in zip(self.keys, self.parts, strict=True):
            yield from part._arrays(x[key], f"{name}[{key!r}]")

    def _mismatch(self, x: Any, name: str) -> ValueError:
        return ValueError(f"{name} must be {self}, but it is {flatten(x, name)[0]}")

    def _spans(self) -> Iterator[tuple[Structure, slice]]:
        start = 0
        for part in self.parts:
            yield part, slice(start, start + part.size)
            start += part.size

    def _holding(self, parts: Iterable[Any]) -> Any:
        return _container(self.kind, self.keys, parts)

    def __str__(self) -> str:
        if self.shape is not None:
            return f"an array of shape {self.shape}" if self.shape else "a number"
        if self.kind is dict:
            return f"a dict with the keys {list(self.keys)}"
        return f"a {getattr(self.kind, '__name__', '')} of {len(self.parts)} parts"


def is_scalar(x: object) -> bool:
    """Whether `x` is one number or `Value`, and not a sequence."""
    return isinstance(x, (Value, float)) or (type(x) is not list and as_float(x) is not None)


def flatten(x: Any, name: str = "x") -> tuple[Structure, list[Any]]:
    """The structure of `x`, and its numbers in order as floats and `Value`s.

    A flat sequence of numbers counts as a 1-D array, unless it is a named tuple.
    """
    if isinstance(x, (Value, float)):
        return NUMBER, [x if isinstance(x, Value) else float(x)]
    if type(x) is not list:
        if hasattr(x, "__array__"):
            array = _as_array(x)
            flat = array if array.ndim == 1 else np.ravel(array)
            return _array(array.shape), list(scalars(flat.tolist(), name))
        if is_scalar(x):
            return NUMBER, [as_float(x)]
        if isinstance(x, Mapping) or _is_named(x):
            return _flatten_parts(x, name)
        if not isinstance(x, Iterable) or isinstance(x, (str, bytes)):
            raise TypeError(
                f"{name} must be a number, an array, or a dict, list or tuple of those, "
                f"got {x!r:.60}"
            )
        x = x if isinstance(x, tuple) else list(x)
    if _COMMON.issuperset(map(type, x)) or all(map(is_scalar, x)):
        return _array((len(x),)), list(scalars(x, name))
    return _flatten_parts(x, name)


def map_values(change: Callable[[Value], Any], x: Any) -> Any:
    """A copy of `x`, which may be anything, with each `Value` in its containers changed.

    An object array that is left with only numbers becomes an array of floats.
    """
    if isinstance(x, Value):
        return change(x)
    if isinstance(x, Selector):
        values = map_values(change, x.values)
        return Selector(values, x.dtype) if values.dtype.hasobject else values.astype(x.dtype)
    if isinstance(x, np.ndarray) and x.dtype == object:
        items = [map_values(change, item) for item in x.flat]
        if all(as_float(item) is not None for item in items):
            return np.array(items, np.float64).reshape(x.shape)
        return np.fromiter(items, object, x.size).reshape(x.shape).view(type(x))
    if isinstance(x, (dict, list, tuple)):
        kind, keys = _kind_and_keys(x)
        return _container(kind, keys, [map_values(change, x[key]) for key in keys])
    return x


def _as_array(x: Any) -> NDArray[Any]:
    """With its mask, if it has one, so that a masked entry is refused."""
    return objects(x) if isinstance(x, (Array, Selector)) else np.asanyarray(x)


def _flatten_parts(x: Any, name: str) -> tuple[Structure, list[Any]]:
    kind, keys = _kind_and_keys(x)
    found = [flatten(x[key], f"{name}[{key!r}]") for key in keys]
    items = [item for _, part in found for item in part]
    return Structure(len(items), None, kind, keys, tuple(part for part, _ in found)), items


def _is_named(x: object) -> bool:
    return isinstance(x, tuple) and hasattr(x, "_fields")


def _kind_and_keys(x: Any) -> tuple[type, tuple[Any, ...]]:
    if isinstance(x, Mapping):
        return dict, tuple(x)
    kind = type(x) if _is_named(x) else tuple if isinstance(x, tuple) else list
    return kind, tuple(range(len(x)))


def _container(kind: Any, keys: tuple[Any, ...], parts: Iterable[Any]) -> Any:
    if kind is dict:
        return dict(zip(keys, parts, strict=True))
    return kind(parts) if kind in (list, tuple) else kind._make(parts)


@lru_cache(256)  # Making one takes a tenth of a small gradient's time.
def _array(shape: Shape) -> Structure:
    return Structure(math.prod(shape), shape)


NUMBER = _array(())
