"""The mean of a function over rows, and its gradient in the `Value`s that the function captured."""

import math
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from autograd_core import modes, ops
from autograd_core.backward import deltas
from autograd_core.compiler.passes.derive import loss_task, value_task
from autograd_core.compiler.runtime.kernel import DOUBTFUL, Floats, Given, Indices
from autograd_core.compiler.runtime.noise import unbroken
from autograd_core.compiler.runtime.paths import Path, Paths, naming_row
from autograd_core.functions import dot
from autograd_core.tape import ancestors
from autograd_core.value import Value, now, peek

_EAGER_ROWS = 16  # Rows that share one eager graph, and the fewest worth trying natively again.


class Share(NamedTuple):
    """The summed loss of some rows, and its gradient in some `Value`s."""

    loss: float
    values: list[Value]
    gradient: Floats
    leaves: bool  # Whether the function captured nothing but leaves.


class Shares:
    """In `found`, shares that together cover the rows numbered in `order`. Touches no `.grad`.

    With `eager`, no row runs natively. With `finite_only`, the gradient is of no interest
    where the loss is not finite.
    """

    def __init__(
        self,
        paths: Paths,
        rows: Floats,
        order: Indices,
        args: tuple[Any, ...] = (),
        eager: bool = False,
        finite_only: bool = False,
    ) -> None:
        self.found: list[Share] = []
        self._paths, self._rows, self._finite_only = paths, rows, finite_only
        self._args = args
        left = iter(order.tolist() if eager else paths.route(rows, order, args, self._try_path))
        for first in left:
            self.found.append(self._eagerly(chain([first], islice(left, _EAGER_ROWS - 1))))

    def _try_path(self, path: Path, order: Indices, given: Given) -> Floats:
        passed = np.full(len(self._rows), float(path.guards))
        if path.forks or not self._add_up(path, order, given, passed):
            kernel = path.kernel(value_task, True)
            values = np.empty((len(self._rows), kernel.columns))
            passed[order] = kernel.run(self._rows, order, given, values)
            staying = order[passed[order] == path.guards]
            if given.positions is not None:
                staying = order[: unbroken(passed[order], path.guards)]
            if len(staying) and not self._add_up(path, staying, given, passed):
                passed[staying] = DOUBTFUL  # The two kernels round a guard differently.
        return np.asarray(passed[order])

    def _add_up(self, path: Path, order: Indices, given: Given, passed: Floats) -> bool:
        """Take in the rows' share, unless one of them fails a guard."""
        kernel = path.kernel(loss_task, len(self._rows) > 1)
        sums = kernel.add_up(self._rows, order, given)
        loss, misses = sums[kernel.model.trainable :][:2].tolist()
        if misses:
            return False
        share = Share(loss, path.captured, sums[kernel.model.places], path.leaves)
        if (self._finite_only and not math.isfinite(loss)) or _is_exact(share, kernel.exact):
            self.found.append(share)
        elif len(order) <= _EAGER_ROWS:
            passed[order] = DOUBTFUL
        else:  # Close in on the rows that are to blame.
            for half in np.array_split(order, 2):
                if not self._add_up(path, half, given, passed):
                    passed[half] = DOUBTFUL
        return True

    def _eagerly(self, order: Iterable[int]) -> Share:
        start = now()
        losses = []
        with modes.switched(grad=True):
            for i in order:
                with naming_row(i, len(self._rows)), self._paths.pricing():
                    inputs = list(map(Value, self._rows[i].tolist()))
                    structure, outputs, _ = self._paths.subject.call(inputs, self._args)
                    if structure.shape != ():
                        raise TypeError("the loss must be one number, but it is a sequence")
                    losses += outputs
            total: Value = ops.total(*losses)
        captured = [node for node in ancestors([total]) if node.serial < start]
        leaves = [node for node in captured if not node.operands]
        gradient = np.array(deltas(total, leaves))
        return Share(peek(total), leaves, gradient, len(leaves) == len(captured))


def _is_exact(share: Share, exact_kernel: bool) -> bool:
    """Whether no zero that stands for a cut edge can have met an infinity."""
    if not exact_kernel and not np.isfinite(share.gradient).all():
        return False
    if share.leaves or share.gradient.all():
        return True
    # A captured inner node's zero may be such a one, and it goes on into the eager graph.
    root = handed_on(share.values, share.gradient)
    return not np.isnan(deltas(root, ancestors([root]))).any()


def handed_on(values: list[Value], gradient: Floats) -> Value:
    """A root whose backward pass gives the values these deltas."""
    with modes.switched(grad=True):
        return dot(values, gradient.tolist())
