"""Write one block of a schedule: scalar steps, each done for a vector of rows at once."""

from collections.abc import Sequence

import numpy as np

from autograd_core import ops
from autograd_core.compiler.graph import ACCUMULATE, CONSTANT, WEIGHT
from autograd_core.compiler.native.ir import Int, Loop
from autograd_core.compiler.native.lanes import Lanes
from autograd_core.compiler.schedule import Carried, Earlier, Fixed, Schedule, Source, Step

PARAMETERS = "ptr noalias %slots, ptr noalias %weights, ptr noalias %sums, i64 %count"
"""`slots` points at this vector's lanes, of which the first `count` hold real rows."""


class BlockWriter:
    """Writes blocks into a function with the `PARAMETERS`. Slots are `tile` numbers apart."""

    def __init__(self, lanes: Lanes, schedule: Schedule, places: Sequence[int], tile: int) -> None:
        self.lanes, self.f = lanes, lanes.f
        self.graph, self.slots = schedule.graph, schedule.slots
        self.places, self.tile = places, tile

    def write(self, block: list[Step]) -> None:
        """Add a block to the function."""
        if len(block[0].nodes) == 1:
            self._straight(block)
        else:
            self._loop(block)

    def _straight(self, block: list[Step]) -> None:
        made: list[str] = []
        for (node,), sources in block:
            operands = [made[x.step] if type(x) is Earlier else self._read(x[0]) for x in sources]
            made.append(self._step((node,), operands, 0))
            if node in self.slots:
                self.lanes.store(made[-1], "%slots", self.slots[node] * self.tile)

    def _loop(self, block: list[Step]) -> None:
        lanes = self.lanes
        outside = [x[-1] for step in block for x in step.sources if type(x) in (Fixed, Carried)]
        before = {node: self._read(node) for node in dict.fromkeys(outside)}
        with self.f.loop(len(block[0].nodes)) as loop:
            made: list[str] = []
            carried: dict[Carried, str] = {}

            def operand(source: Source) -> str:
                if isinstance(source, Earlier):
                    return made[source.step]
                if isinstance(source, Fixed):
                    return before[source.node]
                if isinstance(source, Carried):
                    if source not in carried:
                        carried[source] = loop.carry(lanes.real, before[source.first])
                    return carried[source]
                return self._fetch(source.nodes, loop.index)

            for nodes, sources in block:
                made.append(self._step(nodes, [operand(x) for x in sources], loop.index))
                if nodes[0] in self.slots:
                    lanes.store(made[-1], "%slots", self._slot_offset(nodes, loop.index))
            for source, variable in carried.items():
                loop.update(variable, lanes.number(made[source.step]))
            last = {
                nodes[-1]: self._last(loop, value)
                for (nodes, _), value in zip(block, made, strict=True)
                if nodes[-1] in self.slots and nodes[0] not in self.slots
            }
        for node, value in last.items():
            lanes.store(value, "%slots", self.slots[node] * self.tile)

    def _last(self, loop: Loop, value: str) -> str:
        """A variable that holds the value's last state after the loop."""
        variable = loop.carry(self.lanes.real, "poison")
        loop.update(variable, self.lanes.number(value))
        return variable

    def _step(self, nodes: Sequence[int], operands: list[str], trip: Int) -> str:
        lanes, kind = self.lanes, self.graph.kinds[nodes[0]]
        if kind is not ACCUMULATE:
            return lanes.apply(kind, *operands)
        (value,) = operands
        if lanes.width > 1:
            value = lanes.apply(ops.where, lanes.first("%count"), value, lanes.constant(0.0))
        place = self._pick([self.graph.details[node] for node in nodes], trip)
        scalar = Lanes(self.f, 1)
        total = scalar.apply(ops.add, scalar.load("%sums", place), lanes.sum(value))
        scalar.store(total, "%sums", place)
        return total

    def _read(self, node: int) -> str:
        if self.graph.kinds[node] is CONSTANT:
            return self.lanes.constant(self.graph.details[node])
        return self._fetch((node,), 0)

    def _fetch(self, nodes: Sequence[int], trip: Int) -> str:
        kind, details = self.graph.kinds[nodes[0]], self.graph.details
        if kind is CONSTANT:
            table = self.f.module.array([details[node] for node in nodes], np.float64)
            return self.lanes.broadcast(table, trip)
        if kind is WEIGHT:
            place = self._pick([self.places[details[node]] for node in nodes], trip)
            return self.lanes.broadcast("%weights", place)
        return self.lanes.load("%slots", self._slot_offset(nodes, trip))

    def _slot_offset(self, nodes: Sequence[int], trip: Int) -> Int:
        return self._pick([self.slots[node] * self.tile for node in nodes], trip)

    def _pick(self, numbers: list[int], trip: Int) -> Int:
        """`numbers[trip]`: by arithmetic where they are evenly spaced, else from a table."""
        if len(numbers) == 1:
            return numbers[0]
        first, stride = numbers[0], numbers[1] - numbers[0]
        if stride and numbers == list(range(first, first + stride * len(numbers), stride)):
            return self.f.add(self.f.mul(trip, stride), first)
        return self.f.load(self.f.module.array(numbers), trip)
