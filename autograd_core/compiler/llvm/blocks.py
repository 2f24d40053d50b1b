"""Write one block of a schedule: scalar steps, each done for a vector of rows at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.compiler.graph import ACCUMULATE, CONSTANT, GOING, SCATTER, STORE, WEIGHT, Kind
from autograd_core.compiler.llvm.ir import Int, Loop
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.memory import Layout, Memory, Register, Spread
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.schedule import (
    Block,
    Carried,
    Earlier,
    Fetched,
    Fixed,
    Schedule,
    Source,
)
from autograd_core.op import Op

PARAMETERS = "ptr noalias %slots, ptr noalias %weights, ptr noalias %sums, ptr %state, i64 %count"
"""`slots` points at this vector's lanes, of which the first `count` hold real rows."""
MEMORY = ("ptr %slots", "ptr %weights", "ptr %sums", "ptr %state")

_EFFECTS = {ACCUMULATE, STORE, SCATTER}

_Registers = dict[Fixed | Carried, str]


class BlockWriter:
    """Writes blocks into a function with the `PARAMETERS`.

    `within` says that they are part of a loop's body, which has ended for some rows.
    """

    def __init__(self, lanes: VectorLanes, schedule: Schedule, layout: Layout, within: bool):
        self.lanes, self.f = lanes, lanes.f
        self.schedule, self.graph, self.slots = schedule, schedule.graph, schedule.slots
        self.layout, self.places, self.tile = layout, layout.lookups.places, layout.tile
        self.within = within
        self._origins: dict[tuple[str, str, int], str] = {}

    def running(self) -> str:
        """The mask of the lanes that hold rows for which this code is to run."""
        lanes = self.lanes
        if self.within:
            return lanes.mask(lanes.load("%slots", GOING * self.tile))
        return lanes.first("%count")

    def write(self, block: Block) -> None:
        """Add a block to the function."""
        if len(block[0].nodes) == 1:
            self._straight(block)
        else:
            self._loop(block)

    def _straight(self, block: Block) -> None:
        made: list[str] = []
        for step in block:
            (node,) = step.nodes
            sources: list[Any] = step.sources  # With one trip, each is `Fixed` or `Earlier`.
            operands = [self._read(x.node) if type(x) is Fixed else made[x.step] for x in sources]
            made.append(self._step((node,), operands, 0))
            if node in self.slots:
                self.lanes.store(made[-1], "%slots", self.slots[node] * self.tile)

    def _loop(self, block: Block) -> None:
        sources = [source for step in block for source in step.sources]
        outside = dict.fromkeys(x for x in sources if isinstance(x, (Fixed, Carried)))
        before = {source: self._read(source[-1]) for source in outside}
        trips, done = len(block[0].nodes), 0
        if block[0].nodes[0] in self.schedule.across:
            width, done = self.schedule.width, trips
            has_last = any(self._only_last(step.nodes) for step in block)
            if has_last or any(isinstance(source, Carried) for source in before):
                done = (trips - has_last) // width * width
            if done:
                before = _AcrossTrips(self, width).run_ahead(block, before, done)
        if done < trips:
            self._trips(block, before, done, trips)

    def _trips(
        self, block: Block, before: _Registers, start: int, stop: int, stride: int = 1
    ) -> _Registers:
        """Write a loop. Takes and returns the registers of its fixed and carried operands."""
        lanes = self.lanes
        with self.f.loop(stop, start, stride) as loop:
            held = {
                source: loop.carry(lanes.real, value) if isinstance(source, Carried) else value
                for source, value in before.items()
            }
            # A last vector that would be short does some trips again instead.
            trip = self.f.min(loop.index, stop - stride) if stop % stride else loop.index
            made = self._trip(block, held, trip)
            for source, variable in held.items():
                if isinstance(source, Carried):
                    loop.update(variable, lanes.number(made[source.step]))
            last = {
                nodes[-1]: self._last(loop, value)
                for (nodes, _), value in zip(block, made, strict=True)
                if self._only_last(nodes) and stop == len(nodes)
            }
        for node, value in last.items():
            lanes.store(value, "%slots", self.slots[node] * self.tile)
        return held

    def _trip(self, block: Block, held: _Registers, trip: Int) -> list[str]:
        """Write a loop's body. Returns the register of each step."""
        made: list[str] = []
        fetched: dict[Fetched, str] = {}

        def operand(source: Source) -> str:
            if not isinstance(source, Fetched):
                return made[source.step] if isinstance(source, Earlier) else held[source]
            if source not in fetched:
                fetched[source] = self._fetch(source.nodes, trip)
            return fetched[source]

        for nodes, sources in block:
            made.append(self._step(nodes, [operand(x) for x in sources], trip))
            if nodes[0] in self.slots:
                self.lanes.overwrite(made[-1], self._address(*self._locate(nodes), trip))
        return made

    def _only_last(self, nodes: Sequence[int]) -> bool:
        return nodes[-1] in self.slots and nodes[0] not in self.slots

    def _last(self, loop: Loop, value: str) -> str:
        """A variable that holds the value's last state after the loop."""
        variable = loop.carry(self.lanes.real, "poison")
        loop.update(variable, self.lanes.number(value))
        return variable

    def _step(self, nodes: Sequence[int], operands: list[str], trip: Int) -> str:
        lanes, kind = self.lanes, self.graph.kinds[nodes[0]]
        if isinstance(kind, Op):
            return lanes.apply(kind, *operands)
        if kind is not ACCUMULATE:
            return self._access(kind, nodes, operands)
        (value,) = operands
        if lanes.width > 1:
            value = lanes.apply(ops.where, lanes.first("%count"), value, lanes.constant(0.0))
        place = self._pick([self.graph.details[node] for node in nodes], trip)
        scalar = Lanes(self.f, 1)
        total = scalar.apply(ops.add, scalar.load("%sums", place), lanes.sum(value))
        scalar.store(total, "%sums", place)
        return total

    def _access(self, kind: Kind, nodes: Sequence[int], operands: list[str]) -> str:
        lanes = self.lanes
        memory, name = Memory(lanes, self.layout), self.graph.details[nodes[0]]
        index = Register(lanes.number(operands[0]), Spread.ANY)
        known = self.graph.kinds[self.graph.operands[nodes[0]][0]] is CONSTANT
        if lanes.width == 1 or (known and lanes.width == self.layout.width):
            index = Register(lanes.lane(index.name, 0))
        if kind not in _EFFECTS:
            found = memory.read(kind, name, index)
            return found.name if found.wide else lanes.splat(found.name)
        always = not self.within and all(
            self.graph.number(self.graph.operands[x][2]) for x in nodes
        )
        condition = "" if always else lanes.apply(ops.logical_and, operands[2], self.running())
        memory.write(kind, name, index, operands[1], condition)
        return operands[1]

    def _read(self, node: int) -> str:
        if self.graph.kinds[node] is CONSTANT:
            return self.lanes.constant(self.graph.details[node])
        return self._fetch((node,), 0)

    def _fetch(self, nodes: Sequence[int], trip: Int) -> str:
        base, offsets = self._locate(nodes)
        read = self.lanes.load if base == "%slots" else self.lanes.broadcast
        return read(self._address(base, offsets, trip))

    def _locate(self, nodes: Sequence[int]) -> tuple[str, list[int]]:
        """The memory that holds the nodes, and each one's offset in it."""
        kind, details = self.graph.kinds[nodes[0]], self.graph.details
        if kind is CONSTANT:
            table = self.f.module.array([details[node] for node in nodes], np.float64)
            return table, list(range(len(nodes)))
        if kind is WEIGHT:
            return "%weights", self.places[[details[node] for node in nodes]].tolist()
        return "%slots", [self.slots[node] * self.tile for node in nodes]

    def _address(self, base: str, offsets: list[int], trip: Int) -> str:
        """Where `base[offsets[trip]]` is."""
        stride = _stride(offsets)
        if isinstance(trip, int) or not stride:
            return self.f.at(base, self._pick(offsets, trip))
        key = base, trip, stride
        if key not in self._origins:
            # Frozen, it spares LLVM a long search for better ways to step through memory.
            origin = self.f.at(base, self.f.mul(trip, stride))
            self._origins[key] = self.f.let(f"freeze ptr {origin}")
        return self.f.at(self._origins[key], offsets[0])

    def _pick(self, numbers: list[int], trip: Int) -> Int:
        """`numbers[trip]`: by arithmetic where they are evenly spaced, else from a table."""
        if isinstance(trip, int):
            return numbers[trip]
        if stride := _stride(numbers):
            return self.f.add(self.f.mul(trip, stride), numbers[0])
        return self.f.load(self.f.module.array(numbers), trip)


