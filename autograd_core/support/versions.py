# cython: warn.unreachable=False
"""Know that a dict has not been written to, without reading it. Only the compiled build can.

Python tells a watcher of every write. Dicts share counters by their addresses, so a write to one
may make another look changed, but no write is missed.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import cython

_watcher = cython.declare(cython.int, -1)

if cython.compiled:
    _writes = cython.declare(cython.longlong[4096])


def watch(mapping: Any) -> cython.longlong:
    """Start to count a dict's writes. Returns its version, or 0 if it cannot have one."""
    if cython.compiled and _watcher >= 0:
        PyDict_Watch(_watcher, mapping)  # noqa: F821 (versions.pxd)
        return version_of(mapping)
    return 0


def version_of(mapping: Any) -> cython.longlong:
    """For a watched dict, a number above 0 that is new after each write."""
    if cython.compiled:
        return _writes[_place(cython.cast(cython.p_void, mapping))] + 1
    return 0


def _written(event: Any, mapping: Any, key: Any, item: Any) -> int:
    if cython.compiled:
        _writes[_place(mapping)] += 1
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def _place(address: cython.p_void) -> cython.size_t:
    place: cython.size_t = cython.cast(cython.size_t, address) // 64 % 4096
    return place


if cython.compiled:
    with suppress(RuntimeError):  # A process has room for only a few watchers.
        _watcher = PyDict_AddWatcher(_written)  # noqa: F821 (versions.pxd)
