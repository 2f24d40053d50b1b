"""What capture knows of mutable things: who may change them, and how to undo that.

A *holder* is a variable's cell, a list, a dict or an array. One that the function made itself, and
that no other code has seen, is *owned*. Only such a one may change within a region.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from autograd_core.compiler.capture.recorder import Origins, Recorder

UNBOUND: Any = type("Unbound", (), {})()
"""What a variable holds before it is set."""


class Change(NamedTuple):
    """What a holder has in it."""

    holder: Any
    contents: Any


class Heap:
    """The holders of one recording. It keeps them alive, so that their ids stay their own."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._clock = count(1)
        self._born: dict[int, int] = {}
        self._frozen: dict[int, Origins] = {}
        self._alive: list[object] = []
        self._journals: list[tuple[int, dict[int, Change]]] = []
        self.viewed: set[int] = set()  # The arrays whose items can also be reached another way.
        self.tables: dict[int, Any] = {}  # What a holder was last made into, until it changes.
        # The `Array`s that eagerly may be plain arrays of objects, and the joins that made them so.
        self.doubtful: dict[int, Origins] = {}
        self.read: set[int] = set()  # The arrays whose numbers may have become constants.

    def own(self, thing: Any) -> Any:
        """Note that the function has just made this."""
        self._born[id(thing)] = next(self._clock)
        self._alive.append(thing)
        return thing

    def cell(self, *contents: Any) -> CellType:
        """A new variable."""
        cell: CellType = self.own(CellType(*contents))
        return cell

    def owns(self, thing: Any) -> bool:
        return id(root(thing)) in self._born

    def is_local(self, thing: Any, outward: int = 0) -> bool:
        """Whether it was made in the innermost region, or one `outward` of it, or there is none."""
        journals = self._journals
        return len(journals) <= outward or self._born.get(id(thing), 0) > journals[~outward][0]

    def disown(self, thing: Any) -> None:
        """Note that other code has seen this, and may keep or change it."""
        self._check(root(thing))
        self._born.pop(id(root(thing)), None)

    def freeze(self, thing: Any, origins: Origins) -> Any:
        """Forbid changes to this, as a copy stands for it, or it for several things."""
        self._frozen.setdefault(id(root(thing)), origins)
        self._alive.append(thing)
        return thing

    def frozen(self, thing: Any) -> Origins | None:
        return self._frozen.get(id(root(thing)))

    def doubts(self, things: list[Any]) -> Origins:
        """The joins that have made any of these `doubtful`."""
        found = [self.doubtful.get(id(root(x)), ()) for x in things] if self.doubtful else []
        return frozenset().union(*found)

    @contextmanager
    def unchanging(self, things: list[Any], origins: Origins) -> Iterator[None]:
        """Forbid changes to some holders for a while."""
        added = {id(root(thing)) for thing in things} - self._frozen.keys()
        self._frozen |= dict.fromkeys(added, origins)
        try:
            yield
        finally:
            for key in added:
                del self._frozen[key]

    def _check(self, holder: Any) -> None:
        if id(holder) in self._frozen:
            reason = "a list, array or object that it may have passed on is changed in place"
            self._recorder.escape(self._frozen[id(holder)], reason)

    def change(self, holder: Any) -> None:
        """Say that a holder is about to change."""
        holder = root(holder)
        self._check(holder)
        self.tables.pop(id(holder), None)
        self.read.add(id(holder))
        if not self.is_local(holder):
            if id(holder) not in self._born:
                self._recorder.leave_region(
                    "it changes something that was made outside the function"
                )
            journal = self._journals[-1][1]
            if id(holder) not in journal:
                journal[id(holder)] = Change(holder, contents(holder))

    def write(self, holder: Any, items: Any) -> None:
        """Give a holder these contents."""
        self.change(holder)
        _fill(holder, items)

    def set(self, cell: CellType, item: Any) -> None:
        """Set a variable."""
        if self._journals:
            self.change(cell)
        cell.cell_contents = item

    @contextmanager
    def tentatively(self) -> Iterator[dict[int, Change]]:
        """Undo the block's changes at its end, when the dict that it gives comes to hold them."""
        changes: dict[int, Change] = {}
        self._journals.append((next(self._clock), {}))
        try:
            yield changes
        finally:
            for key, (holder, before) in self._journals.pop()[1].items():
                changes[key] = Change(holder, contents(holder))
                _fill(holder, before)
                self.tables.pop(key, None)


def root(thing: Any) -> Any:
    """The array that a view shows, or else the thing itself."""
    while isinstance(thing, np.ndarray) and thing.base is not None:
        base = thing.base
        if not isinstance(base, np.ndarray):  # `sliding_window_view` puts an object between them.
            base = getattr(base, "base", None)
        if not isinstance(base, np.ndarray):
            break
        thing = base
    return thing


def held(cell: CellType) -> Any:
    """What is in a cell."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def contents(holder: Any) -> Any:
    """A shallow copy of what is in a holder. Only a dict's is no list."""
    if type(holder) is CellType:
        return [held(holder)]
    return list(holder.flat) if isinstance(holder, np.ndarray) else holder.copy()


def _fill(holder: Any, items: Any) -> None:
    if type(holder) is CellType:
        holder.cell_contents = items[0]
        if items[0] is UNBOUND:
            del holder.cell_contents
    elif isinstance(holder, np.ndarray):
        holder.flat[:] = np.fromiter(items, holder.dtype, len(items))
    elif isinstance(holder, dict):
        holder.clear()
        holder.update(items)
    else:
        holder[:] = items
