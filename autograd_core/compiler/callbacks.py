"""The ops that stand in for a user's op whose rules work only on floats, and so must run in Python.

An exception cannot pass through native code. A rule that raises gives NaN instead, and a row with
such a NaN runs eagerly, which raises the real thing.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

from autograd_core.op import Op, Rule


class Callback(Op):
    """An op that native code computes by calling `value` on floats."""

    def __init__(
        self, name: str, function: Callable[..., float], *partials: Rule | None, **rules: Any
    ) -> None:
        def value(*operands: float) -> float:
            try:
                return float(function(*operands))
            except Exception:
                return math.nan

        doc = f"A call of {name} in Python."
        super().__init__(name, doc, value, *partials, ufunc=value, module=__name__, **rules)


@lru_cache(1024)  # Two recordings are compared, and must use the same ops.
def called_back(op: Op) -> Callback:
    """The op as callbacks: one for its value, and one for each slope and each cut."""
    sloping = [rule is not None for rule in op.partials]

    def value(*operands: float) -> float:
        result = op.evaluate(operands)
        op.linearize(operands, result, sloping)  # Eagerly, a slope that raises does so now.
        return result

    def slope(i: int, *numbers: float) -> float:
        found = op.linearize(numbers[:-1], numbers[-1], [j == i for j in range(op.arity)])[i]
        return 0.0 if found is None else found

    def refuse(*_: Any) -> NoReturn:
        raise op.refusal("be differentiated twice", TypeError("they are called back in Python"))

    slopes = [
        Callback(f"{op.name}_slope", partial(slope, i), *[refuse] * (op.arity + 1))
        if sloping[i]
        else None
        for i in range(op.arity)
    ]
    cuts = [
        rule and Callback(f"{op.name}_cut", rule, *[None] * (op.arity + 1)) for rule in op.cut_rules
    ]
    return Callback(op.name, value, *slopes, cuts=cuts)
