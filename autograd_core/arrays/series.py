"""`Column`: what arithmetic between a `Value` and a pandas Series gives.

This module imports pandas, and so is loaded only once a `Value` has met one of its objects.
"""

from typing import Any

import numpy as np
import pandas as pd

from autograd_core.arrays.protocols import Array, objects


class Column(pd.Series):  # type: ignore[misc]
    """A Series whose reductions take `Value`s, and skip a NaN among them as among floats."""

    @property
    def _constructor(self) -> type[Column]:
        return Column


def _reduction(name: str, **defaults: Any) -> Any:
    def reduction(self: Column, axis: Any = None, skipna: bool = True, **options: Any) -> Any:
        own = {key: options.pop(key, default) for key, default in defaults.items()}
        usual = axis in (None, 0) and all(option is None for option in options.values())
        if not (usual and self.dtype == object and any(hasattr(x, "_apply") for x in self)):
            return getattr(pd.Series, name)(self, axis=axis, skipna=skipna, **own, **options)
        return getattr(np, "nan" * skipna + name)(objects(self).view(Array), **own)

    return reduction


def _reflected(name: str) -> Any:
    """Python tries this before a plain Series's operator only if it is the subclass's own."""
    return lambda self, other: getattr(pd.Series, name)(self, other)


for _name in "add", "sub", "mul", "truediv", "pow":
    setattr(Column, f"__r{_name}__", _reflected(f"__r{_name}__"))
for _name in "sum", "mean", "max", "min":
    setattr(Column, _name, _reduction(_name))
for _name in "var", "std":
    setattr(Column, _name, _reduction(_name, ddof=1))


def labelled(items: Any, like: Any) -> Any:
    """An array of results, with the labels of the Series or Index that they came from."""
    if isinstance(like, pd.Series):
        return Column(items, like.index, items.dtype, like.name)
    return pd.Index(items, items.dtype, name=like.name) if isinstance(like, pd.Index) else items
