"""The one module that touches llvmlite: describe the processor, and turn assembly into code."""

import ctypes
import functools
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from autograd_core.support import collector

_OLDEST = (0, 50)

_lock = threading.RLock()  # A fork waits for it, so that no child finds half a job.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )

Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""The type of a native function of one pointer."""


@contextmanager
def compiling() -> Iterator[None]:
    """Held while recording or compiling: one thread at a time, and no cycle collection."""
    with _lock, collector.paused():
        yield


class Target(NamedTuple):
    """A processor, as LLVM names it."""

    triple: str
    cpu: str
    features: str

    @property
    def width(self) -> int:
        """How many float64s fit a vector register."""
        features = self.features.split(",")
        return 8 if "+avx512f" in features else 4 if "+avx" in features else 2

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self.triple.startswith("x86") and self.width < 8 else 32


@functools.cache
def _llvm() -> Any:
    import llvmlite  # type: ignore[import-untyped]

    version = tuple(map(int, re.findall(r"\d+", llvmlite.__version__)[:2]))
    if version < _OLDEST:
        needed = ".".join(map(str, _OLDEST))
        raise ImportError(f"it is version {llvmlite.__version__}, and {needed} or later is needed")
    import llvmlite.binding as llvm  # type: ignore[import-untyped]

    llvm.check_jit_execution()  # Where that is forbidden, going on would crash the process.
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def obstacle() -> str:
    """Why there can be no native code here. Empty if there can."""
    try:
        _llvm()
    except (ImportError, OSError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "llvmlite":
            return "llvmlite is not installed"
        return f"llvmlite cannot be used ({error})"
    return ""


@functools.cache
def host() -> Target | None:
    """This machine's processor, or None if there is an `obstacle`."""
    if obstacle():
        return None
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def target_machine(target: Target, optimise: bool = True) -> Any:
    """LLVM's code generator for a processor."""
    generator = _llvm().Target.from_triple(target.triple)
    return generator.create_target_machine(
        target.cpu, target.features, opt=2 if optimise else 0, jit=True
    )


class Code:
    """Machine code. It is freed at the first compilation after this object has gone.

    A finalizer would be sooner, but Python discards a Ctrl-C that arrives during one.
    """

    _engines: ClassVar[dict[weakref.ref[Code], Any]] = {}
    _gone: ClassVar[list[weakref.ref[Code]]] = []

    def __init__(self, assembly: str, target: Target, optimise: bool = True) -> None:
        llvm = _llvm()
        with _lock:
            while self._gone:
                self._engines.pop(self._gone.pop()).close()
            # A context keeps every constant that it has seen, so each module gets its own.
            with llvm.create_context() as context:
                module = llvm.parse_assembly(assembly, context)
                self._engine = llvm.create_mcjit_compiler(module, target_machine(target, optimise))
                self._engines[weakref.ref(self, self._gone.append)] = self._engine
                try:
                    self._engine.finalize_object()
                finally:  # What is left is only the machine code, which is small.
                    self._engine.remove_module(module)
                    module.close()

    def address(self, name: str) -> int:
        """Where a function starts."""
        return int(self._engine.get_function_address(name))

    def function(self, name: str) -> Callable[[int], None]:
        """A function of one pointer. It runs without the GIL, and must not outlive this object."""
        return Entry(self.address(name))
