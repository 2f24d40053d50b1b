"""Say what a kernel is to compute, differentiating the graph where that is asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from autograd_core import ops
from autograd_core.calculus.reverse import Reverse, dependents, masked
from autograd_core.compiler.graph import (
    CONSTANT,
    ELEMENT,
    INPUT,
    PRODUCT,
    WEIGHT,
    Graph,
    Term,
    View,
)
from autograd_core.compiler.passes.products import Model

_UNROLLED = 20_000, 8  # A Jacobian may add this many nodes, or this many times the graph's.


class Outer(NamedTuple):
    """Adds `left[i] * right[j]`, over all rows, to entry (i, j) of a matrix among the sums."""

    view: View
    left: Sequence[int]
    right: Sequence[int]


@dataclass
class Task:
    """What a kernel computes: results for each row, or sums over the rows."""

    graph: Graph
    inputs: int
    results: list[int] = field(default_factory=list)  # The last counts the guards passed.
    sums: dict[int, int] = field(default_factory=dict)  # The node to add up at each place.
    outers: list[Outer] = field(default_factory=list)
    # With `passes`, a row gives one line of a Jacobian, and an added last input says which.
    passes: int = 0
    transposed: bool = False
    # If not exact, a cut edge may have sent 0 * inf. Finite results are right all the same.
    exact: bool = True


def value_task(model: Model) -> Task:
    """The outputs."""
    return Task(model.graph, model.inputs, [*model.outputs, model.passed])


def gradient_task(model: Model) -> Task:
    """The one output, then its gradient in the inputs."""
    task = Task(model.graph.copy(), model.inputs)
    gradient = _Sweep(task, _inputs(task)).gradient(model.outputs[0])
    task.results = [model.outputs[0], *gradient, model.passed]
    return task


def jacobian_task(model: Model) -> Task:
    """The gradient of each output."""
    task = Task(model.graph.copy(), model.inputs)
    outputs, inputs = model.outputs, _inputs(task)
    if len(outputs) > 2 * len(inputs):
        # One pass for each input is less work. The gradient of dot(u, outputs) is linear in u,
        # and its Jacobian in u is the transpose of the one that we want.
        us = [task.graph.add(INPUT) for _ in outputs]
        mixture = task.graph.apply(ops.dot, (*us, *outputs))
        outputs, inputs = _Sweep(task, inputs).gradient(mixture), us
        task.transposed, task.exact = True, False
    task.results = [*_jacobian(task, outputs, inputs), model.passed]
    return task


def hessian_task(model: Model) -> Task:
    """The Jacobian of the one output's gradient."""
    task = Task(model.graph.copy(), model.inputs)
    inputs = _inputs(task)
    gradient = _Sweep(task, inputs).gradient(model.outputs[0])
    task.results = [*_jacobian(task, gradient, inputs), model.passed]
    return task


def loss_task(model: Model) -> Task:
    """Sums: the gradient in the weight buffer, then the output, then the rows that fail a guard."""
    graph = model.graph.copy()
    task = Task(graph, model.inputs)
    weights = [node for node, kind in enumerate(graph.kinds) if kind is WEIGHT]
    gradient = _Sweep(task, weights, model.trainable).gradient(model.outputs[0])
    places = model.places[[graph.details[node] for node in weights]].tolist()
    task.sums = dict(zip(places, gradient, strict=True))
    task.sums[model.trainable] = model.outputs[0]
    task.sums[model.trainable + 1] = graph.node(Term(graph, model.passed) < model.guards)
    return task


def _inputs(task: Task) -> list[int]:
    """The node of each input. One that nothing uses may have been dropped, and is made anew."""
    graph = task.graph
    found = {graph.details[node]: node for node, kind in enumerate(graph.kinds) if kind is INPUT}
    return [found[i] if i in found else graph.add(INPUT, (), i) for i in range(task.inputs)]


def _jacobian(task: Task, outputs: list[int], inputs: list[int]) -> list[int]:
    """The nodes of the whole Jacobian or, if that takes too many, of the line that a row picks."""
    graph, start = task.graph, len(task.graph)
    allowance = max(_UNROLLED[0], _UNROLLED[1] * start) / max(len(outputs), 1)
    sweep = _Sweep(task, inputs)
    lines: list[list[int]] = []
    # The slack lets a few dense lines pass among many sparse ones.
    while len(lines) < len(outputs) and len(graph) - start <= allowance * len(lines) + start:
        lines.append(sweep.gradient(outputs[len(lines)]))
    if len(lines) == len(outputs):
        transposed, task.transposed = task.transposed, False
        return list(chain.from_iterable(zip(*lines, strict=True) if transposed else lines))
    # Too much code. Differentiate once instead, and let each vector lane choose its output.
    chosen = graph.apply(ops.take, (graph.add(INPUT, (), task.inputs), *outputs))
    task.inputs += 1
    task.passes = len(outputs)
    return _Sweep(task, inputs).gradient(chosen)


class _Sweep(Reverse):
    """The backward pass on a graph. Matrices that start before `trainable` get gradients too."""

    def __init__(self, task: Task, targets: list[int], trainable: int = 0) -> None:
        graph = task.graph
        self._task, self._graph, self._targets = task, graph, targets
        self._matrices = {
            node
            for node, kind in enumerate(graph.kinds)
            if kind is PRODUCT and graph.details[node].offset < trainable
        }
        self._entries: dict[int, dict[int, int]] = defaultdict(dict)
        active = dependents(graph.operands, [*targets, *self._matrices])
        terms = [Term(graph, node) for node in range(len(graph))]
        super().__init__(graph.kinds, graph.operands, terms, active, _decide)

    def gradient(self, root: int) -> list[int]:
        return [self._graph.node(delta) for delta in self.run(root, self._targets)]

    def visit(self, step: int, delta: Any, live: Any) -> None:
        graph = self._graph
        kind = graph.kinds[step]
        if kind is ELEMENT:
            (product,) = graph.operands[step]
            self._entries[product][graph.details[step]] = graph.node(masked(delta, live))
            self._task.exact &= live is True
            self.send(product, 0.0, True)
        elif kind is PRODUCT:
            self._visit_product(step)
        else:
            super().visit(step, delta, live)

    def _visit_product(self, node: int) -> None:
        graph, entries = self._graph, self._entries.pop(node)
        view, vector = graph.details[node], graph.operands[node]
        deltas = [entries.get(row, graph.constant(0.0)) for row in range(view.rows)]
        self._task.exact &= len(entries) == view.rows
        # A product is a `dot` of blocks, and the table's rule for `dot` serves it as it stands.
        matrix_slope, vector_slope = ops.dot.formulas((view, vector), None, (True, True))
        if node in self._matrices:
            self._task.outers.append(Outer(view, deltas, matrix_slope))
        wanted = [i for i, operand in enumerate(vector) if self.active[operand]]
        if wanted:
            first = wanted[0]
            terms = graph.product(vector_slope.transposed().cropped(first, wanted[-1] + 1), deltas)
            for i in wanted:
                self.send(vector[i], Term(graph, terms[i - first]), True)


def _decide(cut: Any) -> Any:
    if not isinstance(cut, Term):
        return bool(cut)
    return bool(cut.graph.details[cut.node]) if cut.graph.kinds[cut.node] is CONSTANT else cut
