"""The formulas shown for each operation, and the digits that make their arithmetic read true.

To four digits, 1.000001 − 1.000003 would read "1 − 1 = −2e−6". So each formula is tried on its
rounded numbers, and gets more digits until it comes out as shown.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from autograd_core import ops
from autograd_core.op import Op
from autograd_core.pictures import notation
from autograd_core.pictures.formula import Formula, Rules
from autograd_core.pictures.notation import Template
from autograd_core.pictures.trace import Node

_FEWEST_DIGITS = 3  # To which arithmetic must read true, however few are asked for.
_MOST_DIGITS = 17  # Enough for any float.


class Working(NamedTuple):
    """An edge's slope or, where it is cut, the condition that cuts it."""

    forms: tuple[Template, ...] = ()  # Equal to each other. The last is also shown in numbers.
    digits: int = 0


class _Candidate(NamedTuple):
    formula: Formula
    working: Working


class _Edge(NamedTuple):
    slope: list[_Candidate]
    cut: list[_Candidate]


class Workings:
    """Finds the workings of one graph. Operations that are alike share their formulas."""

    def __init__(self, digits: int) -> None:
        self._digits = digits
        self._tolerance = max(5 * 10.0 ** (1 - max(digits, _FEWEST_DIGITS)), 1e-12)
        self._known: dict[Hashable, list[_Edge]] = {}

    def digits(self, node: Node, numbers: list[float]) -> int:
        """The digits for the operands in the node's definition."""
        op, arity = node.value.rule, len(node.operands)
        # A user's op may be costly. A long sum is shown by its largest terms, and not in full.
        if not op.builtin or (op.arity < 0 and notation.terms(op, arity)):
            return self._digits
        # The commonest ops cannot stray past the tolerance, unless terms cancel.
        mild = op is ops.add and abs(numbers[0]) + abs(numbers[1]) < 8 * abs(node.data)
        if (mild or op is ops.multiply) and self._digits >= _FEWEST_DIGITS:
            return self._digits
        return self._enough(op.evaluate, numbers[:-1], node.data) or self._digits

    def edges(self, node: Node, numbers: list[float]) -> list[Working]:
        """The working for each operand."""
        variable = [isinstance(x, Node) and x.value is not None for x in node.operands]
        edges = self._edges(node.value.rule, numbers, variable)
        return [
            self._choose(edge.cut, numbers, 1.0)
            if slope is None
            else self._choose(edge.slope, numbers, slope)
            for edge, slope in zip(edges, node.value.slopes, strict=True)
        ]

    def _edges(self, op: Op, numbers: list[float], variable: list[bool]) -> list[_Edge]:
        if op.arity < 0:  # Its constants are data, which differ each time and simplify nothing.
            variable = [True] * len(variable)
        key = op, *[None if varies else x for x, varies in zip(numbers, variable, strict=False)]
        if known := self._known.get(key):
            return known
        rules = Rules(op, numbers, variable)
        edges = [
            _Edge(self._candidates(forms), [] if cut is None else self._candidates([cut]))
            for forms, cut in zip(rules.slopes, rules.cuts, strict=True)
        ]
        if rules.general:
            self._known[key] = edges
        return edges

    def _candidates(self, forms: list[Formula]) -> list[_Candidate]:
        """Each form, after any that is shorter: sech(x)² = 1 − y²."""
        candidates = []
        for form in forms:
            shown = [*(other for other in forms if other.size < form.size), form]
            templates = tuple([notation.template(x, self._digits) for x in shown])
            candidates.append(_Candidate(form, Working(templates, self._digits)))
        return candidates

    def _choose(self, candidates: list[_Candidate], numbers: list[float], result: float) -> Working:
        """The first that gives the result. Far in a tail, 1 − y² does not at any precision."""
        for formula, working in candidates:
            if formula.op is None:
                number = formula.at(numbers)
                if number == result or (math.isnan(number) and math.isnan(result)):
                    return working
            elif digits := self._enough(formula.at, numbers, result):
                return Working(working.forms, digits)
        return Working()

    def _enough(
        self, formula: Callable[[Sequence[float]], float], numbers: list[float], result: float
    ) -> int | None:
        """The fewest digits at which the numbers give the result, if any do."""
        for digits in range(self._digits, _MOST_DIGITS + 1):
            try:
                found = formula([float(f"{x:.{digits}g}") for x in numbers])
            except Exception:  # A user's op, within a rule, may refuse the rounded numbers.
                continue
            close = math.isclose(found, result, rel_tol=self._tolerance)
            if close or (math.isnan(found) and math.isnan(result)):
                return digits
        return None
