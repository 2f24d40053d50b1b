"""The threads that share large batches."""

import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

_MOST_THREADS = 64

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_count = min(_cores, 8)  # More rarely pay at these sizes, and they spin while they wait.
_pool = ThreadPoolExecutor(_MOST_THREADS, "autograd-core")  # It starts threads only as needed.


def _replace_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "autograd-core")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_pool)


def get_threads() -> int:
    """How many threads native code may use. At first, one for each core, up to eight."""
    return _count


def set_threads(count: int) -> None:
    """Let native code use this many threads. Sums over rows may round differently for another."""
    global _count
    if not 1 <= operator.index(count) <= _MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_MOST_THREADS}, got {count}")
    _count = operator.index(count)


def run_all(function: Callable[[int], None], frames: Sequence[int], owner: object) -> None:
    """Call a native function on each frame at once. `owner` keeps its code and memory alive."""
    if len(frames) == 1:
        function(frames[0])
        return
    jobs = []
    try:
        # Once the main thread has ended the pool takes no more, and this thread does it all.
        with suppress(RuntimeError):
            for frame in frames[1:]:
                jobs.append(_pool.submit(_call, function, frame, owner))
        for frame in [frames[0], *frames[1 + len(jobs) :]]:
            function(frame)
        for job in jobs:
            job.result()
    except BaseException:
        wait(jobs)  # After Ctrl-C, nothing may still be writing when the caller looks.
        raise


def _call(function: Callable[[int], None], frame: int, owner: object) -> None:
    function(frame)
