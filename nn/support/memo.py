"""What is kept with a model or an optimiser from call to call, to spare recording it each time.

The compiler watches a recording, so none of it can be stale. It refers to its owner only weakly,
and so the owner is still freed as soon as it is dropped.
"""

import weakref
from collections.abc import Callable
from typing import Any


class Remembering:
    """Has a memo, which is in no attribute: it is not listed, copied, pickled or watched."""

    __slots__ = ("_memo",)

    def __getstate__(self) -> Any:  # Without one of its own, pickle's old protocols refuse slots.
        return super().__getstate__()


# Without its descriptor the slot has no name, and only this module can get at it.
_MEMO = vars(Remembering)["_memo"]
delattr(Remembering, "_memo")


def recall(owner: Any, purpose: str, key: Any, make: Callable[[Callable[[], Any]], Any]) -> Any:
    """What `make` made for this purpose, if the key is as it was. It gets the owner by a call."""
    if not isinstance(owner, Remembering):
        return make(lambda: owner)
    try:
        memo = _MEMO.__get__(owner)
    except AttributeError:
        _MEMO.__set__(owner, memo := {})
    entry = memo.get(purpose)
    if entry is None or entry[0] != key:
        entry = memo[purpose] = key, make(weakref.ref(owner))
    return entry[1]
