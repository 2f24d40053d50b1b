"""Operators, attributes and subscripts: on symbolic things, and on the user's own objects."""

import builtins
import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd_core.arrays.protocols import Array
from autograd_core.compiler.capture.python.indexing import is_unknown
from autograd_core.compiler.capture.python.iteration import Iteration
from autograd_core.compiler.capture.python.natives import SCALARS
from autograd_core.compiler.capture.python.windows import window
from autograd_core.compiler.capture.symbolic import numbers
from autograd_core.compiler.capture.symbolic.heap import root
from autograd_core.compiler.capture.symbolic.lazy import Lazy
from autograd_core.compiler.capture.symbolic.lists import run_in
from autograd_core.compiler.capture.symbolic.numbers import Number, Symbolic
from autograd_core.compiler.capture.symbolic.ragged import Ragged
from autograd_core.compiler.capture.symbolic.tables import Data, Grid, is_static
from autograd_core.value import Value

INERT: Any = (
    list,
    tuple,
    dict,
    str,
    range,
    np.ndarray,
    Value,
    Symbolic,
    *numbers.PLAIN,
    type(None),
)
"""The types whose operators are pure."""

_DICTS = dict, getattr(builtins, "frozendict", dict)  # That one is from Python 3.15.
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_READING = {"mean", "sum", "std", "var", "min", "max", "reshape", "ravel", "flatten", "astype"}
_READING |= {"tolist", "to_numpy", "copy", "transpose", "cumsum", "item", "dot", "index", "count"}
_SETTERS: Any = (object.__setattr__, SimpleNamespace.__setattr__)


@dataclass(eq=False)
class DataMethod:
    """A method of `Data` that only reads."""

    data: Data
    name: str


