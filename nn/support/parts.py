"""Find what a model is made of, wherever it is kept: weights, submodules and arrays."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from functools import partial, reduce
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ac
from autograd_core import Value
from nn.functions import STOCK
from nn.support import code
from nn.support.bundles import Bundle
from nn.support.memo import Remembering


class Holder(Remembering):
    """The base of `Module`: an object whose attributes are all parts of a model."""


class Reach(IntEnum):
    """How far to look. Each level includes those before it, and its finds come after theirs."""

    ATTRIBUTES = 0
    """Attributes, containers and submodules."""
    HELD = 1
    """Also the user's plain objects, class attributes, closures, partials and bound methods."""
    NAMED = 2
    """Also the variables that the code of `forward` names."""


class Part(NamedTuple):
    """One thing in a model. It is the attribute or item `key` of `owner`."""

    path: str
    thing: Any
    owner: Any
    key: Any
    reach: Reach
    weights: list[Value]
    """The thing as a list, if it is a weight, or a list or array of distinct weights."""
    first: str
    """The path at which the thing was first met."""
    bundle: Bundle | None = None
    """If the thing is a list of modules that was not entered: their weights."""

    def lists(self) -> list[list[Value]]:
        """Its `weights`, or else those of its `bundle`, in one list or several."""
        if self.bundle is None:
            return [self.weights] if self.weights else []
        lists = self.bundle.lists()
        return lists if ac.are_distinct_leaves(*lists) else [weights_of(self.thing, Reach.HELD)]

    @property
    def shape(self) -> tuple[int, ...]:
        """That in which the thing holds its `weights`."""
        if isinstance(self.thing, np.ndarray):
            return tuple(self.thing.shape)
        return () if isinstance(self.thing, Value) else (len(self.weights),)


_ATOMS = frozenset([bool, int, float, str, type(None), ac.Op, ac.Datum])
_FEWEST = 3  # Fewer modules are as quick to enter.
_LEVELS = list(Reach)
_part: Any = partial(tuple.__new__, Part)  # A model has thousands, and `Part(...)` runs Python.
_CONTAINERS = (list, Holder, SimpleNamespace, tuple, deque, Mapping, np.ndarray, set, frozenset)


def parts(
    root: Any,
    reach: Reach = Reach.HELD,
    closed: Callable[[Any], bool] | None = None,
    whole: tuple[type, ...] = (list, np.ndarray),
    bundled: type | tuple[()] = (),
) -> Iterator[Part]:
    """`root` and all under it, depth first. What is `closed`, or was met before, is not entered.

    Lists and arrays of weights come `whole`, so that a million do not take a million steps. So do
    lists of modules that differ only in their weights, if their owner is of the `bundled` class.
    """
    seen: dict[int, str] = {}
    alive = []  # Holding each thing keeps its id from being reused.
    waiting: list[list[tuple[str, Any, Any, Any]]] = [[("", root, None, None)], [], []]
    for level in _LEVELS[: reach + 1]:
        stack = waiting[level][::-1]
        while stack:
            path, thing, owner, key = stack.pop()
            if isinstance(thing, Value):
                if not thing.op:
                    yield _part((path, thing, owner, key, level, [thing], path, None))
                continue
            if id(thing) in seen:
                yield _part((path, thing, owner, key, level, [], seen[id(thing)], None))
                continue
            if not level and thing is not root and not _is_container(thing):
                waiting[Reach.HELD].append((path, thing, owner, key))
                continue
            if level and _surrounds(thing, root, owner, key):
                continue
            seen[id(thing)] = path
            alive.append(thing)
            weights = _as_weights(thing) if isinstance(thing, whole) else []
            if not level and isinstance(owner, bundled) and (bundle := _bundle(thing, seen)):
                seen |= {id(x): f"{path}.{i}" for i, x in enumerate(thing)}
                yield _part((path, thing, owner, key, level, [], path, bundle))
                continue
            yield _part((path, thing, owner, key, level, weights, path, None))
            if weights or (closed is not None and thing is not root and closed(thing)):
                continue
            if not level and isinstance(thing, (set, frozenset)):
                _refuse_weights(thing, path)
            prefix = path and path + "."
            for needed, items in _contents(thing, reach):
                found = [
                    (f"{prefix}{k}", x, thing, k)
                    for k, x in items
                    if type(x) not in _ATOMS and id(x) not in STOCK
                ]
                if needed > level:
                    waiting[needed] += found
                else:
                    stack += found[::-1]


