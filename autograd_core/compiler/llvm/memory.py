"""Write the reads and writes whose place is known only when the code runs, and so is checked.

A read past an end gives 0. It comes from a side of a choice that was not taken, or from a row that
fails a guard, so nobody sees it.
"""

import ctypes
import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from autograd_core import ops
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import GATHER, LOAD, READ, SCATTER, Kind
from autograd_core.compiler.llvm.dyads import Dyads
from autograd_core.compiler.llvm.interpreter import (
    State,
    call_python,
    holding_the_gil,
    postpone_exception,
    python,
    stop,
)
from autograd_core.compiler.llvm.ir import Function, Int, place, pointer
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.lookups import Lookups
from autograd_core.compiler.passes.products import padded

LARGEST_ARRAY = 1 << 29  # In numbers. A row that needs a longer array runs eagerly.
_FUEL = 1 << 27  # The steps that loops run between two looks for Ctrl-C: about 30 ms.
_ZEROS, _NOWHERE = np.zeros(32), np.zeros(32)  # To read, and to write, in place of an entry.

STOP = ctypes.c_int64()
"""While this is not 0, native loops on every thread end early."""


class Array(ctypes.Structure):
    """A growing array. Each of its entries has a number for each lane."""

    _fields_ = (
        ("owner", ctypes.py_object),  # The bytearray that it is in.
        ("start", ctypes.c_void_p),
        ("used", ctypes.c_int64),
        ("room", ctypes.c_int64),
    )


@dataclass
class Layout:
    """Where the functions of one kernel find things. `width` rows share a vector."""

    lookups: Lookups
    width: int
    tile: int  # How far apart the slots are.
    words: int = 0  # The size of the slots.
    arrays: dict[Hashable, int] = field(default_factory=dict)  # Each one's place in the state.
    dyads: Dyads = field(default_factory=Dyads)
    referenced: list[Any] = field(default_factory=list)  # What must live as long as the code.

    def reserve(self, words: int) -> int:
        """Room among the slots."""
        self.words += padded(words)
        return self.words - padded(words)

    def new_state(self) -> State:
        """A `State` with empty arrays."""
        state: State = _state_with(len(self.arrays))()
        for array in state.arrays:
            array.owner = bytearray()
        return state


@functools.cache
def _state_with(arrays: int) -> Any:
    return type("State", (State,), {"_fields_": [("arrays", Array * arrays)]})


class Spread(Enum):
    """How a number differs from lane to lane."""

    SAME = auto()
    RISING = auto()  # By one.
    ANY = auto()


class Register(NamedTuple):
    """A number in a register, which is a scalar if its spread is `SAME`."""

    name: str
    spread: Spread = Spread.SAME
    whole: str = ""  # For an index: its first lane as an integer, if that is at hand.

    @property
    def wide(self) -> bool:
        return self.spread is not Spread.SAME


