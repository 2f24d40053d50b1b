"""Write how threads share the phases of a step.

Each phase has a fixed number of shares, which threads claim with an atomic exchange. A thread takes
its own, and another only if that one's owner is slow to come. So one thread alone can finish, and
the result depends on the number of shares but never on timing.

A cache line takes as long to pass between cores as a thousand multiply-adds. While all threads keep
up, a share's claim stays on its own core, and only the line that says it is done has to travel.
"""

import sys
from collections.abc import Callable

from autograd_core.compiler.llvm.ir import Function, Int

SPACING = 16  # Words between things that different threads write, to keep cache lines apart.
FAILED = 0
"""In the signals, which start as zeros: one more than the step that failed."""

_CLAIMED, _DONE = SPACING, 2 * SPACING  # For each share, how many phases are.
_PATIENCE = 10_000  # The looks at a share before its owner is taken to be away.


def signals(shares: int) -> int:
    """How many words the signals take."""
    return (1 + 2 * shares) * SPACING


def fail(f: Function, step: Int) -> None:
    """Tell all threads to stop after this step."""
    _publish(f, FAILED, f.add(step, 1))


def has_failed(f: Function) -> str:
    """Whether any thread has said so."""
    return f.test(_read(f, FAILED), "ne", 0)


def share_out(f: Function, shares: int, phase: Int, run: Callable[[Int], object]) -> None:
    """See to it that each share of a phase has been `run`, by this `%thread` or another."""
    if shares == 1:
        run(0)
        return
    # A bit for each share that this thread took last time, and so does not wait to try again.
    taken = f.once("alloca i64")
    with f.when(f.test(phase, "eq", 0)):
        f.store(-1, taken)
    following = f.add(phase, 1)
    with f.loop(shares) as turn:
        share = f.let(f"urem i64 {f.add('%thread', turn.index)}, {shares}")
        place, bit = f.mul(share, 2 * SPACING), f.let(f"shl i64 1, {turn.index}")
        mine = f.let(f"and i64 {f.let(f'or i64 {f.load(taken)}, 1')}, {bit}")
        patience = f.select(f.test(mine, "ne", 0), "i64", 0, _PATIENCE)
        with f.loop(patience) as look:
            look.leave_unless(f.test(_read(f, f.add(place, _DONE)), "slt", following))
        f.store(f.let(f"and i64 {f.load(taken)}, {f.let(f'xor i64 {bit}, -1')}"), taken)
        with f.when(f.test(look.index, "eq", patience)):
            claim = f.at("%signals", f.add(place, _CLAIMED))
            swap = f.let(f"cmpxchg ptr {claim}, i64 {phase}, i64 {following} acquire monotonic")
            with f.when(f.let(f"extractvalue {{i64, i1}} {swap}, 1")):
                run(share)
                _publish(f, f.add(place, _DONE), following)
                f.store(f.let(f"or i64 {f.load(taken)}, {bit}"), taken)
    with f.loop(shares) as each, f.repeat() as look:
        done = _read(f, f.add(f.mul(each.index, 2 * SPACING), _DONE))
        look.leave_unless(f.test(done, "slt", following))
        if sys.platform != "win32":
            # The thread that we wait for may need this very core.
            with f.when(f.test(look.index, "sgt", _PATIENCE)):
                f.call("sched_yield", returns="i32")


def _read(f: Function, place: Int) -> str:
    return f.let(f"load atomic i64, ptr {f.at('%signals', place)} acquire, align 8")


def _publish(f: Function, place: Int, number: Int) -> None:
    f.do(f"store atomic i64 {number}, ptr {f.at('%signals', place)} release, align 8")
