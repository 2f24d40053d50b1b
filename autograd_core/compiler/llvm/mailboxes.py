"""Write how one thread hands a call to another.

Waking a thread takes as long as a million multiply-adds. So a helper that has done a call goes on
watching its mailbox for a moment, and a program that is called in a loop finds it awake.

The owner makes a mailbox `POSTED`. The helper makes it `TAKEN`, and `IDLE` once the call is over.
If the owner is first, it takes the call back and makes it `IDLE`. A helper leaves it `ASLEEP`.
"""

import ctypes
import functools
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from autograd_core.compiler.llvm import jit
from autograd_core.compiler.llvm.ir import Function, Int, Module, place

ASLEEP, IDLE, POSTED, TAKEN = range(4)

_NANOSECONDS = 1_000_000  # How long a wait lasts...
_ROUNDS, _LOOKS = 3000, 1000  # ...and about the same in looks at the mailbox.


class Mailbox(ctypes.Structure):
    """Only its owner posts, and only one helper at a time serves it."""

    _fields_ = (
        ("state", ctypes.c_int64),
        ("function", ctypes.c_void_p),
        ("frame", ctypes.c_void_p),
        ("apart", ctypes.c_int64 * 13),  # So that no two share a cache line.
    )


class Calls(NamedTuple):
    """Native functions of a mailbox's address."""

    post: Callable[[int], int]
    """Offer its call. If that gives `ASLEEP`, a helper has to be started."""
    serve: Callable[[int], int]
    """Make the calls that are posted, until there has been none for a while."""
    collect: Callable[[int], int]
    """Gives `POSTED` if it took the call back, and `TAKEN` if that still runs after a while."""
    abandon: Callable[[int, int], int]
    """`collect` so many mailboxes in a row, however long that takes. Ctrl-C cannot cut in."""
    code: jit.Code


@functools.cache
def calls() -> Calls:
    """The functions, compiled on first use."""
    with jit.compiling():  # Of two threads' copies one would be freed, perhaps while it runs.
        return _compiled()


@functools.cache
def _compiled() -> Calls:
    target = jit.host()
    assert target is not None
    module = Module(target)
    _post(module.function("post", "ptr %box", "i64"))
    _serve(module.function("serve", "ptr %box", "i64"))
    _collect(module.function("collect", "ptr %box", "i64"))
    _abandon(module.function("abandon", "ptr %box, i64 %count", "i64"))
    code = jit.Code(str(module), target, optimise=False)
    of_box = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
    of_boxes = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    post, serve, collect, abandon = map(code.address, module.functions)
    return Calls(of_box(post), of_box(serve), of_box(collect), of_boxes(abandon), code)


def _post(f: Function) -> None:
    f.do(f"ret i64 {f.let(f'atomicrmw xchg ptr %box, i64 {POSTED} acq_rel')}")


def _serve(f: Function) -> None:
    with f.repeat() as calls:
        _wait_while(f, IDLE)
        calls.leave_unless(f.let(f"xor i1 {_swap(f, IDLE, ASLEEP)}, true"))
        with f.when(_swap(f, POSTED, TAKEN)):
            function = f.load("%box", place(Mailbox, "function"), "ptr")
            f.call(function, f"ptr {f.load('%box', place(Mailbox, 'frame'), 'ptr')}")
            f.do(f"store atomic i64 {IDLE}, ptr %box release, align 8")
    f.do("ret i64 0")


def _collect(f: Function) -> None:
    with f.when(_swap(f, POSTED, IDLE)):
        f.leave(f"i64 {POSTED}")
    _wait_while(f, TAKEN)
    f.do(f"ret i64 {_state(f)}")


def _abandon(f: Function) -> None:
    with f.loop("%count") as each, f.repeat() as tries:
        box = f.at("%box", f.mul(each.index, ctypes.sizeof(Mailbox) // 8))
        tries.leave_unless(f.test(f.call("collect", f"ptr {box}", returns="i64"), "eq", TAKEN))
    f.do("ret i64 0")


def _wait_while(f: Function, state: int) -> None:
    start = _clock(f)
    with f.loop(_ROUNDS) as rounds:
        with f.loop(_LOOKS) as looks:
            looks.leave_unless(f.test(_state(f), "eq", state))
        rounds.leave_unless(f.test(looks.index, "eq", _LOOKS))
        if sys.platform != "win32":
            # The thread that we wait for may need this very core. Others may then keep it for long.
            f.call("sched_yield", returns="i32")
            rounds.leave_unless(f.test(f.sub(_clock(f), start), "slt", _NANOSECONDS))


def _clock(f: Function) -> Int:
    if sys.platform == "win32":
        return 0
    reading = f.once("alloca [2 x i64]")
    f.call("clock_gettime", f"i32 {time.CLOCK_MONOTONIC}", f"ptr {reading}", returns="i32")
    return f.add(f.mul(f.load(reading), 10**9), f.load(reading, 1))


def _state(f: Function) -> str:
    return f.let("load atomic i64, ptr %box acquire, align 8")


def _swap(f: Function, old: int, new: int) -> str:
    swap = f.let(f"cmpxchg ptr %box, i64 {old}, i64 {new} acq_rel acquire")
    return f.let(f"extractvalue {{i64, i1}} {swap}, 1")
