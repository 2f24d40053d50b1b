"""Plain numbers that native code looks up: the function's data arguments, and arrays it finds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_core.compiler.capture.feed import LARGEST_INTEGER, Feed, Layout, as_table, is_number
from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic import forms
from autograd_core.compiler.capture.symbolic.control import Control
from autograd_core.compiler.capture.symbolic.heap import root
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic, sample, value_of
from autograd_core.compiler.graph import READ


@dataclass(eq=False)
class Grid(Symbolic):
    """A table, or a row of one, that starts at `offset`."""

    table: int
    offset: Any
    length: Any
    layout: Layout
    origins: Origins

    @property
    def container(self) -> type:
        """Its type in eager mode."""
        return self.layout.containers[0]


@dataclass(eq=False)
class Data(Symbolic):
    """An argument, or something computed from arguments alone: the result of a step of the feed."""

    source: int
    real: Any
    origins: Origins
    grid: Grid | None = None
    length: Any = None

    @property
    def container(self) -> type:
        """Its type in eager mode."""
        return type(self.real)


class Tabler:
    """Makes and reads the tables of one recording."""

    def __init__(self, control: Control, feed: Feed) -> None:
        self.control, self.feed = control, feed
        self.recorder, self.heap = control.recorder, control.heap
        self.recorder.tables.append([])  # The single numbers.
        self._found: dict[int, np.ndarray[Any, Any]] = {}  # By table, the array it is a copy of.

    def arguments(self) -> list[Any]:
        """The further arguments, as the function is to see them."""
        found = []
        for i in range(len(self.feed.results[0])):
            place = self.feed.step(lambda results, i=i: results[0][i], steady=True)  # type: ignore[misc]
            found.append(self._wrap(place, frozenset([("argument", i)]), given=True))
        return found

    def _wrap(self, place: int, origins: Origins, given: bool = False) -> Any:
        feed, real = self.feed, self.feed.results[place]
        if self.control.plan.native is None and origins.isdisjoint(self.control.plan.banned):
            if is_number(real):
                return self._number(place, origins, -LARGEST_INTEGER)
            if type(real).__module__.startswith("pandas") or as_table(real) is not None:
                return Data(place, real, origins)
            if type(real) in (tuple, list, dict) and 0 < len(real) <= _MOST_PARTS:
                keys = list(real) if type(real) is dict else range(len(real))
                feed.require(
                    place,
                    lambda x: len(x) == len(keys) and (type(x) is not dict or list(x) == keys),
                )
                steps = [feed.step(lambda results, key=key: results[place][key]) for key in keys]  # type: ignore[misc]
                whole = forms.like(
                    real, [self._wrap(step, origins, given) for step in steps], self.heap
                )
                return forms.freeze(whole, self.heap, origins)
        if given:
            feed.constants.append(real)
        elif not isinstance(real, (bool, np.bool_, str, np.dtype)) and real is not None:
            self.recorder.escape(origins, "what the function computes from it is not a table")
        return feed.constant(place)

    def _number(self, place: int, origins: Origins, least: int) -> Number:
        real, index = self.feed.results[place], self.feed.number(place)
        self.recorder.tables[0].append(real)
        value = self.recorder.special(READ, [float(index)], 0, real, everywhere=True)
        return Number(value, frozenset([type(real)]), origins, False, least, LARGEST_INTEGER, place)

    def derive(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Call a pure function of `Data` and constants, now and before each call."""
        operands = [*args, *kwargs.values()]
        places = [x.source if isinstance(x, Symbolic) else None for x in operands]  # type: ignore[attr-defined]
        known = [None if place else _copy(x) for x, place in zip(operands, places, strict=True)]
        count, names = len(args), list(kwargs)

        def make(results: list[Any]) -> Any:
            found = [results[place] if place else x for x, place in zip(known, places, strict=True)]
            return function(*found[:count], **dict(zip(names, found[count:], strict=True)))

        origins = frozenset().union(*[x.origins for x in operands if isinstance(x, Symbolic)])
        self.heap.read.update(id(root(x)) for x in operands)
        return self._wrap(self.feed.step(make), origins)

    def length(self, data: Data) -> Any:
        """`len(data)`."""
        if data.length is None:
            source = data.source
            place = self.feed.step(
                lambda results: len(results[source]), type(data.real) is np.ndarray
            )
            origins = frozenset(("length", i) for _, i in data.origins)  # type: ignore[has-type, misc]
            free = origins.isdisjoint(self.control.plan.banned)
            data.length = self._number(place, origins, 0) if free else self.feed.constant(place)
        return data.length

    def grid(self, thing: Any) -> Grid | None:
        """The numbers of a list, an array or `Data`, if that is all it has."""
        tables = self.recorder.tables
        if type(thing) is Grid:
            return thing
        if type(thing) is Data:
            if thing.grid is None:
                found = self.feed.table(thing.source, len(tables))
                if found is None:
                    thing.escape("it is used in a way that is not captured")
                thing.grid = Grid(len(tables), 0, self.length(thing), found[1], thing.origins)
                tables.append(found[0].ravel())
            return thing.grid
        known = self.heap.tables.setdefault(id(root(thing)), {})
        key = (
            (thing.ctypes.data, thing.shape, thing.strides, thing.dtype)
            if type(thing) is np.ndarray
            else ()
        )
        if key not in known:
            found = as_table(thing)
            known[key] = thing, found and Grid(len(tables), 0, len(thing), found[1], frozenset())
            if found is not None:
                if found[0] is thing:
                    self._found[len(tables)] = thing
                else:
                    self.heap.read.add(id(root(thing)))
                tables.append(found[0].flatten())
        grid: Grid | None = known[key][1]
        return grid

    def at(self, grid: Grid, index: Any, origins: Origins) -> Any:
        """A number or a row, at an index that is known to be in range."""
        (kind, containers, row), origins = grid.layout, origins | grid.origins
        start = index * math.prod(row) if row else index
        start = start if type(grid.offset) is int and not grid.offset else start + grid.offset
        if row:
            return Grid(grid.table, start, row[0], Layout(kind, containers[1:], row[1:]), origins)
        table, place = self.recorder.tables[grid.table], sample(start)
        guess = table[int(place)] if 0 <= place < len(table) else 0.0
        value = self.recorder.special(READ, [value_of(start)], grid.table, guess)
        return Number(value, frozenset([kind]), origins, False, -LARGEST_INTEGER, LARGEST_INTEGER)

    def spelt_out(self, grid: Grid) -> Any:
        """A real list or array of a grid's `Number`s."""
        if type(grid.length) is not int:
            grid.length.escape("")
        items = [self.at(grid, i, grid.origins) for i in range(grid.length)]
        container, shape = grid.container, (grid.length, *grid.layout.row)
        if container is np.ndarray:
            flat = replace(grid, length=math.prod(shape), layout=grid.layout._replace(row=()))
            items = (
                [self.at(flat, i, grid.origins) for i in range(flat.length)] if shape[1:] else items
            )
            made = forms.object_array(items, shape, self.heap, np.ndarray)
        else:
            made = container(self.spelt_out(x) if type(x) is Grid else x for x in items)
        return forms.freeze(made, self.heap, grid.origins)

    def read_in_place(self) -> list[Any]:
        """Let native code read the arrays themselves where that is all that depends on them."""
        tables, found = self.recorder.tables, self._found
        live = {i: x for i, x in found.items() if id(root(x)) not in self.heap.read}
        for number, array in live.items():
            tables[number] = array.reshape(-1)
        return [*live.values(), *map(root, live.values())]


_MOST_PARTS = 1000


def is_static(thing: Any) -> bool:
    """Whether a thing is known before the native code starts."""
    if type(thing) in (Data, Number):
        return thing.source is not None
    if type(thing) is slice:
        return is_static((thing.start, thing.stop, thing.step))
    if type(thing) in (tuple, list):
        return all(is_static(x) and not isinstance(x, Symbolic) for x in thing)
    if isinstance(thing, np.ndarray):
        return bool(thing.dtype != object)
    return (
        thing is None
        or thing is ...
        or isinstance(thing, (float, int, str, np.generic, np.dtype, type))
    )


def _copy(constant: Any) -> Any:
    return constant.copy() if isinstance(constant, (list, np.ndarray)) else constant
