# cython: boundscheck=False, wraparound=False, cdivision=True
"""How nodes are allocated and freed, and kept from Python's cycle collector."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import cython

if not cython.compiled:  # The compiled build gets these from memory.pxd.
    _untrack = id

    if TYPE_CHECKING:
        from autograd_core.op import Op
        from autograd_core.support.edges import Edges
        from autograd_core.value import Value


def free_without_recursion(kind: Any) -> None:
    """In a browser, have the plain build's nodes free their operands in a loop.

    Python frees a chain by recursion, which it breaks off in time on a native stack but not on
    JavaScript's. Only there is a finalizer worth its cost: time, and a Ctrl-C that it may swallow.
    """
    orphans: list[list[object]] = []

    def release(node: Any) -> None:
        outermost = not orphans
        orphans.append([getattr(node, name, None) for name in ("_a", "_b", "_edges")])
        node._a = node._b = node._edges = None
        if outermost:
            try:
                for operands in orphans:  # As they go, they append their own.
                    operands.clear()
            finally:
                orphans.clear()

    if sys.platform == "emscripten":
        kind.__del__ = release


# The compiled build

_any_cyclic = False  # Whether any node so far has been `_cyclic`.

# Python returns a large graph's memory to the system, an arena of 1 MB at a time, and the next
# graph must fault it in again. A spare node now and then holds on to the latest 64 arenas at most.
_ballast: list[Value | None] = [None] * 64
_made = 0


def blank_node(op: Op, a: Value | None, b: Value | None, edges: Edges | None) -> Value:
    """A node for this op and these operands, whose fields are all still 0 or None."""
    global _made
    _made += 1
    if _made % 2048 == 0:  # Thrice in each arena.
        _ballast[_made // 2048 % len(_ballast)] = Value.__new__(Value)
    node: Value = Value.__new__(Value)
    hide_from_collector(node, not op.builtin or (_any_cyclic and _has_cyclic(a, b, edges)), edges)
    return node


def hide_from_collector(node: Value, cyclic: cython.bint, edges: Edges | None) -> cython.void:
    """Spare the cycle collector this node. On large graphs it would take half the time.

    Operands are older than their consumers, so only a subclass's attributes or a user's op can
    close a cycle. Such nodes, and all that depend on them, are `cyclic` and stay in sight.
    """
    global _any_cyclic
    node._cyclic = cyclic
    if cyclic:
        _any_cyclic = True
        return
    _untrack(node)
    if edges is not None:
        _untrack(edges)
        _untrack(edges.operands)


@cython.cfunc
@cython.exceptval(check=False)
def _has_cyclic(a: Value | None, b: Value | None, edges: Edges | None) -> cython.bint:
    if edges is None:
        return (a is not None and a._cyclic) or (b is not None and b._cyclic)
    for operand in edges.operands:
        if type(operand) is not float and cython.cast(Value, operand)._cyclic:
            return True
    return False
