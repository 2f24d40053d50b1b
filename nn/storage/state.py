"""A model's state apart from its weights and arrays: numbers and results that `forward` keeps."""

from typing import Any

import numpy as np

import autograd_core as ac
from autograd_core import Value

UNSET = object()


def encoded(item: Any) -> dict[str, Any] | None:
    """For JSON: a number or a result, or a list or object array of them. Otherwise None."""
    array = isinstance(item, np.ndarray) and item.dtype == object
    items = np.asarray(item).ravel().tolist() if array else item if type(item) is list else [item]
    if isinstance(item, bool) or not (items and all(map(_is_number, items))):
        return None
    return {
        "numbers": [x.data if isinstance(x, Value) else np.asarray(x).item() for x in items],
        "form": list(item.shape) if array else "list" if type(item) is list else "one",
        "results": any(isinstance(x, Value) for x in items),
    }


def decoded(entry: dict[str, Any]) -> Any:
    """What `encoded` was given, with a `Datum` for each result."""
    items = list(map(ac.Datum, entry["numbers"])) if entry["results"] else entry["numbers"]
    if isinstance(entry["form"], list):
        return np.array(items, object).reshape(entry["form"]).view(ac.Array)
    return items if entry["form"] == "list" else items[0]


def _is_number(x: Any) -> bool:
    if isinstance(x, Value):  # A weight is none.
        return bool(x.op) or isinstance(x, ac.Datum)
    return isinstance(x, (int, float, np.integer, np.floating))


def is_replaceable(item: Any) -> bool:
    """Whether the item is such state, or stands in for state that has yet to be made."""
    return item is None or item is UNSET or (type(item) is list and not item) or bool(encoded(item))


def get(owner: Any, key: Any) -> Any:
    """An item of a list or dict, or else an attribute. It may be `UNSET`."""
    if isinstance(owner, dict):
        return owner.get(key, UNSET)
    return owner[key] if isinstance(owner, list) else getattr(owner, key, UNSET)


def put(owner: Any, key: Any, item: Any) -> None:
    """Set what `get` reads, though the owner be frozen."""
    if item is UNSET:
        del (owner if isinstance(owner, dict) else vars(owner))[key]
    elif isinstance(owner, (list, dict)):
        owner[key] = item
    else:
        object.__setattr__(owner, key, item)
