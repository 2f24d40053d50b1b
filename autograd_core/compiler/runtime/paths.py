"""The recordings of one function: a tree of paths, which forks at the guards that rows fail."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

import numpy as np

from autograd_core import modes
from autograd_core.calculus.transforms import Function, as_argument, as_outputs
from autograd_core.compiler.capture.purity import repeatable
from autograd_core.compiler.capture.record import MAX_OPS, Recording, identical, record
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError, warn_eager
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.products import Model
from autograd_core.compiler.runtime.kernel import Floats, Indices, Kernel, Kernels
from autograd_core.compiler.runtime.shortcut import Direct
from autograd_core.value import Value

MAX_PATHS = 64

_said_no_llvm = False


class Path:
    """One recording, its kernels, and the paths that leave it at guard `depth` or later.

    `captured` holds the Values that it read, then any other `weights`, which need a place too.
    """

    def __init__(
        self, recording: Recording, depth: int, keep: bool, weights: Sequence[Value] = ()
    ) -> None:
        self.recording, self.depth, self.guards = recording, depth, len(recording.guards)
        self.captured = recording.captured
        if not identical(weights, self.captured):
            self.captured = list(dict.fromkeys([*self.captured, *weights]))
        self.leaves = not any(map(attrgetter("operands"), self.captured))
        self.kernels = Kernels.of(recording, len(self.captured), keep)
        self.forks: dict[int, Path] = {}
        self.direct: dict[object, Direct] = {}  # By task.

    def kernel(self, task: Callable[[Model], Task], wide: bool) -> Kernel:
        """The kernel for a task: with rows in vector lanes if `wide`, or if the task needs them."""

        def make(model: Model) -> Kernel:
            made = task(model)
            return Kernel(model, made, wide or made.passes > 0)

        kernel = self.kernels.get((task, wide), make)
        if not (wide or kernel.passes or task in self.direct):
            self.direct[task] = Direct(kernel, self.captured, self.guards)
        return kernel


class Paths:
    """Every path through `f` seen so far. `root` is None if `f` has to run eagerly."""

    def __init__(
        self,
        f: Function,
        row: Floats,
        scalar: bool,
        strict: bool,
        keep: bool,
        weights: Sequence[Value] = (),
    ) -> None:
        global _said_no_llvm
        self.f, self.scalar, self.strict, self.keep = f, scalar, strict, keep
        self.all: list[Path] = []
        self.root: Path | None = None
        self.watch = Watch(None)  # An eager function reads its variables for itself.
        self._full = False
        with jit.compiling(), self._unless_refused():
            recording, self.watch = self._record(row)
            if jit.host() is not None:
                self.root = Path(recording, -1, keep, weights)
                self.all.append(self.root)
            elif not _said_no_llvm:
                _said_no_llvm = True
                warn_eager("llvmlite is not installed, so compiled code runs eagerly")
        if self.root is not None:
            outputs, single = len(recording.outputs), recording.scalar
        else:
            with modes.no_grad():
                values, single = self.eagerly(row)
            outputs = len(values)
        self.shape = () if single else (outputs,)
        """The shape of what `f` returns."""

    def _record(self, row: Floats) -> tuple[Recording, Watch]:
        return repeatable(self.f, partial(record, self.f, row.tolist(), self.scalar))

    def eagerly(self, row: Floats) -> tuple[list[Value], bool]:
        """The outputs of a plain call of `f`, and whether it returned a bare number."""
        return as_outputs(self.f(as_argument(list(map(Value, row.tolist())), self.scalar)))

    def require_one_output(self, purpose: str) -> None:
        """Refuse a function that returns a sequence."""
        if self.shape:
            raise TypeError(
                f"{purpose} needs a function that returns one number, but it returned a sequence "
                f"of {self.shape[0]}. Use jacobian, or reduce them to one"
            )

    @contextmanager
    def _unless_refused(self) -> Iterator[None]:
        try:
            yield
        except ReplayError as error:
            if self.strict:
                raise
            self.root, self._full = None, True
            warn_eager(f"running eagerly, which is slow: {error}")

    def route(
        self, rows: Floats, order: Indices, run: Callable[[Path, Indices], Floats | None]
    ) -> Indices:
        """Take each row of `order` to its own path, and return those that must run eagerly.

        `run(path, order)` tries rows on a path. It returns how many guards each row passed, or
        None if all rows passed them all.
        """
        eager = [order[:0]]
        pending = [(self.root, order)]
        while pending:
            path, order = pending.pop()
            if path is None:
                eager.append(order)
            elif (passed := run(path, order)) is not None:
                for guard in np.unique(passed[passed < path.guards]).astype(int).tolist():
                    strays = order[passed == guard]
                    with naming_row(strays[0], len(rows)):
                        pending.append((self._branch(path, guard, rows[strays[0]]), strays))
        return np.concatenate(eager)

    def _branch(self, path: Path, guard: int, row: Floats) -> Path | None:
        """The path for rows that fail a guard, recorded at `row` if it is new."""
        with jit.compiling():
            if guard in path.forks or self._full:
                return path.forks.get(guard)
            if len(self.all) == MAX_PATHS or sum(p.recording.ops for p in self.all) > MAX_OPS:
                self._full = True
                warn_eager(
                    f"the function has more than {len(self.all)} paths, so rows on new ones run "
                    f"eagerly, which is slow. The test at {path.recording.guards[guard].line} "
                    "would be one path if written with ac.where"
                )
                return None
            with self._unless_refused():
                recording, self.watch = self._record(row)
                # On a knife's edge, native code can round a test the other way, so that the row
                # seems to leave this path elsewhere, or before it began. It then runs eagerly.
                if path.recording.parting(recording) == guard and guard >= path.depth:
                    _check_same_shape(path.recording, recording)
                    path.forks[guard] = Path(recording, guard, self.keep)
                    self.all.append(path.forks[guard])
            return path.forks.get(guard)


def _check_same_shape(a: Recording, b: Recording) -> None:
    shapes = ["a number" if r.scalar else f"a sequence of {len(r.outputs)}" for r in (a, b)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"the function returns {shapes[0]} on one path, {shapes[1]} on another")


@contextmanager
def naming_row(row: int, rows: int) -> Iterator[None]:
    """Add the row's number to whatever the function raises."""
    try:
        yield
    except Exception as error:
        if rows > 1:
            error.add_note(f"in row {row}")
        raise
