"""Read a whole line of a table for each lane, as when trips over a matrix's rows share vectors.

Entry by entry, each lane's read would have a test of its own, which is slow to run and to compile.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from autograd_core import ops
from autograd_core.compiler.graph import READ, Graph
from autograd_core.compiler.llvm.memory import Memory, Register, Spread
from autograd_core.compiler.llvm.transposing import transpose
from autograd_core.compiler.passes.products import padded

_SHORTEST = 4


class Line(NamedTuple):
    """The entries of a table at a node's number plus each of the `offsets`."""

    table: int
    origin: int
    offsets: range


def lines(body: Graph, nodes: Iterable[int]) -> dict[int, tuple[Line, int]]:
    """For the reads among the nodes that have many neighbours: the line, and their place in it."""
    groups: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for node in nodes:
        if body.kinds[node] is READ:
            origin, offset = _split(body, body.operands[node][0])
            groups[body.details[node], origin][node] = offset
    found: dict[int, tuple[Line, int]] = {}
    for (table, origin), offsets in groups.items():
        line = Line(table, origin, range(min(offsets.values()), max(offsets.values()) + 1))
        if len(offsets) >= _SHORTEST and len(line.offsets) <= 2 * len(offsets):
            found |= {node: (line, line.offsets.index(x)) for node, x in offsets.items()}
    return found


def _split(body: Graph, index: int) -> tuple[int, int]:
    """An index as a node plus a whole number."""
    terms = body.operands[index] if body.kinds[index] is ops.add else ()
    for origin, other in zip(terms, terms[::-1], strict=True):
        if (number := body.number(other)) is not None and number.is_integer():
            return origin, int(number)
    return index, 0


def read_line(memory: Memory, line: Line, index: str, place: int, buffer: str = "") -> str:
    """The address of a vector for each entry, given each lane's index of the one at `place`."""
    lanes, f, size = memory.lanes, memory.f, len(line.offsets)
    buffer = buffer or f.once(f"alloca {lanes.real}, i64 {padded(size)} ; {f.fresh()}")
    table, length = memory.extent(READ, line.table)
    firsts = lanes.apply(ops.subtract, index, lanes.constant(place))
    room, inside = f.max(f.sub(length, size - 1), 0), "true"
    starts = [f.whole(lanes.lane(firsts, lane)) for lane in range(lanes.width)]
    for start in starts:
        inside = f.let(f"and i1 {inside}, {f.test(start, 'ult', room)}")
    with f.when(inside):
        transpose(f, [f.at(table, start) for start in starts], size, buffer, lanes.width)
    with f.loop(f.select(inside, "i64", 0, size)) as each:
        later = Register(lanes.apply(ops.add, firsts, lanes.splat(f.real(each.index))), Spread.ANY)
        lanes.store(
            memory.read(READ, line.table, later).name, buffer, f.mul(each.index, lanes.width)
        )
    return buffer
