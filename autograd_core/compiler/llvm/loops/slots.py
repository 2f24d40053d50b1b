"""Write a loop whose body is too large for one function, and so has a schedule of its own.

Its variables live in slots. If one row's trips only add to sums, they take the lanes as rows would.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.graph import CONSTANT, DYADS, GOING, INPUT, TRIP, Graph, Loop
from autograd_core.compiler.llvm.blocks import MEMORY, BlockWriter
from autograd_core.compiler.llvm.ir import Function
from autograd_core.compiler.llvm.lanes import Lanes, evaluate
from autograd_core.compiler.llvm.loops.lines import Line, lines, read_line
from autograd_core.compiler.llvm.memory import Layout, Memory
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.flow import has_independent_trips
from autograd_core.compiler.passes.packing import PackedSchedule
from autograd_core.compiler.passes.products import ALIGNMENT, padded
from autograd_core.compiler.passes.schedule import Schedule

Stages = Callable[[Schedule, Layout, int], Sequence[str]]
"""Writes a schedule whose slots start at a place, and gives its functions in running order."""


class LoopInSlots:
    """Writes into the block's function. `firsts` and `results` are places among its slots."""

    def __init__(self, block: BlockWriter, origin: int, stages: Stages, loop: Loop) -> None:
        self._block, self._f, self._loop = block, block.f, loop
        self._origin, self._stages = origin, stages

    def write(self, firsts: list[int], results: list[int]) -> None:
        """Run the loop."""
        if self._block.lanes.width == 1 and _shares_lanes(self._loop):
            self._across_trips(firsts, results)
        else:
            self._trip_by_trip(firsts, results)

    def _trip_by_trip(self, firsts: list[int], results: list[int]) -> None:
        f, lanes, loop = self._f, self._block.lanes, self._loop
        changing = [GOING, *loop.carried]
        own, nexts, run = self._body(self._block.layout, loop.body, len(firsts), changing)
        _each(f, firsts, own, lambda a, b: lanes.store(lanes.load(a), b))
        count, running = lanes.load("%slots", firsts[TRIP]), self._block.running()
        with f.repeat() as trips:
            done = trips.carry(lanes.real, "zeroinitializer")
            unbroken = lanes.load("%slots", own[GOING])
            going = lanes.apply(ops.logical_and, unbroken, running)
            going = lanes.apply(ops.logical_and, going, lanes.apply(ops.less, done, count))
            trips.leave_unless(going if lanes.width == 1 else lanes.any(going))
            trips.leave_unless(Memory(lanes, self._block.layout).spend(loop.body.steps))
            lanes.store(done, "%slots", own[TRIP])
            lanes.store(going, "%slots", own[GOING])
            run()
            lanes.store(unbroken, "%slots", own[GOING])
            _copy_where(lanes, nexts, [own[i] for i in changing], going)
            trips.update(done, lanes.apply(ops.add, done, going))
        lanes.store(done, "%slots", own[TRIP])
        _each(f, own, results, lambda a, b: lanes.store(lanes.load(a), b))

    def _across_trips(self, firsts: list[int], results: list[int]) -> None:
        f, scalar, loop, outer = self._f, self._block.lanes, self._loop, self._block.layout
        lanes, layout = Lanes(f, ALIGNMENT), replace(outer, width=ALIGNMENT, tile=ALIGNMENT)
        body, inputs, read = _with_lines_as_inputs(loop)
        own, spares, run = self._body(layout, body, inputs, loop.carried, in_place=True)
        outer.words, sums = layout.words, [own[i] for i in loop.carried]
        _each(f, firsts, own, lambda a, b: lanes.store(lanes.broadcast(a), b))
        _each(f, sums, sums, lambda _, b: lanes.store(lanes.constant(-0.0), b))
        going = scalar.mask(scalar.load("%slots", firsts[GOING]))
        going = scalar.apply(ops.logical_and, going, self._block.running())
        count = f.select(going, "i64", f.max(f.count(scalar.load("%slots", firsts[TRIP])), 0), 0)
        offsets = lanes.joined([scalar.constant(lane) for lane in range(lanes.width)])
        with f.loop(count, step=lanes.width) as trips:
            trips.leave_unless(Memory(scalar, outer).spend(lanes.width * body.steps))
            real, first = lanes.first(f.sub(count, trips.index)), lanes.splat(f.real(trips.index))
            # A lane that is left over does the first one's trip again, which is sure to be safe.
            trip = lanes.apply(ops.where, real, lanes.apply(ops.add, first, offsets), first)
            lanes.store(trip, "%slots", own[TRIP])
            lanes.store(real, "%slots", own[GOING])
            known = {loop.variables[TRIP]: trip}
            evaluate(lanes, body, known, body.needed(line.origin for line in read))
            for line, start in read.items():
                index, buffer = known[line.origin], f.at("%slots", own[start])
                read_line(Memory(lanes, layout), line, index, -line.offsets.start, buffer)
            short = lanes.any(lanes.negated(real))
            with f.when(short):
                _copy_where(lanes, sums, spares, lanes.negated(real))
            run()
            with f.when(short):
                _copy_where(lanes, spares, sums, lanes.negated(real))
        _each(f, firsts, results, lambda a, b: scalar.store(scalar.load(a), b))

        def add_up(total: str, result: str) -> None:
            scalar.store(
                scalar.apply(ops.add, scalar.load(result), lanes.sum(lanes.load(total))), result
            )

        _each(f, sums, [results[i] for i in loop.carried], add_up)
        scalar.store(f.real(count), "%slots", results[TRIP])

    def _body(
        self, layout: Layout, body: Graph, inputs: int, changing: list[int], in_place: bool = False
    ) -> tuple[list[int], list[int], Callable[[], None]]:
        """The slots of its inputs, those of some variables' next values, and what runs it.

        If those are computed `in_place`, as a sum can be, their own slots are spare.
        """
        f, tile = self._f, layout.tile
        # Variables can change places, so none is overwritten before all have been read.
        nexts = [self._loop.nexts[i] for i in changing]
        nexts = [body.add(ops.positive, (x,)) if body.kinds[x] is INPUT else x for x in nexts]
        task, width = Task(body, inputs, nexts), f.module.target.width
        schedule = Schedule(task) if layout.width > 1 else PackedSchedule(task, width)
        # The slots of an enclosing body begin further on than the kernel's.
        start = layout.reserve(schedule.size * tile) - self._origin
        results = [start + schedule.slots[node] * tile for node in schedule.results]
        if in_place:
            schedule.slots.update(zip(schedule.results, changing, strict=True))
        functions = self._stages(schedule, layout, self._origin + start)

        def run() -> None:
            for name in functions:
                f.call(name, f"ptr {f.at('%slots', start)}", *MEMORY[1:], "i64 %count")

        return [start + i * tile for i in range(inputs)], results, run


