"""Make `Field`s of operands, combine them element by element, and run loops over them."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_core.arrays.protocols import Selector, handed, objects
from autograd_core.blame import Line
from autograd_core.compiler.array_calls import Buffer, Call, Routine
from autograd_core.compiler.capture.python.iteration import Iteration
from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic import forms, numbers
from autograd_core.compiler.capture.symbolic.lazy import Field, Index, Lazy, Reader
from autograd_core.compiler.capture.symbolic.lists import Log, Run, run_in
from autograd_core.compiler.capture.symbolic.numbers import Number, sample, value_of
from autograd_core.compiler.capture.symbolic.ragged import Ragged, longest
from autograd_core.compiler.capture.symbolic.tables import Data, Grid
from autograd_core.value import Value

LONG = 32  # An axis of more elements than this is worth a loop.
_FEW = 256  # So few results of a loop are quick to write out, and then quicker to use.
_MOST_LOOPS = 64  # So few results of a reduction each get a loop of their own.

Combine = Callable[[Any, Any], Any]
Visit = Callable[[Reader, Index], None]


class _Site(NamedTuple):
    """Of the loops that a line's arrays need."""

    line: Line


class Stored(NamedTuple):
    """The array that a field was written to, and the regions in which that happened."""

    log: Log
    body: Any
    active: Any


def is_long(length: Any) -> bool:
    """Whether an axis is to be run through by a loop."""
    return type(length) is not int or length > LONG


def is_filled(thing: Any) -> bool:
    """Whether it is a long list or array that a loop has filled, with `Value`s or short rows."""
    run = run_in(thing)
    if run is None or not any(run.log.boxed) or (type(run.length) is int and run.length <= _FEW):
        return False
    item = run.log.example
    if run.former is not None or type(thing) is not list:
        return all(map(numbers.is_scalar, [item, *(run.former or ())]))
    parts = item if isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) == 1 else [item]
    # A column of plain numbers, such as a counter's, would have to keep Python's meaning.
    return len(parts) <= LONG and all(map(numbers.is_scalar, parts)) and all(run.log.boxed)


