"""Pickle and deep-copy graphs of any depth, though `pickle` and `copy` recurse.

A node's reduction starts with a list of its ancestors, oldest first. By the time each of those is
reached, its operands are in the pickler's memo, so nothing recurses more than a level, and values
that are pickled together still share their nodes.
"""

import copyreg
import threading
import weakref
from collections.abc import Callable
from typing import Any

_local = threading.local()


class _Progress:
    """Which nodes one pickler has seen, by serial. Only that pickler's memo keeps this alive."""

    def __init__(self) -> None:
        self.listed: set[int] = set()
        self.awaited: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def prelude(node: Any, ancestors: Callable[..., list[Any]]) -> object:
    """What must be pickled ahead of `node`."""
    progress = _local.progress() if hasattr(_local, "progress") else None
    if progress is not None and node.serial in progress.awaited:
        progress.awaited.remove(node.serial)
        return None
    if not node.operands:
        return None
    if progress is None or node.serial in progress.listed:  # One pickler never asks twice.
        progress = _Progress()
        _local.progress = weakref.ref(progress)
    earlier = ancestors([node], skip=progress.listed)[:-1]
    serials = [ancestor.serial for ancestor in earlier]
    progress.listed.update(serials, [node.serial])
    progress.awaited.update(serials)
    return progress, earlier


def extras(node: Any, base: type) -> tuple[dict[str, Any] | None, dict[str, Any]] | None:
    """The attributes that a subclass of `base` added, in the form that `pickle` restores."""
    if type(node) is base:
        return None
    slot_names = copyreg._slotnames  # type: ignore[attr-defined]
    added = set(slot_names(type(node))) - set(getattr(base, "__slots__", ()))
    slots = {name: getattr(node, name) for name in sorted(added) if hasattr(node, name)}
    return getattr(node, "__dict__", None), slots