class Memory:
    """Writes accesses into a function that has the parameters of a block."""

    def __init__(self, lanes: Lanes, layout: Layout) -> None:
        self.lanes, self.f, self.layout = lanes, lanes.f, layout
        self.scalar = Lanes(lanes.f, 1)

    def start_call(self) -> None:
        """Reset the state, in the function that has the frame."""
        for name, first in ("fuel", _FUEL), ("stopped", 0):
            self.f.store(first, "%state", place(State, name))
        self.f.store("%tables", "%state", place(State, "tables"), "ptr")

    def empty_arrays(self) -> None:
        """Let every array read as zeros."""
        for word in self.layout.arrays.values():
            self.f.store(0, "%state", word + place(Array, "used"))

    def stopped(self) -> str:
        """Whether this call has been given up."""
        return self.f.test(self.f.load("%state", place(State, "stopped")), "ne", 0)

    def spend(self, steps: int) -> str:
        """Count a trip's steps, and now and then look for Ctrl-C. Returns whether to go on."""
        f = self.f
        fuel = f.sub(f.load("%state", place(State, "fuel")), steps)
        f.store(fuel, "%state", place(State, "fuel"))
        empty, refuel = f.test(fuel, "slt", 0), self._helper("refuel", "", "i1")
        return f.unless_rarely(
            empty, "i1", "true", lambda: f.call(refuel, "ptr %state", returns="i1")
        )

    def read(self, kind: Kind, name: Any, index: Register) -> Register:
        """A `READ`, `LOAD` or `GATHER`."""
        by_row = kind is LOAD and self.layout.width > 1
        if index.wide and kind is GATHER:
            return Register(self.layout.lookups.read(self.lanes, index.name), Spread.ANY)
        if index.wide:
            return Register(self._read_each(kind, name, index, by_row), Spread.ANY)
        source = self._source(kind, name, self._first(index))
        if by_row:
            return Register(self.lanes.load(source), Spread.ANY)
        return Register(self.scalar.load(source))

    def _read_each(self, kind: Kind, name: Any, index: Register, by_row: bool) -> str:
        lanes, f = self.lanes, self.f

        def lane_by_lane() -> str:
            numbers = [f.whole(lanes.lane(index.name, lane)) for lane in range(lanes.width)]
            sources = [self._source(kind, name, number) for number in numbers]
            return lanes.joined([self.scalar.load(x, by_row * i) for i, x in enumerate(sources)])

        if index.spread is Spread.ANY:
            return lane_by_lane()
        start, length = self.extent(kind, name)
        first = self._first(index)
        ends = [f.test(f.add(first, offset), "ult", length) for offset in (0, lanes.width - 1)]
        inside = f.let(f"and i1 {ends[0]}, {ends[1]}")
        together = lanes.load(
            f.select(inside, "ptr", f.at(start, first), pointer(_ZEROS.ctypes.data))
        )
        return f.unless_rarely(f.let(f"xor i1 {inside}, true"), lanes.real, together, lane_by_lane)

    def write(self, kind: Kind, name: Any, index: Register, number: str, condition: str) -> None:
        """A `STORE` or `SCATTER`, in the lanes where the condition holds, if there is one."""
        lanes, scalar, f = self.lanes, self.scalar, self.f
        if type(name) is Call:
            self._call(name, lanes.number(condition or lanes.constant(1.0)))
            return
        if not index.wide and kind is not SCATTER:
            if not condition:
                lanes.store(number, self._target(name, self._first(index)))
                return
            mask = lanes.mask(condition)
            with f.when(mask if lanes.width == 1 else lanes.any(mask)):
                target = self._target(name, self._first(index))
                lanes.store(lanes.apply(ops.where, mask, number, lanes.load(target)), target)
            return
        condition = condition or lanes.constant(1.0)
        where = index.name if index.wide else lanes.splat(index.name)
        if kind is SCATTER:  # All rows share the sums, so a lane without one must add nothing.
            condition = lanes.apply(ops.logical_and, condition, lanes.first("%count"))
            self.layout.lookups.add(lanes, lanes.number(where), number, condition)
            return
        registers = [lanes.number(x) for x in (where, number, condition)]
        with f.loop(lanes.width) as loop:
            at, term, holds = (lanes.lane(x, loop.index) for x in registers)
            with f.when(scalar.mask(holds)):
                scalar.store(term, self._target(name, f.whole(at)), loop.index)

    def write_run(self, name: Hashable, index: Register, numbers: str, mask: str) -> None:
        """The `STORE`s of one row's trips, which are in the lanes, at places that rise by one."""
        lanes, first = self.lanes, self._first(index)
        self._target(name, str(self.f.add(first, lanes.width - 1)))
        target = self._target(name, first)

        def merged() -> str:
            return lanes.apply(ops.where, mask, numbers, lanes.load(target))

        # A store under a mask is slow on some processors, and only the last trips need one.
        short = lanes.any(lanes.negated(mask))
        lanes.store(self.f.unless_rarely(short, lanes.real, lanes.number(numbers), merged), target)

    def _first(self, index: Register) -> str:
        lanes = self.lanes if index.wide else self.scalar
        return index.whole or self.f.whole(lanes.lane(index.name, 0))

    def _call(self, call: Call, condition: str) -> None:
        lanes, scalar, f = self.lanes, self.scalar, self.f
        run = functools.partial(call.run_in_lane, lanes.width)
        self.layout.referenced.append(run)
        with f.loop(lanes.width) as loop:
            holds = lanes.lane(condition, loop.index) if lanes.width > 1 else condition
            with f.when(scalar.mask(holds)):
                arguments = ["double " + f.real(loop.index)]
                for buffer in call.buffers:
                    self._target(buffer.name, str(buffer.size - 1))
                    owner = f.load(self._array(buffer.name), place(Array, "owner"), "ptr")
                    arguments.append(f"ptr {owner}")
                with f.when(f.let(f"xor i1 {self.stopped()}, true")):
                    call_python(f, run, arguments)

    def _array(self, name: Hashable) -> str:
        arrays = self.layout.arrays
        word = (ctypes.sizeof(State) + len(arrays) * ctypes.sizeof(Array)) // 8
        return self.f.once(f"getelementptr i64, ptr %state, i64 {arrays.setdefault(name, word)}")

    def extent(self, kind: Kind, name: Any) -> tuple[str, str]:
        """Where a table or an array starts, and its length."""
        f = self.f
        if kind is LOAD:
            array = self._array(name)
            return f.load(array, place(Array, "start"), "ptr"), f.load(array, place(Array, "used"))
        tables = f.once("load ptr, ptr %state")
        start, length = (
            f.once(f"getelementptr i64, ptr {tables}, i64 {2 * name + i}") for i in (0, 1)
        )
        return f.once(f"load ptr, ptr {start}"), f.once(f"load i64, ptr {length}")

    def _source(self, kind: Kind, name: Any, index: str) -> str:
        f = self.f
        if kind is GATHER:
            return f.at("%weights", self.layout.lookups.place(f, index))
        start, length = self.extent(kind, name)
        entry = f.at(start, f.mul(index, 1 if kind is READ else self.layout.width))
        return f.select(f.test(index, "ult", length), "ptr", entry, pointer(_ZEROS.ctypes.data))

    def _target(self, name: Hashable, index: str) -> str:
        """Where an entry is, once the array has grown to hold it."""
        f, (start, used) = self.f, self.extent(LOAD, name)
        grow = self._helper("grow", ", ptr %array, i64 %index", "ptr")
        arguments = "ptr %state", f"ptr {self._array(name)}", f"i64 {index}"
        entry = f.at(start, f.mul(index, self.layout.width))
        beyond = f.test(index, "uge", used)
        return f.unless_rarely(
            beyond, "ptr", entry, lambda: f.call(grow, *arguments, returns="ptr")
        )

    def _helper(self, name: str, parameters: str, returns: str) -> str:
        if name not in self.f.module.functions:
            f = self.f.module.function(name, "ptr %state" + parameters, returns)
            _write_refuel(f) if name == "refuel" else _write_grow(f, self.layout.width)
        return name


