# cython: auto_pickle=False, infer_types=True, warn.unreachable=False
"""Switches that change how operations are recorded: `no_grad`, `scope`, and observers.

Each open `with` block is a `Mode` that lies on the one before it. A context variable holds the top
one, so threads and asyncio tasks each have their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import cython

T = TypeVar("T")

OPEN: list[Mode] = []
"""The blocks open in any thread or task, oldest first. While it is empty, ops skip the look-up."""
_open_modes = OPEN  # The same, in a C variable.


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
    """The switches in force within one block. Only `switched` and the scopes may change them."""

    if not cython.compiled:
        scope: Any  # The innermost `Scope`.
        grad: bool
        recorder: Any  # The compiler, while it records.
        detector: Any  # `detect_anomaly`, while it is on.
        plain: bool  # None of the three above needs to hear of a new node.
        _outer: Mode
        _owner: object  # What opened the block; None once it has ended.
        _switches: dict[str, Any] | None  # What the block sets; None if it sets only its scope.


def _outermost() -> Mode:
    mode: Mode = Mode()
    mode.scope = mode.recorder = mode.detector = None
    mode.grad = mode.plain = mode._owner = True
    return mode


_MODE = ContextVar("autograd_core.mode", default=_outermost())  # noqa: B039 (it never changes)
_set_mode = _MODE.set


def current() -> Mode:
    """The switches of this thread or task."""
    top: Mode
    if cython.compiled:  # noqa: SIM108 (mypy skips only a statement)
        top = get_value(_MODE)  # noqa: F821 (declared in modes.pxd)
    else:
        top = _MODE.get()
    if top._owner is not None:
        return top
    while top._outer._owner is None:
        top._outer = top._outer._outer
    return top._outer


@cython.cfunc
def _open(owner: object, switches: dict[str, Any] | None) -> Mode:
    mode: Mode = Mode.__new__(Mode)
    mode._outer, mode._owner, mode._switches = current(), owner, switches
    mode.scope = mode._outer.scope
    _inherit(mode)
    _open_modes.append(mode)
    _set_mode(mode)
    return mode


@cython.cfunc
def _inherit(mode: Mode) -> cython.int:
    outer = mode._outer
    mode.grad, mode.recorder, mode.detector = outer.grad, outer.recorder, outer.detector
    if mode._switches is not None:
        mode.scope = outer.scope
        for name, setting in mode._switches.items():
            setattr(mode, name, setting)
    mode.plain = mode.grad and mode.recorder is None and mode.detector is None


@cython.cfunc
def _close(mode: Mode) -> cython.int:
    """End a block for every context that holds it, since any of them may finish a generator."""
    inner: Mode
    in_turn = _open_modes[-1] is mode
    _open_modes.remove(mode)
    if not in_turn:
        changed = [mode]
        for inner in _open_modes[:]:  # Blocks that began within this one, and outlive it.
            if inner._outer in changed:
                if inner._outer is mode:
                    inner._outer = mode._outer
                _inherit(inner)
                changed.append(inner)
    mode._owner = mode._switches = mode.recorder = mode.detector = None


@contextmanager
def switched(**switches: Any) -> Iterator[None]:
    """Set some of this task's switches for the length of a `with` block."""
    mode = _open(switched, switches)
    try:
        yield
    finally:
        _close(mode)


def no_grad() -> AbstractContextManager[None]:
    """Let no gradient flow through what this task computes in the block, and keep no graph."""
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
        mode = _open(self, None)
        mode.scope = _new_scope(self._name, -1, mode.scope)

    @cython.binding(False)
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        mode: Mode = current()
        if mode._owner is self:
            _close(mode)
            return
        for mode in _open_modes[::-1]:  # A generator can end out of turn, or in another thread.
            if mode._owner is self:
                _close(mode)
                return


def scoped(name: object, f: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`[f(item) for item in items]`, with call `i` inside the scope `f"{name} {i}"`."""
    text, todo = str(name), list(items)
    mode = _open(scoped, None)
    outer: Scope | None = mode.scope
    results: list[T] = []
    try:
        for item in todo:
            mode.scope = _new_scope(text, len(results), outer)
            results.append(f(item))
    finally:
        _close(mode)
    return results


@cython.cfunc
def _new_scope(name: str, number: cython.Py_ssize_t, parent: Scope | None) -> Scope:
    new: Scope = Scope.__new__(Scope)
    new._name, new._number, new._parent = name, number, parent
    return new