def _stride(numbers: list[int]) -> int:
    """The step from each number to the next, or 0 if that varies."""
    first, stride = numbers[0], numbers[1] - numbers[0] if len(numbers) > 1 else 0
    even = stride and numbers == list(range(first, first + stride * len(numbers), stride))
    return stride if even else 0


class _AcrossTrips(BlockWriter):
    """Writes a loop for one row of data, with a different trip in each lane."""

    def __init__(self, scalar: BlockWriter, width: int) -> None:
        lanes = VectorLanes(scalar.f, width, scalar.lanes.inline)
        super().__init__(lanes, scalar.schedule, scalar.layout, scalar.within)
        self.scalar = scalar.lanes

    def run_ahead(self, block: Block, before: _Registers, stop: int) -> _Registers:
        """Do the trips up to `stop`. Takes and returns scalar registers."""
        lanes, zero = self.lanes, self.lanes.constant(-0.0)
        spread = {x: zero if isinstance(x, Carried) else lanes.splat(v) for x, v in before.items()}
        if stop == lanes.width and Carried not in map(type, before):
            self._trip(block, spread, 0)
            return before
        held = self._trips(block, spread, 0, stop, lanes.width)
        return {
            x: self.scalar.apply(ops.add, v, lanes.sum(held[x])) if isinstance(x, Carried) else v
            for x, v in before.items()
        }

    def _fetch(self, nodes: Sequence[int], trip: Int) -> str:
        lanes, (base, offsets) = self.lanes, self._locate(nodes)
        width = lanes.width
        if _stride(offsets) == -1:
            vector = lanes.load(self._address(base, offsets, trip), 1 - width)
            return lanes.shuffle(vector, vector, range(width)[::-1])
        whole_vectors = len(offsets) % width == 0 and all(
            offset == offsets[i - i % width] + i % width for i, offset in enumerate(offsets)
        )
        if whole_vectors or _stride(offsets) == 1:
            return lanes.load(self._address(base, offsets, trip))
        places = [self._address(base, offsets[lane:], trip) for lane in range(width)]
        return lanes.joined(list(map(self.scalar.load, places)))
