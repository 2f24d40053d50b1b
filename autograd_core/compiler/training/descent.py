"""`Descent`: many steps of gradient descent on a recorded loss, without returning to Python."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from autograd_core import modes
from autograd_core.arrays.bulk import get_data, indices_in, pack, set_data
from autograd_core.calculus.structure import flatten
from autograd_core.calculus.transforms import Function
from autograd_core.compiler import costs
from autograd_core.compiler.capture.purity import traceless
from autograd_core.compiler.capture.record import Subject
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import DivergenceError, ReplayError, warn_eager
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats, Indices
from autograd_core.compiler.runtime.mean import Share, Shares
from autograd_core.compiler.runtime.paths import Paths, naming_row
from autograd_core.compiler.runtime.reuse import Reusable
from autograd_core.compiler.training.steps import Update
from autograd_core.compiler.training.trainer import Trainer
from autograd_core.compiler.training.update import UpdateRule, checked_settings, on_arrays, traced
from autograd_core.random import stream
from autograd_core.tape import ancestors
from autograd_core.value import Value, now

_PATIENCE = 16  # Batches on another path before the native loop moves to it. It then doubles.


class Descent:
    """Minimise the mean of `f(row)` over batches of rows, by applying `rule` to `weights`.

    `rule`, `state`, `settings` and `max_norm` are as for `update`, and `steps` is how many steps
    came before. Other `Value`s that `f` captured are held fixed. Use it in a `with` block: leaving
    it writes the weights and state back, also after Ctrl-C or divergence. Any other error puts
    them back as they were at the last `sync`.

    Between runs anything may change. A C-ordered float64 array of `rows` is read in place.
    """

    def __init__(
        self,
        f: Function | Reusable,
        rows: Any,
        weights: Sequence[Value],
        rule: UpdateRule,
        state: Floats,
        *,
        batch_size: int,
        steps: int = 0,
        settings: Any = None,
        max_norm: float | None = None,
    ) -> None:
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")
        self._weights = list(weights)
        pack(self._weights)  # It also refuses anything but Values.
        if (self._columns(self._weights) != np.arange(len(self._weights))).any():
            raise ValueError("a weight is listed twice")
        self._loss = f if isinstance(f, Reusable) else Reusable(f)
        self._rule, self._state, self._max_norm = rule, state, max_norm
        self._given = rows, settings, operator.index(batch_size)
        self.steps = operator.index(steps)
        """How many steps have been made."""
        self.losses: list[float] = []
        """The mean loss over the rows of each finished epoch."""
        self._gradient: Callable[[], Floats] = partial(np.zeros, len(self._weights))
        self._built_at, self._strayed, self._patience = self.steps, 0, _PATIENCE
        self._rows: Floats = np.empty((0, 0))
        self._outside: Floats  # What the `Value`s and `state` held when last read or written.
        self._read_data()
        self._record_loss(0)
        self._trace_rule()
        self._build()
        self.reload()

    def _read_data(self) -> None:
        given, settings, batch_size = self._given
        rows = as_floats(given, "rows")
        if rows.ndim != 2 or not rows.size:
            raise ValueError(f"rows must be a table that is not empty, got {rows.shape}")
        if self._rows.size and rows.shape[1] != self._rows.shape[1]:
            raise ValueError(f"the rows had {self._rows.shape[1]} columns, and now {rows.shape[1]}")
        self._settings = checked_settings(len(self._weights), self._state, settings, self._max_norm)
        self._rows, self._batch_size = rows, min(batch_size, len(rows))
        self._data_watch = Watch((None if rows is given else given, settings))

    def _record_loss(self, row: int) -> None:
        with naming_row(row, len(self._rows)):
            subject = Subject(self._loss.f, flatten(self._rows[row])[0])
            paths = Paths(
                subject, self._rows[row], (), False, True, self._weights, reusable=self._loss
            )
        paths.require_one_output("descent")
        self._paths = paths
        if paths.root is None:  # It may keep inner nodes as state, but none made from the weights.
            inner = [value for value in self._met_eagerly() if value.operands]
            _require_leaves((self._columns(ancestors(inner)) < 0).all())

    def _trace_rule(self) -> None:
        self._update: Update | None
        shape = len(self._state), len(self._settings), bool(self._max_norm)
        try:
            self._update, self._rule_watch = traced(self._rule, *shape)
        except ReplayError as error:
            self._update, self._rule_watch = None, Watch(None)
            warn_eager(f"running the update rule eagerly, which is slow: {error}")

    def _build(self) -> None:
        root = self._paths.root
        _require_leaves(root is None or root.leaves)
        if root is not None and root.recording.draws is None:
            root = None  # The native loop must know where each row starts to draw.
        columns = [] if root is None else self._columns(root.captured)
        rule = self._update, len(self._state), self._settings
        self._trainer = Trainer(root, self._rows, columns, *rule, self._batch_size, self._max_norm)

    def _columns(self, values: list[Value]) -> Any:
        """Which of the weights each value is, or -1."""
        return indices_in(values, self._weights)

    @property
    def native(self) -> bool:
        """Whether the loss can run as native code, and not only eagerly."""
        return self._paths.root is not None

    @property
    def captured(self) -> list[Value]:
        """The `Value`s that the loss of the first row depends on."""
        if self._paths.root is not None and not self._paths.watch.rebound():
            return list(self._paths.root.recording.captured)
        return [value for value in self._met_eagerly() if not value.operands]

    def _met_eagerly(self) -> list[Value]:
        """What the first row's loss comes from, short of the `Value`s that it makes itself."""
        subject = self._paths.subject
        with traceless(subject.f), modes.switched(grad=True), naming_row(0, len(self._rows)):
            start = now()
            outputs = subject.call(list(map(Value, self._rows[0].tolist())), ()).items
        return [value for value in ancestors(outputs) if value.serial < start]

    @property
    def gradient(self) -> Floats:
        """The mean gradient in each weight at the latest step, before any clipping."""
        return self._gradient()

    def sync(self) -> None:
        """Write the weights to their `Value`s, and the state to its array."""
        table = self._trainer.read()
        set_data(self._weights, table[0])
        self._state[:] = table[1:]
        self._synced, self._outside = (table, self.steps), table

    def reload(self) -> None:
        """Take the weights and the state from their `Value`s and array, as they are now."""
        table = np.vstack([get_data(self._weights), self._state])
        self._trainer.write(table)
        self._synced, self._outside = (table, self.steps), table

    def _show(self) -> Floats:
        """The table, once its weights have been written to their `Value`s for `f` to read."""
        table = self._trainer.read()
        set_data(self._weights, table[0])
        self._outside = np.vstack([table[0], self._outside[1:]])
        return table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, DivergenceError):
            table, self.steps = self._synced
            self._trainer.write(table)
        self.sync()

    def run(self, orders: Any, rates: Any, steps: int | None = None) -> None:
        """Run an epoch for each row of `orders`, which lists the rows to visit, or only `steps`.

        `rates` is a number, or one for each step. Raises `DivergenceError` at the first step whose
        loss or result is not finite, and keeps the weights from before it.
        """
        self._take_in_changes()
        order, size = self._checked(orders), len(self._rows)
        starts = np.arange(0, size, self._batch_size)
        bounds = np.append(np.add.outer(np.arange(0, len(order), size), starts), len(order))
        count = len(bounds) - 1 if steps is None else operator.index(steps)
        if not 0 <= count < len(bounds):
            raise ValueError(f"the orders have {len(bounds) - 1} steps, but steps is {steps}")
        rates = as_floats(rates, "rates")
        if rates.shape not in ((), (count,)):
            raise ValueError(f"got rates of shape {rates.shape} for {count} steps")
        losses, first = np.empty(count), self.steps
        try:
            self._run(order, bounds, np.full(count, rates), losses)
        finally:
            epochs = (self.steps - first) // len(starts)
            sums = (losses[: epochs * len(starts)] / size).reshape(epochs, len(starts)).sum(axis=1)
            self.losses += sums.tolist()

    def _run(self, order: Indices, bounds: Indices, rates: Floats, losses: Floats) -> None:
        first, checked = self.steps, modes.current().detector is not None
        stale = self._paths.watch.rebound() or self._rule_watch.rebound()
        while (done := self.steps - first) < len(rates):
            if stale and self._repays_compiling(first + len(rates)):
                self._renew(0 if self._paths.watch.rebound() else None)
                stale = False
            if self._trainer.path is not self._paths.root and not stale:
                self._renew(None)  # The rows of a careful step have changed the first path.
            if self._trainer.native and not (stale or checked):
                batches = order, bounds[done:], rates[done:], losses[done:]
                finished = self._trainer.advance(self, *batches)
                if self.steps - first > done:
                    done, self._strayed = self.steps - first, 0
                    rows = int(bounds[done] - bounds[done - 1])
                    self._gradient = partial(self._trainer.gradient, rows)
                if finished:
                    continue
            batch, position = order[bounds[done] : bounds[done + 1]], stream().position
            try:
                losses[done] = self._careful_step(batch, rates[done])
            finally:
                if self.steps - first == done:  # A step that is not made draws nothing.
                    stream().position = position

    def _take_in_changes(self) -> None:
        """Follow what has been done to the rows, the settings, the `Value`s and the state."""
        data = get_data(self._weights)
        if (data != self._outside[0]).any() or (self._state != self._outside[1:]).any():
            outside = np.vstack([data, self._state])
            self._trainer.write(np.where(outside != self._outside, outside, self._trainer.read()))
            self._outside = outside
        if self._data_watch.rebound():
            with self._rebuilding():
                self._read_data()
        self._trainer.read_fixed()

    def _repays_compiling(self, until: int) -> bool:
        """Whether to compile again after a change, given how long the code has lasted.

        If changes keep coming, eager steps cost less than following each of them.
        """
        prices = self._paths.prices
        step = costs.EAGER_STEP + self._batch_size * prices.row
        return costs.repays((until - self._built_at) * step, prices.recording + prices.compiling)

    def _renew(self, row: int | None) -> None:
        """Record the loss again at a row, if one is given, and the rule if that has changed."""
        self._show()
        with self._rebuilding():
            if row is not None:
                earlier = self._paths
                self._record_loss(row)
                if earlier.watch.rebound():
                    self._paths.succeed(earlier)
            if self._rule_watch.rebound():
                self._trace_rule()
        self._built_at = self.steps

    @contextmanager
    def _rebuilding(self) -> Iterator[None]:
        """Replace the trainer after the block. An error undoes it all, as the parts must agree."""
        table, before = self._trainer.read(), vars(self).copy()
        try:
            yield
            self._build()
            self._trainer.write(table)
            self._trainer.read_fixed()
        except BaseException:
            vars(self).update(before)
            raise

    def _checked(self, orders: Any) -> Indices:
        array, size = np.asarray(orders), len(self._rows)
        if array.dtype.kind not in "iu" or array.shape[1:] != (size,):
            raise ValueError(
                f"orders must be ints of shape (epochs, {size}), got {array.dtype} {array.shape}"
            )
        if array.size and not 0 <= array.min() <= array.max() < size:
            raise IndexError(f"orders must count rows from 0 to {size - 1}")
        return np.ascontiguousarray(array, np.int64).ravel()

    def _careful_step(self, batch: Indices, rate: float) -> float:
        """A step that the native loop cannot make: rows take other paths, or numbers overflow."""
        table, paths = self._show(), self._paths
        eager = paths.root is None or paths.watch.rebound()
        shares = Shares(paths, self._rows, batch, eager=eager, finite_only=True).found
        gradient = np.zeros(len(self._weights) + 1)  # The last entry takes the fixed Values'.
        with np.errstate(all="ignore"):
            for share in shares:
                _require_leaves(share.leaves or eager)
                gradient[self._columns(share.values)] += share.gradient / len(batch)
        self._gradient = gradient[:-1].copy
        loss, step = sum(share.loss for share in shares), self.steps + 1
        arrays = table[0], gradient[:-1], table[1:], self._settings
        table = np.vstack(on_arrays(self._rule, *arrays, rate, step, self._max_norm))
        if not (np.isfinite(loss) and np.isfinite(table).all()):
            for row in batch[~np.isfinite(self._rows[batch]).all(axis=1)][:1]:
                raise ValueError(f"row {row} holds NaN or infinity, which has reached the weights")
            what = "the update is not finite" if np.isfinite(loss) else f"the loss is {loss}"
            raise DivergenceError(
                f"training diverged at step {step}: {what}. The last finite weights were kept. "
                "Lower the learning rate, clip the gradient, or find the op with detect_anomaly"
            )
        self._trainer.write(table)
        self.steps = step
        self._follow(shares, batch[0])
        return loss

    def _follow(self, shares: list[Share], row: int) -> None:
        """If batch after batch takes one other path, as when a weight changes sign, move there."""
        forks = self._paths.all[1:]
        elsewhere = len(shares) == 1 and any(shares[0].values is path.captured for path in forks)
        self._strayed = self._strayed + 1 if elsewhere else 0
        if self._strayed == self._patience:
            self._strayed, self._patience = 0, 2 * self._patience
            self._renew(row)


def _require_leaves(leaves: bool) -> None:
    if not leaves:
        raise ValueError(
            "the loss uses a Value that was computed outside it, and so would not follow the "
            "weights as they change. Compute it inside the function, or detach() it"
        )
