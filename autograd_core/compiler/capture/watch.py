# cython: annotation_typing=False
"""Find what a function reads besides its argument: variables to watch, and random generators."""

import dis
import functools
import gc
import random
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd_core.blame import is_library
from autograd_core.op import Op
from autograd_core.value import Value

_UNBOUND = object()
_PLAIN = {bool, int, float, str, bytes, type(None), np.float64, np.ndarray, Value}
_PLAIN.update(weakref.ProxyTypes)  # Even `isinstance` raises on a dead one.
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_OPAQUE = (ModuleType, FrameType, CodeType, Value)
_LARGEST_CONTAINER = 10_000  # A longer one is data, and is not searched for functions.


class Watch:
    """The global and closure variables that `f` can reach, with what they hold now."""

    def __init__(self, f: object) -> None:
        self.globals: list[tuple[dict[str, Any], str, object]] = []
        self.cells: list[tuple[CellType, object]] = []
        self.generators: list[tuple[str, Any]] = [
            ("Python's global generator (the random module)", random),
            ("NumPy's global generator (np.random)", np.random),
        ]
        seen: dict[int, object] = {}
        queue: list[tuple[str, object]] = [("f", f)]
        for name, thing in queue:
            if type(thing) not in _PLAIN and id(thing) not in seen:
                seen[id(thing)] = thing
                queue.extend(self._explore(name, thing))

    def rebound(self) -> bool:
        """Whether any of the variables now holds another object."""
        for namespace, name, held in self.globals:
            if namespace.get(name, _UNBOUND) is not held:
                return True
        for cell, held in self.cells:  # noqa: SIM110 (a generator would double a call's overhead)
            if _contents(cell) is not held:
                return True
        return False

    def forget_rebound(self) -> None:
        """Stop watching what `f` has just rebound for itself: a counter, say, or a scratch name."""
        self.globals = [x for x in self.globals if x[0].get(x[1], _UNBOUND) is x[2]]
        self.cells = [(cell, held) for cell, held in self.cells if _contents(cell) is held]

    def random_states(self) -> list[tuple[str, object]]:
        """The name and state of each generator, in a form that `==` compares."""
        return [(name, _state(generator)) for name, generator in self.generators]

    def _explore(self, name: str, thing: Any) -> Iterable[tuple[str, object]]:
        if isinstance(thing, _GENERATORS):
            if not isinstance(thing, random.SystemRandom):  # It has no state to read.
                self.generators.append((f"the generator `{name}`", thing))
            return ()
        if isinstance(thing, FunctionType):
            return self._explore_function(thing)
        if isinstance(thing, (*_OPAQUE, Watch)) or (isinstance(thing, Op) and thing.builtin):
            return ()
        if hasattr(type(thing), "__globals__"):
            return ()  # A compiled function, whose referents include its whole module.
        if isinstance(thing, type):
            members = [item for base in thing.__mro__[:-1] for item in vars(base).items()]
            return [(key, member) for key, member in members if _is_method(key, member)]
        if isinstance(thing, (list, tuple, dict)) and len(thing) > _LARGEST_CONTAINER:
            return ()
        # Items, attributes, a method's object, a partial's arguments: all are referents.
        parts = gc.get_referents(thing)
        if _PLAIN.issuperset(map(type, parts)):
            return ()
        return [*getattr(thing, "__dict__", {}).items(), *[(name, part) for part in parts]]

    def _explore_function(self, f: FunctionType) -> Iterator[tuple[str, object]]:
        yield f.__name__, (f.__defaults__, f.__kwdefaults__)
        reached: list[tuple[str, Any]] = []
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            self.cells.append((cell, _contents(cell)))
            reached.append((name, _contents(cell)))
        if not is_library(f.__code__):
            global_names, attribute_names = _names(f.__code__)
            reached += [self._watch(f.__globals__, name) for name in global_names]
            # `from settings import k` inside the function names a module, too.
            reached += [
                (name, sys.modules[name])
                for name in attribute_names
                if name in sys.modules and name not in sys.stdlib_module_names
            ]
            modules = set()
            for _, thing in reached:  # Grows, to follow `package.module.name`.
                if (
                    issubclass(type(thing), ModuleType)
                    and thing not in modules
                    and not _is_ours(thing)
                ):
                    modules.add(thing)
                    names = sorted(attribute_names & vars(thing).keys())
                    reached += [self._watch(vars(thing), name) for name in names]
            reached += [x for x in list(f.__globals__.items()) if type(x[1]) in _GENERATORS]
        yield from reached

    def _watch(self, namespace: dict[str, Any], name: str) -> tuple[str, object]:
        held = namespace.get(name, _UNBOUND)
        self.globals.append((namespace, name, held))
        return name, held


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in ("autograd_core", "nn", "numpy", "math")


def _is_method(name: str, member: object) -> bool:
    """Whether to follow a member of a class. In an installed package's, only a call is."""
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if not isinstance(function, FunctionType):
        return isinstance(member, (Op, *_GENERATORS))
    installed = is_library(function.__code__) or "-packages" in function.__code__.co_filename
    return not installed or name in ("__call__", "forward")


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], frozenset[str]]:
    """The globals that the code loads, and all the names in it, nested functions included."""
    loaded = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_loaded, inner_names = _names(constant)
            loaded.update(inner_loaded)
            names.update(inner_names)
    return sorted(loaded), frozenset(names)


def _state(generator: Any) -> object:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return _comparable(generator.get_state(legacy=False))
    return _comparable(getattr(generator, "bit_generator", generator).state)


def _comparable(state: object) -> object:
    if isinstance(state, dict):
        return {key: _comparable(part) for key, part in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
