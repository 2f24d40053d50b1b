"""`Kernel`: a task as native code, with the memory that it works in.

Every address that native code sees comes from here, from arrays whose shapes the task fixes.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_core.compiler import threads
from autograd_core.compiler.capture.feed import Tables
from autograd_core.compiler.capture.record import Recording
from autograd_core.compiler.capture.recorder import definition
from autograd_core.compiler.costs import CALL_WORK, thread_work
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.graph import LOOP
from autograd_core.compiler.llvm import jit, walker
from autograd_core.compiler.llvm.ir import Module
from autograd_core.compiler.llvm.rows import Frame, RowsWriter
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.lower import lower
from autograd_core.compiler.passes.products import ALIGNMENT, Model, find_products
from autograd_core.compiler.runtime.placement import Placement
from autograd_core.support.native import address_of

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

DOUBTFUL = -2.0
"""In place of the guards that a row passed: its native result may not be the eager one."""

_KEPT = 8


def aligned(size: int) -> Floats:
    """Zeros that start on a cache line, and may be read for one vector past their end."""
    spare = np.zeros(size + 2 * ALIGNMENT)
    start = -(address(spare) // 8) % ALIGNMENT
    return spare[start : start + size]


def address(array: NDArray[Any]) -> int:
    """Where an array's data starts."""
    return address_of(array) if array.flags.c_contiguous else array.ctypes.data


class Given(NamedTuple):
    """What a call has besides its rows."""

    weights: Placement
    tables: Tables
    positions: Floats | None = None  # Where in `ac.random`'s stream each row starts to draw.


class Workspace:
    """The memory for one thread's calls of a kernel. `frame` is set for the one row in `row`."""

    def __init__(self, kernel: Kernel) -> None:
        self.slots = aligned(kernel.layout.words)
        self.weights = aligned(len(kernel.model.buffer))
        self.weights[:] = kernel.model.buffer
        sums = kernel.model.trainable + ALIGNMENT if kernel.adds_up else 0
        self.sums = aligned(kernel.layout.lookups.room(sums))[:sums]
        self.row, self.order = np.zeros(kernel.inputs), np.zeros(1, np.int64)
        self.results, self.passed = np.zeros(kernel.columns), np.zeros(1)
        self._words = {name: address(array) for name, array in vars(self).items()}
        self.state = kernel.layout.new_state()
        self._words["state"] = ctypes.addressof(self.state)
        self._words["rows"] = self._words.pop("row")
        self.frame = self.frame_with(count=1)

    def frame_with(self, **words: int) -> Frame:
        """A frame that has these words in place of the workspace's own."""
        return Frame(**(self._words | words))


