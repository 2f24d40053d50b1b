"""Route the rows of a function that draws from `ac.random`, so that each gets its eager numbers.

A row's place in the stream depends on how many numbers the rows before it drew. So rows run
together on the guess that they all draw alike, and the guess holds up to the first that strays.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.compiler.passes.derive import value_task
from autograd_core.compiler.runtime.kernel import DOUBTFUL, Floats, Given, Indices
from autograd_core.random import stream

if TYPE_CHECKING:
    from autograd_core.compiler.runtime.paths import Path, Paths

Run = Callable[["Path", Indices, Given], Floats]

_UNEVEN = "rows differ in their paths or in how many random numbers they draw"


def unbroken(passed: Floats, guards: int) -> int:
    """How many rows come before the first that leaves the path."""
    return _leading((passed == guards) | (passed == DOUBTFUL))


def _leading(flags: Any) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


class InTurn:
    """Runs rows in their order. Iterating gives those that must run eagerly before it goes on."""

    def __init__(
        self, paths: Paths, rows: Floats, order: Indices, args: tuple[Any, ...], run: Run
    ) -> None:
        self._paths, self._rows, self._order, self._args, self._run = paths, rows, order, args, run
        self._positions = np.empty(len(rows))

    def __iter__(self) -> Iterator[int]:
        order, done, own = self._order, 0, stream()
        # A row has one position, so one that comes twice cannot run beside itself.
        most = span = len(order) if np.bincount(order).max(initial=0) <= 1 else 1
        while done < len(order):
            batch, start = order[done : done + span], own.position
            passed, each = self._together(batch, start)
            for i in np.flatnonzero(passed == DOUBTFUL).tolist():
                own.position = start + each * i
                yield int(batch[i])
            own.position, done = start + each * len(passed), done + len(passed)
            if len(passed) < len(batch):
                self._paths.stall_apart(_UNEVEN)
                yield from self._alone(order[done : done + 1])
                done += 1
            span = min(2 * len(passed) + 2, most)

    def _together(self, batch: Indices, start: int) -> tuple[Floats, int]:
        """Run the first rows that stay on the root and draw alike. Also says how much each drew."""
        root = self._paths.root
        tables = None if root is None else root.recording.feed.read(self._args)
        if root is None or tables is None:
            return np.empty(0), 0
        given = Given(root.weights, tables, self._positions)
        self._positions[batch[0]] = start
        each = int(self._drawn(root, batch[:1], given)[0])
        self._positions[batch] = start + each * np.arange(len(batch))
        batch = batch[: _leading(self._drawn(root, batch, given) == each)]
        passed = self._run(root, batch, given) if len(batch) else np.empty(0)
        return passed[: unbroken(passed, root.guards)], each

    def _alone(self, row: Indices) -> list[int]:
        """Take one row to its own path. Returns it, if it must run eagerly."""
        tried: list[tuple[Path, Given]] = []

        def run(path: Path, order: Indices, given: Given) -> Floats:
            tried.append((path, given))
            return self._run(path, order, given)

        self._positions[row] = stream().position
        left = self._paths.spread(self._rows, row, self._args, run, self._positions)
        if not left:
            path, given = tried[-1]
            stream().position += int(self._drawn(path, row, given)[0])
        return left

    def _drawn(self, path: Path, order: Indices, given: Given) -> Floats:
        """How many numbers each row draws, if it stays on the path. Otherwise any count at all."""
        if path.recording.draws is not None:
            return np.full(len(order), float(path.recording.draws))
        kernel = path.kernel(value_task, len(self._rows) > 1)
        results = np.empty((len(self._rows), kernel.columns))
        kernel.run(self._rows, order, given, results)
        return np.asarray(results[order, -1])
