"""Hand things to code that the interpreter does not follow.

*Pure* code is known to change nothing and to keep nothing, so it may run in a region and meet
symbolic numbers. All other code is *opaque*, and may do neither.
"""

import gc
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd_core.arrays.protocols import Array
from autograd_core.compiler.capture.arrays.standins import as_on_floats, orders
from autograd_core.compiler.capture.recorder import Origins
from autograd_core.compiler.capture.symbolic import forms, lists, numbers
from autograd_core.compiler.capture.symbolic.heap import root
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.merging import Conflict, settled
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, Tabler, is_static
from autograd_core.op import Op
from autograd_core.value import Datum, Value

_ATOMS = frozenset([Value, Datum, float, int, bool, np.float64, np.int64, str, type(None)])
_HOLDERS = (list, dict, CellType)
_WRAPPERS = ("builtins", "functools", "itertools")  # Of methods, partials and iterators.
SCALARS = _ATOMS - {str, type(None)} | {Number}


class Natives:
    """`unseen` says that some code may have read arrays without the interpreter's knowing."""

    def __init__(self, tabler: Tabler) -> None:
        self.tabler, self.recorder, self.heap = tabler, tabler.recorder, tabler.heap
        self.unseen = False
        self.whole: Callable[..., list[Any]] = lambda *_: []  # Captures a call on long arrays.

    def pure(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Any = None,
        fresh: bool = True,
        ragged: bool = False,
    ) -> Any:
        """Call pure code. If `fresh`, a list or dict that it returns is a new one."""
        kwargs = kwargs or {}
        given = [*args, *kwargs.values()]
        if Data in map(type, given) and all(map(is_static, given)):
            return self.tabler.derive(f, args, kwargs)
        met: list[Any] = []
        given = [self.real(x, met.append, ragged) for x in given]
        doubts = self._doubts(f, given)
        try:
            f = as_on_floats(f, given, met) if met else f
            result = f(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
        except Exception as error:
            if met:
                reason = (
                    f"{getattr(f, '__name__', 'a function')} raised {error!r:.80} on its result"
                )
                self.recorder.escape(numbers.origins_of(met), reason)
            raise
        self.check()
        if type(result) in (list, tuple) and result and isinstance(result[0], np.ndarray):
            self.heap.viewed.update(id(root(x)) for x in result if root(x) is not x)  # `np.split`.
        elif isinstance(result, Iterator):
            self.heap.viewed.update(id(root(x)) for x in given)
        if fresh or isinstance(result, np.ndarray):
            self._adopt(result, given, fresh, met)
        if doubts and isinstance(result, np.ndarray):
            self.heap.doubtful[id(root(result))] = doubts
        return result

    def _doubts(self, f: Callable[..., Any], given: list[Any]) -> Origins:
        """The joins that leave it open whether NumPy hands this call to the library."""
        doubts = self.heap.doubts(given)
        if not doubts or isinstance(f, Op):
            return frozenset()
        if any(isinstance(x, (Value, Array)) and not self.heap.doubts([x]) for x in given):
            return frozenset()
        if orders(f, given):
            self.recorder.escape(doubts, "it may or may not leave a plain array of Values")
        return doubts

    def _adopt(self, result: Any, given: list[Any], fresh: bool, met: list[Number]) -> None:
        heap, base = self.heap, root(result)
        if any(base is root(x) for x in given):
            heap.viewed.add(id(base))
        elif fresh and isinstance(result, (list, dict, Iterator, np.ndarray)):
            heap.own(base)
            if met and _holds_objects(result) and not any(isinstance(x, Value) for x in base.flat):
                # Eagerly it holds plain numbers, and would convert what is put in it.
                heap.freeze(base, numbers.origins_of(met))

    def check(self) -> None:
        """Raise an `Escape` that native code has swallowed."""
        if self.recorder.escaped is not None:
            raise self.recorder.escaped

    def real(
        self, thing: Any, change: Callable[[Number], Any] = lambda _: None, ragged: bool = False
    ) -> Any:
        """The thing with real lists and arrays in it, and each `Number` changed unless to None.

        With `ragged`, a thing that is itself `Ragged` stays so.
        """
        kind, heap = type(thing), self.heap
        if kind in _ATOMS:
            return thing
        if kind is Number:
            changed = change(thing)
            return thing if changed is None else changed
        if kind is Conflict:
            settled(thing)
        if kind is Lazy:
            thing.escape("code that is not captured needs the whole array")
        if kind is Ragged:
            return thing if ragged else self.real(thing.spelt_out(), change)
        if kind is Data or kind is Grid:
            return self.real(self.tabler.spelt_out(self.tabler.grid(thing)), change)  # type: ignore[arg-type]
        if (run := run_in(thing)) is not None:
            if kind is not list:  # A view of the copy would not show what is written later.
                heap.freeze(thing, run.origins)
            whole = heap.freeze(forms.like(thing, lists.items_of(run), heap), run.origins)
            return self.real(whole, change)
        if issubclass(kind, np.ndarray) and thing.dtype != object:
            heap.read.add(id(root(thing)))
        elif forms.form_of(thing, heap) is not None:
            before = forms.parts(thing)
            if not _ATOMS.issuperset(map(type, before)):
                after = [self.real(part, change) for part in before]
                if not all(map(operator.is_, before, after, strict=True)):
                    return forms.like(thing, after, heap)
        elif isinstance(thing, Iterator) and not (heap.owns(thing) and heap.is_local(thing)):
            self.expose([thing], "it advances an iterator")
        elif not isinstance(thing, (np.generic, np.dtype, slice, range, type, Op, Value)):
            self.unseen = True
        return thing

    def as_values(self, thing: Any) -> Any:
        """The thing with a `Value` for each `Number`, for code that takes either."""
        return self.real(thing, operator.attrgetter("value"), ragged=True)

    def opaque(self, f: Any, args: Sequence[Any], kwargs: Any = None) -> Any:
        """Call opaque code."""
        kwargs = kwargs or {}
        reason = f"it calls {getattr(f, '__qualname__', type(f).__name__)}, which is not captured"
        if not self.recorder.regions:
            args = list(map(self.concrete, args))
            kwargs = {name: self.concrete(x) for name, x in kwargs.items()}
        self.expose([f, *args, *kwargs.values()], reason)
        result = f(*args, **kwargs)
        self.check()
        return result

    @staticmethod
    def concrete(thing: Any) -> Any:
        """An integer itself in place of its `Number`, at the price of a guard."""
        if (
            type(thing) is Number
            and thing.boxed is False
            and thing.kinds in (numbers.INT, numbers.BOOL)
        ):
            return next(iter(thing.kinds))(operator.index(thing))
        return thing

    def spell_out(self, holder: Any) -> None:
        """Give a list that has a `Run` its items back."""
        if (run := run_in(holder)) is not None:
            self.heap.write(holder, lists.items_of(run))

    def expose(self, things: list[Any], reason: str) -> None:
        """Let opaque code have these things, and all that they lead to."""
        recorder, heap = self.recorder, self.heap
        if recorder.regions:
            recorder.leave_region(reason)
        self.unseen = True
        heap.tables.clear()
        found, seen = list(things), set()
        while found:
            thing = found.pop()
            kind = type(thing)
            if (
                kind in _ATOMS
                or id(thing) in seen
                or issubclass(kind, (type, ModuleType, Op, Value))
            ):
                continue
            seen.add(id(thing))
            if issubclass(kind, Symbolic):
                thing.escape(reason.replace("it calls", "its result goes to"))
            found += self._release(thing)

    def _release(self, thing: Any) -> Iterable[Any]:
        """Disown a thing, and give what it leads to. Older things lead to nothing symbolic."""
        heap, kind = self.heap, type(thing)
        if not heap.owns(thing) and heap.frozen(thing) is None:
            if kind is FunctionType:
                return thing.__closure__, thing.__defaults__, *(thing.__kwdefaults__ or {}).values()
            transparent = issubclass(kind, tuple) or kind.__module__ in _WRAPPERS
            return gc.get_referents(thing) if transparent and kind not in _HOLDERS else ()
        self.spell_out(thing)
        heap.disown(thing)
        if issubclass(kind, np.ndarray):
            return root(thing).flat if _holds_objects(thing) else ()
        return [vars(thing)] if hasattr(thing, "__dict__") else gc.get_referents(thing)


def _holds_objects(thing: Any) -> bool:
    return isinstance(thing, np.ndarray) and thing.dtype == object
