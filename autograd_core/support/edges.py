# cython: auto_pickle=False
"""`Edges`: the operands and local derivatives of a node that has too many to hold itself."""

from __future__ import annotations

from typing import Any

import cython

if cython.compiled:
    from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc


class Edges:
    """Edge `i` leads to `operands[i]`, a `Value` or a float, and has the slope `slopes[i]`."""

    if not cython.compiled:
        __slots__ = ("cut", "operands", "slopes")
        operands: tuple[Any, ...]
        slopes: list[float]
        cut: list[bool] | None  # None if no edge is cut.

    def __dealloc__(self) -> None:
        if cython.compiled:
            PyMem_Free(self.slopes)


def edges_to(operands: tuple[Any, ...]) -> Edges:
    """Edges whose slopes the caller must fill in."""
    edges: Edges = Edges.__new__(Edges)
    edges.operands = operands
    edges.cut = None
    if cython.compiled:
        edges.slopes = cython.cast(cython.p_double, PyMem_Malloc(8 * len(operands)))
        if not edges.slopes:
            raise MemoryError
    else:
        edges.slopes = [0.0] * len(operands)
    return edges
