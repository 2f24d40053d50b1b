"""Write the loop over batches: gradient, then update rule, on any number of threads."""

import ctypes
import math
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, reduce

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.costs import Shares
from autograd_core.compiler.graph import INPUT, Graph
from autograd_core.compiler.llvm import ir, rows
from autograd_core.compiler.llvm.ir import Function, Int
from autograd_core.compiler.llvm.lanes import Lanes, Mask, evaluate
from autograd_core.compiler.llvm.lookups import PAGE, clear
from autograd_core.compiler.passes.products import ALIGNMENT
from autograd_core.compiler.training import team
from autograd_core.compiler.training.roots import SharedRoots
from autograd_core.compiler.training.team import SPACING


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


_LOSS, _MISSES, _SQUARES = 0, 1, 2  # Places in a share's sums, after the gradient.
_FLUSH_STEPS = 64
_TOTAL, _WEIGHT = 5, 6  # Among the inputs of an `Update`.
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

    @property
    def rests(self) -> bool:
        """Whether it leaves alone a weight that has no gradient, as plain descent does."""
        graph, zeros = self.graph, {_TOTAL}
        varies = dependents(graph.operands, graph.nodes(INPUT)[_TOTAL:])
        for node, behind in enumerate(graph.operands):
            others = [x for x in behind if x not in zeros]
            scales = graph.kinds[node] in (ops.multiply, ops.negative) and len(others) < len(behind)
            if scales and not any(varies[x] for x in others):
                zeros.add(node)
        weight, *state = self.results
        moves = graph.kinds[weight] in (ops.add, ops.subtract) and not state
        return moves and graph.operands[weight][0] == _WEIGHT and graph.operands[weight][1] in zeros


