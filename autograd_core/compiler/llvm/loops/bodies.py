"""Write the nodes of a loop's body, each as a vector if it differs between lanes, else a scalar."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.graph import (
    CONSTANT,
    DYADS,
    ELEMENT,
    GOING,
    LOAD,
    LOOP,
    SCATTER,
    STORE,
    TRIP,
    Kind,
    Loop,
)
from autograd_core.compiler.llvm import ir
from autograd_core.compiler.llvm.lanes import Lanes, Mask
from autograd_core.compiler.llvm.loops.lines import Line, lines, read_line
from autograd_core.compiler.llvm.loops.sides import Side, Sides
from autograd_core.compiler.llvm.memory import Layout, Memory, Register, Spread
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.machine import CONDITIONS
from autograd_core.op import Op

Known = dict[int, Register]
Inner = Callable[["BodyWriter", Loop, list[Register]], list[Register]]

TRUE = Register(Mask("true"))

_BRIEF = 1_000_000  # A loop of fewer steps need not look for Ctrl-C.
_INLINED_STEPS = 400
_EACH_TRIP = LOOP, LOAD, STORE, SCATTER, DYADS
_ON_INTEGERS: dict[object, Any] = {
    ops.add: ir.Function.add,
    ops.subtract: ir.Function.sub,
    ops.multiply: ir.Function.mul,
}
_STILL_RISING = {
    (ops.add, Spread.RISING, Spread.SAME),
    (ops.add, Spread.SAME, Spread.RISING),
    (ops.subtract, Spread.RISING, Spread.SAME),
}


class BodyWriter:
    """Writes into a function that has the parameters of a block. `inner` writes a nested loop."""

    def __init__(self, f: ir.Function, layout: Layout, loop: Loop, width: int, inner: Inner):
        self.f, self.layout, self.loop, self.body, self.inner = f, layout, loop, loop.body, inner
        self.lanes, self.scalar = VectorLanes(f, width, loop.size <= _INLINED_STEPS), Lanes(f, 1)
        self._sides = Sides(loop)
        self._seeds: dict[int, set[int]] = {}  # The registers in which a steady tangent is not 0.

    @cached_property
    def changes(self) -> list[bool]:
        """For each node, whether it can differ from trip to trip."""
        loop, body = self.loop, self.body
        changing = [loop.variables[i] for i in (TRIP, GOING, *loop.carried)]
        changing += [node for kind in _EACH_TRIP for node in body.nodes(kind)]
        return dependents(body.operands, changing)

    @cached_property
    def _exact(self) -> list[bool]:
        """The nodes that must round as they do eagerly. The others lead only to derivatives."""
        loop, body = self.loop, self.body
        roots = [node for i, node in enumerate(loop.nexts) if i not in loop.tangents]
        # A backward pass repeats the tests of the forward one, and must get the same outcomes.
        deciding = {LOOP, STORE, ops.floor, ops.where, *CONDITIONS}
        for node, kind in enumerate(body.kinds):
            if kind in deciding:
                roots.append(body.operands[node][0] if kind is ops.where else node)
        return body.needed(roots)

    @cached_property
    def _rounded(self) -> list[bool]:
        """The nodes that lead to a `floor`. A logarithm's last digit decides that at each power."""
        return self.body.needed(self.body.nodes(ops.floor))

    def steady(self, firsts: Sequence[Register]) -> Known:
        """Compute beforehand all that is the same on every trip."""
        pairs = zip(self.loop.variables, firsts, strict=True)
        known = {node: first for node, first in pairs if not self.changes[node]}
        self.write([node for node, mark in enumerate(self.changes) if not mark], known)
        return known

    def starts_as(self, variable: int, numbers: Sequence[str]) -> Register:
        """A variable's first value, from the scalar in each of its lanes."""
        if len(numbers) == 1:
            return Register(numbers[0])
        zero, size = self.scalar.constant(0.0), self.f.module.target.width
        used = {lane // size for lane, number in enumerate(numbers) if number != zero}
        if used and not self.changes[variable]:
            self._seeds[variable] = used
        return Register(self.lanes.joined(numbers), Spread.ANY)

    def _only(self, registers: set[int], term: Register) -> Register:
        """A term with -0.0 in its other registers, which LLVM then neither computes nor adds."""
        lanes, size = self.lanes, self.f.module.target.width
        picks = [i if i // size in registers else lanes.width + i for i in range(lanes.width)]
        return Register(lanes.shuffle(term.name, lanes.constant(-0.0), picks), Spread.ANY)

    def listen(self, trips: ir.Loop, count: int = 1) -> None:
        """Leave a long loop after Ctrl-C. Each pass through here stands for `count` trips."""
        if self.loop.most * self.loop.body.steps > _BRIEF:
            memory = Memory(self.scalar, self.layout)
            trips.leave_unless(memory.spend(count * self.body.steps))

    def real(self, integer: ir.Int) -> Register:
        """An integer as a float."""
        return Register(self.f.real(integer), whole=str(integer))

    def wide(self, register: Register) -> str:
        """A register as a vector."""
        if register.wide:
            return register.name
        return self.lanes.splat(self.scalar.number(register.name))

    def in_order(self, nodes: Sequence[int]) -> list[int | Side]:
        """The nodes as they are written, with each side that is worth a branch as one item."""
        return self._sides.grouped(nodes, -(-self.lanes.width // self.f.module.target.width))

    def write(self, nodes: Iterable[int], known: Known, going: Register = TRUE) -> None:
        """Write the nodes that are not `known` yet. They have an effect only where `going`."""
        body, results = self.body, dict[int, list[Register]]()
        order = self.in_order([x for x in nodes if x not in known])
        in_lines, buffers = lines(body, [x for x in order if isinstance(x, int)]), dict[Line, str]()
        for node in order:
            if isinstance(node, Side):
                self._if_taken(node, known)
                continue
            kind, detail, behind = body.kinds[node], body.details[node], body.operands[node]
            if kind is ELEMENT:
                known[node] = results[behind[0]][detail]
                continue
            operands = [known[operand] for operand in behind]
            if kind in (ops.log, ops.exp) and self._rounded[node] and operands[0].wide:
                lanes = Lanes(self.f, self.lanes.width)
                known[node] = Register(lanes.apply(kind, operands[0].name), Spread.ANY)
            elif isinstance(kind, Op):
                self.lanes.flags = self.scalar.flags = "" if self._exact[node] else " contract"
                known[node] = self.apply(kind, *operands)
                self.lanes.flags = self.scalar.flags = ""
                if kind is ops.multiply and behind[1] in self._seeds:
                    known[node] = self._only(self._seeds[behind[1]], known[node])
            elif kind is CONSTANT:
                known[node] = Register(self.scalar.constant(detail))
            elif kind is LOOP:
                operands[GOING] = self.apply(ops.logical_and, operands[GOING], going)
                results[node] = self.inner(self, detail, operands)
            elif node in in_lines and operands[0].spread is Spread.ANY:
                line, place = in_lines[node]
                if line not in buffers:
                    memory = Memory(self.lanes, self.layout)
                    buffers[line] = read_line(memory, line, operands[0].name, place)
                entry = self.lanes.load(buffers[line], place * self.lanes.width)
                known[node] = Register(entry, Spread.ANY)
            elif kind is DYADS:
                self._add_dyads(node, operands, going)
            else:
                known[node] = self._access(kind, node, known, going)

    def _add_dyads(self, node: int, operands: list[Register], going: Register) -> None:
        """Put the operands in memory, and add the dyads of each lane in turn."""
        f, lanes, patch = self.f, self.lanes, self.body.details[node]
        for i in range(0, len(operands), patch.size):
            operands[i] = self.apply(ops.logical_and, operands[i], going)
        buffer = f.once(f"alloca {lanes.real}, i64 {len(operands)} ; {f.fresh()}")
        offsets = range(0, len(operands) * lanes.width, lanes.width)
        for offset, operand in zip(offsets, operands, strict=True):
            lanes.store(self.wide(operand), buffer, offset)
        with f.loop(lanes.width) as lane:
            self.layout.dyads.add(f, patch, f.at(buffer, lane.index), offsets, True)

    def _if_taken(self, side: Side, known: Known) -> None:
        """Write a side and its choices behind a branch, which skips them if no lane takes it."""
        own, condition = dict(known), known[side.condition]

        def typed(registers: Iterable[Register]) -> list[tuple[str, str]]:
            return [
                (self.lanes.real, self.lanes.number(self.wide(register)))
                if own[choice].wide
                else (self.scalar.real, self.scalar.number(register.name))
                for choice, register in zip(side.choices, registers, strict=True)
            ]

        def taken() -> list[tuple[str, str]]:
            self.write(side.nodes, own)
            for choice in side.choices:
                own[choice] = self.apply(ops.where, *[own[x] for x in self.body.operands[choice]])
            return typed(own[choice] for choice in side.choices)

        def skipped() -> list[tuple[str, str]]:
            return typed(known[self.body.operands[x][3 - side.place]] for x in side.choices)

        lanes = self.lanes if condition.wide else self.scalar
        mask = lanes.mask(condition.name)
        names = self.f.either(
            lanes.any(mask if side.place == 1 else lanes.negated(mask)), taken, skipped
        )
        for choice, name in zip(side.choices, names, strict=True):
            known[choice] = Register(name, Spread.ANY if own[choice].wide else Spread.SAME)

    def _access(self, kind: Kind, node: int, known: Known, going: Register) -> Register:
        name, (place, *rest) = self.body.details[node], self.body.operands[node]
        index, by_row = known[place], self.layout.width > 1
        if index.spread is not Spread.ANY:
            whole = self.f.let(f"freeze i64 {self._whole(place, known)}")
            index = Register(
                index.name if index.wide else self.real(whole).name, index.spread, whole
            )
        if not rest:
            return Memory(self.lanes, self.layout).read(kind, name, index)
        number, always = known[rest[0]], self.body.number(rest[1])
        condition = going if always else self.apply(ops.logical_and, known[rest[1]], going)
        if index.spread is Spread.RISING and not by_row:
            Memory(self.lanes, self.layout).write_run(name, index, self.wide(number), going.name)
            return number
        registers = [self.wide(x) if by_row else x.name for x in (number, condition)]
        memory = Memory(self.lanes if by_row else self.scalar, self.layout)
        memory.write(kind, name, index, registers[0], "" if condition is TRUE else registers[1])
        return number

    def _whole(self, node: int, known: Known) -> Any:
        """An index in integer arithmetic, so that a load need not wait for conversions."""
        register, kind, behind = known[node], self.body.kinds[node], self.body.operands[node]
        if kind in _ON_INTEGERS and all(operand in known for operand in behind):
            return _ON_INTEGERS[kind](self.f, *[self._whole(x, known) for x in behind])
        lanes = self.lanes if register.wide else self.scalar
        return register.whole or self.f.whole(lanes.lane(register.name, 0))

    def apply(self, op: Op, *operands: Register) -> Register:
        """One machine op."""
        if op is ops.logical_and and operands[1] is TRUE:
            return operands[0]
        spreads = [operand.spread for operand in operands]
        alike = all(spread is Spread.SAME for spread in spreads)
        if op is ops.where and not operands[0].wide and self.loop.counted:
            return self._choice(Lanes(self.f, 2) if alike else self.lanes, alike, *operands)
        if alike:
            return Register(self.scalar.apply(op, *[operand.name for operand in operands]))
        name = self.lanes.apply(op, *map(self.wide, operands))
        return Register(name, Spread.RISING if (op, *spreads) in _STILL_RISING else Spread.ANY)

    def _choice(self, lanes: Lanes, alike: bool, condition: Register, *sides: Register) -> Register:
        # LLVM would make a branch of a scalar condition. That suits a loop that is converging, but
        # not one over data. So the condition is tested again, as a vector of integers.
        f, scalar = self.f, self.scalar
        flag = lanes.splat(scalar.number(scalar.mask(condition.name)))
        bits = f.let(f"bitcast {lanes.real} {flag} to {lanes.bits}")
        mask = Mask(f.let(f"icmp ne {lanes.bits} {bits}, zeroinitializer"))
        vectors = [x.name if x.wide else lanes.splat(scalar.number(x.name)) for x in sides]
        chosen = lanes.apply(ops.where, mask, *vectors)
        return Register(lanes.lane(chosen, 0)) if alike else Register(chosen, Spread.ANY)
