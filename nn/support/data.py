"""Turn data as people have it (lists, arrays, DataFrames) into checked arrays of floats."""

import decimal
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ac
from autograd_core import Value

Array = NDArray[np.float64]
Shape = tuple[int, ...]

_READY = frozenset([Value, ac.Datum, float])  # What the engine takes without converting it.


def table(data: Any, name: str) -> Array:
    """`data` as finite floats, with one sample along the first axis."""
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray()")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = data.to_numpy(np.float64) if _is_numeric_frame(data) else np.asarray(data)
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
        if not all(map(_is_numeric, set(map(type, items.flat)))):
            index, item = next(x for x in np.ndenumerate(items) if not _is_numeric(type(x[1])))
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


def _is_numeric_frame(data: Any) -> bool:
    """Whether it is a DataFrame with a number in each cell. Mixed ones NumPy takes as objects."""
    if not (hasattr(data, "iloc") and data.ndim == 2):
        return False
    dtypes = set(data.dtypes)
    nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    return all(dtype.kind in "biuf" for dtype in dtypes) and not (
        nullable and data.isna().any(axis=None)
    )


def _is_numeric(kind: type) -> bool:
    kinds = (float, int, np.bool_, numbers.Real, decimal.Decimal)
    return issubclass(kind, kinds) and not issubclass(kind, np.timedelta64)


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
    if not _is_numeric(type(item)):
        raise TypeError(f"expected numbers or Values, got {type(item).__name__}: {item!r:.60}")
    return float(item)


def as_data(row: NDArray[Any]) -> ac.Array:
    """A row of numbers or `Value`s as `Datum`s."""
    return np.fromiter(map(ac.Datum, row.tolist()), object, len(row)).view(ac.Array)


def require_in_step(X: Any, y: Any, names: tuple[str, str] = ("X", "y")) -> None:
    """Refuse pandas objects whose rows have the same labels in different orders.

    Neither way of pairing them is safe: one of the two may have been sorted, or renumbered.
    """
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and X.index.isin(y.index).all() and y.index.isin(X.index).all():
        raise ValueError(
            f"{names[0]} and {names[1]} have the same index in different orders. Pass "
            "y.loc[X.index] to pair the rows by label, or y.to_numpy() to pair them by position"
        )
