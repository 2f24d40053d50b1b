"""Keep Python's cycle collector out of work that makes many objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    """No cycles are collected during the block, which would only search the new objects in vain."""
    if not gc.isenabled():  # Whoever switched it off, on whichever thread, will switch it on.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