class Objects:
    """`call(f, args, kwargs)` makes a call, and `is_users(f)` says whether it is interpreted."""

    def __init__(
        self, iteration: Iteration, call: Callable[..., Any], is_users: Callable[[Any], bool]
    ) -> None:
        self.iteration, self.indexer, self.tabler = iteration, iteration.indexer, iteration.tabler
        self.control, self.recorder, self.heap = (
            iteration.control,
            iteration.recorder,
            iteration.heap,
        )
        self.natives, self._call, self._is_users = iteration.natives, call, is_users

    def method(self, thing: Any, name: str) -> Any:
        """A special method, if the thing has one that is the user's."""
        method = getattr(type(thing), name, None)
        return method if self._is_users(method) else None

    # Operators.

    def operate(self, function: Any, *operands: Any) -> Any:
        """An operator, given as a function of the `operator` module."""
        kinds = set(map(type, operands))
        if kinds <= SCALARS or kinds == {str}:
            return function(*operands)
        if whole := self.natives.whole(function, operands, {}):
            return whole[0]
        name, first, last = function.__name__.strip("_"), operands[0], operands[-1]
        direct = self.method(first, f"__{name}__")
        mirrored = self.method(last, f"__{_MIRRORED.get(name, 'r' + name)}__")
        if direct and (type(last) is type(first) or not isinstance(last, type(first))):
            result = self._call(direct, operands, {})
        elif mirrored and type(first) in (float, int, Value, Number):
            result = self._call(mirrored, operands[::-1], {})
        elif not (direct or mirrored) and all(isinstance(x, INERT) for x in operands):
            return self.natives.pure(function, operands)
        else:
            return self.natives.opaque(function, operands)
        if result is NotImplemented:
            self.recorder.leave_region("an operator gives NotImplemented")
        return result

    def update(self, function: Any, target: Any, operand: Any, site: Hashable) -> Any:
        """`target += operand` and its kin, given the operator that is not in place."""
        name = f"__i{function.__name__.strip('_')}__"
        if isinstance(target, (Data, Grid, Ragged)):
            target.escape("the function changes it")
        if type(target) is Lazy:
            return target.overwrite(self.operate(function, target, operand), self.heap)
        if not hasattr(type(target), name):
            return self.operate(function, target, operand)
        if method := self.method(target, name):
            return self._call(method, [target, operand], {})
        if not (self.heap.owns(target) and isinstance(target, (list, np.ndarray))):
            return self.natives.opaque(getattr(operator, name), [target, operand])
        if type(target) is list and function is operator.add:
            kind = operand.container if type(operand) in (Data, Grid, Ragged) else type(operand)
            if kind is Lazy or issubclass(kind, np.ndarray):  # It adds element by element.
                return self.operate(function, target, operand)
            if hasattr(kind, "__radd__"):
                return self.natives.opaque(operator.iadd, [target, operand])
            self.iteration.extend(site, target, operand)
            return target
        self.natives.spell_out(target)
        self.heap.change(target)
        return getattr(operator, name)(target, self.natives.real(operand))

    def truth(self, thing: Any) -> Any:
        """A thing as `if` would see it: a scalar."""
        if type(thing) in SCALARS or numbers.is_scalar(thing):
            return thing
        if type(thing) is Ragged and thing.container is list:
            return thing.length != 0
        if type(thing) is list and run_in(thing) is not None:
            return self.indexer.length(thing) != 0
        if type(thing) in (list, tuple, dict, str) or thing is None:
            return bool(thing)
        own = self.method(thing, "__bool__") or self.method(thing, "__len__")
        return self._call(own, [thing], {}) if own else self.natives.pure(bool, [thing])

    def identical(self, a: Any, b: Any) -> bool:
        """`a is b`, unless either may be standing in for something else."""
        reason = "the function tests an identity"
        for thing in (a, b) if a is not None and b is not None else ():
            if isinstance(thing, Symbolic):
                thing.escape(reason)
            frozen = self.heap.frozen(getattr(thing, "__dict__", thing))
            if frozen is not None or (isinstance(thing, (Value, tuple)) and self.control.joined):
                self.recorder.escape(frozen or (), reason)
        return a is b

    def look_for(self, key: Any = None) -> None:
        """Say that a dict or a set is searched. It finds a `Value` by its identity."""
        if type(key) is Value and key.serial > self.recorder.start:
            self.identical(key, key)

    # Attributes.

    def attribute(self, thing: Any, name: str) -> Any:
        """`getattr(thing, name)`."""
        kind = type(thing)
        if kind is Number:
            if thing.boxed is False:
                thing.escape(f"the function uses its `{name}`")
            self.recorder.require(thing.boxed, thing.origins)
            return self.attribute(thing.value, name)
        if name == "data" and isinstance(thing, Value) and kind.data is Value.data:
            line = self.control.line  # The site. Once it is given up, reading `.data` is refused.
            if line not in self.control.plan.banned:
                return Number(thing.detach(), numbers.FLOAT, frozenset([line]))
        if kind is Ragged:
            if name in ("shape", "ndim") and thing.container is not list:
                shape = thing.length, *thing.padded.shape[1:]
                return shape if name == "shape" else len(shape)
            if name in ("sum", "mean", "max", "min") and thing.container is Array:
                return partial(getattr(np, name), thing)
            return self.attribute(thing.spelt_out(), name)
        if kind is Data or kind is Grid:
            return self._of_table(thing, name)
        member = getattr(kind, name, None)
        if issubclass(kind, np.ndarray) and not (
            name in ("shape", "ndim", "size") or callable(member)
        ):
            return self.natives.pure(operator.attrgetter(name), [thing])
        if type(member) is property and self._is_users(member.fget):
            return self._call(member.fget, [thing], {})
        if member is None:
            computed = self.method(thing, "__getattr__")
        else:
            computed = type(member) is cached_property or self.method(member, "__get__")
        missing = computed and name not in getattr(thing, "__dict__", ())
        if missing or self.method(thing, "__getattribute__"):
            return self.natives.opaque(getattr, [thing, name])
        return getattr(thing, name)

    def _of_table(self, table: Any, name: str) -> Any:
        if table.container is np.ndarray and name in ("shape", "ndim", "size"):
            grid: Any = self.tabler.grid(table)
            shape = grid.length, *grid.layout.row
            return shape if name == "shape" else len(shape) if name == "ndim" else math.prod(shape)
        if type(table) is Grid:
            return self.attribute(self.tabler.spelt_out(table), name)
        if not callable(getattr(table.real, name)):
            return self.tabler.derive(operator.attrgetter(name), [table], {})
        if name not in _READING:
            table.escape(f"the function uses its `{name}`")
        return DataMethod(table, name)

    def set_attribute(self, thing: Any, name: str, item: Any) -> None:
        """`setattr(thing, name, item)`."""
        kind = type(thing)
        plain = kind.__setattr__ in _SETTERS and not hasattr(getattr(kind, name, None), "__set__")
        if plain and self.heap.owns(getattr(thing, "__dict__", None)):
            self.heap.change(vars(thing))
        elif not (isinstance(thing, Value) and name == "label"):
            self.natives.expose([thing, item], f"it sets `.{name}`, which other code can see")
        setattr(thing, name, item)

    # Subscripts.

    def item(self, site: Hashable, container: Any, key: Any) -> Any:
        """`container[key]`."""
        kind, run, natives = type(container), run_in(container), self.natives
        if run is None and kind in (list, tuple) and type(key) is int:
            return container[key]
        if kind is Ragged:
            if _is_single(key):
                return self.indexer.get(site, container, key)
            if (
                type(key) is tuple
                and key
                and _is_single(key[0])
                and container.container is not list
            ):
                return self.item(site, self.item(site, container, key[0]), key[1:])
            cut = container.cut(key) if type(key) is slice else None
            return self.item(site, container.spelt_out(), key) if cut is None else cut
        if kind in _DICTS and not isinstance(key, Symbolic):
            return container[key]
        if method := self.method(container, "__getitem__"):
            return self._call(method, [container, key], {})
        whole = natives.whole(operator.getitem, [container, key], {})
        if not whole and type(key) is slice:
            whole = window(self.indexer, site, container, key)
        if found := whole or self._look_up(site, container, key):
            return found[0]
        if not isinstance(container, INERT):
            return natives.opaque(operator.getitem, [container, key])
        if not (kind is Data and is_static(key)):
            key = self._concrete(key)
        if run is None and kind in (list, tuple, dict):
            return self.heap.own(container[key]) if type(key) is slice else container[key]
        if kind is np.ndarray and run is None and type(key) is slice:
            self.heap.viewed.add(id(root(container)))
            return container[key]  # A view, which reads nothing yet.
        return natives.pure(operator.getitem, [container, key], fresh=type(key) is not int)

    def _look_up(self, site: Hashable, container: Any, key: Any) -> list[Any]:
        """In a list, the item that native code is to find, if that is how it is found."""
        table = isinstance(container, (Data, Grid))
        kind = container.container if table else type(container)
        keys = key if type(key) is tuple else (key,)
        unknown = [x for x in keys if is_unknown(x)]
        wanted = np.ndarray if type(key) is tuple else (list, tuple, np.ndarray)
        if not issubclass(kind, wanted) or not (table or unknown or run_in(container) is not None):
            return []
        axes = [axis for axis, x in enumerate(keys) if _is_single(x)]
        others = [x for x in keys if not _is_single(x)]
        if others and not (unknown and all(_is_all(x) for x in others)):
            return []
        found = [container]

        def pick() -> None:
            if others:
                found[0] = self.natives.pure(np.moveaxis, [container, axes, list(range(len(axes)))])
            for axis in axes:
                found[0] = self.indexer.get(site, found[0], keys[axis])

        if self._by_index(site, pick, unknown):
            return found
        if isinstance(container, Data):
            container.escape("it is indexed in a way that is not captured")
        return []

    def _by_index(self, site: Hashable, capture: Callable[[], None], unknown: list[Any]) -> bool:
        captured = self.control.attempt(site, capture)
        if captured and unknown:
            self.control.notes[site] = self.recorder.line(), "a look-up"
        elif any(isinstance(x, Value) for x in unknown):
            self.control.not_captured(site)
        return captured

    def _concrete(self, key: Any) -> Any:
        if type(key) is slice:
            return slice(*self._concrete((key.start, key.stop, key.step)))
        if type(key) is Data:
            key.escape("it is used as an index")
        return tuple(map(self._concrete, key)) if type(key) is tuple else self.natives.concrete(key)

    def set_item(self, site: Hashable, container: Any, key: Any, item: Any) -> None:
        """`container[key] = item`."""
        heap, natives, run = self.heap, self.natives, run_in(container)
        if isinstance(container, (Data, Grid)):
            container.escape("the function changes it")
        if method := self.method(container, "__setitem__"):
            self._call(method, [container, key, item], {})
            return
        array = isinstance(container, np.ndarray)
        flat = type(container) is list or (
            array and container.ndim == 1 and container.dtype == object
        )
        placed = is_unknown(key) or (type(key) is int and run is not None and run.former)
        unknown = [key] * is_unknown(key)
        if (
            flat
            and placed
            and self._by_index(site, lambda: self.indexer.put(site, container, key, item), unknown)
        ):
            return
        if not heap.owns(container):
            natives.opaque(operator.setitem, [container, key, item])
            return
        natives.spell_out(container)
        heap.change(container)
        container[self._concrete(key)] = natives.real(item) if array or type(key) is slice else item


def _is_single(key: Any) -> bool:
    return numbers.is_scalar(key) and not isinstance(key, (bool, np.bool_))


def _is_all(key: Any) -> bool:
    return type(key) is slice and all(x is None for x in (key.start, key.stop, key.step))
