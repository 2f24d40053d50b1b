"""Write a loop whose variables stay in registers.

The vector lanes hold whatever there is most of: rows of data; with one row, a variable's tangents;
without those, trips that share nothing but running sums. What is the same in every lane is computed
once, as a scalar.
"""

import math
from collections.abc import Sequence
from typing import Any

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.graph import (
    CONSTANT,
    ELEMENT,
    GOING,
    LOAD,
    LOOP,
    SCATTER,
    STORE,
    TRIP,
    Graph,
    Kind,
    Loop,
)
from autograd_core.compiler.llvm import ir
from autograd_core.compiler.llvm.lanes import Lanes, Mask
from autograd_core.compiler.llvm.memory import Layout, Memory, Register, Spread
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.flow import Flow, running_sums
from autograd_core.op import Op

_BRIEF = 1_000_000  # A loop of fewer steps need not look for Ctrl-C.
_FEWEST_TRIPS = 16  # Fewer are not worth putting in lanes.
_INLINED_STEPS = 400


class LoopWriter:
    """Writes loops into a function that has the `PARAMETERS` of a block."""

    def __init__(self, f: ir.Function, layout: Layout, width: int, inline: bool = True) -> None:
        self.f, self.layout = f, layout
        self.lanes, self.scalar = VectorLanes(f, width, inline), Lanes(f, 1)
        self.memory = Memory(self.lanes, layout)

    def write(self, loop: Loop, firsts: Sequence[Register]) -> list[Register]:
        """Run a loop from its operands, and give its results."""
        width, inline = max(loop.widths), loop.size <= _INLINED_STEPS
        if width > 1:
            assert self.lanes.width == 1
            writer = LoopWriter(self.f, self.layout, 1 << (width - 1).bit_length(), inline)
            return writer._with_tangents_in_lanes(loop, firsts)
        if self.lanes.width == 1 and _has_independent_trips(loop):
            # Two registers at a time keep the processor busy while one waits.
            writer = LoopWriter(self.f, self.layout, 2 * self.f.module.target.width, inline)
            return writer._with_trips_in_lanes(loop, firsts)
        return self._run(loop, firsts)

    def _with_tangents_in_lanes(self, loop: Loop, firsts: Sequence[Register]) -> list[Register]:
        lanes = self.lanes
        lanes.flags = " contract"  # Only tangents are vectors, and their rounding is free.
        variables = [
            Register(lanes.joined([self.scalar.number(firsts[i].name) for i in span]), Spread.ANY)
            if len(span) > 1
            else firsts[span.start]
            for span in loop.spans
        ]
        return [
            Register(lanes.lane(last.name, lane)) if last.wide else last
            for last, width in zip(self._run(loop, variables), loop.widths, strict=True)
            for lane in range(width)
        ]

    def _with_trips_in_lanes(self, loop: Loop, firsts: Sequence[Register]) -> list[Register]:
        f, lanes, scalar = self.f, self.lanes, self.scalar
        count = self._count(firsts[TRIP].name)
        count = f.select(scalar.mask(firsts[GOING].name), "i64", count, 0)
        known = self._steady(loop, firsts)
        offsets = lanes.joined([scalar.constant(lane) for lane in range(lanes.width)])
        with f.loop(count, step=lanes.width) as trips:
            sums = {i: trips.carry(lanes.real, lanes.constant(-0.0)) for i in loop.carried}
            self._listen(loop, trips)
            trip = lanes.apply(ops.add, lanes.splat(self._real(trips.index)), offsets)
            known[loop.variables[TRIP]] = Register(trip, Spread.RISING)
            known[loop.variables[GOING]] = _TRUE
            known |= {loop.variables[i]: Register(total, Spread.ANY) for i, total in sums.items()}
            self._evaluate(loop.body, known, _TRUE)
            real = lanes.first(f.sub(count, trips.index))
            for i, total in sums.items():
                following = self.wide(known[loop.nexts[i]])
                trips.update(total, lanes.apply(ops.where, real, following, total))
        results = [Register(self._real(count)), *firsts[1:]]
        for i, total in sums.items():
            results[i] = Register(scalar.apply(ops.add, firsts[i].name, lanes.sum(total)))
        return results

    def _run(self, loop: Loop, firsts: Sequence[Register]) -> list[Register]:
        """Run trip after trip, until the last lane has ended."""
        f, lanes, scalar = self.f, self.lanes, self.scalar
        wide = self.varying(loop, firsts)
        masked, count = wide[GOING], firsts[TRIP]
        changing = [GOING, *loop.carried]
        starts = {
            i: lanes.number(self.wide(firsts[i])) if wide[i] else scalar.number(firsts[i].name)
            for i in changing
        }
        stop = None if count.wide else self._count(count.name)
        known = self._steady(loop, firsts)
        with f.repeat() as trips:
            held = {
                i: trips.carry(lanes.real if wide[i] else "double", starts[i]) for i in changing
            }
            state = {i: Register(held[i], Spread.ANY if wide[i] else Spread.SAME) for i in held}
            done = trips.carry(lanes.real, "zeroinitializer") if masked else ""
            trip, going = Register(self._real(trips.index)), state[GOING]
            if stop is None:
                going = self._apply(ops.logical_and, [going, self._apply(ops.less, [trip, count])])
            else:
                trips.leave_unless(f.test(trips.index, "slt", stop))
            going = Register(lanes.mask(going.name), Spread.ANY) if masked else going
            trips.leave_unless(lanes.any(going.name) if masked else scalar.mask(going.name))
            self._listen(loop, trips)

            going = going if masked else _TRUE
            known |= {loop.variables[i]: register for i, register in state.items()}
            known |= {loop.variables[TRIP]: trip, loop.variables[GOING]: going}
            self._evaluate(loop.body, known, going)
            for i in changing:
                following = known[loop.nexts[i]]
                name = lanes.number(self.wide(following)) if wide[i] else following.name
                if masked:
                    name = lanes.apply(ops.where, going.name, name, held[i])
                trips.update(held[i], name if wide[i] else scalar.number(name))
            if masked:
                trips.update(done, lanes.apply(ops.add, done, going.name))
        state[TRIP] = Register(done, Spread.ANY) if masked else trip
        return [state.get(i, first) for i, first in enumerate(firsts)]

    def varying(self, loop: Loop, firsts: Sequence[Register]) -> list[bool]:
        """For each variable, whether it can differ from lane to lane."""
        if self.lanes.width == 1:
            return [False] * len(firsts)
        sources = [loop.variables[i or GOING] for i, first in enumerate(firsts) if first.wide]
        flow = Flow(loop)
        marks = flow.after(sources, flow.arrays if self.layout.width > 1 else ())[loop.body]
        return [marks[variable] for variable in loop.variables]

    def _steady(self, loop: Loop, firsts: Sequence[Register]) -> dict[int, Register]:
        """Compute beforehand all that is the same on every trip."""
        body = loop.body
        changing = [loop.variables[i] for i in (TRIP, GOING, *loop.carried)]
        changing += [node for kind in (LOOP, LOAD, STORE, SCATTER) for node in body.nodes(kind)]
        changes = dependents(body.operands, changing)
        known = {
            x: first for x, first in zip(loop.variables, firsts, strict=True) if not changes[x]
        }
        self._evaluate(body, known, _TRUE, [node for node, mark in enumerate(changes) if not mark])
        return known

    def _listen(self, loop: Loop, trips: ir.Loop) -> None:
        if loop.most == math.inf or loop.steps > _BRIEF:
            trips.leave_unless(self.memory.spend(loop.body.steps))

    def _count(self, number: str) -> str:
        return self.f.call("llvm.fptosi.sat.i64.f64", f"double {number}", returns="i64")

    def _real(self, integer: str) -> str:
        return self.f.let(f"sitofp i64 {integer} to double")

    def wide(self, register: Register) -> str:
        """A register as a vector."""
        return (
            register.name if register.wide else self.lanes.splat(self.scalar.number(register.name))
        )

    def _evaluate(
        self,
        body: Graph,
        known: dict[int, Register],
        going: Register,
        nodes: Sequence[int] | None = None,
    ) -> None:
        """Write the nodes that are not `known` yet. They have an effect only where `going`."""
        results: dict[int, list[Register]] = {}
        for node in range(len(body)) if nodes is None else nodes:
            if node in known:
                continue
            kind, detail = body.kinds[node], body.details[node]
            if kind is ELEMENT:
                known[node] = results[body.operands[node][0]][detail]
                continue
            operands = [known[operand] for operand in body.operands[node]]
            if isinstance(kind, Op):
                known[node] = self._apply(kind, operands)
            elif kind is CONSTANT:
                known[node] = Register(self.scalar.constant(detail))
            elif kind is LOOP:
                operands[GOING] = self._apply(ops.logical_and, [operands[GOING], going])
                results[node] = self.write(detail, operands)
            else:
                known[node] = self._access(kind, detail, operands, going)

    def _access(self, kind: Kind, name: Any, operands: list[Register], going: Register) -> Register:
        index, *rest = operands
        index = index if index.wide else Register(self.scalar.number(index.name))
        if not rest:
            return self.memory.read(kind, name, index)
        number, condition = rest[0], self._apply(ops.logical_and, [rest[1], going])
        if self.layout.width > 1:
            self.memory.write(kind, name, index, self.wide(number), self.wide(condition))
        else:
            Memory(self.scalar, self.layout).write(kind, name, index, number.name, condition.name)
        return number

    def _apply(self, op: Op, operands: list[Register]) -> Register:
        if op is ops.logical_and and operands[1] is _TRUE:
            return operands[0]
        spreads = [operand.spread for operand in operands]
        if all(spread is Spread.SAME for spread in spreads):
            return Register(self.scalar.apply(op, *[operand.name for operand in operands]))
        rising = (op, *spreads) in _STILL_RISING
        name = self.lanes.apply(op, *map(self.wide, operands))
        return Register(name, Spread.RISING if rising else Spread.ANY)


_TRUE = Register(Mask("true"))
_STILL_RISING = {
    (ops.add, Spread.RISING, Spread.SAME),
    (ops.add, Spread.SAME, Spread.RISING),
    (ops.subtract, Spread.RISING, Spread.SAME),
}


def _has_independent_trips(loop: Loop) -> bool:
    going = loop.nexts[GOING]
    return (
        loop.most >= _FEWEST_TRIPS
        and (going == loop.variables[GOING] or bool(loop.body.number(going)))
        and {LOOP, STORE, SCATTER}.isdisjoint(loop.body.kinds)
        and running_sums(loop) == set(loop.carried)
    )