class Kernel:
    """Native code for one task. `extend` may add functions that call it to the module."""

    def __init__(
        self,
        model: Model,
        task: Task,
        wide: bool,
        extend: Callable[[Module, RowsWriter], object] | None = None,
    ) -> None:
        target = jit.host()
        assert target is not None
        module = Module(target)
        writer: RowsWriter | walker.WalkWriter
        self.lease = np.array([task.lease])  # The rows that are left of it. Native code counts.
        if task.lease:
            writer = walker.WalkWriter(module, model, task, address(self.lease))
        else:
            writer = RowsWriter(module, model, lower(task), wide)
            if extend is not None:
                extend(module, writer)
        self.code = jit.Code(str(module), target)
        self.function, self.start = self.code.function("rows"), self.code.address("rows")
        writer.layout.referenced.append(module.arrays)
        self.model, self.layout, self.work = model, writer.layout, writer.work
        self.inputs, self.columns, self.adds_up = task.inputs, task.columns, bool(task.sums)
        self.passes, self.transposed, self.exact = task.passes, task.transposed, task.exact
        self.slopes = task.slopes
        loops = [graph.details[x] for graph in task.graph.nested() for x in graph.nodes(LOOP)]
        self.bounded = all(loop.most < math.inf for loop in loops)
        self.thread_work = thread_work(model.trainable * self.adds_up)
        self.idle: list[Workspace] = []

    def borrow(self) -> Workspace:
        """A workspace that no other call is using. Append it to `idle` when done."""
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(self)

    def run(self, rows: Floats, order: Indices, given: Given, results: Floats) -> Floats:
        """Fill in the results of the rows numbered in `order`. Returns the guards each passed."""
        if self.passes:
            return self._run_passes(rows, order, given, results)
        return self._fill(rows, order, given, results)

    def _fill(self, rows: Floats, order: Indices, given: Given, results: Floats) -> Floats:
        assert results.shape == (len(rows), self.columns) and results.flags.c_contiguous
        passed = np.empty(len(rows))
        self._run(rows, order, given, results=results, passed=passed)
        return passed[order]

    def _run_passes(self, rows: Floats, order: Indices, given: Given, table: Floats) -> Floats:
        """For a kernel that gives one line of a Jacobian at a time."""
        flat = self.seeded(rows[order])
        if given.positions is not None:
            given = given._replace(positions=given.positions[order].repeat(self.passes))
        in_place = len(order) == len(rows) and not self.transposed
        lines = (table if in_place else np.empty_like(table[: len(order)])).reshape(len(flat), -1)
        passed = self._fill(flat, np.arange(len(flat)), given, lines)
        if not in_place:
            table[order] = self.joined(lines)
        return np.asarray(passed.reshape(len(order), -1).min(axis=1))

    def seeded(self, rows: Floats) -> Floats:
        """Each row once for each pass, followed by the number of that pass."""
        seeded = np.empty((len(rows), self.passes, self.inputs))
        seeded[:, :, :-1], seeded[:, :, -1] = rows[:, None], np.arange(self.passes)
        return seeded.reshape(-1, self.inputs)

    def joined(self, lines: Floats) -> Floats:
        """The passes' results as a flat Jacobian for each row."""
        matrices = lines.reshape(-1, self.passes, self.columns)
        return (matrices.mT if self.transposed else matrices).reshape(len(matrices), -1)

    def add_up(self, rows: Floats, order: Indices, given: Given) -> Floats:
        """The task's sums over the rows numbered in `order`."""
        assert self.adds_up and len(order)
        return self._run(rows, order, given)

    def split(self, rows: int) -> tuple[int, int]:
        """How many threads are to share so many rows, and the most that each takes in one call."""
        width = self.layout.width
        vectors, worth = -(-rows // width), rows * self.work // self.thread_work
        shares = max(1, min(threads.get_threads(), worth, vectors))
        return shares, width * min(-(-vectors // shares), CALL_WORK // (self.work * width) + 1)

    def _run(self, rows: Floats, order: Indices, given: Given, **out: Floats) -> Floats:
        assert rows.shape[1] == self.inputs and rows.flags.c_contiguous and order.flags.c_contiguous
        shares, each = self.split(len(order))
        spaces = [self.borrow() for _ in range(shares)]
        assert given.weights.size == len(self.model.places)
        given.weights.place(spaces[0].weights)
        words = {name: address(array) for name, array in out.items()}
        words |= {"rows": address(rows), "weights": address(spaces[0].weights)}
        words["tables"] = given.tables.address
        positions = order if given.positions is None else given.positions[order]  # Or unused.
        lists = {"order": address(order), "positions": address(positions)}
        sums = np.empty(len(spaces[0].sums))
        for call in range(0, len(order), each * shares):
            frames = [
                space.frame_with(
                    count=min(each, len(order) - i),
                    **{name: first + 8 * i for name, first in lists.items()},
                    **words,
                )
                for space, i in zip(spaces, range(call, len(order), each), strict=False)
            ]
            threads.run_all(self.function, list(map(ctypes.addressof, frames)))
            if self.adds_up:
                with np.errstate(all="ignore"):
                    terms = [sums] * (call > 0) + [space.sums for space in spaces[: len(frames)]]
                    np.add(terms[0], terms[1] if len(terms) > 1 else 0.0, out=sums)
                    for term in terms[2:]:
                        sums += term
        self.idle += spaces
        return sums


class Kernels:
    """The kernels of one recording, made on first use. Recordings that are alike share them."""

    # A `WeakValueDictionary` would run Python when one is dropped, and so could swallow a Ctrl-C.
    _live: ClassVar[dict[Hashable, weakref.ref[Kernels]]] = {}
    _kept: ClassVar[dict[Kernels, None]] = {}

    def __init__(self, recording: Recording, weights: int) -> None:
        target = jit.host()
        self.model = find_products(recording, weights, target.width if target else ALIGNMENT)
        self.walkable = walker.suits(self.model.graph)
        self._definitions = recording.definitions
        self.made: dict[Hashable, Kernel] = {}

    @classmethod
    def of(cls, recording: Recording, weights: int, keep: bool) -> Kernels:
        """The kernels for a recording. With `keep`, the latest few outlive their programs."""
        key = recording.key, weights, jit.host()
        with jit.compiling():
            kernels = cls._live[key]() if key in cls._live else None
            if kernels is None:
                cls._live = {key: ref for key, ref in cls._live.items() if ref() is not None}
                kernels = cls(recording, weights)
                cls._live[key] = weakref.ref(kernels)
            if keep:
                keep_latest(cls._kept, kernels, None)
            return kernels

    def get(self, key: Hashable, make: Callable[[Model], Kernel]) -> Kernel:
        """The kernel for `key`, which `make` compiles if need be."""
        kernel = self.made.get(key)
        if kernel is None:
            with jit.compiling():
                for op, recorded in self._definitions:
                    if definition(op)[0] != recorded:
                        raise ReplayError(
                            f"the rules of the op {op.name!r} have changed since they were "
                            "recorded. Compile the function again"
                        )
                kernel = self.made.get(key) or make(self.model)
                keep_latest(self.made, key, kernel, 2 * _KEPT)
        return kernel


def keep_latest[T](cache: dict[Any, T], key: Hashable, value: T, size: int = _KEPT) -> None:
    """Add to a cache, which drops its oldest entry once it is full."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > size:
        del cache[next(iter(cache))]
