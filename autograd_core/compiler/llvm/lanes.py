"""Instructions on float64s, one at a time or one in each lane of a vector."""

import struct
from collections.abc import Sequence

from autograd_core import ops, random
from autograd_core.compiler.graph import CONSTANT, Graph
from autograd_core.compiler.llvm.ir import Function, Int
from autograd_core.compiler.llvm.library import call_library
from autograd_core.op import Op

_ARITHMETIC = {ops.add: "fadd", ops.subtract: "fsub", ops.multiply: "fmul", ops.divide: "fdiv"}
_INTRINSICS = {ops.absolute: "fabs", ops.sqrt: "sqrt", ops.floor: "floor"}
_LOGIC = {ops.logical_and: "and", ops.logical_or: "or"}
_TESTS = {
    ops.less: "olt",
    ops.less_equal: "ole",
    ops.greater: "ogt",
    ops.greater_equal: "oge",
    ops.equal: "oeq",
    ops.not_equal: "une",
}


class Mask(str):
    """A register that holds a condition as bits. It becomes 0.0 or 1.0 only where it must."""


class Lanes:
    """Writes into a function at one vector width."""

    flags = ""  # None of LLVM's fast-math flags, unless a loop's tangents allow one.

    def __init__(self, function: Function, width: int) -> None:
        self.f, self.width = function, width
        self.real, self.bits, self.flag = map(self.of, ("double", "i64", "i1"))
        self._suffix = "f64" if width == 1 else f"v{width}f64"

    def of(self, kind: str) -> str:
        """The type that has a `kind` in each lane."""
        return kind if self.width == 1 else f"<{self.width} x {kind}>"

    def constant(self, number: float) -> str:
        """A number in every lane."""
        text = "0x" + struct.pack(">d", number).hex()
        return text if self.width == 1 else f"splat (double {text})"

    def splat(self, scalar: Int, kind: str = "double") -> str:
        """A scalar register's value in every lane."""
        if self.width == 1:
            return str(scalar)
        vector = self.of(kind)
        first = self.f.let(f"insertelement {vector} poison, {kind} {scalar}, i64 0")
        return self.f.let(
            f"shufflevector {vector} {first}, {vector} poison, {self.of('i32')} zeroinitializer"
        )

    def load(self, base: str, offset: Int = 0) -> str:
        return self.f.load(base, offset, self.real)

    def broadcast(self, base: str, offset: Int = 0) -> str:
        """One number from memory, in every lane."""
        return self.splat(self.f.load(base, offset, "double"))

    def load_first(self, address: str, mask: str) -> str:
        """A load that touches only the lanes in `mask`, and has zeros in the others."""
        arguments = f"ptr {address}", "i32 8", f"{self.flag} {mask}", f"{self.real} zeroinitializer"
        return self.f.call(f"llvm.masked.load.{self._suffix}.p0", *arguments, returns=self.real)

    def store(self, value: str, base: str, offset: Int = 0) -> None:
        self.f.store(self.number(value), base, offset, self.real)

    def overwrite(self, value: str, base: str, offset: Int = 0) -> None:
        """`store`, where some lanes may keep what they held. A masked store is slow on AMD."""
        self.f.store(self.number(value), base, offset, f"volatile {self.real}")

    def first(self, count: Int) -> Mask:
        """The mask of the first `count` lanes."""
        if self.width == 1:
            return Mask(self.f.test(0, "slt", count))
        lanes = ", ".join(f"i64 {lane}" for lane in range(self.width))
        return Mask(self.f.let(f"icmp slt {self.bits} <{lanes}>, {self.splat(count, 'i64')}"))

    def shuffle(self, a: str, b: str, picks: Sequence[int]) -> str:
        """The lanes of `a` and `b`, counted through both, that `picks` names."""
        order = ", ".join(f"i32 {pick}" for pick in picks)
        return self.f.let(
            f"shufflevector {self.real} {a}, {self.real} {b}, {self.of('i32')} <{order}>"
        )

    def lane(self, value: str, lane: Int) -> str:
        """One lane's number, as a scalar."""
        if self.width == 1:
            return self.number(value)
        return self.f.let(f"extractelement {self.real} {self.number(value)}, i64 {lane}")

    def joined(self, scalars: Sequence[str]) -> str:
        """Scalars side by side, and zeros in any lanes that are left."""
        if self.width == 1:
            return scalars[0]
        vector = "zeroinitializer"
        for lane, scalar in enumerate(scalars):
            vector = self.f.let(f"insertelement {self.real} {vector}, double {scalar}, i64 {lane}")
        return vector

    def sum(self, value: str) -> str:
        """The sum of the lanes, as a scalar."""
        span = self.width // 2
        while span:
            other = self.shuffle(value, value, [lane ^ span for lane in range(self.width)])
            value, span = self.apply(ops.add, value, other), span // 2
        return self.lane(value, 0)

    def any(self, mask: str) -> str:
        """Whether the mask holds in any lane, as a scalar."""
        if self.width == 1:
            return mask
        name = f"llvm.vector.reduce.or.v{self.width}i1"
        return self.f.call(name, f"{self.flag} {mask}", returns="i1")

    def negated(self, mask: str) -> Mask:
        """The other lanes."""
        true = "true" if self.width == 1 else "splat (i1 true)"
        return Mask(self.f.let(f"xor {self.flag} {mask}, {true}"))

    def intrinsic(self, name: str, *operands: str) -> str:
        arguments = [f"{self.real} {self.number(operand)}" for operand in operands]
        return self.f.call(f"llvm.{name}.{self._suffix}", *arguments, returns=self.real)

    def number(self, value: str) -> str:
        """A register as float64s."""
        if type(value) is not Mask:
            return value
        return self.apply(ops.where, value, self.constant(1.0), self.constant(0.0))

    def mask(self, value: str) -> str:
        """A register as a condition."""
        return value if type(value) is Mask else self.apply(ops.not_equal, value, self.constant(0))

    def apply(self, op: Op, *operands: str) -> str:
        """One machine op."""
        let, real = self.f.let, self.real
        if op in _ARITHMETIC:
            a, b = operands
            return let(f"{_ARITHMETIC[op]}{self.flags} {real} {self.number(a)}, {self.number(b)}")
        if op is ops.where:
            a, b = map(self.number, operands[1:])
            return let(f"select {self.flag} {self.mask(operands[0])}, {real} {a}, {real} {b}")
        if op in _LOGIC:
            return Mask(let(f"{_LOGIC[op]} {self.flag} {', '.join(map(self.mask, operands))}"))
        numbers = [self.number(operand) for operand in operands]
        if op in _TESTS:
            return Mask(let(f"fcmp {_TESTS[op]} {real} {', '.join(numbers)}"))
        if op in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[op], *numbers)
        if op is ops.negative:
            return let(f"fneg {real} {numbers[0]}")
        if op is ops.positive:
            return numbers[0]
        if op is random.draw:
            return self._draw(numbers[0])
        return self.library(op, numbers)

    def _draw(self, position: str) -> str:
        def step(instruction: str, bits: str, number: int) -> str:
            operand = number if self.width == 1 else f"splat (i64 {number})"
            return self.f.let(f"{instruction} {self.bits} {bits}, {operand}")

        bits = self.f.let(f"bitcast {self.real} {position} to {self.bits}")
        for factor, shift in random.ROUNDS:
            bits = step("mul", bits, factor)
            bits = self.f.let(f"xor {self.bits} {bits}, {step('lshr', bits, shift)}")
        bits = step("or", step("lshr", bits, 12), 1023 << 52)  # A float from 1 up to 2.
        above = self.f.let(f"bitcast {self.bits} {bits} to {self.real}")
        return self.apply(ops.subtract, above, self.constant(1.0))

    def library(self, op: Op, operands: Sequence[str]) -> str:
        """Call the function of the C library or of SciPy for an op, lane by lane."""
        f = self.f
        if self.width == 1:
            return call_library(f, op, operands)
        with f.loop(self.width) as loop:
            result, lane = loop.carry(self.real, "zeroinitializer"), f"i64 {loop.index}"
            scalars = [f.let(f"extractelement {self.real} {x}, {lane}") for x in operands]
            one = Lanes(f, 1).library(op, scalars)
            loop.update(result, f.let(f"insertelement {self.real} {result}, double {one}, {lane}"))
        return result


def evaluate(lanes: Lanes, graph: Graph, values: dict[int, str], chosen: list[bool]) -> None:
    """Write the chosen nodes that have no register yet."""
    for node, kind in enumerate(graph.kinds):
        if kind is CONSTANT and node not in values:
            values[node] = lanes.constant(graph.details[node])
        elif isinstance(kind, Op) and chosen[node] and node not in values:
            values[node] = lanes.apply(kind, *[values[x] for x in graph.operands[node]])
