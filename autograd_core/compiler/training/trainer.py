"""The buffers of a descent, laid out as its native loop needs them, and the calls of that loop."""

import ctypes
import math
import time
from typing import Any, Protocol

import numpy as np

from autograd_core.arrays.bulk import get_data
from autograd_core.compiler import costs, threads
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.llvm.ir import Module
from autograd_core.compiler.llvm.rows import RowsWriter
from autograd_core.compiler.passes.derive import loss_task
from autograd_core.compiler.runtime.kernel import (
    Floats,
    Indices,
    Kernel,
    Workspace,
    address,
    aligned,
)
from autograd_core.compiler.runtime.paths import Path
from autograd_core.compiler.training import team
from autograd_core.compiler.training.pace import Pace
from autograd_core.compiler.training.steps import Frame, StepsWriter, Update
from autograd_core.compiler.training.team import SPACING
from autograd_core.random import stream
from autograd_core.value import Value


class _Counter(Protocol):
    steps: int


class Trainer:
    """Holds a table of the weights and their state, with a column for each weight.

    `columns` gives the column of each Value that the path captured, or -1 for one held fixed.
    Without a path and an update there is no native loop, only the table.
    """

    def __init__(
        self,
        path: Path | None,
        rows: Floats,
        columns: list[int],
        update: Update | None,
        states: int,
        settings: Floats,
        batch_size: int,
        max_norm: float | None,
    ) -> None:
        self.path, self._rows, self._max_norm = path, rows, max_norm or 0.0
        self._places = np.arange(settings.shape[1])
        self._fixed: list[Value] = []
        self._fixed_places = self._places[:0]
        self.native = path is not None and update is not None
        if path is None or update is None:
            self._table = np.zeros((1 + states, len(self._places)))
            return
        model, found = path.kernels.model, np.array(columns, np.intp)
        self._places[found[found >= 0]] = model.places[found >= 0]
        self._fixed = [path.captured[i] for i in np.flatnonzero(found < 0)]
        self._fixed_places = model.places[found < 0]
        size = len(model.buffer)
        self._table = aligned((1 + states) * size).reshape(1 + states, size)
        self._table[0] = model.buffer
        self._settings = np.zeros((len(settings), size))
        self._settings[:, self._places] = settings
        self._trained = np.zeros(size, np.int8)
        self._trained[self._places] = -1
        self._compile(path, update, batch_size)

    def _compile(self, path: Path, update: Update, batch_size: int) -> None:
        model, wide = path.kernels.model, batch_size > 1
        self._draws = path.recording.draws or 0
        target = jit.host()
        assert target is not None
        sizes = batch_size, model.work, model.trainable
        shares = costs.shares(*sizes, target.width, threads.get_threads())

        def extend(module: Module, writer: RowsWriter) -> None:
            StepsWriter(writer, update, shares, bool(self._fixed))

        key = update.key(), wide, shares, bool(self._fixed)
        kernel = path.kernels.get(key, lambda m: Kernel(m, loss_task(m, wide), wide, extend))
        self._kernel, self._descend = kernel, kernel.code.function("descend")
        pages = kernel.layout.lookups.pages  # Where these may be skipped, each costs as one weight.
        visits = pages if pages and update.rests else model.trainable
        step_work = costs.step_work(batch_size, kernel.work, visits, shares)
        self._steps_a_call = costs.CALL_WORK // step_work + 1
        self._steps_a_thread = costs.THREAD_WORK // step_work  # Fewer would not repay waking one.
        self._steps_a_stretch = costs.STRETCH_WORK // step_work + 1
        self._pace = Pace() if shares.weights > 1 and step_work < costs.LONG_STEP else None
        self._spaces = [Workspace(kernel) for _ in range(shares.weights)]
        self._frames = np.zeros((shares.weights, SPACING), np.int64)
        for frame, space in zip(self._frames, self._spaces, strict=True):
            own = space.frame_with(
                rows=address(self._rows), weights=address(self._table), tables=path.address, count=0
            )
            frame[: ctypes.sizeof(own) // 8] = np.frombuffer(bytes(own), np.int64)

    def read(self) -> Floats:
        """A copy of the table."""
        return self._table[:, self._places]

    def write(self, table: Floats) -> None:
        """Replace the table."""
        self._table[:, self._places] = table

    def read_fixed(self) -> None:
        """Read the Values that are held fixed."""
        self._table[0, self._fixed_places] = get_data(self._fixed)

    def gradient(self, rows: int) -> Floats:
        """The mean gradient of the step that the loop ran last, which had this many rows."""
        with np.errstate(all="ignore"):
            total: Any = sum(space.sums[self._places] for space in self._spaces)
        return np.asarray(total / rows)

    def advance(
        self, counter: _Counter, order: Indices, bounds: Indices, rates: Floats, losses: Floats
    ) -> bool:
        """Make some of the steps, and count them. False if the next one needs more care.

        The loop updates in place and finds trouble only afterwards. As it is deterministic, the
        way back to the last good step is to start again and stop there.
        """
        before, steps_before = self._table.copy(), counter.steps
        count = min(len(rates), self._steps_a_call)
        arrays = {"order": order, "bounds": bounds, "rates": rates, "losses": losses}
        own, draws = stream(), self._draws
        start = own.position - draws * int(bounds[0])  # As if it had begun with the order.
        arrays["positions"] = start + draws * np.arange(bounds[count] if draws else 0, dtype=float)
        try:
            good = self._run(arrays, count, steps_before)
            if good < count:
                self._table[:] = before
                self._run(arrays, good, steps_before)
            counter.steps = steps_before + good
            if draws:
                own.position = start + draws * int(bounds[good])
        except KeyboardInterrupt:
            self._table[:], counter.steps = before, steps_before
            if draws:
                own.position = start + draws * int(bounds[0])
            raise
        return good == count

    def _run(self, arrays: dict[str, Any], count: int, steps_before: int) -> int:
        """Run `count` steps. Returns how many were made before one failed."""
        workers = (
            len(self._spaces) if count > self._steps_a_thread else 1
        )  # The result is the same.
        if workers == 1 or self._pace is None:
            return self._call(arrays, count, steps_before, workers)
        done = 0
        while done < count:
            steps = min(math.ceil(self._pace.stretches * self._steps_a_stretch), count - done)
            rest = arrays | {name: arrays[name][done:] for name in ("bounds", "rates", "losses")}
            start = time.perf_counter()
            good = self._call(rest, steps, steps_before + done, workers if self._pace.shared else 1)
            if good < steps:
                return done + good
            self._pace.note(time.perf_counter() - start, steps)
            done += steps
        return count

    def _call(self, arrays: dict[str, Any], count: int, steps_before: int, workers: int) -> int:
        shares = len(self._spaces)
        signals = np.zeros(team.signals(shares), np.int64)
        arrays = arrays | {"weights": self._table, "state": self._table[1:], "signals": signals}
        arrays |= {"settings": self._settings, "trained": self._trained, "frames": self._frames}
        fields: dict[str, Any] = {name: address(array) for name, array in arrays.items()}
        fields |= {"steps": count, "steps_before": steps_before, "max_norm": self._max_norm}
        frames = [Frame(thread=thread, **fields) for thread in range(workers)]
        threads.run_all(self._descend, list(map(ctypes.addressof, frames)))
        return int(signals[team.FAILED]) - 1 if signals[team.FAILED] else count
