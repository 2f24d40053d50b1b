"""`MachineGraph`: a graph of only the ops that a machine has, in which nothing is computed twice.

Every rewrite here gives the same infinities, NaNs and signs of zero as what it replaces.
"""

import math
import sys
from collections.abc import Hashable
from functools import partial
from typing import Any, TypeGuard

from autograd_core import ops
from autograd_core.compiler.graph import GATHER, READ, Graph, Kind, Term
from autograd_core.op import Op

_LARGEST_EXPANDED_POWER = 4
CONDITIONS = {ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal}
CONDITIONS |= {ops.logical_and, ops.logical_or}


class MachineGraph(Graph):
    """A graph in which each op that is written in other ops is replaced by them."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Hashable, int] = {}
        self.steps_of: dict[int, int] = {}  # The operand of each node that stands for a `step`.
        self.powers: dict[int, int] = {}  # The latest of each base.

    def combine(self, op: Op, operands: tuple[int, ...]) -> int:
        key = (op, operands)
        node = self._known.get(key)
        if node is None:
            if op.ufunc is None:
                node = self.node(op.value(*[Term(self, operand) for operand in operands]))
                if op is ops.step:
                    self.steps_of[node] = operands[0]
            elif op in _REWRITES:
                node = _REWRITES[op](self, *operands)
            if node is None:
                node = Graph.add(self, op, operands)
            self._known[key] = node
        return node

    def add(self, kind: Op | Kind, operands: tuple[int, ...] = (), detail: Any = None) -> int:
        if kind is not READ and kind is not GATHER:
            return Graph.add(self, kind, operands, detail)
        key = (kind, operands, detail)
        if key not in self._known:
            self._known[key] = Graph.add(self, kind, operands, detail)
        return self._known[key]


def _where(graph: MachineGraph, condition: int, a: int, b: int) -> int | None:
    if a == b:
        return a
    if (opposite := _negated(graph, condition)) is not None:
        return graph.apply(ops.where, (opposite, b, a))
    return None


def _negated(graph: Graph, node: int) -> int | None:
    """The `x` of `x == 0`."""
    if graph.kinds[node] is ops.equal and graph.number(graph.operands[node][1]) == 0:
        return graph.operands[node][0]
    return None


def _equal(graph: MachineGraph, a: int, b: int) -> int | None:
    if graph.number(b) == 0 and (opposite := _negated(graph, a)) is not None:
        return graph.apply(ops.not_equal, (opposite, b))
    return None


def _not_equal(graph: MachineGraph, a: int, b: int) -> int | None:
    return a if graph.number(b) == 0 and graph.kinds[a] in CONDITIONS else None


def _logic(decisive: bool, graph: MachineGraph, a: int, b: int) -> int | None:
    """`or`, which one true side decides, or `and`, which one false side does."""
    for one, other in (a, b), (b, a):
        number = graph.number(one)
        if _negated(graph, one) == other or (number is not None and bool(number) == decisive):
            return graph.constant(float(decisive))
        if number is not None or one == other:
            return graph.apply(ops.not_equal, (other, graph.constant(0.0)))
    return None


def _add(graph: MachineGraph, a: int, b: int) -> int | None:
    """What the two sides of one choice send back to a node, as one choice."""
    if graph.kinds[a] is graph.kinds[b] is ops.where:
        (condition, *ours), (other, *theirs) = graph.operands[a], graph.operands[b]
        sides = list(zip(ours, theirs, strict=True))
        if condition == other and all(0 in map(graph.number, side) for side in sides):
            sums = [graph.apply(ops.add, tuple(sorted(side))) for side in sides]
            return graph.apply(ops.where, (condition, *sums))
    return None


def _subtract(graph: MachineGraph, a: int, b: int) -> int | None:
    """`step(x) - step(-x)`, a sign, with half of the tests."""
    if a in graph.steps_of and b in graph.steps_of:
        x, opposite = graph.steps_of[a], graph.steps_of[b]
        if graph.kinds[opposite] is ops.negative and graph.operands[opposite] == (x,):
            term: Any = Term(graph, x)
            return graph.node(ops.where(term > 0, 1.0, ops.where(term < 0, -1.0, abs(term))))
    return None


def _multiply(graph: MachineGraph, a: int, b: int) -> int | None:
    return a if graph.number(b) == 1 else b if graph.number(a) == 1 else None


def _absolute(graph: MachineGraph, x: int) -> int | None:
    return graph.apply(ops.absolute, graph.operands[x]) if graph.kinds[x] is ops.negative else None


def is_expanded(exponent: float | None) -> TypeGuard[float]:
    """Whether a power with this constant exponent becomes products and square roots."""
    return (
        exponent is not None and abs(exponent) <= _LARGEST_EXPANDED_POWER and not 2 * exponent % 1
    )


def _power(graph: MachineGraph, base: int, exponent: int) -> int | None:
    """Small whole and half powers as products and square roots, which are far quicker."""
    k = graph.number(exponent)
    if not is_expanded(k):
        return _lower_power(graph, base, exponent) if graph.is_body else None
    x = Term(graph, base)
    factors: list[Any] = [x] * int(abs(k))
    if k % 1:
        root = ops.where(x == -math.inf, math.inf, ops.sqrt(x + 0.0))
        factors = [root, *map(abs, factors)]
    if k < 0:
        factors = [1 / factor for factor in factors]
    return graph.node(math.prod(factors[1:], start=factors[0]) if factors else 1.0)


def _lower_power(graph: MachineGraph, base: int, exponent: int) -> int | None:
    """The `x ** (k - 1)` of a slope as `x ** k / x`. A loop skips the side that no lane takes."""
    higher = graph.powers.get(base)
    graph.powers[base] = node = Graph.add(graph, ops.power, (base, exponent))
    if higher is None:
        return node
    x, y, k = (Term(graph, i) for i in (base, higher, graph.operands[higher][1]))
    lower = (k - 1).node
    if lower != exponent and lower not in graph.operands[exponent]:
        return node
    graph.powers[base] = higher
    usual: Any = (x > 0) & (y >= sys.float_info.min) & (y < math.inf)
    if lower != exponent:
        usual &= Term(graph, lower) == Term(graph, exponent)
    return graph.apply(ops.where, (usual.node, (y / x).node, node))


_REWRITES: dict[Op, Any] = {
    ops.where: _where,
    ops.equal: _equal,
    ops.not_equal: _not_equal,
    ops.logical_and: partial(_logic, False),
    ops.logical_or: partial(_logic, True),
    ops.add: _add,
    ops.subtract: _subtract,
    ops.multiply: _multiply,
    ops.absolute: _absolute,
    ops.power: _power,
}
