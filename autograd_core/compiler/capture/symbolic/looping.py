"""Capture one loop: record its body until the variables that it carries are all known."""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import count, repeat
from types import CellType
from typing import TYPE_CHECKING, Any

from autograd_core import ops
from autograd_core.compiler.capture.recorder import Body, Raises
from autograd_core.compiler.capture.symbolic import forms, numbers
from autograd_core.compiler.capture.symbolic.forms import Mismatch
from autograd_core.compiler.capture.symbolic.heap import contents, root
from autograd_core.compiler.capture.symbolic.lists import Run
from autograd_core.compiler.capture.symbolic.merging import Growth, Join, Maybe
from autograd_core.compiler.capture.symbolic.numbers import Number, sample, value_of
from autograd_core.compiler.capture.symbolic.ragged import longest
from autograd_core.compiler.capture.symbolic.swapping import Swap
from autograd_core.value import Value

if TYPE_CHECKING:
    from autograd_core.compiler.capture.symbolic.control import Control

MOST_PASSES = 50
_MANY_WEIGHTS, FEW_TRIPS = 32, 512  # Such a loop is unrolled, so that its products can be found.


@dataclass
class _Variable:
    """A scalar that a loop carries. In the body it is `own`."""

    own: Any
    first: Any
    following: Any = None


