"""Write a loop whose variables stay in registers.

The vector lanes hold whatever there is most of: rows of data or, with one row, a variable's
tangents and the parts of the trips that do not wait for each other.
"""

from collections.abc import Sequence

from autograd_core import ops
from autograd_core.compiler.graph import GOING, TRIP, Loop
from autograd_core.compiler.llvm.ir import Function
from autograd_core.compiler.llvm.loops.ahead import Ahead
from autograd_core.compiler.llvm.loops.bodies import TRUE, BodyWriter
from autograd_core.compiler.llvm.loops.phases import Phases
from autograd_core.compiler.llvm.memory import Layout, Register, Spread
from autograd_core.compiler.passes.flow import Flow


def write_loop(
    f: Function, layout: Layout, width: int, loop: Loop, firsts: Sequence[Register]
) -> list[Register]:
    """The results of a loop, from its operands. The wide ones have `width` lanes."""
    if width > 1:
        return _trip_by_trip(BodyWriter(f, layout, loop, width, _nested), firsts)
    writer = BodyWriter(f, layout, loop, 1 << (max(loop.widths) - 1).bit_length(), _nested)
    lanes, numbers = writer.lanes, [writer.scalar.number(first.name) for first in firsts]
    variables = [
        writer.starts_as(variable, numbers[span.start : span.stop])
        for variable, span in zip(loop.variables, loop.spans, strict=True)
    ]
    phases = Phases(writer)
    lasts = phases.write(variables) if phases.pay else _trip_by_trip(writer, variables)
    return [
        Register(lanes.lane(last.name, lane)) if last.wide else last
        for last, count in zip(lasts, loop.widths, strict=True)
        for lane in range(count)
    ]


def _nested(outer: BodyWriter, loop: Loop, firsts: list[Register]) -> list[Register]:
    return write_loop(outer.f, outer.layout, outer.lanes.width, loop, firsts)


def varying(loop: Loop, firsts: Sequence[Register], layout: Layout) -> list[bool]:
    """For each variable, whether it can differ from lane to lane."""
    flow = Flow(loop)
    sources = [loop.variables[i or GOING] for i, first in enumerate(firsts) if first.wide]
    marks = flow.after(sources, flow.arrays if layout.width > 1 else ())[loop.body]
    return [marks[variable] for variable in loop.variables]


def _trip_by_trip(writer: BodyWriter, firsts: Sequence[Register]) -> list[Register]:
    """Run until the last lane has ended."""
    f, lanes, scalar, loop = writer.f, writer.lanes, writer.scalar, writer.loop
    wide = varying(loop, firsts, writer.layout)
    masked, count, changing = wide[GOING], firsts[TRIP], [GOING, *loop.carried]

    def held_as(i: int, register: Register) -> str:
        return lanes.number(writer.wide(register)) if wide[i] else scalar.number(register.name)

    starts = {i: held_as(i, firsts[i]) for i in changing}
    stop = None if count.wide else f.count(count.name)
    known = writer.steady(firsts)
    nodes, number = range(len(loop.body)), loop.variables[TRIP]
    ahead = Ahead(writer, nodes, [number], lambda index: known | {number: writer.real(index)})
    with f.repeat() as trips:
        held = {i: trips.carry(lanes.real if wide[i] else "double", starts[i]) for i in changing}
        state = {i: Register(held[i], Spread.ANY if wide[i] else Spread.SAME) for i in changing}
        done = trips.carry(lanes.real, "zeroinitializer") if masked else ""
        trip, going = writer.real(trips.index), state[GOING]
        if stop is None:
            going = writer.apply(ops.logical_and, going, writer.apply(ops.less, trip, count))
        else:
            trips.leave_unless(f.test(trips.index, "slt", stop))
        mask = (lanes if masked else scalar).mask(going.name)
        trips.leave_unless(lanes.any(mask) if masked else mask)
        writer.listen(trips)

        going = Register(mask, Spread.ANY) if masked else TRUE
        known |= ahead.take(trips, f.add(trips.index, 1))
        known |= {loop.variables[i]: register for i, register in state.items()}
        known |= {number: trip, loop.variables[GOING]: going}
        writer.write(nodes, known, going)
        for i in changing:
            name = held_as(i, known[loop.nexts[i]])
            trips.update(held[i], lanes.apply(ops.where, mask, name, held[i]) if masked else name)
        if masked:
            trips.update(done, lanes.apply(ops.add, done, mask))
    state[TRIP] = Register(done, Spread.ANY) if masked else Register(trip.name)
    return [state.get(i, first) for i, first in enumerate(firsts)]
