"""What a case is, and how it is measured.

A case is a generator of `Side`s, ours first. It runs in a fresh process. Each side is called once
to warm it up, and that call's answer must equal ours. Then the sides take turns. Targets
go by each one's best turn, and the medians are shown too. Sides of one name are ways of writing the
same peer, and the best way counts. The cycle collector stays on, as users have it.
"""

import gc
import math
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ac

# A compiled case that fell back to the eager engine would run for hours, so let it fail.
warnings.simplefilter("error", ac.EagerWarning)


OURS = "ours"
TURN_SECONDS = 0.1  # A quick call is repeated for about this long in each turn.
REST_SECONDS = 0.05  # Lets the last side's threads stop spinning.
FEWEST_ROUNDS, MOST_ROUNDS = 3, 7
ENOUGH_SECONDS = 2.0  # Past this, only the fewest rounds are run.


class Reading(NamedTuple):
    """What a side returns if it takes its own measurement: of memory, or of a first call."""

    figure: float
    answer: Any = ()


class Figure(NamedTuple):
    """What a side's turns came to, for one unit of work."""

    best: float
    median: float


class Side(NamedTuple):
    """One contender. `run` does `units` of the work, and `answer` makes its result comparable."""

    name: str
    run: Callable[[], Any]
    units: int = 1
    answer: Callable[[Any], Any] = lambda result: result


Sides = Iterator[Side]


@dataclass(frozen=True)
class Case:
    """One row of the benchmark. If it `scales`, `sides(scale=k)` makes the job k times as large."""

    code: str
    name: str
    sides: Callable[..., Sides]
    targets: dict[str, float] = field(default_factory=dict)  # The least ratio, by peer.
    limit: float | None = None  # The most that our own figure may be.
    unit: str = "s"
    tolerance: float = 1e-9  # Relative to the largest number in each part of the answer.
    scales: bool = False
    once: bool = False  # The first `Reading` stands: memory is not noisy, nor is a long job.
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # Held around the process.


def fresh[T](function: Callable[..., T], *args: Any) -> T:
    """Call a function in a new interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def compare(case: Case, ours_only: bool = False) -> dict[str, Figure]:
    """Each side's figure. Raises if the answers differ."""
    sides = list(islice(case.sides(), 1 if ours_only else None))
    results, answers = [], []
    for side in sides:
        results.append(result := side.run())
        answers.append(side.answer(result.answer if isinstance(result, Reading) else result))
    for side, answer in zip(sides[1:], answers[1:], strict=True):
        _require_equal(side.name, answer, answers[0], case.tolerance)
    figures: dict[str, Figure] = {}
    every = [(result.figure,) for result in results] if case.once else _turns(sides)
    for side, turns in zip(sides, every, strict=True):
        figure = Figure(min(turns) / side.units, median(turns) / side.units)
        figures[side.name] = Figure(*map(min, figure, figures.get(side.name, figure), strict=True))
    return figures


def footprint(case: Case, scale: int) -> tuple[float, int]:
    """Our time for the whole job at a scale, and how far it raised the process's peak memory."""
    before = memory("VmRSS")
    ours = next(case.sides(scale=scale))
    ours.run()
    peak = memory("VmHWM") - before
    return min(_turns([ours], fewest=1)[0]), peak


def memory(kind: str = "VmRSS") -> int:
    """This process's resident bytes as Linux counts them: now (VmRSS), or at most (VmHWM)."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{kind}:")[2].split()[0])


def timed(run: Callable[[], Any]) -> Reading:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = run()
    return Reading(time.perf_counter() - start, result)


def _turns(sides: list[Side], fewest: int = FEWEST_ROUNDS) -> list[tuple[float, ...]]:
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + ENOUGH_SECONDS
    while len(rounds) < (MOST_ROUNDS if time.perf_counter() < deadline else fewest):
        rounds.append([_turn(side) for side in sides])
    return list(zip(*rounds, strict=True))


def _turn(side: Side) -> float:
    gc.collect()  # No side pays for another's garbage.
    time.sleep(REST_SECONDS)
    seconds, result = timed(side.run)
    if isinstance(result, Reading):
        return result.figure
    timer, calls = timeit.Timer(side.run, setup=gc.enable), 1
    while seconds < TURN_SECONDS / 2:
        calls = math.ceil(calls * TURN_SECONDS / seconds)
        seconds = timer.timeit(calls)
    return seconds / calls


def _require_equal(peer: str, theirs: Any, ours: Any, tolerance: float) -> None:
    if isinstance(ours, tuple):
        for their_part, our_part in zip(theirs, ours, strict=True):
            _require_equal(peer, their_part, our_part, tolerance)
        return
    theirs, ours = np.asarray(theirs), np.asarray(ours)
    if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        raise ValueError(f"{peer} gave {theirs.dtype}{theirs.shape}, not {ours.dtype}{ours.shape}")
    gap = np.abs(theirs - ours).max() / np.abs(ours).max()
    if not gap <= tolerance:
        raise ValueError(f"{peer}'s answer differs from ours by a relative {gap:.1e}")
