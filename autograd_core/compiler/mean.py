"""The mean of a function over rows, and its gradient in the `Value`s that the function captured."""

from typing import NamedTuple

import numpy as np

from autograd_core import modes
from autograd_core.bulk import get_data
from autograd_core.calculus import as_argument, as_outputs
from autograd_core.compiler.derive import loss_task, value_task
from autograd_core.compiler.kernel import Floats, Indices
from autograd_core.compiler.paths import Path, Paths, naming_row
from autograd_core.functions import dot
from autograd_core.tape import ancestors
from autograd_core.value import Value, deltas, now, peek


class Share(NamedTuple):
    """The summed loss of some rows, and its gradient in some `Value`s."""

    loss: float
    values: list[Value]
    gradient: Floats
    leaves: bool  # Whether the Values are all leaves.


def shares(paths: Paths, rows: Floats, order: Indices) -> list[Share]:
    """Shares that together cover the rows numbered in `order`. No `.grad` is touched."""
    found: list[Share] = []
    inexact: list[int] = []

    def add_up(path: Path, order: Indices) -> bool:
        """Take in the rows' share, unless one of them fails a guard."""
        kernel = path.kernel(loss_task, len(order) > 1)
        sums = kernel.add_up(rows, order, get_data(path.captured))
        loss, misses = sums[kernel.model.trainable :][:2].tolist()
        if not misses:
            share = Share(loss, path.captured, sums[kernel.model.places], path.leaves)
            if _is_exact(share, kernel.exact):
                found.append(share)
            else:
                inexact.extend(order.tolist())
        return not misses

    def run(path: Path, order: Indices) -> Floats | None:
        if not path.forks and add_up(path, order):
            return None
        values = np.empty((len(rows), 1))
        passed = path.kernel(value_task, True).run(rows, order, get_data(path.captured), values)
        staying = order[passed == path.guards]
        if len(staying) and not add_up(path, staying):
            inexact.extend(staying.tolist())
        return passed

    checked = modes.LOCAL.mode.detector is not None
    eager = order if checked else paths.route(rows, order, run)
    return found + _eager_shares(paths, rows, [*eager.tolist(), *inexact])


def _is_exact(share: Share, exact: bool) -> bool:
    """Whether no zero from a cut edge can have met an infinity, here or in the graph behind."""
    if not exact and not np.isfinite(share.gradient).all():
        return False
    if share.leaves or share.gradient.all():
        return True
    root = handed_on(share.values, share.gradient)
    return not np.isnan(deltas(root, ancestors([root]))).any()


def handed_on(values: list[Value], gradient: Floats) -> Value:
    """A root whose backward pass gives the values these deltas."""
    with modes.switched(grad=True):
        return dot(values, gradient.tolist())


def _eager_shares(paths: Paths, rows: Floats, order: list[int]) -> list[Share]:
    loss = 0.0
    gradient: dict[Value, float] = {}
    for i in order:
        start = now()
        with naming_row(i, len(rows)), modes.switched(grad=True):
            result = paths.f(as_argument(list(map(Value, rows[i].tolist())), paths.scalar))
            outputs, scalar = as_outputs(result)
            require_scalar(scalar, len(outputs), "backward")
            leaves = [x for x in ancestors(outputs) if x.serial < start and not x.operands]
            for leaf, delta in zip(leaves, deltas(outputs[0], leaves), strict=True):
                gradient[leaf] = gradient.get(leaf, 0.0) + delta
        loss += peek(outputs[0])
    return [Share(loss, list(gradient), np.array([*gradient.values()]), True)] if order else []


def require_scalar(scalar: bool, outputs: int, purpose: str) -> None:
    """Refuse a function that returns a sequence."""
    if not scalar:
        raise TypeError(
            f"{purpose} needs a function that returns one number, but it returned a sequence of "
            f"{outputs}. Use jacobian, or reduce them to one"
        )
