# cython: boundscheck=False, wraparound=False, auto_pickle=False, infer_types=True
"""`Watch`: snapshots of all that a function can reach, to tell whether any of it has changed.

The check runs before every call of a program, so Cython compiles this file.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import cython
import numpy as np

from autograd_core.compiler.capture import containers
from autograd_core.compiler.capture.containers import UNBOUND
from autograd_core.compiler.capture.feed import as_table
from autograd_core.compiler.capture.reach import Reach
from autograd_core.compiler.capture.snapshots import (
    Attributes,
    Fields,
    Items,
    Numbers,
    Table,
    Variables,
    of_container,
)
from autograd_core.value import Value

if not cython.compiled:  # The compiled build gets it from watch.pxd.
    from autograd_core.compiler.capture.snapshots import Snapshot

_FEW = 16  # So many numbers are coefficients, and more are data.


class Watch:
    """All that `f` can read, as it is now. An object that `f` holds weakly is held so here."""

    def __init__(self, f: object) -> None:
        self.reach = reach = Reach(f)
        self._snapshots: list[Snapshot] = [
            *[Variables(space, list(names)) for space, names in reach.variables.values() if names],
            *[Fields(*fields) for fields in reach.fields],
            *[Attributes(*owner, id(owner.thing) in reach.weak) for owner in reach.owners],
            *[of_container(name, container) for name, container in reach.containers],
        ]
        self.unread: set[Hashable] = set()
        """The places that `f` only writes to, which are not watched."""
        self.runs: list[tuple[Callable[[], Any], Any]] = []
        """The runs of `f` that this watch vouches for, each with its result."""
        self.exempted: set[int] = set()
        self.exemptible: set[int] | None = None  # If not anything: what earlier runs exempted.
        self.lasting = False
        """Whether the runs may stand for `f` where the user expects it to be run afresh."""
        self._rebound = False

    @property
    def snapshots(self) -> list[Snapshot]:
        """One for each object, namespace and container."""
        return self._snapshots

    def settle(self, lasting: bool) -> None:
        """Let go of `reach`, which holds all that it found, now that the runs are over."""
        self.lasting = lasting
        del self.reach

    def copied(self) -> int:
        """How many items of containers are compared, weights aside."""
        snapshot: Snapshot
        count = 0
        for snapshot in self._snapshots:
            if type(snapshot) is Table:
                count += snapshot.subject.size
            elif type(snapshot) is Numbers:
                count += containers.numbers(snapshot.subject).size
            elif snapshot.items and not isinstance(snapshot.items[0], Value):
                count += len(snapshot.items)
        return count

    def has_data(self) -> bool:
        """Whether an array, or a list of numbers or rows, is long enough to be looped over."""
        tables = [as_table(x.subject) for x in self._snapshots if type(x) in (Items, Numbers)]
        return any(table[0].size > _FEW for table in tables if table is not None)

    def rebound(self) -> cython.bint:
        """Whether anything has changed. Once true, it stays so."""
        snapshot: Snapshot
        if self._rebound:
            return True
        for snapshot in self._snapshots:
            if not snapshot.intact():
                return self._look_closer()
        return False

    def _look_closer(self) -> bool:
        snapshot: Snapshot
        snapshots = self.snapshots
        for i, snapshot in enumerate(snapshots):
            if not snapshot.intact():
                later = snapshot.again()
                if not self.unread.issuperset(map(snapshot.place, snapshot.changes(later))):
                    self._rebound = True
                    break
                snapshots[i] = later  # So that the next check is quick again.
        return self._rebound

    def exempt(self, data: object) -> None:
        """Stop watching what a list or array holds, as native code reads it afresh at each call.

        An array's shape and dtype are still watched, and so are other views of its memory.
        """
        if self.exemptible is None or id(data) in self.exemptible:
            self.exempted.add(id(data))
            self._snapshots = [
                x for x in self.snapshots if not (x.subject is data and type(x) in (Items, Numbers))
            ]
            if isinstance(data, np.ndarray):
                self.snapshots.append(Fields("array", data, ["shape", "dtype"]))

    def changes(self) -> dict[Hashable, tuple[str, object]]:
        """Each place that has changed, with its name and what it held."""
        snapshot: Snapshot
        found = {}
        for snapshot in self.snapshots:
            if not snapshot.intact():
                held = dict(snapshot.held())
                for key in snapshot.changes(snapshot.again()):
                    found[snapshot.place(key)] = snapshot.describe(key), held.get(key, UNBOUND)
        return found

    def restore(self) -> None:
        """Undo every change."""
        snapshot: Snapshot
        for snapshot in self.snapshots:
            if not snapshot.intact():
                snapshot.restore()
