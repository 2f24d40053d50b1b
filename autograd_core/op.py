# cython: annotation_typing=False, infer_types=True, auto_pickle=False
"""What an op is: a record of rules that run on floats, arrays, `Value`s and symbols alike.

The records themselves are in `ops`, and `Dispatcher` makes them callable.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from autograd_core import pickling
from autograd_core.support.dispatch import Dispatcher
from autograd_core.support.dispatch import as_float as as_float

Rule = Callable[..., Any]

TABLE: dict[str, Op] = {}
"""The built-in ops, by name."""


class Op(Dispatcher):
    """One differentiable operation. Call it on numbers, `Value`s or arrays of either.

    `value(*operands)` gives the result. Each rule in `partials` takes `(*operands, result)` and
    gives the slope in one operand; None stands for an operand that never gets a gradient. A rule
    in `cuts` says when that operand's edge is cut. Where the result is NaN but the formulas could
    give a plausible number, `validity` gives NaN as a factor for every slope; elsewhere it gives 1.

    An op that is not written in other ops has a `ufunc`, its NumPy form, and names the function
    that computes it natively: one of the C library in `libm`, or of `scipy.special` in `scipy`.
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
        scipy: str = "",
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
        self.libm, self.scipy = libm, scipy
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

    def linearize(
        self, operands: Sequence[float], result: float, wanted: Sequence[bool]
    ) -> list[float | None]:
        """The local derivative of each edge for floats, and None for each edge that is cut."""
        return self._linearize(tuple(operands), result, list(wanted))

    def _linearize(
        self, operands: tuple[float, ...], result: float, wanted: list[bool]
    ) -> list[float | None]:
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

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (builtin, (self.name,)) if self.builtin else pickling.reduce_own_op(self)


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
