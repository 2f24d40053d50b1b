"""`MachineGraph`: a graph of only the ops that a machine has, in which nothing is computed twice.

Every rewrite here gives the same infinities, NaNs and signs of zero as what it replaces.
"""

import math
from collections.abc import Hashable
from typing import Any

from autograd_core import ops
from autograd_core.compiler.graph import GATHER, READ, Graph, Kind, Term
from autograd_core.op import Op

_LARGEST_EXPANDED_POWER = 4


class MachineGraph(Graph):
    """A graph in which each op that is written in other ops is replaced by them."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Hashable, int] = {}

    def combine(self, op: Op, operands: tuple[int, ...]) -> int:
        key = (op, operands)
        node = self._known.get(key)
        if node is None:
            if op.ufunc is None:
                node = self.node(op.value(*[Term(self, operand) for operand in operands]))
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
    if graph.kinds[condition] is ops.equal and graph.number(graph.operands[condition][1]) == 0:
        return graph.apply(ops.where, (graph.operands[condition][0], b, a))
    return None


def _and(graph: MachineGraph, a: int, b: int) -> int | None:
    return graph.constant(0.0) if 0 in (graph.number(a), graph.number(b)) else None


def _multiply(graph: MachineGraph, a: int, b: int) -> int | None:
    return a if graph.number(b) == 1 else b if graph.number(a) == 1 else None


def _absolute(graph: MachineGraph, x: int) -> int | None:
    return graph.apply(ops.absolute, graph.operands[x]) if graph.kinds[x] is ops.negative else None


def _power(graph: MachineGraph, base: int, exponent: int) -> int | None:
    """Small whole and half powers as products and square roots, which are far quicker."""
    k = graph.number(exponent)
    if k is None or not abs(k) <= _LARGEST_EXPANDED_POWER or 2 * k % 1:
        return None
    x = Term(graph, base)
    factors: list[Any] = [x] * int(abs(k))
    if k % 1:
        root = ops.where(x == -math.inf, math.inf, ops.sqrt(x + 0.0))
        factors = [root, *map(abs, factors)]
    if k < 0:
        factors = [1 / factor for factor in factors]
    return graph.node(math.prod(factors[1:], start=factors[0]) if factors else 1.0)


_REWRITES: dict[Op, Any] = {
    ops.where: _where,
    ops.logical_and: _and,
    ops.multiply: _multiply,
    ops.absolute: _absolute,
    ops.power: _power,
}
