"""Reduce a graph to the ops that a machine has, computing nothing twice and nothing needlessly.

Every rewrite here gives the same infinities, NaNs and signs of zero as what it replaces.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from autograd_core import ops
from autograd_core.compiler.graph import CONSTANT, ELEMENT, Graph, Term
from autograd_core.compiler.passes.derive import Outer, Task
from autograd_core.op import Op

_LONG_SUM = 16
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
                node = self.add(op, operands)
            self._known[key] = node
        return node

    def number(self, node: int) -> float | None:
        """The node's value, if it is a constant."""
        return self.details[node] if self.kinds[node] is CONSTANT else None


def _where(graph: MachineGraph, condition: int, a: int, b: int) -> int | None:
    if a == b:
        return a
    if graph.kinds[condition] is ops.equal and graph.number(graph.operands[condition][1]) == 0:
        return graph.apply(ops.where, (graph.operands[condition][0], b, a))
    return None


def _and(graph: MachineGraph, a: int, b: int) -> int | None:
    return graph.constant(0.0) if 0 in (graph.number(a), graph.number(b)) else None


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
    ops.absolute: _absolute,
    ops.power: _power,
}


def lower(task: Task) -> Task:
    """The same task on a `MachineGraph`."""
    old, new = task.graph, MachineGraph()
    vectors = [node for outer in task.outers for node in (*outer.left, *outer.right)]
    needed = old.needed([*task.results, *task.sums.values(), *vectors])

    # A long sum takes in each term as soon as it exists. The terms then need not be kept, and the
    # additions join the loop that makes them.
    awaited: dict[int, list[int]] = defaultdict(list)
    running: dict[int, int] = {}
    for node, kind in enumerate(old.kinds):
        if kind is ops.total and needed[node] and len(old.operands[node]) > _LONG_SUM:
            running[node] = new.constant(0.0)
            for term in old.operands[node]:
                awaited[term].append(node)

    copies = [-1] * len(old)
    for node, kind in enumerate(old.kinds):
        if not (needed[node] or (kind is ELEMENT and needed[old.operands[node][0]])):
            continue
        operands = tuple([copies[operand] for operand in old.operands[node]])
        if node in running:
            copies[node] = running[node]
        elif kind is CONSTANT:
            copies[node] = new.constant(old.details[node])
        elif type(kind) is str:
            copies[node] = new.add(kind, operands, old.details[node])
        else:
            copies[node] = new.apply(kind, operands)
        for total in awaited.get(node, ()):
            running[total] = new.apply(ops.add, (running[total], copies[node]))

    return replace(
        task,
        graph=new,
        results=[copies[node] for node in task.results],
        sums={place: copies[node] for place, node in task.sums.items()},
        outers=[
            Outer(view, [copies[node] for node in left], [copies[node] for node in right])
            for view, left, right in task.outers
        ],
    )
