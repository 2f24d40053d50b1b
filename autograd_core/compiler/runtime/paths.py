"""The recordings of one function: a tree of paths, which forks at the guards that rows fail.

Most functions have one path. A second is bought only once the rows that need it have cost twice
its price in eager mode, so paths that never repeat cost little more than eager mode does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import numpy as np

from autograd_core import modes, random
from autograd_core.arrays.bulk import are_distinct_leaves, identical, indices_in, pack
from autograd_core.calculus.structure import Structure
from autograd_core.compiler import costs
from autograd_core.compiler.capture.purity import repeatable, traceless
from autograd_core.compiler.capture.record import (
    Recording,
    Subject,
    Unwatched,
    record,
)
from autograd_core.compiler.capture.symbolic.control import Plan
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError, warn_eager
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.passes.derive import TaskMaker, gradient_task, value_task
from autograd_core.compiler.passes.products import Model
from autograd_core.compiler.runtime.direct import Direct
from autograd_core.compiler.runtime.kernel import DOUBTFUL, Floats, Given, Indices, Kernel, Kernels
from autograd_core.compiler.runtime.noise import InTurn, Run
from autograd_core.compiler.runtime.placement import Placement
from autograd_core.compiler.runtime.reuse import Kept, Reusable
from autograd_core.compiler.runtime.shortcut import Known, Start
from autograd_core.value import Value, now

MAX_PATHS = 64
_PROBES = 4
_SCATTERED = 8  # If rows wait at so many guards, their paths do not repeat.

Args = tuple[Any, ...]

_said_no_llvm = False


class Path(Known):
    """One recording, its kernels, and the paths that leave it at guard `depth` or later.

    `captured` holds the Values that it read, then any other `weights`, which need a place too.
    """

    forks: dict[int, Path]

    def __init__(
        self, recording: Recording, depth: int, keep: bool, weights: list[Value] | None = None
    ) -> None:
        super().__init__()
        self.recording, self.depth, self.guards = recording, depth, len(recording.guards)
        self.captured = recording.captured
        if weights and not identical(weights, self.captured):
            others = np.flatnonzero(indices_in(weights, self.captured) < 0)
            self.captured = self.captured + [weights[i] for i in others.tolist()]
        pack(self.captured)
        self.leaves = are_distinct_leaves(self.captured) or not any(
            map(attrgetter("operands"), self.captured)
        )
        self.kernels = Kernels.of(recording, len(self.captured), keep)
        self.weights = Placement(self.captured, self.kernels.model.places)
        self._offered: dict[tuple[TaskMaker, bool], Kernel] = {}  # To the short cuts.

    @property
    def address(self) -> int:
        """Where the tables are, for a function without further arguments."""
        tables = self.recording.feed.read(())
        assert tables is not None
        return tables.address

    def kernel(self, task: TaskMaker, wide: bool) -> Kernel:
        """The kernel for a task: with rows in vector lanes if `wide`, or if the task needs them.

        A long graph that does not repeat is at first walked, until that has repaid compiling it.
        """

        def make(model: Model) -> Kernel:
            made = task(model, wide)
            return Kernel(model, made, (wide and made.cells is None) or made.passes > 0)

        def make_walker(model: Model) -> Kernel:
            made = value_task(model, False)
            made.lease, made.walks_back = costs.lease(len(model.graph)), task is gradient_task
            return Kernel(model, made, False)

        walks = self.kernels.walkable and not wide and task in (value_task, gradient_task)
        kernel = self.kernels.get((task, "walk"), make_walker) if walks else None
        if kernel is None or kernel.lease[0] <= 0:
            kernel = self.kernels.get((task, wide), make)
        known, draws = self.wide if wide else self.direct, self.recording.draws
        fits = not (kernel.passes and draws) and (self.leaves or not kernel.adds_up)
        if fits and draws is not None and self._offered.get((task, wide)) is not kernel:
            self._offered[task, wide] = kernel
            known[task] = Direct(kernel, self.weights, self.recording.feed, self.guards, draws)
        return kernel


class Paths(Start):
    """Every path through a function seen so far. `root` is None if it has to run eagerly."""

    def __init__(
        self,
        subject: Subject,
        row: Floats,
        args: Args,
        strict: bool,
        keep: bool,
        weights: list[Value] | None = None,
        invisible: bool = False,
        reusable: Reusable | None = None,
    ) -> None:
        super().__init__(subject)
        self.subject, self.strict, self.keep, self._weights = subject, strict, keep, weights
        self._invisible, self._reusable = invisible, reusable
        self.all: list[Path] = []
        self.root: Path | None = None
        self.watch: Watch = Watch(None)  # An eager function reads its variables for itself.
        self.refusal = ""
        self._plan, self._watched = Plan(), list[Any]()
        self._waiting: Counter[tuple[Path, int]] = Counter()  # The rows that each guard sent away.
        self._stalled, self._warned = 0.0, False
        self._pauses: dict[TaskMaker, list[int]] = {}  # Each one's calls to go, and its length.
        self._skipped = 0
        self.structure: Structure  # Of the function's result.
        self.prices: costs.Prices
        if not self._plant(row, args):
            with traceless((subject.f, args)), modes.no_grad():
                start = now()
                self.structure = subject.call(list(map(Value, row.tolist())), args).structure
            self.prices = costs.prices(now() - start, now() - start, len(weights or ()))

    def _plant(self, row: Floats, args: Args) -> bool:
        """Start the tree with the path that a row takes, if that can be compiled."""
        global _said_no_llvm
        with jit.compiling(), self._unless_refused():
            if self._invisible and jit.host() is None:
                raise ReplayError(jit.obstacle())
            recording, watch = self._first_recording(row, args)
            if self._invisible and recording.forks:
                raise ReplayError("the function has tests that could not be captured")
            if jit.host() is not None:
                self.all = [Path(recording, -1, self.keep, self._weights)]
                self.root, self.watch = self.all[0], watch
                self.structure, weights = recording.structure, len(self.root.captured)
                self.prices = costs.prices(recording.ops, recording.eager_ops, weights)
                self._waiting.clear()
                return True
            self.refusal = jit.obstacle()
            if not _said_no_llvm:
                _said_no_llvm = True
                warn_eager(f"{self.refusal}, so compiled code runs eagerly")
        return False

    def _first_recording(self, row: Floats, args: Args) -> tuple[Recording, Watch]:
        reusable = None if self.all else self._reusable
        kept = reusable and reusable.kept(self.subject, row.tolist())
        if kept:
            self._plan = kept.plan
            return kept.recording, kept.watch
        recording, watch = self._record(row, args, None)
        if reusable:
            reusable.keep(Kept(self.subject, recording, watch, self._plan))
        return recording, watch

    def _record(self, row: Floats, args: Args, earlier: Watch | None) -> tuple[Recording, Watch]:
        def run() -> Recording:
            with random.aside(position):
                return record(subject, numbers, args, plan, watched)

        # The watch keeps `run`, which must not keep these paths in turn.
        subject, plan, watched = self.subject, self._plan, self._watched
        numbers = row[: subject.structure.size].tolist()  # A direction may follow them.
        position = random.stream().position
        while True:
            with suppress(Unwatched):
                recording, watch = repeatable((subject.f, *watched), run, earlier, self._invisible)
                if plan.tangled and watch.has_data():  # A loop would read that afresh.
                    plan.end_trial()
                    continue
                for array in recording.live:
                    watch.exempt(array)
                return recording, watch

    @contextmanager
    def _unless_refused(self) -> Iterator[None]:
        try:
            yield
        except ReplayError as error:
            if self.strict:
                raise
            self.root, self.refusal = None, str(error)
            warn_eager(f"running eagerly, which is slow: {error}")

    def holds_for(self, args: Args) -> bool:
        """Whether the recordings still say what the function does."""
        root = self.root
        return root is None or not (self.watch.rebound() or not root.recording.feed.read(args))

    def require_one_output(self, purpose: str) -> None:
        """Refuse a function that returns anything but a number."""
        if self.structure.shape != ():
            raise TypeError(
                f"{purpose} needs a function that returns one number, but it returned "
                f"{self.structure}. Use jacobian, or reduce them to one"
            )

    def route(
        self,
        rows: Floats,
        order: Indices,
        args: Args,
        run: Run,
    ) -> Iterable[int]:
        """Take each row of `order` to its own path, and return those that must run eagerly.

        `run` tries rows on a path, and returns how many guards each of them passed. If it is given
        positions, only the `unbroken` rows count. Run each eager row before asking for the next.
        """
        if modes.current().detector is None and any(x.recording.draws != 0 for x in self.all):
            return InTurn(self, rows, order, args, run)
        return self.spread(rows, order, args, run, None)

    def spread(
        self, rows: Floats, order: Indices, args: Args, run: Run, positions: Floats | None
    ) -> list[int]:
        """`route`, for all the rows at once. Without `positions`, those that draw are left."""
        eager: list[int] = []
        every, pending = order, [(self.root if modes.current().detector is None else None, order)]
        while pending:
            path, order = pending.pop()
            tables = None if path is None else path.recording.feed.read(args)
            unplaced = path is not None and path.recording.draws != 0 and positions is None
            if path is None or tables is None or unplaced or not len(order):
                eager += order.tolist()
                continue
            passed = run(path, order, Given(path.weights, tables, positions))
            for guard in sorted(set(passed[passed < path.guards].astype(int).tolist())):
                strays, following = order[passed == guard], None
                count = len(strays) + (0 if guard in path.forks else self.skipped())
                if guard < 0:
                    self.stall(count, _NOT_FINITE if guard == DOUBTFUL else _NO_MEMORY)
                else:
                    with naming_row(strays[0], len(rows)), jit.compiling():
                        following = self._branch(path, guard, rows[strays[0]], args, count)
                pending.append((following, strays))
        return every[np.isin(every, eager)].tolist() if eager else []

    def _branch(self, path: Path, index: int, row: Floats, args: Args, count: int) -> Path | None:
        """The path for rows that fail a guard, recorded at `row` if it is new and worth it."""
        if index in path.forks or self.root is None:
            return path.forks.get(index)
        guard, prices = path.recording.guards[index], self.prices
        self._waiting[path, index] += count
        paid = costs.repays(self._waiting[path, index] * prices.row, sum(prices[1:]))
        if paid:
            del self._waiting[path, index]
        if guard.required is not None:
            fresh = guard.required - self._plan.banned.keys()
            if paid and fresh and path in self.all:
                reason = f"what it takes for granted at line {guard.line.number} does not hold"
                self._plan.banned |= dict.fromkeys(fresh, reason)
                self._plant(row, args)
                return self.root
            self.stall(count, f"native code cannot do what {guard.line} does for them")
            return None

        full = len(self.all) >= MAX_PATHS
        if paid and not full:
            with self._unless_refused():
                size = self._plan.size
                recording, self.watch = self._record(row, args, self.watch)
                if self._plan.size != size:  # More was given up, so the old paths do not compare.
                    self._plant(row, args)
                    return self.root
                # On a knife's edge, native code can round a test the other way, so that the row
                # seems to leave this path elsewhere, or before it began. It then runs eagerly.
                if self._parts_at(path, recording, index):
                    path.forks[index] = Path(recording, index, self.keep)
                    self.all.append(path.forks[index])
            return path.forks.get(index)
        why = dict(path.recording.notes)[guard.line].partition(", as ")[2]
        advice = f"It could not be captured, as {why}" if why else _ADVICE[guard.outcome in (0, 1)]
        scattered = full or len(self._waiting) >= _SCATTERED
        self.stall(count, f"their paths through {guard.line} do not repeat. {advice}", scattered)
        return None

    @staticmethod
    def _parts_at(path: Path, recording: Recording, index: int) -> bool:
        if path.recording.parting(recording) != index or index < path.depth:
            return False
        require_same_form(path.recording.structure, recording.structure)
        return len(recording.extras) == len(path.recording.extras)

    def succeed(self, earlier: Paths) -> None:
        """Take the place of paths that are out of date. If that keeps happening, say so."""
        self._warned, self._stalled = earlier._warned, earlier._stalled
        if self.root is not None and not self.root.kernels.made:
            self._lose(2 * sum(self.prices[1:]), _CHANGING, False)

    @contextmanager
    def pricing(self) -> Iterator[None]:
        """Learn from the block what an eager row costs, as its loops may have grown longer."""
        start = now()
        yield
        self.reprice(now() - start)

    def reprice(self, ops: int, derived: bool = True) -> None:
        """Learn that an eager row has made so many ops, and whether it then differentiated them."""
        weights = len(self.root.captured) if self.root else 0
        row = costs.prices(0, ops, weights).row
        self.prices = self.prices._replace(row=row if derived else row * costs.FORWARD_SHARE)

    def back_off(self, task: TaskMaker) -> None:
        """After a lone row is routed only to run eagerly, let more and more skip `route`.

        Where the watch costs much of an eager row, most of them skip the known paths too.
        """
        row, watch = self.prices.row, costs.WATCHED * self.watch.copied()
        length = min(2 * self._pauses.get(task, [0, 0])[1] + 1, costs.longest_pause(row, watch))
        self._pauses[task] = [length, length]
        self.blind = 0 if watch < row / 8 else length - _PROBES

    def skips(self, task: TaskMaker) -> bool:
        """Whether a lone row that no known path took is to run eagerly at once."""
        pause = self._pauses.get(task)
        if pause is None or pause[0] <= 0:
            return False
        pause[0] -= 1
        self._skipped += 1
        return True

    def skipped(self) -> int:
        """How many rows have done so since this was last asked. The next row stands for them."""
        count, self._skipped = self._skipped, 0
        return count

    def stall(self, rows: int, why: str, hopeless: bool = False) -> None:
        """Count rows that run eagerly, and say so once that costs noticeable time."""
        self._lose(rows * self.prices.row, f"running eagerly, which is slow: {why}", hopeless)

    def stall_apart(self, why: str) -> None:
        """The same for a row that has to run natively by itself."""
        self._lose(costs.LONE_ROW, f"running row by row, which is slow: {why}", False)

    def _lose(self, time: float, doing: str, hopeless: bool) -> None:
        self._stalled += time
        if not self._warned and self._stalled > costs.NOTICEABLE / (20 if hopeless else 1):
            self._warned = True
            warn_eager(f"some calls are {doing}")


_NOT_FINITE = "their derivatives are not finite, and only eager mode can tell which are NaN"
_CHANGING = (
    "compiled again and again, which is slow: something that is part of the recording keeps "
    "changing. Pass such numbers as further arguments, or keep each as the .data of an ac.Datum"
)
_NO_MEMORY = "their loops need more memory than native code may take"
_ADVICE = {
    True: "It is in code that is not captured; written with ac.where it would be one path",
    False: "It is in code that is not captured; written with ac.take it would be one path",
}


def require_same_form(a: object, b: object) -> None:
    """Refuse results that differ in their structure."""
    if a != b:
        raise ValueError(f"the function returns {a} on one path, {b} on another")


@contextmanager
def naming_row(row: int, rows: int) -> Iterator[None]:
    """Add the row's number to whatever the function raises."""
    try:
        yield
    except Exception as error:
        if rows > 1:
            error.add_note(f"in row {row}")
        raise
