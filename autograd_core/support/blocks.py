# cython: auto_pickle=False
"""Where the compiled build keeps the numbers of leaves that have been packed side by side.

A packed `Value` reads and writes its numbers here and nowhere else. So nothing can go stale, and
whatever works on a whole block need not visit the `Value`s.
"""

from __future__ import annotations

from typing import Any

import cython

if cython.compiled:
    from cython.cimports.cpython.mem import PyMem_Calloc, PyMem_Free


class Block:
    """Arrays of `size` items, for the fields of the same names in `Value`."""

    if not cython.compiled:
        size: int
        data: Any
        grad: Any
        written: Any
        members: Any  # The address of each `Value`, so that a list of them is known by a glance.
        edits: int  # How often `data` has been written to.

    def __init__(self, size: cython.Py_ssize_t) -> None:
        if cython.compiled:
            self.data = cython.cast(cython.p_double, PyMem_Calloc(4 * size, 8))
            if not self.data:
                raise MemoryError
            self.size, self.grad = size, self.data + size
            self.written = cython.cast(cython.p_longlong, self.grad + size)
            self.members = cython.cast(cython.pp_void, self.written + size)

    def __dealloc__(self) -> None:
        if cython.compiled:
            PyMem_Free(self.data)


@cython.no_gc  # It is in no cycle, and a model has as many as it has weights.
@cython.cclass
class Seat:
    """One `Value`'s place in a block. Only that value holds it, and so they are freed together."""

    if not cython.compiled:
        block: Block
        index: int

    def write(self, number: float, when: cython.longlong) -> cython.void:
        """Set the value's data."""
        if number != self.block.data[self.index]:
            self.block.written[self.index] = when
        self.block.data[self.index] = number
        self.block.edits += 1

    def __dealloc__(self) -> None:
        if cython.compiled:  # Another object may get the address.
            self.block.members[self.index] = cython.NULL
