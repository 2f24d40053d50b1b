"""What the parts of a descent cost, roughly, and the choices that follow.

These are counts and not timings, so that the same run always makes the same choices.
"""

import math

from autograd_core.compiler.runtime import threads
from autograd_core.value import COMPILED

# In multiply-adds of native code.
SHARE_WORK = 12_500  # What each share adds to a step, in whole vectors.
_STEP_WORK, _UPDATE_WORK = 1000, 30  # For a step, and for each weight in it.
_SHARE_ROWS = 8  # The fewest rows that are worth a share.

# In microseconds: a fixed part, then so much for an op and for a weight.
_EAGER_ROW = (10, 0.3, 0.05) if COMPILED else (20, 2.5, 0.5)
_EAGER_STEP = 100
_COMPILATION = (20_000, 40, 2)


def shares(batch_size: int, row_work: int, width: int) -> int:
    """Into how many shares to split a step: `work / shares + shares * SHARE_WORK` is then least."""
    best = math.isqrt(batch_size * row_work // width // SHARE_WORK)
    return max(1, min(best, threads.get_threads(), batch_size // _SHARE_ROWS))


def step_work(batch_size: int, row_work: int, shares: int, weights: int) -> int:
    """The multiply-adds that a native step lasts."""
    return batch_size * row_work // shares + _UPDATE_WORK * weights + _STEP_WORK


def repays_compiling(steps: int, batch_size: int, ops: int, eager_ops: int, weights: int) -> bool:
    """Whether so many eager steps cost two compilations: one in that time adds half at most.

    A row has `ops` in its recording and `eager_ops` in eager mode, where loops are unrolled.
    """
    step = _EAGER_STEP + batch_size * _cost(_EAGER_ROW, eager_ops, weights)
    return steps * step >= 2 * _cost(_COMPILATION, ops, weights)


def _cost(prices: tuple[float, float, float], ops: int, weights: int) -> float:
    return prices[0] + prices[1] * ops + prices[2] * weights
