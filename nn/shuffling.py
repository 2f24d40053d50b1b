"""The order in which `fit` visits the rows."""

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from nn.support import checks

type Seed = int | np.random.Generator | None


class Shuffler:
    """A stream of orders, `default_rng(seed).permutation(rows)` for one epoch after another."""

    quiet_at: int | None = None  # While `ac.random` stays there, the run has drawn no noise.

    def __init__(self) -> None:
        self.quiet_at = ac.random.get_state()
        self.seed: int | None = None
        self.rng: np.random.Generator | None = None

    def follow(self, seed: Seed) -> np.random.Generator:
        """The stream's generator. The seed of last time, or None, carries on; another restarts."""
        if isinstance(seed, np.random.Generator):
            self.seed, self.rng = None, seed
        elif self.rng is None or seed not in (None, self.seed):
            self.seed = None if seed is None else checks.count("seed", seed, least=0)
            self.rng = np.random.default_rng(self.seed)
        return self.rng


def orders(rng: np.random.Generator | None, epochs: int, rows: int) -> NDArray[np.int64]:
    """One order of the rows for each epoch: shuffled, if there is a generator."""
    result = np.empty((epochs, rows), np.int64)
    result[:] = np.arange(rows)
    return result if rng is None else rng.permuted(result, axis=1, out=result)
