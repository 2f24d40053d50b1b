"""Join two states of the same variable or container into one that stands for both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import CellType
from typing import Any

import numpy as np

from autograd_core.compiler.capture.recorder import Origins, recording
from autograd_core.compiler.capture.symbolic import forms
from autograd_core.compiler.capture.symbolic.forms import Mismatch
from autograd_core.compiler.capture.symbolic.heap import UNBOUND, Heap, root
from autograd_core.compiler.capture.symbolic.lazy import TOO_LONG_TO_SPELL, to_give_up
from autograd_core.compiler.capture.symbolic.lists import Run, run_in
from autograd_core.compiler.capture.symbolic.numbers import PLAIN, Symbolic, is_scalar, truth
from autograd_core.value import Value


@dataclass(eq=False, frozen=True)
class Maybe(Symbolic):
    """A variable that has its `item` only where `bound` holds. Elsewhere it is `absent`."""

    bound: Any
    item: Any
    origins: Origins
    absent: Any = UNBOUND  # Or None.


@dataclass(eq=False, frozen=True)
class Conflict(Symbolic):
    """A variable whose states cannot be joined. That does no harm until it is read."""

    origins: Origins


class Growth(Exception):
    """The states of a list differ in length, or only one has a `Run`. Start one, and try again."""

    def __init__(self, holder: Any, start: int | None) -> None:
        self.holder, self.start = holder, start


def settled(item: Any) -> Any:
    """What reading a variable gives."""
    if type(item) is Maybe:
        recording().require(truth(item.bound), item.origins)
        return item.item
    if type(item) is Conflict:
        item.escape("a variable holds things of different kinds, which cannot be merged")
    return item


def spare_captures(*things: Any) -> Origins:
    """The captures that keep these from being plain lists or arrays, and can be done without."""
    rows = [row for x in things if type(x) is list for row in x if type(row) is list]
    runs = [
        run for run in map(run_in, [*things, *rows]) if run is not None and type(run.length) is int
    ]
    short = [run.origins for run in runs if run.length < TOO_LONG_TO_SPELL]
    return to_give_up(*things).union(*short)


def is_same(a: Any, b: Any) -> bool:
    """Whether nothing could tell two things apart."""
    if a is b:
        return True
    return type(a) is type(b) and isinstance(a, (*PLAIN, str, range)) and repr(a) == repr(b)


@dataclass
class Join:
    """Walks two states side by side. `scalars` joins each pair of numbers that differ.

    `blank` gives what stands in for a variable's item in the first state, where it is unbound.
    """

    heap: Heap
    origins: Origins
    scalars: Callable[[Any, Any], Any]
    blank: Callable[[Any], Any] = lambda item: item
    froze: bool = False

    def contents(self, holder: Any, a: Any, b: Any) -> Any:
        """Join two states of a holder."""
        if type(holder) is CellType:
            return [self.variable(a[0], b[0])]
        if isinstance(holder, dict):
            if list(a) != list(b):
                raise Mismatch
            return {key: self.things(item, b[key]) for key, item in a.items()}
        runs = [x[0] for x in (a, b) if x and type(x[0]) is Run]
        if len(runs) == 2 and runs[0].log is runs[1].log:
            filled = self.things(runs[0].filled, runs[1].filled)
            return [replace(runs[0], filled=filled), *a[1:]]
        if runs or len(a) != len(b):
            raise Growth(holder, runs[0].start if runs and runs[0].former else None)
        joined = list(map(self.things, a, b, strict=True))
        numeric = isinstance(holder, np.ndarray) and holder.dtype != object
        if numeric and any(isinstance(item, Symbolic) for item in joined):
            raise Mismatch
        return joined

    def variable(self, a: Any, b: Any) -> Any:
        """Join two states of a variable, which either may leave unbound or None."""
        if a is b or type(a) is Conflict:
            return a
        try:
            if type(b) is Conflict:
                raise Mismatch
            states = [x.absent if type(x) is Maybe else x for x in (a, b)]
            absent = UNBOUND if any(x is UNBOUND for x in states) else None
            (a_bound, a), (b_bound, b) = _unpacked(a, absent), _unpacked(b, absent)
            a = self.blank(b) if a is UNBOUND else a
            item = a if b is UNBOUND else self.things(a, b)
        except Mismatch:
            return Conflict(spare_captures(a, b) - self.origins or self.origins)
        bound = self.things(a_bound, b_bound)
        return item if bound is True else Maybe(bound, item, self.origins, absent)

    def things(self, a: Any, b: Any) -> Any:
        """Join two things."""
        if is_same(a, b):
            return a
        if is_scalar(a) and is_scalar(b):
            return self.scalars(a, b)
        heap, form = self.heap, forms.form_of(a, self.heap)
        if form is None or form != forms.form_of(b, heap):
            raise Mismatch
        items = list(map(self.things, forms.parts(a), forms.parts(b), strict=True))
        # An array that may hold Values is of the class that the library gives those.
        joined = forms.like(b if type(a) is np.ndarray else a, items, heap)
        if isinstance(joined, np.ndarray):
            plain = [x for x in (a, b) if type(x) is not type(joined) and x.dtype == object]
            if heap.doubts([a, b]) or any(isinstance(y, Value) for x in plain for y in x.flat):
                heap.doubtful[id(root(joined))] = heap.doubts([a, b]) | self.origins
        if not isinstance(a, tuple):
            self.froze |= heap.frozen(forms.holder_of(a)) is None
            for thing in a, b, joined:
                forms.freeze(thing, heap, self.origins)
        return joined


def _unpacked(state: Any, absent: Any) -> tuple[Any, Any]:
    """Where a variable has an item, and that item."""
    if type(state) is not Maybe:
        return (False, UNBOUND) if state is absent else (True, state)
    if state.absent is not absent:
        raise Mismatch
    return state.bound, state.item