def weights_of(root: Any, reach: Reach) -> list[Value]:
    """The weights under `root`, each once."""
    return each_once(x for part in parts(root, reach, bundled=Holder) for x in part.lists())


def each_once(lists: Iterable[list[Value]]) -> list[Value]:
    """The weights in the lists, in order and without repeats."""
    found: list[Value] = reduce(operator.iadd, lists, [])
    return found if ac.are_distinct_leaves(found) else ac.leaves(found)


def holds(outer: Any, inner: Any) -> bool:
    """Whether `inner` is among the attributes, containers and submodules of `outer`."""
    return any(part.thing is inner for part in parts(outer, Reach.ATTRIBUTES))


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, those in slots included."""
    state: Any = object.__getstate__(thing) or {}  # With slots, a pair of dicts.
    return state if isinstance(state, dict) else state[1] | (state[0] or {})


def has_attributes(thing: Any) -> bool:
    """Whether the thing is one whose attributes are parts of a model."""
    kind = type(thing)
    if kind is list or kind is Value:  # Most parts are.
        return False
    return isinstance(thing, (Holder, SimpleNamespace)) or (
        not isinstance(thing, (type, *_CONTAINERS))
        and (dataclasses.is_dataclass(kind) or code.is_users(kind))
    )


def _is_container(thing: Any) -> bool:
    return isinstance(thing, _CONTAINERS) or dataclasses.is_dataclass(type(thing))


def _as_weights(thing: Any) -> list[Value]:
    """The items of a list or array if they are distinct weights, and otherwise none."""
    if isinstance(thing, np.ndarray) and thing.dtype == object and thing.ndim:
        thing = np.asarray(thing).ravel().tolist()
    first = thing[0] if type(thing) is list and thing else None
    likely = isinstance(first, Value) and type(first) is not ac.Datum
    return thing if likely and ac.are_distinct_leaves(thing) else []


def _bundle(thing: Any, seen: dict[int, str]) -> Bundle | None:
    if type(thing) is not list or len(thing) < _FEWEST or not isinstance(thing[0], Holder):
        return None
    fresh = seen.keys().isdisjoint(map(id, thing))
    return Bundle.of(thing) if fresh and not code.is_users(type(thing[0])) else None


def _surrounds(thing: Any, root: Any, owner: Any, key: Any) -> bool:
    """Whether the thing leads back out of the model, as its parent or its trainer would."""
    if not (isinstance(root, Holder) and (_is_container(thing) or has_attributes(thing))):
        return False
    helper = isinstance(owner, Holder) and key in code.used_names(type(owner))
    return not helper and holds(thing, root)


def _refuse_weights(items: Iterable[Any], path: str) -> None:
    if any(isinstance(x, (Value, Holder)) for x in items):
        raise TypeError(f"{path} is a set, which gives its weights no fixed order. Use a list")


def _contents(thing: Any, reach: Reach) -> Iterator[tuple[Reach, Iterable[tuple[Any, Any]]]]:
    """The keys and items in the thing, in groups by the reach that it takes to see them."""
    if isinstance(thing, (list, tuple, deque)):
        yield Reach.ATTRIBUTES, enumerate(thing)
    elif has_attributes(thing):
        yield Reach.ATTRIBUTES, attributes(thing).items()
        if code.is_users(type(thing)):
            yield Reach.HELD, [("__class__", type(thing))]
    elif isinstance(thing, Mapping):
        yield Reach.ATTRIBUTES, thing.items()
    elif isinstance(thing, np.ndarray) and thing.dtype == object:
        yield Reach.ATTRIBUTES, enumerate(thing.tolist() if thing.ndim else [thing.item()])
    elif isinstance(thing, partial):
        yield Reach.HELD, [("func", thing.func), ("args", thing.args), *thing.keywords.items()]
    elif isinstance(thing, MethodType):
        yield Reach.HELD, [("__self__", thing.__self__), ("__func__", thing.__func__)]
    elif isinstance(thing, FunctionType):
        yield Reach.HELD, code.enclosed(thing).items()
        if reach == Reach.NAMED:
            yield Reach.NAMED, code.named_globals(thing).items()
    elif isinstance(thing, type):
        yield Reach.HELD, code.class_attributes(thing).items()
        if reach == Reach.NAMED:
            yield Reach.NAMED, code.used_methods(thing).items()
