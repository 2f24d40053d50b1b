"""Choose, as a descent goes on, between all its threads and one. The results are the same.

Every step sends the weights and the gradient from core to core. That takes 45 ns a trip while the
cores share a cache, and five times as long once the host of a virtual machine has parted them.
"""

import math

_WINDOW = 0.003  # The least time to judge by. A core that has slept takes as long to speed up.
_HOPELESS = 1.5  # A trial that starts so many times as slow as one thread ends at once.
_LONGEST_REST = 16  # In windows, before the other threads are given a new trial.


class Pace:
    """`shared` says whether all threads are to make the next stretch of steps."""

    def __init__(self) -> None:
        self.shared = True
        self._alone = -math.inf  # What a step last took on one thread. At first, worth finding out.
        self._seconds, self._steps = 0.0, 0  # Of the present window.
        self._windows = 0  # Since the last change.
        self._rest = 1

    @property
    def stretches(self) -> float:
        """How many to make before the next look. Once a choice has held, looks can be rarer."""
        if not self.shared:
            return 1
        return 0.25 if self._rest > 1 else 4 if self._windows > 1 else 1

    def note(self, seconds: float, steps: int) -> None:
        """Take in how long a stretch took."""
        self._seconds, self._steps = self._seconds + seconds, self._steps + steps
        step = self._seconds / self._steps
        hopeless = self.shared and self._rest > 1 and step > _HOPELESS * self._alone
        if self._seconds < _WINDOW and not hopeless:
            return
        self._seconds, self._steps = 0.0, 0
        self._windows += 1
        if not self.shared:
            self._alone = step
            if self._windows == self._rest:
                self.shared, self._windows = True, 0
                self._rest = min(2 * self._rest, _LONGEST_REST)
        elif step <= self._alone:
            self._rest = 1
        elif self._windows > 1 or hopeless:
            self.shared, self._windows = False, 0
