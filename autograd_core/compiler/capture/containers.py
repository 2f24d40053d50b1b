"""Read and write the contents of any container, past whatever a subclass has overridden.

pandas and PyTorch are recognised only if the user has imported them.
"""

import array
import ctypes
import functools
import gc
import itertools
import mmap
import operator
import sys
from collections import OrderedDict, deque
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNBOUND: Any = object()
"""Stands for the content of a variable or attribute that has none."""

MEMOISED: Any = type(functools.cache(abs))
_OF_OBJECTS = (list, dict, set, deque, ContextVar, MEMOISED)
_OF_NUMBERS = (np.ndarray, np.void, bytearray, array.array, memoryview, mmap.mmap, ctypes.Array)


def is_a(thing: object, module: str, *names: str) -> bool:
    """Whether `thing` is an instance of one of a module's classes, without importing it."""
    return any(issubclass(type(thing), getattr(sys.modules.get(module), n, ())) for n in names)


def is_table(thing: object) -> bool:
    """Whether `thing` is a `Series` or a `DataFrame`."""
    return is_a(thing, "pandas", "Series", "DataFrame")


def holds_objects(thing: Any) -> bool:
    """Whether `contents` can read `thing`."""
    if issubclass(type(thing), np.ndarray):
        return bool(thing.dtype.hasobject)
    return issubclass(type(thing), _OF_OBJECTS) or is_table(thing) or is_iterator(thing)


def is_iterator(thing: object) -> bool:
    """Whether it is one of Python's own, whose position is in no attribute."""
    return type(thing).__module__ in ("builtins", "itertools") and hasattr(type(thing), "__next__")


def holds_numbers(thing: object) -> bool:
    """Whether `numbers` can read `thing`."""
    return issubclass(type(thing), _OF_NUMBERS) or is_a(thing, "torch", "Tensor")


def numbers(thing: Any) -> NDArray[Any]:
    """An array in the same memory, where that is possible."""
    if isinstance(thing, (np.ndarray, np.void)):
        return np.asarray(thing)
    if isinstance(thing, _OF_NUMBERS):
        try:
            return np.asarray(memoryview(thing))
        except ValueError:  # It has been closed.
            return np.empty(0)
    known = thing.float() if str(thing.dtype) == "torch.bfloat16" else thing
    return np.asarray(known.to_dense().numpy(force=True))


def contents(thing: Any) -> tuple[list[Any], list[Any]]:
    """What gives a container its form (keys, a shape), and the items that `put` can replace."""
    if isinstance(thing, list):
        return [], list.copy(thing)
    if isinstance(thing, dict):
        base: Any = _base(thing)
        return list(base.keys(thing)), list(base.values(thing))
    if isinstance(thing, np.ndarray):
        return list(thing.shape), np.asarray(thing).ravel().tolist()
    if isinstance(thing, deque):
        return [], list(deque.__iter__(thing))
    if isinstance(thing, set):
        return list(set.__iter__(thing)), []
    if isinstance(thing, ContextVar):
        return [thing.get(UNBOUND)], []
    if isinstance(thing, MEMOISED):  # Further entries change no answer.
        return [thing.cache_info().currsize > 0], []
    if is_iterator(thing):
        count = repr(thing) if type(thing) is itertools.count else operator.length_hint(thing)
        return [count, *gc.get_referents(thing)], []
    columns = [thing] if thing.ndim == 1 else [column for _, column in thing.items()]
    return [item for column in columns if column.dtype == object for item in column], []


def put(thing: Any, index: int, item: object) -> None:
    """Replace one of the items that `contents` lists."""
    if isinstance(thing, np.ndarray):
        np.asarray(thing)[np.unravel_index(index, thing.shape)] = item
    else:
        base = _base(thing)
        base.__setitem__(
            thing, list(base.keys(thing))[index] if isinstance(thing, dict) else index, item
        )


def refill(thing: Any, form: list[Any], items: list[Any]) -> None:
    """Give a container the `contents` that it once had. An iterator cannot go back."""
    if isinstance(thing, np.ndarray):
        if list(thing.shape) == form:
            for index, item in enumerate(items):
                put(thing, index, item)
    elif isinstance(thing, ContextVar):
        if form[0] is not UNBOUND:
            thing.set(form[0])
    elif isinstance(thing, (list, dict, set, deque)):
        base = _base(thing)
        base.clear(thing)
        if isinstance(thing, dict):
            for key, item in zip(form, items, strict=True):
                base.__setitem__(thing, key, item)
        elif isinstance(thing, set):
            base.update(thing, form)
        else:
            base.extend(thing, items)


def _base(thing: object) -> Any:
    return next(base for base in (list, OrderedDict, dict, set, deque) if isinstance(thing, base))
