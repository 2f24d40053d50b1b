"""Take the containers of scalars apart and put them together: sequences, dicts, users' objects."""

from collections.abc import Hashable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic.heap import Heap
from autograd_core.compiler.capture.symbolic.numbers import is_scalar


class Mismatch(Exception):
    """Two things differ in more than their numbers, so no one thing can stand for both."""


def form_of(thing: Any, heap: Heap) -> Hashable | None:
    """What a container is, its items aside, or None for anything that cannot be copied so."""
    kind: Any = type(thing)
    if kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return kind, len(thing)
    if kind is dict:
        return kind, *thing
    if issubclass(kind, np.ndarray):
        return (np.ndarray, thing.shape) if thing.dtype.kind in "biufO" else None
    # Only an object that capture saw being made is known to be nothing but its attributes.
    if heap.owns(thing) and heap.owns(getattr(thing, "__dict__", None)):
        return kind, *vars(thing)
    return None


def parts(thing: Any) -> list[Any]:
    """The items of a container."""
    if isinstance(thing, (list, tuple)):
        return list(thing)
    if isinstance(thing, np.ndarray):
        return list(thing.flat)
    return list((thing if type(thing) is dict else vars(thing)).values())


def holder_of(thing: Any) -> Any:
    """What changes when a container does."""
    return thing if isinstance(thing, (list, tuple, dict, np.ndarray)) else vars(thing)


def like(thing: Any, items: list[Any], heap: Heap) -> Any:
    """A new container of the same form."""
    kind = type(thing)
    if issubclass(kind, tuple):
        return tuple(items) if kind is tuple else kind._make(items)  # type: ignore[attr-defined]
    if kind is list or kind is dict:
        return heap.own(items if kind is list else dict(zip(thing, items, strict=True)))
    if issubclass(kind, np.ndarray):
        return object_array(items, thing.shape, heap, kind)
    twin = heap.own(SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind))
    heap.own(vars(twin)).update(zip(vars(thing), items, strict=True))
    return twin


def object_array(items: list[Any], shape: tuple[int, ...], heap: Heap, kind: type) -> Any:
    """A new array of these items."""
    return heap.own(np.fromiter(items, object, len(items))).reshape(shape).view(kind)


def freeze(thing: Any, heap: Heap, origins: Origins) -> Any:
    """Forbid changes to a container."""
    if not isinstance(thing, tuple):
        heap.freeze(holder_of(thing), origins)
    return thing


def leaves(thing: Any, heap: Heap, origins: Origins) -> tuple[Hashable, list[Any]]:
    """The whole form of a thing, and its scalars. It is frozen, as those are to stand for it."""
    if is_scalar(thing):
        return (), [thing]
    form = form_of(thing, heap)
    if form is None:
        raise Mismatch
    found = [leaves(part, heap, origins) for part in parts(freeze(thing, heap, origins))]
    return (form, *[inner for inner, _ in found]), [x for _, scalars in found for x in scalars]


def refilled(thing: Any, scalars: Iterator[Any], heap: Heap, origins: Origins) -> Any:
    """A frozen copy of a thing, with other scalars."""
    if is_scalar(thing):
        return next(scalars)
    items = [refilled(part, scalars, heap, origins) for part in parts(thing)]
    return freeze(like(thing, items, heap), heap, origins)
