"""Write the loop over batches: gradient, then update rule, on any number of threads.

A step has phases, and each phase has a fixed number of shares. A thread claims a share with an
atomic exchange, its own first, and waits only for shares that another thread is working on. So
one thread alone can finish, and the result depends on the number of shares but never on timing.
"""

import ctypes
import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial, reduce

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.graph import CONSTANT, Graph
from autograd_core.compiler.llvm import ir, rows
from autograd_core.compiler.llvm.ir import Function, Int, Module
from autograd_core.compiler.llvm.lanes import Lanes, Mask
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.products import ALIGNMENT, Model
from autograd_core.op import Op


class Frame(ctypes.Structure):
    """What the function `descend` finds at its argument. Each field is eight bytes long."""

    _fields_ = (
        ("steps", ctypes.c_int64),  # How many to make.
        ("steps_before", ctypes.c_int64),
        ("order", ctypes.c_void_p),  # Step `i` uses the rows `order[bounds[i]:bounds[i + 1]]`...
        ("positions", ctypes.c_void_p),  # (where each of those starts to draw)
        ("bounds", ctypes.c_void_p),
        ("rates", ctypes.c_void_p),
        ("losses", ctypes.c_void_p),  # ...and writes their summed loss to `losses[i]`.
        ("weights", ctypes.c_void_p),
        ("state", ctypes.c_void_p),  # This and `settings` are stacks of arrays like `weights`.
        ("settings", ctypes.c_void_p),
        ("trained", ctypes.c_void_p),  # A byte for each weight: -1, or 0 if it is held fixed.
        ("max_norm", ctypes.c_double),
        ("frames", ctypes.c_void_p),  # For each share a frame for `rows`, `SPACING` apart.
        ("signals", ctypes.c_void_p),
        ("thread", ctypes.c_int64),  # The share to claim first.
    )


SPACING = 16  # Words between things that different threads write, to keep cache lines apart.
FAILED, FINISHED, CLAIMS = 0, SPACING, 2 * SPACING
"""Places in `signals`, which starts as zeros: one more than the step that failed, the number of
shares done, and for each share the next phase in which it can be claimed."""

_LOSS, _MISSES, _SQUARES = 0, 1, 2  # Places in a share's sums, after the gradient.
_SPINS = 2000
_FLUSH_STEPS = 64
_AHEAD = 96  # How many weights ahead the update prefetches.


@dataclass
class Update:
    """An update rule as a graph.

    Its first nodes are inputs: the rate, the step, the batch's size, the squared norm of its summed
    gradient, the norm to clip to; then a weight's summed gradient, itself, its state and settings.
    """

    graph: Graph
    results: list[int]  # The new weight, then the new state.
    settings: int
    clips: bool

    def key(self) -> Hashable:
        """Equal for two rules only if the same native code serves both."""
        return self.graph.key(), *self.results, self.settings


