"""Write a `rows` that walks tables of a graph's nodes, with code only for each kind of op.

Code for a long graph that does not repeat takes as long to compile as thousands of such walks. A
walk works as eager mode does: it keeps each edge's slope, and then passes over the edges backwards.
The slope of a cut edge, and the delta of a node that nothing has reached, are -0.0. No other is.
"""

from itertools import chain, compress
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.calculus.reverse import dependents, open_edges
from autograd_core.compiler.graph import (
    CONSTANT,
    INPUT,
    POSITION,
    READ,
    WEIGHT,
    Graph,
    Kind,
    Term,
    decide,
)
from autograd_core.compiler.llvm.ir import Function, Int, Module, pointer
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.lookups import Lookups
from autograd_core.compiler.llvm.memory import Layout, Memory, Register
from autograd_core.compiler.llvm.rows import Frame, copy_words
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.machine import MachineGraph, is_expanded
from autograd_core.compiler.passes.products import Model
from autograd_core.compiler.passes.prune import prune
from autograd_core.compiler.passes.rolling import SHORTEST_TANGLE, repeats
from autograd_core.op import Op

_SUMS = {ops.total, ops.dot}
_MOST_OPERANDS = 32  # Of any other op.
_NEGATIVE_ZERO = -(1 << 63)

_Form = tuple[Any, ...]  # A node's kind and detail, then whether each operand has a gradient.


def suits(graph: Graph) -> bool:
    """Whether a graph can be walked, and is worth it."""
    others = {kind for kind in set(graph.kinds) if isinstance(kind, Kind)}
    if len(graph) < 2 * SHORTEST_TANGLE or not others <= {INPUT, WEIGHT, CONSTANT, READ}:
        return False
    wide = compress(graph.kinds, map(_MOST_OPERANDS.__lt__, map(len, graph.operands)))
    draws = POSITION in [graph.details[node] for node in graph.nodes(INPUT)]
    return _SUMS.issuperset(wide) and not draws and not repeats(graph.kinds)


class _Pairwise(Graph):
    """A graph whose sums have two terms, so that one piece of code serves them all."""

    def combine(self, op: Op, operands: tuple[int, ...]) -> int:
        if op in _SUMS:
            return self.node(op.value(*[Term(self, operand) for operand in operands]))
        return self.add(op, operands)


