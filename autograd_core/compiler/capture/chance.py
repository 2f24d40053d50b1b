"""Notice a function that draws random numbers, reads a clock, or otherwise consults the world.

A generator that outlives the call gives itself away by its state. The rest is heard by a profile
hook, which is slow, and so is set only for code that uses a library that could do such things.
"""

import os
import random
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import numpy as np

from autograd_core.compiler.capture.containers import is_a

_HARMLESS = {"autograd_core", "nn", "numpy", "math", "cmath", "builtins", "operator", "_operator"}
_HARMLESS |= {"functools", "_functools", "itertools", "collections", "types", "abc", "contextlib"}
_HARMLESS |= {"weakref"}
_SELF_CONTAINED = _HARMLESS | {
    "scipy",
    "pandas",
    "dataclasses",
    "enum",
    "numbers",
    "typing",
    "_abc",
}
_TELLTALES = {"random", "default_rng", "open", "input", "load", "loadtxt", "genfromtxt"}

_CLOCKS = ["time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"]
_CLOCKS += [*[f"{name}_ns" for name in _CLOCKS], "localtime", "gmtime", "strftime"]
_CLOCKS += ["datetime.now", "datetime.utcnow", "datetime.today", "date.today"]
_ENTROPY = "draws random numbers from the system (os.urandom, or a generator made without a seed)"
_DEEDS = {name: f"reads a clock ({name})" for name in _CLOCKS}
_DEEDS |= {"open": "opens a file", "input": "reads input", "Generator.seed": _ENTROPY}
_PYTHONS = "Python's global generator (the random module)"
_READERS = {"numpy", "pandas", "pathlib"}


def is_generator(thing: object) -> bool:
    """Whether `thing` makes random numbers."""
    return (
        issubclass(type(thing), random.Random)
        or is_a(thing, "numpy.random", "Generator", "RandomState", "BitGenerator")
        or is_a(thing, "torch", "Generator")
    )


class Generators:
    """The present states of some generators, and of the global ones if `shared`."""

    def __init__(self, named: Collection[tuple[str, Any]], shared: bool) -> None:
        every: list[tuple[str, Any]] = []
        if shared:
            every = [(_PYTHONS, random), ("NumPy's global generator (np.random)", np.random)]
            if torch := getattr(sys.modules.get("torch"), "default_generator", None):
                every.append(("PyTorch's global generator", torch))
        every += [(f"the generator `{name}`", generator) for name, generator in named]
        self._states = [
            (name, generator, _state(generator))
            for name, generator in every
            if not isinstance(generator, random.SystemRandom)  # It has no state.
        ]

    def drawn(self) -> list[tuple[str, Any, Any]]:
        """The name, the generator and the old state of each that has moved on."""
        return [x for x in self._states if _comparable(x[2]) != _comparable(_state(x[1]))]

    def rewind(self) -> None:
        """Put back what has been drawn."""
        for _, generator, state in self.drawn():
            if hasattr(generator, "setstate"):
                generator.setstate(state)
            elif hasattr(generator, "set_state"):
                generator.set_state(state)
            else:
                getattr(generator, "bit_generator", generator).state = state


def _state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if is_a(generator, "torch", "Generator"):
        return generator.get_state()
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return {key: _comparable(part) for key, part in state.items()}
    return np.asarray(state).tobytes() if hasattr(state, "shape") else state


def may_consult_the_world(modules: Collection[str], names: Collection[str]) -> bool:
    """Whether code that uses these libraries and names could draw, read a clock or open a file."""
    return not _TELLTALES.isdisjoint(names) or any(
        module.partition(".")[0] not in _HARMLESS or module.startswith("numpy.random")
        for module in modules
    )


def keeps_to_itself(modules: Collection[str], names: Collection[str]) -> bool:
    """Whether code that uses these libraries and names shows nothing and reads nothing unseen."""
    roots = {str(module).partition(".")[0] for module in modules}
    return roots <= _SELF_CONTAINED and {"print", "breakpoint", "label"}.isdisjoint(names)


@contextmanager
def noticing(
    named: Collection[tuple[str, Any]], suspect: bool, names: Collection[str]
) -> Iterator[list[str]]:
    """After the block, the list says what it did. Unless `suspect`, only the `named` count."""
    generators = Generators(named, suspect)
    deeds: list[str] = []
    heard: list[str] = []
    with ExitStack() as stack:
        if suspect:
            stack.enter_context(_listening(heard, names))
        yield deeds
    # Servers draw from Python's generator on their own threads, so it also has to have been heard.
    drawn = [name for name, _, _ in generators.drawn() if name != _PYTHONS or name in heard]
    deeds += [f"draws random numbers from {name}" for name in drawn]
    deeds += [deed for deed in heard if deed != _PYTHONS]


@contextmanager
def _listening(deeds: list[str], names: Collection[str]) -> Iterator[None]:
    """Note what this thread asks of the world during the block.

    Logging and the compiler read clocks and files too. So those count only where the function's
    own code `names` them, or where a library that reads data calls them.
    """
    pythons = random.random.__self__  # type: ignore[attr-defined]
    seed = random.Random.seed.__code__

    def hear(frame: FrameType, event: str, called: Any) -> None:
        if event != "c_call":
            return
        if called is os.urandom or (frame.f_code is seed and frame.f_locals["a"] is None):
            deeds.append(_ENTROPY)
        elif called.__self__ is pythons:
            deeds.append(_PYTHONS)
        elif deed := _DEEDS.get(called.__qualname__):
            caller = str(frame.f_globals.get("__name__")).partition(".")[0]
            if called.__name__ in names or caller in _READERS:
                deeds.append(deed)

    profiler: Any = sys.getprofile()
    sys.setprofile(hear)
    try:
        yield
    finally:
        if is_a(profiler, "_lsprof", "Profiler"):  # cProfile's hook is not a Python function.
            profiler.enable()
        else:
            sys.setprofile(profiler)
