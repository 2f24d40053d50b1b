"""`Column`: what arithmetic between a `Value` and a pandas Series gives.

This module imports pandas, and so is loaded only once a `Value` has met one of its objects.
"""

from typing import Any

import numpy as np
import pandas as pd

from autograd_core.arrays.protocols import Array, objects


class Column(pd.Series):  # type: ignore[misc]
    """A Series whose reductions take `Value`s, and skip a NaN among them as among floats."""

    __pandas_priority__ = pd.Series.__pandas_priority__ + 1  # With a plain one, it gives a Column.

    @property
    def _constructor(self) -> type["Column"]:
        return Column


def _reduction(name: str, **defaults: Any) -> Any:
    def reduction(self: Column, axis: Any = None, skipna: bool = True, **options: Any) -> Any:
        own = {key: options.pop(key, default) for key, default in defaults.items()}
        usual = axis in (None, 0) and all(option is None for option in options.values())
        if not (usual and self.dtype == object and any(hasattr(x, "_apply") for x in self)):
            return getattr(pd.Series, name)(self, axis=axis, skipna=skipna, **own, **options)
        return getattr(np, "nan" * skipna + name)(objects(self).view(Array), **own)

    return reduction


for _name in "sum", "mean", "max", "min":
    setattr(Column, _name, _reduction(_name))
for _name in "var", "std":
    setattr(Column, _name, _reduction(_name, ddof=1))


def labelled(items: Any, like: Any) -> Any:
    """An array of results, with the labels of the Series or Index that they came from."""
    if isinstance(like, pd.Series):
        return Column(items, like.index, items.dtype, like.name)
    return pd.Index(items, items.dtype, name=like.name) if isinstance(like, pd.Index) else items