class Fields:
    """The work of one call on whole arrays. If it cannot be done, the `origins` are given up."""

    def __init__(self, iteration: Iteration, origins: Origins) -> None:
        self.iteration, self.indexer, self.tabler = iteration, iteration.indexer, iteration.tabler
        self.control, self.recorder = iteration.control, iteration.recorder
        self.heap, self.natives = iteration.heap, iteration.natives
        self.origins, self.site = origins, _Site(self.control.line)

    def give_up(self, reason: str = "") -> NoReturn:
        """Have the function recorded again, with real arrays here."""
        self.recorder.escape(self.origins, reason)

    # Operands and results.

    def of(self, thing: Any) -> Field:
        """Any operand, with the elements that it has now."""
        kind = type(thing)
        if kind is Field or kind is Lazy:
            return thing if kind is Field else thing.field  # type: ignore[no-any-return]
        if numbers.is_scalar(thing):
            (own, *others) = numbers.kinds_of(thing) or [object]
            value = value_of(thing)
            return Field((), lambda *_: value, "O" if others else np.dtype(own).kind)
        if (run := run_in(thing)) is not None and is_filled(thing):
            return self._of_run(run)
        if kind is Ragged:
            padded = self.of(thing.padded)
            return Field((thing.length, *padded.shape[1:]), padded.formula)
        if kind in (Data, Grid) and thing.container not in (np.ndarray, list, tuple):
            self.give_up(f"it meets a {thing.container.__name__}")
        grid = self.tabler.grid(thing) if kind in (Data, Grid, np.ndarray, list, tuple) else None
        if grid is not None:
            return self._of_numbers(thing, grid)
        if kind not in (list, tuple, Selector) and not isinstance(thing, np.ndarray):
            self.give_up(f"it meets a {kind.__name__}")
        items = objects(self.natives.as_values(thing))
        flat = self.heap.own(items.ravel().tolist())
        if not all(map(numbers.is_scalar, flat)):
            self.give_up()

        def element(_: Reader, index: Index) -> Value:
            place = flattened(index, items.shape)
            item = flat[place] if type(place) is int else self.indexer.get(self.site, flat, place)
            return as_value(item)

        return Field(items.shape, element, thing.dtype.kind if kind is Selector else "O", True)

    def _of_run(self, run: Run) -> Field:
        row = () if numbers.is_scalar(run.log.example) else (len(run.log.example),)

        def element(_: Reader, index: Index) -> Value:
            item = run.at(index[0])
            return as_value(self.indexer.get(self.site, item, index[1]) if row else item)

        return Field((run.length, *row), element)

    def _of_numbers(self, thing: Any, grid: Grid) -> Field:
        length = grid.length
        if type(thing) is Data and len(thing.real) <= LONG:  # It may broadcast, or be written out.
            length = len(thing.real)
            self.tabler.feed.require(thing.source, lambda x: len(x) == length)

        def element(_: Reader, index: Index) -> Value:
            found: Any = reduce(partial(self.tabler.at, origins=self.origins), index, grid)
            return found.value  # type: ignore[no-any-return]

        return Field((length, *grid.layout.row), element, np.dtype(grid.layout.kind).kind)

    def fixed(self, thing: Any) -> Field:
        """An operand with axes, whose lengths are ints. One that could change takes a guard."""
        field = self.of(thing)
        if Number in map(type, field.shape):
            # In place, so that what is known of where it is stored still holds.
            field.shape = tuple(map(operator.index, field.shape))
        return field if field.shape and field.count else self.give_up()

    def result(self, field: Field, call: Callable[..., Any], lazily: bool) -> Any:
        """A field as the function gets it: lazy if it is long, and otherwise real."""
        if lazily and any(map(is_long, field.shape)):
            return self.heap.own(Lazy(field, self.origins, call))
        read = Reader(self.origins)
        items = [read(field, index) for index in np.ndindex(field.shape)]
        array = forms.object_array(items, field.shape, self.heap, np.ndarray)
        return handed(array, {"b": bool, "i": np.intp}.get(field.kind, object))

    # Element by element.

    def same(self, a: Any, b: Any) -> Any:
        """The length of two axes that must be equally long."""
        if sample(a) != sample(b):
            self.give_up()  # NumPy will say what is wrong.
        if a is not b and Number in (type(a), type(b)):
            self.recorder.require(value_of(a) == value_of(b), frozenset())
        return a if type(a) is int else b

    def map(self, f: Callable[..., Any], *operands: Any, kind: str = "O") -> Field:
        """`f` of each element of the operands, broadcast together."""
        fields = list(map(self.of, operands))
        shape = []
        for axis in range(-max(len(field.shape) for field in fields), 0):
            lengths = [field.shape[axis] for field in fields if len(field.shape) >= -axis]
            shape.append(reduce(self.same, [n for n in lengths if not is_one(n)] or [1]))

        def element(read: Reader, index: Index) -> Value:
            found: Value = f(*[read(field, within(field.shape)(index)) for field in fields])
            return found

        return Field(tuple(shape), element, kind)

    @staticmethod
    def moved(field: Field, shape: Sequence[Any], source: Callable[[Index], Any]) -> Field:
        """The same elements in other places. `source` gives the old index for a new one."""
        return Field(tuple(shape), lambda read, i: read(field, tuple(source(i))), field.kind)

    # Loops.

    def each(
        self, shape: Index, body: Visit, outer: Index = (), read: Reader | None = None
    ) -> None:
        """Run `body` on every index, in loops. The indices of one trip share a reader."""
        read = read or Reader(self.origins)
        if not shape:
            body(read, outer)
            return
        length, control = shape[0], self.control
        if type(length) is Number:  # What NumPy makes of no elements is left to eager mode.
            self.recorder.require(length.value >= 1, frozenset())

        def trip(i: Any, read: Reader | None = None) -> None:
            self.each(shape[1:], body, (*outer, i), read)

        if (most := longest(length)) is not None:
            for i in range(most):
                control.provided(i < length.low or length > i, partial(trip, i))
            return
        if is_long(length):
            if control.loop(self.site, length, trip, self.heap.cell(True)):
                return
            # One that picks from `Value`s may be written out, if a loop around it is left.
            nested = Number in map(type, outer) and self.site not in control.plan.banned
            if not (nested and type(length) is int):
                self.give_up(control.plan.banned.get(self.site, ""))
        for i in range(length):
            trip(i, read)

    def fold(self, combine: Combine, start: float, field: Field, axes: Sequence[int]) -> Field:
        """Reduce some axes. Short ones stay a formula, and long ones are run through now."""
        kept = [axis for axis in range(len(field.shape)) if axis not in axes]
        shape, lengths = (tuple(field.shape[axis] for axis in part) for part in (kept, axes))
        order = np.argsort([*kept, *axes]).tolist()
        terms = self.moved(field, shape + lengths, lambda index: [index[i] for i in order])

        def written_out(read: Reader, index: Index) -> Value:
            items = [read(terms, index + inner) for inner in np.ndindex(lengths)]
            return reduce(combine, items) if items else self.give_up()

        def looped(_: Reader, index: Index) -> Value:
            total = self.heap.cell(Value(start))

            def add(read: Reader, inner: Index) -> None:
                term = read(terms, index + inner)
                self.heap.set(total, combine(total.cell_contents, term))

            self.each(lengths, add)
            return total.cell_contents  # type: ignore[no-any-return]

        if not any(map(is_long, lengths)):
            return Field(shape, written_out)
        folded = Field(shape, looped)
        if any(map(is_long, shape)) or folded.count > _MOST_LOOPS:
            return self.loaded(self.store(folded), shape)
        results = {index: Reader(self.origins)(folded, index) for index in np.ndindex(shape)}
        return self.of(forms.object_array([*results.values()], shape, self.heap, np.ndarray))

    def store(self, field: Field) -> Log:
        """The array of native code that has a field's elements, row after row."""
        recorder, stored = self.recorder, field.stored
        here = recorder.body, recorder.body.active
        # What a loop's body reads from outside would need its gradient kept over the trips.
        if stored is None or stored.body is not here[0] or stored.active is not here[1]:
            log = self.control.new_log(self.origins)
            self.write(field, log, 0)
            field.stored = stored = Stored(log, *here)
        return stored.log  # type: ignore[no-any-return]

    def write(self, field: Field, log: Log, start: Any) -> None:
        """Put a field's elements in an array, from a place on."""

        def write(read: Reader, index: Index) -> None:
            place = flattened(index, field.shape)
            place = place if type(start) is int and not start else start + place
            log.write(place, read(field, index))

        if field.real:
            for index in np.ndindex(field.shape):
                write(Reader(self.origins), index)
        else:
            self.each(field.shape, write)

    def called(self, routine: Routine, shape: Index, *operands: Field) -> Field:
        """A routine's result, on the rows that have one. The others run eagerly, and raise."""
        reads = [Buffer(self.store(field).array, _as_matrix(field.shape)) for field in operands]
        log = self.control.new_log(self.origins)
        log.write(0, Value(1.0))  # So that it knows its items to be single Values.
        call = Call(routine, tuple(reads), (Buffer(log.array, _as_matrix(shape)),))
        self.recorder.store(call, 0.0, 0.0, None)
        first = log.read(0)
        self.recorder.require(first == first, frozenset())
        return self.loaded(log, shape)

    def loaded(self, log: Log, shape: Index) -> Field:
        """The field whose elements have just been put in an array."""
        stored = Stored(log, self.recorder.body, self.recorder.body.active)
        return Field(shape, lambda _, index: log.read(flattened(index, shape)), stored=stored)


def as_value(x: Any) -> Value:
    """A scalar as a field has it."""
    return found if isinstance(found := value_of(x), Value) else Value(found)


def flattened(index: Index, shape: Index) -> Any:
    """An element's place, when the rows are laid end to end."""
    place = index[0] if index else 0
    for i, length in zip(index[1:], shape[1:], strict=True):
        place = place * length + i
    return place


def _as_matrix(shape: Index) -> tuple[int, int]:
    """A vector is a column, and the matrices of a stack are one below the other."""
    return (shape[0], 1) if len(shape) == 1 else (math.prod(shape[:-1]), shape[-1])


def size(shape: Sequence[Any]) -> Any:
    """The number of elements."""
    return math.prod(shape[1:], start=shape[0]) if shape else 1


def is_one(length: Any) -> bool:
    """Whether an axis is known to have one element."""
    return type(length) is int and length == 1


def within(shape: Index) -> Callable[[Index], Index]:
    """The function that gives the index into an operand that is broadcast."""

    def source(index: Index) -> Index:
        own = index[len(index) - len(shape) :]
        return tuple([0 if is_one(length) else i for i, length in zip(own, shape, strict=True)])

    return source
