"""Lists that a loop fills, or whose length depends on a choice.

Such a list stays the object that it was, so that its aliases follow, but its first item is then a
`Run`, and its real items are in an array of the native code. Each place in that array is written
only once, which lets a backward pass run any trip again.
"""

import operator
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.compiler.capture.recorder import Body, Origins, recording
from autograd_core.compiler.capture.symbolic import forms
from autograd_core.compiler.capture.symbolic.heap import Heap
from autograd_core.compiler.capture.symbolic.numbers import (
    Kinds,
    Symbolic,
    boxed,
    is_scalar,
    kinds_of,
    number,
    sample,
    select,
    value_of,
)
from autograd_core.compiler.graph import LOAD


@dataclass(eq=False)
class Log:
    """Items of one form, whose scalars are in an array."""

    name: Hashable
    origins: Origins
    heap: Heap
    example: Any = None
    form: Hashable | None = None
    kinds: list[Kinds] = field(default_factory=list)  # For each scalar of an item.
    boxed: list[bool] = field(default_factory=list)  # Whether it is ever a Value.
    version: int = 0  # Counts the changes to those two.
    steps: int = 0  # The ops of the loops that wrote to it.

    @property
    def array(self) -> Hashable:
        """The name of the array that has the numbers."""
        return self.name, "numbers"

    def write(self, index: Any, item: Any, home: Body | None = None) -> None:
        """Put an item in its place."""
        try:
            form, scalars = forms.leaves(item, self.heap, self.origins)
            if self.form not in (None, form):
                raise forms.Mismatch
        except forms.Mismatch:
            recording().escape(self.origins, "the items of a list are not numbers of one shape")
        if self.form is None:
            self.form, self.example = form, item
            self.kinds, self.boxed = [frozenset()] * len(scalars), [False] * len(scalars)
        for i, (place, x) in enumerate(zip(self._places(index), scalars, strict=True)):
            seen = self.kinds[i] | kinds_of(x), self.boxed[i] or boxed(x) is not False
            self.version += seen != (self.kinds[i], self.boxed[i])
            self.kinds[i], self.boxed[i] = seen
            recording().store(self.array, place, value_of(x), home)
            recording().store((self.name, "boxed"), place, value_of(boxed(x)), home)

    def read(self, index: Any) -> Any:
        """The item at a place that is known to exist."""
        if self.form is None:
            raise IndexError("list index out of range")
        special, scalars = recording().special, []
        examples = forms.leaves(self.example, self.heap, self.origins)[1]
        for place, kinds, ever, example in zip(
            self._places(index), self.kinds, self.boxed, examples, strict=True
        ):
            value = special(LOAD, [place], self.array, sample(example))
            mixed = ever and bool(kinds)
            flag = special(LOAD, [place], (self.name, "boxed"), 1.0) if mixed else ever
            scalars.append(number(value, kinds, self.origins, flag))
        return forms.refilled(self.example, iter(scalars), self.heap, self.origins)

    def _places(self, index: Any) -> list[Any]:
        size, index = len(self.kinds), value_of(index)
        return [index] if size == 1 else [index * size + i for i in range(size)]


@dataclass(eq=False, frozen=True)
class Run(Symbolic):
    """The first `filled` items of a list. One that is being overwritten has its `former` items."""

    log: Log
    filled: Any
    former: list[Any] | None = None
    start: int = 0  # Where the overwriting began.
    blank: bool = False  # Whether all the former items from there on are one.

    @property
    def origins(self) -> Origins:  # type: ignore[override]
        return self.log.origins

    @property
    def length(self) -> Any:
        return self.filled if self.former is None else len(self.former)

    def at(self, index: Any) -> Any:
        """The item at a place that is known to be in range."""
        written = True if self.former is None else index < self.filled
        if written is True:
            return self.log.read(index)
        assert self.former is not None
        if written is False and type(index) is int:
            return self.former[index]
        blank = self.former[-1]
        if self.blank and self.log.form is None:
            return blank
        if self.blank and is_scalar(blank) and self.log.form == ():
            return select(ops.where, value_of(written), (self.log.read(index), blank), self.origins)
        recording().require(value_of(written), self.origins)
        return self.log.read(index)

    def adding(self, item: Any) -> Run:
        """The run with one more item."""
        self.log.write(self.filled, item)
        return replace(self, filled=self.filled + 1)


def run_in(thing: Any) -> Run | None:
    """The run that holds a list's or an array's items, if one does."""
    kind = type(thing)
    if kind is list or (issubclass(kind, np.ndarray) and thing.ndim == 1 and thing.dtype == object):
        return thing[0] if len(thing) and type(thing[0]) is Run else None
    return None


def blank_from(items: Any) -> int:
    """The place from which a sequence has nothing but its last item."""
    last = items[-1]
    if type(last) is float:  # NumPy makes an object for each.
        unlike = (type(x) is not float or x.hex() != last.hex() for x in reversed(items))
    else:
        unlike = (x is not last for x in reversed(items))
    return len(items) - next(compress(count(), unlike), len(items))


def put(holder: Any, run: Run, heap: Heap) -> None:
    """Let a run hold the items of a list or an array."""
    heap.write(holder, [run] if type(holder) is list else [run, *holder[1:]])


def start_run(holder: Any, log: Log, start: int | None) -> None:
    """Move a list's items to a log: all, to append to them, or those before `start`."""
    items = list(holder)
    for index, item in enumerate(items[:start]):
        log.write(index, item)
    if start is None:
        put(holder, Run(log, len(items)), log.heap)
    else:
        put(holder, Run(log, start, items, start, blank_from(items) <= start), log.heap)


def items_of(run: Run) -> list[Any]:
    """The items one by one, for code that needs a real list."""
    recorder, lengths = recording(), getattr(run.filled, "origins", ())
    if type(run.filled) is not int:
        if any(origin[0] == "length" for origin in lengths if type(origin) is tuple):
            recorder.escape([x for x in lengths if type(x) is tuple], "")
        if recorder.regions or recorder.evaluator is None:
            recorder.escape(run.origins if recorder.regions else ["careless"], "")
    filled = operator.index(run.filled)
    if 0 < run.log.steps <= _WORTH_A_LOOP * filled * len(run.log.kinds):
        run.escape("")
    return [run.log.read(i) for i in range(filled)] + (run.former or [])[filled:]


# Where every result is needed as a node, a loop with fewer ops than this for each saves nothing.
_WORTH_A_LOOP = 20
