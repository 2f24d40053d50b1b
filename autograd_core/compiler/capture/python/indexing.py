"""`table[i]` and `out[i] = x`, where the index or the container is not known while recording."""

import operator
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic import forms, lists, numbers
from autograd_core.compiler.capture.symbolic.heap import root
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.merging import Join
from autograd_core.compiler.capture.symbolic.numbers import Number, sample, select, value_of
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, Tabler
from autograd_core.compiler.graph import GATHER, READ, WEIGHTS
from autograd_core.value import Datum, Value

_SERIAL = operator.attrgetter("serial")
_FEW = 8  # So few items are quicker to choose among than to look up.
_FEW_TO_READ_ONCE = 64  # The same outside any loop, where to fill an array costs as much.
_FEW_TO_WRITE = 64  # A write to a list of so few items may go to any place.


def is_unknown(index: Any) -> bool:
    """Whether an index is symbolic."""
    return type(index) is Number or isinstance(index, Value)


class Indexer:
    """Reads and writes at such places."""

    def __init__(self, tabler: Tabler) -> None:
        self.tabler, self.control = tabler, tabler.control
        self.recorder, self.heap = tabler.recorder, tabler.heap

    def length(self, container: Any) -> Any:
        """`len(container)`."""
        if type(container) is Data:
            return self.tabler.length(container)
        known = container if type(container) in (Grid, Lazy, Ragged) else run_in(container)
        return len(container) if known is None else known.length

    def integer(self, index: Any, origins: Origins) -> Any:
        """What `operator.index` would give, as an int or a `Number`."""
        if not is_unknown(index):
            return operator.index(index)
        if not numbers.is_whole(index):
            self.recorder.escape(origins, "an index may be no integer")
        if numbers.boxed(index) is not False:
            return numbers.as_integer(value_of(index), origins)
        return Number(index.value, numbers.INT, index.origins, False, index.low, index.high)

    def place(self, index: Any, container: Any, origins: Origins) -> Any:
        """An index as counted from 0, on the rows where it is in range."""
        if isinstance(container, (np.ndarray, Grid, Data)) and bool in numbers.kinds_of(index):
            self.recorder.escape(origins, "an index may be a mask")
        index, length = self.integer(index, origins), self.length(container)
        if type(index) is int:
            index = index + length if index < 0 else index
            if type(index) is int and type(length) is int and not 0 <= index < length:
                raise IndexError("index out of range")
        elif index.low < 0:
            index = select(ops.where, index.value < 0, (index + length, index), index.origins)
        low, high = numbers.bounds(index)
        if low < 0:
            self.recorder.require(index.value >= 0, origins)
        if high >= numbers.bounds(length)[0]:
            self.recorder.require(value_of(index) < value_of(length), origins)
        return index

    def get(self, site: Hashable, container: Any, index: Any) -> Any:
        """`container[index]`, for one index."""
        origins = frozenset([site])
        place, run = self.place(index, container, origins), run_in(container)
        if run is not None:
            return run.at(clamped(place, run.length))
        if type(container) is Ragged:
            return self.step(site, container, place)
        if type(place) is int and not isinstance(container, (Grid, Data)):
            return container[place]
        grid = self.tabler.grid(container)
        if grid is not None:
            if grid.layout.row and self.heap.owns(container):
                forms.leaves(container, self.heap, origins)  # A row is a copy, not a view.
            return self.tabler.at(grid, place, origins)
        # A list that is yet to be filled ends in one item many times over.
        size = lists.blank_from(container)
        if size < len(container) - _FEW and (size or numbers.is_scalar(container[-1])):
            if numbers.is_scalar(container[-1]):
                place = select(ops.where, place.value < size, (place, size), place.origins)
                size += 1
            else:
                self.recorder.require(place.value < size, origins)
        else:
            size = len(container)
        if type(index) is Number and index.boxed is False:
            self.control.prefer_unrolling(index.origins, size)
        return self.reader(container, size, origins)(clamped(place, size))

    def step(self, site: Hashable, sequence: Ragged, place: Any) -> Any:
        """The item at a place that is known to be in range."""
        if type(place) is int:
            return sequence.padded[place]
        origins, padded = frozenset([site]) | sequence.origins, sequence.padded
        item = self.reader(padded, len(padded), origins)(clamped(place, len(padded)))
        if not all(type(x) is Datum for x in np.asarray(padded, object).flat):
            return item
        found = forms.leaves(item, self.heap, origins)[1]
        return forms.refilled(item, map(Datum, found), self.heap, origins)

    def reader(self, container: Any, size: int, origins: Origins) -> Callable[[Number], Any]:
        """The function that looks up one of the first items, among which are `Value`s."""
        recorder, heap = self.recorder, self.heap
        known = heap.tables.setdefault(id(root(container)), {})
        # Each view of an array is a new object, and may yet show the same items.
        is_array = isinstance(container, np.ndarray)
        key = (
            ("view", container.ctypes.data, container.shape, container.strides, type(container))
            if is_array
            else id(container)
        )
        if key in known and known[key][1] in recorder.bodies:
            reader: Callable[[Number], Any] = known[key][2]
            return reader
        weights = self._weights_in(container[:size], origins) if size > _FEW else []
        if weights:
            reader = self._gatherer(container[0], weights, origins)
            known[key] = container, recorder.bodies[0], reader
            return reader
        items = list(container[:size])
        try:
            found = [forms.leaves(item, heap, origins) for item in items]
            if len({form for form, _ in found}) > 1:
                raise forms.Mismatch
        except forms.Mismatch:
            recorder.escape(origins, "the items that it picks from are not numbers of one shape")
        rows = [scalars for _, scalars in found]
        # An array orders all the steps that use it, and so keeps alike ones from sharing a loop.
        once = len(recorder.bodies) == 1 and sum(map(len, rows)) <= _FEW_TO_READ_ONCE
        if len(items) <= _FEW or once or self.control.flat:
            columns = list(zip(*rows, strict=True))
            return lambda place: forms.refilled(
                items[0],
                (select(ops.take, place.value, x, origins) for x in columns),
                heap,
                origins,
            )

        scalars = [x for row in rows for x in row]
        if recorder.evaluator is None and all(
            isinstance(x, Value) and x.serial < recorder.start for x in scalars
        ):
            home, reader = recorder.bodies[0], self._gatherer(items[0], scalars, origins)
        else:
            parts = [value_of(x) for x in scalars] + [numbers.boxed(x) for x in scalars]
            home, log = (
                recorder.home(x for x in parts if isinstance(x, Value)),
                self.control.new_log(origins),
            )
            for i, item in enumerate(items):
                log.write(i, item, home)
            reader = log.read
        known[key] = container, home, reader
        return reader

    def _weights_in(self, table: Any, origins: Origins) -> list[Value]:
        """All the items of an array, or of equal lists, if they are weights. It is quick."""
        if self.recorder.evaluator is not None or self.control.flat:
            return []
        if isinstance(table, np.ndarray):
            rows, scalars = [table] * (table.ndim > 1), np.asarray(table).ravel().tolist()
        elif set(map(type, table)) == {list} and len(set(map(len, table))) == 1:
            rows, scalars = table, list(chain.from_iterable(table))
        else:
            return []
        if set(map(type, scalars)) != {Value} or max(map(_SERIAL, scalars)) >= self.recorder.start:
            return []
        for row in rows:
            self.heap.freeze(row, origins)
        return scalars  # type: ignore[no-any-return]

    def _gatherer(
        self, example: Any, weights: list[Value], origins: Origins
    ) -> Callable[[Number], Any]:
        """The function that looks up an item like the example, given the weights of them all."""
        recorder, heap = self.recorder, self.heap
        table, width = recorder.weights(weights), len(forms.leaves(example, heap, origins)[1])

        def reader(place: Number) -> Any:
            def gathered(i: int) -> Value:
                which = recorder.special(READ, [start + i], table, 0.0)
                return recorder.special(GATHER, [which], WEIGHTS, sample(weights[first + i]))

            start, first = place.value * width, int(sample(place)) * width
            return forms.refilled(example, map(gathered, range(width)), heap, origins)

        return reader

    def put(self, site: Hashable, holder: Any, index: Any, item: Any) -> None:
        """`holder[index] = item`, for a list or a flat array of objects."""
        heap, origins, run = self.heap, frozenset([site]), run_in(holder)
        if not heap.owns(holder):
            self.recorder.escape(origins, "it changes something that was made outside the function")
        place = self.place(index, holder, origins)
        if run is None and (len(holder) <= _FEW_TO_WRITE or self.control.flat):
            if type(index) is Number:
                self.control.prefer_unrolling(index.origins, len(holder), to_write=True)
            joined = []
            for i, old in enumerate(holder):
                here = place.value == i
                join = Join(heap, origins, lambda a, b: select(ops.where, here, (a, b), origins))  # noqa: B023
                try:
                    joined.append(join.things(item, old))
                except forms.Mismatch:
                    break
            else:
                heap.change(holder)
                holder[:] = joined if type(holder) is list else np.fromiter(joined, object)
                return
        if run is None:
            whole = root(holder)
            part = whole is not holder and whole.shape != holder.shape
            if part or id(whole) in heap.viewed or self.control.flat:
                self.recorder.escape(origins, "it writes to an array that has views")
            lists.start_run(
                holder, self.control.new_log(origins), int(sample(clamped(place, len(holder))))
            )
            run = run_in(holder)
        if run is None or run.former is None:
            self.recorder.escape(
                origins, "it overwrites the items of a list that a loop has filled"
            )
        self.recorder.require(value_of(place) == value_of(run.filled), origins)
        lists.put(holder, run.adding(item), heap)


def clamped(place: Any, length: Any) -> Any:
    """The place, or 0 on the rows for which it is out of range, since arrays grow to fit."""
    if type(place) is int:
        return place
    inside = (place.value >= 0) & (place.value < value_of(length))
    return select(ops.where, inside, (place, 0), place.origins)
