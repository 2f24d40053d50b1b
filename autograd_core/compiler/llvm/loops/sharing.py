"""Share one row's loop among threads, where its trips have nothing in common but running sums.

Each share is a stretch of the trips, with a record of its own: a `State`, then the loop's
operands and results. Native code calls back into Python to hand the records to the threads.
"""

import ctypes

from autograd_core import ops
from autograd_core.compiler.costs import THREAD_WORK
from autograd_core.compiler.graph import GOING, TRIP, Graph, Loop, LoopBuilder
from autograd_core.compiler.llvm.interpreter import State, call_python
from autograd_core.compiler.llvm.ir import Function, place, pointer
from autograd_core.compiler.llvm.jit import Entry
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.loops.trips import write_loop
from autograd_core.compiler.llvm.memory import Layout, Register
from autograd_core.compiler.passes.flow import running_sums
from autograd_core.compiler.passes.products import padded
from autograd_core.compiler.threads import THREADS, run_all


def can_share(loop: Loop) -> bool:
    """Whether a loop's trips can run in any order, and may be many enough to be worth it."""
    long = loop.most * loop.body.steps >= 2 * THREAD_WORK
    if not (long and loop.counted and not loop.plain and not loop.body.arrays()):
        return False
    return running_sums(loop) == set(loop.carried)


def write_shared(f: Function, layout: Layout, loop: Loop, firsts: list[str]) -> list[str]:
    """The results of a loop, from its operands."""
    scalar, head = Lanes(f, 1), ctypes.sizeof(State) // 8
    sums = [i for variable in loop.carried for i in loop.spans[variable]]
    size = padded(head + 2 * len(firsts) + 1) + 8  # A cache line lies between two records.
    start = _write_share(f, layout, loop, head)
    count = f.count(firsts[TRIP])
    count = f.select(scalar.mask(firsts[GOING]), "i64", f.max(count, 0), 0)
    worth = f.div(count, THREAD_WORK // loop.body.steps + 1)
    shares = f.max(f.min(f.load(pointer(ctypes.addressof(THREADS))), worth), 1)
    records, each = f.let(f"alloca i64, i64 {f.mul(shares, size)}"), f.div(count, shares)

    with f.loop(shares) as turn:
        record, begin = f.at(records, f.mul(turn.index, size)), f.mul(turn.index, each)
        last = f.test(turn.index, "eq", f.sub(shares, 1))
        trips = f.select(last, "i64", f.sub(count, begin), each)
        numbers = [f.real(trips), scalar.constant(1.0), *firsts[2:], f.real(begin)]
        for i, number in enumerate(numbers):
            scalar.store(scalar.constant(-0.0) if i in sums else number, record, head + i)
        for word in range(head):
            f.store(f.load("%state", word), record, word)

    alone = f.test(shares, "eq", 1)
    with f.when(alone):
        f.call(start, f"ptr {records}")
    with f.when(f.let(f"xor i1 {alone}, true")):
        addresses = [f.let(f"ptrtoint ptr {x} to i64") for x in (f"@{start}", records)]
        call_python(f, _run, [f"double {f.real(x)}" for x in (*addresses, 8 * size, shares)])

    stopped = place(State, "stopped")
    with f.loop(shares) as turn:
        totals = {i: turn.carry("double", firsts[i]) for i in sums}
        record = f.at(records, f.mul(turn.index, size))
        either = f.let(f"or i64 {f.load('%state', stopped)}, {f.load(record, stopped)}")
        f.store(either, "%state", stopped)
        for i, total in totals.items():
            term = scalar.load(record, head + len(firsts) + 1 + i)
            turn.update(total, scalar.apply(ops.add, total, term))
    return [totals.get(i, first) for i, first in enumerate([f.real(count), *firsts[1:]])]


def _run(share: float, records: float, size: float, count: float) -> float:
    """Run the shares. The addresses come as floats, which hold them exactly."""
    frames = range(int(records), int(records + size * count), int(size))
    run_all(Entry(int(share)), frames)
    return 0.0


def _write_share(caller: Function, layout: Layout, loop: Loop, head: int) -> str:
    """Write the function that runs a record's share, and give its name."""
    f = caller.module.function(f"{caller.name}_share", "ptr %state")
    scalar, stretch = Lanes(f, 1), _with_offset(loop)
    count = stretch.spans[-1].stop
    firsts = [Register(scalar.load("%state", head + i)) for i in range(count)]
    for i, last in enumerate(write_loop(f, layout, 1, stretch, firsts)[:-1]):
        scalar.store(last.name, "%state", head + count + i)
    return f.name


def _with_offset(loop: Loop) -> Loop:
    """The same loop with one more variable, the number of its first trip."""
    scratch = Graph()
    zero = scratch.constant(0.0)
    builder = LoopBuilder(scratch, zero, zero, loop.most)
    variables = [builder.trip, builder.going]
    variables += [builder.variable(*[zero] * width) for width in loop.widths[2:]]
    builder.tangents = {variables[i] for i in loop.tangents}
    trip = builder.body.apply(ops.add, (builder.variable(zero), builder.trip))
    given = dict(zip(loop.variables, [trip, *variables[1:]], strict=True))
    copies = builder.body.copy_of(loop.body, given)
    for i in loop.carried:
        builder.update(variables[i], copies[loop.nexts[i]])
    stretch: Loop = scratch.details[builder.finish()]
    return stretch
