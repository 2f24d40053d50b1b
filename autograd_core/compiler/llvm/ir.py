"""Write LLVM assembly as text. llvmlite's own builder costs ten times as much an instruction."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_core.compiler.llvm.jit import Target

Int = int | str  # A number that is known now, or the register that will hold it.

_TYPES: dict[type, str] = {ctypes.c_int64: "i64", ctypes.c_double: "double", ctypes.c_void_p: "ptr"}
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 100000}'


class Module:
    """Functions to be compiled together, and the arrays whose addresses they contain."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.arrays: list[NDArray[Any]] = []

    def function(self, name: str, parameters: str, returns: str = "void") -> Function:
        """Start a function. `parameters` is in LLVM's syntax."""
        self.functions[name] = Function(self, name, parameters, returns)
        return self.functions[name]

    def array(self, numbers: ArrayLike, dtype: type = np.int64) -> str:
        """A pointer to a read-only array."""
        self.arrays.append(np.array(numbers, dtype))
        return pointer(self.arrays[-1].ctypes.data)

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions.values())])


def pointer(address: int) -> str:
    """An address as a constant."""
    return f"inttoptr (i64 {address} to ptr)"


def place(layout: type[ctypes.Structure], name: str) -> int:
    """Which word of a structure a field is."""
    return int(getattr(layout, name).offset) // 8


class Loop:
    """A loop that is being written."""

    def __init__(self, function: Function, entry: str) -> None:
        self._function, self._entry = function, entry
        self.carried: dict[str, list[str]] = {}
        self.index = ""
        self.after = function.fresh()

    def leave_unless(self, condition: str) -> None:
        """End the loop here if the condition fails. Its variables keep this trip's first values."""
        rest = self._function.fresh()
        self._function.do(f"br i1 {condition}, label {rest}, label {self.after}")
        self._function.label(rest)

    def carry(self, kind: str, first: Int) -> str:
        """A variable that starts as `first`. After the loop it holds its last value."""
        name = self._function.fresh()
        self.carried[name] = [kind, str(first), name]
        return name

    def update(self, variable: str, value: str) -> None:
        """Set what a variable holds on the next trip."""
        self.carried[variable][2] = value

    def phis(self, latch: str) -> str:
        """The lines that define the variables."""
        return "\n".join(
            f"{name} = phi {kind} [{first}, {self._entry}], [{later}, {latch}]"
            for name, (kind, first, later) in self.carried.items()
        )


