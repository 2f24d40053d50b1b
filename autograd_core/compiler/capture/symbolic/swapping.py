"""Buffers that change places on each trip of a loop, as in `old, new = new, old`.

A loop carries scalars, and each list must be the same object on every trip. So the buffers are put
back after a trip, and their contents change places instead. Only another name for a buffer could
tell, so the loop works on copies, and any use of the originals gives the capture up.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from autograd_core.compiler.capture.recorder import Origins, recording
from autograd_core.compiler.capture.symbolic import forms
from autograd_core.compiler.capture.symbolic.heap import Change, Heap, contents, root
from autograd_core.compiler.capture.symbolic.merging import Conflict, spare_captures
from autograd_core.compiler.capture.symbolic.numbers import is_scalar


class _Slot(NamedTuple):
    """A variable, an attribute or an item."""

    holder: Any
    key: Any

    def get(self) -> Any:
        return contents(self.holder)[self.key]

    def set(self, item: Any, heap: Heap) -> None:
        items = contents(self.holder)
        items[self.key] = item
        heap.write(self.holder, items)


class Swap:
    """Gives each of the slots a copy of its buffer to keep."""

    def __init__(self, slots: list[_Slot], heap: Heap, origins: Origins) -> None:
        self._slots, self._heap, self._origins = slots, heap, origins
        originals = [slot.get() for slot in slots]
        self.originals = [part for original in originals for part in _nested(original)]
        self._buffers = list(map(self._copy, originals))
        self._layout = _layout(self._buffers)
        for slot, original, buffer in zip(slots, originals, self._buffers, strict=True):
            slot.set(buffer, heap)
            for line in _lines(original):
                heap.write(line, [Conflict(origins)] * len(forms.parts(line)))

    @classmethod
    def among(cls, changes: Iterable[Change], heap: Heap, origins: Origins) -> Swap | None:
        """The swap that a trip has made, if any. Its changes must have been undone."""
        slots, moved = [], []
        for holder, after in changes:
            before = contents(holder)
            keys = before if isinstance(before, dict) else range(min(len(before), len(after)))
            for key in keys:
                following = after.get(key) if isinstance(after, dict) else after[key]
                if _is_buffer(before[key]) and following is not before[key]:
                    slots.append(_Slot(holder, key))
                    moved.append(following)
        # Other variables, such as a row that each trip picks, are no part of it.
        slots = [slot for slot in slots if any(slot.get() is x for x in moved)]
        buffers = [slot.get() for slot in slots]
        parts = [root(part) for buffer in buffers for part in _nested(buffer)]
        if len(slots) < 2 or len(set(map(id, parts))) < len(parts):
            return None
        free = all(
            heap.is_local(x, outward=1) and heap.owns(x) and not heap.frozen(x) for x in parts
        )
        shapes = {_shape(buffer) for buffer in buffers}
        return (
            cls(slots, heap, origins) if free and len(shapes) == 1 and None not in shapes else None
        )

    def put_back(self) -> None:
        """At the end of a trip, move each slot's numbers into its own buffer."""
        found = [slot.get() for slot in self._slots]
        if not (all(map(_is_buffer, found)) and self._layout == _layout(found)):
            origins = spare_captures(*found) or self._origins
            recording().escape(origins, "it swaps lists, and changes more than their numbers")
        numbers = [list(map(forms.parts, _lines(buffer))) for buffer in found]
        for slot, buffer, rows in zip(self._slots, self._buffers, numbers, strict=True):
            slot.set(buffer, self._heap)
            for line, scalars in zip(_lines(buffer), rows, strict=True):
                self._heap.write(line, scalars)

    def has(self, thing: Any) -> bool:
        """Whether this holds the numbers or the rows of one of the buffers."""
        return any(root(part) is thing for buffer in self._buffers for part in _nested(buffer))

    def finish(self) -> None:
        """After the loop. Gives up if a variable other than the slots was left with a buffer."""
        for buffer in self._buffers:
            for part in _nested(buffer):
                self._heap.change(part)
        for part in self.originals:
            self._heap.freeze(part, self._origins)

    def _copy(self, thing: Any) -> Any:
        if is_scalar(thing):
            return thing
        return forms.like(thing, list(map(self._copy, forms.parts(thing))), self._heap)


def _is_buffer(thing: Any) -> bool:
    return type(thing) is list or (isinstance(thing, np.ndarray) and thing.dtype == object)


def _nested(buffer: Any) -> Iterator[Any]:
    """A buffer, and its rows if it is a list of those."""
    yield buffer
    if type(buffer) is list:
        yield from filter(_is_buffer, buffer)


def _lines(buffer: Any) -> list[Any]:
    """The lists or arrays that hold its numbers."""
    return list(_nested(buffer))[1:] or [buffer]


def _layout(buffers: list[Any]) -> set[Any]:
    """Which objects some buffers are made of, and their shapes."""
    return {(_shape(buffer), *map(id, _nested(buffer))) for buffer in buffers}


def _shape(buffer: Any) -> Any:
    """Equal for two buffers that can take each other's numbers. None if it has anything else."""
    lines = _lines(buffer)
    whole = lines[0] is buffer or len(lines) == len(buffer)
    if not (whole and all(is_scalar(x) for line in lines for x in forms.parts(line))):
        return None
    return tuple([(type(x), getattr(x, "shape", len(x))) for x in _nested(buffer)])
