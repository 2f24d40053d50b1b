"""Write a loop for one row in three phases, each of which takes a block of trips.

1. The *recurrence*, all that the next trip waits for, goes trip by trip.
2. All other scalars then go across the lanes, several trips at once, and so do the running sums.
3. The tangents, which have the lanes to themselves, go trip by trip again.

The third runs alongside the next block's first, where the processor would otherwise only wait.
"""

from collections.abc import Iterable, Sequence

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import DYADS, GOING, INPUT, LOAD, LOOP, SCATTER, STORE, TRIP
from autograd_core.compiler.llvm import ir
from autograd_core.compiler.llvm.loops.ahead import Ahead
from autograd_core.compiler.llvm.loops.bodies import TRUE, BodyWriter, Known
from autograd_core.compiler.llvm.loops.sides import cost
from autograd_core.compiler.llvm.memory import Register, Spread
from autograd_core.compiler.passes.flow import running_sums

_BLOCK, _LONE_BLOCK = 32, 512  # In trips. The second is for phases that hand nothing on.
_REGISTERS = 2  # Of trips at once. One's work fills the time that the other's waits.
_FEWEST_TRIPS, _LEAST_WORK = 16, 8  # Below these, the second phase does not repay the others.

_Held = dict[int, str]  # The register of each carried variable.