class StepsWriter:
    """Writes `descend` into a module that already has `rows`.

    `partly` says that some of the weights are held fixed.
    """

    def __init__(
        self, writer: rows.RowsWriter, update: Update, shares: Shares, partly: bool
    ) -> None:
        self.module, self.lookups = writer.module, writer.layout.lookups
        self.size, self.pitch = writer.model.trainable, len(writer.model.buffer)
        self.update, self.shares, self.partly = update, shares.weights, partly
        self.gradients = shares.rows
        phases = [self._gradient, *([self._norm] if update.clips else []), self._update]
        names = [write.__name__[1:] + "_phase" for write in phases]
        for name, write in zip(names, phases, strict=True):
            f = self.module.function(name, "ptr %frame, i64 %step, i64 %share")
            f.unpack(Frame, "%frame")
            write(f)
        self._descend(names)

    def _descend(self, phases: list[str]) -> None:
        f = self.module.function("descend", "ptr %frame")
        f.unpack(Frame, "%frame")

        def run(name: str, share: Int) -> None:
            f.call(name, "ptr %frame", f"i64 {step.index}", f"i64 {share}")

        with f.loop("%steps") as step:
            for i, name in enumerate(phases):
                phase = f.add(f.mul(step.index, len(phases)), i)
                team.share_out(f, self.shares, phase, partial(run, name))
            with f.when(team.has_failed(f)):
                f.leave()

    @staticmethod
    def _portion(f: Function, shares: int, total: Int, unit: int) -> tuple[Int, Int]:
        """Where this share of `total` things starts and stops, in whole units but for the last."""
        units = f.div(f.add(total, unit - 1), unit)
        cuts = [f.div(f.mul(units, f.add("%share", i)), shares) for i in (0, 1)]
        return f.min(f.mul(cuts[0], unit), total), f.min(f.mul(cuts[1], unit), total)

    def _own_weights(self, f: Function) -> tuple[Int, Int]:
        return self._portion(f, self.shares, self.size, PAGE if self.lookups.pages else ALIGNMENT)

    @staticmethod
    def _batch(f: Function) -> tuple[Int, Int]:
        start = f.load("%bounds", "%step")
        return start, f.sub(f.load("%bounds", f.add("%step", 1)), start)

    @staticmethod
    def _sums(f: Function, share: Int) -> str:
        return f.load("%frames", f.add(f.mul(share, SPACING), ir.place(rows.Frame, "sums")), "ptr")

    def _gradient(self, f: Function) -> None:
        first, count = self._batch(f)
        with f.when(f.test("%share", "sge", self.gradients)):
            f.leave()
        start, stop = self._portion(f, self.gradients, count, self.module.target.width)
        frame = f.at("%frames", f.mul("%share", SPACING))
        for name in "order", "positions":
            f.store(f.at(f"%{name}", f.add(first, start)), frame, ir.place(rows.Frame, name), "ptr")
        f.store(f.sub(stop, start), frame, ir.place(rows.Frame, "count"))
        if not self.lookups.pages:
            with f.when(f.test(start, "eq", stop)):  # A short last batch leaves some shares empty.
                clear(f, self._sums(f, "%share"), self.size)
        f.call("rows", f"ptr {frame}")

    def _total(self, lanes: Lanes, sums: list[str], place: Int) -> str:
        """What the shares' sums add up to at a place."""
        total = lanes.load(sums[0], place)
        for other in sums[1:]:
            total = lanes.apply(ops.add, total, lanes.load(other, place))
        return total

    @staticmethod
    def _trained(lanes: Lanes, place: Int, kept: str, otherwise: str | None = None) -> str:
        """`kept` in the lanes whose weights are trained. Elsewhere `otherwise`, or else zeros."""
        f, kind = lanes.f, lanes.of("i8")
        address = f.let(f"getelementptr i8, ptr %trained, i64 {place}")
        flags = f.let(f"load {kind}, ptr {address}, align 1")
        flags = f.let(f"sext {kind} {flags} to {lanes.bits}")
        if otherwise is None:
            bits = f.let(f"bitcast {lanes.real} {lanes.number(kept)} to {lanes.bits}")
            return f.let(
                f"bitcast {lanes.bits} {f.let(f'and {lanes.bits} {bits}, {flags}')} to {lanes.real}"
            )
        # In the sign bits, which are what AVX selects by, the mask takes one instruction.
        mask = Mask(f.let(f"icmp slt {lanes.bits} {flags}, zeroinitializer"))
        return lanes.apply(ops.where, mask, kept, otherwise)

    def _sum_over_weights(self, lanes: Lanes, term: Callable[[Int, str], str], rests: str) -> str:
        """Add up `term(place, gradient)` over the vectors of this share's weights.

        On the condition `rests`, pages that have no gradient are left out.
        """
        f, sums = lanes.f, [self._sums(lanes.f, share) for share in range(self.gradients)]

        def add_up(first: str, start: Int, count: Int, sources: list[str]) -> str:
            with f.loop(count, step=lanes.width) as loop:
                place, total = f.add(start, loop.index), loop.carry(lanes.real, first)
                if self.shares > 1:  # These were last used by other cores, and are slow to come.
                    for source in sources:
                        f.prefetch(f.at(source, f.add(loop.index, _AHEAD)), to_write=False)
                    f.prefetch(f.at("%weights", f.add(place, _AHEAD)), to_write=True)
                found = term(place, self._total(lanes, sources, loop.index))
                loop.update(total, lanes.apply(ops.add, total, found))
            return total

        start, stop = self._own_weights(f)
        if not self.lookups.pages:
            sources = [f.at(own, start) for own in sums]
            return lanes.sum(add_up("zeroinitializer", start, f.sub(stop, start), sources))
        zeros = self.module.array([0] * PAGE)
        with f.loop(stop, start, PAGE) as page:
            total, first = page.carry(lanes.real, "zeroinitializer"), page.index
            marks = [self.lookups.is_marked(f, own, f.div(first, PAGE)) for own in sums]
            sources = [
                f.select(mark, "ptr", f.at(own, first), zeros)
                for mark, own in zip(marks, sums, strict=True)
            ]
            idle = rests
            for mark in marks:
                idle = f.select(mark, "i1", "false", idle)
            count = f.select(idle, "i64", 0, f.min(f.sub(stop, first), PAGE))
            page.update(total, add_up(total, first, count, sources))
        return lanes.sum(total)

    def _norm(self, f: Function) -> None:
        lanes = Lanes(f, self.module.target.width)

        def square(place: Int, grad: str) -> str:
            return self._trained(lanes, place, lanes.apply(ops.multiply, grad, grad))

        squares = self._sum_over_weights(lanes, square, "true")
        f.store(squares, self._sums(f, "%share"), self.size + _SQUARES, "double")

    def _update(self, f: Function) -> None:
        scalar, lanes = Lanes(f, 1), Lanes(f, self.module.target.width)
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
        inputs = range(_TOTAL, _WEIGHT + len(arrays))
        varies = dependents(graph.operands, inputs)
        values = dict(enumerate(common))
        evaluate(scalar, graph, values, [not mark for mark in varies])
        values = {node: lanes.splat(scalar.number(value)) for node, value in values.items()}

        def move(place: Int, grad: str) -> str:
            old = [lanes.load(array, place) for array in arrays]
            values.update(zip(inputs, [grad, *old], strict=True))
            evaluate(SharedRoots(f, lanes.width, place), graph, values, varies)
            new = [lanes.number(values[node]) for node in results]
            for array, before, after in zip(arrays, old, new, strict=False):
                kept = self._trained(lanes, place, after, before) if self.partly else after
                lanes.overwrite(kept, array, place)
            return self._trained(lanes, place, reduce(partial(lanes.apply, ops.add), new[::-1]))

        # The sum of the results is finite only if they all are. Should finite ones overflow in it,
        # the false alarm only sends the step through Python. A call's first step sees every weight.
        rests = f.test("%step", "ne", 0) if self.update.rests else "false"
        poison = self._sum_over_weights(lanes, move, rests)
        with f.when(f.test(f.let(f"urem i64 {number}, {_FLUSH_STEPS}"), "eq", 0)):
            start, stop = self._own_weights(f)
            for array in arrays[1 : len(results)]:
                _flush(lanes, array, start, stop)

        checked = scalar.apply(ops.absolute, scalar.apply(ops.add, loss, poison))
        if self.update.clips:  # A norm that overflowed has clipped the gradient to nothing.
            checked = scalar.apply(ops.add, checked, squares)
        finite = scalar.apply(ops.less, checked, scalar.constant(math.inf))
        good = scalar.apply(ops.logical_and, finite, scalar.apply(ops.equal, misses, "0.0"))
        with f.when(f.let(f"xor i1 {good}, true")):
            team.fail(f, "%step")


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
