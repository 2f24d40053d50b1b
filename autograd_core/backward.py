# cython: boundscheck=False, wraparound=False
"""The backward pass: the chain rule, from a result to all that it depends on.

A node's *delta* is the derivative of the result with respect to that node. Each node already holds
the slope along each of its edges, so this pass knows no calculus. Start at `_sweep`.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cython

from autograd_core.modes import OPEN

if not cython.compiled:  # The compiled build gets these from backward.pxd.
    from autograd_core.modes import current

    if TYPE_CHECKING:
        from autograd_core.support.edges import Edges
        from autograd_core.value import Value


@cython.cfunc
def _sweep(root: Value, keep: cython.bint) -> list[Value]:
    """Give each node under `root` its `_delta`, and return the leaves. The others may `keep` it."""
    node: Value
    detector = current().detector if OPEN else None
    stamp: cython.longlong = new_stamp()
    _count_consumers(root, stamp)
    root._delta, root._live = 1.0, True
    ready, leaves = [root], []
    for node in ready:  # A node joins the list once it has heard from every consumer.
        if detector is not None and node._live:
            detector.reached(node, node._delta)
        if node._a is None and node._b is None and node._edges is None:
            leaves.append(node)
            continue
        if keep:
            node._grad = node._delta
        live: cython.bint = node._live and not node._cut
        if node._a is not None:
            _send(node._a, node._da * node._delta, live, ready)
        if node._b is not None:
            _send(node._b, node._db * node._delta, live, ready)
        if node._edges is not None:
            _send_to_many(node._edges, node._delta, live, ready)
    _require_undisturbed(stamp)
    return leaves


@cython.cfunc
@cython.inline
def _send(operand: Value, share: float, live: cython.bint, ready: list[Value]) -> cython.int:
    """Add one consumer's share to an operand's delta.

    A cut edge, or a node that only cut edges lead to, is not `live` and adds nothing. Giving it a
    slope or delta of 0 would not do, as the other factor may be infinite or NaN.
    """
    if live:
        operand._delta += share
        operand._live = True
    operand._waiting -= 1
    if operand._waiting == 0:
        ready.append(operand)


@cython.cfunc
def _send_to_many(edges: Edges, delta: float, live: cython.bint, ready: list[Value]) -> cython.int:
    """`_send` along each edge of a node that keeps them in `Edges`, such as a sum."""
    i: cython.Py_ssize_t
    for i, operand in enumerate(edges.operands):
        if type(operand) is not float:
            cut: cython.bint = edges.cut is not None and edges.cut[i]
            _send(operand, edges.slopes[i] * delta, live and not cut, ready)


@cython.cfunc
def _count_consumers(root: Value, stamp: cython.longlong) -> cython.int:
    """Reset each node under `root` for a new pass, and count in `_waiting` the edges to it."""
    node: Value
    root._stamp = stamp
    met = [root]
    for node in met:
        node._delta, node._live = 0.0, False
        if node._a is not None:
            _count(node._a, stamp, met)
        if node._b is not None:
            _count(node._b, stamp, met)
        if node._edges is not None:
            for operand in node._edges.operands:
                if type(operand) is not float:
                    _count(operand, stamp, met)


@cython.cfunc
@cython.inline
def _count(operand: Value, stamp: cython.longlong, met: list[Value]) -> cython.int:
    if operand._stamp == stamp:
        operand._waiting += 1
    else:
        operand._stamp, operand._waiting = stamp, 1
        met.append(operand)


def accumulate(root: Value) -> cython.int:
    """Run a pass, and add each leaf's delta to its `.grad`."""
    leaf: Value
    try:  # `with WALKING` would add a twentieth to a small graph's time.
        _lock()
        for leaf in _sweep(root, True):
            if leaf._seat is None:
                leaf._grad += leaf._delta
            else:
                leaf._seat.block.grad[leaf._seat.index] += leaf._delta
    finally:
        _unlock()


def deltas(root: Value, targets: Sequence[Value]) -> list[float]:
    """The derivative of `root` with respect to each target, without touching any `.grad`."""
    target: Value
    found = []
    with WALKING:
        _sweep(root, False)
        for target in targets:
            found.append(target._delta if target._stamp == root._stamp else 0.0)
    return found


# For speed, a walk over the graph keeps its notes in the nodes themselves. So walks take turns.

WALKING = threading.RLock()
_lock, _unlock = WALKING.acquire, WALKING.release
_latest_stamp = 0

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock, after_in_parent=_unlock, after_in_child=_unlock)


def new_stamp() -> cython.longlong:
    """A number for a walk, which must hold `WALKING`, to mark the nodes that it has met."""
    global _latest_stamp
    _latest_stamp += 1
    return _latest_stamp


@cython.cfunc
def _require_undisturbed(stamp: cython.longlong) -> cython.int:
    """The lock keeps out other threads, but not this one's signal handler or debugger."""
    if _latest_stamp != stamp:
        raise RuntimeError("backward() was interrupted by another walk over a graph. Call it again")
