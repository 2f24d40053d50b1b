"""The buffers of a descent, laid out as its native loop needs them, and the calls of that loop."""

import math
from typing import Any, Protocol

import numpy as np

from autograd_core.arrays.bulk import get_data
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.llvm.ir import Module
from autograd_core.compiler.llvm.rows import RowsWriter
from autograd_core.compiler.passes.derive import loss_task
from autograd_core.compiler.runtime import threads
from autograd_core.compiler.runtime.kernel import (
    CALL_WORK,
    THREAD_WORK,
    Floats,
    Indices,
    Kernel,
    Workspace,
    address,
    aligned,
)
from autograd_core.compiler.runtime.paths import Path
from autograd_core.compiler.training import steps
from autograd_core.compiler.training.steps import SPACING, StepsWriter, Update

_SHARE_OVERHEAD = 12_500  # What each share adds to a step, in multiply-adds of whole vectors.
_UPDATE_WORK = 30  # What updating a weight costs, in multiply-adds.


class _Counter(Protocol):
    steps: int


class Trainer:
    """Holds a table of the weights and their state, with a column for each weight.

    `columns` gives the column of each Value that the path captured, or -1 for one held fixed.
    Without a path there is no native loop, only the table.
    """

    def __init__(
        self,
        path: Path | None,
        rows: Floats,
        columns: list[int],
        update: Update,
        settings: Floats,
        batch_size: int,
        max_norm: float | None,
    ) -> None:
        self._path, self._rows, self._max_norm = path, rows, max_norm or 0.0
        self._places = np.arange(settings.shape[1])
        size = settings.shape[1]
        if path is not None:
            model, found = path.kernels.model, np.array(columns, np.intp)
            self._places[found[found >= 0]] = model.places[found >= 0]
            size = len(model.buffer)
        lines = len(update.results)
        self._table = aligned(lines * size).reshape(lines, size)
        if path is not None:
            self._table[0] = path.kernels.model.buffer
            self._settings = np.zeros((len(settings), size))
            self._settings[:, self._places] = settings
            self._trained = np.zeros(size, np.int8)
            self._trained[self._places] = -1
            self._compile(path, update, batch_size)

    def _compile(self, path: Path, update: Update, batch_size: int) -> None:
        model, wide = path.kernels.model, batch_size > 1
        target = jit.host()
        assert target is not None
        # This many shares makes `work / shares + shares * _SHARE_OVERHEAD` about the least.
        best = math.isqrt(batch_size * model.work // target.width // _SHARE_OVERHEAD)
        shares = max(1, min(best, threads.get_threads(), batch_size // 8))

        def extend(module: Module, writer: RowsWriter) -> None:
            StepsWriter(module, model, update, shares, writer.width)

        key = update.graph.key(), *update.results, update.settings, wide, shares
        kernel = path.kernels.get(key, lambda m: Kernel(m, loss_task(m), wide, extend))
        self._kernel, self._descend = kernel, kernel.code.function("descend")
        step_work = batch_size * kernel.work // shares + _UPDATE_WORK * model.trainable + 1000
        self._steps_a_call = CALL_WORK // step_work + 1
        self._steps_a_thread = THREAD_WORK // step_work  # Fewer would not repay waking one.
        self._spaces = [Workspace(kernel) for _ in range(shares)]
        self._frames = np.zeros((shares, SPACING), np.int64)
        for frame, space in zip(self._frames, self._spaces, strict=True):
            words = space.frame_with(
                rows=address(self._rows), weights=address(self._table), count=0
            )
            frame[: len(words)] = words

    def read(self) -> Floats:
        """A copy of the table."""
        return self._table[:, self._places]

    def write(self, table: Floats) -> None:
        """Replace the table, and read the Values that are held fixed."""
        if self._path is not None:
            self._table[0, self._path.kernels.model.places] = get_data(self._path.captured)
        self._table[:, self._places] = table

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
        try:
            good = self._call(arrays, count, steps_before)
            if good < count:
                self._table[:] = before
                self._call(arrays, good, steps_before)
            counter.steps = steps_before + good
        except KeyboardInterrupt:
            self._table[:], counter.steps = before, steps_before
            raise
        return good == count

    def _call(self, arrays: dict[str, Any], count: int, steps_before: int) -> int:
        """Run `count` steps. Returns how many were made before one failed."""
        shares = len(self._spaces)
        signals = np.zeros(steps.CLAIMS + shares * SPACING, np.int64)
        arrays = arrays | {"weights": self._table, "state": self._table[1:], "signals": signals}
        arrays |= {"settings": self._settings, "trained": self._trained, "frames": self._frames}
        words = {name: address(array) for name, array in arrays.items()}
        words |= {"steps": count, "steps_before": steps_before, "thread": 0}
        words["max_norm"] = int(np.float64(self._max_norm).view(np.int64))
        workers = shares if count > self._steps_a_thread else 1  # The result is the same.
        frames = np.array([[words[name] for name in steps.FRAME]] * workers, np.int64)
        frames[:, steps.FRAME.index("thread")] = range(workers)
        threads.run_all(self._descend, list(map(address, frames)), (self, arrays, frames))
        return int(signals[steps.FAILED]) - 1 if signals[steps.FAILED] else count
