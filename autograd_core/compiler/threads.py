"""The threads that share large batches and long loops."""

import ctypes
import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from pathlib import Path

from autograd_core.compiler.llvm.memory import STOP

_MOST_THREADS = 64
_MOST_UNASKED = 8  # More rarely pay at these sizes, and they spin while they wait.
_CGROUPS = Path("/sys/fs/cgroup")

THREADS = ctypes.c_int64(1)
"""How many threads a loop that shares itself out may use."""

_count = 0  # Until it is set.
_helpers: list[int] = []  # The pool's threads, as the system knows them.


@functools.cache
def _pool() -> futures.Executor:
    """Made on first use, as even its class cannot be imported once the main thread has ended."""
    return futures.ThreadPoolExecutor(  # Threads start as needed.
        _MOST_THREADS, "autograd-core", lambda: _helpers.append(threading.get_native_id())
    )


def _after_fork() -> None:
    _pool.cache_clear()
    _helpers.clear()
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


def run_all(function: Callable[[int], None], frames: Sequence[int], owner: object) -> None:
    """Call a native function on each frame at once. `owner` keeps its code and memory alive."""
    if len(frames) == 1:
        function(frames[0])
        return
    jobs, cores = [], _wake_elsewhere()
    try:
        # Once the main thread has ended the pool takes no more, and this thread does it all.
        with suppress(RuntimeError):
            for frame in frames[1:]:
                jobs.append(_pool().submit(_call, function, frame, cores, owner))
        for frame in [frames[0], *frames[1 + len(jobs) :]]:
            function(frame)
        for job in jobs:
            job.result()
    except BaseException:
        STOP.value += 1
        try:
            futures.wait(jobs)  # After Ctrl-C, nothing may still be writing when the caller looks.
        finally:
            STOP.value -= 1
        raise


def run_borrowed(function: Callable[[int], None], frames: Sequence[int]) -> None:
    """`run_all` for frames on a native stack, which no thread may touch once this has ended."""
    live, locks = set(frames), {frame: threading.Lock() for frame in frames}

    def run(frame: int) -> None:
        with locks[frame]:
            if frame in live:
                function(frame)

    try:
        run_all(run, frames, None)
    finally:
        live.clear()
        waiting = list(locks.values())
        while waiting:
            with suppress(KeyboardInterrupt), waiting[-1]:
                waiting.pop()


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


def _call(function: Callable[[int], None], frame: int, cores: set[int], owner: object) -> None:
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
    function(frame)
