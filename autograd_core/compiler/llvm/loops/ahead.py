"""Compute a loop's elementary functions one trip early, where they need not wait for the last.

A processor holds only some dozens of waiting instructions. Those that wait for an exponential
would fill that room, and keep the next trip from starting.
"""

from collections.abc import Callable, Collection, Sequence

from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import GATHER, LOAD, READ, STORE
from autograd_core.compiler.llvm import ir
from autograd_core.compiler.llvm.loops.bodies import BodyWriter, Known
from autograd_core.compiler.llvm.loops.sides import cost
from autograd_core.compiler.llvm.memory import Register, Spread
from autograd_core.compiler.llvm.vector_math import FUNCTIONS
from autograd_core.op import Op

_MOST_KEPT = 16  # More would only go to memory and back.


class Ahead:
    """Of some `nodes`, takes on those that need only the `given` ones, and writes the first trip's.

    `inputs(index)` has the registers of the given nodes, and of all that is steady.
    """

    def __init__(
        self,
        writer: BodyWriter,
        nodes: Sequence[int],
        given: Collection[int],
        inputs: Callable[[ir.Int], Known],
    ) -> None:
        self._writer, self._inputs, body = writer, inputs, writer.body
        early = _needing_only(writer, nodes, given) if writer.lanes.width > 1 else set()
        marks = body.needed(x for x in early if body.kinds[x] in FUNCTIONS and writer.lanes.inline)
        self._nodes = [node for node in sorted(early) if marks[node]]
        # Simple arithmetic is done again where it is needed, which costs less than to keep it.
        kinds = {node: body.kinds[node] for node in self._nodes}
        self._kept = [x for x, kind in kinds.items() if cost(kind) > 1 or not isinstance(kind, Op)]
        if len(self._kept) > _MOST_KEPT:
            self._kept = []
        self._firsts = self._write(0) if self._kept else []

    def take(self, trips: ir.Loop, following: ir.Int, more: str = "true") -> Known:
        """Within the loop: give this trip's, and write the `following` one's if there is `more`."""
        if not self._kept:
            return {}
        held = [(kind, trips.carry(kind, name)) for kind, name in self._firsts]
        nexts = self._writer.f.either(more, lambda: self._write(following), lambda: held)
        for (_, variable), name in zip(held, nexts, strict=True):
            trips.update(variable, name)
        return {
            node: Register(name, Spread.SAME if kind == "double" else Spread.ANY)
            for node, (kind, name) in zip(self._kept, held, strict=True)
        }

    def _write(self, index: ir.Int) -> list[tuple[str, str]]:
        known, real = self._inputs(index), self._writer.lanes.real
        self._writer.write(self._nodes, known)
        return [(real if known[x].wide else "double", known[x].name) for x in self._kept]


def _needing_only(writer: BodyWriter, nodes: Sequence[int], given: Collection[int]) -> set[int]:
    """The nodes that change only with the `given` ones, and that no branch would skip."""
    body, changes, found = writer.body, writer.changes, set(given)
    stored = {graph.details[x] for graph in body.nested() for x in graph.nodes(STORE)}
    for node in writer.in_order([x for x in nodes if changes[x]]):
        if isinstance(node, int) and all(x in found or not changes[x] for x in body.operands[node]):
            kind = body.kinds[node]
            fixed = body.details[node] not in stored and Call not in map(type, stored)
            if isinstance(kind, Op) or kind in (READ, GATHER) or (kind is LOAD and fixed):
                found.add(node)
    return found.difference(given)