def _write_refuel(f: Function) -> None:
    told = f.let(f"load atomic i64, ptr {pointer(ctypes.addressof(STOP))} monotonic, align 8")
    stopped = f.let(f"or i64 {told}, {f.load('%state', place(State, 'stopped'))}")
    with f.when(f.test(stopped, "ne", 0)):
        stop(f)
        f.leave("i1 false")
    f.store(_FUEL, "%state", place(State, "fuel"))
    with holding_the_gil(f):
        quiet = f.let(f"icmp eq i32 {python(f, 'PyErr_CheckSignals', returns='i32')}, 0")
        with f.when(f.let(f"xor i1 {quiet}, true")):
            postpone_exception(f)
    f.do(f"ret i1 {quiet}")


def _write_grow(f: Function, width: int) -> None:
    def give_up_if(condition: str) -> None:
        with f.when(condition):
            stop(f)
            f.leave(f"ptr {pointer(_NOWHERE.ctypes.data)}")

    def size(entries: Int) -> str:
        return f"i64 {f.mul(entries, 8 * width)}"

    start, used, room = (f.at("%array", place(Array, name)) for name in ("start", "used", "room"))
    give_up_if(f.test("%index", "uge", LARGEST_ARRAY // width))
    before, after = f.load(used), f.add("%index", max(256 // width, 32))
    with f.when(f.test(after, "sgt", f.load(room))):
        more = f.mul(after, 2)
        owner = f"ptr {f.load('%array', place(Array, 'owner'), 'ptr')}"
        with holding_the_gil(f):
            status = python(f, "PyByteArray_Resize", owner, size(more), returns="i32")
            python(f, "PyErr_Clear")
            f.store(python(f, "PyByteArray_AsString", owner, returns="ptr"), start, 0, "ptr")
        give_up_if(f.let(f"icmp ne i32 {status}, 0"))
        f.store(more, room)
    base = f.load(start, 0, "ptr")
    fresh = f"ptr {f.at(base, f.mul(before, width))}", "i8 0", size(f.sub(after, before))
    f.call("llvm.memset.p0.i64", *fresh, "i1 false")
    f.store(after, used)
    f.do(f"ret ptr {f.at(base, f.mul('%index', width))}")
