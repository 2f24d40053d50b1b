"""What things cost, roughly, and the choices that follow.

These are counts and not timings, so that the same run always makes the same choices.
"""

import math
from typing import NamedTuple

from autograd_core.value import COMPILED

# In multiply-adds of native code.
THREAD_WORK = 3_000_000  # What repays waking a thread.
_CROSSING_WORK = 25  # Taking a number to another core and back.
CALL_WORK = 2_000_000_000  # What one native call may do before Ctrl-C is heard.
STRETCH_WORK = 50_000_000  # How long a descent goes before it asks again if threads pay...
LONG_STEP = 1_000_000  # ...which with steps this long they always do.
SHARE_WORK = 12_500  # What each share adds to a step of descent, in whole vectors.
_STEP_WORK, _UPDATE_WORK = 1000, 30  # For such a step, and for each weight in it.
SHARED_UPDATE = 50_000  # The fewest weights whose update, alone, is worth a second thread.
_SHARE_ROWS = 8  # The fewest rows that are worth a share.

# In microseconds: a fixed part, then so much for an op and for a weight.
_ROW = (10, 0.15, 0.05) if COMPILED else (20, 1.5, 0.5)
_RECORDING = (3_000, 15, 2)
_COMPILING = (20_000, 40, 2)
_WALKED_OP = 0.008
FORWARD_SHARE = 0.35  # Of a row's price, if only its value is asked for.
EAGER_STEP = 100
LONE_ROW = 200  # A row that native code runs by itself, in the midst of others.
TRACING, COMPILING_RULE = 600, 20_000  # For an update rule.
CREDIT = 10 * COMPILING_RULE  # The most that steps made long ago can go on paying for.
WATCHED = 0.0003  # Comparing one number with its snapshot.
NOTICEABLE = 1_000_000  # So much eager work in place of native code deserves a warning.


class Prices(NamedTuple):
    """In microseconds: one eager row, recording the function, and compiling that."""

    row: float
    recording: float
    compiling: float


def prices(ops: int, eager_ops: int, weights: int) -> Prices:
    """For a recording of so many ops, whose loops make an eager call take `eager_ops`."""
    counts = (_ROW, eager_ops), (_RECORDING, ops), (_COMPILING, ops)
    return Prices(*[fixed + op * n + weight * weights for (fixed, op, weight), n in counts])


def lease(ops: int) -> int:
    """How many walks over a graph repay compiling it."""
    return int(2 * prices(ops, 0, 0).compiling / (_WALKED_OP * ops))


def eager_update(weights: int) -> float:
    """The microseconds that an update rule takes on NumPy's arrays."""
    return 40 + 0.01 * weights


def longest_pause(row: float, watch: float) -> int:
    """How many eager rows it takes for routing one more, and a few watches, to add little."""
    return int(25 * (LONE_ROW + 6 * watch) / row)


def repays(eager: float, price: float) -> bool:
    """Whether it is time to pay a price. If it then buys nothing, it has added half at most."""
    return eager >= 2 * price


class Shares(NamedTuple):
    """Into how many parts a step of descent is split: for its gradient, and for its update."""

    rows: int
    weights: int


def shares(batch_size: int, row_work: int, weights: int, width: int, threads: int) -> Shares:
    """The shares of a step. `work / shares + shares * SHARE_WORK` is then least."""

    def best(work: int) -> int:
        return min((1 + math.isqrt(1 + 4 * work // width // SHARE_WORK)) // 2, threads)

    rows = min(best(batch_size * row_work), max(1, batch_size // _SHARE_ROWS))
    # An update's further shares have to fetch their gradient from afar, and so gain less.
    return Shares(rows, max(rows, best(_UPDATE_WORK * weights // 2)))


def thread_work(weights: int) -> int:
    """What repays a thread that must fetch so many weights, and hand back a sum for each."""
    return THREAD_WORK + _CROSSING_WORK * weights


def step_work(batch_size: int, row_work: int, weights: int, shares: Shares) -> int:
    """The multiply-adds that a native step lasts."""
    update = _UPDATE_WORK * weights // shares.weights
    return batch_size * row_work // shares.rows + update + _STEP_WORK
