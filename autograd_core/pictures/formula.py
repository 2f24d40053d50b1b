"""An op's slopes and cuts as formulas, found by running its rules in the op table on symbols."""

from collections.abc import Callable, Sequence
from typing import Any

from autograd_core import ops
from autograd_core.calculus.symbol import Symbol
from autograd_core.op import Op

RESULT = -1
"""The slot of an operation's result. Its operands have slots from 0."""

_LONGEST = 40  # Symbols in a formula that is still worth reading.
_NEUTRAL = {ops.add: 0, ops.subtract: 0, ops.multiply: 1, ops.divide: 1, ops.power: 1}


class Formula(Symbol):
    """An expression and its number. With no `op` it is a `slot` or, lacking that, a constant."""

    __slots__ = ("number", "op", "operands", "rules", "size", "slot")

    def __init__(
        self,
        number: float,
        slot: int | None = None,
        op: Op | None = None,
        operands: Sequence[Formula] = (),
        rules: Rules | None = None,
    ) -> None:
        self.number, self.slot, self.op, self.operands = number, slot, op, operands
        self.rules = rules
        self.size: int = 1 + sum([operand.size for operand in operands])

    def _apply(self, op: Op, operands: Sequence[Any]) -> Formula:
        terms = [_formula(operand) for operand in operands]
        number = op.evaluate([term.number for term in terms])
        if all(map(_is_constant, terms)):
            return Formula(number)
        rules = next((term.rules for term in terms if term.rules), None)
        if op is ops.where:  # Show the branch that holds at this point.
            if rules and not _is_constant(terms[0]):
                rules.general = False
            return terms[1] if terms[0].number else terms[2]
        simpler = _simplified(op, terms)
        return Formula(number, None, op, terms, rules) if simpler is None else simpler

    def at(self, numbers: Sequence[float]) -> float:
        """The formula's number, with these in its slots."""
        if self.op is not None:
            return self.op.evaluate([operand.at(numbers) for operand in self.operands])
        return self.number if self.slot is None else numbers[self.slot]


class Rules:
    """The formulas of one operation, given its operands' numbers and then its result.

    For each operand, `slopes` has the forms of its slope, the most familiar first, and `cuts` the
    condition on which its edge is cut. Either is missing where there is nothing fit to show. They
    are `general` if they hold at any numbers, and not only on this side of a branch.
    """

    def __init__(self, op: Op, numbers: Sequence[float], variable: Sequence[bool]) -> None:
        self.general = True
        self._result = Formula(numbers[RESULT], RESULT, rules=self)
        operands = [
            Formula(numbers[i], i, rules=self) if variable[i] else numbers[i]
            for i in range(len(variable))
        ]
        self._whole = Formula(numbers[RESULT], None, op, [_formula(x) for x in operands])
        slopes = self._run(lambda: op.formulas(operands, self._result, variable))
        self.slopes = [[] if slope is None else self._forms(slope) for slope in slopes]
        self.cuts = self._run(lambda: op.cuts(operands, self._result))
        if op is ops.relu:  # The table tests the result, which is quicker but tells less.
            self.cuts = [_formula(operands[0] <= 0)]

    def _run(self, rule: Callable[[], list[Any]]) -> list[Formula | None]:
        try:
            found = [None if x is None else _formula(x) for x in rule()]
        except Exception:  # A user's rules may call anything, and fail on symbols in any way.
            found = []
        legible = [x if x is not None and x.size <= _LONGEST else None for x in found]
        return legible or [None] * len(self._whole.operands)

    def _forms(self, slope: Formula) -> list[Formula]:
        table, book = self._named(slope), self._named(_as_taught(slope))
        return [table] if _is_same(book, table) else [book, table]

    def _named(self, formula: Formula) -> Formula:
        """The formula, with the result in place of each occurrence of the operation itself."""
        if _is_same(formula, self._whole):
            return self._result
        operands = [self._named(operand) for operand in formula.operands]
        return Formula(formula.number, formula.slot, formula.op, operands)


def _formula(x: Any) -> Formula:
    return x if isinstance(x, Formula) else Formula(float(x))


def _is_constant(x: Formula, number: float | None = None) -> bool:
    return x.op is None and x.slot is None and (number is None or x.number == number)


def _is_same(a: Formula, b: Formula) -> bool:
    if _is_constant(a):
        return _is_constant(b, a.number)
    alike = a.op is b.op and a.slot == b.slot and a.size == b.size
    return alike and all(map(_is_same, a.operands, b.operands, strict=False))


def _simplified(op: Op, terms: list[Formula]) -> Formula | None:
    """The same expression without what does nothing, if it has any of that."""
    a, b = terms[0], terms[-1]
    if op is ops.detach or (op in _NEUTRAL and _is_constant(b, _NEUTRAL[op])):
        return a
    if op in (ops.add, ops.multiply) and _is_constant(a, _NEUTRAL[op]):
        return b
    if op is ops.multiply and _is_constant(a, 0):
        return a
    if op is ops.power and _is_constant(b, 0):
        return Formula(1.0)
    if op is ops.multiply and b.op is ops.divide and _is_constant(b.operands[0], 1):
        return _formula(a / b.operands[1])
    return None


def _as_taught(formula: Formula) -> Formula:
    """The formula by the identities that courses use. The table shuns them: they lose digits."""
    op, operands = formula.op, [_as_taught(operand) for operand in formula.operands]
    if op is ops.sigmoid and operands[0].op is ops.negative:
        return _formula(1 - formula._apply(op, operands[0].operands))
    if op is ops.power and operands[0].op is ops.sech and _is_constant(operands[1], 2):
        return _formula(1 - formula._apply(ops.tanh, operands[0].operands) ** 2)
    return Formula(formula.number, formula.slot, op, operands)
