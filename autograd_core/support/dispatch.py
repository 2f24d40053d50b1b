# cython: annotation_typing=False, infer_types=True, auto_pickle=False
# mypy: disable-error-code="overload-overlap"
"""What a call of an op does, which depends on whether its operands are numbers, nodes or arrays."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, Self, overload

import cython
import numpy as np

from autograd_core.arrays.protocols import broadcast

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from autograd_core.value import Value


def as_float(number: Any) -> float | None:
    """Convert a real number of any Python or NumPy type. Anything else gives None."""
    if isinstance(number, (float, int)):
        return float(number)
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number[()]
    return float(number) if isinstance(number, (numbers.Real, np.bool_)) else None


class Dispatcher:
    """The part of `Op` that makes it a function and a method."""

    if not cython.compiled:
        name: str
        arity: int  # -1 for any number of operands.

    def _evaluate(self, operands: tuple[float, ...]) -> float:
        raise NotImplementedError

    if TYPE_CHECKING:  # Compiled, a stub would be what subclasses inherit.

        @overload
        def __call__(self, *operands: float) -> float: ...
        @overload
        def __call__(self, *operands: Value | float) -> Value: ...
        @overload
        def __call__(
            self, *operands: ArrayLike | Value | Sequence[Value | float]
        ) -> NDArray[Any]: ...

    def __call__(self, *operands: Any) -> Any:
        if len(operands) != self.arity and self.arity >= 0:
            raise TypeError(f"{self.name} takes {self.arity} operand(s), got {len(operands)}")
        plain, refused = True, None
        for operand in operands:
            kind = type(operand)
            if kind is not float and kind is not bool and kind is not int:
                plain = False
                # `Value`s and symbols know how to apply an op to their own kind.
                apply = getattr(kind, "_apply", None)
                if apply is not None and apply is not refused:
                    result = apply(operand, self, operands)
                    if result is not NotImplemented:
                        return result
                    refused = apply  # To ask again for each operand would take quadratic time.
        if plain:
            return self._evaluate(operands)
        floats: Any = tuple([as_float(operand) for operand in operands])
        if None in floats:
            return broadcast(self, operands)
        result = self._evaluate(floats)
        # An op's lenient retries count on np.float64 staying np.float64.
        return np.float64(result) if np.float64 in map(type, operands) else result

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: None, owner: Any) -> Self: ...
        @overload
        def __get__(self, instance: Value, owner: Any) -> Callable[..., Value]: ...

    def __get__(self, instance: Any, owner: Any) -> Any:
        # Binding as a function does makes `ac.exp(x)` and `x.exp()` one object.
        return self if instance is None else MethodType(self, instance)
