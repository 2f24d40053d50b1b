"""What a `for` runs over, in a form that can give the item of any trip."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import count, islice, pairwise
from types import CellType
from typing import Any, cast

import numpy as np

from autograd_core import functions, ops
from autograd_core.compiler.capture.python.indexing import Indexer, is_unknown
from autograd_core.compiler.capture.python.natives import Natives
from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic import lists, numbers
from autograd_core.compiler.capture.symbolic.heap import root
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic, bounds, value_of
from autograd_core.compiler.capture.symbolic.ragged import Ragged, longest
from autograd_core.compiler.capture.symbolic.tables import Data, Grid
from autograd_core.value import Datum, Value

SHORT = 16  # A loop of so few trips is simply written out.

Consumer = Callable[[Any], None]


@dataclass
class Items:
    """A sequence. If only `iterate` can go through it, `at` is None and `length` may be too."""

    iterate: Callable[[], Iterator[Any]]
    length: Any = None
    at: Callable[[Any], Any] | None = None
    holders: list[Any] = field(default_factory=list)  # What must not change meanwhile.


@dataclass
class Stream:
    """A comprehension that has not run yet. It is given a consumer, and the cell for `break`."""

    run: Callable[[Consumer, CellType], None]


class Iteration:
    """Makes `Items`, and runs loops over them."""

    def __init__(self, indexer: Indexer, natives: Natives) -> None:
        self.indexer, self.tabler, self.control = indexer, indexer.tabler, indexer.control
        self.recorder, self.heap, self.natives = indexer.recorder, indexer.heap, natives
        self._of_values: dict[int, Any] = {}
        self.adapters: dict[Any, Callable[..., Items]] = {
            range: self._range,
            zip: self._zip,
            enumerate: self._enumerate,
            reversed: self._reversed,
            pairwise: self._pairwise,
        }

    def each(self, site: Hashable, source: Any, consume: Consumer, going: CellType) -> None:
        """Give each item to `consume`, until that clears `going`."""
        if type(source) is Stream:
            source.run(consume, going)
            return
        control, items = self.control, self.items(source, site)
        length, at = items.length, cast(Any, items.at)
        most = length if type(length) is int else longest(length)
        short = most is not None and most <= SHORT
        trips = items.iterate()

        def captured(done: int) -> bool:
            with self.heap.unchanging(items.holders, frozenset([site])):
                left = length - done if done else length
                return control.loop(
                    site, left, lambda trip: consume(at(_along(done, trip, 1))), going
                )

        # A loop over Values is written out, so that products can be found, unless it turns out to
        # have an exit. Any loop that is written out may turn out too large for that.
        of_values = any(id(holder) in self._of_values for holder in items.holders)
        if at is not None and (site in control.large or not (short or of_values)) and captured(0):
            return
        if at is not None and type(length) is int:
            line, tally, first = control.line, count(), int(of_values and length > 2 * SHORT)
            trips = (item for item, _ in zip(trips, tally, strict=False))
            control.unroll(islice(trips, first), consume, going)
            if going.cell_contents is True:
                control.unroll(control.while_small(site, trips, length - first), consume, going)
            done, stopped, control.line = next(tally), first or site in control.large, line
            control.note_unrolled(site)
            if going.cell_contents is False or (stopped and done < length and captured(done)):
                return
        control.note_unrolled(site)
        if at is None or most is None or type(length) is int:
            control.unroll(trips, consume, going)
            return

        def masked(trip: int) -> None:
            control.provided(trip < length.low or length > trip, lambda: consume(at(trip)))

        control.joined = True
        with self.heap.unchanging(items.holders, length.origins):
            control.unroll(iter(range(most)), masked, going)

    def dot(self, site: Hashable, *sources: Any) -> Any:
        """The sum of products in one node, for two equally long lists of `Value`s. Else None."""
        flat = all(type(x) in (list, tuple) or _is_flat_array(x) for x in sources)
        if not flat or len(sources[0]) != len(sources[1]):
            return None
        first, second = (set(map(type, source)) for source in sources)
        if {Value} not in (first, second) or not first | second <= {Value, Datum}:
            return None
        self.control.note_unrolled(site)
        spared = 2 * len(sources[0]) - 1
        self.recorder.body.skipped += spared
        self.control.looped += spared
        for source in sources:
            self._note_read(source)
        return functions.dot(*map(list, sources))

    def append(self, holder: Any, item: Any) -> None:
        """`holder.append(item)`, for a list that the function owns."""
        if (run := run_in(holder)) is None:
            self.heap.change(holder)
            holder.append(item)
        elif run.former is None:
            lists.put(holder, run.adding(item), self.heap)
        else:
            run.escape("it both overwrites a list and adds to it")

    def extend(self, site: Hashable, holder: Any, source: Any) -> None:
        """`holder.extend(source)`, for such a list."""
        source = self.collect(site, holder) if source is holder else source
        self.each(site, source, partial(self.append, holder), self.heap.cell(True))

    def collect(self, site: Hashable, source: Any) -> Any:
        """`list(source)`."""
        found = self.heap.own([])
        self.extend(site, found, source)
        return found

    def items(self, source: Any, site: Hashable) -> Items:
        """The items of anything that can be iterated over."""
        kind, origins = type(source), frozenset([site])
        if kind is Items:
            return source  # type: ignore[no-any-return]
        if kind is Ragged:
            return _counted(source.length, partial(self.indexer.step, site, source), [])
        if kind is range:
            return self._range(site, source.start, source.stop, source.step)
        if kind is Data and not isinstance(source.real, (np.ndarray, list, tuple)):
            source, kind = self.tabler.derive(list, [source], {}), Data
        if (run := run_in(source)) is not None:
            return _counted(run.length, run.at, [source], lambda: self._changing(source, run))
        if kind is Lazy:
            self.heap.freeze(source, source.origins)
            return _counted(source.length, partial(source.call, operator.getitem, source), [])
        if kind is Grid or type(source) is Data:
            return self._of_grid(source, origins, None)
        if kind in (list, tuple) or issubclass(kind, np.ndarray):
            if len(source) > SHORT and self.tabler.grid(source) is not None:
                return self._of_grid(source, origins, lambda: self._plainly(source))
            return self._of_things(source, origins)
        if isinstance(source, Symbolic):
            source.escape()
        if kind.__module__.startswith("pandas") and getattr(source, "ndim", 0) == 1:
            return self.items(list(source), site)
        if not (kind in _INERT or (self.heap.owns(source) and self.heap.is_local(source))):
            self.natives.expose([source], "it runs over something that is not captured")
        return Items(lambda: iter(source))

    def slice_of(self, site: Hashable, source: Any, cut: slice) -> Items | None:
        """The items of a slice, if they or their ends are not known while recording."""
        if type(source) is Ragged and (inner := source.cut(cut)) is not None:
            return self.items(inner, site)
        if run_in(source) is not None or type(source) is Ragged:
            return self.sliced(self.items(source, site), cut, site)
        if isinstance(source, (Data, Grid)):
            symbolic = issubclass(source.container, (list, tuple, np.ndarray))
        else:
            ends = Number in (type(cut.start), type(cut.stop))
            symbolic = ends and self.tabler.grid(source) is not None
        if not symbolic:
            return None
        return self.sliced(self._of_grid(source, frozenset([site]), None), cut, site)

    def _of_things(self, source: Any, origins: Origins) -> Items:
        length = len(source)
        items = Items(lambda: self._plainly(source), length)
        if len(source) > 2 and all(issubclass(x, Value) for x in set(map(type, source))):
            self._of_values[id(source)], items.holders = source, [source]

            def at(trip: Any) -> Any:
                if len(source) != length:
                    self.recorder.escape(origins, "it changes a list that a loop is running over")
                if type(trip) is int:
                    return source[trip]
                return self.indexer.reader(source, len(source), origins)(trip)

            items.at = at
        return items

    def _note_read(self, source: Any) -> None:
        self.heap.read.add(id(root(source)))
        self.heap.viewed.add(id(root(source)))

    def _plainly(self, source: Any) -> Iterator[Any]:
        self._note_read(source)
        for item in source:
            yield item
            if (run := run_in(source)) is not None:
                run.escape("it changes a list that a loop is running over")

    def _changing(self, source: Any, run: Any) -> None:
        if run_in(source) is not run:
            run.escape("it changes a list that a loop is running over")

    def _of_grid(self, source: Any, origins: Any, iterate: Any) -> Items:
        grid = self.tabler.grid(source)
        assert grid is not None
        items = _counted(grid.length, lambda trip: self.tabler.at(grid, trip, origins), [source])
        items.iterate = iterate or items.iterate
        return items

    def _range(self, site: Hashable, *limits: Any) -> Items:
        ends = [self.indexer.integer(limit, frozenset([site])) for limit in limits]
        start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
        step = operator.index(step)
        if type(start) is int and type(stop) is int:
            real = range(start, stop, step)
            return Items(lambda: iter(real), len(real), lambda trip: _along(start, trip, step))
        gap = stop - start if step > 0 else start - stop
        length = _extreme(ops.maximum, gap if abs(step) == 1 else -(-gap // abs(step)), 0)
        return _counted(length, lambda trip: _along(start, trip, step), [])

    def _zip(self, site: Hashable, *sources: Any, strict: bool = False) -> Items:
        parts = [self.items(source, site) for source in sources]
        zipped = Items(lambda: zip(*[part.iterate() for part in parts], strict=strict))
        lengths = [part.length for part in parts]
        unequal = strict and len({x for x in lengths if type(x) is int}) > 1
        if not parts or unequal or any(part.at is None for part in parts):
            return zipped
        for other in lengths[1:] if strict else ():
            self.recorder.require(value_of(other) == value_of(lengths[0]), frozenset())
        zipped.length = (
            lengths[0] if strict else reduce(lambda a, b: _extreme(ops.minimum, a, b), lengths)
        )
        zipped.at = lambda trip: tuple([part.at(trip) for part in parts])  # type: ignore[misc]
        zipped.holders = [holder for part in parts for holder in part.holders]
        return zipped

    def _enumerate(self, site: Hashable, source: Any, start: Any = 0) -> Items:
        part, first = self.items(source, site), self.indexer.integer(start, frozenset([site]))
        at = part.at
        return Items(
            lambda: ((first + i, item) for i, item in enumerate(part.iterate())),
            part.length,
            at and (lambda trip: (_along(first, trip, 1), at(trip))),
            part.holders,
        )

    def _reversed(self, site: Hashable, source: Any) -> Items:
        part = self.items(source, site)
        if part.at is None:
            self.heap.read.add(id(root(source)))
            return Items(lambda: reversed(source))
        return self.sliced(part, slice(None, None, -1), site)

    def _pairwise(self, site: Hashable, source: Any) -> Items:
        part = self.items(source, site)
        if part.at is None:
            return Items(lambda: pairwise(part.iterate()))
        return self._zip(site, part, self.sliced(part, slice(1, None), site))

    def mapped(
        self,
        site: Hashable,
        change: Callable[[Any], Any],
        sources: Sequence[Any],
        strict: bool = False,
    ) -> Items:
        """`map`, with a function of the tuple of items."""
        part = self._zip(site, *sources, strict=strict)
        at = part.at
        following = at and (lambda trip: change(at(trip)))
        return Items(lambda: map(change, part.iterate()), part.length, following, part.holders)

    def sliced(self, part: Items, cut: slice, site: Hashable) -> Items:
        """A slice of items that have `at`."""
        length, at, step = part.length, part.at, operator.index(1 if cut.step is None else cut.step)
        assert at is not None
        least, most = (0, length) if step > 0 else (-1, length - 1)

        def end(limit: Any, usual: Any) -> Any:
            if limit is None:
                return usual
            limit = self.indexer.integer(limit, frozenset([site]))
            if is_unknown(limit) and limit.low < 0:
                limit = numbers.select(
                    ops.where, limit.value < 0, (limit + length, limit), limit.origins
                )
            elif bounds(limit)[0] < 0:
                limit += length
            return _extreme(ops.minimum, _extreme(ops.maximum, limit, least), most)

        first, last = (least, most) if step > 0 else (most, least)
        places = self._range(site, end(cut.start, first), end(cut.stop, last), step)
        place: Any = places.at
        return _counted(places.length, lambda trip: at(place(trip)), part.holders)


_INERT = {dict, set, frozenset, str, bytes, type({}.items()), type({}.keys()), type({}.values())}


def _is_flat_array(thing: Any) -> bool:
    return issubclass(type(thing), np.ndarray) and thing.ndim == 1 and thing.dtype == object


def _counted(
    length: Any,
    at: Callable[[Any], Any],
    holders: list[Any],
    check: Callable[[], None] = lambda: None,
) -> Items:
    def iterate() -> Iterator[Any]:
        for trip in range(length):
            yield at(trip)
            check()

    return Items(iterate, length, at, holders)


def _along(start: Any, trip: Any, step: int) -> Any:
    offset = trip if step == 1 else trip * step
    return offset if type(start) is int and not start else start + offset


def _extreme(op: Any, a: Any, b: Any) -> Any:
    """The larger or the smaller of two integers."""
    pick = max if op is ops.maximum else min
    low, high = (pick(x, y) for x, y in zip(bounds(a), bounds(b), strict=True))
    for one, other in (a, b), (b, a):
        if bounds(one)[0] >= bounds(other)[1]:
            return one if op is ops.maximum else other
    origins = numbers.origins_of([a, b])
    return Number(op(value_of(a), value_of(b)), numbers.INT, origins, False, low, high)
