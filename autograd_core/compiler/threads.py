"""The threads that share large batches and long loops."""

import ctypes
import functools
import operator
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import Any

from autograd_core.compiler.llvm import mailboxes
from autograd_core.compiler.llvm.mailboxes import ASLEEP, POSTED, TAKEN, Mailbox
from autograd_core.compiler.llvm.memory import STOP

_MOST_THREADS = 64
_MOST_UNASKED = 8  # More rarely pay at these sizes, and they spin while they wait.
_NAP = 1e-5  # The seconds between two waits for a helper that takes long.
# Python's exit waits for the pool, so a daemon thread must not keep a helper busy for ever.
_SHIFT = 0.5  # In seconds.
_CGROUPS = Path("/sys/fs/cgroup")

THREADS = ctypes.c_int64(1)
"""How many threads a loop that shares itself out may use."""

_count = 0  # Until it is set.
_helpers: list[int] = []  # The pool's threads, as the system knows them.
_crews: list[tuple[Any, float]] = []  # Arrays of mailboxes that no call is using, and their ends.


@functools.cache
def _pool() -> futures.Executor:
    """Made on first use, as even its class cannot be imported once the main thread has ended."""
    return futures.ThreadPoolExecutor(  # Threads start as needed.
        _MOST_THREADS, "autograd-core", lambda: _helpers.append(threading.get_native_id())
    )


def _after_fork() -> None:
    _pool.cache_clear()
    _helpers.clear()
    _crews.clear()
    _allowed.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def get_threads() -> int:
    """How many threads native code may use.

    Until it is set, one for each core that the process may use: up to `OMP_NUM_THREADS`, or eight.
    """
    THREADS.value = _count or _allowed()
    return THREADS.value


@functools.cache
def _allowed() -> int:
    # joblib's `cpu_count` does most of this, but importing it takes longer than a compilation.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    most = int(asked) if asked.isdecimal() and int(asked) else _MOST_UNASKED
    return min(cores or 1, most, _MOST_THREADS, *_quotas())


def _quotas() -> Iterator[int]:
    """The cores' worth of time that each of Linux's control groups grants, in version 2 or 1."""
    groups = [Path()]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        groups = [own, *own.parents]
    layouts = [[group / "cpu.max"] for group in groups]
    for files in [*layouts, [Path("cpu/cpu.cfs_quota_us"), Path("cpu/cpu.cfs_period_us")]]:
        with suppress(OSError, ValueError):  # No limit is "max", or -1.
            quota, period = map(int, " ".join((_CGROUPS / x).read_text() for x in files).split())
            if quota > 0:
                yield -(-quota // period)


def set_threads(count: int) -> None:
    """Let native code use this many threads. Sums over rows may round differently for another."""
    global _count
    if not 1 <= operator.index(count) <= _MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_MOST_THREADS}, got {count}")
    THREADS.value = _count = operator.index(count)


def run_all(function: Any, frames: Sequence[int]) -> None:
    """Call a native function on each frame at once. However this ends, none is still running.

    A frame that no helper has taken by the time this thread is free is run here.
    """
    if len(frames) == 1:
        function(frames[0])
        return
    post, serve, collect, abandon, _ = mailboxes.calls()
    try:
        crew, until = _crews.pop()
    except IndexError:
        crew, until = (Mailbox * (_MOST_THREADS - 1))(), time.monotonic() + _SHIFT
    first, count = ctypes.addressof(crew), len(frames) - 1
    boxes = range(first, first + count * ctypes.sizeof(Mailbox), ctypes.sizeof(Mailbox))
    try:
        start = ctypes.cast(function, ctypes.c_void_p)
        for i, frame in enumerate(frames[1:]):
            crew[i].function, crew[i].frame = start, frame
        if sleepers := [box for box in boxes if post(box) == ASLEEP]:
            cores = _wake_elsewhere()
            with suppress(RuntimeError):  # Once the main thread has ended, the pool takes no more.
                for box in sleepers:
                    _pool().submit(_call, serve, box, cores, crew)
        function(frames[0])
        for box, frame in zip(boxes, frames[1:], strict=True):
            while (state := collect(box)) == TAKEN:
                time.sleep(_NAP)
            if state == POSTED:
                function(frame)
    except BaseException:
        STOP.value += 1
        try:
            abandon(first, count)
        finally:
            STOP.value -= 1
        raise
    if time.monotonic() < until:
        _crews.append((crew, until))


def _wake_elsewhere() -> set[int]:
    """Keep the pool's threads off this core until they run. Returns the cores to give them back.

    In a virtual machine Linux takes a core that sleeps for a busy one, and so wakes a thread on the
    core of its waker. The two then take turns there, often for a whole call.
    """
    if sys.platform != "linux":
        return set()
    cores = os.sched_getaffinity(0)
    others = cores - {_library().sched_getcpu()}
    with suppress(OSError):
        for helper in _helpers if others else ():
            os.sched_setaffinity(helper, others)
    return cores


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.PyDLL(None)


def _call(serve: Callable[[int], int], box: int, cores: set[int], crew: object) -> None:
    """Be a helper. The `crew` holds the mailbox's memory."""
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
    serve(box)
