"""Make sure that a recording can stand for every later call, and say what to watch for that."""

from collections.abc import Callable

from autograd_core.compiler.capture.record import Recording
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError


def repeatable(f: object, run: Callable[[], Recording]) -> tuple[Recording, Watch]:
    """The recording that `run` makes of `f`, if a second run does the same, and what to watch."""
    earlier = run()
    watch = Watch(f)
    states = watch.random_states()
    later = run()
    for before, after in zip(states, watch.random_states(), strict=True):
        if before != after:
            raise ReplayError(
                f"the function draws from {before[0]}, and a recording would repeat that one draw "
                "for ever. Draw the numbers outside it, and pass them in x"
            )
    watch.forget_rebound()
    try:
        return _repeat(earlier, later), watch
    except ReplayError:
        # A first call may differ from the rest, by making weights or filling a cache.
        return _repeat(later, run()), watch


def _repeat(earlier: Recording, later: Recording) -> Recording:
    guard = earlier.parting(later)
    if guard is not None:
        raise ReplayError(f"the test at {later.guards[guard].line} varies for the same input")
    return later
