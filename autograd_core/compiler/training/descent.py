"""`Descent`: many steps of gradient descent on a recorded loss, without returning to Python."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from autograd_core import modes
from autograd_core.arrays.bulk import get_data, set_data
from autograd_core.calculus.transforms import Function
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import DivergenceError
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats, Indices
from autograd_core.compiler.runtime.mean import Share, Shares
from autograd_core.compiler.runtime.paths import Paths, naming_row
from autograd_core.compiler.training.trainer import Trainer
from autograd_core.compiler.training.update import UpdateRule, checked_settings, on_arrays, traced
from autograd_core.value import Value

_PATIENCE = 16  # Batches on another path before the native loop moves to it. It then doubles.


class Descent:
    """Minimise the mean of `f(row)` over batches of rows, by applying `rule` to `weights`.

    `rule`, `state`, `settings` and `max_norm` are as for `update`, and `steps` is how many steps
    came before. Other `Value`s that `f` captured are held fixed. Use it in a `with` block: leaving
    it writes the weights and state back, also after Ctrl-C or divergence. Any other error puts
    them back as they were at the last `sync`.
    """

    def __init__(
        self,
        f: Function,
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
        self._rows = as_floats(rows, "rows")
        if self._rows.ndim != 2 or not self._rows.size:
            raise ValueError(f"rows must be a table that is not empty, got {self._rows.shape}")
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")
        self._batch_size = min(operator.index(batch_size), len(self._rows))
        self._weights = list(weights)
        get_data(self._weights)  # Refuses anything but Values.
        self._column = dict(zip(self._weights, itertools.count()))
        if len(self._column) != len(self._weights):
            raise ValueError("a weight is listed twice")
        self._rule, self._state, self._max_norm = rule, state, max_norm
        self._settings = checked_settings(len(self._weights), state, settings, max_norm)
        self.steps = operator.index(steps)
        """How many steps have been made."""
        self.losses: list[float] = []
        """The mean loss over the rows of each finished epoch."""
        self._f = f
        self._strayed, self._patience = 0, _PATIENCE
        self._record()
        self.reload()

    def _record(self, row: int = 0) -> None:
        with naming_row(row, len(self._rows)):
            self._paths = Paths(self._f, self._rows[row], False, False, True, self._weights)
        self._paths.require_one_output("descent")
        self._rule_watch = Watch(self._rule)
        root = self._paths.root
        columns: list[int] = []
        if root is not None:
            _require_leaves(root.leaves)
            columns = self._columns(root.captured)
        update = traced(self._rule, len(self._state), len(self._settings), bool(self._max_norm))
        self._trainer = Trainer(
            root, self._rows, columns, update, self._settings, self._batch_size, self._max_norm
        )

    def _columns(self, values: list[Value]) -> list[int]:
        """Which of the weights each value is, or -1."""
        return list(map(self._column.get, values, itertools.repeat(-1)))

    @property
    def native(self) -> bool:
        """Whether the loss runs as native code, and not eagerly."""
        return self._paths.root is not None

    @property
    def captured(self) -> list[Value]:
        """The `Value`s that the loss of the first row depends on."""
        if self._paths.root is not None:
            return list(self._paths.root.recording.captured)
        return Shares(self._paths, self._rows, np.arange(1)).found[0].values

    def sync(self) -> None:
        """Write the weights to their `Value`s, and the state to its array."""
        table = self._trainer.read()
        set_data(self._weights, table[0])
        self._state[:] = table[1:]
        self._synced = table, self.steps

    def reload(self) -> None:
        """Read the weights and the state, after something else has changed them."""
        if self._rebound():
            self._record()
        table = np.vstack([get_data(self._weights), self._state])
        self._trainer.write(table)
        self._synced = table, self.steps

    def _rebound(self) -> bool:
        return self._paths.watch.rebound() or self._rule_watch.rebound()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, DivergenceError):
            table, self.steps = self._synced
            self._trainer.write(table)
        self.sync()

    def run(self, orders: Any, rates: Any) -> None:
        """Run an epoch for each row of `orders`, which lists the rows to visit.

        `rates` is a number, or one for each step. Raises `DivergenceError` at the first step whose
        loss or result is not finite, and keeps the weights from before it.
        """
        order, size = self._checked(orders), len(self._rows)
        if self._rebound():
            self._record_again()
        starts = np.arange(0, size, self._batch_size)
        bounds = np.append(np.add.outer(np.arange(0, len(order), size), starts), len(order))
        count = len(bounds) - 1
        rates = as_floats(rates, "rates")
        if rates.shape not in ((), (count,)):
            raise ValueError(f"got rates of shape {rates.shape} for {count} steps")
        rates, losses, first = np.full(count, rates), np.empty(count), self.steps
        checked = modes.current().detector is not None
        try:
            while (done := self.steps - first) < count:
                if self.native and not checked:
                    batches = order, bounds[done:], rates[done:], losses[done:]
                    finished = self._trainer.advance(self, *batches)
                    if self.steps - first > done:
                        self._strayed = 0
                    if finished:
                        continue
                done = self.steps - first
                batch = order[bounds[done] : bounds[done + 1]]
                losses[done] = self._careful_step(batch, rates[done])
        finally:
            epochs = (self.steps - first) // len(starts)
            sums = (losses[: epochs * len(starts)] / size).reshape(epochs, len(starts)).sum(axis=1)
            self.losses += sums.tolist()

    def _record_again(self, row: int = 0) -> None:
        table = self._trainer.read()
        set_data(self._weights, table[0])
        self._record(row)
        self._trainer.write(table)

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
        table = self._trainer.read()
        set_data(self._weights, table[0])
        shares = Shares(self._paths, self._rows, batch, finite_only=True).found
        gradient = np.zeros(len(self._weights) + 1)  # The last entry takes the fixed Values'.
        with np.errstate(all="ignore"):
            for share in shares:
                _require_leaves(share.leaves)
                gradient[self._columns(share.values)] += share.gradient / len(batch)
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
            self._record_again(row)


def _require_leaves(leaves: bool) -> None:
    if not leaves:
        raise ValueError(
            "the loss uses a Value that was computed outside it, and so would not follow the "
            "weights as they change. Compute it inside the function, or detach() it"
        )
