"""The backward pass as a computation of its own: the one behind higher orders and the compiler.

`Value.backward` multiplies and adds floats. This pass does the same with `Value`s or symbols, by
the op table's rules, so the gradient comes out as a graph.
"""

import heapq
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from autograd_core import ops
from autograd_core.op import Op

Edge = tuple[int, Any, Any]  # Which operand, the slope in it, and when the edge is cut.
Message = tuple[Any, Any]  # What one edge sends, and whether it is live.
_SHORT_SUM = 16  # More terms than this are summed in one node.


def dependents(operands: Sequence[tuple[int, ...]], sources: Iterable[int]) -> list[bool]:
    """For each step of a listing, whether it is a source or depends on one."""
    marks = [False] * len(operands)
    for source in sources:
        marks[source] = True
    for step, behind in enumerate(operands):
        for operand in behind:
            if marks[operand]:
                marks[step] = True
                break
    return marks


class Reverse:
    """One backward pass over listed steps. `active` marks those that lead to a wanted delta.

    Whether an edge is cut may not be known until the graph is replayed. Liveness is then an
    expression like any other, and a delta means something only where its step is live. `decide`
    turns a condition into a bool where it can, and leaves it alone where it cannot.
    """

    def __init__(
        self,
        rules: Sequence[Op | None],
        operands: Sequence[tuple[int, ...]],
        items: Sequence[Any],
        active: Sequence[bool],
        decide: Callable[[Any], Any],
    ) -> None:
        self.rules, self.operands, self.items = rules, operands, items
        self.active, self.decide = active, decide
        self._inbox: dict[int, list[Message]] = {}
        self._queue: list[int] = []

    def run(self, root: int, targets: Sequence[int]) -> list[Any]:
        """The derivative of step `root` with respect to each target."""
        self.send(root, 1.0, True)
        return self.spread(targets)

    def spread(self, targets: Sequence[int]) -> list[Any]:
        """Pass on all that has been sent, and return each target's delta."""
        found: dict[int, Any] = dict.fromkeys(targets, 0.0)
        for step, delta, live in self.arrivals():
            if step in found:
                found[step] = masked(delta, live)
            if self.operands[step]:
                self.visit(step, delta, live)
        return [found[target] for target in targets]

    def arrivals(self) -> Iterator[tuple[int, Any, Any]]:
        """Each step that is sent anything, with its delta and where that is live."""
        while self._queue:
            step = -heapq.heappop(self._queue)  # The latest step has heard from all its consumers.
            yield step, *collect(self._inbox.pop(step))

    def send(self, step: int, term: Any, live: Any) -> None:
        """Add a term to a step's delta wherever `live` holds."""
        if step in self._inbox:
            self._inbox[step].append((term, live))
        else:
            self._inbox[step] = [(term, live)]
            heapq.heappush(self._queue, -step)

    def visit(self, step: int, delta: Any, live: Any) -> None:
        """Pass a step's delta on to its operands."""
        behind = self.operands[step]
        wanted = [self.active[operand] for operand in behind]
        if True in wanted:
            for i, slope, cut in self.edges(step, wanted):
                self.send(behind[i], *sent(slope, delta, live, cut))

    def edges(self, step: int, wanted: list[bool]) -> list[Edge]:
        """The step's `open_edges`."""
        op: Any = self.rules[step]
        operands = [self.items[operand] for operand in self.operands[step]]
        return open_edges(op, operands, self.items[step], wanted, self.decide)


def open_edges(
    op: Op,
    operands: Sequence[Any],
    result: Any,
    wanted: Sequence[bool],
    decide: Callable[[Any], Any],
) -> list[Edge]:
    """A node's wanted edges, less those that have no slope or are known to be cut."""
    cuts = op.cuts(operands, result) if op.cut_rules else None
    edges = []
    for i, slope in enumerate(op.slopes(operands, result, wanted)):
        if slope is not None:
            cut = False if cuts is None else decide(cuts[i])
            if cut is not True:
                edges.append((i, slope, cut))
    return edges


def sent(slope: Any, delta: Any, live: Any, cut: Any) -> Message:
    """What an edge makes of a delta, or of a tangent, that means something where `live` holds."""
    live = live if cut is False else ~cut if live is True else live & ~cut
    if type(slope) is float and abs(slope) == 1:
        return delta if slope > 0 else -delta, live
    return slope if type(delta) is float and delta == 1 else slope * delta, live


def masked(delta: Any, live: Any) -> Any:
    """The delta where it is live, and 0 elsewhere."""
    return delta if live is True else ops.where(live, delta, 0.0)


def collect(messages: list[Message]) -> Message:
    """Sum what the edges sent. Returns the sum, and where it is live."""
    if len(messages) == 1:
        return messages[0]
    lives = list({id(live): live for _, live in messages}.values())
    if len(lives) == 1:
        terms, live = [term for term, _ in messages], lives[0]
    else:
        terms = [masked(*message) for message in messages]
        live = any(live is True for live in lives) or reduce(ops.logical_or, lives)
    return reduce(operator.add, terms) if len(terms) <= _SHORT_SUM else ops.total(*terms), live