def _shares_lanes(loop: Loop) -> bool:
    body = loop.body
    rounded = body.needed(body.nodes(ops.floor))  # The last digit of a vector form could show.
    if any(rounded[x] for x in body.nodes(ops.log) + body.nodes(ops.exp)):
        return False
    plain = not (loop.plain or body.arrays() or body.nodes(DYADS))
    return plain and loop.counted and loop.most >= ALIGNMENT and has_independent_trips(loop)


def _with_lines_as_inputs(loop: Loop) -> tuple[Graph, int, dict[Line, int]]:
    """A body that has as further inputs the lines of tables whose place follows from the trip.

    Also gives how many inputs it has, and the first of each line.
    """
    body, inputs, firsts = loop.body.copy(), len(loop.variables), dict[Line, int]()
    arithmetic = {ops.add, ops.subtract, ops.multiply, CONSTANT}
    others = [x for x, kind in enumerate(body.kinds) if kind not in arithmetic]
    unknown = dependents(body.operands, set(others) - {loop.variables[TRIP]})
    for node, (line, place) in lines(body, range(len(body))).items():
        if not unknown[line.origin]:
            if line not in firsts:
                firsts[line], inputs = inputs, inputs + padded(len(line.offsets))
            body.kinds[node], body.operands[node] = INPUT, ()
            body.details[node] = firsts[line] + place
    return body, inputs, firsts


def _copy_where(lanes: Lanes, sources: list[int], targets: list[int], mask: str) -> None:
    """Copy slots, in the lanes of the mask."""

    def copy(source: str, target: str) -> None:
        number = lanes.load(source)
        if lanes.width > 1:
            number = lanes.apply(ops.where, mask, number, lanes.load(target))
        lanes.overwrite(number, target)

    _each(lanes.f, sources, targets, copy)


def _each(
    f: Function, sources: list[int], targets: list[int], move: Callable[[str, str], None]
) -> None:
    """A loop that gives `move` the addresses of each pair of slots."""
    tables = f.module.array(sources), f.module.array(targets)
    with f.loop(len(sources)) as each:
        move(*[f.at("%slots", f.load(table, each.index)) for table in tables])