class Function:
    """One function that is being written. Integers are i64 throughout."""

    def __init__(self, module: Module, name: str, parameters: str, returns: str) -> None:
        self.module, self.name = module, name
        self._head = f"define {returns} @{name}({parameters}) nounwind"
        if module.target.width > 2:  # Or a spilled register may straddle two cache lines.
            self._head += f" alignstack({8 * module.target.width})"
        self._tail = "ret void" if returns == "void" else ""
        self.lines: list[str] = []
        self._opening: dict[str, str] = {}
        self._names = 0
        self._block = "%entry"

    def __str__(self) -> str:
        opening = [f"{name} = {instruction}" for instruction, name in self._opening.items()]
        return "\n".join([self._head + " {", "entry:", *opening, *self.lines, self._tail, "}"])

    def tune_for_any(self) -> None:
        """Do not order the instructions for this processor, which reorders them anyway."""
        self._head += ' "tune-cpu"="generic"'

    def fresh(self) -> str:
        """An unused name."""
        self._names += 1
        return f"%v{self._names}"

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        """Add an instruction, and return the name of its result."""
        self._names += 1
        name = f"%v{self._names}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def once(self, instruction: str) -> str:
        """Like `let`, but at the function's start, and only the first time."""
        if instruction not in self._opening:
            self._opening[instruction] = self.fresh()
        return self._opening[instruction]

    def unpack(self, layout: type[ctypes.Structure], address: str) -> None:
        """Load each field of a structure of eight-byte words into the register of its name."""
        for name, kind, *_ in layout._fields_:
            self.do(f"%{name} = load {_TYPES[kind]}, ptr {self.at(address, place(layout, name))}")

    def call(self, name: str, *arguments: str, returns: str = "void") -> str:
        """Call a function with typed arguments, declaring it if it is not this module's."""
        if name.isidentifier() or name.startswith("llvm."):
            if name not in self.module.functions and name not in self.module.declarations:
                kinds = ", ".join(map(_type_of, arguments))
                self.module.declarations[name] = f"declare {returns} @{name}({kinds})"
            name = "@" + name
        instruction = f"call {returns} {name}({', '.join(arguments)})"
        if returns != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.let(f"add nsw i64 {a}, {b}")

    def sub(self, a: Int, b: Int) -> Int:
        return self.let(f"sub nsw i64 {a}, {b}")

    def mul(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return a if b == 1 else self.let(f"mul nsw i64 {a}, {b}")

    def div(self, a: Int, b: Int) -> Int:
        return self.let(f"udiv i64 {a}, {b}")

    def min(self, a: Int, b: Int) -> Int:
        return self.call("llvm.smin.i64", f"i64 {a}", f"i64 {b}", returns="i64")

    def max(self, a: Int, b: Int) -> Int:
        return self.call("llvm.smax.i64", f"i64 {a}", f"i64 {b}", returns="i64")

    def test(self, a: Int, relation: str, b: Int) -> str:
        """Compare integers: `relation` is eq, ne, slt and so on."""
        return self.let(f"icmp {relation} i64 {a}, {b}")

    def at(self, base: str, offset: Int) -> str:
        """The address `offset` eight-byte words after `base`."""
        return base if offset == 0 else self.let(f"getelementptr i64, ptr {base}, i64 {offset}")

    def load(self, base: str, offset: Int = 0, kind: str = "i64") -> str:
        """Read from an array of eight-byte words."""
        return self.let(f"load {kind}, ptr {self.at(base, offset)}, align 8")

    def store(self, value: Int, base: str, offset: Int = 0, kind: str = "i64") -> None:
        """Write to an array of eight-byte words."""
        self.do(f"store {kind} {value}, ptr {self.at(base, offset)}, align 8")

    def prefetch(self, address: str, to_write: bool) -> None:
        """Ask for a cache line ahead of its use. The address need not be valid."""
        self.call("llvm.prefetch.p0", f"ptr {address}", f"i32 {to_write:d}", "i32 3", "i32 1")

    def label(self, name: str) -> None:
        """Start a basic block."""
        self._block = name
        self.do(f"{name[1:]}:")

    @contextmanager
    def repeat(self, start: Int = 0, step: Int = 1) -> Iterator[Loop]:
        """`for loop.index in itertools.count(start, step)`."""
        head, loop = self.fresh(), Loop(self, self._block)
        loop.index = loop.carry("i64", start)
        self.do(f"br label {head}")
        self.label(head)
        phis = len(self.lines)
        self.do("")
        yield loop
        loop.update(loop.index, str(self.add(loop.index, step)))
        self.do(f"br label {head}")
        self.lines[phis] = loop.phis(self._block)
        self.label(loop.after)

    @contextmanager
    def loop(self, stop: Int, start: Int = 0, step: Int = 1) -> Iterator[Loop]:
        """`for loop.index in range(start, stop, step)`."""
        with self.repeat(start, step) as loop:
            loop.leave_unless(self.test(loop.index, "slt", stop))
            yield loop

    @contextmanager
    def when(self, condition: str, rarely: bool = False) -> Iterator[None]:
        """`if condition:`."""
        body, after = self.fresh(), self.fresh()
        self.do(f"br i1 {condition}, label {body}, label {after}{_RARELY * rarely}")
        self.label(body)
        yield
        self.do(f"br label {after}")
        self.label(after)

    def cases(self, number: Int, count: int) -> Iterator[None]:
        """`match number:`, which is below `count`. Each case is written in one turn of a `for`."""
        *starts, after = [self.fresh() for _ in range(count + 1)]
        table = " ".join(f"i64 {i}, label {start}" for i, start in enumerate(starts))
        self.do(f"switch i64 {number}, label {after} [{table}]")
        for start in starts:
            self.label(start)
            yield
            self.do(f"br label {after}")
        self.label(after)

    def unless_rarely(self, condition: str, kind: str, usual: str, rare: Callable[[], str]) -> str:
        """`rare() if condition else usual`."""
        before = self._block
        with self.when(condition, rarely=True):
            value, within = rare(), self._block
        return self.let(f"phi {kind} [{usual}, {before}], [{value}, {within}]")

    def either(
        self, condition: str, *sides: Callable[[], Sequence[tuple[str, str]]], rarely: bool = False
    ) -> list[str]:
        """`sides[0]() if condition else sides[1]()`. Each gives the types and names of values."""
        starts, after, ends = [self.fresh(), self.fresh()], self.fresh(), []
        self.do(f"br i1 {condition}, label {starts[0]}, label {starts[1]}{_RARELY * rarely}")
        for start, side in zip(starts, sides, strict=True):
            self.label(start)
            ends.append([(kind, f"[{name}, {self._block}]") for kind, name in side()])
            self.do(f"br label {after}")
        self.label(after)
        return [self.let(f"phi {kind} {a}, {b}") for (kind, a), (_, b) in zip(*ends, strict=True)]

    def select(self, condition: str, kind: str, a: Int, b: Int) -> str:
        return self.let(f"select i1 {condition}, {kind} {a}, {kind} {b}")

    def whole(self, number: str) -> str:
        """A float64 as an integer. One that is out of range gives any integer at all."""
        return self.let(f"freeze i64 {self.let(f'fptosi double {number} to i64')}")

    def count(self, number: str) -> str:
        """A float64 that counts trips, and may be infinite, as an integer."""
        return self.call("llvm.fptosi.sat.i64.f64", f"double {number}", returns="i64")

    def real(self, integer: Int) -> str:
        """An integer as a float64."""
        return self.let(f"sitofp i64 {integer} to double")

    def leave(self, value: str = "void") -> None:
        """Return from inside a `when`."""
        self.do(f"ret {value}")
        self.label(self.fresh())


def _type_of(argument: str) -> str:
    return argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split()[0]
