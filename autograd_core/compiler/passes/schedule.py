"""Put a lowered task in running order, and give a slot in memory to each value that needs one.

Matrix products and loops divide the work into stages. Between them it is blocks of scalar steps,
straight-line or rolled. A value goes from step to step in a register within a block, and from one
trip to the next; any further, and it is stored.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, compress, pairwise, repeat
from typing import NamedTuple

from autograd_core import ops
from autograd_core.compiler.graph import (
    ACCUMULATE,
    CONSTANT,
    DYADS,
    ELEMENT,
    INPUT,
    LOAD,
    LOOP,
    POSITION,
    PRODUCT,
    SCATTER,
    STORE,
    WEIGHT,
    Graph,
    Kind,
    View,
)
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.products import padded
from autograd_core.compiler.passes.rolling import Run, runs

_LONGEST_BLOCK = 400  # LLVM's time per step grows with the length of a block.
_WIDE = {PRODUCT, LOOP, DYADS}
_NO_STEP = {INPUT, WEIGHT, CONSTANT, ELEMENT}


class Earlier(NamedTuple):
    """An operand that an earlier step of the same trip made."""

    step: int


class Carried(NamedTuple):
    """An operand that a step of the trip before made. The first trip has the node `first`."""

    step: int
    first: int


class Fixed(NamedTuple):
    """An operand that is the same node, from outside the block, on every trip."""

    node: int


class Fetched(NamedTuple):
    """An operand that each trip reads from memory."""

    nodes: Sequence[int]


Source = Earlier | Carried | Fixed | Fetched


class Step(NamedTuple):
    """One instruction of a block: the node that it makes on each trip, and its operands."""

    nodes: Sequence[int]
    sources: list[Source]


Block = list[Step]


class OuterSum(NamedTuple):
    """An `Outer` or, with several `uses`, the sum of that many whose vectors lie side by side."""

    view: View
    left: Sequence[int]
    right: Sequence[int]
    uses: int = 1


@dataclass
class Stage:
    """Products and loops whose operands are ready, then the blocks of scalar steps that follow."""

    wide: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


class Schedule:
    """The stages of a task, and `slots`: the place of each node that is kept in memory."""

    def __init__(self, task: Task, width: int = 1) -> None:
        self.graph = graph = task.graph
        self.width = width  # How many of a row's own pieces of work a vector takes.
        self.across: set[int] = set()  # The first node of each block whose trips share vectors.
        self.uses: dict[int, int] = {}  # For a product that stands for several, how many.
        self._copies: dict[int, int] = {}
        self.results = self._in_slots(task.results)
        self.outers = [
            OuterSum(view, self._in_slots(left), self._in_slots(right))
            for view, left, right in task.outers
        ]
        self.vectors = {
            node: self._in_slots(graph.operands[node])
            for node in range(len(graph))
            if graph.kinds[node] in _WIDE
        }
        sums = [graph.add(ACCUMULATE, (node,), place) for place, node in task.sums.items()]
        self._stored = {*self.results}.union(
            *self.vectors.values(), *[(*outer.left, *outer.right) for outer in self.outers]
        )
        self._ordered = [] if graph.straight else _in_order(graph)
        roots = [*self._stored, *sums, *self._ordered, *graph.nodes(DYADS)]
        self.stages = self._stages(graph.needed(roots))
        self.slots: dict[int, int] = {}
        self.size = padded(task.inputs)
        self.position: int | None = None  # The slot for that input, if it is used.
        self._allot()

    def pitch(self, uses: int) -> int:
        """How far apart the results are of a product that stands for so many."""
        return padded(uses, self.width)

    def _in_slots(self, nodes: Sequence[int]) -> list[int]:
        """The nodes, with each constant or weight replaced by a copy that can have a slot."""
        for node in nodes:
            if self.graph.kinds[node] in (CONSTANT, WEIGHT) and node not in self._copies:
                self._copies[node] = self.graph.add(ops.positive, (node,))
        return [self._copies.get(node, node) for node in nodes]

    def _stages(self, needed: list[bool]) -> list[Stage]:
        kinds = self.graph.kinds
        levels = self._levels(needed)
        stages = [Stage() for _ in range(max(levels, default=0) + 1)]
        steps: list[list[int]] = [[] for _ in stages]
        for node, kind in enumerate(kinds):
            if needed[node] and kind in _WIDE:
                stages[levels[node]].wide.append(node)
            elif needed[node] and kind not in _NO_STEP:
                steps[levels[node]].append(node)
        uses = Counter(chain(self._stored, *compress(self.graph.operands, needed)))
        for stage, unordered in zip(stages, steps, strict=True):
            nodes = self._running_order(unordered, uses)
            for start, period, trips in runs(self._codes(nodes), partial(self._seam, nodes)):
                end = start + period * trips
                if trips > 1:
                    stage.blocks.append(self._block(nodes[start:end], period))
                    continue
                for first in range(start, end, _LONGEST_BLOCK):
                    part = nodes[first : min(first + _LONGEST_BLOCK, end)]
                    stage.blocks.append(self._block(part, len(part)))
        return stages

    def _running_order(self, nodes: list[int], uses: Counter[int]) -> list[int]:
        """Move each op up behind its last operand, if nothing else uses that.

        The operand then needs no slot, and the two are rolled into one loop.
        """
        kinds, operands = self.graph.kinds, self.graph.operands
        end, outside = len(kinds), repeat((-1, 0, -1))
        places: dict[int, tuple[int, int, int]] = {}  # The node it follows, how far behind, itself.
        for node in nodes:
            leader, behind, last = max(map(places.get, operands[node], outside, strict=False))
            if uses[last] == 1 and type(kinds[node]) is not Kind:
                places[node] = leader, behind + 1, node
            else:  # Nothing waits for a scatter, and it would keep other steps out of the lanes.
                places[node] = end if kinds[node] is SCATTER else node, 0, node
        return sorted(nodes, key=places.__getitem__)

    def _levels(self, needed: list[bool]) -> list[int]:
        """Each node's stage: a wide one's is as early as can be, and a scalar step's as late."""
        kinds, operands = self.graph.kinds, self.graph.operands
        early = [0] * len(kinds)
        if not self.vectors:
            return early
        operands = operands.copy()
        for earlier, later in pairwise(self._ordered):
            operands[later] += (earlier,)
        for node, behind in enumerate(operands):
            if behind and needed[node]:
                early[node] = max(map(early.__getitem__, behind)) + (kinds[node] in _WIDE)
        late = [max(early)] * len(kinds)
        for copy in self._copies.values():
            late[copy] = 0
        for node in reversed(range(len(kinds))):
            if needed[node]:
                is_wide = kinds[node] in _WIDE
                if is_wide:
                    late[node] = early[node]
                latest = late[node] - is_wide
                for operand in operands[node]:
                    if late[operand] > latest:
                        late[operand] = latest
        return late

    def _codes(self, nodes: list[int]) -> list[int]:
        """Equal numbers for steps that one instruction could do: same op, same sorts of memory."""
        kinds, operands, details = self.graph.kinds, self.graph.operands, self.graph.details
        memory: dict[object, int] = {CONSTANT: 1, WEIGHT: 2}
        codes: dict[object, int] = {}
        shapes = [
            (
                kinds[node],
                kinds[node] is ACCUMULATE or details[node],
                # Sums that follow one another are then a trip each, and not one long chain.
                kinds[node] is ops.add is kinds[before] and operands[node][0] == before,
                *[memory.get(kinds[x]) for x in operands[node]],
            )
            for before, node in pairwise([0, *nodes])
        ]
        return [codes.setdefault(shape, len(codes)) for shape in shapes]

    def _seam(self, nodes: list[int], run: Run) -> int:
        """The point of a repeat across which the fewest values pass."""
        start, period, trips = run
        first = start + period * (trips - 3)
        position = {node: i for i, node in enumerate(nodes[first : first + 3 * period])}
        changes = [0] * (3 * period + 1)
        for node, i in position.items():
            for operand in self.graph.operands[node]:
                if i - period <= position.get(operand, -3 * period):
                    changes[position[operand] + 1] += 1
                    changes[i + 1] -= 1
        crossings = list(accumulate(changes))[period : 2 * period]
        return crossings.index(min(crossings))

    def _block(self, nodes: list[int], period: int) -> Block:
        """Say where each operand comes from, and mark those that come from memory as stored."""
        operands = self.graph.operands
        position = {node: i for i, node in enumerate(nodes)}
        columns = [tuple(nodes[step::period]) for step in range(period)]

        def source(column: tuple[int, ...]) -> Source:
            first = column[0]
            if first in position:
                if position[first] < period and column == columns[position[first]]:
                    return Earlier(position[first])
            elif column.count(first) == len(column):
                self._stored.add(first)
                return Fixed(first)
            elif (step := position.get(column[1], period)) < period and (
                column[1:] == columns[step][:-1]
            ):
                self._stored.add(first)
                return Carried(step, first)
            self._stored.update(column)
            # What the loop itself reads back must be stored as it runs, not once it is over.
            self._stored.update(nodes[position[x] % period] for x in column if x in position)
            return Fetched(column)

        return [
            Step(column, [source(x) for x in zip(*[operands[n] for n in column], strict=True)])
            for column in columns
        ]

    def _allot(self) -> None:
        graph, slots = self.graph, self.slots
        self._elements: dict[int, list[int]] = defaultdict(list)
        for node in self._stored:
            if graph.kinds[node] is INPUT and graph.details[node] == POSITION:
                self.position = slots[node] = self.size
                self.size += padded(1)
            elif graph.kinds[node] is INPUT:
                slots[node] = graph.details[node]
            elif graph.kinds[node] is ELEMENT:
                self._elements[graph.operands[node][0]].append(node)
        for stage in self.stages:
            self._allot_stage(stage)

    def _allot_stage(self, stage: Stage) -> None:
        for node in stage.wide:
            self._allot_wide(node)
        for block in stage.blocks:
            self._allot_block(block)

    def _allot_wide(self, node: int) -> None:
        if self.graph.kinds[node] is DYADS:
            return
        is_loop = self.graph.kinds[node] is LOOP
        self._place_results(node, self.size, 1)
        self.size += padded(len(self.vectors[node]) if is_loop else self.graph.details[node].rows)

    def _place_results(self, node: int, first: int, pitch: int) -> None:
        self.slots[node] = first
        for element in self._elements[node]:
            self.slots[element] = first + pitch * self.graph.details[element]

    def _allot_block(self, block: Block) -> None:
        """A step of a loop gets a slot for each trip, or one for the last, or none."""
        for nodes, _ in block:
            if self._keeps_all(nodes):
                self.slots.update(zip(nodes, range(self.size, self.size + len(nodes)), strict=True))
                self.size += len(nodes)
            elif nodes[-1] in self._stored:
                self.slots[nodes[-1]] = self.size
                self.size += 1

    def _keeps_all(self, nodes: Sequence[int]) -> bool:
        return not self._stored.isdisjoint(nodes[:-1])


def _in_order(graph: Graph) -> list[int]:
    """The nodes that use arrays. They must all run, and in the order in which they stand."""
    return [
        node
        for node, kind in enumerate(graph.kinds)
        if kind in (LOAD, STORE, SCATTER) or (kind is LOOP and graph.details[node].body.arrays())
    ]
