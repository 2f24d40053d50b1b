"""Capture a choice or a loop: run its code tentatively, and join the states that come of that."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import CellType
from typing import Any

from autograd_core import ops
from autograd_core.blame import Line
from autograd_core.compiler.capture.recorder import Escape, Origins, Raises, Recorder
from autograd_core.compiler.capture.symbolic import lists, numbers
from autograd_core.compiler.capture.symbolic.forms import Mismatch
from autograd_core.compiler.capture.symbolic.heap import Change, Heap, contents
from autograd_core.compiler.capture.symbolic.lists import Log
from autograd_core.compiler.capture.symbolic.looping import MOST_PASSES, LoopCapture
from autograd_core.compiler.capture.symbolic.merging import Growth, Join, is_same
from autograd_core.compiler.capture.symbolic.numbers import sample, truth
from autograd_core.value import Value

Thunk = Callable[[], Any]

TANGLED = "tangled"
"""The origin of an `Escape` that starts or ends the trial of a function as it stands."""

_DEEPEST = 8  # How often a recursion may pass through one test.
_MOST_MASKED = 4096  # Unrolled trips that a captured exit may have skipped.
_ENDLESS = 100_000  # Unrolled trips in a region, after which it may be one that never ends.
_MOST_IDLE = 50_000  # Calls and unrolled trips in a side that the recorded run does not take.
# Short loops within each other are captured once they would take so many ops, if written out...
_MOST_WRITTEN_OUT = 20_000
_NESTED, _MOST_ONCE_NESTED = "nested", 1000  # ...and from then on, once they would take so many.
_LARGE_TRIP, _FEW_WEIGHTS = 100, 8  # A trip with fewer ops, or more weights, may be of a product.
# What a side may well raise because it is not the one taken.
_EXPECTED = ArithmeticError, LookupError, ValueError, AssertionError


@dataclass
class Plan:
    """What the attempts to record one function have learnt."""

    banned: dict[Hashable, str] = field(default_factory=dict)  # With the reason, if worth telling.
    careful: bool = False
    tangled: bool = False  # Whether it is being tried as it stands, as it seems not to repeat.
    native: str | None = None  # Why the function is to run as it stands, if it is.
    line: Line = field(default_factory=lambda: Line("the function", 0))  # Where that came to light.

    def end_trial(self) -> None:
        """Go back to capturing for good, as the function is more than a tangle."""
        self.tangled, self.banned[TANGLED] = False, ""

    @property
    def interprets(self) -> bool:
        """Whether anything is to be captured."""
        return self.native is None and not self.tangled

    @property
    def size(self) -> tuple[int, bool]:
        """Changes whenever something more is given up."""
        return len(self.banned), self.native is None


@dataclass
class Active:
    """A loop that is being captured."""

    site: tuple[Hashable, int | None]  # With its trips, if those are known.
    count: Any
    unrollable: bool
    large: bool  # Whether it is known to take many ops if it is unrolled.
    trip: Value | None = None


class Control:
    """The choices and loops of one recording. A `site` is the place of one in the source."""

    def __init__(self, recorder: Recorder, plan: Plan, has_data: bool) -> None:
        self.has_data = has_data  # Whether the function takes further arguments.
        self.recorder, self.plan, self.heap = recorder, plan, Heap(recorder)
        self.notes: dict[Hashable, tuple[Line, str]] = {}
        self.loops: list[Active] = []
        self.line = plan.line  # Where the interpreter is.
        self.joined = False  # Whether anything has been captured yet.
        self.flat = 0  # Above 0, the function needs the eager graph, which has no loops.
        self.logs: list[Log] = []
        self.looped = 0  # The ops that have been recorded in loops' bodies, or as one `dot`.
        self.large: set[Hashable] = set()  # The loops that were captured only for their size.
        self._unrolled: set[Hashable] = set()
        self._idle: Origins | None = None  # The outermost such side, while one is being recorded.
        self._spent = 0

    def judge(self, tangled: bool) -> None:
        """Hear whether the latest long stretch of code is a tangle, which has nothing to capture.

        Python then runs the function fifty times as fast, until the opposite shows.
        """
        free = not (self.joined or self.has_data or self.plan.native or TANGLED in self.plan.banned)
        if free and tangled != self.plan.tangled:
            self.recorder.escape([TANGLED], "")

    def note(self, site: Hashable, what: str) -> None:
        """Say what became of a site that is not captured."""
        reason = self.plan.banned.get(site)
        self.notes[site] = self.recorder.line(), f"{what}, as {reason}" if reason else what

    def note_unrolled(self, site: Hashable) -> None:
        """Say that a loop runs trip by trip."""
        if site not in self.notes:
            self.note(site, "unrolled" if self.plan.banned.get(site) else "written out")

    def new_log(self, origins: Origins) -> Log:
        """An array for a list's items."""
        self.logs.append(Log(len(self.logs), origins, self.heap))
        return self.logs[-1]

    def attempt(self, site: Hashable, capture: Thunk) -> bool:
        """Capture something, unless that has failed before or does so now."""
        if site in self.plan.banned:
            return False
        self.joined = True
        try:
            capture()
        except Escape as escape:
            if site not in escape.origins:
                raise
            self.plan.banned[site], self.recorder.escaped = escape.reason, None
            return False
        return True

    def spend(self) -> None:
        """Count a call or an unrolled trip. A side that eager mode skips may cost only so much."""
        self._spent += 1
        if self._idle is not None and self._spent > _MOST_IDLE:
            self.recorder.escape(self._idle, "the side that was not taken is too long")

    def not_captured(self, site: Hashable) -> None:
        """Say that a guard is to decide here. In a region, that would fail for most rows."""
        if self.recorder.regions:
            self.recorder.leave_region(self.plan.banned.get(site, ""))
        self.note(site, "guarded")

    # Choices.

    def choose(self, site: Hashable, condition: Any, yes: Thunk, no: Thunk) -> Any:
        """`yes() if condition else no()`."""
        flag = truth(condition)
        if isinstance(flag, bool):
            return yes() if flag else no()
        line, found = self.recorder.line(), []
        if self.attempt(site, lambda: found.append(self._both(frozenset([site]), flag, yes, no))):
            self.notes[site] = line, "a choice"
            return found[0]
        self.not_captured(site)
        return yes() if flag else no()

    def pick(self, site: Hashable, condition: Any, a: Any, b: Any) -> Any:
        """`a if condition else b`, for two numbers. That needs no tentative runs."""
        flag, found = truth(condition), []
        noted = site in self.notes and self.notes[site][1] == "a choice"
        if noted and not isinstance(flag, bool) and not is_same(a, b):
            select = partial(numbers.select, ops.where, flag, (a, b), frozenset([site]))
            self.attempt(site, lambda: found.append(select()))
        return found[0] if found else self.choose(site, condition, lambda: a, lambda: b)

    def provided(self, condition: Any, then: Thunk) -> None:
        """Run code unless a captured `break`, `continue` or `return` has cleared the condition."""
        if condition is True:
            then()
        elif condition is not False:
            self._both(condition.origins, condition.value, then, lambda: None)

    def _both(self, origins: Origins, condition: Value, yes: Thunk, no: Thunk) -> Any:
        recorder, heap = self.recorder, self.heap
        if recorder.regions.count(origins) > _DEEPEST + 24 * (len(origins) > 1):
            recorder.escape(origins, "the function calls itself behind it")
        join = Join(
            heap, origins, lambda a, b: numbers.select(ops.where, condition, (a, b), origins)
        )
        for _ in range(MOST_PASSES):
            sides = [self._side(origins, condition, yes), self._side(origins, ~condition, no)]
            reached = [side for side in sides if side is not None]
            if not reached:
                raise Raises
            (a, first), (b, second) = reached[0], reached[-1]
            try:
                joined = []
                for key, (holder, _) in (first | second).items():
                    before = Change(holder, contents(holder))
                    states = first.get(key, before).contents, second.get(key, before).contents
                    joined.append(
                        (holder, join.contents(holder, *states) if len(reached) > 1 else states[0])
                    )
                result = join.things(a, b)
            except Growth as growth:
                self.grow(growth, origins)
                continue
            except Mismatch:
                break
            for holder, items in joined:
                heap.write(holder, items)
            return result
        recorder.escape(origins, "its sides give things of different kinds")

    def _side(
        self, origins: Origins, condition: Value, run: Thunk
    ) -> tuple[Any, dict[int, Change]] | None:
        """What a side gives and changes, or None if it raises."""
        recorder, idle = self.recorder, self._idle
        with recorder.side(origins, condition), self.heap.tentatively() as changes:
            if idle is None and not sample(condition):
                self._idle, self._spent = origins, 0
            try:
                return run(), changes
            except Raises:
                recorder.require(False, frozenset())
            except Exception as error:
                if sample(recorder.body.active) or not isinstance(error, _EXPECTED):
                    recorder.escape(origins, f"it raised {error!r:.80} while it was recorded")
                recorder.require(False, origins)
            finally:
                self._idle = idle
        return None

    def grow(self, growth: Growth, origins: Origins) -> None:
        """Let a list that a region makes longer hold a run."""
        if lists.run_in(growth.holder) is not None or self.flat:
            self.recorder.escape(origins, "it both adds to a list and changes it in other ways")
        lists.start_run(growth.holder, self.new_log(origins), growth.start)

    # Loops.

    def unroll(self, items: Iterator[Any], body: Callable[[Any], None], going: CellType) -> None:
        """Run a loop trip by trip. `going` is cleared by `break`."""
        limit = _ENDLESS if self.recorder.regions else math.inf
        for trip, item in enumerate(items):
            self.spend()
            if going.cell_contents is True:
                body(item)
            else:
                self.provided(going.cell_contents, lambda: self._trip(body, item, going))  # noqa: B023
            if going.cell_contents is False:
                return
            if trip > limit:
                self.recorder.leave_region("a loop in it may never end")
            if going.cell_contents is not True and trip > _MOST_MASKED:
                going.cell_contents.escape("the loop that it may leave is too long to unroll")

    def repeat(self, site: Hashable, body: Callable[[Any], None], going: CellType) -> None:
        """Run a `while` trip by trip, with a guard for each test that is symbolic."""
        for trip in count():
            flag = truth(going.cell_contents)
            if not isinstance(flag, bool):
                self.not_captured(site)
            if not flag:
                return
            if trip > _ENDLESS and self.recorder.regions:
                self.recorder.leave_region("a loop in it may never end")
            self.spend()
            body(None)

    def _trip(self, body: Callable[[Any], None], item: Any, going: CellType) -> None:
        self.heap.set(going, True)
        body(item)

    def loop(
        self, site: Hashable, trips: Any, body: Callable[[Any], None], going: CellType
    ) -> bool:
        """Capture up to `trips` calls of `body(trip)`. Returns False if they are to be unrolled."""
        key = site, trips if type(trips) is int else None
        if self.flat or key in self._unrolled:
            return False
        line = self.recorder.line()
        known = type(trips) is int or (trips is None and going.cell_contents is True)
        self.loops.append(Active(key, trips, known, site in self.large))
        try:
            captured = self.attempt(
                site, lambda: LoopCapture(self, site, trips, going).capture(body)
            )
        except Escape as escape:
            if key not in escape.origins:
                raise
            self.recorder.escaped, captured = None, False
            self._unrolled.add(key)
        finally:
            self.loops.pop()
        if captured:
            self.notes[site] = line, "a loop"
        return captured

    def weights_in(self, events: list[Any]) -> int:
        """How many captured `Value`s some ops use."""
        operands = [x for event in events if isinstance(event, Value) for x in event.operands]
        start = self.recorder.start
        return len({x.serial for x in operands if type(x) is not float and x.serial < start})

    def while_small(self, site: Hashable, items: Iterator[Any], length: int) -> Iterator[Any]:
        """The first of a loop's items: all, unless a trip shows that the rest take too many ops."""
        events, nested = self.recorder.body.events, _NESTED in self.plan.banned
        for done, item in enumerate(items, 1):
            start, looped = len(events), self.looped
            yield item
            size = len(events) - start + self.looped - looped
            most = _MOST_ONCE_NESTED if nested else _MOST_WRITTEN_OUT
            if size >= _LARGE_TRIP and size * (length - done) > most and length - done > 1:
                if (
                    self.flat
                    or site in self.plan.banned
                    or self.weights_in(events[start:]) > _FEW_WEIGHTS
                ):
                    yield from items
                elif nested:
                    self.large.add(site)
                else:
                    self.recorder.escape([_NESTED], "")
                return

    def prefer_unrolling(self, index: Origins, table: int, to_write: bool = False) -> None:
        """Unroll the loops whose index picks from so many `Value`s, if that costs no more."""
        own = [i for i, loop in enumerate(self.loops) if loop.site[0] in index]
        for loop in reversed(self.loops[min(own, default=0) :]):
            if loop.large and not to_write:
                return
            if loop.unrollable and (loop.count is None or loop.count <= 2 * table):
                self.recorder.escape([loop.site], "")