class Phases:
    """`pay` says whether the writer's loop can be written so, and gains by it."""

    def __init__(self, writer: BodyWriter) -> None:
        self._writer, self._f = writer, writer.f
        loop, body = writer.loop, writer.body
        inner = [graph.details[x] for graph in body.nested() for x in graph.nodes(LOOP)]
        writes = any(graph.nodes(STORE) or graph.nodes(SCATTER) for graph in body.nested())
        self.pay = loop.counted and loop.most >= _FEWEST_TRIPS
        self.pay = self.pay and (not writes or _keeps_trips_apart(writer))
        if not self.pay:
            return
        sources = [x for x, width in zip(loop.variables, loop.widths, strict=True) if width > 1]
        packed = dependents(body.operands, sources)
        self._tangents = [i for i in loop.carried if packed[loop.variables[i]]]
        scalars = [i for i in loop.carried if i not in self._tangents]
        self._sums = sorted(running_sums(loop).intersection(scalars) - loop.plain)
        self._recurrent = [i for i in scalars if i not in self._sums]

        def needed(variables: list[int], *effects: int) -> set[int]:
            marks = body.needed([*[loop.nexts[i] for i in variables], *effects])
            return {node for node, mark in enumerate(marks) if mark and writer.changes[node]}

        first = needed(self._recurrent) | {loop.variables[i] for i in self._recurrent}
        first -= {loop.variables[TRIP], loop.variables[GOING]}
        adding = [x for x in body.nodes(LOOP) if body.details[x].body.arrays()] + body.nodes(DYADS)
        rest = needed(self._tangents) | needed(self._sums, *body.nodes(STORE), *adding)
        third = {node for node in rest if packed[node]}
        second = rest - third - first
        self._nodes = [sorted(phase) for phase in (first, second, third)]

        def uses(nodes: set[int], variables: list[int]) -> set[int]:
            used = [x for node in nodes for x in body.operands[node]]
            return {x for x in (*used, *[loop.nexts[i] for i in variables]) if writer.changes[x]}

        # What each of the first two phases leaves for the next, and where.
        later = sorted(uses(third, self._tangents) - third)
        sooner = sorted(first & (uses(second, self._sums) | {*later}))
        self._sooner = {node: _BLOCK * i for i, node in enumerate(sooner)}
        self._later = {node: _BLOCK * i for i, node in enumerate(later, len(sooner))}
        kinds = [body.kinds[node] for node in second if body.kinds[node] is not INPUT]
        work = sum(map(cost, kinds))
        if inner:  # Then whole trips go across the lanes, as rows would.
            self.pay = not (first or third) and all(max(x.widths) == 1 for x in inner)
        else:
            self.pay = not (first or third) or (work >= _LEAST_WORK and not writes)

    def write(self, firsts: Sequence[Register]) -> list[Register]:
        """Run the loop from its variables' first values, and give their last."""
        f, writer, loop = self._f, self._writer, self._writer.loop
        across = BodyWriter(
            f, writer.layout, loop, _REGISTERS * f.module.target.width, writer.inner
        )
        self._known = writer.steady(firsts) | {loop.variables[GOING]: TRUE}
        size = _BLOCK * (len(self._sooner) + len(self._later))
        self._buffer = f.once(f"alloca double, i64 {size}, align 64 ; {f.fresh()}")
        count = f.select(
            writer.scalar.mask(firsts[GOING].name), "i64", f.count(firsts[TRIP].name), 0
        )
        self._types = dict.fromkeys(self._recurrent, "double")
        self._types |= dict.fromkeys(self._tangents, writer.lanes.real)
        self._types |= dict.fromkeys(self._sums, across.lanes.real)
        starts = {i: firsts[i].name for i in self._recurrent}
        starts |= {i: writer.wide(firsts[i]) for i in self._tangents}
        starts |= dict.fromkeys(self._sums, across.lanes.constant(-0.0))

        # Between phases they rest in memory. LLVM would otherwise keep them there within phases.
        self._homes = {i: f.once(f"alloca {kind} ; {f.fresh()}") for i, kind in self._types.items()}
        self._put(starts)

        block = _BLOCK if self._sooner or self._later else _LONE_BLOCK
        with f.repeat(step=block) as blocks:
            behind = blocks.carry("i64", 0)  # The trips that still await the third phase.
            left = f.sub(count, blocks.index)
            ahead = f.max(f.min(left, block), 0)
            blocks.leave_unless(f.test(f.add(ahead, behind), "sgt", 0))
            writer.listen(blocks, block)
            both = f.min(ahead, behind)
            if self._recurrent and self._tangents:
                self._in_turn(blocks.index, 0, both, self._recurrent, self._tangents)
            else:
                both = 0
            self._in_turn(blocks.index, both, ahead, self._recurrent, [])
            self._in_turn(blocks.index, both, behind, [], self._tangents)
            self._at_once(across, blocks.index, ahead)
            blocks.update(behind, str(ahead))

        results = [
            Register(writer.real(f.max(count, 0)).name),
            *firsts[1:],
        ]
        for i, last in self._got(self._homes).items():
            if i in self._sums:
                last = writer.scalar.apply(ops.add, firsts[i].name, across.lanes.sum(last))
            results[i] = Register(last, Spread.ANY if i in self._tangents else Spread.SAME)
        return results

    def _put(self, held: _Held) -> None:
        for i, name in held.items():
            self._f.store(name, self._homes[i], 0, self._types[i])

    def _got(self, variables: Iterable[int]) -> _Held:
        return {i: self._f.load(self._homes[i], 0, self._types[i]) for i in variables}

    def _carry(self, trips: ir.Loop, starts: _Held) -> _Held:
        return {i: trips.carry(self._types[i], start) for i, start in starts.items()}

    def _in_turn(
        self,
        base: str,
        start: ir.Int,
        stop: ir.Int,
        recurrent: list[int],
        tangents: list[int],
    ) -> None:
        """The first phase of some trips, or the third, or both."""
        f, writer, loop = self._f, self._writer, self._writer.loop
        if not (recurrent or tangents):
            return
        held = self._got(recurrent + tangents)
        with f.loop(stop, start) as trips:
            own, line = self._carry(trips, held), f.at(self._buffer, trips.index)
            if tangents:
                known = self._known | {
                    loop.variables[i]: Register(own[i], Spread.ANY) for i in tangents
                }
                known |= {
                    x: Register(writer.scalar.load(line, at)) for x, at in self._later.items()
                }
                writer.write(self._nodes[2], known)
                for i in tangents:
                    trips.update(own[i], writer.lanes.number(writer.wide(known[loop.nexts[i]])))
            if recurrent:
                known = self._known | {loop.variables[i]: Register(own[i]) for i in recurrent}
                known[loop.variables[TRIP]] = writer.real(f.add(base, trips.index))
                writer.write(self._nodes[0], known)
                for node, place in self._sooner.items():
                    writer.scalar.store(known[node].name, line, place)
                for i in recurrent:
                    trips.update(own[i], writer.scalar.number(known[loop.nexts[i]].name))
        self._put(own)

    def _at_once(self, writer: BodyWriter, base: str, count: ir.Int) -> None:
        """The second phase."""
        f, lanes, loop = self._f, writer.lanes, writer.loop
        offsets = lanes.joined([writer.scalar.constant(lane) for lane in range(lanes.width)])
        number = loop.variables[TRIP]

        def inputs(index: ir.Int) -> Known:
            first, line = writer.real(f.add(base, index)), f.at(self._buffer, index)
            trip = lanes.apply(ops.add, writer.wide(first), offsets)
            known = {
                x: Register(lanes.load(line, at), Spread.ANY) for x, at in self._sooner.items()
            }
            return self._known | {number: Register(trip, Spread.RISING, first.whole)} | known

        ahead = Ahead(writer, self._nodes[1], [number, *self._sooner], inputs)
        held = self._got(self._sums)
        with f.loop(count, step=lanes.width) as trips:
            own, line = self._carry(trips, held), f.at(self._buffer, trips.index)
            following = f.add(trips.index, lanes.width)
            known = ahead.take(trips, following, f.test(following, "slt", count))
            known |= inputs(trips.index)
            known |= {loop.variables[i]: Register(total, Spread.ANY) for i, total in own.items()}
            left = f.sub(count, trips.index)
            real = lanes.first(left)
            writer.write(self._nodes[1], known, Register(real, Spread.ANY))
            for node, place in self._later.items():
                lanes.store(writer.wide(known[node]), line, place)
            sums = {total: writer.wide(known[loop.nexts[i]]) for i, total in own.items()}
            nexts = f.either(
                f.test(left, "slt", lanes.width),
                lambda: [(lanes.real, lanes.apply(ops.where, real, sums[x], x)) for x in sums],
                lambda: [(lanes.real, x) for x in sums.values()],
                rarely=True,
            )
            for total, name in zip(sums, nexts, strict=True):
                trips.update(total, name)
        self._put(own)


def _keeps_trips_apart(writer: BodyWriter) -> bool:
    """Whether each array that the body writes to is used at one place, which rises by 1 a trip."""
    body, changes, trip = writer.body, writer.changes, writer.loop.variables[TRIP]

    def rises(node: int) -> bool:
        moving = [x for x in body.operands[node] if changes[x]]
        return node == trip or (body.kinds[node] is ops.add and len(moving) == 1 and rises(*moving))

    places = {}
    for node in body.nodes(STORE):
        place, _, condition = body.operands[node]
        if type(body.details[node]) is Call or not (rises(place) and body.number(condition)):
            return False
        places[body.details[node]] = place
    return {LOOP, SCATTER}.isdisjoint(body.kinds) and all(
        places.get(body.details[node]) in (None, body.operands[node][0])
        for node in body.nodes(LOAD) + body.nodes(STORE)
    )