class WalkWriter:
    """Writes `rows` for a task that has a `lease`. No row passes once the `counter` is at 0."""

    def __init__(self, module: Module, model: Model, task: Task, counter: int) -> None:
        self.module, self.model, self.task = module, model, task
        self._graph, self._results = graph, _ = task.graph, task.results
        if not _SUMS.isdisjoint(graph.kinds):
            self._graph = graph = _Pairwise()
            copies = prune(task.graph, graph, task.results, long_sums=False)
            self._results = [copies[node] for node in task.results]
        self._moves = dependents(graph.operands, graph.nodes(INPUT) if task.walks_back else [])
        self._put_in_order()
        operands = list(map(graph.operands.__getitem__, self._nodes.tolist()))
        self._arities = np.fromiter(map(len, operands), np.int64)
        self._sources = np.fromiter(chain.from_iterable(operands), np.int64)
        # The slots hold each node's number, then each one's delta, then each edge's slope.
        self.layout = Layout(Lookups(model.places), 1, 1)
        self.layout.reserve(2 * len(graph) + 1 + len(self._sources))
        self.work = 100 * len(self._nodes) + len(graph)
        self._write(pointer(counter))

    def _write(self, counter: str) -> None:
        f, graph, task = self.module.function("rows", "ptr %frame"), self._graph, self.task
        f.unpack(Frame, "%frame")
        Memory(Lanes(f, 1), self.layout).start_call()
        inputs, weights, constants = map(graph.nodes, (INPUT, WEIGHT, CONSTANT))
        columns, which, numbers = (
            [graph.details[node] for node in nodes] for nodes in (inputs, weights, constants)
        )
        table = self.module.array(numbers, np.float64)
        self._copy(f, table, range(len(numbers)), "%slots", constants)
        self._copy(f, "%weights", self.model.places[which], "%slots", weights)
        walk = self.module.function("walk", "ptr noalias %slots, ptr %state")
        slopes, (*results, passed) = walk.at("%slots", 2 * len(graph) + 1), self._results
        self._forward(walk, slopes)
        if task.walks_back:
            self._backward(walk, walk.at("%slots", len(graph)), slopes)
            nodes = dict(zip(columns, inputs, strict=True))  # The rest get the spare delta, 0.
            results[1:1] = [len(graph) + nodes.get(i, len(graph)) for i in range(task.inputs)]
        with f.loop("%count") as each:
            number = f.load("%order", each.index)
            self._copy(f, f.at("%rows", f.mul(number, task.inputs)), columns, "%slots", inputs)
            f.call("walk", "ptr %slots", "ptr %state")
            row = f.at("%results", f.mul(number, task.columns))
            self._copy(f, "%slots", results, row, range(len(results)))
            f.store(left := f.sub(f.load(counter), 1), counter)
            spent, guards = f.test(left, "slt", 0), f.load("%slots", passed, "double")
            f.store(f.select(spent, "double", "-1.0", guards), "%passed", number, "double")

    def _copy(self, f: Function, source: str, places: Any, target: str, cells: Any) -> None:
        with f.loop(len(places)) as each:
            place, cell = (f.load(self.module.array(x), each.index) for x in (places, cells))
            f.store(f.load(source, place), target, cell)

    def _put_in_order(self) -> None:
        """List the ops by depth and then by form, so that the processor can guess the next."""
        graph, moves = self._graph, self._moves.__getitem__
        kinds, operands, details = graph.kinds, graph.operands, graph.details.copy()
        for node in graph.nodes(ops.power):
            exponent = graph.number(operands[node][1])
            details[node] = exponent if is_expanded(exponent) else None
        self._forms: dict[_Form, int] = {}
        depths, codes = [0] * len(graph), [0] * len(graph)
        for node in compress(range(len(graph)), graph.needed(self._results)):
            if behind := operands[node]:
                form = kinds[node], details[node], *map(moves, behind)
                codes[node] = self._forms.setdefault(form, len(self._forms))
                depths[node] = max(map(depths.__getitem__, behind)) + 1
        self._nodes = np.lexsort((codes, depths))[depths.count(0) :]
        self._codes = np.array(codes)[self._nodes]

    def _forward(self, f: Function, slopes: str) -> None:
        firsts = np.cumsum(self._arities) - self._arities
        tables = self._nodes, firsts, self._codes
        sources = self.module.array(self._sources)
        with f.loop(len(self._nodes)) as each:
            node, first, code = (f.load(self.module.array(x), each.index) for x in tables)
            places = f.at(sources, first), f.at("%slots", node), f.at(slopes, first)
            for _, form in zip(f.cases(code, len(self._forms)), self._forms, strict=True):
                self._op(Lanes(f, 1), form, *places)

    def _op(self, lanes: Lanes, form: _Form, sources: str, result: str, slopes: str) -> None:
        """Write the code that finds the number and the slopes of each node of one form."""
        (kind, detail, *moves), graph = form, MachineGraph()
        registers = [lanes.load("%slots", lanes.f.load(sources, i)) for i in range(len(moves))]
        operands = [graph.add(INPUT) for _ in moves]
        found = {i: graph.constant(-0.0) for i in compress(range(len(moves)), moves)}
        if kind is READ:
            value = graph.add(READ, tuple(operands), detail)
        else:
            if detail is not None:
                operands[1] = graph.constant(detail)
            value, terms = graph.apply(kind, tuple(operands)), [Term(graph, x) for x in operands]
            edges = open_edges(kind, terms, Term(graph, value), moves, decide) if found else []
            found |= {i: graph.node(ops.where(cut, -0.0, slope + 0.0)) for i, slope, cut in edges}
        needed = graph.needed([value, *found.values()])
        for node in range(len(moves), len(graph)):
            step, behind = graph.kinds[node], [registers[x] for x in graph.operands[node]]
            if not needed[node]:
                registers.append("")
            elif isinstance(step, Op):
                registers.append(lanes.apply(step, *behind))
            elif step is READ:
                registers.append(
                    Memory(lanes, self.layout).read(READ, detail, Register(behind[0])).name
                )
            else:
                registers.append(lanes.constant(graph.details[node]))
        lanes.store(registers[value], result)
        for i, slope in found.items():
            lanes.store(registers[slope], slopes, i)

    def _backward(self, f: Function, deltas: str, slopes: str) -> None:
        scalar, firsts = Lanes(f, 1), np.full(len(self._graph), -0.0)
        firsts[self._graph.nodes(INPUT)], firsts[self._results[0]] = 0.0, 1.0
        copy_words(f, deltas, self.module.array(firsts, np.float64), len(firsts))
        edges = np.flatnonzero(np.array(self._moves)[self._sources])[::-1]
        tables = edges, self._sources[edges], np.repeat(self._nodes, self._arities)[edges]
        with f.loop(len(edges)) as each:
            edge, source, target = (f.load(self.module.array(x), each.index) for x in tables)
            factors = scalar.load(slopes, edge), scalar.load(deltas, target)
            bits: list[Int] = [f.let(f"bitcast double {x} to i64") for x in factors]
            with f.when(f.test(f.min(*bits), "ne", _NEGATIVE_ZERO)):
                term = scalar.apply(ops.multiply, *factors)
                before = scalar.apply(ops.add, scalar.load(deltas, source), scalar.constant(0.0))
                scalar.store(scalar.apply(ops.add, before, term), deltas, source)
