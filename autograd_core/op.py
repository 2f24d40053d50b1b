# cython: annotation_typing=False, infer_types=True, auto_pickle=False
# mypy: disable-error-code="overload-overlap"
"""What an op is: a record of rules that run on floats, arrays, `Value`s and symbols alike.

The records themselves are in `ops`.
"""

from __future__ import annotations

import inspect
import numbers
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from autograd_core.value import Value

Rule = Callable[..., Any]

TABLE: dict[str, Op] = {}
"""The built-in ops, by name."""


def as_float(number: Any) -> float | None:
    """Convert a real number of any Python or NumPy type. Anything else gives None."""
    if isinstance(number, (float, int)):
        return float(number)
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number[()]
    return float(number) if isinstance(number, (numbers.Real, np.bool_)) else None


class Op:
    """One differentiable operation. Call it on numbers, `Value`s or arrays of either.

    `value(*operands)` gives the result. Each rule in `partials` takes `(*operands, result)` and
    gives the slope in one operand; None stands for an operand that never gets a gradient. A rule
    in `cuts` says when that operand's edge is cut. Where the result is NaN but the formulas could
    give a plausible number, `validity` gives NaN as a factor for every slope; elsewhere it gives 1.

    An op that is not written in other ops has a `ufunc`, its NumPy form, and may name the function
    of the C library that computes it in `libm`.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        value: Rule,
        *partials: Rule | None,
        cuts: Sequence[Rule | None] = (),
        validity: Rule | None = None,
        ufunc: Rule | None = None,
        libm: str = "",
        parameters: str = "",
        module: str = "",
    ) -> None:
        self.name = name
        self.__name__ = self.__qualname__ = name
        self.__doc__ = doc
        self.__module__ = module or "autograd_core"
        self.value = value
        self.partials: tuple[Any, ...] = partials
        self.cut_rules = tuple(cuts)
        self.validity = validity
        self.ufunc = ufunc
        self.libm = libm
        self.arity = len(partials)
        self.parameters = parameters.split() or (["x"] if self.arity == 1 else ["a", "b"])
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(p, inspect.Parameter.POSITIONAL_ONLY) for p in self.parameters]
        )
        self.builtin = not module
        if self.builtin:
            TABLE[name] = self

    def formulas(self, operands: Sequence[Any], result: Any, wanted: Sequence[bool]) -> list[Any]:
        """The partial derivatives as written: None where unwanted, or where there is no rule."""
        arguments = (*operands, result)
        return [
            rule(*arguments) if rule is not None and wanted[i] else None
            for i, rule in enumerate(self.partials)
        ]

    def slopes(self, operands: Sequence[Any], result: Any, wanted: Sequence[bool]) -> list[Any]:
        """The `formulas`, made NaN outside the op's domain."""
        try:
            slopes = self.formulas(operands, result, wanted)
        except (ZeroDivisionError, OverflowError):  # Python's arithmetic, on a constant.
            with np.errstate(all="ignore"):
                lenient = [np.float64(x) if type(x) is float else x for x in (*operands, result)]
                slopes = self.formulas(lenient[:-1], lenient[-1], wanted)
            slopes = [float(slope) if isinstance(slope, float) else slope for slope in slopes]
        if self.validity is None:
            return slopes
        factor = self.validity(*operands, result)
        return [None if slope is None else slope * factor for slope in slopes]

    def cuts(self, operands: Sequence[Any], result: Any) -> list[Any]:
        """For each operand, the condition on which its edge is cut; empty if none ever is."""
        arguments = (*operands, result)
        return [rule is not None and rule(*arguments) for rule in self.cut_rules]

    def evaluate(self, operands: Sequence[float]) -> float:
        """The result for floats. Where Python would raise, IEEE 754 arithmetic takes over."""
        return self._evaluate(tuple(operands))

    def _evaluate(self, operands: tuple[float, ...]) -> float:
        try:
            return float(self.value(*operands))
        except (ArithmeticError, ValueError, TypeError):  # TypeError: a power came out complex.
            with np.errstate(all="ignore"):
                return float((self.ufunc or self.value)(*map(np.float64, operands)))

    def _linearize(
        self, operands: tuple[float, ...], result: float, wanted: list[bool]
    ) -> list[float | None]:
        """The local derivative of each edge for floats, and None for each edge that is cut."""
        try:
            if self.arity > 0 and result == result:  # The usual case, in one loop.
                arguments = operands + (result,)  # noqa: RUF005 (quicker than unpacking)
                slopes: list[Any] = []
                for i, rule in enumerate(self.partials):
                    cut = self.cut_rules[i] if self.cut_rules else None
                    dead = rule is None or not wanted[i] or (cut is not None and cut(*arguments))
                    slopes.append(None if dead else float(rule(*arguments)))
                return slopes
            slopes = [s if s is None else float(s) for s in self.slopes(operands, result, wanted)]
        except (ArithmeticError, TypeError):
            with np.errstate(all="ignore"):
                lenient = self.slopes(list(map(np.float64, operands)), np.float64(result), wanted)
            slopes = [s if s is None else float(s) for s in lenient]
        for i, cut in enumerate(self.cuts(operands, result)):
            if cut:
                slopes[i] = None
        return slopes

    def refusal(self, purpose: str, error: Exception) -> TypeError:
        """The error for a user's op whose rules failed on something other than floats."""
        return TypeError(
            f"the op {self.name!r} cannot {purpose}, as its rules work only on floats ({error}). "
            "Write them with this library's ops"
        )

    @overload
    def __call__(self, *operands: float) -> float: ...
    @overload
    def __call__(self, *operands: Value | float) -> Value: ...
    @overload
    def __call__(self, *operands: ArrayLike | Value | Sequence[Value | float]) -> NDArray[Any]: ...
    def __call__(self, *operands: Any) -> Any:
        if len(operands) != self.arity and self.arity >= 0:
            raise TypeError(f"{self.name} takes {self.arity} operand(s), got {len(operands)}")
        plain = True
        for operand in operands:
            kind = type(operand)
            if kind is not float and kind is not bool and kind is not int:
                plain = False
                # `Value`s and symbols know how to apply an op to their own kind.
                apply = getattr(kind, "_apply", None)
                if apply is not None:
                    result = apply(operand, self, operands)
                    if result is not NotImplemented:
                        return result
        return self._evaluate(operands) if plain else self._broadcast(operands)

    def _broadcast(self, operands: Sequence[Any]) -> Any:
        floats: list[Any] = [as_float(operand) for operand in operands]
        if None not in floats:
            result = self.evaluate(floats)
            # The lenient retries above count on np.float64 staying np.float64.
            return np.float64(result) if np.float64 in map(type, operands) else result
        arrays = [np.asarray(operand) for operand in operands]
        for operand, array in zip(operands, arrays, strict=True):
            # NumPy wraps any object at all in an array with no axes.
            wrapped = array.dtype == object and not array.ndim and not hasattr(array[()], "_apply")
            if wrapped or array.dtype.kind not in "biufO":
                raise TypeError(f"{self.name} needs real numbers or Values, got {operand!r:.60}")
        with np.errstate(all="ignore"):
            if object in [array.dtype for array in arrays]:
                return np.frompyfunc(self, len(arrays), 1)(*arrays)
            if not self.builtin:  # A user's rules may take only one float at a time.
                return np.frompyfunc(self, len(arrays), 1)(*arrays).astype(np.float64)
            rule = self.ufunc or self.value
            return np.asarray(rule(*[np.asarray(a, np.float64) for a in arrays]), np.float64)

    @overload
    def __get__(self, instance: None, owner: Any) -> Self: ...
    @overload
    def __get__(self, instance: Value, owner: Any) -> Callable[..., Value]: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        # Binding as a function does makes `ac.exp(x)` and `x.exp()` one object.
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self.builtin:
            return builtin, (self.name,)
        if getattr(sys.modules.get(self.__module__), self.name, None) is self:
            return str(self.name)
        parameters = " ".join(self.parameters)
        rebuild = partial(Op, cuts=self.cut_rules, parameters=parameters, module=self.__module__)
        return rebuild, (self.name, self.__doc__, self.value, *self.partials)


class WideOp(Op):
    """An op over any number of operands. Its rules see them all, and return one entry for each."""

    def __init__(
        self, name: str, doc: str, value: Rule, partials: Rule, *, cuts: Rule | None = None
    ) -> None:
        super().__init__(name, doc, value, partials, cuts=[cuts] if cuts else [])
        self.arity = -1
        self._partials = partials
        self._cuts = cuts

    def formulas(self, operands: Sequence[Any], result: Any, wanted: Sequence[bool]) -> list[Any]:
        slopes = self._partials(operands, result)
        return [slope if wanted[i] else None for i, slope in enumerate(slopes)]

    def cuts(self, operands: Sequence[Any], result: Any) -> list[Any]:
        return list(self._cuts(operands, result)) if self._cuts else []


def builtin(name: str) -> Op:
    """The built-in op of that name. Pickles refer to this function."""
    return TABLE[name]
