"""`Feed`: the numbers that a recording reads afresh at each call, and how to get them.

Most come from the call's further arguments. What the function computes from those alone, such as
`data[1:]` or `data.mean()`, is done again in Python before the native code starts.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_core.support.native import address_of

LARGEST_INTEGER = 2**40  # In data. Sums and small products of such are still exact as floats.
_FLOAT = np.dtype(np.float64)
_SCALARS = (float, int, np.floating, np.integer)
_UNCHANGING = (*_SCALARS, str, bytes)


class Layout(NamedTuple):
    """How the numbers of a table look to Python."""

    kind: type
    containers: tuple[type, ...]  # One for each axis.
    row: tuple[int, ...]


_FLAT = Layout(np.float64, (np.ndarray,), ())


def as_table(thing: Any) -> tuple[NDArray[np.float64], Layout] | None:
    """An array, or a list of numbers or of equal rows, as floats. None for anything else."""
    containers: list[type]
    if type(thing) is np.ndarray:
        if thing.dtype is _FLOAT and thing.ndim == 1 and thing.flags.carray:
            return thing, _FLAT
        if thing.dtype.kind not in "biuf" or not thing.ndim:
            return None
        whole, kind, containers = thing, thing.dtype.type, [np.ndarray] * thing.ndim
    else:
        level, containers = [thing], []
        while (kinds := set(map(type, level))) in ({list}, {tuple}, {np.ndarray}):
            if len(set(map(len, level))) > 1:
                return None
            containers += kinds
            level = level[0] if len(level) == 1 else [item for row in level for item in row]
        kind = kinds.pop() if len(kinds) == 1 else object
        if not containers or not issubclass(kind, (*_SCALARS, np.bool_)):
            return None
        whole = np.array(thing, np.float64)
    numbers = np.ascontiguousarray(whole, np.float64)
    numbers = numbers if numbers.flags.aligned else numbers.copy()
    if issubclass(kind, (int, np.integer)) and (abs(numbers) > LARGEST_INTEGER).any():
        return None
    return numbers, Layout(kind, tuple(containers), numbers.shape[1:])


def is_number(thing: Any) -> bool:
    """Whether native code can hold this as a float."""
    if type(thing) is float or isinstance(thing, np.floating):
        return True
    integer = isinstance(thing, (int, np.integer)) and type(thing) is not bool
    return integer and abs(int(thing)) <= LARGEST_INTEGER


def is_equal(a: Any, b: Any) -> bool:
    """Whether a function would surely do the same with either."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is np.ndarray and a.dtype != object:
        return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
    if isinstance(a, (tuple, list)):
        return len(a) == len(b) and all(map(is_equal, a, b, strict=True))
    return isinstance(a, (*_SCALARS, np.generic, str, bytes, np.dtype)) and repr(a) == repr(b)


class _Step(NamedTuple):
    make: Callable[[list[Any]], Any]  # From the results so far. The first is the arguments.
    fits: Callable[[Any], bool]  # Whether the recording holds for that result.
    steady: bool  # Whether the same arguments, whatever they hold by then, give the same.


@dataclass(slots=True)
class Tables:
    """The address and length of each table, as native code wants them."""

    address: int
    referenced: object


class Feed:
    """The first table holds single numbers. `results` are the steps' in the recorded run."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.results: list[Any] = [args]
        self.constants: list[Any] = []  # Arguments that are part of the recording.
        self._steps: list[_Step] = []
        self._required: dict[int, Any] = {}  # The results that must not change, by step.
        self._numbers: list[int] = []  # The step behind each of the single numbers.
        self._tables: dict[int, int] = {}  # By number, the step behind each table that has one.
        self.fixed: Sequence[Any] = []  # The other tables, once the recording is over.
        self._latest: tuple[tuple[Any, ...], Hashable, Tables] | None = None
        self._count, self._steady = len(args), False

    def step(self, make: Callable[[list[Any]], Any], steady: bool = False) -> int:
        """Compute something now and at each call. Returns its place among the `results`."""
        result = make(self.results)
        kind, check = type(result), is_number if is_number(result) else lambda _: True
        self._steps.append(_Step(make, lambda x: type(x) is kind and check(x), steady))
        self.results.append(result)
        return len(self._steps)

    def require(self, place: int, fits: Callable[[Any], bool]) -> None:
        """Say more about what a step must give."""
        step = self._steps[place - 1]
        self._steps[place - 1] = step._replace(fits=lambda x: step.fits(x) and fits(x))

    def constant(self, place: int) -> Any:
        """A step's result, which from now on must not change."""
        result = self.results[place]
        self.require(place, lambda x: is_equal(x, result))
        self._required[place] = result
        return result

    def number(self, place: int) -> int:
        """Where the first table is to have a step's result."""
        self._numbers.append(place)
        return len(self._numbers) - 1

    def table(self, place: int, number: int) -> tuple[NDArray[np.float64], Layout] | None:
        """Let a step's result be the table of that number, if it can be one."""
        real, found = self.results[place], as_table(self.results[place])
        if found is not None:
            step = self.step(lambda results: as_table(results[place]), steady=found[0] is real)
            self.require(step, lambda x: x[1] == found[1])
            self._tables[number] = step
        return found

    def finish(self, tables: Sequence[Any]) -> None:
        """End the recording, and let go of the data."""
        self.fixed = [None if i in self._tables or not i else x for i, x in enumerate(tables)]
        self.results, self._steady = [], all(step.steady for step in self._steps)

    def read(self, args: tuple[Any, ...]) -> Tables | None:
        """The tables for a call, or None if the recording does not hold for these arguments."""
        if len(args) != self._count:
            return None
        latest = self._latest
        if latest is not None and (
            not args or (all(map(is_, args, latest[0], strict=True)) and _shapes(args) == latest[1])
        ):
            return latest[2]
        results: list[Any] = [args]
        try:
            for make, fits, _ in self._steps:
                results.append(make(results))
                if not fits(results[-1]):
                    return None
        except Exception:  # If the function gets that far, eager mode will raise it.
            return None
        tables: list[Any] = [
            array("d", [results[place] for place in self._numbers]),
            *self.fixed[1:],
        ]
        steady = self._steady
        for place, x in self._required.items():
            # Nothing watches an argument that is only equal to the recorded one.
            steady &= isinstance(x, _UNCHANGING) or results[place] is x
        for number, place in self._tables.items():
            tables[number] = results[place][0]
            steady &= id(tables[number]) in map(id, args)
        extents = array("q", tables[0].buffer_info())
        for table in tables[1:]:
            extents.extend((address_of(table), table.size))
        found = Tables(extents.buffer_info()[0], (extents, tables))
        self._latest = (args, _shapes(args), found) if steady else None
        return found


def _shapes(args: tuple[Any, ...]) -> Hashable:
    return tuple([(x.shape, x.dtype) for x in args if type(x) is np.ndarray])