class StepsWriter:
    """Writes `descend` into a module that already has `rows`."""

    def __init__(self, module: Module, model: Model, update: Update, shares: int, width: int):
        self.module, self.size, self.update = module, model.trainable, update
        self.shares, self.row_width, self.pitch = shares, width, len(model.buffer)
        phases = [self._gradient, *([self._norm] if update.clips else []), self._update]
        for write in phases:
            f = module.function(write.__name__[1:] + "_phase", "ptr %frame, i64 %step, i64 %share")
            f.unpack(Frame, "%frame")
            write(f)
        self._descend([write.__name__[1:] + "_phase" for write in phases])

    def _descend(self, phases: list[str]) -> None:
        f = self.module.function("descend", "ptr %frame")
        f.unpack(Frame, "%frame")
        with f.loop("%steps") as step:
            for i, name in enumerate(phases):
                arguments = "ptr %frame", f"i64 {step.index}"
                if self.shares == 1:
                    f.call(name, *arguments, "i64 0")
                    continue
                phase = f.add(f.mul(step.index, len(phases)), i)
                with f.loop(self.shares) as turn:
                    share = f.let(f"urem i64 {f.add('%thread', turn.index)}, {self.shares}")
                    with f.when(self._claim(f, share, phase)):
                        f.call(name, *arguments, f"i64 {share}")
                        f.let(f"atomicrmw add ptr {f.at('%signals', FINISHED)}, i64 1 release")
                self._wait(f, f.mul(f.add(phase, 1), self.shares))
            with f.when(f.test(_signal(f, FAILED), "ne", 0)):
                f.leave()

    @staticmethod
    def _claim(f: Function, share: Int, phase: Int) -> str:
        claim = f.at("%signals", f.add(f.mul(share, SPACING), CLAIMS))
        swap = f.let(f"cmpxchg ptr {claim}, i64 {phase}, i64 {f.add(phase, 1)} acquire monotonic")
        return f.let(f"extractvalue {{i64, i1}} {swap}, 1")

    @staticmethod
    def _wait(f: Function, finished: Int) -> None:
        done = f.fresh()
        with f.loop(sys.maxsize) as spin:
            with f.when(f.test(_signal(f, FINISHED), "sge", finished)):
                f.do(f"br label {done}")
                f.label(f.fresh())
            if sys.platform != "win32":
                # The thread that we wait for may need this very core.
                with f.when(f.test(spin.index, "sgt", _SPINS)):
                    f.call("sched_yield", returns="i32")
        f.do(f"br label {done}")
        f.label(done)

    def _portion(self, f: Function, total: Int, unit: int) -> tuple[Int, Int]:
        """Where this share of `total` things starts and stops, in whole units but for the last."""
        units = f.div(f.add(total, unit - 1), unit)
        cuts = [f.div(f.mul(units, f.add("%share", i)), self.shares) for i in (0, 1)]
        return f.min(f.mul(cuts[0], unit), total), f.min(f.mul(cuts[1], unit), total)

    @staticmethod
    def _batch(f: Function) -> tuple[Int, Int]:
        start = f.load("%bounds", "%step")
        return start, f.sub(f.load("%bounds", f.add("%step", 1)), start)

    @staticmethod
    def _sums(f: Function, share: Int) -> str:
        return f.load("%frames", f.add(f.mul(share, SPACING), ir.place(rows.Frame, "sums")), "ptr")

    def _gradient(self, f: Function) -> None:
        first, count = self._batch(f)
        start, stop = self._portion(f, count, self.row_width)
        frame = f.at("%frames", f.mul("%share", SPACING))
        for name in "order", "positions":
            f.store(f.at(f"%{name}", f.add(first, start)), frame, ir.place(rows.Frame, name), "ptr")
        f.store(f.sub(stop, start), frame, ir.place(rows.Frame, "count"))
        with f.when(f.test(start, "eq", stop)):  # A short last batch leaves some shares empty.
            arguments = f"ptr {self._sums(f, '%share')}", "i8 0", f"i64 {8 * self.size}"
            f.call("llvm.memset.p0.i64", *arguments, "i1 false")
        f.call("rows", f"ptr {frame}")

    def _total(self, lanes: Lanes, sums: list[str], place: Int) -> str:
        """What the shares' sums add up to at a place."""
        total = lanes.load(sums[0], place)
        for other in sums[1:]:
            total = lanes.apply(ops.add, total, lanes.load(other, place))
        return total

    @staticmethod
    def _trained(lanes: Lanes, place: Int) -> Mask:
        f, kind = lanes.f, lanes.of("i8")
        address = f.let(f"getelementptr i8, ptr %trained, i64 {place}")
        flags = f.let(f"load {kind}, ptr {address}, align 1")
        # In the sign bits, which are what AVX selects by, the mask takes one instruction.
        flags = f.let(f"sext {kind} {flags} to {lanes.bits}")
        return Mask(f.let(f"icmp slt {lanes.bits} {flags}, zeroinitializer"))

    def _norm(self, f: Function) -> None:
        lanes = Lanes(f, self.module.target.width)
        sums = [self._sums(f, share) for share in range(self.shares)]
        start, stop = self._portion(f, self.size, ALIGNMENT)
        with f.loop(stop, start, lanes.width) as loop:
            squares = loop.carry(lanes.real, "zeroinitializer")
            total = self._total(lanes, sums, loop.index)
            grad = lanes.apply(
                ops.where, self._trained(lanes, loop.index), total, lanes.constant(0)
            )
            loop.update(squares, lanes.intrinsic("fmuladd", grad, grad, squares))
        f.store(lanes.sum(squares), self._sums(f, "%share"), self.size + _SQUARES, "double")

    def _update(self, f: Function) -> None:
        scalar, lanes = Lanes(f, 1), VectorLanes(f, self.module.target.width)
        graph, results = self.update.graph, self.update.results
        sums = [self._sums(f, share) for share in range(self.shares)]
        loss, misses, squares = (
            self._total(scalar, sums, self.size + place) for place in (_LOSS, _MISSES, _SQUARES)
        )
        with f.when(f.test("%share", "eq", 0)):
            scalar.store(loss, "%losses", "%step")

        # What is the same for every weight is computed once, before the loop.
        number = f.add("%steps_before", f.add("%step", 1))
        count, step = f.real(self._batch(f)[1]), f.real(number)
        common = [scalar.load("%rates", "%step"), step, count, squares, "%max_norm"]
        arrays = ["%weights", *[f.at("%state", i * self.pitch) for i in range(len(results) - 1)]]
        arrays += [f.at("%settings", i * self.pitch) for i in range(self.update.settings)]
        inputs = range(len(common), len(common) + 1 + len(arrays))
        varies = dependents(graph.operands, inputs)
        values = dict(enumerate(common))
        evaluate(scalar, graph, values, [not mark for mark in varies])
        values = {node: lanes.splat(scalar.number(value)) for node, value in values.items()}

        start, stop = self._portion(f, self.size, ALIGNMENT)
        with f.loop(stop, start, lanes.width) as loop:
            if self.shares > 1:  # These were last used by other cores, and are slow to come.
                for array in *sums, "%weights":
                    f.prefetch(f.at(array, f.add(loop.index, _AHEAD)), array == "%weights")
            old = [lanes.load(array, loop.index) for array in arrays]
            values.update(zip(inputs, [self._total(lanes, sums, loop.index), *old], strict=True))
            evaluate(lanes, graph, values, varies)
            trained = self._trained(lanes, loop.index)
            # x * 0 is 0 for a finite x, and NaN for any other. Should finite results overflow in
            # their sum, the false alarm only sends the step through Python.
            poison = loop.carry(lanes.real, "zeroinitializer")
            total = reduce(partial(lanes.apply, ops.add), [values[node] for node in results])
            total = lanes.apply(ops.where, trained, total, lanes.constant(0.0))
            loop.update(poison, lanes.intrinsic("fmuladd", total, lanes.constant(0.0), poison))
            for array, before, node in zip(arrays, old, results, strict=False):
                after = lanes.apply(ops.where, trained, values[node], before)
                # Unless it is volatile, this becomes a masked store, which is slow on AMD.
                f.store(after, array, loop.index, f"volatile {lanes.real}")

        with f.when(f.test(f.let(f"urem i64 {number}, {_FLUSH_STEPS}"), "eq", 0)):
            for array in arrays[1 : len(results)]:
                _flush(lanes, array, start, stop)

        checked = scalar.apply(ops.absolute, scalar.apply(ops.add, loss, lanes.sum(poison)))
        if self.update.clips:  # A norm that overflowed has clipped the gradient to nothing.
            checked = scalar.apply(ops.add, checked, squares)
        finite = scalar.apply(ops.less, checked, scalar.constant(math.inf))
        good = scalar.apply(ops.logical_and, finite, scalar.apply(ops.equal, misses, "0.0"))
        with f.when(f.let(f"xor i1 {good}, true")):
            failed = f.at("%signals", FAILED)
            f.do(f"store atomic i64 {f.add('%step', 1)}, ptr {failed} release, align 8")


def _flush(lanes: Lanes, array: str, start: Int, stop: Int) -> None:
    """Set subnormal numbers to 0.

    A dead unit's momentum decays until rounding holds it there, and arithmetic on it is slow.
    """
    with lanes.f.loop(stop, start, lanes.width) as loop:
        x = lanes.load(array, loop.index)
        tiny = lanes.apply(
            ops.less, lanes.apply(ops.absolute, x), lanes.constant(sys.float_info.min)
        )
        lanes.store(lanes.apply(ops.where, tiny, lanes.constant(0.0), x), array, loop.index)


def _signal(f: Function, place: int) -> str:
    return f.let(f"load atomic i64, ptr {f.at('%signals', place)} acquire, align 8")


def evaluate(lanes: Lanes, graph: Graph, values: dict[int, str], chosen: list[bool]) -> None:
    """Write the chosen nodes that have no register yet."""
    for node, kind in enumerate(graph.kinds):
        if kind is CONSTANT and node not in values:
            values[node] = lanes.constant(graph.details[node])
        elif isinstance(kind, Op) and chosen[node] and node not in values:
            values[node] = lanes.apply(kind, *[values[x] for x in graph.operands[node]])
