"""The number of threads follows what the process has been granted."""

import functools
import os
import random
import subprocess
import sys
import threading
import time
from concurrent import futures
from types import SimpleNamespace

import pytest

import autograd_core as ac
from autograd_core.compiler import threads as module
from autograd_core.compiler.llvm import mailboxes
from autograd_core.compiler.llvm.jit import Entry
from autograd_core.compiler.llvm.memory import STOP


@pytest.fixture
def granted(monkeypatch, tmp_path):
    """The number of threads that a new process would use, on a machine described to it."""

    def count(cores, asked=None, files=()):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        if asked is not None:
            monkeypatch.setenv("OMP_NUM_THREADS", asked)
        (tmp_path / "cpu").mkdir()
        for name in files:
            (tmp_path / name).write_text(files[name] + "\n")
        module._allowed.cache_clear()
        return ac.get_threads()

    monkeypatch.setattr(module, "_CGROUPS", tmp_path)
    monkeypatch.setattr(module, "_count", 0)
    yield count
    module._allowed.cache_clear()


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)
def test_a_helper_wakes_on_another_core_and_may_then_use_any(monkeypatch):
    cores, given, seen = os.sched_getaffinity(0), [], []
    meeting = threading.Barrier(2, timeout=10)

    def meet(_):
        meeting.wait()
        seen.append(os.sched_getaffinity(0))

    module.run_all(Entry(meet), [0, 1])
    module._crews.clear()  # So that no helper is awake.
    restrict = os.sched_setaffinity
    monkeypatch.setattr(os, "sched_setaffinity", lambda *x: given.append(x[1]) or restrict(*x))
    module.run_all(Entry(meet), [0, 1])
    assert len(given[0]) == len(cores) - 1 and seen == [cores] * 4


def test_each_frame_runs_once_whether_helpers_are_awake_asleep_or_late():
    def caller(seed):
        rng, done = random.Random(seed), []
        function = Entry(done.append)
        for _ in range(150):
            frames = range(1, rng.randint(2, 5))
            module.run_all(function, frames)
            assert sorted(done) == list(frames)
            done.clear()
            time.sleep(rng.choice([0, 0, 0, 0.001, 0.002]))

    with futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(caller, range(3)))


def test_without_helpers_the_caller_runs_it_all(monkeypatch):
    closed, done = futures.ThreadPoolExecutor(1), []
    closed.shutdown()
    monkeypatch.setattr(module, "_pool", lambda: closed)
    monkeypatch.setattr(module, "_crews", [])
    module.run_all(Entry(done.append), [1, 2, 3])
    assert done == [1, 2, 3]


def test_after_ctrl_c_no_frame_is_still_running(monkeypatch):
    started, ended = threading.Event(), []

    def run(frame):
        if frame:
            started.set()
            while not STOP.value:
                pass
            threading.Event().wait(0.05)
            ended.append(frame)
        started.wait(10)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, "time", SimpleNamespace(sleep=interrupt, monotonic=time.monotonic))
    with pytest.raises(KeyboardInterrupt):
        module.run_all(Entry(run), [0, 1])
    assert ended == [1] and not STOP.value


@pytest.mark.once
def test_a_daemon_thread_that_keeps_a_helper_busy_does_not_delay_the_exit():
    script = """
import threading, time
from autograd_core.compiler import threads
from autograd_core.compiler.llvm import jit, mailboxes

mailboxes._ROUNDS, mailboxes._NANOSECONDS = 10**9, 2 * 10**8  # No gap between calls is so long.
function = jit.Entry(lambda frame: time.sleep(0.02))
threads.run_all(function, [1, 2])

def call():
    while True:
        threads.run_all(function, [1, 2])

threading.Thread(target=call, daemon=True).start()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=30)


def test_threads_that_start_together_get_one_copy_of_the_mailboxes_code(monkeypatch):
    meeting = threading.Barrier(2)

    def first_use(_):
        meeting.wait()
        return mailboxes.calls()

    for name in "calls", "_compiled":
        monkeypatch.setattr(mailboxes, name, functools.cache(getattr(mailboxes, name).__wrapped__))
    with futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(first_use, range(2))
    assert first is second


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("cores", "asked", "files", "count"),
    [
        (3, None, {}, 3),
        (32, None, {}, 8),
        (32, "1", {}, 1),
        (32, "12,2", {}, 12),
        (4, "12", {}, 4),
        (4, "0", {}, 4),
        (4, "many", {}, 4),
        (32, None, {"cpu.max": "250000 100000"}, 3),
        (32, "6", {"cpu.max": "50000 100000"}, 1),
        (4, None, {"cpu.max": "max 100000"}, 4),
        (32, None, version_1("200000"), 2),
        (4, None, version_1("-1"), 4),
    ],
)
def test_the_default_is_the_least_of_the_limits(granted, cores, asked, files, count):
    assert granted(cores, asked, files) == count


def test_a_count_that_is_set_overrides_them(granted):
    assert granted(2, "1") == 1
    ac.set_threads(3)
    assert ac.get_threads() == 3
    with pytest.raises(ValueError, match="from 1 to 64"):
        ac.set_threads(0)
