"""`Reusable`: a function that keeps its latest recording for the next descent or program."""

import copy
from typing import Any, NamedTuple

from autograd_core.calculus.transforms import Function
from autograd_core.compiler.capture.record import Recording, Subject
from autograd_core.compiler.capture.symbolic.control import Plan
from autograd_core.compiler.capture.watch import Watch
from autograd_core.value import peek


class Kept(NamedTuple):
    subject: Subject
    recording: Recording
    watch: Watch
    plan: Plan


class Reusable:
    """Give it to `Descent` or `compile` in place of `f`, and a later one need not record again.

    That is so while nothing has changed that `f` can read, unless it prints or keeps a log.
    """

    def __init__(self, f: Function) -> None:
        self.f = f
        self._kept: Kept | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Reusable, (self.f,)

    def keep(self, kept: Kept) -> None:
        """Take in a new recording."""
        self._kept = _with_own_plan(kept) if kept.watch.lasting else None

    def kept(self, subject: Subject, row: list[float]) -> Kept | None:
        """The recording, if a new one at this row would be the same."""
        kept = self._kept
        if kept is None or kept.subject != subject or kept.watch.rebound():
            return None
        recording = kept.recording
        # The weights may now lead to another path, which is fine if its result has the same form.
        steady = recording.structure.shape == () and row == list(map(peek, recording.given))
        if recording.forks and not steady:
            return None
        return _with_own_plan(kept)


def _with_own_plan(kept: Kept) -> Kept:
    plan = copy.copy(kept.plan)  # Recording another path can add to it.
    plan.banned = dict(plan.banned)
    return kept._replace(plan=plan)
