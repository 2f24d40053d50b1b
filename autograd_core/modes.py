# cython: auto_pickle=False, infer_types=True, warn.unreachable=False
"""Per-thread switches that change how operations are recorded: `no_grad`, `scope`, observers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import cython

T = TypeVar("T")

OPEN: list[None] = []
"""One entry per switch that is on in any thread. While it is empty, ops skip the look-up."""


@cython.final
@cython.no_gc
@cython.cclass
class Scope:
    """One run of a `with scope(name)` block. Two runs of the same name are different scopes."""

    _name: str
    _number: cython.Py_ssize_t  # Its place among the scopes of one call of `scoped`, or -1.
    _parent: Scope | None

    def __init__(self, name: str, parent: Scope | None) -> None:
        self._name, self._number, self._parent = name, -1, parent

    @property
    def name(self) -> str:
        """The name that the block was given."""
        return self._name if self._number < 0 else f"{self._name} {self._number}"

    @property
    def parent(self) -> Scope | None:
        """The enclosing scope, if any."""
        return self._parent

    def __repr__(self) -> str:
        return f"Scope({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Scope, (self.name, self._parent)


class Mode:
    """The switches of one thread."""

    def __init__(self) -> None:
        self.scope: Any = None  # The innermost `Scope`.
        self.grad = True
        self.recorder: Any = None  # The compiler, while it records.
        self.detector: Any = None  # `detect_anomaly`, while it is on.
        self.plain = True  # None of the three above needs to hear of a new node.


class _Local(threading.local):
    def __init__(self) -> None:
        self.mode = Mode()


_LOCAL = _Local()
_latest, _latest_thread = Mode(), 0


def current() -> Mode:
    """This thread's switches."""
    global _latest, _latest_thread
    if cython.compiled:
        # Looking in a thread-local costs as much as an op, so the last answer is kept.
        thread = PyThreadState_GetID(PyThreadState_Get())  # noqa: F821 (declared in modes.pxd)
        if thread != _latest_thread:
            mode = _LOCAL.mode
            _latest, _latest_thread = mode, thread
        return _latest
    return _LOCAL.mode


@contextmanager
def switched(**switches: Any) -> Iterator[None]:
    """Set some of this thread's switches for the length of a `with` block."""
    mode = current()
    before = {name: getattr(mode, name) for name in switches}
    OPEN.append(None)
    try:
        _set(mode, switches)
        yield
    finally:
        _set(mode, before)
        OPEN.pop()


def _set(mode: Mode, switches: dict[str, Any]) -> None:
    for name, setting in switches.items():
        setattr(mode, name, setting)
    mode.plain = mode.grad and mode.recorder is None and mode.detector is None


def no_grad() -> AbstractContextManager[None]:
    """Let no gradient flow through what this thread computes in the block, and keep no graph."""
    return switched(grad=False)


@cython.final
@cython.no_gc
@cython.cclass
class scope:
    """scope(name)\n--\n\nName the operations of a `with` block, for pictures to fold together."""

    _name: str

    def __init__(self, name: object) -> None:
        self._name = str(name)

    @cython.binding(False)  # A plain C method is quicker for `with` to look up.
    def __enter__(self) -> None:
        mode = current()
        OPEN.append(None)
        mode.scope = _new_scope(self._name, -1, mode.scope)

    @cython.binding(False)
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        mode = current()
        inner: Scope | None = mode.scope
        if inner is not None:  # A generator can be closed by a thread that never entered.
            mode.scope = inner._parent
        OPEN.pop()


def scoped(name: object, f: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`[f(item) for item in items]`, with call `i` inside the scope `f"{name} {i}"`."""
    mode, text = current(), str(name)
    outer: Scope | None = mode.scope
    results: list[T] = []
    OPEN.append(None)
    try:
        for item in list(items):
            mode.scope = _new_scope(text, len(results), outer)
            results.append(f(item))
    finally:
        mode.scope = outer
        OPEN.pop()
    return results


@cython.cfunc
def _new_scope(name: str, number: cython.Py_ssize_t, parent: Scope | None) -> Scope:
    new: Scope = Scope.__new__(Scope)
    new._name, new._number, new._parent = name, number, parent
    return new