class LoopCapture:
    """Finds the variables that a loop carries, by recording its body until no more turn up."""

    def __init__(self, control: Control, site: Hashable, trips: Any, going: CellType) -> None:
        self.control, self.recorder, self.heap = control, control.recorder, control.heap
        self.origins, self.trips, self.going = frozenset([site]), trips, going
        self.variables: dict[int, _Variable] = {}
        self.holders: dict[int, Any] = {}
        self.grew = False
        self.swap: Swap | None = None

    def capture(self, run: Callable[[Any], None]) -> None:
        heap, recorder, first_going = self.heap, self.recorder, self.going.cell_contents
        most = math.inf if self.trips is None else numbers.bounds(self.trips)[1]
        trip = Number(Value(0.0), numbers.INT, self.origins, False, 0, min(most - 1, 2.0**40))
        logs, self.control.loops[-1].trip = len(self.control.logs), trip.value
        with heap.tentatively() as changes:
            for passes in count():
                if passes == MOST_PASSES:
                    recorder.escape(self.origins, "its variables do not settle")
                with heap.unchanging(self.swap.originals if self.swap else [], self.origins):
                    body, going = self._pass(trip, run)
                if not self.grew:
                    break
            self._consider_unrolling(body)
            self._finish(body, trip, first_going, going, most if most < 2.0**40 else math.inf)
        for holder, items in changes.values():
            heap.write(holder, items)
        if self.swap is not None:
            self.swap.finish()
        trips = 50 if self.trips is None else max(int(sample(self.trips)), 1)
        steps = trips * (len(body.events) + body.skipped)
        recorder.body.skipped += steps
        for log in self.control.logs[logs:]:
            log.steps += steps

    def _pass(self, trip: Number, run: Callable[[Any], None]) -> tuple[Body, Any]:
        """Record the body once, and widen the state until it covers the one after that trip."""
        recorder, heap, logs = self.recorder, self.heap, self.control.logs[:]
        version = sum(log.version for log in logs)
        own = [x for variable in self.variables.values() for x in _leaves(variable.own)]
        with recorder.trip(self.origins, [trip.value, *own]) as body, heap.tentatively() as changes:
            try:
                heap.set(self.going, True)
                run(trip)
            except (Exception, Raises) as error:
                cause = f"raised {error!r:.80}" if isinstance(error, Exception) else "raised"
                recorder.escape(self.origins, f"it {cause} while it was recorded")
            if self.swap is not None:
                self.swap.put_back()
        self.control.looped += len(body.events)
        going = changes.pop(id(self.going)).contents[0]
        if not self.holders and self.swap is None:
            self.swap = Swap.among(changes.values(), heap, self.origins)
            if self.swap is not None:
                self.grew = True
                return body, going
        self.grew = version != sum(log.version for log in logs)
        for variable in self.variables.values():
            variable.following = variable.own
        join = Join(heap, self.origins, self._widen, self._blank)
        for key, (holder, after) in changes.items():
            self.holders[key] = holder
            before = contents(holder)
            try:
                joined = join.contents(holder, before, after)
            except Growth as growth:
                self._restore(holder)
                self.control.grow(growth, self.origins)
                self.grew = True
            except Mismatch:
                recorder.escape(self.origins, "a trip leaves things of another kind than it found")
            else:
                # A variable that could be read on this pass, and now cannot, needs another.
                self.grew |= type(holder) is CellType and type(before[0]) is not type(joined[0])
                heap.write(holder, joined)
        self.grew |= join.froze
        return body, going

    def _restore(self, holder: Any) -> None:
        """Give a holder back the scalars that it had before the loop."""
        self._replace(holder, lambda variable: variable.first)

    def _blank(self, item: Any) -> Any:
        fresh = self.heap.is_local(root(item)) and not (self.swap and self.swap.has(root(item)))
        if not (numbers.is_scalar(item) or isinstance(item, tuple) or fresh):
            raise Mismatch  # It is only another name for something, which may yet be changed.
        forms.leaves(item, self.heap, self.origins)
        return forms.refilled(item, repeat(_NOTHING), self.heap, self.origins)

    def _widen(self, before: Any, after: Any) -> Any:
        """The scalar that the body is to start from, in a place that a trip changes."""
        kinds, flag = numbers.kinds_of(after), numbers.boxed(after)
        variable = self.variables.get(id(before))
        if before is not _NOTHING:
            same = isinstance(flag, bool) and flag is numbers.boxed(before)
            covered = same or isinstance(numbers.boxed(before), Value)
            if variable is not None and kinds <= numbers.kinds_of(before) and covered:
                variable.following = after
                return before
            kinds, flag = kinds | numbers.kinds_of(before), flag if same else Value(0.0)
        first = before if variable is None else self.variables.pop(id(before)).first
        start = after if first is _NOTHING else first
        flag = flag if isinstance(flag, bool) else Value(sample(numbers.boxed(start)))
        own = numbers.number(Value(sample(start)), kinds, self.origins, flag)
        self.variables[id(own)], self.grew = _Variable(own, first), True
        return own

    def _consider_unrolling(self, body: Body) -> None:
        few = (type(self.trips) is int and self.trips <= FEW_TRIPS) or longest(self.trips)
        if few and self.control.weights_in(body.events) >= _MANY_WEIGHTS:
            self.recorder.escape([self.control.loops[-1].site], "")

    def _finish(self, body: Body, trip: Number, first: Any, following: Any, most: float) -> None:
        """Make the loop's node, and put its results in the place of its variables."""
        trips = math.inf if self.trips is None else value_of(self.trips)
        rows = [(trip.value, trips, trip.value), (Value(1.0), value_of(first), value_of(following))]
        plain = []
        for variable in self.variables.values():
            if numbers.boxed(variable.own) is False and not numbers.is_whole(variable.own):
                plain.append(len(rows))
            states = variable.own, variable.first, variable.following
            rows.append(tuple(map(value_of, states)))
            if len(_leaves(variable.own)) > 1:
                rows.append(tuple(value_of(numbers.boxed(x)) for x in states))
        _, going, *rest = self.recorder.loop(body, rows, most, plain)

        # With at least one trip, a variable ends as the kind of thing that a trip leaves in it.
        sure = first is True and (self.trips is None or self._runs())
        steady = first is True and following is True
        results, lasts = iter(rest), {}
        for key, variable in self.variables.items():
            value, last = next(results), variable.following if sure else variable.own
            flag = next(results) if len(_leaves(variable.own)) > 1 else numbers.boxed(variable.own)
            if type(last) is Number or isinstance(last, Value):
                flag = numbers.boxed(last) if isinstance(numbers.boxed(last), bool) else flag
                step = _step(variable) if steady and self.trips is not None else None
                last = numbers.number(value, numbers.kinds_of(last), self.origins, flag)
                if step is not None and sure:
                    last = variable.first + step * self.trips
            lasts[key] = last
        for holder in self.holders.values():
            self._replace(holder, lambda variable: lasts[id(variable.own)])
        self.heap.set(self.going, steady or numbers.as_bool(going, self.origins))

    def _runs(self) -> bool:
        """Whether there is sure to be a trip. Data that is empty is rare enough to run eagerly."""
        if numbers.bounds(self.trips)[0] < 1:
            if any(type(origin) is not tuple for origin in self.trips.origins):
                return False
            self.recorder.require(self.trips.value >= 1, self.trips.origins)
        return True

    def _replace(self, holder: Any, change: Callable[[_Variable], Any]) -> None:
        def replaced(thing: Any) -> Any:
            if type(thing) is Maybe:
                bound, item = replaced(thing.bound), replaced(thing.item)
                return item if bound is True else replace(thing, bound=bound, item=item)
            if type(thing) is Run:
                return replace(thing, filled=replaced(thing.filled))
            if id(thing) in self.variables:
                return change(self.variables[id(thing)])
            # Only the copies that stand for several things can hold a variable.
            if forms.form_of(thing, self.heap) is None or not (
                isinstance(thing, tuple) or self.heap.frozen(forms.holder_of(thing))
            ):
                return thing
            before = forms.parts(thing)
            after = list(map(replaced, before))
            if all(map(operator.is_, before, after, strict=True)):
                return thing
            return forms.freeze(forms.like(thing, after, self.heap), self.heap, self.origins)

        items = contents(holder)
        if isinstance(items, dict):
            self.heap.write(holder, {key: replaced(item) for key, item in items.items()})
        else:
            self.heap.write(holder, list(map(replaced, items)))


class _Nothing(float):
    """The first value of a variable that is unbound until a trip sets it."""


_NOTHING = _Nothing(0.0)


def _leaves(own: Any) -> list[Value]:
    """The `Value`s that make up a variable."""
    return [x for x in (value_of(own), numbers.boxed(own)) if isinstance(x, Value)]


def _step(variable: _Variable) -> int | None:
    """What every trip adds to a counter, if that is all it does."""
    node, step = value_of(variable.following), 0.0
    if not all(numbers.kinds_of(x) == numbers.INT for x in (variable.own, variable.first)):
        return None
    while node is not variable.own.value:
        if node.rule is not ops.add or type(node.operands[1]) is not float:
            return None
        node, step = node.operands[0], step + node.operands[1]
    return int(step) if variable.own.boxed is False else None
