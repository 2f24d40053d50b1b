"""Turn data as people have it (lists, arrays, DataFrames) into checked arrays of floats."""

import decimal
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value

Array = NDArray[np.float64]
Shape = tuple[int, ...]

_READY = frozenset([Value, float])  # What the engine takes without converting it.


def table(data: Any, name: str) -> Array:
    """`data` as finite floats, with one sample along the first axis."""
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray()")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same shape ({error})") from None
    if array.ndim == 0:
        raise TypeError(f"{name} must be a sequence with one row per sample, got {data!r:.60}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")

    def place(index: Shape) -> str:
        row, *rest = map(int, index)
        if not rest:
            return f"row {row}"
        column = rest[0] if len(rest) == 1 else tuple(rest)
        if hasattr(data, "columns"):
            return f"row {row}, column {column} ({data.columns[column]!r})"
        return f"row {row}, column {column}"

    if array.dtype.kind not in "biuf":
        # One string in a list makes NumPy turn its numbers into strings too, so look at the source.
        items = array if array.dtype.kind in "mM" else np.asarray(data, object)
        for index, item in np.ndenumerate(items):
            if not _is_number(item):
                raise TypeError(
                    f"{name} must hold plain numbers, but has {item!r:.60} in {place(index)}. "
                    "Fill in what is missing, and encode categories with scikit-learn's "
                    "LabelEncoder (classes) or OneHotEncoder (inputs)"
                )
    floats = np.ascontiguousarray(array, np.float64)
    finite = np.isfinite(floats)
    if not finite.all():
        index = tuple(np.argwhere(~finite)[0])
        found = "NaN" if np.isnan(floats[index]) else "an infinity"
        raise ValueError(f"{name} has {found} in {place(index)}")
    return floats


def _is_number(item: object) -> bool:
    kinds = (float, int, np.bool_, numbers.Real, decimal.Decimal)
    return isinstance(item, kinds) and not isinstance(item, np.timedelta64)


def flat(x: Any) -> list[Any]:
    """One sample's inputs, outputs or targets as a flat list, however they were nested."""
    if type(x) is list and _READY.issuperset(map(type, x)):
        return x
    if isinstance(x, (Value, float, int)):
        return [_scalar(x)]
    items: list[Any] = np.asarray(x, object).ravel().tolist()
    return items if _READY.issuperset(map(type, items)) else list(map(_scalar, items))


def _scalar(item: Any) -> Any:
    if isinstance(item, Value):
        return item
    if isinstance(item, np.ndarray) and item.ndim == 0:
        return _scalar(item[()])
    if not _is_number(item):
        raise TypeError(f"expected numbers or Values, got {type(item).__name__}: {item!r:.60}")
    return float(item)


def shaped(items: NDArray[Any], shape: Shape) -> Any:
    """A flat row in the shape that its sample had: a bare item where it had no axes."""
    return items.reshape(shape) if shape else items[0]


def eagerly(f: Callable[..., Any], rows: Array) -> Array:
    """What a compiled `f` would give for the rows, from the eager engine."""
    results = []
    with ac.no_grad():
        for i, row in enumerate(rows):
            try:
                outputs = flat(f(np.frompyfunc(Value, 1, 1)(row)))
            except Exception as error:
                error.add_note(f"in row {i}")
                raise
            results.append([y.data if isinstance(y, Value) else y for y in outputs])
    return np.array(results)


class Samples(NamedTuple):
    """Inputs and targets side by side, one flat row per sample, as compiled code takes them."""

    rows: Array
    x_shape: Shape
    y_shape: Shape

    def loss_of_row(self, model: Callable[..., Any], loss: Callable[..., Any]) -> Any:
        """The function that gives `loss(model(X[i]), y[i])` from row `i`."""
        if not callable(loss):
            raise TypeError(f"loss must be a function such as nn.mse, got {loss!r:.60}")
        x_shape, y_shape, cut = self.x_shape, self.y_shape, math.prod(self.x_shape)

        def row_loss(row: NDArray[Any]) -> Any:
            errors = flat(loss(model(shaped(row[:cut], x_shape)), shaped(row[cut:], y_shape)))
            if len(errors) != 1:
                raise ValueError(f"the loss must be one number per sample, got {len(errors)}")
            return errors[0]

        return row_loss


def samples(X: Any, y: Any, names: tuple[str, str] = ("X", "y")) -> Samples:
    """Check inputs and targets, and pair them by position."""
    X, y = table(X, names[0]), table(y, names[1])
    if len(X) != len(y):
        raise ValueError(f"{names[0]} has {len(X)} rows but {names[1]} has {len(y)}")
    rows = np.hstack([X.reshape(len(X), -1), y.reshape(len(y), -1)])
    return Samples(rows, X.shape[1:], y.shape[1:])
