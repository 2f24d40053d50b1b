"""Print an operation and its partial derivatives, which come from running its rules on symbols."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autograd_core import ops
from autograd_core.calculus.symbol import Symbol
from autograd_core.op import Op
from autograd_core.pictures import style
from autograd_core.pictures.trace import Node

_LONGEST = 40  # Symbols in a formula that is still worth reading.

_TEST, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)  # How tightly each binds.
_INFIX = {
    ops.add: (" + ", _SUM),
    ops.subtract: (" − ", _SUM),
    ops.multiply: (" × ", _PRODUCT),
    ops.divide: (" / ", _PRODUCT),
    ops.power: ("^", _POWER),
    ops.less: (" < ", _TEST),
    ops.less_equal: (" ≤ ", _TEST),
    ops.greater: (" > ", _TEST),
    ops.greater_equal: (" ≥ ", _TEST),
    ops.equal: (" == ", _TEST),
    ops.not_equal: (" ≠ ", _TEST),
    ops.logical_and: (" and ", _TEST),
    ops.logical_or: (" or ", _TEST),
}
_WORDS = {
    ops.add: "add",
    ops.subtract: "subtract",
    ops.multiply: "multiply",
    ops.divide: "divide",
    ops.power: "power",
}
_NEUTRAL = {ops.add: 0, ops.subtract: 0, ops.multiply: 1, ops.divide: 1, ops.power: 1}
_SUPERSCRIPT = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


class Formula(Symbol):
    """An expression and its number. With no `op` it is a name or, lacking that, a constant."""

    __slots__ = ("name", "number", "op", "operands", "size")

    def __init__(
        self, number: float, name: str = "", op: Op | None = None, operands: Sequence[Formula] = ()
    ) -> None:
        self.number, self.name, self.op, self.operands = number, name, op, operands
        self.size: int = 1 + sum(operand.size for operand in operands)

    def _apply(self, op: Op, operands: Sequence[Any]) -> Formula:
        terms = [_formula(operand) for operand in operands]
        number = op.evaluate([term.number for term in terms])
        if op is ops.detach or all(map(_is_constant, terms)):
            return Formula(number)
        simpler = _simplified(op, terms)
        return Formula(number, "", op, terms) if simpler is None else simpler

    def in_names(self, digits: int) -> str:
        """Such as "w × x"."""
        return _printed(self, lambda atom: atom.name or style.constant(atom.number, digits))[0]

    def in_numbers(self, digits: int) -> str:
        """Such as "2 × (−3)"."""

        def spell(atom: Formula) -> str:
            return (style.number if atom.name else style.constant)(atom.number, digits)

        return _printed(self, spell)[0]


def definition(node: Node) -> Formula:
    """The operation that made a node, as the user wrote it."""
    return Formula(node.data, "", node.value.rule, [_atom(x) for x in node.operands])


def partials(node: Node) -> list[Formula | None]:
    """The slope in each operand, or None where there is no formula to show."""
    whole = definition(node)
    operands = [x.number if _is_constant(x) else x for x in whole.operands]
    wanted = [not _is_constant(x) for x in whole.operands]
    try:
        slopes = node.value.rule.formulas(operands, _atom(node), wanted)
        formulas = [None if slope is None else _formula(slope) for slope in slopes]
    except Exception:  # A user's rules may call anything, and fail on symbols in any way.
        return [None] * len(operands)
    return [
        None if formula is None or formula.size > _LONGEST else _named(formula, whole, _atom(node))
        for formula in formulas
    ]


def _atom(x: Node | float) -> Formula:
    if isinstance(x, float):
        return Formula(x)
    return Formula(x.data, "" if x.value is None else x.name)


def _formula(x: Any) -> Formula:
    return x if isinstance(x, Formula) else Formula(float(x))


def _is_constant(x: Formula, number: float | None = None) -> bool:
    return x.op is None and not x.name and (number is None or x.number == number)


def _simplified(op: Op, terms: list[Formula]) -> Formula | None:
    """The same expression as a book would write it, if that differs."""
    a, b = terms[0], terms[-1]
    if op is ops.where:  # Show the branch that holds at this point.
        return terms[1] if a.number else terms[2]
    if op in _NEUTRAL and _is_constant(b, _NEUTRAL[op]):
        return a
    if op in (ops.add, ops.multiply) and _is_constant(a, _NEUTRAL[op]):
        return b
    if op is ops.multiply and _is_constant(a, 0):
        return a
    if op is ops.power and _is_constant(b, 0):
        return Formula(1.0)
    if op is ops.multiply and b.op is ops.divide and _is_constant(b.operands[0], 1):
        return _formula(a / b.operands[1])
    if op is ops.sigmoid and a.op is ops.negative:  # The table's form is for accuracy.
        return _formula(1 - a.operands[0]._apply(op, a.operands))
    return None


def _named(formula: Formula, whole: Formula, result: Formula) -> Formula:
    """The formula with each occurrence of `whole` replaced by the name of its result."""
    if formula.op is whole.op and list(map(id, formula.operands)) == list(map(id, whole.operands)):
        return result
    operands = [_named(operand, whole, result) for operand in formula.operands]
    return Formula(formula.number, formula.name, formula.op, operands)


def _printed(formula: Formula, spell: Callable[[Formula], str]) -> tuple[str, int]:
    """The text of a formula, and how tightly it binds."""

    def part(operand: Formula, binding: int, first: bool = True) -> str:
        text, own = _printed(operand, spell)
        return f"({text})" if own < binding or (not first and text.startswith("−")) else text

    op, operands = formula.op, formula.operands
    if op is None:
        text = spell(formula)
        # A label such as "a+b" or "-x" needs brackets as much as the expression would.
        if text == formula.name and any(sign in text for sign in "+-*/^<>= "):
            return text, _TEST
        return text, _SIGN if text.startswith("−") else _ATOM
    if op is ops.negative:
        return "−" + part(operands[0], _PRODUCT, first=False), _SIGN
    if op is ops.absolute:
        return f"|{part(operands[0], _TEST)}|", _ATOM
    if op is ops.dot:
        half = len(operands) // 2
        pairs = zip(operands[:half], operands[half:], strict=True)
        op, operands = ops.total, [Formula(math.nan, "", ops.multiply, pair) for pair in pairs]
    if op is ops.total:
        return " + ".join(part(x, _SUM, i == 0) for i, x in enumerate(operands)), _SUM
    if op not in _INFIX:
        arguments = ", ".join(part(operand, _TEST) for operand in operands)
        return f"{style.printable(op.name)}({arguments})", _ATOM
    sign, binding = _INFIX[op]
    left = part(operands[0], binding + 1 if binding in (_TEST, _POWER) else binding)
    if op is ops.power and _is_constant(operands[1]) and spell(operands[1]).lstrip("−").isdigit():
        return left + spell(operands[1]).translate(_SUPERSCRIPT), binding
    if binding == _TEST:  # In brackets, as an "=" stands on either side.
        return f"({left}{sign}{part(operands[1], _SUM)})", _ATOM
    return left + sign + part(operands[1], binding + 1, first=False), binding


def op_name(op: Op) -> str:
    """What to call an op where its operands are not shown."""
    return _WORDS.get(op) or style.printable(op.name)
